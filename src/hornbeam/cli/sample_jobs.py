"""Small jobs of every usual kind. Their kernels are those that `warm-up` caches."""

import contextlib
import functools
import io
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import scipy.sparse

from hornbeam import cli, launch
from hornbeam.api.booster import Booster
from hornbeam.api.dataset import Dataset
from hornbeam.api.training import train
from hornbeam.columns.column import Array
from hornbeam.comm import Communicator
from hornbeam.data.sorting import sort_by_digits
from hornbeam.embedding import Word2Vec
from hornbeam.errors import HornbeamError
from hornbeam.runtime.team import muster
from hornbeam.tasks.catalogue import SPECS, Kind, LabelRule

# Enough rows for the paths that small tables skip.
_ROWS, _FILE_ROWS, _QUERY_ROWS = 40_000, 400, 20
_VARIATIONS: tuple[dict[str, Any], ...] = (
    {"objective": "binary", "metric": ["auc", "binary_error", "average_precision"]},
    {"objective": "multiclass", "metric": ["multi_logloss", "multi_error", "auc_mu"]},
    {"objective": "lambdarank", "metric": ["ndcg", "map"]},
    {"metric": ["l1", "rmse", "mape"]},
    {"bagging_fraction": 0.5, "bagging_freq": 1, "feature_fraction": 0.5},
    {"bagging_fraction": 0.95, "bagging_freq": 1},
    {"data_sample_strategy": "goss", "learning_rate": 1.0},
    {"data_sample_strategy": "goss", "learning_rate": 1.0, "objective": "multiclass"},
    {"boosting": "dart", "skip_drop": 0.0, "drop_rate": 0.9},
    {"boosting": "rf", "bagging_fraction": 0.5, "bagging_freq": 1},
    {"monotone_constraints": [1, 0, 0], "extra_trees": True, "feature_fraction_bynode": 0.5},
    {"max_bin": 1000},
    {"cegb_penalty_feature_lazy": [1e-6] * 3},
    {"use_quantized_grad": True},
    {"linear_tree": True},
    {"linear_tree": True, "bagging_fraction": 0.5, "bagging_freq": 1},
    {"objective": "multiclass", "tree_output": "shared"},
    {"objective": "quantile", "alpha": [0.1, 0.9]},
    {"objective": "quantile", "alpha": [0.1, 0.9], "tree_output": "shared"},
    {"objective": "cox", "metric": ["nll", "concordance"]},
    {"num_leaves": 300, "min_data_in_leaf": 2},
)
_WEIGHTED = ("regression", "regression_l1", "binary", "multiclass", "lambdarank")


def sample_jobs() -> list[Callable[[], object]]:
    numbers = _numbers()
    sparse = scipy.sparse.csr_array(np.where(numbers > 0.8, numbers, 0))
    layouts = numbers, np.asfortranarray(numbers), sparse
    tables = [*layouts, *(table.astype(np.float32) for table in layouts), _columns(_ROWS)]
    objectives = [{"objective": name} for name in SPECS if name != "custom"]
    return [
        *(partial(_train_and_predict, {}, table) for table in tables),
        *(partial(_train_and_predict, params, numbers) for params in (*objectives, *_VARIATIONS)),
        *(partial(_train_and_predict, {"objective": o}, numbers, numbers[:, 2]) for o in _WEIGHTED),
        *(partial(_score_a_large_model, output) for output in ("separate", "shared")),
        _score_a_record,
        _share_sparse_features,
        partial(muster, 2),  # also where the warm-up has only one core
        # A wheel is built on one processor for others, which may sort in the other way.
        *(partial(sort_by_digits, np.array([2, 1], kind)) for kind in (np.float32, np.float64)),
        partial(launch.run_threads, _train_on_rank, 2),
        *(partial(_use_files, classes) for classes in (0, 2, 3)),
        _embed,
    ]


@functools.cache
def _numbers() -> Array:
    return np.random.default_rng(0).random((_ROWS, 3))


def _columns(rows: int) -> dict[str, Array]:
    """A column of each type, and some that are stored sparse or bundled."""
    numbers = _numbers()[:rows]
    codes = (numbers[:, 1] * 20).astype(np.int64)
    columns = {"float": numbers[:, 0], "whole": codes, "name": np.char.add("c", codes.astype(str))}
    columns |= {"flag": codes > 9, "gaps": np.where(codes > 15, np.nan, numbers[:, 2])}
    columns |= {"day": np.datetime64("2020-01-01") + (numbers[:, 2] * 900).astype("m8[D]")}
    columns |= {f"is_{code}": codes == code for code in range(3)}
    return columns | {name: codes.astype(name) for name in ("int8", "int16", "int32", "float32")}


