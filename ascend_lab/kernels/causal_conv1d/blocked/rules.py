"""When a tiling of the blocked kernel is legal."""

from collections.abc import Iterator
from enum import IntEnum

from ascend_lab._util.integers import clamp, round_up
from ascend_lab._util.jit import ArrayRecord, jitable
from ascend_lab.findings import Finding
from ascend_lab.kernels.causal_conv1d.blocked.host import most_tile_tokens
from ascend_lab.kernels.causal_conv1d.blocked.tiling import (
    MOST_BUFFERS,
    MOST_CHANNELS,
    MOST_TILE_TOKENS,
    BlockedTiling,
    CallShape,
    tile_rows,
    ub_bytes_per_channel,
    weight_copies,
)
from ascend_lab.kernels.causal_conv1d.model.rules import CHANNEL_ALIGN


class Rule(IntEnum):
    """In lower case, a member's name is the rule's public name. Its value is its bit in a mask of broken rules."""

    LEGAL = 0
    BASE_DIM_ALIGN = 1
    BLOCK_DIM_RANGE = 2
    TILE_TOKENS_RANGE = 3
    BUFFERS_RANGE = 4
    UB_OVERFLOW = 5


UNCOUNTABLE = (1 << Rule.UB_OVERFLOW) - 1  # with one of these broken, the kernel's loops are not defined


@jitable
def ub_bytes_of(shape: CallShape, tiling: ArrayRecord) -> float:
    """Absurd sizes are cut down, so that the sum cannot overflow."""
    rows, copies = clamp(tile_rows(tiling), 0, MOST_CHANNELS), clamp(weight_copies(tiling), 0, MOST_CHANNELS)
    return float(max(tiling.base_dim, 0)) * ub_bytes_per_channel(
        shape, rows, copies, clamp(tiling.buffers, 0, MOST_CHANNELS)
    )


@jitable
def broken_rules(shape: CallShape, cores: int, ub_bytes: int, tiling: ArrayRecord) -> int:
    """A mask with a bit for each broken rule."""
    broken = 0
    if tiling.base_dim < CHANNEL_ALIGN or tiling.base_dim % CHANNEL_ALIGN:
        broken |= 1 << Rule.BASE_DIM_ALIGN
    if not 1 <= tiling.block_dim <= cores:
        broken |= 1 << Rule.BLOCK_DIM_RANGE
    if not 1 <= tiling.tile_tokens <= MOST_TILE_TOKENS:
        broken |= 1 << Rule.TILE_TOKENS_RANGE
    if not 1 <= tiling.buffers <= MOST_BUFFERS:
        broken |= 1 << Rule.BUFFERS_RANGE
    if ub_bytes_of(shape, tiling) > ub_bytes:
        broken |= 1 << Rule.UB_OVERFLOW
    return broken


def tiling_findings(shape: CallShape, cores: int, ub_bytes: int, tiling: BlockedTiling) -> Iterator[Finding]:
    broken = broken_rules(shape, cores, ub_bytes, tiling)
    for rule in Rule:
        if broken >> rule & 1 and not (rule == Rule.UB_OVERFLOW and broken & UNCOUNTABLE):
            yield Finding("error", rule.name.lower(), _explain(rule, shape, cores, ub_bytes, tiling))


def _explain(rule: Rule, shape: CallShape, cores: int, ub_bytes: int, tiling: BlockedTiling) -> str:
    match rule:
        case Rule.BASE_DIM_ALIGN:
            return (
                f"base_dim={tiling.base_dim} is not a positive multiple of 16, and copies move whole 32-byte blocks. "
                f"The nearest is {max(16, round_up(tiling.base_dim - 8, 16))}."
            )
        case Rule.BLOCK_DIM_RANGE:
            return f"block_dim={tiling.block_dim} is outside 1 to {cores}. Each block has a vector core of its own."
        case Rule.TILE_TOKENS_RANGE:
            return (
                f"tile_tokens={tiling.tile_tokens} is outside 1 to {MOST_TILE_TOKENS}. "
                "Each token is one repeat of a vector call."
            )
        case Rule.BUFFERS_RANGE:
            return f"buffers={tiling.buffers}, but the kernel takes 1 or {MOST_BUFFERS}."
    if tokens := most_tile_tokens(shape, ub_bytes, tiling.base_dim, tiling.buffers, tiling.zero_stride):
        fix = f"Use tile_tokens={tokens} or less."
    elif channels := ub_bytes // ub_bytes_per_channel(shape, 1, 1, tiling.buffers) // 16 * 16:
        fix = f"Even one token is too much. Use base_dim={channels} or less, with tile_tokens=1."
    else:
        fix = "Even one token of 16 channels is too much."
    return f"The buffers need {ub_bytes_of(shape, tiling):.0f} B of UB, and the chip has {ub_bytes} B. {fix}"
