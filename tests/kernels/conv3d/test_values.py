"""Conv3d's values."""

import itertools
import random

import draws
import numpy as np
import pytest

import ascend_lab as al

CHIP = al.Chip.load("910B2")


def by_definition(problem, x, weight, bias=0):
    """One tap at a time, straight from the formula."""
    x = np.pad(np.asarray(x, float), [(0, 0), (0, 0), *problem.padding])
    x = x.reshape(len(x), problem.groups, -1, *x.shape[2:])
    weight = np.asarray(weight, float).reshape(problem.groups, -1, *problem.weight_shape[1:])
    y = np.zeros(problem.output_shape) + np.reshape(np.asarray(bias, float), (-1, 1, 1, 1))
    for tap in itertools.product(*map(range, problem.kernel_size)):
        steps = zip(tap, problem.dilation, problem.stride, y.shape[2:], strict=True)
        under = x[(..., *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, s, n in steps))]
        y += np.einsum("goc,bgcdhw->bgodhw", weight[(..., *tap)], under).reshape(y.shape)
    return y


@pytest.mark.parametrize("seed", range(80))
def test_run_agrees_with_the_reference_and_each_element_has_one_owner(seed):
    rng = random.Random(seed)
    problem = draws.conv3d_problem(rng)
    tiling = draws.conv3d_tiling(rng, problem, CHIP)
    verdict = al.verify(problem, CHIP, tiling)
    assert verdict.passed, verdict
    assert verdict.errors["y"].checked == np.prod(problem.output_shape)

    whole, inputs = al.run(problem, CHIP, tiling).y.values.astype(float), al.example_inputs(problem)
    tolerance = {"float16": 2e-3, "bfloat16": 2e-2, "float32": 2e-3 if problem.hf32 else 1e-5}[problem.dtype]
    np.testing.assert_allclose(whole, by_definition(problem, **inputs), atol=tolerance, rtol=tolerance)

    parts = np.array([al.run(problem, CHIP, tiling, cores=[core]).y.values for core in range(24)], float)
    assert (np.isfinite(parts).sum(axis=0) == 1).all()
    np.testing.assert_array_equal(np.nansum(parts, axis=0), whole)


def awkward_layer(rng):
    """Rows of every length that is copied in its own way, and padding that may be wider than the kernel."""
    groups, sizes = rng.choice([1, 1, 2, 5]), [rng.randint(1, 7), rng.randint(1, 40), rng.choice([1, 3, 7, 15, 33, 70])]
    kernel, stride, dilation = (
        [rng.choice(values) for _ in sizes] for values in ([1, 2, 3, 5], [1, 1, 2, 3], [1, 2, 4])
    )
    padding = [(before := rng.randint(0, 5), max(rng.randint(0, 5), (k - 1) * d + 1 - size - before))
               for k, d, size in zip(kernel, dilation, sizes, strict=True)]  # fmt: skip
    shape = (rng.randint(1, 3), groups * rng.choice([1, 3, 11]), *sizes)
    return al.Conv3d(shape, groups * rng.choice([1, 3, 9, 55]), kernel, stride, padding, dilation, groups, dtype="fp32")


@pytest.mark.parametrize("seed", range(60))
def test_whole_numbers_come_out_exactly_and_an_infinite_weight_meets_the_padding(seed):
    problem, numbers = awkward_layer(random.Random(seed)), np.random.default_rng(seed)
    inputs = {name: numbers.integers(-4, 5, spec.shape).astype(np.float32) for name, spec in problem.inputs.items()}
    if seed % 3 == 0:
        inputs["weight"].flat[numbers.integers(inputs["weight"].size)] = np.inf
    with np.errstate(invalid="ignore"):
        expected = by_definition(problem, **inputs)
    np.testing.assert_array_equal(al.run(problem, CHIP, inputs=inputs, strict=False).y, expected)


@pytest.mark.parametrize(
    "problem",
    [
        al.Conv3d((1, 80, 3, 50, 70), 24, 3, padding=1, dtype="float32"),
        al.Conv3d((2, 40, 4, 60, 60), 80, 3, stride=(1, 2, 2), padding=1, groups=40),
        al.Conv3d((900, 3, 2, 14, 14), 40, (2, 14, 14), stride=(2, 14, 14), dtype="bfloat16"),
    ],
    ids=["long reduction", "many groups", "patch embedding"],
)
def test_shares_that_span_many_blocks_agree_too(problem):
    assert al.verify(problem, CHIP, al.plan(problem, CHIP, batch_dim=1, do_dim=1, m_dim=1)).passed
    assert al.verify(problem, CHIP, cores=[3, 4]).passed


def test_hf32_rounds_operands_to_even_and_leaves_the_result():
    unit = 2.0**-11
    x = np.array([1 + unit / 2, 1 + 3 * unit / 2, 1 + unit * 0.51], np.float32).reshape(1, 1, 1, 1, 3)
    inputs = {"x": x, "weight": np.full((1, 1, 1, 1, 1), 1 + unit, np.float32)}
    problem = al.Conv3d(x.shape, 1, 1, bias=False, dtype="float32", hf32=True)
    expected = np.array([1, 1 + 2 * unit, 1 + unit]) * (1 + unit)
    assert al.run(problem, CHIP, inputs=inputs).y.values.ravel().tolist() == expected.tolist()
    assert al.verify(problem, CHIP, inputs=inputs).errors["y"].error == 0


@pytest.mark.parametrize("name", ["x", "weight"])
def test_one_float32_value_that_bfloat16_lacks_is_refused(name):
    problem = al.Conv3d((1, 20, 3, 9, 40), 8, 3, padding=1, dtype="bfloat16")
    inputs = al.example_inputs(problem)
    inputs[name].values.flat[-1] = 1.001
    with pytest.raises(al.ArgumentError, match=f"{name} is float32.*would change"):
        al.run(problem, CHIP, inputs=inputs)


def test_the_sum_is_narrowed_once():
    # In float16 each 1 would vanish beside 2048.
    x = np.array([2048] + [1] * 40, np.float16).reshape(1, 41, 1, 1, 1)
    inputs = {"x": x, "weight": np.ones((1, 41, 1, 1, 1), np.float16)}
    assert al.run(al.Conv3d(x.shape, 1, 1, bias=False), CHIP, inputs=inputs).y.item() == 2088


def test_overflow_and_nan_propagate_as_in_the_reference():
    problem = al.Conv3d((1, 4, 3, 6, 6), 4, 3, padding=1)
    inputs = al.example_inputs(problem)
    inputs.x[0, 0, 0, 0, 0], inputs.x[0, 1, 2, 5, 5], inputs.weight[2] = np.nan, np.inf, 60000
    y = al.run(problem, CHIP, inputs=inputs).y
    assert np.isnan(y[0, :, :2, :2, :2]).all()
    assert np.isinf(y[0, 2, :, 2:4]).any()
    assert al.verify(problem, CHIP, inputs=inputs).passed


def test_the_vendors_q3_tiling_is_refused_and_otherwise_computes_the_true_convolution():
    problem = al.Conv3d((1, 68, 4, 8, 8), 408, 1, padding=1, groups=34, dtype="bfloat16")
    with pytest.raises(al.TilingError, match="Q3"):
        al.run(problem, CHIP)
    assert al.verify(problem, CHIP, outputs=al.run(problem, CHIP, strict=False)).values_agree
    assert al.verify(problem, CHIP, al.plan(problem, CHIP)).passed
