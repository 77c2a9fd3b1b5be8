"""What is wrong with a column of text, and one refusal for all such columns of a table."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from hornbeam.columns.files.options import ReadOptions
from hornbeam.errors import DataError

_MAX_LISTED = 100


@dataclass(frozen=True)
class Trouble:
    """Why a column is refused, or only warned of. `fix` speaks of a file's options.

    `settings` are values of options under which the column is read; empty if there are none.
    """

    problem: str
    fix: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    refuses: bool = True

    def __str__(self) -> str:
        return f"{self.problem}. {self.fix}."


def refusal(table: str, troubles: list[Trouble], options: ReadOptions) -> DataError:
    """Every trouble, and then the options that settle them together."""
    settings: dict[str, Any] = {}
    for trouble in troubles:
        for option, value in trouble.settings.items():
            if option == "missing":
                value = list(dict.fromkeys([*settings.get(option, ()), *value]))
            elif option == "types":
                value = settings.get(option, {}) | value
            settings[option] = value
    together = options.spell_together(settings)
    if len(troubles) == 1:
        needs_more = len(settings) > 1 or len(settings.get("missing", ())) > 1
        return DataError(f"{troubles[0]}{f' All that it needs: {together}' * needs_more}")
    lines = [f"{len(troubles)} columns of {table} cannot be read as they are."]
    lines += [f"- {trouble}" for trouble in troubles[:_MAX_LISTED]]
    if len(troubles) > _MAX_LISTED:
        lines.append(f"- And {len(troubles) - _MAX_LISTED} more.")
    if settled := sum(bool(trouble.settings) for trouble in troubles):
        count = "them all" if settled == len(troubles) else f"{settled} of them"
        lines.append(f"If it is what you mean, this settles {count}: {together}")
    return DataError("\n".join(lines))
