"""A pickled `Dataset`: plain values and arrays, besides the user's own data."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from hornbeam.api.row_fields import RowFields
from hornbeam.columns.schema import Schema
from hornbeam.columns.table import FIELDS, Table
from hornbeam.comm import single
from hornbeam.data.binned import BinnedData
from hornbeam.errors import DataError
from hornbeam.features.pipeline import Pipeline
from hornbeam.features.storage import pipeline_from_json, pipeline_to_json
from hornbeam.features.text import TextStage
from hornbeam.training.dataset_file import in_one_matrix, view_of
from hornbeam.training.labels import targets_of
from hornbeam.training.prepared import Prepared

_VERSION = 2


def pack(fields: RowFields, prepared: Prepared | None) -> dict[str, Any]:
    state: dict[str, Any] = {"version": _VERSION, "fields": vars(fields.over(Table(None)))}
    if prepared is not None:
        # Features made from labels cannot be made again from the table alone.
        view = prepared.view if prepared.pipeline.uses_labels else None
        state |= {
            "schema": prepared.data.schema.to_json(),
            "bins": prepared.data.to_arrays(),
            "stages": pipeline_to_json(prepared.pipeline),
            "binning": dict(prepared.binning),
            "label_index": prepared.label_index,
            "view": view and in_one_matrix(view).parts[0],
        }
    return state


def unpack(state: Mapping[str, Any]) -> tuple[RowFields, Prepared | None]:
    if state["version"] > _VERSION:
        raise DataError("The Dataset was pickled by a later Hornbeam. Upgrade Hornbeam.")
    table = Table(**state["fields"])
    fields = RowFields(table)
    if "bins" not in state:
        return fields, None
    data = BinnedData.from_arrays(Schema.from_json(state["schema"]), state["bins"])
    targets, labels = targets_of(table, data.num_rows, single())
    fields.adopt(table, targets, labels)
    pipeline = pipeline_from_json(state["stages"], data.schema)
    view = view_of(state["view"], data.schema)
    prepared = Prepared(pipeline, data, targets, labels, state["binning"], view)
    return fields, replace(prepared, label_index=state["label_index"])


def upgraded(old: dict[str, Any]) -> dict[str, Any]:
    """A Dataset's attributes, from those that release 0.1.0 pickled."""
    kept = ("data", "reference", "categorical_feature", "text_feature", "params", "free_raw_data")
    state = {name: old[name] for name in (*kept, "used_indices", "_given_names", "_parent")}
    state |= {"_reading": old["_values"], "_keeps_view": old["_keeps_source"]}
    given = {name: old[name] for name in FIELDS if old.get(name) is not None}
    fields = RowFields(Table(None, **given))
    if old["_targets"] is not None:
        # A checked field was left out of the attributes until someone asked for it.
        present: dict[str, Any] = {name: True for name in FIELDS if old.get(name, True) is not None}
        fields.adopt(Table(None, **present), old["_targets"], None)
    rows = pack(fields, None)
    if old["_binned"] is not None:
        (schema, bins), text = old["_binned"], old["_text"]
        inputs = Schema(schema.features[: text.width])
        stages = (TextStage(text.encoders),) if text.encoders else ()
        rows |= {"schema": schema.to_json(), "bins": bins, "binning": old["_binning"], "view": None}
        rows["stages"] = pipeline_to_json(Pipeline(inputs, stages))
        rows["label_index"] = old.get("_label_index")
    return state | {"_rows": rows}
