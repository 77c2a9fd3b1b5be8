"""A job that is stopped and started again ends with the model of one that never stopped."""

import itertools
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import hornbeam as hb
from hornbeam import launch
from hornbeam.errors import CheckpointError, CommError, ParameterError
from hornbeam.training.checkpoint_file import FILE_NAME
from tests.comm.ranks import REPOSITORY
from tests.distributed.ranks import QUIET, dataset, shares
from tests.tables import CATEGORICAL, mixed_table

KEPT_FILES = [Path(__file__).with_name(f"version-{number}.checkpoint") for number in (1, 2)]
ROWS = 600
X, Y = mixed_table(ROWS)
HELD_X, HELD_Y = mixed_table(ROWS, seed=1)
BAGGED = {"bagging_fraction": 0.7, "bagging_freq": 2, "feature_fraction": 0.8}


class Stopped(Exception):
    pass


def train(folder, params=None, *, size=1, stop=None, rounds=10, x=X, y=Y, options=dict, **fields):
    """The model file, best round, best and recorded scores; and the rounds that were trained."""
    params = QUIET | {"num_leaves": 6, "checkpoint_period": 3} | (params or {})
    params |= {"checkpoint_dir": str(folder)} if folder else {}

    def on_rank(comm, rows):
        history, trained = {}, []

        def watch(env):
            if env.iteration == stop and comm.rank == size - 1:
                raise Stopped
            trained.append(env.iteration)

        data = dataset(x, y, rows, categorical_feature=CATEGORICAL, **fields)
        arguments = {"valid_sets": [dataset(HELD_X, HELD_Y, rows)]} | options()
        callbacks = [watch, hb.record_evaluation(history), *arguments.pop("callbacks", ())]
        booster = hb.train(params, data, rounds, callbacks=callbacks, comm=comm, **arguments)
        text = booster.model_to_string()
        return (text, booster.best_iteration, booster.best_score, history), trained

    parts = [slice(None)] * size if params.get("tree_learner") == "feature" else shares(ROWS, size)
    first, *others = launch.run_threads(on_rank, shards=parts)
    assert others == [first] * len(others)
    return first


def interrupt(folder, *args, stop=7, **kwargs):
    with pytest.raises(Stopped):
        train(folder, *args, stop=stop, **kwargs)


def no_validation():
    return {"valid_sets": []}


def change_once(env):
    if env.iteration == 1:
        env.model.reset_parameter({"lambda_l2": 30, "learning_rate": 0.3})


def edit_old_trees(env):
    if env.iteration in (3, 4):
        env.model.set_leaf_output(0, 1, 0.25 * env.iteration)


JOBS = {
    "bagged": {"params": BAGGED, "weight": np.arange(ROWS) % 3},
    "dart": {"params": {"boosting": "dart", "drop_rate": 0.5, "skip_drop": 0}},
    "linear dart": {
        "params": {"boosting": "dart", "drop_rate": 0.5, "skip_drop": 0, "linear_tree": True}
    },
    "edited dart": {
        "params": {"boosting": "dart", "drop_rate": 0.9, "skip_drop": 0},
        "options": lambda: {"callbacks": [edit_old_trees]},
    },
    "rf": {"params": BAGGED | {"boosting": "rf"}},
    "goss": {"params": {"data_sample_strategy": "goss", "learning_rate": 0.4}},
    "linear": {"params": {"linear_tree": True}},
    "costs": {"params": {"cegb_penalty_feature_lazy": [0.02] * 12}},
    "quantile": {"params": {"objective": "quantile"}, "init_score": Y / 3},
    "multiclass": {
        "params": {"objective": "multiclass", "num_class": 3},
        "y": np.digitize(Y, [0, 2]),
        "options": no_validation,
    },
    "positions": {
        "params": {"objective": "lambdarank"},
        "y": np.digitize(Y, [0, 2]),
        "query": np.arange(ROWS) // 10,
        "position": np.arange(ROWS) % 10,
        "options": no_validation,
    },
    "function": {"params": {"objective": lambda s, rows: (s - rows.get_label(), s * 0 + 1)}},
    "schedule": {
        "options": lambda: {
            "callbacks": [hb.reset_parameter(learning_rate=lambda n: 0.5 / (n + 1))]
        }
    },
    "own callback": {"options": lambda: {"callbacks": [change_once]}},
    "nothing to split": {"params": {"min_gain_to_split": 150, "learning_rate": 0.9}},
}


