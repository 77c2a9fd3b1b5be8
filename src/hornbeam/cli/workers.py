"""Running a command on one process, on local workers, or on the ranks that `mpiexec` started."""

import argparse
import os
import socket
from collections.abc import Callable, Mapping
from typing import Any

from hornbeam import launch
from hornbeam.boosting.growth.strategies import holders_of_rows
from hornbeam.cli import plain_warnings
from hornbeam.comm import Communicator, single
from hornbeam.errors import CommError, HornbeamError, ParameterError
from hornbeam.launch.job import MAX_WORKERS
from hornbeam.params import Config
from hornbeam.runtime import log
from hornbeam.runtime.pool import thread_count

Command = Callable[[argparse.Namespace, Communicator], None]

# MPICH and its relatives set the first, and Open MPI the second.
_MPI_SIZES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")


def add_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--worker-num",
        type=int,
        default=1,
        metavar="N",
        help="train on N local processes, each with a share of the rows; the model is the same",
    )


def mpi_size() -> int:
    """How many copies of this command `mpiexec` has started."""
    return max(int(os.environ.get(name) or 1) for name in _MPI_SIZES)


def run_on_ranks(command: Command, args: argparse.Namespace) -> None:
    if not 1 <= args.worker_num <= MAX_WORKERS:
        raise ParameterError(
            f"--worker-num must be from 1 to {MAX_WORKERS}: not {args.worker_num}."
        )
    if mpi_size() > 1 and args.worker_num > 1:
        raise ParameterError("mpiexec has started the workers already. Leave out --worker-num.")
    if mpi_size() > 1:
        launch.run_mpi(lambda comm: _on_mpi_rank(command, args, comm))
    elif args.worker_num > 1:
        launch.run(lambda comm: _on_worker(command, args, comm), args.worker_num)
    else:
        command(args, single())


def _on_rank(command: Command, args: argparse.Namespace, comm: Communicator) -> None:
    """Rank 0 speaks for all."""
    log.redirect(log.Sink(_ignore, _ignore) if comm.rank else None)
    command(args, comm)


def _on_worker(command: Command, args: argparse.Namespace, comm: Communicator) -> None:
    with plain_warnings():
        _on_rank(command, args, comm)


def _ignore(message: str) -> None:
    pass


def _on_mpi_rank(command: Command, args: argparse.Namespace, comm: Communicator) -> None:
    if comm.size != mpi_size():
        raise CommError(
            f"mpiexec started {mpi_size()} ranks, but mpi4py sees {comm.size}. "
            "Use the mpiexec of the MPI library that mpi4py loads."
        )
    try:
        _on_rank(command, args, comm)
    except CommError:
        if comm.rank:
            raise SystemExit(1) from None  # rank 0 has the same news
        raise
    except (HornbeamError, OSError) as error:
        comm.abort(str(error))  # without a traceback, which a fault of the input does not need
        raise


def readers(values: Mapping[str, Any], comm: Communicator) -> Communicator:
    """The ranks among which a file's rows are shared out."""
    return holders_of_rows(values.get("tree_learner", Config.tree_learner), comm)


def with_threads(values: dict[str, Any], comm: Communicator) -> dict[str, Any]:
    """Ranks that may use the same cores share them out, unless told how many to use."""
    if comm.size == 1:
        return values
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    places = comm.allgather_json([socket.gethostname(), cores])
    if values.get("num_threads", 0) > 0 or os.environ.get("OMP_NUM_THREADS"):
        return values
    return values | {"num_threads": max(1, thread_count() // places.count(places[comm.rank]))}