def _label(objective: str) -> Array:
    spec, signal = SPECS[objective], _numbers()[:, 0]
    if spec.kind == Kind.SURVIVAL:
        return np.column_stack([signal + 0.1, signal > 0.3])
    if spec.kind == Kind.MULTICLASS:
        return np.digitize(signal, [0.25, 0.75])
    return signal + 0.1 if spec.labels == LabelRule.NON_NEGATIVE else np.rint(signal)


def _train_and_predict(params: dict[str, Any], table: Any, weight: Array | None = None) -> None:
    objective = params.get("objective", "regression")
    kind = SPECS[objective].kind
    label = _label(objective) if params else _numbers().sum(axis=1)
    group = [_QUERY_ROWS] * (_ROWS // _QUERY_ROWS) if kind == Kind.RANKING else None
    rows = Dataset(table, label, weight=weight, group=group)
    valid = rows.create_valid(table, label, weight, group)
    classes = {"num_class": 3} if kind == Kind.MULTICLASS else {}
    booster = train(params | classes | {"verbosity": -1}, rows, 2, [valid])
    booster.predict(table)
    if not params:
        booster.predict(table, pred_leaf=True)
        booster.predict(table, pred_contrib=True)
    if isinstance(table, np.ndarray):
        booster.predict(table[:1])


def _score_a_large_model(tree_output: str) -> None:
    """Many trees are read in bulk and swept, and shared ones are scored by kernels of their own."""
    table = _columns(2000)
    label = (table["float"] * 10 + table["whole"]).astype(int) % 3
    params = {"objective": "multiclass", "num_class": 3, "tree_output": tree_output}
    features = {name: table[name] for name in ("float", "name")}
    trained = train(params | {"verbosity": -1}, Dataset(features, label), 50)
    Booster(model_str=trained.model_to_string()).predict(features)


def _score_a_record() -> None:
    table = _columns(2000)
    params = {"calendar_features": True, "verbosity": -1}
    trained = train(params, Dataset(table, table["float"]), 2)
    trained.predict({name: column[0] for name, column in table.items()})


def _share_sparse_features() -> None:
    table = np.random.default_rng(0).random((8000, 40))
    sparse = scipy.sparse.csr_array(np.where(table > 0.9, table, 0))
    train({"num_threads": 2, "verbosity": -1}, Dataset(sparse, table[:, 0]), 1)


def _train_on_rank(comm: Communicator) -> None:
    rows = _numbers()[comm.rank :: comm.size]
    train({"objective": "regression_l1", "verbosity": -1}, Dataset(rows, rows[:, 0]), 2, comm=comm)


def _sentences() -> list[list[str]]:
    words = np.random.default_rng(0).zipf(1.5, (_FILE_ROWS, 8)) % 90
    return [[f"w{word}" for word in sentence] for sentence in words]


def _use_files(classes: int) -> None:
    """The command line, on a CSV file that also has text and times. No classes means an amount."""
    columns: dict[str, Any] = _columns(_FILE_ROWS)
    columns |= {"time": columns["day"].astype("M8[s]") + 3600 * columns["whole"]}
    columns |= {"review": [*map(" ".join, _sentences())]}
    amount = columns["float"] + (columns["whole"] % 3 == 0) + _numbers()[-_FILE_ROWS:, 0]
    columns["y"] = np.char.mod("class %d", amount * classes / 3) if classes else amount
    with tempfile.TemporaryDirectory() as folder:
        data, model, output = (str(Path(folder, n)) for n in ("data.csv", "model.txt", "out.csv"))
        pyarrow.csv.write_csv(pa.table(columns), data)
        for command in ("train", "fit"):
            _command(command, data, "--label", "y", "--text", "review", "--model", model)
            _command("predict", data, "--model", model, "--output", output)
        _command("evaluate", data, "--model", model)
        _command("explain", data, "--model", model, "--output", output)


def _command(*arguments: str) -> None:
    said = io.StringIO()
    with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
        status = cli.main([*arguments])
    if status:
        raise HornbeamError(f"A sample job failed:\n{said.getvalue()}")


def _embed() -> None:
    for skip_gram in (0, 1):
        Word2Vec(_sentences(), vector_size=8, min_count=1, epochs=1, sg=skip_gram)
