"""`Dataset`: LightGBM's mutable table, as a shell round `Prepared`.

Binning waits for training, because training's parameters, ranks and starting model all bear on it.
A later job that needs other bins gets them if the raw data is still there, and an error if not.
"""

import copy
import threading
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from hornbeam.api import dataset_pickles
from hornbeam.api.errors import StateError, require_type
from hornbeam.api.raw_data import join_raw, take_raw
from hornbeam.api.row_fields import RowFields, public_field
from hornbeam.api.sequence import open_sequences
from hornbeam.columns.declarations import categorical_positions, declare
from hornbeam.columns.inputs import is_path, open_labelled
from hornbeam.columns.matching import suggestion
from hornbeam.columns.source import FeatureSource
from hornbeam.columns.table import FIELDS, Table
from hornbeam.columns.views import ChosenRows
from hornbeam.comm import Communicator, single
from hornbeam.errors import DataError, ParameterError, writing
from hornbeam.features.pipeline import Pipeline
from hornbeam.model.file.pandas_categories import pandas_categorical
from hornbeam.model.model import Model
from hornbeam.params import Config, main_name, parse_values
from hornbeam.params.declaration import declared_in
from hornbeam.params.inputs import Columns
from hornbeam.params.parsing import derive_config
from hornbeam.runtime import log
from hornbeam.runtime.kernel import Array
from hornbeam.training.dataset_file import is_dataset_file, load_dataset, save_dataset
from hornbeam.training.labels import targets_of
from hornbeam.training.prepare import prepare, rebin_like, subset_of
from hornbeam.training.prepared import BINNING, Prepared
from hornbeam.training.recipes.text import text_choices
from hornbeam.training.schemas import continued_schema

_READING = tuple(parameter.name for parameter in declared_in(Columns))
_KEEP_RAW_DATA = "Create the Dataset again, or create it with free_raw_data=False."
_DATASET_PARAMETERS = {
    *BINNING,
    *_READING,
    *("linear_tree", "enable_bundle", "feature_pre_filter", "is_enable_sparse"),
    *("pre_partition", "two_round", "precise_float_parser"),
}


def _field(name: str) -> Any:
    return property(lambda self: self._fields.get(name), lambda self, v: self._set(name, v))


