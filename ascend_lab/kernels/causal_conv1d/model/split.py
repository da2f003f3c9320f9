"""Which block does which work. Counting, computing and the work map all walk the chunks given here.

A chunk is consecutive tokens of one sequence on one channel tile. A block visits sequences (prefill) or
tasks (decode); a visit yields a chunk if the sequence is live and has rows for the block.
"""

from typing import NamedTuple

import numpy as np

from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array, ArrayRecord, compiled, int_fields, jitable
from ascend_lab.kernels.causal_conv1d.arguments.validation import VARLEN
from ascend_lab.kernels.causal_conv1d.shape import CausalConv1dShape

SEQUENCE = int_fields("start length slot live history_row keeps_drafts flagged")
CHUNK = int_fields("core sequence position tokens channel_start channel_stop writes_state")
NONE = -1  # as a slot: unusable; as a history row: the history is zeros


class Batch(NamedTuple):
    """The problem's scalars, for compiled code."""

    dim: int
    tokens: int
    sequences: int
    history: int  # rows of state that a token needs: the filter's width less 1
    prefill: int  # this field and the next four are 0 or 1
    reads_offsets: int  # query_start_loc
    reads_slots: int  # cache_indices
    has_flags: int  # has_initial_state
    speculative: int  # num_accepted_tokens
    cores: int
    ub_bytes: int

    @classmethod
    def of(cls, problem: CausalConv1dShape, cores: int, ub_bytes: int) -> "Batch":
        return cls(
            dim=problem.dim,
            tokens=problem.num_tokens,
            sequences=problem.batch,
            history=problem.width - 1,
            prefill=problem.prefill,
            reads_offsets=problem.input_mode == VARLEN,
            reads_slots=problem.cache_indices is not None,
            has_flags=problem.has_initial_state is not None,
            speculative=problem.num_accepted_tokens is not None,
            cores=cores,
            ub_bytes=ub_bytes,
        )


def offsets_of(problem: CausalConv1dShape) -> Array:
    """The first row of each sequence, and the end of the last, as the kernel takes them."""
    if problem.input_mode == VARLEN:
        return np.array(problem.query_start_loc, float).clip(-1, 2**31).astype(np.int64)
    return np.arange(problem.batch + 1) * (problem.num_tokens // problem.batch)


def sequence_table(problem: CausalConv1dShape) -> Array:
    """What the kernel makes of each sequence's metadata. Rows that it cannot use have length 0."""
    table = np.zeros(problem.batch, SEQUENCE)
    offsets = offsets_of(problem)
    start, end = offsets[:-1], offsets[1:]
    table["start"] = start
    table["length"] = np.where((start >= 0) & (end >= start) & (end <= problem.num_tokens), end - start, 0)
    table["slot"] = np.arange(problem.batch)
    if problem.cache_indices is not None:
        slots = np.array(problem.cache_indices)
        usable = (slots != problem.pad_slot_id) & (slots >= 0) & (slots < problem.num_cache_lines)
        table["slot"] = np.where(usable, slots, NONE)
    table["live"] = (table["length"] > 0) & (table["slot"] != NONE)
    if problem.prefill:
        table["flagged"] = problem.has_initial_state or False
        table["history_row"] = np.where(table["flagged"], 0, NONE)
    if problem.num_accepted_tokens is not None:
        table["history_row"] = np.clip(problem.num_accepted_tokens, 1, problem.state_len - 2) - 1
        table["keeps_drafts"] = table["length"] + 2 <= problem.state_len
    return table


class TileGrid(NamedTuple):
    base_dim: int
    channel_tiles: int
    token_block_size: int
    token_tiles: int
    blocks: int


@jitable
def grid_of(batch: Batch, tiling: ArrayRecord) -> TileGrid:
    channel_tiles = ceil_div(batch.dim, tiling.base_dim)
    if not batch.prefill:
        return TileGrid(tiling.base_dim, channel_tiles, 0, 0, tiling.block_dim)
    token_tiles = ceil_div(batch.tokens, tiling.token_block_size)
    # The host never launches more blocks than cores, so tiles past that are simply not computed.
    blocks = min(channel_tiles * token_tiles, batch.cores)
    return TileGrid(tiling.base_dim, channel_tiles, min(tiling.token_block_size, batch.tokens), token_tiles, blocks)


@jitable
def working_blocks(batch: Batch, grid: TileGrid) -> int:
    """Blocks with anything to visit. Block b runs on core `b % cores`."""
    return grid.blocks if batch.prefill else min(grid.blocks, batch.sequences * grid.channel_tiles)


@jitable
def visits(batch: Batch, sequences: Array, grid: TileGrid, block: int) -> tuple[int, int, int, int]:
    """Start, stop and step of a block's visits, and the offsets that it reads to find the first."""
    if not batch.prefill:
        tasks = batch.sequences * grid.channel_tiles
        return block, tasks, min(grid.blocks, tasks), 0
    first_row = block // grid.channel_tiles * grid.token_block_size
    end_row = min(first_row + grid.token_block_size, batch.tokens)
    # The kernel bisects for the first sequence that ends after the tile's first row.
    low, high, probes = 0, batch.sequences, 0
    while low < high:
        middle = (low + high) // 2
        if batch.reads_offsets:
            probes += 1
        if sequences[middle].start + sequences[middle].length > first_row:
            high = middle
        else:
            low = middle + 1
    last = low  # and goes on until a sequence reaches the tile's end
    while last < batch.sequences and not (
        sequences[last].length and sequences[last].start + sequences[last].length >= end_row
    ):
        last += 1
    return low, min(last + 1, batch.sequences), 1, probes


@jitable
def visit(batch: Batch, sequences: Array, grid: TileGrid, block: int, index: int) -> tuple[int, int, int, int]:
    """Sequence, channel tile, position within the sequence, and tokens (maybe none) of one visit."""
    if not batch.prefill:
        sequence = index // grid.channel_tiles
        return sequence, index % grid.channel_tiles, 0, sequences[sequence].length
    start = sequences[index].start
    first_row = block // grid.channel_tiles * grid.token_block_size
    begin = max(first_row, start)
    end = min(first_row + grid.token_block_size, start + sequences[index].length)
    return index, block % grid.channel_tiles, begin - start, max(end - begin, 0)


@compiled
def list_chunks(batch: ArrayRecord, sequences: Array, tiling: ArrayRecord, chunks: Array) -> int:
    """Fills `chunks` in block order, and returns how many there are. It needs `most_chunks` entries."""
    grid = grid_of(batch, tiling)
    count = 0
    for block in range(working_blocks(batch, grid)):
        first, stop, step, _ = visits(batch, sequences, grid, block)
        for index in range(first, stop, step):
            sequence, tile, position, tokens = visit(batch, sequences, grid, block, index)
            if tokens and sequences[sequence].live:
                chunk = chunks[count]
                chunk.core = block % batch.cores
                chunk.sequence, chunk.position, chunk.tokens = sequence, position, tokens
                chunk.channel_start = tile * grid.base_dim
                chunk.channel_stop = min(chunk.channel_start + grid.base_dim, batch.dim)
                chunk.writes_state = position + tokens == sequences[sequence].length
                count += 1
    return count


def most_chunks(batch: Batch, grid: TileGrid) -> int:
    if not batch.prefill:
        return batch.sequences * grid.channel_tiles
    return batch.sequences * min(grid.channel_tiles, grid.blocks) + grid.blocks
