"""Build into `dist/` a wheel that carries compiled kernels: `make wheel`.

Each pack is what `hornbeam warm-up` leaves in an empty cache when Numba is told to compile for a
family of processors. The kernels run while they are collected, so this machine must be of it.
"""

import os
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import llvmlite.binding
from numba.core.codegen import get_host_cpu_features

from hornbeam.runtime.kernel_packs import LEVELS, levels_for

ROOT = Path(__file__).parents[1]


def compile_pack(level, features, pack):
    print(f"Compiling the kernels for {level}.", flush=True)
    with tempfile.TemporaryDirectory(dir=pack.parent) as cache:
        settings = {"NUMBA_CPU_NAME": level, "NUMBA_CPU_FEATURES": features}
        settings |= {"HORNBEAM_CACHE_DIR": cache, "HORNBEAM_CHECKED": "0"}
        warm_up = [sys.executable, "-m", "hornbeam", "warm-up"]
        subprocess.run(warm_up, env=os.environ | settings, check=True)
        [compiled] = Path(cache, "kernels").iterdir()
        compiled.rename(pack)


def main():
    triple = llvmlite.binding.get_process_triple()
    levels = levels_for(triple, get_host_cpu_features())
    if not levels:
        sys.exit(f"No pack is defined that this processor ({triple}) can run; use `pip wheel .`.")
    for level in LEVELS[triple.partition("-")[0]].keys() - levels.keys():
        print(f"Leaving out {level}, which this processor cannot run.")
    with tempfile.TemporaryDirectory() as packs:
        for level, features in levels.items():
            compile_pack(level, features, Path(packs, level))
        pins = " ".join(f"{name}=={version(name)}" for name in ("numba", "llvmlite"))
        subprocess.run(
            [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", ROOT / "dist", ROOT],
            env=os.environ | {"HORNBEAM_PACKS": packs, "HORNBEAM_PINS": pins},
            check=True,
        )
    print(f"Built {max((ROOT / 'dist').glob('*.whl'), key=os.path.getmtime)}.")


if __name__ == "__main__":
    main()
