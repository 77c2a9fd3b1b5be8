import copy
import gc
import pickle
import weakref
from pathlib import Path

import lightgbm
import numpy as np
import pytest
from scipy import sparse

import hornbeam as hb
from hornbeam.errors import DataError, ParameterError
from tests.api.tables import QUIET, SAMPLED, frame, numbers, trees

X, Y = numbers()
KEPT_FILE = Path(__file__).parent / "dataset-v1.bin"


def fit(data, params=QUIET, **options):
    return trees(hb.train(params, data, 3, **options))


def malformed_csr():
    matrix = sparse.csr_matrix(X)
    matrix.indices[5] = 99
    return matrix


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: hb.Dataset(X), "training set has no label"),
        (lambda: hb.Dataset(X, Y[:-1]), "599.*600"),
        (lambda: hb.Dataset(X, Y, weight=Y[:3] ** 2), "weight.*3.*600"),
        (lambda: hb.Dataset(X, Y, weight=np.where(np.arange(600) == 9, -1, 1)), "weight of row 9"),
        (lambda: hb.Dataset(X, Y, weight=np.zeros(600)), "weight"),
        (lambda: hb.Dataset(X, Y, init_score=np.zeros((600, 2))), "init_score"),
        (lambda: hb.Dataset(X, Y, group=[5]), "group"),
        (lambda: hb.Dataset(X, Y, row_id=np.zeros(600)), "row_id"),
        (lambda: hb.Dataset(X, Y, weight=["yes"] * 600), "text"),
        (lambda: hb.Dataset(X[:0], Y[:0]), "no rows"),
        (lambda: hb.Dataset(X, Y).subset([]), "no row"),
        (lambda: hb.Dataset(X[:, :0], Y), "no columns"),
        (lambda: hb.Dataset(malformed_csr(), Y), "99"),
        (lambda: hb.Dataset(X, Y).subset([-1]), "used_indices has -1"),
    ],
)
def test_bad_input_is_a_typed_error_that_names_the_cause(make, message):
    with pytest.raises(DataError, match=message):
        fit(make())


def test_a_validation_set_needs_a_label():
    with pytest.raises(DataError, match="validation set has no label"):
        fit(hb.Dataset(X, Y), valid_sets=[hb.Dataset(X)])


def test_a_mask_is_not_taken_for_row_numbers():
    with pytest.raises(ParameterError, match="flatnonzero"):
        hb.Dataset(X, Y).subset(Y > 0)


def test_a_failed_construction_can_be_mended():
    data = hb.Dataset(X, np.where(Y > 2, np.nan, Y))
    with pytest.raises(DataError):
        data.construct()
    assert fit(data.set_label(Y)) == fit(hb.Dataset(X, Y))


def test_later_changes_to_the_users_arrays_do_not_reach_training():
    features, label = X.copy(), Y.copy()
    data = hb.Dataset(features, label).construct()
    features[:], label[:], data.get_label()[:] = 0, 0, 0
    assert fit(data) == fit(hb.Dataset(X, Y))


@pytest.mark.parametrize("free", [True, False])
def test_raw_data_is_freed_on_request(free):
    features = X.copy()
    alive = weakref.ref(features)
    booster = hb.Booster(QUIET, hb.Dataset(features, Y, free_raw_data=free))
    del features
    gc.collect()
    assert (alive() is None) == free
    assert not booster.update()


def test_binning_parameters_come_from_the_dataset_or_the_job():
    expected = hb.train({**QUIET, "max_bin": 4}, hb.Dataset(X, Y), 3).model_to_string()
    kept = hb.Dataset(X, Y, free_raw_data=False).construct()
    for data, params in [
        (hb.Dataset(X, Y, params={"max_bins": 4}).construct(), QUIET),
        (hb.Dataset(X, Y, params={"max_bin": 9}), {**QUIET, "max_bins": 4}),
        (kept, {**QUIET, "max_bin": 4}),
    ]:
        assert hb.train(params, data, 3).model_to_string() == expected
    assert fit(hb.Dataset(X, Y)) not in expected


