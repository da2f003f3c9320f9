"""Timings come from a made-up device, whose figures the calibration must find again."""

import pickle
import random

import numpy as np
import pandas as pd
import pytest

import ascend_lab as al

CHIP = al.Chip.load("910B2")
DEVICE = CHIP.replace(clock_mhz=1500, gm_bandwidth_gbps=1100, costs=CHIP.costs._replace(launch_us=3.0))
PROMPTS = [al.CausalConv1d([tokens], 4096) for tokens in (8192, 16384, 32768, 65536)]
STREAMS = [al.Elementwise("add", size) for size in (1000, 4000, 2**24, 2**26, 2**28)]
UNSEEN = [al.CausalConv1d([3000, 5000], 2048), al.Elementwise("relu", 2**25), al.Fill(512)]


def time_us(problem, chip):
    return al.analyze(problem, chip).time_us.item()


def timings(problems, seed=0):
    rng = random.Random(seed)
    return [(problem, time_us(problem, DEVICE) * rng.uniform(0.99, 1.01)) for problem in problems]


def worst_error(chip, problems):
    return max(abs(time_us(problem, chip) / time_us(problem, DEVICE) - 1) for problem in problems)


@pytest.fixture(scope="module")
def calibrated():
    return al.calibrate("910B2", timings(PROMPTS + STREAMS))


def test_it_finds_the_devices_figures(calibrated):
    expected = {"clock_mhz": 1500, "gm_bandwidth_gbps": 1100, "launch_us": 3.0}
    assert {name: calibrated.calibration.fitted[name] for name in expected} == pytest.approx(expected, rel=0.05)
    assert worst_error(calibrated, UNSEEN) < 0.04 < 0.15 < worst_error(CHIP, UNSEEN)
    assert calibrated.sources["clock_mhz"].startswith("calibrated")
    assert al.analyze(PROMPTS[0], calibrated).attrs["accuracy"].endswith("calibrated to 9 of your own")


def test_what_the_timings_cannot_determine_stays_and_is_named():
    chip = al.calibrate(CHIP, timings(PROMPTS))
    assert list(chip.calibration.fitted) == ["clock_mhz"]
    assert chip == CHIP.replace(clock_mhz=chip.clock_mhz)
    assert "hardly depend" in chip.calibration.undetermined["gm_bandwidth_gbps"]
    assert "set it apart" in chip.calibration.undetermined["vector_head_cycles"]
    assert "gm_bandwidth_gbps stays at 1490" in repr(chip.calibration)


@pytest.mark.parametrize("factor", [0.001, 0.5, 1.6, 10])
@pytest.mark.parametrize("wrong", [0, 3, 7])
def test_one_outlier_is_set_aside(wrong, factor):
    given = timings(PROMPTS + STREAMS, wrong)
    given[wrong] = (given[wrong][0], given[wrong][1] * factor)
    chip = al.calibrate(CHIP, given)
    assert np.flatnonzero(chip.calibration.timings["outlier"]).tolist() == [wrong]
    assert worst_error(chip, UNSEEN[:2]) < 0.05


def test_tiny_launches_move_the_launch_cost_and_not_the_clock():
    chip = al.calibrate(CHIP, timings([al.Elementwise("add", size) for size in (8, 100, 1000, 2000)]))
    assert chip.calibration.fitted == pytest.approx({"launch_us": 3.0}, rel=0.05)


def test_a_figure_never_rests_on_one_timing():
    chip = al.calibrate(CHIP, [*timings(PROMPTS), (STREAMS[-1], 1e5)])
    assert chip.gm_bandwidth_gbps == CHIP.gm_bandwidth_gbps
    assert worst_error(chip, PROMPTS) < 0.02


def test_timings_come_in_several_forms():
    tilings = [al.plan(problem, CHIP, base_dim=2048) for problem in PROMPTS]
    times = [al.analyze(*launch).time_us.item() for launch in zip(PROMPTS, [DEVICE] * 4, tilings, strict=True)]
    table = pd.DataFrame({"problem": PROMPTS, "tiling": tilings, "time_us": times, "remark": "ignored"})
    forms = (
        zip(PROMPTS, tilings, times, strict=True),
        map(al.Measurement, PROMPTS, times, tilings),
        table,
        table.drop(columns="remark").to_dict("records"),
    )
    (chip,) = {al.calibrate(CHIP, form) for form in forms}
    assert chip.clock_mhz == pytest.approx(1500, rel=0.02)


def test_host_timings_have_an_overhead_that_predictions_lack():
    given = [al.Measurement(p, time_us(p, CHIP) + CHIP.costs.host_us, host_timed=True) for p in PROMPTS]
    assert al.calibrate(CHIP, given).clock_mhz == pytest.approx(1800, rel=0.002)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([(PROMPTS[0], 1.0)] * 2, "takes 3 to"),
        ([(PROMPTS[0], 1.0), (PROMPTS[0], 1.0), (PROMPTS[0], float("nan"))], "Timing 2: time_us must be"),
        ([(PROMPTS[0], al.vendor_tiling(PROMPTS[0], CHIP).replace(base_dim=7), 1.0)] * 3, "illegal .base_dim_align"),
        ([1.0, 2.0, 3.0], "Timing 0: It must be"),
        ([{"problem": PROMPTS[0], "time_us": 1, "tilng": None}] * 3, "Did you mean 'tiling'"),
        (pd.DataFrame({"name": ["a"], "time_us": [1.0]}), "profile_problems"),
        ("times.csv", "must be a list"),
    ],
)
def test_bad_timings_are_refused(given, message):
    with pytest.raises(al.AscendLabError, match=message):
        al.calibrate(CHIP, given)


