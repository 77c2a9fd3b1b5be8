"""What a user can say about a file where it does not speak for itself."""

import io
import os
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from hornbeam.columns.schema import Schema
from hornbeam.errors import ParameterError

FORMATS = ("csv", "parquet", "arrow", "json", "jsonl", "libsvm")
TYPES = ("number", "category", "boolean", "date", "time")
DECIMAL_MARKS = (".", ",")
DATE_ORDERS = ("dmy", "mdy", "ymd")
BACKSLASHES = ("plain", "quoted", "anywhere")
FIRST_YEAR = 1969


@dataclass(frozen=True)
class ReadOptions:
    """None leaves a choice to the file. `missing` adds words that mean no value in any column.

    `in_python` makes messages name an option as an argument of `DataFile`, and not as a flag.
    `model` has the inputs of the model that the file is read for, to predict or to train on.
    """

    format: str | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    quotes: bool | None = None
    header: bool | None = None
    skip_lines: int | None = None
    decimal: str | None = None
    date_order: str | None = None
    missing: tuple[str, ...] = ()
    types: Mapping[str, str] = field(default_factory=dict)
    threads: int | None = None
    in_python: bool = False
    backslash: str | None = None
    first_year: int | None = None
    first_index: int | None = None
    model: Schema | None = None

    def __post_init__(self) -> None:
        _check_choice("The format", self.format, FORMATS)
        _check_choice("The decimal mark", self.decimal, DECIMAL_MARKS)
        _check_choice("The date order", self.date_order, DATE_ORDERS)
        _check_choice("The backslash option", self.backslash, BACKSLASHES)
        _check_choice("The first index", self.first_index, (0, 1))
        if self.first_year is not None and self.first_year not in range(100, 9900):
            raise ParameterError(
                f"The first year must be a whole year, such as 1950, not {self.first_year!r}."
            )
        for name, kind in self.types.items():
            _check_choice(f"The type of {name!r}", kind, TYPES)
        delimiter = self.delimiter
        if delimiter is not None and (
            len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0'
        ):
            raise ParameterError(f"The delimiter must be one ASCII character, not {delimiter!r}.")
        if (self.skip_lines or 0) < 0:
            raise ParameterError(f"Cannot skip {self.skip_lines} lines. Give 0 or more.")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise ParameterError(
                f"There is no encoding {self.encoding!r}. Common ones are utf-8, cp1252, utf-16."
            ) from None

    @property
    def by_position(self) -> bool:
        return self.model is not None and not self.model.named

    def spell(self, option: str, *choices: Any) -> str:
        """How the user would give `option`, with each of the `choices` or with none named."""
        if self.in_python:
            calls = [f"DataFile(path, {option}={choice!r})" for choice in choices]
            return "hornbeam.columns." + (" or ".join(calls) or f"DataFile(path, {option}=...)")
        return " or ".join(_as_flags(option, choice) for choice in choices) or _flag(option)

    def spell_together(self, settings: Mapping[str, Any]) -> str:
        """How the user would give all of `settings`, beside the words and types given already."""
        if not self.in_python:
            return " ".join(_as_flags(option, value) for option, value in settings.items())
        settings = dict(settings)
        if "missing" in settings:
            settings["missing"] = [*self.missing, *settings["missing"]]
        if "types" in settings:
            settings["types"] = {**self.types, **settings["types"]}
        arguments = ", ".join(f"{option}={value!r}" for option, value in settings.items())
        return f"hornbeam.columns.DataFile(path, {arguments})"


def _flag(option: str) -> str:
    return "--type" if option == "types" else "--" + option.replace("_", "-")


def _as_flags(option: str, value: Any) -> str:
    flag = _flag(option)
    if isinstance(value, bool):
        return flag if value else f"--no-{flag[2:]}"
    if isinstance(value, dict):
        value = ["=".join(pair) for pair in value.items()]
    words = value if isinstance(value, list) else [str(value)]
    return " ".join(f"{flag}{'=' if w.startswith('-') else ' '}{shlex.quote(w)}" for w in words)


class DataFile(os.PathLike[str]):
    """A path or glob with the options for reading it. `Dataset` and `predict` take it as a path."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        format: str | None = None,
        encoding: str = "utf-8",
        delimiter: str | None = None,
        quotes: bool | None = None,
        header: bool | None = None,
        skip_lines: int | None = None,
        decimal: str | None = None,
        date_order: str | None = None,
        missing: str | Iterable[str] = (),
        types: Mapping[str, str] | None = None,
        backslash: str | None = None,
        first_year: int | None = None,
        first_index: int | None = None,
    ) -> None:
        self._path = os.fspath(path)
        self._options = ReadOptions(
            format=format,
            encoding=encoding,
            delimiter=delimiter,
            quotes=quotes,
            header=header,
            skip_lines=skip_lines,
            decimal=decimal,
            date_order=date_order,
            missing=(missing,) if isinstance(missing, str) else tuple(map(str, missing)),
            types={str(column): kind for column, kind in (types or {}).items()},
            backslash=backslash,
            first_year=first_year,
            first_index=first_index,
            in_python=True,
        )

    def __fspath__(self) -> str:
        return self._path

    def __repr__(self) -> str:
        return f"DataFile({self._path!r})"


def options_of(path: str | os.PathLike[str]) -> ReadOptions:
    """The options for a path that was given in Python."""
    return (path if isinstance(path, DataFile) else DataFile(path))._options


def _check_choice(what: str, value: object, choices: tuple[object, ...]) -> None:
    if value is not None and value not in choices:
        raise ParameterError(f"{what} must be one of {' '.join(map(str, choices))}, not {value!r}.")
