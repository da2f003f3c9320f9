"""Which of conv3d's re-reads find their data gone from L2, judged by what the cores touch between two uses."""

from ascend_lab._util.jit import jitable
from ascend_lab.hardware.memory import missed_share
from ascend_lab.kernels.conv3d.model.constants import BLOCK_BYTES
from ascend_lab.kernels.conv3d.model.layer import Layer, reserved_rows
from ascend_lab.kernels.conv3d.model.split import block_count
from ascend_lab.kernels.conv3d.tiling import Conv3dTiling


@jitable
def reloaded_bytes(layer: Layer, tiling: Conv3dTiling, l2_bytes: float, inputs: float, weights: float) -> float:
    """`inputs` and `weights` are all cores' reads of each, in bytes.

    Weights, and a block's input rows, come round again with the next tile. An input slice comes round for its
    next depth tap only after a whole output plane.
    """
    group_weight_bytes = float(layer.k) * layer.cout_opt * layer.element_bytes
    row_bytes = float(layer.c1) * layer.wi * BLOCK_BYTES
    whole_input_bytes = row_bytes * layer.hi * layer.di * layer.batch * layer.group_opt

    # From one tile to the next, the cores touch their groups' weights and an input block each.
    block_bytes = row_bytes * reserved_rows(layer, tiling.m_al1) * layer.kd
    all_blocks_bytes = block_bytes * block_count(tiling) / tiling.n_dim  # cores along the channels share theirs
    tile_span_bytes = group_weight_bytes * tiling.group_dim + min(all_blocks_bytes, whole_input_bytes)
    # From one depth to the next, they also touch whole planes of the input and the output.
    plane_bytes = row_bytes * layer.hi * layer.kd + float(layer.pixels) * layer.cout_opt * layer.element_bytes
    plane_span_bytes = tile_span_bytes + plane_bytes * tiling.batch_dim * tiling.group_dim * tiling.do_dim

    input_rereads = max(inputs - whole_input_bytes, 0.0)
    weight_rereads = max(weights - group_weight_bytes * layer.group_opt, 0.0)
    taps_per_slice = float(layer.kd) * layer.do / layer.di
    by_depth = min(whole_input_bytes * max(taps_per_slice - 1, 0.0), input_rereads)
    by_tile = input_rereads - by_depth + weight_rereads
    return by_tile * missed_share(l2_bytes, tile_span_bytes) + by_depth * missed_share(l2_bytes, plane_span_bytes)
