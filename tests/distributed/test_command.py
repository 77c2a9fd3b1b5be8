"""`hornbeam train` on several ranks writes the model file that one process writes."""

import argparse
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest

from hornbeam.cli import config_task, main, train
from hornbeam.errors import DataError, ParameterError
from hornbeam.launch import run_threads
from tests.comm.ranks import mpiexec

ROWS = 400
FEW = "num_iterations=3 min_data_in_leaf=5 min_data_per_group=5 num_threads=1"


@pytest.fixture
def frame(tmp_path, monkeypatch):
    """Later rows have towns, and a class, that the first rows lack. Queries are 7 rows long."""
    monkeypatch.chdir(tmp_path)
    random, row = np.random.default_rng(0), np.arange(ROWS)
    size, town = random.random(ROWS).round(3), row // 60
    amount = (size + town % 2 + random.random(ROWS) / 2).round(2)
    grade = np.where(row > 350, 2, amount > 1)
    return pd.DataFrame(
        {
            "size": size,
            "town": [f"town {9 - number}" if number else None for number in town],
            "amount": amount,
            "grade": grade,
            "kind": np.array(["mid", "low", "high"])[grade],
            "query": row // 7,
            "weight": 1 + row % 3,
        }
    )


def write_parts(frame, suffix, cuts=(30, 30, 250)):
    for number, rows in enumerate(np.split(np.arange(len(frame)), cuts)):
        part, path = frame.iloc[rows], f"part-{number}.{suffix}"
        if suffix == "parquet":
            part.to_parquet(path, index=False, row_group_size=25)
        else:
            part.to_csv(path, index=False)


def on_threads(command, size, module=train):
    parser = argparse.ArgumentParser()
    module.add_arguments(parser)
    args = parser.parse_intermixed_args(command.split())
    run_threads(lambda comm: module.run_rank(args, comm), size)


def assert_same_model(command, capsys, sizes=(3,), module=train):
    model = Path("model.txt" if module is train else "LightGBM_model.txt")
    results = []
    for size in (1, *sizes):
        on_threads(f"{command} {FEW}", size, module)
        lines = capsys.readouterr().out.splitlines()
        scores = [line for line in lines if line.startswith("On ")]
        results.append((model.read_text(), scores, [line.split(" in ")[0] for line in lines[:1]]))
        model.unlink()
    assert results[1:] == results[:1] * len(sizes)
    return results[0][0]


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize(
    "options",
    [
        "--label kind --ignore grade",
        "--label grade --ignore kind --weight weight early_stopping_round=1 learning_rate=2",
        "--label amount --valid part-3.SUFFIX bagging_fraction=0.5 bagging_freq=1",
        "--label grade --ignore kind --group query",
        "--label amount tree_learner=feature",
    ],
)
def test_parts_of_a_table(frame, suffix, options, capsys):
    write_parts(frame, suffix)
    command = f"part-*.{suffix} {options.replace('SUFFIX', suffix)}"
    assert "town 3" in assert_same_model(command, capsys, (2, 5))


def test_more_ranks_than_rows_or_queries(frame, capsys):
    frame[:10].to_parquet("few.parquet")
    frame[:3].to_csv("fewer.csv", index=False)
    assert_same_model("few.parquet --label grade --group query", capsys, (5,))
    assert_same_model("few.parquet --label kind --valid fewer.csv", capsys, (5,))


def test_columns_whose_type_only_other_ranks_rows_tell(frame, capsys):
    late = np.arange(ROWS) > 300
    frame["code"] = np.where(late, [f"x{n % 9}" for n in range(ROWS)], np.arange(ROWS) % 2)
    frame.loc[100:300, "code"] = "y"
    frame["day"] = np.where(late, "25/12/2020", [f"0{1 + n % 9}/02/2020" for n in range(ROWS)])
    frame["zip"] = np.where(late, "007", "7")
    frame["rare"] = np.where(late, frame["size"], np.nan)
    frame.to_csv("one.csv", index=False)
    text = assert_same_model("one.csv --label amount", capsys, (2, 5))
    assert '"0","1","x0"' in text.replace(" ", "")


def test_categories_stored_as_dictionaries(frame, capsys):
    for number, part in enumerate((frame[:200], frame[200:])):
        part.astype({"town": "category", "kind": "category"}).to_parquet(f"{number}.parquet")
    assert_same_model("*.parquet --label kind --ignore grade", capsys)


@pytest.mark.parametrize("name", ["rank.libsvm", "rank.tsv"])
def test_side_files_in_lightgbms_form(frame, name, capsys):
    line = "{} 0:{} 3:{}\n" if name.endswith("libsvm") else "{}\t{}\t{}\n"
    Path(name).write_text("".join(map(line.format, frame.grade, frame["size"], frame.amount)))
    np.savetxt(f"{name}.query", frame.groupby("query").size(), "%d")
    np.savetxt(f"{name}.weight", frame.weight)
    command = f"data={name} valid={name} objective=lambdarank verbosity=0"
    assert_same_model(command, capsys, module=config_task)


