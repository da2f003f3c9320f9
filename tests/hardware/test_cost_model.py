"""Each mechanism against a worked example, and all of them against the rooflines."""

import random

import draws
import pytest
from chips import UNFITTED

import ascend_lab as al

MIB = 2**20


def core_us(problem, chip, tiling=None):
    return al.analyze(problem, chip, tiling).core_time_us.max().item()


def test_launching_grows_with_the_blocks_and_the_tiling_struct():
    def launch_us(problem, **pins):
        result = al.analyze(problem, UNFITTED, al.plan(problem, UNFITTED, **pins))
        return result.time_us.item() - result.core_time_us.max().item()

    assert launch_us(al.Fill(2**16), block_dim=1) == pytest.approx(0.5 + 0.12 + 64 * 0.002)
    assert launch_us(al.Fill(2**16), block_dim=40) == pytest.approx(0.5 + 40 * 0.12 + 64 * 0.002)
    assert launch_us(al.CausalConv1d([480], 64)) == pytest.approx(0.5 + 48 * 0.12 + 2 + 2264 * 0.002)
    decode = al.CausalConv1d([1], 64, mode="decode")
    assert launch_us(decode, block_dim=1) == pytest.approx(0.5 + 0.12 + 2 + 216 * 0.002)


@pytest.mark.parametrize(
    ("l2", "l2_mib", "read_mib", "written_back_mib"),
    [
        ("warm", 192, 0, 0),
        ("cold", 192, 64, 0.1 * 128),  # only what it displaces is written back
        ("cold", 32, 64, 64 * (1 - 32 / 128) + 0.1 * 32),
        ("warm", 32, 64, 64 * (1 - 32 / 128) + 0.1 * 32),  # a loop over too much finds nothing left
    ],
)
def test_l2_decides_which_bytes_reach_memory(l2, l2_mib, read_mib, written_back_mib):
    chip = UNFITTED.replace(l2=l2, l2_bytes=l2_mib * MIB, gm_bandwidth_gbps=100, l2_bandwidth_gbps=400)
    missed = read_mib + written_back_mib
    expected_ns = ((missed + 0.3 * min(read_mib, written_back_mib)) / 100 + (128 - missed) / 400) * MIB
    assert core_us(al.Elementwise("copy", 32 * MIB), chip) == pytest.approx(expected_ns / 1000, rel=0.01)


def test_a_miss_adds_memorys_latency_to_each_lone_load():
    problem, tiling = al.Elementwise("relu", 100 * 4096), al.StreamTiling(block_dim=1, tile_length=4096, buffers=1)
    slower = core_us(problem, UNFITTED.replace(l2="cold"), tiling) - core_us(problem, UNFITTED, tiling)
    assert slower == pytest.approx(100 * 0.128)


def test_small_tiles_wait_for_the_scalar_unit():
    problem, tiling = al.Elementwise("relu", 1000 * 128), al.StreamTiling(block_dim=1, tile_length=128, buffers=4)
    for result in (al.analyze(problem, UNFITTED, tiling), al.simulate(problem, UNFITTED, tiling).summary):
        assert result.pipe_time_us.sel(core=0, pipe="S") == pytest.approx(1000 * 2 * 114 / 1800)
        assert result.bottleneck == "S"


def test_bypassed_weights_pay_for_l2_and_when_they_do_not_fit_for_memory():
    problem = al.Conv3d((1, 512, 1, 96, 96), 512, (1, 3, 3), bias=False)
    tiling = al.plan(problem, UNFITTED, bl1_bypass=True, n_dim=1, m_dim=24, m_l0=64)
    result = al.analyze(problem, UNFITTED, tiling)
    weights = result.gm_weight_bytes.sum().item()
    assert weights == 24 * 6 * 512 * 512 * 9 * 2  # all of them for each of a core's 6 tiles
    assert core_us(problem, UNFITTED.replace(l2_bandwidth_gbps=100), tiling) > weights / 100e3
    slow_memory = UNFITTED.replace(gm_bandwidth_gbps=100, l2="cold")
    assert core_us(problem, slow_memory, tiling) < 0.2 * weights / 100e3
    small_l2 = slow_memory.replace(l2_bytes=MIB)
    assert core_us(problem, small_l2, tiling) > 0.9 * weights / 100e3
    assert al.simulate(problem, small_l2, tiling, cores=[0]).summary.core_time_us[0] > 0.9 * weights / 100e3


