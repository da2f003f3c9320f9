"""Compare, which writes one bit for each element, and Select, which reads such bits."""

import functools
import operator
from collections.abc import Callable
from enum import StrEnum
from typing import Any

import numpy as np

from ascend_lab._util.arguments import one_of
from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array
from ascend_lab.hardware.vector_costs import REPEAT_BYTES
from ascend_lab.runtime.core import Core
from ascend_lab.runtime.instructions.vector.call import VectorOperation, scalar_operand, widened
from ascend_lab.runtime.instructions.vector.footprints import (
    KEPT_FOOTPRINTS,
    Footprint,
    footprint_of,
    in_a_row,
)
from ascend_lab.runtime.instructions.vector.lane_wise import LaneWise, Strides
from ascend_lab.runtime.instructions.vector.masks import Mask, Walk, first_elements, lanes_of
from ascend_lab.runtime.instructions.vector.signatures import documented, require_number
from ascend_lab.runtime.instructions.vector.strides import BinaryRepeatParams, LaneLayout, active_lanes
from ascend_lab.runtime.launch_log import PADDED, PEEK, READ, WRITE, KernelFault
from ascend_lab.runtime.mask import MASK_BITS
from ascend_lab.runtime.ordering.padding import Padding, marks_of, merged_marks
from ascend_lab.runtime.tensor import Tensor


class CMPMODE(StrEnum):
    """The test that `compare` makes."""

    LT = "LT"
    GT = "GT"
    EQ = "EQ"
    LE = "LE"
    GE = "GE"
    NE = "NE"


class SELMODE(StrEnum):
    """How `select` uses its bits and its second source."""

    VSEL_CMPMASK_SPR = "VSEL_CMPMASK_SPR"  # one repeat's bits serve every repeat
    VSEL_TENSOR_SCALAR_MODE = "VSEL_TENSOR_SCALAR_MODE"
    VSEL_TENSOR_TENSOR_MODE = "VSEL_TENSOR_TENSOR_MODE"


_COMPARE, _COMPARE_SCALAR = LaneWise("Compare", struct=BinaryRepeatParams), LaneWise("CompareScalar")
_INTO_REGISTER, _SELECT = LaneWise("Compare into CmpMask", struct=BinaryRepeatParams), LaneWise("Select")
_GET_BITS, _SET_BITS = VectorOperation("GetCmpMask"), VectorOperation("SetCmpMask")
_REGISTER_BYTES = MASK_BITS // 8
_TESTS = {mode: getattr(operator, mode.lower()) for mode in CMPMODE.__members__}
_BITS, _MODE = "The tensor in UB that gets the bits, lowest bit first.", "A `CMPMODE`, or its name."


