"""The blocked kernel: the vendor's values, counts that match its program, and its gains."""

import random

import draws
import numpy as np
import pytest
from vectors import as_stored

import ascend_lab as al

CHIPS = [al.Chip.load(name).replace(vector_cores=6, cube_cores=3) for name in ("910B2", "910B2", "950PR_9599")]
SWITCHES = ("many_tokens", "mul_and_add", "keep_weights", "overlap", "zero_stride", "skip_snapshot")


def bits(outputs):
    return [as_stored(outputs[name]).tobytes() for name in ("y", "state")]


def drawn_tiling(rng):
    return al.BlockedTiling(
        base_dim=16 * rng.randint(2, 13),
        block_dim=rng.randint(1, 6),
        tile_tokens=rng.choice([1, 2, 3, 5, 9, 30]),
        buffers=rng.randint(1, 2),
        **{switch: rng.random() < 0.7 for switch in SWITCHES},
    )


def assert_same_counts(counted, simulated):
    exact = [name for name in simulated.data_vars if name in counted and simulated[name].basis == "exact"]
    assert {"gm_read_bytes", "vector_calls", "scalar_reads", "buffer_live_bytes", "buffer_address"} <= set(exact)
    assert [name for name in exact if not np.array_equal(counted[name], simulated[name])] == []


@pytest.mark.parametrize("seed", range(50))
def test_the_program_is_clean_gives_the_vendors_bits_and_matches_its_counts(seed):
    rng = random.Random(seed)
    problem, chip, tiling = draws.causal_problem(rng), rng.choice(CHIPS), drawn_tiling(rng)
    blocked, inputs = problem.using("blocked"), al.example_inputs(problem, seed)
    trace = al.simulate(blocked, chip, tiling, inputs)
    assert trace.findings == []
    assert bits(trace.outputs) == bits(al.simulate(problem, chip, inputs=inputs).outputs)
    assert bits(al.run(blocked, chip, tiling, inputs)) == bits(al.run(problem, chip, inputs=inputs))
    counted = al.analyze(blocked, chip, tiling)
    assert_same_counts(counted, trace.summary)
    assert counted.core_time_us.max().item() == pytest.approx(trace.summary.core_time_us.max().item(), rel=0.1)


@pytest.mark.parametrize("bias", [False, True])
def test_zeros_infinities_and_nans_come_out_as_from_the_vendors_kernel(bias):
    problem = al.CausalConv1d([9, 1, 1, 2], 64, bias=bias, activation=None, has_initial_state=[1, 0, 1, 0])
    rng, values = np.random.default_rng(0), [0.0, -0.0, -0.0, -0.0, 1.0, -1.0, -0.0, 0.0] * 8 + [np.inf, np.nan]
    inputs = {name: rng.choice(values, spec.shape) for name, spec in problem.inputs.items()}
    old, new = (
        al.simulate(each, CHIPS[0], inputs=inputs).outputs.y.values for each in (problem, problem.using("blocked"))
    )
    assert np.isnan(old).any()
    assert np.array_equal(old, new, equal_nan=True)
    assert np.array_equal(np.signbit(old[old == 0]), np.signbit(new[old == 0]))


@pytest.mark.parametrize(
    "problem",
    [
        al.CausalConv1d([1] * 20 + [700, 90], 768, has_initial_state=True),
        al.CausalConv1d([1] * 64, 2304, mode="decode", cache_indices=range(63, -1, -1)),
        al.CausalConv1d([4] * 16, 2304, mode="decode", num_accepted_tokens=[1, 2, 3, 4] * 4),
    ],
    ids=["mixed", "decode", "speculative"],
)
def test_the_host_rules_tiling_takes_the_time_that_simulation_gives(problem):
    blocked = problem.using("blocked")
    trace, counted = al.simulate(blocked, CHIPS[0]), al.analyze(blocked, CHIPS[0])
    assert trace.findings == []
    assert_same_counts(counted, trace.summary)
    assert counted.time_us.item() == pytest.approx(trace.summary.time_us.item(), rel=0.04)


