"""The layout conversions beside a kernel, and the split of its traffic between L2 and memory."""

import math

import pytest
from chips import UNFITTED

import ascend_lab as al
from ascend_lab._util.units import format_bytes
from ascend_lab.hardware.costs import launch_ns

MIB = 2**20
COSTS = UNFITTED.costs._replace(conversion_start_us=5, conversion_core_gbps=64, conversion_piece_ns=20)
CHIP = UNFITTED.replace(costs=COSTS)
LAYER = al.Conv3d((1, 12, 4, 18, 18), 48, 3)
POINTWISE = al.Conv3d((1, 32, 2, 16, 16), 32, 1)


def on_one_core(problem, chip):
    return al.plan(problem, chip, do_dim=1, m_dim=1, n_dim=1)


def test_a_layer_pays_for_its_input_its_weights_and_its_output():
    def expected_us(plain, packed, pieces_each):
        return 5 + (launch_ns(CHIP.machine(0, 0, 0), 48) + 2 * (plain + packed) / 48 / 64 + 20 * pieces_each) / 1000

    result = al.analyze(LAYER, CHIP)
    expected = {
        "x_conversion_us": expected_us(12 * 4 * 18 * 18, 16 * 4 * 18 * 18, 1),
        "weight_conversion_us": expected_us(48 * 12 * 27, 48 * 16 * 27, 12),
        "y_conversion_us": expected_us(48 * 2 * 16 * 16, 48 * 2 * 16 * 16, 1),
    }
    assert {name: result[name].item() for name in expected} == pytest.approx(expected)
    assert result.whole_time_us.item() == pytest.approx(result.time_us.item() + sum(expected.values()))
    free = CHIP.replace(costs=COSTS._replace(conversion_start_us=0))
    assert al.analyze(LAYER, free).time_us == result.time_us
    assert al.analyze(LAYER, free).conversion_time_us.item() == pytest.approx(sum(expected.values()) - 15)


@pytest.mark.parametrize("problem", [POINTWISE, al.Fill(4096)])
def test_a_kernel_that_takes_plain_tensors_has_no_conversions(problem):
    result = al.analyze(problem, CHIP)
    assert (result.conversion_time_us, result.whole_time_us) == (0, result.time_us)


def test_a_comparison_and_its_report_also_give_the_gain_on_the_whole():
    layers = {"packed": (LAYER, 3), "plain": POINTWISE}
    table = al.compare(layers, CHIP, candidate=al.vendor_tiling, baseline=on_one_core).sort_index()
    conversion_us = al.analyze(LAYER, CHIP).conversion_time_us.item()
    before, after = table["baseline_time_us"], table["candidate_time_us"]
    assert table["whole_speedup"].tolist() == pytest.approx(
        [(before[0] + conversion_us) / (after[0] + conversion_us), before[1] / after[1]]
    )
    whole = (3 * (before[0] + conversion_us) + before[1]) / (3 * (after[0] + conversion_us) + after[1])
    assert 1 < table.attrs["whole_speedup"] == pytest.approx(whole)
    assert table.attrs["whole_speedup"] < table.attrs["speedup"]
    review = al.report(table, CHIP)
    assert f"so the whole is {whole:.2f}× as fast" in review.verdict[0]
    (conversions,) = (each for title, each in review.tables.items() if "Layout conversions" in title)
    assert conversions["µs (estimated)"].sum() == pytest.approx(conversion_us)
    assert "traffic that reaches memory" in review.to_html()


def test_tune_and_compare_state_the_same_two_gains():
    layer = al.Conv3d((1, 32, 18, 34, 34), 32, 3)
    assert al.analyze(layer, "910B2").active_cores < 24
    best, table = al.tune(layer, "910B2"), al.compare([layer], "910B2")
    assert 1 < table.attrs["whole_speedup"] < table.attrs["speedup"] == best.speedup
    assert f"so the whole is {table.attrs['whole_speedup']:.2f}× as fast" in best.explanation


@pytest.mark.parametrize(("l2", "memory_mib"), [("warm", 0), ("cold", 8 + 0.1 * 16)])
def test_traffic_is_split_between_l2_and_memory(l2, memory_mib):
    result = al.analyze(al.Elementwise("relu", 4 * MIB), CHIP.replace(l2=l2))
    assert result.memory_traffic_bytes.item() == pytest.approx(memory_mib * MIB)
    assert result.l2_traffic_bytes.item() == pytest.approx((16 - memory_mib) * MIB)


def test_a_simulation_of_some_cores_has_no_split():
    whole, part = (al.simulate(LAYER, "910B2", cores=cores).summary for cores in (None, [0]))
    assert whole.memory_traffic_bytes == al.analyze(LAYER, "910B2").memory_traffic_bytes
    assert math.isnan(part.memory_traffic_bytes)


def test_the_explanation_says_whether_memory_or_only_l2_is_spared():
    layer = al.Conv3d((1, 128, 6, 66, 66), 128, 3)
    for l2_mib, words in ((192, "changes only what L2 serves"), (1, "reach memory are predicted to fall")):
        chip = al.Chip.load("910B2").replace(l2_bytes=l2_mib * MIB)
        best = al.tune(layer, chip)
        explanation = best.against(al.plan(layer, chip, m_l0=16, n_l0=16)).explanation
        assert words in explanation
        assert format_bytes(al.analyze(layer, chip, best.tiling).memory_traffic_bytes.item()) in explanation
