"""The explorer with several kernels for one problem."""

import functools
import json
import re

import pytest
from gestures import page_of, send, words_in
from own_kernels import X, switched
from own_variants import in_place_relu, strips

import ascend_lab as al
from ascend_lab._util.progress import LISTENER
from ascend_lab.widgets.panels import problem_text

CHIP = al.Chip.load("910B2")
CONV, DECODE = al.CausalConv1d([5, 9], 128), al.CausalConv1d([1, 1], 128, mode="decode")
BLOCKED = CONV.using("blocked")


def time_us(problem, tiling=None):
    return al.analyze(problem, CHIP, tiling).time_us.item()


def submit(explorer, panel, path, **form):
    send(explorer, panel)
    send(explorer, "submit", path=str(path), **form)


def again(kernel, **changes):
    """As when its cell is run again."""
    return al.kernel(implements=kernel.implements, space=kernel.space, **changes)(kernel.function)


def test_the_kernel_stays_through_other_kinds_undo_and_a_config(tmp_path):
    explorer = al.explore("short_chunks")
    send(explorer, "preset", "decode_32", wait=False)
    send(explorer, "kernel", "blocked", wait=False)
    for action, value in (("kind", "fill"), ("preset", "short_chunks"), ("undo", ""), ("preset", "mtp3_ending")):
        send(explorer, action, value, wait=False)
    assert explorer.problem == al.workloads.get("mtp3_ending").using("blocked")
    config = {"model_type": "lfm2", "hidden_size": 64, "conv_L_cache": 4, "conv_bias": False}
    (tmp_path / "config.json").write_text(json.dumps(config))
    submit(explorer, "open", tmp_path / "config.json", tp="1")
    assert (explorer.problem.dim, explorer.problem.kernel_name) == (64, "blocked")
    al.Study(CONV, CHIP, {"logged": (logged := al.plan(CONV, CHIP, base_dim=64))}).save(tmp_path / "s.toml")
    submit(explorer, "open", tmp_path / "s.toml", tp="1")
    assert (explorer.problem, explorer.tiling) == (CONV, logged)


def test_an_edit_keeps_the_kernel_that_was_chosen_while_its_panel_was_open():
    explorer = al.explore(CONV, kernels=["blocked", strips])
    send(explorer, "edit")
    send(explorer, "kernel", "blocked")
    send(explorer, "submit", **problem_text.as_texts(CONV) | {"dim": "64"})
    assert explorer.problem == BLOCKED.replace(dim=64)
    with pytest.raises(al.ArgumentError, match="blocked"):
        al.explore(CONV, kernels=["blokked"])


def test_each_kernel_keeps_its_own_work_in_the_page_and_in_a_study(tmp_path):
    explorer = al.explore(CONV, kernels=[strips])
    for label, field in (("vendor's", "base_dim"), ("strips", "channels"), ("blocked", "base_dim")):
        send(explorer, "kernel", label)
        send(explorer, "move", 32, field=field)
        send(explorer, "pin")
    submit(explorer, "save_study", tmp_path / "s.toml")
    explorer = al.explore(tmp_path / "s.toml", kernels=[strips])
    assert (explorer.problem, explorer.tiling) == (BLOCKED, al.plan(BLOCKED, CHIP, base_dim=32))
    assert explorer.study == al.Study.load(tmp_path / "s.toml", [strips])
    send(explorer, "recall", "pin (strips)")
    assert (explorer.problem, explorer.tiling) == (mine := CONV.using(strips), al.plan(mine, CHIP, channels=32))
    send(explorer, "unpin", "pin (vendor's)")
    assert re.findall("<b>(.*?)</b>", page_of(explorer).view) == ["pin (blocked)", "pin"]
    send(explorer, "kernel", "vendor's")
    assert explorer.tiling == al.plan(CONV, CHIP, base_dim=32)


