"""Hornbeam's classes under LightGBM's names, for tools that go by a class's `__module__`.

What is stored under a name has that name's layout. Pickles of protocol 4 and later keep Hornbeam's
names and layout, so they load without the patch, in a worker say, and never become LightGBM's.
Other serialisers, such as MLflow's skops, write LightGBM's, which LightGBM itself can load.
"""

import copyreg
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Self

import hornbeam
from hornbeam.patch import stored_state
from hornbeam.patch.attributes import set_until_undone

_State = dict[str, Any]


class _ModuleName(str):
    """Reads as the name of LightGBM's module, but is pickled as that of the class's real home."""

    home: str

    def __new__(cls, name: str, home: str) -> Self:
        self = super().__new__(cls, name)
        self.home = home
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (self.home,)


def disguise_booster(changes: ExitStack) -> None:
    booster = hornbeam.Booster
    _rename(changes, [booster, hornbeam.Dataset], "lightgbm.basic")
    _translate(changes, booster, stored_state.booster_as_lightgbm, stored_state.booster_as_ours)
    set_until_undone(changes, booster, "_handle", property(lambda self: self))  # see `_CApi`


def disguise_estimators(changes: ExitStack) -> None:
    from hornbeam import sklearn
    from hornbeam.sklearn.lightgbm_state import as_ours

    _rename(changes, [getattr(sklearn, name) for name in sklearn.__all__], "lightgbm.sklearn")
    _translate(changes, sklearn.LGBMModel, stored_state.estimator_as_lightgbm, as_ours)


def _rename(changes: ExitStack, kinds: list[type], module: str) -> None:
    for kind in kinds:
        set_until_undone(changes, kind, "__module__", _ModuleName(module, kind.__module__))


def _translate(
    changes: ExitStack,
    kind: Any,
    as_lightgbm: Callable[[Any], _State],
    as_ours: Callable[[_State], _State],
) -> None:
    """Make `kind` read both layouts, and write the one that suits the name it is stored under."""
    own_state, restore = kind.__getstate__, kind.__setstate__

    def is_renamed(value: Any) -> bool:
        return isinstance(type(value).__module__, _ModuleName)  # a user's subclass is not

    def __getstate__(self: Any) -> Any:
        return as_lightgbm(self) if is_renamed(self) else own_state(self)

    def __setstate__(self: Any, state: _State) -> None:
        restore(self, as_ours(state))

    def __reduce_ex__(self: Any, protocol: int) -> Any:
        if is_renamed(self) and protocol >= 4:
            return copyreg.__newobj__, (type(self),), own_state(self)  # type: ignore[attr-defined]
        return object.__reduce_ex__(self, protocol)

    for method in (__getstate__, __setstate__, __reduce_ex__):
        set_until_undone(changes, kind, method.__name__, method)
