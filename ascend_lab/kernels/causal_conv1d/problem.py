"""The causal conv problem: shapes and index metadata."""

import inspect
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from ascend_lab._util.arguments import INT64_MAX, a_type, dtype_name, flag, one_of, plain, whole, wholes
from ascend_lab._util.documents import table_of
from ascend_lab._util.files import FilePath
from ascend_lab._util.jit import Array
from ascend_lab.errors import ProblemError
from ascend_lab.findings import Finding
from ascend_lab.kernels.base.problem import DEFAULT_KERNEL, KernelChoice
from ascend_lab.kernels.causal_conv1d.arguments import new_lengths
from ascend_lab.kernels.causal_conv1d.arguments.config import conv_arguments
from ascend_lab.kernels.causal_conv1d.arguments.operator_call import (
    IndexFormat,
    problem_arguments,
    warn_of_strided_states,
)
from ascend_lab.kernels.causal_conv1d.arguments.torch_order import also_in_torch_order
from ascend_lab.kernels.causal_conv1d.arguments.validation import (
    VARLEN,
    bad_attribute,
)
from ascend_lab.kernels.causal_conv1d.model import slots
from ascend_lab.kernels.causal_conv1d.reference import reference
from ascend_lab.kernels.causal_conv1d.shape import CausalConv1dShape
from ascend_lab.kernels.tensors.spec import Region, Source

_NONE = "none"  # TOML has no null, and an absent key means the default