def test_a_studys_baseline_stays_on_the_vendors_kernel(tmp_path):
    old, new = al.plan(CONV, CHIP, base_dim=16), al.plan(BLOCKED, CHIP, block_dim=2)
    study = al.Study(BLOCKED, CHIP, {"baseline": old, "new": new})
    assert al.explore(study).study == study
    explorer = al.explore(al.Study(CONV, CHIP, {"baseline": old}))
    send(explorer, "kernel", "blocked")
    speedup = f"{time_us(CONV, old) / time_us(BLOCKED):.2f}×"
    assert re.search(f"against the baseline .* {speedup} from", words_in(explorer, "headline"))
    submit(explorer, "export_report", tmp_path / "r.html")
    assert speedup in (tmp_path / "r.html").read_text("utf-8")
    reported = al.Study.load(tmp_path / "r.html")
    assert (list(reported.problems), reported.baseline("0")) == ([BLOCKED], old)
    send(explorer, "tab", "Pinned")
    send(explorer, "recall", "baseline")
    assert (explorer.problem, explorer.tiling) == (CONV, old)


def test_a_layer_that_the_kernel_does_not_support_is_a_row_with_a_reason(tmp_path):
    explorer = al.explore(al.Study({"prefill": CONV, "decode": DECODE}, CHIP), kernels=[strips])
    send(explorer, "kernel", "strips")
    gain = time_us(CONV) / time_us(CONV.using(strips))
    assert re.search(rf"decode 1 not supported total of all calls .* {gain:.2f}× 1 of 2", words_in(explorer, "view"))
    submit(explorer, "export_all", tmp_path / "all.json")
    assert re.search("Exported 1 of 2 layers.*it does only prefill", words_in(explorer, "notices"))
    send(explorer, "entry", "your study: decode")
    send(explorer, "move", 64, field="base_dim")  # of the vendor's kernel, which stands in
    reopened = al.explore(explorer.study)
    assert (reopened.problem, reopened.tiling.base_dim) == (DECODE, 64)
    assert "in place of strips" in words_in(reopened, "notices")
    with pytest.raises(al.ProblemError, match="only prefill"):
        explorer.problem = DECODE.using(strips)


def test_two_kernels_of_one_name_are_kept_apart_and_another_struct_is_named():
    relu, newer = al.Elementwise("relu", 2048), again(in_place_relu, tiling_struct_bytes=4096)
    explorer = al.explore(relu.using(in_place_relu))
    send(explorer, "move", 256, field="tile")
    assert "tiling struct" not in words_in(explorer, "notices")
    explorer.problem = relu.using(newer)
    assert (explorer.tiling.tile, "Its tiling struct has 4,096 B" in words_in(explorer, "notices")) == (1024, True)
    assert '<option value="in_place_relu (2)" selected>' in page_of(explorer).top
    send(explorer, "kernel", "in_place_relu")
    assert (explorer.problem, explorer.tiling.tile) == (relu.using(in_place_relu), 256)


def test_every_view_of_a_variant_shows_the_vendors_kernel():
    explorer = al.explore(BLOCKED)
    for title, words in (("Work map", "vendor's kernel: which"), ("Timeline", "vendor's kernel: pipeline")):
        send(explorer, "tab", title)
        assert words in words_in(explorer, "view")
    send(explorer, "tune")
    assert f"against {time_us(CONV):.1f} µs for the vendor's kernel" in words_in(explorer, "notices")


def test_a_simulated_kernels_switches_are_rated_on_demand_and_in_the_background():
    @functools.wraps(switched.function)
    def watched(*arguments, fill_once, **keywords):
        if not fill_once:
            in_background.add(bool(LISTENER.get()))
        switched.function(*arguments, fill_once=fill_once, **keywords)

    in_background = set()
    problem = al.kernel(space=switched.space, outputs=switched.outputs)(watched).problem(x=X)
    explorer = al.explore(problem)
    assert "<output" not in page_of(explorer).controls
    with explorer._controller.changing():  # no result is handed over meanwhile
        send(explorer, "show_worth", 1, wait=False)
        send(explorer, "move", 512, wait=False, field="length")
        assert words_in(explorer, "controls").count("simulating…") == 3
    explorer.wait()
    assert in_background == {True}
    saved_us = time_us(problem, explorer.tiling.replace(fill_once=False)) - time_us(problem, explorer.tiling)
    assert re.search(f"fill_once saves {saved_us:.1f} µs .* checked illegal when on", words_in(explorer, "controls"))
