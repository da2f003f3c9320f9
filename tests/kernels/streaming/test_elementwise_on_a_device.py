"""Elementwise issues only what each chip has, and leaves its library calls their working space."""

import itertools

import numpy as np
import pytest

import ascend_lab as al
from ascend_lab import runtime as rt
from ascend_lab.kernels.elementwise.operators import OPERATORS

CHIPS = ["910B2", "950PR_9589"]
FLOATS = ["float16", "bfloat16", "float32"]
INTEGERS = [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")]
COUNT = 300
WRAPPING = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "addn": np.add,
    "muls": lambda x: x * x.dtype.type(3),
    "relu": lambda x: x * (x > 0),
    "copy": lambda x: x,
}


def values_of(dtype, rng):
    """Of every size that the dtype holds."""
    if dtype in FLOATS:
        sizes = 2.0 ** rng.integers(-3, 13 if dtype == "float16" else 70, COUNT)
        return (rng.normal(size=COUNT) * sizes).astype(al.TensorSpec(1, dtype).numpy_dtype)
    limits = np.iinfo(dtype)
    values = rng.integers(limits.min, limits.max, COUNT, dtype, endpoint=True)
    return values >> (rng.integers(0, limits.bits, COUNT) * rng.integers(0, 2, COUNT)).astype(dtype)


def result_of(problem, chip, inputs):
    """Of a simulation that is clean, and that takes as long on the vector pipe as `analyze` predicts."""
    tiling = al.plan(problem, chip, block_dim=1, tile_length=128)
    trace = al.simulate(problem, chip, tiling, inputs=inputs)
    assert trace.findings == []
    rounding = 0 if chip == "910B2" else 0.01  # a simulation rounds the cycles of a 950's register loop
    assert vector_us(trace.summary) == pytest.approx(vector_us(al.analyze(problem, chip, tiling)), rounding + 1e-9)
    return trace.outputs.y.values


def vector_us(result):
    return result.pipe_time_us.sel(pipe="V").max().item()


def is_refused(problem, chip):
    try:
        al.vendor_tiling(problem, chip)
    except al.ProblemError as error:
        return error.code == "dtype"
    return False


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("op", WRAPPING)
def test_integers_wrap_as_numpys_do(chip, op):
    rng = np.random.default_rng(0)
    for dtype in INTEGERS:
        problem = al.Elementwise(op, COUNT, dtype, scalar=3 if op == "muls" else None)
        only_copies = op == "copy" or (op, dtype) == ("relu", "uint64")
        assert is_refused(problem, chip) == (chip == "910B2" and "64" in dtype and not only_copies)
        if not is_refused(problem, chip):
            inputs = {name: values_of(dtype, rng) for name in problem.inputs}
            np.testing.assert_array_equal(result_of(problem, chip, inputs), WRAPPING[op](*inputs.values()))


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("source", FLOATS + INTEGERS)
def test_a_cast_saturates_or_is_refused(chip, source):
    x = values_of(source, np.random.default_rng(0))
    for target in FLOATS + INTEGERS:
        problem = al.Elementwise("cast", COUNT, source, target)
        if is_refused(problem, chip):
            assert source != target
            assert {source, target} & {"uint32", "uint64"}
        elif target in INTEGERS:
            limits = np.iinfo(target)
            expected = [min(max(int(each), limits.min), limits.max) for each in x.tolist()]
            assert al.run(problem, chip, inputs={"x": x}).y.values.tolist() == expected
        else:
            assert al.verify(problem, chip, inputs={"x": x}).passed


@pytest.mark.parametrize("chip", CHIPS)
def test_each_float_operator_simulates_as_it_is_analyzed(chip):
    for op, dtype in itertools.product(OPERATORS.keys() - {"cast"}, FLOATS):
        problem = al.Elementwise(op, COUNT, dtype, scalar=3 if op == "muls" else None)
        assert al.verify(problem, chip, outputs={"y": result_of(problem, chip, al.example_inputs(problem))}).passed


