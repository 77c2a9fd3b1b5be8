"""`hornbeam report`: one HTML page on a saved model."""

import argparse

from hornbeam.cli.evaluate import add_labelled_file, fields_of
from hornbeam.cli.output import check_output
from hornbeam.cli.reading import read_options
from hornbeam.model.model import load
from hornbeam.report.writing import write_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_labelled_file(parser)
    parser.add_argument(
        "--output", default="report.html", metavar="FILE", help="the page (default: report.html)"
    )


def run(args: argparse.Namespace) -> None:
    model = load(args.model)
    check_output(args)
    report = write_report(model, args.output, args.file, fields_of(args), read_options(args))
    for warning in report.warnings:
        print(warning)
    print(f"Wrote {report.path}.")
