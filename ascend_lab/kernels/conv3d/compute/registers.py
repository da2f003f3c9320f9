"""Conv3d's innermost loops, written on vector registers.

Numba's own loops would keep the sums in memory, and copy a short row one element at a time. BLAS needs the input
unrolled for each tap, which takes a thin layer longer than its arithmetic.
"""

import contextlib
import itertools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

MOST_CHANNELS = 6  # with a strip's vectors, their sums fill the registers of AVX2, AVX-512 and Neon alike
WIDEST_STRIP = 64
_LANE = ir.IntType(32)


def _strip_width(context: Any) -> int:
    return WIDEST_STRIP if "+avx512f" in context.codegen().magic_tuple()[2] else 16


@intrinsic  # type: ignore[untyped-decorator]
def strip_width(_: Any) -> Any:
    """The positions that one call of `add_products` takes."""
    return types.int64(), lambda context, *_: context.get_constant(types.int64, _strip_width(context))


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def add_products(_: Any, channels: Any, arrays: Any, places: Any, is_first: Any) -> Any:
    """`channels` is a constant. `arrays` are (sums, bias, weights, staged, terms), and `places` are (channel, position,
    first term, end term). For so many channels and a strip of positions, it does this:

    total = sum(outer(weights[channel:, weight], staged[position + offset :]) for weight, offset in terms[first:end])
    sums[channel:, position:] = total + (bias[channel:] if is_first else sums[channel:, position:])
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        strip = ir.VectorType(ir.FloatType(), _strip_width(context))
        sums, bias, weights, staged, terms = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(arrays, cgutils.unpack_tuple(builder, arguments[1]), strict=True)
        )
        channel, position, first, end = cgutils.unpack_tuple(builder, arguments[2])
        indices = [builder.add(channel, channel.type(at)) for at in range(channels.literal_value)]

        def row(array: Any, index: Any) -> Any:
            return builder.gep(array.data, [builder.mul(index, builder.extract_value(array.shape, 1))])

        def strip_at(pointer: Any) -> Any:
            return builder.bitcast(builder.gep(pointer, [position]), strip.as_pointer())

        def in_every_lane(pointer: Any, index: Any) -> Any:
            lanes = builder.insert_element(strip(None), builder.load(builder.gep(pointer, [index])), _LANE(0))
            return builder.shuffle_vector(lanes, lanes, ir.VectorType(_LANE, strip.count)(None))

        totals = [cgutils.alloca_once_value(builder, strip(None)) for _ in indices]
        with cgutils.for_range(builder, end, first) as loop:
            weight, offset = (builder.load(builder.gep(row(terms, loop.index), [end.type(at)])) for at in (0, 1))
            values = builder.load(strip_at(builder.gep(staged.data, [offset])), align=4)
            for index, total in zip(indices, totals, strict=True):
                product = builder.fmul(values, in_every_lane(row(weights, index), weight), flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        with builder.if_else(arguments[3]) as branches:
            for branch, from_bias in zip(branches, (True, False), strict=True):
                with branch:
                    for index, total in zip(indices, totals, strict=True):
                        target = strip_at(row(sums, index))
                        before = in_every_lane(bias.data, index) if from_bias else builder.load(target, align=4)
                        builder.store(builder.fadd(before, builder.load(total)), target, align=4)

    return types.void(channels, arrays, places, is_first), generate


@intrinsic  # type: ignore[untyped-decorator]
def copy_box(_: Any, source: Any, in_source: Any, target: Any, in_target: Any, shape: Any) -> Any:
    """`in_source` and `in_target` are the first element, and then the pitch of each axis. The target's last pitch is 1.

    A row's last vector overlaps the one before it, so nothing outside the box is touched.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = [context.make_array(signature.args[at])(context, builder, arguments[at]).data for at in (0, 2)]
        sides = [cgutils.unpack_tuple(builder, arguments[at]) for at in (1, 3)]
        *outer, count = cgutils.unpack_tuple(builder, arguments[4])
        step, whole, element = sides[0][-1], count.type, context.get_data_type(source.dtype)

        def vector_at(pointer: Any, index: Any, lanes: int) -> Any:
            return builder.bitcast(builder.gep(pointer, [index]), ir.VectorType(element, lanes).as_pointer())

        def copy_rows(lanes: int, takes_every_other: bool) -> None:
            with contextlib.ExitStack() as nest:
                pointers = [builder.gep(start, [side[0]]) for start, side in zip(data, sides, strict=True)]
                for axis, extent in enumerate(outer, 1):
                    index = nest.enter_context(cgutils.for_range(builder, extent)).index
                    pointers = [
                        builder.gep(pointer, [builder.mul(index, side[axis])])
                        for pointer, side in zip(pointers, sides, strict=True)
                    ]
                at, _ = nest.enter_context(cgutils.for_range_slice(builder, whole(0), count, whole(lanes)))
                last = builder.sub(count, whole(lanes))
                at = builder.select(builder.icmp_signed("<", at, last), at, last)
                first = builder.mul(at, step)
                values = builder.load(vector_at(pointers[0], first, lanes), align=1)
                if takes_every_other:
                    more = builder.load(vector_at(pointers[0], builder.add(first, whole(lanes - 1)), lanes), align=1)
                    chosen = [*range(0, lanes, 2), *range(lanes + 1, 2 * lanes, 2)]
                    values = builder.shuffle_vector(values, more, ir.VectorType(_LANE, lanes)(chosen))
                builder.store(values, vector_at(pointers[1], at, lanes), align=1)

        done = builder.append_basic_block()
        for its_step, lanes in itertools.product((1, 2), (16, 8, 4)):
            is_long = builder.icmp_signed(">=", count, whole(lanes))
            with builder.if_then(builder.and_(is_long, builder.icmp_signed("==", step, whole(its_step)))):
                copy_rows(lanes, its_step == 2)
                builder.branch(done)
        copy_rows(1, False)
        builder.branch(done)
        builder.position_at_end(done)

    return types.void(source, in_source, target, in_target, shape), generate
