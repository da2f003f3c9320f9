"""The explorer as a user meets it: real gestures in, and only what the page shows out."""

import contextlib
from pathlib import Path

import jupyter_lab

# The kernel can be made slow. Each message from the page takes `lag` seconds, and waits while a file "frozen" exists.
# Files "tuning" and "reporting" hold up that work in the background.
FIRST_CELL = f"""
import os, sys, time, ipywidgets, ascend_lab as al
sys.path.append({str(Path(__file__).parent)!r})
import own_kernels, own_variants
from ascend_lab.analysis.tuning import limits
from ascend_lab.reports import review
def slow(function, gate):
    def slowly(*arguments):
        time.sleep(lag if gate == "frozen" else 0)
        own_kernels.wait_while_exists(gate)
        return function(*arguments)
    return slowly
lag, ipywidgets.Widget._handle_msg = 0, slow(ipywidgets.Widget._handle_msg, "frozen")
limits.limits_of = slow(limits.limits_of, "tuning")
review.with_candidates = slow(review.with_candidates, "reporting")
"""
_AT_REST = ".al-explorer:not([aria-busy=true], :has(.al-progress, [data-searching]))"
# Ends with the very change that it waits for. Playwright's own waits poll, and take several trips to the browser.
_UNTIL = """selector => new Promise((resolve, reject) => {
    const roots = document.getElementsByClassName("al-explorer");
    const end = (settle, outcome) => { observer.disconnect(); clearTimeout(timer); settle(outcome) };
    const look = () => {
        if (roots.length > 1) end(reject, new Error(`The page has ${roots.length} explorers.`));
        else if (roots[0]?.matches(selector)) end(resolve);
    };
    const observer = new MutationObserver(look);
    const timer = setTimeout(() => end(reject, new Error(`No ${selector} after 90 s.`)), 90_000);
    observer.observe(document.body, { attributes: true, childList: true, subtree: true });
    look();
})"""
_FIELDS = """([root]) => Object.fromEntries([...root.querySelectorAll(".al-field")].map(row => {
    const [box, slider] = [row.querySelector("[type=checkbox]"), row.querySelector("[type=range]")];
    const atHandle = slider?.dataset.steps.split(" ")[slider.value];
    const shown = box ? [box.checked] : [row.querySelector(".al-readout").value, atHandle];
    return [row.dataset.control, shown.map(Number)];
}))"""


@contextlib.contextmanager
def notebook(browser, server, **options):
    page = jupyter_lab.run_notebook(browser, server, FIRST_CELL, "box = ipywidgets.VBox()\nbox", **options)
    page.locator(".jp-OutputArea .widget-vbox").wait_for(state="attached")
    kernel = jupyter_lab.Kernel(server, page)
    try:
        yield ExplorerPage(page, kernel)
    finally:
        kernel.client.stop_channels()
        page.close()


