"""A call's signature: the arguments that all ranks must agree on, as JSON in each message."""

import json
from collections.abc import Mapping
from typing import Any

from hornbeam.comm.arrays import DType, Shape, dtype_name
from hornbeam.comm.frames import MAX_NOTE_BYTES
from hornbeam.errors import ParameterError

Terms = Mapping[str, Any]


def sign(call: str, terms: Terms) -> bytes:
    return checked_note(json.dumps({"call": call, **terms}, separators=(",", ":")).encode())


def checked_note(note: bytes) -> bytes:
    if len(note) > MAX_NOTE_BYTES:
        raise ParameterError(
            f"describing this array takes {len(note):,} bytes, over the limit of "
            f"{MAX_NOTE_BYTES:,}; use a dtype with fewer fields"
        )
    return note


def element_terms(shape: Shape, dtype: DType) -> dict[str, Any]:
    return {
        "dtype": dtype_name(dtype),
        "number of axes": len(shape),
        "shape of an element": str(shape[1:]),
    }


def array_terms(shape: Shape, dtype: DType) -> dict[str, Any]:
    return {**element_terms(shape, dtype), "length": shape[0] if shape else 1}


def disagreement(where: str, terms_by_rank: Mapping[int, Terms]) -> str | None:
    """Name the first term on which a rank differs from the lowest rank."""
    (first, expected), *rest = sorted(terms_by_rank.items())
    for rank, terms in rest:
        for name in {**expected, **terms}:
            if expected.get(name) != terms.get(name):
                return (
                    f"ranks disagree on the {name} in {where}: "
                    f"rank {first} has {expected.get(name)}, rank {rank} has {terms.get(name)}"
                )
    return None
