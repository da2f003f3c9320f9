"""How pointwise mode differs from the normal mode.

The NCDHW layout selects pointwise mode, which takes only 1×1×1 kernels. It differs in five ways:

1. Tensors are not packed. They have no padded channels, and the load to L1 converts them to fractals. The input is
   loaded as a matrix of channels by pixels, so it needs neither whole rows nor Load3D.
2. The product is transposed, weights times input, so that it lands in NCDHW. The input goes to L0B, the weights to L0A.
3. There is no bias table. A tile starts with one more Mmad, of the bias by a row of ones. The bias is always float32.
4. The weights cannot bypass L1.
5. K is multiplied in units of 16, even for float32, whose channel block is 8.

Each difference is a field of `Mode`, and `Layer` carries those fields. Other code reads the field that concerns it.
The instructions of the two modes are in `program/operands.py` and `program/pointwise_operands.py`.
"""

from typing import NamedTuple

from ascend_lab.kernels.conv3d.model.constants import BLOCK_BYTES, FRACTAL_SIDE, MAX_K_AL1


class Mode(NamedTuple):
    packed: bool  # global memory holds NDC1HWC0 and FRACTAL_Z_3D, and L1 holds whole input rows
    stored_channel_block: int  # global memory pads channels to a multiple of this
    stored_k: int  # K as global memory holds it
    transposed: bool
    has_bias_table: bool
    bias_slot_bytes: int  # what one bias value takes in L1
    can_bypass: bool
    k_unit: int  # what k_l0 must be a multiple of
    least_chunk: int  # the smallest k_al1 or k_bl1
    chunks_follow_taps: bool  # if not, a chunk is any multiple of k_unit
    max_k_al1: int


def normal_mode(c0: int, slab: int, k: int, bias_element_bytes: int) -> Mode:
    return Mode(
        packed=True,
        stored_channel_block=c0,
        stored_k=k,
        transposed=False,
        has_bias_table=True,
        bias_slot_bytes=bias_element_bytes,
        can_bypass=True,
        k_unit=c0,
        least_chunk=slab,
        chunks_follow_taps=True,
        max_k_al1=MAX_K_AL1,
    )


def pointwise_mode(c0: int, cin: int, k: int) -> Mode:
    return Mode(
        packed=False,
        stored_channel_block=1,
        stored_k=cin,
        transposed=True,
        has_bias_table=False,
        bias_slot_bytes=BLOCK_BYTES,  # each value starts a row of a fractal
        can_bypass=False,
        k_unit=FRACTAL_SIDE,
        least_chunk=FRACTAL_SIDE,
        chunks_follow_taps=c0 == FRACTAL_SIDE,
        max_k_al1=max(FRACTAL_SIDE, k),
    )