class ExplorerPage:
    """Each action waits until the page is at rest, except inside `holding`."""

    def __init__(self, page, kernel):
        self.page, self.kernel, self.root, self.waits = page, kernel, page.locator(".al-explorer"), True
        self.script_errors = []
        page.on("pageerror", lambda error: self.script_errors.append(error.stack))

    def enter(self, folder):
        self.folder = folder
        self.page.set_viewport_size({"width": 1366, "height": 768})
        self.kernel.run(f"os.chdir({str(folder)!r}); lag = 0")

    def start(self, arguments=""):
        """A new explorer, which shares nothing with the last one."""
        self.kernel.run("box.children = []")
        self.root.first.wait_for(state="detached")
        self.kernel.run(f"explorer = al.explore({arguments})\nbox.children = [explorer]")
        self.root.locator(".al-figures").wait_for()
        self.root.evaluate("root => root.scrollIntoView()")
        self.rest()

    def rest(self):
        if self.waits:
            self.page.evaluate(_UNTIL, _AT_REST)

    def answered(self):
        """Python has handled every gesture, though work may go on in the background."""
        self.page.evaluate(_UNTIL, "[aria-busy=false]")

    @contextlib.contextmanager
    def holding(self, gate):
        """What waits for this file goes on only after the actions inside."""
        (self.folder / gate).touch()
        self.waits = False
        try:
            yield
        finally:
            self.waits = True
            (self.folder / gate).unlink()
        self.rest()

    def frozen(self):
        """All the gestures inside are made before Python answers the first."""
        return self.holding("frozen")

    def button(self, name):
        return self.root.get_by_role("button", name=name, exact=True)

    def labelled(self, name):
        return self.root.get_by_label(name, exact=True)

    def press(self, *names):
        for name in names:
            self.button(name).first.click()
            self.rest()

    def select(self, menu, words):
        self.labelled(menu).select_option(label=words)
        self.rest()

    def choose(self, name):
        self.labelled("problem").click()
        self.page.keyboard.type(name)
        self.page.keyboard.press("Enter")
        self.rest()

    def turn_to(self, title):
        self.root.get_by_role("tab", name=title).click()
        self.rest()

    def control(self, field, kind):
        return self.root.locator(f"[data-control={field}] [type={kind}]")

    def steps(self, field):
        return [int(step) for step in self.control(field, "range").get_attribute("data-steps").split()]

    def drag(self, field, *values):
        """Takes the handle with the mouse, and moves it through these values."""
        slider, steps = self.control(field, "range"), self.steps(field)
        slider.scroll_into_view_if_needed()
        box, handle_pixels = slider.bounding_box(), 16

        def place(index):
            along = handle_pixels / 2 + (box["width"] - handle_pixels) * index / (len(steps) - 1)
            return box["x"] + along, box["y"] + box["height"] / 2

        self.page.mouse.move(*place(int(slider.input_value())))
        self.page.mouse.down()
        for value in values:
            self.page.mouse.move(*place(steps.index(value)), steps=3)
        self.page.mouse.up()
        self.rest()

    def type(self, field, text):
        self.control(field, "text").fill(str(text))
        self.page.keyboard.press("Enter")
        self.rest()

    def tick(self, checkbox):
        checkbox.click()
        self.rest()

    def switch_following(self):
        self.tick(self.labelled("dependent fields follow"))

    def show_panel(self, button, first_input):
        self.button(button).click()
        self.answered()
        return self.root.locator(f"form {first_input}")

    def edit(self, **texts):
        self.show_panel("Edit problem", "input")
        for name, text in texts.items():
            self.labelled(name).fill(text)
        self.page.keyboard.press("Enter")
        self.rest()

    def open(self, name, tp=None):
        path = self.show_panel("Open file", "[name=path]")
        if tp:
            self.labelled("tensor-parallel size").fill(str(tp))
        path.fill(str(name))
        path.press("Enter")
        self.rest()

    def upload(self, path):
        self.show_panel("Open file", "[type=file]").set_input_files(path)
        self.root.locator("form .al-error").or_(self.root.locator(".al-panel:empty")).wait_for(state="attached")
        self.rest()

    def save(self, button, name=None, format=None):
        path = self.show_panel(button, "[name=path]")
        if format:
            self.labelled("as").select_option(label=format)
        if name is not None:
            path.fill(name)
        self.press("Save")

    def text(self, selector):
        return "\n".join(self.root.locator(selector).all_inner_texts())

    def chosen(self, menu):
        return self.labelled(menu).input_value()

    @property
    def fields(self):
        """A slider's handle must stand at the value of its readout."""
        shown = self.root.evaluate_all(_FIELDS)
        assert all(len(set(values)) == 1 for values in shown.values()), shown
        return {name: values[0] for name, values in shown.items()}

    @property
    def figures(self):
        pairs = "cells => cells.map(cell => [...cell.children].map(part => part.textContent))"
        return dict(self.root.locator(".al-figures > div").evaluate_all(pairs))

    @property
    def worths(self):
        """What stands beside each switch."""
        pairs = "rows => rows.map(row => [row.dataset.control, row.querySelector('output').textContent])"
        return dict(self.root.locator(".al-switch").evaluate_all(pairs))

    @property
    def picture_words(self):
        return self.root.locator(".al-picture svg text").all_text_contents()

    @property
    def messages(self):
        return self.text(".al-messages .al-notice > span, .al-result, form .al-notice span")

    @property
    def tab(self):
        return self.text("[role=tab][aria-selected=true]")

    @property
    def pins(self):
        self.turn_to("Pinned")
        return self.root.locator(".al-pin b").all_inner_texts()

    @property
    def layers(self):
        """The table's rows by name, with the total."""
        cells = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
        (_, *columns), *rows = self.root.locator(".al-layers tr").evaluate_all(cells)
        return {name: dict(zip(columns, row, strict=True)) for name, *row in rows}

    @property
    def python(self):
        return self.show_panel("Copy as Python", "pre").inner_text()

    def shows(self, tiling):
        fields = self.fields
        return bool(fields) and fields == {name: getattr(tiling, name) for name in fields}
