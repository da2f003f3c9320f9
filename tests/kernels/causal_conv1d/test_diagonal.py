"""The diagonal kernel: the vendor's values, also beside Inf and NaN, and where its host rule uses the cube cores."""

import random
import re

import numpy as np
import pytest

import ascend_lab as al
from ascend_lab import runtime as rt

CHIP = al.Chip.load("910B2").replace(cube_cores=2, vector_cores=4)
ON_THE_CUBE = al.DiagonalTiling(block_dim=1, cube_blocks=1, cube_shares=3, slots=2)


def exact_inputs(problem, seed=0):
    """Their sums need no rounding, so the order of an Mmad's additions cannot show."""
    rng = np.random.default_rng(seed)
    return {name: rng.integers(-64, 65, spec.shape) / 32 for name, spec in problem.inputs.items()}


def checked_trace(problem, tiling, inputs):
    trace = al.simulate(problem.using("diagonal"), CHIP, tiling, inputs)
    vendors = al.simulate(problem, CHIP, inputs=inputs)
    assert trace.findings == vendors.findings
    for name in ("y", "state"):
        assert np.array_equal(*(each.outputs[name].astype("float32") for each in (trace, vendors)), equal_nan=True)
    return trace


@pytest.mark.parametrize("seed", range(12))
def test_the_program_is_clean_and_gives_the_vendors_values(seed):
    rng = random.Random(seed)
    lengths = [rng.choice([0, 1, 1, 2, 3, 17, 70]) for _ in range(rng.randint(0, 6))] + [rng.choice([1, 140])]
    rng.shuffle(lengths)
    slots = [slot if rng.random() < 0.9 else -1 for slot in rng.sample(range(9), len(lengths))]
    problem = al.CausalConv1d(
        lengths,
        dim=rng.choice([16, 48, 144, 272, 528]),
        width=rng.randint(2, 4),
        dtype=rng.choice(["float16", "bfloat16"]),
        bias=rng.random() < 0.5,
        activation=rng.choice(["silu", None]),
        has_initial_state=[rng.random() < 0.5 for _ in lengths],
        cache_indices=slots,
        state_len=rng.randint(3, 4),
    )
    tiling = al.DiagonalTiling(
        block_dim=2, cube_blocks=rng.randint(1, 2), cube_shares=rng.randint(1, 5), slots=rng.choice([1, 2, 6])
    )
    checked_trace(problem, tiling, exact_inputs(problem, seed))


