"""The file in `checkpoint_dir`.

Its first line is `hornbeam-checkpoint VERSION`, and its second the SHA-256 of all that follows:
a line of JSON with the fields of `Checkpoint`, and then the model file's text.
"""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hornbeam.errors import CheckpointError
from hornbeam.runtime.files import atomic_write

FILE_NAME = "hornbeam.checkpoint"
START_AGAIN = "To start again, delete it or choose another checkpoint_dir."

_MAGIC = b"hornbeam-checkpoint "
_VERSION = b"1"


@dataclass(frozen=True)
class Checkpoint:
    settings: dict[str, str]  # as the job began
    datasets: list[list[Any]]  # the name and the Fingerprint of each
    order_matters: bool  # whether anything has depended on the rows' keys
    measures: list[list[str]]  # the dataset and metric of each of a round's own results
    history: list[dict[str, Any]]  # per round: its `results`, and its `scheduled` parameters
    model: str


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    header = {name: value for name, value in vars(checkpoint).items() if name != "model"}
    body = f"{json.dumps(header)}\n{checkpoint.model}".encode()
    with atomic_write(path) as file:
        file.write(b"%s%s\n%s\n" % (_MAGIC, _VERSION, hashlib.sha256(body).hexdigest().encode()))
        file.write(body)


def read_checkpoint(content: bytes, path: Path) -> Checkpoint:
    damaged = CheckpointError(f"The checkpoint {path} is damaged or cut short. {START_AGAIN}")
    first, *rest = content.split(b"\n", 2)
    if not first.startswith(_MAGIC) or len(rest) < 2:
        raise damaged
    if (version := first.removeprefix(_MAGIC)) != _VERSION:
        raise CheckpointError(
            f"The checkpoint {path} has format {version[:20].decode(errors='replace')!r}, and this "
            f"Hornbeam reads format {_VERSION.decode()}. Upgrade Hornbeam. {START_AGAIN}"
        )
    checksum, body = rest
    if hashlib.sha256(body).hexdigest().encode() != checksum:
        raise damaged
    header, _, model = body.partition(b"\n")
    try:
        return Checkpoint(**json.loads(header), model=model.decode())
    except (ValueError, TypeError):
        raise damaged from None
