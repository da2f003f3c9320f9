"""All that a kernel could carry from one iteration to the next: whatever it can reach, and the running core."""

import enum
import functools
import gc
import types
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ascend_lab.runtime.core import Core
from ascend_lab.runtime.launch_log import Buffer, Space
from ascend_lab.runtime.modes import Modes
from ascend_lab.runtime.repeats.bytecode import facts_of
from ascend_lab.runtime.repeats.indices import Index, LoopTrial, Rate
from ascend_lab.runtime.repeats.twins import holds_callee, is_trusted, is_trusted_function, real_globals

# Our choices. A kernel that can reach more is run in full.
_MOST_OBJECTS, _MOST_ARRAY_BYTES = 20_000, 2**22

_PLAIN = frozenset({int, bool, float, complex, str, bytes, type(None), type(...), range})
_SEQUENCES, _MAPPINGS = (tuple, list, deque, set, frozenset), (dict, defaultdict, Counter, OrderedDict)
_FIXED = (np.dtype, np.generic, np.ufunc, enum.Enum, Space, types.GenericAlias, types.UnionType, types.CodeType)
_DESCRIPTORS = (types.MemberDescriptorType, types.GetSetDescriptorType)
_CACHED_FUNCTION = type(functools.cache(int))
_WRAPPED = {  # by kind of wrapper
    types.MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    slice: ("start", "stop", "step"),
}
# These reach what we cannot see, or could tell an `Index` from an int.
_OPAQUE_BUILT_INS = frozenset({"type", "id", "eval", "exec", "globals", "open", "input", "__import__"})
_IGNORED: dict[type, set[str]] = {  # constants, caches, the log, and what `State` takes in its own way
    Core: {"log", "meetings", "padding", "arch", "costs", "vector_costs", "spaces", "_token", "_polls", "_flags"},
    Modes: {"library_plans", "unit_flags"},
    Buffer: {"index"},
}
_PYTHON_CLASS, _IMMUTABLE_CLASS = 1 << 9, 1 << 8  # of `__flags__`


class OpaqueStateError(Exception):
    """The kernel can reach something whose state cannot be read, such as an iterator, a file or a clock."""


class Kinds:
    """What one launch has learnt about classes. The instances of `constants` do not change."""

    def __init__(self, constants: tuple[type, ...]) -> None:
        fixed = (*constants, *_FIXED, *_DESCRIPTORS)
        self.is_constant: Callable[[type], bool] = functools.cache(lambda kind: issubclass(kind, fixed))
        self.slots_of: Callable[[type], list[Any] | None] = functools.cache(_slots_of)


def _slots_of(kind: type) -> list[Any] | None:
    """None if its instances may hold more than their slots, their `__dict__` and their items."""
    for base in kind.__mro__[:-1]:
        is_pythons = base.__flags__ & (_PYTHON_CLASS | _IMMUTABLE_CLASS) == _PYTHON_CLASS
        if not is_pythons and base not in (*_SEQUENCES, *_MAPPINGS, types.SimpleNamespace):
            return None
    return [
        slot
        for base in kind.__mro__
        for name, slot in vars(base).items()
        if type(slot) is types.MemberDescriptorType and name not in {"__dict__", *_IGNORED.get(kind, ())}
    ]


