"""How the unpinned fields of a conv3d tiling follow the pinned ones.

The stages go from the cores inwards: split, L0 tile, K chunks, L1 blocks, room in L1, K step. Each keeps
what is still legal. `pinned` is a tiling record whose fields are 1 where the user has set them.
"""

import math

from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab._util.jit import Array, ArrayRecord, compiled, jitable
from ascend_lab.kernels.conv3d.model.buffers import al1_bytes, buffer_count, l1_used_bytes
from ascend_lab.kernels.conv3d.model.constants import ACCUMULATOR_BYTES, FRACTAL_SIDE, MAX_K_L0
from ascend_lab.kernels.conv3d.model.layer import Layer
from ascend_lab.kernels.conv3d.model.rules import in_range, is_block_size
from ascend_lab.kernels.conv3d.model.split import channel_share, pixel_share, straddles_short_group
from ascend_lab.kernels.conv3d.tuning import follow_split


@compiled
def follow(
    layer: ArrayRecord, chunk_sizes: Array, start: ArrayRecord, pinned: ArrayRecord, tilings: Array, costs: Array
) -> None:
    """`start` must be in range, which leaves only a pinned value to put a tiling out of it."""
    asked = given = (0, 0, 0, 0, 0)  # a sweep nests the split outermost, so the last answer usually serves
    start_input_bytes = buffer_count(start.double_al1) * al1_bytes(layer, start)
    for t in tilings:
        if not in_range(t):
            continue
        if follow_split.dims_of(t) != asked:
            asked = follow_split.dims_of(t)
            if asked != follow_split.dims_of(start) or not follow_split.split_is_legal(layer, t):
                follow_split.resplit(layer, t, pinned, False, costs)
            given = follow_split.dims_of(t)
        follow_split.set_dims(t, given)
        keeps_m_dim = pinned.m_dim or follow_split.suits_pixels(layer, t, pinned, t.m_dim)
        keeps_n_dim = pinned.n_dim or follow_split.suits_channels(layer, t, pinned, t.n_dim)
        if not (keeps_m_dim and keeps_n_dim):  # a pinned tile or block does not suit the share
            follow_split.resplit(layer, t, pinned, True, costs)

        _follow_flags(layer, t, pinned)
        _follow_tile(layer, t, pinned)
        _follow_l1(layer, chunk_sizes, start, t, pinned)
        if l1_used_bytes(layer, t) > layer.l1_bytes:
            input_grew = buffer_count(t.double_al1) * al1_bytes(layer, t) > start_input_bytes
            _make_room(layer, chunk_sizes, t, pinned, input_grew)
        if not pinned.k_l0:
            _follow_step(layer, t)


@jitable
def _bypass_is_free(layer: Layer, pinned: ArrayRecord) -> bool:
    """Whether neither the mode nor a pin decides the bypass."""
    return bool(layer.can_bypass) and not (pinned.bl1_bypass or pinned.k_bl1 or pinned.n_bl1)


@jitable
def _follow_flags(layer: Layer, t: ArrayRecord, pinned: ArrayRecord) -> None:
    if not pinned.bl1_bypass:
        if not layer.can_bypass:
            t.bl1_bypass = 0
        elif pinned.k_bl1:  # a size of 0 asks for the bypass
            t.bl1_bypass = t.k_bl1 == 0
        elif pinned.n_bl1:
            t.bl1_bypass = t.n_bl1 == 0
        elif pinned.k_l0 and straddles_short_group(layer, t.k_l0, t.k_al1):
            t.bl1_bypass = 0
    if not pinned.bias_full_load and not layer.has_bias:
        t.bias_full_load = 0


