"""Tune, Tune all, and the search that tells the page how far each tiling is from the best."""

import functools
import math
from collections.abc import Collection, Mapping

from ascend_lab._util.progress import with_progress
from ascend_lab._util.units import counted
from ascend_lab.analysis import side_by_side
from ascend_lab.analysis.gains import rated_analysis
from ascend_lab.analysis.sides import Side
from ascend_lab.analysis.time_parts import causes_in_time
from ascend_lab.analysis.tuning.tune import Tuning
from ascend_lab.kernels.base.problem import DEFAULT_KERNEL
from ascend_lab.reports.document import Table
from ascend_lab.reports.html_page import table_html
from ascend_lab.widgets.background import Lane
from ascend_lab.widgets.notices import Briefing
from ascend_lab.widgets.state.controller import LAYERS_TAB, Controller, route_words
from ascend_lab.widgets.state.session import Session
from ascend_lab.widgets.state.sliders import Sliders
from ascend_lab.widgets.state.workspace import Entry

_COMPILING = ". The first search after installing compiles for about 20 s"


class TuningActions:
    """A result goes to the problem, chip and kernel that it was asked for, even if the page has moved on since."""

    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self.lane, self.search_lane = Lane(controller.changing_in_page), Lane(controller.changing_in_page)
        self._searched_for: object = None

    def search_for_page(self) -> None:
        """Keeps the search on the problem on the page, and then on the layers in its table."""
        controller = self._controller
        network = controller.workspace.entry.network if controller.tab == LAYERS_TAB else ""
        if (
            wanted := (controller.subject_id, controller.target, network and controller.network_id)
        ) == self._searched_for:
            return
        self._searched_for = wanted
        self.search_lane.cancel()
        layers, _ = controller.sessions_of(controller.workspace.layers(network) if network else ())
        if lacking := [each for each in (controller.session, *layers.values()) if each.search_result is None]:
            work = functools.partial(_search, lacking)
            self.search_lane.start("Searching", work, lambda _: controller.refresh(), self._fail)

    def tune(self) -> None:
        key, session = self._controller.workspace.key, self._controller.session

        def search() -> None:
            session.subject.tune(session.target, retry=True)

        if session.best:
            self._apply(key, session)
        else:
            self.lane.start(f"Tuning{_COMPILING}", search, lambda _: self._apply(key, session), self._fail)

    def tune_all(self) -> None:
        layers = self._controller.workspace.layers(self._controller.workspace.entry.network)
        sessions, _ = self._controller.sessions_of(layers)
        search = functools.partial(_search, sessions.values())
        route, has_searched = self._controller.session.target, any(each.subject.tunings for each in sessions.values())
        what = f"Tuning {counted(len(layers), 'layer')}{'' if has_searched else _COMPILING}"
        self.lane.start(what, search, lambda _: self._apply_all(layers, sessions, route_words(route)), self._fail)

    def _apply(self, key: str, asked: Session) -> None:
        controller, found = self._controller, asked.search_result
        if not isinstance(found, Tuning):
            self._fail(str(found))
        elif entry := self._unmoved(key, asked):
            self._commit([self._tuned(entry, asked, found)], "Tune")
            is_shown = controller.workspace.key == key and controller.session.subject is asked.subject
            found = found.against(asked.baseline_pin)
            using = f" using {found.problem.kernel_name}" if found.problem.is_variant else ""
            if is_shown:
                controller.notices.add("ok", found.explanation, result=_result(asked, found))
            else:
                controller.notices.add("ok", f"{entry.label}{using} is now tuned on the {found.chip.name}.")
        elif key in controller.workspace.entries:
            controller.notices.add("warning", f"You changed {key} while it was tuned, so your tiling stays.")

    def _apply_all(self, layers: list[Entry], sessions: Mapping[str, Session], route: str) -> None:
        tuned = {}
        for key, asked in sessions.items():
            if asked.best and not asked.is_best_slower and (entry := self._unmoved(key, asked)):
                tuned[key] = self._tuned(entry, asked, asked.best, pin_users_tiling=True)
        self._commit(list(tuned.values()), "Tune all")
        if others := [entry.label for entry in layers if entry.key not in tuned]:
            listed = ", ".join(others[:5]) + (", …" if len(others) > 5 else "")
            words = f"Tuned {len(tuned)} of {len(layers)} layers {route}. These stay as they were: {listed}."
            self._controller.notices.add("warning", words)
        else:
            self._controller.notices.add("ok", f"Tuned {counted(len(tuned), 'layer')} {route}.")

    def _unmoved(self, key: str, asked: Session) -> Entry | None:
        """The entry as it is now, unless the user has changed its tiling since asking: the later action wins."""
        entry = self._controller.workspace.entries.get(key)
        if entry is None or entry.plain_problem != asked.kernel.problem.using(DEFAULT_KERNEL):
            return None
        now = self._controller.session_of(entry.using(asked.place.kernel), asked.place.chip)
        return entry if now.tiling == asked.tiling or now.is_tuned else None  # an earlier Tune may have ended since

    def _tuned(self, entry: Entry, asked: Session, best: Tuning, pin_users_tiling: bool = False) -> Entry:
        """`pin_users_tiling` keeps work that is not on the page, where nobody would see it go."""
        work = self._controller.session_of(entry.using(asked.place.kernel), best.chip).at(best.tiling)
        if pin_users_tiling and not asked.is_tuned and asked.tiling != asked.subject.vendor_tiling:
            work = work._replace(sliders=Sliders.at(best.tiling)).pinned("before tuning", asked.tiling)
        return entry.with_work(asked.place, work)

    def _commit(self, entries: list[Entry], action: str) -> None:
        self._controller.commit(self._controller.workspace.updated(entries), action)

    def _fail(self, cause: str) -> None:
        self._controller.notices.add("error", cause)


def _search(sessions: Collection[Session]) -> None:
    for session in with_progress(sessions, len(sessions), "Tuning"):
        session.subject.tune(session.target)


def _result(asked: Session, found: Tuning) -> Briefing:
    old, new = asked.baseline.side, Side(asked.kernel, found.tiling)
    results = {asked.baseline_name: rated_analysis(*old)}
    if old.is_same(new):
        sentences = [f"The tuner found nothing faster than the {asked.baseline_name} tiling."]
    else:
        results["tuned"] = rated_analysis(*new)
        gain = f"Predicted{' by simulation' * found.is_simulated}: {found.speedup:.2f}× as fast."
        sentences = ["Only the tuned tiling has a time." if math.isnan(found.speedup) else gain]
        other_figures = ["The figures and pictures use a quicker estimate."]
        sentences += other_figures if found.is_simulated else causes_in_time(*results.values())[:1]
        sentences += ["That is within the model's error."] * found.within_error
    table = side_by_side.in_brief(results, "simulated time" if found.is_simulated else "predicted time")
    return Briefing(" ".join(sentences), table_html(Table("", table)))
