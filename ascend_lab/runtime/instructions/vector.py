"""The vector instructions, in AscendC's form with an element count: `add(dst, src0, src1, count)`."""

import operator
from collections.abc import Callable
from enum import StrEnum
from typing import Any

import numpy as np

from ascend_lab._util.arguments import one_of
from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array
from ascend_lab.hardware.vector_costs import REPEAT_BYTES
from ascend_lab.runtime.architecture import KIB, V
from ascend_lab.runtime.log import READ, WRITE, KernelFault, Kind, define
from ascend_lab.runtime.tensor import Tensor


class RoundMode(StrEnum):
    CAST_NONE = "CAST_NONE"
    CAST_RINT = "CAST_RINT"
    CAST_FLOOR = "CAST_FLOOR"
    CAST_CEIL = "CAST_CEIL"
    CAST_ROUND = "CAST_ROUND"
    CAST_TRUNC = "CAST_TRUNC"


class CMPMODE(StrEnum):
    LT = "LT"
    GT = "GT"
    EQ = "EQ"
    LE = "LE"
    GE = "GE"
    NE = "NE"


class SELMODE(StrEnum):
    VSEL_CMPMASK_SPR = "VSEL_CMPMASK_SPR"  # one repeat's mask serves every repeat
    VSEL_TENSOR_SCALAR_MODE = "VSEL_TENSOR_SCALAR_MODE"
    VSEL_TENSOR_TENSOR_MODE = "VSEL_TENSOR_TENSOR_MODE"


_OPS: dict[str, int] = {}
_REDUCTIONS = ("ReduceSum", "ReduceMax", "ReduceMin")
_TO_INTEGER: dict[str, Callable[[Array], Array]] = {
    "CAST_NONE": np.rint,
    "CAST_RINT": np.rint,
    "CAST_FLOOR": np.floor,
    "CAST_CEIL": np.ceil,
    "CAST_ROUND": lambda a: np.trunc(a + np.copysign(0.5, a)),
    "CAST_TRUNC": np.trunc,
}


