"""Compiling for a GPU without having one."""

import functools
from typing import NamedTuple

from cuda.bindings import nvrtc


class Compiled(NamedTuple):
    ptx: str
    log: str


def _checked(result):
    assert result[0] == nvrtc.nvrtcResult.NVRTC_SUCCESS, result[0]
    return result[-1]


def _text(program, get_size, get):
    text = b" " * _checked(get_size(program))
    _checked(get(program, text))
    return text.rstrip(b"\0").decode()


def version():
    return tuple(nvrtc.nvrtcVersion()[1:])


def oldest_architecture():
    """The first that both Hornbeam and this NVRTC support."""
    return f"sm_{min(n for n in _checked(nvrtc.nvrtcGetSupportedArchs()) if n >= 70)}"


@functools.cache
def compile_for(architecture, text, options):
    program = _checked(nvrtc.nvrtcCreateProgram(text.encode(), b"program.cu", 0, [], []))
    # CuPy adds the first two. Without the last, a cached result comes with no report.
    options += ("-ftz=true", "--device-as-default-execution-space", f"-arch={architecture}")
    options += ("--ptxas-options=-v",) + ("--no-cache",) * (version() >= (12, 9))
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
    log = _text(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log
    ptx = _text(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
    _checked(nvrtc.nvrtcDestroyProgram(program))
    return Compiled(ptx, log)
