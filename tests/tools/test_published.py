"""The shipped figures and error bands against the published device timings."""

import tomllib
from importlib import resources
from pathlib import Path

import pytest

import ascend_lab as al
from ascend_lab.hardware.parameters import value_of
from tools.fit import checks, validation
from tools.fit.published import read_rows


def shipped(name):
    return tomllib.loads(resources.files("ascend_lab").joinpath(name).read_text("utf-8"))


@pytest.fixture(scope="module")
def rows():
    return read_rows(Path(__file__).parents[2] / "data/measurements/device_times.csv")


@pytest.fixture(scope="module")
def checked(rows):
    return validation.cross_validated(rows)


@pytest.mark.parametrize(("arch", "chip"), [(2201, "910B3"), (3510, "950PR_9579")])
def test_the_shipped_figures_are_the_fits(rows, arch, chip):
    fitted = validation.fitted_values(list(validation.used(rows).query("arch == @arch")["trial"]))
    assert {name: value_of(al.Chip.load(chip), name) for name in fitted} == pytest.approx(fitted, rel=0.02)
    assert shipped("hardware/fitted.toml")[str(arch)].keys() == fitted.keys()


def test_the_shipped_bands_are_the_cross_validations(checked):
    for kept, found in zip(shipped("analysis/accuracy.toml")["evidence"], validation.evidence(checked), strict=True):
        assert kept == found | {"band": pytest.approx(found["band"], rel=0.03, abs=0.002)}


def test_a_fold_holds_whole_problems_and_only_unmodelled_rows_are_left_out(rows, checked):
    assert (validation.by_problem(checked).groupby(checked["problem_id"]).nunique() == 1).all()
    modelled = rows["match"].isin(["exact", "builtin"]) & (rows["kernel"] != "conv3d")
    unmodelled = rows["tiling"].str.contains('"l2_bypass_inputs":true') | (rows["op"] == "Cos")
    unmodelled |= (
        rows["dtype"].isin(["bool", "int64"]) & rows["kernel"].isin(["fill", "elementwise"]) & (rows["op"] != "Cast")
    )
    assert set(checked.index) == set(rows.index[modelled & ~unmodelled])


@pytest.mark.parametrize(
    ("query", "median", "ninetieth"),
    [("kernel == 'causal_conv1d_fn' and arch == 2201", 0.03, 0.10), ("kernel != 'causal_conv1d_fn'", 0.12, 0.42)],
)
def test_the_cross_validated_error_does_not_grow(checked, query, median, ninetieth):
    errors = checked.query(query)["error"]
    assert errors.median() < median
    assert errors.quantile(0.9) < ninetieth


def test_tilings_are_ordered_as_on_the_device(rows, checked):
    pairs = list(checks.tiling_pairs(checked))
    assert len(pairs) >= 10
    assert [pair for pair in pairs if pair.predicted <= 1] == []
    gains = [gain.predicted for gain in checks.even_split_gains(rows, shipped("hardware/fitted.toml"))]
    assert len(gains) == 4
    assert 1.21 < min(gains) <= max(gains) < 1.29


def test_three_of_the_banks_four_tilings_are_rated_faster_and_one_is_misranked():
    """The vendor ships all four as faster than its rules' tilings. docs/accuracy.md has the table."""
    ratings = checks.bank_ratings(shipped("hardware/fitted.toml"))
    gains = [rules_us / bank_us for _, _, rules_us, bank_us, _ in ratings]
    entry_10039_on_24_cores, entry_10039_on_20_cores, entry_10040, entry_10041 = gains
    assert min(entry_10039_on_24_cores, entry_10039_on_20_cores, entry_10041) > 1
    # The model gets this one wrong. The error must stay within the 10 % that the docs call noise, and once the gain
    # passes 1, the docs and this test must say so.
    assert 0.9 < entry_10040 < 1