def _issue(
    name: str, dst: Tensor, written: int, reads: tuple[tuple[Tensor, int], ...], count: int, itemsize: int
) -> bool:
    """Records a call over `count` elements, with the bytes that it writes and reads. True if values are wanted."""
    core = dst.core
    if operator.index(count) < 1:
        return False if count == 0 else core.fault("misuse", f"{name} of {count} elements.")
    for tensor, length in reads:
        core.touch(tensor, length, READ)
    core.touch(dst, written, WRITE, aligned=name not in _REDUCTIONS)  # a reduction's one result may go anywhere
    for tensor, _ in (*reads, (dst, 0)):
        if tensor.buffer.space.memory != "UB":
            core.fault("misuse", f"{name} works in UB, and {tensor.buffer.name} is in {tensor.memory}.")
    heads, cycles = core.vector_costs[name, itemsize == 2, core.in_register_loop]
    core.issue(_OPS[name], V, count, heads, round(cycles * ((count * itemsize - 1) // REPEAT_BYTES + 1)))
    return core.values


def _operand(tensor: Tensor, count: int) -> Array:
    """16-bit floats are widened: a result is worked out in float32 and rounded once."""
    values = tensor.array(count)
    return values.astype(np.float32) if values.itemsize == 2 and values.dtype.kind not in "iu" else values


def _scalar(value: float, like: Tensor) -> Any:
    rounded = np.array(value).astype(like.dtype)
    return rounded if like.dtype.kind in "iu" else np.float32(rounded)


def _elementwise(
    name: str, function: Callable[..., Any], tensors: int, scalar: bool = False, reads_dst: bool = False
) -> Callable[..., None]:
    _OPS[name] = define(name, Kind.VECTOR)
    signature = ", ".join(["dst", *(f"src{index}" for index in range(tensors)), *["scalar"] * scalar, "count"])

    def instruction(dst: Tensor, *arguments: Any) -> None:
        if len(arguments) != tensors + scalar + 1:
            dst.core.fault("misuse", f"{name} takes ({signature}).")
        sources, count = (dst, *arguments[:tensors]) if reads_dst else arguments[:tensors], arguments[-1]
        for source in sources:
            if source.dtype != dst.dtype:
                dst.core.fault("misuse", f"{name} needs one dtype, not {source.dtype} and {dst.dtype}. Cast first.")
        length = count * dst.itemsize
        if _issue(name, dst, length, tuple([(source, length) for source in sources]), count, dst.itemsize):
            operands = [_operand(source, count) for source in sources] + [
                _scalar(v, dst) for v in arguments[tensors:-1]
            ]
            dst.array(count)[:] = function(*operands)

    instruction.__doc__ = f"AscendC's `{name}({signature})`."
    return instruction


def _logistic(a: Array, numerator: Array | int) -> Any:
    return numerator / (1 + np.exp(-a))


add = _elementwise("Add", np.add, 2)
sub = _elementwise("Sub", np.subtract, 2)
mul = _elementwise("Mul", np.multiply, 2)
div = _elementwise("Div", np.divide, 2)
maximum = _elementwise("Max", np.maximum, 2)
minimum = _elementwise("Min", np.minimum, 2)
and_ = _elementwise("And", np.bitwise_and, 2)
or_ = _elementwise("Or", np.bitwise_or, 2)
mul_add_dst = _elementwise("MulAddDst", lambda dst, a, b: a * b + dst, 2, reads_dst=True)
fused_mul_add = _elementwise("FusedMulAdd", lambda dst, a, b: a * dst + b, 2, reads_dst=True)
axpy = _elementwise("Axpy", lambda dst, a, scalar: a * scalar + dst, 1, scalar=True, reads_dst=True)
adds = _elementwise("Adds", np.add, 1, scalar=True)
muls = _elementwise("Muls", np.multiply, 1, scalar=True)
maxs = _elementwise("Maxs", np.maximum, 1, scalar=True)
mins = _elementwise("Mins", np.minimum, 1, scalar=True)
shift_left = _elementwise("ShiftLeft", np.left_shift, 1, scalar=True)
shift_right = _elementwise("ShiftRight", np.right_shift, 1, scalar=True)
leaky_relu = _elementwise("LeakyRelu", lambda a, slope: np.where(a < 0, a * slope, a), 1, scalar=True)
duplicate = _elementwise("Duplicate", lambda scalar: scalar, 0, scalar=True)
copy = _elementwise("Copy", lambda a: a, 1)
absolute = _elementwise("Abs", np.abs, 1)
not_ = _elementwise("Not", np.invert, 1)
relu = _elementwise("Relu", lambda a: np.maximum(a, 0), 1)
exp = _elementwise("Exp", np.exp, 1)
ln = _elementwise("Ln", np.log, 1)
sqrt = _elementwise("Sqrt", np.sqrt, 1)
rsqrt = _elementwise("Rsqrt", lambda a: 1 / np.sqrt(a), 1)
reciprocal = _elementwise("Reciprocal", lambda a: 1 / a, 1)
tanh = _elementwise("Tanh", np.tanh, 1)
precise_tanh = _elementwise("PreciseTanh", np.tanh, 1)
mish = _elementwise("Mish", lambda a: a * np.tanh(np.logaddexp(0, a)), 1)
sigmoid = _elementwise("Sigmoid", lambda a: _logistic(a, 1), 1)
silu = _elementwise("Silu", lambda a: _logistic(a, a), 1)
gelu = _elementwise("Gelu", lambda a: _logistic(1.5957691216 * (a + 0.044715 * a * a * a), a), 1)

for _name in ("Cast", "Compare", "CompareScalar", "Select", *_REDUCTIONS, "Brcb", "Broadcast"):
    _OPS[_name] = define(_name, Kind.VECTOR)


def cast(dst: Tensor, src: Tensor, round_mode: str, count: int) -> None:
    """Converts with the given rounding. Integers saturate."""
    if round_mode not in _TO_INTEGER:
        one_of("rounding mode", round_mode, _TO_INTEGER, KernelFault)
    if _issue(
        "Cast", dst, count * dst.itemsize, ((src, count * src.itemsize),), count, max(dst.itemsize, src.itemsize)
    ):
        dst.array(count)[:] = _converted(_operand(src, count), dst.dtype, round_mode)


def _converted(values: Array, dtype: np.dtype[Any], round_mode: str) -> Array:
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        whole = values if values.dtype.kind in "iu" else np.nan_to_num(_TO_INTEGER[round_mode](values.astype(float)))
        narrowed = whole.astype(dtype)
        narrowed[whole >= limits.max], narrowed[whole <= limits.min] = limits.max, limits.min
        return narrowed
    nearest = values.astype(dtype)
    if round_mode in ("CAST_NONE", "CAST_RINT"):
        return nearest
    # The other candidate is the neighbour of the nearest on the far side of the exact value.
    exact, near = values.astype(float), nearest.astype(float)
    other = np.nextafter(nearest, np.where(exact > near, np.inf, -np.inf).astype(dtype))
    far = other.astype(float)
    wrong_side = {
        "CAST_FLOOR": near > exact,
        "CAST_CEIL": near < exact,
        "CAST_TRUNC": np.abs(near) > np.abs(exact),
        "CAST_ROUND": (np.abs(far - exact) == np.abs(near - exact)) & (np.abs(far) > np.abs(near)),
    }
    return np.where(wrong_side[round_mode], other, nearest)


def compare(dst: Tensor, src0: Tensor, src1: Tensor | float, mode: str, count: int) -> None:
    """Writes one bit for each element, lowest bit first. With a number for `src1` it is `CompareScalar`."""
    test = getattr(operator, one_of("comparison", mode, CMPMODE.__members__, KernelFault).lower())
    reads = tuple((source, count * source.itemsize) for source in (src0, src1) if isinstance(source, Tensor))
    if _issue("Compare" if len(reads) == 2 else "CompareScalar", dst, ceil_div(count, 8), reads, count, src0.itemsize):
        other = _operand(src1, count) if isinstance(src1, Tensor) else _scalar(src1, src0)
        bits = np.packbits(test(_operand(src0, count), other), bitorder="little")
        dst.reinterpret_cast("uint8").array(len(bits))[:] = bits


compare_scalar = compare


def select(dst: Tensor, mask: Tensor, src0: Tensor, src1: Tensor | float, mode: str, count: int) -> None:
    """`src0` where the mask's bit is set, and `src1` elsewhere."""
    core, repeating = dst.core, one_of("selection mode", mode, SELMODE.__members__, KernelFault) == "VSEL_CMPMASK_SPR"
    scratch = core.capacities["UB"] - (core.arch.ub_kib - core.arch.scratch_offset_kib) * KIB
    if not repeating and core.arch.number == 220 and core.pipe and core.pipe.cursors["UB"] > scratch:
        core.log.report(
            "error", "reserved_memory", f"Select in this mode overwrites UB from {scratch}, where buffers lie."
        )
    bit_count = min(count, REPEAT_BYTES // dst.itemsize) if repeating else count
    sources = [(source, count * source.itemsize) for source in (src0, src1) if isinstance(source, Tensor)]
    if _issue("Select", dst, count * dst.itemsize, ((mask, ceil_div(bit_count, 8)), *sources), count, dst.itemsize):
        bits = np.unpackbits(
            mask.reinterpret_cast("uint8").array(ceil_div(bit_count, 8)), count=bit_count, bitorder="little"
        )
        other = _operand(src1, count) if isinstance(src1, Tensor) else _scalar(src1, dst)
        dst.array(count)[:] = np.where(np.resize(bits, count), _operand(src0, count), other)


def _reduction(name: str, function: Callable[[Array], Any]) -> Callable[..., None]:
    def instruction(dst: Tensor, src: Tensor, work: Tensor, count: int) -> None:
        """Reduces `count` elements into `dst[0]`. `work` is scratch, of one element for each repeat."""
        if count > 0:
            dst.core.touch(work, ceil_div(count * src.itemsize, REPEAT_BYTES) * src.itemsize, WRITE)
        if _issue(name, dst, dst.itemsize, ((src, count * src.itemsize),), count, src.itemsize):
            dst.array(1)[0] = function(_operand(src, count))

    return instruction


reduce_sum = _reduction("ReduceSum", np.sum)
reduce_max = _reduction("ReduceMax", np.max)
reduce_min = _reduction("ReduceMin", np.min)


def brcb(dst: Tensor, src: Tensor, repeat_times: int) -> None:
    """Spreads each of 8 elements a repeat over a 32-byte block of its own."""
    count, lanes = 8 * repeat_times, 32 // dst.itemsize
    if _issue("Brcb", dst, 32 * count, ((src, count * src.itemsize),), count * lanes, dst.itemsize):
        dst.array(count * lanes)[:] = np.repeat(src.array(count), lanes)


def broadcast(dst: Tensor, src: Tensor, dst_shape: tuple[int, ...], src_shape: tuple[int, ...]) -> None:
    """Repeats `src` along its axes of extent 1."""
    if len(dst_shape) != len(src_shape) or any(s not in (1, d) for s, d in zip(src_shape, dst_shape, strict=True)):
        dst.core.fault("misuse", f"Shape {src_shape} does not broadcast to {dst_shape}.")
    count, given = int(np.prod(dst_shape)), int(np.prod(src_shape))
    if _issue("Broadcast", dst, count * dst.itemsize, ((src, given * src.itemsize),), count, dst.itemsize):
        dst.array(count)[:] = np.broadcast_to(src.array(given).reshape(src_shape), dst_shape).ravel()
