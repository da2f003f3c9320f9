"""Twins of a user's functions: the same code, with other built-ins such as `range`. The originals stay as they are.

A twin is handed out only to be called, so that the kernel cannot tell it from the original.
"""

import functools
import sys
from collections.abc import Callable, Mapping
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any, cast

from ascend_lab.runtime.repeats.bytecode import facts_of, loads_to_call

# What these compute depends only on their arguments and on the running core.
_TRUSTED_PACKAGES = {
    *("abc", "bisect", "builtins", "collections", "contextlib", "copy", "dataclasses", "enum", "fractions"),
    *("functools", "itertools", "math", "ml_dtypes", "numbers", "numpy", "operator", "types", "typing", "warnings"),
    *("_bisect", "_collections", "_functools", "_operator", "_warnings"),
}
_TRUSTED_PARTS = ("ascend_lab.runtime", "ascend_lab._util", "ascend_lab.hardware", "ascend_lab.errors")


@functools.lru_cache(1024)
def is_trusted(module: str | None) -> bool:
    """Whether a module's code is known to keep no state that could steer a kernel."""
    if module is None or module.startswith("numpy.random"):
        return False
    return module.partition(".")[0] in _TRUSTED_PACKAGES or module.startswith(_TRUSTED_PARTS) or module == "ascend_lab"


def is_trusted_function(function: FunctionType) -> bool:
    """By where its code is from: a wrapper may bear the name of another module."""
    return is_trusted(function.__globals__.get("__name__"))


class Twins:
    """Makes the twins of one launch. `built_ins` take the place of Python's own."""

    def __init__(self, built_ins: Mapping[str, Callable[..., Any]]) -> None:
        self.built_ins = built_ins
        self._made: dict[int, tuple[object, Any]] = {}  # by the id of an original, which is kept so that it stays one

    def of(self, thing: Any) -> Any:
        """The thing itself, if it has no use for a twin."""
        if known := self._made.get(id(thing)):
            return known[1]
        kind = type(thing)
        if kind is FunctionType and not is_trusted_function(thing) and not facts_of(thing.__code__).needs_real_globals:
            return self._function(thing)
        twin = thing
        if kind is functools.partial:
            twin = functools.partial(self.of(thing.func), *thing.args, **thing.keywords)
        elif kind is MethodType:
            twin = MethodType(self.of(thing.__func__), thing.__self__)
        elif kind is ModuleType and not is_trusted(thing.__name__):
            twin = _ModuleTwin(thing, self)
        elif kind is type and not is_trusted(thing.__module__):
            twin = self._class(thing)
        self._made[id(thing)] = thing, twin
        return twin

    def _function(self, function: FunctionType) -> FunctionType:
        code, names, originals = function.__code__, function.__globals__, function.__closure__ or ()
        if id(names) not in self._made:
            self._made[id(names)] = names, _Globals(names, cast(Any, function).__builtins__, self)
        kept = facts_of(code).uncalled_names | {"__class__"}  # `super()` reads that one without an instruction
        cells = tuple(
            CellType() if holds_callee(cell) and name not in kept else cell
            for name, cell in zip(code.co_freevars, originals, strict=True)
        )
        twin = FunctionType(code, self._made[id(names)][1], function.__name__, function.__defaults__, cells)
        twin.__kwdefaults__, twin.__dict__ = function.__kwdefaults__, function.__dict__
        self._made[id(function)] = function, twin  # first, since a function may call itself
        for cell, original in zip(cells, originals, strict=True):
            if cell is not original:
                cell.cell_contents = self.of(original.cell_contents)
        return twin

    def _class(self, kind: type) -> type:
        """A subclass whose methods are twins, if the class has a loop and would not notice."""
        members = {name: member for base in kind.__mro__[-2::-1] for name, member in vars(base).items()}
        methods = {name: member for name, member in members.items() if type(member) is FunctionType}
        names = [facts_of(method.__code__).attribute_names for method in methods.values()]
        if not any("range" in each for each in names):
            return kind
        if members.keys() & {"__init_subclass__", "__new__"} or classmethod in map(type, members.values()):
            return kind
        self._made[id(kind)] = kind, kind  # while its methods are made, which may name it
        twins = {name: self.of(method) for name, method in methods.items()}
        disguise = {"__class__": kind, "__module__": kind.__module__}  # a dataclass's `==` compares `__class__`
        return type(kind.__name__, (kind,), {**twins, **disguise, "__slots__": ()})


def holds_callee(cell: CellType) -> bool:
    try:
        return type(cell.cell_contents) in (FunctionType, MethodType, functools.partial, type)
    except ValueError:  # it is empty
        return False


class _Globals(dict[str, Any]):
    """A live view of a module's names."""

    def __init__(self, names: dict[str, Any], built_ins: dict[str, Any], twins: Twins) -> None:
        super().__init__({name: names[name] for name in ("__name__", "__package__", "__spec__") if name in names})
        self["__builtins__"], self.names, self._twins = built_ins, names, twins

    def __missing__(self, name: str) -> Any:
        if name in self.names:
            thing = self.names[name]
            return self._twins.of(thing) if loads_to_call(sys._getframe(1)) else thing
        if name in self._twins.built_ins and loads_to_call(sys._getframe(1)):
            return self._twins.built_ins[name]
        return self["__builtins__"][name]


def real_globals(names: dict[str, Any]) -> dict[str, Any]:
    return names.names if type(names) is _Globals else names


class _ModuleTwin:
    def __init__(self, module: ModuleType, twins: Twins) -> None:
        self.__module, self.__twins = module, twins

    def __getattr__(self, name: str) -> Any:
        return self.__twins.of(getattr(self.__module, name))
