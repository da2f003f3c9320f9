import ml_dtypes
import numpy as np
import pytest
import vectors

import ascend_lab as al
from ascend_lab import runtime as rt

CHIP = al.Chip.load("910B2")
FLOATS = ["float16", "bfloat16", "float32"]
FORMULAS = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "muls": lambda x: x * 3,
    "relu": lambda x: x * (x > 0),
    "copy": lambda x: x,
    "addn": lambda a, b, c: a + b + c,
    "div": lambda a, b: a / b,
    "leaky_relu": lambda x: np.maximum(x, x / 100),
    "exp": lambda x: np.e**x,
    "sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
    "tanh": lambda x: np.sinh(x) / np.cosh(x),
    "gelu": lambda x: x / 2 * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3))),
    "mish": lambda x: x * np.tanh(np.log1p(np.exp(x))),
    "silu": lambda x: x * (1 + np.tanh(x / 2)) / 2,
}
CASES = [(op, dtype) for index, op in enumerate(FORMULAS) for dtype in FLOATS + ["int16", "int32"] * (index < 7)]


@pytest.mark.parametrize("row", vectors.rows("fill_v2_tiling.csv"), ids=lambda row: f"{row['dtype']}-{row['numel']}")
def test_the_fill_record_is_the_vendors(row):
    def record():
        problem, chip = (
            al.Fill((int(row["numel"]),), row["dtype"]),
            vectors.vector_chip(row["aiv_cores"], row["ub_bytes"]),
        )
        assert al.from_record(problem, al.to_record(problem, chip)) == al.vendor_tiling(problem, chip)
        return al.to_record(problem, chip)

    if row["status"] == "ok":
        assert record() == {name: int(row[name]) for name in vectors.columns(row, "block_dim", "workspace_bytes")}
    else:
        with pytest.raises(al.ProblemError):
            record()


def test_fill_gives_exactly_the_tensor_and_warns_of_its_defects():
    problem = al.Fill((8, 1023), "int16", value=-7)
    assert np.array_equal(al.run(problem, "910B3").y, np.full((8, 1023), -7, np.int16))
    assert [(f.severity, f.rule) for f in al.check(problem, "910B3")] == [
        ("warning", "out_of_bounds_write"),
        ("warning", "pipe_race"),
    ]
    result = al.analyze(problem, "910B3")
    assert result.legal
    assert (result.memory_used_bytes.item(), result.gm_write_bytes.sum()) == (65408, 8184 * 2 + 16)


def test_fills_32_bit_offsets_make_a_huge_tensor_illegal():
    assert al.analyze(al.Fill(2**33), CHIP).reason == "offset_overflow"
    assert al.analyze(al.Fill(2**32), CHIP).legal


@pytest.mark.parametrize(("op", "dtype"), CASES)
def test_each_operator_gives_its_formula(op, dtype):
    problem = al.Elementwise(
        op, (7, 1001), dtype, scalar=3 if op == "muls" else None, num_inputs=3 if op == "addn" else None
    )
    inputs, y = al.example_inputs(problem), al.run(problem, CHIP).y
    expected = FORMULAS[op](*(x.values.astype(float) for x in inputs.values()))
    epsilon = 0 if "int" in dtype else 2 * float(ml_dtypes.finfo(dtype).eps)
    in_range = np.abs(expected) < 60000
    assert y.device_dtype == dtype
    assert np.array_equal(y.values.astype(dtype).astype(y.dtype), y, equal_nan=True)
    slack = 2**-8 if (op, dtype) == ("addn", "float16") else 2e-6  # the first sum, below 8, is rounded too
    np.testing.assert_allclose(y.values.astype(float)[in_range], expected[in_range], rtol=epsilon, atol=slack)
    assert al.verify(problem, CHIP).passed


