"""Record which kernels the demo compiles, in `runtime/compile_plan.jsonl`: `make compile-plan`."""

import json
import os
import tempfile
import time
from pathlib import Path

from numba.core import event

from hornbeam import cli
from hornbeam.runtime import compile_plan, parallel_compile
from hornbeam.runtime.kernel_cache import KernelCache

DEMO = Path(__file__).parents[1] / "examples/flights.csv"


def train_demo(folder):
    assert cli.main(["train", str(DEMO), "--label", "delayed", "--model", f"{folder}/m.txt"]) == 0


class Recorder(event.Listener):
    def __init__(self):
        self.plan, self._starts = {}, []

    def on_start(self, compiled):
        self._starts.append(time.process_time())

    def on_end(self, compiled):
        seconds = round(time.process_time() - self._starts.pop(), 1)
        dispatcher = compiled.data["dispatcher"]
        name = f"{dispatcher.py_func.__module__}:{dispatcher.py_func.__qualname__}"
        # A closure cannot be found by its name.
        if isinstance(dispatcher._cache, KernelCache) and "<locals>" not in name:
            arguments = [*map(compile_plan.encode, compiled.data["args"])]
            self.plan.setdefault(name, compile_plan.PlannedKernel(name, seconds, arguments))


def main():
    parallel_compile.forgo_helpers()
    recorder = Recorder()
    with tempfile.TemporaryDirectory() as folder, event.install_listener("numba:compile", recorder):
        os.environ["HORNBEAM_CACHE_DIR"] = folder
        train_demo(folder)
    compile_plan.FILE.write_text("".join(f"{json.dumps(p)}\n" for p in recorder.plan.values()))


if __name__ == "__main__":
    main()