@pytest.mark.parametrize(
    ("dtype", "tensor", "place", "value"),
    [
        ("bfloat16", "x", (0, 0), np.nan),
        ("bfloat16", "x", (139, 271), -np.inf),
        ("float16", "x", (126, 100), np.inf),
        ("float16", "state", (1, 0, 5), np.nan),
        ("bfloat16", "weight", (0, 260), np.nan),
        ("float16", "bias", (3,), -np.inf),
    ],
)
def test_inf_and_nan_never_reach_the_cube_and_stay_in_their_channel(dtype, tensor, place, value, monkeypatch):
    problem = al.CausalConv1d([138, 2], 272, dtype=dtype, bias=True, has_initial_state=[False, True])
    inputs, operands_are_finite, mmad = exact_inputs(problem), [], rt.mmad
    inputs[tensor][place] = value

    def watched_mmad(dst, a, b, params, bias):
        operands = a.array(params.m // 16 * 16 * params.k), b.array(params.n * params.k), bias.array(params.n)
        operands_are_finite.extend(np.isfinite(each.astype("float32")).all() for each in operands)
        mmad(dst, a, b, params, bias)

    monkeypatch.setattr(rt, "mmad", watched_mmad)
    y = checked_trace(problem, ON_THE_CUBE, inputs).outputs.y.astype("float32").values
    assert all(operands_are_finite)
    assert set(np.nonzero(~np.isfinite(y))[1]) == {place[-1]}


@pytest.mark.parametrize(("dtype", "largest"), [("float16", 65504.0), ("bfloat16", 255 * 2.0**120)])
def test_the_largest_finite_value_stays_on_the_cube(dtype, largest):
    problem = al.CausalConv1d([8], 32, dtype=dtype, activation=None)
    inputs = {"x": np.full((8, 32), -largest), "weight": np.full((4, 32), 0.125), "state": np.zeros((1, 3, 32))}
    names = set(checked_trace(problem, ON_THE_CUBE, inputs).events.name)
    assert "Mmad" in names
    assert "Mul" not in names


def test_a_last_tile_of_one_token():
    problem = al.CausalConv1d([129], 32)
    checked_trace(problem, ON_THE_CUBE, exact_inputs(problem))


def test_it_verifies_on_sums_that_are_rounded():
    problem = al.CausalConv1d([150] * 2, 272, bias=True, has_initial_state=True, batched=True).using("diagonal")
    assert al.verify(problem, CHIP, al.plan(problem, CHIP, cube_blocks=1)).passed


def test_it_beats_the_blocked_kernel_on_wide_prefill_and_twice_the_vendors():
    problem = al.workloads.get("chat_4k_a")
    vendor, blocked, diagonal = (
        al.analyze(problem.using(name), "910B2").time_us.item() for name in ("default", "blocked", "diagonal")
    )
    assert blocked > 1.25 * diagonal
    assert vendor > 2 * diagonal


def test_the_host_rule_sees_only_shapes_and_leaves_small_work_to_the_vector_cores():
    def tiling(lengths, dim=6144):
        return al.vendor_tiling(al.CausalConv1d(lengths, dim).using("diagonal"), "910B2")

    assert tiling([1, 1, 4094]) == tiling([1000, 1000, 2096])
    assert tiling([4096]).cube_blocks > 0
    assert tiling([64]).cube_blocks == tiling([4096], dim=256).cube_blocks == tiling([4] * 256).cube_blocks == 0


@pytest.mark.parametrize(
    "problem", [al.CausalConv1d([1, 1], 64, mode="decode"), al.CausalConv1d([8], 65536)], ids=["decode", "too wide"]
)
def test_other_problems_are_refused(problem):
    with pytest.raises(al.ProblemError) as refusal:
        al.analyze(problem.using("diagonal"), "910B2")
    assert refusal.value.code == "unsupported_problem"


@pytest.mark.parametrize(("field", "value"), [("block_dim", 3), ("cube_blocks", 2), ("cube_shares", 0), ("slots", 16)])
def test_a_field_out_of_range_is_named(field, value):
    findings = al.check(al.CausalConv1d([8], 32).using("diagonal"), CHIP, ON_THE_CUBE.replace(**{field: value}))
    assert [finding.rule for finding in findings] == [f"{field}_range"]


def test_tune_tries_few_tilings_keeps_a_pin_and_ends_where_no_neighbour_is_faster():
    problem = al.CausalConv1d([300, 40], dim=512).using("diagonal")
    tuning = al.tune(problem, CHIP, slots=3)
    assert tuning.tiling.slots == 3
    assert int(re.search(r"the best of (\d+) tilings", str(tuning))[1]) < 20
    best = tuning.tiling
    around = {name: [getattr(best, name) + step for step in (-1, 1)] for name in ("cube_blocks", "cube_shares")}
    others = [best.replace(**{name: value}) for name, values in around.items() for value in values]
    legal = [other for other in others if 0 <= other.cube_blocks <= other.block_dim and other.cube_shares >= 2]
    assert al.analyze(problem, CHIP, best).time_us <= min(al.analyze(problem, CHIP, each).time_us for each in legal)


def test_tune_adds_blocks_for_the_cube_blocks_that_are_pinned():
    tiling = al.tune(al.CausalConv1d([30], dim=256).using("diagonal"), "910B2", cube_blocks=20).tiling
    assert tiling.block_dim >= tiling.cube_blocks == 20
