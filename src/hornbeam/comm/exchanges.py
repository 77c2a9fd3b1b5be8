"""Preparing the collectives that only move data.

A rank does not know how much the others hold, so each program first exchanges lengths, checks
them against the limit, and only then allocates.
"""

import hashlib
import json
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from hornbeam.comm.arrays import (
    Array,
    as_array,
    assign,
    blank,
    check_out,
    decode_layout,
    deliver,
    encode_layout,
    snapshot,
)
from hornbeam.comm.execution import Collective, Program, execute
from hornbeam.comm.group import Group
from hornbeam.comm.reductions import checked_counts
from hornbeam.comm.schedules import catalogue, movement
from hornbeam.comm.schedules.steps import Offsets, Schedule, even_offsets, offsets_of
from hornbeam.comm.signature import array_terms, disagreement, element_terms, sign
from hornbeam.errors import CommError, DataTypeError, ParameterError

_BARRIER = sign("barrier", {})


def barrier(group: Group) -> Collective:
    schedule = catalogue.schedule("barrier", "doubling", group.rank, (0,) * (group.size + 1))
    return Collective("barrier", _BARRIER, execute(schedule, np.empty(0)))


def gather(group: Group, a: Any, root: int | None, algorithm: str | None) -> Collective:
    """Gather to `root`, or with None to every rank."""
    name = "allgather" if root is None else "gather"
    catalogue.check_algorithm(name, algorithm)
    array = as_array(a)
    group.check_bytes("the array", array.nbytes)
    terms = element_terms(array.shape, array.dtype) | {"root": root, "algorithm": algorithm}
    program = _gather(group, snapshot(array), root, algorithm)
    return Collective(name, sign(name, terms), program)


def _gather(group: Group, array: Array, root: int | None, algorithm: str | None) -> Program[Any]:
    name, rank = "allgather" if root is None else "gather", group.rank
    mine = np.atleast_1d(array)
    counts = (yield from _share_numbers(group, [len(mine)]))[:, 0].tolist()
    num_bytes = _checked_total(group, counts, mine)
    algorithm = algorithm or catalogue.choose(name, group.size, sum(counts), num_bytes)
    if algorithm == "direct" and rank != root:
        counts = [count if peer == rank else 0 for peer, count in enumerate(counts)]
    offsets = offsets_of(counts)
    work = blank((offsets[-1], *mine.shape[1:]), mine.dtype)
    parts = _blocks(work, offsets)
    assign(parts[rank], mine)
    yield from execute(catalogue.schedule(name, algorithm, rank, offsets, root or 0), work)
    if root not in (None, rank):
        return None
    return parts if array.ndim else [part.reshape(()) for part in parts]


def to_json(value: Any) -> str:
    try:
        return _ENCODER.encode(value)
    except (TypeError, ValueError) as error:
        raise DataTypeError(f"only JSON values can be gathered as JSON: {error}") from error


def _plain_value(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray) and not isinstance(value, np.longdouble):
        return value.tolist()
    raise TypeError(f"found a {type(value).__name__}")


_ENCODER = json.JSONEncoder(default=_plain_value)


def allgather_json(group: Group, value: Any, name: str = "allgather_json") -> Collective:
    return Collective(name, sign(name, {}), share_json(group, to_json(value)))


def share_json(group: Group, text: str) -> Program[list[Any]]:
    parts = yield from _gather(group, np.frombuffer(text.encode(), np.uint8), None, None)
    return [json.loads(part.tobytes()) for part in parts]


