"""The file of `Dataset.save_binary`.

It is the line `hornbeam-dataset VERSION`, then a NumPy `.npz` archive (a zip file, so each member
has a checksum) with no pickles in it. The member `header` is JSON: the schema, the binning
parameters, the fields' names, the label's column and any text encoders. `bins.*` hold the binned
table; `field.*` the label and so on; `raw.*` the features themselves, if linear trees need them.
"""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hornbeam.api.row_fields import FIELDS
from hornbeam.api.text import NO_TEXT, TextColumns
from hornbeam.columns.features import as_features
from hornbeam.columns.schema import Schema
from hornbeam.columns.source import Batch, FeatureSource
from hornbeam.data.binned import BinnedData
from hornbeam.data.rows import to_host
from hornbeam.errors import DataError
from hornbeam.params import parse_values
from hornbeam.runtime.files import atomic_write
from hornbeam.runtime.kernel import Array

_MAGIC = b"hornbeam-dataset "
_VERSION = b"1"
_LIGHTGBM_MAGIC = b"______LightGBM_Binary_File_Token______"
_CSR_ARRAYS = ("data", "indices", "indptr")


@dataclass(frozen=True)
class StoredDataset:
    binned: BinnedData
    binning: dict[str, Any]
    fields: dict[str, Array]
    text: TextColumns = NO_TEXT
    raw: Batch | None = None
    label_index: int | None = None


def in_one_matrix(source: FeatureSource) -> Batch:
    """All rows as a single part, which is sparse if any of the source's is."""
    grid = [list(batch.parts) for batch in source.batches()]
    if any(hasattr(part, "indptr") for parts in grid for part in parts):
        from scipy import sparse

        rows = [sparse.hstack(list(map(sparse.csr_array, parts))) for parts in grid]
        return Batch(source.num_rows, (sparse.vstack(rows, format="csr"),))
    dense = [np.hstack(list(map(to_host, parts))) for parts in grid]
    return Batch(source.num_rows, (np.vstack(dense or [np.empty((0, len(source.schema.names)))]),))


def save_dataset(path: Any, stored: StoredDataset) -> None:
    schema = stored.binned.schema.to_json()
    described = {"schema": schema, "binning": stored.binning, "fields": [*stored.fields]}
    extras = {"text": stored.text.to_json(), "label_index": stored.label_index}
    header = json.dumps(described | extras)
    members: dict[str, Any] = {"header": np.frombuffer(header.encode(), np.uint8)}
    members |= {f"bins.{name}": array for name, array in stored.binned.to_arrays().items()}
    members |= {f"field.{name}": array for name, array in stored.fields.items()}
    for part in stored.raw.parts if stored.raw else ():
        if isinstance(part, np.ndarray):
            members["raw.dense"] = part
        else:
            members |= {f"raw.{name}": getattr(part, name) for name in _CSR_ARRAYS}
    with atomic_write(path) as file:
        file.write(_MAGIC + _VERSION + b"\n")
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


def load_dataset(path: Any) -> StoredDataset:
    with Path(path).open("rb") as file:
        version = file.readline(100).removeprefix(_MAGIC).strip()
        if version != _VERSION:
            raise DataError(
                f"{path} has dataset format {version.decode(errors='replace')!r}, and this "
                f"Hornbeam reads format {_VERSION.decode()}. Upgrade, or build the Dataset again."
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


def _unpack(members: dict[str, Array]) -> StoredDataset:
    header = json.loads(members["header"].tobytes())
    bins = {name.removeprefix("bins."): array for name, array in members.items()}
    binned = BinnedData.from_arrays(Schema.from_json(header["schema"]), bins)
    label_index = header.get("label_index")
    if label_index is not None and not (type(label_index) is int and 0 <= label_index < 2**31):
        raise ValueError("The label's column is not a position.")
    return StoredDataset(
        binned,
        parse_values(header["binning"]),
        {name: members[f"field.{name}"] for name in header["fields"] if name in FIELDS},
        TextColumns.from_json(header.get("text"), len(header["schema"]["features"])),
        _unpack_raw(members, (binned.num_rows, binned.num_features)),
        label_index,
    )


def _unpack_raw(members: dict[str, Array], shape: tuple[int, int]) -> Batch | None:
    matrix = members.get("raw.dense")
    if "raw.data" in members:
        from scipy import sparse

        matrix = sparse.csr_array(tuple(members[f"raw.{name}"] for name in _CSR_ARRAYS), shape)
    if matrix is None:
        return None
    if matrix.shape != shape or matrix.dtype.kind not in "biuf":
        raise ValueError("The raw features do not match the binned rows.")
    (batch,) = as_features(matrix).batches()
    return batch