def test_the_950_runs_the_rolling_token_as_two_register_loops():
    chip = al.Chip.load("950DT_9581").replace(vector_cores=1)
    chip = chip.replace(costs=chip.costs._replace(vector_head_cycles=35, register_loop_share=0.5))
    cycles = 3 * 35 + 64 * (1 + 0.5 * (2 + 6 + 3 * 2 + 2 * 2 + 8))  # the output's Cast is in neither loop
    for verb in (al.analyze, lambda *given: al.simulate(*given).summary):
        short, longer = (verb(al.CausalConv1d([tokens], 4096), chip).time_us.item() for tokens in (20, 21))
        assert longer - short == pytest.approx(cycles / 1650)


def test_the_vendors_example_may_fill_the_end_of_ub():
    problem, tiling = al.Elementwise("add", 2**22), al.StreamTiling(block_dim=48, tile_length=16384, buffers=2)
    for findings in (al.check(problem, "910B1", tiling), al.simulate(problem, "910B1", tiling, cores=[0]).findings):
        assert [(finding.severity, finding.rule) for finding in findings] == [("warning", "reserved_memory")]
    assert al.analyze(problem, "910B1", tiling.replace(tile_length=16400)).reason == "ub_overflow"


def drawn_launch(rng, chip, kind):
    if kind == "stream":
        return draws.stream_launch(rng, chip, 1, 2 ** rng.randrange(8, 30))
    if kind == "causal":
        lengths = [rng.randrange(1, 2 ** rng.randrange(1, 14)) for _ in range(rng.randrange(1, 30))]
        problem = al.CausalConv1d(lengths, 16 * rng.randrange(1, 600), rng.randrange(2, 5), bias=rng.random() < 0.5)
        return problem, al.plan(problem, chip, base_dim=256 * rng.randrange(1, 17))
    problem = al.workloads.get(rng.choice(["wan21_dec_mid", "hunyuan_enc_down", "cogvideox_dec_full_res"]))
    problem = problem if rng.random() < 0.5 else draws.conv3d_problem(rng)
    return problem, draws.conv3d_tiling(rng, problem, chip)


@pytest.mark.parametrize("kind", ["stream", "causal", "conv3d"])
@pytest.mark.parametrize("seed", range(40))
def test_no_prediction_beats_a_roofline(kind, seed):
    rng = random.Random(seed)
    names = ["910B1", "910B3", "910B4"] + ["950PR_9589", "950DT_9581"] * (kind != "conv3d")
    chip = al.Chip.load(rng.choice(names)).replace(l2=rng.choice(["warm", "cold"]))
    problem, tiling = drawn_launch(rng, chip, kind)
    result = al.analyze(problem, chip, tiling)
    if not result.legal:
        result = al.analyze(problem, chip, al.plan(problem, chip, tiling))
    if kind == "conv3d":
        cycles = max(result.mmad_fractals.max().item(), problem.macs / 16**3 / chip.cube_cores)
    else:  # a cycle for each repeat at best; the 950's register loops issue two instructions at once
        itemsize = 4 if kind == "causal" else problem.outputs["y"].numpy_dtype.itemsize
        cycles = result.vector_elems.max().item() * itemsize / 256 / (2 if chip.arch == 3510 else 1)
    compulsory, traffic = result.compulsory_bytes.item(), result.gm_traffic_bytes.item()
    floors_us = [
        cycles / chip.clock_mhz,
        traffic / chip.l2_bandwidth_gbps / 1000,
        (compulsory - chip.l2_bytes) / chip.gm_bandwidth_gbps / 1000,
    ]
    if chip.l2 == "cold":
        floors_us.append((compulsory - result.gm_write_bytes.sum().item()) / chip.gm_bandwidth_gbps / 1000)
    assert result.time_us.item() > max(floors_us)
