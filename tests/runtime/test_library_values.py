"""What the high-level API computes. A name in a test's id or docstring is the manual's page for its values."""

import math

import numpy as np
import pytest
from lone_core import in_ub, vector_core

from ascend_lab import runtime as rt

INF, NAN = math.inf, math.nan
WIDE = [-2.56, -2.55, 2.55]
ONE_SOURCE = {
    "Log-79": (rt.log, [144.22607, 9634.764], [4.971382, 9.173133]),
    "Log-79 base 2": (rt.log2, [6299.54, 338.45963], [12.621031, 8.40284]),
    "Log-79 base 10": (rt.log10, [712.7535, 78.36265], [2.8529394, 1.8941091]),
    "Sign": (rt.sign, [-INF, -2, -0.0, 0, NAN, 2, INF], [-1, -1, 0, 0, 0, 1, 1]),
    "Cos": (rt.cos, [0, 0.01, 5.10, 5.11], [1, 0.999949992, 0.377977639, 0.387216508]),
    "Asin": (rt.asin, [0.252, -1, 1], [0.254746, -1.570796, 1.570796]),
    "Acos": (rt.acos, [0.001, 0.252, -1], [1.569796, 1.316050, 3.141593]),
    "Cosh": (rt.cosh, [0.02, 2.52, -11.089], [1.0002, 6.254528, 32723.625]),
    "Asinh": (rt.asinh, [0.1, 51], [0.099834, 4.625069]),
    "Acosh": (rt.acosh, [-1, 0, 1, 2, 3], [NAN, NAN, 0, 1.316958, 1.762747]),
    "Atanh": (rt.atanh, [0.02, 0.99, 1, 1.01], [0.020003, 2.646650, INF, NAN]),
    "Erf": (rt.erf, [2.015634, -2.3880906, -0.2151161], [0.99563545, -0.999268, -0.23903976]),
    "Erfc": (rt.erfc, [0, 1, 2, 3], [1, 0.15729921, 4.6777348e-03, 2.2090497e-05]),
    "Lgamma": (rt.lgamma, [0, 0.01, 0.02], [INF, 4.599480, 3.900805]),
    "Digamma": (rt.digamma, [5.3675685, 0.26528683, -2.872628], [1.5843406, -3.978809, -6.2081366]),
    "Floor": (rt.floor, [-1.5, -0.5, 0.5, 1.5], [-2, -1, 0, 1]),
    "Ceil": (rt.ceil, [-1.1, 0, 0.9, 1.9], [-1, 0, 1, 2]),
    "Round": (rt.round, [0.80541134, 0.49426016, 1.30962205], [1, 0, 1]),
    "Trunc": (rt.trunc, [9.33, -8.07, -6.38], [9, -8, -6]),
    "Frac": (rt.frac, [9.33, -8.07, -6.38], [0.33, -0.07, -0.38]),
    "Sigmoid": (rt.sigmoid, [-100, -5, -0.5, 3, 100], [0, 0.00669285, 0.37754067, 0.95257413, 1]),
    "Silu": (rt.silu, [-100, -5, -0.5, 3, 100], [0, -0.03346425, -0.18877034, 2.8577225, 100]),
}
IN_FLOAT16 = {
    "Sin": (rt.sin, WIDE, [-0.54889839, -0.55703507, 0.55703507]),
    "Tan": (rt.tan, WIDE[:2], [0.6567, 0.671]),
    "Atan": (rt.atan, WIDE, [-1.19847027, -1.19717361, 1.19717361]),
    "Sinh": (rt.sinh, WIDE, [-6.434, -6.37, 6.37]),
    "Tanh": (rt.tanh, WIDE, [-0.98813187, -0.9878992, 0.9878992]),
    "Gelu": (rt.gelu, [-1.076, -0.417, 0.902, 2.385], [-0.15185547, -0.14111328, 0.7363281, 2.3632812]),
    "FasterGelu": (rt.faster_gelu, [-1.83887, 3.12891, -0.620605], [-0.0769653, 3.11328, -0.160034]),
    "FasterGeluV2": (rt.faster_gelu_v2, [-1.251, 1.074, -6.137, 0.0841, 5.633], [-0.1411, 0.916, 0, 0.0486, 5.633]),
}
# The second and the last row of SoftMax's example, which its relatives share.
ROWS = [[-9, -8, -7, -6, -5, -4, -3, -2], [9, 10, 15, 20, 30, 50, 60, 80]]
SOFT = [[0.00057661, 0.0015674, 0.00426062, 0.01158158, 0.03148199, 0.08557693, 0.23262219, 0.63233274], [0] * 7 + [1]]
SHAPE, TILING = rt.SoftMaxShapeInfo(2, 8, 2, 8), rt.SoftMaxTiling()


@pytest.fixture(params=["910B", "950"])
def core(request):
    with vector_core(request.param) as core:
        yield core
    assert core.findings == []


def expect(tensor, values, rtol=2e-5):
    np.testing.assert_allclose(tensor.array(np.size(values)).astype(float), np.ravel(values), rtol, 1e-6)


