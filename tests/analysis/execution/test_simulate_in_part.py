"""A launch that is simulated in part, against the same launch simulated whole."""

import json
import random

import draws
import numpy as np
import pytest

import ascend_lab as al
from ascend_lab.kernels.simulated import sampling
from ascend_lab.runtime import launch_log

CHIP = al.Chip.load("910B2")
LAYER = al.workloads.get("unet3d_first")
HUNYUAN_720P = al.Conv3d((1, 128, 131, 722, 1282), 128, 3)


@pytest.fixture(scope="module")
def whole():
    return al.simulate(LAYER, CHIP, cores=[1])


@pytest.mark.parametrize("seed", range(16))
def test_a_small_sample_times_any_tiling(seed, monkeypatch):
    rng = random.Random(seed)
    while True:
        tiling = draws.conv3d_tiling(rng, problem := draws.conv3d_problem(rng, 3), CHIP)
        analysis = al.analyze(problem, CHIP, tiling)
        cores = [int(analysis.core_time_us.argmax("core"))]
        if analysis.fixpipe_calls.max() > 60 and analysis.mmad_calls.max() < 1200:
            break
    monkeypatch.setattr(sampling, "_FIRST_INSTRUCTIONS", int(1.5 * analysis.mmad_calls.max()))  # under half of them
    full = al.simulate(problem, CHIP, tiling, cores=cores).summary
    part = al.simulate(problem, CHIP, tiling, cores=cores, end_us=0.01).summary
    assert part.time_us.item() == pytest.approx(full.time_us.item(), rel=0.02)
    np.testing.assert_allclose(part.pipe_time_us, full.pipe_time_us, rtol=0.03)
    for name in ("mmad_calls", "gm_read_bytes", "gm_traffic_bytes", "active_cores"):
        np.testing.assert_array_equal(part[name], full[name], name)


def test_the_opening_window_is_that_of_the_whole(whole):
    part = al.simulate(LAYER, CHIP, cores=[1], end_us=40)
    assert (whole.window_us, part.window_us) == (None, (0, 40))
    assert "PART" not in repr(whole)
    expected = whole.events[whole.events.start_us < 40]
    assert part.events["name"].tolist() == expected["name"].tolist()
    np.testing.assert_allclose(part.events[["start_us", "end_us"]], expected[["start_us", "end_us"]])


def test_a_late_window_has_the_wholes_pace_and_ends_with_it(whole):
    finish_us = whole.events.end_us.max()
    part = al.simulate(LAYER, CHIP, cores=[1], start_us=0.8 * finish_us, end_us=2 * finish_us)
    assert part.findings == []
    assert part.events.end_us.min() > 0.8 * finish_us
    assert part.events.end_us.max() == pytest.approx(finish_us, rel=0.005)
    assert len(part.events) == pytest.approx((whole.events.end_us > 0.8 * finish_us).sum(), rel=0.03)
    assert part.events["name"].tolist()[-200:] == whole.events["name"].tolist()[-200:]


def test_a_720p_layer_has_a_time_and_a_timeline_and_says_that_they_are_from_a_part(tmp_path):
    analysis = al.analyze(HUNYUAN_720P, CHIP)
    assert 3 * analysis.mmad_calls[0] > 2 * launch_log.MAX_INSTRUCTIONS
    trace = al.simulate(HUNYUAN_720P, CHIP, cores=[0])
    assert trace.summary.core_time_us[0].item() == pytest.approx(analysis.core_time_us[0].item(), rel=0.05)
    assert "Only a PART was simulated" in repr(trace)
    assert trace.summary.time_us.long_name.endswith("from a sample")
    assert al.plots.timeline(trace).get_title("left").endswith("(simulated in part)")
    with pytest.raises(al.ArgumentError, match="give start_us and end_us to simulate"):
        al.plots.timeline(trace, start_us=100_000)
    short = al.simulate(LAYER, CHIP, cores=[0], end_us=5)
    short.to_chrome_trace(tmp_path / "trace.json")
    assert "PART" in json.loads((tmp_path / "trace.json").read_text("utf-8"))["otherData"]["part"]


def test_a_long_illegal_launch_is_a_finding():
    tiling = al.vendor_tiling(HUNYUAN_720P, CHIP)
    trace = al.simulate(HUNYUAN_720P, CHIP.replace(l0c_bytes=1024), tiling)
    assert trace.findings[0].rule == trace.summary.reason == "l0c_overflow"


@pytest.mark.parametrize(
    ("problem", "given", "message"),
    [
        (LAYER, {"start_us": 1e9}, "too late"),
        (LAYER, {"start_us": 5, "end_us": 5}, "must be later"),
        (LAYER, {"start_us": -1}, "start_us"),
        (LAYER, {"start_us": 0, "inputs": {}}, "no values"),
        (al.Fill(4096), {"end_us": 1}, "only be simulated whole"),
        (al.workloads.get("wan22_dec_full_res"), {"end_us": 1e9}, "earlier end_us"),
    ],
)
def test_a_window_that_cannot_be_given_is_explained(problem, given, message):
    with pytest.raises(al.AscendLabError, match=message):
        al.simulate(problem, CHIP, **given)
