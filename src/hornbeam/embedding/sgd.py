"""Stochastic gradient descent over one block of sentences.

Each step pairs a hidden vector (a context word's in skip-gram, the window's mean in CBOW) with a
list of targets: the centre word's Huffman path, its output vector, and negative samples.

Negatives are what makes word2vec wait for memory. Here they come from a pool that slides over a
list of draws, so each is fetched once and used by several unrelated steps while it is in cache.
(Sharing them within one window is as quick, but those steps are related, and quality suffers.)
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from hornbeam.embedding.lanes import (
    LANES,
    add_product,
    add_scaled,
    broadcast,
    lane_sum,
    load,
    prefetch,
    store,
)
from hornbeam.runtime.hashing import draw_bits
from hornbeam.runtime.kernel import Array, Scalar, inline, kernel
from hornbeam.runtime.portable_math import exp, log

POOL = 128
GROUP = 6
MAX_DEPTH = 96  # of a Huffman tree whose counts fit in 64 bits

_CURVE_STEPS = 1024
_CURVE_LIMIT = 8.0


class StepOptions(NamedTuple):
    """The settings that the kernel reads, and where the parts of the table begin."""

    width: int
    window: int
    negative: int
    skip_gram: bool
    mean: bool
    shrink_windows: bool
    output_row: int  # word w's output vector is row output_row + w
    node_row: int  # and Huffman node n's is row node_row + n


class Targets(NamedTuple):
    """Scratch lists, a whole number of groups long."""

    start: Array  # where the target's row begins
    sign: Array  # 1 where the score should rise, -1 where it should fall, 0 to leave it out


@kernel
def _fill_curve(curve: Array) -> None:
    for step in range(_CURVE_STEPS):
        margin = ((step + 0.5) / _CURVE_STEPS * 2 - 1) * _CURVE_LIMIT
        curve[step, 0] = 1 / (1 + exp(margin))
        curve[step, 1] = log(1 + exp(-margin))


@functools.cache
def logistic_curve() -> Array:
    """The logistic loss's slope and value by margin."""
    curve = np.empty((_CURVE_STEPS, 2), np.float32)
    _fill_curve(curve)
    return curve


@inline
def _step_and_loss(products: Any, sign: Scalar, rate: Scalar, curve: Array) -> tuple[Any, Scalar]:
    """One target's step size, in every lane, and its loss."""
    place = lane_sum(products) * (sign * np.float32(_CURVE_STEPS / 2 / _CURVE_LIMIT))
    place += np.float32(_CURVE_STEPS / 2)
    # Written so that NaN, from a run that diverged, stays inside the curve.
    place = place if place > np.float32(0) else np.float32(0)
    place = place if place < np.float32(_CURVE_STEPS - 1) else np.float32(_CURVE_STEPS - 1)
    step = np.uint32(place)
    return broadcast(curve[step, 0] * (sign * rate)), curve[step, 1] * (sign * sign)


@inline
def _update_target(rows: Array, at: Scalar, size: Any, hidden: Any, change: Any) -> Any:
    target = load(rows, at)
    store(rows, at, add_product(target, size, hidden))
    return add_product(change, size, target)


