"""Every kernel compiles for real GPUs, and is fit to run on them."""

import re

import pytest

from hornbeam.backends.cuda import sources
from hornbeam.backends.cuda.sources import KERNELS, OPTIONS, layout, program_text

pytestmark = pytest.mark.cuda_emulated
PROGRAMS = sorted(path.stem for path in KERNELS.glob("*.cu"))
# The assembler is free to fuse a product and a sum that name no rounding.
FUSED_OR_FUSABLE = re.compile(r"\b(?:(?:fma|mad)\.\S*f(?:32|64)|(?:mul|add|sub)\.f(?:32|64))\b")


def compile_for(*arguments):
    from tests.backends.cuda import nvrtc

    return nvrtc.compile_for(*arguments)


@pytest.mark.parametrize(
    "architecture", ["sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120"]
)
@pytest.mark.parametrize("program", PROGRAMS)
def test_no_spills_no_fused_arithmetic_and_the_same_structs(program, architecture):
    text = program_text(program)
    shared = [name for name in sources._declarations() if f" {name} {{" in text]
    for name in set(shared) & set(re.findall(r'(?:struct|layout)\(\s*"(\w+)"', package_text())):
        text += f'\nstatic_assert(sizeof({name}) == {layout(name).itemsize}, "{name}");'
    ptx, log = compile_for(architecture, text, OPTIONS)
    frames = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores", log)
    assert len(frames) >= ptx.count(".entry") > 0
    assert set(frames) == {("0", "0")}
    assert not FUSED_OR_FUSABLE.findall(ptx)


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_oldest_gpu_that_this_cuda_serves(program):
    """`.ci/check-lowest` runs this with CUDA 12, where that is a V100."""
    from tests.backends.cuda import nvrtc

    ptx, _ = compile_for(nvrtc.oldest_architecture(), program_text(program), OPTIONS)
    assert ".entry" in ptx and not FUSED_OR_FUSABLE.findall(ptx)


def package_text():
    return "".join(path.read_text() for path in KERNELS.parent.glob("*.py"))


def test_the_check_sees_fused_arithmetic():
    text = 'extern "C" __global__ void k(double* x) { x[0] = x[1] * x[2] + x[3]; }'
    assert FUSED_OR_FUSABLE.search(compile_for("sm_90", text, ()).ptx)
