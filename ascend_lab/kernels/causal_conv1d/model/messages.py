"""Findings for the causal conv: the tiling's broken rules, then the hazards in the batch's metadata."""

from collections.abc import Iterator, Sized

import numpy as np

from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab._util.jit import Array
from ascend_lab.findings import Finding
from ascend_lab.kernels.causal_conv1d.arguments.validation import DENSE, NULL_BLOCK, VARLEN
from ascend_lab.kernels.causal_conv1d.model.rules import Rule, broken_rules, racing_sequence
from ascend_lab.kernels.causal_conv1d.model.slots import shared_slots
from ascend_lab.kernels.causal_conv1d.model.split import NONE, Batch, grid_of
from ascend_lab.kernels.causal_conv1d.problem import CausalConv1d
from ascend_lab.kernels.causal_conv1d.tiling import UB_BYTES_PER_CHANNEL, CausalConv1dTiling
from ascend_lab.kernels.causal_conv1d.vendor.planner import vendor_decode


def tiling_findings(batch: Batch, sequences: Array, tiling: CausalConv1dTiling) -> Iterator[Finding]:
    broken = broken_rules(batch, sequences.view(np.recarray), tiling)
    for rule in Rule:
        if broken >> rule & 1:
            yield Finding("error", rule.name.lower(), _explain(rule, batch, sequences, tiling))
    unused, mode = ("block_dim", "prefill") if batch.prefill else ("token_block_size", "decode")
    if value := getattr(tiling, unused):
        yield Finding("warning", "unused_field", f"{unused}={value} has no effect in {mode}.")


def oversized_tiles(problem: CausalConv1d, tiling: CausalConv1dTiling, cores: int) -> Iterator[Finding]:
    """The values are right all the same. The vendor's decode has only a few widths, so its own choice is left alone."""
    sizes = {}
    if problem.prefill or tiling.base_dim != vendor_decode(problem, cores).base_dim:
        sizes["base_dim"] = (problem.dim, "channels")
    if problem.prefill:
        sizes["token_block_size"] = (problem.num_tokens, "tokens")
    for field, (size, what) in sizes.items():
        if (value := getattr(tiling, field)) > size:
            yield Finding(
                "warning",
                "oversized_tile",
                f"{field}={value} is more than x has, so a tile uses only {size} of its {what}. "
                f"{field}={size} does the same work.",
            )


def _explain(rule: Rule, batch: Batch, sequences: Array, tiling: CausalConv1dTiling) -> str:
    grid = grid_of(batch, tiling)
    match rule:
        case Rule.BASE_DIM_ALIGN | Rule.ROW_CAPACITY_ALIGN:
            name = "base_dim" if rule == Rule.BASE_DIM_ALIGN else "row_capacity"
            value = getattr(tiling, name)
            return (
                f"{name}={value} is not a positive multiple of 16, and copies move whole 32-byte blocks. "
                f"The nearest is {max(16, round_up(value - 8, 16))}; pin it with plan, so that the other fields follow."
            )
        case Rule.TOKEN_BLOCK_SIZE_RANGE:
            return f"token_block_size={tiling.token_block_size}, but prefill needs at least 1."
        case Rule.BLOCK_DIM_RANGE:
            return f"block_dim={tiling.block_dim}, but decode needs at least 1."
        case Rule.ROW_OVERRUN:
            return (
                f"base_dim={tiling.base_dim} overruns the UB rows, which hold row_capacity={tiling.row_capacity} "
                f"channels. Use base_dim={max(tiling.row_capacity // 16, 1) * 16} or less."
            )
        case Rule.UB_OVERFLOW:
            return (
                f"The kernel allocates {UB_BYTES_PER_CHANNEL * tiling.row_capacity} B of UB whatever the tile, and "
                f"the chip has {batch.ub_bytes} B. Only a rebuild with "
                f"row_capacity={batch.ub_bytes // UB_BYTES_PER_CHANNEL // 16 * 16} or less would fit."
            )
        case Rule.TOO_MANY_BLOCKS:
            return (
                f"{grid.channel_tiles} channel tiles × {grid.token_tiles} token tiles need "
                f"{grid.channel_tiles * grid.token_tiles} blocks, but the host launches at most one for each of the "
                f"{batch.cores} cores, so the other tiles are never computed. {_fewer_blocks(batch, tiling)}"
            )
    sequence = racing_sequence(sequences.view(np.recarray), grid.token_block_size)
    return (
        f"With snapshot=False, sequence {sequence} spans token tiles: one core reads its initial state while "
        f"another overwrites it, so its first {batch.history} outputs can be wrong. Use snapshot=True."
    )


def _fewer_blocks(batch: Batch, tiling: CausalConv1dTiling) -> str:
    if token_tiles := batch.cores // ceil_div(batch.dim, tiling.base_dim):
        return f"Use token_block_size={ceil_div(batch.tokens, token_tiles)} or more."
    narrowest = round_up(ceil_div(batch.dim, batch.cores), 16)
    rebuild = ", which needs a rebuild with longer rows" if narrowest > tiling.row_capacity else ""
    return f"Use base_dim={narrowest} or more{rebuild}."


def batch_findings(problem: CausalConv1d, sequences: Array) -> Iterator[Finding]:
    """The operator checks none of this. Errors are where it would silently do other than what was asked."""
    yield from _offsets(problem, sequences)
    yield from _slots(problem, sequences)
    if problem.num_accepted_tokens is not None:
        yield from _speculation(problem, sequences, np.array(problem.num_accepted_tokens))


