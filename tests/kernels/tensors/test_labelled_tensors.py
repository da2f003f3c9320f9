"""Labelled tensors work with xarray, and keep the chip's bits one step away."""

import ml_dtypes
import numpy as np
import pytest
import xarray as xr

import ascend_lab as al
from ascend_lab.kernels.tensors.spec import as_array, labelled_tensor

CHIP = al.Chip.load("910B2")
DTYPES = pytest.mark.parametrize("dtype", ["bfloat16", "float16"])


def from_run(problem, _):
    return al.run(problem, CHIP).y


def from_simulate(problem, _):
    return al.simulate(problem, CHIP, inputs=al.example_inputs(problem)).outputs.y


def from_examples(problem, _):
    return al.example_inputs(problem).x


def from_a_file(problem, folder):
    np.linspace(-2, 2, 8 * 32).astype(problem.outputs["y"].numpy_dtype).tofile(folder / "y.bin")
    return al.read_output(problem, folder / "y.bin").y


@pytest.mark.parametrize("make", [from_run, from_simulate, from_examples, from_a_file])
def test_float16_stays_float16(make, tmp_path):
    tensor = make(al.CausalConv1d([3, 5], 32, dtype="float16"), tmp_path)
    assert (tensor.dtype, tensor.device_dtype, tensor.max()) == (np.float16, "float16", tensor.values.max())
    tensor.to_netcdf(tmp_path / "tensor.nc")
    assert xr.load_dataarray(tmp_path / "tensor.nc").equals(tensor)


@pytest.mark.parametrize("make", [from_run, from_simulate, from_examples, from_a_file])
def test_everyday_methods_plots_and_files(make, tmp_path):
    problem = al.CausalConv1d([3, 5], 32, dtype=(dtype := "bfloat16"))
    tensor = make(problem, tmp_path)
    stored = tensor.astype(tensor.device_dtype).values
    plain = stored.astype(float)
    assert stored.dtype.name == dtype
    assert np.array_equal(tensor, plain)
    assert (tensor.max(), tensor.min(), tensor.median()) == (plain.max(), plain.min(), np.median(plain))
    assert [tensor.mean().item(), tensor.std().item()] == pytest.approx([plain.mean(), plain.std()], abs=1e-6)
    assert tensor.argmax("channel").values.tolist() == plain.argmax(axis=1).tolist()
    assert not tensor.isnull().any()
    assert tensor.where(tensor > 0).count() == (plain > 0).sum()
    assert tensor.identical(make(problem, tmp_path))
    assert tensor.to_dataframe().describe().loc["max"].item() == plain.max()
    assert np.array_equal(tensor.plot().get_array(), plain)
    assert tensor.plot.hist()[0].sum() == plain.size
    tensor.to_netcdf(tmp_path / "tensor.nc")
    xr.testing.assert_identical(xr.load_dataarray(tmp_path / "tensor.nc"), tensor)


@DTYPES
def test_sums_and_means_do_not_overflow(dtype):
    y = al.run(al.Fill(2**21, dtype, value=0.5), CHIP).y
    assert (y.sum(), y.mean(), abs(y[1:]).mean(), y.where(y > 0).sum()) == (2**20, 0.5, 0.5, 2**20)
    x = al.layouts.pack_ndc1hwc0(al.example_inputs(al.Conv3d((1, 32, 8, 64, 64), 16, 1, dtype=dtype)).x)
    assert x.std().item() == pytest.approx(x.values.astype(float).std(), rel=1e-3)


def test_runs_with_unwritten_rows_are_equal():
    problem = al.CausalConv1d([3, 5], 32, cache_indices=[-1, 0])
    outputs = al.run(problem, CHIP)
    assert outputs.equals(al.run(problem, CHIP))
    assert outputs.y.isnull().sum() == 3 * 32


@DTYPES
def test_every_bit_pattern_goes_out_and_comes_back(dtype):
    bits = np.tile(np.arange(2**16, dtype=np.uint16), 17)[:-1]  # enough for two threads, in unequal pieces
    stored = bits.view(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)
    tensor = labelled_tensor(stored, ("element",))
    with np.errstate(invalid="ignore"):
        numbers = ~np.isnan(stored)
        np.testing.assert_array_equal(tensor, stored.astype(np.float32))
        for back in (as_array("x", tensor), tensor.astype(dtype).values):
            assert np.array_equal(back.view(np.uint16)[numbers], bits[numbers])
            assert np.isnan(back[~numbers]).all()


