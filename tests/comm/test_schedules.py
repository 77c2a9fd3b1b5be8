"""Every schedule, run on symbols: an element is a string, and the operation concatenates."""

import gc
from collections import defaultdict, deque

import pytest

from hornbeam.comm.schedules import catalogue, movement
from hornbeam.comm.schedules.lending import with_lent_input
from hornbeam.comm.schedules.steps import (
    INPUT,
    WORK,
    Combine,
    Region,
    Schedule,
    block,
    even_offsets,
    offsets_of,
)
from hornbeam.errors import ParameterError

SIZES = range(1, 34)
ALL = [(name, algorithm) for name, known in catalogue.ALGORITHMS.items() for algorithm in known]
FOLDS = ("allreduce", "reduce", "reduce_scatter", "scan", "exscan")


@pytest.fixture(autouse=True)
def no_cycle_collection():
    """Schedules are millions of small tuples, which the collector would scan again and again."""
    gc.disable()
    yield
    gc.enable()


def cells(transfers):
    return [(at, index) for _, (at, start, stop) in transfers for index in range(start, stop)]


def simulate(schedules, inputs, lent=()):
    """Each rank's WORK at the end, and the ranks that it has heard from, however indirectly.

    A send finishes only when it is received, as a large one does, so a deadlock shows.
    """
    size = len(schedules)
    buffers = [
        [[None] * len(mine) if rank in lent else list(mine), [None] * schedule.scratch_length, mine]
        for rank, (schedule, mine) in enumerate(zip(schedules, inputs, strict=True))
    ]
    heard, wires = [1 << rank for rank in range(size)], defaultdict(deque)

    def read(rank, region):
        values = buffers[rank][region.buffer][region.start : region.stop]
        assert len(values) == region.stop - region.start and None not in values
        return values

    def write(rank, region, values):
        assert region.buffer != INPUT and region.stop <= len(buffers[rank][region.buffer])
        assert len(values) == region.stop - region.start
        buffers[rank][region.buffer][region.start : region.stop] = values

    def process(rank):
        for sends, receives, actions in schedules[rank].steps:
            for peer, region in sends:
                assert peer != rank
                wires[rank, peer].append((read(rank, region), heard[rank]))
            filled = cells(receives)
            assert len(set(filled).difference(cells(sends))) == len(filled), "transfers overlap"
            for peer, region in receives:
                while not wires[peer, rank]:
                    yield False
                values, sources = wires[peer, rank].popleft()
                write(rank, region, values)
                heard[rank] |= sources
            yield True
            while any(wires[rank, peer] for peer, _ in sends):
                yield False
            for action in actions:
                if isinstance(action, Combine):
                    pairs = zip(read(rank, action.left), read(rank, action.right), strict=True)
                    write(rank, action.out, [left + right for left, right in pairs])
                else:
                    write(rank, action.out, read(rank, action.source))

    running, idle_rounds = [process(rank) for rank in range(size)], 0
    while running:
        states = [next(one, None) for one in running]
        idle_rounds = idle_rounds + 1 if all(state is False for state in states) else 0
        assert idle_rounds <= size, "deadlock"
        running = [one for one, state in zip(running, states, strict=True) if state is not None]
    assert not any(wires.values()), "a message was never received"
    return [mine[WORK] for mine in buffers], heard


def symbols(size, length):
    return [[f"{rank}:{index} " for index in range(length)] for rank in range(size)]


def folded(inputs):
    return ["".join(column) for column in zip(*inputs, strict=True)]


def cases(name):
    for size in SIZES:
        uneven = offsets_of([(rank * 5 + size) % 3 for rank in range(size)])
        for root in range(size if name in ("reduce", "bcast", "gather") else 1):
            yield size, root, uneven
        yield size, size // 2, even_offsets(1, size)