@jitable
def _follow_tile(layer: Layer, t: ArrayRecord, pinned: ArrayRecord) -> None:
    """Gives way in this order: the K step (later), L0C's second buffer, the tile, the operands' second buffers."""
    step_bytes = (t.k_l0 if pinned.k_l0 else layer.k_unit) * layer.element_bytes  # of the shortest step allowed
    pixels, channels = pixel_share(layer, t.m_dim), channel_share(layer, t.n_dim)
    # Each side must fit the core's share, and its operand's memory.
    if not pinned.m_l0:
        room = layer.input_l0_bytes // (step_bytes * buffer_count(t.double_l0a))
        t.m_l0 = _shrunk(min(t.m_l0, round_up(pixels, FRACTAL_SIDE)), room)
    if not pinned.n_l0:
        room = layer.weight_l0_bytes // (step_bytes * buffer_count(t.double_l0b))
        t.n_l0 = _shrunk(min(t.n_l0, round_up(channels, FRACTAL_SIDE)), room)
        if layer.has_bias and layer.has_bias_table:
            t.n_l0 = _shrunk(t.n_l0, layer.bt_bytes // ACCUMULATOR_BYTES)

    # The area must fit L0C. The longer side gives way first, and a pinned block needs a tile that suits it.
    if 2 * ACCUMULATOR_BYTES * t.m_l0 * t.n_l0 > layer.l0c_bytes and not pinned.double_l0c:
        t.double_l0c = 0
    area = layer.l0c_bytes // (ACCUMULATOR_BYTES * buffer_count(t.double_l0c))
    if t.m_l0 * t.n_l0 > area and not pinned.m_l0 and (pinned.n_l0 or t.m_l0 >= t.n_l0):
        t.m_l0 = _shrunk(t.m_l0, area // t.n_l0)
    if pinned.m_al1 and not pinned.m_l0:
        t.m_l0 = follow_split.tile_for_block(t.m_al1, pixels, t.m_l0) or t.m_l0
    if t.m_l0 * t.n_l0 > area and not pinned.n_l0:
        t.n_l0 = _shrunk(t.n_l0, area // t.m_l0)
    if pinned.n_bl1 and t.n_bl1 and not pinned.n_l0:
        t.n_l0 = follow_split.tile_for_block(t.n_bl1, channels, t.n_l0) or t.n_l0
    if t.m_l0 * t.n_l0 > area and not (pinned.m_l0 or pinned.m_al1):  # a pinned block can have widened `n_l0`
        t.m_l0 = _shrunk(t.m_l0, area // t.n_l0)

    # A side that could not shrink costs its operand the second buffer.
    if 2 * t.m_l0 * step_bytes > layer.input_l0_bytes and not pinned.double_l0a:
        t.double_l0a = 0
    if 2 * t.n_l0 * step_bytes > layer.weight_l0_bytes and not pinned.double_l0b:
        t.double_l0b = 0


@jitable
def _shrunk(size: int, limit: int) -> int:
    """Whole fractals up to both, and at least one."""
    return max(min(size, limit) // FRACTAL_SIDE * FRACTAL_SIDE, FRACTAL_SIDE)


@jitable
def _chunk_near(
    layer: Layer, chunk_sizes: Array, t: ArrayRecord, pinned: ArrayRecord, wanted: int, for_input: bool
) -> int:
    """The largest usable chunk size up to `wanted`, or else the smallest above it, or else `wanted`."""
    found = 0
    for size in chunk_sizes:
        if (found and size > wanted) or (for_input and size > layer.max_k_al1):
            break
        if not pinned.k_l0:
            found = size
        elif size % t.k_l0 == 0:
            meets_defect = for_input and t.bl1_bypass and straddles_short_group(layer, t.k_l0, size)
            if not meets_defect:
                found = size
    return found or wanted


@jitable
def _follow_l1(layer: Layer, chunk_sizes: Array, start: ArrayRecord, t: ArrayRecord, pinned: ArrayRecord) -> None:
    if not pinned.k_al1:
        t.k_al1 = _chunk_near(layer, chunk_sizes, t, pinned, t.k_al1, True)
    if not pinned.k_bl1:
        t.k_bl1 = 0 if t.bl1_bypass else _chunk_near(layer, chunk_sizes, t, pinned, t.k_bl1 or t.k_al1, False)
    if not pinned.m_al1:
        before = (start.m_al1, start.m_l0, pixel_share(layer, start.m_dim), start.k_al1 == layer.k)
        t.m_al1 = _block_after(before, t.m_l0, pixel_share(layer, t.m_dim), t.k_al1 == layer.k)
    if not pinned.n_bl1:
        before = (start.n_bl1, start.n_l0, channel_share(layer, start.n_dim), start.k_bl1 == layer.k)
        t.n_bl1 = 0 if t.bl1_bypass else _block_after(before, t.n_l0, channel_share(layer, t.n_dim), t.k_bl1 == layer.k)


@jitable
def _block_after(before: tuple[int, int, int, bool], tile: int, share: int, resident: bool) -> int:
    """With K resident a block keeps its size. Without, every tile reloads it, so it keeps its count of tiles.

    `before` is the start's block, tile and share, and whether its K was resident.
    """
    block, old_tile, old_share, was_resident = before
    if (tile, share, resident) == (old_tile, old_share, was_resident) and is_block_size(block, tile, share):
        return block
    if resident:
        size = share if block >= old_share else max(block // tile, 1) * tile
    else:
        size = tile if was_resident else max(block // old_tile, 1) * tile
    return size if size < share else round_up(share, FRACTAL_SIDE)


@jitable
def _make_room(layer: Layer, chunk_sizes: Array, t: ArrayRecord, pinned: ArrayRecord, input_grew: bool) -> None:
    """Makes one concession after another, the operand that grew first, until L1 holds the buffers."""
    while l1_used_bytes(layer, t) > layer.l1_bytes:
        if _trim(layer, chunk_sizes, t, pinned, input_grew) or _trim(layer, chunk_sizes, t, pinned, not input_grew):
            continue
        if t.bias_full_load and not pinned.bias_full_load:
            t.bias_full_load = 0
        elif t.double_bl1 and not pinned.double_bl1 and not t.bl1_bypass:
            t.double_bl1 = 0
        elif t.double_al1 and not pinned.double_al1:
            t.double_al1 = 0
        elif t.n_l0 > FRACTAL_SIDE and not (
            pinned.n_l0 or pinned.n_bl1 or t.bl1_bypass or _may_bypass(layer, t, pinned)
        ):
            t.n_bl1 = t.n_l0 = round_up(t.n_l0 // 2, FRACTAL_SIDE)
        elif not t.bl1_bypass and _may_bypass(layer, t, pinned):
            t.bl1_bypass, t.k_bl1, t.n_bl1 = 1, 0, 0
        elif t.m_l0 > FRACTAL_SIDE and not (pinned.m_l0 or pinned.m_al1):
            t.m_al1 = t.m_l0 = round_up(t.m_l0 // 2, FRACTAL_SIDE)
        else:
            return


@jitable
def _may_bypass(layer: Layer, t: ArrayRecord, pinned: ArrayRecord) -> bool:
    return _bypass_is_free(layer, pinned) and not (pinned.k_l0 and straddles_short_group(layer, t.k_l0, t.k_al1))


@jitable
def _trim(layer: Layer, chunk_sizes: Array, t: ArrayRecord, pinned: ArrayRecord, the_input: bool) -> bool:
    """Makes one operand's block smaller, or else takes its next smaller chunk. False if it cannot."""
    if the_input:
        if t.m_al1 > t.m_l0 and not pinned.m_al1:
            t.m_al1 = _trimmed(t.m_al1, t.m_l0)
            return True
        smaller = _chunk_near(layer, chunk_sizes, t, pinned, t.k_al1 - 1, True)
        if pinned.k_al1 or smaller >= t.k_al1 - 1:
            return False
        t.k_al1 = smaller
        return True
    if t.n_bl1 > t.n_l0 and not pinned.n_bl1:
        t.n_bl1 = _trimmed(t.n_bl1, t.n_l0)
        return True
    smaller = _chunk_near(layer, chunk_sizes, t, pinned, t.k_bl1 - 1, False)
    if pinned.k_bl1 or smaller >= t.k_bl1 - 1:
        return False
    t.k_bl1 = smaller
    return True


@jitable
def _trimmed(block: int, tile: int) -> int:
    """Less an eighth of its tiles, so that even a huge block comes down to the room in few rounds."""
    return max(ceil_div(block, tile) * 7 // 8, 1) * tile


@jitable
def _follow_step(layer: Layer, t: ArrayRecord) -> None:
    """Keeps `k_l0` if it can, and otherwise takes the longest step that is legal."""
    input_bytes = t.m_l0 * layer.element_bytes * buffer_count(t.double_l0a)  # for each unit of K
    weight_bytes = t.n_l0 * layer.element_bytes * buffer_count(t.double_l0b)
    longest = min(layer.input_l0_bytes // input_bytes, layer.weight_l0_bytes // weight_bytes, t.k_al1, MAX_K_L0)
    if t.k_l0 <= longest and t.k_l0 % layer.k_unit == 0 and _is_step(layer, t, t.k_l0):
        return
    t.k_l0 = max(min(longest, math.gcd(t.k_al1, t.k_bl1)) // layer.k_unit, 1) * layer.k_unit
    while t.k_l0 > layer.k_unit and not _is_step(layer, t, t.k_l0):
        t.k_l0 -= layer.k_unit


@jitable
def _is_step(layer: Layer, t: ArrayRecord, k_l0: int) -> bool:
    divides = t.k_al1 % k_l0 == 0 and t.k_bl1 % k_l0 == 0
    return bool(divides and not (t.bl1_bypass and straddles_short_group(layer, k_l0, t.k_al1)))
