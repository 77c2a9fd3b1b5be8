"""`prepare`: from a table to binned rows that a `Run` can train on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hornbeam.boosting.training_set import bin_features, check_row_count
from hornbeam.columns.features import as_features
from hornbeam.columns.source import FeatureSource
from hornbeam.columns.table import Table
from hornbeam.columns.views import ChosenRows
from hornbeam.comm import Communicator
from hornbeam.data.binned import BinnedData
from hornbeam.data.targets import Targets
from hornbeam.errors import DataError
from hornbeam.features.pipeline import Pipeline
from hornbeam.model.model import Model
from hornbeam.params import Config
from hornbeam.params.declaration import declared_in
from hornbeam.params.inputs import Binning
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.pool import thread_count
from hornbeam.tasks.task import Labels
from hornbeam.training.labels import targets_of
from hornbeam.training.schemas import continued_schema, shared_schema
from hornbeam.training.text import fit_text, mark_text, text_choices, text_names

BINNING = tuple(parameter.name for parameter in declared_in(Binning))


@dataclass(frozen=True)
class Prepared:
    """One rank's rows, binned, with all that was fitted to make them."""

    pipeline: Pipeline
    data: BinnedData
    targets: Targets
    labels: Labels | None  # None if the rows have no label
    binning: Mapping[str, Any]  # the parameters that made the bins
    view: FeatureSource | None  # the features before binning, while they are at hand
    label_index: int | None = None

    def take(self, rows: Array) -> "Prepared":
        """Some of the rows, given in ascending order, with the same bins."""
        view = self.view and ChosenRows(self.view, rows)
        return replace(self, data=self.data.take(rows), targets=self.targets.take(rows), view=view)

    def renamed(self, feature_name: Any) -> "Prepared":
        pipeline = self.pipeline.renamed(feature_name)
        if pipeline.inputs is self.pipeline.inputs:
            return self
        schema = pipeline.outputs
        view = self.view and as_features(self.view, feature_name=schema.names)
        return replace(self, pipeline=pipeline, data=self.data.with_schema(schema), view=view)

    def has_bins_of(self, other: "Prepared") -> bool:
        return (
            self.data.schema == other.data.schema
            and self.data.same_bins(other.data)
            and self.pipeline.has_stages_of(other.pipeline)
        )


def prepare(
    table: Table,
    config: Config,
    comm: Communicator,
    like: Prepared | None = None,
    init: Model | None = None,
) -> Prepared:
    """Fit the pipeline and the bins to the rows of all ranks, and bin this rank's. Collective.

    A validation set takes both from the training set, `like`. Training that continues `init` takes
    that model's pipeline.
    """
    threads = thread_count(config.num_threads)
    if like is None:
        pipeline, view = read_columns(table, comm, threads, init)
    else:
        pipeline, view = like.pipeline, like.pipeline.read(table.source, threads)
    if not comm.allreduce(np.array(view.num_rows)):
        raise DataError("The data has no rows.")
    check_row_count(view.num_rows)  # before any field is copied
    targets, labels = targets_of(table, view.num_rows, comm)
    prepared = bin_view(pipeline, view, targets, labels, config, comm, like)
    return replace(prepared, label_index=table.label_index)


def subset_of(
    whole: Prepared, rows: Array, config: Config, comm: Communicator, init: Model | None = None
) -> Prepared:
    """Some rows, to train on."""
    return whole.take(rows)


def rebin_like(
    rows: Prepared, like: Prepared, config: Config, comm: Communicator
) -> Prepared | None:
    """`rows` as a validation set for `like`; None if that would need their raw table."""
    if rows.view is None or not rows.pipeline.has_stages_of(like.pipeline):
        return None
    view = as_features(rows.view, schema=like.data.schema)
    return bin_view(like.pipeline, view, rows.targets, rows.labels, config, comm, like)


def bin_view(
    pipeline: Pipeline,
    view: FeatureSource,
    targets: Targets,
    labels: Labels | None,
    config: Config,
    comm: Communicator,
    like: Prepared | None = None,
) -> Prepared:
    """Bin a pipeline's outputs, with the bins of `like` or else with new ones."""
    data = bin_features(view, targets, pipeline.widen(config), comm, like.data if like else None)
    binning = like.binning if like else {name: getattr(config, name) for name in BINNING}
    return Prepared(pipeline, data, targets, labels, binning, view)


def read_columns(
    table: Table, comm: Communicator, threads: int, init: Model | None = None
) -> tuple[Pipeline, FeatureSource]:
    """Settle the inputs, encode any text, and give the features that result. Collective."""
    source = as_features(
        table.source,
        feature_name=table.feature_name,
        categorical_feature=table.categorical_feature,
        threads=threads,
        free_text={*text_choices(table.text_feature), *text_names(init)},
    )
    own = mark_text(source, table.text_feature, table.categorical_feature, init)
    schema = shared_schema(own, source, comm)
    if init is not None:
        schema = continued_schema(init.inputs, schema)
    if schema != source.schema:
        by_type = schema.loose_categories  # only the table's own column types can place these
        source = as_features(table.source if by_type else source, schema=schema, threads=threads)
    if init is None:
        pipeline = Pipeline(source.schema, fit_text(source, table.text_feature, comm, threads))
    else:
        pipeline = Pipeline(source.schema, init.pipeline.stages)
    return pipeline, pipeline.read(source, threads)
