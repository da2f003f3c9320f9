"""Floating-point formats as compiled loops handle them.

Numba has no 16-bit floats, so loops work on bit patterns. Each conversion is branch-free integer and
float32 arithmetic, which vectorises. A processor with float16 conversion instructions uses those, for the same values.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy import float32, int32, uint16, uint32

from ascend_lab._util.jit import Array, fused, jitable


@intrinsic  # type: ignore[untyped-decorator]
def use_widest_vectors(_: Any) -> Any:
    """For the calling function. On Intel's processors, LLVM would fill only half of each AVX-512 register."""

    def generate(context: Any, builder: Any, *_: Any) -> None:
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')  # llvmlite's own `add` knows no such name

    return types.void(), generate


@jitable
def _float(bits: Any) -> Any:
    return uint32(bits).view(float32)


@jitable
def _bits(value: Any) -> Any:
    return float32(value).view(uint32)


@jitable
def _widen_bfloat16(bits: Any) -> Any:
    return _float(uint32(bits) << uint32(16))


@jitable
def _narrow_bfloat16(value: Any) -> Any:
    bits = _bits(value)
    rounded = uint32(bits + uint32(0x7FFF) + (bits >> uint32(16) & uint32(1)))
    return uint16(rounded >> uint32(16)) if value == value else uint16(0x7FC0)


def _natively(signature: Any, emit: Callable[[Any, Any], Any], portable: Callable[[Any], Any]) -> Any:
    """Without the instructions, LLVM would call a library that Numba does not load."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if "+f16c" in context.codegen().magic_tuple()[2]:
            return emit(builder, *arguments)
        return context.compile_internal(builder, portable, signature, arguments)

    def convert(_: Any, operand: Any) -> Any:
        return signature, generate

    convert.__qualname__ = portable.__qualname__
    return intrinsic(convert)


def _widen_float16(bits: Any) -> Any:
    # Sign extension and the mask leave float16's fields in float32's places, with the exponent 112 too low.
    moved = uint32(int32(np.int16(bits)) << int32(13)) & uint32(0x8FFFE000)
    special = uint32(moved & uint32(0x0F800000)) == uint32(0x0F800000)
    return _float(moved | uint32(0x7F800000)) if special else _float(moved) * float32(2.0**112)


def _narrow_float16(value: Any) -> Any:
    # Adding a power of two 13 binades up makes the adder round to float16's precision, subnormals included.
    magnitude = min(abs(value), float32(65536.0))
    binade = _float(_bits(max(magnitude, float32(2.0**-14))) & uint32(0x7F800000))
    steps = uint32(_bits(magnitude + binade * float32(8192.0)) & uint32(0xFFF))
    exponent = uint32(uint32(_bits(binade) >> uint32(13)) - uint32(113 << 10))
    sign = uint32(_bits(value) >> uint32(16)) & uint32(0x8000)
    return uint16(sign | uint32(exponent + steps)) if value == value else uint16(0x7E00)


@jitable
def _keep(value: Any) -> Any:
    return value


@jitable
def _round_to_hf32(value: Any) -> Any:
    """Keeps 11 explicit mantissa bits, to nearest even."""
    bits = _bits(value)
    rounded = uint32(bits + uint32(0x7FF) + (bits >> uint32(12) & uint32(1))) & uint32(0xFFFFF000)
    return _float(rounded) if value == value else value


class FloatFormat(NamedTuple):
    storage: str  # the dtype through which compiled code sees the tensor
    widen: Callable[[Any], Any]  # a stored element as a float32 operand
    narrow: Callable[[Any], Any]  # a float32 result as a stored element, to nearest even

    def view(self, array: Array, writable: bool = False) -> Array:
        """The array as compiled code takes it. Inputs are always read-only, so they need one compilation."""
        stored = array.view(self.storage)
        stored.flags.writeable = writable
        return stored


FORMATS = {
    "bfloat16": FloatFormat("uint16", _widen_bfloat16, _narrow_bfloat16),
    "float16": FloatFormat(
        "uint16",
        _natively(
            types.float32(types.uint16),
            lambda code, bits: code.fpext(code.bitcast(bits, ir.HalfType()), ir.FloatType()),
            _widen_float16,
        ),
        _natively(
            types.uint16(types.float32),
            lambda code, value: code.bitcast(code.fptrunc(value, ir.HalfType()), ir.IntType(16)),
            _narrow_float16,
        ),
    ),
    "float32": FloatFormat("float32", _keep, _keep),
    "hf32": FloatFormat("float32", _round_to_hf32, _keep),
}


@fused
def silu(value: Any) -> Any:
    """`value / (1 + exp(-value))` in float32, with an `exp` that vectorises (relative error under 1e-5)."""
    power = min(max(value * float32(-1.442695041), float32(-125.0)), float32(128.4))
    shifted = power + float32(12582912.0)  # 1.5 * 2**23: the nearest integer lands in the low bits
    fraction = power - (shifted - float32(12582912.0))
    # A minimax fit of twice 2**fraction, times half the power of two, so that the top binade does not overflow.
    doubled = float32(0.00265294492)
    for coefficient in (0.0193430272, 0.111014675, 0.480444841, 1.38629396, 2.0):
        doubled = doubled * fraction + float32(coefficient)
    scale = _float(uint32(_bits(shifted) + uint32(126)) << uint32(23))
    return value / (float32(1.0) + doubled * scale)
