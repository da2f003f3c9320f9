"""Marks that must stand where their words say."""

import pytest

import ascend_lab as al

CHIP, get = al.Chip.load("910B2"), al.workloads.get


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_the_pareto_plot_marks_the_tuned_tiling_also_behind_the_front():
    best = al.tune(layer := get("wan21_dec_mid"), CHIP)
    assert best.tiling != best.pareto["tiling"][0]
    (mark,) = (line for line in al.plots.pareto(best).lines if line.get_label() == "tuned")
    l1_bytes = al.analyze(layer, CHIP, best.tiling).memory_used_bytes.sel(memory="L1").item()
    assert mark.get_xydata().tolist() == [[l1_bytes, best.time_us]]


def test_a_sweep_says_why_no_cell_is_the_vendors():
    problem = get("chat_4k_a")
    between = al.sweep(problem, CHIP, token_block_size=[85, 342])
    assert "vendor's tiling, 220 µs; it lies between the steps" in legend_of(al.plots.sweep(between))
    elsewhere = al.sweep(problem, CHIP, al.plan(problem, CHIP, base_dim=1024), others="hold", token_block_size=[171])
    traffic = al.plots.sweep(elsewhere, "gm_traffic_bytes")
    assert "vendor's tiling is not shown; its other fields differ" in legend_of(traffic)


def test_a_timeline_has_the_scalar_unit_when_that_binds():
    trace = al.simulate(get("r3d18_last"), CHIP, cores=[0])
    work = trace.scalar_work
    assert (work.end_us - work.start_us).sum() == pytest.approx(trace.summary.pipe_time_us.sel(core=0, pipe="S").item())
    assert al.plots.timeline(trace).get_yticklabels()[0].get_text() == "S"
