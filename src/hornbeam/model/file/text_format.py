"""The model file: LightGBM's text format, version 4, and a line of our own that LightGBM skips.

`docs/model-format.md` describes it.
"""

import contextlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hornbeam.columns.schema import Schema
from hornbeam.errors import ModelFileError
from hornbeam.model.file.checksum import with_checksum
from hornbeam.model.file.pandas_categories import pandas_categorical
from hornbeam.model.file.text_reader import from_text
from hornbeam.model.file.tree_blocks import write_trees
from hornbeam.model.forest import Forest
from hornbeam.model.reports.inspection import importance_of
from hornbeam.tasks.task import Task

__all__ = ["from_text", "reading_model", "to_text"]

# LightGBM splits its lines at spaces, colons and equals signs, and pastes names and parameters
# into JSON unescaped. Whatever would trip it is kept exactly in our own line instead.
_UNSAFE_IN_NAME = re.compile(r'[\s\x00-\x1f\ud800-\udfff"\\,:=\[\]{}]')
# More plain columns without names than this are only counted, which needs format 2.
_MOST_LISTED_COLUMNS = 1 << 14
_SAFE_PARAMETER = re.compile(r"\w+: [\w .,+\-/\[\]]*", re.ASCII)


@contextlib.contextmanager
def reading_model(path: str | os.PathLike[str]) -> Iterator[bytes]:
    """The file's content. Errors in reading it, or in making sense of it, name the file."""
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise ModelFileError(f"Cannot read the model {path}: {error.strerror}.") from error
    try:
        yield content
    except ModelFileError as error:
        raise ModelFileError(f"{path}: {error}") from None


def to_text(
    forest: Forest,
    start_round: int = 0,
    num_rounds: int | None = None,
    importance_type: str = "split",
    *,
    sections: Mapping[str, Any] | None = None,
) -> str:
    """`sections` hold what a model has besides its forest, as plain JSON values."""
    sections = sections or {}
    trees = forest.trees_of(start_round, num_rounds)
    blocks = write_trees(trees)
    names, schema = _plain_names(forest.schema.names), _schema_json(forest.schema)
    header = [
        "tree",
        "version=v4",
        f"hornbeam_format={_format_version(forest, sections, schema)}",
        f"num_class={forest.num_class}",
        f"num_tree_per_iteration={forest.trees_per_round}",
        f"label_index={forest.label_index}",
        f"max_feature_idx={len(names) - 1}",
    ]
    if forest.objective:
        header.append(f"objective={forest.objective}")
    if forest.average_output:
        header.append("average_output")
    header.append(f"feature_names={' '.join(names)}")
    if forest.monotone_constraints:
        header.append(f"monotone_constraints={' '.join(map(str, forest.monotone_constraints))}")
    header.append(f"feature_infos={' '.join(forest.feature_infos or ['none'] * len(names))}")
    header.append(f"tree_sizes={' '.join(str(len(block)) for block in blocks)}")

    importance = np.floor(importance_of(trees, len(names), importance_type))
    ranked = np.argsort(-importance, kind="stable")[: np.count_nonzero(importance)]
    footer = ["end of trees", "", "feature_importances:"]
    footer += [f"{names[feature]}={importance[feature]:.0f}" for feature in ranked]

    own = {"schema": schema, "extras": {**forest.state, **sections}}
    unsafe = {
        k: v for k, v in forest.parameters.items() if not _SAFE_PARAMETER.fullmatch(f"{k}: {v}")
    }
    if unsafe:
        own["parameters"] = unsafe
    if listed := [f"[{k}: {v}]" for k, v in forest.parameters.items() if k not in unsafe]:
        footer += ["", "parameters:", *listed, "", "end of parameters"]
    footer += ["", f"hornbeam:{_json_line(own)}", "", ""]
    last_line = f"pandas_categorical:{_json_line(pandas_categorical(forest.schema))}"
    return with_checksum(["\n".join(header), "\n\n", *blocks, "\n".join(footer)], last_line)


def _schema_json(schema: Schema) -> dict[str, Any]:
    count = len(schema.features)
    if count > _MOST_LISTED_COLUMNS and not schema.named and schema == Schema.numbered(count):
        return {"numbered": count}
    return schema.to_json()


def _format_version(forest: Forest, sections: Mapping[str, Any], schema: Mapping[str, Any]) -> int:
    """The lowest whose readers predict rightly from the file, so that older releases can."""
    task = Task(forest.objective, forest.trees_per_round)
    new_fields = "numbered" in schema or "derived" in sections
    return 2 if new_fields or task.lightgbm_objective != task.objective else 1


def _json_line(value: object) -> str:
    return json.dumps(value, sort_keys=True).replace("=", "\\u003d")


def _plain_names(names: list[str]) -> list[str]:
    """Distinct names that LightGBM can hold. Those that it can hold as they are do not change."""
    if all(names) and not _UNSAFE_IN_NAME.search("".join(names)):
        return names
    taken = set(names)
    plain = []
    for index, name in enumerate(names):
        candidate = _UNSAFE_IN_NAME.sub("_", name) or "_"
        while candidate != name and candidate in taken:
            candidate += f"_{index}"
        taken.add(candidate)
        plain.append(candidate)
    return plain
