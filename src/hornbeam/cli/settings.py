"""LightGBM's parameters as `key=value` words and as the lines of a configuration file."""

import argparse
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from hornbeam.errors import ParameterError
from hornbeam.params import parse_values, with_main_names


def add_settings_argument(parser: argparse.ArgumentParser, example: str) -> None:
    parser.add_argument(
        "settings", nargs="*", metavar="key=value", help=f"LightGBM's parameters, as in {example}"
    )


def parse_settings(words: Iterable[str]) -> dict[str, Any]:
    """Checked values under their main names. Words override the file that `config=` names."""
    hint = "Quote a glob, and put no spaces around '='."
    given = with_main_names(_pairs((word, f"The argument {word!r}", hint) for word in words))
    if path := given.pop("config", None):
        given = with_main_names(_read_config(Path(path))) | given
    if given.get("num_machines", "1") == "1":
        # LightGBM's own examples list machines that a job on one machine never contacts.
        given = {k: v for k, v in given.items() if k not in ("machines", "machine_list_filename")}
    return parse_values(given)


def _read_config(path: Path) -> dict[str, str]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise ParameterError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    lines = (line.partition("#")[0].strip() for line in text.split("\n"))
    return _pairs(
        (line, f"Line {number} of {path}, {line[:40]!r},", "Start a comment with '#'.")
        for number, line in enumerate(lines, start=1)
        if line
    )


def _pairs(entries: Iterable[tuple[str, str, str]]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text, where, hint in entries:
        key, equals, value = (part.strip().strip("\"'") for part in text.partition("="))
        if not equals or not key:
            raise ParameterError(f"{where} is not of the form key=value. {hint}")
        if pairs.setdefault(key, value) != value:
            raise ParameterError(f"{where} sets {key} again, after {pairs[key]!r}. Keep one.")
    return pairs


def refuse_replaced(values: Mapping[str, Any], arguments: Mapping[str, str]) -> None:
    """Refuse parameters of LightGBM's command line for which this command has an argument."""
    for name, argument in arguments.items():
        if name in values:
            raise ParameterError(f"This command takes {argument} in place of {name}=.")


def check_output(path: str, inputs: Iterable[Path]) -> None:
    """Fail before the work, not after it, and never replace a file that is being read."""
    target = Path(path)
    if target.is_dir() or not target.parent.is_dir():
        fault = "it is a folder" if target.is_dir() else f"there is no folder {target.parent}"
        raise ParameterError(f"Cannot write {path}: {fault}.")
    if not os.access(target if target.exists() else target.parent, os.W_OK):
        raise ParameterError(f"Cannot write {path}: permission denied.")
    if target.is_file() and any(target.samefile(source) for source in inputs):
        raise ParameterError(f"{path} is an input too, and would be lost. Choose another name.")
