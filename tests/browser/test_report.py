"""A saved report in a browser that has no network."""

from playwright.sync_api import expect

import ascend_lab as al

HOSTILE = '</script></pre></svg><img src=x onerror="document.title=1"> $x$ 卷积层 &amp;'


def test_it_shows_the_verdict_the_figures_and_the_numbers_of_analyze(browser, tmp_path):
    layer = al.workloads.get("r3d18_down")
    mine = al.plan(layer, "910B2", m_l0=64)
    path = al.report(layer, "910B2", {HOSTILE: mine}, title=HOSTILE, notes=HOSTILE).save(tmp_path / "评审.html")
    page, asked_for = browser.new_page(offline=True), []
    page.on("request", lambda request: asked_for.append(request.url))
    page.goto(path.as_uri())
    assert asked_for == [path.as_uri()]

    results = [al.analyze(layer, "910B2", tiling) for tiling in (None, mine)]
    times = [f"{result.time_us.item():.1f} µs" for result in results]
    best = al.compare([layer], "910B2", candidate=lambda *_: mine).iloc[0]
    assert (
        f"{best.candidate_time_us:.1f} µs, against {best.baseline_time_us:.1f} µs"
        in page.locator("#verdict").inner_text()
    )

    def row(name):
        return page.locator("tr", has=page.get_by_text(name, exact=True)).locator("td").all_inner_texts()[1:]

    assert not page.get_by_text("predicted time", exact=True).is_visible()
    for title in ("Outcomes", "Buffers, in bytes"):
        page.locator("summary", has_text=title).click(position={"x": 4, "y": 6})
    assert row("predicted time") == ["estimated", *times]
    assert row("busiest core's fractal products") == ["exact", *(f"{r.mmad_fractals.max().item():,}" for r in results)]
    assert row("L1 in all, of 524,032") == ["exact", *(f"{r.memory_used_bytes[0].item():,.0f}" for r in results)]

    assert page.title() == page.locator("h1").inner_text() == HOSTILE
    assert page.locator("img, script").count() == 0
    assert page.locator("svg text", has_text=HOSTILE[:14]).count() > 0


SMALLEST_TEXT_PIXELS = """texts => Math.min(...texts.filter(text => text.checkVisibility()).map(
    text => parseFloat(text.style.fontSize) * text.ownerSVGElement.getScreenCTM().a))"""


def test_it_fits_a_laptop_and_a_phone_and_prints_what_is_folded(browser, tmp_path):
    path = al.report(al.workloads.get("short_chunks"), "910B2").save(tmp_path / "review.html")
    page = browser.new_page(viewport={"width": 1366, "height": 700})
    page.goto(path.as_uri())
    before, after, breakdown = (figure.bounding_box() for figure in page.locator("header figure").all())
    assert before["y"] == after["y"] == breakdown["y"] < 700 - before["height"]
    page.get_by_role("link", name="Alternatives").click()
    expect(page.get_by_role("heading", name="Alternatives")).to_be_in_viewport()

    page.set_viewport_size({"width": 390, "height": 800})
    assert page.locator("svg text").evaluate_all(SMALLEST_TEXT_PIXELS) > 8
    folded = page.get_by_text("compulsory traffic", exact=True)
    assert not folded.evaluate("cell => cell.checkVisibility()")
    page.emulate_media(media="print")
    assert folded.evaluate("cell => cell.checkVisibility()")
    page.emulate_media(media="screen")
    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
