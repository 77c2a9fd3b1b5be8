"""Compiling the pieces that kernels are made of, in half the time.

Numba optimises every function and turns it into machine code, and then does both again for each
caller that it is linked into. A piece only ever runs inside a kernel, so here it stays as LLVM's
intermediate code until then. This leans on Numba's internals, hence the upper bound on its version.
"""

from typing import Any

from numba import types
from numba.core import codegen, compiler, registry

from hornbeam.runtime.kernel_key import note_source


class _UnfinishedLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


class PieceCompiler(compiler.Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        state = self.state
        state.flags.no_compile = True
        state.library = _UnfinishedLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        return super().define_pipelines()


class Piece(registry.CPUDispatcher):  # type: ignore[misc]
    def __init__(self, function: Any, **options: Any) -> None:
        super().__init__(function, **options)
        note_source(function)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Do not compile once more for every constant that is passed."""
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)

    def add_overload(self, cres: Any) -> None:
        # Callers look a function up by its entry point, so it needs one that is its own.
        cres = cres._replace(entry_point=object())
        self.targetctx.insert_user_function(cres.entry_point, cres.fndesc, [cres.library])
        self.overloads[tuple(cres.signature.args)] = cres

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError(f"{self.py_func.__name__} can be called only from a kernel.")