@pytest.mark.parametrize("op", [op for op in FORMULAS if op not in ("add", "sub", "mul", "div", "addn")])
@pytest.mark.parametrize("dtype", FLOATS)
def test_extreme_values_agree_with_the_reference(op, dtype):
    x = np.array(
        [0, -0.0, 1e-7, -1e-30, 9, -9, 25, -25, 88, -88, 100, -104, 6e4, -6e4, np.inf, -np.inf, np.nan]
    ).astype(dtype)
    verdict = al.verify(al.Elementwise(op, len(x), dtype, scalar=0.1 if op == "muls" else None), CHIP, inputs={"x": x})
    assert verdict.passed, verdict


def test_a_cast_to_integers_truncates_and_saturates():
    problem, inputs = (
        al.Elementwise("cast", 6, "float32", "int8"),
        {"x": np.float32([1.9, -1.9, 300, -300, np.nan, np.inf])},
    )
    assert al.run(problem, CHIP, inputs=inputs).y.values.tolist() == [1, -1, 127, -128, 0, 127]
    assert al.verify(problem, CHIP, inputs=inputs).passed
    assert not al.verify(problem, CHIP, inputs=inputs, outputs={"y": np.int8([2, -1, 127, -128, 0, 127])}).passed


def test_the_footprint_is_the_frames():
    problem = al.Elementwise("add", 10**6, "bfloat16")
    result = al.analyze(problem, CHIP, al.plan(problem, CHIP, tile_length=1024))
    assert result.buffer.values.tolist() == ["inQueue", "outQueue", "tmpBuf"]
    assert result.buffer_address.values.tolist() == [0, 2 * 4096, 2 * 4096 + 2 * 2048]
    assert al.plan(problem, CHIP, buffers=4).tile_length == 196352 // (4 * 6 + 8) // 16 * 16
    assert al.plan(problem, CHIP, tile_length=12288).buffers == 1


def test_your_own_callback_gets_every_verb():
    def hypot(y, inputs, scratch, count):
        rt.mul(scratch[0], inputs[0], inputs[0], count)
        rt.mul_add_dst(scratch[0], inputs[1], inputs[1], count)
        rt.sqrt(y, scratch[0], count)

    problem = al.Elementwise(hypot, 100_000, "float32", num_inputs=2, scratch_rows=1, expected=np.hypot)
    assert al.verify(problem, CHIP).passed
    assert not al.verify(problem.replace(expected=np.add), CHIP).passed
    rough = problem.replace(expected=lambda a, b: 1.001 * np.hypot(a, b))
    assert not al.verify(rough, CHIP).passed
    assert al.verify(rough.replace(tolerance=0.001), CHIP).passed
    assert al.analyze(problem, CHIP).vector_elems.sum() == 3 * 100_000
    assert al.sweep(problem, CHIP).legal.mean() >= 0.75
    assert al.simulate(problem, CHIP).findings == []


def test_a_callback_that_reads_unwritten_scratch_is_refused():
    def forgetful(y, inputs, scratch, count):
        rt.add(y, inputs[0], scratch[0], count)

    with pytest.raises(al.ProblemError, match=r"test_fill_and_elementwise.py:\d+.*scratch\[0\]"):
        al.analyze(al.Elementwise(forgetful, 64, "float32", scratch_rows=1), CHIP)


@pytest.mark.parametrize(
    ("make", "hint"),
    [
        (lambda: al.Elementwise("rellu", 8), "Did you mean 'relu'"),
        (lambda: al.Elementwise("exp", 8, "int32"), "float dtypes"),
        (lambda: al.Elementwise("muls", 8), "needs a scalar"),
        (lambda: al.Elementwise("add", 8, scalar=1), "takes no scalar"),
        (lambda: al.Elementwise("cast", 8), "needs out_dtype"),
        (lambda: al.Elementwise("add", 8, num_inputs=3), "takes 2 inputs"),
        (lambda: al.Elementwise("add", (2, -1)), "below 0"),
        (lambda: al.Fill(8, "int16", 40000), "range"),
        (lambda: al.Fill(8, "int32", 0.5), "whole number"),
    ],
)
def test_a_wrong_problem_is_explained(make, hint):
    with pytest.raises(al.ProblemError, match=hint):
        make()


