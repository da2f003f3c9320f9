"""The widget that carries HTML to the page, and gestures back. The page never writes to its state."""

import functools
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from importlib import resources
from typing import Any, NamedTuple

import anywidget
import jinja2
import traitlets


class Gesture(NamedTuple):
    """One thing that the user did. `value` is the value itself, as text, never its place in a list."""

    action: str
    value: str = ""
    about: str = ""  # the id of what the control belonged to when the user touched it
    form: Mapping[str, str] = {}
    drag: str = ""  # the same for all the moves of one drag
    seen_notice: int = 0  # the newest that the page had shown
    data: bytes = b""


Actions = dict[str, Callable[[Gesture], object]]


_FILES = resources.files(__package__)
_SCRIPTS = ("patch", "outbox", "controls", "forms", "picker", "spots", "view")


class Page(anywidget.AnyWidget):
    """Each region is a trait, so that only those that changed are sent, in one message."""

    _esm = "\n".join((_FILES / "script" / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    _css = (_FILES / "page.css").read_text("utf-8")

    top, headline, controls, panel, tab_bar, notices, view = (traitlets.Unicode().tag(sync=True) for _ in range(7))
    answered = traitlets.Dict(value_trait=traitlets.Int()).tag(sync=True)  # each view's count of gestures

    def __init__(self, handle: Callable[[Gesture], None], changing: Callable[[], AbstractContextManager[None]]) -> None:
        """`changing` ends by calling `show`, so a gesture's answer and its result arrive together."""
        super().__init__()
        self._handle, self._changing = handle, changing
        self._handled: dict[str, int] = {}
        self.on_msg(self._receive)

    def show(self, regions: Mapping[str, str]) -> None:
        with self.hold_sync():
            for name, html in regions.items():
                setattr(self, name, html)
            self.answered = dict(self._handled)

    def _receive(self, _: object, message: dict[str, Any], buffers: Sequence[memoryview]) -> None:
        with self._changing():
            self._handled[message["view"]] = message["number"]
            self._handle(Gesture(**message["gesture"], data=b"".join(buffers)))


@functools.cache
def _macros(file: str) -> Any:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(f"{file}.html.jinja").module


def render(macro: str, /, **values: Any) -> str:
    """`macro` is "file.name". All values are escaped, so the user's text stays text."""
    file, _, name = macro.partition(".")
    return str(getattr(_macros(file), name)(**values))
