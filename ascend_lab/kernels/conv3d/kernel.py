"""Conv3d's kernel: its program, and the layer that its parts share."""

import math
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

from ascend_lab._util.integers import round_up
from ascend_lab._util.jit import Array, ArrayRecord, as_record
from ascend_lab.errors import ProblemError
from ascend_lab.findings import Finding
from ascend_lab.hardware.layout_conversions import Conversion
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.conv3d.layouts import unpack_ndc1hwc0
from ascend_lab.kernels.conv3d.model import messages, rules
from ascend_lab.kernels.conv3d.model.constants import FRACTAL_SIDE
from ascend_lab.kernels.conv3d.model.geometry import Conv3dGeometry
from ascend_lab.kernels.conv3d.model.layer import layer_of, require_m_mode
from ascend_lab.kernels.conv3d.model.stored import stored_tensors, stored_values
from ascend_lab.kernels.conv3d.problem import Conv3d
from ascend_lab.kernels.conv3d.program import loop_nest
from ascend_lab.kernels.conv3d.tiling import Conv3dTiling
from ascend_lab.kernels.conv3d.vendor import structs
from ascend_lab.kernels.tensors.spec import TensorSpec, as_array
from ascend_lab.runtime.launch import Program


class Conv3dKernel(Kernel[Conv3d, Conv3dTiling]):
    has_operator_start = True
    tiling_type = Conv3dTiling
    core_kind = "cube"
    fatal_rules = Kernel.fatal_rules - {"bt_overflow"}  # without a bias, the vendor's table is never used

    def prepare(self) -> None:
        self.layer = layer = layer_of(self.problem, self.chip)
        require_m_mode(layer)
        longest_side = max(layer.hi * layer.wi, layer.pixels, layer.k, layer.cout)
        if longest_side >= 2**31 or max(*layer, self.problem.macs) > 2**56:
            raise ProblemError(
                "ascend_lab counts up to 2**56 multiply-adds, and planes, channels and K below 2**31.", "too_large"
            )

    def program(self, tiling: Conv3dTiling, inputs: Mapping[str, Array] | None) -> Program:
        self.problem.require_values()
        return loop_nest.program(self.problem, self.layer, tiling, inputs)

    def plain_output(self, name: str, stored: Array) -> Array:
        return as_array(name, unpack_ndc1hwc0(stored, self.layer.cout)) if self.layer.packed else stored

    def is_defined(self, tiling: Conv3dTiling) -> bool:
        return not rules.broken_rules(self.layer, tiling) & rules.UNCOUNTABLE

    def findings(self, tiling: Conv3dTiling) -> Iterator[Finding]:
        yield from messages.findings(self.layer, tiling, lambda: self.planner.plan(tiling, {}))
        yield from self.problem_findings()

    def problem_findings(self) -> Iterator[Finding]:
        return messages.call_findings(self.problem)

    @property
    def tolerated_rules(self) -> Collection[str]:
        """The harmless reads past the weights and the bias, and the bias table that is reserved but never used."""
        return ("out_of_bounds_read",) if self.problem.bias else ("out_of_bounds_read", "bt_overflow")

    @cached_property
    def layer_record(self) -> ArrayRecord:
        return as_record(self.layer)

    @cached_property
    def distinct_bytes(self) -> tuple[int, int]:
        """Each tensor once, as stored, less the input slices and rows that no output depends on."""
        layer = self.layer
        block = layer.stored_channel_block
        depths = _touched(layer.di, layer.do, layer.kd, layer.stride_d, layer.dilation_d, layer.pad_head)
        rows = _touched(layer.hi, layer.ho, layer.kh, layer.stride_h, layer.dilation_h, layer.pad_up)
        x = layer.batch * round_up(layer.cin, block) * depths * rows * layer.wi
        y = layer.batch * round_up(layer.cout, block) * layer.do * layer.pixels
        bias = layer.cout * layer.bias_element_bytes if layer.has_bias else 0
        return (x + math.prod(self.problem.weight_shape)) * layer.element_bytes + bias, y * layer.element_bytes

    @property
    def stored_tensors(self) -> dict[str, TensorSpec]:
        return stored_tensors(self.problem, self.layer)

    def stored_values(self, inputs: Mapping[str, Array]) -> Mapping[str, Array]:
        return stored_values(self.problem, self.layer, inputs)

    @cached_property
    def geometry(self) -> Conv3dGeometry:
        return Conv3dGeometry(self.problem, self.layer)

    @cached_property
    def conversions(self) -> dict[str, Conversion]:
        """Pointwise mode takes PyTorch's tensors as they are, and PyTorch has no int8 convolution."""
        if not self.layer.packed or self.problem.dtype == "int8":
            return {}
        plain, itemsize = self.problem, self.layer.element_bytes
        x, weight, y = (self.stored_tensors[name].shape for name in ("x", "weight", "y"))
        return {
            "x": Conversion("NCDHW", "NDC1HWC0", plain.input_shape, x, itemsize),
            "weight": Conversion("NCDHW", "FRACTAL_Z_3D", plain.weight_shape, weight, itemsize),
            "y": Conversion("NDC1HWC0", "NCDHW", y, plain.output_shape, itemsize),
        }

    @property
    def peak_work_per_cycle(self) -> float:
        return FRACTAL_SIDE * self.layer.c0 * FRACTAL_SIDE / self.layer.fractal_cycles

    @property
    def tiling_struct_bytes(self) -> int:
        return structs.OPERATOR.size


def _touched(size: int, outputs: int, taps: int, stride: int, dilation: int, pad: int) -> int:
    """How many input positions along one axis lie under some tap of some output."""
    ranges: dict[int, int] = {}  # for each residue modulo the stride, where the positions counted so far end
    touched = 0
    for tap in range(taps):
        first = tap * dilation - pad
        residue = first % stride
        stop = min(first + outputs * stride, size)
        touched += len(range(max(first, ranges.get(residue, residue)), stop, stride))
        ranges[residue] = max(first + outputs * stride, residue)
    return touched
