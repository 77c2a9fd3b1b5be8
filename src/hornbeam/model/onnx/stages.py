"""The ONNX form of each stage of a pipeline."""

from collections.abc import Callable
from typing import Any

from hornbeam.columns.matching import listed
from hornbeam.errors import ParameterError
from hornbeam.features.pipeline import Pipeline
from hornbeam.model.onnx.graph import Value

# By a stage's kind: from the stage and the features so far, each a column, to those that it adds.
_FORMS: dict[str, Callable[[Any, list[Value]], list[Value]]] = {}


def refuse_other_stages(pipeline: Pipeline) -> None:
    for stage in pipeline.stages:
        if stage.kind not in _FORMS:
            derived = stage.derived(pipeline.outputs.features)
            sources = sorted({position for each in derived for position in each.sources})
            names = [pipeline.outputs.features[position].name for position in sources]
            raise ParameterError(
                f"ONNX cannot hold the model's {stage.kind} features, of {listed(names)}. Export "
                "the trees alone, with to_onnx(transformed=True) or hornbeam export --transformed, "
                "and give them model.transform(data)."
            )


def with_derived_features(pipeline: Pipeline, columns: list[Value]) -> list[Value]:
    for stage in pipeline.stages:
        columns = columns + _FORMS[stage.kind](stage, columns)
    return columns
