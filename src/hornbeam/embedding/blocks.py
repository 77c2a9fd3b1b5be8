"""A block: a stretch of the corpus with its random choices made, so the rows it needs are known."""

from dataclasses import dataclass

import numpy as np

from hornbeam.columns.ragged import Ragged
from hornbeam.embedding.corpus import END
from hornbeam.embedding.sampling import Sampling
from hornbeam.embedding.settings import Settings
from hornbeam.embedding.sgd import POOL, StepOptions
from hornbeam.runtime.hashing import draw_uniform, stream
from hornbeam.runtime.kernel import Array, kernel

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Block:
    sentences: Ragged  # word ids, after subsampling
    noise: Array  # word ids of the negative samples
    words_read: int
    stream: np.uint64

    def rows(self, options: StepOptions, sampling: Sampling, num_rows: int) -> Array:
        """The sorted ids of the table rows that training on the block touches."""
        used = np.zeros(num_rows, np.bool_)
        _mark_rows(self.sentences.values, self.noise, sampling.parent, options, used)
        return np.flatnonzero(used)


def make_block(
    tokens: Array, place: int, epoch: int, settings: Settings, sampling: Sampling, draws: float
) -> Block:
    """`tokens` begin at `place` in the stream; `draws` negatives are drawn for each."""
    words, offsets = np.empty(len(tokens), np.int32), np.zeros(len(tokens) + 2, np.int64)
    subsampling = stream(settings.seed, "subsample", epoch)
    sentences, read = _subsample(tokens, place, sampling.keep, subsampling, words, offsets)
    kept = int(offsets[sentences])
    noise = np.empty(int(kept * draws) + POOL + settings.negative if draws else 0, np.int32)
    steps = stream(settings.seed, "steps", epoch, place)
    _draw_noise(steps, sampling.own, sampling.alias, noise)
    return Block(Ragged(words[:kept], offsets[: sentences + 1]), noise, read, steps)


@kernel
def _subsample(
    tokens: Array, place: int, keep: Array, subsampling: np.uint64, words: Array, offsets: Array
) -> tuple[int, int]:
    """Fill `words` and `offsets`; return the numbers of sentences and of words read."""
    kept = sentences = 0
    for i in range(len(tokens)):
        if tokens[i] == END:
            sentences += 1
            offsets[sentences] = kept
        else:
            words[kept] = tokens[i]
            kept += draw_uniform(subsampling, place + i) < keep[tokens[i]]
    offsets[sentences + 1] = kept
    return sentences + 1, len(tokens) - sentences


@kernel
def _draw_noise(phase: np.uint64, own: Array, alias: Array, noise: Array) -> None:
    """Steps of the golden ratio cover the distribution more evenly than independent draws."""
    for i in range(len(noise)):
        phase += _GOLDEN_RATIO
        point = np.int64(phase >> np.uint64(12)) * 2.0**-52 * len(own)
        cell = np.int64(point)
        noise[i] = cell if point - cell < own[cell] else alias[cell]


@kernel
def _mark_rows(
    words: Array, noise: Array, parent: Array, options: StepOptions, used: Array
) -> None:
    for i in range(len(noise)):
        used[options.output_row + noise[i]] = True
    for i in range(len(words)):
        used[words[i]] = True
        if options.negative:
            used[options.output_row + words[i]] = True
        node = parent[words[i]] if len(parent) else -1
        while node >= 0 and not used[options.node_row + node]:
            used[options.node_row + node] = True
            node = parent[node]
