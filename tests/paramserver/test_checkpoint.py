from pathlib import Path

import numpy as np
import pytest

from hornbeam.errors import CheckpointError
from hornbeam.paramserver import Checkpoints

ROWS = np.arange(14, dtype=np.float32).reshape(7, 2)


def test_a_step_counts_only_when_whole_and_then_replaces_the_last(tmp_path):
    checkpoints = Checkpoints(tmp_path / "new")
    found = [checkpoints.latest()]
    for step, server in ((9, 0), (9, 1), (10, 1), (10, 0)):
        checkpoints.save(step, server, 2, ROWS[server::2])
        found.append(checkpoints.latest())
    assert found == [None, None, 9, 9, 10]
    assert len(list((tmp_path / "new").iterdir())) == 2


@pytest.mark.parametrize("writers", [1, 2, 3])
@pytest.mark.parametrize("readers", [1, 2, 5])
def test_any_number_of_servers_restores(tmp_path, writers, readers):
    for server in range(writers):
        Checkpoints(tmp_path).save(1, server, writers, ROWS[server::writers])
    for server in range(readers):
        rows = np.empty_like(ROWS[server::readers])
        Checkpoints(tmp_path).restore(rows, server, readers)
        assert np.array_equal(rows, ROWS[server::readers])


def test_what_cannot_be_restored_is_refused(tmp_path):
    with pytest.raises(CheckpointError, match="no whole checkpoint"):
        Checkpoints(tmp_path).restore(ROWS.copy())
    Checkpoints(tmp_path).save(1, 0, 1, ROWS)
    with pytest.raises(CheckpointError, match="another job"):
        Checkpoints(tmp_path, "other").restore(ROWS.copy())
    with pytest.raises(CheckpointError, match="another shape"):
        Checkpoints(tmp_path).restore(np.empty((8, 2), np.float32))
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(CheckpointError, match="cannot be read"):
        Checkpoints(tmp_path).restore(ROWS.copy())


def test_version_1_files_load():
    rows = np.empty_like(ROWS)
    Checkpoints(Path(__file__).parent / "data", "example").restore(rows)
    assert np.array_equal(rows, ROWS)
