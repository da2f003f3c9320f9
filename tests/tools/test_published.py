"""The shipped figures and error bands against the published device timings."""

import io
import subprocess
import sys
import tomllib
from importlib import resources
from pathlib import Path

import pandas as pd
import pytest

import ascend_lab as al
from ascend_lab.hardware.parameters import value_of
from tools.fit import checks, evidence, validation
from tools.fit.published import FILES, read_rows, read_table

ROOT = Path(__file__).parents[2]
FITTED = "hardware/fitted.toml"


def shipped(name):
    return tomllib.loads(resources.files("ascend_lab").joinpath(name).read_text("utf-8"))


@pytest.fixture(scope="module")
def rows():
    return read_rows(*(ROOT / path for path in FILES))


@pytest.fixture(scope="module")
def checked(rows):
    """Without the rows that take long to simulate."""
    used = validation.used(rows)
    return validation.cross_validated(used[~used["kernel"].isin(["softmax", "reduce_sum"])], shipped(FITTED))


def test_the_shipped_figures_are_the_fits(checked):
    for arch, fitted in validation.fitted_values(checked).items():
        chip = al.Chip.load({"2201": "910B3", "3510": "950PR_9579"}[arch])
        assert {name: value_of(chip, name) for name in fitted} == pytest.approx(fitted, rel=0.02)
        assert shipped(FITTED)[arch].keys() == fitted.keys()


def test_the_shipped_bands_are_the_cross_validations(checked):
    kept = shipped("analysis/accuracy.toml")
    for row, found in zip(kept["evidence"], evidence.direct(checked), strict=True):
        assert row == found | {"band": pytest.approx(found["band"], rel=0.03, abs=0.002)}
    assert kept["indirect"] == evidence.indirect(checked, shipped(FITTED))


def test_a_fold_holds_whole_problems_and_only_unmodelled_rows_are_left_out(rows, checked):
    assert (validation.by_problem(checked).groupby(checked["problem_id"]).nunique() == 1).all()
    modelled = rows["match"].isin(["exact", "builtin"]) & ~rows["kernel"].isin(["conv3d", "transpose", "rmsnorm"])
    unmodelled = rows["tiling"].str.contains('"l2_bypass_inputs":true') | (rows["op"] == "Cos")
    unmodelled |= rows["dtype"].isin(["bool", "int64"]) & (rows["op"] != "Cast")
    assert set(rows.index[modelled & (rows["left_out"] != "")]) <= set(rows.index[unmodelled])


@pytest.mark.parametrize(
    ("query", "count", "median", "ninetieth"),
    [
        ("kernel == 'causal_conv1d_fn' and arch == 2201", 17, 0.03, 0.10),
        ("kernel in ('elementwise', 'fill')", 193, 0.12, 0.42),
        ("stage == 'cube'", 64, 0.06, 0.19),
        ("stage == 'conversion'", 24, 0.25, 0.60),
        ("kernel == 'cube_probe'", 37, 0.06, 0.18),
        ("kernel == 'conv2d' and match != 'builtin' and time_us > 100", 4, 0.10, 0.10),
        ("kernel == 'copy' and problem.str.contains('12288')", 8, 0.10, 0.15),
    ],
)
def test_the_cross_validated_error_does_not_grow(checked, query, count, median, ninetieth):
    errors = checked.query(query)["error"]
    assert len(errors) == count
    assert errors.median() < median
    assert errors.quantile(0.9) < ninetieth


def test_the_totals_of_a_real_network_are_met():
    errors = [abs(total.predicted / total.measured - 1) for total in checks.network_totals(shipped(FITTED))]
    assert len(errors) == 3
    assert max(errors) < 0.15


def test_predict_rows_needs_no_times(tmp_path, checked):
    table = read_table(ROOT / FILES[1]).groupby("kernel").tail(1)
    table.drop(columns="time_us").to_csv(tmp_path / "rows.csv")
    command = [sys.executable, ROOT / "tools/predict_rows.py", "rows.csv"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    predicted = pd.read_csv(io.StringIO(printed), index_col="row_id")["predicted_us"]
    assert list(predicted.index) == list(table.index)
    assert set(table["kernel"][predicted.isna()]) == {"conv3d", "rmsnorm", "transpose"}
    assert (predicted / table["time_us"]).dropna().between(0.5, 1.5).all()


def test_tilings_are_ordered_as_on_the_device(rows, checked):
    matmuls = [pair.predicted > 1 for pair in checks.tiling_pairs(checked.query("stage == 'cube'"))]
    assert sum(matmuls) >= 0.9 * len(matmuls) > 40
    pairs = list(checks.tiling_pairs(checked.query("stage == 'vector'")))
    assert len(pairs) >= 10
    assert [pair for pair in pairs if pair.predicted <= 1] == []
    gains = [gain.predicted for gain in checks.even_split_gains(rows, shipped(FITTED))]
    assert len(gains) == 4
    assert 1.21 < min(gains) <= max(gains) < 1.29


def test_three_of_the_banks_four_tilings_are_rated_faster_and_one_is_misranked():
    """The vendor ships all four as faster than its rules' tilings. docs/accuracy.md has the table."""
    ratings = checks.bank_ratings(shipped(FITTED))
    gains = [rules_us / bank_us for _, _, rules_us, bank_us, _ in ratings]
    entry_10039_on_24_cores, entry_10039_on_20_cores, entry_10040, entry_10041 = gains
    assert min(entry_10039_on_24_cores, entry_10039_on_20_cores, entry_10041) > 1
    # The model gets this one wrong. Once the gain passes 1, the docs and this test must say so.
    assert entry_10040 == pytest.approx(0.82, abs=0.02)
