"""The explorer's controls and tabs in a real JupyterLab. What is checked is what the page shows."""

import itertools
import re
import urllib.error
import urllib.request
from pathlib import Path

import jupyter_lab
import own_kernels
import own_variants
import pytest
from playwright.sync_api import expect

import ascend_lab as al

get = al.workloads.get
# An argument, a call or an attribute, which only a cell could use.
ONLY_IN_PYTHON = re.compile(
    r"ascend_lab\.|\(\.\.\.|`\.\w|\w\(problem|\b(index_format|overwrite|strict|target|cores|column|kernels)="
)


def test_the_server_has_the_notebooks_and_asks_for_its_token(server):
    assert (Path(server["root_dir"]) / "01_tour.ipynb").exists()
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.urlopen(f"{server['url']}api/contents")


def test_the_sliders_show_each_new_problem_and_can_be_dragged(explorer):
    explorer.start()
    explorer.select("model", "qwen3.5-27b")
    assert explorer.fields["base_dim"] == 4096
    assert "× 5120 channels" in explorer.text(".al-heading")
    for name, field, value in (
        ("hunyuan_dec_mid", "m_l0", 128),
        ("decode_32", "block_dim", 20),
        ("fill_1m", "buffers", 3),
    ):
        explorer.choose(name)
        problem = get(name, "qwen3.5-27b", 2) if name == "decode_32" else get(name)
        assert explorer.shows(al.vendor_tiling(problem, "910B2"))
        before = explorer.picture_words
        explorer.drag(field, value)
        assert explorer.shows(planned := al.plan(problem, "910B2", **{field: value}))
        assert explorer.figures["predicted time"].startswith(f"{al.analyze(problem, '910B2', planned).time_us:.1f} µs")
        assert explorer.picture_words != before


def time_us(problem, chip, tiling=None):
    return al.analyze(problem, chip, tiling).time_us.item()


def assert_is_set_against_the_vendor(explorer, problem, chip):
    ours, theirs = time_us(problem, chip), time_us(problem.using("default"), chip)
    assert (explorer.chosen("kernel"), explorer.shows(al.vendor_tiling(problem, chip))) == (problem.kernel_name, True)
    assert list(explorer.figures.values())[:3] == [
        f"{ours:.1f} µs",
        f"{100 * (ours / theirs - 1):+.1f} % time",
        f"{theirs / ours:.2f}× from {theirs:.1f} µs",
    ]
    assert {"vendor UB", f"{theirs:.1f} µs", f"{ours:.1f} µs"} <= set(explorer.picture_words)


def test_a_kernel_stays_chosen_and_each_switch_saves_what_it_says(explorer):
    explorer.start()
    for menu, words, name, chip in (
        ("kernel", "blocked", "chat_4k_a", "910B2"),
        ("problem", "mixed_4k", "mixed_4k", "910B2"),
        ("chip", "910B3", "mixed_4k", "910B3"),
    ):
        explorer.choose(words) if menu == "problem" else explorer.select(menu, words)
        assert_is_set_against_the_vendor(explorer, problem := get(name).using("blocked"), chip)
        off_us = time_us(problem, chip, al.plan(problem, chip, mul_and_add=False))
        assert explorer.worths["mul_and_add"] == f"saves {(saved_us := off_us - time_us(problem, chip)):.1f} µs"
    explorer.tick(explorer.control("mul_and_add", "checkbox"))
    assert explorer.figures["predicted time"] == f"{off_us:.1f} µs"
    assert explorer.worths["mul_and_add"] == f"would save {saved_us:.1f} µs"
    explorer.turn_to("Sweep")
    assert f"vendor's kernel, {time_us(get(name), chip):.4g}" in explorer.picture_words
    starred = f"default tiling, {time_us(problem, chip):.4g} µs; its other fields differ"
    assert [words for words in explorer.picture_words if "default" in words or "point" in words] == [starred]


