"""A block of `key=value` lines from a model file, whose errors give the line's number."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from hornbeam.errors import ModelFileError
from hornbeam.runtime.kernel import Array

INT32_MAX = 2**31 - 1

# Each line's number and text.
Lines: TypeAlias = list[tuple[int, str]]


def damaged(line: int, problem: str) -> ModelFileError:
    return ModelFileError(
        f"Line {line} of the model: {problem}. Use an intact copy, or save the model again."
    )


def numbered_lines(content: bytes, first: int) -> Lines:
    """The lines that are not blank, without outer spaces. `first` is the first one's number."""
    try:
        text = content.decode(errors="surrogatepass")
    except UnicodeDecodeError as error:
        raise damaged(
            first + content.count(b"\n", 0, error.start), "it is not UTF-8 text"
        ) from None
    stripped = (line.strip(" \t") for line in text.split("\n"))
    return [(number, line) for number, line in enumerate(stripped, first) if line]


def spaced(values: Array) -> str:
    """The shortest text that reads back as exactly these numbers."""
    return " ".join(map(repr, [*values.tolist(), 0])).replace(".0 ", " ")[:-2]


def spaced_each(values: Array, starts: Array) -> list[str]:
    """`spaced` of each run of `values`, from one of `starts` up to the next."""
    import pyarrow as pa
    import pyarrow.compute as pc

    words = pa.array(values).cast(pa.large_string())
    if values.dtype.kind == "f":
        # Arrow and Python find the same digits, but begin to use exponents at different sizes.
        far = (values != 0) & ~((abs(values) >= 1e-4) & (abs(values) < 1e10))
        respelled = pa.array(spaced(values[far]).split(), pa.large_string())
        words = pc.replace_with_mask(words, pa.array(far), respelled)
    lists = pa.LargeListArray.from_arrays(starts, words)
    texts: list[str] = pc.binary_join(lists, pa.scalar(" ", pa.large_string())).to_pylist()
    return texts


class Fields:
    """`lines` are pairs of number and text. A missing key is reported at line `start`."""

    def __init__(self, lines: Iterable[tuple[int, str]], owner: str, start: int) -> None:
        self._owner, self._start = owner, start
        self._fields: dict[str, tuple[int, str]] = {}
        for number, line in lines:
            key, _, value = line.partition("=")
            key = key.strip()
            if key in self._fields:
                raise damaged(number, f"{owner} has {key[:40]!r} twice")
            self._fields[key] = number, value.strip(" \t")

    def __contains__(self, key: str) -> bool:
        return key in self._fields

    def error(self, key: str, problem: str) -> ModelFileError:
        line = self._fields[key][0] if key in self else self._start
        return damaged(line, f"{key} of {self._owner} {problem}")

    def text(self, key: str, default: str | None = None) -> str:
        if key in self._fields:
            return self._fields[key][1]
        if default is None:
            raise self.error(key, "is missing")
        return default

    def words(self, key: str, count: int) -> list[str]:
        # Only a space separates: LightGBM leaves other white space in names.
        return self._counted(key, [word for word in self.text(key).split(" ") if word], count)

    def integer(self, key: str, low: int, high: int = INT32_MAX) -> int:
        return int(self.integers(key, 1, low, high)[0])

    def integers(self, key: str, count: int, low: int, high: int, dtype: type = np.int32) -> Array:
        values = self._numbers(key, count, np.int64)
        if count and (values.min() < low or values.max() > high):
            bad = values[(values < low) | (values > high)][0]
            raise self.error(key, f"holds {bad}, which is outside {low} to {high}")
        return values.astype(dtype)

    def floats(self, key: str, count: int, *, finite: bool = False) -> Array:
        values = self._numbers(key, count, np.float64)
        if finite and not np.isfinite(values).all():
            raise self.error(key, f"holds {values[~np.isfinite(values)][0]}, which is not finite")
        return values

    def _numbers(self, key: str, count: int, dtype: Any) -> Array:
        words = self._counted(key, self.text(key, None if count else "").split(), count)
        try:
            return np.array(words, dtype)
        except (ValueError, OverflowError) as error:
            raise self.error(key, f"holds something unreadable ({str(error)[:100]})") from None

    def _counted(self, key: str, words: list[str], count: int) -> list[str]:
        if len(words) != count:
            raise self.error(key, f"has {len(words)} values where {count} are expected")
        return words
