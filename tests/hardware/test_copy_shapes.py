"""What a copy's shape costs, and how a kernel of your own meets L2. Expected values are worked by hand."""

import pytest

import ascend_lab as al
from ascend_lab import runtime as rt
from ascend_lab.hardware.copy_shapes import burden_of
from ascend_lab.hardware.costs import image_extra_cycles

CHIP = al.Chip.load("910B2").replace(l2_bandwidth_gbps=3000)  # so that no core's own link binds
COSTS = CHIP.costs._replace(
    row_request_ns=2, row_overhead_bytes=100, bank_stride_bytes=16384, unaligned_gbps=10, shared_line_penalty=0.1
)
MIB = 2**20


@pytest.mark.parametrize(
    ("shape", "engine_ns", "charged_bytes"),
    [
        ((1, 4096, 0, 1, False), 0, 4096),
        ((1, 4096, 0, 11, False), 0, 8192),
        ((10, 32, 1024, 1, False), 20, 10 * 612),
        ((10, 1024, 4096, 1, False), 20, 10 * 1124),
        ((10, 512, 768, 1, False), 20, 10 * 868),  # every other row lies on two lines
        ((10, 1024, 3 * 65536, 1, False), 20, 10 * 1124 * 4),
        ((10, 8192, 65536, 1, False), 20, 10 * 8292),
        ((10, 512, 8190, 1, True), 512, 10 * 1122),
    ],
)
def test_a_burden_follows_from_the_rows(shape, engine_ns, charged_bytes):
    assert burden_of(COSTS, *shape) == pytest.approx((shape[0] * shape[1], engine_ns, charged_bytes))


@pytest.mark.parametrize(
    ("stride", "width", "bytes_per_cycle"),
    [(1, 64, 256), (1, 8, 128), (2, 32, 128), (2, 4, 64), (8, 16, 32), (3, 16, 32), (1, 1, 32)],
)
def test_load3d_has_the_rates_of_the_manuals_performance_appendix(stride, width, bytes_per_cycle):
    assert 512 / (2 + image_extra_cycles(stride, width)) == bytes_per_cycle


@al.kernel(outputs=lambda x, unused: {"x": x}, space={"block_dim": (48,), "passes": (1, 2, 5)}, tolerate="pipe_race")
def reader(core, x, unused, *, block_dim=48, passes=1):
    tile, share = rt.local_tensor(rt.VECIN, 0, 2**17, "uint8"), x.size // block_dim
    for _ in range(passes):
        for start in range(core.block_idx * share, (core.block_idx + 1) * share, tile.size):
            rt.data_copy(tile, x[start], tile.size)


def reading_us(size_bytes, unused_bytes=32, **fields):
    problem = reader.problem(x=al.TensorSpec(size_bytes, "uint8"), unused=al.TensorSpec(unused_bytes, "uint8"))
    return al.analyze(problem, CHIP, al.plan(problem, CHIP, **fields)).time_us.item()


def test_an_untouched_argument_costs_nothing():
    assert reading_us(6 * MIB, unused_bytes=4096 * MIB) == reading_us(6 * MIB)


@pytest.mark.parametrize(("mebibytes", "gbps"), [(48, CHIP.l2_bandwidth_gbps), (288, CHIP.gm_bandwidth_gbps)])
def test_a_re_read_hits_only_while_l2_holds_the_loop(mebibytes, gbps):
    three_more_passes_us = reading_us(mebibytes * MIB, passes=5) - reading_us(mebibytes * MIB, passes=2)
    assert three_more_passes_us == pytest.approx(3 * mebibytes * MIB / gbps / 1000, rel=0.05)


def test_an_instructions_cycles_can_be_changed_and_saved(tmp_path):
    slow, problem = CHIP.replace(instruction_cycles={"Exp": 102}), al.Elementwise("exp", 6400, "float32")
    slow.save(tmp_path / "slow.toml")
    assert al.Chip.load(tmp_path / "slow.toml") == slow != CHIP
    tiling = al.plan(problem, CHIP, block_dim=1, tile_length=6400)
    for result in (al.analyze(problem, slow, tiling), al.simulate(problem, slow, tiling).summary):
        expected_cycles = 100 * 102 + CHIP.costs.vector_head_cycles
        assert result.pipe_time_us.sel(pipe="V").max() == pytest.approx(expected_cycles / 1800, rel=0.002)
        assert "these costs (yours, or an older release's)" in result.attrs["accuracy"]
    with pytest.raises(al.ArgumentError, match="Did you mean 'Exp'"):
        CHIP.replace(instruction_cycles={"Expp": 3})


def test_a_tensor_that_is_changed_in_place_takes_its_room_in_l2_once():
    @al.kernel(outputs=lambda x: {"x": x}, tolerate="pipe_race")
    def in_place(core, x):
        tile = rt.local_tensor(rt.VECIN, 0, 2**17, "uint8")
        for start in range(0, x.size, tile.size):
            rt.data_copy(tile, x[start], tile.size)
            rt.data_copy(x[start], tile, tile.size)

    problem = in_place.problem(x=al.TensorSpec(138 * MIB, "uint8"))
    assert al.analyze(problem, CHIP.replace(l2="warm")).memory_traffic_bytes == 0


@pytest.mark.parametrize(("spacing", "cores"), [(1, [0, 1]), (32, None)])
def test_misses_do_not_depend_on_gaps_or_on_the_cores_that_are_simulated(spacing, cores):
    @al.kernel(outputs=lambda x: {"x": x}, space={"block_dim": (48,)}, tolerate="pipe_race")
    def three_passes(core, x, *, block_dim=48):
        tile = rt.local_tensor(rt.VECIN, 0, 2**17, "uint8")
        for step in [*range(48)] * 3:
            rt.data_copy(tile, x[(step * block_dim + core.block_idx) * spacing * tile.size], tile.size)

    problem = three_passes.problem(x=al.TensorSpec(288 * MIB * spacing, "uint8"))
    from_memory_us = 3 * 288 * MIB / CHIP.gm_bandwidth_gbps / 1000
    assert al.simulate(problem, CHIP, cores=cores).summary.time_us == pytest.approx(from_memory_us, rel=0.05)
