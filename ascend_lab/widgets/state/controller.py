"""The one place where the explorer's state changes."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ascend_lab._util.warning import warnings_to
from ascend_lab.analysis.tilings import resolve
from ascend_lab.errors import ArgumentError, ProblemError
from ascend_lab.formats.study.bookmark import Bookmark
from ascend_lab.formats.study.study import Study
from ascend_lab.hardware import Chip
from ascend_lab.kernels import registry
from ascend_lab.kernels.base.problem import DEFAULT_KERNEL, Decorated, KernelChoice
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.widgets.notices import Notices, cause_of
from ascend_lab.widgets.state import studies
from ascend_lab.widgets.state.history import History, UndoStep
from ascend_lab.widgets.state.session import Session, Subject
from ascend_lab.widgets.state.workspace import Entry, Place, Work, Workspace

LAYERS_TAB = "Layers"


def route_words(target: str | None) -> str:
    return f"for a {target.replace('_', ' ')}" if target else "for a struct or C++"


class Controller:
    """A change that is refused raises, and leaves everything as it was. `publish` draws the page.

    `target`, `follow` and `tab` are settings: Undo leaves them alone.
    If the chosen kernel cannot run the problem, `session` is on the default kernel and `kernel_refusal` says why.
    """

    session: Session
    kernel_refusal = ""

    def __init__(self, chip: Chip, publish: Callable[[], None]) -> None:
        self.workspace, self.history, self.notices = Workspace(chip), History(), Notices()
        self.target, self.follow, self.tab = "", True, ""
        self._saved_as: dict[str, str] = {}  # by the workspace's `opened_file`
        self.given_code: dict[str, Any] = {}  # the user's kernels and callbacks, by their names in studies
        self.own_kernels: dict[Decorated, None] = {}  # those that were given or met, the latest last
        self._visits: dict[str, None] = {}  # keys, the latest last
        # A kernel that is registered again is another subject.
        self._subject = functools.cache(lambda problem, chip, registration: Subject(problem, chip))
        self._publish, self._lock = publish, threading.RLock()
        self._chosen_core: dict[str, int | None] = {}

    @contextlib.contextmanager
    def changing(self) -> Iterator[None]:
        """Every change goes inside this, in any thread. The page gets the state that it leaves."""
        with self._lock:
            try:
                yield
            finally:
                self._publish()

    @contextlib.contextmanager
    def changing_in_page(self) -> Iterator[None]:
        """The same for a change that no cell waits for: its warnings and errors are shown in the page."""
        with self.changing(), warnings_to(functools.partial(self.notices.add, "warning")):
            try:
                yield
            except Exception as error:  # a user's kernel may fail in any way
                self.notices.add("error", cause_of(error))

    @property
    def core(self) -> int | None:
        """The one whose tiles and timeline are shown. None is the slowest, as at first on each problem."""
        return self._chosen_core.get(self.subject_id)

    @core.setter
    def core(self, core: int | None) -> None:
        self._chosen_core = {self.subject_id: core}

    @property
    def subject_id(self) -> str:
        """Differs for each problem, chip and kernel."""
        return f"{hash((self.workspace.key, id(self.session.subject))):x}"

    @property
    def network_id(self) -> str:
        entry = self.workspace.entry
        kernels = tuple(layer.kernel for layer in self.workspace.unit_of(entry.key))
        return f"{hash((entry.network, self.workspace.chip, kernels)):x}"

    @property
    def shown_entry(self) -> Entry:
        """On the kernel whose figures are on the page."""
        return self.workspace.entry.using(self.session.place.kernel)

    @property
    def study(self) -> Study:
        with self._lock:
            return studies.study_of(self.workspace, self.session, self.settings)

    @property
    def settings(self) -> Bookmark:
        return Bookmark("", target=self.target, follow=self.follow, tab=self.tab)

    @property
    def study_file(self) -> str:
        """The last that was opened or saved. Undoing an Open also takes back its name."""
        return self._saved_as.get(self.workspace.opened_file, self.workspace.opened_file)

    @study_file.setter
    def study_file(self, path: str) -> None:
        self._saved_as[self.workspace.opened_file] = path

    def offer(self, code: Iterable[object]) -> None:
        """The decorated kernels among these stay in the menu from now on."""
        self.own_kernels |= dict.fromkeys(each for each in code if isinstance(each, Decorated))

    def session_of(self, entry: Entry, chip: Chip) -> Session:
        subject = self._subject(entry.problem, chip, registry.registration_for(entry.problem, chip))
        target = self.target if self.target in subject.kernel.tuner.targets else None
        on_default = None
        if entry.problem.is_variant:
            with contextlib.suppress(ProblemError):  # a variant may reach further than the default kernel
                on_default = self.session_of(entry.using(DEFAULT_KERNEL), chip)
        return Session(subject, entry.work_at(Place(chip, entry.kernel)), self.follow, target, on_default)

    def _session_to_show(self, entry: Entry, chip: Chip) -> tuple[Session, str]:
        """With the reason, if the default kernel has to stand in for the chosen one."""
        try:
            return self.session_of(entry, chip), ""
        except ProblemError as refusal:
            if not entry.problem.is_variant:
                raise
            return self.session_of(entry.using(DEFAULT_KERNEL), chip), cause_of(refusal)

    def sessions_of(self, entries: Iterable[Entry]) -> tuple[dict[str, Session], dict[str, Exception]]:
        """By key, on the chip of the page: the sessions, and why the other entries have none."""
        sessions, failures = {}, {}
        for entry in entries:
            try:
                session = self.session_of(entry, self.workspace.chip)
                _ = session.time_us, session.baseline.time_us
                sessions[entry.key] = session
            except Exception as error:  # one problem must not cost the others
                failures[entry.key] = error
        return sessions, failures

    def latest_first(self, entries: Iterable[Entry]) -> list[str]:
        """Their keys, by the last visit."""
        rank = {key: -number for number, key in enumerate(self._visits, 1)}
        return sorted((entry.key for entry in entries), key=lambda key: rank.get(key, 0))

    def commit(self, workspace: Workspace, action: str, drag: str = "") -> None:
        old = self.workspace
        self._enter(workspace)
        if old.entries:
            self.history.record(old, workspace, action, drag)

    def refresh(self) -> None:
        """After a setting has changed, or the tuner has found a tiling that may fix a finding."""
        self._enter(self.workspace)

    def visit(self, workspace: Workspace, keys: Sequence[str], action: str, keeps_kernel: bool = True) -> None:
        """Goes to the first of these problems that the chip can run, on its own kernel unless it `keeps_kernel`."""
        refusals = []
        for key in keys:
            there = workspace.at(key, keeps_kernel)
            try:
                self._session_to_show(there.entries[key], there.chip)
            except ProblemError as refusal:
                refusals.append(refusal)
                continue
            arrives = not self.workspace.entries or workspace.entries[key].network != self.workspace.entry.network
            self.commit(there, action)
            for entry in there.entries.values():
                self.offer([entry.kernel, *(place.kernel for place in entry.work)])
            if arrives and self.workspace.entry.network:
                self.tab = LAYERS_TAB
            return
        first = workspace.entries[keys[0]]
        raise ProblemError(f"{first.label}: {refusals[0]}" if first.network else str(refusals[0]), refusals[0].code)

    def add(self, entries: list[Entry], action: str, keeps_kernel: bool = True) -> None:
        """Goes to this problem or network. If it was visited before, its work is there."""
        workspace, keys = self.workspace.joined(entries)
        self.visit(workspace, self.latest_first(workspace.entries[key] for key in keys), action, keeps_kernel)

    def open_study(
        self, study: Study, name: str, keep_names: bool = True, chip: Chip | None = None, file: str = ""
    ) -> None:
        """Adds it to the work that is here. `chip` is the one to show; the study's tilings stay with their own."""
        workspace, keys = studies.with_study(self.workspace, study, name, keep_names)
        is_first = not self.workspace.entries
        workspace = replace(workspace, chip=chip or workspace.chip, opened_file=file or workspace.opened_file)
        self.visit(workspace, keys, f"opening {name}")
        self.study_file = file or self.study_file
        if bookmark := study.bookmark:
            if not is_first and bookmark.target != self.target:
                self.notices.add("ok", f"Tune now works {route_words(bookmark.target)}, as in {name}.")
            self.target, self.follow, self.tab = bookmark.target, bookmark.follow, bookmark.tab or self.tab
            self.refresh()

    def choose_chip(self, chip: Chip) -> None:
        self.commit(replace(self.workspace, chip=chip), "choosing the chip")

    def choose_kernel(self, kernel: KernelChoice) -> None:
        self.commit(self.workspace.using(kernel), "choosing the kernel")

    def choose_target(self, target: str) -> None:
        self.target = target
        self.refresh()

    def fix(self, rule: str) -> None:
        if fixes := [fixed for finding, fixed in self.session.findings if finding.rule == rule and fixed]:
            self.go_to(fixes[0], "Fix")

    def go_to(self, tiling: Tiling | None, action: str) -> None:
        problem, chip, _ = self.session.launch
        self._put(self.session.at(resolve(problem, chip, tiling)[1]), action)

    def move(self, field: str, value: int, drag: str = "") -> None:
        """Each move of a drag starts from where the drag began, so the values on the way leave no trace."""
        start = self.history.before(drag) or self.workspace
        session = self.session_of(start.entry.using(self.session.place.kernel), start.chip)
        work = session.work
        if value != getattr(session.tiling, field):
            work = session.with_sliders(session.moved(field, value))
        self._put(work, f"moving {session.tiling.vendor_name(field)}", drag)

    def pin(self) -> None:
        session = self.session
        if session.tiling in session.work.pins.values():
            raise ArgumentError("This tiling is pinned already.")
        work = session.work._replace(sliders=session.sliders)
        self._put(work.pinned("tuned" if session.is_tuned else "pin", session.tiling), "Pin")

    def go_to_pin(self, holder: Session, name: str) -> None:
        """`holder` is the session on the pin's kernel, to which the page changes too."""
        workspace = self.workspace if holder.place == self.session.place else self.workspace.using(holder.place.kernel)
        entry = workspace.entry.with_work(holder.place, holder.at(holder.work.pins[name]))
        self.commit(workspace.updated([entry]), f"going to {name}")

    def unpin(self, holder: Session, name: str) -> None:
        pins = {other: tiling for other, tiling in holder.work.pins.items() if other != name}
        entry = self.workspace.entry.with_work(holder.place, holder.work._replace(pins=pins))
        self.commit(self.workspace.updated([entry]), "Unpin")

    def undo(self) -> None:
        if self.history.done:
            self._travel("Took back", self.history.done[-1], self.history.undo)

    def redo(self) -> None:
        if self.history.undone:
            self._travel("Did again", self.history.undone[-1], self.history.redo)

    def _travel(self, verb: str, step: UndoStep, take: Callable[[Workspace], None]) -> None:
        present = self.workspace
        self._enter(step.workspace)
        take(present)
        self.notices.add("ok", f"{verb}: {step.action}.")

    def _put(self, work: Work, action: str, drag: str = "") -> None:
        workspace = self.workspace
        self.commit(workspace.updated([workspace.entry.with_work(self.session.place, work)]), action, drag)

    def _enter(self, workspace: Workspace) -> None:
        session, refusal = self._session_to_show(workspace.entry, workspace.chip)
        # All that the page needs is worked out first, so that a failure comes before anything changes.
        _ = session.analysis, session.findings, session.steps, session.baseline.time_us
        self.workspace, self.session, self.kernel_refusal = workspace, session, refusal
        self._visits.pop(workspace.key, None)
        self._visits[workspace.key] = None
