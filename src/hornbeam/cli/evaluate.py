"""`hornbeam evaluate`: a saved model's metrics on a labelled file."""

import argparse

from hornbeam.cli.output import add_model_argument, check_output, write_rows
from hornbeam.cli.reading import FILE_HELP, add_reader_arguments, read_options
from hornbeam.model.model import load
from hornbeam.report.evaluation import evaluate
from hornbeam.report.rows import Fields


def add_labelled_file(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "file", nargs="?", metavar="FILE", help=f"{FILE_HELP} (default: the rows that fit held out)"
    )
    add_model_argument(parser)
    add(
        "--label",
        action="append",
        metavar="COLUMN",
        help="the true values (default: the model's own label); repeat it for several columns",
    )
    add("--weight", metavar="COLUMN", help="each row's weight")
    add("--group", metavar="COLUMN", help="each row's query, for ranking")
    add_reader_arguments(parser)


def fields_of(args: argparse.Namespace) -> Fields:
    return Fields(args.label, args.weight, args.group)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_labelled_file(parser)
    parser.add_argument(
        "--output", metavar="FILE", help="write the numbers too, as CSV or as the name says"
    )


def run(args: argparse.Namespace) -> None:
    model = load(args.model)
    check_output(args)
    evaluation = evaluate(model, args.file, fields_of(args), read_options(args))
    if args.output is not None:
        write_rows(args.output, evaluation.to_arrow().to_reader())
    if args.output != "-":
        print(evaluation)
