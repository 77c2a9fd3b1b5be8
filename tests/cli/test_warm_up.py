import subprocess
import sys

# The cache is full, so a kernel that the warm-up leaves out would be loaded and not compiled. In
# one process, though, it would be asked of the cache for the first time.
LATER_REQUESTS = """
import os
os.environ["OMP_NUM_THREADS"] = "1"
from hornbeam.cli import main
from hornbeam.runtime.kernel_cache import KernelCache
from tests.platforms import tour

assert main(["warm-up"]) == 0
load, missed = KernelCache.load_overload, []
def noted(cache, signature, context):
    missed.append(f"{cache._dispatcher.py_func.__qualname__}{signature}"[:300])
    return load(cache, signature, context)
KernelCache.load_overload = noted
tour.main()
assert not missed, "Add to sample_jobs: " + "\\n".join(missed)
"""


def test_a_first_hour_needs_no_kernel_that_the_warm_up_leaves_out(pytestconfig):
    command = [sys.executable, "-c", LATER_REQUESTS]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-5000:]
    assert "compiled and cached" in done.stdout


def test_it_fails_where_nothing_can_be_kept(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("HORNBEAM_CACHE_DIR", str(tmp_path / "file"))
    code = """
from hornbeam.cli import main, warm_up
from hornbeam.runtime.kernel import kernel
warm_up.sample_jobs = lambda: [kernel(lambda: 1)]
exit(main(["warm-up"]))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 1 and f"{tmp_path}/file/kernels cannot be made" in done.stderr
