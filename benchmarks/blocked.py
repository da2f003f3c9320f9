"""Prints the tables of docs/blocked_causal_conv.md. With --write, it also puts them in that page.

python benchmarks/blocked.py [--write] [traffic] [switches] [doubts]
"""

import argparse
import functools
from pathlib import Path

import numpy as np
import pandas as pd
from pages import table, write

import ascend_lab as al

CHIP = al.Chip.load("910B2")
PAGE = Path(__file__).parents[1] / "docs/blocked_causal_conv.md"
MODELS = {  # the other Qwen models have the channels of one of these
    "Qwen3-Next-80B, Qwen3.5-35B, Qwen3.6-35B": "qwen3.5-35b",
    "Qwen3.5-27B, Qwen3.6-27B": "qwen3.5-27b",
    "Qwen3.5-122B, Qwen3.5-397B": "qwen3.5-122b",
}
RANKS, PROMPTS = (1, 2, 4, 8), ("chat", "code", "summary")
KINDS = {
    "Prefill": [{"mode": "prefill", "prompts": prompts} for prompts in PROMPTS],
    "Mixed": [{"mode": "mixed", "prompts": prompts} for prompts in PROMPTS],
    "Decode": [{"mode": "decode"}],
    "Speculative": [{"mode": "decode", "speculative": drafts} for drafts in (1, 3)],
}
PRESETS = ("chat_4k_a", "long_prompt", "mixed_4k", "decode_128", "mtp3_32")


@functools.cache
def steps_of(model, tp, kind, steps=100):
    return [step for options in KINDS[kind] for step in al.workloads.traffic(model, tp, steps=steps, **options)]


def speedup_of(rows):
    return rows["baseline_time_us"].sum() / rows["candidate_time_us"].sum()


def simulated_speedup(step):
    old, new = (al.simulate(each, CHIP).summary["time_us"].item() for each in (step, step.using("blocked")))
    return old / new


def traffic():
    lines, by_kind = [], {kind: [] for kind in KINDS}
    for name, model in MODELS.items():
        for tp in RANKS:
            tables = {kind: al.compare(steps_of(model, tp, kind), CHIP, candidate="blocked") for kind in KINDS}
            for kind, rows in tables.items():
                by_kind[kind].append(rows)
            gains = [f"{speedup_of(rows):.2f} ({rows['speedup'].min():.2f})" for rows in tables.values()]
            lines.append([name if tp == 1 else "", tp, steps_of(model, tp, "Decode")[0].dim, *gains])
    together = {kind: pd.concat(tables) for kind, tables in by_kind.items()}
    lines.append(
        ["**All**", "", "", *(f"**{speedup_of(e):.2f}** ({e['speedup'].min():.2f})" for e in together.values())]
    )
    yield table("Model|TP|Channels|" + "|".join(KINDS), lines)

    rows = pd.concat(together.values())
    yield f"{len(rows):,} steps. Failures: {(rows['reason'] != '').sum()}. Slower: {(rows['speedup'] < 1).sum()}."
    for title, chosen in (("closest", rows.nsmallest(40, "speedup")), ("drawn", rows.sample(40, random_state=0))):
        simulated = np.array([simulated_speedup(step.using("default")) for step in chosen["problem"]])
        errors = chosen["speedup"].to_numpy() / simulated
        yield (
            f"The 40 {title} steps, simulated whole: the least speed-up is {simulated.min():.3f}. "
            f"The stated one is {errors.min():.3f} to {errors.max():.3f} times the simulated one."
        )


def switches():
    problems = {name: al.workloads.get(name) for name in PRESETS}
    worths = {name: al.switch_worth(problem.using("blocked"), CHIP)["saved_us"] for name, problem in problems.items()}
    old, new = (
        np.array([al.analyze(problem.using(kernel), CHIP)["time_us"].item() for problem in problems.values()])
        for kernel in ("default", "blocked")
    )
    lines = [["The vendor's kernel", *(f"{each:.1f}" for each in old)]]
    lines += [["The blocked kernel", *(f"{time:.1f} ({gain:.2f}×)" for time, gain in zip(new, old / new, strict=True))]]
    for switch, saved in pd.DataFrame(worths).iterrows():
        lines.append([f"Saved by `{switch}`", *(f"{round(each, 1) + 0:.1f}" for each in saved)])
    yield table("Predicted µs|" + "|".join(f"`{name}`" for name in PRESETS), lines)


def doubts():
    def costs(**figures):
        return CHIP.costs._replace(**figures)

    slow_scalar = costs(scalar_read_ns=2 * CHIP.costs.scalar_read_ns, copy_issue_ns=2 * CHIP.costs.copy_issue_ns)
    cases = {  # what changes on the chip, and what is pinned in the blocked kernel
        "As predicted above": ({}, {}),
        "The snapshot is free": ({}, {}),
        "MulAddDst is as fast as Mul and Add": ({"instruction_cycles": {"MulAddDst": 4}}, {}),
        "Zero strides are slow, so the weights are copied": ({}, {"zero_stride": False}),
        "Rows under 512 B are slow, so tiles are wider": ({}, {"base_dim": 256}),
        "Index reads and small copies take twice as long": ({"costs": slow_scalar}, {}),
    }
    cases["All of these"] = tuple(
        {key: value for case in cases.values() for key, value in case[side].items()} for side in (0, 1)
    )

    def times_us(step, chip, pins, has_free_snapshot):
        blocked = step.using("blocked")
        tiling = al.plan(blocked, chip, **{name: value for name, value in pins.items() if name != "base_dim"})
        tiling = al.plan(blocked, chip, tiling, base_dim=max(tiling.base_dim, pins.get("base_dim", 0)))
        vendors = al.vendor_tiling(step, chip).replace(snapshot=not has_free_snapshot)
        old = al.analyze(step, chip, vendors)  # without its snapshot it may be illegal, but its cores have times
        launch_us = al.analyze(step, chip).pipe(lambda whole: whole["time_us"] - whole["core_time_us"].max()).item()
        return launch_us + old["core_time_us"].max().item(), al.analyze(blocked, chip, tiling)["time_us"].item()

    lines = []
    for title, (changes, pins) in cases.items():
        chip, gains = CHIP.replace(**changes), []
        for kind in KINDS:
            steps = [step for model in MODELS.values() for tp in RANKS for step in steps_of(model, tp, kind)[4::10]]
            is_free = title in ("The snapshot is free", "All of these")
            old_us, new_us = np.sum([times_us(step, chip, pins, is_free) for step in steps], axis=0)
            gains.append(f"{old_us / new_us:.2f}")
        lines.append([title, *gains])
    yield table("If|" + "|".join(KINDS), lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--write", action="store_true")
    given = parser.parse_args()
    parts = {"traffic": traffic, "switches": switches, "doubts": doubts}
    for part in given.parts or parts:
        for text in parts[part]():
            print(text, flush=True)
            if given.write and text.startswith("|"):
                write(PAGE, text)
