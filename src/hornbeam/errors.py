"""The exception tree. Every message names the cause and, where there is one, the fix."""

import contextlib
from collections.abc import Iterator

__all__ = [
    "CheckpointError",
    "ColumnOverflowError",
    "CommError",
    "DataError",
    "DataTypeError",
    "DeviceError",
    "HornbeamError",
    "HornbeamWarning",
    "ModelFileError",
    "ParameterError",
]


class HornbeamError(Exception):
    """Base of every error that Hornbeam raises on purpose."""


class ParameterError(HornbeamError, ValueError):
    """A parameter or argument has a value that cannot be used."""


class DataError(HornbeamError, ValueError):
    """A table, label, weight or data file holds something that cannot be used."""


class DataTypeError(DataError, TypeError):
    """A table or column is of a type that cannot be used."""


class MissingFileError(DataError, FileNotFoundError):
    """A data file does not exist."""


class ColumnOverflowError(DataError, OverflowError):
    """A column needs more bytes or elements than its offsets can address."""


class ModelFileError(HornbeamError, ValueError):
    """A stored model is damaged, or is not a model."""


class CheckpointError(HornbeamError):
    """A checkpoint is damaged, or belongs to another job."""


class CommError(HornbeamError):
    """Ranks disagree, or one of them failed or cannot be reached."""


class DeviceError(HornbeamError):
    """The GPU is absent, too small for the job, or reported a fault."""


class WriteError(HornbeamError, OSError):
    """A file cannot be written."""


class HornbeamWarning(UserWarning):
    """Something that is probably a mistake, but has a well-defined result."""


@contextlib.contextmanager
def writing(path: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WriteError(f"Cannot write {path}: {error.strerror}.") from error
