"""What the panels share."""

import uuid
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import ClassVar, NamedTuple

from ascend_lab._util.files import as_path
from ascend_lab.errors import ArgumentError
from ascend_lab.widgets.notices import cause_of
from ascend_lab.widgets.page import Actions, Gesture, render
from ascend_lab.widgets.state.controller import Controller


class Question(NamedTuple):
    words: str
    answers: tuple[str, ...]  # on the buttons that say yes


class Panel:
    """A refusal is shown in the panel, which stays open with what was typed."""

    macro: ClassVar[str]

    def __init__(self, controller: Controller, title: str, scope: Callable[[], str] = str) -> None:
        """The panel closes when the id that `scope` gives has changed."""
        self.controller, self.title, self.id = controller, title, uuid.uuid4().hex
        self.error, self.is_closed = "", False
        self.question: Question | None = None
        self._scope, self._first_scope = scope, scope()

    @property
    def is_open(self) -> bool:
        return not self.is_closed and self._scope() == self._first_scope

    @property
    def actions(self) -> Actions:
        return {"submit": self.attempt(self.submit), "close": lambda _: self.close()}

    def attempt(self, action: Callable[[Gesture], None]) -> Callable[[Gesture], None]:
        def attempted(gesture: Gesture) -> None:
            self.error = ""
            try:
                action(gesture)
            except Exception as error:  # a user's kernel may fail in any way
                self.error = cause_of(error)

        return attempted

    def submit(self, gesture: Gesture) -> None:
        self.close()

    def close(self) -> None:
        self.is_closed = True

    def html(self) -> str:
        return render(f"panels.{self.macro}", panel=self)


def typed_path(gesture: Gesture) -> Path:
    """Windows puts quotes around a copied path."""
    text = gesture.form["path"].strip().strip('"')
    if PureWindowsPath(text).drive.endswith(":") and not Path(text).drive:
        raise ArgumentError(f"{text} is a path on Windows. Type one on the machine where the notebook runs.")
    return as_path(text)
