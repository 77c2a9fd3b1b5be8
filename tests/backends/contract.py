"""What every backend must do. Subclass `BackendContract` and give it a `make_backend` fixture.

Expected values come from NumPy and from the reference learner, never from another backend.
"""

import numpy as np
import pytest
import scipy.sparse

from hornbeam.backends.protocol import IMPORTANCE_SHIFT, Rounding, RowDraw, Setup, Stage
from hornbeam.backends.records import EXPANSION, FROM_ROWS
from hornbeam.boosting.growth.grower import Grower, most_splits
from hornbeam.boosting.growth.replay import max_nodes
from hornbeam.comm import single
from hornbeam.params import parse_params
from hornbeam.runtime.hashing import stream, uniforms
from tests.boosting.reference import ReferenceTree
from tests.tables import CATEGORICAL, binned, mixed_table

PLAIN = {"num_leaves": 12, "min_data_in_leaf": 5, "min_data_per_group": 10, "cat_smooth": 2}


class Case:
    """A backend over a generated table, with gradients written and a grower ready."""

    def __init__(self, make_backend, rows=600, seed=0, sparse=False, slots=None, **params):
        random = np.random.default_rng(seed)
        self.x, signal = mixed_table(rows, seed)
        self.config = parse_params(PLAIN | params)
        table = scipy.sparse.csr_array(self.x) if sparse else self.x
        names = ("max_bin", "zero_as_missing", "min_data_in_bin")
        options = {name: getattr(self.config, name) for name in names}
        self.data = binned(table, CATEGORICAL, **options)
        self.keys = random.permutation(rows) * 3 - 50
        self.eligible, self.positive = random.random(rows) < 0.9, signal > 1
        splits = most_splits(self.config, rows)
        setup = Setup(
            self.data, 2, self.keys, self.eligible, self.positive, max_nodes(splits),
            slots or 3 * splits + 2, threads=3, device=-1, rank=0,
        )  # fmt: skip
        self.backend = make_backend(setup)
        self.grad = np.stack([random.normal(size=rows), -signal])
        self.hess = random.uniform(0.2, 2, (2, rows))
        self.backend.write_gradients(self.grad, self.hess)
        self.grower = Grower(self.config, self.data, self.backend, single(), splits, [], 2)

    def check_against_reference(self):
        rows = np.flatnonzero(self.backend.read_selection())
        expected = ReferenceTree(self.data, self.grad[1], self.hess[1], rows, self.config)
        grown = self.grower.grow(0, 1)
        tree = grown.tree
        left_counts = [
            tree.internal_count[child] if child >= 0 else tree.leaf_count[~child]
            for child in tree.left_child
        ]
        splits = zip(tree.split_feature, tree.split_gain, left_counts, strict=True)
        assert list(splits) == expected.splits
        assert tree.leaf_value.tolist() == [leaf.output for leaf in expected.leaves]
        leaves = self.backend.find_leaves(0, grown.binned)
        for number, leaf in enumerate(expected.leaves):
            assert (leaves[leaf.rows] == number).all()
        self.backend.finish_tree(1, grown.binned, grown.leaf_nodes)
        assert np.array_equal(self.backend.read_scores(0), [0 * leaves, tree.leaf_value[leaves]])
        return grown


def random_params(seed):
    random = np.random.default_rng(seed)
    choices = {
        "num_leaves": [2, 7, 16],
        "max_depth": [-1, -1, 3],
        "max_bin": [7, 31, 63],
        "min_data_in_leaf": [1, 5, 30],
        "min_sum_hessian_in_leaf": [0, 1e-3, 15],
        "lambda_l1": [0, 2],
        "lambda_l2": [0, 3],
        "min_gain_to_split": [0, 0, 4],
        "max_delta_step": [0, 0, 0, 1.5],
        "path_smooth": [0, 0, 0, 8],
        "monotone_constraints": [[], [], [1, -1, 1, 0, 0, 1] + [0] * 6],
        "max_cat_threshold": [2, 32],
        "max_cat_to_onehot": [1, 4, 40],
        "zero_as_missing": [False, False, True],
    }
    return {name: values[random.integers(len(values))] for name, values in choices.items()}


