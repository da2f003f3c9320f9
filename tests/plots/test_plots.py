import re

import numpy as np
import pytest
from matplotlib.colors import to_hex
from own_variants import in_place_relu

import ascend_lab as al
from ascend_lab.plots.drawing import style

CHIP = al.Chip.load("910B2")
CONV, LAYER = al.workloads.get("chat_4k_a"), al.workloads.get("hunyuan_enc_down")


def legend(ax):
    ax.figure.canvas.draw()
    return [text.get_text() for text in ax.get_legend().get_texts()]


def texts(ax):
    return [text.get_text() for text in ax.texts]


def boxes(ax):
    """The left, bottom, right and top of each box, by its colour."""
    found = {}
    for each in ax.collections:
        if len(each.get_facecolor()) == 1:
            found.setdefault(to_hex(each.get_facecolor()[0]), []).extend(
                [*box.min(0), *box.max(0)]
                for path in each.get_paths()
                for box in path.vertices.reshape(-1, 5, 2)[:, :4]
            )
    return {colour: np.array(each) for colour, each in found.items()}


def test_the_footprint_names_each_buffer_where_it_lies():
    tiling = al.plan(CONV, CHIP, base_dim=2048)
    ax = al.plots.footprint(al.analyze(CONV, CHIP, tiling))
    places = {text.get_text(): text.get_position()[0] * CHIP.capacity_bytes("UB") / 100 / 1024 for text in ax.texts}
    assert list(places) == ["inBuf 40 KiB", "outBuf", "calcBuf 128 KiB", "92 of 191.8 KiB"]
    assert list(places.values())[:3] == pytest.approx([20, 48, 120])
    assert not set(style.BUFFER_COLOURS) & set(style.PIPE_COLOURS.values())
    small = CHIP.replace(ub_bytes=128 * 1024)
    assert texts(al.plots.footprint(al.analyze(CONV, small, tiling)))[-1] == "56 KiB too much"
    assert "biasL1 512 B" in texts(al.plots.footprint(al.analyze(LAYER, CHIP)))  # a thousandth of L1


def test_the_load_shows_the_slowest_core_the_idle_ones_the_binding_pipe_and_the_waiting():
    ax = al.plots.core_load(result := al.analyze(LAYER, CHIP))
    assert legend(ax) == ["S busy", "waiting", "idle core"]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("cube core", "predicted time [µs]")
    slowest_us, launch_us = result.core_time_us.max().item(), (result.time_us - result.core_time_us.max()).item()
    assert texts(ax)[-1].splitlines() == [
        f"slowest core (0) {slowest_us:.1f} µs + {launch_us:.1f} µs launch",
        "bottleneck: scalar unit (S), waits 0 %, 9 idle",
    ]
    busy, waiting = boxes(ax)[style.PIPE_COLOURS["S"].lower()], boxes(ax)["#999999"]
    assert busy[:, 3] == pytest.approx(result.pipe_time_us.sel(pipe="S")[:15].values)
    assert waiting[:, 3] == pytest.approx(result.core_time_us[:15].values)
    assert ax.lines[0].get_xydata().tolist() == [[pytest.approx(0), slowest_us]]


def test_the_breakdown_names_the_part_that_changes_most():
    before, after = (al.analyze(CONV, CHIP, al.plan(CONV, CHIP, base_dim=each)) for each in (4096, 3072))
    ax = al.plots.time_breakdown(after, baseline=before)
    was_us, now_us = ((each.core_time_us.max() - each.core_time_us.mean()).item() for each in (before, after))
    assert ax.get_title("left") == f"A more even load saves a predicted {was_us - now_us:.1f} µs"
    assert legend(ax)[-1] == f"uneven load {was_us:.1f} → {now_us:.1f} µs"
    assert texts(ax)[-2:] == [f"{each.time_us:.1f} µs" for each in (before, after)]
    assert al.plots.time_breakdown(before, baseline=after).get_title("left").startswith("A less even load costs")


