"""Columns: casts that cannot overflow, ragged columns, and reading tables and files."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hornbeam.columns.casts.api import cast, cast_batches
    from hornbeam.columns.files.options import DataFile
    from hornbeam.columns.ragged import Ragged
    from hornbeam.errors import ColumnOverflowError

__all__ = ["ColumnOverflowError", "DataFile", "Ragged", "cast", "cast_batches"]

# Loaded on first use, because training on a NumPy array must not import PyArrow.
_HOMES = {
    "ColumnOverflowError": "hornbeam.errors",
    "DataFile": "hornbeam.columns.files.options",
    "Ragged": "hornbeam.columns.ragged",
    "cast": "hornbeam.columns.casts.api",
    "cast_batches": "hornbeam.columns.casts.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