@inline
def _train_step(
    rows: Array,
    vectors: Array,
    hidden: Scalar,
    gradient: Scalar,
    targets: Targets,
    count: Scalar,
    width: Scalar,
    rate: Scalar,
    curve: Array,
) -> Scalar:
    """Train the targets on `vectors[hidden:]`, and add its own change to `vectors[gradient:]`.

    Six targets go together, so that their sums overlap in time and stay in registers.
    """
    loss = np.float32(0)
    start, sign = targets
    for group in range(np.uint64((count + GROUP - 1) // GROUP)):
        t = np.uint32(group) * np.uint32(GROUP)
        t1, t2, t3 = t + np.uint32(1), t + np.uint32(2), t + np.uint32(3)
        t4, t5 = t + np.uint32(4), t + np.uint32(5)
        a, b, c, d, e, f = start[t], start[t1], start[t2], start[t3], start[t4], start[t5]
        pa = pb = pc = pd = pe = pf = broadcast(0)
        for at in range(0, width, LANES):
            x = load(vectors, hidden + at)
            pa = add_product(pa, x, load(rows, a + at))
            pb = add_product(pb, x, load(rows, b + at))
            pc = add_product(pc, x, load(rows, c + at))
            pd = add_product(pd, x, load(rows, d + at))
            pe = add_product(pe, x, load(rows, e + at))
            pf = add_product(pf, x, load(rows, f + at))
        sa, la = _step_and_loss(pa, sign[t], rate, curve)
        sb, lb = _step_and_loss(pb, sign[t1], rate, curve)
        sc, lc = _step_and_loss(pc, sign[t2], rate, curve)
        sd, ld = _step_and_loss(pd, sign[t3], rate, curve)
        se, le = _step_and_loss(pe, sign[t4], rate, curve)
        sf, lf = _step_and_loss(pf, sign[t5], rate, curve)
        loss += la + lb + lc + ld + le + lf
        for at in range(0, width, LANES):
            x = load(vectors, hidden + at)
            change = _update_target(rows, a + at, sa, x, load(vectors, gradient + at))
            change = _update_target(rows, b + at, sb, x, change)
            change = _update_target(rows, c + at, sc, x, change)
            change = _update_target(rows, d + at, sd, x, change)
            change = _update_target(rows, e + at, se, x, change)
            store(vectors, gradient + at, _update_target(rows, f + at, sf, x, change))
    return loss


@inline
def _prefetch_row(rows: Array, row: Scalar, width: Scalar) -> None:
    for at in range(0, width, LANES):
        prefetch(rows, row * width + at)


@inline
def _list_positives(
    word: Scalar, options: StepOptions, slot: Array, parent: Array, branch: Array, targets: Targets
) -> Scalar:
    """List the word's Huffman path and output vector, and pad what the negatives leave free."""
    count, node = 0, np.int64(word)
    while len(parent) and parent[node] >= 0:
        targets.sign[count] = 1 - 2 * branch[node]
        node = np.int64(parent[node])
        targets.start[count] = slot[options.node_row + node] * options.width
        count += 1
    if options.negative:
        targets.sign[count] = 1
        targets.start[count] = slot[options.output_row + word] * options.width
        count += 1
    spare = count + options.negative
    while spare % GROUP:
        targets.sign[spare] = 0
        targets.start[spare] = targets.start[count - 1]
        spare += 1
    return count


@inline
def _list_negatives(
    noise: Array, pick: Scalar, positives: Scalar, options: StepOptions, targets: Targets
) -> None:
    for k in range(options.negative):
        start = noise[np.uint64(pick + k)] * options.width
        targets.start[np.uint64(positives + k)] = start
        targets.sign[np.uint64(positives + k)] = (
            0 if start == targets.start[np.uint64(positives - 1)] else -1
        )


@kernel
def descend(
    rows: Array,
    slot: Array,
    words: Array,
    offsets: Array,
    noise: Array,
    parent: Array,
    branch: Array,
    options: StepOptions,
    rate: np.float32,
    stream: np.uint64,
    curve: Array,
    targets: Targets,
    scratch: Array,
) -> tuple[float, int]:
    """Train on the ragged `words` in place, and return the summed loss and the number of steps.

    Row r of the table is row `slot[r]` of the flattened `rows`; `noise` already holds slots.
    """
    width, window = options.width, options.window
    last_pool = max(0, len(noise) - POOL - options.negative)
    loss, steps, fetched = 0.0, 0, 0
    for sentence in range(len(offsets) - 1):
        begin, end = offsets[sentence], offsets[sentence + 1]
        for centre in range(begin, end):
            upcoming = words[min(centre + window + 2, len(words) - 1)]
            _prefetch_row(rows, slot[upcoming], width)
            pool = centre * last_pool // len(words)
            if options.negative:
                _prefetch_row(rows, slot[options.output_row + upcoming], width)
                while fetched < min(pool + POOL + 2 * options.negative, len(noise)):
                    _prefetch_row(rows, noise[fetched], width)
                    fetched += 1
            if end - begin == 1:
                continue
            bits = draw_bits(stream, centre)
            span: Scalar = window
            if options.shrink_windows:
                span = 1 + (np.int64(bits >> np.uint64(32)) * window >> 32)
            first, stop = max(begin, centre - span), min(end, centre + span + 1)
            positives = _list_positives(words[centre], options, slot, parent, branch, targets)
            count = positives + options.negative
            if options.skip_gram:
                for other in range(first, stop):
                    if other != centre:
                        pick = pool + np.int64(draw_bits(bits, other) % np.uint64(POOL))
                        _list_negatives(noise, pick, positives, options, targets)
                        at = slot[words[other]] * width
                        loss += _train_step(rows, rows, at, at, targets, count, width, rate, curve)
                        steps += 1
                continue
            _list_negatives(
                noise, pool + np.int64(bits % np.uint64(POOL)), positives, options, targets
            )
            share = np.float32(1) / np.float32(stop - first - 1)
            gather, scatter = (share, np.float32(1)) if options.mean else (np.float32(1), share)
            for at in range(0, 2 * width, LANES):
                store(scratch, at, broadcast(0))
            for other in range(first, stop):
                if other != centre:
                    add_scaled(scratch, 0, gather, rows, slot[words[other]] * width, width)
            loss += _train_step(rows, scratch, 0, width, targets, count, width, rate, curve)
            steps += 1
            for other in range(first, stop):
                if other != centre:
                    add_scaled(rows, slot[words[other]] * width, scatter, scratch, width, width)
    return loss, steps
