"""The values of the lane-wise instructions: the manual's worked examples, and a lane-by-lane reference.

The pages are under api/SIMD-API of cannmirror/asc-devkit 0da921b, in the basic API's part on vectors in memory.
"""

import random

import numpy as np
import pytest
from lone_core import in_ub, vector_core

import ascend_lab as al
from ascend_lab import runtime as rt

UP, DOWN = [1, 2, 3, 512], [513, 512, 511, 2]
EXAMPLES = {  # page: instruction, dtype, operands, and the start and end of the output
    "Add": (rt.add, "int16", (UP, [513, 514, 515, 1024]), [514, 516, 518, 1536]),
    "Sub": (rt.sub, "int16", (UP, [513, 514, 515, 1024]), [-512] * 4),
    "Mul": (rt.mul, "int16", (UP, [2] * 4), [2, 4, 6, 1024]),
    "Div": (rt.div, "half", (UP, [2] * 4), [0.5, 1, 1.5, 256]),
    "Max": (rt.max, "int16", (UP, DOWN), [513, 512, 511, 512]),
    "Min": (rt.min, "int16", (UP, DOWN), [1, 2, 3, 2]),
    "And": (rt.and_, "int16", (UP, DOWN), [1, 0, 3, 0]),
    "Or": (rt.or_, "int16", (UP, DOWN), [513, 514, 511, 514]),
    "Not": (rt.not_, "int16", ([9, -2, 8, 0],), [-10, 1, -9, -1]),
    "Abs": (rt.abs, "half", ([0, -1, 2, -3],), [0, 1, 2, 3]),
    "Exp": (rt.exp, "half", ([0, 1, 2, 3],), [1, 2.719, 7.391, 20.08]),
    "Ln": (rt.ln, "half", ([1, 3, 4],), [0, 1.0986, 1.3863]),
    "Sqrt": (rt.sqrt, "half", ([1, 2, 3, 4],), [1, 1.414, 1.732, 2]),
    "Relu": (rt.relu, "half", ([6.938, -8.86, -0.2263, 1.778],), [6.938, 0, 0, 1.778]),
    "Reciprocal": (
        rt.reciprocal,
        "half",
        ([-7.152, -7.24, 1.771, -1.339, 4.473],),
        [-0.1396, -0.1382, 0.5645, -0.748, 0.2231],
    ),
    "Rsqrt": (rt.rsqrt, "half", ([0.8335, 2.2, 2.672, 2.312, 5.36],), [1.094, 0.676, 0.6113, 0.6562, 0.4316]),
    "LeakyRelu": (rt.leaky_relu, "half", ([-287, 246, 596], 0.001), [-0.287, 246, 596]),
    "Adds": (rt.adds, "int16", (UP, 2), [3, 4, 5, 514]),
    "Muls": (rt.muls, "int16", (UP, 2), [2, 4, 6, 1024]),
    "Maxs": (rt.maxs, "int16", (UP, 2), [2, 2, 3, 512]),
    "Mins": (rt.mins, "int16", (UP, 2), [1, 2, 2, 2]),
    "ShiftLeft": (rt.shift_left, "int16", (UP, 2), [4, 8, 12, 2048]),
    "ShiftLeft, signed": (rt.shift_left, "int16", ([0xAAAA - 2**16], 3), [0b1101010101010000 - 2**16]),
    "ShiftLeft, unsigned": (rt.shift_left, "uint16", ([0xAAAA], 1), [0b0101010101010100]),
    "ShiftRight": (rt.shift_right, "int16", ([3, 4, 7, 512], 2), [0, 1, 1, 128]),
    "ShiftRight, signed": (rt.shift_right, "int16", ([0xAAAA - 2**16], 3), [0b1111010101010101 - 2**16]),
    "AddRelu": (rt.add_relu, "half", ([1, -2, 3, -6], [1, 3, -4, 5]), [2, 1, 0, 0]),
    "SubRelu": (rt.sub_relu, "half", (UP, [0, 1, 4, 513]), [1, 1, 0, 0]),
}
NARROWING = {
    "AddReluCast": (rt.add_relu_cast, [1, 1, 3, 512], [0, 0.5, -4, -513], [1, 2, 0, 0]),
    "SubReluCast": (rt.sub_relu_cast, UP, [0, 0.5, 4, 513], [1, 2, 0, 0]),
    "MulCast": (rt.mul_cast, [1, -2, 3, -6], [1, 3, -4, 5], [1, -6, -12, -30]),
}


