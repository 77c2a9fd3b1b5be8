"""Launchers: each runs `fn(comm)`, or `fn(comm, shard)`, on every rank, and does nothing else."""

from hornbeam.launch.dask import run_dask
from hornbeam.launch.mpi import run_mpi
from hornbeam.launch.processes import run
from hornbeam.launch.spark import run_spark
from hornbeam.launch.threads import run_threads

__all__ = ["run", "run_dask", "run_mpi", "run_spark", "run_threads"]
