"""A kernel with an error: it gets a time that is never rated, or it tolerates the rule."""

import math

import numpy as np
import pytest
import xarray as xr
from faulty_kernels import X, double, doubling
from matplotlib.figure import Figure

import ascend_lab as al
from ascend_lab import plots
from ascend_lab import runtime as rt
from ascend_lab.analysis.execution.simulate import simulate_core
from ascend_lab.analysis.tilings import kernel_for

CHIP = "910B2"
RACY, TOLERANT = doubling().problem(x=X), doubling(tolerate="pipe_race").problem(x=X)
ADVICE = r"pipe_race does no harm here, pass tolerate=\('pipe_race',\)"


def tiling(problem, **fields):
    return al.vendor_tiling(problem, CHIP).replace(**fields)


def test_a_tolerated_rule_is_a_warning_and_every_verb_goes_on():
    findings = al.check(TOLERANT, CHIP)
    assert {(each.severity, each.rule) for each in findings} == {("warning", "pipe_race")}
    assert all("tolerated" in each.message for each in findings)
    for result in (al.analyze(TOLERANT, CHIP), al.simulate(TOLERANT, CHIP).summary):
        assert result.legal
        assert not result.faulty
    np.testing.assert_array_equal(al.run(TOLERANT, CHIP).y, 2 * al.example_inputs(TOLERANT).x)
    assert al.verify(TOLERANT, CHIP).passed
    assert al.sweep(TOLERANT, CHIP, block_dim=[1, 2]).time_us.notnull().all()
    assert not al.tune(TOLERANT, CHIP, fault=0, length=4096).tiling.fenced
    assert al.check(TOLERANT, CHIP, tiling(TOLERANT, fenced=True)) == []
    assert al.analyze(TOLERANT, CHIP, tiling(TOLERANT, fault=4)).reason == "core_race"


@pytest.mark.parametrize(
    ("rule", "fields"),
    [
        ("deadlock", {"fault": 1}),
        ("kernel_exception", {"fault": 2}),
        ("misuse", {"fault": 3}),
        ("ub_overflow", {"length": 1 << 16}),
    ],
)
def test_what_cannot_start_or_end_is_neither_tolerated_nor_timed(rule, fields):
    problem = doubling(tolerate=("pipe_race", rule)).problem(x=X)
    launch = problem, CHIP, tiling(problem, **fields)
    for result in (al.analyze(*launch), al.simulate(*launch).summary):
        assert (result.legal, result.faulty, result.reason) == (False, False, rule)
        assert result.time_us.isnull()
    with pytest.raises(al.TilingError, match="cannot be tolerated") as refusal:
        al.run(*launch)
    assert "tolerate=" not in str(refusal.value)


@pytest.mark.parametrize(("given", "words"), [("piperace", "Did you mean 'pipe_race'"), (True, "Name the rules")])
def test_an_unknown_rule_is_refused(given, words):
    with pytest.raises(al.ArgumentError, match=words):
        doubling(tolerate=given)


@pytest.mark.parametrize("auto_sync", [True, False])
def test_auto_sync_reaches_the_cores(auto_sync):
    seen = set()

    @al.kernel(outputs=lambda x: {"y": x}, auto_sync=auto_sync)
    def look(core: rt.Core, x, y):
        seen.add(core.auto_sync)

    al.check(look.problem(x=X), CHIP)
    assert seen == {auto_sync}


def test_a_faulty_kernel_has_a_time_that_is_marked(tmp_path):
    trace, result = al.simulate(RACY, CHIP), al.analyze(RACY, CHIP)
    for each in (trace.summary, result):
        assert (each.legal, each.faulty, each.reason) == (False, True, "pipe_race")
        assert each.time_us == al.analyze(TOLERANT, CHIP).time_us
        assert "faulty" in each.time_us.long_name
    assert "µs (of a FAULTY kernel (pipe_race)" in repr(trace)
    assert "FAULTY" in plots.timeline(trace, ax=Figure().subplots()).get_title("left")
    result.to_netcdf(tmp_path / "result.nc")
    assert xr.load_dataset(tmp_path / "result.nc").faulty


def test_one_cores_timeline_is_marked_for_a_race_between_cores():
    racing = tiling(RACY, fenced=True, fault=4)
    assert simulate_core(kernel_for(RACY, CHIP), racing, 1).summary.faulty