@pytest.mark.parametrize("page", [*ONE_SOURCE, *IN_FLOAT16])
def test_a_function_of_one_source_gives_the_manuals_values(core, page):
    function, given, expected = (ONE_SOURCE | IN_FLOAT16)[page]
    dtype = "float32" if page in ONE_SOURCE else "float16"
    function(dst := in_ub(core, dtype=dtype), in_ub(core, given, dtype), len(given))
    expect(dst, expected, 2e-5 if page in ONE_SOURCE else 3e-3)


def test_round_takes_a_half_to_the_even_number(core):
    rt.round_to_nearest(dst := in_ub(core), in_ub(core, [0.5, 1.5, 2.5, -2.5]), 4)
    expect(dst, [0, 2, 2, -2])


def test_all_four_forms_agree(core):
    src, shared = in_ub(core, np.arange(8), length=32), in_ub(core, dtype="uint8")
    for rest, by_name in [((8,), {}), ((shared, 8), {}), ((shared,), {}), ((), {}), ((), {"count": 8})]:
        rt.sin(dst := in_ub(core), src, *rest, **by_name)
        expect(dst, [*map(math.sin, range(8)), NAN])


@pytest.mark.parametrize("dtype", ["float16", "float32", "int32"])
def test_power(core, dtype):
    dst, base, exponent = (in_ub(core, each, dtype) for each in ((), [2, 3, 4, 5, 6], [4, 3, 2, 1, 4]))
    rt.power(dst, base, exponent, 5)
    expect(dst, [16, 27, 16, 5, 1296])
    rt.power(dst, 2, exponent, in_ub(core, dtype="uint8"), 5)
    expect(dst, [16, 8, 4, 2, 16])
    rt.power(dst, base, 4, 5)
    expect(dst, [16, 81, 256, 625, 1296])
    rt.power(dst, in_ub(core, [-2, -1, 1, 2], dtype), -3, 4)
    expect(dst, [0, -1, 1, 0] if dtype == "int32" else [-0.125, -1, 1, 0.125])


def test_the_functions_with_more_operands(core):
    """Fmod, Xor-82, ClampMax, ClampMin, Swish, SwiGLU, GeGLU and ReGlu."""
    dst, wide, twos, first = (in_ub(core, each) for each in ((), WIDE, [2] * 3, [-4, -3.7419355]))
    rt.fmod(dst, wide, twos, 3)
    expect(dst, [-0.56, -0.55, 0.55])
    rt.xor(bits := in_ub(core, dtype="int16"), in_ub(core, [2, 3, 11], "int16"), in_ub(core, [1, 2, 5], "int16"), 3)
    expect(bits, [3, 1, 14])
    rt.clamp_max(dst, counting := in_ub(core, range(4)), 2, 4)
    expect(dst, [0, 1, 2, 2])
    rt.clamp_min(dst, counting, in_ub(core, dtype="uint8"), 2, 4)
    expect(dst, [2, 2, 2, 3])
    rt.swish(dst, first, 2, 1.702)
    expect(dst, [-0.00441472, -0.00640367])
    rt.swi_glu(dst, first, in_ub(core, [0.5, 0.5]), 1.0, 2)
    expect(dst, [-1.2449187, -1.1646013])
    rt.ge_glu(dst, wide, twos, 3)
    expect(dst, [-5.004, -4.984, 4.984], 1e-3)
    rt.re_glu(dst, twos, in_ub(core, [-0.1, 0.1, 1.3]), 3)
    expect(dst, [0, 0.2, 2.6])


def test_broadcast(core):
    dst, src = in_ub(core), in_ub(core, range(1, 17))
    rt.broadcast(dst, src, (16, 16), (16, 1), dim=2, axis=1)
    expect(dst, [[row] * 16 for row in range(1, 17)])
    rt.broad_cast(dst, src, (3, 8), (1, 8), in_ub(core, dtype="uint8"))
    expect(dst, [range(1, 9)] * 3)


def test_select_with_bytes_mask(core):
    """Select-95, in its first five values. The mask's rows are the longer here."""
    dst, src = in_ub(core, dtype="float16"), in_ub(core, [-84.6, -24.38, 30.97, -30.25, 22.28] + [1] * 27, "float16")
    mask, shared = in_ub(core, [0, 1, 0, 0, 1] + [0] * 27 + [1] + [0] * 31, "bool"), in_ub(core, dtype="uint8")
    rt.select_with_bytes_mask(dst, src, 35.6, mask, shared, (2, 16, 32), is_reuse_mask=False)
    expect(dst, [-84.6, 35.6, 30.97, -30.25, 35.6] + [1] * 11 + [35.6, 1], 1e-3)
    rt.select_with_bytes_mask(dst, 7, src, mask, shared, rt.SelectWithBytesMaskShapeInfo(2, 16, 32))
    expect(dst, [7, -24.38, 7, 7, 22.28], 1e-3)


