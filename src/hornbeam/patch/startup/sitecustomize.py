"""Patches a child process. Python runs this at start-up, as the parent put it on `PYTHONPATH`."""

import importlib.machinery
import importlib.util
import sys
from pathlib import Path

# A child may be another installation of Python, which is left as it is.
if sys.version_info >= (3, 11) and importlib.util.find_spec("hornbeam"):
    from hornbeam import patch

    patch.install(child_processes=True)

# This file hides the installation's own of the same name.
sys.path[:] = [path for path in sys.path if Path(path) != Path(__file__).parent]
_hidden = importlib.machinery.PathFinder.find_spec("sitecustomize")
if _hidden and _hidden.loader:
    sys.modules["sitecustomize"] = importlib.util.module_from_spec(_hidden)
    _hidden.loader.exec_module(sys.modules["sitecustomize"])
