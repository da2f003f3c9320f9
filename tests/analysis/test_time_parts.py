import re

import pytest

import ascend_lab as al
from ascend_lab.analysis.gains import rated_analysis
from ascend_lab.analysis.tilings import resolve
from ascend_lab.analysis.time_parts import causes_in_time

CHIP, get = al.Chip.load("910B2"), al.workloads.get
PARTS = [f"{part}_time_us" for part in ("launch", "arithmetic", "copy", "scalar", "waiting", "imbalance")]


@pytest.mark.parametrize(
    "problem",
    [*map(get, ("mixed_4k", "decode_1", "hunyuan_enc_down", "fill_1m")), get("short_chunks").using("diagonal")],
    ids=lambda problem: problem.describe(),
)
def test_the_parts_add_up_and_the_launch_is_what_the_slowest_core_leaves(problem):
    result = al.analyze(problem, CHIP)
    parts_us = [result[name].item() for name in PARTS]
    assert min(parts_us) >= 0
    assert sum(parts_us) == pytest.approx(result.time_us.item())
    assert parts_us[0] == pytest.approx((result.time_us - result.core_time_us.max()).item())


def test_idle_cores_are_an_uneven_load():
    result = al.analyze(problem := al.Elementwise("exp", 12 * 2**16), CHIP, al.plan(problem, CHIP, block_dim=12))
    assert result.imbalance_time_us.item() == pytest.approx(result.core_time_us[0].item() * 36 / 48)
    assert result.arithmetic_time_us.item() == pytest.approx(result.pipe_time_us.sel(core=0, pipe="V").item() / 4)


def test_the_load_is_the_cause_only_if_it_changes():
    problem = al.Elementwise("exp", 48 * 2**16)

    def result(block_dim, buffers):
        return al.analyze(problem, CHIP, al.plan(problem, CHIP, block_dim=block_dim, tile_length=4096, buffers=buffers))

    single, double, all_cores = result(12, 1), result(12, 2), result(48, 2)
    saved_us = (single.time_us - double.time_us).item()
    assert causes_in_time(single, double) == [
        f"Less waiting between instructions saves a predicted {saved_us:.1f} µs on the slowest core."
    ]
    assert causes_in_time(double, all_cores)[0].startswith("A more even load saves")


def test_cores_that_fall_idle_do_not_inflate_a_gain():
    problem = get("matmul_20x6144x16384")
    before, after = (al.analyze(problem, CHIP, tiling) for tiling in (None, al.tune(problem, CHIP).tiling))
    assert after.active_cores < before.active_cores
    saved_us = float(re.search(r"copies saves a predicted ([\d.]+)", causes_in_time(before, after)[0])[1])
    old_us, new_us = (each.pipe_time_us.sel(pipe="MTE2").max().item() for each in (before, after))
    assert saved_us == pytest.approx(old_us - new_us, abs=2)


def test_no_parts_without_a_time_for_every_core():
    problem = get("short_chunks")
    assert al.analyze(problem, CHIP, al.plan(problem, CHIP).replace(base_dim=6144))[PARTS].to_array().isnull().all()
    assert al.simulate(problem, CHIP, cores=[0]).summary[PARTS].to_array().isnull().all()


def test_a_reports_pictures_have_the_time_that_tune_states():
    best = al.tune(layer := get("r3d18_down"), CHIP)
    result = rated_analysis(*resolve(layer, CHIP, best.tiling))
    assert result.time_us.item() == pytest.approx(best.time_us) != best.analyzed_time_us
    assert result.core_time_us.values == pytest.approx(
        al.simulate(layer, CHIP, best.tiling).summary.core_time_us.values, rel=0.03
    )
