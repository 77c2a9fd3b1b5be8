"""What compiling costs: `python -m benchmarks.compiling start` and `... packs`.

`start` times the demo with an empty cache, on one core and on all, and with a full cache.
`packs` compares kernels compiled for a wheel's families of processors with those for this one.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

FLIGHTS = Path(__file__).parents[1] / "examples/flights.csv"


def demo_seconds(cache, **settings):
    command = ["-m", "hornbeam", "train", FLIGHTS, "--label", "delayed", "--model", "model.txt"]
    environment = os.environ | settings | {"HORNBEAM_CACHE_DIR": cache}
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, *command], cwd=cache, env=environment, check=True, capture_output=True
    )
    return time.perf_counter() - started


def start(runs):
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as every:
            alone, shared = demo_seconds(one, OMP_NUM_THREADS="1"), demo_seconds(every)
            warm = demo_seconds(every)
        print(f"cold on one core {alone:.1f} s, on all {shared:.1f} s; warm {warm:.2f} s")


def measure():
    """The least processor time of each job on one thread, and a digest of all that they gave."""
    import hornbeam as hb

    random = np.random.default_rng(0)
    x = random.normal(size=(200_000, 28))
    x[:, :4] = random.integers(0, 40, (len(x), 4))
    y = np.sin(x[:, 0]) + x[:, 4] * x[:, 5] + x[:, 6] + random.normal(size=len(x)) > 0
    params = {"objective": "binary", "num_threads": 1, "categorical_feature": [0, 1, 2, 3]}
    booster = hb.train(params, hb.Dataset(x, y), 100)
    wide = params | {"num_leaves": 255}
    jobs = {
        "train": lambda: hb.train(params, hb.Dataset(x, y), 40).predict(x[:99]),
        "train small": lambda: hb.train(wide, hb.Dataset(x[:10_000], y[:10_000]), 40).predict(
            x[:99]
        ),
        "predict": lambda: booster.predict(x, num_threads=1),
    }
    seconds, digest = {}, hashlib.sha256()
    for name, job in jobs.items():
        digest.update(job().tobytes())
        for _ in range(3):
            started = time.process_time()
            job()
            seconds[name] = min(seconds.get(name, np.inf), time.process_time() - started)
    print(json.dumps([seconds, digest.hexdigest()]))


def packs(runs):
    from llvmlite.binding import get_process_triple
    from numba.core.codegen import get_host_cpu_features

    from hornbeam.runtime.kernel_packs import levels_for

    targets = {"host": {}} | {
        level: {"NUMBA_CPU_NAME": level, "NUMBA_CPU_FEATURES": features}
        for level, features in levels_for(get_process_triple(), get_host_cpu_features()).items()
    }
    best, digests = {target: {} for target in targets}, set()
    for _ in range(runs):
        for target, settings in targets.items():
            command = [sys.executable, "-m", "benchmarks.compiling", "measure"]
            seconds, digest = json.loads(
                subprocess.check_output(command, env=os.environ | settings)
            )
            best[target] = {job: min(s, best[target].get(job, s)) for job, s in seconds.items()}
            digests.add(digest)
    for target, seconds in best.items():
        cells = (f"{job} {s:.3f} s ({s / best['host'][job]:.2f})" for job, s in seconds.items())
        print(f"{target:10}", *cells, sep="   ")
    print("The results are", "the same." if len(digests) == 1 else "DIFFERENT.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["start", "packs", "measure"])
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.what == "measure":
        measure()
    else:
        {"start": start, "packs": packs}[arguments.what](arguments.runs)
