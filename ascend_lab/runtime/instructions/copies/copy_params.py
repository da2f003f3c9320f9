"""The parameter structs of copies."""

from typing import NamedTuple

from ascend_lab.runtime.instructions.copies.forms import with_constructors


class DataCopyParams(NamedTuple):
    """In `data_copy`, the length and the gaps between blocks count 32-byte blocks.

    In `data_copy_pad` they count as in `DataCopyExtParams`, but hold only 16 bits.
    """

    block_count: int = 1
    block_len: int = 0
    src_stride: int = 0
    dst_stride: int = 0


class DataCopyExtParams(NamedTuple):
    """`block_len` is bytes. A gap is bytes in global memory, and 32-byte blocks on the chip. `rsv` is not used."""

    block_count: int = 1
    block_len: int = 0
    src_stride: int = 0
    dst_stride: int = 0
    rsv: int = 0


class DataCopyPadExtParams(NamedTuple):
    """The paddings count elements."""

    is_pad: bool = False
    left_padding: int = 0
    right_padding: int = 0
    padding_value: float = 0


class DataCopyPadParams(NamedTuple):
    """Goes with `DataCopyParams`. The paddings count elements, and `padding_value` is an element's bits."""

    is_pad: bool = False
    left_padding: int = 0
    right_padding: int = 0
    padding_value: int = 0


@with_constructors(
    4, "nd_num n_value d_value src_nd_matrix_stride src_d_value dst_nz_c0_stride dst_nz_n_stride dst_nz_matrix_stride"
)
class Nd2NzParams(NamedTuple):
    """`nd_num` matrices of `n_value` rows and `d_value` columns, whose rows are `src_d_value` elements apart.

    Each lands as 32-byte-wide strips, with the last strip padded with zeros. Strips are `dst_nz_c0_stride` blocks
    apart, and the rows of a strip `dst_nz_n_stride`. The strides between matrices count elements.

    Four values are one matrix. Eight are in AscendC's order: `nd_num`, `n_value`, `d_value`, `src_nd_matrix_stride`,
    `src_d_value`, `dst_nz_c0_stride`, `dst_nz_n_stride`, `dst_nz_matrix_stride`.
    """

    n_value: int
    d_value: int
    src_d_value: int
    dst_nz_c0_stride: int
    nd_num: int = 1
    src_nd_matrix_stride: int = 0
    dst_nz_n_stride: int = 1
    dst_nz_matrix_stride: int = 0