def _offsets(problem: CausalConv1d, sequences: Array) -> Iterator[Finding]:
    offsets = problem.query_start_loc
    differs = sequences["length"] != problem.seq_lens
    if problem.input_mode != VARLEN:  # the rows of a sequence that is skipped for its slot do not matter
        differs = (differs | (sequences["start"] != offsets[:-1])) & (sequences["slot"] != NONE)
        differs[problem.dummies.start :] = False
    wrong = np.flatnonzero(differs)
    if problem.input_mode != VARLEN and len(wrong):
        if problem.input_mode == DENSE:
            cause, fix = "x has three dimensions", "Pass a 2-D x for ragged sequences."
        else:
            cause = "the batch has as many sequences as rows"
            fix = (
                "Give each request one row. Put dummy sequences last, with pad_slot_id "
                f"({problem.pad_slot_id}) or the null block ({NULL_BLOCK}) as their slot."
            )
        index = wrong[0]
        start, length = sequences[index][["start", "length"]]
        yield Finding(
            "error",
            "offsets_ignored",
            f"The kernel ignores query_start_loc because {cause}: sequence {index} gets rows {start} to "
            f"{start + length}, not {offsets[index]} to {offsets[index + 1]}. {fix}",
        )
    elif len(wrong):
        yield Finding(
            "error",
            "bad_offsets",
            f"query_start_loc gives sequence {wrong[0]} rows {offsets[wrong[0]]} to {offsets[wrong[0] + 1]}, so the "
            f"kernel skips it{_and_others(wrong)}. Offsets must rise, within 0 to {problem.num_tokens}.",
        )
    elif padding := problem.num_tokens - int(sequences["length"].sum()):
        if problem.dummies and offsets[0] == 0:  # the rows left over are theirs
            return
        yield Finding(
            "warning",
            "padded_rows",
            f"query_start_loc covers rows {offsets[0]} to {offsets[-1]}, so {padding} of {problem.num_tokens} rows "
            "belong to no sequence and their y is never written. Unless they are padding, start it at 0 and end it at "
            f"{problem.num_tokens}.",
        )


def _slots(problem: CausalConv1d, sequences: Array) -> Iterator[Finding]:
    if problem.cache_indices is None:
        if problem.num_cache_lines > problem.batch:
            yield Finding(
                "warning",
                "implicit_slots",
                f"There is no cache_indices, so sequence i writes slot i: slots 0 to {problem.batch - 1} of the "
                f"{problem.num_cache_lines}, whoever holds them. Pass each sequence's own slot.",
            )
        return
    slots = np.array(problem.cache_indices)
    if problem.index_format.cache_indices == "int32" and len(wide := np.flatnonzero(sequences["slot"] >= 2**31)):
        yield Finding(
            "error",
            "slot_overflow",
            f"cache_indices gives sequence {wide[0]} slot {slots[wide[0]]}{_and_others(wide)}, past int32. "
            'Store it as int64: index_format=IndexFormat(cache_indices="int64").',
        )
    lost = np.flatnonzero((sequences["slot"] == NONE) & (slots != problem.pad_slot_id) & (sequences["length"] > 0))
    if len(lost):
        yield Finding(
            "error",
            "slot_out_of_range",
            f"cache_indices gives sequence {lost[0]} slot {slots[lost[0]]}, outside 0 to "
            f"{problem.num_cache_lines - 1}, so the kernel skips it{_and_others(lost)}. Give it a slot in that "
            f"range, or the state more lines; to skip it on purpose, give it pad_slot_id ({problem.pad_slot_id}).",
        )
    if shared := shared_slots(problem, sequences):
        first, *others = np.flatnonzero((sequences["live"] == 1) & (slots == shared[0]))
        more = f" {len(shared) - 1} more slots are shared." if len(shared) > 1 else ""
        yield Finding(
            "error",
            "shared_slot",
            f"cache_indices gives sequences {first} and {others[0]}{_and_others(others)} the same slot {shared[0]}, so "
            "their cores race for its state. Give each request its own slot. Give dummy sequences pad_slot_id "
            f"({problem.pad_slot_id}), or no tokens and slot {NULL_BLOCK} if no request holds that.{more}",
        )


def _speculation(problem: CausalConv1d, sequences: Array, accepted: Array) -> Iterator[Finding]:
    live = sequences["live"] == 1
    enough = int(np.maximum(sequences["length"], accepted)[live].max(initial=1)) + 2
    if len(short := np.flatnonzero(live & (sequences["keeps_drafts"] == 0))):
        yield Finding(
            "error",
            "state_too_short",
            f"state_len={problem.state_len} cannot hold the {sequences['length'][short[0]]} draft tokens of sequence "
            f"{short[0]}{_and_others(short)}. The kernel falls back to the plain write-back, so the next step reads "
            f"wrong rows. Use state_len={enough}.",
        )
    if len(clamped := np.flatnonzero(live & ((accepted < 0) | (accepted > problem.state_len - 2)))):
        yield Finding(
            "warning",
            "accepted_clamped",
            f"num_accepted_tokens is {accepted[clamped[0]]} for sequence {clamped[0]}{_and_others(clamped)}, but "
            f"state_len={problem.state_len} allows 1 to {problem.state_len - 2}. The kernel clamps it, and so reads "
            + (f"other rows. Use state_len={enough}." if accepted[clamped[0]] > 0 else "row 0. Give at least 1."),
        )


def _and_others(indices: Sized) -> str:
    return f" (and {len(indices) - 1} more)" if len(indices) > 1 else ""