def test_a_workload_starts_with_its_longest_problem():
    table = al.compare({"few": (CONV, 1), "many": (al.workloads.get("decode_32"), 1000)}, CHIP).set_index(
        "name", drop=False
    )
    times_us = table.calls * table.baseline_time_us
    share = f"{100 * times_us['many'] / times_us.sum():.0f} %, {table.speedup['many']:.2f}×"
    assert texts(al.plots.workload_time(table))[1:3] == ["many", share]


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
    assert marker(line, "vendor") == [2, vendor_us := al.analyze(CONV, CHIP).time_us.item()]
    assert f"vendor's point, {vendor_us:.4g} µs, is off the grid (base_dim=4096)" in legend(
        al.plots.sweep(al.sweep(CONV, CHIP, base_dim=[512, 1024]))
    )
    assert legend(al.plots.sweep(result.sel(vector_cores=40)))[-1].endswith("is off the grid (vector_cores=48)")


def test_the_vendors_star_is_not_put_on_a_cell_whose_other_fields_differ():
    start, vendor = al.plan(LAYER, CHIP, do_dim=3, m_dim=4, n_dim=2), al.vendor_tiling(LAYER, CHIP)
    grid = al.sweep(LAYER, CHIP, start, m_l0=[128, vendor.m_l0], n_l0=[64, vendor.n_l0])
    vendor_us = al.analyze(LAYER, CHIP).time_us.item()
    assert grid.time_us[1, 1] < 0.7 * vendor_us
    heat_map = al.plots.sweep(grid)
    assert not [line for line in heat_map.lines if line.get_marker() == "*"]
    assert marker(heat_map.child_axes[0], "vendor's tiling")[1] == vendor_us
    assert marker(al.plots.sweep(grid.sel(n_l0=vendor.n_l0)), "vendor's tiling") == [1, vendor_us]


def test_large_numbers_are_written_out():
    ax = al.plots.sweep(al.sweep(al.workloads.get("wan22_dec_full_res"), CHIP, m_l0=[16, 256]), "gm_traffic_bytes")
    assert all(re.fullmatch(r"[\d,]+", label.get_text()) for label in ax.get_yticklabels())
    assert re.fullmatch(r"least, [\d,]{9,} B", legend(ax)[0])


def test_a_sweep_with_nothing_legal_still_draws():
    for axes in ({"base_dim": [1, 2]}, {"base_dim": [1, 2], "vector_cores": [4, 8]}):
        assert legend(al.plots.sweep(al.sweep(CONV, CHIP, **axes)))[0] == "illegal: base_dim_align"


def test_a_tiling_without_counts_says_why():
    result = al.analyze(LAYER, CHIP, al.vendor_tiling(LAYER, CHIP).replace(m_l0=0))
    for plot in (al.plots.core_load, al.plots.work_map, al.plots.time_breakdown):
        assert texts(plot(result)) == ["Undefined for this tiling (field_range)."]
    assert texts(al.plots.footprint(result)).count("undefined") == 5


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
    assert [label.get_text() for label in ax.get_yticklabels()] == ["UB", "baseline UB"]
    assert texts(ax)[-1] == "184 of 191.8 KiB"
    ax = al.plots.core_load(ours, baseline=vendors)
    bars = boxes(ax)["#999999"]  # the waiting tops each bar
    assert bars[:, 3] == pytest.approx([*vendors.core_time_us.values, *ours.core_time_us.values])
    assert (np.diff(bars[:, 0]) > 0).all()
    assert bars[:, 3].max() < ax.get_ylim()[1]
    ax = al.plots.sweep(al.sweep(blocked, CHIP, tile_tokens=[4, 64]), "speedup")
    fastest = al.analyze(blocked, CHIP, al.plan(blocked, CHIP, tile_tokens=64))
    assert marker(ax, "most") == pytest.approx([1, float(vendors.time_us / fastest.time_us)])
    assert marker(ax, "vendor's kernel")[1] == 1


def test_a_roofline_has_no_point_for_work_of_another_kind():
    ax = al.plots.roofline({"vector": al.analyze(CONV, CHIP), "cube": al.analyze(LAYER, CHIP)})
    assert legend(ax)[3].endswith("% of the vector peak, not drawn")
    assert [line.get_xydata().size for line in ax.lines[3:]] == [0, 2]
