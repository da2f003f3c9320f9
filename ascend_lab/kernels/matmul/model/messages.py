"""A matmul tiling's broken rules and hazards, in words."""

from collections.abc import Callable, Iterator

from ascend_lab.findings import Finding
from ascend_lab.kernels.matmul.model import rules
from ascend_lab.kernels.matmul.model.buffers import buffers
from ascend_lab.kernels.matmul.model.operands import A, B, as_stored, operand_of
from ascend_lab.kernels.matmul.model.order import deal_of
from ascend_lab.kernels.matmul.model.rules import MOST_BASE, MOST_CELLS, MOST_L1_BUFFERS, MOST_LENGTH, Rule
from ascend_lab.kernels.matmul.model.sizes import MatmulSizes
from ascend_lab.kernels.matmul.tiling import MatmulTiling
from ascend_lab.runtime.instructions.cube.fractals import FRACTAL_ROWS

_MOST_PITCH = 65535  # elements between the rows of one ND-to-NZ copy, on the 910B


def errors(sizes: MatmulSizes, tiling: MatmulTiling, nearest: Callable[[], MatmulTiling]) -> Iterator[Finding]:
    """`nearest` gives the tiling that the planner makes of this one."""
    if not (broken := rules.broken_rules(sizes, tiling.coded())):
        return
    legal, fix = nearest(), ""
    if not rules.broken_rules(sizes, legal.coded()):
        moved = (f"{name}={value!r}" for name, value in legal.as_dict().items() if value != getattr(tiling, name))
        fix = f" The tiling is legal with {', '.join(moved)}."
    for rule in Rule:
        if broken >> rule & 1:
            yield Finding("error", rule.name.lower(), _explain(rule, sizes, tiling) + fix)


def hazards(sizes: MatmulSizes, tiling: MatmulTiling, limits_pitch: bool) -> Iterator[Finding]:
    if tiling.template == "norm" and max(tiling.l1_k_a, tiling.l1_k_b) > tiling.base_k:
        yield Finding(
            "warning",
            "norm_copies_one_block",
            f"The norm template copies one base block at a time, so it cannot have l1_k_a={tiling.l1_k_a} and "
            f"l1_k_b={tiling.l1_k_b}. Set both to base_k={tiling.base_k}, or use template='mdl'.",
        )
    if rules.lacks_event_ids(sizes, tiling):
        yield Finding(
            "warning",
            "flag_set_twice",
            f"L1 has more buffers than the {MOST_L1_BUFFERS} event ids, so a kernel must let some share a flag. "
            "The predicted time leaves out the waits that this adds. Use fewer buffers with longer copies.",
        )
    for name, which in (("A", A), ("B", B)):
        operand = operand_of(sizes, tiling.coded(), which)
        _, pitch = as_stored(operand, operand.side, sizes.k)
        if limits_pitch and not operand.is_nz and pitch > _MOST_PITCH:
            yield Finding(
                "warning",
                "long_rows",
                f"The stored rows of {name} have {pitch} elements, and one ND-to-NZ copy takes at most {_MOST_PITCH}. "
                f"A kernel must copy them one by one, and the predicted time leaves that out. Store {name} as 'nz'.",
            )


def _explain(rule: Rule, sizes: MatmulSizes, t: MatmulTiling) -> str:
    def those(names: str, unit: int, most: int) -> str:
        wrong = (name for name in names.split() if not rules.is_multiple(getattr(t, name), unit, most))
        return " and ".join(f"{name}={getattr(t, name)}" for name in wrong)

    match rule:
        case Rule.BLOCK_DIM_RANGE:
            return f"block_dim={t.block_dim} is outside 1 to the chip's {sizes.cores} cube cores."
        case Rule.BASE_ALIGN:
            wrong = those("base_m base_n base_k", FRACTAL_ROWS, MOST_BASE)
            return f"{wrong} must be a multiple of {FRACTAL_ROWS}, from {FRACTAL_ROWS} to {MOST_BASE}."
        case Rule.L1_K_ALIGN:
            wrong = those("l1_k_a l1_k_b", t.base_k, MOST_LENGTH)
            return f"{wrong} must be a positive multiple of base_k={t.base_k}, below 2**31."
        case Rule.BUFFERS_RANGE:
            wrong = those("l1_buffers_a l1_buffers_b", 1, MOST_L1_BUFFERS)
            return f"{wrong} must be from 1 to {MOST_L1_BUFFERS}: each buffer takes an event id."
        case Rule.PART_RANGE:
            wrong = those("single_m single_n rounds", 1, MOST_LENGTH)
            return f"With split='rectangles', {wrong} must be from 1 to 2**31 - 1."
        case Rule.NZ_ALIGN:
            is_a = rules.cuts_fractals(sizes.a_layout, t.single_m, sizes.m)
            name, field = ("A", "single_m") if is_a else ("B", "single_n")
            return f"{name} is stored in fractals, so {field}={getattr(t, field)} must be a multiple of {FRACTAL_ROWS}."
        case Rule.TOO_FEW_BLOCKS:
            deal = deal_of(sizes, t.coded())
            return (
                f"single_m={t.single_m}, single_n={t.single_n} and rounds={t.rounds} make {deal.region_down} × "
                f"{deal.across} parts in a round. With block_dim={t.block_dim}, some are never computed."
            )
        case Rule.TOO_MANY_TILES:
            deal = deal_of(sizes, t.coded())
            return (
                f"y is dealt out in {deal.down * deal.across:,} pieces, and ascend_lab counts at most {MOST_CELLS:,}."
            )
    memory = rule.name.removesuffix("_OVERFLOW")
    inside = [each for each in buffers(sizes, t.coded()) if each.memory == memory]
    listed = ", ".join(f"{each.name} {each.copies} × {each.bytes_each} B" for each in inside)
    needed, capacity = sum(each.copies * each.bytes_each for each in inside), getattr(sizes, f"{memory.lower()}_bytes")
    return f"{memory} needs {needed} B but holds {capacity} B: {listed}."
