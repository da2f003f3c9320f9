"""The causal conv's exact counts under the names that `analyze` shows."""

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.kernels.base.scores import Quantity
from ascend_lab.kernels.causal_conv1d.counts import stream
from ascend_lab.kernels.causal_conv1d.model.split import NONE
from ascend_lab.kernels.causal_conv1d.problem import CausalConv1d
from ascend_lab.kernels.causal_conv1d.tiling import ELEMENT_BYTES


def core_quantities(events: Array, widths: list[int], issues: Array) -> dict[str, Quantity]:
    """`events` is (core, tile kind, event), and `widths` the channels of each kind of tile."""
    issued = events @ issues
    calls = dict(zip(stream.COLUMNS, issued.sum(axis=1).T, strict=True))
    elements = dict(zip(stream.COLUMNS, np.einsum("ckn,k->nc", issued, widths), strict=True))
    for totals in (calls, elements):
        totals["Duplicate"] = totals["Duplicate"] + totals["Duplicate16"]

    def total(totals: dict[str, Array], columns: list[str]) -> Array:
        return np.asarray(sum(totals[column] for column in columns))

    quantities = {}
    for verb, done, pipe, tensors in (
        ("read", "read", "MTE2", stream.READS),
        ("write", "written", "MTE3", stream.WRITES),
    ):
        columns = [f"{verb} {tensor}" for tensor in tensors]
        quantities[f"gm_{verb}_bytes"] = Quantity(
            ELEMENT_BYTES * total(elements, columns), f"global memory {done}", "B"
        )
        quantities[f"{pipe.lower()}_copies"] = Quantity(total(calls, columns), f"copies on {pipe}")
        for tensor, column in zip(tensors, columns, strict=True):
            quantities[f"gm_{verb}_{tensor}_bytes"] = Quantity(
                ELEMENT_BYTES * elements[column], f"{tensor} {done}", "B"
            )
    operations = list(stream.OPERATIONS)
    return quantities | {
        "vector_calls": Quantity(total(calls, operations), "vector calls"),
        "vector_elems": Quantity(total(elements, operations), "elements over all vector calls"),
        **{f"vector_{name.lower()}_calls": Quantity(calls[name], f"{name} calls") for name in operations},
        "vector_barriers": Quantity(calls["barriers"], "vector pipe barriers"),
        "flag_pairs": Quantity(calls["pairs"], "set and wait pairs"),
        "chunks": Quantity(events[:, :, stream.CHUNK].sum(axis=1), "chunks"),
    }


def distinct_bytes(problem: CausalConv1d, sequences: Array) -> tuple[int, int]:
    """What a kernel would read and write if it moved every byte that it needs exactly once."""
    live, history = sequences[sequences["live"] == 1], problem.width - 1
    tokens, row_bytes = int(live["length"].sum()), problem.dim * ELEMENT_BYTES
    states_read = history * int(np.count_nonzero(live["history_row"] != NONE))
    # The speculative write-back keeps two old rows, and adds every draft.
    states_written = int(np.where(live["keeps_drafts"], live["length"] + 2, history).sum())
    weight_rows = problem.width + int(problem.bias) if len(live) else 0
    return (tokens + states_read + weight_rows) * row_bytes, (tokens + states_written) * row_bytes
