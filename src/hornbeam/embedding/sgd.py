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

from hornbeam.embedding.lanes import LANES, add_product, load, prefetch, spread, store, total
from hornbeam.runtime.hashing import draw_bits
from hornbeam.runtime.kernel import Array, Scalar, inline, kernel
from hornbeam.runtime.portable_math import exp, log

POOL = 128
GROUP = 6
MAX_DEPTH = 96  # of a Huffman tree whose counts fit in 64 bits

_CURVE_STEPS = 1024
_CURVE_LIMIT = 8.0


class Recipe(NamedTuple):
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
def _judge(products: Any, sign: Scalar, rate: Scalar, curve: Array) -> tuple[Any, Scalar]:
    """One target's step size, in every lane, and its loss."""
    place = total(products) * (sign * np.float32(_CURVE_STEPS / 2 / _CURVE_LIMIT))
    place += np.float32(_CURVE_STEPS / 2)
    # Written so that NaN, from a run that diverged, stays inside the curve.
    place = place if place > np.float32(0) else np.float32(0)
    place = place if place < np.float32(_CURVE_STEPS - 1) else np.float32(_CURVE_STEPS - 1)
    step = np.uint32(place)
    return spread(curve[step, 0] * (sign * rate)), curve[step, 1] * (sign * sign)


@inline
def _nudge(rows: Array, at: Scalar, size: Any, hidden: Any, change: Any) -> Any:
    target = load(rows, at)
    store(rows, at, add_product(target, size, hidden))
    return add_product(change, size, target)