def test_a_users_kernel_waits_while_it_cannot_run_the_problem(explorer):
    relu = al.Elementwise("relu", 8192).using(own_variants.in_place_relu)
    explorer.start("al.Elementwise('relu', 8192), kernels=[own_variants.in_place_relu, own_variants.strips]")
    assert explorer.labelled("kernel").locator("option").all_inner_texts() == ["default", "in_place_relu"]
    explorer.select("kernel", "in_place_relu")
    explorer.type("tile", 256)
    explorer.edit(op="exp")
    assert explorer.text(".al-findings").startswith("The page shows the default kernel in place of in_place_relu.")
    assert explorer.shows(al.vendor_tiling(al.Elementwise("exp", 8192), "910B2"))
    explorer.edit(op="relu")
    assert explorer.shows(tiling := al.plan(relu, "910B2", tile=256))
    assert explorer.figures["predicted time"] == f"{time_us(relu, '910B2', tiling):.1f} µs"


def test_the_page_moves_nothing_by_itself(explorer):
    explorer.start("'wan21_dec_mid'")
    explorer.choose("qwen2vl_patch")
    explorer.press("Tune")
    best = al.tune(get("qwen2vl_patch"), "910B2")
    assert explorer.shows(best.tiling)
    assert explorer.figures["predicted time"].startswith(f"{best.analyzed_time_us / 1000:.2f} ms")
    explorer.choose("chat_4k_a")
    explorer.switch_following()
    assert explorer.fields["token_block_size"] == 171
    assert explorer.figures["against the vendor"] == "same tiling"


def test_a_value_can_be_typed_and_a_refused_one_goes_back(explorer):
    explorer.start()
    explorer.type("base_dim", " 2064 ")  # no step of the slider
    assert explorer.shows(al.plan(get("chat_4k_a"), "910B2", base_dim=2064))
    assert explorer.text(".al-followed") == "Followed: tokenBlockSize 171 → 256"
    for text in ("2,048", "", "1e99", "9" * 30):
        explorer.type("base_dim", text)
        assert re.search("base_?dim", explorer.messages, re.IGNORECASE)
        assert explorer.fields["base_dim"] == 2064
    explorer.switch_following()
    explorer.type("token_block_size", 5)
    assert explorer.figures["predicted time"] == "illegal (too_many_blocks)"
    explorer.press("Fix")
    assert not explorer.text(".al-findings")
    assert explorer.figures["predicted time"].endswith("µs")


def test_keys_in_the_explorer_are_not_commands_to_the_notebook(explorer):
    explorer.start()
    explorer.press("Reset")
    for key in "abdd":
        explorer.page.keyboard.press(key)
    explorer.press("Reset")
    assert explorer.page.locator(".jp-Notebook .jp-Cell").count() == 2


def test_each_drag_is_one_step_to_undo(explorer):
    explorer.start()
    for values in ((3072, 2048), (1024, 1536), (512, 1536)):  # the last one ends where it began
        explorer.drag("base_dim", *values)
    seen = []
    for button in ("Undo", "Undo", "Redo"):
        explorer.press(button)
        seen.append(explorer.fields["base_dim"])
    assert seen == [2048, 4096, 2048]


def test_a_move_that_crosses_a_change_of_problem_is_refused(explorer):
    explorer.start("'wan21_dec_mid'")
    with explorer.frozen():
        explorer.choose("hunyuan_dec_mid")
        explorer.drag("m_l0", 64)
        assert explorer.fields["m_l0"] == 64
    assert explorer.shows(al.vendor_tiling(get("hunyuan_dec_mid"), "910B2"))
    assert "was not applied" in explorer.messages


def test_the_work_on_every_problem_and_chip_is_kept(explorer):
    best = al.tune(layer := get("wan21_dec_mid"), "910B2").tiling
    explorer.start("'wan21_dec_mid'")
    explorer.press("Tune", "Pin")
    explorer.select("chip", "910B3")
    assert (explorer.pins, explorer.shows(al.vendor_tiling(layer, "910B3"))) == ([], True)
    explorer.type("m_l0", 64)
    explorer.select("kind", "fill")
    explorer.select("kind", "conv3d")
    explorer.edit()
    assert (explorer.chosen("problem"), explorer.fields["m_l0"]) == ("wan21_dec_mid", 64)
    explorer.select("chip", "950PR_9589")
    assert ("modelled for the 910B" in explorer.messages, explorer.chosen("chip")) == (True, "910B3")
    explorer.select("chip", "910B2")
    assert (explorer.pins, explorer.shows(best)) == (["tuned"], True)


