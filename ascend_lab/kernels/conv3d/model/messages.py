"""Findings for conv3d: each broken rule with its fix, then the vendor's known hazards."""

import itertools
from collections.abc import Callable, Iterable, Iterator

from ascend_lab._util.integers import ceil_div, divisors, round_up
from ascend_lab.findings import Finding
from ascend_lab.kernels.conv3d.model import rules
from ascend_lab.kernels.conv3d.model.buffers import MEMORIES, buffers, memory_capacity_bytes, memory_used_bytes
from ascend_lab.kernels.conv3d.model.constants import FRACTAL_SIDE, LOAD3D_LIMIT, MAX_K_L0
from ascend_lab.kernels.conv3d.model.layer import Layer, chunk_sizes
from ascend_lab.kernels.conv3d.model.rules import Rule
from ascend_lab.kernels.conv3d.model.split import block_count, channel_share, pixel_share
from ascend_lab.kernels.conv3d.problem import Conv3d
from ascend_lab.kernels.conv3d.tiling import SPLIT_FIELDS, Conv3dTiling


def findings(layer: Layer, tiling: Conv3dTiling, nearest_legal: Callable[[], Conv3dTiling]) -> Iterator[Finding]:
    """`nearest_legal` is asked only if a rule is broken."""
    broken = rules.broken_rules(layer, tiling)
    if broken:
        fix = _fix(layer, tiling, nearest_legal())
        for rule in Rule:
            if broken >> rule & 1:
                yield Finding("error", rule.name.lower(), _explain(rule, layer, tiling) + fix)
    if not broken & rules.UNCOUNTABLE:
        yield from _hazards(layer, tiling)


def call_findings(problem: Conv3d) -> Iterator[Finding]:
    """What no tiling changes: how a call from PyTorch reaches the chip."""
    if problem.is_matmul:
        matmul = problem.as_matmul()
        m, k, n = matmul.m, matmul.k, matmul.n
        arguments = ", ".join(f"{name}={value!r}" for name, value in matmul.python_call()[1].items())
        yield Finding(
            "warning",
            "runs_as_matmul",
            f"The kernel covers the whole input, so this layer is a matmul with m×k×n = {m}×{k}×{n}. "
            "From PyTorch, CANN runs it as BatchMatMul and never calls Conv3D. "
            "A tiling matters only if you launch Conv3D yourself. "
            f"To study what runs, use al.Matmul({arguments}), which this layer's as_matmul() returns.",
        )


def _fix(layer: Layer, tiling: Conv3dTiling, legal: Conv3dTiling) -> str:
    if rules.broken_rules(layer, legal):
        return ""
    moved = ", ".join(f"{name}={value}" for name, value in legal.as_dict().items() if value != getattr(tiling, name))
    return f" The tiling is legal with {moved}."


def _explain(rule: Rule, layer: Layer, t: Conv3dTiling) -> str:
    pixels, channels = pixel_share(layer, t.m_dim), channel_share(layer, t.n_dim)
    match rule:
        case Rule.FIELD_RANGE:
            outside = [
                (name, low, high) for name, (low, high) in rules.RANGES.items() if not low <= getattr(t, name) <= high
            ]
            return " ".join(f"{name}={getattr(t, name)} is outside {low} to {high}." for name, low, high in outside)
        case Rule.TOO_MANY_BLOCKS:
            product = " × ".join(f"{name}={getattr(t, name)}" for name in SPLIT_FIELDS if getattr(t, name) > 1)
            return f"{product} needs {block_count(t)} cube cores, and the chip has {layer.cores}."
        case Rule.N_DIM_DIVIDES:
            fractals = ceil_div(layer.cout_opt, FRACTAL_SIDE)
            nearest = _near(t.n_dim, divisors(fractals))
            return f"n_dim={t.n_dim} does not divide the {fractals} blocks of 16 output channels; {nearest}."
        case Rule.GROUP_DIM_DIVIDES:
            nearest = _near(t.group_dim, divisors(layer.group_opt))
            return f"group_dim={t.group_dim} does not divide the {layer.group_opt} fused groups; {nearest}."
        case Rule.M_L0_ALIGN | Rule.N_L0_ALIGN:
            name = "m_l0" if rule == Rule.M_L0_ALIGN else "n_l0"
            return f"{name}={getattr(t, name)} is not a multiple of 16, the side of a fractal."
        case Rule.K_L0_ALIGN:
            return f"k_l0={t.k_l0} must be a multiple of {layer.k_unit}, and at most {MAX_K_L0}."
        case Rule.M_L0_PAST_SHARE:
            return f"m_l0={t.m_l0} is more than a core's {pixels} pixels padded to {round_up(pixels, 16)}."
        case Rule.N_L0_PAST_SHARE:
            return f"n_l0={t.n_l0} is more than a core's {channels} channels padded to {round_up(channels, 16)}."
        case Rule.POINTWISE_BYPASS:
            return "bl1_bypass=True is not available in pointwise mode."
        case Rule.K_BL1_SIZE | Rule.N_BL1_SIZE if t.bl1_bypass:
            name = "k_bl1" if rule == Rule.K_BL1_SIZE else "n_bl1"
            return f"{name}={getattr(t, name)} must be 0 with bl1_bypass=True, since no weights pass through L1."
        case Rule.K_AL1_SIZE | Rule.K_BL1_SIZE:
            name, chunk = ("k_al1", t.k_al1) if rule == Rule.K_AL1_SIZE else ("k_bl1", t.k_bl1)
            nearest = _near(chunk, chunk_sizes(layer, for_input=rule == Rule.K_AL1_SIZE))
            return f"{name}={chunk} is not a chunk of K={layer.k} that one load can take; {nearest}."
        case Rule.K_L0_DIVIDES:
            return f"k_l0={t.k_l0} must divide k_al1={t.k_al1}{'' if t.bl1_bypass else f' and k_bl1={t.k_bl1}'}."
        case Rule.M_AL1_SIZE:
            return _explain_block("m_al1", t.m_al1, "m_l0", t.m_l0, pixels)
        case Rule.N_BL1_SIZE:
            return _explain_block("n_bl1", t.n_bl1, "n_l0", t.n_l0, channels)
        case Rule.BIAS_FULL_LOAD_WITHOUT_BIAS:
            return "bias_full_load=True, but the problem has no bias."
        case Rule.SHORT_GROUP_BYPASS:
            return (
                f"Under bypass the kernel keeps k_l0={t.k_l0} for the short last group of {layer.short_cin} input "
                "channels, so its steps straddle chunks and read wrong weights (vendor defect Q2)."
            )
        case Rule.SHORT_GROUP_SPLIT:
            return (
                f"With n_dim={t.n_dim} and group_dim={t.group_dim} the kernel cuts the short last group's "
                f"{layer.short_cout} output channels wrongly, and can write past the last channel (vendor defect Q3)."
            )
    return _explain_overflow(rule.name.removesuffix("_OVERFLOW"), layer, t)


