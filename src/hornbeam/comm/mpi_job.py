"""Forming a job from the ranks of an MPI communicator."""

import atexit
import json
import socket
import sys
from typing import Any

from hornbeam.comm.addresses import rank_on_host
from hornbeam.comm.base import BaseCommunicator
from hornbeam.comm.between import InterCommunicator
from hornbeam.comm.communicator import Communicator
from hornbeam.comm.engine import Engine
from hornbeam.comm.frames import MAX_MESSAGE_BYTES
from hornbeam.comm.group import Group
from hornbeam.comm.heartbeat import HEARTBEAT_TIMEOUT, Heartbeat
from hornbeam.comm.rendezvous import CONNECT_TIMEOUT, check_limits, listen, new_secret, open_links
from hornbeam.errors import CommError, ParameterError

_SLOT_BYTES = 512


def from_mpi(
    mpi_comm: Any = None,
    *,
    heartbeat_timeout: float | None = HEARTBEAT_TIMEOUT,
    host: str | None = None,
    advertise: str | None = None,
    max_message_bytes: int = MAX_MESSAGE_BYTES,
) -> Any:
    """A Communicator over an mpi4py communicator (COMM_WORLD by default), which all its ranks call.

    An MPI inter-communicator gives an InterCommunicator. Data travels through a duplicate of
    `mpi_comm`, so the caller's own MPI traffic is undisturbed. The heartbeat travels over TCP:
    on loopback if all ranks share a machine, and otherwise at `host` (by default the host name).
    The others dial `advertise`, if that differs. With `heartbeat_timeout=None` there is none.
    The communicator closes itself at exit.
    """
    check_limits(heartbeat_timeout, max_message_bytes)
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise CommError(
            f"MPI jobs need mpi4py and an MPI library ({error}): pip install mpi4py"
        ) from error
    from hornbeam.comm.transports.mpi import MpiTransport

    given = MPI.COMM_WORLD if mpi_comm is None else mpi_comm
    if not isinstance(given, MPI.Comm) or given == MPI.COMM_NULL:
        raise ParameterError(
            f"from_mpi needs an mpi4py communicator that this rank is in, not {given!r}"
        )
    if MPI.Query_thread() < MPI.THREAD_MULTIPLE:
        raise CommError(
            "calls advance on a background thread, so MPI must be started with "
            "MPI_THREAD_MULTIPLE, which is mpi4py's default (mpi4py.rc.thread_level)"
        )
    private = MPI.Intercomm(given).Merge() if given.Is_inter() else given.Dup()
    rank, size = private.Get_rank(), private.Get_size()
    names = _allgather(private, socket.gethostname())
    heartbeat = None
    if heartbeat_timeout and size > 1:
        default = "127.0.0.1" if len(set(names)) == 1 else names[rank]
        heartbeat = _start_heartbeat(private, default, host, advertise, heartbeat_timeout)
    engine = Engine(
        rank, size, MpiTransport(private), max_message_bytes, heartbeat, rank_on_host(names, rank)
    )
    group = Group(range(size), rank, max_message_bytes)
    communicator: BaseCommunicator
    if given.Is_inter():
        first_size = given.Get_size() if rank == given.Get_rank() else size - given.Get_size()
        communicator = InterCommunicator(engine, group, first_size, owns_job=True)
    else:
        communicator = Communicator(engine, group, owns_job=True)
    atexit.register(_close_at_exit, communicator)
    # MPI deletes COMM_SELF's attributes first when the program itself calls MPI.Finalize().
    MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=lambda *_: communicator.close()), True)
    return communicator


def _close_at_exit(communicator: BaseCommunicator) -> None:
    from mpi4py.run import set_abort_status

    uncaught = getattr(sys, "last_value", None)
    # Interactive sessions and test runners set last_value too, for errors that they survive.
    if (
        uncaught is not None
        and uncaught.__traceback__
        and not uncaught.__traceback__.tb_frame.f_back
        and not hasattr(sys, "ps1")
    ):
        communicator.abort(uncaught)
        set_abort_status(1)
    try:
        communicator.close()
    except Exception:
        set_abort_status(1)  # Python prints an error raised at exit, but would still report success
        raise


def _start_heartbeat(
    mpi_comm: Any, default: str, host: str | None, advertise: str | None, timeout: float
) -> Heartbeat | None:
    try:
        with listen(default, host, advertise) as listener:
            offers = _allgather(mpi_comm, [listener.address, new_secret().hex()])
            addresses, secret = [address for address, _ in offers], bytes.fromhex(offers[0][1])
            rank = mpi_comm.Get_rank()
            return open_links(
                listener, rank, addresses, secret, CONNECT_TIMEOUT, timeout, data=False
            )[1]
    except CommError as error:
        from mpi4py.run import set_abort_status

        set_abort_status(1)  # the other ranks are waiting inside MPI
        raise CommError(
            f"{error}. This connection is for the heartbeat: give a network or an address that "
            "the other ranks can reach, as --listen-address and --advertise-address or as "
            "from_mpi's host= and advertise=, or heartbeat_timeout=None to do without"
        ) from error


def _allgather(mpi_comm: Any, value: Any) -> list[Any]:
    """As JSON, because mpi4py's own `allgather` would unpickle what arrives."""
    slots = bytearray(_SLOT_BYTES * mpi_comm.Get_size())
    mpi_comm.Allgather(json.dumps(value).encode().ljust(_SLOT_BYTES), slots)
    return [json.loads(slots[at : at + _SLOT_BYTES]) for at in range(0, len(slots), _SLOT_BYTES)]
