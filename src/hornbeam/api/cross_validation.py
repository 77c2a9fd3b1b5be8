"""`cv`: train one model for each fold, in step, and report the metrics' mean and spread."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from hornbeam.api.booster import Booster
from hornbeam.api.callbacks import Callback
from hornbeam.api.cv_booster import CVBooster
from hornbeam.api.dataset import Dataset
from hornbeam.api.errors import require_type
from hornbeam.api.evaluation import EvalResult
from hornbeam.api.rounds import run_rounds, schedule_of
from hornbeam.comm import single
from hornbeam.errors import DataError, ParameterError
from hornbeam.params import main_name, parse_values
from hornbeam.params.names import RANKING_OBJECTIVES
from hornbeam.params.parsing import derive_config
from hornbeam.training.labels import check_before_splitting
from hornbeam.training.run import check_job


class _NotFoldsError(ParameterError, AttributeError):
    """LightGBM's users catch this one as an AttributeError."""


def cv(
    params: dict[str, Any],
    train_set: Dataset,
    num_boost_round: int = 100,
    folds: Any = None,
    nfold: int = 5,
    stratified: bool = True,
    shuffle: bool = True,
    metrics: str | list[str] | None = None,
    feval: Any = None,
    init_model: Any = None,
    fpreproc: Any = None,
    seed: int = 0,
    callbacks: list[Callback] | None = None,
    eval_train_metric: bool = False,
    return_cvbooster: bool = False,
) -> dict[str, Any]:
    """Return `{"valid METRIC-mean": [...], "valid METRIC-stdv": [...]}`, with a value a round.

    `folds` is a scikit-learn splitter or pairs of training and test rows. Without it there are
    `nfold` folds, which keep queries whole in ranking. `fpreproc(train, test, params)` may return
    other versions of the three for each fold. Early stopping cuts the lists at the best round.
    """
    require_type(train_set, Dataset, "train_set")
    schedule = schedule_of(params, num_boost_round, init_model, callbacks)
    if metrics is not None:
        schedule.params = {k: v for k, v in schedule.params.items() if main_name(k) != "metric"}
        schedule.params["metric"] = metrics
    values = {**parse_values(train_set._own_params()), **parse_values(schedule.params)}
    check_job(values, single(), None)
    config = derive_config(values)
    if config.checkpoint_dir:
        raise ParameterError("cv does not save checkpoints. Leave out checkpoint_dir.")
    train_set._prepare(values, None, schedule.init)
    check_before_splitting(train_set.label, values, single())
    if folds is None:
        ranking = config.objective in RANKING_OBJECTIVES
        stratified = stratified and np.ndim(train_set.label) < 2  # several columns are no classes
        folds = _default_folds(train_set, nfold, ranking, stratified, shuffle, seed)

    models = CVBooster()
    for train_rows, test_rows in _row_pairs(folds, train_set):
        train, test, own = (
            train_set.subset(train_rows),
            train_set.subset(test_rows),
            schedule.params,
        )
        if fpreproc is not None:
            train._prepare()
            test._prepare()
            train, test, own = fpreproc(train, test, dict(own))
        booster = Booster.__new__(Booster)._start(own, train, None, schedule.init)
        models.boosters.append(booster.set_train_data_name("train").add_valid(test, "valid"))
    if not models.boosters:
        raise ParameterError("folds is empty. A generator of folds can be used only once.")
    train_set._free(config.linear_tree)

    history: dict[str, Any] = {}

    def evaluate() -> list[EvalResult]:
        results = _summarise(models, feval, eval_train_metric)
        for name, metric, mean, _, spread in results:
            history.setdefault(f"{name} {metric}-mean", []).append(mean)
            history.setdefault(f"{name} {metric}-stdv", []).append(spread)
        return results

    best, _ = run_rounds(schedule, models, evaluate)
    if best:
        for model in (models, *models.boosters):
            model.best_iteration = best  # type: ignore[attr-defined]
        history = {key: series[: best - schedule.rounds.start] for key, series in history.items()}
    return history | ({"cvbooster": models} if return_cvbooster else {})


def _summarise(models: CVBooster, feval: Any, with_training: bool) -> list[EvalResult]:
    values: dict[tuple[str, str, bool], list[float]] = {}
    for booster in models.boosters:
        results = (booster.eval_train(feval) if with_training else []) + booster.eval_valid(feval)
        for name, metric, value, maximize in (result[:4] for result in results):
            values.setdefault((name, metric, maximize), []).append(value)
    return [
        EvalResult(name, metric, float(np.mean(by_fold)), maximize, float(np.std(by_fold)))
        for (name, metric, maximize), by_fold in values.items()
    ]


def _default_folds(
    data: Dataset, nfold: int, ranking: bool, stratified: bool, shuffle: bool, seed: int
) -> Any:
    """The folds that LightGBM would make, so that the two can be compared."""
    size = data.num_data()
    if not 2 <= nfold <= size:
        raise ParameterError(f"nfold must be from 2 to the {size} rows, but is {nfold}.")
    if ranking:
        if data.group is None or len(data.group) < nfold:
            raise DataError(f"Ranking in {nfold} folds needs a group of at least {nfold} queries.")
        return _splitters().GroupKFold(nfold)
    if stratified:
        label = data.label
        if label is None or (label % 1).any() or _commonest(label) < nfold:
            raise DataError("Stratified folds need class labels. Pass stratified=False.")
        state = seed if shuffle else None
        return _splitters().StratifiedKFold(nfold, shuffle=shuffle, random_state=state)
    rows = np.random.RandomState(seed).permutation(size) if shuffle else np.arange(size)
    return [(np.setdiff1d(rows, test), test) for test in np.array_split(rows, nfold)]


def _splitters() -> Any:
    try:
        from sklearn import model_selection
    except ImportError as error:
        raise ImportError(
            "Stratified and ranking folds need scikit-learn: pip install scikit-learn. "
            "Or pass folds=, or stratified=False."
        ) from error
    return model_selection


def _commonest(label: Any) -> int:
    return int(np.unique(label, return_counts=True)[1].max())


def _row_pairs(folds: Any, data: Dataset) -> Iterable[Any]:
    if hasattr(folds, "split"):
        size, sizes = data.num_data(), data.get_group()
        queries = np.zeros(size, int) if sizes is None else np.repeat(np.arange(len(sizes)), sizes)
        # Splitters that make no use of groups warn when they are given some.
        uses_groups = sizes is not None or not type(folds).__module__.startswith("sklearn")
        folds = folds.split(X=np.empty(size), y=data.label, groups=queries if uses_groups else None)
    if not isinstance(folds, Iterable):
        raise _NotFoldsError(
            "folds must be a scikit-learn splitter or pairs of training and test rows, but is "
            f"{folds!r}. For a number of folds, use nfold."
        )
    return folds