@dataclass(frozen=True, init=False, repr=False)
class CausalConv1d(CausalConv1dShape):
    """A depthwise causal convolution over a batch of sequences, with a cached state for each.

    `has_initial_state` (prefill) is one flag or one per sequence. Without `cache_indices`, sequence i uses
    slot i; a sequence whose slot is `pad_slot_id` is skipped. `num_accepted_tokens` makes decode
    speculative. `num_cache_lines` and `state_len` default to the least that holds the batch. In decode, last
    sequences with no tokens and slot 0 are the dummies that pad a batch for graph replay.

    The keyword-only arguments describe the rarer calls. x has `num_tokens` rows, of which the sequences
    take consecutive ones from `first_token`; the rest are padding. `batched` makes x
    (sequence, token, channel).
    """

    kind = "causal_conv1d"
    optional_inputs = ("bias",)

    def __init__(
        self,
        seq_lens: Iterable[int],
        dim: int,
        width: int = 4,
        dtype: Any = "bfloat16",
        bias: bool = False,
        activation: str | None = "silu",
        mode: str = "prefill",
        has_initial_state: bool | Iterable[bool] | None = None,
        cache_indices: Iterable[int] | None = None,
        pad_slot_id: int = -1,
        num_cache_lines: int | None = None,
        state_len: int | None = None,
        num_accepted_tokens: Iterable[int] | None = None,
        *,
        num_tokens: int | None = None,
        first_token: int = 0,
        batched: bool = False,
        index_format: IndexFormat = IndexFormat(),  # noqa: B008 (immutable)
        chosen_kernel: KernelChoice = DEFAULT_KERNEL,
    ) -> None:
        if not isinstance(index_format, IndexFormat):
            raise ProblemError(f"index_format must be an ascend_lab.IndexFormat, not {a_type(index_format)}.")
        lengths = wholes("seq_lens", seq_lens, ProblemError)
        flags = plain(has_initial_state)
        one_flag = isinstance(flags, int)
        self._assign(
            seq_lens=lengths,
            dim=whole("dim", dim, ProblemError),
            width=whole("width", width, ProblemError),
            dtype=dtype_name(dtype),
            bias=flag("bias", bias, ProblemError),
            activation=None if activation is None else one_of("activation", activation, ["silu"], bad_attribute),
            mode=one_of("mode", mode, ("prefill", "decode"), bad_attribute),
            has_initial_state=_flags([flags] * len(lengths) if one_flag else flags),
            cache_indices=_optional("cache_indices", cache_indices),
            pad_slot_id=whole("pad_slot_id", pad_slot_id, ProblemError),
            num_accepted_tokens=_optional("num_accepted_tokens", num_accepted_tokens),
            first_token=whole("first_token", first_token, ProblemError),
            batched=flag("batched", batched, ProblemError),
            index_format=index_format,
            chosen_kernel=chosen_kernel,
        )
        sizes = {"num_cache_lines": num_cache_lines, "state_len": state_len, "num_tokens": num_tokens}
        for name, default in self._least_sizes().items():
            self._assign(**{name: default if sizes[name] is None else whole(name, sizes[name], ProblemError)})
        shorthand = {name: None for name, size in sizes.items() if size is None}
        self._assign(_shorthand=shorthand | ({"has_initial_state": flags} if one_flag else {}))
        self._validate(rows_given=num_tokens is not None)

    @classmethod
    @also_in_torch_order
    def from_tensors(
        cls,
        x: Any,
        weight: Any,
        bias: Any = None,
        conv_states: Any = None,
        query_start_loc: Any = None,
        cache_indices: Any = None,
        initial_state_mode: Any = None,
        num_accepted_tokens: Any = None,
        activation_mode: int = 0,
        pad_slot_id: int = -1,
        run_mode: int = 0,
    ) -> Self:
        """The problem behind the operator's own arguments, given as NumPy, xarray or PyTorch objects.

        The order and the names are those of the aclnn operator. Those of the torch operator work too: it has `output`
        first, and `conv_state` before `bias_opt`.

        No value of x, weight, bias or conv_states is read. It warns if conv_states is not contiguous.
        """
        tensors = (
            x,
            weight,
            bias,
            conv_states,
            query_start_loc,
            cache_indices,
            initial_state_mode,
            num_accepted_tokens,
        )
        problem = cls(**problem_arguments(*tensors, activation_mode, run_mode), pad_slot_id=pad_slot_id)
        warn_of_strided_states(conv_states, problem.inputs["state"], stacklevel=3)
        return problem

    @classmethod
    def from_config(
        cls, path: FilePath | Mapping[str, Any], tp: int = 1, seq_lens: Iterable[int] = (4096,), **options: Any
    ) -> Self:
        """One rank's conv in a Hugging Face model, from its config.json, that file's folder, or the parsed keys.

        `options` are further arguments of the constructor, such as `mode`. A key that the config lacks is refused.
        """
        for name in options:
            one_of("keyword", name, inspect.signature(cls).parameters)
        return cls(seq_lens, **conv_arguments(path, whole("tp", tp)) | options)

    def to_table(self) -> dict[str, Any]:
        stored = {name: _NONE if value is None else value for name, value in self.index_format._asdict().items()}
        index_format = None if self.index_format == IndexFormat() else stored
        return self.arguments() | {"activation": self.activation or _NONE, "index_format": index_format}

    @classmethod
    def from_table(cls, table: dict[str, Any]) -> Self:
        stored = table_of("index_format", table.get("index_format", {}), IndexFormat._fields)
        stored |= {name: None for name, value in stored.items() if value == _NONE}
        activation = {"activation": None} if table.get("activation") == _NONE else {}
        return super().from_table(table | activation | {"index_format": IndexFormat(**stored)})

    def sequences(self) -> pd.DataFrame:
        """What the kernel makes of each sequence: its rows, the slots read and written, and why it is skipped."""
        return slots.sequences(self)

    def overwrites(self, live_slots: Collection[int]) -> Iterator[Finding]:
        return slots.overwrites(self, live_slots)

    def phrases(self, in_full: bool) -> list[str]:
        sequences = "1 sequence" if self.batch == 1 else f"{self.batch} sequences"
        phrases = [
            f"causal conv1d {self.mode}: {sequences}",
            f"{self.num_tokens} tokens × {self.dim} channels",
            f"width {self.width}",
            self.dtype,
        ]
        if in_full:
            phrases += ["bias" if self.bias else "no bias", self.activation or "no activation"]
            if self.has_initial_state:
                phrases.append(f"{sum(self.has_initial_state)} with an initial state")
            if self.num_accepted_tokens:
                phrases.append("speculative")
        else:
            phrases += ["bias"] * self.bias + ["no activation"] * (not self.activation)
        return phrases

    def edited(self, **changes: Any) -> Self:
        if "seq_lens" not in changes:
            return self.replace(**changes)
        batch = len(wholes("seq_lens", changes["seq_lens"], ProblemError))
        changes = new_lengths.lists_for(self, batch) | changes
        least = self.replace(**changes | {"num_cache_lines": None, "state_len": None, "num_tokens": None})
        return self.replace(**new_lengths.sizes_for(self, least) | changes)

    def reference(self, inputs: Mapping[str, Source], region: Region) -> dict[str, tuple[Array, Array]]:
        return reference(self, inputs, region)

    def _least_sizes(self) -> dict[str, int]:
        given = range(self.batch) if self.cache_indices is None else self.cache_indices
        used = (slot for slot in given if slot != self.pad_slot_id or self.cache_indices is None)
        drafts = max(1, *self.seq_lens, *self.num_accepted_tokens) - 1 if self.num_accepted_tokens else 0
        return {
            "num_cache_lines": min(max(0, 0, *used) + 1, INT64_MAX),
            "state_len": self.width - 1 + drafts,
            "num_tokens": self.query_start_loc[-1],
        }

    def _validate(self, rows_given: bool) -> None:
        """Offsets that the operator is handed for x's rows may be anything, except where prefill reads them."""
        if not self.seq_lens:
            raise ProblemError("seq_lens is empty; the batch needs at least one sequence.", "empty_batch")
        if not rows_given:
            self._require_rising_offsets(rows_given)
        uneven = self.num_tokens % self.batch or (not rows_given and len(set(self.seq_lens)) > 1)
        if self.batched and uneven:
            raise ProblemError("batched=True needs sequences of one length.", "x_shape")
        call = self._call()
        call.validate()
        if call.batch != self.batch:
            raise ProblemError("Without query_start_loc, decode takes one token for each sequence.", "qsl_missing")
        if self.prefill and call.input_mode == VARLEN:
            self._require_rising_offsets(rows_given)

    def _require_rising_offsets(self, rows_given: bool) -> None:
        for sequence, (start, end) in enumerate(itertools.pairwise(self.query_start_loc)):
            if start < 0 or end < start:
                fix = "No length may be negative: pad the offsets by repeating the last one."
                fix = "Start it at 0 or above." if start < 0 else fix
            elif end > self.num_tokens and rows_given:
                fix = f"But x has only {self.num_tokens} rows: end the offsets there, or pad x."
            else:
                continue
            raise ProblemError(
                f"query_start_loc (the sums of seq_lens) gives sequence {sequence} rows {start} to {end}. {fix}",
                "qsl_values",
            )


def _optional(name: str, values: object) -> tuple[int, ...] | None:
    """Like the operator, takes an empty index tensor as an absent one."""
    return None if values is None else wholes(name, values, ProblemError) or None


def _flags(values: object) -> tuple[bool, ...] | None:
    numbers = _optional("has_initial_state", values)
    return None if numbers is None else tuple(map(bool, numbers))
