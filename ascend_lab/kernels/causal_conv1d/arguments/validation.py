"""The operator's host-side checks. They see shapes and dtypes, never values, and the first failure wins."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from ascend_lab._util.integers import round_up
from ascend_lab.errors import ProblemError

VARLEN, DENSE, ONE_ROW_EACH = 0, 1, 2  # the vendor's inputMode
NULL_BLOCK = 0  # the slot that vLLM gives to no request, and to every dummy
MAX_TOKENS = 2**31 - 1
MAX_SEQUENCES = 2**20  # this model's limit, not the operator's

_INDEX_DTYPES = ("int32", "int64")

bad_attribute = functools.partial(ProblemError, code="attr")

_OFFSETS_HINT = " query_start_loc has the sequences' offsets, from 0, so one entry more than there are sequences."


class Operand(NamedTuple):
    shape: tuple[int, ...]
    dtype: str


class OperatorCall(NamedTuple):
    """The operator's arguments as its host code sees them."""

    x: Operand
    weight: Operand
    bias: Operand | None
    state: Operand
    offsets: Operand | None
    slots: Operand | None
    flags: Operand | None
    accepted: Operand | None
    activation_mode: int
    run_mode: int

    @property
    def tokens(self) -> int:
        return self.x.shape[0] * (self.x.shape[1] if len(self.x.shape) == 3 else 1)

    @property
    def input_mode(self) -> int:
        if len(self.x.shape) == 3:
            return DENSE
        ragged = self.offsets is not None and self.offsets.shape[0] - 1 != self.tokens
        return VARLEN if self.run_mode == 0 or ragged else ONE_ROW_EACH

    @property
    def batch(self) -> int:
        return self.offsets.shape[0] - 1 if self.offsets and self.input_mode == VARLEN else self.x.shape[0]

    def validate(self) -> None:
        for checks in (_data_shapes, _index_shapes, _dtypes, _extent):
            for code, message in checks(self):
                raise ProblemError(message, code)


Failures = Iterator[tuple[str, str]]


def _data_shapes(call: OperatorCall) -> Failures:
    x, weight, state = call.x.shape, call.weight.shape, call.state.shape
    for name in ("activation_mode", "run_mode"):
        if getattr(call, name) not in (0, 1):
            yield "attr", f"{name} must be 0 or 1, not {getattr(call, name)}."
    may_lack_tokens = len(x) == 2 and call.run_mode == 0  # the planner refuses that later
    if len(x) not in (2, 3) or min(x) < 0 or 0 in (x[1:] if may_lack_tokens else x):
        yield "x_shape", f"x must be (tokens, dim) or (sequences, tokens, dim) and not empty; it is {x}."
    dim = x[-1]
    if dim % 16:
        yield "dim_align", f"dim={dim} is not a multiple of 16; the next is {round_up(dim, 16)}. Channels go last in x."
    if len(weight) != 2 or weight[-1] != dim:
        hint = ""
        if weight[:1] == (dim,) and (len(weight) == 2 or weight[1:-1] == (1,)):
            transposed = "weight[:, 0].T" if len(weight) == 3 else "weight.T"
            hint = f" This looks like PyTorch's layout: transpose it, as {transposed}."
        elif weight and x[-2] in (weight[0], weight[-1]):
            hint = f" If dim is {x[-2]}, x is in the GPU's layout: channels go last in x, weight and conv_states."
        yield "weight_shape", f"weight must be (width, {dim}); it is {weight}.{hint}"
    if weight[0] not in (2, 3, 4):
        yield "width", f"width={weight[0]} is not supported; the kernel takes 2, 3 or 4."
    history = weight[0] - 1
    if len(state) != 3 or state[0] < 1 or state[-1] != dim or state[1] < history:
        swapped = len(state) == 3 and state[1] == dim != state[2]
        hint = " This looks like the GPU's (slots, dim, rows): swap the last two axes." if swapped else ""
        yield (
            "state_shape",
            f"The state must be (num_cache_lines >= 1, state_len >= {history}, {dim}); it is {state}.{hint}",
        )


