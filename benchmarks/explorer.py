"""Times a slider's move until the new picture is painted, in JupyterLab in Chromium, and prints a Markdown table.

    python benchmarks/explorer.py

The peer is the usual way to do it: ipywidgets' `interact`, building the same two panels anew at the same sharpness.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import jupyter_lab

CASES = {"chat_4k_a": "base_dim baseDim", "wan21_dec_mid": "m_l0 mL0", "wan22_dec_full_res": "m_l0 mL0"}
OURS = "import ascend_lab as al\nexplorer = al.explore({preset!r})\nexplorer.wait()\nexplorer"
REBUILT = """%config InlineBackend.figure_format = 'retina'
import ascend_lab as al, ipywidgets, matplotlib.pyplot as plt
problem = al.workloads.get({preset!r})
model = al.explore(problem)
model.wait()
slider = model.controls.by_field[{field!r}]
def draw(value):
    result = al.analyze(problem, "910B2", al.plan(problem, "910B2", {field}=value))
    _, (top, bottom) = plt.subplots(2, figsize=(6.9, 5), layout="constrained")
    al.plots.footprint(result, ax=top)
    al.plots.core_load(result, ax=bottom)
    plt.show()
ipywidgets.interactive(draw, value=ipywidgets.SelectionSlider(options=slider.options, value=slider.value, description={label!r}))
"""
# From the key's press to the frame after the picture changed.
WATCH = """([root, selector]) => {
    const old = root.querySelector(selector);
    window.painted = new Promise(done => document.addEventListener("keydown", () => {
        const start = performance.now(), watcher = new MutationObserver(async () => {
            const picture = root.querySelector(selector);
            if (!picture || picture === old) return;
            watcher.disconnect();
            await picture.decode?.();
            requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
        });
        watcher.observe(root, {childList: true, subtree: true});
    }, {once: true, capture: true}));
}"""


def latency_ms(browser, server, cell, label, picture):
    page = jupyter_lab.run_notebook(browser, server, cell, device_scale_factor=2)
    output, times = page.locator(".jp-OutputArea").first, []
    output.locator(picture).first.wait_for()
    time.sleep(2)
    handle = jupyter_lab.handle_of(output, label)
    handle.focus()
    for key in ["ArrowLeft"] * 7 + ["ArrowRight"] * 7 + ["ArrowLeft"] * 7:
        page.evaluate(WATCH, [output.element_handle(), picture])
        page.keyboard.press(key)
        times.append(page.evaluate("window.painted"))
        time.sleep(0.15)
    page.close()
    return statistics.median(times)


def main():
    print("| Problem | Explorer, ms | Rebuilding, ms | Times as fast |\n|---|---|---|---|")
    with (
        tempfile.TemporaryDirectory() as folder,
        jupyter_lab.lab(Path(folder)) as server,
        jupyter_lab.chromium() as web,
    ):
        for preset, names in CASES.items():
            field, label = names.split()
            ours, peer = (
                latency_ms(web, server, cell.format(preset=preset, field=field, label=label), label, picture)
                for cell, picture in ((OURS, ".al-picture svg"), (REBUILT, ".jp-RenderedImage img"))
            )
            print(f"| `{preset}` | {ours:.0f} | {peer:.0f} | {peer / ours:.1f} |", flush=True)


if __name__ == "__main__":
    main()
