"""A pipeline as plain values, for model files, saved Datasets and pickles.

These store the outputs' schema anyway, and the inputs are its first features. Text has a section of
its own, which releases that know no other stage can read.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from hornbeam.columns.schema import Schema
from hornbeam.errors import ModelFileError
from hornbeam.features.calendar import CalendarStage
from hornbeam.features.crosses import CrossStage
from hornbeam.features.pipeline import Pipeline
from hornbeam.features.stage import Stage
from hornbeam.features.statistics import StatisticsStage
from hornbeam.features.text import TextStage

_VERSION = 1
_STAGES: dict[str, type[Stage]] = {
    stage.kind: stage for stage in (CalendarStage, StatisticsStage, CrossStage)
}


def pipeline_to_json(pipeline: Pipeline) -> dict[str, Any]:
    """The sections "text" and "derived", where there are such stages."""
    head = {"version": _VERSION, "inputs": len(pipeline.inputs.features)}
    sections: dict[str, Any] = {}
    for stage in pipeline.stages:
        if isinstance(stage, TextStage):
            sections["text"] = head | stage.to_json()
        else:
            listed = sections.setdefault("derived", head | {"stages": []})["stages"]
            listed.append({"kind": stage.kind, **stage.to_json()})
    return sections


def pipeline_from_json(sections: Mapping[str, Any], outputs: Schema) -> Pipeline:
    text, derived = sections.get("text"), sections.get("derived")
    if text is None and derived is None:
        return Pipeline(outputs)
    what = "text columns" if derived is None else "derived features"
    try:
        for section in (each for each in (text, derived) if each is not None):
            if section["version"] != _VERSION:
                raise ModelFileError(
                    f"The {what} have format {section['version']!r}, and this Hornbeam reads "
                    f"format {_VERSION}. Upgrade Hornbeam."
                )
            width = range(len(outputs.features) + 1).index(section["inputs"])
        inputs, stages = list(outputs.features[:width]), list[Stage]()
        if text is not None:
            for position in (range(width).index(each["position"]) for each in text["columns"]):
                inputs[position] = replace(inputs[position], kind="text")
            stages.append(TextStage.from_json(text))
        stages += [
            _STAGES[each["kind"]].from_json(each) for each in (derived or {}).get("stages", ())
        ]
        pipeline = Pipeline(replace(outputs, features=tuple(inputs)), tuple(stages))
        fits = len(pipeline.outputs.features) == len(outputs.features)
    except ModelFileError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise ModelFileError(f"The stored {what} are damaged: {error!r}.") from None
    if not fits:
        raise ModelFileError(f"The stored {what} do not fit the model's features.")
    return pipeline
