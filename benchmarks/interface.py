"""The fixed costs of the Python interface, beside LightGBM's: `python -m benchmarks.interface`."""

import subprocess
import sys
import timeit
from collections.abc import Callable
from typing import Any

import lightgbm
import numpy as np

import hornbeam

PARAMS = {"objective": "binary", "verbose": -1, "num_threads": 2}
FRESH_PROCESS = """
import numpy, {0}
X = numpy.random.rand(1000, 4)
{0}.train({{"verbose": -1}}, {0}.Dataset(X, X[:, 0]), 5).predict(X)
"""


def fastest(work: Callable[[], object], calls: int) -> float:
    work()
    return min(timeit.repeat(work, number=calls, repeat=3)) / calls


def costs(library: Any) -> dict[str, float]:
    X = np.random.default_rng(0).normal(size=(32_000, 10))
    y, row = X[:, 0] * X[:, 1] + X[:, 2] > 0, X[:1]
    estimator = library.LGBMClassifier(verbose=-1, n_jobs=2).fit(X, y)
    booster = estimator.booster_
    program = [sys.executable, "-c", FRESH_PROCESS.format(library.__name__)]

    def train(rows: int, rounds: int) -> object:
        return library.train(PARAMS, library.Dataset(X[:rows], y[:rows]), rounds)

    return {
        "train, 32,000 rows, 100 rounds": fastest(lambda: train(32_000, 100), 1),
        "train, 200 rows, 1 round": fastest(lambda: train(200, 1), 10),
        "Booster.predict, one row": fastest(lambda: booster.predict(row), 1000),
        "predict_proba, one row": fastest(lambda: estimator.predict_proba(row), 200),
        "new process: import, train, predict": fastest(lambda: subprocess.check_call(program), 1),
    }


def main() -> None:
    ours, theirs = costs(hornbeam), costs(lightgbm)
    print(f"{'work':40}{'Hornbeam ms':>14}{'LightGBM ms':>14}{'ratio':>8}")
    for work, seconds in ours.items():
        print(
            f"{work:40}{seconds * 1e3:14.4f}{theirs[work] * 1e3:14.4f}{theirs[work] / seconds:8.2f}"
        )


if __name__ == "__main__":
    main()
