"""A whole model as an ONNX graph: from the user's columns to what `predict` gives."""

import numpy as np
import onnx

from hornbeam.columns.schema import Category, Feature, Schema, tidied
from hornbeam.features.pipeline import Pipeline
from hornbeam.model.forest import Forest
from hornbeam.model.onnx.graph import Graph, Value
from hornbeam.model.onnx.stages import with_derived_features
from hornbeam.model.onnx.trees import raw_scores
from hornbeam.tasks.catalogue import Kind, LinkFunction
from hornbeam.tasks.links import Link
from hornbeam.tasks.task import Task


def to_onnx(
    forest: Forest, pipeline: Pipeline, task: Task, *, transformed: bool, with_classes: bool
) -> onnx.ModelProto:
    """`transformed` leaves out the pipeline. `with_classes` makes a classifier name its classes."""
    if transformed:
        graph = Graph(["features"])
        features = graph.add_input("features", np.float64, forest.num_features)
    else:
        graph, columns = _inputs(pipeline.inputs)
        features = graph.side_by_side(with_derived_features(pipeline, columns))
    scores = raw_scores(features, forest.num_features, forest.trees, task.outputs)
    if forest.average_output and forest.trees:
        scores /= float(forest.num_rounds)
    predictions = _linked(scores, task.link)
    if task.link.sorts:
        predictions = predictions.apply("TopK", [task.outputs], axis=1, largest=0)
    if with_classes and task.is_multilabel:
        graph.add_output("label", (predictions > 0.5).cast(np.int64), np.int64, [task.outputs])
        graph.add_output("probabilities", predictions, np.float64, [task.outputs])
    elif with_classes and task.classes is not None:
        _add_classes(predictions, task)
    elif task.outputs == 1:
        graph.add_output("prediction", predictions.apply("Squeeze", [1]), np.float64, [])
    else:
        graph.add_output("prediction", predictions, np.float64, [task.outputs])
    return graph.model


def _add_classes(predictions: Value, task: Task) -> None:
    """The outputs of `Task.decode` and `Task.probabilities`."""
    assert task.classes is not None
    graph, classes = predictions.graph, np.array(task.classes)
    if task.labels.are_words:
        classes = np.array(list(map(str, task.classes)), object)
    if task.spec.kind is not Kind.MULTICLASS:
        predictions = graph.side_by_side([1.0 - predictions, predictions])
    likeliest = predictions.columns(np.arange(len(classes))).apply("ArgMax", axis=1, keepdims=0)
    graph.add_output("label", likeliest.look_up(classes), classes.dtype, [])
    graph.add_output("probabilities", predictions, np.float64, [max(2, task.outputs)])


def _inputs(schema: Schema) -> tuple[Graph, list[Value]]:
    """A graph with an input for each column, and the numbers that the columns stand for."""
    names = schema.names
    if "" in names:  # to ONNX, that name means no input
        names[names.index("")] = "_" * (max(len(name) for name in names if not name.strip("_")) + 1)
    graph = Graph(names)
    return graph, [
        graph.add_input(name, np.float64)
        if feature.categories is None
        else _codes(graph.add_input(name, object), feature)
        for name, feature in zip(names, schema.features, strict=True)
    ]


def _codes(texts: Value, feature: Feature) -> Value:
    codes = {text: code for value, code in feature.codes.items() for text in _spellings(value)}
    codes |= {value: code for value, code in feature.codes.items() if isinstance(value, str)}
    unknown = np.nan if feature.kind == "ordinal" else -1.0
    codes = codes or {"": -1}  # the operator needs a key
    found = texts.apply(
        "LabelEncoder",
        keys_strings=[text.encode(errors="surrogatepass") for text in codes],
        values_int64s=list(codes.values()),
        default_int64=-1,
    )
    return (found < 0).where(unknown, found.cast(np.float64))


def _spellings(value: Category) -> list[str]:
    """How a caller may write a category. Whole numbers gain a ".0" in a column that has gaps."""
    if isinstance(value, str):
        return [tidied(value)]
    if isinstance(value, bool):
        return [str(value), str(value).lower()]
    whole = isinstance(value, int) or value.is_integer()
    return [str(value), *((str(int(value)), f"{int(value)}.0") if whole else ())]


def _linked(scores: Value, link: Link) -> Value:
    match link.function:
        case LinkFunction.IDENTITY:
            return scores
        case LinkFunction.SQUARE:
            return scores * abs(scores)
        case LinkFunction.EXP:
            return scores.apply("Exp")
        case LinkFunction.EXP_OF_SECOND:
            return scores.graph.side_by_side(
                [scores.columns([0]), scores.columns([1]).apply("Exp")]
            )
        case LinkFunction.SIGMOID:
            return 1.0 / ((scores * -link.slope).apply("Exp") + 1.0)
        case LinkFunction.SOFTMAX:
            return scores.apply("Softmax", axis=1)
        case LinkFunction.SOFTPLUS:
            # Runtimes have the operator of this name only for floats.
            return scores.apply("Max", 0.0) + ((abs(scores) * -1.0).apply("Exp") + 1.0).apply("Log")