@pytest.fixture
def core():
    with vector_core() as core:
        yield core
    assert core.findings == []


@pytest.mark.parametrize("page", EXAMPLES)
@pytest.mark.parametrize("strided", [False, True])
def test_the_manuals_example(core, page, strided):
    instruction, dtype, operands, expected = EXAMPLES[page]
    dst = in_ub(core, dtype=dtype)
    given = [in_ub(core, each, dtype) if isinstance(each, list) else each for each in operands]
    params = rt.BinaryRepeatParams() if isinstance(operands[-1], list) and len(operands) == 2 else (1, 1, 8, 8)
    instruction(dst, *given, len(expected), *(1, params) * strided)
    assert dst.array(len(expected)).tolist() == np.array(expected, dst.dtype).tolist()


@pytest.mark.parametrize("page", NARROWING)
def test_the_manuals_example_that_narrows(core, page):
    instruction, a, b, expected = NARROWING[page]
    instruction(dst := in_ub(core, dtype="int8"), in_ub(core, a, "half"), in_ub(core, b, "half"), 4)
    assert dst.array(4).tolist() == expected


@pytest.mark.parametrize(
    ("mask", "repeats", "strides", "runs"),
    [
        (64, 4, (1, 1, 1, 8, 8, 8), {0: (514, 640), 128: (770, 896), 256: (1026, 1152), 384: (1282, 1408)}),
        ([2**64 - 1, 0], 4, (1, 1, 1, 8, 8, 8), {0: (514, 640), 128: (770, 896), 256: (1026, 1152), 384: (1282, 1408)}),
        (128, 2, (1, 1, 1, 8, 16, 8), {0: (514, 768), 128: (898, 1152)}),
        (128, 2, (1, 2, 1, 8, 16, 8), {16 * block: (514 + 48 * block, 544 + 48 * block) for block in range(16)}),
    ],
)
def test_the_manuals_more_examples_of_basic_arithmetic(core, mask, repeats, strides, runs):
    dst, a, b = (in_ub(core, each, "int16") for each in (np.zeros(512), np.arange(1, 513), np.arange(513, 1025)))
    rt.add(dst, a, b, mask, repeats, strides)
    expected = np.zeros(512)
    for start, (first, last) in runs.items():
        expected[start : start + (last - first) // 2 + 1] = range(first, last + 1, 2)
    assert dst.array(512).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("source", "target", "value", "by_mode"),  # RINT, FLOOR, CEIL, ROUND, TRUNC and ODD
    [
        ("int16", "half", 2**12 + 2, [2**12, 2**12, 2**12 + 4, 2**12 + 4, 2**12]),
        ("half", "int8", 127.5, [127] * 5),
        ("half", "uint8", 1.75, [2, 1, 2, 2, 1]),
        ("half", "int32", -1.5, [-2, -2, -1, -2, -1]),
        ("bfloat16", "int32", 64.5, [64, 64, 65, 65, 64]),
        ("int32", "float", 2**25 + 3, [2**25 + 4, 2**25, 2**25 + 4, 2**25 + 4, 2**25]),
        ("float", "int16", 2**22 + 0.5, [2**15 - 1] * 5),
        ("float", "half", 0.5 + 2**-12, [0.5, 0.5, 0.5 + 2**-11, 0.5 + 2**-11, 0.5, 0.5 + 2**-11]),
        ("float", "bfloat16", 0.5 + 2**-9 + 2**-11, [0.5 + 2**-8, 0.5, 0.5 + 2**-8, 0.5 + 2**-8, 0.5]),
        ("float", "float", 0.5, [0, 0, 1, 1, 0]),
        ("float", "int64", 2**22 + 0.5, [2**22, 2**22, 2**22 + 1, 2**22 + 1, 2**22]),
        ("int64", "float", 2**35 + 2**12 + 2**11, [2**35 + 2**bit for bit in (13, 12, 13, 13, 12)]),
    ],
)
def test_the_examples_of_the_page_precision_conversion(core, source, target, value, by_mode):
    src, dst = in_ub(core, [value], source), in_ub(core, dtype=target)
    for mode, expected in zip(list(rt.RoundMode)[1:], by_mode, strict=False):
        rt.cast(dst, src, mode, 1)
        assert dst.get_value(0) == expected, mode


