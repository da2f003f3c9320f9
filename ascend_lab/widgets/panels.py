"""The panels that open under the toolbar, one at a time."""

import functools
import html
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from ascend_lab.errors import AscendLabError
from ascend_lab.files import as_path
from ascend_lab.kernels.protocol import Problem
from ascend_lab.widgets import problem_text
from ascend_lab.widgets.summary import notice

_COPY = (
    "const code = this.nextSibling; getSelection().selectAllChildren(code);"
    "this.textContent = document.execCommand('copy') ? 'Copied' : 'Now press Ctrl+C'"
)


class Panel:
    """`attempt` closes the panel, or shows a refusal in it and keeps what was typed."""

    def __init__(self, action: str, on_action: Callable[[], None]) -> None:
        self.message, self.body = widgets.HTML(), widgets.HBox().add_class("al-wrap")
        self.button, self.close_button = widgets.Button(description=action), widgets.Button(description="Close")
        self.button.button_style = "primary"
        self.button.on_click(lambda _: self.attempt(on_action))
        self.close_button.on_click(lambda _: self.close())
        self.box = widgets.VBox([self.body, self.message], layout={"display": "none"}).add_class("al-panel")

    def attempt(self, action: Callable[[], None]) -> None:
        try:
            action()
        except AscendLabError as refusal:
            self.message.value = notice("error", str(refusal))

    def close(self) -> None:
        self.box.layout.display = "none"

    def _open(self, *inputs: Any) -> None:
        self.body.children, self.message.value = [*inputs, self.button, self.close_button], ""
        self.box.layout.display = None


class ProblemPanel(Panel):
    def __init__(self, on_edit: Callable[[Problem], None]) -> None:
        super().__init__("Apply", self._apply)
        self.fields: dict[str, Any] = {}
        self._on_edit, self._field = on_edit, functools.cache(lambda name: widgets.Text(description=name))

    def open(self, problem: Problem) -> None:
        self._problem, texts = problem, problem_text.as_texts(problem)
        self.fields = {name: self._field(name) for name in texts}
        for index, (name, text) in enumerate(texts.items()):
            self.fields[name].value, self.fields[name].layout.width = text, None if index else "99%"
        self._open(*self.fields.values())

    def _apply(self) -> None:
        self._on_edit(problem_text.edited(self._problem, {name: field.value for name, field in self.fields.items()}))
        self.close()


class OpenPanel(Panel):
    def __init__(self, on_open: Callable[[Path, int], None], suffixes: Sequence[str]) -> None:
        super().__init__("Open", self._choose)
        self._on_open, self._suffixes = on_open, suffixes
        hint = "config.json, a study or report, a CSV, a CANN log or a platform .ini"
        self.path = widgets.Combobox(description="file", placeholder=hint).add_class("al-path")
        self.tp = widgets.BoundedIntText(1, min=1, max=1024, description="tensor-parallel size")
        self.tp.layout.width = "200px"

    def open(self) -> None:
        self.path.options = sorted(path.name for path in Path().iterdir() if path.suffix.lower() in self._suffixes)
        self._open(self.path, self.tp)

    def _choose(self) -> None:
        self._on_open(as_path(self.path.value.strip().strip('"')), self.tp.value)
        self.close()


class SavePanel(Panel):
    """It asks before anything is replaced."""

    def __init__(self) -> None:
        super().__init__("Save", self._save)
        self.path, self.kind = widgets.Text(description="to").add_class("al-path"), widgets.Dropdown(description="as")
        self.kind.observe(self._suggest_name, "value")
        self.path.observe(lambda _: self._ask(None), "value")
        self._asked_about: Path | None = None

    def open(self, names: Mapping[str, str], write: Callable[[Path, str, bool], None]) -> None:
        """`names` has a file name for each kind. `write` gets the path, the kind, and whether it may replace."""
        self._names, self._write = names, write
        self.kind.options, self.kind.value = tuple(names), next(iter(names))
        self._suggest_name()
        self._open(*[self.kind] * (len(names) > 1), self.path)

    def _suggest_name(self, _: Any = None) -> None:
        self.path.value = self._names.get(self.kind.value, "")
        self._ask(None)

    def _ask(self, path: Path | None) -> None:
        self._asked_about = path
        self.button.description, self.button.button_style = ("Replace", "danger") if path else ("Save", "primary")
        self.message.value = notice("warning", f"{path} exists. Replace it, or type another name." if path else "")

    def _save(self) -> None:
        path = as_path(self.path.value.strip().strip('"'))
        if path.exists() and path != self._asked_about:
            self._ask(path)
        else:
            self._write(path, self.kind.value, path == self._asked_about)
            self.close()


class CodePanel(Panel):
    def __init__(self) -> None:
        super().__init__("", lambda: None)
        self.button.layout.display, self.box.children = "none", [self.message, self.body]

    def open(self, code: str) -> None:
        self._open()
        copy = f'<button class="jupyter-button mod-primary" onclick="{_COPY}">Copy</button>'
        self.message.value = f"{copy}<pre>{html.escape(code)}</pre>"