@inline
def _learn(
    rows: Array,
    vectors: Array,
    hidden: Scalar,
    sink: Scalar,
    targets: Targets,
    count: Scalar,
    width: Scalar,
    rate: Scalar,
    curve: Array,
) -> Scalar:
    """Train the targets on `vectors[hidden:]`, and add its own change to `vectors[sink:]`.

    Six targets go together, so that their sums overlap in time and stay in registers.
    """
    loss = np.float32(0)
    start, sign = targets
    for group in range(np.uint64((count + GROUP - 1) // GROUP)):
        t = np.uint32(group) * np.uint32(GROUP)
        t1, t2, t3 = t + np.uint32(1), t + np.uint32(2), t + np.uint32(3)
        t4, t5 = t + np.uint32(4), t + np.uint32(5)
        a, b, c, d, e, f = start[t], start[t1], start[t2], start[t3], start[t4], start[t5]
        pa = pb = pc = pd = pe = pf = spread(0)
        for at in range(0, width, LANES):
            x = load(vectors, hidden + at)
            pa = add_product(pa, x, load(rows, a + at))
            pb = add_product(pb, x, load(rows, b + at))
            pc = add_product(pc, x, load(rows, c + at))
            pd = add_product(pd, x, load(rows, d + at))
            pe = add_product(pe, x, load(rows, e + at))
            pf = add_product(pf, x, load(rows, f + at))
        sa, la = _judge(pa, sign[t], rate, curve)
        sb, lb = _judge(pb, sign[t1], rate, curve)
        sc, lc = _judge(pc, sign[t2], rate, curve)
        sd, ld = _judge(pd, sign[t3], rate, curve)
        se, le = _judge(pe, sign[t4], rate, curve)
        sf, lf = _judge(pf, sign[t5], rate, curve)
        loss += la + lb + lc + ld + le + lf
        for at in range(0, width, LANES):
            x = load(vectors, hidden + at)
            change = _nudge(rows, a + at, sa, x, load(vectors, sink + at))
            change = _nudge(rows, b + at, sb, x, change)
            change = _nudge(rows, c + at, sc, x, change)
            change = _nudge(rows, d + at, sd, x, change)
            change = _nudge(rows, e + at, se, x, change)
            store(vectors, sink + at, _nudge(rows, f + at, sf, x, change))
    return loss


@inline
def _add_scaled(
    into: Array, at: Scalar, scale: Scalar, source: Array, origin: Scalar, width: Scalar
) -> None:
    for lane in range(0, width, LANES):
        part = load(source, origin + lane)
        store(into, at + lane, add_product(load(into, at + lane), spread(scale), part))


@inline
def _fetch_row(rows: Array, row: Scalar, width: Scalar) -> None:
    for at in range(0, width, LANES):
        prefetch(rows, row * width + at)


@inline
def _list_own_targets(
    word: Scalar, recipe: Recipe, slot: Array, parent: Array, branch: Array, targets: Targets
) -> Scalar:
    """List the word's Huffman path and output vector, and pad what the negatives leave free."""
    count, node = 0, np.int64(word)
    while len(parent) and parent[node] >= 0:
        targets.sign[count] = 1 - 2 * branch[node]
        node = np.int64(parent[node])
        targets.start[count] = slot[recipe.node_row + node] * recipe.width
        count += 1
    if recipe.negative:
        targets.sign[count] = 1
        targets.start[count] = slot[recipe.output_row + word] * recipe.width
        count += 1
    spare = count + recipe.negative
    while spare % GROUP:
        targets.sign[spare] = 0
        targets.start[spare] = targets.start[count - 1]
        spare += 1
    return count


@inline
def _list_negatives(
    noise: Array, pick: Scalar, own: Scalar, recipe: Recipe, targets: Targets
) -> None:
    for k in range(recipe.negative):
        start = noise[np.uint64(pick + k)] * recipe.width
        targets.start[np.uint64(own + k)] = start
        targets.sign[np.uint64(own + k)] = 0 if start == targets.start[np.uint64(own - 1)] else -1


@kernel
def descend(
    rows: Array,
    slot: Array,
    words: Array,
    offsets: Array,
    noise: Array,
    parent: Array,
    branch: Array,
    recipe: Recipe,
    rate: np.float32,
    stream: np.uint64,
    curve: Array,
    targets: Targets,
    scratch: Array,
) -> tuple[float, int]:
    """Train on the ragged `words` in place, and return the summed loss and the number of steps.

    Row r of the table is row `slot[r]` of the flattened `rows`; `noise` already holds slots.
    """
    width, reach = recipe.width, recipe.window
    travel = max(0, len(noise) - POOL - recipe.negative)
    loss, steps, fetched = 0.0, 0, 0
    for sentence in range(len(offsets) - 1):
        begin, end = offsets[sentence], offsets[sentence + 1]
        for centre in range(begin, end):
            coming = words[min(centre + reach + 2, len(words) - 1)]
            _fetch_row(rows, slot[coming], width)
            pool = centre * travel // len(words)
            if recipe.negative:
                _fetch_row(rows, slot[recipe.output_row + coming], width)
                while fetched < min(pool + POOL + 2 * recipe.negative, len(noise)):
                    _fetch_row(rows, noise[fetched], width)
                    fetched += 1
            if end - begin == 1:
                continue
            bits = draw_bits(stream, centre)
            span: Scalar = reach
            if recipe.shrink_windows:
                span = 1 + (np.int64(bits >> np.uint64(32)) * reach >> 32)
            first, stop = max(begin, centre - span), min(end, centre + span + 1)
            own = _list_own_targets(words[centre], recipe, slot, parent, branch, targets)
            count = own + recipe.negative
            if recipe.skip_gram:
                for other in range(first, stop):
                    if other != centre:
                        pick = pool + np.int64(draw_bits(bits, other) % np.uint64(POOL))
                        _list_negatives(noise, pick, own, recipe, targets)
                        at = slot[words[other]] * width
                        loss += _learn(rows, rows, at, at, targets, count, width, rate, curve)
                        steps += 1
                continue
            _list_negatives(noise, pool + np.int64(bits % np.uint64(POOL)), own, recipe, targets)
            share = np.float32(1) / np.float32(stop - first - 1)
            gather, scatter = (share, np.float32(1)) if recipe.mean else (np.float32(1), share)
            for at in range(0, 2 * width, LANES):
                store(scratch, at, spread(0))
            for other in range(first, stop):
                if other != centre:
                    _add_scaled(scratch, 0, gather, rows, slot[words[other]] * width, width)
            loss += _learn(rows, scratch, 0, width, targets, count, width, rate, curve)
            steps += 1
            for other in range(first, stop):
                if other != centre:
                    _add_scaled(rows, slot[words[other]] * width, scatter, scratch, width, width)
    return loss, steps
