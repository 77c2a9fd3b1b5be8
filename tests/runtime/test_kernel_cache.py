import os
import subprocess
import sys

import pytest
from llvmlite.binding import get_process_triple
from numba.core.codegen import get_host_cpu_features

from hornbeam.runtime.kernel_packs import LEVELS, levels_for

CALLEE = """
from hornbeam.runtime.kernel import inline
STEP = {step}
@inline
def scale(x):
    return x * {factor}
"""
CALLER = """
import numpy as np
from callee import STEP, scale
from hornbeam.runtime.kernel import kernel
@kernel
def pick(values, i):
    return scale(values[i]) + STEP
print(pick(np.arange(4)[:3], 3))
"""


def start(folder, **environment):
    settings = {"HORNBEAM_CACHE_DIR": str(folder / "cache"), "HORNBEAM_CHECKED": "0"}
    return subprocess.Popen(
        [sys.executable, "-B", str(folder / "caller.py")],
        env=os.environ | settings | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def run(folder, **environment):
    out, err = start(folder, **environment).communicate()
    return out.strip(), err


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "callee.py").write_text(CALLEE.format(factor=2, step=0))
    (tmp_path / "caller.py").write_text(CALLER)
    return tmp_path


def test_only_the_first_run_compiles_and_it_says_so(folder):
    assert "Compiling" in run(folder)[1]
    assert run(folder) == ("6", "")


@pytest.mark.parametrize(("factor", "step", "expected"), [(5, 0, "15"), (2, 1, "7")])
def test_an_edit_in_another_file_is_noticed(folder, factor, step, expected):
    run(folder)
    (folder / "callee.py").write_text(CALLEE.format(factor=factor, step=step))
    assert run(folder)[0] == expected


def test_an_edit_between_import_and_first_call_leaves_no_stale_code(folder):
    edit = f"""
import pathlib
pathlib.Path(__file__).with_name("callee.py").write_text({CALLEE.format(factor=5, step=0)!r})
print("""
    (folder / "caller.py").write_text(CALLER.replace("\nprint(", edit))
    assert [run(folder)[0], run(folder)[0]] == ["6", "15"]


def test_checked_mode_does_not_load_unchecked_code(folder):
    run(folder)
    assert "IndexError" in run(folder, HORNBEAM_CHECKED="1")[1]


def test_processes_that_start_cold_together_compile_a_kernel_once(folder):
    (folder / "caller.py").write_text(CALLER + "print(len(pick.stats.cache_misses))")
    processes = [start(folder) for _ in range(3)]
    outputs = sorted(process.communicate()[0].split() for process in processes)
    assert outputs == [["6", "0"], ["6", "0"], ["6", "1"]]
    assert [path.name[:4] for path in folder.glob("cache/kernels/*/*")] == ["pick"]


def zero_a_block(data):
    start = data.index(b"\x7fELF") + 64 if b"\x7fELF" in data else 200
    return data[:start] + bytes(512) + data[start + 512 :]


@pytest.mark.parametrize("damage", [lambda data: data[:100], zero_a_block])
def test_a_damaged_file_is_compiled_again_and_replaced(folder, damage):
    run(folder)
    (path,) = folder.glob("cache/kernels/*/pick-*")
    path.write_bytes(damage(path.read_bytes()))
    out, err = run(folder)
    assert out == "6" and "Compiling" in err
    assert run(folder) == ("6", "")


def test_a_comment_or_another_place_compiles_nothing(folder, tmp_path_factory):
    run(folder)
    moved = tmp_path_factory.mktemp("moved")
    (moved / "callee.py").write_text("# A remark.\n" + CALLEE.format(factor=2, step=0))
    (moved / "caller.py").write_text(CALLER)
    assert run(moved, HORNBEAM_CACHE_DIR=str(folder / "cache")) == ("6", "")


def test_a_folder_that_cannot_be_made_is_named(folder):
    out, err = run(folder, HORNBEAM_CACHE_DIR=str(folder / "caller.py"))
    assert out == "6" and "caller.py/kernels cannot be made" in err and "later runs" not in err


def test_a_folder_that_others_can_write_is_not_used(folder):
    (folder / "cache/kernels").mkdir(parents=True)
    (folder / "cache/kernels").chmod(0o777)
    out, err = run(folder)
    assert out == "6" and f"other users can write to {folder}" in err
    assert not list((folder / "cache/kernels").iterdir())


def test_a_read_only_cache_serves_and_says_what_it_cannot_keep(folder):
    run(folder)
    assert all(path.stat().st_mode & 0o004 for path in folder.glob("cache/kernels/**/*"))
    assert (folder / "cache/kernels").stat().st_mode & 0o005 == 0o005
    # Root may write anywhere, so the system's answer is given for it.
    read_only = "import os; os.access = lambda path, mode: not mode & os.W_OK"
    (folder / "caller.py").write_text(read_only + CALLER)
    assert run(folder) == ("6", "")
    (folder / "callee.py").write_text(CALLEE.format(factor=5, step=0))
    out, err = run(folder)
    assert out == "15" and f"{folder}/cache/kernels is read-only" in err


def test_a_pack_serves_the_processors_that_have_its_features(folder):
    levels = levels_for(get_process_triple(), get_host_cpu_features())
    level, features = [*levels.items()][-1] if levels else pytest.skip("no pack fits")
    run(folder, NUMBA_CPU_NAME=level, NUMBA_CPU_FEATURES=features)
    (folder / "packs").mkdir()
    next(folder.glob("cache/kernels/*")).rename(folder / "packs" / level)
    with_packs = f"""
import pathlib, hornbeam.runtime.kernel_packs as packs
packs.PACKS = pathlib.Path({str(folder / "packs")!r})"""
    (folder / "caller.py").write_text(with_packs + CALLER)
    assert run(folder) == ("6", "")
    if features:
        assert "Compiling" in run(folder, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")[1]


def test_a_level_needs_every_one_of_its_features():
    v4 = ",".join(f"+{name}" for name in LEVELS["x86_64"]["x86-64-v4"])
    assert [*levels_for("x86_64-unknown-linux-gnu", v4)] == ["x86-64-v4", "x86-64-v3"]
    assert [*levels_for("x86_64-pc-windows-msvc", v4.replace("+avx512vl", "-avx512vl"))] == [
        "x86-64-v3"
    ]
    assert not levels_for("x86_64-unknown-linux-gnu", v4.replace("+fma,", ""))


FORK = """
import os, signal, threading, time
from hornbeam.runtime import kernel_cache
from hornbeam.runtime.kernel import kernel
loading, read = threading.Event(), kernel_cache._read
def slowly(path):
    loading.set()
    time.sleep(0.3)
    return read(path)
kernel_cache._read = slowly
@kernel
def double(x):
    return 2 * x
threading.Thread(target=double, args=(1,)).start()
loading.wait()
if os.fork() == 0:
    signal.alarm(60)
    os._exit(int(double(3.5)))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def test_a_child_forked_while_a_thread_loads_a_kernel_can_load_its_own(folder):
    (folder / "caller.py").write_text(FORK)
    assert run(folder)[0] == "7"
