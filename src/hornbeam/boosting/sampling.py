"""Which rows a round sees. Every choice is a hash, so there is no state to keep."""

import numpy as np

from hornbeam.backends.protocol import IMPORTANCE_DIGIT_BITS, Backend, HostBackend, RowDraw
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


def draws_rows(config: Config) -> bool:
    noisy_rounding = config.use_quantized_grad and config.stochastic_rounding
    return is_bagging(config) or config.data_sample_strategy == "goss" or noisy_rounding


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
    def __init__(self, config: Config, backend: Backend, comm: Communicator) -> None:
        self._config, self._backend, self._comm = config, backend, comm
        goss_alone = config.data_sample_strategy == "goss" and comm.size == 1
        self._host = backend if goss_alone and isinstance(backend, HostBackend) else None
        self._current: RowDraw | None = None
        self._settled = True  # whether the backend's selection is `_current`
        backend.select_rows(None)

    def select(self, round: int) -> None:
        """Choose the rows for this round, whose gradients are known."""
        goss = self._config.data_sample_strategy == "goss"
        draw = self._goss(round) if goss else self._bag(round)
        if draw != self._current or not self._settled or (goss and draw is not None):
            self._settled = False
            self._backend.select_rows(draw)
            self._current, self._settled = draw, True

    def _bag(self, round: int) -> RowDraw | None:
        config = self._config
        if not is_bagging(config):
            return None
        draws = stream(config.bagging_seed, "bagging", round // config.bagging_freq)
        if is_balanced(config):
            return RowDraw(draws, config.pos_bagging_fraction, config.neg_bagging_fraction)
        return RowDraw(draws, config.bagging_fraction, config.bagging_fraction)

    def _goss(self, round: int) -> RowDraw | None:
        """Keep the rows with the largest gradients, and a random few of the rest, amplified."""
        config = self._config
        # Until the model has taken one whole step, all gradients are large.
        if round + 1 <= 1 / config.learning_rate:
            return None
        total, top, least = self._least_important()
        fraction = min(1.0, total * config.other_rate / max(total - top, 1))
        return RowDraw(
            stream(config.bagging_seed, "goss", round),
            fraction,
            fraction,
            least,
            1 / fraction if fraction else 1.0,
        )

    def _least_important(self) -> tuple[int, int, int]:
        """How many rows are eligible, how many of them are kept, and the least importance kept."""
        rate = self._config.top_rate
        if self._host is not None and len(rows := self._host.read_importance()) <= _FEW_ROWS:
            total = int(np.count_nonzero(rows >= 0))
            top = max(1, int(total * rate))
            return total, top, max(np.partition(rows, -top).item(-top), 0)
        high = self._comm.allreduce(self._backend.count_importance(-1), SUM)
        total = int(high.sum())
        top = max(1, int(total * rate))
        high_digit, above = _digit_of_rank(high, top)
        low = self._comm.allreduce(self._backend.count_importance(high_digit), SUM)
        low_digit, _ = _digit_of_rank(low, top - above)
        return total, top, (high_digit << IMPORTANCE_DIGIT_BITS) + low_digit
