"""What the stand-ins for `lightgbm` and its submodules hold: Hornbeam's own objects.

Every name is really in the module's `__dict__`, where Optuna reads it. Only Dask's are loaded on
first use.
"""

import importlib
import importlib.util
import sys
from contextlib import ExitStack
from types import ModuleType
from typing import Any

import hornbeam
from hornbeam.patch import classes, private_names
from hornbeam.patch.attributes import set_until_undone
from hornbeam.patch.finder import SUBMODULES

LIGHTGBM_VERSION = "4.7.0"  # the release whose interface Hornbeam has
_TOP_LEVEL = {
    "basic": ("Booster", "Dataset", "Sequence", "register_logger"),
    "callback": (
        *("EarlyStopException", "EvalResult", "early_stopping"),
        *("log_evaluation", "record_evaluation", "reset_parameter"),
    ),
    "engine": ("CVBooster", "cv", "train"),
    "plotting": (
        *("create_tree_digraph", "plot_importance", "plot_metric"),
        *("plot_split_value_histogram", "plot_tree"),
    ),
    "sklearn": ("LGBMClassifier", "LGBMModel", "LGBMRanker", "LGBMRegressor"),
}


def fill(module: ModuleType, changes: ExitStack) -> None:
    """Give a new, empty module the names of LightGBM's module of the same name."""
    if "__all__" in vars(module):
        return  # importlib.reload
    vars(module).update(__doc__=f"Hornbeam, standing in for {module.__name__}.", __file__=__file__)
    part = module.__name__.partition(".")[2]
    if not part:
        _fill_package(module, changes)
        return
    ours = importlib.import_module(f"hornbeam.{part}")
    vars(module).update({name: getattr(ours, name) for name in ours.__all__}, __all__=ours.__all__)
    vars(module).update(private_names.of(part))
    if part == "basic":
        classes.disguise_booster(changes)
    elif part == "sklearn":
        classes.disguise_estimators(changes)
        _share_train(module, importlib.import_module("hornbeam.sklearn.model"), changes)


def _fill_package(package: ModuleType, changes: ExitStack) -> None:
    names: dict[str, Any] = {}
    for part, exported in _TOP_LEVEL.items():
        if part != "sklearn" or importlib.util.find_spec("sklearn"):
            module = importlib.import_module(f"lightgbm.{part}")
            names |= {name: getattr(module, name) for name in exported}
    vars(package).update(names, __all__=list(names), __version__=LIGHTGBM_VERSION)
    vars(package)["__getattr__"] = _optional_name
    _share_train(package, hornbeam, changes)


def _optional_name(name: str) -> Any:
    """A name that needs Dask or scikit-learn, or else the error that says how to install them."""
    if name in SUBMODULES:
        return importlib.import_module(f"lightgbm.{name}")
    if name.startswith(("DaskLGBM", "LGBM")) and name in hornbeam.__all__:
        return getattr(hornbeam, name)
    raise AttributeError(f"module 'lightgbm', for which Hornbeam stands in, has no {name!r}")


def _share_train(stand_in: ModuleType, ours: ModuleType, changes: ExitStack) -> None:
    """MLflow's autolog replaces a module's `train`. Replace it in Hornbeam's module as well."""
    set_until_undone(changes, ours, "train", ours.train)
    vars(stand_in)["train"] = ours.train

    class Sharing(ModuleType):
        def __setattr__(self, name: str, value: Any) -> None:
            super().__setattr__(name, value)
            if name == "train" and sys.modules.get(self.__name__) is self:
                setattr(ours, name, value)

    stand_in.__class__ = Sharing