def bcast(group: Group, a: Any, root: int, out: Array | None, algorithm: str | None) -> Collective:
    """The root's bytes travel with its layout behind them, so the others need not know it."""
    catalogue.check_algorithm("bcast", algorithm)
    is_root = group.rank == root
    given = as_array(a) if a is not None or is_root else None
    if out is not None:
        given = np.asarray(out) if given is None else given
        check_out(out, given.shape, given.dtype)
    layout = b"" if given is None else encode_layout(given.shape, given.dtype)
    terms = None if given is None else array_terms(given.shape, given.dtype)
    num_bytes = 0 if given is None else given.nbytes
    group.check_bytes("the array", num_bytes)
    packed = np.zeros(num_bytes + len(layout) if is_root else 0, np.uint8)
    if given is not None and is_root:
        assign(np.ndarray(given.shape, given.dtype, packed), given)
        packed[num_bytes:] = np.frombuffer(layout, np.uint8)

    def program() -> Program[Array]:
        digest = int.from_bytes(hashlib.blake2b(layout, digest_size=7).digest())
        table = (yield from _share_numbers(group, [num_bytes, len(layout), digest])).tolist()
        if any(row[1] and row != table[root] for row in table):
            everyone = yield from share_json(group, to_json(terms))
            stated = {rank: t for rank, t in zip(group.members, everyone, strict=True) if t}
            raise CommError(disagreement("bcast", stated))
        data_bytes, layout_bytes, _ = table[root]
        total = _checked_total(group, [data_bytes, layout_bytes], packed)
        work = packed if is_root else np.empty(total, np.uint8)
        chosen = algorithm or catalogue.choose("bcast", group.size, total, total)
        if algorithm is None and group.size == 2:
            chosen = "tree"  # one message, which nothing can beat
        offsets = even_offsets(total, group.size)
        yield from execute(catalogue.schedule("bcast", chosen, group.rank, offsets, root), work)
        shape, dtype = decode_layout(work[data_bytes:].tobytes(), data_bytes)
        return deliver(np.ndarray(shape, dtype, work), out)

    signature = sign("bcast", {"root": root, "algorithm": algorithm})
    return Collective("bcast", signature, program())


def alltoall_blocks(group: Group, a: Any) -> Collective:
    """One array, cut into equal blocks along its first axis."""
    array = as_array(a)
    group.check_bytes("the array", array.nbytes)
    counts = checked_counts(array, None, group.size)
    outgoing = snapshot(array)

    def program() -> Program[Array]:
        return (yield from _swap(group, _blocks(outgoing, offsets_of(counts)), counts))

    signature = sign("alltoall", array_terms(array.shape, array.dtype))
    return Collective("alltoall", signature, program())


def alltoall_parts(group: Group, parts: Sequence[Any]) -> Collective:
    """A list with an array for each rank, of any lengths."""
    arrays = [snapshot(as_array(part)) for part in parts]
    if len(arrays) != group.size:
        raise ParameterError(
            f"alltoall needs a part for each of {group.size} ranks, not {len(arrays)}"
        )
    terms = element_terms(arrays[0].shape, arrays[0].dtype)
    if any(element_terms(array.shape, array.dtype) != terms for array in arrays):
        raise ParameterError(
            "the parts of an alltoall may differ in length only, not in dtype or other axes"
        )
    num_bytes = sum(array.nbytes for array in arrays)
    group.check_bytes("the list of parts", num_bytes)

    def program() -> Program[list[Array]]:
        outgoing = [np.atleast_1d(array) for array in arrays]
        lengths = [np.array([len(part)], "<i8") for part in outgoing]
        counts = (yield from _swap(group, lengths, [1] * group.size)).tolist()
        incoming = _blocks((yield from _swap(group, outgoing, counts)), offsets_of(counts))
        return incoming if arrays[0].ndim else [part.reshape(()) for part in incoming]

    return Collective(
        "alltoall", sign("alltoall", terms | {"length": "a list of parts"}), program()
    )


def _swap(group: Group, outgoing: Sequence[Array], counts: Sequence[int]) -> Program[Array]:
    """Send `outgoing[r]` to each rank `r`; return what they sent here, joined in rank order."""
    rank, size, mine = group.rank, group.size, outgoing[group.rank]
    _checked_total(group, counts, mine)
    offsets = offsets_of([*counts, *map(len, outgoing)])
    work = blank((offsets[-1], *mine.shape[1:]), mine.dtype)
    blocks = _blocks(work, offsets)
    for peer, part in enumerate(outgoing):
        assign(blocks[rank if peer == rank else size + peer], part)
    steps = movement.alltoall_direct(rank, offsets[size:], offsets[: size + 1])
    yield from execute(Schedule.of(steps), work)
    return work[: offsets[size]]


def _share_numbers(group: Group, numbers: list[int]) -> Program[Array]:
    """A table with every rank's row of numbers."""
    table = np.empty((group.size, len(numbers)), "<i8")
    table[group.rank] = numbers
    offsets = tuple(range(group.size + 1))
    yield from execute(catalogue.schedule("allgather", "doubling", group.rank, offsets), table)
    return table


def _checked_total(group: Group, counts: Sequence[int], like: Array) -> int:
    if min(counts) < 0:
        raise CommError(f"a rank announced a negative length, {min(counts)}")
    num_bytes = sum(counts) * math.prod(like.shape[1:]) * like.itemsize
    group.check_bytes("the data from all ranks", num_bytes)
    return num_bytes


def _blocks(array: Array, offsets: Offsets) -> list[Array]:
    return [array[start:stop] for start, stop in pairwise(offsets)]
