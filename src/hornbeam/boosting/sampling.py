"""Which rows a round sees. Every choice is a hash, so there is no state to keep."""

import numpy as np

from hornbeam.backends.importance import importance_at
from hornbeam.backends.protocol import (
    IMPORTANCE_DIGIT_BITS,
    Backend,
    HostBackend,
    RowDraw,
    Sampling,
)
from hornbeam.comm import SUM, Communicator
from hornbeam.data.targets import Targets, row_keys
from hornbeam.errors import ParameterError
from hornbeam.params import Config
from hornbeam.runtime.hashing import stream
from hornbeam.runtime.kernel import Array, kernel

# Selecting among this many rows is quicker than counting them by digits.
_FEW_ROWS = 1 << 14


def is_balanced(config: Config) -> bool:
    """Whether each class is bagged at its own rate."""
    rates = config.pos_bagging_fraction, config.neg_bagging_fraction
    return config.objective == "binary" and min(rates) < 1


def is_bagging(config: Config) -> bool:
    return config.bagging_freq > 0 and (config.bagging_fraction < 1 or is_balanced(config))


def leaves_out_rows(config: Config) -> bool:
    return is_bagging(config) or config.data_sample_strategy == "goss"


def draws_rows(config: Config) -> bool:
    return leaves_out_rows(config) or (config.use_quantized_grad and config.stochastic_rounding)


def sampling_of(config: Config, eligible: int) -> Sampling:
    """For so many rows on all ranks, if `leaves_out_rows`."""
    if config.data_sample_strategy == "goss":
        top = max(1, int(eligible * config.top_rate))
        fraction = min(1.0, eligible * config.other_rate / max(eligible - top, 1))
        return Sampling(fraction, fraction, top, 1 / fraction if fraction else 1.0)
    if is_balanced(config):
        return Sampling(float(config.pos_bagging_fraction), float(config.neg_bagging_fraction))
    return Sampling(float(config.bagging_fraction), float(config.bagging_fraction))


def is_random(config: Config) -> bool:
    """Whether a round that found no split may be followed by one that does."""
    fraction = min(config.feature_fraction, config.feature_fraction_bynode)
    return draws_rows(config) or fraction < 1 or config.extra_trees or config.boosting == "dart"


def sampling_keys(config: Config, targets: Targets, comm: Communicator) -> Array:
    """What each row's draws are keyed on. To bag by query, its rows share their least key."""
    keys = row_keys(targets, comm)
    if not (config.bagging_by_query and is_bagging(config)) or len(keys) == 0:
        return keys
    if targets.group_offsets is None:
        raise ParameterError("bagging_by_query needs queries. Give the Dataset a group.")
    bounds = np.unique(targets.group_offsets)
    return np.repeat(np.minimum.reduceat(keys, bounds[:-1]), np.diff(bounds))


@kernel
def _digit_of_rank(counts: Array, rank: int) -> tuple[int, int]:
    """The digit of the row that is `rank`-th from the top, and how many have a higher one."""
    digit, above = len(counts) - 1, 0
    while digit > 0 and above + counts[digit] < rank:
        digit, above = digit - 1, above + counts[digit]
    return digit, above


class RowSampler:
    def __init__(self, config: Config, backend: Backend, comm: Communicator, eligible: int) -> None:
        """So many rows of all ranks are `eligible`."""
        self._config, self._backend, self._comm = config, backend, comm
        self.sampling = sampling_of(config, eligible)
        self._is_goss = config.data_sample_strategy == "goss"
        goss_alone = self._is_goss and comm.size == 1
        self._host = backend if goss_alone and isinstance(backend, HostBackend) else None
        self._current: RowDraw | None = None
        self._settled = True  # whether the backend's selection is `_current`
        backend.select_rows(None)

    def unsampled(self, rounds: range) -> range:
        """The first of these, for as long as they see all eligible rows."""
        if not self._is_goss:
            return rounds[:0] if is_bagging(self._config) else rounds
        # Until the model has taken one whole step, all gradients are large.
        return range(rounds.start, int(min(rounds.stop, 1 / self._config.learning_rate)))

    def stream_of(self, round: int) -> np.uint64:
        config = self._config
        if self._is_goss:
            return stream(config.bagging_seed, "goss", round)
        return stream(config.bagging_seed, "bagging", round // config.bagging_freq)

    def select(self, round: int) -> None:
        """Choose the rows for this round, whose gradients are known."""
        draw = None if self.unsampled(range(round, round + 1)) else self._draw(round)
        if draw != self._current or not self._settled or (self._is_goss and draw is not None):
            self._settled = False
            self._backend.select_rows(draw)
            self._current, self._settled = draw, True

    def forget_selection(self) -> None:
        """Something else is about to change it."""
        self._settled = False

    def _draw(self, round: int) -> RowDraw:
        """GOSS keeps the rows with the largest gradients, and a few of the rest, amplified."""
        positive, negative, top, amplification = self.sampling
        least = self._importance_at(top) if self._is_goss else -1
        return RowDraw(self.stream_of(round), positive, negative, least, amplification)

    def _importance_at(self, top: int) -> int:
        if self._host is not None and len(rows := self._host.read_importance()) <= _FEW_ROWS:
            return importance_at(rows, top)
        high = self._comm.allreduce(self._backend.count_importance(-1), SUM)
        high_digit, above = _digit_of_rank(high, top)
        low = self._comm.allreduce(self._backend.count_importance(high_digit), SUM)
        low_digit, _ = _digit_of_rank(low, top - above)
        return (high_digit << IMPORTANCE_DIGIT_BITS) + low_digit
