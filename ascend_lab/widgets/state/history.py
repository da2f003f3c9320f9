"""Undo and Redo."""

from collections import deque
from typing import NamedTuple

from ascend_lab.widgets.state.workspace import Workspace

_STEPS = 100


class UndoStep(NamedTuple):
    """The workspace on the other side of an action, and the action in words."""

    workspace: Workspace
    action: str


class _Drag(NamedTuple):
    """With all that was there when it began."""

    id: str
    start: Workspace
    done: deque[UndoStep]
    undone: deque[UndoStep]


class History:
    def __init__(self) -> None:
        self.done, self.undone = deque[UndoStep](maxlen=_STEPS), deque[UndoStep]()
        self._drag: _Drag | None = None

    def before(self, drag: str) -> Workspace | None:
        """Where this drag began, if it is the last action."""
        return self._drag.start if self._drag and self._drag.id == drag else None

    def record(self, old: Workspace, new: Workspace, action: str, drag: str = "") -> None:
        """All the moves of one drag are one step. An action that changes nothing is none."""
        if self._drag and self._drag.id == drag:
            old, self.done, self.undone = self._drag.start, self._drag.done.copy(), self._drag.undone.copy()
        self._drag = _Drag(drag, old, self.done.copy(), self.undone.copy()) if drag else None
        if new != old:
            self.done.append(UndoStep(old, action))
            self.undone.clear()

    def undo(self, present: Workspace) -> None:
        self.undone.append(UndoStep(present, self.done.pop().action))
        self._drag = None

    def redo(self, present: Workspace) -> None:
        self.done.append(UndoStep(present, self.undone.pop().action))
        self._drag = None
