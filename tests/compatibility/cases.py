"""How each stored object is made, and what is asked of it.

`make_files.py` runs both with the release, and the tests ask the same of today's code.
"""

import contextlib
import csv
import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd

import hornbeam as hb
from hornbeam import cli

RELEASE = Path(__file__).parent / "release-0.1.0"
SMALL = {"num_leaves": 4, "min_data_in_leaf": 5, "num_threads": 1, "verbosity": -1}
ESTIMATOR = {"n_estimators": 3, "num_leaves": 4, "min_child_samples": 5, "n_jobs": 1, "verbose": -1}
NUMBERS = ["size", "gappy"]
MIXED = [*NUMBERS, "city", "day"]
TEXT = ["size", "note", "city"]
LABELS = ["amount", "sold", "animal", "grade"]
TEXT_FEATURE = {"note": {"vector_size": 4, "max_tokens": 8}}
QUERIES = [20] * 6


def table(columns, name="rows.csv"):
    """Columns of `rows.csv`, or of `new-rows.csv`, which has an unknown city and unknown words."""
    return pd.read_csv(RELEASE / name, parse_dates=["day"], dtype={"city": "category"})[columns]


def rows(columns):
    return table(columns).to_numpy() if columns is NUMBERS else table(columns)


def new_rows(columns):
    found = table(columns, "new-rows.csv")
    return found.to_numpy() if columns is NUMBERS else found


def label(name):
    return table(name).to_numpy()


def dataset(columns, label_name="amount", **options):
    text = TEXT_FEATURE if columns is TEXT else None
    return hb.Dataset(rows(columns), label(label_name), text_feature=text, **options)


def booster(columns, label_name="amount", **params):
    return hb.train({**SMALL, **params}, dataset(columns, label_name), 3)


def stopped_booster():
    """It has rounds beyond `best_iteration`."""
    valid = hb.Dataset(rows(NUMBERS), -label("amount"))
    return hb.train(
        SMALL, dataset(NUMBERS), 9, valid_sets=[valid], keep_training_booster=True,
        callbacks=[hb.early_stopping(2, verbose=False)],
    )  # fmt: skip


def cv_booster():
    found = hb.cv(SMALL, dataset(MIXED), 3, nfold=2, stratified=False, return_cvbooster=True)
    return found["cvbooster"]


def fitted(kind, columns, label_name, **options):
    X, y = rows(columns), label(label_name)
    if "Ranker" in kind:
        options |= {"group": QUERIES, "eval_group": [QUERIES]}
    objective = "regression" if kind == "LGBMModel" else None
    model = getattr(hb, kind)(objective=objective, **ESTIMATOR)
    return model.fit(X, y, eval_X=X, eval_y=y, **options)


def fitted_on_dask(kind, label_name):
    import dask.array as da
    import distributed

    X, y = da.from_array(rows(NUMBERS), (60, 2)), da.from_array(label(label_name), 60)
    options = {"group": da.from_array(np.array(QUERIES), 3)} if "Ranker" in kind else {}
    with distributed.Client(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ):
        return getattr(hb, kind)(**ESTIMATOR).fit(X, y, **options)


def sentences():
    return [note.split() for note in table("note")]


WORD2VEC = {"vector_size": 4, "epochs": 1, "workers": 1, "deterministic": True, "verbose": False}


def used_callbacks():
    callbacks = [
        hb.early_stopping(2, verbose=False),
        hb.log_evaluation(100),
        hb.record_evaluation({}),
        hb.reset_parameter(learning_rate=[0.5, 0.4, 0.3, 0.2, 0.1]),
    ]
    ask_callbacks(callbacks)
    return callbacks


def ask_booster(model, columns):
    X = new_rows(columns)
    return {
        "predict": model.predict(X),
        "raw": model.predict(X, raw_score=True, num_iteration=-1),
        "leaves": model.predict(X, pred_leaf=True),
        "contributions": model.predict(X, pred_contrib=True),
        "names": model.feature_name(),
        "importance": model.feature_importance(),
        "rounds": [model.best_iteration, model.current_iteration()],
        "best_score": model.best_score,
        "categories": model.pandas_categorical,
        "num_leaves": model.params["num_leaves"],
        "pickled again": pickle.loads(pickle.dumps(model)).predict(X),
    }


def ask_cv_booster(model):
    return {"predict": model.predict(new_rows(MIXED)), "best_iteration": model.best_iteration}


