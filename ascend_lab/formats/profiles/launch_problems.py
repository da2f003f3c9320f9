"""One profiled launch as a problem. A profile has shapes and dtypes, but no attribute and no tensor's values."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ascend_lab._util.arguments import wholes
from ascend_lab._util.integers import ceil_div, divisors, even_parts, round_up
from ascend_lab.errors import ProblemError
from ascend_lab.formats.profiles.stock_operators import ELEMENTWISE, FILLS, stock_problem
from ascend_lab.kernels.base.kernel import Problem
from ascend_lab.kernels.causal_conv1d import CausalConv1d
from ascend_lab.kernels.conv3d import Conv3d

Shape = tuple[int, ...]
LACKING = (
    *("seq_lens", "mode", "activation", "has_initial_state"),
    *("kernel_size", "stride", "padding", "dilation", "groups"),
)


class ProfiledLaunch(NamedTuple):
    op_type: str
    input_shapes: tuple[Shape, ...]
    input_dtypes: tuple[str, ...]
    output_shapes: tuple[Shape, ...]
    output_dtypes: tuple[str, ...]
    hf32: bool


class Guess(NamedTuple):
    problem: Problem
    assumed: dict[str, Any]  # what neither the profile nor the user gave


def _stock(launch: ProfiledLaunch, given: Mapping[str, Any]) -> Guess:
    shape, out_dtype = launch.output_shapes[0] or (1,), launch.output_dtypes[0]
    sizes = [math.prod(each) for each in launch.input_shapes]
    full = [dtype for size, dtype in zip(sizes, launch.input_dtypes, strict=False) if size == math.prod(shape)]
    if launch.op_type not in FILLS:
        if not full or set(sizes) - {1, math.prod(shape)}:
            raise ProblemError("Broadcasting is not modelled.")
        if launch.op_type != "Cast" and set(full) != {out_dtype}:
            raise ProblemError("Mixed dtypes are not modelled.")
    return Guess(stock_problem(launch.op_type, shape, [*full, out_dtype][0], out_dtype, len(full)), {})


def _causal_conv1d(launch: ProfiledLaunch, given: Mapping[str, Any]) -> Guess:
    shapes = [() if shape == (0,) else shape for shape in (*launch.input_shapes, *[()] * 8)]
    x, weight, bias, state, offsets, slots, flags, accepted = shapes[:8]
    if len(x) not in (2, 3) or len(weight) != 2 or len(state) != 3 or 0 in x:
        raise ProblemError("Its inputs are not this operator's x, weight, bias and convStates.")
    tokens, batched = math.prod(x[:-1]), len(x) == 3
    batch = x[0] if batched or not offsets else max(offsets[0] - 1, 1)
    lengths = even_parts(tokens, batch)
    mode = "decode" if accepted or (batch == tokens and not flags) else "prefill"
    guesses: dict[str, Any] = {"seq_lens": lengths, "mode": mode, "activation": "silu", "has_initial_state": True}
    known = {"seq_lens": batched or batch in (1, tokens), "mode": flags or accepted, "has_initial_state": not flags}
    chosen = guesses | {name: given[name] for name in guesses if name in given and not known.get(name)}
    chosen["seq_lens"] = wholes("seq_lens", chosen["seq_lens"])
    if len(chosen["seq_lens"]) != batch or sum(chosen["seq_lens"]) > tokens:
        raise ProblemError(f"The given seq_lens do not fit its {batch} sequences of {tokens} tokens in all.")
    if not flags:
        del chosen["has_initial_state"]
    problem = CausalConv1d(
        **chosen,
        dim=x[-1],
        width=weight[0],
        dtype=launch.input_dtypes[0],
        bias=bool(bias),
        cache_indices=range(batch) if slots else None,
        num_cache_lines=state[0],
        state_len=state[1],
        num_accepted_tokens=[1] * batch if accepted else None,
        num_tokens=None if sum(chosen["seq_lens"]) == tokens else tokens,
        batched=batched,
    )
    assumed = {name: value for name, value in guesses.items() if name not in given and not known.get(name)}
    return Guess(problem, assumed | ({"seq_lens": "equal"} if "seq_lens" in assumed else {}))


def _conv3d(launch: ProfiledLaunch, given: Mapping[str, Any]) -> Guess:
    (x, weight, bias), y = (*launch.input_shapes, (), ())[:3], launch.output_shapes[0]
    common: dict[str, Any] = {"bias": bool(bias), "dtype": launch.input_dtypes[0], "hf32": launch.hf32}
    if len(x) == len(weight) == len(y) == 5 and weight[1:] == (x[1], 1, 1, 1) and x[2:] == y[2:]:
        return Guess(Conv3d(x, weight[0], 1, layout="NCDHW", **common), {})
    if (len(x), len(weight), len(y)) != (6, 4, 6) or 0 in (*x, *weight, *y):
        raise ProblemError("Its tensors are not stored as NDC1HWC0 and FRACTAL_Z_3D, and it is not pointwise.")
    sizes, outputs, out_channels = (x[1], *x[3:5]), (y[1], *y[3:5]), bias[0] if bias else y[2] * y[5]
    if "groups" not in given and (weight[0] % x[2] or 16 * weight[1] != round_up(out_channels, 16)):
        raise ProblemError("The weights' shape shows groups. Give groups= and kernel_size=.")
    guesses: dict[str, Any] = {"kernel_size": _kernel_size(weight[0] // x[2] or 1), "dilation": 1, "groups": 1}
    chosen = guesses | {name: given[name] for name in guesses if name in given}
    # Padded all round, so that any kernel fits while its spans are read.
    spans = Conv3d((1, 16, *sizes), 16, chosen["kernel_size"], padding="same", dilation=chosen["dilation"]).spans
    strides, pads = zip(*map(_least_stride_and_padding, sizes, outputs, spans), strict=True)
    guesses |= {"stride": strides, "padding": pads}
    chosen = guesses | {name: given[name] for name in guesses if name in given}
    problem = Conv3d((x[0], x[2] * x[5], *sizes), out_channels, **chosen, layout="NDC1HWC0", **common)
    if problem.output_shape[2:] != outputs or (
        problem.groups == 1 and math.prod(problem.kernel_size) * x[2] != weight[0]
    ):
        tried = ", ".join(f"{name}={value}" for name, value in chosen.items())
        raise ProblemError(f"Its shapes do not follow from {tried}. Give the right ones.")
    return Guess(problem, {name: value for name, value in guesses.items() if name not in given})


def _least_stride_and_padding(size: int, outputs: int, span: int) -> tuple[int, tuple[int, int]]:
    stride = max(ceil_div(size - span + 1, outputs), 1)
    padding = max((outputs - 1) * stride + span - size, 0)
    return stride, (ceil_div(padding, 2), padding // 2)


def _kernel_size(taps: int) -> Shape:
    """The widest square with so many taps that is no wider than it must be to make a cube."""
    sides = [side for side in divisors(taps) if taps % (side * side) == 0]
    side = next((side for side in sides if side**3 >= taps), sides[-1])
    return taps // side**2, side, side


READERS: dict[str, Callable[[ProfiledLaunch, Mapping[str, Any]], Guess]] = {
    **dict.fromkeys((*FILLS, *ELEMENTWISE), _stock),
    "CausalConv1d": _causal_conv1d,
    "Conv3D": _conv3d,
    "Conv3DV2": _conv3d,
}
