"""What a function's compiled code tells about how it uses its names and its iterators."""

import bisect
import dis
import functools
import inspect
import sys
from types import CodeType, FrameType
from typing import NamedTuple

_PREFIXES = {"EXTENDED_ARG", "PRECALL", "NOP"}
_COLLECTING = {"LIST_APPEND", "SET_ADD", "MAP_ADD"}  # a comprehension keeps its result where nothing can see it
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_KEPT_CODES = 1024


class CodeFacts(NamedTuple):
    """Of a function, with the functions that it defines."""

    global_names: tuple[str, ...]
    attribute_names: frozenset[str]
    uncalled_names: frozenset[str]  # those of its globals and free variables that it also uses in another way
    assigned_cells: frozenset[str]  # such as a `nonlocal` name
    needs_real_globals: bool  # it assigns one, or it has a class statement
    imports: bool


@functools.lru_cache(_KEPT_CODES)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [each for each in dis.get_instructions(code) if each.opname not in _PREFIXES]


def _is_called(instructions: list[dis.Instruction], at: int) -> bool:
    """Whether the name that is loaded here is called, or a function that it has."""
    this, following = instructions[at], instructions[at + 1]
    if this.opname == "LOAD_GLOBAL" and (this.arg or 0) & 1:
        return True
    if instructions[at + (1 if sys.version_info >= (3, 13) else -1)].opname == "PUSH_NULL":
        return True
    if sys.version_info < (3, 12):
        return following.opname == "LOAD_METHOD"
    return following.opname == "LOAD_ATTR" and bool((following.arg or 0) & 1)


@functools.lru_cache(_KEPT_CODES)
def facts_of(code: CodeType) -> CodeFacts:
    instructions = _instructions(code)
    inner = [facts_of(each) for each in code.co_consts if isinstance(each, CodeType)]
    operations = {each.opname for each in instructions}
    loaded = [each.argval for each in instructions if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    assigned = {each.argval for each in instructions if each.opname in ("STORE_DEREF", "DELETE_DEREF")}
    uncalled = assigned | {
        each.argval
        for at, each in enumerate(instructions)
        if each.opname in ("LOAD_NAME", "LOAD_CLASSDEREF")
        or (each.opname in ("LOAD_GLOBAL", "LOAD_DEREF") and not _is_called(instructions, at))
    }
    return CodeFacts(
        tuple(dict.fromkeys([*loaded, *(name for each in inner for name in each.global_names)])),
        frozenset(code.co_names).union(*(each.attribute_names for each in inner)),
        frozenset(uncalled).union(*(each.uncalled_names for each in inner)),
        frozenset(assigned).union(*(each.assigned_cells for each in inner)),
        bool(operations & {"STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME"}) or any(f.needs_real_globals for f in inner),
        "IMPORT_NAME" in operations or any(each.imports for each in inner),
    )


@functools.lru_cache(8 * _KEPT_CODES)
def _running(code: CodeType, offset: int) -> int:
    return bisect.bisect_right(_instructions(code), offset, key=lambda each: each.offset) - 1


@functools.lru_cache(8 * _KEPT_CODES)
def _starts_plain_loop(code: CodeType, at: int) -> bool:
    instructions = _instructions(code)
    if code.co_flags & _SUSPENDS or [each.opname for each in instructions[at : at + 2]] != ["GET_ITER", "FOR_ITER"]:
        return False
    ends = [instructions[at + 1].argval]  # of this loop, and of those within it that are open
    for each in instructions[at + 2 :]:
        if not (ends := [end for end in ends if each.offset < end]):
            break
        if each.opname == "FOR_ITER":
            ends.append(each.argval)
        elif each.opname in _COLLECTING and each.argval > len(ends):  # the result lies below this loop's iterator
            return False
    return True


def feeds_plain_loop(frame: FrameType, instructions_later: int = 0) -> bool:
    """Whether the frame is about to run a `for` statement over the iterator that it is getting.

    Then nothing else counts that iterator's steps, as `zip` or a generator's consumer would.
    """
    return _starts_plain_loop(frame.f_code, _running(frame.f_code, frame.f_lasti) + instructions_later)


@functools.lru_cache(8 * _KEPT_CODES)
def _is_called_at(code: CodeType, offset: int) -> bool:
    return _is_called(_instructions(code), _running(code, offset))


def loads_to_call(frame: FrameType) -> bool:
    """Whether the frame calls the global that it is loading, or a function of it."""
    return _is_called_at(frame.f_code, frame.f_lasti)
