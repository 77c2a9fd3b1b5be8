"""How a rank in another process ended, in a form that can travel back to its launcher."""

import contextlib
import pickle
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cloudpickle

from hornbeam.comm import Communicator
from hornbeam.errors import HornbeamError, HornbeamWarning
from hornbeam.launch.job import as_failure, root_cause


class RankTraceback(Exception):
    """The traceback of an exception in another process, shown as that exception's cause."""


@dataclass(frozen=True)
class Report:
    value: bytes | None
    """The pickled result or exception; None for an exception that cannot be pickled."""
    traceback: str | None = None
    lost_a_peer: bool = False
    """Whether it failed because another rank died or froze, so that trying again may help."""


def run_rank(communicator: Communicator, call: Callable[[], Any]) -> Report:
    """Make the call, leave the job, and say how it went."""
    try:
        with communicator:
            return Report(cloudpickle.dumps(call()))
    except BaseException as error:
        lost_a_peer = bool(communicator._engine.router.lost)
        return replace(report_of(error, communicator.rank), lost_a_peer=lost_a_peer)


@contextlib.contextmanager
def warnings_to_report(rank: int) -> Iterator[list[str]]:
    """Nobody reads a worker's log. On rank 0, the list gets the block's warnings as it ends."""
    messages: list[str] = []
    if rank:  # ranks may be threads, and only one of them can change the filters
        yield messages
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", HornbeamWarning)
        yield messages
    messages += dict.fromkeys(str(w.message) for w in caught if w.category is HornbeamWarning)


def report_of(error: BaseException, rank: int) -> Report:
    details = "".join(traceback.format_exception(error))
    with contextlib.suppress(Exception):
        pickled = cloudpickle.dumps(as_failure(error, rank))
        pickle.loads(pickled)  # an exception with its own __init__ often cannot be rebuilt
        return Report(pickled, details)
    return Report(None, details)


def error_of(report: Report, rank: int) -> BaseException:
    if report.value is None:
        return HornbeamError(f"rank {rank} failed:\n\n{report.traceback}")
    error: BaseException = pickle.loads(report.value)
    error.__cause__ = RankTraceback(f"on rank {rank}:\n{report.traceback}")
    return error


def results_of(reports: Sequence[Report]) -> list[Any]:
    """What the ranks returned. If any failed, the first cause is raised."""
    if errors := [error_of(each, rank) for rank, each in enumerate(reports) if each.traceback]:
        raise root_cause(errors)
    return [pickle.loads(each.value or b"") for each in reports]
