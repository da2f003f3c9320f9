"""Checks the gains that `tune` states against a full `simulate`, on seeded conv3d layers. Two in three are thin.

python benchmarks/confirmation.py [--layers 200] [--seed 7000]
"""

import argparse
import random
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))

import draws
import numpy as np
import pandas as pd
from timing import row, table

import ascend_lab as al
from ascend_lab.analysis.tilings import kernel_for
from ascend_lab.analysis.tuning.limits import best_within, limits_of

CHIP = al.Chip.load("910B2")
TOO_HIGH = 1.03
HEADER = "On seeded layers, two in three of them thin|The best by `analyze` alone|`tune`"


def simulated_us(problem, tiling):
    """Of every instruction on every core, or NaN if that does not fit."""
    trace = al.simulate(problem, CHIP, tiling)
    return np.nan if trace.window_us else trace.summary.time_us.item()


def outcome(problem):
    start = time.process_time()
    best = al.tune(problem, CHIP)
    tune_ms = 1000 * (time.process_time() - start)
    kernel = kernel_for(problem, CHIP)
    unconfirmed = best_within(kernel, limits_of(kernel, best.baseline, {}))
    full_us = {tiling: simulated_us(problem, tiling) for tiling in {best.baseline, best.tiling, unconfirmed.tiling}}
    return {
        "tune_ms": tune_ms,
        "stated": best.speedup,
        "simulated": full_us[best.baseline] / full_us[best.tiling],
        "time_error": max(
            abs(best.time_us / full_us[best.tiling] - 1), abs(best.baseline_time_us / full_us[best.baseline] - 1)
        ),
        "unconfirmed_stated": al.analyze(problem, CHIP).time_us.item() / unconfirmed.time_us,
        "unconfirmed_simulated": full_us[best.baseline] / full_us[unconfirmed.tiling],
    }


def figures(layers=200, seed=7000):
    """The rows under `HEADER`."""
    al.tune(al.Conv3d((1, 16, 4, 28, 28), 16, 3), CHIP)  # loads the compiled code
    every = pd.DataFrame(outcome(draws.real_layer(random.Random(seed + index))) for index in range(layers))
    fits = every.dropna()
    real = fits[["unconfirmed_simulated", "simulated"]].to_numpy()
    excess = fits[["unconfirmed_stated", "stated"]].to_numpy() / real
    median_ms, high_ms = np.percentile(every["tune_ms"], [50, 90])
    return [
        (f"Layers of {layers} that fit a full `simulate`", len(fits), len(fits)),
        ("Slower than the vendor's tiling in it", *(real < 1).sum(axis=0)),
        ("Stated gain over 3 % too high", *(excess > TOO_HIGH).sum(axis=0)),
        ("Stated gain most too high by", *(f"{100 * (each - 1):.1f} %" for each in excess.max(axis=0))),
        ("Simulated speed-up, geometric mean", *(f"{each:.3f}" for each in np.exp(np.log(real).mean(axis=0)))),
        ("Largest error of a sampled time", "", f"{100 * fits['time_error'].max():.1f} %"),
        ("CPU time, median and 90th percentile", "", f"{median_ms:.0f} ms, {high_ms:.0f} ms"),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--layers", type=int, default=200)
    parser.add_argument("--seed", type=int, default=7000)
    table(*HEADER.split("|"))
    for cells in figures(**vars(parser.parse_args())):
        row(*cells)