def test_sum_and_mean(core):
    dst, src = in_ub(core, dtype="float16"), in_ub(core, [[1, 2, 3] + [9] * 13, [4, 5, 6] + [9] * 13], "float16")
    rt.sum(dst, src, in_ub(core, dtype="uint8"), rt.SumParams(2, 16, 3))
    expect(dst, [6, 15])
    rt.mean(dst, src, rt.MeanParams(2, 16, 3))
    expect(dst, [2, 5])
    for acc_type, expected in ((None, INF), ("float32", 60000)):
        rt.mean(dst, in_ub(core, [60000] * 16, "float16"), (1, 16, 16), acc_type=acc_type)
        expect(dst, [expected])


def test_cum_sum(core):
    dst, last, ones = in_ub(core), in_ub(core), in_ub(core, [1] * 32)
    rt.cum_sum(dst, last, ones, rt.CumSumInfo(4, 8))
    expect(dst, [range(1, 9)] * 4)
    expect(last, [8] * 4)
    rt.cum_sum(dst, last, ones, (4, 8), config=rt.CumSumConfig(False, False, True))
    expect(dst, [[row] * 8 for row in range(1, 5)])
    expect(last, [4] * 8)


def test_reductions_with_a_pattern(core):
    """ReduceSum-90 and ReduceMin-92."""
    dst, src = in_ub(core), in_ub(core, [[0, 4, 2, 0, -1, 2, -1, 7], [0, 1, -9, 2, 2, 2, 8, 3]])
    rt.reduce_min_pattern(dst, src, (2, 8), True, pattern=rt.Pattern.AR)
    expect(dst, [-1, -9])
    rt.reduce_max_pattern(dst, src, (2, 5), True, pattern="AR")
    expect(dst, [4, 2])
    rt.reduce_sum_pattern(dst, src, (2, 3), True, pattern="RA")
    expect(dst, [0, 5, -7])
    rt.reduce_sum_pattern(dst, src, in_ub(core, dtype="uint8"), (2, 8), True, pattern="AR", is_reuse_source=True)
    expect(dst, [13, 9])


def test_the_soft_maxes(core):
    """SoftMax, SimpleSoftMax, LogSoftMax and SoftmaxGrad."""
    src, shared = in_ub(core, ROWS), in_ub(core, dtype="uint8")
    sums, maxima = in_ub(core), in_ub(core)
    for rest in [(src, TILING, SHAPE), (src, shared, rt.SoftMaxTiling(2, 8)), (sums, maxima, src, None, SHAPE)]:
        rt.soft_max(dst := in_ub(core), *rest)
        expect(dst, SOFT)
    expect(sums, [[1.5814459] * 8, [1] * 8])
    expect(maxima, [[-2] * 8, [80] * 8])
    rt.simple_soft_max(dst := in_ub(core), sums, maxima, src, TILING, SHAPE)
    expect(dst, SOFT)
    rt.log_soft_max(dst, sums, maxima, src, shared, TILING, SHAPE)
    expect(dst, [-3.2391157, -2.8048213, -2.3705268, -1.9362322])
    rt.softmax_grad(dst, src, twos := in_ub(core, [2] * 16), TILING, False, SHAPE)
    expect(dst, [*range(158, 173, 2), -1078, -1076])
    rt.softmax_grad(dst, src, twos, shared, TILING, True, SHAPE)
    expect(dst, [[-88] * 8, [548] * 8])


def test_soft_max_leaves_out_the_padding(core):
    src, sums, maxima = in_ub(core, [[1, 1] + [50] * 14, [0, 0] + [NAN] * 14], "float16"), in_ub(core), in_ub(core)
    config = rt.SoftmaxConfig(mode=rt.SoftmaxMode.SOFTMAX_OUTPUT_WITHOUT_BRC)
    rt.softmax(src, sums, maxima, src, TILING, (2, 16, 2, 2), config=config)
    assert src.array(32).reshape(2, 16)[:, :2].tolist() == [[0.5, 0.5]] * 2
    expect(maxima, [1, 0, NAN])


def test_the_norms(core):
    """RmsNorm and LayerNorm."""
    dst, src, row = in_ub(core), in_ub(core, range(64)), in_ub(core, range(16))
    rt.rms_norm(dst, src, row, 1e-5, rt.RmsNormTiling(1, 1, 16))
    expect(dst, [0, 0.11359233, 0.4543693, 1.022331, 1.8174772])
    rt.rms_norm(dst, src, row, in_ub(core, dtype="uint8"), 0, (2, 1, 8, 2))
    expect(dst[8], [0, 9 / math.sqrt((64 + 81) / 2)])
    rt.layer_norm(dst, means := in_ub(core), variances := in_ub(core), src, row, row, 1e-4, rt.LayerNormTiling(1, 8, 8))
    expect(dst[8], [0, -0.09107912, 0.69070506, 2.3453526, 4.8728633])
    expect(means, np.arange(8) * 8 + 3.5)
    expect(variances, [5.25] * 8)
