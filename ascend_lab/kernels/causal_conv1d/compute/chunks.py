"""The compute view of the causal conv: the values of each chunk, at native speed."""

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ascend_lab._util.jit import Array, compiled, fused, jitable
from ascend_lab._util.threads import THREADS, in_parallel
from ascend_lab.kernels.causal_conv1d.model.split import NONE
from ascend_lab.kernels.causal_conv1d.problem import CausalConv1d
from ascend_lab.kernels.tensors.floats import FORMATS, silu, use_widest_vectors
from ascend_lab.kernels.tensors.wide import held_dtype, widened

_ELEMENTS_PER_THREAD = 2**18  # below this a second thread costs more than it saves


def compute(
    problem: CausalConv1d,
    sequences: Array,
    chunks: Array,
    inputs: Mapping[str, Array],
    x_first_row: int,
    y_rows: range,
    racy: bool,
) -> tuple[Array, Array]:
    """Rows `y_rows` of y, and the state, after these chunks. `inputs["x"]` starts at `x_first_row`.

    y is rounded to the problem's dtype, and held as `run` returns it. For bfloat16, that saves a pass over it.

    Histories come from the state as it was before the launch. If `racy` they come from the live state,
    and blocks run last to first: the order in which a missing snapshot does its harm.
    """
    x, old_state = inputs["x"].reshape(-1, problem.dim), inputs["state"]
    if x.dtype != old_state.dtype:  # one of them is held as float32
        x, old_state = widened(x), widened(old_state)
    stored = FORMATS[x.dtype.name]
    y, state = np.empty((len(y_rows), problem.dim), held_dtype(problem.dtype)), np.empty_like(old_state)
    bias = inputs["bias"].astype(np.float32) + np.float32(0) if problem.bias else np.full(problem.dim, -0.0, np.float32)
    convolve = functools.partial(
        _convolver(problem.dtype, x.dtype.name, problem.width, problem.activation is not None),
        sequences,
        stored.view(x),
        x_first_row,
        inputs["weight"].astype(np.float32),
        bias,
        stored.view(state if racy else old_state),
        FORMATS[y.dtype.name].view(y, writable=True),
        y_rows.start,
        stored.view(state, writable=True),
    )
    written = np.cumsum(chunks["tokens"] * (chunks["channel_stop"] - chunks["channel_start"]))
    elements = int(written[-1]) if len(chunks) else 0
    bad_offsets = (sequences["length"] != problem.seq_lens).any()
    if elements != y.size or bad_offsets:
        y.fill(np.nan)  # otherwise the chunks, which never overlap, cover y
    live = sequences["live"] == 1
    slots, first_kept_row = sequences["slot"][live], np.zeros(len(state), np.int64)
    if not racy and elements == sequences["length"][live].sum() * problem.dim:
        first_kept_row[slots] = problem.width - 1  # every live sequence ends here, and rewrites its history
    _copy_rows(stored.view(old_state), stored.view(state, writable=True), first_kept_row)
    if racy:
        convolve(chunks[np.argsort(-chunks["core"], kind="stable")])
    elif bad_offsets or len(set(slots.tolist())) < len(slots):
        convolve(chunks)  # in one thread, so that the same writer wins each time
    else:
        parts = min(THREADS, 1 + elements // _ELEMENTS_PER_THREAD)
        cuts = [0, *written.searchsorted([part * elements // parts for part in range(1, parts)]), None]
        in_parallel(convolve, (chunks[start:stop] for start, stop in itertools.pairwise(cuts)))
    return y, state


@functools.cache
def _convolver(dtype: str, input_dtype: str, width: int, activation: bool) -> Callable[..., None]:
    """The loop for one dtype, width and activation, which are constants to the compiler."""
    (_, widen, narrow), read = FORMATS[dtype], FORMATS[input_dtype].widen
    holds_wide = held_dtype(dtype) != dtype
    history = width - 1

    @fused  # exact, since a product of two 16-bit floats fits in float32
    def output(taps: tuple[float, ...], rows: tuple[int, ...]) -> Any:
        """`taps` are the bias and the weights. Entries past the width are not used."""
        total = taps[0] + taps[1] * read(rows[0]) + taps[2] * read(rows[1])
        if width > 2:
            total += taps[3] * read(rows[2])
        if width > 3:
            total += taps[4] * read(rows[3])
        rounded = narrow(silu(total) if activation else total)
        return widen(rounded) if holds_wide else rounded

    @fused
    def z(source: tuple[Any, ...], row: int) -> Any:
        """A chunk's channels in one row of its history, which the tokens follow."""
        x, old_state, zeros, start, slot, history_row, low, high = source
        if row >= history:
            return x[start + row - history, low:high]
        return zeros[low:high] if history_row == NONE else old_state[slot, history_row + row, low:high]

    @compiled
    def convolve(
        sequences: Array,
        x: Array,
        x_first_row: int,
        weight: Array,
        bias: Array,
        old_state: Array,
        y: Array,
        y_first_row: int,
        state: Array,
        chunks: Array,
    ) -> None:
        use_widest_vectors()
        zeros = np.zeros(x.shape[1], x.dtype)
        for chunk in chunks:
            sequence = sequences[chunk.sequence]
            low, high = chunk.channel_start, chunk.channel_stop
            start, end = sequence.start - x_first_row, chunk.position + chunk.tokens
            source = (x, old_state, zeros, start, sequence.slot, sequence.history_row, low, high)
            b, w0, w1 = bias[low:high], weight[0, low:high], weight[1, low:high]
            w2, w3 = weight[min(2, history), low:high], weight[history, low:high]
            token = chunk.position
            while token < end:
                out = y[sequence.start + token - y_first_row :]
                y0 = out[0, low:high]
                if not history <= token <= end - 4:
                    z0, z1 = z(source, token), z(source, token + 1)
                    z2, z3 = z(source, token + min(2, history)), z(source, token + history)
                    for c in range(len(y0)):
                        y0[c] = output((b[c], w0[c], w1[c], w2[c], w3[c]), (z0[c], z1[c], z2[c], z3[c]))
                    token += 1
                    continue
                # Four tokens share their loads of weights and rows.
                run, last = x[start + token - history :], history + 3
                z0, z1, z2, z3 = run[0, low:high], run[1, low:high], run[2, low:high], run[3, low:high]
                z4, z5, z6 = run[4, low:high], run[min(5, last), low:high], run[last, low:high]
                y1, y2, y3 = out[1, low:high], out[2, low:high], out[3, low:high]
                token += 4
                for c in range(len(y0)):
                    taps, rows = ((b[c], w0[c], w1[c], w2[c], w3[c]), (z0[c], z1[c], z2[c], z3[c], z4[c], z5[c], z6[c]))
                    y0[c], y1[c] = output(taps, rows[0:4]), output(taps, rows[1:5])
                    y2[c], y3[c] = output(taps, rows[2:6]), output(taps, rows[3:7])

            if chunk.writes_state:
                first_kept = 1 if sequence.keeps_drafts else sequence.length
                for row in range(first_kept, sequence.length + history):
                    _copy(z(source, row), state[sequence.slot, row - first_kept, low:high])

    return convolve


@compiled
def _copy_rows(source: Array, target: Array, first_row: Array) -> None:
    for slot in range(len(source)):
        _copy(source[slot, first_row[slot] :].ravel(), target[slot, first_row[slot] :].ravel())


@jitable
def _copy(source: Array, target: Array) -> None:
    """Several times faster, to compile and to run, than Numba's slice assignment."""
    for index in range(len(target)):
        target[index] = source[index]
