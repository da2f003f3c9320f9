"""Conv3d's innermost loop, with its sums held in vector registers. Numba's own loops would keep them in memory.

BLAS does the same, but needs the input unrolled for each tap, which takes a thin layer longer than its arithmetic.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

MOST_CHANNELS = 6  # with a strip's vectors, their sums fill the registers of AVX2, AVX-512 and Neon alike
WIDEST_STRIP = 64


def _strip_width(context: Any) -> int:
    return WIDEST_STRIP if "+avx512f" in context.codegen().magic_tuple()[2] else 16


@intrinsic  # type: ignore[untyped-decorator]
def strip_width(_: Any) -> Any:
    """The positions that one call of `add_products` takes."""
    return types.int64(), lambda context, *_: context.get_constant(types.int64, _strip_width(context))


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def add_products(_: Any, channels: Any, sums: Any, weights: Any, staged: Any, terms: Any, places: Any) -> Any:
    """`channels` is a constant, and `places` are (channel, position, first term, end term). It does this:

    for weight, offset in terms[first:end]:
        sums[channel:][:channels, position:][:, :strip] += outer(weights[channel:, weight], staged[position + offset :])
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        strip = ir.VectorType(ir.FloatType(), _strip_width(context))
        sums, weights, staged, terms = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[1:5], arguments[1:5], strict=True)
        )
        channel, position, first, end = cgutils.unpack_tuple(builder, arguments[5])

        def row(array: Any, start: Any, more: int = 0) -> Any:
            pitch = builder.extract_value(array.shape, 1)
            return builder.gep(array.data, [builder.mul(builder.add(start, start.type(more)), pitch)])

        def strip_at(pointer: Any) -> Any:
            return builder.bitcast(builder.gep(pointer, [position]), strip.as_pointer())

        totals = [cgutils.alloca_once_value(builder, strip(None)) for _ in range(channels.literal_value)]
        with cgutils.for_range(builder, end, first) as loop:
            weight, offset = (builder.load(builder.gep(row(terms, loop.index), [end.type(at)])) for at in (0, 1))
            values = builder.load(strip_at(builder.gep(staged.data, [offset])), align=4)
            for at, total in enumerate(totals):
                factor = builder.load(builder.gep(row(weights, channel, at), [weight]))
                lanes = builder.insert_element(strip(None), factor, ir.IntType(32)(0))
                factors = builder.shuffle_vector(lanes, lanes, ir.VectorType(ir.IntType(32), strip.count)(None))
                product = builder.fmul(values, factors, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for at, total in enumerate(totals):
            target = strip_at(row(sums, channel, at))
            builder.store(builder.fadd(builder.load(target, align=4), builder.load(total)), target, align=4)

    return types.void(channels, sums, weights, staged, terms, places), generate
