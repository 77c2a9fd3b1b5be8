"""Loss and speed, reported after each epoch and every few seconds of a long one."""

import time

from hornbeam.embedding.trainer import Tally, Trainer
from hornbeam.runtime import log


class Progress:
    """`share` is the part of the whole job that this worker does."""

    def __init__(self, trainer: Trainer, shown: bool, delay: float = 5.0, share: float = 1) -> None:
        self.epochs = [Tally()] * trainer.settings.epochs
        self._rounds = trainer.schedule.rounds
        self._shown, self._delay, self._share = shown, delay, share
        self._recent, self._since = Tally(), time.perf_counter()

    def add(self, number: int, tally: Tally) -> None:
        epoch, turn = divmod(number, self._rounds)
        self.epochs[epoch] += tally
        self._recent += tally
        seconds = time.perf_counter() - self._since
        if self._shown and (turn + 1 == self._rounds or seconds >= self._delay):
            log.notice(
                f"epoch {epoch + 1}/{len(self.epochs)}, {(turn + 1) / self._rounds:4.0%}: "
                f"loss {self._recent.mean_loss:.4f}, "
                f"{self._recent.words / self._share / seconds:,.0f} words/s"
            )
            self._recent, self._since = Tally(), time.perf_counter()
