"""Spares Numba the optimising and the machine code of functions that only compiled code calls.

A caller takes in its callees as LLVM IR, and optimises them with itself. Numba also optimises each callee alone and
makes machine code of it, which never runs. That takes over a third of the time to compile.
"""

from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Library(JITCodeLibrary):  # type: ignore[misc]
    """It overrides private methods of Numba's, so tests/_util/test_callees.py checks that this still takes effect."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        """The engine gets only the variables in which Numba stores each function's environment."""
        whole: Any = self._final_module  # type: ignore[has-type]
        names = [each.name for each in whole.global_variables if "NumbaEnv" in each.name]
        self._final_module = llvm.parse_assembly("\n".join(f'@"{name}" = common global i8* null' for name in names))
        try:
            super()._finalize_final_module()
        finally:
            self._final_module = whole


class CalleeCompiler(Compiler):  # type: ignore[misc]
    def __init__(self, typing_context: Any, target_context: Any, _library: Any, *others: Any) -> None:
        super().__init__(typing_context, target_context, _Library(target_context.codegen(), "callee"), *others)
