"""Record which kernels the demo uses, in `runtime/compile_plan.jsonl`: `make compile-plan`."""

import json
import tempfile
from pathlib import Path
from unittest import mock

from hornbeam import cli
from hornbeam.runtime.compile_plan import FILE, PlannedKernel, encode
from hornbeam.runtime.kernel_cache import KernelCache

DEMO = Path(__file__).parents[1] / "examples/flights.csv"


def train_demo(folder):
    assert cli.main(["train", str(DEMO), "--label", "delayed", "--model", f"{folder}/m.txt"]) == 0


def main():
    spy = mock.patch.object(
        KernelCache, "load_overload", autospec=True, side_effect=KernelCache.load_overload
    )
    with tempfile.TemporaryDirectory() as folder, spy as load:
        train_demo(folder)
    plan = {}
    for cache, signature, _ in (call.args for call in load.call_args_list):
        function = cache._dispatcher.py_func
        name = f"{function.__module__}:{function.__qualname__}"
        if "<locals>" not in name:  # a closure cannot be found by its name
            kilobytes = len(cache._find(tuple(signature))) // 1000
            plan.setdefault(name, PlannedKernel(name, kilobytes, [*map(encode, signature)]))
    FILE.write_text("".join(f"{json.dumps(planned)}\n" for planned in plan.values()))


if __name__ == "__main__":
    main()
