"""The one word2vec trainer: rounds of blocks, trained against a `Table`.

A thread pulls the rows that a block needs, trains on its copy and pushes the difference, with the
next block's pull already under way. When the table is local and the result need not be
reproducible, the copies are skipped and all threads train on the table itself, without locks.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hornbeam.embedding import merging, sgd
from hornbeam.embedding.blocks import Block, make_block
from hornbeam.embedding.corpus import TokenStore
from hornbeam.embedding.sampling import make_sampling
from hornbeam.embedding.schedule import Schedule, learning_rate
from hornbeam.embedding.settings import Settings
from hornbeam.errors import ParameterError
from hornbeam.paramserver.table import LocalTable, PendingRows, Table, empty_rows
from hornbeam.runtime import hashing
from hornbeam.runtime.kernel import Array, kernel
from hornbeam.runtime.pool import run_tasks

# How many steps use each negative sample, on average. More is quicker, and learns a little less.
_REUSE, _DETERMINISTIC_REUSE = 16, 32


@dataclass(frozen=True)
class Tally:
    """The counts and summed loss of a stretch of training. Pickled models hold one."""

    words: int = 0
    trained_words: int = 0  # those that survived subsampling
    steps: int = 0
    loss: float = 0.0

    @property
    def mean_loss(self) -> float:
        return self.loss / max(1, self.steps)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.words + other.words,
            self.trained_words + other.trained_words,
            self.steps + other.steps,
            self.loss + other.loss,
        )


def initial_rows(ids: Array, num_words: int, settings: Settings) -> Array:
    """These rows of a new table: small random word vectors, and zeros for the rest."""
    rows = empty_rows(len(ids), settings.row_width)
    seed = hashing.stream(settings.seed, "vectors")
    _initialise(rows, ids, num_words, settings.vector_size, seed)
    return rows


def require_finite(rows: Array, settings: Settings) -> None:
    # The extremes are NaN if any value is, and take no memory to find.
    if not np.isfinite([rows.min(), rows.max()]).all():
        raise ParameterError(f"Training diverged with alpha={settings.alpha}. Lower alpha.")


@kernel
def _initialise(rows: Array, ids: Array, num_words: int, size: int, seed: np.uint64) -> None:
    for i in range(len(ids)):
        for column in range(rows.shape[1]):
            rows[i, column] = 0
            if ids[i] < num_words and column < size:
                uniform = hashing.draw_uniform(seed, ids[i] * size + column)
                rows[i, column] = (2 * uniform - 1) / size


class Trainer:
    """One worker's part: `shards` of the schedule, whose tokens are in `tokens`.

    `copies` is the number of blocks that are trained without seeing each other's changes.
    `epochs_before` keeps a continued run from repeating the earlier one's random choices.
    """

    def __init__(
        self,
        settings: Settings,
        counts: Array,
        tokens: TokenStore,
        schedule: Schedule,
        *,
        shards: range | None = None,
        copies: int | None = None,
        epochs_before: int = 0,
    ) -> None:
        self.settings, self.schedule = settings, schedule
        self.total_rounds = settings.epochs * schedule.rounds
        self._tokens = tokens
        self._shards = range(schedule.shards) if shards is None else shards
        self._copies = copies or schedule.shards
        self._epochs_before = epochs_before
        self._sampling = make_sampling(counts, settings)
        self._merger = merging.Merger(counts, settings, self._sampling)
        self._options = sgd.StepOptions(
            width=settings.row_width,
            window=settings.window,
            negative=settings.negative,
            skip_gram=bool(settings.sg),
            mean=bool(settings.cbow_mean),
            shrink_windows=settings.shrink_windows,
            output_row=len(counts),
            node_row=len(counts) if settings.negative else 0,
        )
        threads = min(settings.workers, len(self._shards))
        num_rows = len(counts) * settings.rows_per_word
        self._slots = [np.arange(num_rows, dtype=np.int32) for _ in range(threads)]
        self._buffers: dict[int, Array] = {}
        self._rate = settings.alpha

    def train_round(self, table: Table, number: int) -> Tally:
        settings, threads = self.settings, len(self._slots)
        self._rate = learning_rate(settings, number / self.total_rounds)
        if isinstance(table, LocalTable) and not settings.deterministic:

            def train(index: int) -> Tally:
                block = self._block(self._shards[index], number)
                return self._descend(block, table.rows, self._slots[0])

            tallies = run_tasks(train, len(self._shards), threads)
        else:
            by_thread = run_tasks(
                lambda i: dict(self._train_copies(table, number, i)), threads, threads
            )
            by_shard = {shard: tally for thread in by_thread for shard, tally in thread.items()}
            tallies = [by_shard[shard] for shard in self._shards]
        table.flush()
        return sum(tallies, Tally())

    def to_deltas(
        self, trained: Array, pulled: Array, ids: Array, blocks: float, copies: int
    ) -> None:
        """Turn rows trained on `blocks` blocks into the deltas to add to the table."""
        tokens = blocks * self.schedule.tokens / (self.schedule.shards * self.schedule.rounds)
        self._merger.to_deltas(trained, pulled, ids, tokens * self._rate, copies)

    def _train_copies(self, table: Table, number: int, thread: int) -> Iterator[tuple[int, Tally]]:
        def request(shard: int) -> tuple[Block, Array, PendingRows]:
            block = self._block(shard, number)
            ids = block.rows(self._options, self._sampling, table.shape[0])
            return block, ids, table.ipull(ids)

        shards, slot = self._shards[thread :: len(self._slots)], self._slots[thread]
        upcoming = request(shards[0])
        for shard in shards:
            block, ids, pending = upcoming
            if shard != shards[-1]:
                upcoming = request(shard + shards.step)
            pulled = pending()
            rows = self._copy(shard, pulled)
            slot[ids] = np.arange(len(ids))
            tally = self._descend(block, rows, slot)
            self.to_deltas(rows, pulled, ids, 1, self._copies)
            table.push(ids, rows, order=shard)
            yield shard, tally

    def _copy(self, shard: int, pulled: Array) -> Array:
        """Into the shard's own buffer, free again after the flush: fresh pages are slow."""
        if shard not in self._buffers or len(self._buffers[shard]) < len(pulled):
            self._buffers[shard] = empty_rows(len(pulled) * 9 // 8, pulled.shape[1])
        rows = self._buffers[shard][: len(pulled)]
        rows[:] = pulled
        return rows

    def _block(self, shard: int, number: int) -> Block:
        epoch, turn = divmod(number, self.schedule.rounds)
        start, stop = self.schedule.block(shard, turn)
        settings, tokens = self.settings, self._tokens.read(start, stop)
        reuse = _DETERMINISTIC_REUSE if settings.deterministic else _REUSE
        draws = settings.negative * min(1.0, merging.steps_per_word(settings) / reuse)
        epoch += self._epochs_before
        return make_block(tokens, start, epoch, settings, self._sampling, draws)

    def _descend(self, block: Block, rows: Array, slot: Array) -> Tally:
        options, sentences = self._options, block.sentences
        room = sgd.MAX_DEPTH + options.negative + 2 * sgd.GROUP
        loss, steps = sgd.descend(
            rows.reshape(-1),
            slot,
            sentences.values,
            sentences.offsets,
            slot[options.output_row + block.noise],
            self._sampling.parent,
            self._sampling.branch,
            options,
            np.float32(self._rate),
            block.stream,
            sgd.logistic_curve(),
            sgd.Targets(np.zeros(room, np.int64), np.zeros(room, np.float32)),
            empty_rows(2, options.width).reshape(-1),
        )
        return Tally(block.words_read, len(sentences.values), steps, loss)
