"""Choosing a matmul's tiling, and how its named choices pass through sweeps and files."""

import json

import numpy as np
import pytest
from gestures import send, words_in

import ascend_lab as al
from ascend_lab.cli.subject import axis

PROBLEM, CHIP = al.Matmul(512, 576, 1024, b_layout="column"), "910B3"
NAMED = al.plan(PROBLEM, CHIP, swizzle=[3, 1], template="catlass")


def test_a_named_choice_keeps_its_name():
    assert (NAMED.split, NAMED.swizzle, NAMED.template) == ("round_robin", (3, 1), "catlass")
    assert NAMED.replace(swizzle="[3,1]") == NAMED
    for wrong in (3, (0, 0), "diagonal"):
        with pytest.raises(al.ArgumentError, match=r"Unknown swizzle .* Choose from: 'none', \(1, 0\)"):
            NAMED.replace(swizzle=wrong)


def test_a_named_choice_survives_records_studies_and_exports(tmp_path):
    record = al.to_record(PROBLEM, CHIP, NAMED)
    assert (record["swizzle"], record["template"]) == (6, 2)
    assert al.from_record(PROBLEM, record) == NAMED
    with pytest.raises(al.FormatError, match="'split' is 2, outside 0 to 1"):
        al.from_record(PROBLEM, record | {"split": 2})

    al.Study({"mine": PROBLEM}, CHIP, {"mine": {"banded": NAMED}}).save(tmp_path / "study.toml")
    study = al.Study.load(tmp_path / "study.toml")
    assert (study.problems["mine"], study.tilings["mine"]["banded"]) == (PROBLEM, NAMED)

    for name in ("tiling.json", "tiling.csv"):
        al.export(PROBLEM, CHIP, NAMED, to=tmp_path / name)
    (exported,) = json.loads((tmp_path / "tiling.json").read_text("utf-8"))["tilings"]
    assert al.MatmulTiling(**exported["tiling"]) == NAMED
    assert 'round_robin,"(3, 1)"' in (tmp_path / "tiling.csv").read_text("utf-8")


def test_named_choices_are_read_from_a_table_and_a_command(tmp_path):
    (tmp_path / "times.csv").write_text('name,swizzle,template,time_us\nmine,"[3, 1]",catlass,20\n', "utf-8")
    (measurement,) = al.read_times(tmp_path / "times.csv", CHIP, problems={"mine": PROBLEM})
    assert measurement.tiling == NAMED
    assert axis("none,[1,0],(3, 1)") == ["none", "[1,0]", "(3, 1)"]


def test_a_report_shows_named_choices(tmp_path):
    al.report(PROBLEM, CHIP, tilings={"banded": NAMED}).save(tmp_path / "review.html")
    assert "template=mdl" in (tmp_path / "review.html").read_text("utf-8")


def test_the_explorer_has_a_menu_for_a_named_choice():
    explorer = al.explore(PROBLEM, CHIP)
    send(explorer, "move", "(3, 1)", field="swizzle")
    assert explorer.tiling.swizzle == (3, 1)
    send(explorer, "move", 2, field="rounds")
    assert "split round_robin → rectangles" in words_in(explorer, "headline")
    explorer.close()


def test_a_sweep_labels_named_choices_and_agrees_with_analyze():
    result = al.sweep(PROBLEM, CHIP, swizzle=["none", (3, 1)], template=["mdl", "catlass"])
    point = result.sel(swizzle="(3, 1)", template="catlass")
    assert point["time_us"].item() == al.analyze(PROBLEM, CHIP, NAMED)["time_us"].item()
    assert al.sweep(PROBLEM, CHIP, rounds=[1, 2])["split"].values.tolist() == ["round_robin", "rectangles"]
    legend = al.plots.sweep(result, current=NAMED.as_dict()).figure.findobj(lambda artist: hasattr(artist, "get_text"))
    default_us = al.analyze(PROBLEM, CHIP)["time_us"].item()
    assert {"current", f"default point, {default_us:.4g} µs"} <= {each.get_text() for each in legend}


def test_tune_beats_a_sweep_and_keeps_its_limits():
    best = al.tune(PROBLEM, CHIP)
    swept = al.sweep(PROBLEM, CHIP, base_m=range(16, 257, 16), base_n=range(16, 257, 16), k_rotation=[False, True])
    assert best.lower_bound_us <= al.analyze(PROBLEM, CHIP, best.tiling)["time_us"] <= np.nanmin(swept["time_us"])
    assert al.check(PROBLEM, CHIP, best.tiling) == []
    assert "default tiling" in best.explanation
    assert "does not try every tiling" in best.explanation

    limited = al.tune(PROBLEM, CHIP, max_cores=6, max_memory_bytes=100_000, order="m_outer", template="norm").tiling
    assert (limited.split, limited.order, limited.template) == ("rectangles", "m_outer", "norm")
    assert limited.block_dim <= 6
    assert al.analyze(PROBLEM, CHIP, limited)["memory_used_bytes"].sel(memory="L1") <= 100_000
    assert al.check(PROBLEM, CHIP, limited) == []


@pytest.mark.parametrize("pins", [{}, {"single_m": 512, "l1_k_b": 256, "l1_buffers_b": 1}])
def test_the_time_that_tune_states_is_that_of_a_whole_simulation(pins):
    problem = al.Matmul(1000, 900, 256)
    best = al.tune(problem, CHIP, block_dim=2, base_m=64, base_n=64, base_k=128, **pins)
    assert best.time_us == pytest.approx(al.simulate(problem, CHIP, best.tiling).summary["time_us"].item(), rel=0.02)


def test_tune_keeps_a_small_operand_in_l1():
    problem = al.Matmul(128, 49152, 256)
    result = al.analyze(problem, "910B2", al.tune(problem, "910B2", base_m=128, base_n=128).tiling)
    assert result["gm_a_bytes"].max() == 128 * 256 * 2


def test_the_default_tiling_is_legal_for_any_size():
    for sizes in ((1, 1, 1), (1, 4095, 17), (20, 6144, 16384), (16384, 16384, 16384), (3_000_000, 7, 100)):
        for dtype, chip in (("float16", "910B4"), ("float32", "950PR_9589")):
            assert al.check(al.Matmul(*sizes, dtype, bias=True), chip) == [], (sizes, chip)


def test_the_default_tiling_fills_l1_and_avoids_a_second_wave():
    result = al.analyze(al.Matmul(4096, 4096, 4096), CHIP).sel(memory="L1")
    assert result["memory_used_bytes"] == result["memory_capacity_bytes"] == 512 * 1024
    assert al.analyze(al.Matmul(1024, 576, 6144), CHIP)["fixpipe_calls"].values.tolist() == [1] * 20