class BackendContract:
    @pytest.mark.parametrize("seed", range(16))
    def test_trees_equal_the_reference_learner(self, make_backend, seed):
        case = Case(make_backend, seed=seed, sparse=seed % 2, **random_params(seed))
        if seed % 3 == 0:
            case.backend.select_rows(RowDraw(stream(seed, "test"), 0.7, 0.7))
        case.check_against_reference()

    @pytest.mark.parametrize("sparse", [False, True])
    def test_features_with_more_than_256_bins(self, make_backend, sparse):
        case = Case(make_backend, sparse=sparse, max_bin=400, min_data_in_bin=1, num_leaves=5)
        assert len(case.data.rows.wide) == 2
        case.check_against_reference()

    def test_a_node_larger_than_one_piece_of_work(self, make_backend):
        Case(
            make_backend, rows=40_000, sparse=True, max_bin=7, num_leaves=5
        ).check_against_reference()

    def test_a_tree_grows_on_a_written_selection(self, make_backend):
        case = Case(make_backend)
        selected = case.eligible & (case.keys % 2 == 0)
        case.backend.write_selection(selected)
        assert np.array_equal(case.backend.read_selection(), selected)
        case.check_against_reference()
        case.backend.select_rows(None)
        assert np.array_equal(case.backend.read_selection(), case.eligible)

    def test_a_shared_tree_adds_a_value_to_every_output(self, make_backend):
        case = Case(make_backend)
        case.backend.write_gradients(case.grad[1:], case.hess[1:])
        assert np.array_equal(case.backend.read_gradients()[0], case.grad[[1, 1]])
        tree = case.grower.grow(0, 0).binned
        values = np.stack([tree.leaf_values, 1 - tree.leaf_values])
        leaves = case.backend.find_leaves(0, tree)
        for known in (None, leaves):
            case.backend.add_shared_tree(0, tree._replace(leaf_values=values), known)
        assert np.array_equal(case.backend.read_scores(0), 2 * values[:, leaves])

    def test_a_small_histogram_pool_changes_nothing(self, make_backend):
        case = Case(make_backend, slots=4, num_leaves=24, max_bin=15)
        assert case.backend.histogram_slots == 4
        case.check_against_reference()

    def test_a_validation_set_reaches_the_leaves_of_its_training_rows(self, make_backend):
        case = Case(make_backend, max_bin=15)
        grown = case.check_against_reference()
        some = scipy.sparse.csr_array(case.x[100:333])
        row_set = case.backend.add_rows(binned(some, CATEGORICAL, reference=case.data))
        case.backend.write_scores(row_set, np.ones((2, 233)))
        case.backend.add_tree(row_set, 0, grown.binned)
        expected = [1 + case.backend.read_scores(0)[1, 100:333], np.ones(233)]
        assert np.array_equal(case.backend.read_scores(row_set), expected)

    def test_rows_are_drawn_by_key_and_class(self, make_backend):
        case = Case(make_backend)
        assert np.array_equal(case.backend.read_selection(), case.eligible)
        draw = RowDraw(stream(1, "test"), 0.3, 0.8)
        case.backend.select_rows(draw)
        drawn = uniforms(draw.stream, case.keys) < np.where(case.positive, 0.3, 0.8)
        chosen = drawn & case.eligible
        assert np.array_equal(case.backend.read_selection(), chosen)
        peaks = abs(case.grad[1, chosen]).max(), abs(case.hess[1, chosen]).max()
        assert case.backend.gradient_peaks(1) == peaks
        case.backend.select_rows(None)
        assert np.array_equal(case.backend.read_selection(), case.eligible)

    def test_goss_keeps_important_rows_and_amplifies_drawn_ones(self, make_backend):
        case = Case(make_backend)
        importance = abs(case.grad * case.hess).sum(axis=0).view(np.int64) >> IMPORTANCE_SHIFT
        cut, counted = int(np.sort(importance)[450]), importance[case.eligible]
        high = np.bincount(counted >> 12, minlength=4096)
        low = np.bincount(counted[counted >> 12 == cut >> 12] & 4095, minlength=4096)
        assert np.array_equal(case.backend.count_importance(-1), high)
        assert np.array_equal(case.backend.count_importance(cut >> 12), low)
        draw = RowDraw(stream(2, "test"), 0.25, 0.25, cut, 4.0)
        case.backend.select_rows(draw)
        drawn = (uniforms(draw.stream, case.keys) < 0.25) & (importance < cut)
        chosen = (drawn | (importance >= cut)) & case.eligible
        assert np.array_equal(case.backend.read_selection(), chosen)
        for found, given in zip(case.backend.read_gradients(), (case.grad, case.hess), strict=True):
            assert np.array_equal(found[:, chosen], (given * np.where(drawn, 4, 1))[:, chosen])

    def test_a_nan_gradient_shows_in_the_peak(self, make_backend):
        case = Case(make_backend)
        case.grad[0, np.flatnonzero(case.eligible)[77]] = np.nan
        case.backend.write_gradients(case.grad, case.hess)
        assert np.isnan(case.backend.gradient_peaks(0)[0])
        assert not np.isnan(case.backend.gradient_peaks(1)[0])

    @pytest.mark.parametrize(("sparse", "factor"), [(False, 2.0**25), (True, 2.0**25), (True, 0.9)])
    def test_histograms_are_exact_cumulative_sums(self, make_backend, sparse, factor):
        case = Case(make_backend, rows=3000, sparse=sparse)
        backend, tables, rows = case.backend, case.grower.tables, case.eligible
        rounding = Rounding(factor, factor, factor < 1, stream(3, "test"), int(16 * factor))
        offset = uniforms(rounding.stream, case.keys) if rounding.stochastic else 0.5
        grad, hess = (np.floor(values[1] * factor + offset) for values in (case.grad, case.hess))
        lanes = np.stack([grad, hess, np.ones(3000)])[:, rows]
        tables.features["active"] = 1
        totals = backend.start_tree(1, rounding, tables)
        assert totals.tolist() == lanes.sum(axis=1).tolist()
        root = tables.nodes[0]
        root["grad"], root["hess"], root["count"] = totals
        root["slot"], root["source"], root["searched"] = 2, FROM_ROWS, 1
        backend.run(
            np.array([(-1, 0, -1)], EXPANSION), Stage.BUILD, None, range(case.data.num_features)
        )
        expected = np.hstack(
            [
                [np.bincount(case.data.column(f)[rows], lane, count).cumsum() for lane in lanes]
                for f, count in enumerate(case.data.bins.counts)
            ]
        ).astype(np.int64)
        slot = np.array([2])
        assert np.array_equal(backend.read_histograms(slot), [expected])
        first, stop = case.data.bins.offsets[[1, 3]]
        expected[:, first:stop] *= 2
        backend.write_histograms(slot, int(first), expected[None, :, first:stop])
        assert np.array_equal(backend.read_histograms(slot), [expected])

    def test_search_heeds_costs_and_the_range_of_features(self, make_backend):
        case = Case(make_backend, num_leaves=2)
        free = case.grower.grow(0, 1).tree
        tables, count = case.grower.tables, case.data.num_features
        best, gain = free.split_feature[0], free.split_gain[0]
        expansion, costs = np.array([(-1, 0, -1)], EXPANSION), np.zeros((1, 2, count))
        tables.nodes["slot"][0] = 1
        factors = [1 / tables.rules[unit][0] for unit in ("grad_unit", "hess_unit")]
        case.backend.start_tree(1, Rounding(*factors, False, stream(0, "test"), 2**29), tables)

        def search(costs, features):
            case.backend.run(expansion, Stage.BUILD | Stage.SEARCH, costs, features)
            return tables.splits["feature"][0], tables.splits["gain"][0]

        assert search(costs + 1, range(count)) == (best, gain - 1)
        costs[0, 0, best] = np.inf
        assert search(costs, range(count))[0] not in (best, -1)
        assert search(None, range(2, 3))[0] == 2
        assert search(None, range(0))[0] == -1
