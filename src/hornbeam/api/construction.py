"""The half of `Dataset` that turns the user's table into binned rows, once, when first needed.

Binning waits for training, because training's parameters, ranks and starting model all bear on it.
A later job that needs other bins gets them if the raw data is still there, and an error if not.
"""

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from hornbeam.api.dataset_file import is_dataset_file, load_dataset
from hornbeam.api.errors import StateError
from hornbeam.api.row_fields import FIELDS, RowFields, public_field
from hornbeam.api.sources import (
    ChosenRows,
    continued_schema,
    is_path,
    open_data,
    shared_schema,
)
from hornbeam.api.text import NO_TEXT, TextColumns
from hornbeam.api.text_choice import encode_text, mark_text, text_choices, text_names
from hornbeam.boosting.training_set import TrainingSet, bin_features, check_row_count
from hornbeam.columns.features import MemorySource, as_features, declare
from hornbeam.columns.source import FeatureSource
from hornbeam.comm import Communicator, single
from hornbeam.data.binned import BinnedData
from hornbeam.data.targets import Targets
from hornbeam.errors import DataError
from hornbeam.model.forest import Forest
from hornbeam.params import parse_values
from hornbeam.params.declaration import declared_in
from hornbeam.params.inputs import Binning, Columns
from hornbeam.params.parsing import derive_config
from hornbeam.runtime import log
from hornbeam.runtime.pool import thread_count

BINNING = tuple(parameter.name for parameter in declared_in(Binning))
READING = tuple(parameter.name for parameter in declared_in(Columns))
KEEP_RAW_DATA = "Create the Dataset again, or create it with free_raw_data=False."


