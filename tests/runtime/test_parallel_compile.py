import json
import os
import subprocess
import sys

from hornbeam.runtime.compile_plan import read_plan
from tools.record_compile_plan import train_demo

KERNELS = """
from hornbeam.runtime.kernel import kernel
@kernel
def first(x):
    return x + 1
@kernel
def longest(x):
    return x * 2
"""
SCRIPT = """
import pathlib, threading
from hornbeam.runtime import compile_plan
compile_plan.FILE = pathlib.Path("plan.jsonl")
from hornbeam.runtime import parallel_compile
setup = "import hornbeam.runtime.compile_plan as p; p.FILE = p.Path('plan.jsonl'); from"
parallel_compile._HELPER = parallel_compile._HELPER.replace("from", setup)
from toys import first, longest
first(1)
helpers = [thread for thread in threading.enumerate() if thread.name == "hornbeam-compile"]
for helper in helpers:
    helper.join()
print(longest(4), len(helpers), len(longest.stats.cache_misses))
"""


def test_a_helper_compiles_ahead_and_passes_over_what_is_out_of_date(tmp_path):
    plan = ["toys:first", 1, ["int64"]], ["toys:longest", 9, ["int64"]], ["toys:gone", 5, []]
    (tmp_path / "plan.jsonl").write_text("\n".join(map(json.dumps, plan)))
    (tmp_path / "toys.py").write_text(KERNELS)

    def run(cache, threads):
        settings = {"HORNBEAM_CACHE_DIR": cache, "OMP_NUM_THREADS": threads}
        command = [sys.executable, "-c", SCRIPT]
        return subprocess.check_output(command, cwd=tmp_path, env=os.environ | settings).split()

    assert run("cache", "2") == [b"8", b"1", b"0"]
    assert run("cache", "2") == [b"8", b"0", b"0"]
    assert run("another", "1") == [b"8", b"0", b"1"]


def test_the_plan_names_what_the_demo_runs(tmp_path):
    train_demo(tmp_path)
    for planned in sorted(read_plan(), key=lambda planned: planned.kilobytes)[-3:]:
        dispatcher, signature = planned.resolve()
        assert signature in dispatcher.overloads, f"{planned.name}: run `make compile-plan`"