def test_odd_rounding_keeps_what_is_exact_and_never_reaches_infinity(core):
    rt.cast(dst := in_ub(core, dtype="half"), in_ub(core, [2048, 2049, 2051, -2053, 1e9]), "CAST_ODD", 5)
    assert dst.array(5).tolist() == [2048, 2050, 2050, -2054, 65504]


def test_the_example_of_cast_with_half_a_mask(core):
    src = in_ub(core, [37.4, 7.11, 53.5, *[0] * 61, 32.12, 15.88], "half")
    rt.cast(dst := in_ub(core, np.full(128, -1), "int32"), src, rt.RoundMode.CAST_CEIL, 32, 2, (1, 1, 8, 4))
    assert dst.array(128)[[0, 1, 2, 32, 63, 64, 65]].tolist() == [38, 8, 54, -1, -1, 33, 16]


@pytest.mark.parametrize(
    ("instruction", "dtype", "old", "src0", "src1", "expected"),
    [
        (rt.fused_mul_add, "half", [-18.36, 44.94], [51.4, 25.92], [-43.1, -90], [-987, 1075]),
        (rt.mul_add_relu, "half", [-8.8, -38.3, 19.9], [59.84, -39.5, 19.3], [-1.547, -46.25, 27.14], [0, 1467, 411.5]),
        (rt.mul_add_dst, "float", [-97.94773, 32.56878], [-83, -14.28], [-57.97, 8.08], [4713.4585, -82.7969437]),
    ],
)
def test_the_manuals_example_that_reads_dst(core, instruction, dtype, old, src0, src1, expected):
    instruction(dst := in_ub(core, old, dtype), in_ub(core, src0, "half"), in_ub(core, src1, "half"), len(old))
    assert dst.array(len(old)).tolist() == pytest.approx(expected, rel=1e-7)


def test_the_example_of_add_deq_relu(core):
    rt.set_deq_scale(0.1)
    dst = in_ub(core, dtype="half")
    rt.add_deq_relu(dst, in_ub(core, [70, 36, 43, 54], "int32"), in_ub(core, [19, 33, 34, 50], "int32"), 4)
    assert dst.array(4).tolist() == np.float16([8.9, 6.9, 7.7, 10.4]).tolist()


def test_the_scale_of_set_deq_scale_applies_from_int32_to_float16(core):
    dst, src = in_ub(core, dtype="half"), in_ub(core, [70, -36], "int32")
    rt.set_deq_scale(0.5)
    rt.cast(dst, src, rt.RoundMode.CAST_NONE, 2)
    assert dst.array(2).tolist() == [35, -18]
    rt.add_deq_relu(dst, src, src, 2)
    assert dst.array(2).tolist() == [70, 0]


def test_float16_sources_add_into_float32_without_rounding(core):
    total, halves = in_ub(core, [0.5] * 128), in_ub(core, [2047] * 128, "half")
    rt.axpy(total, halves, 3, 128)
    rt.mul_add_dst(total, halves, halves, 64, 2, (1, 1, 1, 8, 4, 4))
    assert set(total.array(128).tolist()) == {0.5 + 3 * 2047 + 2047**2}


def test_the_example_of_shift_right_that_rounds(core):
    rt.shift_right(dst := in_ub(core, dtype="int16"), in_ub(core, [17, 15], "int16"), 5, 2, 1, (1, 1, 8, 8), True)
    assert dst.array(2).tolist() == [1, 0]


