"""The panel behind every button that writes files: the name, the format, and the question before replacing."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from ascend_lab._util.warning import warnings_to
from ascend_lab.errors import ArgumentError
from ascend_lab.widgets.background import Lane
from ascend_lab.widgets.notices import Notice
from ascend_lab.widgets.page import Actions, Gesture
from ascend_lab.widgets.panels.base import Panel, Question, typed_path
from ascend_lab.widgets.state.controller import Controller
from ascend_lab.widgets.state.workspace import Entry

Write = Callable[[str], Notice]  # its argument is the user's answer to the question, or empty if none was asked


class Format(NamedTuple):
    words: str
    endings: tuple[str, ...] = ()  # of the names that mean this format
    folder: str = ""  # if it writes into a folder, the pattern of that one's name

    @property
    def suffix(self) -> str:
        return "" if self.folder else self.endings[0]

    def name_for(self, stem: str) -> str:
        return self.folder.format(stem) or stem + self.suffix


class SavePanel(Panel, ABC):
    """It writes what is on the page when Save is pressed. The first of its `formats` is the default."""

    macro = "saver"

    def __init__(
        self,
        controller: Controller,
        lane: Lane,
        title: str,
        name: str,
        formats: Mapping[str, Format],
        scope: Callable[[], str] = str,
    ) -> None:
        super().__init__(controller, title, scope)
        self.formats, self.stem, self._lane = formats, re.sub(r"\W+", "_", name).strip("_") or "tiling", lane
        self._asked_about: tuple[Path, str] | None = None
        self._last_request: object = None
        self.form: Mapping[str, str] = {}  # as it was last sent
        self.options: dict[str, str] = {}  # the words of each checkbox, by its name in the form

    @property
    def actions(self) -> Actions:
        return super().actions | {"confirm": self.attempt(self.submit)}

    @property
    def first_name(self) -> str:
        return next(iter(self.formats.values())).name_for(self.stem)

    @abstractmethod
    def prepare(self, path: Path, format: str) -> Write:
        """Takes the state as it is now, and refuses what cannot be written. The result runs in the background."""

    def question_about(self, path: Path, format: str) -> Question | None:
        if path.is_dir() and any(path.iterdir()):
            return Question(f"The folder {path} has files. Those with the same names will be replaced.", ("Replace",))
        if path.is_file() or self._is_being_written(path):
            return Question(f"{path} exists. Replace it, or type another name.", ("Replace",))
        return None

    def submit(self, gesture: Gesture) -> None:
        """An answer counts only for the file that the question was about."""
        target, self.form = self._target(gesture), gesture.form
        answer = gesture.value if target == self._asked_about else ""
        request = target, self.form, self.controller.workspace
        self.question, self._asked_about = None, None
        if request == self._last_request and self._is_being_written(target[0]):  # a double click
            return
        self.controller.notices.clear(gesture.seen_notice, also_staying=True)
        with warnings_to(lambda _: None):  # writing gives them again
            write, question = self.prepare(*target), self.question_about(*target)
        if question and answer not in question.answers:
            self.question, self._asked_about = question, target
        else:
            self._last_request = request
            self._lane.start(_activity(target[0]), lambda: write(answer), self._succeed, self._fail)

    def _is_being_written(self, path: Path) -> bool:
        return any(job.what == _activity(path) for job in self._lane.jobs)

    def _target(self, gesture: Gesture) -> tuple[Path, str]:
        """The name's ending decides the format. A name without one gets that of the chosen format."""
        path, chosen = typed_path(gesture), gesture.form.get("format") or next(iter(self.formats))
        endings = {ending: key for key, each in self.formats.items() for ending in each.endings}
        ending = max((ending for ending in endings if path.name.lower().endswith(ending)), key=len, default="")
        key = endings.get(ending, chosen)
        if self.formats[key].folder:
            if not ending and path.is_file():
                raise ArgumentError(f"{path} is a file, and this format needs a folder. Type another name.")
            return path, key
        if path.name in ("", "..") or gesture.form["path"].strip().endswith(("/", "\\")) or (ending and path.is_dir()):
            raise ArgumentError(f"{path} is a folder. Add the name of the file.")
        if not ending and path.suffix[1:].isalpha():
            usual = ", ".join(each.suffix for each in self.formats.values() if each.suffix)
            raise ArgumentError(f"This cannot be saved as a {path.suffix} file. End the name in one of: {usual}")
        return (path if ending else path.with_name(path.name + self.formats[key].suffix)), key

    def _succeed(self, notice: Notice) -> None:
        self.controller.notices.add(notice.severity, notice.text, stays=notice.severity != "ok")
        if not self.question:  # about a later Save
            self.close()

    def _fail(self, cause: str) -> None:
        if self.is_open:
            self.error = cause
        else:
            self.controller.notices.add("error", f"{self.title} failed. {cause}", stays=True)


class ScopedPanel(SavePanel):
    """For the problem on the page, or for all the layers of its network."""

    def __init__(
        self, controller: Controller, lane: Lane, verb: str, formats: Mapping[str, Format], is_all: bool
    ) -> None:
        entry, chip = controller.workspace.entry, controller.workspace.chip
        name = entry.network if is_all else entry.label
        problem = (entry if is_all else controller.shown_entry).problem
        name += f" using {problem.kernel_name}" if problem.is_variant else ""
        title = f"{verb} {'all the layers of ' if is_all else ''}{name} on the {chip.name}"
        super().__init__(
            controller, lane, title, name, formats, lambda: controller.network_id if is_all else controller.subject_id
        )
        self.is_all = is_all

    @property
    def entries(self) -> list[Entry]:
        workspace = self.controller.workspace
        return workspace.layers(workspace.entry.network) if self.is_all else [self.controller.shown_entry]


def _activity(path: Path) -> str:
    return f"Writing {path}"
