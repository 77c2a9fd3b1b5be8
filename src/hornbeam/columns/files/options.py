"""What a user can say about a file where it does not speak for itself."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field

from hornbeam.errors import ParameterError

FORMATS = ("csv", "parquet", "arrow", "jsonl", "libsvm")
TYPES = ("number", "category", "boolean", "date", "time")
DECIMAL_MARKS = (".", ",")
DATE_ORDERS = ("dmy", "mdy", "ymd")


@dataclass(frozen=True)
class ReadOptions:
    """None leaves a choice to the file. `missing` adds words that mean no value in any column."""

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

    def __post_init__(self) -> None:
        _check_choice("The format", self.format, FORMATS)
        _check_choice("The decimal mark", self.decimal, DECIMAL_MARKS)
        _check_choice("The date order", self.date_order, DATE_ORDERS)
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


def _check_choice(what: str, value: str | None, choices: tuple[str, ...]) -> None:
    if value is not None and value not in choices:
        raise ParameterError(f"{what} must be one of {' '.join(choices)}, not {value!r}.")