def test_one_dataset_serves_many_jobs_and_keeps_nothing_of_them():
    shared = hb.Dataset(X, Y)
    for extra in [{"min_data_in_leaf": 200, "objective": "l1"}, {"min_data_in_leaf": 2}, SAMPLED]:
        assert fit(shared, QUIET | extra) == fit(hb.Dataset(X, Y), QUIET | extra)


def test_categorical_features_by_argument_parameter_or_setter():
    codes = np.c_[np.arange(600) % 6, X]
    label = Y + 3 * np.isin(codes[:, 0], [1, 4])
    expected = fit(hb.Dataset(codes, label, categorical_feature=[0]))
    assert "cat_threshold" in expected
    assert fit(hb.Dataset(codes, label), {**QUIET, "cat_feature": "0"}) == expected
    assert fit(hb.Dataset(codes, label, params={"categorical_feature": [0]})) == expected
    kept = hb.Dataset(codes, label, free_raw_data=False).construct()
    assert fit(kept.set_categorical_feature(["Column_0"])) == expected
    with pytest.raises(hb.HornbeamError, match="categorical_feature"):
        fit(hb.Dataset(codes, label).construct(), {**QUIET, "categorical_feature": [0]})


def test_row_ids_make_the_order_of_rows_irrelevant():
    order = np.random.default_rng(1).permutation(600)
    expected = fit(hb.Dataset(X, Y), QUIET | SAMPLED)
    assert fit(hb.Dataset(X[order], Y[order], row_id=order), QUIET | SAMPLED) == expected
    assert fit(hb.Dataset(X[order], Y[order]), QUIET | SAMPLED) != expected


def test_validation_sets_of_any_origin_measure_the_true_loss(tmp_path):
    other, label = numbers(300, seed=1)
    train = hb.Dataset(X, Y)
    train.create_valid(other, label).save_binary(tmp_path / "valid.bin")
    valid = [
        hb.Dataset(other, label),
        hb.Dataset(tmp_path / "valid.bin"),
        hb.Dataset(other, label, free_raw_data=False).construct(),
        hb.Dataset(np.r_[X, other], np.r_[Y, label]).subset(range(600, 900)),
    ]
    model = hb.train(QUIET, train, 5, valid)
    loss = np.mean((model.predict(other) - label) ** 2)
    assert [score["l2"] for score in model.best_score.values()] == pytest.approx([loss] * 4)
    with pytest.raises(hb.HornbeamError, match="reference=train_set"):
        fit(train, valid_sets=[hb.Dataset(other, label).construct()])


def test_added_features_train_like_one_table():
    table, label = frame()
    left = hb.Dataset(table[["a"]], label, free_raw_data=False).construct()
    left.add_features_from(hb.Dataset(table[["town", "b"]], free_raw_data=False).construct())
    assert left.get_data().equals(table)
    assert fit(left) == fit(hb.Dataset(table, label))


def test_a_sequence_that_gives_wrong_rows_is_refused():
    class Short(hb.Sequence):
        def __getitem__(self, index):
            return X[:100][index]

        def __len__(self):
            return 600

    with pytest.raises(DataError, match=r"shape \(100, 4\) for rows 0:600"):
        hb.Dataset(Short(), Y).construct()


def test_text_files_with_side_files(tmp_path):
    path, weight = tmp_path / "train.tsv", 1.0 + (Y > 0)
    np.savetxt(path, np.c_[Y, X], delimiter="\t", fmt="%.17g")
    np.savetxt(f"{path}.weight", weight)
    data = hb.Dataset(str(path))
    np.testing.assert_array_equal(data.get_weight(), weight)
    model = hb.train(QUIET, data, 3, [data.create_valid(path)])
    assert trees(model) == fit(hb.Dataset(X, Y, weight=weight))
    np.testing.assert_array_equal(model.predict(path), model.predict(X))


def test_a_csv_with_a_header(tmp_path):
    table, label = frame()
    table.assign(y=label).to_csv(tmp_path / "t.csv", index=False)
    data = hb.Dataset(tmp_path / "t.csv", params={"header": True, "label": "name:y"})
    model = hb.train(QUIET, data, 3)
    assert trees(model) == fit(hb.Dataset(table, label))
    from_file = model.predict(tmp_path / "t.csv", data_has_header=True)
    np.testing.assert_array_equal(from_file, model.predict(table))


