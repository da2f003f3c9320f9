"""What leads a verdict: errors and wrong values, then measurements, then predictions."""

import numpy as np
import pandas as pd
import pytest

import ascend_lab as al
from ascend_lab import runtime as rt

CHIP = al.Chip.load("910B2")
CONV = al.CausalConv1d([200, 312], 6144)
EVEN = al.plan(CONV, CHIP, base_dim=3072)
FILL = al.Fill(2**20)
ONE_CORE, ALL_CORES = (al.plan(FILL, CHIP, block_dim=blocks) for blocks in (1, 48))


def table_of(review, title):
    return next(table for name, table in review.tables.items() if title in name)


def test_a_candidate_that_was_measured_slower_is_called_slower():
    assert al.analyze(CONV, CHIP, EVEN).time_us < al.analyze(CONV, CHIP).time_us
    review = al.report(CONV, CHIP, {"even": EVEN}, measurements=[(CONV, 50), (CONV, EVEN, 63)])
    result, worse, trust = review.verdict
    assert result.startswith(
        "Result: Measured time of “even”: 63.0 µs, against 50.0 µs for the vendor's tiling. "
        "That is 26.0 % SLOWER (0.79× as fast)."
    )
    assert result.count("as fast") == 1
    assert worse.startswith("What gets worse: The measured time rises 26.0 %")
    assert "The prediction points the other way" in trust
    assert table_of(review, "Alternatives that look better")["why"][0] == "measured 20.6 % faster"  # 50 / 63 = 0.794
    assert 'class="alarming"' in review.to_html()


def test_a_candidate_that_was_measured_faster_is_not_called_slower():
    review = al.report(FILL, CHIP, {"baseline": ALL_CORES, "one": ONE_CORE}, measurements=[
        (FILL, ALL_CORES, 30), (FILL, ONE_CORE, 20),
    ])  # fmt: skip
    assert "That is 1.50× as fast" in review.verdict[0]
    assert "time rises" not in review.verdict[1]
    assert 'class="alarming"' not in review.to_html()


def test_an_outlier_among_repeats_is_marked_and_does_not_move_the_result(tmp_path):
    times = [(CONV, us) for us in (50, 51, 49)] + [(CONV, EVEN, us) for us in (39, 400, 40)]
    review = al.report(CONV, CHIP, EVEN, measurements=times)
    assert "40.0 µs, against 50.0 µs" in review.verdict[0]
    assert "1 outlier among 6 measurements" in review.verdict[2]
    assert table_of(review, "Measured against")["outlier"].tolist() == ["", "", "", "", "far from its repeats", ""]
    assert "**400.00**" in review.save(tmp_path / "review.md").read_text("utf-8")


def test_a_time_far_from_its_prediction_is_marked_but_still_counts():
    times = [(CONV, us) for us in (50, 51, 49)] + [(CONV, EVEN, 100)]
    review = al.report(CONV, CHIP, EVEN, measurements=times)
    assert "100.0 % SLOWER" in review.verdict[0]
    assert "rests on an outlier" in review.verdict[2]
    assert table_of(review, "Measured against")["outlier"].tolist() == ["", "", "", "far from its predicted time"]


@pytest.mark.parametrize("setting", [{"host_timed": True}, {"l2": "warm"}, {"chip": "910B4"}])
def test_times_from_different_settings_are_not_compared(setting):
    times = [al.Measurement(CONV, 50), al.Measurement(CONV, 90, EVEN, **setting)]
    result, worse, trust = al.report(CONV, CHIP, EVEN, measurements=times).verdict
    assert "Measured time of the vendor's tiling: 50.0 µs." in result
    assert "That is a predicted" in result
    assert "measured" not in worse
    assert "only predicted" in trust


def test_a_slow_candidate_is_named_even_if_the_baseline_was_not_measured():
    result, worse, _ = al.report(CONV, CHIP, EVEN, measurements=[(CONV, EVEN, 500)]).verdict
    assert result.startswith("Result: Measured time of “candidate”: 500.0 µs.")
    assert "measured time is over the baseline's predicted time" in worse


def test_a_total_takes_measured_times_before_predicted_ones():
    problems, tilings = {"conv": (CONV, 2), "fill": FILL}, {"conv": {"even": EVEN}, "fill": {"all": ALL_CORES}}
    conv_times = [(CONV, 50), (CONV, EVEN, 63)]
    review = al.report(problems, CHIP, tilings, measurements=conv_times)
    result, worse, _ = review.verdict
    before, after = (al.analyze(FILL, CHIP, tiling).time_us.item() for tiling in (None, ALL_CORES))
    assert result.startswith("Result: Measured total over 1 problem, weighted by calls: 126.0 µs, against 100.0 µs")
    assert f"the total is {(100 + before) / (126 + after):.2f}× as fast" in result
    assert "Measured slower: 1 problem (conv)." in worse
    assert table_of(review, "Every problem").iloc[0][["name", "speed-up (measured)"]].tolist() == ["conv", 50 / 63]


def doubled(y, inputs, scratch, count):
    rt.muls(y, inputs[0], 2, count)


def test_wrong_values_and_errors_come_first():
    wrong = al.Elementwise(doubled, 4096, "float32", expected=np.negative)
    result, worse, _ = al.report(wrong, CHIP, measurements=[(wrong, 3)]).verdict
    assert result.startswith("Result: The computed values are WRONG.")
    assert worse.startswith("What gets worse: The values differ from the reference")
    review = al.report({"fill": FILL, "wrong": wrong, "shared": CONV.replace(cache_indices=[1, 1])}, CHIP)
    assert review.verdict[0].startswith(
        "Result: There is an ERROR in 1 problem (shared). The computed values are WRONG in 1 problem (wrong)."
    )
    assert table_of(review, "Every problem")["name"].iloc[0] == "shared"


@pytest.mark.parametrize(
    "timings",
    [
        [(CONV, 50), (CONV, EVEN, 63)],
        iter([[CONV, 50], al.Measurement(CONV, 63, EVEN)]),
        [{"problem": CONV, "time_us": 50}, {"problem": CONV, "time_us": 63, "baseDim": 3072}],
        pd.DataFrame({"problem": [CONV, None, CONV], "time_us": [50, 7, 63], "base_dim": [None, None, 3072]}),
    ],
    ids=["tuples", "iterator", "rows", "table"],
)
def test_a_report_takes_every_form_of_timing(timings):
    study = al.report(CONV, CHIP, EVEN, measurements=timings).study
    assert study.measurements == (al.Measurement(CONV, 50), al.Measurement(CONV, 63, EVEN))


def test_no_prediction_chooses_between_two_measurements():
    conv = al.workloads.get("short_chunks")
    even = al.plan(conv, "910B2", base_dim=3072)
    review = al.report(conv, "910B2", {"even": even}, measurements=[(conv, 18), (conv, even, 17), (conv, even, 28)])
    assert "25.0 % SLOWER" in review.verdict[0]  # the median is 22.5
    warm = al.report(conv, "910B2", {"even": even}, measurements=[al.Measurement(conv, 40, even, l2="warm")])
    assert "over the baseline's predicted time" in warm.verdict[1]
