"""`export`: tilings in each form that a kernel accepts, for one problem or many."""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from ascend_lab._util.arguments import flag, one_of
from ascend_lab._util.files import FilePath, as_path
from ascend_lab._util.progress import with_progress
from ascend_lab._util.warning import warn
from ascend_lab._util.writing import make_folder, require_new, writing_together
from ascend_lab.analysis.gains import SLOWER_BELOW, rated_speedup, trust_in_change
from ascend_lab.analysis.sides import Side, baseline_side
from ascend_lab.analysis.tilings import kernel_for, resolve
from ascend_lab.analysis.tuning.compare import require_made_on
from ascend_lab.analysis.tuning.tune import tiling_of, tune
from ascend_lab.analysis.workload import Workload, free_name
from ascend_lab.errors import ArgumentError, AscendLabError, ProblemError, TilingError
from ascend_lab.formats.cann import knowledge_base
from ascend_lab.formats.cann.tiling_bytes import built_fields, require_legal
from ascend_lab.formats.export import listings, profiler_case
from ascend_lab.formats.export.listings import ExportItem
from ascend_lab.hardware import Chip
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.base.tiling import Tiling

ENDINGS = {  # of a file's name; the first that fits gives the format
    "knowledge_base": ("_runtime_kb.json",),
    "cpp": (".h", ".hpp", ".cpp", ".inc"),
    "json": (".json",),
    "csv": (".csv",),
    "bytes": (".bin",),
}
_OPTIONS = {
    "bytes": ("struct",),
    "msprof": ("inputs", "kernel_path", "kernel_name", "magic", "simulator"),
    "knowledge_base": ("turn_off_hf32", "small_gains"),
    "cpp": ("struct",),
    "json": (),
    "csv": (),
}
_UNTRIED = "This route follows the vendor's source, and was not tried on a device."


@dataclass(frozen=True, repr=False)
class Export:
    """The files that were written, what to do with them, and the problems that were left out, with the reasons.

    `slower` has the predicted speed-up of each tiling that is slower than the vendor's, on the vendor's kernel.
    """

    paths: list[Path]
    instructions: str
    skipped: dict[str, str] = field(default_factory=dict)
    slower: dict[str, float] = field(default_factory=dict)

    def __repr__(self) -> str:
        slower = [
            f"{name}: predicted SLOWER, at {min(gain, 0.999):.{2 if gain < 0.99 else 3}f}× the vendor's speed."
            for name, gain in self.slower.items()
        ]
        more = f" and {len(self.paths) - 1} more" if len(self.paths) > 1 else ""
        wrote = f"Wrote {self.paths[-1]}{more}." if self.paths else "Wrote nothing."
        return "\n".join(filter(None, [wrote, *slower, *left_out_lines(self.skipped), self.instructions]))


def left_out_lines(reasons: Mapping[str, str]) -> list[str]:
    """Problems that have the same reason share a line."""
    names: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        names.setdefault(reason, []).append(name)
    return [
        f"Left out {', '.join(each)}: {reason}"
        if len(each) <= 3
        else f"Left out {len(each)} problems: {reason} They are {', '.join(each)}."
        for reason, each in names.items()
    ]


