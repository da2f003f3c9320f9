"""`tune` against sweeps of whole spaces, and against random tilings where the space is too large."""

import math
import random

import draws
import numpy as np
import pytest

import ascend_lab as al
from ascend_lab.analysis.tilings import kernel_for
from ascend_lab.analysis.tuning.limits import best_within, limits_of
from ascend_lab.kernels.conv3d.model.layer import layer_of
from ascend_lab.kernels.conv3d.tuning import bounds

CHIP = al.Chip.load("910B2")
FLAGS = (False, True)


def exhaustive_us(problem, chip, axes, allowed=lambda result: True):
    """The least time of any legal point with no finding that the problem does not have anyway."""
    start = al.vendor_tiling(problem, chip)
    result = al.sweep(problem, chip, start, "hold", **axes)
    times = result.time_us.where(allowed(result)).values.ravel()
    for index in np.flatnonzero(np.isfinite(times))[np.argsort(times[np.isfinite(times)])]:
        place = np.unravel_index(index, result.time_us.shape)
        tiling = start.replace(**{name: values[at] for (name, values), at in zip(axes.items(), place, strict=True)})
        if not {finding.rule for finding in al.check(problem, chip, tiling)} & {"stale_tile_count", "reserved_memory"}:
            return times[index]
    return math.inf


