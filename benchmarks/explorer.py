"""The explorer in JupyterLab in Chromium: from a slider's move until the new picture is painted.

The peer is the usual way to do it: ipywidgets' `interact`, building the same three panels anew at the same sharpness.
"""

import gc
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))

import jupyter_lab
import psutil
from gestures import page_of, send
from timing import Score, row, span, table

import ascend_lab as al

CASES = {"chat_4k_a": "base_dim", "wan21_dec_mid": "m_l0", "wan22_dec_full_res": "m_l0"}
OURS = "import ascend_lab as al\nexplorer = al.explore({preset!r})\nexplorer.wait()\nexplorer"
REBUILT = """%config InlineBackend.figure_format = 'retina'
import ascend_lab as al, ipywidgets, matplotlib.pyplot as plt
problem = al.workloads.get({preset!r})
from ascend_lab.widgets.state.session import Session, Subject, Work
session = Session(Subject(problem, al.Chip.load("910B2")), Work())
vendor = al.analyze(problem, "910B2")
def draw(value):
    result = al.analyze(problem, "910B2", al.plan(problem, "910B2", {field}=value))
    _, axes = plt.subplots(3, figsize=(6.9, 5), height_ratios=(1.5, 2.5, 1), layout="constrained")
    al.plots.footprint(result, brief=True, ax=axes[0])
    al.plots.core_load(result, baseline=vendor, brief=True, ax=axes[1])
    al.plots.time_breakdown(result, baseline=vendor, brief=True, ax=axes[2])
    plt.show()
control = ipywidgets.SelectionSlider(options=session.steps[{field!r}], value=session.tiling.{field})
ipywidgets.interactive(draw, value=control)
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


class Slider:
    def __init__(self, browser, server, cell, handle, picture):
        screen = {"device_scale_factor": 2, "viewport": {"width": 1366, "height": 900}}
        self.page, self.picture = jupyter_lab.run_notebook(browser, server, cell, **screen), picture
        self.output = self.page.locator(".jp-OutputArea").first
        self.output.locator(picture).first.wait_for()
        time.sleep(2)
        self.output.locator(handle).focus()

    def move_ms(self, key):
        self.page.evaluate(WATCH, [self.output.element_handle(), self.picture])
        self.page.keyboard.press(key)
        milliseconds = self.page.evaluate("window.painted")
        time.sleep(0.15)
        return milliseconds


def side_by_side_ms(sliders):
    """They take turns, since a virtual machine's speed drifts. Each gives the median of all its moves."""
    times = {slider: [] for slider in sliders}
    for _ in range(3):
        for slider, each in times.items():
            each += map(slider.move_ms, ["ArrowLeft"] * 7 + ["ArrowRight"] * 7)
    for slider in times:
        slider.page.close()
    return map(statistics.median, times.values())


def sliders(*_):
    table("Slider to pixels", "explorer, ms", "rebuilding, ms", "times as fast")
    times = []
    with (
        tempfile.TemporaryDirectory() as folder,
        jupyter_lab.lab(Path(folder)) as server,
        jupyter_lab.chromium() as web,
    ):
        for preset, field in CASES.items():
            ours, peer = side_by_side_ms(
                Slider(web, server, cell.format(preset=preset, field=field), handle, picture)
                for cell, handle, picture in (
                    (OURS, f"[data-control={field}] [type=range]", ".al-picture svg"),
                    (REBUILT, ".noUi-handle", ".jp-RenderedImage img"),
                )
            )
            times.append((ours, peer / ours))
            row(f"`{preset}`", ours, peer, peer / ours)
    ours, gains = zip(*times, strict=True)
    measured = f"{span(gains)}× ({span(ours, 0)} ms)"
    yield Score("Slider to pixels, beside rebuilding the figure", "4× as fast", measured, min(gains) >= 4)


def first_picture_seconds(cache, reading_seconds):
    """From Run All to the explorer's first picture, for a user who reads so long after the notebook has opened."""
    with (
        mock.patch.dict(os.environ, NUMBA_CACHE_DIR=cache),
        tempfile.TemporaryDirectory() as folder,
        jupyter_lab.chromium() as web,
        jupyter_lab.lab(Path(folder)) as server,
    ):
        page = jupyter_lab.open_notebook(web, server, "01_tour")
        time.sleep(reading_seconds)
        jupyter_lab.run_all(page)
        start = time.perf_counter()
        page.locator(".al-picture svg").first.wait_for()
        return time.perf_counter() - start


def tour(*_):
    with tempfile.TemporaryDirectory() as folder:
        compiled = f"{folder}/compiled"
        environment = os.environ | {"NUMBA_CACHE_DIR": compiled}
        subprocess.run([sys.executable, "-m", "ascend_lab", "compile"], env=environment, check=True)
        cases = {
            "after `make lab`": ([compiled] * 3, 0),
            "no compile cache, Run All at once": ([f"{folder}/at_once_{turn}" for turn in range(3)], 0),
            "no compile cache, Run All after 10 s": ([f"{folder}/later_{turn}" for turn in range(3)], 10),
        }
        for case, (caches, reading_seconds) in cases.items():
            seconds = statistics.median(first_picture_seconds(cache, reading_seconds) for cache in caches)
            yield Score(f"The tour's first picture, {case}", "3 s", f"{seconds:.1f} s", seconds <= 3)


def leaks(rng, _):
    def resident_mib_after(moves):
        for _ in range(moves):
            field = rng.choice(["m_l0", "n_l0", "k_l0", "m_dim"])
            steps = re.search(f'data-control="{field}".*?data-steps="(.*?)"', page_of(explorer).controls, re.DOTALL)
            send(explorer, "move", rng.choice(steps[1].split()), field=field)
        gc.collect()
        return psutil.Process().memory_info().rss / 2**20

    explorer = al.explore("wan21_dec_mid")
    explorer.wait()
    settled = resident_mib_after(300)  # the steps to undo and the caches have filled
    grown = resident_mib_after(1000) - settled
    yield Score("Memory after a thousand more moves", "no growth", f"{grown:+.1f} MiB", grown < 5)
