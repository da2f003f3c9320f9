import itertools

import numpy as np
import own_kernels
import pytest

import ascend_lab as al

CHIP = al.Chip.load("910B2")
CONV, LAYER = al.workloads.get("chat_4k_b"), al.workloads.get("r3d18_down")
SCORES = [
    "legal",
    "reason",
    "time_us",
    "imbalance",
    "active_cores",
    "bottleneck",
    "gm_traffic_bytes",
    "memory_used_bytes",
]


def assert_same_scores(point, analysis):
    for name in SCORES:
        np.testing.assert_array_equal(point[name].values, analysis[name].values, name)


@pytest.mark.parametrize("others", ["follow", "hold"])
def test_each_point_is_the_analysis_of_its_problem_chip_and_tiling(others):
    axes = {"base_dim": [100, 1536, 4096, 8192], "vector_cores": [7, 48], "dim": [2048, 6144]}
    result, vendor = al.sweep(CONV, CHIP, others=others, **axes), al.vendor_tiling(CONV, CHIP)
    assert result.time_us.dims == tuple(axes)
    assert ("token_block_size" in result) == (others == "follow")
    assert "row_capacity" not in result
    for base_dim, cores, dim in itertools.product(*axes.values()):
        problem, chip = CONV.replace(dim=dim), CHIP.replace(vector_cores=cores)
        tiling = al.plan(problem, chip, base_dim=base_dim) if others == "follow" else vendor.replace(base_dim=base_dim)
        point = result.sel(base_dim=base_dim, vector_cores=cores, dim=dim)
        assert_same_scores(point, al.analyze(problem, chip, tiling))
        assert point.get("token_block_size", vendor.token_block_size) == tiling.token_block_size


def test_a_grid_of_many_batches_equals_its_points():
    axes = {
        "n_l0": range(16, 129, 16),
        "m_dim": range(1, 9),
        "m_l0": range(16, 513, 16),
        "do_dim": range(1, 9),
        "k_l0": [16, 48],
    }
    result, rng = al.sweep(LAYER, CHIP, **axes), np.random.default_rng(0)
    assert 0 < result.legal.mean() < 1
    for _ in range(100):
        pinned = {name: rng.choice(values) for name, values in axes.items()}
        assert_same_scores(result.sel(pinned), al.analyze(LAYER, CHIP, al.plan(LAYER, CHIP, **pinned)))


def test_a_refused_problem_or_chip_stays_in_the_grid():
    result = al.sweep(CONV, CHIP, dim=[100, 1024], name=["910B3", "310P3"])
    assert result.reason.values.tolist() == [["dim_align"] * 2, ["", "unsupported_chip"]]
    assert result.time_us.sel(dim=1024, name="910B3") == al.analyze(CONV.replace(dim=1024), "910B3").time_us
    assert result.time_us.isnull().sum() == 3


def test_a_shape_can_be_an_axis():
    result = al.sweep(CONV.replace(has_initial_state=None), CHIP, seq_lens=[[64], [32, 32]])
    assert result.seq_lens.values.tolist() == ["[64]", "[32, 32]"]
    assert result.legal.all()


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ({"base_dims": [16]}, "Did you mean 'base_dim'"),
        ({"base_dim": []}, "between 1 and"),
        ({"base_dim": ["wide"]}, "whole number"),
        ({"base_dim": range(10**15)}, "between 1 and"),
        ({"base_dim": range(10**4), "token_block_size": range(10**4)}, "100,000,000 points"),
        ({"others": "free"}, "follow, hold"),
    ],
)
def test_a_bad_sweep_is_refused(arguments, hint):
    with pytest.raises(al.ArgumentError, match=hint):
        al.sweep(CONV, CHIP, **arguments)


def test_each_chip_of_a_name_axis_has_the_users_changes():
    def mine(name):
        chip = al.Chip.load(name)
        return chip.replace(vector_cores=8, l2="warm", costs=chip.costs._replace(launch_us=30))

    result = al.sweep(CONV, mine("910B2"), name=["910B2", "910B4"])
    assert result.time_us.values.tolist() == [al.analyze(CONV, mine(name)).time_us for name in ("910B2", "910B4")]


def test_an_assert_in_a_users_kernel_makes_only_that_tiling_illegal():
    problem = own_kernels.fussy.problem(x=own_kernels.X)
    result = al.sweep(problem, CHIP, length=[512, 1024], block_dim=[1, 2])
    assert result.reason.values.tolist() == [["", ""], ["kernel_exception"] * 2]
    (finding,) = al.check(problem, CHIP, al.plan(problem, CHIP, length=1024))
    assert "The kernel raised AssertionError. Line " in finding.message
    assert finding.message.endswith(" is `assert length < 1024`.")
    with pytest.warns(UserWarning, match="short tile"):
        assert al.tune(problem, CHIP).tiling.length < 1024


def test_ctrl_c_keeps_the_points_that_had_finished():
    @al.kernel(space={"length": (128, 256, 512, 1024)}, outputs=lambda x: {"y": x})
    def interrupted(core, x, y, *, length=128):
        if length == 512:
            raise KeyboardInterrupt
        own_kernels.clear.function(core, x, y, length=length)

    with pytest.warns(UserWarning, match="has the 2 of 8 points"):
        result = al.sweep(interrupted.problem(x=own_kernels.X), CHIP, vector_cores=[2, 4], length=[128, 256, 512, 1024])
    assert result.reason.values.tolist() == [["", "", "interrupted", "interrupted"], ["interrupted"] * 4]
    finished = al.sweep(own_kernels.clear.problem(x=own_kernels.X), CHIP.replace(vector_cores=2), length=[128, 256])
    assert result.time_us.values[0, :2].tolist() == finished.time_us.values.tolist()


def test_a_renamed_chip_is_not_swept_as_if_it_had_no_changes():
    with pytest.raises(al.ArgumentError, match="'mine' is not in the catalogue"):
        al.sweep(CONV, CHIP.replace(name="mine", clock_mhz=900), name=["910B3"])


def test_a_users_kernel_must_fit_global_memory_too():
    result = al.sweep(own_kernels.clear.problem(x=own_kernels.X), CHIP, gm_bytes=[2 * 8192 - 1, 2 * 8192])
    assert result.reason.values.tolist() == ["gm_overflow", ""]
