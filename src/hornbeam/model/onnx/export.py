"""A whole model as an ONNX graph: from the user's columns to what `predict` gives."""

import numpy as np
import onnx

from hornbeam.columns.schema import Category, Feature, Schema, tidied
from hornbeam.model.forest import Forest
from hornbeam.model.onnx.graph import Graph, Value
from hornbeam.model.onnx.trees import raw_scores
from hornbeam.tasks.catalogue import LinkFunction
from hornbeam.tasks.links import Link, link_of


def to_onnx(forest: Forest) -> onnx.ModelProto:
    graph, columns = _inputs(forest.schema)
    outputs = forest.trees_per_round
    scores = raw_scores(graph.side_by_side(columns), len(columns), forest.trees, outputs)
    if forest.average_output and forest.trees:
        scores /= float(forest.num_rounds)
    predictions = _linked(scores, link_of(forest.objective))
    if outputs == 1:
        graph.add_output("prediction", predictions.apply("Squeeze", [1]), np.float64, [])
    else:
        graph.add_output("prediction", predictions, np.float64, [outputs])
    return graph.model


def _inputs(schema: Schema) -> tuple[Graph, list[Value]]:
    """A graph with an input for each column, and the numbers that the columns stand for."""
    names = schema.names
    if "" in names:  # to ONNX, that name means no input
        names[names.index("")] = "_" * (max(len(name) for name in names if not name.strip("_")) + 1)
    graph = Graph(names)
    return graph, [
        graph.add_input(name, np.float64)
        if feature.categories is None
        else _codes(graph.add_input(name, str), feature)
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
        case LinkFunction.SIGMOID:
            return 1.0 / ((scores * -link.slope).apply("Exp") + 1.0)
        case LinkFunction.SOFTMAX:
            return scores.apply("Softmax", axis=1)
        case LinkFunction.SOFTPLUS:
            # Runtimes have the operator of this name only for floats.
            return scores.apply("Max", 0.0) + ((abs(scores) * -1.0).apply("Exp") + 1.0).apply("Log")
