"""What the commands that read a saved model share: its argument, and where their tables go."""

import argparse
import sys
from pathlib import Path
from typing import Any

from hornbeam.cli import settings
from hornbeam.columns.files.formats import expand
from hornbeam.columns.writers import output_format, write_csv, write_table
from hornbeam.errors import ParameterError
from hornbeam.runtime.files import atomic_write


def add_model_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", default="model.txt", metavar="FILE", help="the model (default: model.txt)"
    )


def check_output(args: argparse.Namespace) -> None:
    if args.output not in (None, "-"):
        inputs = [] if args.file is None else expand(args.file)
        settings.check_output(args.output, [*inputs, Path(args.model)])


def write_rows(path: str | None, batches: Any) -> None:
    """A `pyarrow.RecordBatchReader`, in the format that the name says or else as CSV."""
    if path is None or path == "-":
        write_csv(sys.stdout.buffer, batches)
    elif _names_a_format(path):
        write_table(path, batches)
    else:
        with atomic_write(path) as file:
            write_csv(file, batches)


def _names_a_format(path: str) -> bool:
    try:
        output_format(path)
    except ParameterError:
        return False
    return True
