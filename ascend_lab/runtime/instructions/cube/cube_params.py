"""The parameter structs of the cube's instructions."""

from enum import IntEnum, StrEnum
from typing import NamedTuple

from ascend_lab.runtime.instructions.copies.forms import with_constructors


@with_constructors(1, "repeat_times init_value", "repeat_times block_num dst_gap init_value")
class InitConstValueParams(NamedTuple):
    """`repeat_times` runs of `block_num` blocks, with `dst_gap` between. A block is 32 B in L1, and 512 B in L0.

    As in AscendC, two values are `repeat_times` and `init_value`.
    """

    repeat_times: int = 0
    block_num: int = 0
    dst_gap: int = 0
    init_value: float = 0


@with_constructors(5, "start_index repeat_times src_stride sid dst_gap if_transpose addr_mode")
class LoadData2DParams(NamedTuple):
    """Whole fractals: `repeat_times` of them, from `start_index`, `src_stride` apart, with `dst_gap` between.

    With `addr_mode=1`, a load from global memory to L1 steps backwards. `sid` is not used. Seven values are in
    AscendC's order, which has `sid` before `dst_gap`.
    """

    start_index: int = 0
    repeat_times: int = 1
    src_stride: int = 1
    dst_gap: int = 0
    if_transpose: bool = False
    sid: int = 0
    addr_mode: int = 0


@with_constructors(6, "m_start_position k_start_position m_step k_step src_stride dst_stride if_transpose sid")
class LoadData2DParamsV2(NamedTuple):
    """A box of an NZ matrix. m counts 16 rows and k 32-byte strips, which are `src_stride` fractals apart.

    With `dst_stride` it is the 950's instruction, whose strips land so many fractals apart. Without, it lands packed as
    `mmad` reads it, on any chip. Eight values are in AscendC's order, which has `dst_stride` before `if_transpose`.
    """

    m_start_position: int
    k_start_position: int
    m_step: int
    k_step: int
    src_stride: int
    if_transpose: bool = False
    dst_stride: int | None = None
    sid: int = 0


_IMAGE_FIELDS = """
    pad_list l1_h l1_w channel_size k_extension m_extension k_start_pt m_start_pt stride_w stride_h filter_w filter_h
    dilation_filter_w dilation_filter_h en_transpose en_small_k pad_value
"""


@with_constructors(13, _IMAGE_FIELDS, f"{_IMAGE_FIELDS} filter_size_w filter_size_h f_matrix_ctrl")
class LoadData3DParamsV2(NamedTuple):
    """im2col of (channel block, `l1_h`, `l1_w`, 32 bytes). `pad_list` is left, right, top, bottom.

    `filter_size_w` and `filter_size_h` add 256 to the filter's sides. `en_small_k` and `f_matrix_ctrl` are not used.
    17 or 20 values are in AscendC's order, which has `channel_size` after `l1_w`.
    """

    pad_list: tuple[int, int, int, int]
    l1_h: int
    l1_w: int
    k_extension: int
    m_extension: int
    k_start_pt: int = 0
    m_start_pt: int = 0
    stride_w: int = 1
    stride_h: int = 1
    filter_w: int = 1
    filter_h: int = 1
    dilation_filter_w: int = 1
    dilation_filter_h: int = 1
    channel_size: int | None = None
    en_transpose: bool = False
    en_small_k: bool = False
    pad_value: float = 0
    filter_size_w: bool = False
    filter_size_h: bool = False
    f_matrix_ctrl: bool = False


class LoadData2dTransposeParams(NamedTuple):
    """`start_index` and `src_stride` count squares. The gaps count fractals.

    `dst_gap` lies between the first fractals of two squares, and `dst_frac_gap` between the two fractals of one.
    `addr_mode` is not used, as in the 910B's header.
    """

    start_index: int = 0
    repeat_times: int = 0
    src_stride: int = 0
    dst_gap: int = 0
    dst_frac_gap: int = 0
    addr_mode: int = 0


@with_constructors(4, "m n k unit_flag cmatrix_source cmatrix_init_val")
class MmadParams(NamedTuple):
    """With `cmatrix_init_val` the product replaces what L0C holds; otherwise it is added.

    With `cmatrix_source` instead, it is added to the start of the bias table. `unit_flag` is 2 on each product of a sum
    and 3 on the last, and then orders them with a `fixpipe` that has it too. `k_direction_align` says that float32
    operands are laid out for k in multiples of 16. Six values are in AscendC's order: m, n, k, `unit_flag`,
    `cmatrix_source`, `cmatrix_init_val`.
    """

    m: int
    n: int
    k: int
    cmatrix_init_val: bool = True
    unit_flag: int = 0
    cmatrix_source: bool = False
    k_direction_align: bool = False
    disable_gemv: bool = False


class HF32Mode(IntEnum):
    DISABLE = 0
    ENABLE = 1


class QuantMode_t(StrEnum):  # noqa: N801 (the vendor's name)
    """How Fixpipe converts. F32 and S32 are float32 and int32, and a leading V means a scale for each column."""

    NoQuant = "NoQuant"
    F322F16 = "F322F16"
    F322BF16 = "F322BF16"
    DEQF16 = "DEQF16"
    VDEQF16 = "VDEQF16"
    QF322B8_PRE = "QF322B8_PRE"
    VQF322B8_PRE = "VQF322B8_PRE"
    REQ8 = "REQ8"
    VREQ8 = "VREQ8"
    QS322BF16_PRE = "QS322BF16_PRE"
    VQS322BF16_PRE = "VQS322BF16_PRE"
    QF322F16_PRE = "QF322F16_PRE"
    VQF322F16_PRE = "VQF322F16_PRE"
    QF322BF16_PRE = "QF322BF16_PRE"
    VQF322BF16_PRE = "VQF322BF16_PRE"
    QF322F32_PRE = "QF322F32_PRE"
    VQF322F32_PRE = "VQF322F32_PRE"


class CO2Layout(StrEnum):
    NZ = "NZ"
    ROW_MAJOR = "ROW_MAJOR"


CFG_NZ, CFG_ROW_MAJOR = CO2Layout.NZ, CO2Layout.ROW_MAJOR


class FixpipeParamsV220(NamedTuple):
    """`src_stride` is the padded rows in L0C. `dst_stride` counts elements between rows, or blocks between NZ strips.

    `deq_scalar` has a float32 scale in its low 32 bits. For an 8-bit result, bits 37 to 45 are an offset, and bit 46
    makes it signed. Rows may come from `nd_num` matrices, `src_nd_stride` KiB and `dst_nd_stride` elements apart.
    """

    n_size: int = 0
    m_size: int = 0
    src_stride: int = 0
    dst_stride: int = 0
    relu_en: bool = False
    quant_pre: str = QuantMode_t.NoQuant
    deq_scalar: int = 0
    nd_num: int = 1
    src_nd_stride: int = 0
    dst_nd_stride: int = 0
    unit_flag: int = 0
    is_channel_split: bool = False


class FixpipeParams(NamedTuple):
    """A short form of `FixpipeParamsV220`, which takes its conversion from the two dtypes.

    `src_stride` is the padded rows in L0C. With `nz2nd` the result goes out as rows `dst_stride` elements apart;
    without, as 32-byte-wide strips `dst_stride` rows apart.
    """

    n_size: int
    m_size: int
    src_stride: int
    dst_stride: int
    nz2nd: bool = True
