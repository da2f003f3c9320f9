"""`tune`, `compare`, `sweep` and `export` set another kernel against the vendor's."""

import json

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from own_variants import by_channels, strips

import ascend_lab as al
from ascend_lab._util.units import format_time
from ascend_lab.analysis.workload import Workload

CHIP = al.Chip.load("910B2").replace(vector_cores=4)
CONV = al.CausalConv1d([6, 2], 128, has_initial_state=True)
DECODE, OURS = al.CausalConv1d([1, 1], 64, mode="decode"), CONV.using(strips)


def like_strips(**options):
    return al.kernel(implements=al.CausalConv1d, space=strips.space, host=by_channels, **options)(strips.function)


def time_us(problem, tiling=None, chip=CHIP):
    return al.analyze(problem, chip, tiling)["time_us"].item()


def test_a_tuning_is_against_the_vendors_kernel():
    best = al.tune(OURS, CHIP, budget=4)
    assert (best.baseline_problem, best.baseline) == (CONV, al.vendor_tiling(CONV, CHIP))
    assert best.speedup == pytest.approx(time_us(CONV) / time_us(OURS, best.tiling))
    assert f"for strips against {format_time(time_us(CONV))} for the vendor's kernel" in best.explanation
    was, now = (al.analyze(*each)["vector_calls"].max().item() for each in ((CONV, CHIP), (OURS, CHIP, best.tiling)))
    assert f"vector calls from {was} to {now}" in best.explanation
    assert "needs no SyncAll" in best.explanation
    assert "struct" not in best.explanation
    assert "<th>vendor's kernel</th><th>strips, default</th><th>strips, tuned</th>" in best._repr_html_()
    first = best.simulated.loc["baseline"]
    assert (first["kernel"], first["channels"]) == ("default", None)
    assert first["simulated_us"] == pytest.approx(time_us(CONV), rel=0.03)
    assert best.shortlist["speedup"][0] == best.pareto["speedup"][0] == best.speedup

    theirs, ours = al.plan(CONV, CHIP, base_dim=32), best.tiling.replace(block_dim=1)
    assert best.against(theirs).baseline_time_us == time_us(CONV, theirs)
    assert best.against(ours).baseline_time_us == time_us(OURS, ours)
    with pytest.raises(al.ArgumentError, match="needs a strips_tiling"):
        best.against(al.vendor_tiling(al.Fill(8), CHIP))


def test_a_slower_kernel_does_not_blame_the_limits_and_its_export_says_so(tmp_path):
    best = al.tune(CONV.using(like_strips(tiling_struct_bytes=9000)), CHIP, block_dim=2, channels=64)
    assert f"slower, at {best.speedup:.2f}× the speed" in best.explanation
    assert "because of the limits" not in best.explanation
    done = al.export(best.problem, CHIP, best, to=tmp_path / "tiling.json")
    assert done.slower == {"0": best.speedup}
    (entry,) = json.loads((tmp_path / "tiling.json").read_text("utf-8"))["tilings"]
    assert (entry["kernel"], entry["tiling"]) == ("strips", {"block_dim": 2, "channels": 64})


def test_a_gain_says_what_comes_from_the_struct():
    small = CONV.using(like_strips(tiling_struct_bytes=32))
    saved_us, fair = time_us(OURS) - time_us(small), time_us(CONV) / time_us(OURS)
    best = al.tune(small, CHIP, **al.vendor_tiling(small, CHIP).as_dict())
    assert best.struct_saved_us == pytest.approx(saved_us)
    assert f"saves a predicted {format_time(saved_us)}. With equal structs, the speed-up is {fair:.2f}×" in repr(
        best
    ).replace("\n", " ")
    table = al.compare([(small, 3)], CHIP, al.vendor_tiling)
    assert table["struct_saved_us"].item() == table.attrs["struct_saved_us"] == pytest.approx(3 * saved_us)
    assert table.attrs["speedup_with_equal_structs"] == pytest.approx(fair)
    assert al.sweep(small, CHIP, channels=[64])["struct_saved_us"].item() == pytest.approx(saved_us)


def test_compare_takes_a_kernel_and_an_unsupported_problem_is_a_row():
    problems = [CONV, DECODE, al.Fill(64)]
    table = al.compare(problems, CHIP, strips)
    assert table.equals(al.compare(Workload.of(problems).using(strips), CHIP, al.vendor_tiling))
    table = table.sort_index()
    assert table["kernel"].tolist() == ["strips", "strips", "default"]
    assert table["problem"].tolist() == [OURS, DECODE.using(strips), al.Fill(64)]
    assert table["baseline_time_us"].tolist() == list(map(time_us, problems))
    assert table["candidate_time_us"][0] == time_us(OURS)
    assert table["reason"].tolist() == ["", "unsupported_problem", ""]
    assert table["message"][1] == "strips does not support this problem: it does only prefill of a 2-D x."
    assert not {"baseline_problem", "struct_saved_us"} & set(table)
    assert "kernel" not in al.compare([CONV], CHIP, al.vendor_tiling)
    with pytest.raises(al.ArgumentError, match="named 'blokced'"):
        al.compare(problems, CHIP, "blokced")


