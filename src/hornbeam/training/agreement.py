"""Checks that all ranks are running the same job. Each is collective, and raises on every rank."""

import contextlib
import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hornbeam.boosting.fingerprint import Fingerprint
from hornbeam.comm import Communicator
from hornbeam.data.targets import Targets
from hornbeam.errors import DataError, ParameterError
from hornbeam.model.file import text_format
from hornbeam.model.forest import Forest
from hornbeam.params import Config

_FILES = ("forcedsplits_filename", "forcedbins_filename")
_OPTIONAL_FIELDS = {
    "weight": "weight",
    "group": "group_offsets",
    "position": "position",
    "init_score": "init_score",
    "row_id": "row_id",
}
_SAMPLED_IDS = 256
_LISTED = 6


def digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=8).hexdigest()


def model_settings(config: Config, init: Forest | None) -> dict[str, str]:
    """Everything besides the rows that decides the trees. Files count by their contents."""
    settings = config.model_parameters()
    for name in _FILES:
        path = Path(getattr(config, name))
        settings[name] = f"file {digest(path.read_bytes())}" if path.is_file() else ""
    settings["init_model"] = ""
    if init is not None:
        trees = digest(text_format.to_text(init).partition("end of trees")[0].encode())
        settings["init_model"] = f"{init.num_rounds} rounds ({trees})"
    return settings


def agree_on_parameters(config: Config, init: Forest | None, comm: Communicator) -> None:
    if comm.size > 1:
        working = {
            "tree_learner": config.tree_learner,
            "top_k": config.top_k if config.tree_learner == "voting" else None,
            "checkpoint_dir": "a folder" if config.checkpoint_dir else "",
        }
        agree_on(model_settings(config, init) | working, comm)


def agree_on(settings: Mapping[str, Any], comm: Communicator) -> None:
    if comm.size == 1 or len({*comm.allgather_json(digest(json.dumps(settings).encode()))}) == 1:
        return
    by_rank = comm.allgather_json(settings)
    faults = []
    for name in dict.fromkeys(name for each in by_rank for name in each):
        if len(holders := _holders([each.get(name) for each in by_rank])) > 1:
            stated = (f"{value} on {_ranks(ranks)}" for value, ranks in holders.items())
            faults.append(f"{name} is {_listed([*stated], ' but ')}")
    raise ParameterError(
        f"The ranks were given different parameters: {_listed(faults, '; ')}. "
        "Give every rank the same."
    )


def agree_on_fields(targets: Targets, what: str, comm: Communicator) -> None:
    """What one rank gives for its rows, all must give that have any rows."""
    if comm.size == 1:
        return
    given = [
        name for name, field in _OPTIONAL_FIELDS.items() if getattr(targets, field) is not None
    ]
    shares = comm.allgather_json(given if targets.num_rows else None)
    for name in _OPTIONAL_FIELDS:
        having = [rank for rank, names in enumerate(shares) if names and name in names]
        lacking = [r for r, names in enumerate(shares) if names is not None and name not in names]
        if having and lacking:
            raise DataError(
                f"The {what} has {name} on {_ranks(having)} but not on {_ranks(lacking)}. "
                "Give it on every rank that has rows, or on none."
            )
    if any(names and "row_id" in names for names in shares):
        _check_ids(np.empty(0, np.int64) if targets.row_id is None else targets.row_id, what, comm)


def _check_ids(ids: Any, what: str, comm: Communicator) -> None:
    """A sample is enough to catch ids that start again on every rank."""
    samples = comm.allgather(ids[:: len(ids) // _SAMPLED_IDS + 1])
    owners = np.repeat(np.arange(comm.size), [len(sample) for sample in samples])
    sampled = np.concatenate(samples)
    clashes = np.flatnonzero(np.isin(sampled, ids) & (owners != comm.rank))[:1]
    for rank, found in enumerate(comm.allgather_json([[owners[i], sampled[i]] for i in clashes])):
        for other, row_id in found:
            raise DataError(
                f"The {what} has row_id {row_id} on {_ranks(sorted([rank, other]))}. "
                "Give each row an id that no row on any rank shares."
            )


def agree_on_rows(own: Fingerprint, what: str, comm: Communicator) -> None:
    """For `tree_learner=feature`, where each rank has the whole table."""
    holders = _holders(comm.allgather_json(own))
    if len(holders) > 1:
        tables = [_ranks(ranks) for ranks in holders.values()]
        raise DataError(
            f"With tree_learner=feature every rank needs all the rows, in the same order, but the "
            f"{what} differs between {_listed(tables, ' and ')}. To give each rank a share, "
            "use tree_learner=data."
        )


@contextlib.contextmanager
def failing_together(comm: Communicator | None) -> Iterator[None]:
    """An error here ends the other ranks too, even if this rank's caller catches it."""
    try:
        yield
    except BaseException as error:
        if comm is not None and comm.size > 1:
            comm.abort(error)
        raise


def _holders(values: list[Any]) -> dict[str, list[int]]:
    holders: dict[str, list[int]] = {}
    for rank, value in enumerate(values):
        holders.setdefault(str(value) if value not in ("", None) else "not set", []).append(rank)
    return holders


def _ranks(ranks: list[int]) -> str:
    return f"rank{'s' * (len(ranks) > 1)} {_listed(list(map(str, ranks)), ', ')}"


def _listed(items: list[str], separator: str) -> str:
    more = f" and {len(items) - _LISTED} more" if len(items) > _LISTED else ""
    return separator.join(items[:_LISTED]) + more
