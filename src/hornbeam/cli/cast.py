"""`hornbeam cast IN OUT column=type ...`: stream a table into another format and other types."""

import argparse
import re
from typing import Any

import pyarrow as pa

from hornbeam.cli.reading import FILE_HELP, add_reader_arguments, read_options
from hornbeam.columns.casts.file_casts import cast_file
from hornbeam.columns.writers import output_format, write_table
from hornbeam.errors import ParameterError

_TYPES = {
    **{f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{name: name for name in ("float16", "float32", "float64", "string", "large_string", "bool")},
    **dict.fromkeys(("int", "integer", "long"), "int64"),
    **dict.fromkeys(("float", "double", "number"), "float64"),
    **dict.fromkeys(("str", "text", "category"), "string"),
    **dict.fromkeys(("date", "date32"), "date32"),
    "boolean": "bool",
    "timestamp": "timestamp[us]",
}
_TYPE_HELP = (
    "int8 to int64, uint8 to uint64, float32, float64, decimal(P,S), bool, string, large_string, "
    "date or timestamp"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", metavar="IN", help=FILE_HELP)
    add("output", metavar="OUT", help=".parquet, .arrow, or .csv, .tsv, .jsonl (also .gz, .zst)")
    add("casts", nargs="*", default=[], metavar="COLUMN=TYPE", help=_TYPE_HELP)
    add(
        "--errors",
        choices=("raise", "null"),
        default="raise",
        help="stop at a value that does not fit (default), or leave its cell empty",
    )
    add(
        "--verbatim",
        action="store_true",
        help="in CSV, put no apostrophe before text that a spreadsheet would run as a formula",
    )
    add_reader_arguments(parser)


def run(args: argparse.Namespace) -> None:
    output_format(args.output)  # A mistyped name should not wait for a pass over the input.
    casts = [_parse_cast(setting) for setting in args.casts]
    batches = cast_file(args.input, casts, read_options(args), args.errors)
    write_table(args.output, batches, verbatim=args.verbatim)


def _parse_cast(setting: str) -> tuple[str, Any]:
    column, equals, written = setting.rpartition("=")
    if not equals:
        raise ParameterError(
            f"A cast is COLUMN=TYPE, as in zip=string, not {setting!r}. "
            "To read several files, put their pattern in quotes."
        )
    name = written.lower().replace(" ", "")
    if name in _TYPES:
        return column, pa.type_for_alias(_TYPES[name])
    if match := re.fullmatch(r"decimal\((\d+),(\d+)\)", name):
        precision, scale = map(int, match.groups())
        if not max(1, scale) <= precision <= 76:
            raise ParameterError(
                f"{written} must have 1 to 76 digits in all, and no more than that after the point."
            )
        return column, (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale)
    raise ParameterError(f"{written!r} is not a type for column {column!r}. Use {_TYPE_HELP}.")
