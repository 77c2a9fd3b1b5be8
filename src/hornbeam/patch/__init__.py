"""Hornbeam in LightGBM's place, for libraries that import `lightgbm` themselves.

An import hook (`finder`) serves stand-in `modules`. When the first is imported, Hornbeam's
`classes` take on LightGBM's names and read its `stored_state`. Every change is put on one stack,
which `unpatch_lightgbm` unwinds. See docs/moving-from-lightgbm.md.
"""

import contextlib
import importlib
import os
import sys
from pathlib import Path

from hornbeam.errors import HornbeamError
from hornbeam.patch.finder import LightGBMFinder, is_lightgbm

__all__ = ["patch_lightgbm", "unpatch_lightgbm"]

_STARTUP = str(Path(__file__).with_name("startup"))
_changes = contextlib.ExitStack()


def patch_lightgbm(*, child_processes: bool = False) -> None:
    """From here on, `import lightgbm` gives Hornbeam. Call it before anything imports LightGBM.

    With `child_processes`, the same holds in the Python processes that this one starts.
    """
    install(child_processes)
    # Some tools look for LightGBM's classes in `sys.modules`, and never import it.
    importlib.import_module("lightgbm")


def unpatch_lightgbm() -> None:
    """Undo `patch_lightgbm`. Modules that have already imported `lightgbm` keep Hornbeam."""
    _changes.close()


def install(child_processes: bool) -> None:
    """Set the import hook, which loads nothing until `lightgbm` is imported."""
    if not any(isinstance(finder, LightGBMFinder) for finder in sys.meta_path):
        if sys.modules.get("lightgbm") is not None:
            raise HornbeamError(_too_late())
        sys.modules.pop("lightgbm", None)  # None there blocks the import
        finder = LightGBMFinder(_changes)
        sys.meta_path.insert(0, finder)
        _changes.callback(sys.meta_path.remove, finder)
        if shap := sys.modules.get("shap"):
            finder.adapt_shap(shap)
    if child_processes:
        _set_python_path([_STARTUP, *_other_python_paths()])
        _changes.callback(lambda: _set_python_path(_other_python_paths()))


def _other_python_paths() -> list[str]:
    given = os.environ.get("PYTHONPATH")
    return [path for path in given.split(os.pathsep) if path != _STARTUP] if given else []


def _set_python_path(paths: list[str]) -> None:
    if paths:
        os.environ["PYTHONPATH"] = os.pathsep.join(paths)
    else:
        os.environ.pop("PYTHONPATH", None)


def _too_late() -> str:
    theirs = [module for name, module in sys.modules.items() if is_lightgbm(name) and module]
    held = {id(module) for module in theirs}
    held |= {id(vars(theirs[0]).get(name)) for name in getattr(theirs[0], "__all__", ())}
    users = {
        name.partition(".")[0]
        for name, module in list(sys.modules.items())
        if not is_lightgbm(name)
        and (held - {id(None)}) & set(map(id, getattr(module, "__dict__", {}).values()))
    }
    by = f" by {', '.join(sorted(users))}" if users else ""
    return (
        f"It is too late to patch: LightGBM is already imported{by}, and what has it would go on "
        "using it. Call hornbeam.patch_lightgbm() before other imports (in a notebook, restart "
        "the kernel), or run the program with python -m hornbeam.as_lightgbm."
    )
