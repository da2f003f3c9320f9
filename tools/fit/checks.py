"""Checks that are kept out of the fit: the order of tilings, and the totals of a network."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ascend_lab.analysis.analyze import analyze
from ascend_lab.analysis.calibration.fitting import predict_us
from ascend_lab.analysis.tilings import plan, vendor_tiling
from ascend_lab.hardware import Chip
from ascend_lab.hardware.parameters import with_values
from ascend_lab.kernels.conv3d.vendor.bank import tuned_tilings
from ascend_lab.workloads import wan22_encoder
from tools.fit.published import chip_of, measurement_of

Fitted = Mapping[str, Mapping[str, float]]  # by architecture
_CLEAR_DIFFERENCE = 1.05


class Comparison(NamedTuple):
    what: str
    measured: float
    predicted: float


def tiling_pairs(checked: pd.DataFrame) -> Iterator[Comparison]:
    """Each pair of one problem's cross-validated rows that differ in tiling, and by over 5 % on the device."""
    for _, rows in checked.groupby("problem_id"):
        ordered: list[Any] = list(rows.sort_values("time_us").itertuples())
        for fast, slow in itertools.combinations(ordered, 2):
            if fast.trial.tiling != slow.trial.tiling and slow.time_us > _CLEAR_DIFFERENCE * fast.time_us:
                what = f"{fast.Index} over {slow.Index}"
                yield Comparison(what, slow.time_us / fast.time_us, slow.predicted_us / fast.predicted_us)


def even_split_gains(rows: pd.DataFrame, fitted: Fitted) -> Iterator[Comparison]:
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
            yield Comparison(what, main["time_us"] / row.time_us, gain)


def network_totals(fitted: Fitted) -> Iterator[Comparison]:
    """The seconds that Conv3DV2 took in three runs of the Wan 2.2 VAE encoder. data/README.md has the credit."""
    chip = with_values(Chip.load("910B2"), fitted["2201"])
    for what, measured_s, network in (
        ("1 × 544 × 736, float32 without HF32", 0.681, wan22_encoder(dtype="float32", hf32=False)),
        ("1 × 544 × 736, bfloat16", 0.225, wan22_encoder()),
        ("8 × 544 × 656, bfloat16", 1.246, wan22_encoder(size=(544, 656), batch=8, padding="layer")),
    ):
        times_us = [analyze(layer, chip)["time_us"].item() for layer in network]
        yield Comparison(what, measured_s, float(np.dot(times_us, network.calls)) / 1e6)


def bank_ratings(fitted: Fitted) -> Iterator[tuple[str, str, float, float, float]]:
    """Problem, chip, the rule-made and the bank's predicted times, and their busiest cores' exact ratio of work."""
    for problem, cores in tuned_tilings():
        chip = with_values(Chip.load({24: "910B2", 20: "910B3"}[cores]), fitted["2201"])
        rules, bank = (analyze(problem, chip, vendor_tiling(problem, chip, bank)) for bank in (False, True))
        work = rules["mmad_fractals"].max().item() / bank["mmad_fractals"].max().item()
        yield problem.describe(), chip.name, rules["time_us"].item(), bank["time_us"].item(), work
