"""What training derives from word counts: subsampling, the noise distribution, the Huffman tree."""

from typing import NamedTuple

import numpy as np

from hornbeam.embedding.settings import Settings
from hornbeam.runtime.kernel import Array, kernel
from hornbeam.runtime.portable_math import exp, log


class Sampling(NamedTuple):
    keep: Array  # the chance that an occurrence survives subsampling
    noise_share: Array  # the chance that a negative sample is this word
    # Walker's alias method: cell i gives word i with chance own[i], and otherwise alias[i].
    own: Array
    alias: Array
    # Huffman tree over words 0..V-1 and inner nodes V..2V-2. The root's parent is -1.
    parent: Array
    branch: Array
    node_count: Array  # occurrences below each word or node, after subsampling


def make_sampling(counts: Array, settings: Settings) -> Sampling:
    size = len(counts)
    keep = np.ones(size)
    if settings.sample:
        # As in gensim, a value of 1 or more is the count from which words are thinned.
        scale = int(counts.sum()) if settings.sample < 1 else (3 + 5**0.5) / 2
        threshold = settings.sample * scale
        keep = np.minimum(1.0, (np.sqrt(counts / threshold) + 1) * threshold / counts)
    share, own, alias = np.empty(size), np.empty(size), np.arange(size, dtype=np.int32)
    _noise_shares(counts, settings.ns_exponent, share)
    _fill_aliases(share, own, alias, np.empty(size, np.int32))
    tree = _huffman(counts, counts * keep) if settings.hs else _huffman(counts[:0], keep[:0])
    return Sampling(keep, share, own, alias, *tree)


@kernel
def _noise_shares(counts: Array, exponent: float, share: Array) -> None:
    whole = 0.0
    for word in range(len(counts)):
        share[word] = exp(exponent * log(np.float64(counts[word])))
        whole += share[word]
    for word in range(len(counts)):
        share[word] /= whole


@kernel
def _fill_aliases(share: Array, own: Array, alias: Array, queue: Array) -> None:
    """Top up each underfull cell from an overfull one. `queue` has the former at its front."""
    size = len(share)
    underfull, overfull = 0, size
    for word in range(size):
        own[word] = share[word] * size
        if own[word] < 1:
            queue[underfull] = word
            underfull += 1
        else:
            overfull -= 1
            queue[overfull] = word
    for place in range(size):
        if place >= overfull or overfull == size:
            break
        word, donor = queue[place], queue[overfull]
        alias[word] = donor
        own[donor] -= 1 - own[word]
        if own[donor] < 1:
            overfull += 1


def _huffman(counts: Array, kept: Array) -> tuple[Array, Array, Array]:
    """Join the two lightest trees until one is left. Joined trees come out already sorted."""
    size = len(counts)
    weight, below = counts.tolist(), kept.tolist()
    leaves = np.argsort(-counts, kind="stable").tolist()
    parent, branch = np.full(max(0, 2 * size - 1), -1, np.int32), np.zeros(2 * size, np.int8)
    lightest_node = size
    for node in range(size, 2 * size - 1):
        pair = []
        for side in (0, 1):
            if leaves and (lightest_node == node or weight[leaves[-1]] <= weight[lightest_node]):
                child = leaves.pop()
            else:
                child, lightest_node = lightest_node, lightest_node + 1
            parent[child], branch[child] = node, side
            pair.append(child)
        weight.append(weight[pair[0]] + weight[pair[1]])
        below.append(below[pair[0]] + below[pair[1]])
    return parent, branch, np.array(below, np.float64)
