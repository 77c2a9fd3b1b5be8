"""Whole trainings give the CPU's model file, byte for byte."""

import numpy as np
import pytest
import scipy.sparse

import hornbeam as hb
from hornbeam.backends.cuda import backend, batches
from hornbeam.launch import run_threads
from tests.backends.cuda.emulator.device import ORDERS, SHARED_MEMORY
from tests.boosting.modes import MODES, OBJECTIVES, RANKING
from tests.tables import CATEGORICAL, fit, label_for, mixed_table

SMALL = {"num_leaves": 9, "max_bin": 63, "min_data_in_leaf": 5, "min_data_per_group": 10}
BAGGED = {"bagging_fraction": 0.6, "bagging_freq": 1}


def assert_same_model(params, x, y, rounds=3, **fields):
    cpu = fit(params, x, y, rounds, **fields)
    cuda = fit(params | {"device_type": "cuda"}, x, y, rounds, **fields)
    assert cuda.model_to_string() == cpu.model_to_string()
    assert cuda.num_trees() >= rounds and "split_feature=\n" not in cuda.model_to_string()
    return cuda


@pytest.mark.parametrize(
    ("objective", "mode"),
    [
        *((objective, "plain") for objective in OBJECTIVES if objective not in RANKING),
        *(("binary", mode) for mode in MODES if mode != "plain"),
        *[("quantile", "bagging"), ("multiclass", "goss"), ("regression", "linear")],
    ],
)
def test_every_objective_and_mode(card, objective, mode):
    x, signal = mixed_table(1200)
    params = SMALL | MODES[mode] | {"objective": objective}
    weight = np.arange(1200) % 4 / 2 if len(objective + mode) % 2 else None
    assert_same_model(params, x, label_for(objective, signal), weight=weight)
    assert {"bin_values", "build_histograms", "search_categorical"} <= set(card.launched)


@pytest.mark.cuda_emulated
@pytest.mark.parametrize("emulated", ORDERS, indirect=True)
def test_every_thread_order(emulated):
    x, signal = mixed_table(9000)
    goss = {"data_sample_strategy": "goss", "learning_rate": 1, "objective": "lambdarank"}
    grades = np.digitize(signal, [0, 1, 3])
    assert_same_model(SMALL | goss, x, grades, rounds=2, group=[45] * 200)
    assert_same_model(SMALL | MODES["monotone"], scipy.sparse.csr_array(x), signal, rounds=1)


@pytest.mark.parametrize("objective", RANKING)
def test_ranking(card, objective):
    x, signal = mixed_table(1000)
    grades, group = np.digitize(signal, [0, 1, 3]), [1, 99] + [30] * 30
    assert_same_model(SMALL | {"objective": objective}, x, grades, group=group)
    assert f"{objective}_gradients" in card.launched


def test_position_bias_is_learnt_on_the_host(card):
    x, signal = mixed_table(600)
    fields = {"group": [30] * 20, "position": np.arange(600) % 30}
    assert_same_model(SMALL | {"objective": "lambdarank"}, x, np.digitize(signal, [0, 2]), **fields)


def test_custom_objective_and_continued_training(card):
    def halved(scores, data):
        return (scores - data.get_label()) / 2, np.linspace(-0.1, 2, len(scores))

    x, signal = mixed_table(900)
    first = fit({"num_leaves": 40, "min_data_in_leaf": 2}, x, signal, 2)
    assert_same_model(SMALL | {"objective": halved}, x, signal, 2, init_model=first)


@pytest.mark.parametrize("max_bin", [700, 5000])
def test_features_with_many_bins(card, max_bin):
    x, signal = mixed_table(6000)
    x[:, 3] = np.arange(6000) * 7 % 300
    params = {"max_bin": max_bin, "min_data_in_bin": 1, "max_cat_threshold": 80, "num_leaves": 4}
    booster = assert_same_model(params, x, signal + 3 * (x[:, 3] % 2), rounds=2)
    assert len(booster.dump_model()["tree_info"][0]["tree_structure"]["threshold"].split("||")) > 32
    assert ("scatter_histograms" in card.launched) == (max_bin == 5000)


@pytest.mark.parametrize("fraction", [1, 0.5, 0.15])
def test_several_groups_of_features(card, fraction):
    random = np.random.default_rng(0)
    x = random.integers(0, 9, (700, 170))
    params = {"num_leaves": 4, "feature_fraction": fraction}
    assert_same_model(params, x, x[:, ::7] @ random.normal(size=25), rounds=2)
    assert card.launched.count("pack_rows") == (1 if fraction == 1 else 2)


@pytest.mark.cuda_emulated
@pytest.mark.parametrize(("rows", "width", "least_share"), [(900, 50, 256), (7000, 20, 1 << 20)])
def test_a_t4_builds_half_a_group_in_a_block(emulated, monkeypatch, rows, width, least_share):
    monkeypatch.setattr(batches, "_LEAST_SHARE", least_share)
    emulated.gpu.shared_memory = SHARED_MEMORY["T4"]
    random = np.random.default_rng(0)
    x = random.integers(0, 250, (rows, width)) * (random.random((rows, width)) < 0.6)
    booster = assert_same_model({"num_leaves": 40}, x, x.sum(axis=1), rounds=1)
    assert np.array_equal(booster.predict(x, device_type="cuda"), booster.predict(x))
    assert "build_half_histograms" in emulated.launched
    assert "build_histograms" not in emulated.launched


