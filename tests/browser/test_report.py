"""A saved report in a browser that has no network."""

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
    assert all(time in page.locator("#verdict dd").first.inner_text() for time in times)

    def row(name):
        return page.locator("tr", has=page.get_by_text(name, exact=True)).locator("td").all_inner_texts()[1:]

    assert row("predicted time") == ["estimated", *times]
    assert row("busiest core's fractal products") == ["exact", *(f"{r.mmad_fractals.max().item():,}" for r in results)]
    assert row("L1 in all, of 524,032") == ["exact", *(f"{r.memory_used_bytes[0].item():,.0f}" for r in results)]
    assert [figure.bounding_box()["height"] > 150 for figure in page.locator("figure > svg").all()] == [True] * 7

    assert page.title() == page.locator("h1").inner_text() == HOSTILE
    assert page.locator("img, script").count() == 0
    assert page.locator("svg text", has_text=HOSTILE[:14]).count() == 1
