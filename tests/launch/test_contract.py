"""What every launcher promises. Each one's own tests cover what is particular to it."""

import sys
import traceback

import cloudpickle
import numpy as np
import pytest

from hornbeam import comm, launch
from hornbeam.errors import CommError, ParameterError
from hornbeam.launch.pickling import pickle_job
from tests.comm.ranks import mpiexec

SIZE = 3

MPI_RANK = """
import pathlib, pickle, cloudpickle
from mpi4py import MPI
from hornbeam import launch
folder = pathlib.Path({folder!r})
fn, shards, options = (pickle.loads((folder / n).read_bytes()) for n in ("fn", "shards", "options"))
try:
    outcome = launch.run_mpi(fn, shards=shards, **options)
except BaseException as error:
    outcome = error
(folder / f"{{MPI.COMM_WORLD.rank}}.out").write_bytes(cloudpickle.dumps(outcome))
MPI.COMM_WORLD.Barrier()
"""


# Each of these gives `run(fn, shards, **options)`, where a shard is a number.
@pytest.fixture
def threads():
    return lambda fn, shards, **options: launch.run_threads(fn, shards=shards, **options)


@pytest.fixture
def processes():
    return lambda fn, shards, **options: launch.run(fn, shards=shards, **options)


@pytest.fixture
def mpi(tmp_path):
    def run(fn, shards, **options):
        [[function, data]] = pickle_job(fn, [shards])
        files = {"fn": function, "shards": data, "options": cloudpickle.dumps(options)}
        for name, pickled in files.items():
            (tmp_path / name).write_bytes(pickled)
        mpiexec(len(shards), MPI_RANK.format(folder=str(tmp_path)))
        outcomes = [cloudpickle.loads(p.read_bytes()) for p in sorted(tmp_path.glob("*.out"))]
        if errors := [each for each in outcomes if isinstance(each, BaseException)]:
            raise launch.job.root_cause(errors)
        return outcomes

    return run


@pytest.fixture
def dask(client):
    def run(fn, shards, **options):
        parts = [client.submit(int, shard, pure=False) for shard in shards]
        return launch.run_dask(lambda c, part: fn(c, *part.values()), parts, SIZE, **options)

    return run


@pytest.fixture(name="barrier_stage")
def spark_launcher(spark):
    def run(fn, shards, **options):
        frame = spark.createDataFrame([(shard,) for shard in shards], "n long")
        return launch.run_spark(
            lambda c, rows: fn(c, *rows.read_all()["n"].to_pylist()), frame, SIZE, **options
        )

    return run


def launchers(*names):
    engines = ("mpi", "dask", "barrier_stage")
    cases = [pytest.param(n, marks=[pytest.mark.engine] * (n in engines)) for n in names]
    return pytest.mark.parametrize("run", cases, indirect=True)


@pytest.fixture
def run(request):
    return request.getfixturevalue(request.param)


WITH_ADDRESSES = ("mpi", "dask", "barrier_stage")
ALL = ("threads", "processes", *WITH_ADDRESSES)


@launchers(*ALL)
def test_a_closure_gets_its_shard_and_results_come_by_rank(run):
    scale = 10

    def work(c, shard):
        total = c.allreduce(np.array([shard]), comm.SUM)
        return c.rank, c.size, c.local_rank, shard * scale, total.tolist()

    assert run(work, [5, 6, 7]) == [(r, SIZE, r, 50 + 10 * r, [18]) for r in range(SIZE)]


@launchers(*ALL)
def test_a_ranks_own_error_is_raised_and_not_its_echoes(run, request):
    def doomed(c, shard):
        if c.rank == SIZE - 1:
            raise KeyError("no such shop")
        c.barrier()

    with pytest.raises(KeyError, match="no such shop") as caught:
        run(doomed, [0, 1, 2])
    if "mpi" not in request.node.name:  # there, each rank raises its own
        assert "in doomed" in "".join(traceback.format_exception(caught.value))


@launchers(*(name for name in ALL if name != "mpi"))
def test_a_rank_cannot_exit_the_caller(run):
    with pytest.raises(CommError, match=r"rank 1 called exit\(4\)"):
        run(lambda c, shard: sys.exit(4) if c.rank == 1 else c.barrier(), [0, 1, 2])


@launchers(*ALL)
def test_a_rank_that_leaves_early_hangs_nobody(run):
    with pytest.raises(CommError, match="rank 1 finished without"):
        run(lambda c, shard: c.rank == 1 or c.barrier(), [0, 1, 2])


@launchers("processes", *WITH_ADDRESSES)
def test_options_are_checked(run):
    with pytest.raises(ParameterError, match="heartbeat_timeout"):
        run(lambda c, shard: None, [0, 1, 2], heartbeat_timeout=0)


@launchers(*WITH_ADDRESSES)
def test_ranks_meet_at_the_chosen_address(run):
    def work(c, shard):
        import psutil

        return {link.laddr.ip for link in psutil.Process().net_connections() if link.laddr}

    found = run(work, [0, 1, 2], host="127.0.0.7", advertise="127.0.0.7")
    assert ["127.0.0.7" in hosts for hosts in found] == [True] * SIZE
