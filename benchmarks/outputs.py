"""Many outputs from one model, against LightGBM, XGBoost and CatBoost.

    python -m benchmarks.outputs TABLES [ROW ...] [--splits 3] [--fit]

TABLES is a folder of Parquet files whose labels are the columns `target*`. A ROW is a table's name,
a kind of work (quantiles, targets, survival, classes), `round` or `growth`. `--fit` adds
`hornbeam.fit`, which takes far longer, and the tables `fashion_mnist` and `banking77`.

Each table is shuffled and split 60:20:20. Every library trains at a learning rate of 0.1 on one
thread, stops after 20 rounds without gain on the second part, and is judged on the third. Times
are processor seconds for binning and training, after a warm-up. Figures are means over the splits.
"""

import argparse
import time
import tracemalloc
from functools import partial
from pathlib import Path
from typing import NamedTuple

import catboost
import lightgbm
import numpy as np
import pandas as pd
import xgboost
from sklearn.feature_extraction.text import TfidfVectorizer

import hornbeam

LEVELS = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]
MOST_ROUNDS, PATIENCE = 5000, 20
COMMON = {"learning_rate": 0.1, "num_threads": 1, "verbosity": -1}
SHARED = {"tree_output": "shared"}
FIT = "hornbeam.fit"
LARGE = ("protein", "fashion_mnist", "banking77")  # these have one split


class Rows(NamedTuple):
    x: pd.DataFrame
    y: np.ndarray


