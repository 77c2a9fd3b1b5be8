"""Kernels that a wheel carries, compiled ahead of time for whole families of processors.

A pack is a folder of files like those of the cache. `make wheel` builds one for each of `LEVELS`.
"""

import functools
from pathlib import Path

PACKS = Path(__file__).with_name("packs")

_V3 = "cx16 sahf popcnt sse3 ssse3 sse4.1 sse4.2 avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave"
_V4 = f"{_V3} avx512f avx512bw avx512cd avx512dq avx512vl"
# By architecture, the best first: LLVM's name for a family, and the features that all of it has.
LEVELS: dict[str, dict[str, list[str]]] = {
    "x86_64": {"x86-64-v4": _V4.split(), "x86-64-v3": _V3.split()},
    "aarch64": {"generic": []},
    "arm64": {"generic": []},
}


def levels_for(triple: str, features: str) -> dict[str, str]:
    """The levels that a processor can run, the best first. Features are as LLVM writes them."""
    present = set(features.split(","))
    levels = LEVELS.get(triple.partition("-")[0], {})
    needs = {level: [f"+{name}" for name in names] for level, names in levels.items()}
    return {level: ",".join(needed) for level, needed in needs.items() if present >= {*needed}}


@functools.cache
def packs_for(triple: str, features: str) -> list[Path]:
    return [PACKS / level for level in levels_for(triple, features) if (PACKS / level).is_dir()]