def test_a_rank_reads_only_the_row_groups_that_hold_its_share(frame, monkeypatch):
    write_parts(frame, "parquet", cuts=(100, 250))
    read, iter_batches = {}, pyarrow.parquet.ParquetFile.iter_batches

    def noting(file, size, row_groups, columns):
        for group in row_groups:
            first = file.read_row_group(group, ["weight", "query", "size"]).to_pylist()[0]
            read.setdefault(threading.current_thread().name, set()).add(str(first))
        return iter_batches(file, size, row_groups=row_groups, columns=columns)

    monkeypatch.setattr(pyarrow.parquet.ParquetFile, "iter_batches", noting)
    on_threads(f"part-*.parquet --label amount {FEW}", 4)
    assert [len(groups) for groups in read.values()] == [4] * 4
    assert len(set().union(*read.values())) == 16


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("amount", None, "'amount' has no value on line 51 of part-3.csv"),
        ("size", "big", "'size' holds numbers, except for 'big' on line 51 of part-3.csv"),
    ],
)
def test_a_fault_in_another_ranks_rows_is_placed_in_its_file(frame, column, cell, message):
    frame[column] = frame[column].astype(object)
    frame.loc[299, column] = cell
    write_parts(frame, "csv")
    with pytest.raises(DataError, match=message):
        on_threads("part-*.csv --label amount", 3)


@pytest.mark.parametrize(("suffix", "place"), [("csv", "line 172"), ("parquet", "row 170")])
def test_a_query_that_comes_back_in_another_ranks_share(frame, suffix, place):
    write_parts(frame.assign(query=np.arange(ROWS) % 200 // 10), suffix)
    for size in (1, 2):
        with pytest.raises(DataError, match=f"query comes back on {place} of part-2"):
            on_threads(f"part-*.{suffix} --label grade --group query", size)


def test_only_training_has_workers(frame):
    with pytest.raises(ParameterError, match="task=predict runs in one process"):
        on_threads("task=predict data=x input_model=y", 2, config_task)


def test_local_workers(frame, capfd):
    write_parts(frame, "parquet")
    command = f"train part-*.parquet --label kind {FEW} checkpoint_dir=saved".split()
    assert main([*command[:-1], "--model", "alone.txt"]) == 0
    alone = capfd.readouterr()
    assert main([*command, "--worker-num", "2"]) == 0
    together = capfd.readouterr()
    assert Path("model.txt").read_text() == Path("alone.txt").read_text()
    assert together.out.splitlines()[1:] == alone.out.splitlines()[1:]
    assert together.err == alone.err
    assert main([*command, "--worker-num", "2", "num_leaves=3"]) == 1
    last_line = capfd.readouterr().err.splitlines()[-1]
    assert last_line.startswith("hornbeam: error: The checkpoint saved/hornbeam.checkpoint belongs")
    assert main([*command, "--worker-num", "0"]) == 1


def under_mpiexec(size, command):
    return mpiexec(size, f"from hornbeam.cli import main; exit(main({command.split()!r}))")


@pytest.mark.engine
def test_mpiexec(frame):
    write_parts(frame, "parquet")
    command = f"train part-*.parquet --label kind {FEW}"
    assert main([*command.split(), "--model", "alone.txt"]) == 0
    result = under_mpiexec(4, command)
    assert result.returncode == 0, result.stderr
    assert Path("model.txt").read_text() == Path("alone.txt").read_text()
    assert result.stdout.count("on 400 rows") == result.stderr.count("Chose objective") == 1


@pytest.mark.engine
def test_an_error_on_one_mpi_rank_ends_the_job(frame):
    frame.loc[399, "amount"] = None
    write_parts(frame, "parquet")
    result = under_mpiexec(3, "train part-*.parquet --label amount")
    assert result.returncode != 0
    assert "error: The label column 'amount' has no value on row 149 of part-3" in result.stderr
    assert "Traceback" not in result.stderr
    assert not Path("model.txt").exists()


@pytest.mark.engine
def test_srun_never_trains_one_model_on_each_task(frame):
    """Here no MPI answers to these variables, as when mpi4py loads another library than srun's."""
    code = """
import os
from mpi4py import MPI
from hornbeam.cli import main
del os.environ["PMI_SIZE"]
os.environ.update(SLURM_STEP_NUM_TASKS="4", PMIX_RANK="0")
exit(main("train part-*.parquet --label amount".split()))
"""
    result = mpiexec(1, code)
    assert result.returncode and "srun started 4 ranks, but mpi4py sees 1" in result.stderr


@pytest.mark.engine
def test_the_command_chooses_where_ranks_listen(frame):
    result = under_mpiexec(2, "train part-*.parquet --label amount --listen-address 127.9.0.0/16")
    assert result.returncode and "has no address in 127.9.0.0/16" in result.stderr
