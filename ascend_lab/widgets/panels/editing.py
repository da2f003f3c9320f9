"""The problem's arguments to type over, and the launch as Python to copy."""

import re
from collections.abc import Callable

from ascend_lab.formats.export.python_source import python_source
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.widgets.page import Gesture
from ascend_lab.widgets.panels import problem_text
from ascend_lab.widgets.panels.base import Panel
from ascend_lab.widgets.state.controller import Controller

_EDITED = re.compile(r", edited( \(\d+\))?$")


class EditPanel(Panel):
    """An edit makes a new problem, so the work on the old one stays."""

    macro = "editor"

    def __init__(self, controller: Controller, choose_problem: Callable[[Problem, str], None]) -> None:
        super().__init__(controller, "Edit problem", lambda: controller.workspace.key)
        self._entry, self._choose_problem = controller.workspace.entry, choose_problem
        self.texts = problem_text.as_texts(self._entry.problem)

    def submit(self, gesture: Gesture) -> None:
        problem = problem_text.edited(self._entry.problem, gesture.form)
        if problem != self._entry.problem:
            chosen = problem.using(self.controller.workspace.entry.kernel)  # which may have changed since this opened
            self._choose_problem(chosen, f"{_EDITED.sub('', self._entry.label)}, edited")
        typed = [name for name, text in self.texts.items() if gesture.form[name].strip() != text]
        changed = [name for name, text in problem_text.as_texts(problem).items() if text != self.texts[name]]
        if followed := [name for name in changed if name not in typed]:
            self.controller.notices.add("ok", f"These followed your change: {', '.join(followed)}.")
        if idle := [name for name in typed if name not in changed]:
            self.controller.notices.add("warning", f"What you typed changes nothing here: {', '.join(idle)}.")
        self.close()


class CodePanel(Panel):
    macro = "code"

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller, "This problem, chip and tiling in Python")

    @property
    def source(self) -> str:
        return python_source(*self.controller.session.launch)