def test_a_slow_tuning_reaches_its_own_problem_and_yields_to_a_later_move(explorer):
    with explorer.holding("tuning"):
        explorer.start()
        explorer.press("Tune")
        explorer.choose("fill_1m")
        explorer.answered()
    assert explorer.shows(al.vendor_tiling(get("fill_1m"), "910B2"))
    explorer.choose("chat_4k_a")
    assert explorer.shows(al.tune(get("chat_4k_a"), "910B2").tiling)
    with explorer.holding("tuning"):
        explorer.select("chip", "910B3")
        explorer.press("Tune")
        explorer.answered()
        explorer.type("base_dim", 512)
        explorer.answered()
    assert (explorer.fields["base_dim"], "your tiling stays" in explorer.messages) == (512, True)


def test_the_last_tuning_wins_and_a_cancelled_one_changes_nothing(explorer):
    with explorer.holding("tuning"):
        explorer.start("'r3d18_last'")
        explorer.press("Tune", "Cancel")
        explorer.answered()
    assert explorer.figures["against the vendor"] == "same tiling"
    with explorer.holding("tuning"):
        explorer.select("chip", "910B3")
        explorer.press("Tune")
        explorer.select("delivery route", "for a knowledge base")
        explorer.press("Tune")
        explorer.answered()
    assert explorer.shows(al.tune(get("r3d18_last"), "910B3", "knowledge_base").tiling)


def test_only_execute_executes(explorer):
    explorer.start("own_kernels.held.problem(x=own_kernels.X)")
    with explorer.holding("executing"):
        explorer.press("Execute")
        while not (explorer.folder / "executions").exists():
            explorer.answered()
        explorer.press("Cancel")
    explorer.drag("length", 512)
    explorer.kernel.run("explorer.wait()")
    assert "has not been executed" in explorer.text(".al-view")
    assert (explorer.folder / "executions").read_text() == "."
    explorer.press("Execute")
    assert "Passed" in explorer.text(".al-view")
    explorer.drag("length", 128)
    assert "Passed" not in explorer.text(".al-view")  # that was another tiling


def test_a_kernels_exception_and_warning_show_in_place(explorer):
    line = own_kernels.fussy.function.__code__.co_firstlineno + 2
    explorer.start("own_kernels.fussy.problem(x=own_kernels.X)")
    assert "128 is a short tile" in explorer.messages  # the tuner met it
    explorer.type("length", 1024)
    assert explorer.figures["predicted time"] == "illegal (kernel_exception)"
    assert f"own_kernels.py:{line}: The kernel raised AssertionError. Line {line} is `assert length" in explorer.text(
        ".al-findings"
    )
    explorer.press("Fix", "Execute")
    assert re.search(r"failed at line \d+ of own_kernels.py: .*1 / 0.*\nZeroDivisionError", explorer.text(".al-view"))


def test_problems_are_listed_by_kind_and_found_by_search(explorer):
    def listed():
        return explorer.root.locator("[role=option]:visible b").all_inner_texts()

    explorer.start()
    explorer.select("kind", "conv3d")
    explorer.labelled("problem").click()
    assert {"wan21_dec_mid", "hunyuan_vae_decoder"} <= set(listed())
    assert "chat_4k_a" not in listed()
    explorer.page.keyboard.type("PATCH emb")
    assert listed() == ["qwen2vl_patch", "qwen3vl_patch", "wan21_dit_patch"]
    explorer.labelled("problem").fill("highresnet")
    explorer.tick(explorer.root.get_by_role("option", name="highresnet_dilated"))
    assert explorer.chosen("problem") == "highresnet_dilated"
    assert re.search("padding 2×2×2, dilation 2×2×2, .*NDC1HWC0", explorer.text(".al-heading"))


