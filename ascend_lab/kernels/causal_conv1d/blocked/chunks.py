"""The blocked kernel's pieces as a table of chunks, for the values at native speed and for the work map."""

from ascend_lab._util.jit import Array, ArrayRecord, compiled
from ascend_lab.kernels.causal_conv1d.blocked import split
from ascend_lab.kernels.causal_conv1d.blocked.split import Indices


@compiled
def list_chunks(shape: ArrayRecord, tiling: ArrayRecord, indices: Indices, members: Array, chunks: Array) -> int:
    """Fills `chunks` in block order, and returns how many there are."""
    count, work = 0, split.work_of(shape, indices)
    for block in range(tiling.block_dim):
        first_tile, end_tile, begin, end = split.channel_tiles_of(shape, tiling, block, work)
        for tile in range(first_tile, end_tile):
            place = split.place_of(shape, indices, work, begin - tile * work)
            last = split.place_of(shape, indices, work, end - tile * work)
            while place.sequence < split.sequence_after(last):
                piece = split.piece_at(shape, tiling, indices, place, last, members)
                for member in range(piece.sequences):
                    chunk = chunks[count]
                    chunk.core, chunk.sequence = block, piece.sequence + member
                    chunk.position, chunk.tokens = piece.position, piece.stop - piece.position
                    chunk.channel_start = tile * tiling.base_dim
                    chunk.channel_stop = min(chunk.channel_start + tiling.base_dim, shape.dim)
                    chunk.writes_state = piece.position == 0
                    count += 1
                place = split.place_after(piece)
    return count
