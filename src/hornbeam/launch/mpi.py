"""Ranks that `mpiexec` or `srun` has started already."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from hornbeam.comm import from_mpi
from hornbeam.launch.job import arguments_by_rank

T = TypeVar("T")


@dataclass(frozen=True)
class MpiLauncher:
    """The program that started this process as a rank of an MPI job."""

    name: str
    size: int | None  # None if only MPI can tell
    remedy: str  # for when mpi4py does not find the other ranks


def find_mpi_launcher() -> MpiLauncher | None:
    """What the environment says of this process's job. A job of one rank counts as none."""
    # MPICH and its relatives set the first, as does `srun --mpi=pmi2`, and Open MPI the second.
    size = _first_count("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")
    if size is None and "PMIX_RANK" not in os.environ:
        return None
    slurm_size = _first_count("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS")
    if (size or slurm_size) == 1:
        return None
    if size is None and slurm_size:
        remedy = (
            "Give srun the --mpi= option of the MPI library that mpi4py loads (pmix for Open MPI, "
            "pmi2 for MPICH), or --mpi=none if the tasks are separate jobs."
        )
        return MpiLauncher("srun", slurm_size, remedy)
    return MpiLauncher("mpiexec", size, "Use the mpiexec of the MPI library that mpi4py loads.")


def unconnected_tasks() -> int:
    """How many tasks `srun` has started with no MPI to join them. A batch script is not one."""
    if {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "PMIX_RANK"} & os.environ.keys():
        return 0
    return _first_count("SLURM_STEP_NUM_TASKS") or 0


def _first_count(*names: str) -> int | None:
    return next((int(os.environ[n]) for n in names if os.environ.get(n, "").isdecimal()), None)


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