@pytest.mark.parametrize(("name", "algorithm"), [pair for pair in ALL if pair[0] in FOLDS])
def test_reductions_fold_in_rank_order(name, algorithm):
    def canonical(values):
        return [sorted(v.split()) for v in values] if algorithm in catalogue.REORDERING else values

    for size, root, offsets in cases(name):
        inputs, whole = symbols(size, offsets[-1]), Region(WORK, 0, offsets[-1])
        results = [block(offsets, r) if name == "reduce_scatter" else whole for r in range(size)]
        plain = [catalogue.schedule(name, algorithm, rank, offsets, root) for rank in range(size)]
        variants = [(plain, ())]
        if root in (0, size // 2):
            lending = [with_lent_input(s, offsets, r) for s, r in zip(plain, results, strict=True)]
            lent = {rank for rank in range(size) if lending[rank]}
            variants.append(([new or old for new, old in zip(lending, plain, strict=True)], lent))
        for schedules, lent in variants:
            work, heard = simulate(schedules, inputs, lent)
            assert heard == [(1 << size) - 1] * size, "a rank could finish without agreement"
            for rank in {"reduce": [root], "exscan": range(1, size)}.get(name, range(size)):
                expected = folded(inputs[: {"scan": rank + 1, "exscan": rank}.get(name, size)])
                part = slice(results[rank].start, results[rank].stop)
                assert canonical(work[rank][part]) == canonical(expected[part]), (size, root, rank)
            assert name != "allreduce" or work == [work[0]] * size


@pytest.mark.parametrize("algorithm", catalogue.REORDERING)
def test_the_algorithms_refused_for_non_commutative_operations_do_reorder(algorithm):
    inputs, offsets = symbols(4, 4), even_offsets(4, 4)
    work, _ = simulate(
        [catalogue.schedule("allreduce", algorithm, r, offsets) for r in range(4)], inputs
    )
    assert work[0] != folded(inputs)
    with pytest.raises(ParameterError, match="out of order"):
        catalogue.check_algorithm("allreduce", algorithm, commutative=False)


@pytest.mark.parametrize(("name", "algorithm"), [pair for pair in ALL if pair[0] not in FOLDS])
def test_movements(name, algorithm):
    for size, root, offsets in cases(name):
        expected = symbols(1, offsets[-1])[0]
        owner = [r for r in range(size) for _ in range(offsets[r], offsets[r + 1])]
        owner = [root] * len(owner) if name == "bcast" else owner
        inputs = [
            [v if o == r else None for v, o in zip(expected, owner, strict=True)]
            for r in range(size)
        ]
        schedules = [catalogue.schedule(name, algorithm, r, offsets, root) for r in range(size)]
        work, heard = simulate(schedules, inputs)
        assert all(work[rank] == expected for rank in ([root] if name == "gather" else range(size)))
        assert name != "allgather" or heard == [(1 << size) - 1] * size


@pytest.mark.parametrize("size", SIZES)
def test_barrier_and_alltoall(size):
    schedules = [
        catalogue.schedule("barrier", "doubling", r, (0,) * (size + 1)) for r in range(size)
    ]
    assert simulate(schedules, [[]] * size)[1] == [(1 << size) - 1] * size
    outgoing, incoming = tuple(range(size, 2 * size + 1)), tuple(range(size + 1))
    schedules = [Schedule.of(movement.alltoall_direct(r, outgoing, incoming)) for r in range(size)]
    work, _ = simulate(schedules, [[None] * size + mine for mine in symbols(size, size)])
    for rank in range(size):
        assert work[rank][:size] == [None if p == rank else f"{p}:{rank} " for p in range(size)]


@pytest.mark.parametrize("size", SIZES[1:])
def test_between_groups(size):
    inputs = symbols(size, 3)
    for cut in {1, size // 3 + 1, size - 1}:
        sides = [(range(cut), range(cut, size))] * cut + [(range(cut, size), range(cut))] * (
            size - cut
        )
        expected = [folded([inputs[rank] for rank in theirs]) for _, theirs in sides]
        schedules = [catalogue.swap_between(r, *sides[r], 3, None) for r in range(size)]
        assert simulate(schedules, inputs)[0] == expected
        offsets = [even_offsets(3, len(mine)) for mine, _ in sides]
        schedules = [catalogue.swap_between(r, *sides[r], 3, offsets[r]) for r in range(size)]
        for rank, work in enumerate(simulate(schedules, inputs)[0]):
            _, start, stop = block(offsets[rank], rank - sides[rank][0].start)
            assert work[start:stop] == expected[rank][start:stop]
        for root in range(size):
            schedules = [catalogue.reduce_between(r, *sides[r], root, 3) for r in range(size)]
            assert simulate(schedules, inputs)[0][root] == expected[root]


@pytest.mark.parametrize("commutative", [True, False])
def test_small_calls_take_few_rounds_and_large_ones_few_bytes(commutative):
    def chosen(length):
        algorithm = catalogue.choose("allreduce", 32, length, 8 * length, commutative)
        catalogue.check_algorithm("allreduce", algorithm, commutative)
        return catalogue.schedule("allreduce", algorithm, 5, even_offsets(length, 32)).steps

    assert len(chosen(100)) == 5
    for length in (1 << 15, 1 << 22):
        sent = sum(r.stop - r.start for step in chosen(length) for _, r in step.sends)
        assert sent == 2 * length * 31 // 32
