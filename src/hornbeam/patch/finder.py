"""The import hook that answers for `lightgbm` and its submodules, and watches for `shap`."""

import importlib
import sys
from contextlib import ExitStack
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

SUBMODULES = ("basic", "callback", "engine", "plotting", "sklearn", "dask")
_MODULES = {"lightgbm", *(f"lightgbm.{name}" for name in SUBMODULES)}


def is_lightgbm(module_name: str) -> bool:
    return module_name.partition(".")[0] == "lightgbm"


class LightGBMFinder:
    """A finder and loader for `sys.meta_path`. Closing `changes` undoes whatever it has done."""

    def __init__(self, changes: ExitStack) -> None:
        self._changes = changes

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name == "shap":
            return self._adapting_spec(PathFinder.find_spec(name, path))
        if name not in _MODULES:
            return None
        loader: Any = self
        return ModuleSpec(name, loader, origin="Hornbeam", is_package=name == "lightgbm")

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        from hornbeam.patch.modules import fill

        self._changes.callback(sys.modules.pop, module.__name__, None)
        fill(module, self._changes)

    def adapt_shap(self, shap: ModuleType) -> None:
        importlib.import_module("lightgbm")
        importlib.import_module("hornbeam.patch.shap_adapter").adapt(shap, self._changes)

    def _adapting_spec(self, spec: ModuleSpec | None) -> ModuleSpec | None:
        """`spec`, with a loader that adapts shap once it has loaded it."""
        if spec is not None and spec.loader is not None:
            load = spec.loader.exec_module

            def load_and_adapt(module: ModuleType) -> None:
                load(module)
                self.adapt_shap(module)

            vars(spec.loader)["exec_module"] = load_and_adapt
        return spec
