"""`hornbeam.fit` against LightGBM and CatBoost with their defaults and early stopping.

    python -m benchmarks.fit TABLES [--efforts fast default best] [--seed 0]

TABLES is a folder of Parquet files with the label in `target`, and an INDEX.tsv with each one's
name and task. Each table is shuffled and cut to 16,000 rows, of which a quarter is the test set.
The peers stop early on a fifth of the rest. Times are processor time on one thread.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import hornbeam as hb

MOST_ROWS = 16_000
LEFT_OUT = ("covertype", "fashion_mnist", "letter", "leaves", "solar_flare", "solar_flare_binary")


def tasks_in(folder):
    index = pd.read_csv(folder / "INDEX.tsv", sep="\t", index_col="name")
    usable = index.task.isin(["binary", "multiclass", "regression"]) & index.text_column.isna()
    return index.task[usable].drop(list(LEFT_OUT), errors="ignore").to_dict()


def split(folder, name, seed):
    frame = pd.read_parquet(folder / f"{name}.parquet").sample(frac=1, random_state=seed)
    frame = frame[:MOST_ROWS].reset_index(drop=True)
    label = frame.pop("target").to_numpy()
    label = label if label.dtype.kind in "iuf" else np.unique(label, return_inverse=True)[1]
    cut = len(frame) * 3 // 4
    return frame[:cut], label[:cut], frame[cut:], label[cut:]


def loss(task, label, predicted):
    if task == "regression":
        return float(np.sqrt(np.mean((label - predicted) ** 2)))
    return float(-np.log(np.maximum(predicted[np.arange(len(label)), label], 1e-15)).mean())


def words_in(frame):
    return [name for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]


def lightgbm_model(task, X, y):
    import lightgbm

    types = {name: pd.CategoricalDtype(X[name].dropna().unique()) for name in words_in(X)}
    kind = lightgbm.LGBMRegressor if task == "regression" else lightgbm.LGBMClassifier
    X, cut = X.astype(types), len(X) * 4 // 5
    model = kind(n_estimators=2000, n_jobs=1, verbose=-1)
    stopping = lightgbm.early_stopping(50, verbose=False)
    model.fit(X[:cut], y[:cut], eval_set=[(X[cut:], y[cut:])], callbacks=[stopping])
    answer = model.predict if task == "regression" else model.predict_proba
    return model, lambda new: answer(new.astype(types)), len(model.booster_.model_to_string())


def catboost_model(task, X, y):
    import catboost

    def filled(frame):
        return frame.fillna(dict.fromkeys(words_in(X), "(missing)"))

    kind = catboost.CatBoostRegressor if task == "regression" else catboost.CatBoostClassifier
    model, cut = kind(thread_count=1, verbose=False, allow_writing_files=False), len(X) * 4 // 5
    model.fit(
        filled(X[:cut]), y[:cut], cat_features=words_in(X),
        eval_set=(filled(X[cut:]), y[cut:]), early_stopping_rounds=50,
    )  # fmt: skip
    answer = model.predict if task == "regression" else model.predict_proba
    return model, lambda new: answer(filled(new), thread_count=1), np.nan


def hornbeam_model(effort):
    def fit(task, X, y):
        model = hb.fit(X, y, effort=effort, objective=task, num_threads=1, verbosity=-1)
        answer = model.predict if task == "regression" else model.predict_proba
        return model, lambda new: answer(new, num_threads=1), len(model._text())

    return fit


def measure(fit, task, X, y, new_X, new_y):
    started = time.process_time()
    model, predict, size = fit(task, X, y)
    fitted = time.process_time()
    predicted = predict(new_X)
    found = {"loss": loss(task, new_y, predicted), "seconds": fitted - started, "MB": size / 1e6}
    found["predict ms"] = 1000 * (time.process_time() - fitted)
    if task == "regression" and hasattr(model, "predict_interval"):
        lower, upper = model.predict_interval(new_X, 0.9).T
        found["coverage"] = np.mean((lower <= new_y) & (new_y <= upper))
    return found


def report(results):
    def by_table(column):
        return results[column].unstack()[results.index.unique("library")]

    ratios = by_table("loss").div(by_table("loss")["LightGBM"], axis=0)
    print(ratios.round(3).to_string(), end="\n\n")
    summary = {"loss / LightGBM's": np.exp(np.log(ratios).mean()), "worst": ratios.max()}
    if "CatBoost" in ratios:
        summary["better than CatBoost"] = ratios.lt(ratios["CatBoost"], axis=0).sum()
    for column in ("seconds", "predict ms", "MB"):
        summary[column] = np.exp(np.log(by_table(column)).mean())
    if "coverage" in results:
        summary |= by_table("coverage").agg(["mean", "min", "max"]).T.add_suffix(" coverage")
    print(pd.DataFrame(summary).round(3).to_string())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", type=Path)
    parser.add_argument("--efforts", nargs="+", default=["fast", "default", "best"])
    parser.add_argument("--only", nargs="+", help="names of tables")
    parser.add_argument("--seed", type=int, default=0, help="of the shuffle")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    fits = {"LightGBM": lightgbm_model, "CatBoost": catboost_model}
    fits |= {effort: hornbeam_model(effort) for effort in args.efforts}
    tasks = pd.read_csv(args.tables / "INDEX.tsv", sep="\t", index_col="name").task
    results, warmed = {}, set()
    for name in args.only or tasks_in(args.tables):
        rows = split(args.tables, name, args.seed)
        if tasks[name] not in warmed:  # so that loading kernels is not timed
            warmed.add(tasks[name])
            measure(hornbeam_model("default"), tasks[name], *(part[:1500] for part in rows))
        for library, fit in fits.items():
            results[name, library] = measure(fit, tasks[name], *rows)
    report(pd.DataFrame(results).T.rename_axis(["table", "library"]))


if __name__ == "__main__":
    main()
