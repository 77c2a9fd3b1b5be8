import lightgbm
import numpy as np
import pytest

from hornbeam.boosting.objectives import make_objective
from hornbeam.comm import single
from hornbeam.errors import DataError, HornbeamWarning
from hornbeam.params import parse_params
from tests.boosting.objectives.problems import OBJECTIVES, PERCENTILE, RANKING, make_problem

VARIANTS = [(objective, {}) for objective in OBJECTIVES] + [
    ("regression", {"reg_sqrt": True}),
    ("huber", {"alpha": 2.5}),
    ("fair", {"fair_c": 0.3, "learning_rate": 0.01}),
    ("quantile", {"alpha": 0.25}),
    ("poisson", {"poisson_max_delta_step": 0.2}),
    ("tweedie", {"tweedie_variance_power": 1.2}),
    ("binary", {"sigmoid": 0.6, "scale_pos_weight": 3}),
    ("binary", {"is_unbalance": True}),
    ("multiclassova", {"is_unbalance": True, "sigmoid": 2}),
    ("lambdarank", {"lambdarank_norm": False, "sigmoid": 2}),
    ("lambdarank", {"lambdarank_truncation_level": 3, "label_gain": [0, 1, 2, 5, 6]}),
    ("lambdarank", {"positions": True}),
]


def objective_of(problem, comm=None):
    return make_objective(parse_params(problem.params), problem.targets(), comm or single())


def gradients(objective, scores, threads=1, round=0):
    out = np.full((2, *scores.shape), np.nan)
    objective.gradients(scores, out[0], out[1], round, threads)
    return out


def everything(problem, comm=None, threads=1):
    """The global results of an objective, and its gradients in a second round."""
    objective = objective_of(problem, comm)
    results = objective.start_scores().tolist()
    if objective.renews_leaves:
        leaves = np.digitize(problem.features[:, 0], [-1, 0, 1]).astype(np.int32) - 1
        results += objective.renew_leaves(leaves, 3, problem.scores[0], threads).tolist()
    gradients(objective, problem.scores, threads)
    return results, gradients(objective, problem.scores, threads, round=1)


def lightgbm_round(problem, **columns):
    params = {**problem.params, "learning_rate": 1, "min_data_in_leaf": 5, "num_threads": 1}
    group = problem.group if params["objective"] in RANKING else None
    data = lightgbm.Dataset(
        problem.features, problem.label, weight=problem.weight, group=group, **columns
    )
    return lightgbm.train(params, data, 1)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("name", "params"), [v for v in VARIANTS if v[0] != "rank_xendcg"])
def test_gradients_are_lightgbms(name, params, weighted):
    """A leaf of LightGBM's reveals the sums of its rows' gradients and hessians."""
    problem = make_problem(name, weighted=weighted, **params)
    if name == "mape" and weighted:
        problem.weight[:] = 1.5  # LightGBM takes this objective's hessians to be all alike
    theirs = lightgbm_round(problem, init_score=problem.scores.ravel())
    objective = objective_of(problem)
    assert f"\nobjective={objective.model_text}\n" in theirs.model_to_string()
    leaves = theirs.predict(problem.features, pred_leaf=True).reshape(len(problem.label), -1)
    grad, hess = gradients(objective, problem.scores)
    nodes = theirs.trees_to_dataframe()
    for k in range(objective.trees_per_round):
        g, h = np.bincount(leaves[:, k], grad[k]), np.bincount(leaves[:, k], hess[k])
        found = nodes.set_index("node_index").loc[[f"{k}-L{i}" for i in range(len(g))]]
        assert len(g) > 10
        np.testing.assert_allclose(h, found["weight"], rtol=1e-3)
        if name in PERCENTILE:
            gain = (g**2 / h).sum() - g.sum() ** 2 / h.sum()
            assert gain == pytest.approx(nodes["split_gain"].sum(), rel=1e-4)
        else:
            np.testing.assert_allclose(-g / h, found["value"], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("name", "params"), [v for v in VARIANTS if v[0] not in RANKING])
