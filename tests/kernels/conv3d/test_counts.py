"""Conv3d's counts and predicted times, for tilings that the vendor never picks."""

import random

import draws
import numpy as np
import pytest
from chips import UNFITTED
from conv3d_loop_nest import walk

import ascend_lab as al
from ascend_lab.kernels.conv3d.counts.work import SHOWN

CHIP = al.Chip.load("910B2")
DOUBLES = ["double_l0a", "double_l0b", "double_l0c", "double_al1", "double_bl1"]


def drawn(seed, scale=1):
    rng = random.Random(seed)
    problem = draws.conv3d_problem(rng, scale)
    return problem, draws.conv3d_tiling(rng, problem, CHIP)


@pytest.mark.parametrize("seed", range(200))
def test_each_cores_counts_equal_a_walk_of_the_loop_nest(seed):
    problem, tiling = drawn(seed)
    result = al.analyze(problem, CHIP, tiling)
    blocks = list(walk(problem, al.to_record(problem, CHIP, tiling), tiling))
    idle = [0] * (CHIP.cube_cores - len(blocks))
    assert {name: result[name].values.tolist() for name in SHOWN} == {
        name: [block[name] for block in blocks] + idle for name in SHOWN
    }
    assert result.active_cores == sum(block["mmad_calls"] > 0 for block in blocks)
    assert result.gm_traffic_bytes >= result.compulsory_bytes
    assert result.padded_work >= result.useful_work


@pytest.mark.parametrize("seed", range(40))
def test_no_time_beats_a_pipe_the_cube_or_the_bandwidth(seed):
    problem, tiling = drawn(seed, scale=5)
    result = al.analyze(problem, CHIP.replace(l2="cold"), tiling)
    assert (result.core_time_us >= result.pipe_time_us * (1 - 1e-12)).all()
    assert result.time_us > result.mmad_fractals.max() / CHIP.clock_mhz
    assert result.time_us > result.compulsory_bytes / CHIP.gm_bandwidth_gbps / 1000
    assert result.imbalance == pytest.approx(float(result.core_time_us.max() / result.core_time_us.mean()))


@pytest.mark.parametrize("seed", range(20))
def test_a_second_buffer_does_not_slow_a_core(seed):
    problem, tiling = drawn(seed, scale=3)
    times = al.sweep(problem, CHIP, tiling, "hold", **dict.fromkeys(DOUBLES, (False, True))).time_us
    for name in DOUBLES:
        # What an L1 load hides behind is itself an estimate, so a faster L0 stage can seem to cost a little.
        assert not (np.log(times).diff(name) > (1e-9 if name.endswith("l1") else 0.05)).any()


def test_without_second_buffers_the_pipes_take_turns():
    # One core and one 16 × 16 tile of K = 32 in two steps, worked by hand from the published costs.
    problem = al.Conv3d((1, 32, 1, 1, 16), 16, 1, bias=False, layout="NDC1HWC0")
    tiling = al.Conv3dTiling(m_l0=16, n_l0=16, k_l0=16, m_al1=16, n_bl1=16, k_al1=32, k_bl1=32)
    cycle_ns = 1 / 1.8
    loads_ns = 11 + 103 + 1024 / 310  # the weights are issued behind the input, and their latencies overlap
    step_ns = (23 + 512 / 256 + 23 + 512 / 128 + 62 + 2 + 1) * cycle_ns
    free_scalar = UNFITTED.costs._replace(buffer_trip_cycles=0, step_cycles_norm=0)
    result = al.analyze(problem, UNFITTED.replace(costs=free_scalar), tiling)
    assert result.core_time_us[0] == pytest.approx((loads_ns + 2 * step_ns + 165 + 512 / 380) / 1000)
    assert result.time_us == pytest.approx(0.5 + 0.12 + 0.06 + 2 + 608 * 2 / 1000 + float(result.core_time_us[0]))
    assert result.imbalance == pytest.approx(24)
    assert result.bottleneck == "launch"


def test_float32_takes_twice_the_cube_cycles_of_hf32():
    problem = al.workloads.get("wan22_dec_mid")
    plain, fast = (al.analyze(problem.replace(hf32=hf32), CHIP) for hf32 in (False, True))
    extra_us = (plain.pipe_time_us - fast.pipe_time_us).sel(pipe="M")
    np.testing.assert_allclose(extra_us, plain.mmad_fractals / CHIP.clock_mhz)


def test_live_input_bytes_are_the_largest_load():
    # Blocks of 32 pixels in rows of 32 never straddle, so they load 3 rows; the buffer allows for 5.
    problem = al.Conv3d((1, 16, 1, 34, 34), 16, (1, 3, 3))
    al1 = al.analyze(problem, CHIP, al.plan(problem, CHIP, m_dim=1, m_l0=32, m_al1=32)).sel(buffer="al1")
    assert (al1.buffer_live_bytes, al1.buffer_bytes) == (32 * 3 * 34, 32 * 5 * 34)


def test_compulsory_traffic_leaves_out_what_a_stride_skips():
    problem = al.Conv3d((1, 16, 4, 6, 8), 16, 1, stride=2, bias=False)
    x, weight, y = 16 * 2 * 3 * 8, 16 * 16, 16 * 2 * 3 * 4
    assert al.analyze(problem, CHIP).compulsory_bytes == 2 * (x + weight + y)


def test_int8_has_a_tiling_and_buffers_but_no_time_or_values():
    problem = al.Conv3d((1, 64, 4, 16, 16), 32, 3, dtype="int8")
    result = al.analyze(problem, CHIP)
    assert result.legal
    assert result.buffer_bytes.sel(buffer="cl0") > 0
    assert np.isnan(result.time_us)
    with pytest.raises(al.ProblemError, match="int8"):
        al.run(problem, CHIP)
