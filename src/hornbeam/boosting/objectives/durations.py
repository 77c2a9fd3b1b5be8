"""The label of a survival objective, read as an interval in which each row's event falls."""

import math
from typing import NamedTuple

import numpy as np

from hornbeam.comm import SUM, Communicator
from hornbeam.data.targets import Targets, first_fault, raise_together
from hornbeam.errors import DataError
from hornbeam.runtime.kernel import Array


class Durations(NamedTuple):
    """The bounds are equal for an event that was seen. `upper` is infinite if it never came."""

    lower: Array
    upper: Array
    given_as_bounds: bool

    @property
    def observed(self) -> Array:
        observed: Array = self.lower == self.upper
        return observed


def read_durations(label: Array, takes_bounds: bool, comm: Communicator) -> Durations:
    """Check a label of two columns. It is (time, event) if its second holds only 0 and 1."""
    first, second = np.ascontiguousarray(label.T)
    is_flag, in_order = (second == 0) | (second == 1), first <= second
    counts = np.array([len(first), is_flag.sum(), in_order.sum()], np.int64)
    rows, flags, ordered = comm.allreduce(counts, SUM).tolist()

    def require(values: Array, valid: Array, what: str, requirement: str) -> None:
        fault = first_fault(values, valid, what)
        raise_together(fault and f"{fault}, but {requirement}", comm)

    # A faulty label is taken for the form that more of its rows fit.
    as_bounds = takes_bounds and flags < rows and ordered > flags
    what = "lower bound" if as_bounds else "time"
    require(first, (first >= 0) & (first < math.inf), what, "it must be a finite number from 0 up.")
    if as_bounds:
        require(second, second > 0, "upper bound", "it must be above 0. Use inf if there is none.")
        require(first, in_order, what, "its upper bound is less. Give the label as (lower, upper).")
        return Durations(first, second, True)
    meaning = (
        "it must be 1 if the event was seen at that time, and 0 if it had not yet come. "
        "The label's columns are (time, event), in that order."
    )
    require(second, is_flag, "event", meaning)
    if takes_bounds:
        reason = "objective aft takes the logarithm of an event's time. Give it a time above 0."
        require(first, (first > 0) | (second == 0), what, reason)
    return Durations(first, np.where(second == 1, first, math.inf), False)


def require_events(durations: Durations, targets: Targets, user: str, comm: Communicator) -> None:
    ended = durations.upper < math.inf
    if targets.weight is not None:
        ended &= targets.weight > 0
    if not any(comm.allgather_json(bool(ended.any()))):
        raise DataError(
            f"The label has no events: every row with a weight is censored, and {user} needs at "
            "least one. The label's columns are (time, event), with 1 for an event."
        )