def test_rare_features_are_left_out(card):
    x, signal = mixed_table(1200)
    rare = scipy.sparse.random_array((1200, 40), density=0.002, rng=np.random.default_rng(0))
    x = scipy.sparse.hstack([x[:, :5], rare, x[:, 5:]], format="csr")
    assert_same_model(SMALL | {"extra_trees": True, "feature_fraction_bynode": 0.8}, x, signal)


def test_sparse_rows_stay_sparse(card):
    random = np.random.default_rng(0)
    x = scipy.sparse.random_array((2500, 60), density=0.05, format="csr", rng=random)
    x.data = np.ceil(x.data * 4) * np.where(x.indices % 5 == 0, -1, 1)
    assert_same_model(SMALL | BAGGED, x, x @ random.normal(size=60))
    assert "fill_zero_bins" in card.launched and "build_histograms" not in card.launched


@pytest.mark.parametrize("least_share", [2048, 1 << 20])
def test_the_largest_gradients_in_one_bin_carry_exactly(card, monkeypatch, least_share):
    monkeypatch.setattr(batches, "_LEAST_SHARE", least_share)
    x = np.zeros((40_000, 5))
    x[::50, 0] = x[::3, 1] = x[:1023, 2] = x[1024:5000, 2] = 1
    label = np.where(np.arange(40_000) % 50, -1 + 2.0**-40, 1 - 2.0**-40)
    params = {"boost_from_average": False, "num_leaves": 3}
    assert_same_model(params, x, label, rounds=1, weight=np.full(40_000, 1 - 2.0**-45))


def test_a_tree_too_large_for_shared_memory(card):
    x = np.random.default_rng(0).integers(0, 12, (5000, 5))
    data = hb.Dataset(x[:, :3], np.sin(x[:, :3] @ [1, 12, 144]) + x[:, 0])
    params = {"num_leaves": 1100, "min_data_in_leaf": 1, "verbosity": -1}
    cuda = hb.train(params | {"device_type": "gpu"}, data, 1, keep_training_booster=True)
    assert cuda.model_to_string() == hb.train(params, data, 1).model_to_string()
    assert cuda.dump_model()["tree_info"][0]["num_leaves"] == 1100
    scores = cuda.eval_train(lambda scores, _: ("sum", scores @ x[:, 3], False))[-1][2]
    assert scores == cuda.predict(x[:, :3]) @ x[:, 3]


def test_rolling_back_and_changing_parameters(card):
    x, signal = mixed_table(600)

    def train(device):
        params = SMALL | {"device_type": device, "verbosity": -1}
        booster = hb.Booster(params, hb.Dataset(x, signal))
        booster.update()
        booster.update()
        booster.rollback_one_iter()
        booster.reset_parameter({"num_leaves": 14, **BAGGED})
        booster.update()
        return booster.model_to_string()

    assert train("cuda") == train("cpu")


def test_validation_scores_and_early_stopping(card):
    x, signal = mixed_table(900)

    def history(device):
        train = hb.Dataset(x[:200], signal[:200], categorical_feature=CATEGORICAL)
        valid, found = hb.Dataset(x[200:], signal[200:], reference=train), {}
        params = SMALL | {"device_type": device, "learning_rate": 1, "verbosity": -1}
        callbacks = [hb.record_evaluation(found), hb.early_stopping(2, verbose=False)]
        booster = hb.train(params, train, 50, valid_sets=[valid], callbacks=callbacks)
        return found, booster.best_iteration

    assert history("cuda") == history("cpu")


@pytest.mark.parametrize(
    ("learner", "cut"), [("data", 400), ("data", 0), ("voting", 400), ("feature", None)]
)
def test_two_ranks(card, monkeypatch, learner, cut):
    monkeypatch.setattr(batches, "_SCRATCH_BYTES", 12_000)
    x, signal = mixed_table(1200)
    params = SMALL | BAGGED | {"objective": "binary", "tree_learner": learner, "top_k": 2}
    label = label_for("binary", signal)

    def train(comm, shard):
        rows, device = shard
        booster = fit(params | {"device_type": device}, x[rows], label[rows], 3, comm=comm)
        return booster.model_to_string()

    def on(*devices):
        return run_threads(train, shards=zip((slice(cut), slice(cut, None)), devices, strict=True))

    # A vote depends on how the rows are divided; the other learners give one machine's model.
    expected = (
        on("cpu", "cpu")[0] if learner == "voting" else fit(params, x, label, 3).model_to_string()
    )
    assert on("cuda", "cuda") == on("cpu", "cuda") == [expected] * 2


def test_a_batch_is_a_fixed_number_of_launches(card, monkeypatch):
    run, batch_sizes = backend.CudaBackend.run, []

    def counted(self, expansions, *rest):
        before = len(card.launched)
        run(self, expansions, *rest)
        batch_sizes.append(len(expansions))
        assert len(card.launched) - before <= 6

    monkeypatch.setattr(backend.CudaBackend, "run", counted)
    fit(SMALL | {"device_type": "cuda", "num_leaves": 40}, *mixed_table(1200), 1)
    assert max(batch_sizes) >= 8