def small_layer(rng):
    """A layer, a chip on which its buffers and the bandwidth matter, and axes that hold every legal tiling."""
    while True:
        problem = draws.conv3d_problem(rng)
        sizes = {name: 1024 * rng.choice([1, 2, 4, 64]) for name in ("l0a_bytes", "l0b_bytes", "l0c_bytes")}
        chip = CHIP.replace(
            cube_cores=rng.randint(1, 4),
            l1_bytes=1024 * rng.choice([8, 16, 64]),
            gm_bandwidth_gbps=rng.choice([20, 1490]),
            l2_bandwidth_gbps=rng.choice([100, 5832]),
            l2_bytes=rng.choice([20_000, 2**27]),
            costs=CHIP.costs._replace(buffer_trip_cycles=rng.choice([1, 114])),
            **sizes,
        )
        try:
            record = al.to_record(problem, chip)
        except al.ProblemError:
            continue
        c0, c1, slab = record["cin0"], record["cin1"], record["cin0"] * math.prod(problem.kernel_size[1:])
        chunks = sorted({slab * j for j in (*draws.divisors(c1), *range(c1, problem.kernel_size[0] * c1 + 1, c1))})
        chunks = list(range(16, max(16, c1 * c0) + 1, 16)) if problem.pointwise and c0 == 8 else chunks
        pixels, channels = draws.up(record["orgHo"] * record["orgWo"], 16), draws.up(record["coutOpt"], 16)
        extents = (problem.input_shape[0], record["groupOpt"], record["orgDo"], channels // 16, pixels)
        axes = {
            name: range(1, min(extent, chip.cube_cores) + 1)
            for name, extent in zip(("batch_dim", "group_dim", "do_dim", "n_dim", "m_dim"), extents, strict=True)
        } | {
            "m_al1": range(16, 2 * pixels - 15, 16),
            "m_l0": range(16, pixels + 1, 16),
            "n_l0": range(16, channels + 1, 16),
            "k_l0": [k for k in range(c0, chunks[-1] + 1, c0) if any(chunk % k == 0 for chunk in chunks)],
            "k_al1": chunks,
            "k_bl1": [0, *chunks],
            "n_bl1": range(0, 2 * channels - 15, 16),
            "iterate_mn_order": (0, 1),
            "bl1_bypass": FLAGS,
            "bias_full_load": FLAGS[: 1 + problem.bias],
            **{f"double_{name}": FLAGS for name in ("l0a", "l0b", "l0c", "al1", "bl1")},
        }
        if 100_000 < math.prod(map(len, axes.values())) < 2_000_000:
            return problem, chip, axes


def searched_best(problem, chip, max_memory_bytes=None, **pins):
    """Before simulation confirms it."""
    kernel = kernel_for(problem, chip)
    return best_within(kernel, limits_of(kernel, al.vendor_tiling(problem, chip), pins, None, max_memory_bytes))


def assert_optimal(least_us, problem, chip, **limits):
    if least_us == math.inf:
        with pytest.raises(al.TilingError, match="No legal tiling"):
            al.tune(problem, chip, **limits)
        return
    best = al.tune(problem, chip, **limits)
    assert best.analyzed_time_us == al.analyze(problem, chip, best.tiling).time_us
    assert best.lower_bound_us <= least_us * (1 + 1e-8) or best.tiling == best.baseline
    searched = searched_best(problem, chip, **limits)
    is_vendors = searched.tiling == best.baseline
    assert searched.time_us == pytest.approx(min(least_us, searched.time_us if is_vendors else math.inf))
    if best.tiling not in (searched.tiling, best.baseline):  # a runner-up, which must have won in simulation
        assert best.time_us < al.simulate(problem, chip, searched.tiling).summary.time_us * 1.005


@pytest.mark.parametrize("seed", range(40))
def test_conv3d_equals_the_exhaustive_optimum(seed):
    rng = random.Random(seed)
    problem, chip, axes = small_layer(rng)
    pins = {name: rng.choice(axes[name]) for name in rng.sample(list(axes), seed % 3)}
    least_us = exhaustive_us(problem, chip, axes | {name: [value] for name, value in pins.items()})
    assert_optimal(least_us, problem, chip, **pins)


@pytest.mark.parametrize("seed", range(8))
def test_conv3d_keeps_to_a_cap_on_memory(seed):
    problem, chip, axes = small_layer(random.Random(seed + 100))
    cap = chip.l1_bytes // 3
    least_us = exhaustive_us(problem, chip, axes, lambda result: result.memory_used_bytes.sel(memory="L1") <= cap)
    assert_optimal(least_us, problem, chip, max_memory_bytes=cap)


@pytest.mark.parametrize("seed", range(80))
def test_the_causal_conv_equals_the_exhaustive_optimum(seed):
    rng = random.Random(seed)
    problem = draws.causal_problem(rng).replace(dim=16 * rng.choice([1, 3, 7, 20, 40]))
    chip = al.Chip.load(rng.choice(["910B2", "950DT_9581"]))
    chip = chip.replace(vector_cores=rng.choice([1, 5, 8, 48]), gm_bandwidth_gbps=rng.choice([5, 1490]))
    axes = {"base_dim": range(16, problem.dim + 33, 16)}
    axes |= {"token_block_size": range(1, problem.num_tokens + 2)} if problem.prefill else {"block_dim": range(1, 300)}
    pins = {name: rng.choice(axes[name][:20]) for name in rng.sample(list(axes), seed % 4 == 0)}
    least_us = exhaustive_us(problem, chip, axes | {name: [value] for name, value in pins.items()})
    assert_optimal(least_us, problem, chip, **pins)


@pytest.mark.parametrize("seed", range(12))
def test_a_stream_equals_the_exhaustive_optimum(seed):
    chip = CHIP.replace(vector_cores=8, ub_bytes=16128)
    problem, _ = draws.stream_launch(random.Random(seed), CHIP, 1, 10**6)
    buffers = [2] if isinstance(problem, al.Fill) else range(1, 9)  # FillV2 is built with two
    axes = {"block_dim": range(1, 9), "tile_length": range(4, 16400, 4), "buffers": buffers}
    assert_optimal(exhaustive_us(problem, chip, axes), problem, chip)


@pytest.mark.parametrize("name", al.workloads.names())
def test_each_preset_is_tuned_legally_and_no_neighbour_beats_the_bound(name):
    problem = al.workloads.get(name)
    best = al.tune(problem, CHIP)
    found = {finding.rule for finding in al.check(problem, CHIP, best.tiling)} - {"pipe_race", "out_of_bounds_write"}
    assert found == ({"runs_as_matmul"} if name in ("qwen2vl_patch", "qwen3vl_patch") else set())
    assert best.time_us <= best.baseline_time_us
    searched = searched_best(problem, CHIP)
    assert searched.lower_bound_us <= searched.time_us
    if not isinstance(problem, al.Matmul):  # whose search is a heuristic, with only the cube's work as its bound
        # A known weakness: each bound takes one pipe alone, but there several pipes bind at once.
        assert searched.lower_bound_us > (0.7 if name == "x3dm_depthwise" else 0.8) * searched.time_us
    for start in (searched.tiling, best.baseline):
        nearby = al.sweep(problem, CHIP, start).time_us.min()
        assert nearby >= best.lower_bound_us * (1 - 1e-8)
        assert nearby > 0.99 * searched.time_us


@pytest.mark.parametrize("seed", range(150))
def test_conv3ds_bounds_lie_below_the_time_of_any_tiling_under_them(seed):
    rng = random.Random(seed)
    problem = draws.conv3d_problem(rng, rng.choice([1, 3, 6]))
    chip = CHIP.replace(l2_bytes=rng.choice([10**5, 2**27]), gm_bandwidth_gbps=rng.choice([50, 1490, 9000]))
    tiling, kernel = draws.conv3d_tiling(rng, problem, chip), kernel_for(problem, chip)
    layer, machine, result = layer_of(problem, chip), kernel.machine, al.analyze(problem, chip, tiling)
    split, resident = bounds.split_of(layer, machine, tiling), (tiling.k_al1 == layer.k, tiling.k_bl1 == layer.k)
    moving_us, traffic = bounds.l1_floor_us(layer, machine, split, tiling, resident, np.zeros((25, 0)))
    stepping_us = [bounds.l0_floor_us(layer, machine, split, tiling, hopeful) for hopeful in (False, True)]
    assert max(bounds.split_floor_us(layer, machine, split), moving_us, *stepping_us) <= result.time_us * (1 + 1e-9)
    assert traffic <= result.gm_traffic_bytes