def test_the_examples_of_compare(core):
    primes, evens = in_ub(core, [2, 3, 5, 7, 11, 13, 17, 19] * 8), in_ub(core, [2, 4, 6, 8, 10, 12, 14, 16] * 8)
    bits = in_ub(core, dtype="uint8")
    for mode, expected in {"GT": 240, "GE": 241, "LE": 15, "EQ": 1}.items():
        rt.compare(bits, primes, evens, mode, 64)
        assert bits.array(8).tolist() == [expected] * 8
    rt.compare(bits, primes, evens, "GT", 3, 1, rt.BinaryRepeatParams())  # the 910B takes no notice of the mask
    assert bits.array(8).tolist() == [240] * 8


def test_the_example_of_compare_under_the_950s_mask():
    with vector_core("950") as core:
        a, b = in_ub(core, np.repeat([2, 3, 5, 7, 11, 13, 17, 19], 8)), in_ub(core, np.repeat(range(2, 17, 2), 8))
        rt.compare(bits := in_ub(core, dtype="uint8"), a, b, rt.CMPMODE.LE, [858993459, 0], 1, (1, 1, 1, 1, 8, 8))
        assert bits.array(8).tolist() == [51, 51, 51, 51, 0, 0, 0, 0]


def test_the_examples_of_select(core):
    a = [-80.4933, 52.2499, -50.6124, -72.3737, -33.7107, -83.4001, 34.3954, 61.3188]
    b = [35.8789, 44.0334, 54.9997, 44.8567, -30.8579, -53.714, -59.8013, 71.1663]
    dst, src0, src1 = in_ub(core), in_ub(core, a * 16), in_ub(core, b * 16)
    bits, mixed = in_ub(core, [60, *[0] * 7, 255], "uint8"), pytest.approx(b[:2] + a[2:6] + b[6:])
    rt.select(dst, bits, src0, src1, rt.SELMODE.VSEL_TENSOR_TENSOR_MODE, 64, 2, rt.BinaryRepeatParams())
    assert (dst.array(8).tolist(), dst[64].array(8).tolist()) == (mixed, pytest.approx(a))
    rt.select(dst, bits, src0, src1, rt.SELMODE.VSEL_CMPMASK_SPR, 128)
    assert (dst.array(8).tolist(), dst[64].array(8).tolist()) == (mixed, mixed)
    rt.select(dst, bits, src0, 0, rt.SELMODE.VSEL_TENSOR_SCALAR_MODE, 8)
    assert dst.array(8).tolist() == pytest.approx([0, 0, *a[2:6], 0, 0])


def test_bits_go_through_the_register(core):
    dst, a, b, bits = in_ub(core), in_ub(core, [1, 5, 2]), in_ub(core, [3, 3, 3]), in_ub(core, dtype="uint8")
    rt.compare_into_cmp_mask(a, b, "LT", 3, rt.BinaryRepeatParams())
    rt.get_cmp_mask(bits)
    assert bits.array(2).tolist() == [0b101, 0]
    rt.select(dst, None, a, b, "VSEL_CMPMASK_SPR", 3)
    assert dst.array(3).tolist() == [1, 3, 2]
    rt.set_cmp_mask(in_ub(core, [0b010], "uint8"))
    rt.select(dst, None, a, b, "VSEL_CMPMASK_SPR", 3)
    assert dst.array(3).tolist() == [3, 5, 3]


def test_the_examples_of_copy_take_the_first_block_of_each_row(core):
    matrix = np.arange(18 * 64).reshape(18, 64)
    src, by_repeats, by_counter = (
        in_ub(core, matrix, "int32", 4608),
        in_ub(core, dtype="int32"),
        in_ub(core, dtype="int32"),
    )
    rt.copy(by_repeats, src, 8, 18, (1, 1, 1, 8))
    rt.set_mask_count()
    rt.set_vector_mask(144, mode=rt.MaskMode.COUNTER)
    rt.copy(by_counter, src, rt.MASK_PLACEHOLDER, 1, rt.CopyRepeatParams(1, 8, 8, 8), is_set_mask=False)
    rt.set_mask_norm()
    assert by_repeats.array(144).tolist() == by_counter.array(144).tolist() == matrix[:, :8].ravel().tolist()