@documented("Compare", dst=_BITS, src1="A tensor in UB. With a number, the instruction is `CompareScalar`.", mode=_MODE)
def compare(
    dst: Tensor,
    src0: Tensor,
    src1: Tensor | float,
    mode: str,
    count: Mask | None = None,
    repeat_times: int | None = None,
    params: Strides | None = None,
    *,
    mask: Mask | None = None,
    is_set_mask: bool = True,
) -> None:
    core, size = dst.core, src0.itemsize
    operation, sources = (_COMPARE, (src0, src1)) if isinstance(src1, Tensor) else (_COMPARE_SCALAR, (src0,))
    operation.check_operands(*sources, mode=one_of("comparison", mode, _TESTS, KernelFault))
    operation.require_ub((dst, *sources))
    _check_bits_dtype(operation, "dst", dst)
    if isinstance(count, int | np.integer) and repeat_times is None and params is None and mask is None:
        walk, strides = _whole_repeats(operation, core, int(count), size)
    elif core.instruction_set == "950":
        walk, strides = operation.walk(src0, size, count, repeat_times, params, mask, is_set_mask)
    else:  # the mask is neither used nor changed
        if repeat_times is None or params is None:
            operation.refuse_form(core)
        strides = operation.checked_strides(core, repeat_times, params)
        walk = first_elements(repeat_times * lanes_of(size), size)
    if not walk.repeats:
        return
    written_bytes = walk.repeats * walk.lanes // 8
    layouts = _read_sources(sources, walk, strides)
    core.touch(dst, written_bytes, WRITE)
    operation.issue(core, walk.elements, ceil_div(walk.repeats * walk.lanes * size, REPEAT_BYTES), size)
    written = in_a_row(walk.repeats, walk.lanes // 8, 1)
    for source, layout in zip(sources, layouts, strict=True):  # its bits may replace what is read by then
        operation.check_order(dst, written, source, footprint_of(layout))
    packed = dst.reinterpret_cast("uint8")

    if core.values:
        packed.array(written_bytes)[:] = _compared(src0, src1, mode, layouts)
    if padding := core.padding:
        padding.follow(lambda: _mark_bits(padding, packed, _compared_marks(sources, layouts)))


def _compared_marks(sources: tuple[Tensor, ...], layouts: list[LaneLayout]) -> Array:
    """By bit."""
    walk = layouts[0].walk
    marks = np.zeros((walk.repeats, walk.lanes), np.uint8)
    marks[active_lanes(walk)] = merged_marks(*map(marks_of, map(LaneLayout.read, layouts, sources)))
    return marks.ravel()


def _mark_bits(padding: Padding, packed: Tensor, marks: Array) -> None:
    length = len(marks) // 8
    packed.array(length)[:] = marks.reshape(length, 8).max(1)
    padding.clean_bits(packed.buffer.space, packed.address, length)[:] = np.packbits(marks == 0, bitorder="little")


def _marks_of_bits(padding: Padding, tensor: Tensor, length: int) -> Array:
    is_clean = np.unpackbits(padding.clean_bits(tensor.buffer.space, tensor.address, length), bitorder="little")
    return np.asarray(tensor.reinterpret_cast("uint8").array(length).repeat(8) * (1 - is_clean))


def _follow_into_register(core: Core, marks: Callable[[Padding], Array]) -> None:
    if padding := core.padding:
        core.mask.compared_marks = register = np.zeros(MASK_BITS, np.uint8)

        def move() -> None:
            found = marks(padding)[:MASK_BITS]
            register[: len(found)] = found

        padding.follow(move)


def _check_bits_dtype(operation: LaneWise, operand: str, bits: Tensor) -> None:
    if bits.dtype.kind not in "iu" and bits.core.instruction_set:
        message = f'{operation.name} takes {operand} as integers, not {bits.dtype}. Use reinterpret_cast("uint8").'
        bits.core.log.report("error", "unsupported_dtype", message)


@documented("CompareScalar", dst=_BITS, src1="The number to compare with.", mode=_MODE)
def compare_scalar(
    dst: Tensor,
    src0: Tensor,
    src1: float,
    mode: str,
    count: Mask | None = None,
    repeat_times: int | None = None,
    params: Strides | None = None,
    *,
    mask: Mask | None = None,
    is_set_mask: bool = True,
) -> None:
    """It is also called `rt.compares`."""
    require_number("CompareScalar", dst, src1)
    compare(dst, src0, src1, mode, count, repeat_times, params, mask=mask, is_set_mask=is_set_mask)


def _whole_repeats(operation: LaneWise, core: Core, count: int, itemsize: int) -> tuple[Walk, Strides]:
    lanes = REPEAT_BYTES // itemsize
    if count < 0:
        core.fault("misuse", f"{operation.name} of {count} elements.")
    if left_out := count % lanes:
        message = (
            f"{operation.name} works on whole repeats of {lanes} elements, so a device leaves out the last {left_out} "
            f"of these {count}. Round the count up to {count - left_out + lanes}."
        )
        core.log.report("error", "field_limit", message)
    walk = first_elements(count - left_out, itemsize)
    operands = len(operation.struct._fields) // 2
    return walk, (1,) * operands + (walk.lanes * itemsize // 32,) * operands


def _read_sources(sources: tuple[Tensor, ...], walk: Walk, strides: Strides) -> list[LaneLayout]:
    """A count is rounded up to whole repeats, so only the first lane of the last repeat must have been written."""
    half = len(strides) // 2
    layouts = [LaneLayout(walk, each.itemsize, strides[i], strides[half + i]) for i, each in enumerate(sources, 1)]
    needed = walk._replace(last_bits=walk.last_bits & -walk.last_bits)
    for source, layout in zip(sources, layouts, strict=True):
        layout._replace(walk=needed).touch(source, READ)
        layout.touch(source, PADDED)
    return layouts


def _compared(src0: Tensor, src1: Tensor | float, mode: str, layouts: list[LaneLayout]) -> Array:
    """The packed bits of whole repeats. A lane that takes no part gives 0."""
    walk = layouts[0].walk
    other = widened(layouts[1].read(src1)) if isinstance(src1, Tensor) else scalar_operand(src1, src0)
    bits = np.zeros((walk.repeats, walk.lanes), bool)
    bits[active_lanes(walk)] = _TESTS[mode](widened(layouts[0].read(src0)), other)
    return np.packbits(bits, bitorder="little")


@documented("Compare into CmpMask", mode=_MODE, mask="The lanes that take part.", params="The strides of the sources.")
def compare_into_cmp_mask(
    src0: Tensor, src1: Tensor, mode: str, mask: Mask, params: Strides, *, is_set_mask: bool = True
) -> None:
    core, size = src0.core, src0.itemsize
    _INTO_REGISTER.check_operands(src0, src1, mode=one_of("comparison", mode, _TESTS, KernelFault))
    _INTO_REGISTER.require_ub((src0, src1))
    walk, strides = _INTO_REGISTER.walk(src0, size, mask, 1, params, None, is_set_mask)
    if walk.repeats:
        layouts = _read_sources((src0, src1), walk, strides)
        _INTO_REGISTER.issue(core, walk.elements, 1, size)
        bits = _compared(src0, src1, mode, layouts).tobytes() if core.values else b""
        core.mask.compared = bits[:_REGISTER_BYTES].ljust(_REGISTER_BYTES, b"\0")
        _follow_into_register(core, lambda _: _compared_marks((src0, src1), layouts))


@documented("GetCmpMask")
def get_cmp_mask(dst: Tensor) -> None:
    core, bits = dst.core, _register_bits(dst.core)
    _use_register(_GET_BITS, "dst", dst, WRITE)
    if core.values:
        dst.reinterpret_cast("uint8").array(_REGISTER_BYTES)[:] = bits
    if (padding := core.padding) and (marks := core.mask.compared_marks).any():
        padding.follow(lambda: _mark_bits(padding, dst.reinterpret_cast("uint8"), marks), True)


@documented("SetCmpMask")
def set_cmp_mask(src: Tensor) -> None:
    _use_register(_SET_BITS, "src", src, PEEK)  # a repeat of 32-bit lanes needs only half of the bits
    core = src.core
    stored = src.reinterpret_cast("uint8")
    core.mask.compared = stored.array(_REGISTER_BYTES).tobytes() if core.values else bytes(_REGISTER_BYTES)
    _follow_into_register(core, lambda padding: _marks_of_bits(padding, src, _REGISTER_BYTES))


def _use_register(operation: VectorOperation, operand: str, tensor: Tensor, mode: int) -> None:
    operation.require_ub((tensor,))
    operation.check_alignment(operand, tensor)
    tensor.core.touch(tensor, _REGISTER_BYTES, mode, aligned=False)
    operation.issue(tensor.core, MASK_BITS, 1, 2)


def _register_bits(core: Core) -> Array:
    if core.mask.compared is None:
        message = "Nothing has written the CmpMask register. Call set_cmp_mask or compare_into_cmp_mask first."
        core.log.report("error", "unwritten_read", message)
    return np.frombuffer(core.mask.compared or bytes(_REGISTER_BYTES), np.uint8)


@documented(
    "Select",
    sel_mask="The bits, as `compare` writes them. With None, VSEL_CMPMASK_SPR takes those in the CmpMask register.",
    src1="A tensor in UB, or with VSEL_TENSOR_SCALAR_MODE a number.",
    mode="A `SELMODE`, or its name.",
)
def select(
    dst: Tensor,
    sel_mask: Tensor | None,
    src0: Tensor,
    src1: Tensor | float,
    mode: str,
    count: Mask | None = None,
    repeat_times: int | None = None,
    params: Strides | None = None,
    *,
    mask: Mask | None = None,
    is_set_mask: bool = True,
) -> None:
    core, repeating = dst.core, one_of("selection mode", mode, SELMODE.__members__, KernelFault) == "VSEL_CMPMASK_SPR"
    if isinstance(src1, Tensor) == (mode == "VSEL_TENSOR_SCALAR_MODE") or (sel_mask is None and not repeating):
        needed = "a number" if mode == "VSEL_TENSOR_SCALAR_MODE" else "a tensor"
        core.fault("misuse", f"Select with {mode} takes its bits in sel_mask, and {needed} as src1.")
    sources = (src0, src1) if isinstance(src1, Tensor) else (src0,)
    size = dst.itemsize
    _SELECT.check_operands(dst, *sources)
    if not repeating:
        _SELECT.check_reserved_ub(core)
    if isinstance(count, int | np.integer) and repeat_times is None and params is None and mask is None and is_set_mask:
        if count < 0:
            core.fault("misuse", f"Select of {count} elements.")
        core.mask.reset()
        walk = first_elements(int(count), size)
        strides: Strides = (1, 1, 1) + (walk.lanes * size // 32,) * 3
    else:
        walk, strides = _SELECT.walk(dst, size, count, repeat_times, params, mask, is_set_mask)
    if not walk.repeats:
        return
    places, packed = _bit_places(walk, repeating), _read_bits(dst, sel_mask, walk, repeating, strides)
    bits = np.unpackbits(packed(), bitorder="little")[places] if core.values else None
    take_values, take_marks = _in_parts(), _in_parts()

    def chosen(a: Array, b: Array | None = None) -> Any:
        assert bits is not None
        return np.where(bits[take_values(a)], a, scalar_operand(src1, dst) if b is None else b)  # type: ignore[arg-type]

    def chosen_marks(a: Array, b: Array | int = 0) -> Any:
        part, padding = take_marks(a), core.padding
        assert padding is not None
        length = int(places.max()) // 8 + 1
        of_bits = core.mask.compared_marks if sel_mask is None else _marks_of_bits(padding, sel_mask, length)
        return padding.chosen(of_bits[places[part]], None if bits is None else bits[part], a, b)

    _SELECT.run_on_walk(chosen, dst, sources, walk, strides, on_marks=chosen_marks)


@functools.lru_cache(KEPT_FOOTPRINTS)
def _bit_places(walk: Walk, repeating: bool) -> Array:
    """Which bit each element takes."""
    repeat, lane = active_lanes(walk)
    return np.asarray(lane if repeating else repeat * walk.lanes + lane)


@functools.lru_cache(KEPT_FOOTPRINTS)
def _bit_footprint(walk: Walk, repeating: bool) -> Footprint:
    return Footprint(_bit_places(walk, repeating) // 8, 1, active_lanes(walk)[0])


def _read_bits(
    dst: Tensor, sel_mask: Tensor | None, walk: Walk, repeating: bool, strides: Strides
) -> Callable[[], Array]:
    """Records the read of the bits. The result gives their bytes."""
    if sel_mask is None:
        register = _register_bits(dst.core)
        return lambda: register
    _SELECT.require_ub((sel_mask,))
    _check_bits_dtype(_SELECT, "sel_mask", sel_mask)
    read = _bit_footprint(walk, repeating)
    dst.core.touch(sel_mask, read.end_bytes, READ)
    if not repeating:  # one repeat's bits are loaded first
        written = footprint_of(LaneLayout(walk, dst.itemsize, strides[0], strides[3]))
        _SELECT.check_order(dst, written, sel_mask, read)
    return lambda: sel_mask.reinterpret_cast("uint8").array(read.end_bytes)


def _in_parts() -> Callable[[Array], slice]:
    """A call may be computed one repeat at a time. The result says which of its elements come next."""
    position = 0

    def take(elements: Array) -> slice:
        nonlocal position
        position += len(elements)
        return slice(position - len(elements), position)

    return take
