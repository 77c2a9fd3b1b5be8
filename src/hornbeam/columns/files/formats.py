"""From a path or glob to the reader of each file."""

import errno
import glob
import os
import re
from pathlib import Path

from hornbeam.columns.files import libsvm, side_files
from hornbeam.columns.files.binary import ArrowFile, ParquetFile
from hornbeam.columns.files.delimited import DelimitedFile
from hornbeam.columns.files.json_files import JsonLinesFile, open_json
from hornbeam.columns.files.options import ReadOptions
from hornbeam.columns.files.raw import DECOMPRESSORS, RawFile, open_text, read_block
from hornbeam.errors import DataError

_SUFFIXES = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), "csv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), "arrow"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    ".json": "json",
    **dict.fromkeys((".libsvm", ".svm"), "libsvm"),
}
_SIGNATURES = {b"PAR1": "parquet", b"ARROW1": "arrow"}
_ARCHIVES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MODEL_START = re.compile(rb"(\xef\xbb\xbf)?tree\r?\n(version=|num_class=)")
_NOT_TABLES = {
    b"hornbeam-checkpoint ": "a checkpoint",
    b"hornbeam-dataset ": "a saved Dataset",
    b"______LightGBM_Binary": "a Dataset that LightGBM saved",
    b"\x80\x04\x95": "a pickle",
    b"\x80\x05\x95": "a pickle",
    b"\x93NUMPY": "a NumPy array (read it with numpy.load)",
    b"SQLite format 3": "an SQLite database",
}


def expand(pattern: str | os.PathLike[str]) -> list[Path]:
    """The file itself, or those in a folder or matching a glob, with part-2 before part-10."""
    path = Path(os.path.expanduser(pattern))  # noqa: PTH111 (Path raises for "~word")
    if path.is_file():
        return [path]
    if path.is_dir():
        found = [child for child in path.iterdir() if not child.name.startswith((".", "_"))]
        if any(child.is_dir() for child in found):
            raise DataError(f"{path} holds folders. Name the files, as in '{path}/**/*.parquet'.")
    elif path.exists():
        raise DataError(f"{path} is a pipe or device, and a table is read twice. Save it first.")
    else:
        found = list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    files = [file for file in found if file.is_file() and file.suffix not in side_files.FIELDS]
    if not files:
        raise FileNotFoundError(errno.ENOENT, "No such file", str(path))
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda run: run[0].zfill(20), str(file)))


def open_raw(path: Path, options: ReadOptions) -> RawFile:
    match options.format or _format_of(path, options):
        case "parquet":
            return ParquetFile(path)
        case "arrow":
            return ArrowFile(path)
        case "json":
            return open_json(path, options)
        case "jsonl":
            return JsonLinesFile(path, options)
        case "libsvm":
            return libsvm.LibSvmFile(path, options)
    return DelimitedFile(path, options)


def is_model_file(path: Path) -> bool:
    with path.open("rb") as file:
        return _MODEL_START.match(file.read(32)) is not None


def _format_of(path: Path, options: ReadOptions) -> str:
    if is_model_file(path):
        raise DataError(f"{path} is a model, where a table is expected.")
    with path.open("rb") as file:
        start = file.read(32)
    for signature, what in _NOT_TABLES.items():
        if start.startswith(signature):
            raise DataError(f"{path} is {what}, where a table is expected.")
    start = start[:8]
    if start.startswith(_ARCHIVES):
        raise DataError(f"{path} is a workbook or a zip archive. Save the table as CSV or Parquet.")
    for signature, name in _SIGNATURES.items():
        if start == signature.ljust(8, b"\0") or start.startswith(signature + b"\x15"):
            return name
    inner = path.with_suffix("") if path.suffix.lower() in DECOMPRESSORS else path
    if inner.suffix.lower() in _SUFFIXES:
        return _SUFFIXES[inner.suffix.lower()]
    with open_text(path, options.encoding) as stream:
        sample = read_block(stream, 1 << 14)
    if re.match(r"\s*(\[\s*)?\{", sample):
        return "json"
    return "libsvm" if libsvm.resembles(sample) else "csv"
