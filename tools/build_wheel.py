"""Build into `dist/` a wheel that carries compiled kernels: `make wheel`.

The warm-up's jobs run on kernels compiled for the oldest family of processors, which gives the
first pack. The same kernels are then compiled for each newer family, and not run, so this machine
need not be of it.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from importlib.metadata import version
from pathlib import Path
from unittest import mock

import llvmlite.binding
from numba.core.codegen import get_host_cpu_features

from hornbeam import launch
from hornbeam.cli.sample_jobs import sample_jobs
from hornbeam.runtime import log, parallel_compile
from hornbeam.runtime.kernel_packs import LEVELS, levels_for
from hornbeam.runtime.pool import thread_count
from tools import kernel_lists

ROOT = Path(__file__).parents[1]


def run_jobs(comm):
    parallel_compile.forgo_helpers()
    with warnings.catch_warnings(action="ignore"), log.silenced():
        return kernel_lists.dumps(kernel_lists.kernels_used(sample_jobs()[comm.rank :: comm.size]))


def compile_listed(lists, comm):
    parallel_compile.forgo_helpers()
    with log.silenced():
        for dispatcher, signature in pickle.loads(lists[comm.rank]):
            dispatcher.compile(signature)


def compile_pack(pack, features, work):
    """Run `work` in processes that compile for the pack's family, and keep what they compile."""
    print(f"Compiling the kernels for {pack.name}.", flush=True)
    with tempfile.TemporaryDirectory(dir=pack.parent) as cache:
        target = {"NUMBA_CPU_NAME": pack.name, "HORNBEAM_CHECKED": "0", "HORNBEAM_CACHE_DIR": cache}
        target["NUMBA_CPU_FEATURES"] = ",".join(f"+{name}" for name in features)
        with mock.patch.dict(os.environ, target):
            results = launch.run(work, min(thread_count(), 4))
        [compiled] = Path(cache, "kernels").iterdir()
        compiled.rename(pack)
    return results


def main():
    triple = llvmlite.binding.get_process_triple()
    if sys.platform == "win32" or not levels_for(triple, get_host_cpu_features()):
        sys.exit(f"No pack can be built on this machine ({triple}). Use `pip wheel .`.")
    *newer, (oldest, features) = LEVELS[triple.partition("-")[0]].items()
    with tempfile.TemporaryDirectory() as packs:
        lists = compile_pack(Path(packs, oldest), features, run_jobs)
        for level, features in newer:
            compile_pack(Path(packs, level), features, partial(compile_listed, lists))
        pins = " ".join(f"{name}=={version(name)}" for name in ("numba", "llvmlite"))
        subprocess.run(
            [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", ROOT / "dist", ROOT],
            env=os.environ | {"HORNBEAM_PACKS": packs, "HORNBEAM_PINS": pins},
            check=True,
        )
    print(f"Built {max((ROOT / 'dist').glob('*.whl'), key=os.path.getmtime)}.")


if __name__ == "__main__":
    main()