def ask_dataset(data, columns):
    model = hb.train(SMALL, data, 3)
    return {
        "shape": [data.num_data(), data.num_feature()],
        "names": data.get_feature_name(),
        "label": data.get_label()[:5],
        "weight": None if data.get_weight() is None else data.get_weight()[:5],
        "predict": model.predict(new_rows(columns)),
    }


def ask_estimator(model, columns):
    X = new_rows(columns)
    answers = {"class": type(model).__name__, "predict": model.predict(X)}
    answers["params"] = {name: model.get_params()[name] for name in ESTIMATOR}
    for name in ("objective_", "evals_result_", "best_score_", "n_features_in_", "feature_name_"):
        answers[name] = getattr(model, name)
    answers["importance"] = model.feature_importances_
    answers["booster"] = model.booster_.predict(X)
    answers["pickled again"] = pickle.loads(pickle.dumps(model)).predict(X)
    if hasattr(model, "classes_"):
        answers |= {"classes": model.classes_, "predict_proba": model.predict_proba(X)}
    return answers


def ask_unfitted(model):
    from sklearn.base import clone

    return clone(model).fit(rows(NUMBERS), label("amount")).predict(new_rows(NUMBERS))


def ask_vectors(vectors):
    return {
        "words": vectors.index_to_key,
        "vectors": vectors.vectors,
        "count": vectors.get_vecattr("good", "count"),
        "nearest": [word for word, _ in vectors.most_similar("good", topn=3)],
    }


def ask_word2vec(model):
    answers = plain({**ask_vectors(model.wv), "losses": model.losses})
    model.train(sentences(), epochs=1)
    return {**answers, "epochs after one more": len(model.losses)}


def ask_job(job):
    return hb.launch.run_threads(lambda comm: job(comm, sentences()), 1)[0].model.wv.index_to_key


def ask_callbacks(callbacks):
    valid = hb.Dataset(rows(NUMBERS), -label("amount"))
    model = hb.train(SMALL, dataset(NUMBERS), 5, valid_sets=[valid], callbacks=callbacks)
    return {"best_iteration": model.best_iteration, "history": callbacks[2].eval_result}


def small_objects():
    result = hb.EvalResult("valid", "l2", 0.5, False)
    return {
        "result": result,
        "stop": hb.EarlyStopException(3, [result]),
        "env": hb.callback.CallbackEnv(None, {"seed": 1}, 2, 0, 5, [result]),
        "errors": [getattr(hb.errors, name)("why") for name in hb.errors.__all__],
        "operations": [hb.comm.SUM, hb.comm.MAX, hb.comm.Op(max, commutative=True)],
        "ragged": hb.columns.Ragged(np.arange(5), [0, 2, 5]),
        "file": hb.columns.DataFile("new-rows.csv", delimiter=",", header=True),
        "layout": hb.paramserver.Layout(10, 4, 2, "geo"),
    }


def ask_small_objects(found):
    with contextlib.chdir(RELEASE):
        from_file = hb.Booster(model_file="numbered.txt").predict(found["file"])
    return {
        "result": list(found["result"]),
        "stop": [found["stop"].best_iteration, found["stop"].best_score],
        "env": [found["env"].iteration, found["env"].evaluation_result_list],
        "errors": [[type(error).__name__, str(error)] for error in found["errors"]],
        "operations": [hb.comm.single().allreduce(np.ones(1), op) for op in found["operations"]],
        "ragged": [found["ragged"].values, found["ragged"].offsets],
        "file": from_file,
        "layout": [found["layout"].num_rows, found["layout"].servers, found["layout"].mode],
    }


def _booster_case(columns, *arguments, **params):
    return lambda: booster(columns, *arguments, **params), lambda m: ask_booster(m, columns)


def _estimator_case(kind, columns, label_name, **options):
    return lambda: fitted(kind, columns, label_name, **options), lambda m: ask_estimator(m, columns)


def _dask_case(kind, label_name):
    return lambda: fitted_on_dask(kind, label_name), lambda m: ask_estimator(m.to_local(), NUMBERS)


