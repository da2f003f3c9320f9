"""How `run` and `verify` take tensors, and what they do about size."""

import tracemalloc

import numpy as np
import pytest
import xarray as xr

import ascend_lab as al
from ascend_lab.analysis.execution import run as run_module

CHIP = al.Chip.load("910B2")
ROOMY = CHIP.replace(gm_bytes=2**50)  # so that only this computer is too small
CONV = al.CausalConv1d([20, 50], 64, bias=True, has_initial_state=True)
LAYER = al.Conv3d((2, 5, 4, 9, 7), 20, 3, padding=1)
BOTH = pytest.mark.parametrize("problem", [CONV, LAYER], ids=["causal", "conv3d"])


@BOTH
def test_inputs_may_be_labelled_in_any_order_plain_or_wider(problem):
    inputs = al.example_inputs(problem)
    before, expected = inputs.astype(float), al.run(problem, CHIP)
    reversed_dims = {name: tensor.T for name, tensor in inputs.items()}
    plain = {name: np.asfortranarray(tensor.values) for name, tensor in inputs.items()}
    for given in (inputs, reversed_dims, plain, inputs.astype(float)):
        xr.testing.assert_identical(al.run(problem, CHIP, inputs=given).astype(float), expected.astype(float))
    xr.testing.assert_identical(inputs.astype(float), before)
    assert (expected.y.dtype.name, expected.y.device_dtype) == (
        problem.dtype.replace("bfloat16", "float32"),
        problem.dtype,
    )
    assert not np.array_equal(inputs.x, al.example_inputs(problem, seed=1).x)


@pytest.mark.parametrize(
    ("change", "hint"),
    [
        (lambda given: {"x": given["x"]}, "lacks weight and bias and state"),
        (lambda given: given | {"weights": given["weight"]}, "has 'weights'"),
        (lambda given: given | {"weight": given["weight"].values.T}, "Transpose it"),
        (lambda given: given | {"x": given["x"].rename(token="time")}, "it needs"),
        (lambda given: given | {"x": given["x"].astype(float) + 1e-4}, "would change"),
        (lambda given: given | {"bias": np.array(["a"] * 64)}, "holds <U1"),
        (lambda given: given["x"], "must map names"),
    ],
)
def test_wrong_inputs_are_refused(change, hint):
    with pytest.raises(al.ArgumentError, match=hint):
        al.run(CONV, CHIP, inputs=change(dict(al.example_inputs(CONV))))


@BOTH
def test_a_launch_that_is_run_again_takes_the_new_inputs_and_cores(problem):
    first, second = (al.example_inputs(problem, seed) for seed in (1, 2))
    al.run(problem, CHIP, inputs=first)
    assert al.verify(problem, CHIP, inputs=second, outputs=al.run(problem, CHIP, inputs=second)).passed
    assert al.run(problem, CHIP, inputs=second, cores=[0]).y.isnull().any()
    assert al.run(problem, CHIP, inputs=second).y.notnull().all()


def test_a_launch_that_is_run_again_takes_the_new_tiling():
    legal = al.vendor_tiling(LAYER, CHIP)
    al.run(LAYER, CHIP, legal)
    with pytest.raises(al.TilingError):
        al.run(LAYER, CHIP, legal.replace(m_l0=4096, m_al1=4096))


def test_a_callback_that_has_become_faulty_is_refused_when_it_is_run_again():
    def double(y, inputs, scratch, count):
        al.runtime.add(y, inputs[0], scratch[0] if reads_unwritten_scratch else inputs[0], count)

    problem, reads_unwritten_scratch = al.Elementwise(double, 64, "float32", num_inputs=1, scratch_rows=1), False
    assert (al.run(problem, CHIP, inputs={"x": np.ones(64, np.float32)}).y == 2).all()
    reads_unwritten_scratch = True
    with pytest.raises(al.ProblemError, match="cannot be an element-wise callback"):
        al.run(problem, CHIP)


@pytest.mark.parametrize("cores", [[], [48], [-1], 3])
def test_wrong_cores_are_refused(cores):
    with pytest.raises(al.ArgumentError, match="cores"):
        al.run(CONV, CHIP, cores=cores)