def test_lists_follow_new_lengths_and_a_refusal_keeps_what_was_typed(explorer):
    explorer.start(
        "al.CausalConv1d([5, 9], 64, has_initial_state=[True, False], cache_indices=[2, 0], num_cache_lines=3)"
    )
    explorer.edit(seq_lens="5 9 7 1", dim="6100")
    assert "not a multiple of 16" in explorer.messages
    assert explorer.labelled("seq_lens").input_value() == "5 9 7 1"
    explorer.edit(dim="64")
    assert explorer.messages == "These followed your change: has_initial_state, cache_indices, num_cache_lines."
    assert "(True, False, False, False), cache_indices=(2, 0, 1, 3), num_cache_lines=4" in explorer.python


def test_a_core_that_is_too_long_is_simulated_part_by_part(explorer):
    explorer.start("al.Conv3d((1, 128, 131, 722, 1282), 128, 3)")
    explorer.turn_to("Timeline")
    explorer.labelled("from").fill("150000")
    explorer.labelled("from").press("Enter")
    explorer.rest()
    title = next(words for words in explorer.picture_words if words.startswith("Pipeline"))
    start, end = (float(each.replace(",", "")) for each in re.findall(r"[\d,.]+", title.partition(":")[2]))
    assert start <= 150_000 <= end
    assert title.endswith("(simulated in part)")
    assert "FIX" in explorer.picture_words


def test_the_parts_of_a_timeline_cover_all_of_it(explorer):
    def window():
        title = next(words for words in explorer.picture_words if words.startswith("Pipeline"))
        return [float(number.replace(",", "")) for number in re.findall(r"[\d,.]+", title.partition(":")[2])]

    explorer.start("'wan21_dec_out'")
    explorer.turn_to("Timeline")
    parts = int(explorer.labelled("part").get_attribute("max")) + 1
    assert parts > 200  # more than a slider has pixels
    windows = [window()]
    for _ in range(2):
        explorer.press("Later")
        windows.append(window())
    assert windows[0][0] == 0
    assert all(one[1] == pytest.approx(next[0], abs=0.1) for one, next in itertools.pairwise(windows))
    explorer.labelled("part").press("End")
    explorer.rest()
    _, end, finish = window()
    assert end == finish
    explorer.labelled("from").fill(str(wanted := round(0.737 * finish, 1)))
    explorer.labelled("from").press("Enter")
    explorer.rest()
    assert window()[0] <= wanted <= window()[1]


def test_no_message_points_to_python(explorer):
    said = []
    explorer.start("'r3d18_last'")
    explorer.press("Tune")
    assert explorer.fields["bl1_bypass"]
    said.append(explorer.messages)
    explorer.save("Export tiling", format="knowledge base")
    said.append(explorer.messages)
    explorer.select("delivery route", "for a knowledge base")
    explorer.press("Tune")
    said.append(explorer.messages)
    explorer.choose("short_chunks")
    explorer.save("Export tiling", format="msprof op case")
    said.append(explorer.messages)
    explorer.edit(cache_indices=f"0 0 1 {2**31}")
    said.append(explorer.text(".al-findings"))
    explorer.edit(cache_indices="0 0 1 2")
    explorer.press("Execute")
    said.append(explorer.text(".al-view"))
    al.Study(own_kernels.clear.problem(x=own_kernels.X), "910B2").save(explorer.folder / "own.toml")
    (explorer.folder / "two.csv").write_text("prompt_len,length\n5,6\n")
    (explorer.folder / "causal.log").write_text(
        "FnHostPlan(case=x): inputMode[0], dim[64], cuSeqlen[8], baseDim[64], baseDimCnt[1].\nTiling result: mode[x], "
        "batch[1], dim[64], baseDim[64], baseDimCnt[1], blockDim[8], coreNum[48], tokenTiling[1,8], hasActivation[1], "
        "hasBias[0], fnPlan[1].\n"
    )
    for name in ("own.toml", "two.csv", "causal.log"):
        explorer.open(name)
        said.append(explorer.messages)
    explorer.kernel.run(
        "explorer.problem = al.Fill(2**31 - 16); explorer.tiling = explorer.tiling.replace(tile_length=16)"
    )
    explorer.turn_to("Timeline")
    said.append(explorer.text(".al-view .al-error"))
    assert all(said)
    assert not [text for text in said if ONLY_IN_PYTHON.search(text)]


