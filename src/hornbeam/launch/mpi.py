"""Ranks that `mpiexec` has started already."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from hornbeam.comm import from_mpi
from hornbeam.launch.job import arguments_by_rank

T = TypeVar("T")


def run_mpi(fn: Callable[..., T], *, shards: Iterable[Any] | None = None, **options: Any) -> T:
    """Run `fn` on this rank and return this rank's result. `options` go to `comm.from_mpi`.

    An exception is raised here, the other ranks get a CommError that quotes it, and the whole job
    ends with a failing status when this process exits, however busy the others are.
    """
    with from_mpi(**options) as communicator:
        try:
            arguments = arguments_by_rank(fn, communicator.size, shards)
            return fn(communicator, *arguments[communicator.rank])
        except BaseException:
            from mpi4py.run import set_abort_status

            set_abort_status(1)
            raise
