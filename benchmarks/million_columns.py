"""A million sparse columns beside LightGBM: 20,000 rows of 50 ones, and 100 rounds.

    python -m benchmarks.million_columns [--threads N]

The k-th column is drawn in proportion to 1 / k, as words are. Each library runs once, Dataset
included, and its log loss is taken on 5,000 further rows.
"""

import argparse
import time

import lightgbm
import numpy as np
import scipy.sparse
from sklearn.metrics import log_loss

import hornbeam

ROWS, TEST_ROWS, COLUMNS, PER_ROW, INFORMATIVE = 20_000, 5000, 1_000_000, 50, 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    params = {"objective": "binary", "verbosity": -1, "num_threads": parser.parse_args().threads}
    random, count = np.random.default_rng(0), ROWS + TEST_ROWS
    columns = (COLUMNS ** random.random(count * PER_ROW)).astype(np.int64) - 1
    places = np.arange(count).repeat(PER_ROW), columns
    x = scipy.sparse.csr_matrix((np.ones(count * PER_ROW), places), (count, COLUMNS)).sign()
    signal = x[:, :INFORMATIVE] @ random.normal(size=INFORMATIVE) + random.normal(size=count)
    y = signal > np.median(signal)

    print("| library | seconds | processor seconds | model file, MB | log loss |")
    print("|---|--:|--:|--:|--:|")
    for library in (hornbeam, lightgbm):
        library.train(params, library.Dataset(x[:1000, :5000], y[:1000]), 2)
        wall, processor = time.perf_counter(), time.process_time()
        booster = library.train(params, library.Dataset(x[:ROWS], y[:ROWS]), 100)
        wall, processor = time.perf_counter() - wall, time.process_time() - processor
        size = len(booster.model_to_string()) / 1e6
        loss = log_loss(y[ROWS:], booster.predict(x[ROWS:]))
        print(f"| {library.__name__} | {wall:.2f} | {processor:.2f} | {size:.1f} | {loss:.4f} |")


if __name__ == "__main__":
    main()
