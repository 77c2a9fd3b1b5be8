"""The reference page: `python -m hornbeam.params.reference > docs/parameters.md`."""

from hornbeam.params.config import GROUPS, as_text
from hornbeam.params.declaration import Parameter, declared_in

_INTRODUCTION = """\
# Parameters

Names, aliases, defaults and meanings are LightGBM 4's. Those for checkpoints, derived features and
[many outputs](outputs.md), `count_rows_by_hessian` and `low_memory` are Hornbeam's own. A list is a
Python sequence, or text with commas.

- An unknown name gets a warning that offers the nearest one. A value out of range is an error.
- If a parameter is given twice, its main name wins, then its shortest alias, with a warning.
- Those under [Accepted, with no effect](#accepted-with-no-effect) tune LightGBM's internals.
- Those under [Not implemented](#not-implemented) are an error unless they have their default.

This page is generated from the declarations in `src/hornbeam/params/`, by
`python -m hornbeam.params.reference > docs/parameters.md`.
"""


def _code(words: list[str] | tuple[str, ...]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def _default(parameter: Parameter) -> str:
    value = parameter.default
    if isinstance(value, tuple) and len(value) > 5:
        return f"`{as_text(value[:4])},...`"
    text = str(value).lower() if isinstance(value, bool) else as_text(value)
    return f"`{text}`" if text else ""


def _values(parameter: Parameter) -> str:
    synonyms: dict[str, list[str]] = {}
    for spelling, value in parameter.choices.items():
        synonyms.setdefault(value, []).append(spelling)
    choices = (
        f"`{value}` ({_code(others)})" if others else f"`{value}`"
        for value, (_, *others) in synonyms.items()
    )
    return "<br>".join(choices) or str(parameter.interval or "")


def reference_page() -> str:
    lines = [_INTRODUCTION]
    for group in GROUPS:
        lines += [f"## {group.__doc__}", "", "| name | default | values | meaning | aliases |"]
        lines.append("|---|---|---|---|---|")
        for entry in declared_in(group):
            cells = f"`{entry.name}`", _default(entry), _values(entry), entry.doc
            lines.append(f"| {' | '.join(cells)} | {_code(entry.aliases)} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    print(reference_page(), end="")
