"""The program of a rank that `launch.run` has started.

It talks to its launcher through private pipes, never a socket: it reports its address, reads the
job, and reports how the job ended.
"""

import contextlib
import os
import select
import signal
import sys
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

from hornbeam.comm import Listener
from hornbeam.comm.handshake import Address
from hornbeam.launch.reports import Report, report_of


@dataclass(frozen=True)
class RankConfig:
    """What a rank needs to join the others."""

    rank: int
    addresses: list[Address]
    secret: bytes = field(repr=False)
    options: dict[str, Any]
    argv: list[str]


def main(inputs_fd: int, reports_fd: int, sentinel_fd: int) -> None:
    for descriptor in (inputs_fd, reports_fd, sentinel_fd):
        os.set_inheritable(descriptor, False)
    _die_with_launcher(sentinel_fd)
    inputs, reports = Connection(inputs_fd, writable=False), Connection(reports_fd, readable=False)
    listener = Listener()
    reports.send(listener.address)
    config: RankConfig = inputs.recv()
    sys.argv = config.argv
    try:
        communicator = listener.connect(
            config.rank, config.addresses, config.secret, **config.options
        )
    except Exception as error:
        return reports.send(report_of(error, config.rank))
    try:
        fn, arguments = inputs.recv(), inputs.recv()
        report = Report(cloudpickle.dumps(fn(communicator, *arguments)))
        _flush_output()
        communicator.close()
    except BaseException as error:
        communicator.abort(error)
        _flush_output()
        report = report_of(error, config.rank)
    reports.send(report)
    communicator.close()


def _flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()


def _die_with_launcher(sentinel: int) -> None:
    """Have the system kill this process group when the launcher's end of a pipe closes.

    That needs no Python code to run here, so it ends a busy or stopped rank too, and it happens
    even if the launcher is itself killed outright.
    """
    import fcntl  # Windows has none, and imports this module all the same

    if sys.platform == "linux":
        fcntl.fcntl(sentinel, fcntl.F_SETSIG, signal.SIGKILL)
    else:
        signal.signal(signal.SIGIO, lambda *_: os.killpg(0, signal.SIGKILL))
    fcntl.fcntl(sentinel, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(sentinel, fcntl.F_SETFL, os.O_ASYNC)
    poll = select.poll()
    poll.register(sentinel)
    if poll.poll(0):  # it has closed already
        os._exit(1)
