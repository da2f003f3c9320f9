"""The fields of a causal conv problem, and the sizes and tensors that follow from them."""

import functools
import itertools
from dataclasses import dataclass

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.causal_conv1d.arguments.operator_call import IndexFormat
from ascend_lab.kernels.causal_conv1d.arguments.validation import NULL_BLOCK, Operand, OperatorCall
from ascend_lab.kernels.tensors.spec import TensorSpec


@dataclass(frozen=True, init=False, repr=False)
class CausalConv1dShape(Problem):
    """The base of `CausalConv1d`, which says what each field means. The modules behind its methods take this class."""

    seq_lens: tuple[int, ...]
    dim: int
    width: int
    dtype: str
    bias: bool
    activation: str | None
    mode: str
    has_initial_state: tuple[bool, ...] | None
    cache_indices: tuple[int, ...] | None
    pad_slot_id: int
    num_cache_lines: int
    state_len: int
    num_accepted_tokens: tuple[int, ...] | None
    num_tokens: int
    first_token: int
    batched: bool
    index_format: IndexFormat

    @property
    def batch(self) -> int:
        return len(self.seq_lens)

    @property
    def prefill(self) -> bool:
        return self.mode == "prefill"

    @functools.cached_property
    def query_start_loc(self) -> tuple[int, ...]:
        return tuple(itertools.accumulate(self.seq_lens, initial=self.first_token))

    @functools.cached_property
    def dummies(self) -> range:
        """The sequences that pad a decode batch for graph replay: the last ones, with no tokens and the null block."""
        first = self.batch
        if self.cache_indices and not self.prefill and not self.batched:
            while first and (self.seq_lens[first - 1], self.cache_indices[first - 1]) == (0, NULL_BLOCK):
                first -= 1
        return range(first, self.batch)

    @functools.cached_property
    def input_mode(self) -> int:
        """The vendor's inputMode: 0 reads the offsets, 1 is a 3-D x, 2 takes each row as a sequence."""
        return self._call().input_mode

    @functools.cached_property
    def inputs(self) -> dict[str, TensorSpec]:
        x, state = self.outputs.values()
        weight = TensorSpec((self.width, self.dim), self.dtype, ("tap", "channel"))
        bias = {"bias": TensorSpec((self.dim,), self.dtype, ("channel",))} if self.bias else {}
        return {"x": x, "weight": weight, **bias, "state": state}

    @functools.cached_property
    def outputs(self) -> dict[str, TensorSpec]:
        rows = (self.batch, self.num_tokens // max(self.batch, 1)) if self.batched else (self.num_tokens,)
        lines = (self.num_cache_lines, self.state_len)
        return {
            "y": TensorSpec((*rows, self.dim), self.dtype, ("sequence", "token", "channel")[-1 - len(rows) :]),
            "state": TensorSpec((*lines, self.dim), self.dtype, ("slot", "history", "channel")),
        }

    @property
    def index_tensors(self) -> dict[str, Array | None]:
        def index(values: tuple[int, ...] | None, dtype: str | None) -> Array | None:
            return None if values is None or dtype is None else np.array(values).astype(dtype)

        stored = self.index_format
        slots = index(self.cache_indices, stored.cache_indices)
        if slots is not None and stored.cache_columns > 1:
            slots = slots[:, None].repeat(stored.cache_columns, axis=1)
        return {
            "query_start_loc": index(self.query_start_loc, stored.query_start_loc),
            "cache_indices": slots,
            "has_initial_state": index(self.has_initial_state, stored.initial_state_mode),
            "num_accepted_tokens": index(self.num_accepted_tokens, stored.num_accepted_tokens),
        }

    def _call(self) -> OperatorCall:
        stored = self.index_format
        data = {name: Operand(spec.shape, spec.dtype) for name, spec in self.inputs.items()}

        def index(values: tuple[int, ...] | None, dtype: str | None, *columns: int) -> Operand | None:
            return None if values is None or dtype is None else Operand((len(values), *columns), dtype)

        return OperatorCall(
            data["x"],
            data["weight"],
            data.get("bias"),
            data["state"],
            index(self.query_start_loc, stored.query_start_loc),
            index(self.cache_indices, stored.cache_indices, *{stored.cache_columns} - {1}),
            index(self.has_initial_state, stored.initial_state_mode),
            index(self.num_accepted_tokens, stored.num_accepted_tokens),
            int(self.activation is not None),
            int(not self.prefill),
        )
