"""What `train` and `cv` share: settling the parameters, and the loop over rounds and callbacks."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from hornbeam.api.booster import Booster
from hornbeam.api.callbacks import Callback, CallbackEnv, scheduled_values
from hornbeam.api.errors import ArgumentTypeError, require_type
from hornbeam.api.evaluation import EvalResult, functions_in
from hornbeam.api.lightgbm_callbacks import as_ours, stop_signals
from hornbeam.api.stopping import early_stopping
from hornbeam.columns.inputs import is_path
from hornbeam.errors import ParameterError
from hornbeam.model.model import Model, from_text, load
from hornbeam.params import PARAMETERS, main_name, parse_values, with_main_names
from hornbeam.params.values import convert
from hornbeam.training.checkpoints import Checkpoints

_UNDER_MAIN_NAME = ("objective", "num_iterations", "early_stopping_round")
_STOPPING = ("early_stopping_min_delta", "first_metric_only", "verbosity")


@dataclass
class Schedule:
    """The arguments of `train` or `cv` that say what each round is to do."""

    params: dict[str, Any]  # a copy of the user's, which callbacks see and may change
    objective: Callable[..., Any] | None
    init: Model | None
    callbacks: list[Callback]

    @property
    def rounds(self) -> range:
        first = self.init.forest.num_rounds if self.init else 0
        return range(first, first + self.params["num_iterations"])


def schedule_of(
    params: dict[str, Any],
    num_boost_round: int,
    init_model: Any,
    callbacks: Iterable[Callback] | None,
) -> Schedule:
    require_type(params, dict, "params")
    settled = with_main_names({k: v for k, v in params.items() if main_name(k) in _UNDER_MAIN_NAME})
    params = {k: v for k, v in params.items() if main_name(k) not in _UNDER_MAIN_NAME} | settled
    rounds = params.get("num_iterations", num_boost_round)
    params["num_iterations"] = convert(PARAMETERS["num_iterations"], rounds)
    if params["num_iterations"] == 0:
        raise ParameterError("num_boost_round (num_iterations) must be > 0, but is 0.")
    objective = params.get("objective")
    if callable(objective):
        params["objective"] = "none"
    callbacks = [as_ours(each) for each in functions_in(callbacks, "callbacks")]
    if "early_stopping_round" in params:
        callbacks.append(_stopping_from(params))
    return Schedule(
        params, objective if callable(objective) else None, model_of(init_model), callbacks
    )


def _stopping_from(params: dict[str, Any]) -> Callback:
    values = parse_values({k: v for k, v in params.items() if main_name(k) in _STOPPING})
    try:
        rounds = convert(PARAMETERS["early_stopping_round"], params["early_stopping_round"])
    except ParameterError as error:  # a TypeError in LightGBM
        raise ArgumentTypeError(str(error)) from None
    return early_stopping(
        rounds,
        first_metric_only=values.get("first_metric_only", False),
        verbose=values.get("verbosity", 1) > 0,
        min_delta=values.get("early_stopping_min_delta", 0.0),
    )


def model_of(init_model: Any) -> Model | None:
    if init_model is None or isinstance(init_model, Model):
        return init_model
    if isinstance(init_model, Booster):
        return init_model._current
    if is_path(init_model):
        return load(init_model)
    if hasattr(type(init_model), "dump_model"):  # one of LightGBM's own
        return from_text(init_model.model_to_string(num_iteration=-1))
    raise ArgumentTypeError(
        "init_model must be a Booster, a Model or the path of a model file, but is of type "
        f"{type(init_model).__name__!r}."
    )


def run_rounds(
    schedule: Schedule,
    model: Any,
    evaluate: Callable[[], list[EvalResult]],
    checkpoints: Checkpoints | None = None,
) -> tuple[int, list[EvalResult]]:
    """Train `model`. Return its best round, counted from 1 (0 if none is), and those results."""
    # Callbacks with no `order` of their own come first, in the order given.
    ordered = sorted(schedule.callbacks, key=lambda callback: getattr(callback, "order", -1))
    before = [each for each in ordered if getattr(each, "before_iteration", False)]
    after = [each for each in ordered if not getattr(each, "before_iteration", False)]
    rounds, results = schedule.rounds, []
    saved = len(checkpoints.history) if checkpoints else 0

    def call(callbacks: list[Callback], number: int, results: list[EvalResult] | None) -> None:
        for callback in callbacks:
            if number - rounds.start >= saved or getattr(callback, "replay", False):
                callback(
                    CallbackEnv(model, schedule.params, number, rounds.start, rounds.stop, results)
                )

    try:
        if checkpoints:
            checkpoints.resume()
            for step, number in enumerate(rounds[:saved]):
                call(before, number, None)
                replayed = checkpoints.replayed(step, scheduled_values(before, schedule.params))
                results = [EvalResult(*result) for result in replayed]
                call(after, number, results)
            if changed := checkpoints.changed_parameters():
                model.reset_parameter(changed)
        for number in rounds[saved:]:
            call(before, number, None)
            scheduled = scheduled_values(before, schedule.params) if checkpoints else {}
            model.update(fobj=schedule.objective)
            results = evaluate()
            if checkpoints:
                checkpoints.check_measures(results)
            call(after, number, results)
            if checkpoints:
                checkpoints.note_round(results, scheduled)
    except stop_signals() as stop:
        return stop.best_iteration + 1, [EvalResult(*each) for each in stop.best_score or ()]
    finally:
        if checkpoints:
            checkpoints.close()
    return 0, results
