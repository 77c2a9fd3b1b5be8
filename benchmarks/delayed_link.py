"""Two ranks, each in a network namespace of its own, joined by a link that delays every packet.

It needs Linux, `ip`, and Debian's vde-switch and vde-wirefilter. Packets pass through those two
programs, which limits the link's rate and takes processor time from the ranks.
"""

import contextlib
import ctypes
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hornbeam.comm import Communicator, Listener, new_secret

_ISOLATED = "HORNBEAM_BENCHMARK_IS_ISOLATED"
_NEW_NETWORK = 0x40000000  # CLONE_NEWNET


def _run(command: str) -> None:
    subprocess.run(command.split(), check=True)


def isolate(command: list[str]) -> None:
    """Start this program again, as `command`, in a namespace that has only loopback."""
    if _ISOLATED not in os.environ:
        os.execvpe("unshare", ["unshare", "-rn", *command], os.environ | {_ISOLATED: "1"})
    _run("ip link set lo up")


@contextlib.contextmanager
def link(milliseconds: float) -> Iterator[None]:
    """Make the devices end0 and end1, for `join` to take."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as cleanup:
        hub = Path(folder, "hub")
        for end, command in enumerate(
            [
                f"vde_switch --hub --tap end0 --sock {hub}",
                f"wirefilter -v {hub}:tap://end1 -d {milliseconds}",
            ]
        ):
            _run(f"ip tuntap add end{end} mode tap")
            _run(f"ip link set end{end} up")
            # Each ends when its input does.
            program = subprocess.Popen(
                command.split(), stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
            )
            cleanup.enter_context(program)
            cleanup.callback(program.terminate)
            time.sleep(1)
        yield


def join(control: Communicator) -> Communicator:
    """Move this rank to its end of the link. `control` is connected, and stays so."""
    end, host = f"end{control.rank}", f"10.0.0.{control.rank + 1}"
    if ctypes.CDLL(None, use_errno=True).unshare(_NEW_NETWORK):
        raise OSError(ctypes.get_errno(), "cannot make a network namespace")
    _run(f"nsenter --net=/proc/{os.getppid()}/ns/net ip link set {end} netns {os.getpid()}")
    _run(f"ip address add {host}/24 dev {end}")
    _run(f"ip link set {end} up")
    _run("ip link set lo up")
    listener = Listener(host)
    addresses, secrets = zip(
        *control.allgather_json([listener.address, new_secret().hex()]), strict=True
    )
    return listener.connect(control.rank, addresses, bytes.fromhex(secrets[0]))


def probe(comm: Communicator) -> tuple[float, float]:
    """The seconds that a small collective takes, and the bytes a second that a large one sends."""

    def seconds(words: int, calls: int) -> float:
        array = np.zeros(2 * words, np.int64)
        comm.reduce_scatter(array)
        start = time.perf_counter()
        for _ in range(calls):
            comm.reduce_scatter(array)
        return (time.perf_counter() - start) / calls

    latency, words = seconds(1, 200), 1 << 17
    return latency, 8 * words / (seconds(words, 10) - latency)
