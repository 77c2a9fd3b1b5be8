"""A user's first hour, as checks that need no pytest: `python -m tests.platforms.tour`.

It runs wherever Hornbeam is tried: on other systems, old versions, a wheel and a warmed cache.
"""

import contextlib
import csv
import io
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
import pyarrow.csv

import hornbeam as hb
from hornbeam import cli, launch
from tests import digests

FLIGHTS = Path(__file__).parents[2] / "examples/flights.csv"


def command(*arguments):
    assert cli.main([*map(str, arguments)]) == 0, arguments


def rows_of(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return [*csv.DictReader(file)]


def agreement(predictions, data, label):
    pairs = zip(rows_of(predictions), rows_of(data), strict=True)
    return np.mean([answer["prediction"] == row[label] for answer, row in pairs])


def the_command_line(folder):
    model, predictions = folder / "model.txt", folder / "predictions.csv"
    command("inspect", FLIGHTS)
    command("train", FLIGHTS, "--label", "delayed", "--model", model, "num_iterations=30")
    command("predict", FLIGHTS, "--model", model, "--output", predictions)
    assert agreement(predictions, FLIGHTS, "delayed") > 0.77


def fitting(folder):
    table = pyarrow.csv.read_csv(FLIGHTS).take(np.arange(0, 15_000, 7))
    hb.fit(table[::2], "delayed", time=False).save(folder / "fitted.txt")
    model, unseen = hb.load(folder / "fitted.txt"), table[1::2]
    chance, is_late = model.predict_proba(unseen)[:, 1], np.array(unseen["delayed"]) == "yes"
    assert chance[is_late].mean() > chance[~is_late].mean() + 0.03
    command("evaluate", FLIGHTS, "--model", folder / "fitted.txt")
    model.report(folder / "report.html", unseen)
    assert "sched_dep_time" in (folder / "report.html").read_text(encoding="utf-8")


def free_text(folder):
    data, model, predictions = folder / "café.csv", folder / "text.txt", folder / "liked.csv"
    random, moods = np.random.default_rng(1), {"no": ["dull", "slow"], "yes": ["fine", "très bon"]}
    lines = [
        f"{' '.join(random.choice(['a', 'very', 'box', '12'], 5))} {random.choice(moods[m])},{m}\n"
        for m in random.choice([*moods], 500)
    ]
    data.write_text("".join(["review,liked\n", *lines]), encoding="utf-8")
    command("train", data, "--label", "liked", "--text", "review", "--model", model)
    command("predict", data, "--model", model, "--output", predictions)
    assert agreement(predictions, data, "liked") > 0.95


def python(folder):
    table = pyarrow.csv.read_csv(FLIGHTS)
    x, y = table.drop_columns("delayed"), np.array(table["delayed"]) == "yes"
    params = {"objective": "binary", "metric": "auc", "num_leaves": 63, "verbosity": -1}

    def train(comm=None, rows=slice(2000, None), **more):
        data = hb.Dataset(x[rows], y[rows])
        valid = [] if comm else [hb.Dataset(x[:2000], y[:2000])]
        return hb.train(params | more, data, 8, valid, comm=comm)

    booster = train(num_threads=1)
    scores = booster.predict(x, raw_score=True)
    others = [train(num_threads=3, checkpoint_dir=str(folder / "saved")) for _ in range(2)]
    others += launch.run_threads(train, shards=[slice(2000, 9000), slice(9000, None)])
    booster.save_model(folder / "booster.txt")
    for other in (*others, hb.Booster(model_file=folder / "booster.txt")):
        assert np.array_equal(other.predict(x, raw_score=True), scores)
    assert np.allclose(booster.predict(x[:50], pred_contrib=True).sum(axis=1), scores[:50])
    assert booster.model.predict(x[:1].to_pylist()[0]) == booster.model.predict(x[:1])


def explanations(folder):
    """Predictions and SHAP values have the same bits everywhere."""
    x, signal = digests.table()
    data = hb.Dataset(x, signal > 1, categorical_feature=[3, 4])
    booster = hb.train(digests.SMALL | {"objective": "binary", "num_leaves": 63}, data, 6)
    answers = booster.predict(x), booster.predict(x, pred_contrib=True)
    checksums = [zlib.crc32(answer.tobytes()) for answer in answers]
    assert checksums == [3940679734, 758768119], checksums


def saving_over_an_open_file(folder):
    path, x = folder / "served.txt", np.random.default_rng(2).normal(size=(300, 4))
    booster = hb.train({"verbosity": -1}, hb.Dataset(x, x[:, 0]), 3)
    path.write_text("old")
    with path.open() as reader:
        try:
            booster.save_model(path)
        except OSError as error:
            assert sys.platform == "win32"
            [path] = folder.glob("served.new-*.txt")
            assert path.name in str(error)
        assert reader.read() == "old"
    assert np.array_equal(hb.Booster(model_file=path).predict(x), booster.predict(x))


def workers_on_windows(folder):
    if sys.platform == "win32":
        arguments = ["train", FLIGHTS, "--label", "delayed", "--model", folder / "no.txt"]
        with contextlib.redirect_stderr(io.StringIO()) as said:
            assert cli.main([*map(str, arguments), "--worker-num", "2"]) == 1
        assert "do not run on Windows" in said.getvalue()


STOPS = [
    the_command_line,
    fitting,
    free_text,
    python,
    explanations,
    saving_over_an_open_file,
    workers_on_windows,
]


def main():
    with tempfile.TemporaryDirectory() as folder:
        for stop in STOPS:
            stop(Path(folder))
    print("The tour went well.")


if __name__ == "__main__":
    main()
