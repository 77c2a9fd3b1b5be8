"""From a request to a model: the steps of `fit`, in order."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tqdm import tqdm

from hornbeam.boosting.metrics import make_metrics
from hornbeam.boosting.objectives import make_objective
from hornbeam.boosting.objectives.cox import RiskSets
from hornbeam.boosting.objectives.labels import check_targets
from hornbeam.boosting.statistics.sums import exact_mean
from hornbeam.columns.views import in_memory
from hornbeam.comm import SUM, Communicator
from hornbeam.data.targets import Targets
from hornbeam.errors import DataError, ParameterError
from hornbeam.model.forest import Forest
from hornbeam.model.model import Model
from hornbeam.model.scoring.predict import add_raw_scores
from hornbeam.params import parse_params
from hornbeam.runtime import log
from hornbeam.runtime.display import counted
from hornbeam.runtime.kernel import Array
from hornbeam.runtime.pool import thread_count
from hornbeam.tasks.catalogue import SPECS, Kind
from hornbeam.tasks.survival import BaselineHazard
from hornbeam.training.agreement import agree_on
from hornbeam.training.derive import Recipe, outcomes_for
from hornbeam.training.feature_choice import category_sizes, choose_combinations, choose_statistics
from hornbeam.training.fitting.arguments import check_parameters, checked_effort
from hornbeam.training.fitting.blending import blend_weights
from hornbeam.training.fitting.calibration import (
    likeliest_aft_scale,
    scale_deviation,
    shift_quantiles,
)
from hornbeam.training.fitting.held_out_summary import held_out_summary, with_profiles_of
from hornbeam.training.fitting.holdouts import choose_holdouts, own_holdout
from hornbeam.training.fitting.intervals import fit_error_model
from hornbeam.training.fitting.joining import Weighted, joined_forest, joined_pipeline
from hornbeam.training.fitting.plan import Member, Problem, for_forecasting, plan_for
from hornbeam.training.fitting.request import Request, check_request, settle_columns, with_queries
from hornbeam.training.fitting.rows import Fold, Part
from hornbeam.training.fitting.task import settle_task
from hornbeam.training.fitting.trials import Trial, train_in_folds
from hornbeam.training.labels import Numbering, check_label_names
from hornbeam.training.prepare import bin_view, prepare, read_columns
from hornbeam.training.prepared import Prepared
from hornbeam.training.run import check_job

_KINDS_OF_MEANS = (Kind.REGRESSION, Kind.BINARY, Kind.MULTICLASS)
_DERIVED = {"calendar_features": True, "target_statistics": True}
_RANDOM_FOREST = {"bagging_fraction": 0.632, "bagging_freq": 1}
# A category with this many values for each row is an identifier.
_IDENTIFIER_SHARE = 0.95
# Censoring makes the scores depend on the scale, so one that is far off is estimated again.
_SCALE_TRIALS, _NEAR_SCALE = 3, 1.3


@dataclass(frozen=True)
class Trained:
    """A member, trained in every fold."""

    member: Member
    forests: list[Forest]
    rounds: int
    scores: Array  # out of fold, as (outputs, held-out rows)


def fit_request(
    request: Request, effort: str, values: Mapping[str, Any], team: Communicator
) -> Model:
    """`values` are the user's parameters, checked and under their main names. Collective."""
    checked_effort(effort)
    check_parameters(values)
    check_request(request, SPECS[values.get("objective", "regression")].kind is Kind.RANKING)
    given = {name: getattr(request, name) is not None for name in ("valid", "groups", "time")}
    agree_on({"effort": effort, **given}, team)
    if values.get("boosting") == "rf":
        values = {**_RANDOM_FOREST, **values}
    if columns := values.get("categorical_feature"):
        request = replace(request, table=replace(request.table, categorical_feature=columns))
        values = {name: value for name, value in values.items() if name != "categorical_feature"}
    return Fitting(request, effort, values, team).model()


