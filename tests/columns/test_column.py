import pyarrow as pa
import pytest

from hornbeam.columns import column as column_module
from hornbeam.columns.column import as_column


@pytest.mark.parametrize("kind", [pa.string(), pa.binary()])
def test_text_beyond_32_bit_offsets_is_widened_to_the_same_column(monkeypatch, kind):
    monkeypatch.setattr(column_module, "_NARROW_BYTES", 4)
    column = as_column(pa.chunked_array([["oak", None], ["elm", "oak"]], kind), "text")
    assert (column.levels, column.values.tolist()) == (["oak", "elm"], [0, -1, 1, 0])