@pytest.mark.parametrize("tile_length", [8, 56, 64, 16384])
def test_the_built_in_sigmoid_has_its_working_space_at_every_size(tile_length):
    problem = al.Elementwise("sigmoid", 2 * tile_length, "float32")
    tiling = al.vendor_tiling(problem, "910B2").replace(block_dim=1, tile_length=tile_length, buffers=1)
    result, trace = al.analyze(problem, "910B2", tiling), al.simulate(problem, "910B2", tiling)
    assert result.memory_used_bytes.item() == trace.summary.memory_used_bytes.item() == 3 * 4 * tile_length
    assert [finding for finding in trace.findings if finding.severity == "error"] == []
    assert vector_us(trace.summary) == pytest.approx(vector_us(result))


def on_the_stack(y, inputs, scratch, count):
    rt.tanh(y, inputs[0], count)


def in_a_row(y, inputs, scratch, count):
    rt.erf(y, inputs[0], scratch[0], count)


@pytest.mark.parametrize(
    ("op", "tile_length", "reason"),
    [
        (on_the_stack, 4096, ""),
        (on_the_stack, 16384, ""),  # in two passes
        (on_the_stack, 24432, ""),  # in very many
        (on_the_stack, 24448, "scratch_too_small"),
        (in_a_row, 512, ""),
        (in_a_row, 496, "scratch_too_small"),
    ],
)
def test_a_callbacks_library_call_is_analyzed_as_it_is_simulated(op, tile_length, reason):
    problem = al.Elementwise(op, 60_000, scratch_rows=int(op is in_a_row))
    tiling = al.vendor_tiling(problem, "910B2").replace(block_dim=1, tile_length=tile_length)
    result, trace = al.analyze(problem, "910B2", tiling), al.simulate(problem, "910B2", tiling)
    assert result.reason == reason
    for findings in (al.check(problem, "910B2", tiling), trace.findings):
        assert {finding.rule for finding in findings} == {reason} - {""}
    if not reason:
        assert vector_us(trace.summary) == pytest.approx(vector_us(result))


@pytest.mark.parametrize("op", [on_the_stack, in_a_row])
def test_the_planner_and_the_tuner_leave_a_callback_its_working_space(op):
    for size in (16, 10**7):
        problem = al.Elementwise(op, size, scratch_rows=int(op is in_a_row))
        tilings = [al.plan(problem, "910B2", **pins) for pins in ({}, {"buffers": 8}, {"tile_length": 12288})]
        assert all(al.analyze(problem, "910B2", tiling).legal for tiling in tilings)
        assert al.analyze(problem, "910B2", al.tune(problem, "910B2", block_dim=1, buffers=2).tiling).legal


@pytest.mark.parametrize("size", [5, 1000, 70_001])
def test_a_callback_that_compares_gets_whole_repeats(size):
    def positive_part(y, inputs, scratch, count):
        bits = scratch[0].reinterpret_cast("uint8")
        rt.compare_scalar(bits, inputs[0], 0.0, "GT", count)
        rt.select(y, bits, inputs[0], 0.0, "VSEL_TENSOR_SCALAR_MODE", count)

    problem = al.Elementwise(positive_part, size, "float32", scratch_rows=1, expected=lambda x: np.maximum(x, 0))
    assert al.verify(problem, "910B2").passed
    inputs = al.example_inputs(problem)
    trace = al.simulate(problem, "910B2", inputs=inputs)
    assert trace.findings == []
    np.testing.assert_array_equal(trace.outputs.y, np.maximum(next(iter(inputs.values())), 0))
    assert (
        trace.summary.vector_elems.sum() == al.analyze(problem, "910B2").vector_elems.sum() == 2 * -(-size // 64) * 64
    )
    (finding,) = al.check(problem, "910B2", al.vendor_tiling(problem, "910B2").replace(tile_length=72))
    assert "repeat of Compare" in finding.message


def test_a_callback_may_not_use_an_and_that_covers_half_of_a_tile():
    problem = al.Elementwise(lambda y, xs, scratch, count: rt.and_(y, *xs, count), 1024, "int32", num_inputs=2)
    with pytest.raises(al.ProblemError, match="16-bit elements"):
        al.check(problem, "910B2")
