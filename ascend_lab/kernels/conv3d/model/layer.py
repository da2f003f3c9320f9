"""A conv3d problem on a chip as flat whole numbers: the GEMM view that the tiler and the kernel share."""

import math
from typing import NamedTuple

from ascend_lab._util.integers import ceil_div, divisors
from ascend_lab._util.jit import jitable
from ascend_lab.errors import ProblemError
from ascend_lab.hardware import Chip
from ascend_lab.kernels.conv3d.problem import ELEMENT_BYTES, Conv3d

BLOCK_BYTES = 32
MAX_K_AL1 = 65535


class Layer(NamedTuple):
    """There is one GEMM for each batch item, fused group and output depth: M = pixels, N = cout_opt."""

    batch: int
    cin: int
    di: int
    hi: int
    wi: int
    cout: int
    do: int
    ho: int
    wo: int
    kd: int
    kh: int
    kw: int
    stride_d: int
    stride_h: int
    stride_w: int
    dilation_d: int
    dilation_h: int
    dilation_w: int
    span_d: int
    span_h: int
    span_w: int
    pad_head: int
    pad_up: int
    pad_left: int
    pixels: int
    grouped: int
    group_opt: int  # fused groups
    cin_opt: int
    cout_opt: int
    short_cin: int  # channels of a short last group, or 0
    short_cout: int
    c0: int  # channels in a 32-byte block
    c1: int  # channel blocks of one depth tap
    slab: int  # K of one channel block at one depth tap
    k: int
    k_unit: int  # what k_l0 must be a multiple of
    element_bytes: int
    bias_element_bytes: int
    has_bias: int
    pointwise: int
    fractal_cycles: int
    cores: int
    l1_bytes: int
    input_l0_bytes: int  # pointwise mode swaps the two physical L0 operand memories
    weight_l0_bytes: int
    l0c_bytes: int
    bt_bytes: int


def fused_groups(groups: int, cin_each: int, cout_each: int, c0: int) -> int:
    """How many real groups make one block-diagonal convolution whose channels fill whole fractals."""
    return min(groups, math.lcm(c0 // math.gcd(cin_each, c0), 16 // math.gcd(cout_each, 16)))


def layer_of(problem: Conv3d, chip: Chip) -> Layer:
    element_bytes, cin, cout = ELEMENT_BYTES[problem.dtype], problem.input_shape[1], problem.out_channels
    c0, (kd, kh, kw) = BLOCK_BYTES // element_bytes, problem.kernel_size
    fused = fused_groups(problem.groups, cin // problem.groups, cout // problem.groups, c0)
    cin_opt, cout_opt = fused * cin // problem.groups, fused * cout // problem.groups
    c1 = ceil_div(cin_opt, c0)
    operand_memories = (chip.l0b_bytes, chip.l0a_bytes) if problem.pointwise else (chip.l0a_bytes, chip.l0b_bytes)
    shape = (
        *problem.input_shape,
        *problem.output_shape[1:],
        *problem.kernel_size,
        *problem.stride,
        *problem.dilation,
        *problem.spans,
        *(before for before, _ in problem.padding),
    )
    return Layer(
        **dict(zip(Layer._fields, shape, strict=False)),
        pixels=math.prod(problem.output_shape[3:]),
        grouped=problem.groups > 1,
        group_opt=ceil_div(problem.groups, fused),
        cin_opt=cin_opt,
        cout_opt=cout_opt,
        short_cin=cin % cin_opt,
        short_cout=cout % cout_opt,
        c0=c0,
        c1=c1,
        slab=c0 * kh * kw,
        k=kd * c1 * c0 * kh * kw,
        k_unit=16 if problem.pointwise else c0,
        element_bytes=element_bytes,
        bias_element_bytes=2 if problem.bias_dtype == "float16" else 4,
        has_bias=problem.bias,
        pointwise=problem.pointwise,
        fractal_cycles=2 if problem.dtype == "float32" and not problem.hf32 else 1,
        cores=chip.cube_cores,
        l1_bytes=chip.l1_bytes,
        input_l0_bytes=operand_memories[0],
        weight_l0_bytes=operand_memories[1],
        l0c_bytes=chip.l0c_bytes,
        bt_bytes=chip.bt_bytes,
    )


def require_m_mode(layer: Layer) -> None:
    """M-mode keeps whole input rows in L1; the operator has another kernel for rows too wide for that."""
    room = layer.l1_bytes - 16 * layer.bias_element_bytes * layer.has_bias
    rows = reserved_rows(layer, 16)
    if BLOCK_BYTES * rows * layer.wi <= room:
        return
    cause = (
        f"The smallest tile needs {rows} input rows of width {layer.wi} in L1, {BLOCK_BYTES * rows * layer.wi} B of "
        f"{room} B; a width of {max(room, 0) // (BLOCK_BYTES * rows)} would fit."
    )
    window = min(layer.hi, layer.span_h) * min(layer.wi, 15 * layer.stride_w + layer.span_w)
    if layer.pointwise or layer.grouped or BLOCK_BYTES * window > room:
        raise ProblemError(f"The operator refuses this problem. {cause}", "reject")
    raise ProblemError(
        f"The operator runs this problem in HW-mode, which ascend_lab does not model. {cause}", "hw_mode"
    )


@jitable
def reserved_rows(layer: Layer, pixels: int) -> int:
    """Input rows set aside for so many output pixels, wherever in a row they start."""
    return min(layer.hi, (pixels // layer.wo + 1) * layer.stride_h + layer.span_h)


@jitable
def is_chunk_size(layer: Layer, k: int) -> bool:
    """Whether `k_al1` or `k_bl1` may be this: a whole share of one depth tap, or several whole taps."""
    if layer.pointwise and layer.element_bytes == 4:
        return 0 < k <= max(16, layer.k) and k % 16 == 0
    tap = layer.c1 * layer.slab
    return 0 < k <= layer.k and (k % tap == 0 if k >= tap else k % layer.slab == 0 and tap % k == 0)


def chunk_sizes(layer: Layer, for_input: bool = False) -> list[int]:
    """Every value of which `is_chunk_size` holds, ascending. The input's stop at `max_k_al1`."""
    tap = layer.c1 * layer.slab
    if layer.pointwise and layer.element_bytes == 4:
        return list(range(16, max(16, layer.k) + 1, 16))
    sizes = [*(layer.slab * blocks for blocks in divisors(layer.c1)), *range(2 * tap, layer.k + 1, tap)]
    return [size for size in sizes if not for_input or size <= max_k_al1(layer)]


@jitable
def max_k_al1(layer: Layer) -> int:
    return max(16, layer.k) if layer.pointwise else MAX_K_AL1