def _index_shapes(call: OperatorCall) -> Failures:
    x, (lines, state_len, dim) = call.x.shape, call.state.shape
    offsets, slots, prefill = call.offsets, call.slots, call.run_mode == 0
    if offsets and len(offsets.shape) != 1:
        yield "qsl_shape", f"query_start_loc must have one dimension; it is {offsets.shape}."
    if offsets and offsets.dtype not in _INDEX_DTYPES:
        yield "qsl_dtype", f"query_start_loc must be int32 or int64, not {offsets.dtype}."
    if not offsets and prefill and len(x) == 2:
        yield "qsl_missing", "Prefill with a 2-D x needs query_start_loc to tell the sequences apart."
    if call.tokens > MAX_TOKENS:
        yield "too_many_tokens", f"{call.tokens} tokens are more than the limit of {MAX_TOKENS}."
    batch = call.batch
    if offsets and len(x) == 3 and offsets.shape != (batch + 1,):
        yield "qsl_size", f"query_start_loc has {offsets.shape[0]} entries; {batch} sequences need {batch + 1}."
    if slots and (len(slots.shape) not in (1, 2) or slots.shape[0] != batch or slots.shape[1:] == (0,)):
        yield (
            "cache_shape",
            f"cache_indices must be ({batch},) or ({batch}, K), one row a sequence; it is {slots.shape}."
            + (_OFFSETS_HINT if offsets and call.input_mode == VARLEN else ""),
        )
    if not slots and lines < batch:
        yield (
            "too_few_lines",
            f"Without cache_indices sequence i uses slot i, so {batch} sequences need "
            f"num_cache_lines >= {batch}; it is {lines}.",
        )
    if call.flags and not prefill:
        yield "init_in_update", "Decode always reads the state: leave out has_initial_state (initial_state_mode)."
    if call.flags and call.flags.shape != (batch,):
        yield "init_shape", f"has_initial_state needs one flag for each of {batch} sequences; it is {call.flags.shape}."
    if call.accepted and prefill:
        yield "accepted_in_fn", "num_accepted_tokens is for speculative decode: leave it out, or use mode='decode'."
    if call.accepted and call.accepted.shape != (batch,):
        yield (
            "accepted_shape",
            f"num_accepted_tokens needs one count for each of {batch} sequences; it is {call.accepted.shape}.",
        )
    if call.accepted and len(x) == 3 and state_len < (needed := call.weight.shape[0] + x[1] - 2):
        yield "spec_state_len", f"Speculative decode of {x[1]} tokens needs state_len >= {needed}; it is {state_len}."
    if call.bias and call.bias.shape != (dim,):
        yield "bias_shape", f"bias must be ({dim},); it is {call.bias.shape}."


def _dtypes(call: OperatorCall) -> Failures:
    if call.x.dtype not in ("float16", "bfloat16"):
        yield "data_dtype", f"The dtype must be float16 or bfloat16, not {call.x.dtype}."
    for name, operand in (("weight", call.weight), ("bias", call.bias), ("conv_states", call.state)):
        if operand and operand.dtype != call.x.dtype:
            yield "data_dtype", f"{name} is {operand.dtype} but x is {call.x.dtype}: they must match."
    if call.slots and call.slots.dtype not in _INDEX_DTYPES:
        yield "cache_dtype", f"cache_indices must be int32 or int64, not {call.slots.dtype}."
    if call.flags and call.flags.dtype not in ("bool", *_INDEX_DTYPES):
        yield "init_dtype", f"initial_state_mode must be bool, int32 or int64, not {call.flags.dtype}."
    if call.accepted and call.weight.shape[0] != 4:
        yield "spec_width", f"Speculative decode needs width=4; it is {call.weight.shape[0]}."
    if call.accepted and call.accepted.dtype not in _INDEX_DTYPES:
        yield "accepted_dtype", f"num_accepted_tokens must be int32 or int64, not {call.accepted.dtype}."


def _extent(call: OperatorCall) -> Failures:
    if call.batch == 0:
        yield "empty_batch", "The batch has no sequences; it needs at least one."
    if call.tokens == 0:
        yield "no_plan", "The batch has no tokens; prefill needs at least one."
    if call.batch > MAX_SEQUENCES:
        yield "too_large", f"{call.batch} sequences are more than the {MAX_SEQUENCES} that ascend_lab models."
    if call.batch * call.x.shape[-1] > 2**30:
        yield (
            "too_large",
            f"{call.batch} sequences × dim={call.x.shape[-1]} is more than the 2**30 that ascend_lab models.",
        )