@DTYPES
def test_tensors_go_back_in_as_they_are_or_from_a_file(dtype, tmp_path):
    problem = al.CausalConv1d([3, 5], 32, dtype=dtype, has_initial_state=True)
    inputs = al.example_inputs(problem)
    outputs = al.run(problem, CHIP, inputs=inputs)
    inputs.to_netcdf(tmp_path / "inputs.nc")
    for given in (inputs.astype(dtype), inputs.transpose(), xr.load_dataset(tmp_path / "inputs.nc")):
        assert al.run(problem, CHIP, inputs=given).identical(outputs)
    for given in (outputs, outputs.astype(dtype)):
        assert al.verify(problem, CHIP, inputs=inputs, outputs=given).passed
    next_step = inputs.assign(x=outputs.y, state=outputs.state)
    assert al.verify(problem, CHIP, inputs=next_step).passed


@pytest.mark.parametrize(("dtype", "value"), [("bfloat16", 1 + 2**-8), ("float16", 1 + 2**-11), ("float16", 65536)])
def test_an_edit_that_the_chip_cannot_store_is_refused(dtype, value):
    problem = al.Elementwise("copy", 2**20 + 1, dtype)
    inputs = al.example_inputs(problem).astype("float32")
    inputs.x[-1] = value
    with pytest.raises(al.ArgumentError, match=rf"x.astype\('{dtype}'\)"):
        al.run(problem, CHIP, inputs=inputs)


def test_a_users_kernel_takes_the_chips_dtype_from_a_labelled_tensor():
    @al.kernel(space={"block_dim": (1,)}, outputs=lambda x: {"y": x})
    def idle(core, x, y, *, block_dim=1):
        pass

    x = al.example_inputs(al.Elementwise("copy", 64, "bfloat16")).x
    assert idle.problem(x=x).inputs["x"].dtype == "bfloat16"
    assert idle.problem(x=x.values).inputs["x"].dtype == "float32"


@DTYPES
def test_layouts_use_the_chips_blocks_and_give_tensors_that_xarray_can_reduce(dtype):
    inputs = al.example_inputs(al.Conv3d((1, 5, 2, 3, 3), 4, 2, dtype=dtype))
    x, weight = al.layouts.pack_ndc1hwc0(inputs.x), al.layouts.pack_fractal_z_3d(inputs.weight)
    assert (x.sizes["c0"], weight.sizes["c0"], x.device_dtype, weight.device_dtype) == (16, 16, dtype, dtype)
    assert (x.max(), weight.min()) == (inputs.x.values.max(), inputs.weight.values.min())
    assert al.layouts.unpack_ndc1hwc0(x, channels=5).equals(inputs.x)
    assert al.layouts.unpack_fractal_z_3d(weight, inputs.weight.shape).equals(inputs.weight)


@DTYPES
def test_from_tensors_takes_the_chips_dtype_from_labelled_tensors(dtype):
    inputs = al.example_inputs(al.CausalConv1d([3, 5], 32, dtype=dtype))
    problem = al.CausalConv1d.from_tensors(inputs.x, inputs.weight, conv_states=inputs.state, query_start_loc=[0, 3, 8])
    assert problem.dtype == dtype


@pytest.mark.parametrize("narrow", [("x",), ("state",), ("x", "state", "weight")])
def test_the_causal_conv_gives_the_same_bits_however_its_inputs_are_held(narrow):
    problem = al.CausalConv1d([1, 9, 30], 48, bias=True, has_initial_state=[True, False, True])
    held = al.example_inputs(problem)
    mixed = {name: tensor.astype("bfloat16") if name in narrow else tensor for name, tensor in held.items()}
    assert al.run(problem, CHIP, inputs=mixed).equals(al.run(problem, CHIP, inputs=held))
    held.x[-1, -1] = 1 + 2**-8
    with pytest.raises(al.ArgumentError, match="would change its values"):
        al.run(problem, CHIP, inputs=held)