@BOTH
def test_outputs_survive_a_file(problem, tmp_path):
    outputs = al.run(problem, CHIP, cores=[1])
    outputs.to_netcdf(tmp_path / "y.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "y.nc"), outputs)


@pytest.mark.parametrize(
    "problem", [al.CausalConv1d([2**30], 8192), al.Conv3d((4096, 256, 10, 480, 720), 128, 3)], ids=["causal", "conv3d"]
)
def test_what_cannot_fit_is_refused_before_anything_is_allocated(problem):
    al.analyze(problem, CHIP)
    al.run(CONV, CHIP)
    tracemalloc.start()
    for verb in (al.run, al.verify):
        with pytest.raises(al.ProblemError, match=r"cores=\[0\]") as refusal:
            verb(problem, ROOMY)
        assert refusal.value.code == "too_large"
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 2**25


def test_one_cores_share_of_terabytes_runs():
    problem = al.CausalConv1d([2**30 + 5], 4096)
    tiling = al.plan(problem, ROOMY, base_dim=4096, token_block_size=2**30)
    assert al.run(problem, ROOMY, tiling, cores=[1]).token.values.tolist() == list(range(2**30, 2**30 + 5))
    assert al.verify(problem, ROOMY, tiling, cores=[1]).errors["y"].checked == 5 * 4096
    assert al.verify(problem, ROOMY, tiling, cores=[1]).passed


@BOTH
def test_a_cropped_share_is_placed_by_its_coordinates(problem, monkeypatch):
    whole = al.run(problem, CHIP).y.astype(float)
    monkeypatch.setattr(run_module, "MAX_PADDED_OUTPUT_BYTES", 0)
    part = al.run(problem, CHIP, cores=[5]).y.astype(float)
    assert 0 < part.count() <= part.size < whole.size
    expected = whole.isel({dim: part[dim].values for dim in part.coords}).values
    np.testing.assert_allclose(part, np.where(part.notnull(), expected, np.nan), atol=2e-3)


@BOTH
@pytest.mark.parametrize("damage", [0.25, np.nan, np.inf])
def test_verify_finds_one_wrong_element_and_its_core(problem, damage):
    position = np.argwhere(np.isfinite(al.run(problem, CHIP, cores=[5]).y.values))[3]
    outputs = al.run(problem, CHIP)
    outputs.y.values[tuple(position)] += damage
    verdict = al.verify(problem, CHIP, outputs=outputs)
    worst = verdict.errors["y"]
    assert not verdict.passed
    assert (worst.failed, worst.core, list(worst.position.values())) == (1, 5, position.tolist())
    assert "FAILED" in repr(verdict)
    assert al.verify(problem, CHIP, outputs=outputs, cores=[4, 6]).passed


def test_a_state_must_be_exact_and_unwritten_rows_may_hold_anything():
    problem = CONV.replace(cache_indices=[-1, 0])
    outputs = al.run(problem, CHIP)
    outputs.y[:20] = 7
    assert al.verify(problem, CHIP, outputs=outputs).passed
    outputs = outputs.astype(problem.dtype)
    outputs.state.values.view(np.uint16)[0, 2, 9] ^= 1
    worst = al.verify(problem, CHIP, outputs=outputs).errors["state"]
    assert (worst.failed, worst.position, worst.core) == (1, {"slot": 0, "history": 2, "channel": 9}, 34)


def test_a_tiling_without_a_meaning_is_refused_even_when_not_strict():
    with pytest.raises(al.TilingError, match="undefined") as refusal:
        al.run(CONV, CHIP, al.vendor_tiling(CONV, CHIP).replace(base_dim=0), strict=False)
    assert [finding.rule for finding in refusal.value.findings] == ["base_dim_align"]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("kind", ["causal", "add", "mul", "exp", "relu", "sigmoid"])
def test_nan_infinities_subnormals_and_overflow_propagate_as_in_the_reference(kind, dtype):
    problem = al.CausalConv1d([40, 24], 32, dtype=dtype) if kind == "causal" else al.Elementwise(kind, 2048, dtype)
    inputs, rng = (
        {name: each.values.astype(dtype) for name, each in al.example_inputs(problem).items()},
        np.random.default_rng(0),
    )
    for name, array in inputs.items():
        if name != "weight":
            array.flat[rng.choice(array.size, 48)] = [np.nan, np.inf, -np.inf, 6e4, -6e4, 2e-7] * 8
    assert np.isnan(al.run(problem, "910B2", inputs=inputs).y.values.astype(float)).any()
    assert al.verify(problem, "910B2", inputs=inputs).passed


def test_a_containers_memory_limit_refuses_runs_and_sweeps(monkeypatch):
    monkeypatch.setattr("ascend_lab.analysis.memory._container_bytes", lambda: 2**26)
    problem = al.CausalConv1d([8192], 4096)
    with pytest.raises(al.ProblemError, match="This run would take"):
        al.run(problem, "910B2")
    with pytest.raises(al.ProblemError, match="This sweep would take"):
        al.sweep(problem, "910B2", base_dim=range(1000), token_block_size=range(1000))


def test_a_batch_with_an_error_never_passes():
    shared = CONV.replace(cache_indices=[1, 1])
    verdict = al.verify(shared, CHIP, outputs=al.run(shared, CHIP, strict=False))
    assert (verdict.values_agree, verdict.passed, bool(verdict)) == (True, False, False)
    assert repr(verdict).startswith("FAILED: the launch has an error.")


@pytest.mark.parametrize("slots", [[7, 8], [-1, -1]], ids=["out of range", "padding"])
def test_outputs_of_which_nothing_is_compared_do_not_pass(slots):
    skipped = CONV.replace(cache_indices=slots, num_cache_lines=2)
    verdict = al.verify(skipped, CHIP, outputs={"y": np.zeros((70, 64), "float32")})
    assert (verdict.errors["y"].checked, verdict.values_agree, verdict.passed) == (0, False, False)
    assert "y: no element was compared" in repr(verdict)
    assert al.plots.errors(verdict).get_title("left").endswith("nothing was compared")


def test_a_number_is_wrong_where_a_nan_input_must_give_nan():
    inputs = al.example_inputs(CONV)
    inputs.x[30, 5] = np.nan  # four taps read it
    verdict = al.verify(CONV, CHIP, inputs=inputs, outputs={"y": al.run(CONV, CHIP, inputs=inputs).y.fillna(0)})
    assert (verdict.errors["y"].failed, verdict.errors["y"].position) == (4, {"token": 30, "channel": 5})
