"""Reads the operator's own arguments, which are tensors, as those of a `CausalConv1d`."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from ascend_lab._util.arguments import plain, whole
from ascend_lab._util.units import format_bytes
from ascend_lab._util.warning import warn
from ascend_lab.errors import ProblemError
from ascend_lab.kernels.causal_conv1d.arguments.validation import DENSE, Operand, OperatorCall, bad_attribute
from ascend_lab.kernels.tensors.spec import TensorSpec
from ascend_lab.kernels.tensors.wide import device_dtype


class IndexFormat(NamedTuple):
    """How the index tensors are stored. It shows in the tiling record and changes no value."""

    query_start_loc: str | None = "int32"  # None: not passed
    cache_indices: str = "int32"
    cache_columns: int = 1
    initial_state_mode: str = "bool"
    num_accepted_tokens: str = "int32"


def problem_arguments(
    x: Any,
    weight: Any,
    bias: Any,
    conv_states: Any,
    query_start_loc: Any,
    cache_indices: Any,
    initial_state_mode: Any,
    num_accepted_tokens: Any,
    activation_mode: int,
    run_mode: int,
) -> dict[str, Any]:
    call = OperatorCall(
        _operand("x", x, ("sequence", "token", "channel")),
        _operand("weight", weight, ("tap", "channel")),
        _present("bias", bias),
        _operand("conv_states", conv_states, ("slot", "history", "channel")),
        _present("query_start_loc", query_start_loc),
        _present("cache_indices", cache_indices),
        _present("initial_state_mode", initial_state_mode),
        _present("num_accepted_tokens", num_accepted_tokens),
        whole("activation_mode", activation_mode, bad_attribute),
        whole("run_mode", run_mode, bad_attribute),
    )
    call.validate()
    offsets = plain(query_start_loc) if call.offsets else range(0, call.tokens + 1, call.tokens // call.batch)
    slots = np.array(plain(cache_indices)).reshape(call.batch, -1) if call.slots else None
    lengths = [end - start for start, end in itertools.pairwise(offsets)]
    fills_x = offsets[0] == 0 and offsets[-1] == call.tokens and min(lengths) >= 0
    implied = fills_x and (call.input_mode != DENSE or len(set(lengths)) == 1)
    return {
        "seq_lens": lengths,
        "dim": call.x.shape[-1],
        "width": call.weight.shape[0],
        "dtype": call.x.dtype,
        "bias": call.bias is not None,
        "activation": "silu" if call.activation_mode else None,
        "mode": "decode" if call.run_mode else "prefill",
        "has_initial_state": initial_state_mode if call.flags else None,
        "cache_indices": None if slots is None else slots[:, 0],
        "num_cache_lines": call.state.shape[0],
        "state_len": call.state.shape[1],
        "num_accepted_tokens": num_accepted_tokens if call.accepted else None,
        "num_tokens": None if implied else call.tokens,
        "first_token": offsets[0],
        "batched": call.input_mode == DENSE,
        "index_format": IndexFormat(
            call.offsets.dtype if call.offsets else None,
            call.slots.dtype if call.slots else "int32",
            1 if slots is None else slots.shape[1],
            call.flags.dtype if call.flags else "bool",
            call.accepted.dtype if call.accepted else "int32",
        ),
    }


def warn_of_strided_states(conv_states: Any, spec: TensorSpec, stacklevel: int) -> None:
    views = [conv_states]
    if hasattr(conv_states, "dims"):  # labelled dimensions may come in any order
        views = [conv_states.data]
        if set(conv_states.dims) == set(spec.dims):
            views.append(conv_states.transpose(*spec.dims).data)
    if all(map(_is_strided, views)):
        warn(
            f"conv_states is not contiguous, so the operator copies all {format_bytes(spec.nbytes)} of it before each "
            "call. The predicted time leaves that copy out, and the copy can take far longer than the kernel. "
            f"Allocate the states as one contiguous tensor of shape {spec.shape}.",
            stacklevel + 1,
        )


def _is_strided(tensor: Any) -> bool:
    """A tensor that is broadcast from one element only stands for its shape."""
    if isinstance(tensor, np.ndarray):
        return not tensor.flags.c_contiguous and any(tensor.strides)
    return hasattr(tensor, "is_contiguous") and not tensor.is_contiguous() and any(tensor.stride())


def _operand(name: str, tensor: Any, dims: tuple[str, ...] = ()) -> Operand:
    if isinstance(tensor, list | tuple | range):
        try:
            tensor = np.array(tensor)
        except ValueError:
            raise ProblemError(f"{name} has rows of different lengths.") from None
    if not (hasattr(tensor, "shape") and hasattr(tensor, "dtype")):
        raise ProblemError(f"{name} must be a NumPy, xarray or PyTorch tensor, not {type(tensor).__name__}.")
    if set(getattr(tensor, "dims", [None])) <= set(dims):
        tensor = tensor.transpose(*dims, missing_dims="ignore")
    return Operand(tuple(map(int, tensor.shape)), device_dtype(tensor))


def _present(name: str, tensor: Any) -> Operand | None:
    operand = None if tensor is None else _operand(name, tensor)
    return None if operand is None or operand.shape in ((), (0,)) else operand
