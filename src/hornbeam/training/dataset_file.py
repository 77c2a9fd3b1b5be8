"""The file of `Dataset.save_binary`.

It is the line `hornbeam-dataset VERSION`, then a NumPy `.npz` archive (a zip file, so each member
has a checksum) with no pickles in it. The member `header` is JSON: the schema, the binning
parameters, the fields' names, the label's column, and the sections of a model file for the
label and the pipeline. `bins.*` hold the binned table; `field.*` the label and so on; `raw.*` the
features themselves, if linear trees or target statistics need them. Version 2 is written only
for what version 1 lacks: classes, a label of several columns, and derived features other than
those of text.
"""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from hornbeam.columns.features import MemorySource, as_features
from hornbeam.columns.schema import Schema
from hornbeam.columns.source import Batch, FeatureSource
from hornbeam.columns.table import FIELDS, Table
from hornbeam.comm import single
from hornbeam.data.binned import BinnedData
from hornbeam.data.rows import to_host
from hornbeam.errors import DataError
from hornbeam.features.storage import pipeline_from_json, pipeline_to_json
from hornbeam.params import parse_values
from hornbeam.runtime.files import atomic_write
from hornbeam.runtime.kernel import Array
from hornbeam.tasks.task import Labels
from hornbeam.training.labels import targets_of
from hornbeam.training.prepared import Prepared

_MAGIC = b"hornbeam-dataset "
_VERSIONS = (b"1", b"2")
_LIGHTGBM_MAGIC = b"______LightGBM_Binary_File_Token______"
_CSR_ARRAYS = ("data", "indices", "indptr")


def in_one_matrix(source: FeatureSource) -> Batch:
    """All rows as a single part, which is sparse if any of the source's is."""
    grid = [list(batch.parts) for batch in source.batches()]
    if any(hasattr(part, "indptr") for parts in grid for part in parts):
        from scipy import sparse

        rows = [sparse.hstack(list(map(sparse.csr_array, parts))) for parts in grid]
        return Batch(source.num_rows, (sparse.vstack(rows, format="csr"),))
    dense = [np.hstack(list(map(to_host, parts))) for parts in grid]
    return Batch(source.num_rows, (np.vstack(dense or [np.empty((0, len(source.schema.names)))]),))


def view_of(matrix: Any, schema: Schema) -> FeatureSource | None:
    """The inverse of `in_one_matrix`, for its one part."""
    if matrix is None:
        return None
    return MemorySource(schema, matrix.shape[0], tuple(as_features(matrix).batches()))


def save_dataset(path: Any, rows: Prepared, fields: dict[str, Array]) -> None:
    """`fields` are in the shapes that users give."""
    header: dict[str, Any] = {"schema": rows.data.schema.to_json(), "binning": dict(rows.binning)}
    header |= {"fields": [*fields], "label_index": rows.label_index, "text": None}
    header |= pipeline_to_json(rows.pipeline)
    if rows.labels is not None and rows.labels != Labels():
        header["label"] = rows.labels.to_json()
    version = _VERSIONS["derived" in header or "label" in header or rows.targets.num_columns > 1]
    members: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    members |= {f"bins.{name}": array for name, array in rows.data.to_arrays().items()}
    members |= {f"field.{name}": array for name, array in fields.items()}
    for part in in_one_matrix(rows.view).parts if rows.view else ():
        if isinstance(part, np.ndarray):
            members["raw.dense"] = part
        else:
            members |= {f"raw.{name}": getattr(part, name) for name in _CSR_ARRAYS}
    with atomic_write(path) as file:
        file.write(_MAGIC + version + b"\n")
        np.savez(file, **members)


def is_dataset_file(path: Any) -> bool:
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        start = file.read(len(_LIGHTGBM_MAGIC))
    if start == _LIGHTGBM_MAGIC:
        raise DataError(
            f"{path} is a binary dataset of LightGBM's, which Hornbeam cannot read. "
            "Build the Dataset from the table and save it again."
        )
    return start.startswith(_MAGIC)


def load_dataset(path: Any) -> tuple[Prepared, Table]:
    """The rows, and their fields in the shapes that users give."""
    with Path(path).open("rb") as file:
        version = file.readline(100).removeprefix(_MAGIC).strip()
        if version not in _VERSIONS:
            raise DataError(
                f"{path} has dataset format {version.decode(errors='replace')!r}, and this "
                f"Hornbeam reads formats 1 and 2. Upgrade, or build the Dataset again."
            )
        try:
            with np.load(file, allow_pickle=False) as archive:
                return _unpack(dict(archive))
        except (
            zipfile.BadZipFile, ValueError, LookupError, TypeError, EOFError, OSError, RuntimeError
        ) as error:  # fmt: skip
            raise DataError(
                f"The dataset file {path} is damaged or cut short. Build the Dataset again."
            ) from error


def _unpack(members: dict[str, Array]) -> tuple[Prepared, Table]:
    header = json.loads(members["header"].tobytes())
    bins = {name.removeprefix("bins."): array for name, array in members.items()}
    binned = BinnedData.from_arrays(Schema.from_json(header["schema"]), bins)
    label_index = header.get("label_index")
    if label_index is not None and not (type(label_index) is int and 0 <= label_index < 2**31):
        raise ValueError("The label's column is not a position.")
    stored = Labels.from_json(header.get("label"))
    fields: dict[str, Any] = {
        name: members[f"field.{name}"] for name in header["fields"] if name in FIELDS
    }
    table = Table(None, classes=stored.classes, label_names=stored.names, **fields)
    targets, labels = targets_of(table, binned.num_rows, single())
    if stored.classes and not np.isin(targets.label, range(len(stored.classes))).all():
        raise ValueError("The labels are not positions among the classes.")
    pipeline = pipeline_from_json(header, binned.schema)
    view = view_of(_unpack_raw(members, (binned.num_rows, binned.num_features)), binned.schema)
    binning = parse_values(header["binning"])
    return Prepared(pipeline, binned, targets, labels, binning, view, label_index), table


def _unpack_raw(members: dict[str, Array], shape: tuple[int, int]) -> Any:
    matrix = members.get("raw.dense")
    if "raw.data" in members:
        from scipy import sparse

        matrix = sparse.csr_array(tuple(members[f"raw.{name}"] for name in _CSR_ARRAYS), shape)
    if matrix is None:
        return None
    if matrix.shape != shape or matrix.dtype.kind not in "biuf":
        raise ValueError("The raw features do not match the binned rows.")
    return matrix
