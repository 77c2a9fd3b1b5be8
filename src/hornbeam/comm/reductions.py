"""Preparing the collectives that combine: check the call, copy the input, pick the schedule.

The input is copied before anything is sent or written. That one copy is why `out=` may overlap
the input in any way, and why the caller may reuse the input as soon as the call returns. A large
blocking call, whose input nothing can change meanwhile, does without the copy where it can
(`lend`), and so does a non-blocking one whose caller promises as much.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from hornbeam.comm.arrays import (
    Array,
    DType,
    Shape,
    as_array,
    assign,
    blank,
    check_out,
    deliver,
    is_plain,
    snapshot,
)
from hornbeam.comm.execution import Collective, Program, execute
from hornbeam.comm.group import Group, whole_number
from hornbeam.comm.ops import Op
from hornbeam.comm.recycling import temporary
from hornbeam.comm.schedules import catalogue
from hornbeam.comm.schedules.lending import with_lent_input
from hornbeam.comm.schedules.steps import WORK, Region, Schedule, block, even_offsets, offsets_of
from hornbeam.comm.signature import array_terms, sign
from hornbeam.errors import ParameterError


def operand(a: Any, op: Op) -> Array:
    array = as_array(a)
    if not isinstance(op, Op):
        raise ParameterError(
            f"op must be a built-in such as comm.SUM, or comm.Op(function), not {op!r}"
        )
    op.check(array.dtype)
    return array


def reduction(
    group: Group,
    name: str,
    a: Any,
    op: Op,
    out: Array | None,
    algorithm: str | None,
    root: int = 0,
    *,
    lend: bool = False,
) -> Collective:
    """Allreduce, reduce, scan or exscan: those whose result has the input's shape."""
    array = operand(a, op)
    group.check_bytes("the array", array.nbytes)
    has_result = group.rank == root if name == "reduce" else name != "exscan" or group.rank > 0
    if not has_result:
        out = None
    elif out is not None:
        check_out(out, array.shape, array.dtype)
    is_in_out = type(out) is np.ndarray and out.dtype == array.dtype and is_plain(out)
    may_lend = (
        lend and _is_worth_lending(array) and not (is_in_out and np.may_share_memory(array, out))
    )
    signature, schedule, is_lent = _plan(
        name,
        group.rank,
        group.size,
        array.shape,
        array.dtype,
        repr(op),
        op.commutative,
        algorithm,
        may_lend,
        root,
    )
    work = out if is_in_out and out is not None else blank(array.shape, array.dtype)
    if not is_lent and work is not array:
        assign(work, array)
    lent = array if is_lent else None

    def program() -> Program[Array | None]:
        yield from execute(schedule, work, op, lent)
        return deliver(work, out) if has_result else None

    return Collective(name, signature, program())


def reduce_scatter(
    group: Group,
    a: Any,
    op: Op,
    counts: Sequence[int] | None,
    out: Array | None,
    algorithm: str | None,
    *,
    lend: bool = False,
) -> Collective:
    array, name = operand(a, op), "reduce_scatter"
    group.check_bytes("the array", array.nbytes)
    counts = checked_counts(array, counts, group.size)
    may_lend = lend and _is_worth_lending(array)
    signature, schedule, is_lent = _plan(
        name,
        group.rank,
        group.size,
        array.shape,
        array.dtype,
        repr(op),
        op.commutative,
        algorithm,
        may_lend,
        0,
        counts,
    )
    start, count = sum(counts[: group.rank]), counts[group.rank]
    if out is not None:
        check_out(out, (count, *array.shape[1:]), array.dtype)
    work = temporary(array.shape, array.dtype)
    if not is_lent:
        assign(work, array)
    lent = array if is_lent else None

    def program() -> Program[Array]:
        yield from execute(schedule, work, op, lent)
        return own_block(work, start, count, out)

    return Collective(name, signature, program())


def _is_worth_lending(array: Array) -> bool:
    return array.nbytes > catalogue.SMALL_BYTES and array.ndim > 0 and is_plain(array)


def own_block(work: Array, start: int, count: int, out: Array | None) -> Array:
    mine = work[start : start + count]
    # A view would keep all of `work`, which may be part of a larger recycled block.
    return snapshot(mine) if out is None else deliver(mine, out)


def checked_counts(array: Array, counts: Sequence[int] | None, size: int) -> tuple[int, ...]:
    """How many elements each rank gets. None means equal blocks."""
    if array.ndim == 0:
        raise ParameterError("a scalar cannot be scattered; pass an array with a first axis")
    length = len(array)
    if counts is None:
        if length % size:
            raise ParameterError(f"{length} elements do not divide into {size} equal blocks")
        return (length // size,) * size
    counts = tuple([whole_number("each of counts", count, 0, length) for count in counts])
    if len(counts) != size or sum(counts) != length:
        raise ParameterError(
            f"counts must have one entry for each of {size} ranks and add up to the array's "
            f"length, {length}; it has {len(counts)} that add up to {sum(counts)}"
        )
    return counts


@lru_cache(maxsize=256)
def _plan(
    name: str,
    rank: int,
    size: int,
    shape: Shape,
    dtype: DType,
    op_name: str,
    commutative: bool,
    algorithm: str | None,
    may_lend: bool,
    root: int,
    counts: tuple[int, ...] | None = None,
) -> tuple[bytes, Schedule, bool]:
    """The signature, the schedule, and whether that reads the caller's array in place."""
    catalogue.check_algorithm(name, algorithm, commutative)
    length, num_bytes = shape[0] if shape else 1, math.prod(shape) * dtype.itemsize
    algorithm = algorithm or catalogue.choose(name, size, length, num_bytes, commutative)
    terms = {"root": root, "operation": op_name, "counts": counts, "algorithm": algorithm}
    offsets = even_offsets(length, size) if counts is None else offsets_of(counts)
    signature = sign(name, array_terms(shape, dtype) | terms)
    schedule = catalogue.schedule(name, algorithm, rank, offsets, root)
    result = Region(WORK, 0, length) if counts is None else block(offsets, rank)
    lending = with_lent_input(schedule, offsets, result) if may_lend else None
    return signature, lending or schedule, lending is not None
