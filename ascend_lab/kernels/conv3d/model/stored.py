"""Conv3d's tensors as they lie in global memory."""

from collections.abc import Mapping

from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array
from ascend_lab.kernels.conv3d import layouts
from ascend_lab.kernels.conv3d.model.constants import BLOCK_BYTES, FRACTAL_SIDE
from ascend_lab.kernels.conv3d.model.layer import Layer
from ascend_lab.kernels.conv3d.problem import Conv3d
from ascend_lab.kernels.tensors.spec import TensorSpec, as_array


def stored_tensors(problem: Conv3d, layer: Layer) -> dict[str, TensorSpec]:
    """Packing pads the channels to whole blocks, and the weights to whole fractals."""
    specs = problem.inputs | problem.outputs
    if not layer.packed:
        return specs
    weight = (layer.group_opt * layer.k // layer.c0, ceil_div(layer.cout_opt, FRACTAL_SIDE), FRACTAL_SIDE, layer.c0)
    return specs | {"x": _ndc1hwc0(specs["x"]), "weight": TensorSpec(weight, problem.dtype), "y": _ndc1hwc0(specs["y"])}


def stored_values(problem: Conv3d, layer: Layer, inputs: Mapping[str, Array]) -> Mapping[str, Array]:
    if not layer.packed:
        return inputs
    x, weight = layouts.pack_ndc1hwc0(inputs["x"]), layouts.pack_fractal_z_3d(inputs["weight"], problem.groups)
    return {**inputs, "x": as_array("x", x), "weight": as_array("weight", weight)}


def _ndc1hwc0(spec: TensorSpec) -> TensorSpec:
    (batch, channels, depth, height, width), c0 = spec.shape, BLOCK_BYTES // spec.itemsize
    return TensorSpec((batch, depth, ceil_div(channels, c0), height, width, c0), spec.dtype)
