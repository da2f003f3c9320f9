"""Pointing at the explorer's pictures, and stepping through tiles, in a real JupyterLab."""

import re

import text_boxes

import ascend_lab as al

# The middle of the first spot whose words start so, on the screen.
PLACE = """(svg, start) => {
    svg.scrollIntoView({ block: "nearest" });
    const [left, top, right, bottom] = JSON.parse(svg.dataset.spots).find(spot => spot[4].startsWith(start));
    const { x, y } = new DOMPoint((left + right) / 2, (top + bottom) / 2).matrixTransform(svg.getScreenCTM());
    return [x, y];
}"""


def point_at(explorer, start):
    explorer.page.mouse.move(*(place := explorer.root.locator(".al-picture svg").evaluate(PLACE, start)))
    return place, explorer.root.get_by_role("tooltip").inner_text()


def assert_labels_are_clear(explorer):
    assert text_boxes.faults_of(explorer.root.locator(".al-picture").inner_html()) == []


def test_pointing_gives_the_numbers_and_a_click_opens_the_core(explorer):
    explorer.start()
    explorer.choose("short_chunks")  # not the first problem
    explorer.drag("base_dim", 2048)
    problem = al.workloads.get("short_chunks")
    result = al.analyze(problem, "910B2", tiling := al.plan(problem, "910B2", base_dim=2048))
    assert_labels_are_clear(explorer)
    assert f"1 × {result.buffer_bytes.sel(buffer='calcBuf').item():,} B allocated" in point_at(explorer, "calcBuf")[1]
    assert "Click" not in point_at(explorer, "vendor, core 7")[1]
    place, words = point_at(explorer, "current, core 7")
    assert words.startswith(f"current, core 7: predicted {result.core_time_us[7]:.1f} µs")
    explorer.page.mouse.click(*place)
    explorer.rest()
    assert (explorer.tab, explorer.chosen("core")) == ("Tiles", "7")
    assert explorer.root.get_by_role("tooltip").count() == 0
    assert re.search("This step .* on core 7.*Tiles of core 7", " ".join(explorer.picture_words))

    explorer.turn_to("Timeline")
    assert explorer.chosen("core") == "7"
    assert_labels_are_clear(explorer)
    silu = al.simulate(problem, "910B2", tiling, cores=[7]).events.query("name == 'Silu'").iloc[0]
    assert f"from {silu.start_us:.3f} to {silu.end_us:.3f} µs" in point_at(explorer, "Silu")[1]
    assert "It goes on when Mul ends." in point_at(explorer, "MTE3 waits for V")[1]  # the last before the flag
    explorer.choose("decode_32")
    assert explorer.chosen("core") == "slowest"
    explorer.turn_to("Sweep")
    assert re.search(r"predicted time \[µs\]: [\d.]+\nbottleneck", point_at(explorer, "base_dim=2048")[1])


def test_the_step_control_walks_through_the_tiles(explorer):
    def shown_step():
        (title,) = (words for words in explorer.picture_words if words.startswith("Tiles of"))
        number = int(re.search(r"at step ([\d,]+)", title)[1].replace(",", ""))
        assert number == int(explorer.chosen("step number")) == int(explorer.chosen("step"))
        return number

    def type_step(typed):
        explorer.labelled("step number").fill(typed)
        explorer.page.keyboard.press("Enter")
        explorer.rest()

    explorer.start("'r3d18_down'")
    explorer.turn_to("Tiles")
    explorer.select("core", "1")
    steps = al.simulate(al.workloads.get("r3d18_down"), "910B2", cores=[1]).steps(1)
    type_step("3")
    explorer.press("Later", "Later", "Earlier")
    assert shown_step() == 4
    assert_labels_are_clear(explorer)
    explorer.select("stop at", "each load")
    first = shown_step()
    explorer.press("Later")
    assert [first, shown_step()] == steps.with_load[steps.with_load >= 4][:2].tolist()
    explorer.select("stop at", "each step")
    type_step("999999")
    assert (shown_step(), explorer.button("Later").is_disabled()) == (len(steps) - 1, True)
    type_step("soon")
    assert "Type the number of a step" in explorer.messages

    explorer.press("Tune")
    best = al.tune(al.workloads.get("r3d18_down"), "910B2")
    rows = [row.split("\t")[:2] for row in explorer.root.locator(".al-result tbody tr").all_inner_texts()]
    assert rows == [["vendor", f"{best.baseline_time_us:.1f} µs"], ["tuned", f"{best.time_us:.1f} µs"]]
    assert f"{best.speedup:.2f}× as fast" in explorer.text(".al-result summary")
