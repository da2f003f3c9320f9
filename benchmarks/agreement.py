"""Prints how closely `analyze`'s closed-form time follows `simulate`'s, on seeded cases."""

import random
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))

import draws
import numpy as np

import ascend_lab as al

CHIP = al.Chip.load("910B2")
PRESETS = [al.workloads.get(name) for name in al.workloads.names()]
LAYERS = [problem for problem in PRESETS if isinstance(problem, al.Conv3d)]


def ratio(problem, tiling=None, chip=CHIP):
    """On the slowest core. NaN for an illegal tiling, and for one whose core would take seconds to simulate."""
    analysis = al.analyze(problem, chip, tiling)
    if not analysis.legal or (tiling and analysis.get("mmad_calls", np.zeros(1)).max() > 12_000):
        return np.nan
    trace = al.simulate(problem, chip, tiling, cores=[analysis.core_time_us.argmax("core").item()])
    return float(analysis.time_us / trace.summary.time_us)


def edited_layer(rng):
    problem = rng.choice(LAYERS)
    goal = draws.conv3d_tiling(rng, problem, CHIP).as_dict()
    return ratio(problem, al.plan(problem, CHIP, **{name: goal[name] for name in rng.sample(list(goal), 5)}))


def tiny(draw_problem, draw_tiling):
    return lambda rng: ratio(problem := draw_problem(rng), draw_tiling(rng, problem, CHIP))


def stream(least, most):
    return lambda rng: ratio(*draws.stream_launch(rng, CHIP, least, most))


def seeded(case, count):
    return [case(random.Random(seed)) for seed in range(1000, 1000 + count)]


if __name__ == "__main__":
    print("| Cases | Count | Least | Median | Most | Bound | Within it |\n|---|---|---|---|---|---|---|")
    for name, bound, ratios in (
        ("Every preset, vendor's tiling, 910B2", 0.05, [ratio(problem) for problem in PRESETS]),
        ("The same on the 910B3", 0.05, [ratio(problem, chip="910B3") for problem in PRESETS]),
        ("Conv3d presets, five fields pinned at random", 0.05, seeded(edited_layer, 150)),
        (
            "Fill and elementwise, 1 to 8 M elements",
            0.05,
            seeded(stream(2**20, 2**23), 150),
        ),
        ("Tiny causal conv, any tiling", 0.1, seeded(tiny(draws.causal_problem, draws.causal_tiling), 200)),
        ("Tiny conv3d, vendor's tiling", 0.1, seeded(tiny(draws.conv3d_problem, lambda *_: None), 200)),
        ("Tiny conv3d, any tiling", 0.1, seeded(tiny(draws.conv3d_problem, draws.conv3d_tiling), 200)),
        ("Tiny fill and elementwise", 0.1, seeded(stream(1, 30_000), 200)),
    ):
        known = np.array(ratios)[np.isfinite(ratios)]
        spread = " | ".join(f"{value:.2f}" for value in np.percentile(known, [0, 50, 100]))
        print(f"| {name} | {len(known)} | {spread} | {bound:.0%} | {(abs(known - 1) <= bound).sum()} |", flush=True)
