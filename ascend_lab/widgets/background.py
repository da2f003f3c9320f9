"""Long work off the notebook's thread, so that the controls stay live."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, TypeVar

from ascend_lab._util import progress
from ascend_lab._util.warning import warn, warnings_to
from ascend_lab.widgets.notices import cause_of

Result = TypeVar("Result")

_UPDATE_SECONDS = 0.2


class _Cancelled(BaseException):
    """Passes through handlers for a user's errors."""


@dataclass(eq=False)
class Job:
    what: str
    done_share: float | None = None
    is_cancelled: bool = False


class Lane:
    """Runs its jobs in order, one at a time. A cancelled job stops at its next report of progress.

    Results are handed over inside `changing()`. That of a cancelled job is dropped, unless the lane `writes_files`:
    the user must hear of a file that was written all the same.
    """

    def __init__(self, changing: Callable[[], AbstractContextManager[None]], writes_files: bool = False) -> None:
        self.jobs: list[Job] = []
        self._changing, self._writes_files, self._pool = changing, writes_files, ThreadPoolExecutor(1)
        self._last: Future[None] | None = None

    def start(
        self,
        what: str,
        work: Callable[[], Result],
        on_done: Callable[[Result], None],
        on_failure: Callable[[str], None],
    ) -> None:
        self.jobs.append(job := Job(what))
        self._last = self._pool.submit(self._run, job, work, on_done, on_failure)

    def cancel(self) -> None:
        for job in self.jobs:
            job.is_cancelled = True
        self.jobs = []

    def wait(self) -> bool:
        """Says whether there was anything to wait for."""
        last, self._last = self._last, None
        if last:
            last.result()
        return last is not None

    def _run(
        self, job: Job, work: Callable[[], Any], on_done: Callable[[Any], None], on_failure: Callable[[str], None]
    ) -> None:
        shown_at, warnings = time.monotonic(), list[str]()

        def listen(_: str, done: int, total: int) -> None:
            nonlocal shown_at
            if job.is_cancelled:
                raise _Cancelled
            if total and time.monotonic() - shown_at > _UPDATE_SECONDS:
                with self._changing():
                    job.done_share = done / total
                shown_at = time.monotonic()

        if job.is_cancelled:
            return
        token = progress.LISTENER.set(listen)
        try:
            with warnings_to(warnings.append):
                outcome, hand_over = work(), on_done
        except _Cancelled:
            return
        except Exception as error:  # a user's kernel may fail in any way, and a thread has nowhere else to say so
            outcome, hand_over = cause_of(error), on_failure
        finally:
            progress.LISTENER.reset(token)
        with self._changing():
            if not job.is_cancelled:
                self.jobs.remove(job)
            if not job.is_cancelled or self._writes_files:
                for warning in warnings:
                    warn(warning, stacklevel=1)
                hand_over(outcome)