def test_a_calibration_survives_saving_pickling_and_what_ifs(calibrated, tmp_path):
    calibrated.save(path := tmp_path / "我的.toml")
    for copy in (al.Chip.load(path), al.Chip.load(str(path)), pickle.loads(pickle.dumps(calibrated))):
        assert (copy, copy.calibration) == (calibrated, calibrated.calibration)
    assert calibrated.replace(l2="warm").calibration == calibrated.calibration
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("chip", [al.Chip.load("910A"), al.Chip.load("950DT_9591"), CHIP.replace(name="rack 7")])
def test_any_chip_can_be_saved(chip, tmp_path):
    chip.save(tmp_path / "chip.toml")
    assert al.Chip.load(tmp_path / "chip.toml") == chip


def test_a_typed_file_needs_only_what_differs(tmp_path):
    text = '\ufeffformat_version = 1\r\n[chip]\r\nname = "Ascend910b2"\r\nl2 = "warm"\r\ncosts.launch_us = 4\r\n'
    (path := tmp_path / "chip.toml").write_bytes(text.encode())
    assert al.Chip.load(path) == CHIP.replace(l2="warm", costs=CHIP.costs._replace(launch_us=4))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format_version = 1", "format_version = 2", "format_version is 2"),
        ("format_version = 1", "", "not a saved chip"),
        ("\nclock_mhz", "\nclock_mhx", "Did you mean 'clock_mhz'"),
        ("\nlaunch_us = ", "\nlaunch_us = -", "launch_us must be a number above 0"),
        ("outlier = false", 'outlier = "no"', "timing 1 .*outlier must be true or false, not 'no'"),
        ("[chip]", "[chip", "line 4"),
    ],
)
def test_a_damaged_file_names_the_cause(calibrated, tmp_path, old, new, message):
    calibrated.save(path := tmp_path / "chip.toml")
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")
    with pytest.raises(al.FormatError, match=message):
        al.Chip.load(path)


def test_timings_in_another_unit_are_refused_and_a_failed_fit_is_not_called_calibrated():
    timings = {al.CausalConv1d([tokens], 4096): us for tokens, us in [(4096, 131), (8192, 246), (16384, 478)]}
    for factor in (1e-3, 1e3):
        with pytest.raises(al.ArgumentError, match="microseconds"):
            al.calibrate("910B2", [(problem, us * factor) for problem, us in timings.items()])
    unfitted = al.calibrate("910B2", [(problem, 0.3 * us) for problem, us in timings.items()])
    edited = al.calibrate("910B2", timings.items()).replace(clock_mhz=1000)
    for chip, words in ((unfitted, "missed by a median"), (edited, "these costs (yours, or an older release's)")):
        accuracy = al.analyze(next(iter(timings)), chip).attrs["accuracy"]
        assert words in accuracy
        assert "calibrated" not in accuracy


@pytest.mark.parametrize("column", ["base_dim", "baseDim"])
def test_a_tables_tiling_and_chip_columns_count(column):
    times = [al.analyze(each, CHIP, al.plan(each, CHIP, base_dim=1024)).time_us.item() for each in PROMPTS]
    table = pd.DataFrame({"problem": PROMPTS, "time_us": times, column: 1024})
    assert al.calibrate(CHIP, table).clock_mhz == pytest.approx(CHIP.clock_mhz, rel=0.01)
    with pytest.raises(al.ArgumentError, match="910B4"):
        al.calibrate(CHIP, table.assign(chip="910B4"))


def test_a_rows_blocks_are_pinned_with_its_other_fields():
    step, pins = al.CausalConv1d([1] * 64, 4096, mode="decode"), [(1024, 4), (512, 8), (2048, 6)]
    times = [al.analyze(step, CHIP, al.CausalConv1dTiling(base_dim=a, block_dim=b)).time_us.item() for a, b in pins]
    table = pd.DataFrame(pins, columns=["base_dim", "block_dim"]).assign(problem=[step] * 3, time_us=times)
    assert al.calibrate(CHIP, table.assign(chip="Ascend910B2")).calibration.median_error < 0.001


def test_a_sweep_over_the_catalogue_keeps_a_calibration_to_its_own_chip():
    mine = al.calibrate(CHIP, timings(PROMPTS)).replace(l2="warm")
    result = al.sweep(STREAMS[2], mine, name=["910B3"])
    assert result.time_us.item() == time_us(STREAMS[2], al.Chip.load("910B3").replace(l2="warm"))
    assert "calibrated" not in result.attrs["accuracy"]
    assert al.sweep(STREAMS[2], mine, name=["910B2"]).time_us.item() == time_us(STREAMS[2], mine)
