import pytest

WORKERS = 3


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    distributed = pytest.importorskip("distributed", reason="dask[distributed] is not installed")
    import dask

    with (
        # Or the cluster gives up on a killed worker that a busy machine is slow to restart.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "10 minutes"}),
        distributed.LocalCluster(
            n_workers=WORKERS, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
            memory_limit=None, local_directory=str(tmp_path_factory.mktemp("dask")),
        ) as cluster,
        distributed.Client(cluster) as client,
    ):  # fmt: skip
        yield client


@pytest.fixture
def client(cluster):
    """At full strength: a worker that an earlier test killed has been restarted."""
    cluster.wait_for_workers(WORKERS, timeout=120)
    return cluster


@pytest.fixture
def spread(client):
    """Cut an array or a frame at `cuts`, and deal the partitions to the workers like cards."""
    import dask
    import dask.array as da
    import dask.dataframe as dd

    def spread(whole, cuts):
        workers = sorted(client.nthreads())
        rows = getattr(whole, "iloc", whole)
        blocks = [rows[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        placed = [
            client.submit(
                lambda block=block: block, pure=False,
                workers=[workers[at % len(workers)]], allow_other_workers=True,
            )
            for at, block in enumerate(blocks)
        ]  # fmt: skip
        if hasattr(whole, "iloc"):
            return dd.from_delayed([*map(dask.delayed, placed)], rows[:0])
        pairs = zip(placed, blocks, strict=True)
        return da.concatenate([da.from_delayed(f, b.shape, meta=whole[:0]) for f, b in pairs])

    return spread
