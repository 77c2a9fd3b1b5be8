"""The arguments of `fit`: checked, and sorted into tables."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from hornbeam.columns.frames import (
    Frame,
    are_records,
    columns_of_records,
    names_as_text,
    open_frame,
)
from hornbeam.columns.inputs import is_path, reading
from hornbeam.columns.matching import listed, suggestion
from hornbeam.columns.table import Table, as_classes, label_column
from hornbeam.comm import Communicator
from hornbeam.errors import ParameterError
from hornbeam.params import PARAMETERS, hints, main_name, parse_values
from hornbeam.training.fitting.plan import EFFORTS

# Parameters that `fit` has no use for, and what to do instead.
_REPLACED = {
    "input_model": "To continue a model, use train.",
    "data": "Pass the table first.",
    "valid": "Pass valid=.",
    "output_model": "Call save on the result.",
    "label_column": "Pass label=.",
    "weight_column": "Pass weight=.",
    "group_column": "Pass groups=.",
    "ignore_column": "Drop the column from the table.",
}

_INSTEAD = {
    "class_weight": " Give each row its class's weight, or pass is_unbalance=True.",
    "sample_weight": " Pass weight=.",
    "eval_set": " Pass valid=.",
}


def checked_effort(effort: Any) -> str:
    if not isinstance(effort, str) or effort not in EFFORTS:
        raise ParameterError(f"effort must be one of {', '.join(EFFORTS)}, but is {effort!r}.")
    return effort


def check_parameters(values: Mapping[str, Any]) -> None:
    """Refuse what `fit` cannot honour. `values` are under their main names."""
    for name, advice in _REPLACED.items():
        if values.get(name):
            raise ParameterError(f"fit does not take {name}. {advice}")
    if values.get("num_iterations") == 0:
        raise ParameterError("num_iterations must be 1 or more, or left for fit to choose.")


def refuse_unknown(names: Iterable[str]) -> None:
    """A misspelt `weight=` must not pass with a warning."""
    for name in names:
        if main_name(name) is None:
            known = [*PARAMETERS, "weight", "groups", "time", "valid", "effort", "text_feature"]
            hint = hints.suggestion(name, dict(zip(known, known, strict=True)))
            hint = _INSTEAD.get(name, hint)
            raise ParameterError(f"fit has no argument {name!r}.{hint}")


def checked_keywords(params: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters under their main names."""
    refuse_unknown(params)
    if any(callable(value) for name, value in params.items() if main_name(name) == "objective"):
        raise ParameterError(
            "fit takes an objective's name. For a function of your own, use train."
        )
    return parse_values(params)


def open_rows(data: Any, label: Any, weight: Any, comm: Communicator) -> tuple[Table, bool]:
    """The table without the columns that `label` and `weight` name; and if its label is boolean."""
    if label is None:
        raise ParameterError("fit needs a label: the name of a column, or a value for each row.")
    if is_path(data):
        return _open_file(data, label, weight, comm)
    data = columns_of_records(data) if are_records(data) else data
    frame = open_frame(data)
    names, rest = _label_names(names_as_text(label, frame), frame), data
    if names or isinstance(weight, str):
        if frame is None:
            raise ParameterError(
                f"The data has no column names, so {(*names, weight)[0]!r} is none."
            )
        if names:
            columns = _chosen(
                frame, [column_position(frame.names, name, "label") for name in names]
            )
            label = columns if len(names) > 1 else columns.native(0)
        left_out = {*names, weight} if isinstance(weight, str) else {*names}
        if isinstance(weight, str):
            weight = frame.native(column_position(frame.names, weight, "weight"))
        rest = _chosen(frame, [at for at, name in enumerate(frame.names) if name not in left_out])
    elif isinstance(name := getattr(label, "name", None), str) and name:
        names = (name,)
    elif (own := open_frame(label)) is not None and own.named and len(own.names) == 1:
        names = (own.names[0],)
    column = label_column(label)
    table = Table(rest, label=label, weight=weight, label_names=names)
    if column is not None and column.kind == "category":
        numbers, classes = as_classes(column)
        table = replace(table, label=numbers, classes=classes)
    return table, column is not None and column.kind == "boolean"


def _label_names(label: Any, frame: Frame | None) -> tuple[str, ...]:
    """A list of words is the rows' classes, unless it names columns and is not as long as those."""
    if isinstance(label, str | int):
        return (str(label),)
    if frame is None or not isinstance(label, list | tuple) or not label:
        return ()
    are_words = all(isinstance(name, str) for name in label)
    are_names = are_words and (len(label) != frame.num_rows or set(label) <= set(frame.names))
    return tuple(label) if are_names and len(label) <= len(frame.names) else ()


def column_position(names: Sequence[str], name: str, argument: str) -> int:
    if name not in names:
        raise ParameterError(
            f"{argument} names {name!r}, but the columns are {listed(names)}."
            f"{suggestion(name, names)}"
        )
    return names.index(name)


def _chosen(frame: Frame, positions: list[int]) -> Frame:
    names = [frame.names[position] for position in positions]
    return Frame(names, frame.num_rows, lambda at: frame.native(positions[at]), frame.named)


def _open_file(path: Any, label: Any, weight: Any, comm: Communicator) -> tuple[Table, bool]:
    from hornbeam.columns.files import open_file, options_of  # loads PyArrow
    from hornbeam.columns.files.datasets import Roles
    from hornbeam.training.shares import read_share

    names = [label] if isinstance(label, str | int) else label
    if not isinstance(names, list | tuple) or not names or not isinstance(weight, str | None):
        raise ParameterError("With a file, label and weight are the names of its columns.")
    by_name = isinstance(names[0], str) or None
    with reading(path):
        file = open_file(path, replace(options_of(path), header=options_of(path).header or by_name))
        first, *others = (file.position(str(name)) for name in names)
        roles = Roles(first, None if weight is None else file.position(weight))
        roles = replace(roles, more_labels=tuple(others))
        table = read_share(file, roles, None, None, comm)
    table = replace(table, label_index=None if file.named else first)
    return table, table.label_kind == "boolean"
