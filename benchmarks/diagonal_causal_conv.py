"""The predicted times in docs/diagonal_causal_conv.md. It takes a few minutes."""

from collections.abc import Sequence

import ascend_lab as al

CHIP = al.Chip.load("910B2")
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


def chip_with(l2_share: float = 1.0, **costs: object) -> al.Chip:
    return CHIP.replace(l2_bandwidth_gbps=round(l2_share * CHIP.l2_bandwidth_gbps), costs=COSTS._replace(**costs))


def total_us(steps: Sequence[al.CausalConv1d], kernel: str, chip: al.Chip) -> float:
    """Each host rule takes the chip to be as it is modelled."""
    problems = [step.using(kernel) for step in steps]
    return sum(al.analyze(problem, chip, al.vendor_tiling(problem, CHIP)).time_us.item() for problem in problems)


def print_row(label: str, steps: Sequence[al.CausalConv1d], chip: al.Chip = CHIP) -> None:
    vendor, blocked, diagonal = (total_us(steps, kernel, chip) for kernel in ("default", "blocked", "diagonal"))
    times = " | ".join(f"{each / len(steps):.0f}" for each in (vendor, blocked, diagonal))
    print(f"| {label} | {times} | {vendor / diagonal:.2f} | {blocked / diagonal:.2f} |", flush=True)


def main() -> None:
    for name in ("chat_4k_a", "long_prompt", "mixed_4k"):
        print_row(f"`{name}`, 6144 channels", [al.workloads.get(name)])
    for mode in ("prefill", "mixed"):
        for tp in (1, 2, 4, 8):
            steps = list(al.workloads.traffic("qwen3.5-122b", tp=tp, mode=mode, steps=60, seed=1))[4::5]
            print_row(f"{mode.capitalize()} steps, TP {tp}, {steps[0].dim} channels", steps)
    print()
    doubts = {
        "A cross-core wait takes 1 µs": chip_with(**SLOW_WAIT),
        "Fixpipe has half its rate": chip_with(**SLOW_FIXPIPE),
        "A step takes 165 scalar cycles": chip_with(**SLOW_STEP),
        "L2 reads as slowly as it writes": chip_with(L2_WRITE_SHARE),
        "All four": chip_with(L2_WRITE_SHARE, **SLOW_WAIT, **SLOW_FIXPIPE, **SLOW_STEP),
        "L2 has half its bandwidth": chip_with(0.5),
    }
    for label, chip in doubts.items():
        print_row(label, [al.workloads.get("chat_4k_a")], chip)


if __name__ == "__main__":
    main()
