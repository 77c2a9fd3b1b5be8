"""What every transport must do. Each check runs on every rank, which all draw the same cases, and
compares with a plain fold over everybody's input."""

import functools

import numpy as np
from numpy.testing import assert_array_equal

from hornbeam import comm
from hornbeam.comm.schedules.catalogue import ALGORITHMS, REORDERING

PADDED = np.dtype([("scale", "u1"), ("shift", "u8")], align=True)


def compose(left, right):
    result = np.empty_like(left)
    result["scale"] = left["scale"] * right["scale"]
    result["shift"] = (left["shift"] * right["scale"] + right["shift"]) % 256
    return result


def affine_maps(rng, length):
    maps = rng.integers(0, 256, length * PADDED.itemsize, np.uint8).view(PADDED)  # junk padding
    maps["scale"] |= 1
    maps["shift"] %= 256
    return maps


def integers(dtype, *element):
    return lambda rng, length: rng.integers(0, 100, (length, *element)).astype(dtype)


MATMUL = comm.Op(lambda left, right: left @ right, commutative=False)
CASES = [
    (MATMUL, integers("u8", 2, 2)),
    (MATMUL, integers("u8", 3, 3)),
    (comm.Op(compose), affine_maps),
    (comm.Op(lambda left, right: left), integers("M8[s]")),
    (comm.Op(lambda left, right: right), integers("U3", 2)),
    (comm.Op(np.gcd, commutative=True), integers("i4")),
    (comm.SUM, integers("i8")),
    (comm.SUM, integers(">f8", 3)),
    (comm.SUM, integers("c8")),
    (comm.PROD, integers("u2")),
    (comm.MIN, integers("f4")),
    (comm.MAX, integers("m8[ms]")),
    *[(op, lambda rng, n: rng.random(n) < 0.6) for op in (comm.LAND, comm.LOR, comm.LXOR)],
    *[(op, integers("i2")) for op in (comm.BAND, comm.BOR, comm.BXOR)],
]


def fold(op, arrays):
    return functools.reduce(op.function, arrays)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def pick_algorithm(rng, name, op=comm.SUM):
    return pick(
        rng, [None, *(a for a in ALGORITHMS[name] if op.commutative or a not in REORDERING)]
    )


def disguise(rng, array):
    """The same values, laid out in memory in one of several ways."""
    match rng.integers(4):
        case 0:
            return np.asfortranarray(array.copy())
        case 1:
            return np.repeat(array, 2, axis=0)[::2]
        case 2:
            return array[::-1].copy()[::-1]
    return array.copy()


def start(rng, c, name, *args, **options):
    """Begin a call in its blocking or its non-blocking form, and return how to finish it."""
    if rng.random() < 0.6:
        if name in ("allreduce", "reduce_scatter"):
            options["copy"] = rng.random() < 0.5
        return getattr(c, "i" + name)(*args, **options).wait
    result = getattr(c, name)(*args, **options)
    return lambda: result


def begin_reduction(shared, own, c):
    op, make = pick(shared, CASES)
    name = pick(shared, ["allreduce", "reduce", "scan", "exscan", "reduce_scatter"])
    length = pick(shared, [0, 1, 2, c.size, 7, 50, 20_000])
    inputs = [make(shared, length) for _ in range(c.size)]
    options = {"algorithm": pick_algorithm(shared, name, op)}
    included = inputs[: {"scan": c.rank + 1, "exscan": c.rank}.get(name, c.size)]
    expected = fold(op, included) if included else None
    if name == "reduce":
        options["root"] = shared.integers(c.size)
        expected = expected if c.rank == options["root"] else None
    if name == "reduce_scatter":
        cuts = [0, *sorted(shared.integers(0, length + 1, c.size - 1)), length]
        options["counts"] = np.diff(cuts)
        expected = expected[cuts[c.rank] : cuts[c.rank + 1]]
    mine, out = disguise(own, inputs[c.rank]), None
    count = length if expected is None else len(expected)
    placement = own.integers(5)
    if placement == 0:
        out = mine if count == length else mine[:count]
    elif placement == 1:
        both = np.concatenate([mine, mine[:1]], dtype=mine.dtype)
        mine, out = both[:length], both[len(both) - count :]
    elif placement == 2:
        out = disguise(own, np.zeros_like(mine[:count]))
    finish = start(own, c, name, mine, op, out=out, **options)

    def check():
        result = finish()
        if placement > 1:
            assert_array_equal(mine, inputs[c.rank])
        if expected is None:
            assert result is None
        else:
            assert out is None or result is out
            assert (result.shape, result.dtype) == (expected.shape, mine.dtype)
            assert_array_equal(result, expected, f"{name} {op} {options}")

    return check


