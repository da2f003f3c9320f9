"""What happens while Numba compiles for this package: a bar for the user, and a rest for the garbage collector."""

import gc
import inspect
import itertools
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from numba.core import event

from ascend_lab._util.progress import LISTENER, new_bar

CALLEES: set[Callable[..., Any]] = set()  # those that are not yet compiled
ON_FIRST_COMPILATION: list[Callable[[str], None]] = []  # each is called once, with the name of the function's module

_MACHINE_CODE_SHARE = 0.6  # of the time that the callees take: making the machine code comes last, in one step
_TICK_SECONDS = 0.5


class _Watch(event.Listener):  # type: ignore[misc]
    """Numba compiles one function at a time, each callee inside its caller."""

    entry: Any = None
    bar: Any = None
    has_spoken = was_collecting = False

    def on_start(self, started: Any) -> None:
        function = started.data["dispatcher"].py_func
        if self.entry or not function.__module__.startswith("ascend_lab"):
            return
        # The compiler keeps most of what it makes, so collecting costs a tenth of its time and frees little.
        self.entry, self.was_collecting = started.data["dispatcher"], gc.isenabled()
        gc.disable()
        while ON_FIRST_COMPILATION:
            ON_FIRST_COMPILATION.pop()(function.__module__)
        if LISTENER.get() is None and not os.environ.get("TQDM_DISABLE"):
            self._show(function)

    def _show(self, function: Callable[..., Any]) -> None:
        what = " ".join(function.__module__.removeprefix("ascend_lab.").removeprefix("kernels.").split(".")[:2])
        steps = 1 + int(len(_callees_of(function)) * (1 + _MACHINE_CODE_SHARE))
        look = {"bar_format": "{l_bar}{bar}| {elapsed}", "miniters": 0}
        self.bar = new_bar(None, steps, f"Compiling {what} for its first use", **look)
        if not self.bar.disable:
            threading.Thread(target=self._keep_moving, args=(self.bar,), daemon=True).start()
        elif not self.has_spoken:
            self.has_spoken = True
            print("ascend_lab is compiling. This can take half a minute. The result is kept.", file=sys.stderr)

    def _keep_moving(self, bar: Any) -> None:
        """The last step reports nothing, so there the bar goes on at its pace so far."""
        for ticks in itertools.count(1):
            time.sleep(_TICK_SECONDS)
            with bar.get_lock():
                if self.bar is not bar:
                    return
                is_last_step = bar.n * (1 + _MACHINE_CODE_SHARE) > 0.95 * bar.total
                bar.update(min(bar.n / ticks, (bar.total - bar.n) / 4) if is_last_step else 0)

    def on_end(self, ended: Any) -> None:
        dispatcher = ended.data["dispatcher"]
        if dispatcher.py_func in CALLEES:
            CALLEES.remove(dispatcher.py_func)
            if self.bar is not None:
                self.bar.update()
        if dispatcher is self.entry:
            if self.was_collecting:
                gc.enable()
            bar, self.entry, self.bar = self.bar, None, None
            if bar is not None:
                with bar.get_lock():
                    bar.n = bar.total  # a notebook would keep an unfinished bar, in red
                    bar.close()


def _callees_of(entry: Callable[..., Any]) -> set[Callable[..., Any]]:
    """Those that it names, however indirectly, and that are not yet compiled."""
    found, pending = set[Callable[..., Any]](), [entry]
    while pending:
        function = pending.pop()
        names, cells = function.__code__.co_names, function.__closure__ or ()
        named = [*map(function.__globals__.get, names), *(cell.cell_contents for cell in cells)]
        named += [vars(each).get(name) for each in filter(inspect.ismodule, named) for name in names]
        new = set(filter(inspect.isfunction, named)) & CALLEES - found
        found |= new
        pending += new
    return found


event.register("numba:compile", _Watch())
