"""Record which kernels the demo uses, in `runtime/compile_plan.jsonl`: `make compile-plan`."""

import json
import tempfile
from pathlib import Path

from hornbeam import cli
from hornbeam.runtime.compile_plan import FILE, PlannedKernel, encode
from tools.kernel_lists import kernels_used

DEMO = Path(__file__).parents[1] / "examples/flights.csv"


def train_demo(folder):
    assert cli.main(["train", str(DEMO), "--label", "delayed", "--model", f"{folder}/m.txt"]) == 0


def main():
    with tempfile.TemporaryDirectory() as folder:
        used = kernels_used([lambda: train_demo(folder)])
    plan = {}
    for dispatcher, signature in used:
        function = dispatcher.py_func
        name = f"{function.__module__}:{function.__qualname__}"
        if "<locals>" not in name:  # a closure cannot be found by its name
            kilobytes = len(dispatcher._cache._find(signature)) // 1000
            plan.setdefault(name, PlannedKernel(name, kilobytes, [*map(encode, signature)]))
    FILE.write_text("".join(f"{json.dumps(planned)}\n" for planned in plan.values()))


if __name__ == "__main__":
    main()
