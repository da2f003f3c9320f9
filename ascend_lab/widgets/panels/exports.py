"""What Save study, the exports and the reports write."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ascend_lab.analysis.workload import Workload
from ascend_lab.errors import ArgumentError, AscendLabError
from ascend_lab.formats import knowledge_base
from ascend_lab.formats.export import ENDINGS, export, left_out_lines, require_exportable
from ascend_lab.formats.listings import Item
from ascend_lab.kernels.protocol import Problem
from ascend_lab.reports import report
from ascend_lab.units import counted
from ascend_lab.widgets.background import Lane
from ascend_lab.widgets.notices import Notice, cause_of
from ascend_lab.widgets.panels.base import Question
from ascend_lab.widgets.panels.saving import Format, SavePanel, Write
from ascend_lab.widgets.state import studies
from ascend_lab.widgets.state.controller import Controller
from ascend_lab.widgets.state.session import Session

_LISTINGS = {
    "cpp": Format("C++ header", ENDINGS["cpp"]),
    "json": Format("JSON", ENDINGS["json"]),
    "csv": Format("CSV", ENDINGS["csv"]),
}
_STRUCT, _STRUCTS = Format("tiling.bin", ENDINGS["bytes"]), Format("a .bin for each layer", folder="{}_tilings")
_CASE = Format("msprof op case", folder="{}_case")
_BANK = Format("knowledge base", ENDINGS["knowledge_base"], folder="bank")
_REPORTS = {"html": Format("web page", (".html", ".htm")), "md": Format("Markdown", (".md",))}


class StudyPanel(SavePanel):
    def __init__(self, controller: Controller, lane: Lane) -> None:
        entry, title = controller.workspace.entry, "Save all your work, on every problem and chip"
        super().__init__(controller, lane, title, entry.network or entry.label, {"study": Format("study", (".toml",))})

    @property
    def first_name(self) -> str:
        return self.controller.study_file or super().first_name

    def prepare(self, path: Path, format: str) -> Write:
        study = self.controller.study

        def write(may_replace: bool) -> Notice:
            study.save(path, may_replace)
            self.controller.study_file = str(path)
            chips = counted(1 + len(study.other_chips), "chip")
            return Notice("ok", f"Wrote {path}, with {counted(len(study.problems), 'problem')} on {chips}.")

        return write


class _ScopedPanel(SavePanel):
    """For the problem on the page, or for all the layers of its network."""

    def __init__(self, controller: Controller, lane: Lane, verb: str, formats: Mapping[str, Format], is_all: bool):
        entry, chip = controller.workspace.entry, controller.workspace.chip
        name = entry.network if is_all else entry.label
        title = f"{verb} {'all the layers of ' if is_all else ''}{name} on the {chip.name}"
        super().__init__(
            controller, lane, title, name, formats, lambda: controller.network_id if is_all else controller.subject_id
        )
        self.is_all = is_all

    def sessions(self) -> tuple[dict[str, Session], dict[str, str]]:
        """Those that can be had, by key; and why the others cannot, by name."""
        workspace = self.controller.workspace
        found = self.controller.sessions_of(
            workspace.layers(workspace.entry.network) if self.is_all else [workspace.entry]
        )
        sessions = {key: each for key, each in found.items() if isinstance(each, Session)}
        return sessions, {workspace.entries[key].name: each for key, each in found.items() if isinstance(each, str)}


class ReportPanel(_ScopedPanel):
    def __init__(self, controller: Controller, lane: Lane, is_all: bool) -> None:
        super().__init__(controller, lane, "Report on", _REPORTS, is_all)

    def prepare(self, path: Path, format: str) -> Write:
        sessions, left_out = self.sessions()
        study = studies.study_to_report(self.controller.workspace, sessions, left_out)

        def write(may_replace: bool) -> Notice:
            lines = [f"Wrote {report(study).save(path, may_replace)}.", *left_out_lines(left_out)]
            return Notice("warning" if left_out else "ok", "\n".join(lines))

        return write


class ExportPanel(_ScopedPanel):
    def __init__(self, controller: Controller, lane: Lane, is_all: bool) -> None:
        workspace = controller.workspace
        entries = workspace.layers(workspace.entry.network) if is_all else [workspace.entry]
        kernels, formats = {entry.problem.kernel for entry in entries}, dict(_LISTINGS)
        if any(kernel.stock for kernel in kernels):
            formats |= {"bytes": _STRUCTS if is_all else _STRUCT, "msprof": _CASE}
        if any("knowledge_base" in kernel.targets for kernel in kernels):
            bank = {"knowledge_base": _BANK}
            formats = bank | formats if controller.target in bank else formats | bank
        super().__init__(controller, lane, "Export", formats, is_all)

    def prepare(self, path: Path, format: str) -> Write:
        (items, left_out), chip = self._items(format), self.controller.workspace.chip
        problems = Workload.of({item.name: item.kernel.problem for item in items})
        if self.is_all and format == "bytes" and len(items) == 1:  # `export` makes a folder only for several
            path /= "tiling.bin"

        def write(may_replace: bool) -> Notice:
            tilings = [item.tiling for item in items]
            done = export(problems, chip, tilings, to=path, format=format, overwrite=may_replace)
            done = replace(done, skipped=done.skipped | left_out)
            count = (
                f"Exported {len(items) + len(left_out) - len(done.skipped)} of {len(items) + len(left_out)} layers. "
            )
            return Notice(
                "warning" if done.skipped or done.slower else "ok", (count if self.is_all else "") + repr(done)
            )

        return write

    def question_about(self, path: Path, format: str) -> Question | None:
        if format != "knowledge_base":
            return super().question_about(path, format)
        file = knowledge_base.file_in(path, self.controller.workspace.chip)
        records, shared = knowledge_base.count_records(file, (item.kernel.problem for item in self._items(format)[0]))
        words = f"{file} has {counted(records, 'record')}. Merge adds yours. "
        words += f"It replaces the {shared} for the same layers, and keeps the other {records - shared}."
        return Question(words, "Merge") if records else None

    def _items(self, format: str) -> tuple[list[Item], dict[str, str]]:
        """One layer that cannot go this way is left out by name. It does not stop the others."""
        (sessions, left_out), items = self.sessions(), []
        network = [session.kernel.problem for session in sessions.values()]
        for key, session in sessions.items():
            item = Item(self.controller.workspace.entries[key].name, session.kernel, session.tiling)
            try:
                if self.is_all and format == "knowledge_base":
                    _require_worth_a_record(session, network)
                require_exportable(item, format)
                items.append(item)
            except AscendLabError as refusal:
                if not self.is_all:
                    raise
                left_out[item.name] = cause_of(refusal)
        if not items:
            name, cause = next(iter(left_out.items()))
            raise ArgumentError(f"No layer can be exported in this format. For example, {name}: {cause}")
        return items, left_out


def _require_worth_a_record(session: Session, network: list[Problem]) -> None:
    if session.tiling == session.subject.vendor_tiling:
        raise ArgumentError("it has the vendor's tiling, which needs no record.")
    if knowledge_base.catches_hf32(session.kernel.problem, network):
        raise ArgumentError(knowledge_base.CATCHES_HF32)
