"""The options that every command which reads a table file has."""

import argparse

from hornbeam.columns.files.options import (
    BACKSLASHES,
    DATE_ORDERS,
    DECIMAL_MARKS,
    FORMATS,
    TYPES,
    ReadOptions,
)
from hornbeam.errors import ParameterError

FILE_HELP = "CSV, TSV, Parquet, Arrow, JSON or LibSVM; a folder or a quoted glob for several"


def add_reader_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading files (needed only where a message asks for one)")
    add = group.add_argument
    add("--format", choices=FORMATS, help="where the name and contents do not show it")
    add("--encoding", default="utf-8", help="of a text file, such as cp1252 (default: utf-8)")
    add("--delimiter", metavar="CHARACTER", help="between cells; 'tab' for a tab")
    add("--header", action=argparse.BooleanOptionalAction, help="whether columns are named")
    add("--quotes", action=argparse.BooleanOptionalAction, help='whether "..." encloses a cell')
    add("--backslash", choices=BACKSLASHES, help="where it escapes; Spark writes 'quoted'")
    add("--skip-lines", type=int, metavar="N", help="lines above the table")
    add("--decimal", choices=DECIMAL_MARKS, metavar="MARK", help="'.' or ','")
    add("--date-order", choices=DATE_ORDERS, help="for dates such as 01/02/2024")
    add("--first-year", type=int, metavar="YEAR", help="of two-digit years (default: 1969)")
    add("--first-index", type=int, choices=(0, 1), help="of a LibSVM file (default: 0)")
    add("--missing", action="append", default=[], metavar="WORD", help="a word for no value")
    add(
        "--type",
        action="append",
        default=[],
        dest="types",
        metavar="COLUMN=TYPE",
        help=f"read a column as one of: {', '.join(TYPES)}",
    )


def read_options(args: argparse.Namespace) -> ReadOptions:
    types = {}
    for setting in args.types:
        name, equals, kind = setting.rpartition("=")
        if not equals:
            raise ParameterError(f"--type takes COLUMN=TYPE, as in zip=category, not {setting!r}.")
        types[name] = kind
    return ReadOptions(
        format=args.format,
        encoding=args.encoding,
        delimiter="\t" if args.delimiter in ("tab", r"\t") else args.delimiter,
        quotes=args.quotes,
        header=args.header,
        skip_lines=args.skip_lines,
        decimal=args.decimal,
        date_order=args.date_order,
        missing=tuple(args.missing),
        types=types,
        backslash=args.backslash,
        first_year=args.first_year,
        first_index=args.first_index,
    )