class Dataset:
    """Rows to train or validate on.

    `data` is a NumPy or SciPy matrix, a pandas, Polars or Arrow table, a `Sequence`, a list of
    matrices or sequences, or the path of a data file or of a file from `save_binary`.

    A `label` of words holds classes, which are numbered in their sorted order. A label of several
    columns holds several targets, with NaN where one is missing, or a time and an event. With a
    file, `label` may be the name of a column.

    `row_id` gives each row a unique integer on which its random draws are keyed, so that the model
    does not depend on the rows' order. By default a row's key is its position.

    `text_feature` lists the columns of free text, or maps each to its options. A validation set
    takes them from the training set.
    """

    # Until construction these hold what the user gave; after it, checked arrays.
    label, weight, group, position, init_score, row_id = map(_field, FIELDS)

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
        if reference is not None:
            require_type(reference, Dataset, "reference")
        if isinstance(label, str) and is_path(data):
            others = {k: v for k, v in (params or {}).items() if main_name(k) != "label_column"}
            label, params = None, {**others, "label_column": f"name:{label.removeprefix('name:')}"}
        # Hornbeam's own front ends bring all of this in one piece.
        table = data if isinstance(data, Table) else Table(
            data, label=label, weight=weight, group=group, position=position,
            init_score=init_score, row_id=row_id, feature_name=feature_name,
            categorical_feature=categorical_feature, text_feature=text_feature,
        )  # fmt: skip
        self.data, self.reference = table.source, reference
        self._given_names, self.categorical_feature = table.feature_name, table.categorical_feature
        self.text_feature = table.text_feature
        self.params = copy.deepcopy(params or {})
        self.free_raw_data = free_raw_data
        self.used_indices: Any = None  # for a subset: its rows in `_parent`
        self._parent: Dataset | None = None
        self._fields, self._label_index = RowFields(table), table.label_index
        self._reading: Mapping[str, Any] = {}  # the parameters with which the data was read
        self._keeps_view = False  # whether the features outlive the raw data
        self._prepared: Prepared | None = None
        self._prepared_with: Communicator | None = None
        self._lock = threading.RLock()

    def __getstate__(self) -> dict[str, Any]:
        own = ("_fields", "_prepared", "_prepared_with", "_lock")
        state = {name: value for name, value in vars(self).items() if name not in own}
        return state | {"_rows": dataset_pickles.pack(self._fields, self._prepared)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state) if "_rows" in state else dataset_pickles.upgraded(state)
        self._fields, self._prepared = dataset_pickles.unpack(state.pop("_rows"))
        self._label_index, self._prepared_with, self._lock = None, None, threading.RLock()
        vars(self).update(state)

    @property
    def version(self) -> int:
        """Counts changes to the fields."""
        return self._fields.version

    def construct(self) -> Self:
        """Read, check and bin the data now, rather than when training starts."""
        if self._prepared is None:
            self._prepare()
        self._free(parse_values(self._own_params()).get("linear_tree", False))
        return self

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
        rows = self.construct()._rows(with_view=self._keeps_view)
        with writing(filename):
            save_dataset(filename, rows, self._fields.arrays())
        return self

    def get_params(self) -> dict[str, Any]:
        """Those of `params` that bear on the data and, once constructed, its reference's too."""
        own = self._own_params()
        if self.reference is None or self._prepared is None:
            return own
        theirs = self.reference.get_params()
        overruled = set(map(main_name, theirs)).intersection(BINNING)  # the bins are theirs
        own = {k: v for k, v in own.items() if main_name(k) not in overruled}
        return {k: v for k, v in theirs.items() if main_name(k) not in map(main_name, own)} | own

    def _own_params(self) -> dict[str, Any]:
        """The parameters that training inherits."""
        return {k: v for k, v in self.params.items() if main_name(k) in _DATASET_PARAMETERS}

    def set_label(self, label: Any) -> Self:
        return self._set("label", label)

    def set_weight(self, weight: Any) -> Self:
        return self._set("weight", weight)

    def set_group(self, group: Any) -> Self:
        """`group` holds the number of rows of each query in turn."""
        return self._set("group", group)

    def set_position(self, position: Any) -> Self:
        return self._set("position", position)

    def set_init_score(self, init_score: Any) -> Self:
        return self._set("init_score", init_score)

    def get_label(self) -> Any:
        return self._get("label")

    def get_weight(self) -> Any:
        return self._get("weight")

    def get_group(self) -> Any:
        return self._get("group")

    def get_position(self) -> Any:
        return self._get("position")

    def get_init_score(self) -> Any:
        return self._get("init_score")

    def set_field(self, field_name: str, data: Any) -> Self:
        """Set a field of a constructed Dataset, or with None remove it."""
        return self._set(self._field_name(field_name, "set"), data)

    def get_field(self, field_name: str) -> Array | None:
        """A field of a constructed Dataset. Here `group` is the queries' boundaries, from 0."""
        name = self._field_name(field_name, "get")
        values = self._fields.get(name)
        if values is None:
            return None
        return np.array([0, *np.cumsum(values)], np.int32) if name == "group" else values.copy()

    def _field_name(self, field_name: str, verb: str) -> str:
        if self._fields.targets is None:
            raise StateError(f"Cannot {verb} {field_name} yet. Call construct() first.")
        name = "group" if field_name == "query" else field_name
        if name not in FIELDS:
            raise ParameterError(f"There is no field {name!r}. Use one of {', '.join(FIELDS)}.")
        return name

    def _get(self, name: str) -> Any:
        comes_later = self._parent is not None or is_path(self.data)
        if comes_later and name not in self._fields and self._fields.targets is None:
            self._prepare()
        return self._fields.get(name)

    def _set(self, name: str, values: Any) -> Self:
        if name in ("label", "weight") and self._prepared and self._prepared.pipeline.uses_labels:
            self._forget_bins(f"set the {name}, from which features were derived,")
        self._fields.set(name, values)
        return self

    def set_categorical_feature(self, categorical_feature: Any) -> Self:
        if self._prepared is not None:
            schema = self._prepared.pipeline.inputs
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
        if self._prepared is not None:
            self._prepared = self._prepared.renamed(feature_name)
        self._given_names = feature_name
        return self

    @property
    def feature_name(self) -> Any:
        """As given, until construction finds the names."""
        return self._given_names if self._prepared is None else self.get_feature_name()

    @feature_name.setter
    def feature_name(self, names: Any) -> None:
        self.set_feature_name(names)

    def get_feature_name(self) -> list[str]:
        return self._constructed("get the feature names").pipeline.inputs.names

    @property
    def pandas_categorical(self) -> list[list[Any]] | None:
        return None if self._prepared is None else pandas_categorical(self._prepared.data.schema)

    def get_data(self) -> Any:
        """The raw data, as it was given."""
        self._constructed("get the data")
        if self._parent is not None:
            return take_raw(self._parent.get_data(), self.used_indices)
        if self.data is None and self.free_raw_data:
            raise StateError(f"Cannot get the raw data after it was freed. {_KEEP_RAW_DATA}")
        return self.data

    def num_data(self) -> int:
        return self._constructed("count the rows").data.num_rows

    def num_feature(self) -> int:
        return len(self._constructed("count the features").pipeline.inputs.features)

    def feature_num_bin(self, feature: int | str) -> int:
        """The bins that a feature uses; 0 if it cannot be split on."""
        binned = self._constructed("count the bins").data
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
        if ours.pipeline.stages or theirs.pipeline.stages:
            raise StateError(
                "Cannot add features beside text columns or derived ones. Join the tables first."
            )
        joined = ours.data.beside(theirs.data)
        names = _without_repeats(joined.schema.names)
        features = tuple(
            feature if name == feature.name else replace(feature, name=name, alias=None)
            for feature, name in zip(joined.schema.features, names, strict=True)
        )
        schema = replace(joined.schema, features=features)
        data = joined.with_schema(schema)
        self._prepared = replace(ours, pipeline=Pipeline(schema), data=data, view=None)
        self._parent = None
        self.data = join_raw(self.data, other.data, names)
        self._given_names = names
        self.categorical_feature = [feature.name for feature in features if feature.is_categorical]
        return self

    def _prepare(
        self,
        job: Mapping[str, Any] | None = None,
        comm: Communicator | None = None,
        init: Model | None = None,
    ) -> Prepared:
        """The binned rows for a job with the parameters `job`, which may continue `init`."""
        comm, job = comm or single(), job or {}
        with self._lock:
            if self._prepared is None and self._is_stored():
                stored, fields = load_dataset(self.data)
                self._keeps_view = stored.view is not None
                self._inherit(stored, fields, None)
            if self._prepared is not None:
                if not (conflict := self._conflict(self._prepared, job, comm, init)):
                    return self._prepared
                if not self._can_bin_again():
                    raise StateError(f"{conflict} {_KEEP_RAW_DATA}")
            values = {**parse_values(self.params), **job}
            if self._parent is not None:
                return self._take_from(self._parent, values, comm, init)
            if self.reference is None:
                return self._bin(values, comm, None, init)
            like = self.reference._prepare(job, comm, init)
            return self._bin({**self.reference._reading, **values}, comm, like, None)

    def _prepare_like(self, train: "Dataset", job: Mapping[str, Any], comm: Communicator) -> None:
        """Have the pipeline and the bins of `train`, so as to serve as its validation set."""
        like = train._constructed("validate")
        with self._lock:
            if self._prepared is None and (self._parent is not None or self._is_stored()):
                self._prepare(job if self._parent is not None else None, train._prepared_with)
            if self._prepared is not None and self._prepared.has_bins_of(like):
                return
            values = {**train._reading, **job, **parse_values(self.params)}
            if self._parent is None and (self._prepared is None or self._can_bin_again()):
                self._bin(values, comm, like, None)
                self.reference = train
                return
            rebinned = rebin_like(self._rows(with_view=True), like, derive_config(values), comm)
            if rebinned is None:
                raise StateError(
                    "The validation set was binned differently from the training set. "
                    "Create it with reference=train_set, and do not construct it before training."
                )
            self._prepared, self._prepared_with = rebinned, comm

    def _conflict(
        self, prepared: Prepared, job: Mapping[str, Any], comm: Communicator, init: Model | None
    ) -> str:
        """Why the present bins cannot serve the job; empty if they can."""
        for name in BINNING:
            was = prepared.binning.get(name, getattr(Config, name))
            if job.get(name, was) != was:
                return f"Cannot change {name} from {was!r} to {job[name]!r} once rows are binned."
        inputs = prepared.pipeline.inputs
        if comm.size > 1 and comm is not self._prepared_with:
            return "The Dataset was binned without the other ranks of this communicator."
        if init is not None and not init.pipeline.has_stages_of(prepared.pipeline):
            return "The Dataset's text or derived features are not encoded as init_model's are."
        if init is not None and continued_schema(init.inputs, inputs) != inputs:
            return "The Dataset's columns or categories are not in the order of init_model's."
        listed = job.get("categorical_feature")
        is_new = listed != self._reading.get("categorical_feature")
        if is_new and declare(inputs, None, listed) != inputs:
            return "Cannot change categorical_feature once rows are binned."
        return ""

    def _is_stored(self) -> bool:
        return is_path(self.data) and is_dataset_file(self.data)

    def _can_bin_again(self) -> bool:
        if self._parent is not None:
            return self._parent._can_bin_again()
        return self.data is not None and not self._is_stored()

    def _bin(
        self,
        values: Mapping[str, Any],
        comm: Communicator,
        like: Prepared | None,
        init: Model | None,
    ) -> Prepared:
        categorical = self.categorical_feature
        if categorical is None or (isinstance(categorical, str) and categorical == "auto"):
            # A file's reader applies the parameter itself, in the file's own numbering.
            categorical = None if is_path(self.data) else values.get("categorical_feature") or None
        elif values.get("categorical_feature") and like is None:
            log.warning("The Dataset's categorical_feature overrides the parameter of that name.")
        known = like.labels if like else init and init.task.labels
        table = replace(
            self._fields.over(self._open(values, like, bool(known and known.are_words), init)),
            feature_name=self._given_names,
            categorical_feature=categorical,
            text_feature=self.text_feature,
        )
        prepared = prepare(table, derive_config(values), comm, like, init)
        self._reading = {name: values[name] for name in _READING if name in values}
        return self._adopt(prepared, table, comm)

    def _open(
        self,
        values: Mapping[str, Any],
        like: Prepared | None,
        words: bool = False,
        init: Model | None = None,
    ) -> Table:
        if not is_path(self.data):
            return Table(open_sequences(self.data), label_index=self._label_index)
        # Once the fields are checked they are this Dataset's own, even those from the file.
        label_given = "label" in self._fields and self._label_index is None
        inputs, text = like.pipeline.inputs if like else None, text_choices(self.text_feature)
        table = open_labelled(
            self.data,
            values,
            inputs,
            label_given,
            text,
            words=words,
            continued=init.inputs if init else None,
        )
        self._label_index = None if label_given else table.label_index
        return table

    def _take_from(
        self, parent: "Dataset", values: Mapping[str, Any], comm: Communicator, init: Model | None
    ) -> Prepared:
        parent._prepare(values, comm, init)
        whole, rows = parent._rows(with_view=False), self.used_indices
        if len(rows) and not 0 <= rows[0] <= rows[-1] < whole.data.num_rows:
            outside, last = rows[0] if rows[0] < 0 else rows[-1], whole.data.num_rows - 1
            raise DataError(f"used_indices has {outside}, but the rows are 0 to {last}.")
        part = subset_of(whole, rows, derive_config(values), comm, init)
        fields: dict[str, Any] = {
            name: public_field(part.targets, name) for name in FIELDS if name in parent._fields
        }
        labels = parent._fields.labels
        self._reading = parent._reading
        table = Table(None, classes=labels.classes, label_names=labels.names, **fields)
        return self._inherit(part, table, parent._prepared_with)

    def _inherit(self, rows: Prepared, fields: Table, comm: Communicator | None) -> Prepared:
        """Bins made elsewhere can take this Dataset's names and fields, but no other categories."""
        rows = rows.renamed(self._given_names)
        inputs = rows.pipeline.inputs
        if declare(inputs, None, self.categorical_feature) != inputs:
            raise StateError(
                "A subset or a saved Dataset cannot have other categorical features than its "
                "origin. Set categorical_feature there."
            )
        if self._fields:
            fields = self._fields.over(fields)
            targets, labels = targets_of(fields, rows.data.num_rows, single())
            rows = replace(rows, targets=targets, labels=labels)
        return self._adopt(rows, fields, comm)

    def _adopt(self, prepared: Prepared, table: Table, comm: Communicator | None) -> Prepared:
        self._fields.adopt(table, prepared.targets, prepared.labels)
        self._prepared, self._prepared_with = prepared, comm
        return prepared

    def _rows(self, with_view: bool) -> Prepared:
        """The binned rows with the fields as they now are, and if wanted their features."""
        with self._lock:
            prepared, fields = self._constructed("train"), self._fields
            assert fields.targets is not None
            view = self._view() if with_view or prepared.pipeline.uses_labels else None
            labels = fields.labels if "label" in fields else None
            return replace(prepared, targets=fields.targets, labels=labels, view=view)

    def _view(self) -> FeatureSource | None:
        """The features as numbers, unless they have been freed."""
        prepared = self._constructed("read the features")
        if prepared.view is None and self._parent is not None:
            whole = self._parent._view()
            return whole and ChosenRows(whole, self.used_indices)
        if prepared.view is None and self._can_bin_again():
            return prepared.pipeline.read(self._open(self._reading, prepared).source)
        return prepared.view

    def _free(self, keep_view: bool) -> None:
        """Let go of the raw data, if allowed. Linear trees go on needing its numbers."""
        with self._lock:
            self._keeps_view = self._keeps_view or keep_view
            if self.free_raw_data and self._prepared is not None:
                self._prepared = self._rows(with_view=self._keeps_view)
                self.data = None

    def _constructed(self, action: str) -> Prepared:
        if self._prepared is None:
            raise StateError(f"Cannot {action} yet. Call construct() first.")
        return self._prepared

    def _forget_bins(self, change: str) -> None:
        if self._prepared is not None and not self._can_bin_again():
            raise StateError(f"Cannot {change} after the raw data was freed. {_KEEP_RAW_DATA}")
        self._prepared = None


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
