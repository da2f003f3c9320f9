"""Checks the gains that `tune` states against a full `simulate`, on seeded conv3d layers. Two in three are thin.

python benchmarks/confirmation.py [--layers 200] [--seed 5000]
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

import ascend_lab as al
from ascend_lab.analysis.tilings import kernel_for
from ascend_lab.analysis.tuning.limits import best_within, limits_of

CHIP = al.Chip.load("910B2")
TOO_HIGH = 1.03


def simulated_us(problem, tiling):
    """Of every instruction on every core, or NaN if that does not fit."""
    trace = al.simulate(problem, CHIP, tiling)
    return np.nan if trace.window_us else trace.summary.time_us.item()


def row(problem):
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


def main(layers, seed):
    al.tune(al.Conv3d((1, 16, 4, 28, 28), 16, 3), CHIP)  # loads the compiled code
    every = pd.DataFrame(row(draws.real_layer(random.Random(seed + index))) for index in range(layers))
    table = every.dropna()
    print(f"{len(table)} of {layers} layers fit a full simulation.\n")
    print("| Tiling | Slower than the vendor's | Gain over 3 % too high | Most too high | Mean gain |")
    print("|---|---|---|---|---|")
    for name, prefix in (("The best by `analyze`", "unconfirmed_"), ("`tune`", "")):
        real = table[f"{prefix}simulated"]
        excess = table[f"{prefix}stated"] / real
        cells = (
            (real < 1).sum(),
            (excess > TOO_HIGH).sum(),
            f"{excess.max() - 1:.1%}",
            f"{np.exp(np.log(real).mean()):.3f}",
        )
        print(f"| {name} | {' | '.join(map(str, cells))} |")
    print(f"\nThe largest error of a stated time is {table['time_error'].max():.2%}.")
    median, high, most = np.percentile(every["tune_ms"], [50, 90, 100])
    print(f"`tune` takes {median:.0f} ms of CPU at the median, {high:.0f} at the 90th percentile, {most:.0f} at most.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--layers", type=int, default=200)
    parser.add_argument("--seed", type=int, default=5000)
    main(**vars(parser.parse_args()))
