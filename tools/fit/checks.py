"""Whether the model ranks tilings as the device, or the vendor, did."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd

from ascend_lab.analysis.analyze import analyze
from ascend_lab.analysis.calibration.fitting import predict_us
from ascend_lab.analysis.tilings import plan, vendor_tiling
from ascend_lab.hardware import Chip
from ascend_lab.hardware.parameters import with_values
from ascend_lab.kernels.conv3d.vendor.bank import tuned_tilings
from tools.fit.published import chip_of, measurement_of

Fitted = Mapping[str, Mapping[str, float]]  # by architecture
_CLEAR_DIFFERENCE = 1.05


class Gain(NamedTuple):
    what: str
    measured: float
    predicted: float


def tiling_pairs(checked: pd.DataFrame) -> Iterator[Gain]:
    """Each pair of one problem's cross-validated rows that differ in tiling, and by over 5 % on the device."""
    for _, rows in checked.groupby("problem_id"):
        ordered: list[Any] = list(rows.sort_values("time_us").itertuples())
        for fast, slow in itertools.combinations(ordered, 2):
            if fast.trial.tiling != slow.trial.tiling and slow.time_us > _CLEAR_DIFFERENCE * fast.time_us:
                what = f"{fast.Index} over {slow.Index}"
                yield Gain(what, slow.time_us / fast.time_us, slow.predicted_us / fast.predicted_us)


def even_split_gains(rows: pd.DataFrame, fitted: Fitted) -> Iterator[Gain]:
    """3072 + 3072 channels over 4096 + 2048. Without a bias, the branch's other changes make about 2 %."""
    branches: list[Any] = list(
        rows[(rows["match"] == "variant") & rows["tiling"].str.contains('"base_dim":3072')].itertuples()
    )
    for row in branches:
        main = rows[(rows["problem_id"] == row.problem_id) & (rows["match"] == "exact")].iloc[0]
        problem, chip = measurement_of(row).problem, chip_of(row)
        if not problem.as_dict()["bias"]:
            values = fitted[str(chip.arch)]
            even_us = analyze(problem, with_values(chip, values), plan(problem, chip, base_dim=3072))["time_us"].item()
            gain = predict_us([main["trial"]], values)[0] / even_us
            what = problem.describe().partition(": ")[2] + (", SiLU" if problem.as_dict()["activation"] else "")
            yield Gain(what, main["time_us"] / row.time_us, gain)


def bank_ratings(fitted: Fitted) -> Iterator[tuple[str, str, float, float, float]]:
    """Problem, chip, the rule-made and the bank's predicted times, and their busiest cores' exact ratio of work."""
    for problem, cores in tuned_tilings():
        chip = with_values(Chip.load({24: "910B2", 20: "910B3"}[cores]), fitted["2201"])
        rules, bank = (analyze(problem, chip, vendor_tiling(problem, chip, bank)) for bank in (False, True))
        work = rules["mmad_fractals"].max().item() / bank["mmad_fractals"].max().item()
        yield problem.describe(), chip.name, rules["time_us"].item(), bank["time_us"].item(), work
