"""The three views of each kernel agree, and the checks find the vendor's defects by themselves.

Each limit on `analyze`'s time over `simulate`'s is just above the worst of its seeded cases. docs/time_model.md has
the ranges for other seeds.
"""

import json
import random

import draws
import numpy as np
import pytest
from chips import UNFITTED

import ascend_lab as al
from ascend_lab.runtime import launch_log

CHIP = al.Chip.load("910B2")
EIGHT_CORES = CHIP.replace(vector_cores=8)


def assert_counts_agree(trace, analysis, cores=slice(None)):
    exact = [
        name for name, variable in trace.summary.data_vars.items() if variable.basis == "exact" and name in analysis
    ]
    assert {"gm_read_bytes", "gm_write_bytes", "buffer_address", "buffer_bytes", "memory_used_bytes", "legal"} <= set(
        exact
    )
    assert {"vector_calls", "mmad_calls"} & set(exact)
    whole_launch = set() if cores == slice(None) else {"active_cores", "gm_traffic_bytes"}
    for name in set(exact) - whole_launch:
        simulated, counted = (
            result[name].isel(core=cores, missing_dims="ignore") for result in (trace.summary, analysis)
        )
        np.testing.assert_array_equal(simulated, counted, name)
    assert not [finding for finding in trace.findings if finding.severity == "error"]


def simulated(problem, chip, tiling):
    trace, analysis = al.simulate(problem, chip, tiling, al.example_inputs(problem)), al.analyze(problem, chip, tiling)
    assert_counts_agree(trace, analysis)
    return trace, float(analysis.time_us / trace.summary.time_us)


def assert_same_bits(first, second):
    for name in second:
        assert first[name].values.tobytes() == second[name].values.tobytes(), name


@pytest.mark.parametrize("seed", range(60))
def test_the_causal_convs_views_agree(seed):
    rng = random.Random(seed)
    problem = draws.causal_problem(rng)
    tiling = draws.causal_tiling(rng, problem, EIGHT_CORES)
    trace, ratio = simulated(problem, EIGHT_CORES, tiling)
    assert trace.findings == []
    # A known weakness: this small decode of short speculative tasks comes out 3.05 % too slow.
    assert ratio == (pytest.approx(1.0305, abs=0.001) if seed == 42 else pytest.approx(1, abs=0.03))
    assert al.verify(problem, EIGHT_CORES, tiling, outputs=trace.outputs).passed
    if problem.activation is None:
        assert_same_bits(trace.outputs, al.run(problem, EIGHT_CORES, tiling))


@pytest.mark.parametrize("seed", range(60))
def test_conv3ds_views_agree(seed):
    rng = random.Random(seed)
    problem = draws.conv3d_problem(rng)
    tiling = draws.conv3d_tiling(rng, problem, CHIP)
    trace, _ = simulated(problem, CHIP, tiling)
    assert al.verify(problem, CHIP, tiling, outputs=trace.outputs).passed

    moved = trace.events.groupby(["name", "buffer"], observed=True)["amount"].sum()
    analysis = al.analyze(problem, CHIP, tiling)
    assert moved.get(("DataCopy", "al1"), 0) == analysis.gm_input_bytes.sum()
    assert moved.get(("InitConstValue", "al1"), 0) == analysis.l1_input_zero_bytes.sum()
    assert moved.get(("LoadData", "l0a"), 0) == analysis.l0_input_bytes.sum()

    planned = al.plan(problem, CHIP)
    assert al.analyze(problem, CHIP, planned).time_us / al.simulate(
        problem, CHIP, planned
    ).summary.time_us == pytest.approx(1, abs=0.05)


def test_conv3ds_times_mostly_agree_on_tiny_problems_with_any_tiling():
    # The closed form times an average load, which is rough where most chunks are void or every pipe mostly waits.
    errors = []
    for rng in map(random.Random, range(100)):
        tiling = draws.conv3d_tiling(rng, problem := draws.conv3d_problem(rng), CHIP)
        errors.append(
            abs(al.analyze(problem, CHIP, tiling).time_us / al.simulate(problem, CHIP, tiling).summary.time_us - 1)
        )
    assert np.percentile(errors, 90) < 0.03
    assert max(errors) < 0.085


@pytest.mark.parametrize("seed", range(60))
def test_fills_and_elementwises_views_agree(seed):
    problem, tiling = draws.stream_launch(random.Random(seed), CHIP, 1, 30_000)
    trace, ratio = simulated(problem, CHIP, tiling)
    assert ratio == pytest.approx(1, abs=0.02)
    assert_same_bits(trace.outputs, al.run(problem, CHIP, tiling))
    assert al.verify(problem, CHIP, tiling).passed

    problem, tiling = draws.stream_launch(random.Random(seed), CHIP, 2**20, 2**21)
    assert al.analyze(problem, CHIP, tiling).time_us / al.simulate(
        problem, CHIP, tiling
    ).summary.time_us == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("name", al.workloads.names())
def test_the_slowest_core_of_each_preset_agrees(name):
    problem = al.workloads.get(name)
    analysis = al.analyze(problem, CHIP)
    core = int(analysis.core_time_us.argmax("core"))
    trace = al.simulate(problem, CHIP, cores=[core])
    assert_counts_agree(trace, analysis, [core])
    assert analysis.time_us / trace.summary.time_us == pytest.approx(1, abs=0.025)
    assert trace.outputs is None