@pytest.mark.parametrize("name", JOBS)
def test_resuming_on_another_number_of_ranks(name, tmp_path):
    expected, _ = train(None, **JOBS[name], rounds=13)
    interrupt(tmp_path, **JOBS[name], size=3, stop=4)
    interrupt(tmp_path, **JOBS[name], size=1, stop=10, rounds=13)
    assert train(tmp_path, **JOBS[name], size=2, rounds=13) == (expected, [9, 10, 11, 12])


@pytest.mark.parametrize("stop", range(10))
def test_resuming_from_any_round(stop, tmp_path):
    interrupt(tmp_path, BAGGED, stop=stop)
    assert train(tmp_path, BAGGED) == (train(None, BAGGED)[0], list(range(stop // 3 * 3, 10)))


@pytest.mark.parametrize("params", [{}, JOBS["dart"]["params"] | {"drop_rate": 0.2}])
def test_saves_add_only_what_is_new(params, tmp_path):
    contents = []
    job = {"params": params, "rounds": 90}

    def look(env):
        if env.iteration >= 3:
            contents.append((tmp_path / FILE_NAME).read_bytes().split(b"\n", 2)[2])

    done, _ = train(tmp_path, **job, options=lambda: {"callbacks": [look]})
    assert all(later.startswith(earlier) for earlier, later in itertools.pairwise(contents))
    assert len(contents[-1]) < 2 * len(done[0])
    assert train(tmp_path, **job) == (done, [])


def test_a_file_that_is_removed_during_the_job_is_written_again(tmp_path):
    def remove(env):
        if env.iteration == 4:
            (tmp_path / FILE_NAME).unlink()

    done, _ = train(tmp_path, options=lambda: {"callbacks": [remove]})
    assert train(tmp_path) == (done, [])


def test_a_finished_job_is_not_trained_again_and_can_be_extended(tmp_path):
    done, _ = train(tmp_path, BAGGED)
    assert train(tmp_path, BAGGED, size=5) == (done, [])
    assert train(tmp_path, BAGGED, rounds=12) == (train(None, BAGGED, rounds=12)[0], [10, 11])


def test_resuming_with_another_tree_learner_and_storage(tmp_path):
    interrupt(tmp_path, BAGGED | {"tree_learner": "feature"}, size=2)
    resumed = train(tmp_path, BAGGED, size=3, x=scipy.sparse.csr_matrix(X))
    assert resumed == (train(None, BAGGED)[0], [6, 7, 8, 9])


def test_resuming_continued_training(tmp_path):
    first = hb.train(QUIET, hb.Dataset(HELD_X, HELD_Y, categorical_feature=CATEGORICAL), 2)
    job = {"options": lambda: {"init_model": first}}
    interrupt(tmp_path, **job)
    assert train(tmp_path, **job, size=2) == (train(None, **job)[0], list(range(5, 12)))
    with pytest.raises(CheckpointError, match="init_model was 2 rounds"):
        train(tmp_path)


def test_early_stopping_remembers_a_best_round_before_the_checkpoint(tmp_path):
    job = {
        "params": {"learning_rate": 1, "num_leaves": 25, "early_stopping_round": 8},
        "rounds": 60,
    }
    expected, trained = train(None, **job)
    interrupt(tmp_path, **job, stop=trained[-1])
    resumed, trained_again = train(tmp_path, **job, size=3)
    assert resumed == expected
    assert expected[1] < trained_again[0] <= trained_again[-1] == trained[-1] < 59


def changed(values, row=(5,)):
    values = values.copy()
    values[row] += 1
    return values


ORDER = np.random.default_rng(0).permutation(ROWS)


@pytest.mark.parametrize(
    ("job", "phrase"),
    [
        ({"params": {"learning_rate": 0.2}}, "learning_rate was 0.1 and now is 0.2"),
        ({"params": {"seed": 5}}, "seed was"),
        ({"params": {"tree_learner": "voting"}, "size": 2}, "voting was not set and now is on"),
        ({"y": changed(Y)}, "training set had other features, labels"),
        ({"y": Y[ORDER]}, "training set had other"),
        ({"x": changed(X, (5, 2))}, "training set had other"),
        ({"x": X[:, [*range(8), 9, 8, 10, 11]]}, "training set had other"),
        ({"weight": changed(np.ones(ROWS))}, "training set had other"),
        ({"init_score": changed(np.zeros(ROWS))}, "training set had other"),
        ({"query": np.arange(ROWS) // 10}, "training set had other"),
        ({"rounds": 5}, "it has 6 rounds, and this job 5"),
        ({"options": no_validation}, "it had the training set, validation set 'valid_0'"),
        (
            {"options": lambda: {"valid_sets": [hb.Dataset(X[:9], Y[:9])]}},
            "had 600 rows, and now has 9",
        ),
        ({"options": lambda: {"feval": lambda *_: ("own", 0, True)}}, "it measured valid_0's l2"),
        (JOBS["schedule"], "learning_rate was not set in round 1 and now is 0.5"),
    ],
)
def test_the_checkpoint_of_another_job_is_refused_and_kept(job, phrase, tmp_path):
    interrupt(tmp_path)
    before = (tmp_path / FILE_NAME).read_bytes()
    with pytest.raises(CheckpointError, match=phrase):
        train(tmp_path, **job)
    assert (tmp_path / FILE_NAME).read_bytes() == before


def test_linear_leaves_notice_a_change_within_a_bin(tmp_path):
    params, x = {"linear_tree": True, "max_bin": 4}, X.copy()
    x[5, 0] += 1e-9
    interrupt(tmp_path, params)
    with pytest.raises(CheckpointError, match="other features"):
        train(tmp_path, params, x=x)
    assert train(tmp_path, params, x=scipy.sparse.csr_matrix(X))[1] == [6, 7, 8, 9]


def test_the_order_of_rows_counts_only_where_it_decides_the_model(tmp_path):
    shuffled = {"x": X[ORDER], "y": Y[ORDER]}
    interrupt(tmp_path / "plain")
    assert train(tmp_path / "plain", **shuffled) == (train(None)[0], [6, 7, 8, 9])
    interrupt(tmp_path, BAGGED)
    with pytest.raises(CheckpointError, match="another order"):
        train(tmp_path, BAGGED, **shuffled)
    resumed = train(tmp_path, BAGGED, **shuffled, row_id=ORDER, size=3)
    assert resumed == (train(None, BAGGED)[0], [6, 7, 8, 9])


@pytest.mark.parametrize(
    ("damage", "phrase"),
    [
        (lambda content: b"", "damaged"),
        (lambda content: content[:30], "damaged"),
        (lambda content: content[:-1], "damaged"),
        (lambda content: content[:-200] + b"?" + content[-199:], "damaged"),
        (lambda content: content.replace(content[9:21], b"checkpoint 3", 1), "has format '3'"),
    ],
)
@pytest.mark.parametrize("kept", KEPT_FILES)
def test_a_damaged_or_newer_checkpoint(damage, phrase, kept, tmp_path):
    (tmp_path / FILE_NAME).write_bytes(damage(kept.read_bytes()))
    with pytest.raises(CheckpointError, match=phrase):
        train(tmp_path, size=2)


def test_a_folder_that_cannot_be_made_fails_before_training(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(CheckpointError, match="Cannot use checkpoint_dir"):
        train(tmp_path / "file" / "folder", stop=0, size=2)


@pytest.mark.parametrize("url", ["s3a://bucket/run", "dbfs:/run"])
def test_a_url_is_not_taken_for_a_local_folder(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CheckpointError, match="it is a URL"):
        train(url, size=2)
    assert not any(tmp_path.iterdir())


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    train("~/run", rounds=1)
    assert (tmp_path / "home" / "run" / FILE_NAME).exists()


def test_cross_validation_refuses_to_checkpoint(tmp_path):
    with pytest.raises(ParameterError, match="checkpoint_dir"):
        hb.cv({"checkpoint_dir": str(tmp_path)}, hb.Dataset(X, Y), stratified=False)


def kept_job(folder, rounds):
    """Whole numbers, which no version of NumPy can generate differently."""
    x = np.arange(200)[:, None] % np.array([7, 11, 13])
    data, history = hb.Dataset(x, x[:, 0] * x[:, 1] % 5), {}
    params = QUIET | BAGGED | {"num_leaves": 3, "checkpoint_dir": str(folder)}
    trained = []
    callbacks = [hb.record_evaluation(history), lambda env: trained.append(env.iteration)]
    booster = hb.train(params, data, rounds, [data], callbacks=callbacks)
    return booster.model_to_string(), history, trained


@pytest.mark.parametrize("kept", KEPT_FILES)
def test_a_checkpoint_of_each_version_still_resumes(kept, tmp_path):
    shutil.copy(kept, tmp_path / FILE_NAME)
    assert kept_job(tmp_path, 4) == (*kept_job("", 4)[:2], [2, 3])


@pytest.mark.parametrize("whole_saves", [0, 2])
def test_a_process_killed_in_the_middle_of_writing(whole_saves, tmp_path):
    code = f"""
import os, signal
from tests.distributed.test_checkpoints import BAGGED, train
from hornbeam.training import checkpoint_file
def die(descriptor):
    os.ftruncate(descriptor, os.fstat(descriptor).st_size - 500)
    os.kill(os.getpid(), signal.SIGKILL)
calls = iter([os.fsync] * {whole_saves} + [die])
train(None, BAGGED)
os.fsync, checkpoint_file._SYNC_SECONDS = lambda descriptor: next(calls)(descriptor), -1
train({str(tmp_path)!r}, BAGGED)
"""
    assert (
        subprocess.run([sys.executable, "-c", code], cwd=REPOSITORY).returncode == -signal.SIGKILL
    )
    assert (tmp_path / FILE_NAME).exists() == bool(whole_saves)
    left = list(range(3 * whole_saves, 10))
    assert train(tmp_path, BAGGED, size=2) == (train(None, BAGGED)[0], left)
    assert [path.name for path in tmp_path.iterdir()] == [FILE_NAME]


def test_a_worker_killed_while_the_other_waits(tmp_path):
    params = QUIET | BAGGED | {"num_leaves": 6, "checkpoint_period": 3}

    def on_rank(comm, shard):
        def die(env):
            if comm.rank == 1 and env.iteration == 7:
                signal.raise_signal(signal.SIGKILL)

        data = hb.Dataset(*shard, categorical_feature=[3, 4])
        hb.train(params | {"checkpoint_dir": str(tmp_path)}, data, 10, callbacks=[die], comm=comm)

    with pytest.raises(CommError, match="rank 1"):
        launch.run(on_rank, shards=[(X[rows], Y[rows]) for rows in shares(ROWS, 2)])
    job = {"params": BAGGED, "options": no_validation}
    assert train(tmp_path, **job, size=3) == (train(None, **job)[0], [6, 7, 8, 9])
