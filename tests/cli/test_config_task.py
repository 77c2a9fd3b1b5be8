from pathlib import Path

import lightgbm
import numpy as np
import pytest

import hornbeam as hb

CONFIG = """\ufeff# as LightGBM's examples write it
task = train
boosting_type = gbdt
objective = binary   # or regression
metric = binary_logloss,auc
metric_freq = 2
is_training_metric = true
data = "b.train"
valid_data = b.test
num_trees = 50
tree_learner = serial
is_enable_sparse = true
use_two_round_loading = false
is_save_binary_file = false
num_machines = 1
local_listen_port = 12400
machine_list_file = mlist.txt
"""


@pytest.fixture
def rows(hornbeam):
    rng = np.random.default_rng(0)
    x = rng.random((300, 3)).round(3)
    y, weight = (x[:, 0] > rng.random(300)).astype(float), rng.integers(1, 4, 300)
    np.savetxt("b.train", np.column_stack([y, x]), "%g", "\t")
    np.savetxt("b.test", np.column_stack([y, x])[:100], "%g", "\t")
    np.savetxt("b.train.weight", weight, "%g")
    Path("train.conf").write_bytes(CONFIG.replace("\n", "\r\n").encode())
    return x, y, weight


def test_train_then_predict(hornbeam, rows):
    x, y, weight = rows
    out = hornbeam("config=train.conf num_iterations=4 snapshot_freq=3").out
    assert [line[:3] for line in out.splitlines()] == ["[2]", "[4]"]
    assert "training's auc" in out and "valid_1's binary_logloss" in out
    assert hb.Booster(model_file="LightGBM_model.txt.snapshot_iter_3").num_trees() == 3
    hornbeam("task=predict data=b.test input_model=LightGBM_model.txt")
    written = np.loadtxt("LightGBM_predict_result.txt")
    expected = hb.train({"objective": "binary"}, hb.Dataset(x, y, weight=weight), 4)
    np.testing.assert_array_equal(written, expected.predict(x[:100]))
    theirs = lightgbm.Booster(model_file="LightGBM_model.txt").predict("b.test")
    np.testing.assert_allclose(written, theirs, rtol=1e-12)


def test_python_reads_the_same_files(rows):
    x, y, weight = rows
    from_file = hb.train({"objective": "binary"}, hb.Dataset("b.train"), 4)
    expected = hb.train({"objective": "binary"}, hb.Dataset(x, y, weight=weight), 4)
    assert from_file.model_to_string() == expected.model_to_string()
    np.testing.assert_array_equal(from_file.predict("b.test"), expected.predict(x[:100]))


def test_refit(hornbeam, rows):
    x, y, _ = rows
    hornbeam("config=train.conf num_iterations=4 output_model=old.txt")
    hornbeam("task=refit data=b.test input_model=old.txt output_model=new.txt refit_decay_rate=0.5")
    expected = hb.Booster(model_file="old.txt").refit(x[:100], y[:100], 0.5).predict(x)
    np.testing.assert_array_equal(hb.Booster(model_file="new.txt").predict(x), expected)
    assert (expected != hb.Booster(model_file="old.txt").predict(x)).any()


def test_ranking_from_libsvm_with_a_query_file(hornbeam, rows):
    x, y, _ = rows
    lines = (f"{label:g} 1:{a} 3:{b}\n" for label, (a, b, _) in zip(y, x, strict=True))
    Path("r.train").write_text("".join(lines))
    Path("r.train.query").write_text("10\n" * 30)
    out = hornbeam("objective=lambdarank data=r.train valid=r.train eval_at=3 num_trees=3").out
    assert "valid_1's ndcg@3" in out
    hornbeam(
        "task=predict data=r.train input_model=LightGBM_model.txt contrib=true output_result=c"
    )
    theirs = lightgbm.Booster(model_file="LightGBM_model.txt").predict("r.train", pred_contrib=True)
    np.testing.assert_allclose(np.loadtxt("c", delimiter="\t"), theirs, atol=1e-9)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("task=predict data=b.test", "needs input_model="),
        ("objective=binary", "needs data="),
        ("config=absent.conf", "absent.conf: No such file"),
        ("config=train.conf num_machines=2", "not implemented"),
        ("predict b.test num_iteration=1", "takes num_iteration_predict="),
        ("train b.train --holdout 0 early_stopping=2", "Give --valid or --holdout"),
        ("config=b.test", "Line 1 of b.test"),
        ("config=train.conf task=convert_model", "task"),
        ("config=train.conf output_model=b.test", "would be lost"),
    ],
)
def test_mistakes(hornbeam, rows, command, message):
    assert message in hornbeam(command, status=1).err


@pytest.mark.parametrize(
    "command",
    [
        "data=last.tsv label_column=3 num_trees=2 snapshot_freq=2 output_model=m",
        "train last.tsv --label 3 --holdout 0 num_trees=2 snapshot_freq=2 --model m",
    ],
)
def test_the_labels_column_is_remembered(hornbeam, rows, command):
    x, y, _ = rows
    np.savetxt("last.tsv", np.column_stack([x, y]), "%g", "\t")
    hornbeam(command)
    assert Path("m.snapshot_iter_2").read_text() == Path("m").read_text()
    model = hb.Booster(model_file="m")
    hornbeam("task=predict data=last.tsv input_model=m output_result=p")
    np.testing.assert_array_equal(np.loadtxt("p"), model.predict(x))
    hornbeam("task=refit data=last.tsv input_model=m output_model=r")
    np.testing.assert_array_equal(
        hb.Booster(model_file="r").predict(x), model.refit(x, y).predict(x)
    )


def test_continuing_numbers_the_classes_as_before(hornbeam, rows):
    x, y, _ = rows
    np.savetxt("c.tsv", np.column_stack([1 + y + (x[:, 1] > 0.5), x]), "%g", "\t")
    np.savetxt("two.tsv", np.column_stack([1 + y, x]), "%g", "\t")
    hornbeam("train c.tsv --holdout 0 num_trees=2 --model m")
    hornbeam("train two.tsv input_model=m num_trees=2 --model expected")
    hornbeam("data=two.tsv input_model=m num_trees=2 objective=multiclass num_class=3 model_out=n")
    assert hornbeam("predict c.tsv --model n").out == hornbeam("predict c.tsv --model expected").out


def test_a_feature_is_never_taken_for_the_label(hornbeam, rows):
    x, y, _ = rows
    np.savetxt("a.csv", np.column_stack([y, x]), "%g", ",", header="y,a,b,c", comments="")
    np.savetxt("b.csv", np.column_stack([x, y]), "%g", ",", header="a,b,c,y", comments="")
    assert "'a', which is a feature" in hornbeam("data=a.csv valid=b.csv", status=1).err
