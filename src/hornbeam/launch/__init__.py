"""Launchers: each runs `fn(comm)`, or `fn(comm, shard)`, on every rank, and does nothing else."""

from hornbeam.launch.mpi import run_mpi
from hornbeam.launch.processes import run
from hornbeam.launch.threads import run_threads

__all__ = ["run", "run_mpi", "run_threads"]