class State:
    """A picture of some objects and all that they reach.

    Args:
        roots: Where to start. A frame stands for its variables.
        kinds: Those of the launch.
        trial: The loop with which numbers may move.
    """

    def __init__(self, roots: Iterable[Any], kinds: Kinds, trial: LoopTrial | None = None) -> None:
        self._kinds, self._trial = kinds, trial
        self._picture: list[Any] = []
        self._moving: list[tuple[int, Rate]] = []
        self._entries: list[int] = []  # of the flags that have been set, in the log
        self._seen: dict[int, tuple[int, Any]] = {}  # by id. The object is kept, so that no other takes its id
        self._pending, self._names = list(roots), set[str]()
        self._modules: list[tuple[types.ModuleType, set[str]]] = []  # each with the names that have been followed
        while self._pending:
            self._walk()
            for module, followed in self._modules:
                names = sorted(self._names - followed)
                followed.update(names)
                self._take([vars(module)[name] for name in names if name in vars(module)])

    def follows(self, earlier: "State", iterations: int, entries: int) -> bool:
        """Whether it is the earlier state, moved on by so many iterations, which made so many entries."""
        return (
            self._picture == earlier._picture
            and all(now == was + rate * iterations for (now, _), (was, rate) in zip(self._moving, earlier._moving))  # noqa: B905 (the pictures agree)
            and all(now - was in (0, entries) for now, was in zip(self._entries, earlier._entries, strict=True))
        )

    def _take(self, things: Iterable[Any]) -> None:
        """Plain values go into the picture at once. It is most of the work."""
        row = list(things)
        for place, thing in () if _PLAIN.issuperset(map(type, row)) else enumerate(row):
            if type(thing) not in _PLAIN:
                self._pending.append(thing)
                row[place] = Index  # any mark that no plain value equals
        self._picture.append(row)

    def _walk(self) -> None:
        while self._pending:
            thing = self._pending.pop()
            if (kind := type(thing)) is Index:
                self._take_index(thing)
            elif kind is not tuple and (seen := self._seen.get(id(thing))):
                self._picture.append(seen[0])
            else:
                self._seen[id(thing)] = len(self._picture), thing
                if len(self._picture) > _MOST_OBJECTS:
                    raise OpaqueStateError
                self._picture.append(kind)
                self._take_object(thing, kind)

    def _take_index(self, index: Index) -> None:
        value, terms = index.parts()
        self._picture.append(terms)
        self._moving.append((value, terms[-1][1] if terms and terms[-1][0] is self._trial else 0))

    def _take_object(self, thing: Any, kind: type) -> None:
        if self._kinds.is_constant(kind):
            self._picture.append(thing.tobytes() if issubclass(kind, np.generic) else id(thing))
        elif kind in _WRAPPED:
            self._take([getattr(thing, name) for name in _WRAPPED[kind]])
        elif kind is types.FunctionType:
            self._take_function(thing)
        elif kind is _CACHED_FUNCTION:
            self._take([thing.__wrapped__, *(() if is_trusted(thing.__module__) else _cache_contents(thing))])
        elif kind is types.FrameType:
            self._take_mapping(thing.f_locals)
            self._take_code(thing.f_code, thing.f_globals)
        elif issubclass(kind, type):
            self._take_class(thing)
        elif kind is types.ModuleType:
            self._picture.append(id(thing))
            if not is_trusted(thing.__name__):
                self._modules.append((thing, set()))
        elif kind is np.ndarray or kind is bytearray:
            array = np.asarray(thing)
            if array.nbytes > _MOST_ARRAY_BYTES or array.dtype.hasobject:
                raise OpaqueStateError
            self._picture += [array.dtype.str, array.shape, array.tobytes()]
        elif kind is types.BuiltinFunctionType and not isinstance(thing.__self__, types.ModuleType | None):
            self._take([thing.__name__, thing.__self__])
        elif callable(thing) and not kind.__flags__ & _PYTHON_CLASS and is_trusted(getattr(thing, "__module__", None)):
            self._picture.append(id(thing))  # a function of a library, written in C
        else:
            self._take_instance(thing, kind)

    def _take_function(self, function: types.FunctionType) -> None:
        self._picture.append(id(function.__code__))
        if function.__globals__.get("__name__", "").startswith("ascend_lab.runtime"):
            return
        contents = []
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            if holds_callee(cell) and name in facts_of(function.__code__).assigned_cells:
                raise OpaqueStateError  # a twin that calls it has its own cell, and would miss the change
            try:
                contents.append(cell.cell_contents)
            except ValueError:
                contents.append(...)
        self._take(contents)
        if not is_trusted_function(function):
            self._take([function.__defaults__, function.__kwdefaults__, function.__dict__ or None])
            self._take_code(function.__code__, function.__globals__)

    def _take_code(self, code: types.CodeType, names: dict[str, Any]) -> None:
        facts, names = facts_of(code), real_globals(names)
        built_ins = [name for name in _OPAQUE_BUILT_INS.intersection(facts.global_names) if name not in names]
        if built_ins or facts.imports or "random" in facts.attribute_names:  # as in `np.random`
            raise OpaqueStateError
        self._names |= facts.attribute_names
        self._take([names.get(name, ...) for name in facts.global_names])

    def _take_class(self, kind: type) -> None:
        self._picture.append(id(kind))
        for base in kind.__mro__ if not self._kinds.is_constant(kind) else ():
            if not is_trusted(base.__module__) and not base.__module__.startswith("ascend_lab."):
                members = vars(base).items()
                self._take([each for name, each in members if not _is_bookkeeping(name, each)])

    def _take_mapping(self, mapping: Any) -> None:
        self._take([*mapping, *mapping.values()])

    def _take_instance(self, thing: Any, kind: type) -> None:
        if (slots := self._kinds.slots_of(kind)) is None:
            raise OpaqueStateError
        if not is_trusted(kind.__module__):
            self._pending.append(kind)
        if issubclass(kind, dict):
            self._take_mapping(thing)
        elif issubclass(kind, _SEQUENCES):
            self._take(thing)
        if slots:
            self._take([_content(slot, thing) for slot in slots])
        if kind.__dictoffset__:
            ignored = _IGNORED.get(kind)
            self._take_mapping({k: v for k, v in vars(thing).items() if k not in ignored} if ignored else vars(thing))
        if kind is Core:
            self._take_core(thing)

    def _take_core(self, core: Core) -> None:
        flags, ub = core.pending_flags(), core.spaces["UB"]
        self._picture += [[flag for flag, _ in flags], core.padding and core.padding.state(ub)]
        self._picture += [each.tobytes() for each in (ub.known, ub.data) if each is not None]
        self._entries += [entry for _, entry in flags]


def _content(slot: Any, thing: Any) -> Any:
    try:
        return slot.__get__(thing)
    except AttributeError:
        return ...


def _cache_contents(function: Any) -> list[Any]:
    """The arguments and results that `functools.lru_cache` holds. Only the garbage collector can list them."""
    held = [each for each in gc.get_referents(function) if each is not vars(function)]
    return [each for each in held if not (type(each) is dict and _has_links(each))]


def _has_links(mapping: dict[Any, Any]) -> bool:
    """Whether it is the table of a cache with a size limit, whose contents are also listed one by one."""
    return any(type(each).__name__ == "_lru_list_elem" for each in mapping.values())


def _is_bookkeeping(name: str, member: Any) -> bool:
    """Of a class: what Python and its decorators keep there."""
    if type(member) is types.FunctionType:
        return member.__code__.co_qualname.startswith("__create_fn__") or name == "__repr__"  # a dataclass's
    is_special = name.startswith("__") and not callable(member)
    return (
        is_special or name == "_abc_impl" or (is_trusted(type(member).__module__) and "getter" in type(member).__name__)
    )