@pytest.mark.parametrize("problem", [al.Fill(0), al.Elementwise("relu", (0, 4))])
def test_an_empty_tensor_works(problem):
    assert al.analyze(problem, CHIP).active_cores == 0
    assert al.run(problem, CHIP).y.size == 0
    assert al.verify(problem, CHIP).passed
    assert al.simulate(problem, CHIP).findings == []


def test_verify_allows_no_finite_value_for_an_overflow():
    x, y = np.full(16, 200, "float16"), np.zeros(16, "float16")
    assert not al.verify(al.Elementwise("exp", 16), "910B2", inputs={"x": x}, outputs={"y": y}).passed
    assert al.verify(al.Elementwise("exp", 16), "910B2", inputs={"x": x}).passed


@pytest.mark.parametrize("op", ["copy", "relu"])
def test_verify_is_tight_for_an_exact_operator(op):
    x, problem = np.linspace(10, 20, 64, dtype="float32"), al.Elementwise(op, 64, "float32")
    assert not al.verify(problem, "910B2", inputs={"x": x}, outputs={"y": x + 4 * np.spacing(x)}).passed


@pytest.mark.parametrize(("dtype", "x"), [("int8", np.full(32, 200, "uint8")), ("uint8", np.full(32, -1, "int8"))])
def test_an_input_that_would_wrap_is_refused(dtype, x):
    with pytest.raises(al.ArgumentError, match="change its values"):
        al.run(al.Elementwise("cast", 32, dtype, "float16"), "910B2", inputs={"x": x})


def test_a_sweep_around_a_negative_count_of_buffers_names_the_rule():
    gelu = al.Elementwise("gelu", 100000)
    result = al.sweep(gelu, "910B2", al.vendor_tiling(gelu, "910B2").replace(buffers=-1), "hold")
    assert not result.legal.any()


@pytest.mark.parametrize(("dtype", "large"), [("float16", 2.0**15), ("bfloat16", 2.0**127), ("float32", 2.0**127)])
def test_a_partial_sum_may_overflow(dtype, large):
    problem = al.Elementwise("addn", 4, dtype, num_inputs=3)
    columns = [[large, large, -large], [-large, -large, large], [large, large, -np.inf], [large, -large, large]]
    inputs = dict(zip(problem.inputs, np.array(columns).T, strict=True))

    def passes(y):
        return al.verify(problem, CHIP, inputs=inputs, outputs={"y": np.array(y)}).passed

    np.testing.assert_array_equal(al.run(problem, CHIP, inputs=inputs).y, [np.inf, -np.inf, np.nan, large])
    assert al.verify(problem, CHIP, inputs=inputs).passed
    assert passes([large, -large, -np.inf, large])  # the exact sums
    assert not passes([-np.inf, -np.inf, np.nan, large])
    assert not passes([0, -np.inf, np.nan, large])
    assert not passes([np.inf, -np.inf, np.nan, np.inf])  # the last sum never overflows


@pytest.mark.parametrize("op", ["muls", "leaky_relu"])
@pytest.mark.parametrize("scalar", [1e5, 1e-7, 1e-9])
def test_a_scalar_may_overflow_or_underflow_in_float16(op, scalar):
    problem, x = al.Elementwise(op, 4, scalar=scalar), np.float16([-0.125, 0, -60000, -np.inf])
    assert al.verify(problem, CHIP, inputs={"x": x}).passed
    assert not al.verify(problem, CHIP, inputs={"x": x}, outputs={"y": np.float16([1, 0, 1, 1])}).passed


def test_an_assert_in_a_callback_is_named_and_stops_no_report():
    def short_only(y, inputs, scratch, count):
        assert count <= 256
        al.runtime.relu(y, inputs[0], count)

    problem = al.Elementwise(short_only, 2**16, expected=lambda x: x.clip(0))
    with pytest.raises(al.ProblemError, match=rf"py:{short_only.__code__.co_firstlineno + 1}: An assert in short_only"):
        al.run(problem, CHIP)
    assert "kernel_exception" in [finding.rule for finding in al.simulate(problem, CHIP).findings]
    assert "not verified" in al.report(problem, CHIP).verdict[2]
