"""What a user asks of `tune`, and what it says."""

import itertools
import math

import numpy as np
import pytest

import ascend_lab as al
from ascend_lab import runtime as rt

CHIP = al.Chip.load("910B2")
PROMPT, LAYER = al.CausalConv1d([4096], 6144), al.workloads.get("hunyuan_enc_down")


def test_it_finds_and_explains_the_even_cut():
    best = al.tune(PROMPT, CHIP)
    assert best.tiling == al.CausalConv1dTiling(base_dim=3072, token_block_size=171)
    assert 1.21 < best.speedup < 1.29  # as measured on a device
    assert "6144 channels were cut 4096+2048, so half the cores" in best.explanation
    assert not best.within_error
    assert best.lower_bound_us == best.time_us
    assert "<b" not in repr(best)
    assert "font-weight:700'>3072" in best._repr_html_()


def test_conv3d_is_explained_by_its_counts_and_is_the_same_every_time():
    best = al.tune(LAYER, CHIP)
    # 9 depths over 8 cores leave 2 to a core and 3 cores idle; 3 × 8 cores share them evenly.
    fractals = 256 // 16 * 27 * 256 // 16
    assert (
        f"from {2 * math.ceil(1366 / 16) * fractals:,} fractal products to {3 * 512 // 16 * fractals:,}"
        in best.explanation
    )
    assert "24 cores busy instead of 15" in best.explanation
    assert best.explanation.endswith(al.analyze(LAYER, CHIP, best.tiling).attrs["accuracy"] + ".")
    assert al.tune(LAYER, CHIP).tiling == best.tiling


def test_a_gain_inside_the_error_is_called_so():
    best = al.tune(al.Elementwise("add", 2**24), CHIP)
    assert best.speedup > 1
    assert best.within_error
    assert "inside that ±" in best.explanation


def test_what_ifs_move_only_when_pinned():
    problem = al.CausalConv1d([96] * 20, 2048, has_initial_state=True)
    usual, without = al.tune(problem, CHIP), al.tune(problem, CHIP, snapshot=False)
    assert (usual.tiling.snapshot, usual.tiling.row_capacity, without.tiling.snapshot) == (True, 4096, False)
    assert without.tiling.token_block_size % 96 == 0  # or the states would race
    assert al.verify(problem, CHIP, without.tiling).passed


@pytest.mark.parametrize("problem", [PROMPT, LAYER, al.workloads.get("decode_128"), al.Fill(2**24)])
def test_cores_can_be_capped(problem):
    best = al.tune(problem, CHIP, max_cores=7)
    assert 5 <= al.analyze(problem, CHIP, best.tiling).block_count <= 7
    assert best.time_us > al.tune(problem, CHIP).time_us
    assert "slower, because of the limits" in best.explanation


def test_memories_can_be_capped_by_name():
    best = al.tune(LAYER, CHIP, max_memory_bytes={"L1": 100_000, "L0C": 65536})
    assert (al.analyze(LAYER, CHIP, best.tiling).memory_used_bytes.sel(memory=["L1", "L0C"]) <= [100_000, 65536]).all()


def test_an_illegal_vendor_tiling_is_replaced():
    problem = al.CausalConv1d([64], 4096)
    best = al.tune(problem, CHIP.replace(ub_bytes=131072), row_capacity=2048)
    assert math.isnan(best.speedup)
    assert "the vendor's tiling is illegal (ub_overflow)" in best.explanation


def test_the_knowledge_base_takes_no_bypass_and_says_what_that_costs():
    problem = al.workloads.get("r3d18_last")
    free, kept = al.tune(problem, CHIP), al.tune(problem, CHIP, "knowledge_base")
    assert (free.tiling.bl1_bypass, kept.tiling.bl1_bypass) == (True, False)
    assert kept.restriction_cost == pytest.approx(kept.time_us / free.time_us - 1)
    assert f"costs {100 * kept.restriction_cost:.1f} % more time" in kept.explanation
    assert not kept.shortlist["bl1_bypass"].any()


@pytest.mark.parametrize(
    ("problem", "given", "message"),
    [
        (LAYER.replace(dtype="float32", hf32=True), {"target": "knowledge_base"}, "HF32"),
        (al.Conv3d((1, 20, 2, 8, 8), 16, 1, layout="NCDHW"), {"target": "knowledge_base"}, "multiple of 16"),
        (LAYER, {"target": "knowledge_base", "bl1_bypass": True}, "pinned otherwise"),
        (LAYER, {"target": "knowledgebase"}, "Did you mean"),
        (PROMPT, {"target": "knowledge_base"}, "has no target"),
        (LAYER.replace(dtype="int8"), {}, "No time is modelled"),
        (LAYER, {"m_l0": 24}, "not a multiple of 16"),
        (LAYER, {"k_al1": 7}, "No legal tiling"),
        (LAYER, {"m_l0": -1}, "negative"),
        (LAYER, {"ml0": 32}, "Did you mean 'm_l0'"),
        (LAYER, {"m_dim": 8, "max_cores": 4}, "only 4 cores"),
        (LAYER, {"max_cores": 0}, "max_cores"),
        (LAYER, {"max_memory_bytes": {"UB": 1}}, "Unknown memory"),
        (PROMPT, {"max_memory_bytes": 100_000}, "188416 B of UB, and the cap is 100000"),
        (PROMPT, {"base_dim": 0}, "base_dim=0"),
        (PROMPT, {"base_dim": 16}, "No legal tiling"),
    ],
)
def test_what_cannot_be_tuned_is_explained(problem, given, message):
    with pytest.raises(al.AscendLabError, match=message):
        al.tune(problem, CHIP, **given)