def begin_movement(shared, own, c):
    _, make = pick(shared, CASES)
    name, root = pick(shared, ["bcast", "gather", "allgather", "alltoall"]), shared.integers(c.size)
    inputs = [make(shared, pick(shared, [0, 1, 5, 20_000])) for _ in range(c.size)]
    mine = disguise(own, inputs[c.rank])
    if name == "alltoall":
        finish = start(own, c, name, np.array_split(mine, c.size))
        expected = [np.array_split(array, c.size)[c.rank] for array in inputs]
    else:
        options = {"algorithm": pick_algorithm(shared, name)}
        options |= {} if name == "allgather" else {"root": root}
        finish = start(
            own, c, name, None if name == "bcast" and c.rank != root else mine, **options
        )
        expected = {"bcast": [inputs[root]], "gather": inputs if c.rank == root else None}.get(
            name, inputs
        )

    def check():
        result = [finish()] if name == "bcast" else finish()
        assert (result is None) == (expected is None)
        for got, wanted in zip(result or (), expected or (), strict=True):
            assert_array_equal(got, wanted, strict=True)

    return check


def check_random_calls(c, rounds=25):
    """Several calls in flight, finished in an order that differs by rank."""
    shared, own = np.random.default_rng(c.size), np.random.default_rng([c.size, c.rank, 1])
    for _ in range(rounds):
        begins = [
            pick(shared, [begin_reduction, begin_reduction, begin_movement]) for _ in range(6)
        ]
        checks = [begin(shared, own, c) for begin in begins]
        for index in own.permutation(len(checks)):
            checks[index]()


def check_same_bits(c):
    rng = np.random.default_rng(c.rank)
    for algorithm in ALGORITHMS["allreduce"]:
        values = rng.normal(size=1001) * 10.0 ** rng.integers(-9, 9, 1001)
        values[::7], values[::11] = (-1) ** c.rank * 0.0, np.copysign(np.nan, c.rank % 2 - 1)
        results = [c.allreduce(values, op, algorithm=algorithm) for op in (comm.SUM, comm.MIN)]
        results.append(c.allreduce(affine_maps(rng, 9), comm.Op(compose)))
        assert len(set(c.allgather_json(b"".join(r.tobytes() for r in results).hex()))) == 1


def check_messages(c):
    """A server answers whoever asks. Messages keep their order, and tags select among them."""
    if c.rank == 0:
        seen = {rank: [] for rank in range(1, c.size)}
        for _ in range(3 * (c.size - 1)):
            array, source, tag = c.recv()
            seen[source].append(tag)
            c.send(array + 1, source, tag)
        assert all(tags == [0, 1, 2] for tags in seen.values())
        return
    arrays = [np.arange(300_000) * c.rank, np.empty((0, 3)), np.float32(c.rank)]
    sends = [c.isend(array, 0, tag) for tag, array in enumerate(arrays)]
    for tag in (2, 0, 1):
        assert_array_equal(c.recv(0, tag).array, arrays[tag] + 1, strict=True)
    assert [request.wait() for request in sends] == [None] * 3


def matrices(rank, length=6):
    return np.random.default_rng(rank).integers(0, 100, (length, 2, 2), np.uint64)


def check_split(c):
    whole = c.iallreduce(matrices(c.rank), MATMUL)
    half = c.split(c.rank % 2, key=-c.rank)
    members = list(range(c.rank % 2, c.size, 2))[::-1]
    assert (half.rank, half.size) == (members.index(c.rank), len(members))
    assert_array_equal(
        half.allreduce(matrices(c.rank), MATMUL), fold(MATMUL, map(matrices, members))
    )
    assert_array_equal(whole.wait(), fold(MATMUL, map(matrices, range(c.size))))
    c.send("whole", members[0])
    half.send("half", 0)
    if half.rank == 0:
        assert [str(half.recv(rank).array) for rank in range(half.size)] == ["half"] * half.size
        assert [str(c.recv(rank).array) for rank in members] == ["whole"] * half.size
    rest = c.split(None if c.rank == 0 else 7)
    assert rest is None if c.rank == 0 else rest.split(0).allreduce(1) == c.size - 1


def check_between(c, first_size):
    is_first = c.rank < first_size
    inter = c.intercomm(int(is_first))
    theirs = range(first_size, c.size) if is_first else range(first_size)
    assert inter.remote_size == len(theirs)
    mine, expected = matrices(c.rank, 12), fold(MATMUL, [matrices(rank, 12) for rank in theirs])
    assert_array_equal(inter.allreduce(mine, MATMUL), expected)
    share = np.split(expected, inter.size)[inter.rank]
    assert_array_equal(inter.reduce_scatter_block(mine, MATMUL), share)
    counts = [0] * (inter.size - 1) + [12]
    assert_array_equal(inter.reduce_scatter(mine, MATMUL, counts), expected[: counts[inter.rank]])
    for first_receives, receivers in ((True, first_size), (False, c.size - first_size)):
        for root in range(receivers):
            if is_first != first_receives:
                assert inter.reduce(mine, MATMUL, root=root) is None
            elif inter.rank == root:
                assert_array_equal(inter.reduce(None, root=comm.ROOT), expected)
            else:
                assert inter.reduce(None, root=None) is None
    inter.barrier()


def check_all(c):
    check_random_calls(c)
    check_same_bits(c)
    check_messages(c)
    c.barrier()
    check_split(c)
    for first_size in range(max(1, c.size - 4), min(c.size, 5)):
        check_between(c, first_size)
    return c.rank