class Fitting:
    """One call of `fit`. Making it prepares the rows, and `model` trains on them."""

    def __init__(
        self, request: Request, effort: str, values: Mapping[str, Any], team: Communicator
    ) -> None:
        self._team, self._comm = team, check_job(values, team, None)
        self._talks = values.get("verbosity", 1) > 0 and team.rank == 0
        self._remarks: list[str] = []
        comm, self._threads = self._comm, thread_count(values.get("num_threads", 0))
        named, spec = request.groups, SPECS[values.get("objective", "regression")]
        request, remarks = settle_columns(request, comm, self._threads)
        if spec.kind is Kind.RANKING:
            request = with_queries(request, named, spec.name, comm)
        targets, labels, task_params, remark = settle_task(request, values, comm)
        if remark and self._talks:
            log.notice(remark)  # and not kept: the file is the same if the objective is named
        self._say(*remarks)
        self._values = {**_DERIVED, **task_params, **values}
        self._config = config = parse_params(self._values)
        if not config.metric:
            raise ParameterError("fit needs a metric to choose by. Name one, or leave it unset.")
        self._labels = labels
        self._whole, self._statistics = self._bin(request, targets)
        rows = self._whole.train.rows
        self._plan = plan_for(effort, self._problem(rows))
        if request.valid is None:
            self._holdouts = choose_holdouts(self._whole, request, self._plan, config, comm)
        else:
            try:
                valid = prepare(request.valid, config, comm, like=rows)
                assert valid.labels is not None and valid.view is not None
                check_label_names(valid.labels, labels, "The label", "the training label")
                numbered = Numbering(labels).apply(valid.targets, valid.labels.classes)
                check_targets(config, numbered, comm)
                make_metrics(config, numbered, comm)  # some have needs of their own, such as events
            except DataError as error:
                raise DataError(f"In valid: {error}") from error
            valid = replace(valid, targets=numbered, labels=labels, view=in_memory(valid.view))
            self._holdouts = own_holdout(self._whole, valid, comm)
        self._say(self._holdouts.remark)
        features = enumerate(rows.pipeline.inputs.features)
        self._dates = [at for at, feature in features if feature.kind in ("date", "timestamp")]
        if self._holdouts.retrains and self._dates:
            self._plan = for_forecasting(self._plan)

    def _say(self, *remarks: str) -> None:
        for remark in filter(None, remarks):
            self._remarks.append(remark)
            if self._talks:
                log.notice(remark)

    def _count(self, rows: int) -> int:
        return int(self._comm.allreduce(np.int64(rows), SUM))

    def _problem(self, rows: Prepared) -> Problem:
        targets, comm = rows.targets, self._comm
        objective = make_objective(self._config, targets, comm)
        if objective is None:
            raise ParameterError("fit needs an objective that Hornbeam knows. Leave it unset.")
        weight = np.ones(targets.num_rows) if targets.weight is None else targets.weight
        weight, kind = weight[weight > 0], self._config.spec.kind
        return Problem(
            rows=self._count(len(weight)),
            features=rows.data.num_features,
            outputs=objective.trees_per_round,
            mean_weight=exact_mean(weight, None, comm),
            fits_means=kind in _KINDS_OF_MEANS
            and not (objective.renews_leaves or self._config.linear_tree),
        )

    def _bin(self, request: Request, targets: Targets) -> tuple[Fold, list[Recipe]]:
        """All rows with the features that need no label, and the recipe for their statistics."""
        config, comm = self._config, self._comm
        pipeline, view = read_columns(request.table, config, comm)
        view = in_memory(view)
        sizes = category_sizes(view, comm) if config.target_statistics else {}
        most = max(50, _IDENTIFIER_SHARE * self._count(view.num_rows))
        identifiers = [position for position, size in sizes.items() if size > most]
        for position in identifiers:
            name = view.schema.features[position].name
            self._say(f"Column {name!r} has another value in nearly every row, and is not used.")
            del sizes[position]
        recipes, unsplit = choose_statistics(sizes)
        rows = bin_view(
            pipeline, view, targets, self._labels, config, comm, {*unsplit, *identifiers}
        )
        outcomes = outcomes_for(targets, self._labels, config, comm)
        if request.groups is not None:
            outcomes = replace(outcomes, keys=request.groups)
        return Fold(
            Part.of(replace(rows, label_index=request.table.label_index)), outcomes, None
        ), recipes

    def model(self) -> Model:
        config, comm, plan, holdouts = self._config, self._comm, self._plan, self._holdouts
        folds = [fold.extended(self._statistics, config, comm) for fold in holdouts.folds]
        if config.objective == "aft" and "aft_scale" not in self._values:
            self._choose_aft_scale(folds)
        crosses, crossed = self._crosses(folds[0]), None
        trained = []
        for member in plan.members:
            if member.with_crosses and crossed is None:
                crossed = [fold.extended(crosses, config, comm) for fold in folds]
            trained.append(
                self._train(member, crossed if member.with_crosses and crossed else folds)
            )
        weights = blend_weights([each.scores for each in trained], self._loss)
        chosen = [(each, weight) for each, weight in zip(trained, weights, strict=True) if weight]
        self._say(
            "Blended " + ", ".join(f"{each.member.name} ({w:.0%})" for each, w in chosen) + "."
        )
        scores = np.sum([each.scores * weight for each, weight in chosen], axis=0)
        if crossed and any(each.member.with_crosses for each, _ in chosen):
            folds = crossed
        else:
            crosses = []
        if holdouts.retrains:
            plain = self._whole.extended(self._statistics, config, comm)
            folds = [plain.extended(crosses, config, comm)]
            chosen = [
                (self._retrained(each, folds[0] if each.member.with_crosses else plain), weight)
                for each, weight in chosen
            ]
        pipeline, places = joined_pipeline([fold.train.rows.pipeline for fold in folds])
        parts = [
            Weighted(forest, weight / len(folds), fold)
            for each, weight in chosen
            for fold, forest in enumerate(each.forests)
        ]
        forest = joined_forest(parts, pipeline, places)
        stated = {**self._params(chosen[0][0].member), "num_iterations": forest.num_rounds}
        stated = {**stated, "boosting": "gbdt"} if config.boosting == "rf" else stated
        forest.parameters = pipeline.widen(parse_params(stated)).model_parameters()
        return self._finished(Model(forest, pipeline, self._labels), scores, folds[0].train.rows)

    def _choose_aft_scale(self, folds: list[Fold]) -> None:
        for number in range(1, _SCALE_TRIALS + 1):
            before = self._config.aft_scale
            member = replace(self._plan.members[0], name=f"aft_scale {before:g} (trial {number})")
            scores, held = self._train(member, folds).scores, self._holdouts.held.targets
            scale = likeliest_aft_scale(scores, held, self._config, self._comm)
            self._values["aft_scale"] = scale
            self._config = parse_params(self._values)
            if max(scale / before, before / scale) < _NEAR_SCALE:
                break
        self._say(f"Chose aft_scale={scale:g}.")

    def _crosses(self, fold: Fold) -> list[Recipe]:
        count = self._values.get("feature_crosses", self._plan.crossed_columns)
        if not count or not any(member.with_crosses for member in self._plan.members):
            return []
        return choose_combinations(
            fold.train.rows, fold.train.read, fold.outcomes, count, self._config, self._comm
        )

    def _params(self, member: Member) -> dict[str, Any]:
        params = {**member.params, **self._values, "verbosity": -1}
        if self._config.data_sample_strategy == "goss":
            params["bagging_freq"] = 0
        return params

    def _params_in(self, fold: Fold, member: Member) -> dict[str, Any]:
        """With what depends on the fold's features."""
        if member.splits_dates:
            return self._params(member)
        rows = fold.train.rows
        factors = rows.pipeline.widen(self._config).feature_contri or [1.0] * rows.data.num_features
        undated = tuple(0.0 if at in self._dates else each for at, each in enumerate(factors))
        return self._params(member) | {"feature_contri": undated}

    def _train(self, member: Member, folds: list[Fold]) -> Trained:
        params = self._params_in(folds[0], member)
        splits, may_slow = [fold.split for fold in folds], "learning_rate" not in self._values
        hidden = None if self._talks else True  # None: unless there is a terminal
        with tqdm(desc=member.name, unit=" rounds", leave=False, disable=hidden) as bar:
            trials, rounds = train_in_folds(
                params,
                splits,
                member.name,
                self._team,
                may_slow and self._plan.may_slow,
                bar.update,
            )
        forests = [trial.forest(rounds) for trial in trials]
        scores = np.empty((forests[0].trees_per_round, self._holdouts.held.data.num_rows))
        for trial, forest, places in zip(trials, forests, self._holdouts.places, strict=True):
            scores[:, places] = trial.held_scores(forest.trees)
        result = f"{self._config.metric[0]} {self._measure(scores)[0]:.5g}"
        self._say(f"Tried {member.name}: {counted(rounds, 'round')}, {result}.")
        return Trained(
            member.changed(learning_rate=trials[0].config.learning_rate), forests, rounds, scores
        )

    def _retrained(self, trained: Trained, whole: Fold) -> Trained:
        member = trained.member
        trial = Trial(self._params_in(whole, member), whole.split, f"{member.name} all", self._team)
        return replace(trained, forests=[trial.forest(trained.rounds)])

    def _measure(self, scores: Array) -> tuple[float, bool]:
        """The first metric of out-of-fold scores, and whether higher is better."""
        metric = make_metrics(self._config, self._holdouts.held.targets, self._comm)[0]
        value, *_ = metric.evaluate(np.ascontiguousarray(scores), self._threads)
        return value, metric.higher_is_better

    def _loss(self, scores: Array) -> float:
        value, higher_is_better = self._measure(scores)
        return -value if higher_is_better else value

    def _finished(self, model: Model, scores: Array, trained_on: Prepared) -> Model:
        """With what the out-of-fold scores tell. `trained_on` are the first fold's rows."""
        config, comm, holdouts, held = self._config, self._comm, self._holdouts, self._holdouts.held
        forest, task, errors = model.forest, model.task, None
        if all(tree.num_leaves == 1 for tree in forest.trees) and self._team.rank == 0:
            log.warning("No column tells anything about the label, so the model is a constant.")
        if task.spec.name == "quantile":
            scores = shift_quantiles(forest, scores, held.targets, config, comm)
        elif task.spec.name == "normal":
            scores = scale_deviation(forest, scores, held.targets, comm)
        elif task.spec.name == "cox":
            forest.baseline = self._baseline(forest, scores, trained_on)
        elif task.spec.kind is Kind.REGRESSION and task.outputs == 1:
            predicted = task.link(scores[0])
            errors = fit_error_model(held, predicted, len(forest.trees), self._threads, comm)
        summary = held_out_summary(model, held, scores, holdouts.title, self._remarks, comm)
        if summary and not holdouts.are_typical:
            summary = with_profiles_of(trained_on, summary, model, comm)
        model._measure(summary, errors)
        return model

    def _baseline(self, forest: Forest, scores: Array, trained_on: Prepared) -> BaselineHazard:
        """A curve ends with the longest follow-up, which the latest rows do not have."""
        rows = self._holdouts.held
        if not self._holdouts.are_typical:
            rows, scores = trained_on, np.zeros((1, trained_on.data.num_rows))
            assert rows.view is not None
            add_raw_scores(forest.trees, 1, rows.view, scores, self._threads)
        risk_sets = RiskSets(self._config, rows.targets, self._comm)
        return risk_sets.baseline(scores[0], forest.num_rounds)
