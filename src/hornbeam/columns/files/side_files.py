"""LightGBM's side files: FILE.weight, FILE.query, FILE.init and FILE.position, a value a line."""

from pathlib import Path

import numpy as np

from hornbeam.columns.column import Array
from hornbeam.columns.files.raw import numbered_lines
from hornbeam.errors import DataError

FIELDS = {".weight": "weight", ".query": "group", ".init": "init_score", ".position": "position"}


def read(paths: list[Path], num_rows: int, encoding: str) -> dict[str, Array]:
    """By field, the values that lie beside the table's files."""
    fields = {}
    for suffix, field in FIELDS.items():
        sides = [path.with_name(path.name + suffix) for path in paths]
        present = [side.is_file() for side in sides]
        if not any(present):
            continue
        if not all(present):
            lacking = sides[present.index(False)]
            raise DataError(f"{lacking} is missing, though other parts have a {suffix} file.")
        parts = [_read_one(side, encoding) for side in sides]
        if len({part.shape[1] for part in parts}) > 1:
            raise DataError(f"The {suffix} files differ in how many values a line has.")
        values = np.concatenate(parts)
        values = values[:, 0] if values.shape[1] == 1 else values
        if field == "position":
            values = np.unique(values, return_inverse=True)[1]
        covered = int(values.sum()) if field == "group" else len(values)
        if covered != num_rows:
            raise DataError(f"{sides[0]} covers {covered} rows, but its table has {num_rows}.")
        fields[field] = values
    return fields


def _read_one(path: Path, encoding: str) -> Array:
    kind = {".query": np.int64, ".position": np.str_}.get(path.suffix, np.float64)
    blocks: list[Array] = []
    width = None if path.suffix == ".init" else 1
    for numbers, lines in numbered_lines(path, encoding):
        rows = [line.split() for line in lines]
        width = width or len(rows[0])
        try:
            blocks.append(np.array(rows, dtype=kind).reshape(len(rows), width))
        except (ValueError, OverflowError):
            at = next(at for at, row in enumerate(rows) if not _fits(row, width, kind))
            noun = "whole number" if kind is np.int64 else "number"
            raise DataError(
                f"Line {numbers[at]} of {path} must hold {width} {noun}{'s' * (width > 1)}, but "
                f"is {lines[at][:40]!r}."
            ) from None
    return np.concatenate(blocks) if blocks else np.empty((0, 1), kind)


def _fits(row: list[str], width: int, kind: type) -> bool:
    try:
        return len(np.array(row, dtype=kind)) == width
    except (ValueError, OverflowError):
        return False
