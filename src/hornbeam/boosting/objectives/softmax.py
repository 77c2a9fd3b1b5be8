"""The softmax of a row's class scores, computed for many rows at once so that it vectorises."""

from hornbeam.runtime.intrinsics import for_each_interleaved
from hornbeam.runtime.kernel import Array, Scalar, inline
from hornbeam.runtime.portable_math import exp
from hornbeam.runtime.team import Part, span_of, team_kernel

BLOCK = 512


@inline
def _add_power(i: int, scores: Array, largest: Array, powers: Array, total: Array) -> None:
    powers[i] = power = exp(scores[i] - largest[i])
    total[i] += power


@inline
def exponentiate(
    scores: Array, start: int, stop: int, out: Array, at: Scalar, totals: Array
) -> None:
    """Write exp(score - the row's largest) from column `at` of `out`, and each row's sum of them.

    `totals` is (2, rows or more); the sums go to its first row.
    """
    count = stop - start
    total, largest = totals[0], totals[1]
    first = scores[0, start:stop]
    for i in range(count):
        total[i] = 0.0
        largest[i] = first[i]
    for k in range(1, len(scores)):
        row = scores[k, start:stop]
        for i in range(count):
            # Without the addition this becomes a masked store, which is very slow on AMD.
            largest[i] = (row[i] if row[i] > largest[i] else largest[i]) + 0.0
    for k in range(len(scores)):
        given = scores[k, start:stop], largest, out[k, at : at + count], total
        for_each_interleaved(count, _add_power, given)


@team_kernel
def probabilities(part: Part, scores: Array, out: Array, scratch: Array) -> None:
    """`scratch` is (threads, 2, BLOCK)."""
    (first, last), totals = span_of(part, scores.shape[1]), scratch[part.thread]
    for start in range(first, last, BLOCK):
        stop = min(start + BLOCK, last)
        exponentiate(scores, start, stop, out, start, totals)
        inverse = totals[0]
        for i in range(stop - start):
            inverse[i] = 1.0 / inverse[i]
        for k in range(len(scores)):
            powers = out[k, start:stop]
            for i in range(stop - start):
                powers[i] *= inverse[i]
