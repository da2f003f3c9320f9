"""The causal conv's tensors as tokens by channels, and the history that a part of the output needs."""

from collections.abc import Iterator, Sequence

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.kernels.base.geometry import HALO, WINDOW, Geometry, Ranges, TensorAxes
from ascend_lab.kernels.causal_conv1d.model.split import NONE
from ascend_lab.kernels.causal_conv1d.shape import CausalConv1dShape


class CausalGeometry(Geometry):
    def __init__(self, problem: CausalConv1dShape, sequences: Array) -> None:
        super().__init__(problem)
        self._problem, self._sequences = problem, sequences[sequences["length"] > 0]

    def axes(self, tensor: str, stored_shape: tuple[int, ...]) -> TensorAxes:
        problem = self._problem
        if tensor in ("x", "y"):
            return TensorAxes.plain(("token", "channel"), (problem.num_tokens, problem.dim))
        if tensor not in self._specs and stored_shape == (problem.batch, problem.width - 1, problem.dim):
            return TensorAxes.plain(("sequence", "history", "channel"), stored_shape)  # the snapshot
        return super().axes(tensor, stored_shape)

    def windows(self, tile: Sequence[Ranges]) -> Iterator[tuple[str, str, Ranges]]:
        """A window stays in its sequence. The history before that is in the state, or is zeros."""
        for output in tile:
            yield from self._windows_of(output)

    def _windows_of(self, output: Ranges) -> Iterator[tuple[str, str, Ranges]]:
        (first, stop), history, sequences = output["token"], self._problem.width - 1, self._sequences
        channels, ends = {"channel": output["channel"]}, sequences["start"] + sequences["length"]
        for sequence in sequences[(sequences["start"] < stop) & (ends > first)].view(np.recarray):
            start, end = int(sequence.start), int(sequence.start + sequence.length)
            low = max(first - history, start)
            yield "x", WINDOW, {"token": (low, min(end, stop)), **channels}
            yield "x", HALO, {"token": (low, first), **channels}
            if stop < end:
                yield "x", HALO, {"token": (max(stop - history, low), stop), **channels}
            if sequence.history_row != NONE and (given := max(first - start, 0)) < history:
                rows = int(sequence.history_row) + given, int(sequence.history_row) + history
                yield "state", WINDOW, {"slot": (sequence.slot, sequence.slot + 1), "history": rows, **channels}
        yield "weight", WINDOW, {"tap": (0, history + 1), **channels}
        yield "bias", WINDOW, channels

    def boundaries(self, tensor: str) -> dict[str, Array]:
        starts = self._sequences["start"]
        return {"token": np.union1d(starts, starts + self._sequences["length"])} if tensor in ("x", "y") else {}