def export(
    problems: Any,
    chip: Chip | str,
    tiling: Any = None,
    *,
    to: FilePath,
    format: str | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Export:
    """Writes "bytes", "cpp", "json" or "csv" to a file, by its suffix; "msprof" or "knowledge_base" to a folder.

    `tiling` is one tiling or `Tuning`, one for each problem, or a rule such as `tune`. Without it, a result of
    `compare` gives its candidates; or else a knowledge base gets tuned tilings and the other formats the vendor's.
    Nothing is written if any tiling is illegal, and nothing is replaced without `overwrite`. A float32 layer gets a
    knowledge-base record only with `turn_off_hf32=True`.

    A knowledge base leaves out a gain that is inside the model's error, unless `small_gains=True`. That is the default
    only for tilings that you give as such: not for a `Tuning`, a rule or a comparison.
    """
    workload, chip, path = Workload.of(problems), Chip.load(chip), as_path(to)
    kind = format_of(path, format)
    if not workload:
        raise ArgumentError("There is no problem to export.")
    compared = tiling is None and isinstance(problems, pd.DataFrame) and "candidate_tiling" in problems
    candidates = _candidates(problems, chip) if compared else [None] * len(workload)
    for name in options:
        one_of(f"option of {kind}:", name, _OPTIONS[kind])
    skipped: dict[str, str] = {}
    takes_small_gains = flag("small_gains", options.pop("small_gains", _are_plain_tilings(tiling)))
    if kind == "knowledge_base" and tiling is None:
        knowledge_base.file_in(path, chip)  # a wrong name is refused before the tuning
        workload, tiling = _worth_recording(workload, chip, candidates, skipped, **options)
    items = _items(workload, chip, candidates if tiling is None else tiling)
    if kind == "knowledge_base" and not takes_small_gains:
        for item in items:  # what no record can deliver is refused, whatever its gain
            require_exportable(item, kind, **options)
        skipped |= without_sure_gain(items, "small_gains=True")
        items = [item for item in items if item.name not in skipped]
    return write_items(items, kind, path, overwrite, skipped, **options)


def _are_plain_tilings(given: Any) -> bool:
    each = given.values() if isinstance(given, Mapping) else given if isinstance(given, Sequence) else [given]
    return all(isinstance(choice, Tiling) for choice in each)


def without_sure_gain(items: Iterable[ExportItem], how_to_ask: str) -> dict[str, str]:
    """By name, why a knowledge base leaves each of these out."""
    reasons = {}
    for item in items:
        vendor = item.kernel.planner.vendor_tiling()
        if item.tiling == vendor:
            reasons[item.name] = knowledge_base.NEEDS_NO_RECORD
        elif trust_in_change(Side(item.kernel, vendor), Side(item.kernel, item.tiling), _speedup(item)).within_error:
            reasons[item.name] = (
                f"the predicted change is inside the model's error. To write it anyway, use {how_to_ask}."
            )
    return reasons


def write_items(
    items: list[ExportItem], kind: str, path: Path, overwrite: bool, skipped: Mapping[str, str], **options: Any
) -> Export:
    """`skipped` has the problems that the caller left out, with the reasons."""
    if kind == "knowledge_base":
        done = _to_knowledge_base(items, path, overwrite, **options)
    elif kind in ("bytes", "msprof"):
        done = _to_launch_files(items, kind, path, overwrite, options)
    else:
        done = _to_listing(items, kind, path, overwrite, options)
    return replace(done, skipped={**skipped, **done.skipped})


def _to_listing(items: list[ExportItem], kind: str, path: Path, overwrite: bool, options: dict[str, Any]) -> Export:
    writers: dict[str, Callable[..., str]] = {"cpp": listings.as_cpp, "json": listings.as_json, "csv": listings.as_csv}
    _write({path: writers[kind](items, **options).encode()}, overwrite)
    steps = list(dict.fromkeys(step for item in items for step in item.rebuilds))
    if kind == "cpp" and any(item.kernel.operator for item in items):
        steps += ["Call SetTiling on the struct in the host code, and launch with its constants.", _UNTRIED]
    return Export([path], " ".join(steps), slower=_slower(items))


def format_of(path: Path, format: str | None) -> str:
    guess = next((kind for kind, endings in ENDINGS.items() if path.name.lower().endswith(endings)), None)
    if format is None and guess is None:
        raise ArgumentError(f"Say which format {path.name!r} is to have: {', '.join(_OPTIONS)}.")
    return one_of("format", guess if format is None else format, _OPTIONS)


def require_exportable(item: ExportItem, format: str, turn_off_hf32: bool = False) -> None:
    """Refuses what `export` would, so that a caller can leave one problem out and export the others."""
    require_legal(item.kernel, item.tiling)
    if format == "knowledge_base":
        knowledge_base.entry_of(item.kernel, item.tiling, turn_off_hf32)
    elif format in ("bytes", "msprof"):
        built_fields(item.kernel, item.tiling, "operator")
        if format == "msprof":
            profiler_case.execution_of(item.kernel, item.tiling, None)
    elif format != "csv":
        item.fields  # noqa: B018 (some launches have no record)


def _candidates(comparison: pd.DataFrame, chip: Chip) -> list[Tiling | None]:
    require_made_on(comparison, chip)
    for row in comparison[comparison["candidate_tiling"].isna()].to_dict("records"):
        raise ArgumentError(f"{row['name']} has no candidate. Leave its row out. {row['message']}")
    return list(comparison["candidate_tiling"])


def _speedup(item: ExportItem) -> float:
    return rated_speedup(baseline_side(item.kernel), Side(item.kernel, item.tiling))


def _replaces_the_vendors(kernel: Kernel[Any, Any]) -> bool:
    return bool(kernel.operator) or (kernel.has_usual and kernel.usual.planner.is_vendors)


def _slower(items: Iterable[ExportItem]) -> dict[str, float]:
    gains = {item.name: _speedup(item) for item in items if _replaces_the_vendors(item.kernel)}
    return {name: gain for name, gain in gains.items() if gain < SLOWER_BELOW}


def _items(workload: Workload, chip: Chip, given: Any) -> list[ExportItem]:
    if isinstance(given, Mapping):
        if absent := [name for name in workload.names if name not in given]:
            raise ArgumentError(f"No tiling is given for {', '.join(absent[:5])}.")
        given = [given[name] for name in workload.names]
    each = list(given) if isinstance(given, Sequence) and not isinstance(given, str) else [given] * len(workload)
    if len(each) != len(workload):
        raise ArgumentError(f"There are {len(each)} tilings for {len(workload)} problems.")
    items: list[ExportItem] = []
    for name, problem, choice in with_progress(
        zip(workload.names, workload, each, strict=True), len(each), "Exporting"
    ):
        try:
            chosen = choice(problem, chip) if callable(choice) else choice
            number = len(items) if len(workload) > 1 else None
            items.append(ExportItem(name, *resolve(problem, chip, tiling_of(chosen)), number))
            require_legal(items[-1].kernel, items[-1].tiling)
        except AscendLabError as error:
            error.args = (f"{name}: {error}",) if len(workload) > 1 else error.args
            raise
        except Exception as error:  # the user's rule
            raise ArgumentError(f"The rule failed on {name}: {type(error).__name__}: {error}") from error
    return items


def _write(files: Mapping[Path, bytes], overwrite: bool) -> None:
    require_new(list(files), overwrite)
    with writing_together() as write:
        for path, content in files.items():
            make_folder(path.parent)
            write(path, content)


def _to_launch_files(
    items: list[ExportItem], kind: str, path: Path, overwrite: bool, options: dict[str, Any]
) -> Export:
    """Several problems go into a folder, each under its number and name."""
    stems = [f"{item.number}_{re.sub(r'[^0-9A-Za-z_.-]+', '_', item.name)[:80]}" for item in items]
    is_alone = items[0].number is None
    built = [built_fields(item.kernel, item.tiling, options.get("struct", "operator")) for item in items]
    if kind == "bytes":
        paths = [path] if is_alone else [path / f"{stem}.bin" for stem in stems]
        _write({file: layout.pack(fields) for file, (layout, fields) in zip(paths, built, strict=True)}, overwrite)
        launches = (
            f"Launch {file.name} with {fields['blockDim']} blocks, tiling key {fields['tilingKey']} and "
            f"{fields['workspaceBytes']} B of workspace."
            for file, (_, fields) in zip(paths, built, strict=True)
        )
        return Export(paths, "\n".join([*launches, _UNTRIED]), slower=_slower(items))
    folders, paths = [path] if is_alone else [path / stem for stem in stems], []
    require_new([folder / "case.json" for folder in folders], overwrite)
    new_folders = [folder for folder in folders if not folder.exists()]
    with writing_together() as write:
        for folder, item, each in zip(folders, items, built, strict=True):  # one at a time: the tensors can be large
            files = profiler_case.case_files(item.kernel, item.tiling, *each, **options)
            require_new([folder / name for name in files], overwrite)
            make_folder(folder)
            for name, content in files.items():
                write(folder / name, content)
            paths += [folder / name for name in files]
    profiler_case.keep_others_from_writing([*new_folders, *paths])
    command = "msprof op simulator" if options.get("simulator") else "msprof op"
    return Export(
        paths,
        f"In the case's folder, with the built kernel at case.json's kernel_path: "
        f"{command} --config=case.json --output=out\n"
        "It saves the outputs in ./msopt_test_result/tuned. "
        f"Then verify(problem, chip, outputs=read_output(problem, path)) checks the y that it saved. {_UNTRIED}",
        slower=_slower(items),
    )


def _to_knowledge_base(items: list[ExportItem], path: Path, overwrite: bool, turn_off_hf32: bool = False) -> Export:
    if not items:
        return Export([], "")
    chip = items[0].kernel.chip
    file = knowledge_base.file_in(path, chip)
    entries = [knowledge_base.entry_of(item.kernel, item.tiling, turn_off_hf32) for item in items]
    make_folder(file.parent)
    held = knowledge_base.merge(file, entries, overwrite)
    advice = "" if overwrite else ", which overwrite=True replaces"
    clash = f"the file has another record for it{advice}."
    skipped = {item.name: clash for item, is_held in zip(items, held, strict=True) if not is_held}
    use = knowledge_base.instructions(chip, (item.kernel.problem for item in items))
    for item in items:
        for finding in item.kernel.counts.findings(item.tiling):
            if finding.rule == "runs_as_matmul":  # so its record may never be looked up
                warn(f"{item.name}: {finding.message}", stacklevel=4)
    return Export([file] if any(held) else [], f"{use} {_UNTRIED}", skipped, _slower(itertools.compress(items, held)))


def _worth_recording(
    workload: Workload,
    chip: Chip,
    candidates: Sequence[Tiling | None],
    skipped: dict[str, str],
    turn_off_hf32: bool = False,
) -> tuple[Workload, list[Tiling]]:
    """Each layer's candidate if a record can hold it, or else the best that one can.

    A layer that no record can serve, or that every one would slow down, is left to the operator's rules.
    """
    kept: dict[str, Problem] = {}
    tilings, refusals = [], []
    layers = zip(workload.names, workload, candidates, strict=True)
    for name, problem, candidate in with_progress(layers, len(workload), "Tuning"):
        try:
            best = tune(problem, chip, "knowledge_base")
            knowledge_base.require_no_harm(problem, turn_off_hf32)
        except (ProblemError, TilingError) as refusal:
            refusals.append(skipped.setdefault(name, str(refusal)))
            continue
        if knowledge_base.catches_hf32(problem, workload):
            skipped[name] = knowledge_base.CATCHES_HF32
        elif best.speedup < SLOWER_BELOW:
            skipped[name] = "the vendor's own tiling, with its bypass, is predicted to be faster than any record."
        else:
            kept[free_name(name, kept)] = problem
            kernel = kernel_for(problem, chip)
            tilings.append(candidate if candidate and knowledge_base.can_hold(kernel, candidate) else best.tiling)
    if len(refusals) == len(workload):
        raise TilingError(refusals[0])
    return Workload.of(kept), tilings
