"""The blocked kernel's pieces as a table of chunks, for the values at native speed and for the work map."""

from ascend_lab._util.jit import Array, ArrayRecord, compiled, compiled_generator
from ascend_lab.kernels.causal_conv1d.blocked import split

pieces_of = compiled_generator(split.pieces_of)


@compiled
def list_chunks(shape: ArrayRecord, tiling: ArrayRecord, indices: split.Indices, members: Array, chunks: Array) -> int:
    """Fills `chunks` in block order, and returns how many there are."""
    count = 0
    for block in range(tiling.block_dim):
        for piece in pieces_of(shape, tiling, indices, block, members):
            for member in range(piece.sequences):
                chunk = chunks[count]
                chunk.core, chunk.sequence, chunk.writes_state = block, piece.sequence + member, piece.position == 0
                chunk.position, chunk.tokens = piece.position, piece.stop - piece.position
                chunk.channel_start, chunk.channel_stop = piece.first_channel, piece.first_channel + piece.channels
                count += 1
    return count
