"""Tune, Tune all, and the search that tells the page how far each tiling is from the best."""

import functools
from collections.abc import Collection, Mapping

from ascend_lab.analysis.tune import Tuning
from ascend_lab.progress import with_progress
from ascend_lab.units import counted
from ascend_lab.widgets.background import Lane
from ascend_lab.widgets.state.controller import LAYERS_TAB, Controller
from ascend_lab.widgets.state.session import Session
from ascend_lab.widgets.state.sliders import Sliders
from ascend_lab.widgets.state.workspace import Entry

_TUNING = "Tuning. The first search after installing compiles for about 20 s"


class Tuner:
    """A result goes to the problem and chip that it was asked for, even if the page has moved on since."""

    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self.lane, self.search_lane = Lane(controller.changing_in_page), Lane(controller.changing_in_page)
        self._searched_for: object = None

    def search_for_page(self) -> None:
        """Keeps the search on the problem on the page, and then on the layers in its table."""
        controller = self._controller
        network = controller.workspace.entry.network if controller.tab == LAYERS_TAB else ""
        if (wanted := (controller.subject_id, controller.target, network)) == self._searched_for:
            return
        self._searched_for = wanted
        self.search_lane.cancel()
        layers = self._layers(network).values() if network else ()
        if lacking := [each for each in (controller.session, *layers) if each.search_result is None]:
            work = functools.partial(_search, lacking)
            self.search_lane.start("Searching", work, lambda _: controller.refresh(), self._fail)

    def tune(self) -> None:
        controller = self._controller
        key, session = controller.workspace.key, controller.session

        def finish(_: None = None) -> None:
            if not isinstance(found := session.search_result, Tuning):
                return self._fail(str(found))
            if entry := self._unmoved(key, session):
                self._commit([self._tuned(entry, session, found)], "Tune")
                is_shown = controller.workspace.key == key and controller.session.subject is session.subject
                explanation = found.against(session.work.pins.get(session.baseline_name)).explanation
                elsewhere = f"{entry.label} is now tuned on the {session.kernel.chip.name}."
                return controller.notices.add("ok", explanation if is_shown else elsewhere)
            return controller.notices.add("warning", f"You changed {key} while it was tuned, so your tiling stays.")

        if session.best:
            finish()
        else:
            session.subject.tunings.pop(session.target, None)  # after a failure it tries again
            self.lane.start(_TUNING, functools.partial(_search, [session]), finish, self._fail)

    def tune_all(self) -> None:
        controller = self._controller
        layers = controller.workspace.layers(controller.workspace.entry.network)
        sessions = self._layers(controller.workspace.entry.network)

        def finish(_: None) -> None:
            tuned = []
            for key, session in sessions.items():
                if session.best and not session.is_best_slower and (entry := self._unmoved(key, session)):
                    tuned.append(self._tuned(entry, session, session.best, pin_users_tiling=True))
            self._commit(tuned, "Tune all")
            names = {entry.name for entry in tuned}
            if others := [entry.label for entry in layers if entry.name not in names]:
                listed = ", ".join(others[:5]) + ", …" * (len(others) > 5)
                words = f"Tuned {len(tuned)} of {len(layers)} layers. These stay as they were: {listed}."
                controller.notices.add("warning", words)
            else:
                controller.notices.add("ok", f"Tuned {counted(len(tuned), 'layer')}.")

        self.lane.start(_TUNING, functools.partial(_search, sessions.values()), finish, self._fail)

    def _layers(self, network: str) -> Mapping[str, Session]:
        sessions = self._controller.sessions_of(self._controller.workspace.layers(network))
        return {key: session for key, session in sessions.items() if isinstance(session, Session)}

    def _unmoved(self, key: str, asked: Session) -> Entry | None:
        """The entry as it is now, unless the user has changed its tiling since asking: the later action wins."""
        entry = self._controller.workspace.entries.get(key)
        if entry is None or entry.problem != asked.kernel.problem:
            return None
        tiling = self._controller.session_of(entry, asked.kernel.chip).tiling
        return entry if tiling == asked.tiling or (asked.best and tiling == asked.best.tiling) else None

    def _tuned(self, entry: Entry, asked: Session, best: Tuning, pin_users_tiling: bool = False) -> Entry:
        """`pin_users_tiling` keeps work that is not on the page, where nobody would see it go."""
        work = self._controller.session_of(entry, best.chip).at(best.tiling)
        if pin_users_tiling and not asked.is_tuned and asked.tiling != asked.subject.vendor_tiling:
            work = work._replace(sliders=Sliders.at(best.tiling)).pinned("before tuning", asked.tiling)
        return entry.with_work(best.chip, work)

    def _commit(self, entries: list[Entry], action: str) -> None:
        self._controller.commit(self._controller.workspace.updated(entries), action)

    def _fail(self, cause: str) -> None:
        self._controller.notices.add("error", cause)


def _search(sessions: Collection[Session]) -> None:
    for session in with_progress(sessions, len(sessions), "Tuning"):
        session.subject.tune(session.target)
