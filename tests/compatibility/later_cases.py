"""Sections and pickles that `cases.RELEASE` has no example of, and what is asked of each.

`python -m tests.compatibility.later_cases` writes those that are missing, and never another.
"""

import json
import lzma
import pickle
from pathlib import Path

import numpy as np
from scipy import sparse

import hornbeam as hb
from tests.compatibility import cases
from tests.compatibility.cases import MIXED, NUMBERS, SMALL, label, new_rows, rows

FOLDER = Path(__file__).parent / "later"
DERIVED = {"target_statistics": True, "feature_crosses": 2}
DART = {**SMALL, "boosting": "dart", "drop_rate": 0.5, "skip_drop": 0}
RANKING = {**SMALL, "objective": "lambdarank"}
COUNTED_COLUMNS = 2**14 + 1


def trained(y, **params):
    return hb.train({**SMALL, **params}, hb.Dataset(rows(NUMBERS), y), 3)


def time_and_event():
    return np.column_stack([label("grade"), label("size") < 1])


def with_positions():
    return cases.dataset(NUMBERS, "grade", group=cases.QUERIES, position=np.arange(120) % 4)


def widened(numbers):
    empty = sparse.csr_array((len(numbers), COUNTED_COLUMNS - numbers.shape[1]))
    return sparse.hstack([empty, sparse.csr_array(numbers)], format="csr")


def ask_model(model, columns=NUMBERS):
    return {"predict": model.predict(new_rows(columns)), "outputs": model.output_names}


def ask_survival(booster):
    return {
        **ask_model(booster.model),
        "survival": booster.predict_survival(new_rows(NUMBERS), [0.5, 1, 2.5]),
    }


def ask_continued(booster, params, data):
    return hb.train(params, data, 2, init_model=booster).predict(new_rows(NUMBERS))


def ask_derived(model):
    features = np.nan_to_num(model.transform(new_rows(MIXED)), nan=-1)
    return {**ask_model(model, MIXED), "features": features}


def ask_fitted(model):
    X = new_rows(MIXED)
    return {"predict": model.predict(X), "interval": model.predict_interval(X, 0.8)}


def auto_regressor():
    model = hb.AutoRegressor(effort="fast", n_jobs=1, num_iterations=3)
    return model.fit(rows(MIXED), label("amount"))


# The name of a model file: what trains the Booster, and what asks it.
MODELS = {
    "cox.txt": (lambda: trained(time_and_event(), objective="cox"), ask_survival),
    "aft.txt": (
        lambda: trained(time_and_event(), objective="aft", aft_distribution="logistic"),
        ask_survival,
    ),
    "normal.txt": (
        lambda: trained(label("amount"), objective="normal"),
        lambda booster: ask_model(booster.model),
    ),
    "shared-targets.txt": (
        lambda: trained(rows(["sold", "size"]) > 0, objective="binary", tree_output="shared"),
        lambda booster: [ask_model(booster.model), booster.predict(new_rows(NUMBERS))],
    ),
    "dart.txt": (
        lambda: hb.train(DART, cases.dataset(NUMBERS), 4),
        lambda booster: ask_continued(booster, DART, cases.dataset(NUMBERS)),
    ),
    "position-biases.txt": (
        lambda: hb.train(RANKING, with_positions(), 3),
        lambda booster: ask_continued(booster, RANKING, with_positions()),
    ),
    "counted-columns.txt.xz": (
        lambda: hb.train(SMALL, hb.Dataset(widened(rows(NUMBERS)), label("amount")), 3),
        lambda booster: booster.predict(widened(new_rows(NUMBERS))),
    ),
}

PICKLES = {
    "model.pickle": (lambda: cases.booster(MIXED, "animal", **DERIVED).model, ask_derived),
    "booster.pickle": (
        lambda: cases.booster(MIXED, **DERIVED),
        lambda booster: cases.ask_booster(booster, MIXED),
    ),
    "dataset.pickle": (
        lambda: cases.dataset(MIXED, weight=label("grade"), params=DERIVED).construct(),
        lambda data: cases.ask_dataset(data, MIXED),
    ),
    "classifier.pickle": (
        lambda: cases.fitted("HornbeamClassifier", MIXED, "animal"),
        lambda model: cases.ask_estimator(model, MIXED),
    ),
    "auto-regressor.pickle": (auto_regressor, ask_fitted),
    "distributed-word2vec.pickle": (
        lambda: hb.embedding.DistributedWord2Vec(servers=0, **cases.WORD2VEC),
        cases.ask_job,
    ),
}
CASES = MODELS | PICKLES


def answers_of(name):
    content = (FOLDER / name).read_bytes()
    if name.endswith(".xz"):
        content = lzma.decompress(content)
    loaded = pickle.loads(content) if name in PICKLES else hb.Booster(model_str=content.decode())
    return cases.plain(CASES[name][1](loaded))


def main():
    path = FOLDER / "answers.json"
    answers = json.loads(path.read_text())
    for name in [name for name in CASES if name not in answers]:
        made = CASES[name][0]()
        content = pickle.dumps(made) if name in PICKLES else made.model_to_string().encode()
        (FOLDER / name).write_bytes(lzma.compress(content) if name.endswith(".xz") else content)
        answers[name] = answers_of(name)
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(each)}" for name, each in answers.items())
    path.write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
