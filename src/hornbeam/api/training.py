"""`train`: the main way to make a model."""

from collections import OrderedDict, defaultdict
from typing import Any

from hornbeam.api.booster import Booster
from hornbeam.api.callbacks import Callback
from hornbeam.api.dataset import Dataset
from hornbeam.api.errors import require_type
from hornbeam.api.evaluation import EvalResult
from hornbeam.api.rounds import Schedule, run_rounds, schedule_of
from hornbeam.comm import Communicator
from hornbeam.training.agreement import agree_on, failing_together
from hornbeam.training.checkpoints import Checkpoints


def train(
    params: dict[str, Any],
    train_set: Dataset,
    num_boost_round: int = 100,
    valid_sets: list[Dataset] | Dataset | None = None,
    valid_names: list[str] | str | None = None,
    feval: Any = None,
    init_model: Any = None,
    keep_training_booster: bool = False,
    callbacks: list[Callback] | None = None,
    *,
    comm: Communicator | None = None,
) -> Booster:
    """Train for `num_boost_round` rounds, or for `num_iterations` if `params` has it.

    `params["objective"]` may be a function `(raw_scores, train_set) -> (gradient, hessian)`, and
    `feval` a function `(predictions, dataset) -> (name, value, is_higher_better)` or a list.

    Unless `keep_training_booster` is set, the result holds no data and no rounds after the best.

    With `comm`, every rank calls `train` with its own rows and gets the same model: the one that a
    single process would get from all the rows, in rank order. An error on one rank ends the job.

    With `params["checkpoint_dir"]`, the same call goes on from where an earlier one was stopped.
    """
    with failing_together(comm):
        require_type(train_set, Dataset, "train_set")
        schedule = schedule_of(params, num_boost_round, init_model, callbacks)
        datasets = [valid_sets] if isinstance(valid_sets, Dataset) else list(valid_sets or ())
        names = [valid_names] if isinstance(valid_names, str) else list(valid_names or ())
        booster = _start(schedule, train_set, datasets, names, comm)
        _run(schedule, booster, feval, train_set in datasets)
        booster._training("train").fit_baseline(booster.best_iteration)
    if not keep_training_booster:
        forest = booster._release()._forest
        forest.trees = forest.trees_of(0, booster.best_iteration)
    return booster


def _start(
    schedule: Schedule,
    train_set: Dataset,
    datasets: list[Dataset],
    names: list[str],
    comm: Communicator | None,
) -> Booster:
    for position, dataset in enumerate(datasets):
        require_type(dataset, Dataset, f"Item {position} of valid_sets")
    if comm is not None:
        kinds = ["the training set" if each is train_set else "a set" for each in datasets]
        agree_on({"valid_sets": f"[{', '.join(kinds)}]"}, comm)
    booster = Booster.__new__(Booster)._start(schedule.params, train_set, comm, schedule.init)
    for position, dataset in enumerate(datasets):
        if dataset is not train_set:
            booster.add_valid(dataset, (names[position:] or [f"valid_{position}"])[0])
        elif position < len(names):
            booster.set_train_data_name(names[position])
    return booster


def _run(schedule: Schedule, booster: Booster, feval: Any, measures_training: bool) -> None:
    def evaluate() -> list[EvalResult]:
        return (booster.eval_train(feval) if measures_training else []) + booster.eval_valid(feval)

    checkpoints = None
    if (run := booster._training("train")).config.checkpoint_dir:
        checkpoints = Checkpoints(
            run, booster.name_valid_sets, schedule.init.forest if schedule.init else None,
            schedule.objective, len(schedule.rounds),
        )  # fmt: skip
    booster.best_iteration, results = 0, list[EvalResult]()
    is_evaluated = measures_training or booster.name_valid_sets
    if is_evaluated or checkpoints or schedule.callbacks or schedule.objective:
        booster.best_iteration, results = run_rounds(schedule, booster, evaluate, checkpoints)
    else:
        run.steps(len(schedule.rounds))
    booster.best_score = defaultdict(OrderedDict)
    for dataset_name, metric, value, *_ in results:
        booster.best_score[dataset_name][metric] = value
