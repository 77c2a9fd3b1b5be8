"""Checkpoints of a table: for each step, one file a server.

Server s of n holds rows s, s + n, s + 2n, ... Its file `table-STEP-s-of-n.npz` has the arrays
`version`, `job` and `rows`. A step counts once all n files are there, and only then are earlier
ones deleted, so a process that is killed at any moment leaves a whole checkpoint behind.
"""

import collections
import os
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hornbeam.errors import CheckpointError, ParameterError
from hornbeam.runtime.files import atomic_write
from hornbeam.runtime.kernel import Array

VERSION = 1

_NAME = re.compile(r"table-(\d+)-(\d+)-of-(\d+)\.npz")


@dataclass(frozen=True)
class Checkpoints:
    """A folder that all servers see. `job` describes whatever must be the same to resume."""

    directory: str | os.PathLike[str]
    job: str = ""

    @staticmethod
    def required(checkpoints: "Checkpoints | None") -> "Checkpoints":
        if checkpoints is None:
            raise ParameterError("This table has nowhere to checkpoint: give it checkpoints=.")
        return checkpoints

    def save(self, step: int, server: int, servers: int, rows: Array) -> None:
        Path(self.directory).mkdir(parents=True, exist_ok=True)
        with atomic_write(self._path(step, server, servers)) as file:
            np.savez(file, version=VERSION, job=self.job, rows=rows)
        newest, _ = self._newest_whole()
        for path, (older, _, _) in self._files().items():
            if older < newest:
                path.unlink(missing_ok=True)

    def latest(self) -> int | None:
        """The last step with all its files."""
        step, servers = self._newest_whole()
        return step if servers else None

    def restore(self, rows: Array, server: int = 0, servers: int = 1) -> None:
        """Fill a server's rows from the latest step, however many servers wrote it."""
        step, writers = self._newest_whole()
        if not writers:
            raise CheckpointError(f"{self.directory} has no whole checkpoint to restore.")
        ids = np.arange(len(rows)) * servers + server
        for writer in np.unique(ids % writers).tolist():
            path = self._path(step, writer, writers)
            stored, wanted = self._read(path), ids % writers == writer
            places = ids[wanted] // writers
            if stored.shape[1:] != rows.shape[1:] or places[-1] >= len(stored):
                raise CheckpointError(f"{path} holds a table of another shape.")
            rows[wanted] = stored[places]

    def _read(self, path: Path) -> Array:
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
                version, job, rows = int(stored["version"]), str(stored["job"]), stored["rows"]
        except (OSError, ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise CheckpointError(
                f"{path} cannot be read ({error}). Delete {self.directory} to start afresh."
            ) from None
        if version != VERSION:
            raise CheckpointError(f"{path} has format version {version}; upgrade Hornbeam.")
        if job != self.job:
            raise CheckpointError(
                f"{path} belongs to another job, with other data or parameters. "
                "Use another folder, or delete this one to start afresh."
            )
        return np.asarray(rows)

    def _path(self, step: int, server: int, servers: int) -> Path:
        return Path(self.directory, f"table-{step}-{server}-of-{servers}.npz")

    def _files(self) -> dict[Path, tuple[int, ...]]:
        matches = {path: _NAME.fullmatch(path.name) for path in Path(self.directory).glob("*.npz")}
        return {path: tuple(map(int, match.groups())) for path, match in matches.items() if match}

    def _newest_whole(self) -> tuple[int, int]:
        """Its step and number of files, or (-1, 0)."""
        found = collections.Counter((step, servers) for step, _, servers in self._files().values())
        return max((key for key, files in found.items() if files == key[1]), default=(-1, 0))
