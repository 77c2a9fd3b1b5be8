"""Setting an attribute for as long as the patch lasts."""

from contextlib import ExitStack
from typing import Any


def set_until_undone(changes: ExitStack, owner: Any, name: str, value: Any) -> None:
    if name in vars(owner):
        changes.callback(setattr, owner, name, vars(owner)[name])
    else:
        changes.callback(delattr, owner, name)
    setattr(owner, name, value)
