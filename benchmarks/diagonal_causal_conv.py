"""Prints the tables of docs/diagonal_causal_conv.md, in a few minutes. With --write, it also puts them in that page."""

import sys
from pathlib import Path

import numpy as np
from blocked import MODELS, RANKS, steps_of
from pages import table, write

import ascend_lab as al

CHIP = al.Chip.load("910B2")
PAGE = Path(__file__).parents[1] / "docs/diagonal_causal_conv.md"
COSTS = CHIP.costs
# A cross-core wait is timed as one store's and one load's latency, so this also slows every store.
SLOW_WAIT = {"ub_to_gm": COSTS.ub_to_gm._replace(latency_ns=1000 - COSTS.gm_to_ub.latency_ns)}
SLOW_FIXPIPE = {
    "l0c_to_gm": COSTS.l0c_to_gm._replace(
        burst_gbps=COSTS.l0c_to_gm.burst_gbps / 2, sustained_gbps=COSTS.l0c_to_gm.sustained_gbps / 2
    )
}
SLOW_STEP = {"step_cycles_hand_written": COSTS.step_cycles_constant}
L2_WRITE_SHARE = 86 / 110  # the platform file's write rate over its read rate


def chip_with(l2_share=1.0, **costs):
    return CHIP.replace(l2_bandwidth_gbps=round(l2_share * CHIP.l2_bandwidth_gbps), costs=COSTS._replace(**costs))


def times_us(step, chip=CHIP):
    """Of the three kernels. Each host rule takes the chip to be as it is modelled."""
    problems = [step.using(kernel) for kernel in ("default", "blocked", "diagonal")]
    return [al.analyze(problem, chip, al.vendor_tiling(problem, CHIP)).time_us.item() for problem in problems]


def gains(times):
    """Over the vendor's kernel and over the blocked one: of all the steps together, and of the worst."""
    *others, own = np.transpose(times)
    return [f"{other.sum() / own.sum():.2f} ({(other / own).min():.2f})" for other in others]


def traffic():
    lines, prefills, mixed = [], [], []
    for name, model in MODELS.items():
        for tp in RANKS:
            prefills += map(times_us, steps := steps_of(model, tp, "Prefill")[24::50])
            mixed += map(times_us, steps_of(model, tp, "Mixed")[24::50])
            cells = [*gains(prefills[-len(steps) :]), *gains(mixed[-len(steps) :])]
            lines.append([name if tp == 1 else "", tp, steps[0].dim, *cells])
    lines.append(["**All**", "", "", *gains(prefills), *gains(mixed)])
    return table("Model|TP|Channels|Prefill, over the vendor|over blocked|Mixed, over the vendor|over blocked", lines)


def doubts():
    chips = {
        "As predicted": CHIP,
        "A cross-core wait takes 1 µs, not 0.2": chip_with(**SLOW_WAIT),
        "Fixpipe has half its rate": chip_with(**SLOW_FIXPIPE),
        "A load and its Mmad take 165 scalar cycles, not 57": chip_with(**SLOW_STEP),
        "L2 reads as slowly as it writes: 78 % of its bandwidth": chip_with(L2_WRITE_SHARE),
        "All four": chip_with(L2_WRITE_SHARE, **SLOW_WAIT, **SLOW_FIXPIPE, **SLOW_STEP),
        "L2 has half its bandwidth": chip_with(0.5),
    }
    lines = []
    for label, chip in chips.items():
        *others, own = times = times_us(al.workloads.get("chat_4k_a"), chip)
        lines.append([label, *(f"{each:.0f}" for each in times), *(f"{other / own:.2f}" for other in others)])
    return table("If|Vendor|Blocked|Diagonal|Gain over the vendor|Gain over blocked", lines)


if __name__ == "__main__":
    for part in (doubts, traffic):
        print(text := part(), flush=True)
        if "--write" in sys.argv:
            write(PAGE, text)
