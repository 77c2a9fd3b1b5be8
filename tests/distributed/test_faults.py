"""Ranks that differ, or fail: every rank ends, with an error that gives the cause."""

import numpy as np
import pandas as pd
import pytest

import hornbeam as hb
from hornbeam.errors import CommError, DataError, ParameterError
from hornbeam.launch import run_threads
from tests.distributed.ranks import QUIET
from tests.tables import mixed_table

X, Y = mixed_table(200)


def assert_refused(train, kind, *phrases):
    """The launcher raises `kind`, and each of three ranks has an error with the `phrases`."""
    errors = {}

    def noting(comm):
        try:
            train(comm)
        except Exception as error:
            errors[comm.rank] = str(error)
            raise

    with pytest.raises(kind):
        run_threads(noting, 3)
    assert len(errors) == 3
    for message in errors.values():
        assert all(phrase in message for phrase in phrases), message


@pytest.mark.parametrize(
    ("odd", "phrase"),
    [
        ({"num_leaves": 7}, "num_leaves is 31 on ranks 0, 2 but 7 on rank 1"),
        ({"eta": 0.5}, "learning_rate is 0.1 on ranks 0, 2 but 0.5 on rank 1"),
        ({"num_iterations": 3}, "num_iterations is 2 on ranks 0, 2 but 3 on rank 1"),
        ({"max_bin": 15}, "max_bin is 255 on ranks 0, 2 but 15 on rank 1"),
        ({"tree_learner": "feature"}, "tree_learner is data on ranks 0, 2 but feature on rank 1"),
        ({"checkpoint_dir": "somewhere"}, "checkpoint_dir is not set on ranks 0, 2 but a folder"),
    ],
)
def test_parameters_that_differ(odd, phrase):
    def train(comm):
        hb.train(QUIET | (odd if comm.rank == 1 else {}), hb.Dataset(X, Y), 2, comm=comm)

    assert_refused(train, ParameterError, phrase)


def test_threads_and_verbosity_may_differ():
    def train(comm):
        params = {"num_threads": 1 + comm.rank, "verbosity": -comm.rank}
        return hb.train(params, hb.Dataset(X, Y), 2, comm=comm).model_to_string()

    assert len(set(run_threads(train, 2))) == 1


def test_schedules_that_differ():
    def train(comm):
        schedule = hb.reset_parameter(learning_rate=[0.1, 0.2 if comm.rank else 0.3])
        hb.train(QUIET, hb.Dataset(X, Y), 2, callbacks=[schedule], comm=comm)

    assert_refused(train, ParameterError, "learning_rate is 0.3 on rank 0 but 0.2 on ranks 1, 2")


def test_starting_models_that_differ():
    models = [hb.train(QUIET, hb.Dataset(X, sign * Y), 1) for sign in (1, 1, -1)]

    def train(comm):
        hb.train(QUIET, hb.Dataset(X, Y), 1, init_model=models[comm.rank], comm=comm)

    assert_refused(train, ParameterError, "init_model is", "on rank 2")


def test_validation_on_one_rank_only():
    def train(comm):
        hb.train(QUIET, hb.Dataset(X, Y), 1, [hb.Dataset(X, Y)] * (comm.rank == 0), comm=comm)

    assert_refused(train, ParameterError, "valid_sets is [a set] on rank 0 but [] on ranks 1, 2")


FRAME = pd.DataFrame({"age": X[:, 0], "height": X[:, 1]})


@pytest.mark.parametrize(
    ("usual", "odd", "phrases"),
    [
        (FRAME, FRAME.rename(columns={"height": "weight"}), ["rank 2", "'height'", "'weight'"]),
        (FRAME, FRAME[["height", "age"]], ["rank 2", "'age'", "'height'"]),
        (FRAME, FRAME.assign(height="tall"), ["rank 2", "'height'"]),
        (X, X[:, :5], ["rank 2", "12 against 5"]),
    ],
)
def test_columns_that_differ(usual, odd, phrases):
    def train(comm):
        hb.train(QUIET, hb.Dataset(odd if comm.rank == 2 else usual, Y), 1, comm=comm)

    assert_refused(train, DataError, *phrases)


@pytest.mark.parametrize(
    "field",
    [{"weight": np.ones(200)}, {"group": [200]}, {"init_score": Y}, {"row_id": np.arange(200)}],
    ids=lambda field: next(iter(field)),
)
def test_a_field_that_only_some_ranks_give(field):
    def train(comm):
        hb.train(QUIET, hb.Dataset(X, Y, **(field if comm.rank == 1 else {})), 1, comm=comm)

    assert_refused(train, DataError, f"has {next(iter(field))} on rank 1 but not on ranks 0, 2")


def test_row_ids_that_start_again():
    def train(comm):
        ids = np.arange(200) + 200 * (comm.rank == 1)
        hb.train(QUIET, hb.Dataset(X, Y, row_id=ids), 1, comm=comm)

    assert_refused(train, DataError, "row_id 0 on ranks 0, 2")


@pytest.mark.parametrize("what", ["training", "validation"])
def test_feature_parallel_ranks_with_shares_of_the_rows(what):
    def train(comm):
        share, whole = hb.Dataset(X[comm.rank :: 3], Y[comm.rank :: 3]), hb.Dataset(X, Y)
        data, valid = (share, whole) if what == "training" else (whole, share)
        hb.train(QUIET | {"tree_learner": "feature"}, data, 1, [valid], comm=comm)

    assert_refused(train, DataError, f"{what} set differs between rank 0 and rank 1 and rank 2")


def test_no_rank_has_a_row():
    def train(comm):
        hb.train(QUIET, hb.Dataset(X[:0], Y[:0]), 1, comm=comm)

    assert_refused(train, DataError, "no rows")


def test_a_bad_label_on_one_rank():
    def train(comm):
        label = np.where((np.arange(200) == 17) & (comm.rank == 1), np.nan, Y)
        hb.train(QUIET, hb.Dataset(X, label), 1, comm=comm)

    assert_refused(train, DataError, "label of row 17 is nan")


def test_an_error_that_its_own_rank_swallows_still_ends_the_others():
    def train(comm):
        def callback(env):
            if comm.rank == 1 and env.iteration == 2:
                raise ZeroDivisionError("the callback's own fault")

        try:
            hb.train(QUIET, hb.Dataset(X, Y), 5, callbacks=[callback], comm=comm)
        except ZeroDivisionError:
            return

    with pytest.raises(CommError, match=r"(?s)rank 1 .*the callback's own fault"):
        run_threads(train, 3)
