"""The explorer's study: the problems that were opened, the pinned tilings, and the notes that came with them."""

import contextlib
from collections import defaultdict
from pathlib import Path
from typing import Any

from ascend_lab.analysis.workload import Workload, free_name
from ascend_lab.errors import ArgumentError
from ascend_lab.formats.opening import STUDY_SUFFIXES, read_study
from ascend_lab.formats.problem_tables import of_problem
from ascend_lab.formats.study import BASELINE, Study
from ascend_lab.kernels.protocol import Problem
from ascend_lab.kernels.tiling import Tiling
from ascend_lab.widgets.session import Session


class Desk:
    def __init__(self) -> None:
        self.opened: Study | None = None
        self._names: dict[Problem, str] = {}  # of those with pins
        self.pins: defaultdict[Problem, dict[str, Tiling]] = defaultdict(dict)

    def adopt(self, study: Study) -> Session:
        """The study's first problem, at its last tiling."""
        session = Session.open(study.problems[0], study.chip, study.candidate(study.problems.names[0]))
        self.opened = study
        for problem, (name, *twins) in _entries(study.problems).items():
            own = study.tilings.get(name, {})
            others = {f"{twin}: {key}": each for twin in twins for key, each in study.tilings.get(twin, {}).items()}
            if tilings := {key: each for key, each in others.items() if each not in own.values()} | own:
                pins = self.pins[problem]
                earlier = [tiling for tiling in pins.values() if tiling not in tilings.values()]
                pins.clear()
                pins |= {
                    _free_name(f"earlier {index}", tilings): each for index, each in enumerate(earlier, 1)
                } | tilings
        return session

    def read(self, path: Path, tp: int, session: Session) -> Session:
        """A study or a report takes the place of the one that is open. Any other file adds to it."""
        before, study = self.opened, read_study(path, session.chip, session.problem, tp, _own_code(session.problem))
        session = self.adopt(study)
        if before and path.suffix.lower() not in STUDY_SUFFIXES:
            self.opened = before.replace(problems=_joined(before.problems, study.problems))
        return session

    def pin(self, session: Session, name: str) -> None:
        pins, best = self.pins[session.problem], session.best.found
        if session.tiling in pins.values():
            raise ArgumentError("This tiling is pinned already.")
        pins[_free_name("tuned" if best and best.tiling == session.tiling else "pin", pins)] = session.tiling
        self._names[session.problem] = name

    def study(self, session: Session, name: str) -> Study:
        """All that was opened or pinned, and the present problem, whose candidate is the tiling on the sliders."""
        study, tilings = self.opened or Study({name: session.problem}, session.chip), dict[str, Any]()
        others = {problem: label for problem, label in self._names.items() if self.pins[problem]} | {
            session.problem: name
        }
        problems = _joined(study.problems, Workload(tuple(others), tuple(others.values()), (1,) * len(others)))
        for problem, (key, *twins) in _entries(problems).items():
            tilings |= {twin: study.tilings.get(twin, {}) for twin in twins}
            tilings[key] = named = dict(self.pins[problem])
            if problem == session.problem:
                same = (label for label, each in named.items() if each == session.tiling and label != BASELINE)
                label = next(same, None)
                named[label or _free_name("chosen", named)] = named.pop(label or "", session.tiling)
        return study.replace(problems=problems, chip=session.chip, tilings=tilings)


def _joined(old: Workload, more: Workload) -> Workload:
    for at, problem in enumerate(more):
        old += () if problem in old else more[at : at + 1]
    return old.named_apart()


def _entries(workload: Workload) -> dict[Problem, list[str]]:
    """A problem may be listed under several names. Its pins are the first's, and the others stay as they are."""
    names = defaultdict(list)
    for name, problem in zip(workload.names, workload, strict=True):
        names[problem].append(name)
    return names


def _own_code(problem: Problem) -> dict[str, Any]:
    code: dict[str, Any] = {}
    with contextlib.suppress(ArgumentError):  # a callback without a name is in no study
        of_problem(problem, code)
    return code


def _free_name(stem: str, taken: dict[str, Tiling]) -> str:
    return free_name(stem, taken, "{} {}")