def test_tune_does_not_newly_break_a_tolerated_rule():
    @al.kernel(space={"fenced": (False, True)}, outputs=lambda x: {"y": x}, tolerate="pipe_race")
    def careful(core, x, y, *, block_dim=2, fenced=True):
        double(core, x, y, fenced=fenced)

    problem = careful.problem(x=X)
    unfenced = tiling(problem, fenced=False)
    assert al.analyze(problem, CHIP, unfenced).time_us < al.analyze(problem, CHIP).time_us
    assert al.tune(problem, CHIP).tiling.fenced


def test_a_faulty_time_never_wins():
    fenced = tiling(RACY, fenced=True)
    assert al.analyze(RACY, CHIP).time_us < al.analyze(RACY, CHIP, fenced).time_us
    assert al.sweep(RACY, CHIP, fenced=[False, True]).time_us.isnull().values.tolist() == [True, False]
    best = al.tune(RACY, CHIP, fault=0, block_dim=2, length=1024)
    assert best.tiling == fenced
    assert math.isnan(best.speedup)
    row = al.compare([RACY], CHIP, lambda *_: tiling(RACY), lambda *_: fenced).iloc[0]
    assert row.reason == "pipe_race"
    assert math.isnan(row.speedup)


def test_a_report_shows_a_faulty_time_and_gives_no_speed_up(tmp_path):
    tilings = {"baseline": tiling(RACY, fenced=True), "mine": tiling(RACY)}
    al.report(RACY, CHIP, tilings=tilings).save(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f"{al.analyze(RACY, CHIP).time_us.item():.1f} µs (FAULTY: pipe_race)" in page
    assert "no speed-up" in page
    assert "as fast" not in page
    assert "<b>*</b>" not in page  # of the line that the finding quotes


def test_a_measured_faulty_time_is_not_rated_either(tmp_path):
    tilings = {"baseline": tiling(RACY, fenced=True), "mine": tiling(RACY)}
    times = [al.Measurement(RACY, time_us, each) for time_us, each in zip((9, 3), tilings.values(), strict=True)]
    al.report(RACY, CHIP, tilings=tilings, measurements=times).save(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Measured time of “mine”: 3.0 µs" in page
    assert "as fast" not in page


def test_a_verdict_names_what_is_tolerated(tmp_path):
    al.report(TOLERANT, CHIP, tilings={"mine": tiling(TOLERANT, block_dim=4)}).save(tmp_path / "report.html")
    assert "The kernel tolerates pipe_race" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_refusals_tell_how_to_tolerate():
    problem = doubling(can_be_fenced=False).problem(x=X)
    with pytest.raises(al.TilingError, match=ADVICE):
        al.run(problem, CHIP)
    with pytest.raises(al.TilingError, match=ADVICE):
        al.tune(problem, CHIP, budget=3)
    with pytest.warns(UserWarning, match=ADVICE):
        assert al.sweep(problem, CHIP, block_dim=[1, 2]).time_us.isnull().all()


def test_tune_does_not_take_a_tolerated_error_on_a_new_line():
    @al.kernel(space={"fenced": (False, True)}, outputs=lambda x: {"x": x}, tolerate="pipe_race")
    def twice(core, x, *, fenced=True):
        pipe = rt.TPipe(core)
        pipe.init_buffer(holder := rt.TBuf(), 4096)
        tile = holder.get("float32")
        rt.data_copy(tile, x, 1024)
        rt.abs(tile, tile, 1024)
        if fenced:
            rt.pipe_barrier("ALL")
        rt.data_copy(x, tile, 1024)

    problem = twice.problem(x=al.TensorSpec(1024, "float32"))
    assert al.analyze(problem, CHIP, tiling(problem, fenced=False)).time_us < al.analyze(problem, CHIP).time_us
    assert al.tune(problem, CHIP).tiling.fenced


def test_an_exception_is_named_once_although_another_block_waits():
    @al.kernel(space={"block_dim": (2,)}, outputs=lambda x: {"x": x})
    def second_fails(core, x, *, block_dim=2):
        assert core.block_idx == 0
        rt.sync_all()

    (finding,) = al.check(second_fails.problem(x=X), CHIP)
    assert "assert core.block_idx" in finding.message
