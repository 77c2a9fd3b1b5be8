"""`Dataset`: a table with its labels, binned for training when it is first used."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from hornbeam.api.construction import BINNING, KEEP_RAW_DATA, READING, Construction
from hornbeam.api.dataset_file import StoredDataset, in_one_matrix, save_dataset
from hornbeam.api.errors import StateError, require_type, writing
from hornbeam.api.row_fields import public_field
from hornbeam.api.sources import is_path, join_raw, take_raw
from hornbeam.columns.features import as_features, categorical_positions
from hornbeam.columns.matching import suggestion
from hornbeam.errors import ParameterError
from hornbeam.model.file.pandas_categories import pandas_categorical
from hornbeam.params import main_name, parse_values
from hornbeam.runtime.kernel import Array

_DATASET_PARAMETERS = {
    *BINNING,
    *READING,
    *("linear_tree", "enable_bundle", "feature_pre_filter", "is_enable_sparse"),
    *("pre_partition", "two_round", "precise_float_parser"),
}


class Dataset(Construction):
    """Rows to train or validate on.

    `data` is a NumPy or SciPy matrix, a pandas, Polars or Arrow table, a `Sequence`, a list of
    matrices or sequences, or the path of a data file or of a file from `save_binary`.

    `row_id` gives each row a unique integer on which its random draws are keyed, so that the model
    does not depend on the rows' order. By default a row's key is its position.

    `text_feature` lists the columns of free text, or maps each to its options. A validation set
    takes them from the training set.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        reference: "Dataset | None" = None,
        weight: Any = None,
        group: Any = None,
        init_score: Any = None,
        feature_name: Any = "auto",
        categorical_feature: Any = "auto",
        params: dict[str, Any] | None = None,
        free_raw_data: bool = True,
        position: Any = None,
        *,
        row_id: Any = None,
        text_feature: Any = None,
    ) -> None:
        super().__init__()
        if reference is not None:
            require_type(reference, Dataset, "reference")
        self.data, self.reference = data, reference
        self.label, self.weight, self.group = label, weight, group
        self.position, self.init_score, self.row_id = position, init_score, row_id
        self._given_names, self.categorical_feature = feature_name, categorical_feature
        self.text_feature = text_feature
        self.params = copy.deepcopy(params or {})
        self.free_raw_data = free_raw_data
        self.used_indices = None

    def construct(self) -> Self:
        """Read, check and bin the data now, rather than when training starts."""
        if self._binned is None:
            self._build()
        self._free(parse_values(self.get_params()).get("linear_tree", False))
        return self

    def _load_fields(self) -> None:
        if self._parent is not None or is_path(self.data):
            self._build()

    def create_valid(
        self,
        data: Any,
        label: Any = None,
        weight: Any = None,
        group: Any = None,
        init_score: Any = None,
        params: dict[str, Any] | None = None,
        position: Any = None,
    ) -> "Dataset":
        """A Dataset with this one's columns and bins."""
        return Dataset(
            data, label, self, weight, group, init_score,
            params=params, free_raw_data=self.free_raw_data, position=position,
        )  # fmt: skip

    def subset(self, used_indices: Any, params: dict[str, Any] | None = None) -> "Dataset":
        """A Dataset of the given rows, in ascending order, with this one's bins."""
        part = Dataset(None, reference=self, free_raw_data=self.free_raw_data)
        part.params = dict(self.params if params is None else params)
        part.used_indices, part._parent = _row_indices(used_indices), self
        return part

    def save_binary(self, filename: Any) -> Self:
        """Save the binned rows and the fields. `Dataset(filename)` loads them."""
        binned = self.construct()._constructed("save")
        assert self._targets is not None
        fields: Any = {name: public_field(self._targets, name) for name in self._given_fields()}
        source = self._raw_features() if self._keeps_source else None
        raw = None if source is None else in_one_matrix(source)
        stored = StoredDataset(binned, self._binning, fields, self._text, raw, self._label_index)
        with writing(filename):
            save_dataset(filename, stored)
        return self

    def get_params(self) -> dict[str, Any]:
        """Those of `params` that bear on the data, and that training therefore inherits."""
        return {k: v for k, v in self.params.items() if main_name(k) in _DATASET_PARAMETERS}

    def set_categorical_feature(self, categorical_feature: Any) -> Self:
        if self._binned is not None:
            schema = self._binned.schema
            present = {at for at, feature in enumerate(schema.features) if feature.is_categorical}
            if categorical_positions(categorical_feature, schema) in (None, present):
                return self
        self._forget_bins("set categorical_feature")
        self.categorical_feature = categorical_feature
        return self

    def set_reference(self, reference: "Dataset") -> Self:
        """Take the columns and bins from `reference`."""
        require_type(reference, Dataset, "reference")
        if not self.get_ref_chain() & reference.get_ref_chain():
            self._forget_bins("set the reference")
            self.reference = reference
        return self

    def set_feature_name(self, feature_name: Any) -> Self:
        if isinstance(feature_name, str) and feature_name == "auto":
            return self
        if self._binned is not None:
            schema = self._text.renamed(self._binned.schema, feature_name)
            self._binned = self._binned.with_schema(schema)
            if self._source is not None:
                self._source = as_features(self._source, feature_name=schema.names)
        self._given_names = feature_name
        return self

    @property
    def feature_name(self) -> Any:
        """As given, until construction finds the names."""
        return self._given_names if self._binned is None else self.get_feature_name()

    @feature_name.setter
    def feature_name(self, names: Any) -> None:
        self.set_feature_name(names)

    def get_feature_name(self) -> list[str]:
        return self._text.inputs(self._constructed("get the feature names").schema).names

    @property
    def pandas_categorical(self) -> list[list[Any]] | None:
        return None if self._binned is None else pandas_categorical(self._binned.schema)

    def get_data(self) -> Any:
        """The raw data, as it was given."""
        self._constructed("get the data")
        if self._parent is not None:
            return take_raw(self._parent.get_data(), self.used_indices)
        if self.data is None and self.free_raw_data:
            raise StateError(f"Cannot get the raw data after it was freed. {KEEP_RAW_DATA}")
        return self.data

    def num_data(self) -> int:
        return self._constructed("count the rows").num_rows

    def num_feature(self) -> int:
        return len(self._text.inputs(self._constructed("count the features").schema).features)

    def feature_num_bin(self, feature: int | str) -> int:
        """The bins that a feature uses; 0 if it cannot be split on."""
        binned = self._constructed("count the bins")
        names = binned.schema.names
        if isinstance(feature, str):
            if feature not in names:
                raise ParameterError(
                    f"No feature is named {feature!r}.{suggestion(feature, names)}"
                )
            feature = names.index(feature)
        if not 0 <= feature < len(names):
            raise ParameterError(f"feature is {feature}, but features are 0 to {len(names) - 1}.")
        return binned.num_bins(feature)

    def get_ref_chain(self, ref_limit: int = 100) -> set["Dataset"]:
        """This Dataset, its reference, that one's reference and so on."""
        chain: set[Dataset] = set()
        link: Dataset | None = self
        while link is not None and link not in chain and len(chain) < ref_limit:
            chain.add(link)
            link = link.reference
        return chain

    def add_features_from(self, other: "Dataset") -> Self:
        """Put the features of `other`, which has the same rows, after this Dataset's."""
        require_type(other, Dataset, "other")
        ours, theirs = (each._constructed("add features") for each in (self, other))
        if self._text or other._text:
            raise StateError("Cannot add features beside text columns. Join the tables first.")
        names = _without_repeats(ours.schema.names + theirs.schema.names)
        joined = ours.beside(theirs)
        features = tuple(
            feature if name == feature.name else replace(feature, name=name, alias=None)
            for feature, name in zip(joined.schema.features, names, strict=True)
        )
        schema = replace(joined.schema, features=features)
        self._binned, self._source, self._parent = joined.with_schema(schema), None, None
        self.data = join_raw(self.data, other.data, names)
        self._given_names = names
        self.categorical_feature = [feature.name for feature in features if feature.is_categorical]
        return self


def _without_repeats(names: list[str]) -> list[str]:
    """A name's second use gets the prefix `D2_`, its third `D3_`."""
    distinct: dict[str, None] = {}
    for name in names:
        candidate, use = name, 1
        while candidate in distinct:
            use += 1
            candidate = f"D{use}_{name}"
        distinct[candidate] = None
    return list(distinct)


def _row_indices(used_indices: Any) -> Array:
    is_set = isinstance(used_indices, set | frozenset)
    rows = np.asarray(list(used_indices) if is_set else used_indices)
    if rows.dtype.kind == "f" and (np.abs(rows) < 2**53).all() and not (rows % 1).any():
        rows = rows.astype(np.int64)  # as from np.append([], rows)
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
        raise ParameterError(
            f"used_indices must be a list of row numbers, but holds {rows.dtype} in shape "
            f"{rows.shape}. For a mask, use numpy.flatnonzero(mask)."
        )
    return np.sort(rows).astype(np.int64)
