import numpy as np
import pytest
from own_variants import in_place_relu

import ascend_lab as al

CHIP = al.Chip.load("910B2")
CONV, LAYER = al.workloads.get("chat_4k_a"), al.workloads.get("hunyuan_enc_down")


def legend(ax):
    ax.figure.canvas.draw()
    return [text.get_text() for text in ax.get_legend().get_texts()]


def texts(ax):
    return [text.get_text() for text in ax.texts]


def test_the_footprint_shows_allocated_live_and_overflow():
    tiling = al.plan(CONV, CHIP, base_dim=2048)
    ax = al.plots.footprint(al.analyze(CONV, CHIP, tiling))
    assert legend(ax)[:3] == ["inBuf 40 KiB", "outBuf 16 KiB", "calcBuf 128 KiB"]
    assert texts(ax) == ["184 KiB allocated\n92 KiB live"]
    small = CHIP.replace(ub_bytes=128 * 1024)
    assert texts(al.plots.footprint(al.analyze(CONV, small, tiling))) == ["184 KiB allocated\n56 KiB too much"]


def test_the_load_plot_shows_each_pipe_and_the_idle_cores():
    ax = al.plots.core_load(al.analyze(LAYER, CHIP))
    assert legend(ax) == ["core", "S", "MTE2", "MTE1", "M", "FIX", "mean of all cores", "9 idle"]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("cube core", "predicted time [µs]")


def test_the_work_map_puts_each_core_on_its_share():
    ax = al.plots.work_map(al.analyze(CONV, CHIP))
    places = {text.get_text(): text.get_position() for text in ax.texts}
    assert len(places) == 48
    assert places["3"] == pytest.approx((1.5 * 171 / 4096, 5120 / 6144))
    assert ax.get_legend() is None
    assert legend(al.plots.work_map(al.analyze(al.workloads.get("decode_padded"), CHIP))) == ["never written"]


def test_the_work_map_nests_axes_when_more_than_two_are_cut():
    ax = al.plots.work_map(al.analyze(LAYER, CHIP, al.plan(LAYER, CHIP, do_dim=3, m_dim=2, n_dim=4)))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("depth (each band: pixel 0 to 4096)", "channel")
    assert len({text.get_position() for text in ax.texts}) == 24


def test_the_work_map_folds_a_flat_output_of_many_parts():
    relu = al.Elementwise("relu", 256 * 401).using(in_place_relu)  # the last row has only the first block's tile
    ax = al.plots.work_map(al.analyze(relu, CHIP, al.plan(relu, CHIP, block_dim=4, tile=256)))
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_legend()) == ("row", "element in a row of 1024", None)
    places = {text.get_text(): text.get_position() for text in ax.texts}
    assert (list(places), places["0"]) == (["0", "1", "2", "3"], (0.5, 1 / 8))
    assert places["3"] == pytest.approx((50 / 101, 7 / 8))


def marker(ax, name):
    (line,) = (line for line in ax.lines if line.get_label().startswith(name))
    return line.get_xydata()[0].tolist()


def test_a_sweep_marks_the_vendor_the_best_and_the_illegal():
    result = al.sweep(CONV, CHIP, base_dim=[2048, 3072, 4096, 5120], vector_cores=[40, 48])
    heat_map, line = al.plots.sweep(result), al.plots.sweep(result.sel(vector_cores=48))
    assert legend(heat_map)[0] == legend(line)[0] == "illegal: row_overrun"
    assert (marker(heat_map, "vendor"), marker(heat_map, "least")) == ([2, 1], [1, 1])
    assert marker(line, "vendor") == [2, al.analyze(CONV, CHIP).time_us]
    assert "vendor's point is off the grid (base_dim=4096)" in legend(
        al.plots.sweep(al.sweep(CONV, CHIP, base_dim=[512, 1024]))
    )
    assert "vendor's point is off the grid (vector_cores=48)" in legend(al.plots.sweep(result.sel(vector_cores=40)))


def test_a_sweep_with_nothing_legal_still_draws():
    for axes in ({"base_dim": [1, 2]}, {"base_dim": [1, 2], "vector_cores": [4, 8]}):
        assert legend(al.plots.sweep(al.sweep(CONV, CHIP, **axes)))[0] == "illegal: base_dim_align"


def test_a_tiling_without_counts_says_why():
    result = al.analyze(LAYER, CHIP, al.vendor_tiling(LAYER, CHIP).replace(m_l0=0))
    for plot in (al.plots.core_load, al.plots.work_map):
        assert texts(plot(result)) == ["Undefined for this tiling (field_range)."]
    assert texts(al.plots.footprint(result)) == ["undefined"] * 5


def test_the_wrong_result_is_refused():
    with pytest.raises(al.ArgumentError, match="analyze"):
        al.plots.footprint(al.sweep(CONV, CHIP))
    with pytest.raises(al.ArgumentError, match=r"\.sel"):
        al.plots.sweep(al.sweep(CONV, CHIP, base_dim=[16, 32], dim=[16, 32], width=[2, 3]))


def test_thin_parts_of_a_work_map_are_not_hidden_by_their_borders():
    problem = al.CausalConv1d(seq_lens=[1] * 2000, dim=64, mode="decode")
    ax = al.plots.work_map(al.analyze(problem, "910B2"))
    ax.figure.canvas.draw()
    left, bottom, right, top = ax.bbox.extents.astype(int)
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())[::-1][bottom:top, left:right, :3]
    assert (pixels.min(axis=2) < 235).mean() > 0.7


def test_a_variant_is_drawn_against_the_vendors_kernel():
    blocked, vendors = CONV.using("blocked"), al.analyze(CONV, CHIP)
    ours = al.analyze(blocked, CHIP)
    ax = al.plots.footprint(ours, baseline=vendors)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["UB\n191.8 KiB", "vendor UB\n191.8 KiB"]
    assert texts(ax)[1] == "184 KiB allocated\n184 KiB live"
    ax = al.plots.core_load(ours, baseline=vendors)
    assert marker(ax, "vendor's slowest core")[1] == vendors.core_time_us.max() < ax.get_ylim()[1]
    ax = al.plots.sweep(al.sweep(blocked, CHIP, tile_tokens=[4, 64]), "speedup")
    fastest = al.analyze(blocked, CHIP, al.plan(blocked, CHIP, tile_tokens=64))
    assert marker(ax, "most") == pytest.approx([1, float(vendors.time_us / fastest.time_us)])
    assert marker(ax, "vendor's kernel")[1] == 1


def test_a_roofline_has_no_point_for_work_of_another_kind():
    ax = al.plots.roofline({"vector": al.analyze(CONV, CHIP), "cube": al.analyze(LAYER, CHIP)})
    assert legend(ax)[3].endswith("% of the vector peak, not drawn")
    assert [line.get_xydata().size for line in ax.lines[3:]] == [0, 2]