def read_splits(folder, name, seed):
    table = pd.read_parquet(folder / f"{name}.parquet").sample(frac=1, random_state=seed)
    label = table.filter(regex="^target")
    x = table.drop(columns=label.columns)
    for column in x:
        if x[column].dtype.kind == "M":
            x[column] = x[column].astype("datetime64[s]").astype("int64") // 86400
        elif x[column].dtype.kind not in "biuf" and column != "text":
            x[column] = x[column].astype("category")
    if name in WORK["classes"]:
        label = label.rank(method="dense") - 1
    y = label.to_numpy(float).squeeze()
    parts = np.split(np.arange(len(x)), [len(x) * 3 // 5, len(x) * 4 // 5])
    return [Rows(x.iloc[rows], y[rows]) for rows in parts]


# Each of these trains, and returns a function that predicts.


def boost(library, params, train, valid, rounds):
    data = library.Dataset(*train)
    params = COMMON | params | {"early_stopping_round": PATIENCE}
    return library.train(params, data, rounds, [library.Dataset(*valid, reference=data)]).predict


def with_fit(params, method, train, valid, rounds):
    """It makes folds of its own from both parts."""
    x, y = pd.concat([train.x, valid.x]), np.concatenate([train.y, valid.y])
    size = 1000 if rounds == 1 else len(x)  # the warm-up
    options = {"num_threads": 1, "verbosity": -1, "effort": "fast" if rounds == 1 else "default"}
    return getattr(hornbeam.fit(x[:size], y[:size], **params, **options), method)


def on_words(learn):
    """For a table of one text column, which a plain booster gets as TF-IDF."""

    def learn_from_words(train, valid, rounds):
        words = TfidfVectorizer().fit(train.x["text"])
        parts = ((words.transform(x["text"]), y) for x, y in (train, valid))
        predict = learn(*parts, rounds)
        return lambda x: predict(words.transform(x["text"]))

    return learn_from_words


def side_by_side(predictors):
    return lambda x: np.column_stack([predict(x) for predict in predictors])


def lightgbm_by_level(train, valid, rounds):
    each = [{"objective": "quantile", "alpha": level} for level in LEVELS]
    return side_by_side([boost(lightgbm, params, train, valid, rounds) for params in each])


def lightgbm_by_target(params, train, valid, rounds):
    labels = zip(train.y.T.copy(), valid.y.T.copy(), strict=True)
    return side_by_side(
        [boost(lightgbm, params, (train.x, a), (valid.x, b), rounds) for a, b in labels]
    )


def bounds(y):
    return y[:, 0], np.where(y[:, 1] == 1, y[:, 0], np.inf)


def signed_times(y):
    return np.where(y[:, 1] == 1, y[:, 0], -y[:, 0])


def with_xgboost(params, train, valid, rounds):
    def matrix(x, y=None):
        fields = {"label": y}
        if y is not None and params["objective"] == "survival:cox":
            fields = {"label": signed_times(y)}
        elif y is not None and params["objective"] == "survival:aft":
            fields = dict(zip(("label_lower_bound", "label_upper_bound"), bounds(y), strict=True))
        return xgboost.DMatrix(x, **fields, enable_categorical=True, nthread=1)

    model = xgboost.train(
        {"eta": 0.1, "nthread": 1, **params}, matrix(*train), rounds,
        evals=[(matrix(*valid), "valid")], early_stopping_rounds=PATIENCE, verbose_eval=False,
    )  # fmt: skip
    return lambda x: model.predict(matrix(x), iteration_range=(0, model.best_iteration + 1))


def with_catboost(loss, train, valid, rounds):
    def pool(x, y):
        label = signed_times(y) if loss == "Cox" else np.nan_to_num(bounds(y), posinf=-1).T
        return catboost.Pool(x, label, cat_features=list(x.select_dtypes("category")))

    model = catboost.CatBoostRegressor(
        iterations=rounds, learning_rate=0.1, loss_function=loss, eval_metric=loss, thread_count=1,
        early_stopping_rounds=PATIENCE, verbose=False, allow_writing_files=False,
    )  # fmt: skip
    model.fit(pool(*train), eval_set=pool(*valid))
    return partial(model.predict, prediction_type="RawFormulaVal")


def as_risk(learn):
    """For a model that predicts the time."""

    def learn_risk(*arguments):
        predict = learn(*arguments)
        return lambda x: -predict(x)

    return learn_risk


def pinball(y, quantiles):
    errors, levels = y[:, None] - quantiles, np.array(LEVELS)
    return {
        "pinball": np.maximum(levels * errors, (levels - 1) * errors).mean(),
        "rows that cross": (np.diff(quantiles) < 0).any(axis=1).mean(),
        "80% covers": ((errors[:, 0] >= 0) & (errors[:, -1] <= 0)).mean(),
        "worst level off by": np.abs((errors <= 0).mean(axis=0) - levels).max(),
    }


def mean_rmse(y, predictions):
    return {"mean RMSE": np.sqrt(((y - predictions) ** 2).mean(axis=0)).mean()}


def mean_log_loss(y, p):
    return {"mean log loss": -np.log(np.where(y == 1, p, 1 - p).clip(1e-15)).mean()}


def class_log_loss(y, p):
    return {"log loss": -np.log(p[np.arange(len(y)), y.astype(int)].clip(1e-15)).mean()}


def concordance(y, risk):
    times, event = y[:, 0], y[:, 1] == 1
    first = (times[event, None] < times) | ((times[event, None] == times) & ~event)
    return {"concordance": (1 + np.sign(risk[event, None] - risk)[first].mean()) / 2}


def contest(kind, name, train):
    """The measure of quality, and the learners by name."""
    ours = partial(boost, hornbeam)
    if kind == "quantiles":
        params = {"objective": "quantile", "alpha": LEVELS}
        return pinball, {
            "Hornbeam, shared": partial(ours, params | SHARED),
            FIT: partial(with_fit, params, "predict"),
            "9 LightGBM models": lightgbm_by_level,
        }
    if kind == "targets":
        binary = name == "policies"
        params = {"objective": "binary" if binary else "regression"}
        theirs = {"objective": "binary:logistic" if binary else "reg:squarederror"}
        return mean_log_loss if binary else mean_rmse, {
            "Hornbeam, shared": partial(ours, params | SHARED),
            "a LightGBM model each": partial(lightgbm_by_target, params),
            "XGBoost": partial(with_xgboost, theirs | {"multi_strategy": "multi_output_tree"}),
        }
    if kind == "classes":
        params = {"objective": "multiclass", "num_class": int(train.y.max()) + 1}
        adapt = on_words if "text" in train.x else lambda learn: learn
        return class_log_loss, {
            "Hornbeam, shared": adapt(partial(ours, params | SHARED)),
            FIT: partial(with_fit, {"objective": "multiclass"}, "predict_proba"),
            "LightGBM": adapt(partial(boost, lightgbm, params)),
        }
    return concordance, {
        "Hornbeam, cox": partial(ours, {"objective": "cox"}),
        "XGBoost, cox": partial(with_xgboost, {"objective": "survival:cox"}),
        "CatBoost, cox": partial(with_catboost, "Cox"),
        "Hornbeam, aft": as_risk(partial(ours, {"objective": "aft"})),
        "XGBoost, aft": as_risk(partial(with_xgboost, {"objective": "survival:aft"})),
        "CatBoost, aft": as_risk(partial(with_catboost, "SurvivalAft:dist=Normal;scale=1")),
    }


def timed(work, *arguments):
    start = time.process_time()
    result = work(*arguments)
    return result, time.process_time() - start


def compare(folder, kind, name, splits, fits):
    results = []
    for seed in range(splits):
        train, valid, test = read_splits(folder, name, seed)
        measure, learners = contest(kind, name, train)
        for learner, learn in learners.items():
            if learner == FIT and not fits:
                continue
            learn(train, valid, 1)
            predict, seconds = timed(learn, train, valid, MOST_ROUNDS)
            results.append({name: learner, "seconds": seconds} | measure(test.y, predict(test.x)))
    print(
        pd.DataFrame(results).groupby(name, sort=False).mean().round(4).to_string(),
        end="\n\n",
        flush=True,
    )


def round_seconds(params, x, y, rounds):
    booster = hornbeam.Booster(COMMON | params, hornbeam.Dataset(x, y))
    booster.update()
    return timed(lambda: [booster.update() for _ in range(rounds)])[1] / rounds


def compare_rounds(folder):
    x, y = read_splits(folder, "letter", 0)[0]
    params = {"objective": "multiclass", "num_class": 26}
    separate, shared = (round_seconds(params | each, x, y, 50) for each in ({}, SHARED))
    print(
        f"A round on letter: {1000 * separate:.1f} ms separate, {1000 * shared:.1f} ms shared "
        f"({shared / separate:.2f} of it)\n"
    )


def measure_growth(rows=10_000, features=20):
    print(f"Regression on {rows:,} x {features}: ms a round, and peak MB of NumPy and Python")
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, features))
    for outputs in (10, 100, 1000):
        y = np.sin(x) @ random.normal(size=(features, outputs)) + random.normal(
            size=(rows, outputs)
        )
        for trees, rounds in (("shared", 10), ("separate", 2)):
            seconds = round_seconds({"tree_output": trees}, x, y, rounds)
            tracemalloc.start()
            round_seconds({"tree_output": trees}, x, y, 1)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print(f"{outputs:5} outputs, {trees:8} {1000 * seconds:8.1f} ms {peak / 1e6:7.1f} MB")


WORK = {
    "quantiles": ["bike_sharing", "deliveries", "protein"],
    "targets": ["stations", "personality", "policies"],
    "survival": ["flchain", "rotterdam"],
    "classes": ["leaves", "letter", "fashion_mnist", "banking77"],
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", type=Path)
    parser.add_argument("rows", nargs="*", help="all, if none is named")
    parser.add_argument("--splits", type=int, default=3, help="the largest tables have one")
    parser.add_argument("--fit", action="store_true")
    arguments = parser.parse_args()
    known = {*WORK, *(name for names in WORK.values() for name in names), "round", "growth"}
    wanted = set(arguments.rows) or known
    if wanted - known:
        parser.error(f"the rows are {', '.join(sorted(known))}")
    for kind, names in WORK.items():
        for name in names:
            is_slow = kind == "classes" and name in LARGE and not arguments.fit
            if name in arguments.rows or (kind in wanted and not is_slow):
                splits = 1 if name in LARGE else arguments.splits
                compare(arguments.tables, kind, name, splits, arguments.fit)
    if "round" in wanted:
        compare_rounds(arguments.tables)
    if "growth" in wanted:
        measure_growth()


if __name__ == "__main__":
    main()
