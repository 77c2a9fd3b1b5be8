"""`prepare`: from a table to binned rows that a `Run` can train on."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from hornbeam.boosting.training_set import bin_features, check_row_count
from hornbeam.columns.features import as_features
from hornbeam.columns.source import FeatureSource
from hornbeam.columns.table import Table
from hornbeam.columns.views import Blanked, FirstColumns, in_memory
from hornbeam.comm import Communicator
from hornbeam.data.targets import Targets
from hornbeam.errors import DataError
from hornbeam.features.pipeline import Pipeline, StagedSource
from hornbeam.model.model import Model
from hornbeam.params import Config
from hornbeam.runtime import log
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.pool import thread_count
from hornbeam.tasks.task import Labels
from hornbeam.training.derive import (
    extend,
    outcomes_for,
    reader_of,
    training_view,
    with_derived_bins,
)
from hornbeam.training.feature_choice import (
    category_sizes,
    choose_combinations,
    choose_statistics,
    constrained_inputs,
    replaced_categories,
)
from hornbeam.training.labels import targets_of
from hornbeam.training.prepared import Prepared, binning_of
from hornbeam.training.recipes.calendar import fit_calendar
from hornbeam.training.recipes.text import fit_text, mark_text, text_choices
from hornbeam.training.schemas import continued_schema, shared_schema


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
        pipeline, view = read_columns(table, config, comm, init)
    else:
        pipeline, view = like.pipeline, like.pipeline.read(table.source, threads)
    if not comm.allreduce(np.array(view.num_rows)):
        raise DataError("The data has no rows.")
    check_row_count(view.num_rows)  # before any field is copied
    targets, labels = targets_of(table, view.num_rows, comm)
    if like is not None:
        prepared = _bin_like(like, view, targets, labels, config, comm)
    elif init is not None:
        prepared = _bin_continued(pipeline, view, targets, labels, config, comm)
    else:
        prepared = _bin_and_derive(pipeline, view, targets, labels, config, comm)
    return replace(prepared, label_index=table.label_index)


def subset_of(
    whole: Prepared, rows: Array, config: Config, comm: Communicator, init: Model | None = None
) -> Prepared:
    """Some rows, to train on. What was fitted to the labels is fitted again, to theirs alone."""
    part = whole.take(rows)
    if init is not None or not whole.pipeline.uses_labels or part.view is None:
        return part
    pipeline, config = whole.pipeline.split()[0], replace(config, **whole.binning)
    view = FirstColumns(part.view, pipeline.outputs)
    refitted = _bin_and_derive(pipeline, view, part.targets, part.labels, config, comm)
    return replace(refitted, label_index=whole.label_index)


def rebin_like(
    rows: Prepared, like: Prepared, config: Config, comm: Communicator
) -> Prepared | None:
    """`rows` as a validation set for `like`; None if that would need their raw table."""
    own, (first, later) = rows.pipeline.split()[0], like.pipeline.split()
    if rows.view is None or not own.has_stages_of(first):
        return None
    view = as_features(FirstColumns(rows.view, own.outputs), schema=first.outputs)
    view = StagedSource(like.pipeline.outputs, view, later)
    return _bin_like(like, view, rows.targets, rows.labels, config, comm)


def bin_view(
    pipeline: Pipeline,
    view: FeatureSource,
    targets: Targets,
    labels: Labels | None,
    config: Config,
    comm: Communicator,
    unsplit: Collection[int] = (),
) -> Prepared:
    """Choose bins for a pipeline's outputs. The features at `unsplit` get none."""
    source = Blanked(view, unsplit) if unsplit else view
    data = bin_features(source, targets, pipeline.widen(config), comm)
    return Prepared(pipeline, data, targets, labels, binning_of(config), view)


def _bin_like(
    like: Prepared,
    view: FeatureSource,
    targets: Targets,
    labels: Labels | None,
    config: Config,
    comm: Communicator,
) -> Prepared:
    data = bin_features(view, targets, like.pipeline.widen(config), comm, like.data)
    return Prepared(like.pipeline, data, targets, labels, like.binning, view)


def _bin_continued(
    pipeline: Pipeline,
    view: FeatureSource,
    targets: Targets,
    labels: Labels | None,
    config: Config,
    comm: Communicator,
) -> Prepared:
    if not pipeline.uses_labels:
        if config.target_statistics or config.feature_crosses:
            log.warning("The features are init_model's, which has no target statistics or crosses.")
        return bin_view(pipeline, view, targets, labels, config, comm)
    outcomes = outcomes_for(targets, labels, config, comm)
    view = training_view(pipeline, in_memory(view), outcomes, comm)
    unsplit, coarser = (
        replaced_categories(pipeline, view, comm),
        with_derived_bins(pipeline, config),
    )
    rows = bin_view(pipeline, view, targets, labels, coarser, comm, unsplit)
    return replace(rows, binning=binning_of(config))


def _bin_and_derive(
    pipeline: Pipeline,
    view: FeatureSource,
    targets: Targets,
    labels: Labels | None,
    config: Config,
    comm: Communicator,
) -> Prepared:
    if not (config.target_statistics or config.feature_crosses):
        return bin_view(pipeline, view, targets, labels, config, comm)
    if labels is None and targets.num_rows:
        raise DataError(
            "Target statistics and crosses need a label. Pass Dataset(data, label=...)."
        )
    view, outcomes = in_memory(view), outcomes_for(targets, labels, config, comm)
    recipes, unsplit = choose_statistics(
        category_sizes(view, comm) if config.target_statistics else {}
    )
    rows, read = bin_view(pipeline, view, targets, labels, config, comm, unsplit), reader_of(view)
    if recipes:
        rows, _ = extend(rows, recipes, read, outcomes, config, comm)
    count = config.feature_crosses
    if count and (recipes := choose_combinations(rows, read, outcomes, count, config, comm)):
        rows, _ = extend(rows, recipes, read, outcomes, config, comm)
    return rows


def read_columns(
    table: Table, config: Config, comm: Communicator, init: Model | None = None
) -> tuple[Pipeline, FeatureSource]:
    """Settle the inputs, and fit the stages that need no label. Give their outputs too."""
    threads = thread_count(config.num_threads)
    # What a model knows of a column is settled, so there is no advice to give about it.
    settled = [each.name for each in init.inputs.features if each.kind != "empty"] if init else []
    source = as_features(
        table.source,
        feature_name=table.feature_name,
        categorical_feature=table.categorical_feature,
        threads=threads,
        free_text={*text_choices(table.text_feature), *settled},
    )
    own = mark_text(source, table.text_feature, table.categorical_feature, init)
    schema = shared_schema(own, source, comm)
    if init is not None:
        schema = continued_schema(init.inputs, schema)
    if schema != source.schema:
        by_type = schema.loose_categories  # only the table's own column types can place these
        source = as_features(table.source if by_type else source, schema=schema, threads=threads)
    if init is None:
        stages = fit_text(source, table.text_feature, comm, threads)
        if config.calendar_features:
            stages += fit_calendar(source, schema, constrained_inputs(config), comm)
        pipeline = Pipeline(source.schema, stages)
    else:
        pipeline = Pipeline(source.schema, init.pipeline.stages)
    return pipeline, pipeline.read(source, threads)
