"""What Save study and the reports write."""

from pathlib import Path

from ascend_lab._util.units import counted
from ascend_lab.errors import ArgumentError
from ascend_lab.formats.export.export import left_out_lines
from ascend_lab.formats.study.problem_tables import of_problem
from ascend_lab.formats.study.study import Study
from ascend_lab.reports import report
from ascend_lab.widgets.background import Lane
from ascend_lab.widgets.notices import Notice, cause_of
from ascend_lab.widgets.panels.saving import Format, SavePanel, ScopedPanel, Write
from ascend_lab.widgets.state import studies
from ascend_lab.widgets.state.controller import Controller

_REPORTS = {"html": Format("web page", (".html", ".htm")), "md": Format("Markdown", (".md",))}


class StudyPanel(SavePanel):
    def __init__(self, controller: Controller, lane: Lane) -> None:
        entry, title = controller.workspace.entry, "Save all your work, on every problem, chip and kernel"
        super().__init__(controller, lane, title, entry.network or entry.label, {"study": Format("study", (".toml",))})

    @property
    def first_name(self) -> str:
        return self.controller.study_file or super().first_name

    def prepare(self, path: Path, format: str) -> Write:
        study, left_out = _storable(self.controller.study)

        def write(answer: str) -> Notice:
            study.save(path, overwrite=bool(answer))
            self.controller.study_file = str(path)
            chips = counted(1 + len(study.other_chips), "chip")
            return _notice(f"Wrote {path}, with {counted(len(study.problems), 'problem')} on {chips}.", left_out)

        return write


class ReportPanel(ScopedPanel):
    def __init__(self, controller: Controller, lane: Lane, is_all: bool) -> None:
        super().__init__(controller, lane, "Report on", _REPORTS, is_all)

    def prepare(self, path: Path, format: str) -> Write:
        workspace, (sessions, failures) = self.controller.workspace, self.controller.sessions_of(self.entries)
        study = studies.study_to_report(workspace, self.entries, sessions, self.controller.settings)
        left_out = {workspace.entries[key].name: cause_of(error) for key, error in failures.items()}
        return lambda answer: _notice(f"Wrote {report(study).save(path, overwrite=bool(answer))}.", left_out)


def _notice(done: str, left_out: dict[str, str]) -> Notice:
    return Notice("warning" if left_out else "ok", "\n".join([done, *left_out_lines(left_out)]))


def _storable(study: Study) -> tuple[Study, dict[str, str]]:
    """A problem whose callback has no name cannot be stored, and must not keep the others from being saved."""
    workload, kept, left_out = study.problems, {}, {}
    for name, problem, calls in zip(workload.names, workload, workload.calls, strict=True):
        try:
            of_problem(problem, {})
            kept[name] = problem, calls
        except ArgumentError as refusal:
            left_out[name] = str(refusal)
    if left_out and kept:
        study = study.replace(problems=kept, tilings={name: study.tilings.get(name, {}) for name in kept})
    return study, left_out
