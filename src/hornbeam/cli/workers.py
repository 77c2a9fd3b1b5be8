"""Running a command on one process, on local workers, or on the ranks of `mpiexec` or `srun`."""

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
from hornbeam.launch.mpi import MpiLauncher, find_mpi_launcher, unconnected_tasks
from hornbeam.params import Config
from hornbeam.runtime import log
from hornbeam.runtime.pool import thread_count

Command = Callable[[argparse.Namespace, Communicator], None]


def add_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--worker-num",
        type=int,
        default=1,
        metavar="N",
        help="train on N local processes, each with a share of the rows; the model is the same",
    )
    parser.add_argument(
        "--listen-address",
        metavar="ADDRESS",
        help="under mpiexec or srun: where each rank listens, such as 10.0.0.0/24 or '$POD_IP'",
    )
    parser.add_argument(
        "--advertise-address", metavar="ADDRESS", help="what the other ranks dial, if that differs"
    )


def run_on_ranks(command: Command, args: argparse.Namespace) -> None:
    if not 1 <= args.worker_num <= MAX_WORKERS:
        raise ParameterError(
            f"--worker-num must be from 1 to {MAX_WORKERS}: not {args.worker_num}."
        )
    if launcher := find_mpi_launcher():
        if args.worker_num > 1:
            raise ParameterError(
                f"{launcher.name} has started the workers already. Leave out --worker-num."
            )
        addresses = {"host": args.listen_address, "advertise": args.advertise_address}
        launch.run_mpi(lambda comm: _on_mpi_rank(command, args, comm, launcher), **addresses)
        return
    if (tasks := unconnected_tasks()) > 1:
        log.warning(
            f"srun started {tasks} tasks with no MPI to join them, so each trains on all its rows "
            "and writes its own model. For one job, give srun --mpi=pmix or --mpi=pmi2."
        )
    if args.listen_address or args.advertise_address:
        log.warning("The addresses are not used: only ranks of mpiexec or srun leave loopback.")
    if args.worker_num > 1:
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


def _on_mpi_rank(
    command: Command, args: argparse.Namespace, comm: Communicator, launcher: MpiLauncher
) -> None:
    if launcher.size not in (None, comm.size):
        raise CommError(
            f"{launcher.name} started {launcher.size} ranks, but mpi4py sees {comm.size}. "
            f"{launcher.remedy}"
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
