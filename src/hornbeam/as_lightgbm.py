"""Run a program with Hornbeam in LightGBM's place, in its child processes too."""

import argparse
import importlib.util
import runpy
import sys
from pathlib import Path

from hornbeam.patch import patch_lightgbm


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m hornbeam.as_lightgbm",
        usage="%(prog)s (SCRIPT | -m MODULE) [ARGUMENT ...]",
        description=__doc__,
    )
    parser.add_argument("-m", action="store_true", help="run a module, as python -m does")
    parser.add_argument("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.words:
        parser.error("name a script, or a module after -m")
    sys.argv, program = args.words, args.words[0]
    if args.m and not importlib.util.find_spec(program.partition(".")[0]):
        parser.error(f"there is no module {program}")
    if not args.m and not Path(program).exists():
        parser.error(f"there is no file {program}")
    patch_lightgbm(child_processes=True)
    if args.m:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
        return
    if not sys.flags.safe_path:
        sys.path[0] = str(Path(program).resolve().parent)
    runpy.run_path(str(Path(program).absolute()), run_name="__main__")


if __name__ == "__main__":
    main()
