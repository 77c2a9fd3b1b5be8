"""Compiling CUDA programs into libraries for the emulator, cached by content."""

import ctypes
import functools
import hashlib
import os
import re
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
CACHE = HERE.parents[3] / "build" / "cuda-emulator"
# `make test-cuda-emulated` preloads AddressSanitizer, and then the kernels are built to use it.
SANITIZED = hasattr(ctypes.CDLL(None), "__asan_init")

_FLAGS = ["-std=c++17", "-O2", "-g1", "-fPIC", "-shared", "-ffp-contract=off", "-fno-gnu-unique"]
_FLAGS += ["-fno-strict-aliasing", "-fcf-protection=none", "-U_FORTIFY_SOURCE", f"-I{HERE}"]
# The sanitizer cannot follow the fibres' stacks. A misaligned load is a fault on a GPU too.
_CHECKS = ["-fsanitize=address,alignment,bounds", "--param=asan-stack=0"]
_CHECKS += ["-fno-sanitize-recover=all"]


def _gxx(text, *options):
    command = ["g++", *options, "-xc++", "-"]
    done = subprocess.run(command, input=text, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def _library(text, options, finish=str):
    key = "\n".join([text, (HERE / "cuda.h").read_text(), Path(__file__).read_text(), *options])
    path = CACHE / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.so"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        scratch = path.with_suffix(f".{os.getpid()}")
        _gxx(finish(text), *options, "-o", str(scratch))
        scratch.replace(path)
    return path


@functools.cache
def runtime():
    path = _library((HERE / "runtime.cpp").read_text(), _FLAGS)
    library = ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)
    library.launch.restype = ctypes.c_char_p
    return library


def _with_entries(text):
    """Give each kernel NAME an `entry_NAME`."""
    kernels = re.findall(r"__launch_bounds__\((\w+).*?\)\s+void\s+(\w+)\(", _gxx(text, "-E"))
    entries = [
        f'extern "C" const emulator::Entry entry_{name} = emulator::entry<{name}>({threads});'
        for threads, name in kernels
    ]
    return "\n".join(['#include "cuda.h"', "#define __launch_bounds__(...)", text, *entries])


@functools.cache
def program(text):
    runtime()
    return ctypes.CDLL(str(_library(text, _FLAGS + _CHECKS * SANITIZED, _with_entries)))