def test_the_mask_stays_until_a_call_with_a_count(core):
    dst, ones = in_ub(core, np.zeros(256)), in_ub(core, np.ones(256))
    rt.set_vector_mask(0, 0b101)
    rt.add(dst, dst, ones, rt.MASK_PLACEHOLDER, 1, rt.BinaryRepeatParams(), is_set_mask=False)
    rt.adds(dst, dst, 10, mask=2, repeat_times=1, params=rt.UnaryRepeatParams())
    rt.adds(dst, dst, 100, 1, is_set_mask=False)
    assert dst.array(4).tolist() == [111, 110, 1, 0]
    rt.set_mask_count()
    rt.adds(dst, ones, 6, [130, 0], 1, rt.UnaryRepeatParams())  # as on the page about setting the mask in a call
    assert dst[129].array(2).tolist() == [7, 0]
    rt.muls(ones, ones, 1, 8)
    rt.duplicate(dst, 9, rt.MASK_PLACEHOLDER, 1, is_set_mask=False)
    assert dst[63].array(2).tolist() == [9, 7]


def test_any_mask_and_strides_agree_with_a_loop_over_the_lanes():
    rng = random.Random(0)
    for _ in range(60):
        dtype = np.dtype(rng.choice(["int16", "int32"]))
        per_block, repeats, bits = 32 // dtype.itemsize, rng.randint(0, 4), rng.getrandbits(128) & rng.getrandbits(128)
        strides = [rng.randint(1, 2), *(rng.randint(0, 3) for _ in "ab"), *(rng.randint(0, 17) for _ in "dab")]
        expected, a, b = (np.array(rng.choices(range(100), k=4096 // dtype.itemsize), dtype) for _ in "dab")
        with vector_core() as core:
            tensors = [in_ub(core, each, dtype) for each in (expected, a, b)]
            rt.sub(*tensors, [bits % 2**64, bits >> 64], repeats, strides)
        touched = [set(), set(), set()]
        for repeat in range(repeats):
            for lane in (lane for lane in range(8 * per_block) if bits >> lane & 1):
                block, within = divmod(lane, per_block)
                places = [(repeat * strides[3 + i] + block * strides[i]) * per_block + within for i in range(3)]
                expected[places[0]] = a[places[1]] - b[places[2]]
                for seen, place in zip(touched, places, strict=True):
                    seen.add(place)
        assert tensors[0].array(len(a)).tolist() == expected.tolist()
        accesses = core.log.tables()[1]
        for tensor, seen in zip(tensors, touched, strict=True):
            own = accesses[accesses["buffer"] == tensor.buffer.index][["address", "length", "repeats", "stride"]]
            recorded = {
                (start - tensor.address + run * stride + byte) // dtype.itemsize
                for start, length, runs, stride in own.tolist()
                for run in range(runs)
                for byte in range(length)
            }
            assert recorded == seen


def test_repeats_accumulate_through_the_second_source(core):
    rows = np.arange(5 * 64).reshape(5, 64)
    rt.add(total := in_ub(core, np.zeros(64)), in_ub(core, rows), total, 64, 5, (1, 1, 1, 0, 8, 0))
    assert total.array(64).tolist() == rows.sum(axis=0).tolist()


@pytest.mark.parametrize(("estimate", "exact"), [(rt.reciprocal, lambda x: 1 / x), (rt.rsqrt, lambda x: x**-0.5)])
def test_an_estimate_fails_verify_on_the_910b_alone(estimate, exact):
    @al.kernel(outputs=lambda x: {"y": x}, reference=lambda x: {"y": exact(x)})
    def inverse(core, x, y):
        rt.TPipe(core)
        rt.data_copy(row := in_ub(core), x, x.size)
        core.pipe.fence("MTE2_V")
        estimate(row, row, x.size)
        core.pipe.fence("V_MTE3")
        rt.data_copy(y, row, x.size)

    x = np.linspace(1, 4, 1024, dtype="float32")
    problem = inverse.problem(x=al.TensorSpec(x.shape, "float32"))
    assert [al.verify(problem, chip, inputs={"x": x}).passed for chip in ("910B2", "950PR_9579")] == [False, True]
    assert 1e-3 < np.abs(al.run(problem, "910B2", inputs={"x": x}).y / exact(x) - 1).max() < 2**-8
