import random

import draws
import numpy as np
import pytest

import ascend_lab as al
from ascend_lab import layouts


@pytest.mark.parametrize(("dtype", "c0"), [("float16", 16), ("float32", 8), ("int8", 32)])
def test_a_channel_sits_at_its_block_and_lane(dtype, c0):
    x = np.random.default_rng(0).integers(1, 100, (2, 37, 3, 4, 5)).astype(dtype)
    packed = layouts.pack_ndc1hwc0(x)
    assert packed.shape == (2, 3, draws.ceil_div(37, c0), 4, 5, c0)
    assert packed.isel(batch=1, depth=2, c1=35 // c0, height=3, width=1, c0=35 % c0) == x[1, 35, 2, 3, 1]
    assert np.count_nonzero(packed) == x.size
    assert np.array_equal(layouts.unpack_ndc1hwc0(packed.T, 37), x)


@pytest.mark.parametrize("seed", range(25))
def test_the_packed_operands_multiply_to_the_convolution(seed):
    rng = random.Random(seed)
    drawn = draws.conv3d_problem(rng)
    problem = drawn.replace(
        layout="NDC1HWC0",
        input_shape=(1, drawn.input_shape[1], *drawn.kernel_size),
        padding=0,
        dilation=1,
        bias=False,
        hf32=False,
    )
    inputs, record = al.example_inputs(problem), al.to_record(problem, "910B2")
    packed = layouts.pack_fractal_z_3d(inputs.weight, problem.groups)
    assert np.array_equal(layouts.unpack_fractal_z_3d(packed, problem.weight_shape, problem.groups), inputs.weight)

    groups, c1 = record["groupOpt"], record["cin1"]
    x = layouts.pack_ndc1hwc0(inputs.x).values[0].astype(float)
    x = np.pad(x, [(0, 0), (0, groups * c1 - x.shape[1]), (0, 0), (0, 0), (0, 0)])
    a = np.stack([x[:, group * c1 : (group + 1) * c1].reshape(-1, record["cin0"]) for group in range(groups)])
    b = packed.values.astype(float).reshape(groups, a.shape[1], -1, record["cin0"])
    y = np.einsum("gkc,gknc->gn", a, b)[:, : record["coutOpt"]].ravel()[: problem.out_channels]
    assert al.verify(problem, "910B2", outputs={"y": y.reshape(problem.output_shape)}).passed


def test_shapes_that_do_not_belong_together_are_refused():
    weight = np.ones((8, 4, 1, 1, 1), np.float16)
    with pytest.raises(al.ArgumentError, match="groups=3"):
        layouts.pack_fractal_z_3d(weight, groups=3)
    with pytest.raises(al.ArgumentError, match="pack to"):
        layouts.unpack_fractal_z_3d(layouts.pack_fractal_z_3d(weight), (8, 4, 3, 1, 1))
    with pytest.raises(al.ArgumentError, match="1 to 16"):
        layouts.unpack_ndc1hwc0(layouts.pack_ndc1hwc0(weight), channels=17)
