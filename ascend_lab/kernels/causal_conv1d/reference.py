"""The causal conv in plain float64, one sequence at a time. It shares no code with the tiled kernel."""

from collections.abc import Mapping

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.kernels.causal_conv1d.arguments.validation import NULL_BLOCK, VARLEN
from ascend_lab.kernels.causal_conv1d.shape import CausalConv1dShape
from ascend_lab.kernels.tensors.spec import Region, Source, flat_span, region_shape

_FLOAT32_EPSILON = 2.0**-24
_PIECE_ELEMENTS = 2**18  # keeps the float64 temporaries in cache


def reference(
    problem: CausalConv1dShape, inputs: Mapping[str, Source], region: Region
) -> dict[str, tuple[Array, Array]]:
    small = {name: inputs[name][spec.everything] for name, spec in problem.inputs.items() if name != "x"}
    weight, bias = small["weight"].astype(float), small.get("bias", np.zeros(1)).astype(float)
    before, history = small["state"], problem.width - 1
    state = before.astype(float)
    span = flat_span(region[:-1], problem.outputs["y"].shape[:-1])
    first_row, end_row = span.start, span.stop
    y = np.full((end_row - first_row, problem.dim), np.nan)
    allowed = np.full(y.shape, -1.0, np.float32)
    state_allowed, live = np.zeros(state.shape, np.float32), _live_sequences(problem)

    # Dummies race for the null block. Unless a request holds it, neither it nor their y matters.
    requests = [each for each in live if each[0] not in problem.dummies]
    if len(requests) < len(live) and all(slot != NULL_BLOCK for *_, slot in requests):
        live, state_allowed[NULL_BLOCK] = requests, -1

    for sequence, start, length, slot in live:
        if start >= end_row or start + length <= first_row:  # it is outside the region, and so is its state
            continue
        past = np.zeros((history, problem.dim))
        accepted = problem.num_accepted_tokens
        if not problem.prefill or (problem.has_initial_state and problem.has_initial_state[sequence]):
            offset = min(max(accepted[sequence] - 1, 0), problem.state_len - history) if accepted else 0
            past = before[slot, offset : offset + history].astype(float)
        z = _HistoryAndTokens(problem, inputs["x"], past, sequence, start)

        step, end = max(1, _PIECE_ELEMENTS // problem.dim), min(length, end_row - start)
        for first in range(max(0, first_row - start), end, step):
            count = min(step, end - first)
            window = z.rows(first, first + count + history)
            products = [weight[tap] * window[tap : tap + count] for tap in range(problem.width)]
            total, magnitude = sum(products, bias), sum(map(np.abs, products), np.abs(bias))
            rows = slice(start + first - first_row, start + first - first_row + count)
            y[rows] = total / (1 + np.exp(-total)) if problem.activation else total
            # Four additions in float32; where exp overflows float32, SiLU gives 0 for a tiny number.
            allowed[rows] = 8 * _FLOAT32_EPSILON * magnitude + 1e-36

        keeps_drafts = accepted and length + 2 <= problem.state_len
        kept = z.rows(1 if keeps_drafts else length, length + history)
        state[slot, : len(kept)] = kept

    shape = region_shape(region)
    return {"y": (y.reshape(shape), allowed.reshape(shape)), "state": (state, state_allowed)}


def _live_sequences(problem: CausalConv1dShape) -> list[tuple[int, int, int, int]]:
    """Index, first row, length and slot of each sequence that the operator does not skip."""
    equal = range(0, problem.num_tokens + 1, max(1, problem.num_tokens // problem.batch))
    offsets = problem.query_start_loc if problem.input_mode == VARLEN else equal
    live = []
    for sequence in range(problem.batch):
        start, end = offsets[sequence], offsets[sequence + 1]
        slot = problem.cache_indices[sequence] if problem.cache_indices else sequence
        padding = problem.cache_indices and slot == problem.pad_slot_id
        if 0 <= start < end <= problem.num_tokens and 0 <= slot < problem.num_cache_lines and not padding:
            live.append((sequence, start, end - start, slot))
    return live


class _HistoryAndTokens:
    """One sequence's history rows followed by its input rows, read from x only as they are needed."""

    def __init__(self, problem: CausalConv1dShape, x: Source, past: Array, sequence: int, start: int) -> None:
        self.x, self.past, self.dim = x, past, problem.dim
        self.outer = [slice(sequence, sequence + 1)] if problem.batched else []
        self.start = 0 if problem.batched else start

    def rows(self, first: int, end: int) -> Array:
        history = len(self.past)
        tokens = slice(self.start + max(first - history, 0), self.start + end - history)
        from_x = self.x[(*self.outer, tokens, slice(0, self.dim))].reshape(-1, self.dim)
        return np.concatenate([self.past[first:], from_x.astype(float)])
