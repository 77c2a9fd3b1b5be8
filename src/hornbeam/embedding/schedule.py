"""Which tokens are trained on when, and at what rate.

The token stream is cut into equal shards, and each shard into equal blocks. A round trains one
block of every shard. With a fixed number of shards, nothing here depends on threads or workers.
"""

from dataclasses import dataclass

from hornbeam.embedding.settings import Settings

# A block's ends cut sentences, so it must not be tiny; and a small corpus still needs many rounds,
# because the blocks of one round do not see each other's changes.
_SMALLEST_BLOCK = 500
_WANTED_ROUNDS = 32


def learning_rate(settings: Settings, progress: float) -> float:
    """The rate once the share `progress` of all rounds is done.

    A short run is limited by the sum of its rates, and only needs them low at its end, so the rate
    falls with the cube. Deterministic runs, whose bits are pinned, fall in a line.
    """
    fallen = progress if settings.deterministic else progress**3
    return settings.alpha + (settings.min_alpha - settings.alpha) * fallen


@dataclass(frozen=True)
class Schedule:
    tokens: int
    shards: int
    rounds: int  # in one epoch

    @classmethod
    def plan(
        cls, tokens: int, settings: Settings, threads: int, synchronous: bool = False
    ) -> "Schedule":
        """`threads` is the number of threads on all workers together."""
        shards = settings.logical_shards if settings.deterministic else 4 * threads
        # In synchronous rounds all shards train blind to each other, so their blocks are shorter.
        largest = -(-settings.batch_words // (4 if synchronous or settings.deterministic else 1))
        shards = max(1, min(shards, tokens // (4 * _SMALLEST_BLOCK)))
        block = min(largest, max(_SMALLEST_BLOCK, tokens // (shards * _WANTED_ROUNDS)))
        return cls(tokens, shards, max(1, -(-tokens // (shards * block))))

    def block(self, shard: int, turn: int) -> tuple[int, int]:
        number, blocks = shard * self.rounds + turn, self.shards * self.rounds
        return self.tokens * number // blocks, self.tokens * (number + 1) // blocks

    def shards_of(self, worker: int, workers: int) -> range:
        return range(self.shards * worker // workers, self.shards * (worker + 1) // workers)

    def tokens_of(self, worker: int, workers: int) -> tuple[int, int]:
        shards = self.shards_of(worker, workers)
        return self.block(shards.start, 0)[0], self.block(shards.stop, 0)[0]
