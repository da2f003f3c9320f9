"""What Export tiling and Export all write."""

from collections.abc import Mapping
from pathlib import Path

from ascend_lab._util.units import counted
from ascend_lab.errors import ArgumentError
from ascend_lab.formats.cann import knowledge_base
from ascend_lab.formats.export.export import ENDINGS, require_exportable, without_sure_gain, write_items
from ascend_lab.formats.export.listings import ExportItem
from ascend_lab.kernels import registry
from ascend_lab.kernels.conv3d.vendor import knowledge
from ascend_lab.widgets.background import Lane
from ascend_lab.widgets.notices import Notice, cause_of
from ascend_lab.widgets.panels.base import Question
from ascend_lab.widgets.panels.saving import Format, ScopedPanel, Write
from ascend_lab.widgets.state.controller import Controller
from ascend_lab.widgets.state.session import Session
from ascend_lab.widgets.state.workspace import Entry

_BANK = "knowledge_base"
_LISTINGS = {
    "cpp": Format("C++ header", ENDINGS["cpp"]),
    "json": Format("JSON", ENDINGS["json"]),
    "csv": Format("CSV", ENDINGS["csv"]),
}
_STRUCT, _STRUCTS = Format("tiling.bin", ENDINGS["bytes"]), Format("a .bin for each layer", folder="{}_tilings")
_CASE = Format("msprof op case", folder="{}_case")
_RECORDS = Format("knowledge base", ENDINGS[_BANK], folder="bank")
_HF32_OFF, _SMALL_GAINS = "turn_off_hf32", "small_gains"
_MERGE, _MERGE_AND_REMOVE = "Merge", "Merge and remove"


class ExportPanel(ScopedPanel):
    def __init__(self, controller: Controller, lane: Lane, is_all: bool) -> None:
        super().__init__(controller, lane, "Export", _LISTINGS, is_all)
        kernels = [each for entry in self.entries for each in registry.registrations_for(entry.problem)]
        formats = dict(_LISTINGS)
        if any(kernel.operator for kernel in kernels):
            formats |= {"bytes": _STRUCTS if is_all else _STRUCT, "msprof": _CASE}
        if any(_BANK in kernel.tuner.targets for kernel in kernels):
            formats = {_BANK: _RECORDS} | formats if controller.target == _BANK else formats | {_BANK: _RECORDS}
            if is_all:
                self.options[_SMALL_GAINS] = "knowledge base: write small gains too, which are inside the error"
        self.formats = formats
        if any(knowledge.turns_hf32_off(entry.problem) for entry in self.entries):
            self.options[_HF32_OFF] = "knowledge base: write float32 records, which turn HF32 off"

    def prepare(self, path: Path, format: str) -> Write:
        (items, left_out), chip, layers = self._items(format), self.controller.workspace.chip, len(self.entries)
        if self.is_all and format in ("bytes", "msprof") and path.is_dir() and any(path.iterdir()):
            # A layer that is left out now would keep its older file.
            raise ArgumentError(f"The folder {path} has files already. Type the name of a new folder.")
        outdated = self._outdated_records(path, items) if format == _BANK else {}
        options = {_HF32_OFF: _HF32_OFF in self.form} if format == _BANK else {}

        def write(answer: str) -> Notice:
            done = write_items(items, format, path, bool(answer), left_out, **options)
            lines = [f"Exported {layers - len(done.skipped)} of {layers} layers."] if self.is_all else []
            if answer == _MERGE_AND_REMOVE:
                knowledge_base.remove(knowledge_base.file_in(path, chip), outdated)
                lines.append(f"Removed the older records of {', '.join(outdated.values())}.")
            elif outdated:
                lines.append(f"The operator will still use the older records of {', '.join(outdated.values())}.")
            return Notice("warning" if done.skipped or done.slower else "ok", " ".join([*lines, repr(done)]))

        return write

    def question_about(self, path: Path, format: str) -> Question | None:
        if format != _BANK:
            return super().question_about(path, format)
        file, (items, _) = knowledge_base.file_in(path, self.controller.workspace.chip), self._items(format)
        if not (records := knowledge_base.keys_in(file)):
            return None
        shared = len({knowledge.key_of(item.kernel.problem) for item in items} & set(records))
        words = f"{file} has {counted(len(records), 'record')}. Merge adds yours. "
        words += f"It replaces the {shared} for the same layers, and keeps the other {len(records) - shared}."
        if outdated := self._outdated_records(path, items):
            names = ", ".join(outdated.values())
            words += f" These layers have a record there, and get none now: {names}. Should those records be removed?"
        return Question(words, (_MERGE, _MERGE_AND_REMOVE) if outdated else (_MERGE,))

    def _outdated_records(self, path: Path, items: list[ExportItem]) -> dict[str | None, str]:
        """By their keys, the names of the layers that are left out now and have a record from before."""
        recorded = set(knowledge_base.keys_in(knowledge_base.file_in(path, self.controller.workspace.chip)))
        recorded -= {knowledge.key_of(item.kernel.problem) for item in items}
        return {key: entry.name for entry in self.entries if (key := knowledge.key_of(entry.problem)) in recorded}

    def _items(self, format: str) -> tuple[list[ExportItem], dict[str, str]]:
        """A layer that cannot go this way is left out by name. The others go on, and keep their rows' numbers."""
        (sessions, failures), items, left_out = self.controller.sessions_of(self.entries), [], {}
        for row, entry in enumerate(self.entries):
            try:
                if entry.key in failures:
                    raise failures[entry.key]
                session = sessions[entry.key]
                item = ExportItem(entry.name, session.kernel, session.tiling)
                require_exportable(item, format, turn_off_hf32=_HF32_OFF in self.form)
                items.append(item._replace(number=row) if self.is_all else item)
            except Exception as error:  # a user's kernel may fail in any way
                if not self.is_all:
                    raise
                left_out[entry.name] = cause_of(error)
        if self.is_all and format == _BANK:
            if _SMALL_GAINS not in self.form:  # a tiling that the user chose is written, as `export` does
                tuned = {each.name for each in self.entries if each.key in sessions and sessions[each.key].is_tuned}
                left_out |= without_sure_gain((item for item in items if item.name in tuned), "“write small gains too”")
                items = [item for item in items if item.name not in left_out]
            left_out |= _without_a_record(items, self.entries, sessions)
            items = [item for item in items if item.name not in left_out]
        if not items:
            name, cause = next(iter(left_out.items()))
            raise ArgumentError(f"No layer can be exported in this format. For example, {name}: {cause}")
        return items, left_out


def _without_a_record(items: list[ExportItem], layers: list[Entry], sessions: Mapping[str, Session]) -> dict[str, str]:
    """Why, by name. Layers of one shape share a record: that of the first which needs one."""
    reasons, network = {}, {entry.problem for entry in layers}
    shown = {entry.name: sessions[entry.key] for entry in layers if entry.key in sessions}
    for name, session in shown.items():
        if session.tiling == session.subject.vendor_tiling:
            reasons[name] = knowledge_base.NEEDS_NO_RECORD
        elif knowledge_base.catches_hf32(session.kernel.problem, network):
            reasons[name] = knowledge_base.CATCHES_HF32
    recorded = {item.kernel.problem: item for item in reversed(items) if item.name not in reasons}
    for name, session in shown.items():
        if (twin := recorded.get(session.kernel.problem)) and twin.tiling != session.tiling:
            reasons[name] = f"it has the same shape as {twin.name}, so the operator will use that layer's record."
    return reasons
