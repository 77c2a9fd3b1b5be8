"""Dense parts cut into tiles that stay in the cache while they are transposed or converted."""

_TILE_VALUES = 1 << 16
_TILE_COLUMNS = 32


def tiles(start: int, stop: int, num_columns: int) -> list[tuple[slice, slice]]:
    """Row and column slices that cover the rows start:stop."""
    height = _TILE_VALUES // max(1, min(num_columns, _TILE_COLUMNS))
    return [
        (slice(row, min(row + height, stop)), slice(first, min(first + _TILE_COLUMNS, num_columns)))
        for row in range(start, stop, height)
        for first in range(0, num_columns, _TILE_COLUMNS)
    ]
