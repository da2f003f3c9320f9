"""Every time says how far it can be trusted."""

import math

import pytest

import ascend_lab as al

CHIP = al.Chip.load("910B2")
PROMPT = al.CausalConv1d([4096], 6144)


@pytest.mark.parametrize(
    ("problem", "chip", "words"),
    [
        (PROMPT, "910B3", "on 90 % of 17 device timings"),
        (al.CausalConv1d([4096] * 2, 4608, has_initial_state=True), "950DT_9581", "on only 2 device timings"),
        (al.Elementwise("gelu", 2**22), "950PR_9589", "on 90 % of 47 device timings"),
        (al.Fill(2**20), CHIP, "on 90 % of 14 device timings"),
    ],
)
def test_a_launch_like_the_measured_ones_has_their_band(problem, chip, words):
    result = al.analyze(problem, chip)
    assert result.attrs["accuracy"].startswith("±")
    assert words in result.attrs["accuracy"] == result.time_us.attrs["accuracy"]
    assert float(result.attrs["accuracy"][1:].split()[0]) == pytest.approx(100 * result.time_error.item(), abs=0.5)


@pytest.mark.parametrize(
    ("problem", "chip", "pins", "words"),
    [
        (al.workloads.get("wan21_dec_mid"), CHIP, {}, "network totals"),
        (al.workloads.get("wan21_dec_mid"), CHIP.replace(clock_mhz=900), {}, "not validated on a device"),
        (al.CausalConv1d([1] * 64, 4096, mode="decode"), CHIP, {}, "extrapolated: no device timing has 64"),
        (al.Fill(2**20), "950PR_9589", {}, "not validated on a device"),
        (
            PROMPT.replace(seq_lens=[4000, 96]),
            CHIP,
            {},
            "extrapolated: no device timing has ragged (unequal) lengths",
        ),
        (
            PROMPT.replace(has_initial_state=True),
            CHIP,
            {},
            "extrapolated: no device timing has a snapshot of the states",
        ),
        (PROMPT.replace(width=2), CHIP, {}, "width 2"),
        (PROMPT.replace(seq_lens=[100]), CHIP, {}, "100 tokens"),
        (PROMPT, CHIP, {"base_dim": 256}, "256 channels in a tile"),
        (
            PROMPT,
            CHIP.replace(costs=CHIP.costs._replace(launch_us=9)),
            {},
            "these costs (yours, or an older release's)",
        ),
        (al.Elementwise("silu", 2**20), CHIP, {}, "has silu"),
    ],
)
def test_any_other_launch_has_no_band_and_says_why(problem, chip, pins, words):
    result = al.analyze(problem, chip, al.plan(problem, chip, **pins))
    assert words in result.attrs["accuracy"]
    assert math.isnan(result.time_error)


def test_a_sweep_has_a_band_at_each_point_that_deserves_one():
    result = al.sweep(PROMPT, CHIP, base_dim=[100, 256, 3072], has_initial_state=[None, True])
    assert result.time_error.notnull().values.tolist() == [[False, False], [False, False], [True, False]]
    assert result.attrs["accuracy"].endswith("17 device timings; 3 of 4 points extrapolated")
    assert al.sweep(PROMPT, CHIP, base_dim=[256]).attrs["accuracy"].startswith("extrapolated")


def test_the_trace_and_each_plot_of_times_say_it_too():
    problem = al.Conv3d((1, 16, 4, 8, 8), 16, 3)
    trace = al.simulate(problem, CHIP)
    words = al.analyze(problem, CHIP).attrs["accuracy"]
    assert words.endswith("not on single layers")
    assert words in repr(trace)
    for ax in (al.plots.core_load(trace.summary), al.plots.timeline(trace), al.plots.sweep(al.sweep(problem, CHIP))):
        assert f"Predicted time: {words}" in [text.get_text() for text in ax.texts]
