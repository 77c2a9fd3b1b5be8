"""What checkpoints cost a long job of quick rounds: `python -m benchmarks.checkpoints`."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import hornbeam as hb


def bytes_written() -> int:
    """By this process so far, as Linux counts them."""
    fields = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return int(fields["wchar"])


def measure(params: dict, data: hb.Dataset, rounds: int) -> tuple[float, float, int, hb.Booster]:
    start = time.perf_counter(), time.process_time(), bytes_written()
    booster = hb.train(params, data, rounds)
    wall, processor = time.perf_counter() - start[0], time.process_time() - start[1]
    return wall, processor, bytes_written() - start[2], booster


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=4000)
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--modes", nargs="+", default=["gbdt", "dart"])
    args = parser.parse_args()
    draw = np.random.default_rng(0)
    x = draw.normal(size=(args.rows, 10))
    data = hb.Dataset(x, x[:, 0] * x[:, 1] + draw.normal(size=args.rows), free_raw_data=False)
    for mode in args.modes:
        params = {"boosting": mode, "learning_rate": 0.01, "num_threads": 1, "verbosity": -1}
        plain, saving = [], []
        with tempfile.TemporaryDirectory() as folder:
            hb.train(params | {"checkpoint_dir": f"{folder}/warm"}, data, 20)
            for repeat in range(args.repeats):
                plain.append(measure(params, data, args.rounds)[:2])
                with_folder = params | {"checkpoint_dir": f"{folder}/{repeat}"}
                *times, written, booster = measure(with_folder, data, args.rounds)
                saving.append(times)
        (wall, processor), (wall_saving, processor_saving) = np.min([plain, saving], axis=1)
        print(
            f"{mode}: model {len(booster.model_to_string()) / 1e6:.1f} MB, "
            f"written {written / 1e6:.1f} MB; {wall:.2f} s, {wall_saving / wall - 1:+.1%} with "
            f"checkpoints; processor {processor:.2f} s, {processor_saving / processor - 1:+.1%}"
        )


if __name__ == "__main__":
    main()
