"""The kernel against word2vec written plainly, with the same random choices."""

import itertools

import numpy as np
import pytest

from hornbeam.embedding import sgd
from hornbeam.embedding.blocks import make_block
from hornbeam.embedding.corpus import END
from hornbeam.embedding.sampling import make_sampling
from hornbeam.embedding.settings import Settings

WORDS, RATE = 400, 0.005


def splitmix(stream, key):
    bits = (int(stream) + key * 0x9E3779B97F4A7C15) % 2**64
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> shift) * factor % 2**64
    return bits ^ bits >> 31


def plain_descent(rows, block, sampling, options):
    words, offsets = block.sentences.values.tolist(), block.sentences.offsets.tolist()
    last_pool = max(0, len(block.noise) - sgd.POOL - options.negative)
    losses = []

    def step(hidden, word, pick):
        targets, node = [], word
        while len(sampling.parent) and sampling.parent[node] >= 0:
            targets.append((options.node_row + sampling.parent[node], 1 - sampling.branch[node]))
            node = sampling.parent[node]
        if options.negative:
            others = [other for other in block.noise[pick:][: options.negative] if other != word]
            targets += [(options.output_row + w, w == word) for w in (word, *others)]
        change, loss = np.zeros_like(hidden), 0
        for row, label in targets:
            chance = 1 / (1 + np.exp(-hidden @ rows[row]))
            loss -= np.log(chance if label else 1 - chance)
            change += RATE * (label - chance) * rows[row]
            rows[row] += RATE * (label - chance) * hidden
        losses.append(loss)
        return change

    for begin, end in itertools.pairwise(offsets):
        for centre in range(begin, end):
            bits, pool = splitmix(block.stream, centre), centre * last_pool // len(words)
            span = 1 + ((bits >> 32) * options.window >> 32)
            span = span if options.shrink_windows else options.window
            near = [i for i in range(begin, end) if 0 < abs(i - centre) <= span]
            if options.skip_gram:
                for i in near:
                    pick = pool + splitmix(bits, i) % sgd.POOL
                    rows[words[i]] += step(rows[words[i]].copy(), words[centre], pick)
            elif near:
                hidden = sum(rows[words[i]] for i in near) / (len(near) if options.mean else 1)
                change = step(hidden, words[centre], pool + bits % sgd.POOL)
                for i in near:
                    rows[words[i]] += change / (1 if options.mean else len(near))
    return sum(losses), len(losses)


@pytest.mark.parametrize("sg", [0, 1])
@pytest.mark.parametrize(
    ("hs", "negative", "plain_window"), [(0, 5, 0), (0, 2, 1), (0, 8, 0), (1, 0, 0), (1, 3, 1)]
)
def test_the_kernel_takes_plain_word2vecs_steps(sg, hs, negative, plain_window):
    random = np.random.default_rng(0)
    settings = Settings(vector_size=32, hs=hs, negative=negative, sample=0)
    sampling = make_sampling(np.sort(random.integers(5, 50, WORDS))[::-1].copy(), settings)
    tokens = random.integers(WORDS, size=50).astype(np.int32)
    tokens[[9, 11, 30]] = END
    block = make_block(tokens, 0, 0, settings, sampling, negative / 2)
    flags = bool(sg), not plain_window, not plain_window
    options = sgd.StepOptions(32, 3, negative, *flags, WORDS, WORDS if negative else 0)
    before = random.normal(0, 0.1, (WORDS * settings.rows_per_word, 32)).astype(np.float32)
    expected = before.astype(np.float64)
    expected_loss, expected_steps = plain_descent(expected, block, sampling, options)

    ids = block.rows(options, sampling, len(before))
    slot, rows = np.full(len(before), -1, np.int32), before[ids]
    slot[ids] = np.arange(len(ids))
    loss, steps = sgd.descend(
        rows.reshape(-1), slot, block.sentences.values, block.sentences.offsets,
        slot[WORDS + block.noise], sampling.parent, sampling.branch, options, np.float32(RATE),
        block.stream, sgd.logistic_curve(), sgd.Targets(np.zeros(120, int), np.zeros(120, "f4")),
        np.zeros(64, np.float32),
    )  # fmt: skip

    found = before.copy()
    found[ids] = rows
    assert (loss, steps) == (pytest.approx(expected_loss, rel=2e-3), expected_steps)
    # The kernel reads the logistic curve from a table, and scores six targets at a time.
    assert np.linalg.norm(found - expected) < 0.02 * np.linalg.norm(expected - before)
