"""Packing a function and its shards for other processes."""

import contextlib
import functools
import sys
from collections.abc import Callable, Sequence
from itertools import accumulate
from types import ModuleType
from typing import Any

import cloudpickle

from hornbeam.errors import ParameterError


def pickle_job(fn: Callable[..., Any], arguments: Sequence[Any]) -> list[list[bytes]]:
    """For each rank, the pickled function and its pickled arguments."""
    with contextlib.ExitStack() as cleanup:
        module = _home_module(fn)
        is_registered = module and module.__name__ in cloudpickle.list_registry_pickle_by_value()
        if module and not is_registered and not _can_be_imported(module.__name__):
            cloudpickle.register_pickle_by_value(module)
            cleanup.callback(cloudpickle.unregister_pickle_by_value, module)
        function = _pickle(fn, "the function, or something that it refers to,")
        return [[function, _pickle(mine, f"shard {rank}")] for rank, mine in enumerate(arguments)]


def _pickle(value: Any, what: str) -> bytes:
    try:
        pickled: bytes = cloudpickle.dumps(value)
    except Exception as error:
        raise ParameterError(
            f"{what} cannot be sent to another process ({error}); create it inside the function"
        ) from error
    return pickled


def _home_module(fn: Callable[..., Any]) -> ModuleType | None:
    while isinstance(fn, functools.partial):
        fn = fn.func
    return sys.modules.get(getattr(fn, "__module__", ""))


def _can_be_imported(name: str) -> bool:
    """False for a module that was loaded from a file off the path, as test runners do."""
    path = None
    for prefix in accumulate(name.split("."), "{}.{}".format):
        spec = next(filter(None, (f.find_spec(prefix, path) for f in sys.meta_path)), None)
        if spec is None:
            return False
        path = spec.submodule_search_locations or []
    return True