def test_each_side_of_a_comparison_runs_on_the_kernel_that_its_tiling_is_for():
    def times(*rules):
        row = al.compare([OURS], CHIP, *rules).iloc[0]
        return row.get("baseline_problem", CONV), row["baseline_time_us"], row["problem"], row["candidate_time_us"]

    blocked, lone = CONV.using("blocked"), al.plan(OURS, CHIP, block_dim=1)
    assert times(strips, al.tune) == (CONV, al.tune(CONV, CHIP).time_us, OURS, time_us(OURS))
    assert times("default", "blocked") == (blocked, time_us(blocked), CONV, time_us(CONV))
    assert times(strips, lambda *_: lone) == (OURS, time_us(OURS, lone), OURS, time_us(OURS))
    with pytest.raises(al.ArgumentError, match="the baseline of 0 is blocked"):
        al.report(al.compare([CONV], CHIP, strips, "blocked"), CHIP)
    best = al.tune(OURS, CHIP, budget=1)
    assert al.compare([CONV], CHIP, lambda *_: best)["problem"].item() == OURS


def test_the_kernel_is_an_axis(tmp_path):
    @al.kernel(implements=al.CausalConv1d, core_kind="cube", supports=lambda problem: problem.dim < 100)
    def on_the_cube(core):
        pass

    kernels = ["default", strips, like_strips(tiling_struct_bytes=32), on_the_cube]
    grid = al.sweep(CONV, CHIP, dim=[64, 128], kernel=kernels, channels=[64, 128])
    assert grid["time_us"].dims == ("dim", "kernel", "channels")
    assert grid["kernel"].values.tolist() == ["default", "strips", "strips (2)", "on_the_cube"]
    for dim in (64, 128):
        problem, at = CONV.replace(dim=dim), grid.sel(dim=dim)
        ours = [time_us(each := problem.using(strips), al.plan(each, CHIP, channels=n)) for n in (64, 128)]
        assert at["time_us"].sel(kernel="default").values.tolist() == [time_us(problem)] * 2
        assert at["time_us"].sel(kernel="strips").values.tolist() == ours
        assert at["speedup"].sel(kernel="strips").values.tolist() == [time_us(problem) / each for each in ours]
        assert (at["baseline_time_us"] == time_us(problem)).all()
    corner = grid.sel(dim=64, channels=64)
    assert grid["reason"].sel(kernel="on_the_cube", channels=64).values.tolist() == [
        "unwritten_output",
        "unsupported_problem",
    ]
    assert corner["memory_used_bytes"].sel(memory="L1").isnull().values.tolist() == [True, True, True, False]
    assert corner["base_dim"].isnull().values.tolist() == [False, True, True, True]
    assert "vendor" not in grid["channels"].attrs

    grid.to_netcdf(tmp_path / "grid.nc")
    assert xr.load_dataset(tmp_path / "grid.nc").identical(grid)
    lines = al.plots.sweep(grid.sel(channels=64)).get_lines()
    assert [line.get_label() for line in lines[:2]] == ["vendor's kernel", "strips"]
    assert lines[1].get_ydata().tolist() == grid["time_us"].sel(kernel="strips", channels=64).values.tolist()
    assert al.plots.sweep(corner).texts[-1].get_text() == "unwritten_output"
    plt.close("all")


def test_each_kernel_of_a_sweep_is_tuned_or_starts_from_the_tiling_that_is_its_own():
    tuned = al.sweep(CONV, CHIP, others="tune", kernel=["default", "blocked"])["time_us"]
    assert tuned.values.tolist() == [al.tune(each, CHIP).time_us for each in (CONV, CONV.using("blocked"))]
    lone = al.plan(OURS, CHIP, block_dim=1)
    held = al.sweep(CONV, CHIP, lone, "hold", kernel=["default", strips])["time_us"]
    assert held.values.tolist() == [time_us(CONV), time_us(OURS, lone)]


def test_a_variants_sweep_has_the_vendors_time_even_where_it_is_unsupported():
    grid = al.sweep(DECODE.using(strips), CHIP, mode=["decode", "prefill"])
    prefill = DECODE.replace(mode="prefill")
    assert grid["reason"].values.tolist() == ["unsupported_problem", ""]
    assert grid["baseline_time_us"].values.tolist() == [time_us(DECODE), time_us(prefill)]
    np.testing.assert_equal(grid["time_us"].values, [np.nan, time_us(prefill.using(strips))])
    nowhere = al.sweep(DECODE.using(strips), CHIP, channels=[64, 128])
    assert nowhere["reason"].values.tolist() == ["unsupported_problem"] * 2
    own = al.sweep(OURS, CHIP, channels=[64, 128])
    assert "vendor" not in own["channels"].attrs
    labels = [text.get_text() for text in al.plots.sweep(own).get_legend().get_texts()]
    assert (labels[0], labels[-1]) == (
        f"vendor's kernel, {time_us(CONV):.4g}",
        f"default point, {time_us(OURS):.4g} µs",
    )
    plt.close("all")


def test_an_interrupt_ends_the_sweep_of_every_kernel():
    def impatient(core):
        raise KeyboardInterrupt

    with pytest.warns(UserWarning, match="Interrupted"):
        grid = al.sweep(CONV, CHIP, kernel=["default", al.kernel(implements=al.CausalConv1d)(impatient), strips])
    assert grid["reason"].values.tolist() == ["", "interrupted", "interrupted"]


@pytest.mark.parametrize(
    ("axes", "words"),
    [
        ({"kernel": ["default", "nope"]}, "named 'nope'"),
        ({"kernel": []}, "between 1 and"),
        ({"kernel": ["default", strips], "chanels": [64]}, "Did you mean 'channels'"),
        ({"kernel": ["default"], "block_dim": [1]}, "tiling field for this problem: 'block_dim'"),
        ({"kernel": [strips], "tiling": al.vendor_tiling(CONV, CHIP)}, "None of these kernels takes"),
        ({"kernels": ["default"]}, "Did you mean 'kernel'"),
    ],
)
def test_a_mistake_in_a_sweep_is_named(axes, words):
    with pytest.raises(al.ArgumentError, match=words):
        al.sweep(CONV, CHIP, **axes)
