"""`plan` for conv3d: pinned fields stay, and the rest become legal with as few moves as will do."""

import random

import draws
import pytest

import ascend_lab as al
from ascend_lab.analysis.tilings import kernel_for

CHIP = al.Chip.load("910B2")
LAYERS = [name for name in al.workloads.names() if isinstance(al.workloads.get(name), al.Conv3d)]
MID = al.workloads.get("wan21_dec_mid")


def errors(problem, tiling):
    return [finding for finding in al.check(problem, CHIP, tiling) if finding.severity == "error"]


def moved(before, after):
    return {name for name, value in after.as_dict().items() if value != getattr(before, name)}


@pytest.mark.parametrize("seed", range(100))
def test_any_one_or_two_fields_of_a_legal_tiling_can_be_pinned(seed):
    rng = random.Random(seed)
    problem = al.workloads.get(LAYERS[seed]) if seed < len(LAYERS) else draws.conv3d_problem(rng, scale=6)
    start, goal = al.vendor_tiling(problem, CHIP), draws.conv3d_tiling(rng, problem, CHIP).as_dict()
    for names in [[name] for name in goal] + [rng.sample(list(goal), 2) for _ in range(20)]:
        pinned = {name: goal[name] for name in names}
        planned = al.plan(problem, CHIP, start, **pinned)
        assert planned.as_dict().items() >= pinned.items()
        assert not errors(problem, planned), pinned


@pytest.mark.parametrize("seed", range(50))
def test_a_legal_tiling_stays_as_it_is(seed):
    rng = random.Random(seed)
    problem = draws.conv3d_problem(rng, scale=4)
    tiling = draws.conv3d_tiling(rng, problem, CHIP)
    assert al.plan(problem, CHIP, tiling) == tiling
    for name, value in tiling.as_dict().items():
        assert al.plan(problem, CHIP, tiling, **{name: value}) == tiling, name


@pytest.mark.parametrize("seed", range(50))
def test_a_start_of_nonsense_is_mended(seed):
    rng = random.Random(seed)
    problem = draws.conv3d_problem(rng, scale=4)
    vendor = al.vendor_tiling(problem, CHIP)
    sizes = [name for name, value in vendor.as_dict().items() if not isinstance(value, bool)]
    broken = vendor.replace(**{name: rng.choice([-3, 0, 7, 100, 5000, 2**62]) for name in rng.sample(sizes, 3)})
    assert not errors(problem, al.plan(problem, CHIP, broken))


@pytest.mark.parametrize("name", LAYERS)
def test_the_default_sweep_is_mostly_legal_and_holds_the_vendors_point(name):
    problem = al.workloads.get(name)
    result, vendor = al.sweep(problem, CHIP), al.vendor_tiling(problem, CHIP)
    assert result.legal.ndim == 2
    assert result.legal.size >= 9
    assert result.legal.mean() >= 0.75
    assert (
        result.time_us.sel({axis: getattr(vendor, axis) for axis in result.legal.dims})
        == al.analyze(problem, CHIP).time_us
    )


def test_l1_blocks_follow_the_tile_and_the_split_stays():
    vendor = al.vendor_tiling(MID, CHIP)
    planned = al.plan(MID, CHIP, m_l0=48)
    assert moved(vendor, planned) == {"m_l0", "m_al1"}
    assert planned.m_al1 % 48 == 0


def test_the_other_axes_refill_the_cores():
    planned = al.plan(MID, CHIP, m_dim=4)
    assert (planned.m_dim, planned.n_dim) == (4, 6)


def test_a_sweep_follows_exactly_as_plan_does():
    axes = {"n_l0": [16, 96, 256], "m_dim": [1, 5, 24], "bl1_bypass": [False, True], "m_l0": [32, 400]}
    result = al.sweep(MID, CHIP, **axes)
    vendor = al.vendor_tiling(MID, CHIP)
    for point, row in result.drop_dims("memory").to_dataframe(list(axes)).iterrows():
        planned = al.plan(MID, CHIP, **dict(zip(axes, point, strict=True)))
        assert {name: row.get(name, getattr(vendor, name)) for name in planned.fields() if name not in axes} == {
            name: value for name, value in planned.as_dict().items() if name not in axes
        }
        assert row.time_us == pytest.approx(al.analyze(MID, CHIP, planned).time_us.item(), nan_ok=True)


@pytest.mark.parametrize("name", ["wan21_dec_mid", "x3dm_depthwise", "qwen2vl_patch"])
def test_nearly_every_useful_value_is_reachable(name):
    problem = al.workloads.get(name)
    kernel, vendor = kernel_for(problem, CHIP), al.vendor_tiling(problem, CHIP)
    for field in ("batch_dim", "do_dim", "m_dim", "n_dim", "group_dim", "m_l0", "bl1_bypass", "double_l0c"):
        assert al.sweep(problem, CHIP, **{field: kernel.planner.useful_values(field, vendor)}).legal.all(), field
