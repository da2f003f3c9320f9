"""How a row of published timings becomes a problem and a tiling."""

import json
from typing import Any

import ascend_lab as al
from ascend_lab._util.integers import ceil_div
from ascend_lab.errors import ProblemError
from ascend_lab.kernels import registry
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.readers.profiles import ProfiledLaunch


def _known(text: str) -> dict[str, Any]:
    fields = json.loads(text or "{}")
    return {name: value for name, value in fields.items() if value not in (None, "unknown") and name != "assumed"}


def _not_modelled(what: str) -> ProblemError:
    return ProblemError(f"{what} is not modelled.", "not_modelled")


def problem_of(row: Any) -> Problem:
    given, options = _known(row.problem), dict[str, Any]()
    if _known(row.tiling).get("l2_bypass_inputs"):
        raise _not_modelled("a load that bypasses L2")
    if row.kernel.startswith("causal_conv1d"):
        is_prefill = row.kernel == "causal_conv1d_fn"
        return al.CausalConv1d(
            [given["seq_len"]] * given["batch"],
            given["dim"],
            given["width"],
            row.dtype,
            given["bias"],
            None if given["activation"] == "none" else given["activation"],
            **({"has_initial_state": given.get("has_initial_state")} if is_prefill else {"mode": "decode"}),
        )
    if row.kernel == "matmul":
        options = {name: given[name] for name in ("output_dtype", "a_layout", "b_layout", "hf32") if name in given}
        return al.Matmul(given["m"], given["n"], given["k"], row.dtype, **options)
    if row.kernel in ("conv2d", "conv3d"):
        if row.chip_key.startswith("950"):
            raise _not_modelled("the 950's kernel for a convolution")
        if given.get("layout") != "NC1HWC0":
            raise _not_modelled("a whole call of a convolution")
        options = {name: given[name] for name in ("stride", "padding", "dilation", "groups", "bias")}
        options |= {"dtype": row.dtype, "hf32": given.get("hf32", False), "layout": "NDC1HWC0"}
        return al.Conv3d(given["input_ncdhw"], given["weight"][0], given["weight"][2:], **options)
    operator = row.op.rstrip("0123456789")  # AddN4 adds four tensors
    readers = registry.profile_readers()
    if operator not in readers or row.kernel not in ("fill", "elementwise"):
        raise _not_modelled("the operator")
    shape, inputs, out_dtype = (given["elements"],), given["inputs"], given.get("output_dtype", row.dtype)
    launch = ProfiledLaunch(operator, (shape,) * inputs, (row.dtype,) * inputs, (shape,), (out_dtype,), hf32=False)
    return readers[operator].read(launch, {}).problem


def tiling_of(row: Any, problem: Problem, chip: al.Chip) -> Tiling:
    """`plan` with the fields that the row gives."""
    given, pinned = _known(row.tiling), dict[str, Any]()
    if isinstance(problem, al.CausalConv1d):
        pinned = {name: given[name] for name in ("base_dim", "token_block_size") if name in given}
    elif isinstance(problem, al.Conv3d):
        pinned = _as_conv3d(problem, given) if "base_m" in given else {}
    elif row.kernel == "matmul":
        pinned = {name: given[name] for name in al.vendor_tiling(problem, chip).as_dict() if name in given}
        if row.match == "builtin":
            pinned |= {"template": "mdl", "constant_tiling": False}
    else:
        pinned = {name: given[name] for name in ("block_dim", "tile_length", "buffers") if name in given}
        if "max_block_dim" in given:  # the fewest cores that keep the busiest one's count of tiles
            tiles = ceil_div(problem.outputs["y"].size, given["tile_length"])
            pinned["block_dim"] = ceil_div(tiles, ceil_div(tiles, given["max_block_dim"]))
    return al.plan(problem, chip, **pinned)


def _as_conv3d(problem: al.Conv3d, given: dict[str, Any]) -> dict[str, Any]:
    """A hand-written convolution has the loop of a matmul. Our conv3d stands in for it, with the same tiles."""
    parts = ceil_div(problem.out_channels, given["single_n"])
    return {
        **{"batch_dim": given["block_dim"] // parts, "n_dim": parts, "m_dim": 1, "do_dim": 1},
        **{"m_l0": given["base_m"], "n_l0": given["base_n"], "k_l0": given["base_k"]},
        **{"m_al1": given["base_m"], "n_bl1": given["base_n"], "k_al1": given["l1_k_a"], "k_bl1": given["l1_k_b"]},
        **{"double_al1": given["l1_buffers_a"] > 1, "double_bl1": given["l1_buffers_b"] > 1},
        **{"double_l0a": True, "double_l0b": True, "double_l0c": False, "bl1_bypass": False},
    }
