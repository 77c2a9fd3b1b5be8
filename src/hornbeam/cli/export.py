"""`hornbeam export`: a model file as an ONNX graph."""

import argparse
from pathlib import Path

from hornbeam.cli import settings
from hornbeam.errors import HornbeamError, ParameterError
from hornbeam.model.model import load
from hornbeam.runtime import log
from hornbeam.runtime.files import atomic_write


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", nargs="?", metavar="MODEL", help="the model (default: model.txt)")
    add("--model", metavar="FILE", help="the same, as the other commands spell it")
    add("--output", metavar="FILE", help="the file to write (default: MODEL's name, with .onnx)")
    add(
        "--transformed",
        action="store_true",
        help="the trees alone, whose one input is the matrix of Model.transform",
    )


def run(args: argparse.Namespace) -> None:
    if args.file and args.model:
        raise ParameterError("Name the model once, with or without --model.")
    source = Path(args.file or args.model or "model.txt")
    model = load(source)
    output = args.output or str(source.with_suffix(".onnx"))
    settings.check_output(output, [source])
    try:
        exported = model.to_onnx(transformed=args.transformed)
    except ImportError as error:
        raise HornbeamError(str(error)) from None
    with atomic_write(output) as file:
        file.write(exported.SerializeToString())
    outputs = " and ".join(each.name for each in exported.graph.output)
    log.notice(f"Wrote {output}, which gives {outputs}.")
