"""Early stopping: end training when a validation metric has not improved for some rounds."""

import math
import numbers
from dataclasses import dataclass, field

from hornbeam.api.callbacks import (
    Callback,
    CallbackEnv,
    EarlyStopException,
    format_results,
    results_of,
)
from hornbeam.api.errors import ArgumentTypeError
from hornbeam.api.evaluation import EvalResult
from hornbeam.errors import ParameterError
from hornbeam.params import main_name
from hornbeam.runtime import log


@dataclass
class _Watch:
    """The best round so far by one metric on one validation set."""

    position: int  # in a round's list of results
    min_delta: float
    iteration: int
    results: list[EvalResult]

    def observe(self, iteration: int, results: list[EvalResult]) -> None:
        best, now = self.results[self.position].metric_value, results[self.position].metric_value
        if results[self.position].maximize:
            better = now > best + self.min_delta
        else:
            better = now < best - self.min_delta
        if better or (math.isnan(best) and not math.isnan(now)):
            self.iteration, self.results = iteration, results


@dataclass(eq=False)
class _EarlyStopping:
    stopping_rounds: int
    first_metric_only: bool
    verbose: bool
    min_delta: float | list[float]
    order: int = 30
    before_iteration: bool = False
    replay: bool = True
    watches: list[_Watch] | None = field(default=None, repr=False)

    @property
    def enabled(self) -> bool:
        return self.stopping_rounds > 0

    def __call__(self, env: CallbackEnv) -> None:
        if not self.enabled:
            return
        results = results_of(env)
        if self.watches is None or env.iteration == env.begin_iteration:
            self.watches = self._start(env, results)
        for watch in self.watches:
            watch.observe(env.iteration, results)
            if env.iteration - watch.iteration >= self.stopping_rounds:
                self._stop(watch, "Early stopping")
            if env.iteration == env.end_iteration - 1:
                self._stop(watch, "Reached the last round")

    def _start(self, env: CallbackEnv, results: list[EvalResult]) -> list[_Watch]:
        if any(main_name(k) == "boosting" and str(v) == "dart" for k, v in env.params.items()):
            log.warning("Early stopping is off: with dart, later rounds change the earlier trees.")
            return []
        if not results:
            raise ParameterError(
                "For early stopping, give a validation set in valid_sets and at least one metric."
            )
        metrics = list(dict.fromkeys(result.metric_name for result in results))
        deltas = dict(zip(metrics, self._deltas(len(metrics)), strict=True))
        watched = [name for name in metrics if not _is_coverage(name, env)]
        if not watched:
            raise ParameterError(
                "Early stopping cannot watch coverage, since neither more nor less is better. "
                "Add the metric quantile or nll."
            )
        training = "train" if results[0].is_cv_result() else env.model._train_data_name
        watches = [
            _Watch(position, deltas[result.metric_name], env.iteration, results)
            for position, result in enumerate(results)
            if result.dataset_name != training
            and result.metric_name in (watched[:1] if self.first_metric_only else watched)
        ]
        if not watches:
            log.warning("Early stopping is off: the only set in valid_sets is the training set.")
        elif self.verbose:
            log.info(f"Training stops after {self.stopping_rounds} rounds with no improvement")
        return watches

    def _deltas(self, count: int) -> list[float]:
        deltas = list(self.min_delta) if isinstance(self.min_delta, list) else [self.min_delta]
        if not all(delta >= 0 for delta in deltas):
            raise ParameterError(f"min_delta must be >= 0, but is {self.min_delta}.")
        if len(deltas) not in (0, 1, count):
            raise ParameterError(
                f"min_delta has {len(deltas)} values for {count} metrics. Give one, or one each."
            )
        return deltas if len(deltas) == count else (deltas or [0.0]) * count

    def _stop(self, watch: _Watch, reason: str) -> None:
        if self.verbose:
            best = f"[{watch.iteration + 1}]\t{format_results(watch.results)}"
            log.info(f"{reason}, best iteration is:\n{best}")
        raise EarlyStopException(watch.iteration, watch.results)


def _is_coverage(name: str, env: CallbackEnv) -> bool:
    """Whether this is the built-in metric, and not a function of the user's with its name."""
    listed = (value for key, value in env.params.items() if main_name(key) == "metric")
    return name == "coverage" and any(name in str(value).lower() for value in listed)


def early_stopping(
    stopping_rounds: int,
    first_metric_only: bool = False,
    verbose: bool = True,
    min_delta: float | list[float] = 0.0,
) -> Callback:
    """Stop when any metric on any validation set has gone `stopping_rounds` rounds without gaining
    more than `min_delta` (one value, or one for each metric), and set `best_iteration`.
    """
    if not isinstance(stopping_rounds, numbers.Integral):
        raise ArgumentTypeError(f"stopping_rounds must be an integer, but is {stopping_rounds!r}.")
    return _EarlyStopping(int(stopping_rounds), first_metric_only, verbose, min_delta)
