"""The fields of a conv3d problem, and the sizes and tensors that follow from them."""

import functools
import math
from dataclasses import dataclass

from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.tensors.spec import TensorSpec

ACTIVATION_DIMS = ("batch", "channel", "depth", "height", "width")
WEIGHT_DIMS = ("out_channel", "in_channel", "kernel_depth", "kernel_height", "kernel_width")
_POINTWISE_POSITIONS = 65536  # from this D·H·W on, aclnnConvolution does not take pointwise mode


@dataclass(frozen=True, init=False, repr=False)
class Conv3dShape(Problem):
    """The base of `Conv3d`, which says what each field means. The modules behind its methods take this class."""

    input_shape: tuple[int, ...]
    out_channels: int
    kernel_size: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[tuple[int, ...], ...]
    dilation: tuple[int, ...]
    groups: int
    bias: bool
    dtype: str
    hf32: bool
    layout: str

    @property
    def pytorch_layout(self) -> str:
        """The layout in which a call from PyTorch reaches the operator."""
        is_small = math.prod(self.input_shape[2:]) < _POINTWISE_POSITIONS
        return "NCDHW" if self._can_be_pointwise and is_small else "NDC1HWC0"

    @property
    def is_matmul(self) -> bool:
        """Whether the kernel covers the whole input, so that PyTorch calls a matmul and not this operator."""
        return self._is_plain and self.kernel_size == self.input_shape[2:]

    @property
    def _is_plain(self) -> bool:
        """Of floats, with no padding, dilation or groups."""
        return self.dtype != "int8" and {*self.dilation, self.groups} == {1} and not any(map(any, self.padding))

    @property
    def _can_be_pointwise(self) -> bool:
        return self._is_plain and {*self.kernel_size, *self.stride} == {1}

    @property
    def pointwise(self) -> bool:
        return self.layout == "NCDHW"

    @property
    def spans(self) -> tuple[int, ...]:
        """The kernel's extents once dilated."""
        return tuple((size - 1) * step + 1 for size, step in zip(self.kernel_size, self.dilation, strict=True))

    @functools.cached_property
    def output_shape(self) -> tuple[int, ...]:
        axes = zip(self.input_shape[2:], self.padding, self.spans, self.stride, strict=True)
        extents = ((size + sum(pads) - span) // stride + 1 for size, pads, span, stride in axes)
        return (self.input_shape[0], self.out_channels, *extents)

    @property
    def weight_shape(self) -> tuple[int, ...]:
        return (self.out_channels, self.input_shape[1] // self.groups, *self.kernel_size)

    @property
    def bias_dtype(self) -> str:
        if self.dtype == "int8":
            return "int32"
        return "float16" if self.dtype == "float16" and not self.pointwise else "float32"

    @property
    def macs(self) -> int:
        """Multiply-adds of the convolution as defined, before any channel or tile padding."""
        return math.prod(self.output_shape) * math.prod(self.weight_shape[1:])

    @functools.cached_property
    def inputs(self) -> dict[str, TensorSpec]:
        scale = 2 / math.sqrt(math.prod(self.weight_shape[1:]))  # keeps y near 1 whatever the fan-in
        bias = {"bias": TensorSpec((self.out_channels,), self.bias_dtype, WEIGHT_DIMS[:1])} if self.bias else {}
        return {
            "x": TensorSpec(self.input_shape, self.dtype, ACTIVATION_DIMS),
            "weight": TensorSpec(self.weight_shape, self.dtype, WEIGHT_DIMS, scale),
            **bias,
        }

    @functools.cached_property
    def outputs(self) -> dict[str, TensorSpec]:
        return {"y": TensorSpec(self.output_shape, "float16" if self.dtype == "int8" else self.dtype, ACTIVATION_DIMS)}
