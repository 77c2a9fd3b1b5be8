"""Allreduce between two ranks, against a bare socket and against mpi4py's own.

    python -m benchmarks.collectives [--only tcp|mpi]

Rivals take turns in short bursts within one run, and each figure is the median burst.
"""

import argparse
import contextlib
import hashlib
import select
import shutil
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from hornbeam import comm, launch

SIZES = {"8 B": 8, "64 KB": 64 << 10, "4 MB": 4 << 20}
BURSTS = 15


def median_seconds(c, rivals, calls):
    """Seconds per call for each rival, on the slower rank."""
    times = {name: [] for name in rivals}
    for _ in range(BURSTS):
        for name, call in rivals.items():
            call()
            c.barrier()
            start = time.perf_counter()
            for _ in range(calls):
                call()
            times[name].append((time.perf_counter() - start) / calls)
    return {name: statistics.median(c.allreduce(times[name], comm.MAX)) for name in rivals}


def compare(c, transport, baselines):
    """`baselines(array)` gives the rivals; ratios are to the first."""
    for label, num_bytes in SIZES.items():
        array = np.arange(num_bytes // 8, dtype=np.int64)
        out = c.allreduce(array)
        assert np.array_equal(out, 2 * array)
        rivals = baselines(array) | {
            "allreduce": lambda array=array: c.allreduce(array),
            "allreduce, out=": lambda array=array, out=out: c.allreduce(array, out=out),
            "iallreduce, wait": lambda array=array: c.iallreduce(array).wait(),
            "iallreduce, copy=False": lambda array=array: c.iallreduce(array, copy=False).wait(),
        }
        seconds = median_seconds(c, rivals, calls=20 if num_bytes > 1 << 20 else 300)
        base = next(iter(seconds.values()))
        for name, value in seconds.items():
            report(
                c, f"{transport} {label:>6}  {name:<24}{value * 1e6:8.1f} us {value / base:6.2f}x"
            )


def report(c, line):
    if c.rank == 0:
        print(line, flush=True)


def bare_link(c):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = int(c.bcast(server.getsockname()[1]))
        link = socket.create_connection(("127.0.0.1", port)) if c.rank else server.accept()[0]
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    link.setblocking(False)
    return link


def exchange(link, outgoing, incoming, sleep):
    """Send and receive the same number of bytes at once."""
    while True:
        if outgoing:
            with contextlib.suppress(BlockingIOError):
                outgoing = outgoing[link.send(outgoing) :]
        if not outgoing and not incoming:
            return
        readable, _, _ = select.select(
            [link] if incoming else [], [link] if outgoing else [], [], None if sleep else 0
        )
        if readable:
            incoming = incoming[link.recv_into(incoming) :]


def overlap(c, transport):
    """How much of a transfer is hidden behind a kernel that runs without the interpreter's lock.

    With a core for each rank and no more, the transfer's copying competes with the kernel. The
    idle kernel shows what a spare core, a GPU or a network card would leave to be seen.
    """
    array, block = np.arange(SIZES["4 MB"] // 8, dtype=np.int64), bytes(16 << 20)
    kernels = {"busy": lambda: hashlib.sha256(block), "idle": lambda: time.sleep(0.008)}
    for name, kernel in kernels.items():
        held = []

        def both(kernel=kernel, held=held):
            start = time.perf_counter()
            request = c.iallreduce(array, copy=False)
            kernel_start = time.perf_counter()
            kernel()
            kernel_time = time.perf_counter() - kernel_start
            is_done = request.test()
            request.wait()
            held.append((time.perf_counter() - start - kernel_time, is_done))

        rivals = {"transfer": lambda: c.allreduce(array), "kernel": kernel, "both": both}
        transfer, alone, together = median_seconds(c, rivals, calls=4).values()
        in_calls = statistics.median(seconds for seconds, _ in held)
        report(
            c,
            f"{transport} overlap, {name} kernel: transfer {transfer * 1e3:.2f} ms, kernel "
            f"{alone * 1e3:.2f} ms, both {together * 1e3:.2f} ms; "
            f"caller held {in_calls * 1e3:.2f} ms, so {1 - in_calls / transfer:.0%} overlaps; "
            f"{statistics.mean(is_done for _, is_done in held):.0%} of calls end before the kernel",
        )


def over_tcp(c):
    with bare_link(c) as link:

        def baselines(array):
            outgoing, incoming = array.data.cast("B"), np.empty_like(array).data.cast("B")
            return {
                "bare socket": lambda: exchange(link, outgoing, incoming, sleep=True),
                "bare socket, spinning": lambda: exchange(link, outgoing, incoming, sleep=False),
            }

        compare(c, "tcp", baselines)
    overlap(c, "tcp")


def over_mpi(c):
    from mpi4py import MPI

    def baselines(array):
        out = np.empty_like(array)
        return {"mpi4py Allreduce": lambda: MPI.COMM_WORLD.Allreduce(array, out)}

    compare(c, "mpi", baselines)
    overlap(c, "mpi")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=["tcp", "mpi"])
    parser.add_argument("--data", help="not used: this benchmark needs no data")
    parser.add_argument("--as-mpi-rank", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.as_mpi_rank:
        return launch.run_mpi(over_mpi)
    if args.only != "mpi":
        launch.run(over_tcp, 2)
    if args.only != "tcp":
        mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which(
            "mpiexec"
        )
        if mpiexec is None:
            sys.exit("mpiexec was not found: pip install mpi4py mpich, or pass --only tcp")
        rank = [sys.executable, "-m", "benchmarks.collectives", "--as-mpi-rank"]
        subprocess.run([mpiexec, "-n", "2", *rank], check=True)


if __name__ == "__main__":
    main()