def test_the_checks_find_fills_two_defects():
    overrun, race = sorted(al.simulate(al.Fill((8, 1023), "int16"), "910B3").findings, key=lambda finding: finding.rule)
    assert (overrun.rule, race.rule) == ("out_of_bounds_write", "pipe_race")
    assert "16 B past its end at 16368, on block 39" in overrun.message
    assert all(word in race.message for word in ("Duplicate on V", "DataCopy on MTE3", "inQueue", "V_MTE3 event"))
    assert [finding.rule for finding in al.simulate(al.Fill(8192, "int16"), "910B3").findings] == ["pipe_race"]


def test_the_checks_find_the_state_race_only_without_the_snapshot():
    problem = al.CausalConv1d([8], 32, has_initial_state=True)
    (race,) = al.simulate(problem, EIGHT_CORES, al.plan(problem, EIGHT_CORES, snapshot=False)).findings
    assert race.rule == "core_race"
    assert "of block 7" in race.message
    assert "bytes 0 to 64 of state" in race.message
    assert al.simulate(problem, EIGHT_CORES).findings == []


def test_the_timeline_of_a_worked_example():
    problem = al.Elementwise("relu", 3 * 4096, "float16")
    chip = UNFITTED.replace(costs=UNFITTED.costs._replace(buffer_trip_cycles=0))
    events = al.simulate(problem, chip, al.StreamTiling(block_dim=1, tile_length=4096, buffers=2)).events
    load, trip, relu = 8192 / 84, 128 + 8192 / 151, (22 + 32) / 1.8
    assert events["pipe"].tolist() == ["MTE2", "V", "MTE3"] * 3
    # The second load follows the first at once; the third waits for the first tile's buffer.
    expected = [0, trip, trip + relu, load, load + trip, load + trip + relu, trip + relu]
    assert (1000 * events.start_us[:7]).tolist() == pytest.approx(expected)
    assert events.iloc[1][["name", "amount", "source", "buffer"]].tolist() == ["Relu", 4096, "inQueue", "outQueue"]


def test_reads_and_writes_share_the_bandwidth():
    problem, chip = al.Elementwise("copy", 2**22), CHIP.replace(l2_bytes=0, gm_bandwidth_gbps=100)
    chip = chip.replace(costs=chip.costs._replace(memory_turnaround=0))
    assert al.simulate(problem, chip).summary.core_time_us.max() == pytest.approx(2 * 2**23 / 100e3, rel=0.01)


@pytest.mark.parametrize("changes", [{"m_l0": 0}, {"double_l0c": True}])
def test_a_bad_tiling_is_a_finding(changes):
    problem = al.workloads.get("wan21_dec_mid")
    tiling = al.vendor_tiling(problem, CHIP).replace(**changes)
    trace = al.simulate(problem, CHIP, tiling, cores=[0])
    assert trace.findings[0].rule == trace.summary.reason == al.analyze(problem, CHIP, tiling).reason
    assert "illegal" in repr(trace)


def test_too_many_instructions_are_refused_with_the_cores_that_fit(monkeypatch):
    problem = al.workloads.get("wan21_dec_mid")
    inputs = al.example_inputs(problem)  # with values, a part will not do
    monkeypatch.setattr(launch_log, "MAX_INSTRUCTIONS", 24_000)
    with pytest.raises(al.ProblemError, match=r"cores=range\(9\)"):
        al.simulate(problem, CHIP, inputs=inputs)
    monkeypatch.setattr(launch_log, "MAX_INSTRUCTIONS", 6000)
    with pytest.raises(al.ProblemError, match=r"cores=\[0, 1\] *\) would fit"):
        al.simulate(problem, CHIP, inputs=inputs)
    assert len(al.simulate(al.workloads.get("wan21_dec_mid"), CHIP, cores=[0, 1]).events) <= 6000


def test_the_chrome_trace_has_a_track_for_each_pipe_without_overlaps(tmp_path):
    trace = al.simulate(al.workloads.get("short_chunks"), CHIP, cores=[0, 3])
    trace.to_chrome_trace(tmp_path / "trace.json")
    records = json.loads((tmp_path / "trace.json").read_text("utf-8"))["traceEvents"]
    slices = [record for record in records if record["ph"] == "X"]
    assert len(slices) == len(trace.events)
    for track in (record for record in records if record["name"] == "thread_name"):
        ends = [round(1000 * t) for s in slices if s["tid"] == track["tid"] for t in (s["ts"], s["ts"] + s["dur"])]
        assert ends
        assert ends == sorted(ends)


def test_the_timeline_plot_shows_a_row_for_each_pipe():
    trace = al.simulate(al.workloads.get("wan21_dec_mid"), CHIP, cores=[2])
    ax = al.plots.timeline(trace)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["S", "MTE2", "MTE1", "M", "FIX"]
    assert "core 2: 0 to" in ax.get_title("left")
    assert al.plots.core_load(trace.summary).get_title("left") == "Load on the simulated cores"
    with pytest.raises(al.ArgumentError, match=r"\[2\]"):
        al.plots.timeline(trace, core=0)
