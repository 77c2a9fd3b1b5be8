"""Two ways in which a GPU learner can crash under bagging, and why this one cannot."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hornbeam as hb
from hornbeam.backends.cuda.batch_plan import SEGMENT, plan_batch
from hornbeam.backends.cuda.batches import _LEAST_SHARE, _MOST_SHARE
from hornbeam.backends.cuda.geometry import BUILD_THREADS, THREADS, TILE
from hornbeam.backends.cuda.sources import layout
from hornbeam.backends.protocol import Stage
from hornbeam.backends.records import EXPANSION, FROM_ROWS, FROM_SIBLING, NODE, SPLIT
from hornbeam.data.rows import MAX_ROWS
from hornbeam.params import parse_params
from hornbeam.runtime.hashing import stream, uniforms

BUILD_ROUND = 3072
FRACTIONS = (0.1, 0.3, 0.5, 0.75, 0.9, 0.99)


def table(rows):
    x = np.random.default_rng(rows).integers(0, 6, (rows, 2))
    return x, x[:, 0] * 0.3 + (x[:, 1] == 2)


def training_scores(booster):
    found = []
    booster.eval_train(lambda scores, _: (found.append(scores.copy()), ("none", 0.0, False))[1])
    return found[0]


def test_memory_is_flat_over_1000_rounds_and_out_of_bag_scores_are_right(card):
    x, y = table(200)
    params = {"device_type": "cuda", "num_leaves": 2, "learning_rate": 0.002, "verbosity": -1}
    booster = hb.Booster(params | {"bagging_fraction": 0.5, "bagging_freq": 1}, hb.Dataset(x, y))
    booster.update()
    before = card.bytes_in_use()
    for _ in range(999):
        booster.update()
    assert booster.num_trees() == 1000 and card.bytes_in_use() == before > 0
    assert np.array_equal(training_scores(booster), booster.predict(x, raw_score=True))


@pytest.mark.parametrize("boundary", [32, THREADS, BUILD_THREADS, TILE, BUILD_ROUND, 2 * TILE])
def test_sizes_around_each_block_boundary(card, boundary):
    """Both the whole table and the bag are made to straddle the boundary."""
    for fraction in FRACTIONS:
        bag = boundary + FRACTIONS.index(fraction) % 3 - 1
        for rows in (bag, rows_for_bag(bag, fraction)):
            x, y = table(rows)
            params = {"bagging_fraction": fraction, "bagging_freq": 1, "num_leaves": 3}
            params |= {"min_data_in_leaf": 1, "verbosity": -1}
            cpu, cuda = (
                hb.train(
                    params | {"device_type": name}, hb.Dataset(x, y), 1, keep_training_booster=True
                )
                for name in ("cpu", "cuda")
            )
            assert cuda.model_to_string() == cpu.model_to_string()
            assert np.array_equal(training_scores(cuda), cpu.predict(x))
        assert cuda.dump_model()["tree_info"][0]["tree_structure"]["internal_count"] == bag


def rows_for_bag(size, fraction):
    draws = uniforms(stream(parse_params({}).bagging_seed, "bagging", 0), np.arange(30 * size))
    return int(np.flatnonzero(draws < fraction)[size - 1]) + 1


near_boundaries = st.builds(
    lambda blocks, unit, off: max(blocks * unit + off, 0),
    st.integers(0, 3000),
    st.sampled_from([THREADS, TILE, _LEAST_SHARE]),
    st.integers(-1, 1),
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.lists(
        st.tuples(near_boundaries | st.integers(0, MAX_ROWS // 8), st.floats(0, 1)),
        min_size=1,
        max_size=8,
    ),
    st.floats(0.01, 600),
)
def test_each_launch_is_exactly_what_its_tasks_claim(parents, at_once):
    count = len(parents)
    sizes, shares_left = np.array(parents).T
    expansions = np.array([(3 * j, 3 * j + 1, 3 * j + 2) for j in range(count)], EXPANSION)
    nodes, segments = np.zeros(3 * count, NODE), np.zeros(3 * count, SEGMENT)
    segments["size"][::3], segments["begin"][::3] = sizes, np.cumsum(sizes) - sizes
    # Counts are global, and so say nothing certain of this rank's rows.
    nodes["count"][::3], nodes["count"][1::3] = 1000, shares_left * 1000
    nodes["source"][1::3], nodes["source"][2::3] = FROM_ROWS, FROM_SIBLING
    tasks = np.full(2 * count * layout("Task").itemsize, 0xA5, np.uint8).view(layout("Task"))
    tiles, shares, clears = plan_batch(
        *(expansions, int(Stage.ALL), nodes, np.zeros(3 * count, SPLIT), segments, np.arange(3)),
        *((at_once, _LEAST_SHARE, _MOST_SHARE), False, tasks, tasks["node"]),
    )
    assert tasks["size"][::2].tolist() == sizes.tolist()
    own_tiles = np.diff(tasks["first_tile"], append=tiles)
    assert own_tiles[::2].tolist() == np.ceil(sizes / TILE).tolist() and not own_tiles[1::2].any()
    assert np.array_equal(np.diff(tasks["first_share"], append=shares), tasks["shares"])
    assert tasks["first_tile"][0] == tasks["first_share"][0] == 0
    assert (tasks["shares"][::2] >= 1).all() and not tasks["shares"][1::2].any()
    assert (
        np.array_equal(tasks["cleared"], tasks["shares"] > 1) and clears == tasks["cleared"].sum()
    )
    assert shares <= sizes.sum() / _MOST_SHARE + at_once + count + 1