# The name of a pickle: what makes the object, and what asks it.
PICKLES = {
    "booster-plain": _booster_case(NUMBERS),
    "booster-text": _booster_case(TEXT, "sold", objective="binary"),
    "booster-categories-dates": _booster_case(
        MIXED, "grade", objective="multiclass", num_class=4, min_data_per_group=5
    ),
    "booster-stopped": (stopped_booster, lambda model: ask_booster(model, NUMBERS)),
    "cv-booster": (cv_booster, ask_cv_booster),
    "dataset-raw": (
        lambda: dataset(NUMBERS, weight=label("grade")),
        lambda data: ask_dataset(data, NUMBERS),
    ),
    "dataset-binned": (
        lambda: dataset(MIXED, weight=label("grade")).construct(),
        lambda data: ask_dataset(data, MIXED),
    ),
    "dataset-text": (lambda: dataset(TEXT).construct(), lambda data: ask_dataset(data, TEXT)),
    "classifier-words": _estimator_case("HornbeamClassifier", MIXED, "animal"),
    "classifier-1-2-3": _estimator_case("LGBMClassifier", NUMBERS, "grade"),
    "classifier-text": _estimator_case(
        "HornbeamClassifier", TEXT, "sold", text_feature=TEXT_FEATURE
    ),
    "regressor": _estimator_case("HornbeamRegressor", MIXED, "amount"),
    "regressor-lgbm": _estimator_case("LGBMRegressor", NUMBERS, "amount"),
    "regressor-unfitted": (lambda: hb.HornbeamRegressor(**ESTIMATOR), ask_unfitted),
    "ranker": _estimator_case("HornbeamRanker", NUMBERS, "grade"),
    "ranker-lgbm": _estimator_case("LGBMRanker", NUMBERS, "grade"),
    "model-lgbm": _estimator_case("LGBMModel", NUMBERS, "amount"),
    "dask-classifier": _dask_case("DaskLGBMClassifier", "grade"),
    "dask-regressor": _dask_case("DaskLGBMRegressor", "amount"),
    "dask-ranker": _dask_case("DaskLGBMRanker", "grade"),
    "word2vec": (lambda: hb.Word2Vec(sentences(), **WORD2VEC), ask_word2vec),
    "keyed-vectors": (lambda: hb.Word2Vec(sentences(), **WORD2VEC).wv, ask_vectors),
    "word2vec-job": (lambda: hb.embedding.Word2VecJob(servers=0, **WORD2VEC), ask_job),
    "callbacks": (used_callbacks, ask_callbacks),
    "small-objects": (small_objects, ask_small_objects),
}

# The name of a saved file: what writes it, and what opens and asks it.
FILES = {
    "cv-booster.json": (
        lambda path: cv_booster().save_model(path),
        lambda path: ask_cv_booster(hb.CVBooster(path)),
    ),
    "dataset-text.bin": (
        lambda path: dataset(TEXT).save_binary(path),
        lambda path: ask_dataset(hb.Dataset(path), TEXT),
    ),
    "classifier-booster.txt": (
        lambda path: fitted("LGBMClassifier", MIXED, "grade").booster_.save_model(path),
        lambda path: ask_booster(hb.Booster(model_file=path), MIXED),
    ),
}

# The name of a model that `hornbeam train` wrote: its label, and further options.
COMMAND_MODELS = {
    "words.txt": ("animal", "--ignore", "note"),
    "numbered.txt": ("grade", "--ignore", "note"),
    "two-classes-text.txt": ("sold", "--text", "note"),
    "amounts.txt": ("amount", "--ignore", "note"),
}


def command(*words):
    """What `hornbeam` writes to its standard output and error."""
    output, errors = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
        status = cli.main([str(word) for word in words])
    assert status == 0, errors.getvalue()
    return output.buffer.getvalue().decode(), errors.getvalue()


def train_by_command(model, label_name, *options, rounds=3):
    ignored = [word for name in LABELS if name != label_name for word in ("--ignore", name)]
    return command(
        "train", RELEASE / "rows.csv", "--label", label_name, "--model", model, "--holdout", 0,
        *ignored, *options, f"num_iterations={rounds}", "num_leaves=4", "min_data_in_leaf=5",
        "num_threads=1",
    )  # fmt: skip


def predict_by_command(model):
    """The cells that `hornbeam predict` prints, with the probabilities as numbers."""
    printed, _ = command("predict", RELEASE / "new-rows.csv", "--model", model)
    header, *lines = csv.reader(io.StringIO(printed))
    first = int(len(header) > 1)
    return [header, *([*line[:first], *map(float, line[first:])] for line in lines)]


def plain(value):
    """`value` as JSON would give it back."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value
