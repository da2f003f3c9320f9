"""Open file: from the notebook's machine, or uploaded from the browser's."""

import contextlib
import os
import tempfile
from pathlib import Path
from typing import Any

from ascend_lab._util.units import format_bytes
from ascend_lab._util.warning import warn, warnings_to
from ascend_lab.errors import ArgumentError, AscendLabError, FormatError
from ascend_lab.formats import opening
from ascend_lab.formats.study.problem_tables import of_problem
from ascend_lab.hardware import Chip
from ascend_lab.widgets.page import Actions, Gesture
from ascend_lab.widgets.panels.base import Panel, typed_path
from ascend_lab.widgets.state.controller import Controller

_PLATFORM_SUFFIX = ".ini"
_MOST_VERSIONS = 100


class OpenPanel(Panel):
    macro = "opener"
    suffixes = (*opening.SUFFIXES, _PLATFORM_SUFFIX)
    most_upload_bytes = 2**28

    def __init__(self, controller: Controller) -> None:
        super().__init__(
            controller, "Open a config.json, a study, a report, a table, a log, a knowledge base or a platform .ini"
        )
        self.nearby = sorted(path.name for path in Path().iterdir() if path.suffix.lower() in self.suffixes)
        self._uploaded = bytearray()

    @property
    def actions(self) -> Actions:
        return super().actions | {"upload": self.attempt(self._take_chunk)}

    def submit(self, gesture: Gesture) -> None:
        open_file(self.controller, typed_path(gesture), _tp(gesture))
        self.close()

    def _take_chunk(self, gesture: Gesture) -> None:
        name, size = Path(gesture.value).name, int(gesture.form["size"])
        if size > self.most_upload_bytes:
            limit = format_bytes(self.most_upload_bytes)
            raise FormatError(f"{name} has {format_bytes(size)}, and the limit for an upload is {limit}.")
        self._uploaded[int(gesture.form["start"]) :] = gesture.data
        if len(self._uploaded) == size:
            self._open_upload(name, _tp(gesture))
            self.close()

    def _open_upload(self, name: str, tp: int) -> None:
        """The readers take paths, so it goes through a folder that no message should name."""
        warnings: list[str] = []
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, name)).write_bytes(self._uploaded)
            try:
                with warnings_to(warnings.append):
                    open_file(self.controller, path, tp, is_upload=True)
            except AscendLabError as refusal:
                raise FormatError(str(refusal).replace(folder + os.sep, "")) from None
        for warning in warnings:
            warn(warning.replace(folder + os.sep, ""), stacklevel=1)


def open_file(
    controller: Controller, path: Path, tp: int = 1, chip: Chip | None = None, is_upload: bool = False
) -> None:
    """Adds the file's problems to the work that is there."""
    suffix, workspace = path.suffix.lower(), controller.workspace
    if suffix == _PLATFORM_SUFFIX and workspace.entries:
        controller.choose_chip(Chip.load(path))
        return
    like = workspace.entry.problem if workspace.entries else None
    study = opening.read_study(path, workspace.chip, like, tp, _own_code(controller), strict=False)
    file_to_save_to = str(path) if suffix == ".toml" and not is_upload else ""
    controller.open_study(study, study.title or path.name, suffix in opening.STUDY_SUFFIXES, chip, file_to_save_to)


def _tp(gesture: Gesture) -> int:
    try:
        return int(text := gesture.form["tp"])
    except ValueError:
        raise ArgumentError(f"The tensor-parallel size must be a whole number, not {text!r:.40}.") from None


def _own_code(controller: Controller) -> dict[str, Any]:
    """The user's kernels and callbacks that the explorer has seen, under the names that a study gives them.

    A lambda has no name to know it by, so only those of the problem on the page are offered.
    """
    code, workspace = dict[str, Any](), controller.workspace
    seen = [({kernel.name: kernel}, False) for kernel in controller.own_kernels]
    for key in reversed(controller.latest_first(workspace.entries.values())):
        seen.append((of_entry := dict[str, Any](), key == workspace.key))
        with contextlib.suppress(ArgumentError):  # a callback without a name is in no study
            of_problem(workspace.entries[key].problem, of_entry)
    for functions, is_shown in seen:
        for name, function in functions.items():
            if getattr(getattr(function, "function", function), "__qualname__", "") == name and name.isidentifier():
                # Running its cell again makes a new function of this name, which a study numbers.
                code |= {f"{name} ({version})": function for version in range(2, _MOST_VERSIONS)}
            if name.isidentifier() or is_shown:
                code[name] = function
    return code | controller.given_code
