"""Listing the kernels that jobs use, so that another process can compile them without the jobs."""

import importlib
import io
import marshal
import pickle
import pkgutil
import types
from unittest import mock

from numba.core.dispatcher import Dispatcher

from hornbeam.runtime.kernel import inline, kernel, subkernel
from hornbeam.runtime.kernel_cache import KernelCache
from hornbeam.runtime.pieces import Piece


def kernels_used(jobs):
    """Run the jobs. Return each kernel that they are the first to use, with its argument types."""
    spy = mock.patch.object(
        KernelCache, "load_overload", autospec=True, side_effect=KernelCache.load_overload
    )
    with spy as load:
        for job in jobs:
            job()
    return [(call.args[0]._dispatcher, tuple(call.args[1])) for call in load.call_args_list]


def dumps(used):
    """Pickle kernels by reference, so that they take their constants from whoever loads them."""
    file = io.BytesIO()
    _Pickler(file).dump(used)
    return file.getvalue()


class _Pickler(pickle.Pickler):
    def reducer_override(self, value):
        if not isinstance(value, Dispatcher):
            return NotImplemented
        function, options = value.py_func, value.targetoptions
        if "<locals>" not in function.__qualname__:
            return pkgutil.resolve_name, (f"{function.__module__}:{function.__qualname__}",)
        captured = [cell.cell_contents for cell in function.__closure__ or ()]
        code = function.__module__, marshal.dumps(function.__code__), function.__defaults__
        return _closure, (*code, captured, isinstance(value, Piece), options)


def _closure(module, code, defaults, captured, is_piece, options):
    namespace, cells = vars(importlib.import_module(module)), tuple(map(types.CellType, captured))
    function = types.FunctionType(marshal.loads(code), namespace, None, defaults, cells)
    if is_piece:
        return (inline if options["forceinline"] else subkernel)(function)
    return kernel(allocates=options["_nrt"], fastmath=options["fastmath"])(function)
