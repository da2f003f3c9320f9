"""Long work off the notebook's thread, so that the controls stay live."""

import html
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import ipywidgets as widgets

from ascend_lab import progress
from ascend_lab.errors import AscendLabError

Result = TypeVar("Result")

_UPDATE_SECONDS = 0.2


class _Superseded(BaseException):
    """Passes through handlers for a user's errors."""


class Lane:
    """One job at a time. A new one replaces any that is running or waiting, whose result is never shown.

    A job stops at its next report of progress. `lock` is held while a result is shown.
    """

    def __init__(self, lock: threading.RLock, on_failure: Callable[[str], None]) -> None:
        self._lock, self._on_failure, self._pool = lock, on_failure, ThreadPoolExecutor(1)
        self._ticket: object = None
        self._last: Future[None] | None = None
        self._label, self._bar = widgets.HTML(), widgets.FloatProgress(max=1, layout={"width": "110px"})
        self.cancel_button = widgets.Button(description="Cancel")
        self.cancel_button.on_click(lambda _: self._cancel_by_hand())
        self.box = widgets.HBox([self._bar, self.cancel_button, self._label], layout={"display": "none"})
        self.box.add_class("al-progress")

    @property
    def is_busy(self) -> bool:
        return self._ticket is not None and self._last is not None and not self._last.done()

    def start(self, what: str, work: Callable[[], Result], show: Callable[[Result], None]) -> None:
        self.cancel()
        self._ticket = ticket = object()
        self._label.value, self._bar.value, self.box.layout.display = f"{html.escape(what)}…", 0, None
        self._last = self._pool.submit(self._run, ticket, work, show)

    def cancel(self) -> None:
        with self._lock:
            self._ticket, self.box.layout.display = None, "none"
            if self._last:
                self._last.cancel()

    def wait(self) -> None:
        if self._last and not self._last.cancelled():
            self._last.result()

    def _cancel_by_hand(self) -> None:
        with self._lock:
            self.cancel()
            self._on_failure("Cancelled.")

    def _run(self, ticket: object, work: Callable[[], Any], show: Callable[[Any], None]) -> None:
        shown_at = time.monotonic()

        def listen(_: str, done: int, total: int) -> None:
            nonlocal shown_at
            if ticket is not self._ticket:
                raise _Superseded
            if total and time.monotonic() - shown_at > _UPDATE_SECONDS:
                self._bar.value, shown_at = done / total, time.monotonic()

        progress.LISTENER.set(listen)
        try:
            result = work()
            self._finish(ticket, lambda: show(result))
        except _Superseded:
            pass
        except Exception as error:  # a user's kernel may fail in any way, and a thread has nowhere else to say so
            cause = str(error) if isinstance(error, AscendLabError) else f"{type(error).__name__}: {error}"
            self._finish(ticket, lambda: self._on_failure(cause))

    def _finish(self, ticket: object, show: Callable[[], None]) -> None:
        with self._lock:
            if ticket is self._ticket:
                self.box.layout.display = "none"
                show()
