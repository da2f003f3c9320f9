"""The conv3d problem, in the terms of `torch.nn.Conv3d`."""

import functools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from ascend_lab._util.arguments import dtype_name, flag, one_of, plain, whole, wholes
from ascend_lab._util.jit import Array
from ascend_lab._util.units import counted
from ascend_lab.errors import ProblemError
from ascend_lab.kernels.base.problem import DEFAULT_KERNEL, KernelChoice
from ascend_lab.kernels.conv3d.reference import reference
from ascend_lab.kernels.conv3d.shape import Conv3dShape
from ascend_lab.kernels.matmul import Matmul
from ascend_lab.kernels.tensors.spec import Region, Source

ELEMENT_BYTES = {"float16": 2, "bfloat16": 2, "float32": 4, "int8": 1}

_reject = functools.partial(ProblemError, code="reject")


@dataclass(frozen=True, init=False, repr=False)
class Conv3d(Conv3dShape):
    """A 3-D convolution. `input_shape` is (N, C, D, H, W), and triples are (D, H, W).

    `padding` may also be three (before, after) pairs. `hf32` rounds float32 operands to 11 mantissa bits, and
    other dtypes ignore it. `layout` is "NDC1HWC0", or "NCDHW" for pointwise mode, which takes only 1×1×1 kernels.
    None means the one that PyTorch picks, and `replace` then picks again. Tensors are always given and returned in
    PyTorch's order, whatever their layout on the chip.
    """

    kind = "conv3d"
    optional_inputs = ("bias",)

    def __init__(
        self,
        input_shape: Iterable[int],
        out_channels: int,
        kernel_size: int | Iterable[int],
        stride: int | Iterable[int] = 1,
        padding: int | str | Iterable[int | Iterable[int]] = 0,
        dilation: int | Iterable[int] = 1,
        groups: int = 1,
        bias: bool = True,
        dtype: Any = "float16",
        hf32: bool = False,
        layout: str | None = None,
        *,
        chosen_kernel: KernelChoice = DEFAULT_KERNEL,
    ) -> None:
        self._assign(
            input_shape=_numbers("input_shape", wholes("input_shape", input_shape, _reject), "N, C, D, H, W"),
            out_channels=whole("out_channels", out_channels, _reject),
            kernel_size=_numbers("kernel_size", kernel_size, "D, H, W"),
            stride=_numbers("stride", stride, "D, H, W"),
            dilation=_numbers("dilation", dilation, "D, H, W"),
            groups=whole("groups", groups, _reject),
            bias=flag("bias", bias, _reject),
            dtype=one_of("dtype", dtype_name(dtype), ELEMENT_BYTES, _reject),
            hf32=flag("hf32", hf32, _reject) and dtype_name(dtype) == "float32",
            chosen_kernel=chosen_kernel,
        )
        self._assign(padding=self._pad_pairs(plain(padding)))
        shorthand: dict[str, str | None] = {"padding": padding} if isinstance(padding, str) else {}
        if layout is None:
            layout, shorthand["layout"] = self.pytorch_layout, None
        self._assign(layout=one_of("layout", layout, ("NDC1HWC0", "NCDHW"), _reject), _shorthand=shorthand)
        self._validate()

    def to_table(self) -> dict[str, Any]:
        return self.arguments() | {"layout": self.layout}

    @classmethod
    def from_table(cls, table: dict[str, Any]) -> Self:
        """In a study, no layout means NDC1HWC0. A layout that is PyTorch's own goes on following `replace`."""
        problem = super().from_table({"layout": "NDC1HWC0"} | table)
        return problem.replace(layout=None) if problem.layout == problem.pytorch_layout else problem

    def as_matmul(self) -> Matmul:
        """The same sums as a `Matmul`, for a layer whose kernel covers its whole input.

        Its `a` is `x.reshape(N, -1)`, and its `b` is `weight.reshape(out_channels, -1).T`.
        """
        if not self.is_matmul:
            raise ProblemError(
                f"This {self.describe()} is no matmul. That needs a float dtype, a kernel as large as the input's "
                f"{_by(self.input_shape[2:])}, and no padding, dilation or groups."
            )
        m, k = self.input_shape[0], math.prod(self.weight_shape[1:])
        return Matmul(m, self.out_channels, k, self.dtype, b_layout="column", hf32=self.hf32, bias=self.bias)

    def phrases(self, in_full: bool) -> list[str]:
        return [words for words, is_telling in self._phrases() if is_telling or in_full]

    def _phrases(self) -> list[tuple[str, bool]]:
        """Each with whether it belongs in a short title."""
        pads = (before if before == after else f"({before}, {after})" for before, after in self.padding)
        return [
            (f"conv3d: {_by(self.input_shape)} to {self.out_channels} channels", True),
            (f"kernel {_by(self.kernel_size)}", True),
            (f"stride {_by(self.stride)}", max(self.stride) > 1),
            (f"padding {_by(pads)}", any(map(any, self.padding))),
            (f"dilation {_by(self.dilation)}", max(self.dilation) > 1),
            (counted(self.groups, "group"), self.groups > 1),
            ("bias" if self.bias else "no bias", False),
            ("HF32" if self.hf32 else self.dtype, True),
            (self.layout, self.pointwise),
        ]

    def reference(self, inputs: Mapping[str, Source], region: Region) -> dict[str, tuple[Array, Array]]:
        return {"y": reference(self, inputs, region)}

    def require_values(self) -> None:
        if self.dtype == "int8":
            raise ProblemError(
                "int8 has tilings and buffers only: the operator's dequantiser is not modelled.",
                "int8_values",
            )

    def _pad_pairs(self, padding: Any) -> tuple[tuple[int, ...], ...]:
        if isinstance(padding, str):
            same = one_of("padding", padding, ("valid", "same"), _reject) == "same"
            if same and self.stride != (1, 1, 1):
                raise _reject("padding='same' needs stride 1, as in PyTorch.")
            return tuple(((span - 1) // 2, span // 2) if same else (0, 0) for span in self.spans)
        sides = list(padding) if isinstance(padding, Iterable) else [padding] * 3
        if len(sides) != 3:
            raise _reject(f"padding needs one number or (before, after) pair for each of D, H, W, not {len(sides)}.")
        return tuple(_numbers("padding", side, "before, after") for side in sides)

    def _validate(self) -> None:
        channels = self.input_shape[1]
        for name in ("input_shape", "out_channels", "kernel_size", "stride", "dilation", "groups"):
            value = getattr(self, name)
            if min(value if isinstance(value, tuple) else [value]) < 1:
                raise _reject(f"{name}={value}, but every size must be at least 1.")
        if min(map(min, self.padding)) < 0:
            raise _reject(f"padding={self.padding}, but no pad may be below 0.")
        if channels % self.groups or self.out_channels % self.groups:
            raise _reject(
                f"groups={self.groups} must divide the {channels} input and {self.out_channels} output channels."
            )
        for axis, size, pads, span in zip("DHW", self.input_shape[2:], self.padding, self.spans, strict=True):
            if size + sum(pads) < span:
                raise _reject(
                    f"Along {axis} the padded input is {size + sum(pads)}, less than the dilated kernel's {span}."
                )
        widest_pads = tuple(map(max, self.padding))
        for name, values, limit in (
            ("stride", self.stride, 63),
            ("dilation", self.dilation, 255),
            ("padding", widest_pads, 255),
            ("kernel_size", self.kernel_size, 511),
        ):
            if max(values[1:]) > limit:
                raise _reject(f"{name} along H and W is {values[1:]}, past the Load3D instruction's limit of {limit}.")
        window_limit = 65535 * ELEMENT_BYTES[self.dtype] // 32
        if math.prod(self.kernel_size[1:]) > window_limit:
            raise _reject(f"kernel_size={self.kernel_size}: Load3D takes at most {window_limit} taps over H and W.")
        if self.pointwise and not self._can_be_pointwise:
            raise _reject(
                "layout='NCDHW' (pointwise mode) needs a float dtype, no padding, and kernel_size, stride, dilation "
                "and groups of 1. Use layout=None, which picks the layout as PyTorch does."
            )
        for name, spec in (self.inputs | self.outputs).items():
            if spec.nbytes > 2**64:
                raise _reject(f"{name} of shape {spec.shape} is past the limit of 2**64 bytes.")


def _by(sizes: Iterable[object]) -> str:
    return "×".join(map(str, sizes))


def _numbers(name: str, values: object, meaning: str) -> tuple[int, ...]:
    """One number for each item of `meaning`; a lone number stands for all."""
    count, values = len(meaning.split()), plain(values)
    numbers = wholes(name, values, _reject) if isinstance(values, Iterable) else (whole(name, values, _reject),) * count
    if len(numbers) != count:
        raise _reject(f"{name} must be ({meaning}), not {numbers}.")
    return numbers
