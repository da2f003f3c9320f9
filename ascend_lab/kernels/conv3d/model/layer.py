"""A conv3d problem on a chip as flat whole numbers: the GEMM view that the tiler and the kernel share."""

import math
from typing import NamedTuple, TypeVar

from ascend_lab._util.integers import ceil_div, divisors
from ascend_lab._util.jit import Array, jitable
from ascend_lab.errors import ProblemError
from ascend_lab.hardware import Chip
from ascend_lab.kernels.conv3d.model.constants import BLOCK_BYTES, FRACTAL_SIDE
from ascend_lab.kernels.conv3d.model.mode import normal_mode, pointwise_mode
from ascend_lab.kernels.conv3d.problem import ELEMENT_BYTES, Conv3d

Pixel = TypeVar("Pixel", int, Array)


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
    element_bytes: int
    bias_element_bytes: int
    has_bias: int
    fractal_cycles: int  # of one fractal product
    cores: int
    l1_bytes: int
    input_l0_bytes: int  # L0A, or L0B if the product is transposed
    weight_l0_bytes: int
    l0c_bytes: int
    bt_bytes: int
    # The rest are the fields of `Mode`, which explains them.
    packed: int
    stored_channel_block: int
    stored_k: int
    transposed: int
    has_bias_table: int
    bias_slot_bytes: int
    can_bypass: int
    k_unit: int
    least_chunk: int
    chunks_follow_taps: int
    max_k_al1: int


def fused_groups(groups: int, cin_each: int, cout_each: int, c0: int) -> int:
    """How many real groups make one block-diagonal convolution whose channels fill whole fractals."""
    return min(groups, math.lcm(c0 // math.gcd(cin_each, c0), FRACTAL_SIDE // math.gcd(cout_each, FRACTAL_SIDE)))


def layer_of(problem: Conv3d, chip: Chip) -> Layer:
    element_bytes, cin, cout = ELEMENT_BYTES[problem.dtype], problem.input_shape[1], problem.out_channels
    c0, (kd, kh, kw) = BLOCK_BYTES // element_bytes, problem.kernel_size
    fused = fused_groups(problem.groups, cin // problem.groups, cout // problem.groups, c0)
    cin_opt, cout_opt = fused * cin // problem.groups, fused * cout // problem.groups
    c1 = ceil_div(cin_opt, c0)
    slab, bias_element_bytes = c0 * kh * kw, 2 if problem.bias_dtype == "float16" else 4
    k = kd * c1 * slab
    mode = pointwise_mode(c0, cin, k) if problem.pointwise else normal_mode(c0, slab, k, bias_element_bytes)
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
        slab=slab,
        k=k,
        element_bytes=element_bytes,
        bias_element_bytes=bias_element_bytes,
        has_bias=problem.bias,
        # The cube runs float32 at half its rate, unless the operands are rounded to HF32.
        fractal_cycles=2 if problem.dtype == "float32" and not problem.hf32 else 1,
        cores=chip.cube_cores,
        l1_bytes=chip.l1_bytes,
        input_l0_bytes=chip.l0b_bytes if mode.transposed else chip.l0a_bytes,
        weight_l0_bytes=chip.l0a_bytes if mode.transposed else chip.l0b_bytes,
        l0c_bytes=chip.l0c_bytes,
        bt_bytes=chip.bt_bytes,
        **mode._asdict(),
    )


def require_m_mode(layer: Layer) -> None:
    """M-mode keeps whole input rows in L1; the operator has another kernel for rows too wide for that."""
    least_bias_bytes = FRACTAL_SIDE * layer.bias_element_bytes if layer.has_bias else 0
    room = layer.l1_bytes - least_bias_bytes
    rows = reserved_rows(layer, FRACTAL_SIDE)
    if BLOCK_BYTES * rows * layer.wi <= room:
        return
    cause = (
        f"The smallest tile needs {rows} input rows of width {layer.wi} in L1, {BLOCK_BYTES * rows * layer.wi} B of "
        f"{room} B; a width of {max(room, 0) // (BLOCK_BYTES * rows)} would fit."
    )
    # HW-mode needs only the input under one fractal of pixels. It takes packed tensors and no groups.
    window = min(layer.hi, layer.span_h) * min(layer.wi, (FRACTAL_SIDE - 1) * layer.stride_w + layer.span_w)
    if not layer.packed or layer.grouped or BLOCK_BYTES * window > room:
        raise ProblemError(f"The operator refuses this problem. {cause}", "reject")
    raise ProblemError(
        f"The operator runs this problem in HW-mode, which ascend_lab does not model. {cause}", "hw_mode"
    )


@jitable
def reserved_rows(layer: Layer, pixels: int) -> int:
    """Input rows set aside for so many output pixels, wherever in a row they start."""
    return min(layer.hi, (pixels // layer.wo + 1) * layer.stride_h + layer.span_h)


def row_window(layer: Layer, start: Pixel, stop: Pixel) -> tuple[Pixel, Pixel]:
    """Start and stop of the input rows under output pixels `start` to `stop`. Rows outside 0 to Hi are padding."""
    top = start // layer.wo * layer.stride_h - layer.pad_up
    bottom = (stop - 1) // layer.wo * layer.stride_h - layer.pad_up + layer.span_h
    return top, bottom


@jitable
def is_chunk_size(layer: Layer, k: int) -> bool:
    """Whether `k_al1` or `k_bl1` may be this: a whole share of one depth tap, or several whole taps."""
    if not layer.chunks_follow_taps:
        return 0 < k <= max(layer.k_unit, layer.k) and k % layer.k_unit == 0
    tap = layer.c1 * layer.slab
    return 0 < k <= layer.k and (k % tap == 0 if k >= tap else k % layer.slab == 0 and tap % k == 0)


def chunk_sizes(layer: Layer, for_input: bool = False) -> list[int]:
    """Every value of which `is_chunk_size` holds, ascending. The input's stop at `max_k_al1`."""
    tap = layer.c1 * layer.slab
    if not layer.chunks_follow_taps:
        return list(range(layer.k_unit, max(layer.k_unit, layer.k) + 1, layer.k_unit))
    sizes = [*(layer.slab * blocks for blocks in divisors(layer.c1)), *range(2 * tap, layer.k + 1, tap)]
    return [size for size in sizes if not for_input or size <= layer.max_k_al1]
