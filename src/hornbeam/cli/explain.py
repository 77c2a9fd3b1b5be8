"""`hornbeam explain`: the top reasons for each row of a file."""

import argparse
import itertools
import sys
from dataclasses import replace

import numpy as np
import pyarrow as pa

from hornbeam.cli.output import add_model_argument, check_output, write_rows
from hornbeam.cli.reading import FILE_HELP, add_reader_arguments, read_options
from hornbeam.columns.views import ChosenRows
from hornbeam.model.model import load
from hornbeam.report.explanation import ROWS_SHOWN, SCHEMA, explain, reason_batches
from hornbeam.report.rows import read_rows


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help=FILE_HELP)
    add_model_argument(parser)
    add("--top", type=int, default=5, metavar="N", help="reasons for each row (default: 5)")
    add("--label", metavar="COLUMN", help="a column to skip, if columns are matched by position")
    add(
        "--output",
        metavar="FILE",
        help="CSV, or as the name says (default: standard output; a terminal gets the first rows)",
    )
    add_reader_arguments(parser)


def run(args: argparse.Namespace) -> None:
    model = load(args.model)
    check_output(args)
    rows = read_rows(model, args.file, read_options(args), args.label)
    count = rows.inputs.num_rows
    if args.output is None and sys.stdout.isatty():
        first = ChosenRows(rows.inputs, np.arange(min(count, ROWS_SHOWN)))
        print(explain(model, replace(rows, inputs=first), args.top))
        if count > ROWS_SHOWN:
            print(f"Pass --output FILE for all {count:,} rows.")
        return
    batches = reason_batches(model, rows, args.top)
    # What is wrong with the input is found before anything is written.
    ready = itertools.chain(list(itertools.islice(batches, 1)), batches)
    write_rows(args.output, pa.RecordBatchReader.from_batches(SCHEMA, ready))