def test_the_front_trades_time_for_memory_and_traffic():
    best = al.tune(LAYER, CHIP)
    front = best.pareto
    assert len(front) >= 4
    assert 0.98 * best.time_us < front["time_us"][0] <= best.time_us
    for row in front.itertuples():
        result = al.analyze(LAYER, CHIP, row.tiling)
        assert row.time_us == pytest.approx(result.time_us.item(), rel=0.15)  # it is simulated
        figures = result.memory_used_bytes.sel(memory="L1"), result.gm_traffic_bytes
        assert (row.memory_bytes, row.gm_traffic_bytes) == figures
    for one, other in itertools.permutations(front[["time_us", "memory_bytes", "gm_traffic_bytes"]].to_numpy(), 2):
        assert (one < other).any()
    assert al.plots.pareto(best).lines[0].get_ydata().tolist() == front["time_us"].tolist()


@pytest.mark.parametrize(("problem", "fields"), [(PROMPT, slice(4, 6)), (LAYER, slice(4, 13))])
def test_the_shortlist_is_of_distinct_tilings(problem, fields):
    best = al.tune(problem, CHIP)
    assert len(best.shortlist) == 5
    assert best.shortlist["tiling"][0] == best.tiling
    assert best.shortlist["time_us"].max() < 1.4 * best.time_us
    sizes = best.shortlist.iloc[:, fields].assign(bypass=1 + best.shortlist.get("bl1_bypass", 0))
    for one, other in itertools.combinations(sizes.to_numpy(), 2):
        assert np.abs(np.log(one / other)).max() > math.log(1.3)


def test_the_shortlist_can_be_timed_by_simulation():
    problem = al.workloads.get("wan21_dec_in")
    table = al.tune(problem, CHIP).simulated
    assert table.index[:2].tolist() == ["baseline", "shortlist 0"]
    assert table["simulated_us"].iloc[1] == al.simulate(problem, CHIP, table["tiling"].iloc[1]).summary.time_us


def test_a_sweep_can_tune_the_other_fields():
    axes = {"m_l0": [24, 64, 256], "cube_cores": [20, 24]}
    tuned, followed = (al.sweep(LAYER, CHIP, others=others, **axes) for others in ("tune", "follow"))
    assert tuned.reason.sel(m_l0=24).values.tolist() == ["m_l0_align"] * 2
    assert (tuned.time_us < followed.time_us).sum() == 4
    point, best = tuned.sel(m_l0=64, cube_cores=20), al.tune(LAYER, CHIP.replace(cube_cores=20), m_l0=64)
    assert point.time_us == best.time_us
    assert {name: point[name].item() for name in ("m_dim", "n_l0")} == {
        "m_dim": best.tiling.m_dim,
        "n_l0": best.tiling.n_l0,
    }
    assert "are tuned" in al.plots.sweep(tuned).get_title("left")


def copier(**space):
    @al.kernel(space=space, outputs=lambda x: {"y": x})
    def copy(core, x, y, *, block_dim=1, tile_length=256, lazy=False):
        pipe, queue = rt.TPipe(core), rt.TQueBind(rt.VECIN, rt.VECOUT)
        pipe.init_buffer(queue, 2, tile_length * x.itemsize)
        for start in range(core.block_idx * tile_length, x.size // (1 + lazy), block_dim * tile_length):
            count = min(tile_length, x.size - start)
            rt.data_copy(tile := queue.alloc_tensor(x.dtype), x[start:], count)
            queue.enque(tile)
            rt.data_copy(y[start:], tile := queue.deque(), count)
            queue.free_tensor(tile)

    return copy.problem(x=al.TensorSpec((1 << 17,), "float16"))


def test_your_own_small_space_is_taken_whole_but_not_a_tiling_that_skips_work():
    axes = {"block_dim": [1, 8, 32], "tile_length": [256, 4096, 65536]}
    problem = copier(**axes, lazy=(False, True))
    best = al.tune(problem, CHIP)
    assert best.time_us == best.lower_bound_us == al.sweep(problem, CHIP, others="hold", **axes).time_us.min()
    assert not best.tiling.lazy
    assert len(best.shortlist) == 5
    assert best.pareto["memory_bytes"].tolist() == [16384, 1024]


def test_your_own_large_space_is_searched_within_a_budget():
    best = al.tune(copier(block_dim=range(1, 49), tile_length=range(256, 32769, 256)), CHIP, budget=15)
    assert best.speedup > 10
    assert "best of 15 tilings tried, and a faster one may exist" in best.explanation


@pytest.mark.parametrize(
    ("problem", "pins", "said", "unsaid"),
    [
        (al.CausalConv1d([40, 50], 6144, has_initial_state=True), {"snapshot": False}, "no snapshot", "0% as much"),
        (al.CausalConv1d([4, 1] * 30, 48, mode="decode"), {}, "blocks instead of 48", "one tile"),
        (al.CausalConv1d([1], 4112), {}, "half the busy cores", "1 tokens"),
    ],
)
def test_an_explanation_names_what_changed_and_nothing_else(problem, pins, said, unsaid):
    explanation = al.tune(problem, "910B2", **pins).explanation
    assert said in explanation
    assert unsaid not in explanation


def test_a_cap_that_needs_a_what_if_says_so():
    with pytest.raises(al.TilingError, match="row_capacity"):
        al.tune(al.CausalConv1d([374, 396], 6144), "910B2", max_memory_bytes=2**17)
