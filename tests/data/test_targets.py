import numpy as np
import pytest

from hornbeam.data.targets import make_targets, row_keys
from hornbeam.errors import DataError, DataTypeError
from hornbeam.launch import run_threads


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"label": None}, "no label"),
        ({"label": [0, np.nan, 1]}, "label of row 1 is nan"),
        ({"label": np.ma.array([0, 1, 1], mask=[0, 0, 1])}, "label of row 2 is nan"),
        ({"label": [np.inf, 0, np.inf]}, r"row 0 is inf \(the first of 2"),
        ({"label": [0, 1]}, "label has 2 values but the data has 3 rows"),
        ({"label": np.zeros((3, 2, 2))}, "one column"),
        ({"label": np.zeros((2, 3))}, r"shape \(2, 3\) but the data has 3 rows"),
        ({"weight": [1, 1, -2]}, "weight of row 2 is -2,"),
        ({"weight": [1, np.nan, 1]}, "weight of row 1 is nan"),
        ({"group": [1, 1]}, "add up to 2 but the data has 3"),
        ({"group": [4, -1]}, "query 1 is -1"),
        ({"group": [1.5, 1.5]}, "query 0 is 1.5"),
        ({"group": [2**63 - 1, 2**63 - 1, 5]}, "add up to"),
        ({"position": [0, 0.5, 1]}, "position of row 1 is 0.5"),
        ({"init_score": [0, 1]}, "init_score has shape"),
        ({"init_score": [[0, 0], [0, np.inf], [0, 0]]}, "init_score of row 1 is inf"),
        ({"row_id": [7, 8, 7]}, "Rows 0 and 2 both have row_id 7"),
        ({"row_id": [1, np.nan, 2]}, "row_id of row 1 is nan"),
    ],
)
def test_faults_are_named(given, message):
    with pytest.raises(DataError, match=message):
        make_targets(3, **{"label": [0, 1, 0], **given})


@pytest.mark.parametrize("label", [["0", "1"], [1j, 0], np.array([0, 1], "M8[s]")])
def test_labels_are_never_coerced(label):
    with pytest.raises(DataTypeError, match="label must hold real numbers"):
        make_targets(2, label=label)


def test_values_keep_all_their_bits():
    targets = make_targets(2, label=[[1e9 + 0.1], [1]], row_id=[2**62 + 1, 2**62])
    assert targets.label.tolist() == [1e9 + 0.1, 1]
    assert targets.row_id.tolist() == [2**62 + 1, 2**62]


@pytest.mark.parametrize("scores", [[[1, 4], [2, 5], [3, 6]], [1, 2, 3, 4, 5, 6]])
def test_init_scores_are_stored_class_by_class(scores):
    stored = make_targets(3, label=[0, 1, 0], init_score=scores).init_score
    assert stored.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert stored.flags.c_contiguous


def test_take_keeps_queries():
    values = np.arange(6)
    targets = make_targets(6, label=values, weight=values, init_score=values, group=[2, 0, 1, 3])
    part = targets.take(np.array([5, 3, 0]))
    assert part.label.tolist() == part.weight.tolist() == part.init_score[0].tolist() == [5, 3, 0]
    assert part.group_offsets.tolist() == [0, 2, 3]
    assert targets.take(np.array([], int)).group_offsets.tolist() == [0]
    with pytest.raises(DataError, match="query 3 are not next to each other"):
        targets.take(np.array([3, 0, 4]))


def test_row_keys_are_global_positions():
    def keys(comm):
        rows = [2, 0, 3][comm.rank]
        return row_keys(make_targets(rows, label=np.zeros(rows)), comm).tolist()

    assert run_threads(keys, 3) == [[0, 1], [], [2, 3, 4]]


def test_row_ids_on_only_some_ranks_are_refused():
    def keys(comm):
        return row_keys(make_targets(1, label=[0], row_id=None if comm.rank else [5]), comm)

    with pytest.raises(DataError, match=r"missing on ranks \[1\]"):
        run_threads(keys, 2)
