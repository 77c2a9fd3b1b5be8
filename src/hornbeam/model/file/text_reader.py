"""Reading a model file, ours or LightGBM's. Whatever is wrong with it is an error with a line."""

import json
import re
from typing import Any, NamedTuple, cast

from hornbeam.columns.schema import Feature, Schema, first_repeated
from hornbeam.errors import ModelFileError
from hornbeam.model.file.checksum import warn_if_changed
from hornbeam.model.file.feature_infos import parse_feature_info
from hornbeam.model.file.fields import Fields, Lines, damaged
from hornbeam.model.file.pandas_categories import tie_categories
from hornbeam.model.file.sections import sections_of
from hornbeam.model.forest import Forest, TrainingState
from hornbeam.tasks.links import link_of
from hornbeam.tasks.task import Task

FORMAT_VERSION = 2
_LIGHTGBM_VERSIONS = ("v2", "v3", "v4")
_MOST_CLASSES = 1 << 20


class ModelFile(NamedTuple):
    forest: Forest
    sections: dict[str, Any]  # what else the model has, as plain JSON values


def from_text(text: str | bytes) -> Forest:
    return read_model(text).forest


def read_model(text: str | bytes) -> ModelFile:
    content, header_lines, tree_blocks, footer, last_line = sections_of(text)
    header = Fields(header_lines, "the header", header_lines[0][0])
    forest = _read_header(header)
    num_features = header.integer("max_feature_idx", 0) + 1
    names = header.words("feature_names", num_features)
    forest.feature_infos = header.words("feature_infos", num_features)
    try:
        infos = [parse_feature_info(info) for info in forest.feature_infos]
    except ValueError as error:
        raise header.error("feature_infos", f"is unreadable ({str(error)[:100]})") from None
    if header.text("monotone_constraints", ""):
        signs = header.integers("monotone_constraints", num_features, -1, 1)
        forest.monotone_constraints = signs.tolist()

    if "tree_sizes" in header and len(header.text("tree_sizes").split()) != len(tree_blocks):
        raise header.error("tree_sizes", f"does not list the {len(tree_blocks)} trees that follow")
    if len(tree_blocks) % forest.trees_per_round:
        raise header.error("num_class", f"does not divide the {len(tree_blocks)} trees that follow")
    forest.trees = tree_blocks.read(num_features)

    forest.parameters = _read_parameters(footer, last_line)
    categories = _json_after("pandas_categorical:", footer)
    if "hornbeam_format" in header:
        own = _json_after("hornbeam:", footer)
        if own is None or categories is None:
            raise damaged(last_line, "the file is cut short before its names and categories")
        sections = _read_own_line(forest, *own, num_features)
        warn_if_changed(content, footer)
        return ModelFile(forest, sections)

    if (twice := first_repeated(names)) is not None:
        raise header.error("feature_names", f"has {twice!r} twice")
    declared = set(forest.parameters.get("categorical_feature", "").split(","))
    features = tuple(
        Feature(name, "category" if (info.values if info else str(index) in declared) else "number")
        for index, (name, info) in enumerate(zip(names, infos, strict=True))
    )
    named = any(name != f"Column_{index}" for index, name in enumerate(names))
    loose = _category_lists(*categories) if categories else ()
    trained_on = "array" if categories is None or categories[1] is None else "frame"
    forest.schema = tie_categories(Schema(features, named, loose, trained_on), forest.feature_infos)
    return ModelFile(forest, {})


def _read_header(header: Fields) -> Forest:
    if header.text("version") not in _LIGHTGBM_VERSIONS:
        raise header.error("version", f"is not one of {', '.join(_LIGHTGBM_VERSIONS)}")
    if "hornbeam_format" in header and header.integer("hornbeam_format", 1) > FORMAT_VERSION:
        raise ModelFileError(
            f"The model is in format {header.text('hornbeam_format')}, but this Hornbeam reads "
            f"formats up to {FORMAT_VERSION}. Upgrade Hornbeam."
        )
    classes = header.integer("num_class", 1, _MOST_CLASSES)
    if header.integer("num_tree_per_iteration", 1) != classes:
        raise header.error("num_tree_per_iteration", f"differs from num_class, {classes}")
    objective = header.text("objective", "")
    try:
        link_of(objective)
        Task(objective, classes).check()
    except ValueError as error:
        raise header.error("objective", f"cannot be used: {error}") from None
    if objective.startswith("multiclass") and f"num_class:{classes}" not in objective.split():
        raise header.error("objective", f"does not say num_class:{classes}")
    return Forest(
        trees_per_round=classes,
        num_class=classes,
        objective=objective,
        average_output="average_output" in header,
        label_index=header.integer("label_index", 0) if "label_index" in header else 0,
    )


def _read_parameters(footer: Lines, last_line: int) -> dict[str, str]:
    lines = iter(footer)
    if not any(line == "parameters:" for _, line in lines):
        return {}
    parameters: dict[str, str] = {}
    for number, line in lines:
        if line == "end of parameters":
            return parameters
        if match := re.fullmatch(r"\[(\w+): ?(.*)\]", line):
            parameters[match[1]] = match[2]
        elif number != last_line:
            raise damaged(number, "expected '[name: value]' or 'end of parameters'")
    raise damaged(last_line, "the file is cut short before 'end of parameters'")


def _json_after(prefix: str, footer: Lines) -> tuple[int, Any] | None:
    """The number and content of the line that starts with `prefix`."""
    for number, line in reversed(footer):
        if line.startswith(prefix):
            try:
                return number, json.loads(line.removeprefix(prefix))
            except (ValueError, RecursionError) as error:
                raise damaged(number, f"what follows {prefix!r} is not JSON ({error})") from None
    if footer and prefix.startswith(footer[-1][1]):
        raise damaged(footer[-1][0], "the file is cut short")
    return None


def _read_own_line(forest: Forest, number: int, document: Any, num_features: int) -> dict[str, Any]:
    match document:
        case {"schema": {"numbered": count}, "extras": dict(extras)} if count == num_features:
            forest.schema, sections = Schema.numbered(num_features), dict(extras)
        case {"schema": schema, "extras": dict(extras)}:
            forest.schema, sections = _schema(schema, number), dict(extras)
        case _:
            raise damaged(number, "expected a schema and extras")
    if forest.num_features != num_features:
        raise damaged(number, f"it has {forest.num_features} features, the header {num_features}")
    parameters = document.get("parameters", {})
    if not isinstance(parameters, dict) or not all(isinstance(v, str) for v in parameters.values()):
        raise damaged(number, "its parameters are not text")
    forest.parameters.update(parameters)
    state = {key: sections.pop(key) for key in TrainingState.__annotations__ if key in sections}
    forest.state = cast(TrainingState, state)  # training checks it before any use
    return sections


def _category_lists(number: int, lists: Any) -> tuple[tuple[Any, ...], ...]:
    document = {"named": True, "features": [], "loose_categories": [] if lists is None else lists}
    return _schema(document, number).loose_categories


def _schema(document: Any, number: int) -> Schema:
    try:
        return Schema.from_json(document)
    except ModelFileError as error:
        problem = str(error).rstrip(".")
        raise damaged(number, problem[0].lower() + problem[1:]) from None