@pytest.mark.parametrize(("width", "height"), [(1366, 768), (1280, 650)])
def test_figures_sliders_footprint_and_load_are_in_view_together(explorer, width, height):
    explorer.page.set_viewport_size({"width": width, "height": height})
    for name, sliders in (("chat_4k_a", ["base_dim"]), ("hunyuan_vae_decoder", ["batch_dim", "k_l0", "k_bl1"])):
        explorer.start(repr(name))
        explorer.turn_to("Footprint")
        explorer.press("Tune")
        wanted = [explorer.root.locator(part) for part in (".al-top", ".al-figures", ".al-picture svg")]
        for part in (*wanted, *(explorer.control(field, "range") for field in sliders)):
            expect(part).to_be_in_viewport(ratio=0.99)
        assert explorer.root.locator(".al-picture svg").bounding_box()["height"] > 240
        tabs = "tabs => tabs.map(tab => [tab.offsetTop, tab.scrollWidth <= tab.clientWidth].join())"
        assert [each[-4:] for each in set(explorer.root.get_by_role("tab").evaluate_all(tabs))] == ["true"]
        assert explorer.root.evaluate("root => root.scrollWidth <= root.clientWidth")


def test_a_click_on_the_sweep_moves_that_explorer_alone_in_each_of_its_views(explorer):
    explorer.kernel.run("twice = al.explore(); box.children = [al.explore(), twice, twice]")
    other, clicked, copy = (explorer.root.nth(index) for index in range(3))
    expect(explorer.root).to_have_count(3)
    clicked.get_by_role("tab", name="Sweep").click()
    across, up = (clicked.locator("svg text", has_text=re.compile(f"^{tick}$")).first for tick in (2048, 342))
    up.wait_for()
    across.hover()
    x, y = across.bounding_box(), up.bounding_box()
    explorer.page.mouse.click(x["x"] + x["width"] / 2, y["y"] + y["height"] / 2)
    for view, values in ((clicked, ("2048", "342")), (copy, ("2048", "342")), (other, ("4096", "171"))):
        for label, value in zip(("baseDim value", "tokenBlockSize value"), values, strict=True):
            expect(view.get_by_label(label)).to_have_value(value)
    clicked.get_by_role("button", name="Copy as Python").click()
    clicked.get_by_role("button", name="Copy", exact=True).click()
    assert "base_dim=2048, token_block_size=342" in explorer.page.evaluate("navigator.clipboard.readText()")


def test_a_click_on_the_pareto_front_goes_to_that_tiling(explorer):
    explorer.start("'wan21_dec_mid'")
    explorer.turn_to("Pareto")
    markers = explorer.root.locator(".al-picture svg g[clip-path] use")
    best = al.tune(get("wan21_dec_mid"), "910B2")
    for number, tiling in enumerate((best.tiling, best.pareto["tiling"][0])):  # the diamond is drawn first
        box = markers.nth(number).bounding_box()
        explorer.page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        explorer.rest()
        assert explorer.shows(tiling)


def test_after_a_restart_the_page_says_that_python_has_gone(browser, server):
    page = jupyter_lab.run_notebook(browser, server, "import ascend_lab as al\nal.explore()")
    page.get_by_label("baseDim value").wait_for()
    page.get_by_title("Restart the kernel").first.click()
    page.get_by_role("button", name="Confirm Kernel Restart").click()
    page.get_by_text("| Idle").wait_for()
    page.get_by_label("baseDim value").fill("512")
    page.keyboard.press("Enter")
    expect(page.get_by_text("If the kernel was restarted, run this cell again")).to_be_visible(timeout=30_000)
    expect(page.locator(".al-figures")).to_have_css("opacity", "0.4")
    page.close()
