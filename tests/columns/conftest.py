import pytest

from hornbeam.columns.files import ReadOptions, open_table, raw, table
from tests.columns.tables import dense


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(params=["whole", "in small batches"])
def batching(request, monkeypatch):
    if request.param != "whole":
        monkeypatch.setattr(raw, "BLOCK_CHARACTERS", 500)
        monkeypatch.setattr(raw, "BATCH_CELLS", 100)
        monkeypatch.setattr(table, "KEPT_BYTES", 0)


@pytest.fixture
def column(write):
    """The feature and values that a column of cells becomes."""

    def column(cells, delimiter="\t", **options):
        text = f"y{delimiter}x\n" + "".join(f"1{delimiter}{cell}\n" for cell in cells)
        source = open_table(write(text), options=ReadOptions(**options)).source
        return source.schema.features[0], dense(source).ravel().tolist()

    return column