class Construction(RowFields):
    data: Any
    reference: Any
    _given_names: Any
    categorical_feature: Any
    text_feature: Any
    params: dict[str, Any]
    free_raw_data: bool
    used_indices: Any  # for a subset: its rows in `reference`
    _label_index: int | None = None  # the label's column, if the rows came from a file

    def __init__(self) -> None:
        self.version = 0
        self._targets = None
        self._binned: BinnedData | None = None
        self._binning: dict[str, Any] = {}  # the values of BINNING that made the bins
        self._source: FeatureSource | None = None  # the raw features, under the bins' schema
        self._values: Mapping[str, Any] = {}  # the parameters with which the data was read
        self._text = NO_TEXT  # how the table's text columns became features
        self._keeps_source = False
        self._parent: Any = None  # for a subset: the Dataset whose rows it takes
        self._binned_with: Communicator | None = None
        self._lock = threading.RLock()

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "_source": None, "_binned_with": None, "_lock": None}
        if self._binned is not None:
            state["_binned"] = self._binned.schema, self._binned.to_arrays()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())
        if state["_binned"] is not None:
            self._binned = BinnedData.from_arrays(*state["_binned"])

    def _build(
        self,
        job: Mapping[str, Any] | None = None,
        comm: Communicator | None = None,
        model: Forest | None = None,
    ) -> BinnedData:
        """The binned rows for a job with the parameters `job`, continuing a `model` if given."""
        comm, job = comm or single(), job or {}
        with self._lock:
            if self._binned is None and self._is_stored():
                self._load()
            conflict = self._conflict(job, comm, model)
            if self._binned is not None and not conflict:
                return self._binned
            if self._binned is not None and not self._can_bin_again():
                raise StateError(f"{conflict} {KEEP_RAW_DATA}")
            values = {**parse_values(self.params), **job}
            if self._parent is not None:
                self._parent._build(values, comm, model)
                return self._take_from(self._parent)
            if self.reference is not None:
                self.reference._build(job, comm, model)
                values = {**self.reference._values, **values}
            return self._bin(values, comm, model, self.reference)

    def _build_like(
        self, train: "Construction", job: Mapping[str, Any], comm: Communicator
    ) -> None:
        """Have the schema and the bins of `train`, so as to serve as its validation set."""
        assert train._binned is not None
        with self._lock:
            if self._binned is None and (self._parent is not None or self._is_stored()):
                self._build(job if self._parent is not None else None, train._binned_with)
            if self._binned is not None and _interchangeable(self._binned, train._binned):
                return
            if self._binned is not None and not self._can_bin_again():
                raise StateError(
                    "The validation set was binned differently from the training set. "
                    "Create it with reference=train_set, and do not construct it before training."
                )
            self._bin({**train._values, **job, **parse_values(self.params)}, comm, None, train)
            if self._parent is None:
                self.reference = train

    def _conflict(self, job: Mapping[str, Any], comm: Communicator, model: Forest | None) -> str:
        """Why the present bins cannot serve the job; empty if they can."""
        if self._binned is None:
            return ""
        for name, was in self._binning.items():
            if job.get(name, was) != was:
                return f"Cannot change {name} from {was!r} to {job[name]!r} once rows are binned."
        schema = self._binned.schema
        if comm.size > 1 and comm is not self._binned_with:
            return "The Dataset was binned without the other ranks of this communicator."
        if model is not None and TextColumns.of(model).to_json() != self._text.to_json():
            return "The Dataset's text columns are not encoded as init_model's are."
        if model is not None and continued_schema(model.schema, schema) != schema:
            return "The Dataset's columns or categories are not in the order of init_model's."
        listed = job.get("categorical_feature")
        is_new = listed != self._values.get("categorical_feature")
        if is_new and declare(schema, None, listed) != schema:
            return "Cannot change categorical_feature once rows are binned."
        return ""

    def _is_stored(self) -> bool:
        return is_path(self.data) and is_dataset_file(self.data)

    def _can_bin_again(self) -> bool:
        if self._parent is not None:
            return bool(self._parent._can_bin_again())
        return self.data is not None and not self._is_stored()

    def _load(self) -> None:
        stored = load_dataset(self.data)
        self._text, self._label_index = stored.text, stored.label_index
        binned = self._renamed(stored.binned)
        self._set_fields(binned.num_rows, stored.fields)
        self._keeps_source = stored.raw is not None
        source = MemorySource(binned.schema, binned.num_rows, (stored.raw,)) if stored.raw else None
        self._adopt(binned, stored.binning, source, None)

    def _renamed(self, binned: BinnedData) -> BinnedData:
        """Bins made elsewhere can take this Dataset's feature names, but no other categories."""
        schema = self._text.renamed(binned.schema, self._given_names)
        if declare(schema, None, self.categorical_feature) != schema:
            raise StateError(
                "A subset or a saved Dataset cannot have other categorical features than its "
                "origin. Set categorical_feature there."
            )
        return binned.with_schema(schema)

    def _take_from(self, parent: "Construction") -> BinnedData:
        assert parent._binned is not None and parent._targets is not None
        rows, size = self.used_indices, parent._binned.num_rows
        if len(rows) and not 0 <= rows[0] <= rows[-1] < size:
            outside = rows[0] if rows[0] < 0 else rows[-1]
            raise DataError(f"used_indices has {outside}, but the rows are 0 to {size - 1}.")
        taken = parent._targets.take(rows)
        inherited = {name: public_field(taken, name) for name in parent._given_fields()}
        self._text, self._label_index = parent._text, parent._label_index
        binned = self._renamed(parent._binned.take(rows))
        self._set_fields(len(rows), inherited)
        self._values = parent._values
        return self._adopt(binned, parent._binning, None, parent._binned_with)

    def _bin(
        self,
        values: Mapping[str, Any],
        comm: Communicator,
        model: Forest | None,
        reference: "Construction | None",
    ) -> BinnedData:
        config = derive_config(values)
        bins = None if reference is None else reference._binned
        threads = thread_count(config.num_threads)
        schema = None if bins is None else bins.schema
        text = NO_TEXT if reference is None else reference._text
        if self._parent is None:
            inputs, named = schema and text.inputs(schema), text_choices(self.text_feature)
            table, fields, column = open_data(self.data, values, inputs, self._has("label"), named)
            if column is not None:
                self._label_index = column
        else:
            table, fields = self._raw_features(), {}
        if schema is None:
            source, text = self._infer_features(table, values, comm, model, threads)
        else:
            source = text.read(table, schema, threads)
        if not comm.allreduce(np.array(source.num_rows)):
            raise DataError("The data has no rows.")
        targets = self._set_fields(source.num_rows, fields)
        binned = bin_features(source, targets, text.widen(config), comm, bins)
        self._text = text
        self._values = {name: values[name] for name in READING if name in values}
        binning = {name: getattr(config, name) for name in BINNING}
        return self._adopt(binned, reference._binning if reference else binning, source, comm)

    def _infer_features(
        self,
        table: Any,
        values: Mapping[str, Any],
        comm: Communicator,
        model: Forest | None,
        threads: int,
    ) -> tuple[FeatureSource, TextColumns]:
        categorical = self.categorical_feature
        if categorical is None or (isinstance(categorical, str) and categorical == "auto"):
            # A file's reader has applied the parameter already, in the file's own numbering.
            categorical = None if is_path(self.data) else values.get("categorical_feature") or None
        elif values.get("categorical_feature"):
            log.warning("The Dataset's categorical_feature overrides the parameter of that name.")
        source = as_features(
            table,
            feature_name=self._given_names,
            categorical_feature=categorical,
            threads=threads,
            free_text={*text_choices(self.text_feature), *text_names(model)},
        )
        schema = shared_schema(
            mark_text(source, self.text_feature, categorical, model), source, comm
        )
        if model is not None:
            schema = continued_schema(TextColumns.of(model).inputs(model.schema), schema)
        if schema != source.schema:
            by_type = schema.loose_categories  # only the table's own column types can place these
            source = as_features(table if by_type else source, schema=schema, threads=threads)
        return encode_text(source, self.text_feature, model, comm, threads)

    def _set_fields(self, num_rows: int, defaults: Mapping[str, Any]) -> Targets:
        """Check the user's fields, with `defaults` for those not given. Once is enough."""
        check_row_count(num_rows)  # before any field is copied
        if self._targets is None:
            found = {name: defaults[name] for name in FIELDS if defaults.get(name) is not None}
            self._update(Targets(np.zeros(num_rows)), found | self._given_fields())
        assert self._targets is not None
        if self._targets.num_rows != num_rows:
            raise DataError(f"The data had {self._targets.num_rows} rows and now has {num_rows}.")
        return self._targets

    def _adopt(
        self,
        binned: BinnedData,
        binning: dict[str, Any],
        source: FeatureSource | None,
        comm: Communicator | None,
    ) -> BinnedData:
        self._binned, self._binning, self._source, self._binned_with = binned, binning, source, comm
        return binned

    def _raw_features(self) -> FeatureSource | None:
        """The features as numbers, unless they have been freed."""
        assert self._binned is not None
        schema = self._binned.schema
        if self._source is None and self._parent is not None:
            whole = self._parent._raw_features()
            if whole is None:
                return None
            return as_features(ChosenRows(whole, self.used_indices), schema=schema)
        if self._source is not None or not self._can_bin_again():
            return self._source
        inputs = self._text.inputs(schema)
        table, *_ = open_data(self.data, self._values, inputs, self._has("label"))
        return self._text.read(table, schema)

    def _training_set(self, with_raw_features: bool) -> TrainingSet:
        assert self._binned is not None and self._targets is not None
        with self._lock:
            source = self._raw_features() if with_raw_features else None
            return TrainingSet(self._binned, self._targets, source)

    def _free(self, linear_tree: bool) -> None:
        """Let go of the raw data, if allowed. Linear trees go on needing its numbers."""
        with self._lock:
            self._keeps_source = self._keeps_source or linear_tree
            if self.free_raw_data and self._binned is not None:
                self._source = self._raw_features() if self._keeps_source else None
                self.data = None

    def _constructed(self, action: str) -> BinnedData:
        if self._binned is None:
            raise StateError(f"Cannot {action} yet. Call construct() first.")
        return self._binned

    def _forget_bins(self, change: str) -> None:
        if self._binned is not None and not self._can_bin_again():
            raise StateError(f"Cannot {change} after the raw data was freed. {KEEP_RAW_DATA}")
        self._binned = self._source = None


def _interchangeable(left: BinnedData, right: BinnedData) -> bool:
    return left.schema == right.schema and left.same_bins(right)