def full_dataset():
    table, label = frame(60)
    rows = np.arange(60)
    return hb.Dataset(
        table, label, weight=1 + rows / 7, group=[20, 40], init_score=rows / 9, position=rows % 5,
        row_id=2**40 - rows, params={"max_bin": 15},
    )  # fmt: skip


def test_datasets_survive_saving_pickling_and_copying(tmp_path):
    data = full_dataset().save_binary(tmp_path / "data.bin")
    twins = [hb.Dataset(tmp_path / "data.bin"), hb.Dataset(KEPT_FILE), copy.deepcopy(data)]
    twins += [pickle.loads(pickle.dumps(each)) for each in (data, full_dataset())]
    params = {**QUIET, **SAMPLED, "min_data_in_leaf": 3, "min_data_per_group": 3}
    expected = hb.train(params, data, 3).model_to_string()
    for twin in twins:
        assert hb.train(params, twin, 3).model_to_string() == expected
        for name in ("label", "weight", "group", "init_score", "position", "row_id"):
            np.testing.assert_array_equal(twin.get_field(name), data.get_field(name))


@pytest.mark.parametrize("table", [X, sparse.csr_array(X), frame(len(X))[0]], ids=type)
def test_a_dataset_saved_for_linear_trees_trains_them(table, tmp_path):
    params = {**QUIET, "linear_tree": True}
    hb.Dataset(table, Y, params=params).save_binary(tmp_path / "data.bin")
    saved = hb.Dataset(tmp_path / "data.bin").construct()
    assert fit(saved, params) == fit(hb.Dataset(table, Y), params)


def test_fields_given_with_a_saved_dataset_replace_the_stored_ones():
    assert hb.Dataset(KEPT_FILE, np.ones(60)).construct().get_label().tolist() == [1] * 60


def test_a_damaged_dataset_file_is_refused_or_harmless(tmp_path):
    content, path = KEPT_FILE.read_bytes(), tmp_path / "damaged.bin"
    expected = hb.Dataset(KEPT_FILE).construct()
    refused = 0
    for at in range(17, len(content), 41):
        flipped = content[:at] + bytes([content[at] ^ 0x55]) + content[at + 1 :]
        for damaged in (content[:at], flipped):
            path.write_bytes(damaged)
            try:
                loaded = hb.Dataset(path).construct()
            except DataError:
                refused += 1
            else:
                np.testing.assert_equal(
                    loaded._prepared.data.to_arrays(), expected._prepared.data.to_arrays()
                )
                np.testing.assert_equal(loaded._fields.arrays(), expected._fields.arrays())
    assert refused > len(content) / 41 * 1.5


def test_other_dataset_formats_are_named(tmp_path):
    (tmp_path / "new.bin").write_bytes(KEPT_FILE.read_bytes().replace(b" 1\n", b" 3\n", 1))
    with pytest.raises(DataError, match="format '3'"):
        hb.Dataset(tmp_path / "new.bin").construct()
    lightgbm.Dataset(X, Y, params={"verbose": -1}).save_binary(tmp_path / "theirs.bin")
    with pytest.raises(DataError, match="binary dataset of LightGBM's"):
        hb.Dataset(tmp_path / "theirs.bin").construct()


def test_categorical_features_are_never_dropped_in_silence():
    for data in (hb.Dataset(X, Y).subset([1, 2]), hb.Dataset(KEPT_FILE)):
        with pytest.raises(hb.HornbeamError, match="categorical_feature"):
            data.set_categorical_feature([0]).construct()
    with pytest.warns(UserWarning, match="overrides"):
        fit(hb.Dataset(X, Y, categorical_feature=[]), {**QUIET, "categorical_feature": [0]})


def test_a_validation_file_is_read_like_its_reference(tmp_path):
    np.savetxt(path := tmp_path / "t.tsv", np.c_[X, Y], delimiter="\t", fmt="%.17g")
    train = hb.Dataset(path, params={"label": 4})
    np.testing.assert_array_equal(train.create_valid(path).construct().get_label(), Y)
