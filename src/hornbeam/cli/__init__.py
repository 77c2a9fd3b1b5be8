"""The `hornbeam` command: choose a subcommand, run it, and report a failure in a line or two.

A subcommand is a module with `add_arguments(parser)` and `run(args)`, imported only when chosen.
"""

import argparse
import contextlib
import importlib
import io
import os
import sys
import warnings
from collections.abc import Iterator

from hornbeam.errors import HornbeamError, HornbeamWarning

# Name: module, and a line for `hornbeam --help`.
COMMANDS = {
    "fit": ("hornbeam.cli.fit", "make an accurate model of a table file, with nothing to tune"),
    "train": ("hornbeam.cli.train", "train one model with given parameters, as LightGBM does"),
    "predict": ("hornbeam.cli.predict", "write a model's predictions for a table file"),
    "evaluate": ("hornbeam.cli.evaluate", "measure a model on a labelled file"),
    "explain": ("hornbeam.cli.explain", "give the top reasons for each row's prediction"),
    "report": ("hornbeam.cli.report", "write an HTML page on a model"),
    "inspect": (
        "hornbeam.cli.inspect",
        "show how a file's columns are read, or a model",
    ),
    "export": ("hornbeam.cli.export", "write a model as an ONNX graph"),
    "cast": ("hornbeam.cli.cast", "convert a file's format and column types"),
    "embed": ("hornbeam.cli.embed", "train word vectors on text"),
    "warm-up": ("hornbeam.cli.warm_up", "compile the kernels now, so that no later run waits"),
}
# LightGBM's form has no subcommand: `hornbeam config=train.conf key=value`.
_CONFIG_MODULE = "hornbeam.cli.config_task"

_INTERRUPTED, _BROKEN_PIPE = 130, 141


def main(argv: list[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with plain_warnings():
            _dispatch(sys.argv[1:] if argv is None else argv)
        sys.stdout.flush()
    except SystemExit as stop:
        if isinstance(stop.code, str):
            _report(f"error: {stop.code}")
        return 1 if isinstance(stop.code, str) else stop.code or 0
    except KeyboardInterrupt:
        _report("interrupted")
        return _INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain on flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except (HornbeamError, MemoryError, OSError) as error:
        _report(f"error: {_describe(error)}")
        return 1
    return 0


@contextlib.contextmanager
def plain_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("default", HornbeamWarning)
        warnings.showwarning = lambda message, *_, **__: _report(f"warning: {message}")
        yield


def _dispatch(argv: list[str]) -> None:
    if argv and "=" in argv[0] and not argv[0].startswith("-"):
        module_name, parser = _CONFIG_MODULE, argparse.ArgumentParser(prog="hornbeam")
    else:
        name = _choose_command(argv[:1])
        module_name, summary = COMMANDS[name]
        parser = argparse.ArgumentParser(
            prog=f"hornbeam {name}", description=f"{summary[0].upper()}{summary[1:]}."
        )
        argv = argv[1:]
    module = importlib.import_module(module_name)
    module.add_arguments(parser)
    module.run(parser.parse_intermixed_args(argv))


def _choose_command(first: list[str]) -> str:
    import hornbeam

    commands = "\n".join(f"  {name:9} {summary}" for name, (_, summary) in COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="hornbeam",
        usage="hornbeam COMMAND ...\n       hornbeam config=FILE [key=value ...]",
        description=f"Gradient-boosted trees on table files.\n\ncommands:\n{commands}",
        epilog="`hornbeam COMMAND --help` describes a command. The second form is LightGBM's.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version=f"hornbeam {hornbeam.__version__}")
    return str(parser.parse_args(first or ["--help"]).command)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}."
    return str(error) or "Out of memory."


def _report(message: str) -> None:
    print(f"hornbeam: {message}", file=sys.stderr)
