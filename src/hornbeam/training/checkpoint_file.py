"""The file in `checkpoint_dir`: a log to which each save adds what is new.

`docs/distributed.md` describes it, and version 1, which was written whole at every save.
"""

import hashlib
import io
import json
import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from hornbeam.boosting.modes import Rescaling
from hornbeam.errors import CheckpointError
from hornbeam.model.file import text_format
from hornbeam.model.forest import Forest, TrainingState
from hornbeam.model.tree import Tree
from hornbeam.runtime.files import atomic_write
from hornbeam.training.forest_changes import ForestChanges

FILE_NAME = "hornbeam.checkpoint"
START_AGAIN = "To start again, delete it or choose another checkpoint_dir."

_MAGIC = b"hornbeam-checkpoint "
_FIRST_LINE = _MAGIC + b"2\n"
_LENGTH_LINE = b"%020d\n"
# Waiting for the disk takes longer than a few small rounds, so it is not done at every save.
_SYNC_SECONDS = 5.0
_as_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


@dataclass(frozen=True)
class JobIdentity:
    """What tells one job from another."""

    settings: dict[str, str]  # as the job began
    datasets: list[list[Any]]  # the name and the Fingerprint of each
    order_matters: bool  # whether anything has depended on the rows' keys
    measures: list[list[str]]  # the dataset and metric of each of a round's own results


@dataclass(frozen=True)
class Checkpoint:
    job: JobIdentity
    history: list[dict[str, Any]]  # per round: its `results`, and its `scheduled` parameters
    trees: list[Tree]
    state: TrainingState
    parameters: dict[str, str]


@dataclass
class _Written:
    """What the file holds."""

    forest: ForestChanges = field(default_factory=ForestChanges)
    job: JobIdentity | None = None
    rounds: int = 0

    def next_entry(self, job: JobIdentity, history: list[dict[str, Any]], forest: Forest) -> bytes:
        change, data = self.forest.take(forest)
        fields = {"history": history[self.rounds :], "forest": change}
        if job != self.job:
            fields["job"] = vars(job)
        self.job, self.rounds = job, len(history)
        body = b"%s\n%s" % (_as_json(fields).encode(), data)
        return b"%s %d\n%s" % (_digest(body), len(body), body)


class CheckpointWriter:
    """A run's first save replaces the file, and the later ones append to it."""

    def __init__(self, path: Path) -> None:
        self._path, self._written = path, _Written()
        self._stamp: tuple[int, int] | None = None  # of the file as this writer left it
        self._synced_at, self._is_synced = 0.0, True

    def note(self, rescaling: Rescaling) -> None:
        self._written.forest.note(rescaling)

    def save(self, job: JobIdentity, history: list[dict[str, Any]], forest: Forest) -> None:
        is_due = time.monotonic() > self._synced_at + _SYNC_SECONDS
        if self._stamp and self._append(self._written.next_entry(job, history, forest), is_due):
            return
        self._written = _Written()
        entry = self._written.next_entry(job, history, forest)
        length = len(_FIRST_LINE) + len(_LENGTH_LINE % 0) + len(entry)
        with atomic_write(self._path) as file:
            file.write(_FIRST_LINE + _LENGTH_LINE % length)
            file.write(entry)
        self._stamp = self._path.stat().st_ino, length
        self._synced_at, self._is_synced = time.monotonic(), True

    def close(self) -> None:
        """Every save is in the file already. This waits until the disk has them."""
        if self._stamp and not self._is_synced:
            self._append(b"", sync=True)

    def _append(self, entry: bytes, sync: bool) -> bool:
        """False if the file was removed or replaced, or is on a store that cannot append."""
        stamp, self._stamp = self._stamp, None
        try:
            with self._path.open("r+b", buffering=0) as file:
                status = os.fstat(file.fileno())
                if stamp != (status.st_ino, status.st_size):
                    return False
                file.seek(status.st_size)
                if file.write(entry) < len(entry):
                    return False
                if sync:
                    self._sync(file)
        except OSError:
            return False
        self._stamp, self._is_synced = (status.st_ino, status.st_size + len(entry)), sync
        return True

    def _sync(self, file: BinaryIO) -> None:
        # The length is stated only once the disk has that much, so less than it is always damage.
        os.fsync(file.fileno())
        length = file.tell()
        file.seek(len(_FIRST_LINE))
        file.write(_LENGTH_LINE % length)
        self._synced_at = time.monotonic()


def read_checkpoint(content: bytes, path: Path) -> Checkpoint:
    stream = io.BytesIO(content)
    first = stream.readline()
    version = first.removeprefix(_MAGIC).rstrip()
    try:
        if not (first.startswith(_MAGIC) and first.endswith(b"\n")):
            raise ValueError
        if version in (b"1", b"2"):
            return _read_version_1(stream) if version == b"1" else _read_log(stream)
    except (ValueError, TypeError, LookupError, OverflowError):
        raise CheckpointError(
            f"The checkpoint {path} is damaged or cut short. {START_AGAIN}"
        ) from None
    raise CheckpointError(
        f"The checkpoint {path} has format {version[:20].decode(errors='replace')!r}, and this "
        f"Hornbeam reads formats 1 and 2. Upgrade Hornbeam. {START_AGAIN}"
    )


def _read_log(stream: BinaryIO) -> Checkpoint:
    synced, end = int(stream.readline()), 0
    job, history, forest = None, [], ForestChanges()
    while (body := _next_entry(stream)) is not None:
        header, _, data = body.partition(b"\n")
        fields = json.loads(header)
        job = JobIdentity(**fields["job"]) if "job" in fields else job
        history += fields["history"]
        forest.apply(fields["forest"], data)
        end = stream.tell()
    # An entry that is not whole is one that a killed job was writing, unless it had been synced.
    if job is None or end < synced:
        raise ValueError
    return Checkpoint(job, history, forest.trees, forest.state, forest.parameters)


def _next_entry(stream: BinaryIO) -> bytes | None:
    checksum, _, size = stream.readline(80).rstrip().partition(b" ")
    body = stream.read(int(size)) if size.isdigit() else b""
    return body if _digest(body) == checksum else None


def _read_version_1(stream: BinaryIO) -> Checkpoint:
    checksum, body = stream.readline().rstrip(), stream.read()
    if _digest(body) != checksum:
        raise ValueError
    header, _, model = body.partition(b"\n")
    fields, forest = json.loads(header), text_format.from_text(model.decode())
    history = fields.pop("history")
    return Checkpoint(JobIdentity(**fields), history, forest.trees, forest.state, forest.parameters)


def _digest(body: bytes) -> bytes:
    return hashlib.sha256(body).hexdigest().encode()
