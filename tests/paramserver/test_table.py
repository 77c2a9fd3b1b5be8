"""The contract of `Table`, on every implementation, and what each mode promises."""

import threading

import numpy as np
import pytest

from hornbeam import launch
from hornbeam.errors import CommError, DataError, ParameterError
from hornbeam.paramserver import Checkpoints, Layout, LocalTable, connect, serve
from hornbeam.paramserver.layout import Tag

START = np.arange(33, dtype=np.float32).reshape(11, 3)
ONES = np.ones((1, 3))


def on_servers(work, workers=1, checkpoints=None, **options):
    """The final table and each worker's result of `work(table, worker)`."""
    layout = Layout(*START.shape, **options)

    def rank(c):
        if c.rank < layout.servers:
            return serve(c, layout, START[layout.ids_of(c.rank)], checkpoints)
        with connect(c, layout) as table:
            return work(table, c.rank - layout.servers)

    results, rows = launch.run_threads(rank, layout.servers + workers), np.empty_like(START)
    for server in range(layout.servers):
        rows[layout.ids_of(server)] = results[server]
    return rows, results[layout.servers :]


@pytest.fixture(params=["local", "sync 1", "sync 3", "async 2", "geo 2", "sync 12"])
def run(request):
    def final_rows(work, checkpoints=None):
        if request.param != "local":
            mode, servers = request.param.split()
            options = {"mode": mode, "servers": int(servers), "checkpoints": checkpoints}
            return on_servers(lambda table, _: work(table), **options)[0]
        table = LocalTable(START.copy(), checkpoints=checkpoints)
        work(table)
        table.flush()
        return table.rows

    return final_rows


def test_pulls_and_pushes_match_numpy(run):
    random, expected = np.random.default_rng(0), START.copy()

    def work(table):
        assert table.shape == START.shape
        for _ in range(15):
            lists = [random.integers(11, size=random.integers(9)) for _ in range(3)]
            pending = [table.ipull(ids) for ids in lists]
            for ids, wait in zip(lists[::-1], pending[::-1], strict=True):
                assert np.array_equal(wait(), expected[ids])
            for ids in (*lists[:2], random.integers(11, size=2)):
                deltas = random.integers(-9, 9, (len(ids), 3))
                table.push(ids, deltas)
                np.add.at(expected, ids, deltas)
            table.flush()

    assert np.array_equal(run(work), expected)


def test_a_bad_request_is_the_senders_error_and_changes_nothing(run):
    def work(table):
        for ids, deltas, message in [
            ([0, 1, 11], np.ones((3, 3)), "id 11 is out of range"),
            ([0, -1], np.ones((2, 3)), "id -1 is out of range"),
            ([0, 1], np.ones((2, 4)), r"shape \(2, 4\)"),
            ([0, 1], ONES, r"shape \(1, 3\)"),
            ([0.5], ONES, "integers"),
            ([0], [["a", "b", "c"]], "numbers"),
        ]:
            with pytest.raises(DataError, match=message):
                table.push(ids, deltas)
        with pytest.raises(DataError, match="out of range"):
            table.pull([2**40])
        table.flush()
        assert np.array_equal(table.pull(range(11)), START)

    assert np.array_equal(run(work), START)


def test_a_checkpoint_holds_what_was_flushed(run, tmp_path):
    checkpoints, restored = Checkpoints(tmp_path), np.empty_like(START)

    def work(table):
        table.push(range(11), START)
        table.flush()
        table.checkpoint(7)
        table.push([0], ONES)

    run(work, checkpoints)
    checkpoints.restore(restored)
    assert checkpoints.latest() == 7
    assert np.array_equal(restored, 2 * START)


def test_a_server_checks_requests_itself():
    def work(table, _):
        for ids, deltas in (([0, 99], np.ones((1, 3), "f4")), ([0, 1], np.ones((1, 2), "f4"))):
            table._acks.append(table._request(0, (Tag.PUSH, np.array(ids)), (Tag.DELTAS, deltas)))
            with pytest.raises(DataError, match="Server 0 refused"):
                table.flush()

    assert np.array_equal(on_servers(work, mode="async")[0], START)


def test_sync_pushes_wait_for_the_round_and_add_in_order():
    def work(table, worker):
        # In float32, only this order leaves the 1.
        order, value = [(2, 1), (0, 1e8), (1, -1e8)][worker]
        table.push([0], value * ONES, order)
        during = table.pull([0])[0, 0]
        table.flush()
        return during, table.pull([0])[0, 0]

    assert on_servers(work, workers=3)[1] == [(0, 1)] * 3


@pytest.mark.parametrize("staleness", [0, 2])
def test_an_async_worker_leads_by_the_staleness_and_no_more(staleness):
    at_the_limit, beyond = threading.Event(), threading.Event()

    def work(table, worker):
        if worker == 0:
            assert at_the_limit.wait(60)
            assert not beyond.wait(0.2)
            table.push([0], ONES)
            return table.flush()
        for _ in range(staleness):
            table.flush()
        seen = [table.pull([0])[0, 0]]
        at_the_limit.set()
        table.flush()
        seen.append(table.pull([0])[0, 0])
        beyond.set()
        return seen

    assert on_servers(work, workers=2, mode="async", staleness=staleness)[1][1] == [0, 1]


def test_geo_workers_exchange_only_every_few_flushes():
    def work(table, _):
        seen = []
        for _ in range(4):
            table.push([0], ONES)
            table.flush()
            seen.append(table.pull([0])[0, 0])
            in_step.wait()
        return seen

    in_step = threading.Barrier(2)
    rows, seen = on_servers(work, workers=2, mode="geo", geo_steps=3, staleness=0)
    assert seen == [[1, 2, 6, 7]] * 2
    assert rows[0, 0] == 8


@pytest.mark.parametrize("mode", ["sync", "async", "geo"])
def test_workers_may_stop_at_different_times(mode):
    def work(table, worker):
        for _ in range(5 * worker):
            table.push([4], ONES)
            table.flush()

    assert on_servers(work, workers=3, servers=2, mode=mode)[0][4, 0] == START[4, 0] + 15


def test_disagreements_are_errors(tmp_path):
    with pytest.raises(CommError, match="same step"):
        on_servers(lambda table, worker: table.checkpoint(worker), 2, Checkpoints(tmp_path))
    with pytest.raises(ParameterError, match="wrong role"):
        launch.run_threads(lambda c: serve(c, Layout(3, 3)), 2)
    with pytest.raises(CommError, match="layout"):
        launch.run_threads(lambda c: Layout(3, 1 + c.rank).join(c, as_server=not c.rank), 2)
