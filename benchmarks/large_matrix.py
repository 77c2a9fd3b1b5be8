"""Train on a matrix of more than 2^31 cells, and check the model on every row.

    python -m benchmarks.large_matrix

The label depends on the last two columns alone, and the last rows follow a rule of their own. Those
cells lie past 2^31 whether a table is stored by row or by column, so an offset that wrapped would
change the model. It needs about 8 GB of memory.
"""

import argparse
import resource
import time

import numpy as np

import hornbeam as hb

COLUMNS = 1024
LAST_ROWS = 1000
# Enough distinct values that no two columns share a byte.
VALUES = 100


def make_table(num_rows: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    matrix = np.empty((num_rows, COLUMNS), np.int8)
    for start in range(0, num_rows, 1 << 16):
        block = matrix[start : start + (1 << 16)]
        block[:] = random.integers(0, VALUES, block.shape, np.int8)
    matrix[-LAST_ROWS:, -2:] = VALUES - 1, VALUES
    label = 2.0 * (matrix[:, -1] >= 50) + (matrix[:, -2] >= 30)
    label[-LAST_ROWS:] = 8.0
    return matrix, label


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=2_300_000)
    matrix, label = make_table(parser.parse_args().rows)
    print(
        f"{len(matrix):,} x {COLUMNS:,} = {matrix.size:,} cells ({matrix.size / 2**31:.2f} x 2^31)"
    )

    params = {"num_leaves": 5, "learning_rate": 1.0, "min_data_in_bin": 1, "verbosity": -1}
    started = time.process_time()
    model = hb.train(params, hb.Dataset(matrix, label), num_boost_round=1)
    seconds = time.process_time() - started
    errors = np.abs(model.predict(matrix) - label)
    used = np.flatnonzero(model.feature_importance()).tolist()
    leaves = model.trees_to_dataframe().query("split_feature.isna()")
    counts, expected = sorted(leaves["count"]), sorted(np.unique(label, return_counts=True)[1])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024

    print(f"binned and trained in {seconds:.0f} s of processor time; peak {peak / 1e9:.1f} GB")
    print(f"columns split on: {used}; rows in each leaf: {counts}")
    print(f"greatest error: {errors.max():.1e}; in the last rows {errors[-LAST_ROWS:].max():.1e}")
    if used != [COLUMNS - 2, COLUMNS - 1] or counts != expected or errors.max() > 1e-6:
        raise SystemExit("The model is wrong.")


if __name__ == "__main__":
    main()
