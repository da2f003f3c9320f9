"""The explorer in a real JupyterLab."""

import re
import urllib.error
import urllib.request
from pathlib import Path

import jupyter_lab
import pytest
from playwright.sync_api import expect

import ascend_lab as al

expect.set_options(timeout=90_000)
CASES = {
    "short_chunks": ("baseDim", -40, "dim", "6100", "not a multiple of 16"),
    "r3d18_down": ("mL0", -20, "groups", "7", "groups"),
}


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    with jupyter_lab.lab(tmp_path_factory.mktemp("lab")) as record:
        yield record


def test_the_server_has_the_notebooks_and_asks_for_its_token(server):
    assert (Path(server["root_dir"]) / "01_tour.ipynb").exists()
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.urlopen(f"{server['url']}api/contents")


@pytest.mark.parametrize("preset", CASES)
def test_from_a_preset_to_an_exported_tiling(preset, browser, server):
    (field, pixels, argument, bad, cause), problem = CASES[preset], al.workloads.get(preset)
    best, folder = al.tune(problem, "910B2"), Path(server["root_dir"])
    page = jupyter_lab.run_notebook(browser, server, f"import ascend_lab as al\nal.explore({preset!r})")
    explorer = page.locator(".al-explorer")
    time, picture = explorer.locator(".al-figures b").first, explorer.locator(".al-picture svg:visible")

    def press(name):
        explorer.get_by_role("button", name=name, exact=True).click()

    expect(time).to_contain_text(f"{best.baseline_time_us:.1f} µs")
    assert explorer.evaluate("box => box.scrollWidth <= box.clientWidth")
    before = picture.screenshot()
    jupyter_lab.drag(explorer, field, pixels)
    expect(time).not_to_contain_text(f"{best.baseline_time_us:.1f} µs")
    press("Pin")
    expect(explorer.locator(".al-table td.differs").first).to_be_visible()
    explorer.locator(".lm-TabBar-tab", has_text="Footprint").click()
    assert picture.screenshot() != before

    moved = time.inner_text()
    press("Edit problem")
    explorer.get_by_label(argument, exact=True).fill(bad)
    press("Apply")
    expect(explorer.locator(".al-panel .al-error")).to_contain_text(cause)
    expect(time).to_have_text(moved)

    press("Tune")
    expect(time).to_contain_text(f"{best.time_us:.1f} µs")
    press("Execute")
    expect(explorer.get_by_text("Passed against the float64 reference")).to_be_visible()

    (mine := folder / f"{preset}.bin").write_text("mine")
    press("Export tiling")
    explorer.get_by_label("as", exact=True).select_option("tiling.bin")
    expect(explorer.get_by_label("to", exact=True)).to_have_value(mine.name)
    press("Save")
    expect(explorer.get_by_text("exists. Replace it")).to_be_visible()
    assert mine.read_text() == "mine"
    press("Replace")
    expect(explorer.get_by_text(f"Wrote {mine.name}")).to_be_visible()
    assert al.from_bytes(problem, mine) == best.tiling
    press("Export report")
    press("Save")
    expect(explorer.get_by_text(f"Wrote {preset}.html")).to_be_visible()
    assert al.Study.load(folder / f"{preset}.html").candidate(preset) == best.tiling
    page.close()


def test_a_click_on_the_sweep_moves_the_sliders_of_that_explorer_alone(browser, server):
    cell = "import ascend_lab as al\ndisplay(al.explore(), al.explore())"
    page = jupyter_lab.run_notebook(browser, server, cell, permissions=["clipboard-read"])
    first, second = page.locator(".al-explorer").first, page.locator(".al-explorer").last
    second.locator(".lm-TabBar-tab", has_text="Sweep").click()
    across, up = (second.locator("svg text:visible", has_text=re.compile(f"^{tick}$")).first for tick in (2048, 342))
    up.scroll_into_view_if_needed()
    across.hover()
    x, y = across.bounding_box(), up.bounding_box()
    page.mouse.click(x["x"] + x["width"] / 2, y["y"] + y["height"] / 2)
    expect(second.locator(".al-controls .widget-readout")).to_have_text(["2048", "342", "4096"])
    expect(first.locator(".al-controls .widget-readout")).to_have_text(["4096", "171", "4096"])
    second.get_by_role("button", name="Copy as Python").click()
    second.get_by_role("button", name="Copy", exact=True).click()
    assert "base_dim=2048, token_block_size=342" in page.evaluate("navigator.clipboard.readText()")
    page.close()
