import pytest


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
