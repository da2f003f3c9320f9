"""Any file that names problems, as a study. The explorer and the command line open files through this."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ascend_lab._util.units import counted
from ascend_lab._util.warning import warn
from ascend_lab.errors import FormatError
from ascend_lab.formats.cann.calls import Call
from ascend_lab.formats.cann.knowledge_base import read_knowledge_base
from ascend_lab.formats.cann.logs import read_log
from ascend_lab.formats.export.export import ENDINGS
from ascend_lab.formats.sheets.lengths import read_lengths
from ascend_lab.formats.sheets.reading import read_layers
from ascend_lab.formats.sheets.sources import WORKBOOK_SUFFIXES, sheets_of
from ascend_lab.formats.sheets.tables import find_header
from ascend_lab.formats.study.study import Study
from ascend_lab.hardware import Chip
from ascend_lab.kernels import registry
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.conv3d.readers.sheet import SHEET as LAYER_SHEET
from ascend_lab.kernels.readers.models import ModelReader

STUDY_SUFFIXES = (".toml", ".html", ".htm")
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", *WORKBOOK_SUFFIXES)
SUFFIXES = (*STUDY_SUFFIXES, ".json", *_TABLE_SUFFIXES, ".log")


def read_study(
    path: Path, chip: Chip, like: Problem | None = None, tp: int = 1, kernels: Iterable[Any] = (), strict: bool = True
) -> Study:
    """What the file leaves open is taken from `like`: a config's batch, or the channels for lengths.

    `strict` is as for `read_log`.
    """
    suffix = path.suffix.lower()
    if suffix in STUDY_SUFFIXES:
        return Study.load(path, kernels)
    if path.name.lower().endswith(ENDINGS["knowledge_base"]):
        return _of_calls(read_knowledge_base(path), path, chip, "recorded")
    if is_config(path):
        reader, like = _model_reader(like)
        return Study({f"{path.name}, tp {tp}": reader.of_config(path, tp, like)}, chip)
    if suffix in _TABLE_SUFFIXES:
        return _of_table(path, chip, like)
    if suffix == ".log":
        return _of_calls(read_log(path, strict=strict), path, chip, "logged")
    raise FormatError(
        f"{path} is not a study (.toml), a report (.html), a config (.json), a table (.csv, .tsv, .txt, .xlsx, .jsonl) "
        "or a .log."
    )


def is_config(path: Path) -> bool:
    return path.suffix.lower() == ".json" or path.is_dir()


def _model_reader(like: Problem | None) -> tuple[ModelReader, Problem | None]:
    """That of `like`'s kind, with `like`; or else the first there is, with None."""
    readers = {each.problem.kind: each.model for each in registry.registrations() if each.model}
    if like and like.kind in readers:
        return readers[like.kind], like
    return next(iter(readers.values())), None


def _of_table(path: Path, chip: Chip, like: Problem | None) -> Study:
    """Layers, or the lengths of prompts."""
    if any(find_header(sheet, LAYER_SHEET.marks) for sheet in sheets_of(path)):
        return Study(dataclasses.replace(read_layers(path), name=path.name), chip)
    reader, like = _model_reader(like)
    if like:
        return Study({path.name: reader.of_lengths(read_lengths(path), like)}, chip)
    try:
        read_lengths(path)
    except FormatError:
        return Study(read_layers(path), chip)  # which says what a table of layers lacks
    raise FormatError(
        f"{path} has lengths, but no channels. In the explorer, choose a causal conv1d before you open it."
    )


def _of_calls(calls: list[Call], path: Path, chip: Chip, tiling_name: str) -> Study:
    """A problem for each distinct pair of a layer and a tiling, named by its first line."""
    alike = defaultdict(list)
    for call in calls:
        if not call.missing:
            alike[call.problem, call.tiling].append(call)
    if not alike:
        raise FormatError(f"{path} lacks {', '.join(calls[0].missing)}. Give those to ascend_lab.read_log.")
    chips = {call.chip or chip.replace(**call.platform) for same in alike.values() for call in same}
    if len(chips) > 1:
        described = sorted(f"a {each.name} with {each.cube_cores} cube cores" for each in chips)
        raise FormatError(f"{path} has calls on {' and on '.join(described)}. Split it.")
    if partial := [call for call in calls if call.missing]:
        lacks = f"{partial[0].place} lacks {', '.join(partial[0].missing)}"
        warn(f"Left out {counted(len(partial), 'call')}: {lacks}.", stacklevel=3)
    named = {same[0].place.rpartition(", ")[2]: same for same in alike.values()}
    problems = {name: (same[0].problem, len(same)) for name, same in named.items()}
    return Study(problems, chips.pop(), {name: {tiling_name: same[0].tiling} for name, same in named.items()})
