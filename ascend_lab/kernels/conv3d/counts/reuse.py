"""Which of conv3d's re-reads find their data gone from L2, judged by what the cores touch between two uses."""

from ascend_lab._util.jit import jitable
from ascend_lab.hardware.memory import evicted_share
from ascend_lab.kernels.conv3d.model.layer import BLOCK_BYTES, Layer, reserved_rows
from ascend_lab.kernels.conv3d.model.split import block_count
from ascend_lab.kernels.conv3d.tiling import Conv3dTiling


@jitable
def reloaded_bytes(layer: Layer, tiling: Conv3dTiling, l2_bytes: float, inputs: float, weights: float) -> float:
    """`inputs` and `weights` are all cores' reads of each, in bytes.

    Weights, and a block's input rows, come round again with the next tile. An input slice comes round for its
    next depth tap only after a whole output plane.
    """
    group_weights = float(layer.k) * layer.cout_opt * layer.element_bytes
    row = float(layer.c1) * layer.wi * BLOCK_BYTES
    every_slice = row * layer.hi * layer.di * layer.batch * layer.group_opt
    block = row * reserved_rows(layer, tiling.m_al1) * layer.kd
    next_tile = group_weights * tiling.group_dim + min(block * block_count(tiling) / tiling.n_dim, every_slice)
    plane = row * layer.hi * layer.kd + float(layer.pixels) * layer.cout_opt * layer.element_bytes
    next_plane = next_tile + plane * tiling.batch_dim * tiling.group_dim * tiling.do_dim

    input_rereads = max(inputs - every_slice, 0.0)
    by_depth = min(every_slice * max(float(layer.kd) * layer.do / layer.di - 1, 0.0), input_rereads)
    by_tile = input_rereads - by_depth + max(weights - group_weights * layer.group_opt, 0.0)
    return by_tile * evicted_share(l2_bytes, next_tile) + by_depth * evicted_share(l2_bytes, next_plane)
