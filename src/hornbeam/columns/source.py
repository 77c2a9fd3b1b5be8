"""Features as the layers above see them: numbers, in batches of rows.

Whatever the user passed (an array, a frame, a file) becomes a `FeatureSource`. Binning and
prediction read nothing else.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from hornbeam.columns.schema import Schema


@dataclass(frozen=True)
class Batch:
    """Consecutive rows, as parts that stand side by side and together hold every feature.

    A part is one of:

    - a two-dimensional NumPy array of any real dtype and any strides, perhaps read-only;
    - a validated SciPy `csr_array` with sorted indices and no duplicates, whose gaps are zeros;
    - a two-dimensional CuPy array.

    NaN is a missing value. A categorical feature holds codes, and there a negative one is missing.
    """

    num_rows: int
    parts: tuple[Any, ...]


class FeatureSource(Protocol):
    @property
    def schema(self) -> "Schema": ...

    @property
    def num_rows(self) -> int: ...

    def batches(self) -> Iterator[Batch]:
        """All rows in order. Every call starts again; data in memory may be a single batch."""
        ...