def test_start_scores_are_lightgbms(name, params, weighted):
    problem = make_problem(name, weighted=weighted, min_gain_to_split=1e30, **params)
    theirs = lightgbm_round(problem).predict(problem.features[:1], raw_score=True).ravel()
    # LightGBM interpolates between neighbouring labels.
    tolerance = 0.1 if name in PERCENTILE else 1e-6
    np.testing.assert_allclose(objective_of(problem).start_scores(), theirs, atol=tolerance)


@pytest.mark.parametrize(("name", "params"), VARIANTS)
def test_ranks_and_row_order_change_no_bit(name, params):
    problem = make_problem(name, weighted=True, **params)
    problem.weight *= 10.0 ** np.random.default_rng(0).uniform(-6, 6, len(problem.label))
    problem.scores = problem.scores.round(1)
    results, pairs = everything(problem)
    for (own_results, own_pairs), rows in zip(*problem.on_ranks(everything), strict=True):
        assert own_results == results
        np.testing.assert_array_equal(own_pairs, pairs[:, :, rows])
    assert np.isfinite(pairs).all()


@pytest.mark.parametrize("name", ["binary", "quantile", "multiclass", *RANKING])
def test_threads_change_no_bit(name):
    problem = make_problem(name, 140_001, weighted=True, positions=True)
    np.testing.assert_equal(everything(problem, threads=3), everything(problem))


@pytest.mark.parametrize(("name", "params"), VARIANTS)
def test_rows_of_weight_zero_influence_nothing(name, params):
    problem = make_problem(name, **params)
    kept = (problem.features[:, 4] > -0.5) & (problem.query != 3)
    results, pairs = everything(problem.take(np.flatnonzero(kept)))
    problem.weight = kept.astype(float)
    problem.scores[:, ~kept] = 1e4
    weighted_results, weighted_pairs = everything(problem)
    assert weighted_results == results
    np.testing.assert_array_equal(weighted_pairs[:, :, kept], pairs)
    assert not weighted_pairs[:, :, ~kept].any()


@pytest.mark.parametrize(
    "name", ["binary", "multiclass", "cross_entropy", "cross_entropy_lambda", *RANKING]
)
def test_extreme_scores_give_finite_gradients(name):
    problem = make_problem(name, weighted=True)
    grad, hess = gradients(objective_of(problem), problem.scores * 1000)
    assert np.isfinite(grad).all()
    assert np.isfinite(hess).all()
    assert (hess >= 0).all()


@pytest.mark.parametrize(
    ("name", "label"),
    [
        *[("binary", 2), ("binary", -1), ("binary", 0.5), ("multiclass", 4), ("multiclass", 1.5)],
        *[("multiclassova", -1), ("poisson", -1), ("gamma", -2), ("tweedie", -0.5)],
        *[("cross_entropy", 1.5), ("cross_entropy_lambda", -1), ("lambdarank", 31)],
        *[("lambdarank", 0.5), ("rank_xendcg", -1)],
    ],
)
def test_a_label_that_does_not_fit_is_named(name, label):
    problem = make_problem(name)
    problem.label[17] = label
    with pytest.raises(DataError, match=f"label of row 17 is {label}, but objective {name}"):
        objective_of(problem)


def test_every_rank_raises_the_same_error():
    def message(part, comm):
        if comm.rank == 2:
            part.label[3] = 7
        with pytest.raises(DataError, match="On rank 2: The label of row 3 is 7") as error:
            objective_of(part, comm)
        return str(error.value)

    assert len(set(make_problem("binary").on_ranks(message)[0])) == 1


@pytest.mark.parametrize(("column", "message"), [("label", "label is 0"), ("weight", "no row")])
def test_all_zeros_are_refused(column, message):
    problem = make_problem("poisson", weighted=True)
    getattr(problem, column)[:] = 0
    with pytest.raises(DataError, match=message):
        objective_of(problem)


def test_one_class_gives_a_warning_and_a_finite_start():
    problem = make_problem("binary", is_unbalance=True, verbosity=1)
    problem.label[:] = 0
    with pytest.warns(HornbeamWarning, match="one class"):
        assert objective_of(problem).start_scores() == pytest.approx([np.log(1e-15)])
