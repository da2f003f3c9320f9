"""The causal conv's rules, `plan` and predicted times."""

import random

import draws
import pytest
from chips import UNFITTED

import ascend_lab as al

CHIP = al.Chip.load("910B2")
PROMPT = al.CausalConv1d([2048], 6144)
BATCHES = [name for name in al.workloads.names() if isinstance(al.workloads.get(name), al.CausalConv1d)]


def test_the_vendors_uneven_split_shows_as_imbalance():
    vendor, even = al.analyze(PROMPT, CHIP), al.analyze(PROMPT, CHIP, al.plan(PROMPT, CHIP, base_dim=3072))
    assert vendor.channel_stop[:2, 0].values.tolist() == [4096, 6144]
    assert vendor.imbalance == pytest.approx(1.3, abs=0.05)
    assert even.imbalance == pytest.approx(1.0, abs=0.02)
    assert vendor.bottleneck == even.bottleneck == "V"


def test_a_further_token_costs_its_vector_instructions():
    # 3 Cast, MulAddDst, 3 Mul, 2 Add and SiLU's Muls, Exp, Adds, Div, each over 64 repeats; 9 barriers.
    cycles = 13 * 22 + 9 * 4 + 64 * (3 * 1 + 6 + 3 * 2 + 2 * 2 + 1 + 2 + 1 + 4)
    one_core = UNFITTED.replace(vector_cores=1)
    short, longer = (al.analyze(al.CausalConv1d([tokens], 4096), one_core).time_us for tokens in (100, 101))
    assert longer - short == pytest.approx(cycles / 1800)


def test_all_cores_wait_for_the_snapshot():
    fresh = al.CausalConv1d([96] * 20, 2048, has_initial_state=False)
    wait_us = (
        al.analyze(fresh.replace(has_initial_state=True), UNFITTED).core_time_us
        - al.analyze(fresh, UNFITTED).core_time_us
    )
    round_trip_ns = 128 + 4096 / 151 + 78 + 4096 / 172
    assert wait_us.min() == pytest.approx(20 * 3 * round_trip_ns / 1000, rel=0.02)


def test_cores_share_the_bandwidth():
    slow = UNFITTED.replace(gm_bandwidth_gbps=50, costs=UNFITTED.costs._replace(l2_dirty_share=0))
    starved = al.analyze(PROMPT, slow.replace(l2="cold"))
    assert starved.bottleneck == "bandwidth"
    assert 1 < starved.time_us / (2048 * 6144 * 2 / 50e3) < 1.05  # x comes from memory, and y stays in L2
    assert al.analyze(PROMPT, slow).time_us == al.analyze(PROMPT, UNFITTED).time_us


@pytest.mark.parametrize(
    ("rule", "faulty", "mend"),
    [
        ("base_dim_align", {"base_dim": 3084}, "3088"),
        ("token_block_size_range", {"token_block_size": 0}, "at least 1"),
        ("row_overrun", {"base_dim": 4112}, "base_dim=4096"),
        ("ub_overflow", {"row_capacity": 4272}, "row_capacity=4256"),
        ("too_many_blocks", {"base_dim": 2048}, "token_block_size=128"),
    ],
)
def test_each_rule_names_its_mend(rule, faulty, mend):
    (finding,) = al.check(PROMPT, CHIP, al.vendor_tiling(PROMPT, CHIP).replace(**faulty))
    assert (finding.severity, finding.rule) == ("error", rule)
    assert mend in finding.message


@pytest.mark.parametrize(
    ("pinned", "expected"),
    [
        ({"base_dim": 1536}, (1536, 171)),
        ({"base_dim": 3072}, (3072, 86)),
        ({"token_block_size": 256}, (1024, 256)),
        ({"row_capacity": 2560}, (2048, 128)),
    ],
)
def test_the_other_field_refills_the_cores(pinned, expected):
    planned = al.plan(PROMPT, CHIP, **pinned)
    assert (planned.base_dim, planned.token_block_size) == expected


@pytest.mark.parametrize("seed", range(60))
def test_any_field_of_a_legal_tiling_can_be_pinned(seed):
    rng = random.Random(seed)
    problem, chip = draws.causal_problem(rng), CHIP.replace(vector_cores=rng.choice([3, 8, 48]))
    goal = draws.causal_tiling(rng, problem, chip)
    assert al.plan(problem, chip, goal) == goal
    for name, value in goal.as_dict().items():
        planned = al.plan(problem, chip, **{name: value})
        assert getattr(planned, name) == value
        assert al.analyze(problem, chip, planned).legal
        assert al.plan(problem, chip, goal, **{name: value}) == goal


@pytest.mark.parametrize("name", BATCHES)
@pytest.mark.parametrize(
    ("model", "tp", "chip"),
    [("qwen3.5-122b", 2, "910B2"), ("lfm2-8b", 8, "910B3"), ("nemotron-h-56b", 1, "950PR_9589")],
)
def test_the_default_sweep_is_mostly_legal_and_holds_the_vendors_point(name, model, tp, chip):
    problem = al.workloads.get(name, "qwen3.5-35b" if "mtp" in name and "lfm2" in model else model, tp)
    result, vendor = al.sweep(problem, chip), al.vendor_tiling(problem, chip)
    assert result.legal.ndim == 2
    assert result.legal.size >= 9
    assert result.legal.mean() >= 0.75
    assert result.legal.sel({axis: getattr(vendor, axis) for axis in result.legal.dims})
