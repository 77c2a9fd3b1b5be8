"""Non-blocking collectives that are right for every operation, in one process, over TCP or MPI.

    def work(c):
        request = c.iallreduce(counts, comm.SUM)
        ...                                  # the call advances meanwhile
        return request.wait()

    results = launch.run(work, n_workers=4)

From the top down: a `communicator` prepares a call (`reductions`, `exchanges`) as a program that
runs `schedules`; the `router` matches its frames; the `engine` drives one of the `transports`.
"""

from hornbeam.comm.between import ROOT, InterCommunicator
from hornbeam.comm.communicator import Communicator, single
from hornbeam.comm.engine import Request, WaitTimeoutError
from hornbeam.comm.mpi_job import from_mpi
from hornbeam.comm.ops import BAND, BOR, BXOR, LAND, LOR, LXOR, MAX, MIN, PROD, SUM, Op
from hornbeam.comm.rendezvous import Listener, new_secret
from hornbeam.comm.tasks import Message
from hornbeam.errors import CommError

__all__ = [
    "BAND",
    "BOR",
    "BXOR",
    "LAND",
    "LOR",
    "LXOR",
    "MAX",
    "MIN",
    "PROD",
    "ROOT",
    "SUM",
    "CommError",
    "Communicator",
    "InterCommunicator",
    "Listener",
    "Message",
    "Op",
    "Request",
    "WaitTimeoutError",
    "from_mpi",
    "new_secret",
    "single",
]
