"""Each stage gives the same features for a batch, for one row, and in ONNX."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hornbeam.columns.schema import Schema
from hornbeam.features.calendar import PERIODS, CalendarColumn, CalendarStage
from hornbeam.features.crosses import OPERATIONS, Cross, CrossStage
from hornbeam.features.one_row import RowProgram
from hornbeam.features.pipeline import Pipeline
from hornbeam.features.statistics import Lookup, StatisticsStage, keys_of
from hornbeam.features.zones import zone_table
from tests.model.forests import random_rows

ZONES = [None, "UTC", "+05:30", "Europe/Zurich", "Australia/Lord_Howe", "Africa/Casablanca"]


def calendar_case(zone):
    random = np.random.default_rng(0)
    changes = np.array(zone_table(zone or "UTC").changes, float)
    new_years = np.arange("1896", "2104", dtype="M8[Y]").astype("M8[s]").astype(float)
    edges = np.concatenate(
        [changes, changes + 146_097 * 86_400, new_years, new_years + 59 * 86_400]
    )
    anywhere = random.normal(size=2000) * 10.0 ** random.integers(8, 14, 2000)
    seconds = np.concatenate([edges, edges - 0.25, anywhere, [np.nan, np.inf, 1e300]])
    return seconds[:, None], (CalendarStage((CalendarColumn(0, zone, tuple(PERIODS)),)),)


def numbers_case():
    random = np.random.default_rng(0)
    rows = random_rows(random, 1500, 3)

    def lookup(positions, names, number=None):
        keys = np.unique(keys_of([rows[:300, at] for at in positions]))
        values = random.normal(size=(len(keys) + 1, len(names))).astype(np.float32)
        return Lookup(positions, names, keys, values, number)

    lookups = lookup((0,), ("a", "b")), lookup((1, 0), ("c",)), lookup((1,), ("d",), 2)
    crosses = tuple(Cross(left, sign, 2) for sign in OPERATIONS for left in (0, 4))
    return rows, (StatisticsStage(lookups), CrossStage(crosses))


@pytest.fixture(params=[*ZONES, "numbers"], scope="module")
def case(request):
    rows, stages = numbers_case() if request.param == "numbers" else calendar_case(request.param)
    pipeline = Pipeline(Schema.numbered(rows.shape[1]), stages)
    (batch,) = pipeline.read(rows).batches()
    return rows, pipeline, np.hstack(batch.parts)


def test_one_row(case):
    rows, pipeline, expected = case
    program = RowProgram(pipeline.stages)
    assert_array_equal([program.outputs(row)[0] for row in rows.tolist()], expected)


def test_onnx(case):
    onnxruntime = pytest.importorskip("onnxruntime")
    from hornbeam.model.onnx.graph import Graph
    from hornbeam.model.onnx.stages import with_derived_features

    rows, pipeline, expected = case
    graph = Graph(names := pipeline.inputs.names)
    features = with_derived_features(pipeline, [graph.add_input(name, float) for name in names])
    graph.add_output("all", graph.side_by_side(features), float, [len(features)])
    session = onnxruntime.InferenceSession(graph.model.SerializeToString())
    (found,) = session.run(None, {name: rows[:, [at]] for at, name in enumerate(names)})
    assert_array_equal(found, expected)
