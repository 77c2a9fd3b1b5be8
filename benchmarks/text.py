"""Text columns beside LightGBM on TF-IDF: `python -m benchmarks.text --data FOLDER`.

Both train with the same parameters on three quarters of the shuffled rows. The table gives the log
loss on the other quarter, after the last round and after the best one. LightGBM's features come
from scikit-learn's `TfidfVectorizer` with its defaults; both times include making the features.
"""

import argparse
import time
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

import hornbeam

TABLES = ("sms_spam", "banking77")


def losses(library, params, rounds, train, test, **options):
    record = {}
    rows = library.Dataset(*train, **options)
    callbacks = [library.record_evaluation(record)]
    library.train(params, rows, rounds, [rows.create_valid(*test)], callbacks=callbacks)
    (curve,) = record["valid_0"].values()
    return curve


def with_hornbeam(params, rounds, train, test):
    return losses(hornbeam, params, rounds, train, test, text_feature=["text"])


def with_lightgbm(params, rounds, train, test):
    vectoriser = TfidfVectorizer().fit(train[0]["text"])
    parts = [(vectoriser.transform(frame["text"]), label) for frame, label in (train, test)]
    return losses(lightgbm, params, rounds, *parts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds tables/")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--splits", type=int, default=1, help="shuffles to run")
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--set", nargs="+", default=[], metavar="key=value", help="for both")
    args = parser.parse_args()
    for name in args.tables:
        table = pd.read_parquet(args.data / "tables" / f"{name}.parquet")
        label, classes = pd.factorize(table.pop("target"), sort=True)
        params = {"objective": "binary", "verbosity": -1}
        if len(classes) > 2:
            params |= {"objective": "multiclass", "num_class": len(classes)}
        params |= dict(setting.split("=") for setting in args.set)
        for seed in range(args.splits):
            order = np.random.default_rng(seed).permutation(len(table))
            parts = [(table.iloc[at], label[at]) for at in np.split(order, [len(order) * 3 // 4])]
            for library, run in (("LightGBM", with_lightgbm), ("Hornbeam", with_hornbeam)):
                started = time.perf_counter()
                curve = run(params, args.rounds, *parts)
                print(
                    f"{name:10} split {seed}  {library}  last {curve[-1]:.4f}  "
                    f"best {min(curve):.4f}  {time.perf_counter() - started:5.1f} s",
                    flush=True,
                )


if __name__ == "__main__":
    main()
