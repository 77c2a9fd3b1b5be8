"""Ways to get ranks in a test, and helpers for tests of failures."""

import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import pytest

from hornbeam import comm, launch

REPOSITORY = Path(__file__).parents[2]


def over_tcp(fn, size, **options):
    """Real sockets between threads, which start far sooner than processes."""
    listeners, secret = [comm.Listener() for _ in range(size)], comm.new_secret()
    addresses = [listener.address for listener in listeners]

    def main(rank):
        with listeners[rank].connect(rank, addresses, secret, **options) as c:
            return fn(c)

    with ThreadPoolExecutor(size) as pool:
        return list(pool.map(main, range(size)))


on_each_transport = pytest.mark.parametrize(
    "run", [launch.run_threads, over_tcp], ids=["memory", "tcp"]
)


def errors_of(run, fn, size):
    """The exception that `fn` raises on each rank, or None."""

    def caught(c):
        try:
            fn(c)
        except Exception as error:
            return error

    return run(caught, size)


def mpiexec(size, code, timeout=200):
    """Run Python code on MPI ranks. mpiexec listens on every interface, so it is given only one."""
    program = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
    if program is None or find_spec("mpi4py") is None:
        pytest.skip("needs mpiexec and mpi4py: pip install mpi4py mpich")
    isolated = []
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        isolated = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        if not shutil.which("unshare") or subprocess.run([*isolated, "true"]).returncode:
            pytest.skip("needs unshare and ip, to keep mpiexec off the network")
    command = [*isolated, program, "-n", str(size), sys.executable, "-c", code]
    environment = os.environ | {"PYTHONPATH": f"{REPOSITORY}/src:{REPOSITORY}"}
    with subprocess.Popen(
        command,
        env=environment,
        text=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        try:
            output, errors = process.communicate(timeout=timeout)
        finally:
            process.terminate()  # unlike a kill, this lets mpiexec end its ranks
    return subprocess.CompletedProcess(command, process.returncode, output, errors)
