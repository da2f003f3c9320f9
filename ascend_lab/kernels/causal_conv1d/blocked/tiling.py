"""What the host tells the blocked kernel: the problem's shape, and the tiling with the buffers that it implies."""

from dataclasses import dataclass
from typing import NamedTuple

from ascend_lab._util.jit import ArrayRecord, jitable
from ascend_lab.kernels.base.tiling import Tiling, choice
from ascend_lab.kernels.causal_conv1d.arguments.validation import VARLEN
from ascend_lab.kernels.causal_conv1d.shape import CausalConv1dShape

LANES = 64  # float32 elements in one repeat of a vector call
MOST_TILE_TOKENS = 255  # a vector call has at most so many repeats
MOST_BUFFERS = 2
MOST_CHANNELS = 2**20  # the gap between two rows of a copy must fit 16 bits, in blocks of 32 B


class CallShape(NamedTuple):
    """All that the host can know of a call. It sees no value of any tensor."""

    dim: int
    tokens: int
    sequences: int
    history: int  # rows of state that a token needs: the filter's width less 1
    cache_lines: int
    state_len: int
    pad_slot: int
    prefill: int  # this field and the rest are 0 or 1
    has_bias: int
    has_silu: int
    reads_offsets: int  # query_start_loc
    reads_slots: int  # cache_indices
    has_flags: int  # has_initial_state
    speculative: int  # num_accepted_tokens

    @classmethod
    def of(cls, problem: CausalConv1dShape) -> "CallShape":
        return cls(
            dim=problem.dim,
            tokens=problem.num_tokens,
            sequences=problem.batch,
            history=problem.width - 1,
            cache_lines=problem.num_cache_lines,
            state_len=problem.state_len,
            pad_slot=problem.pad_slot_id,
            prefill=problem.prefill,
            has_bias=problem.bias,
            has_silu=problem.activation is not None,
            reads_offsets=problem.input_mode == VARLEN,
            reads_slots=problem.cache_indices is not None,
            has_flags=problem.has_initial_state is not None,
            speculative=problem.num_accepted_tokens is not None,
        )


@dataclass(frozen=True, kw_only=True)
class BlockedTiling(Tiling):
    """Four sizes, and a switch for each idea of the kernel. Turn a switch off to see what its idea is worth."""

    base_dim: int = choice("baseDim", "cores", "channels in one tile")
    block_dim: int = choice("blockDim", "cores", "blocks that share the work")
    tile_tokens: int = choice("tileTokens", "UB", "the most tokens in one tile")
    buffers: int = choice("bufferNum", "UB", "buffers for a tile's input", default=1)
    many_tokens: bool = choice("", "ideas", "many tokens for each copy and vector call, not one", default=True)
    mul_and_add: bool = choice("", "ideas", "Mul and Add, not MulAddDst", default=True)
    keep_weights: bool = choice("", "ideas", "load the weights once, not for each sequence", default=True)
    overlap: bool = choice("", "ideas", "load the next sequence while the last one is stored", default=True)
    zero_stride: bool = choice("", "ideas", "read one row of weights again, not a copy for each token", default=True)
    skip_snapshot: bool = choice("", "ideas", "one block owns each state, so none is copied aside", default=True)


@jitable
def tile_rows(tiling: ArrayRecord) -> int:
    """The most rows of `y` that one tile gives."""
    return int(tiling.tile_tokens) if tiling.many_tokens else 1


@jitable
def weight_rows(shape: CallShape) -> int:
    """The taps, and after them the bias."""
    return shape.history + 1 + shape.has_bias


@jitable
def weight_copies(tiling: ArrayRecord) -> int:
    return 1 if tiling.zero_stride else tile_rows(tiling)


@jitable
def takes_snapshot(shape: CallShape, tiling: ArrayRecord) -> bool:
    return bool(shape.has_flags and not tiling.skip_snapshot)


class ChannelBytes(NamedTuple):
    """What each buffer needs for one channel, in the order of allocation. The names are those of the buffers."""

    rawWeightBuf: int  # noqa: N815 (as in AscendC)
    weightBuf: int  # noqa: N815
    inBuf: int  # noqa: N815
    wideBuf: int  # noqa: N815
    sumBuf: int  # noqa: N815
    productBuf: int  # noqa: N815
    outBuf: int  # noqa: N815


@jitable
def channel_bytes(shape: CallShape, rows: int, copies: int) -> ChannelBytes:
    """For a tile of so many rows, and so many copies of the weights. Data have 2 bytes, and float32 has 4."""
    weights, input_rows = weight_rows(shape), shape.history + rows
    return ChannelBytes(2 * weights, 4 * weights * copies, 2 * input_rows, 4 * input_rows, 4 * rows, 4 * rows, 2 * rows)


@jitable
def ub_bytes_per_channel(shape: CallShape, rows: int, copies: int, buffers: int) -> int:
    sizes = channel_bytes(shape, rows, copies)
    return sum(sizes) + (buffers - 1) * sizes.inBuf