def test_one_core_gives_what_its_program_gives_and_owns_the_state_that_it_read():
    blocked = al.CausalConv1d([40], 32, has_initial_state=True).using("blocked")
    tiling, inputs = al.BlockedTiling(base_dim=32, block_dim=2, tile_tokens=8), al.example_inputs(blocked)
    for core, state in ((0, inputs.x[-3:]), (1, inputs.state[0])):
        result = al.run(blocked, CHIPS[0], tiling, inputs, cores=[core])
        assert np.array_equal(result.state[0], state)
        assert bits(result) == bits(al.simulate(blocked, CHIPS[0], tiling, inputs, cores=[core]).outputs)
        assert al.verify(blocked, CHIPS[0], tiling, cores=[core]).passed


def test_dummies_in_the_null_block_are_no_error():
    slots = [5, 6, 7, 0, 0, 0, 0, 0]
    blocked = al.CausalConv1d([1] * 3 + [0] * 5, 64, mode="decode", cache_indices=slots, num_tokens=8).using("blocked")
    tiling = al.BlockedTiling(base_dim=64, block_dim=2, tile_tokens=5, buffers=2)
    trace = al.simulate(blocked, CHIPS[0], tiling, al.example_inputs(blocked))
    assert trace.findings == []
    assert al.verify(blocked, CHIPS[0], tiling, outputs=trace.outputs).passed


def test_the_metadatas_faults_are_found_as_on_the_vendors_kernel():
    problem = al.CausalConv1d([3, 3], 64, cache_indices=[1, 1])
    assert al.check(problem.using("blocked"), "910B2") == al.check(problem, "910B2") != []


def test_the_host_rule_sees_only_shapes():
    one, other = (al.CausalConv1d(lengths, 2048).using("blocked") for lengths in ([1, 1, 998], [300, 300, 400]))
    assert al.vendor_tiling(one, "910B2") == al.vendor_tiling(other, "910B2")


@pytest.mark.parametrize("preset", ["chat_4k_a", "decode_128"])
def test_no_gain_comes_from_the_start_or_the_struct(preset):
    problem, chip = al.workloads.get(preset), al.Chip.load("910B2")
    slow_start = chip.replace(costs=chip.costs._replace(tiling_read_ns_per_byte=50, operator_start_us=40))
    saved_us = [al.compare([problem], each, candidate="blocked").saved_us.item() for each in (chip, slow_start)]
    assert saved_us[0] > 0
    assert saved_us[1] == pytest.approx(saved_us[0])


@pytest.mark.parametrize(("model", "tp"), [("qwen3.5-35b", 8), ("qwen3.5-27b", 2), ("qwen3.5-122b", 1)])
@pytest.mark.parametrize(
    ("mode", "speculative", "least"), [("prefill", 0, 1.2), ("mixed", 0, 2), ("decode", 0, 1), ("decode", 3, 1)]
)
def test_it_is_never_slower_on_serving_traffic(model, tp, mode, speculative, least):
    steps = list(al.workloads.traffic(model, tp, steps=60, mode=mode, speculative=speculative, seed=tp))[::10]
    table = al.compare(steps, "910B2", candidate="blocked")
    assert table.speedup.min() > 1
    assert table.attrs["speedup"] > least


@pytest.mark.parametrize(
    "problem",
    [
        al.CausalConv1d([1] * 256, 6144, mode="decode", cache_indices=[*range(32), *[-1] * 224]),
        al.CausalConv1d(
            [4] * 16 + [0] * 112,
            6144,
            mode="decode",
            cache_indices=[*range(1, 17), *[0] * 112],
            num_accepted_tokens=[1] * 128,
        ),
        al.CausalConv1d([4096], 32768),
        al.CausalConv1d([4096] * 2, 12288, width=3, activation=None),
    ],
    ids=["pad slots", "dummies", "rows in one bank", "bound by memory"],
)
def test_it_is_faster_off_the_usual_shapes_too(problem):
    assert al.compare([problem], "910B2", candidate="blocked").attrs["speedup"] > 1


