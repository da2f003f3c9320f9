"""Decorated kernels for built-in problems, as a user would write them."""

import ascend_lab as al
from ascend_lab import runtime as rt

NONE, ROUND = rt.RoundMode.CAST_NONE, rt.RoundMode.CAST_RINT


def by_channels(problem, chip):
    """The narrowest strips that the cores take in one round."""
    channels = min(max(-(-problem.dim // chip.vector_cores // 16) * 16, 64), 1024)
    return {"channels": channels, "block_dim": min(-(-problem.dim // channels), chip.vector_cores)}


@al.kernel(
    implements=al.CausalConv1d,
    space={"block_dim": (1, 2, 4, 8), "channels": (64, 128, 256, 1024)},
    host=by_channels,
    supports=lambda problem: (problem.prefill and not problem.batched) or "it does only prefill of a 2-D x",
)
def strips(core, x, weight, bias, state, y, query_start_loc, cache_indices, has_initial_state, problem, *, channels):
    """A causal conv in which a block has all tokens of its channels. So it needs no snapshot and no SyncAll."""
    dim, history = problem.dim, problem.width - 1
    pipe, inbox, outbox, rows = rt.TPipe(core), rt.TQue(rt.VECIN), rt.TQue(rt.VECOUT), rt.TBuf(rt.VECCALC)
    pipe.init_buffer(inbox, 2, 2 * channels)
    pipe.init_buffer(outbox, 2, 2 * channels)
    pipe.init_buffer(rows, 4 * channels * (2 * problem.width + 3))
    total, result, offset, *more = (rows.get("float32")[row * channels :] for row in range(2 * problem.width + 3))
    taps, window = more[: problem.width], more[problem.width :]

    for first in range(core.block_idx * channels, dim, core.block_dim * channels):
        count = min(channels, dim - first)

        def load(into, tensor, row, first=first, count=count):
            rt.data_copy(tile := inbox.alloc_tensor(x.dtype), tensor[row * dim + first], count)
            inbox.enque(tile)
            rt.cast(into, tile := inbox.deque(), NONE, count)
            inbox.free_tensor(tile)

        def store(tensor, row, values, first=first, count=count):
            rt.cast(tile := outbox.alloc_tensor(x.dtype), values, ROUND, count)
            outbox.enque(tile)
            rt.data_copy(tensor[row * dim + first], tile := outbox.deque(), count)
            outbox.free_tensor(tile)

        for tap, into in enumerate(taps):
            load(into, weight, tap)
        if bias is not None:
            load(offset, bias, 0)
        for sequence in range(problem.batch):
            start, end = (int(query_start_loc.get_value(sequence + step)) for step in (0, 1))
            slot = sequence if cache_indices is None else int(cache_indices.get_value(sequence))
            if start == end or slot == problem.pad_slot_id:
                continue
            goes_on = has_initial_state is not None and has_initial_state.get_value(sequence)
            for row, into in enumerate(window[1:]):
                load(into, state, slot * problem.state_len + row) if goes_on else rt.duplicate(into, 0, count)
            for token in range(start, end):
                window = [*window[1:], window[0]]
                load(window[history], x, token)
                rt.mul(total, window[0], taps[0], count)
                for row, tap in zip(window[1:], taps[1:], strict=True):
                    rt.mul_add_dst(total, row, tap, count)
                if bias is not None:
                    rt.add(total, total, offset, count)
                if problem.activation:
                    rt.silu(result, total, count)
                store(y, token, result if problem.activation else total)
            for row, values in enumerate(window[1:]):
                store(state, slot * problem.state_len + row, values)


@al.kernel(
    implements=al.Elementwise,
    space={"block_dim": (1, 2, 4), "tile": (256, 1024, 4096)},
    supports=lambda problem: problem.op == "relu",
)
def in_place_relu(core, x, y, *, block_dim=2, tile=1024):
    pipe, buffer = rt.TPipe(core), rt.TBuf(rt.VECCALC)
    pipe.init_buffer(buffer, tile * x.itemsize)
    values = buffer.get(x.dtype)
    for start in range(core.block_idx * tile, x.size, block_dim * tile):
        count = min(tile, x.size - start)
        rt.data_copy(values, x[start], count)
        pipe.fence("MTE2_V")
        rt.relu(values, values, count)
        pipe.fence("V_MTE3")
        rt.data_copy(y[start], values, count)
        pipe.fence("MTE3_MTE2")