def _near(value: int, allowed: Iterable[int]) -> str:
    below, above = [v for v in allowed if v < value][-1:], [v for v in allowed if v > value][:1]
    return f"the nearest is {' or '.join(map(str, below + above))}"


def _explain_block(name: str, block: int, tile_name: str, tile: int, share: int) -> str:
    return (
        f"{name}={block} must be a multiple of {tile_name}={tile} up to {round_up(share, tile)}, "
        f"or exactly the padded share, {round_up(share, 16)}."
    )


def _explain_overflow(memory: str, layer: Layer, t: Conv3dTiling) -> str:
    index = MEMORIES.index(memory)
    needed, capacity = memory_used_bytes(layer, t)[index], memory_capacity_bytes(layer)[index]
    inside = [buffer for buffer in buffers(layer, t) if buffer.memory == memory and buffer.copies]
    sized_by = {
        "al1": ("m_al1", "k_al1", "double_al1"),
        "bl1": ("n_bl1", "k_bl1", "double_bl1"),
        "biasBT": ("n_l0",),
        "cl0": ("m_l0", "n_l0", "double_l0c"),
        "l0a": ("m_l0", "k_l0", "double_l0a"),
        "l0b": ("n_l0", "k_l0", "double_l0b"),
    }
    fields = itertools.chain.from_iterable(sized_by.get(buffer.name, ()) for buffer in inside)
    text = f"{memory} needs {needed} B but holds {capacity} B, with {', '.join(f'{f}={getattr(t, f)}' for f in fields)}"
    if memory != "L1":
        return text + "."
    text += ": " + ", ".join(f"{buffer.name} {buffer.copies} × {buffer.bytes_each} B" for buffer in inside) + "."
    if not layer.has_bias and needed - inside[-1].bytes_each <= capacity:
        text += " The kernel reserves biasL1 even without a bias, which the vendor's tiler forgets (vendor defect Q4)."
    elif t.k_bl1 > layer.k:
        text += f" The shortest chunk is longer than K={layer.k}, which the vendor's tiler forgets (vendor defect Q5)."
    return text


def _hazards(layer: Layer, t: Conv3dTiling) -> Iterator[Finding]:
    pixels, channels = pixel_share(layer, t.m_dim), channel_share(layer, t.n_dim)
    for name, extent, share, block, tile in (
        ("m_al1", layer.pixels, pixels, t.m_al1, t.m_l0),
        ("n_bl1", layer.cout_opt, channels, t.n_bl1, t.n_l0),
    ):
        if rules.ends_on_a_lone_tile(extent, share, block, tile):
            yield Finding(
                "warning",
                "stale_tile_count",
                f"With {name}={block} a core's last block has one tile while its others have several. The built-in "
                "operator handles that, but a kernel on the library's Conv3D API writes wrong values (vendor defect "
                f"Q1). {name}={tile} avoids it.",
            )
    if layer.k % layer.k_unit:
        yield Finding(
            "warning",
            "k_never_resident",
            f"Pointwise float32 chunks are multiples of 16, so none equals K={layer.k} and both operands are fetched "
            f"again for every tile (vendor defect Q5). {round_up(layer.k, 16)} input channels would avoid it.",
        )
    if rules.passes_load3d_limit(layer, t):
        yield Finding(
            "warning",
            "load3d_m_start",
            f"m_al1={t.m_al1} starts tiles past pixel {LOAD3D_LIMIT} of a block, which is the documented "
            "limit of Load3D. The vendor's tiler does not test it. "
            f"m_al1={LOAD3D_LIMIT // t.m_l0 * t.m_l0} stays within it.",
        )
