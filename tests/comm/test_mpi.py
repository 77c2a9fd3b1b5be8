import pytest

from tests.comm.ranks import mpiexec

pytestmark = pytest.mark.engine

PRELUDE = "import os, signal, time, numpy as np; from hornbeam import comm, launch\n"


def succeeds(size, code):
    result = mpiexec(size, PRELUDE + code)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_contract():
    code = "from tests.comm.contract import check_all; print('rank', launch.run_mpi(check_all))"
    assert succeeds(3, code).count("rank") == 3


def test_results_equal_those_of_mpi_itself():
    assert succeeds(3, "from tests.comm.against_mpi import main; main()").count("same") == 3


def test_a_message_over_2_gib():
    code = """
c, places = comm.from_mpi(), [0, 1 << 30, 1 << 31, -1]
if c.rank:
    array = np.zeros((1 << 31) + 9, np.uint8)
    array[places] = 1, 2, 3, 4
    c.send(array, 0)
else:
    print(c.recv().array[places])
"""
    assert succeeds(2, code) == "[1 2 3 4]\n"


def test_a_disagreement_can_be_caught_and_mpi_finalised_by_hand():
    code = """
from mpi4py import MPI
c = comm.from_mpi()
try:
    c.allreduce(np.ones(100_000 + c.rank))
except comm.CommError as error:
    print(error)
MPI.Finalize()
"""
    assert succeeds(2, code).count("rank 0 has 100000, rank 1 has 100001") == 2


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("c = comm.from_mpi(); c.rank and 1 / 0; time.sleep(1000)", "ZeroDivisionError"),
        ("launch.run_mpi(lambda c: 1 / 0 if c.rank else c.barrier())", "ZeroDivisionError"),
        ("c = comm.from_mpi(); c.rank or c.barrier()", "rank 1 finished without"),
        ("c = comm.from_mpi(); c.rank and os.kill(os.getpid(), 9); c.barrier()", "signal 9"),
        (
            "c = comm.from_mpi(heartbeat_timeout=1)\n"
            "c.rank and os.kill(os.getpid(), signal.SIGSTOP); c.barrier()",
            "rank 1 is frozen",
        ),
    ],
)
def test_a_failure_on_one_rank_ends_the_job(code, text):
    result = mpiexec(2, PRELUDE + code)
    assert result.returncode != 0
    assert text in result.stdout + result.stderr
