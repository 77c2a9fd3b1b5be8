"""Run under mpiexec: each call gives what MPI's own gives."""

import numpy as np
from mpi4py import MPI
from numpy.testing import assert_array_equal

from hornbeam import comm
from tests.comm.contract import MATMUL, matrices

WORLD = MPI.COMM_WORLD
MATRIX = MPI.UINT64_T.Create_contiguous(4).Commit()


def multiply(left, right, datatype):
    left, right = (np.frombuffer(side, np.uint64).reshape(-1, 2, 2) for side in (left, right))
    right[:] = left @ right


def cases(length):
    yield MATMUL, MPI.Op.Create(multiply, commute=False), MATRIX, matrices(WORLD.rank, length)
    values = np.random.default_rng(WORLD.rank).integers(-3, 4, length)
    for name in ("SUM", "PROD", "MIN", "MAX", "LAND", "LOR", "LXOR", "BAND", "BOR", "BXOR"):
        yield getattr(comm, name), getattr(MPI, name), MPI.INT64_T, values


def compare_within(theirs):
    c = comm.from_mpi(theirs)
    assert (c.rank, c.size) == (theirs.rank, theirs.size)
    for length in (12, 24_000):
        for op, their_op, datatype, a in cases(length):
            counts = [length - 3 * (c.size - 1)] + [3] * (c.size - 1)
            for name, options, their_options in [
                ("allreduce", {}, {}),
                ("reduce", {"root": c.size - 1}, {"root": c.size - 1}),
                ("scan", {}, {}),
                ("exscan", {}, {}),
                ("reduce_scatter", {"counts": counts}, {"recvcounts": counts}),
                ("reduce_scatter_block", {}, {}),
            ]:
                ours = getattr(c, "i" + name)(a, op, **options).wait()
                expected = np.zeros_like(a if ours is None else ours)
                call = getattr(theirs, name.capitalize())
                call([a, datatype], [expected, datatype], op=their_op, **their_options)
                if ours is not None:
                    assert_array_equal(ours, expected, f"{name} {op}")
    a = np.arange(12) + 100 * c.rank
    expected = np.empty_like(a)
    theirs.Alltoall(a, expected)
    assert_array_equal(c.alltoall(a), expected)
    c.close()


def compare_between():
    """Rank 0 is one group, and the rest are the other."""
    is_alone = WORLD.rank == 0
    theirs = WORLD.Split(is_alone).Create_intercomm(0, WORLD, int(is_alone))
    c = comm.from_mpi(theirs)
    assert (c.rank, c.size, c.remote_size) == (theirs.rank, theirs.size, theirs.remote_size)
    for op, their_op, datatype, a in cases(12):
        for name in ("allreduce", "reduce_scatter_block"):
            ours = getattr(c, name)(a, op)
            expected = np.zeros_like(ours)
            getattr(theirs, name.capitalize())([a, datatype], [expected, datatype], op=their_op)
            assert_array_equal(ours, expected, f"{name} {op}")
        expected = np.zeros_like(a)
        theirs.Reduce([a, datatype], [expected, datatype], their_op, MPI.ROOT if is_alone else 0)
        ours = c.reduce(a, op, root=comm.ROOT if is_alone else 0)
        assert np.array_equal(ours, expected) if is_alone else ours is None
    c.close()


def main():
    compare_within(WORLD)
    compare_within(WORLD.Split(WORLD.rank % 2, -WORLD.rank))
    compare_between()
    print("same", flush=True)
