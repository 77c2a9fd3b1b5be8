"""Functions that `train` and `cv` call each round, with a `CallbackEnv`.

A callback with a true `before_iteration` attribute runs before the round and the others after it,
each lot in the order of their `order` attributes. When training resumes from a checkpoint, one with
a true `replay` attribute is first called for each saved round, to rebuild its state.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from hornbeam.api.errors import require_type
from hornbeam.api.evaluation import EvalResult
from hornbeam.errors import ParameterError
from hornbeam.runtime import log


@dataclass
class CallbackEnv:
    """`iteration` counts from 0 and includes the rounds of `init_model`."""

    model: Any
    params: dict[str, Any]
    iteration: int
    begin_iteration: int
    end_iteration: int
    evaluation_result_list: list[EvalResult] | None


Callback = Callable[[CallbackEnv], None]


class EarlyStopException(Exception):
    """Raise this in a callback to end training. `best_iteration` counts from 0."""

    def __init__(self, best_iteration: int, best_score: list[Any]) -> None:
        super().__init__(best_iteration, best_score)
        self.best_iteration = best_iteration
        self.best_score = best_score


def results_of(env: CallbackEnv) -> list[EvalResult]:
    """The round's results. Other callbacks may have added plain tuples."""
    return [EvalResult(*result) for result in env.evaluation_result_list or ()]


def format_results(results: Iterable[EvalResult], show_stdv: bool = True) -> str:
    return "\t".join(
        f"{result.dataset_name}'s {result.metric_name}: {result.metric_value:g}"
        + (f" + {result.metric_std_dev:g}" if show_stdv and result.is_cv_result() else "")
        for result in results
    )


@dataclass(eq=False)
class _LogEvaluation:
    period: int
    show_stdv: bool
    order: int = 10
    before_iteration: bool = False

    def __call__(self, env: CallbackEnv) -> None:
        number = env.iteration + 1
        if self.period > 0 and number % self.period == 0 and env.evaluation_result_list:
            log.info(f"[{number}]\t{format_results(results_of(env), self.show_stdv)}")


def log_evaluation(period: int = 1, show_stdv: bool = True) -> Callback:
    """Print the metrics every `period` rounds."""
    return _LogEvaluation(period, show_stdv)


@dataclass(eq=False)
class _RecordEvaluation:
    eval_result: dict[str, Any]
    order: int = 20
    before_iteration: bool = False
    replay: bool = True

    def __call__(self, env: CallbackEnv) -> None:
        if env.iteration == env.begin_iteration:
            self.eval_result.clear()
        for result in results_of(env):
            history = self.eval_result.setdefault(result.dataset_name, OrderedDict())
            name = result.metric_name
            if result.is_cv_result():
                history.setdefault(f"{name}-mean", []).append(result.metric_value)
                history.setdefault(f"{name}-stdv", []).append(result.metric_std_dev)
            else:
                history.setdefault(name, []).append(result.metric_value)


def record_evaluation(eval_result: dict[str, Any]) -> Callback:
    """Fill `eval_result[dataset][metric]` with a value for each round."""
    require_type(eval_result, dict, "eval_result")
    return _RecordEvaluation(eval_result)


@dataclass(eq=False)
class _ResetParameter:
    kwargs: dict[str, Any]
    order: int = 10
    before_iteration: bool = True
    replay: bool = True

    def __call__(self, env: CallbackEnv) -> None:
        step, rounds = env.iteration - env.begin_iteration, env.end_iteration - env.begin_iteration
        changes = {}
        for name, schedule in self.kwargs.items():
            if not callable(schedule) and not (
                isinstance(schedule, list) and len(schedule) == rounds
            ):
                raise ParameterError(
                    f"reset_parameter needs for {name!r} a function of the round, or a list with "
                    f"one value for each of the {rounds} rounds (num_boost_round)."
                )
            value = schedule(step) if callable(schedule) else schedule[step]
            if value != env.params.get(name):
                changes[name] = value
        if changes:
            env.model.reset_parameter(changes)
            env.params.update(changes)


def reset_parameter(**kwargs: Any) -> Callback:
    """Before each round set parameters, each from a list or from a function of the round."""
    return _ResetParameter(kwargs)


def scheduled_values(callbacks: Iterable[Callback], params: dict[str, Any]) -> dict[str, Any]:
    """The parameters that `reset_parameter` callbacks control, as they now are."""
    schedules = (each for each in callbacks if isinstance(each, _ResetParameter))
    return {name: params.get(name) for each in schedules for name in each.kwargs}