def test_a_request_between_skipped_ones_is_still_computed():
    problem = al.CausalConv1d([1] * 9, 64, mode="decode", cache_indices=[3, -1, -1, -1, -1, -1, -1, 0, -1])
    inputs = al.example_inputs(problem)
    assert bits(al.simulate(problem.using("blocked"), CHIPS[0], inputs=inputs).outputs) == bits(
        al.simulate(problem, CHIPS[0], inputs=inputs).outputs
    )


def test_mul_and_add_saves_two_cycles_for_each_of_three_taps():
    """A Mul and an Add take 2 cycles a repeat each, and MulAddDst takes 6. Three more calls a tile cost a little."""
    blocked = al.CausalConv1d([4096], 6144).using("blocked")
    repeats_a_core = 4096 * 6144 / 64 / 48
    saved_us = al.switch_worth(blocked, "910B2").saved_us["mul_and_add"]
    assert 0.9 < saved_us / (3 * 2 * repeats_a_core / 1800) < 1


def test_each_switch_saves_time_on_a_mixed_step():
    worth = al.switch_worth(al.workloads.get("mixed_4k").using("blocked"), "910B2")
    assert tuple(worth.index) == SWITCHES
    assert (worth.saved_us > 0).all()


@pytest.mark.parametrize(
    ("fields", "rule", "advice"),
    [
        ({"base_dim": 100}, "base_dim_align", "96"),
        ({"block_dim": 49}, "block_dim_range", "1 to 48"),
        ({"tile_tokens": 0}, "tile_tokens_range", "1 to 255"),
        ({"buffers": 3}, "buffers_range", "1 or 2"),
        # 128 channels leave 1534 B for each: 24 for the weights, 18 for the history, and 16 for each token.
        ({"tile_tokens": 94}, "ub_overflow", "tile_tokens=93 or less"),
        ({"base_dim": 2**62, "skip_snapshot": False}, "ub_overflow", "base_dim=3376 or less"),
    ],
)
def test_a_broken_rule_is_named_with_its_fix(fields, rule, advice):
    blocked = al.workloads.get("mixed_4k").using("blocked")
    tiling = al.BlockedTiling(base_dim=128, block_dim=48, tile_tokens=8).replace(**fields)
    (finding,) = al.check(blocked, "910B2", tiling)
    assert (finding.rule, al.analyze(blocked, "910B2", tiling).reason) == (rule, rule)
    assert advice in finding.message
    assert al.simulate(blocked, "910B2", tiling, cores=[0]).findings[0].severity == "error"


@pytest.mark.parametrize(
    "pins", [{"base_dim": 2048}, {"tile_tokens": 200}, {"buffers": 2}, {"zero_stride": False}, {"many_tokens": False}]
)
def test_the_other_fields_follow_a_pin_and_tune_keeps_it(pins):
    blocked = al.CausalConv1d([300, 500], 2048).using("blocked")
    planned, best = al.plan(blocked, "910B2", **pins), al.tune(blocked, "910B2", **pins)
    for tiling in (planned, best.tiling):
        assert al.check(blocked, "910B2", tiling) == []
        assert pins.items() <= tiling.as_dict().items()
    assert best.lower_bound_us < best.time_us <= al.analyze(blocked, "910B2", planned).time_us


def test_tune_keeps_to_caps_on_cores_and_memory():
    blocked = al.CausalConv1d([300, 500], 2048).using("blocked")
    result = al.analyze(blocked, "910B2", al.tune(blocked, "910B2", max_cores=7, max_memory_bytes=20_000).tiling)
    assert result.active_cores == 7
    assert result.memory_used_bytes.item() <= 20_000
