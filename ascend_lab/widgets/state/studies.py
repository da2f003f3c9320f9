"""From a study to the workspace and back."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ascend_lab.analysis.calibration.measurement import Measurement
from ascend_lab.analysis.workload import Workload, free_name
from ascend_lab.formats.study.bookmark import Bookmark
from ascend_lab.formats.study.problem_tables import baseline_problem
from ascend_lab.formats.study.study import BASELINE, Study, Tilings
from ascend_lab.hardware import Chip
from ascend_lab.kernels.base.problem import DEFAULT_KERNEL, KernelChoice
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.widgets.state.session import Session
from ascend_lab.widgets.state.sliders import Sliders
from ascend_lab.widgets.state.workspace import Entry, Place, Remarks, Work, Workspace, merged

# A study's problem has one kernel, so an entry's work on each other kernel is a problem with a name like this.
_ON_OTHER_KERNEL = re.compile(r"(.+), on the kernel .+", re.DOTALL)


def with_study(workspace: Workspace, study: Study, name: str, keep_names: bool) -> tuple[Workspace, list[str]]:
    """The workspace on the study's chip, and the keys of the study's problems, the bookmarked one first.

    Several problems without a bookmark are a network, which gets this `name`.
    """
    workload = study.problems
    bookmark = study.bookmark or Bookmark(workload.names[0], {name: workload.names} if len(workload) > 1 else {})
    network_of = {layer: network for network, layers in bookmark.networks.items() for layer in layers}
    remarks = Remarks(study.title, study.notes, study.measurements, study.chip.name)
    on_chips, entries = {study.chip: study.tilings, **study.other_chips}, dict[str, Entry]()
    for stored, problem, calls in zip(workload.names, workload, workload.calls, strict=True):
        network = network_of.get(stored, "")
        short = stored.removeprefix(f"{network}: ")
        entry_name = short if network and network_of.get(short) != network else stored
        entry = Entry(entry_name, problem, calls, network, remarks=remarks)
        for chip, tilings in on_chips.items():
            entry = _with_tilings(entry, chip, tilings.get(stored, {}), bookmark.unpinned)
        owner = found[1] if (found := _ON_OTHER_KERNEL.fullmatch(stored)) and stored != bookmark.problem else ""
        if not network and owner in entries and entries[owner].plain_problem == entry.plain_problem:
            entries[owner] = replace(entries[owner], work={**entries[owner].work, **merged(entry, entries[owner]).work})
        else:
            entries[stored] = entry
    if keep_names:
        workspace = workspace.with_room_for(list(entries.values()))
    workspace, keys = workspace.joined(list(entries.values()))
    keys.insert(0, keys.pop(list(entries).index(bookmark.problem)))
    # A config, a table of lengths or a plain list of problems says nothing about the kernel, so the chosen one stays.
    if study.bookmark or study.tilings or any(problem.is_variant for problem in workload):
        kinds = {problem.kind for problem in workload}
        workspace = replace(
            workspace, kernels={kind: each for kind, each in workspace.kernels.items() if kind not in kinds}
        )
    return replace(workspace, chip=study.chip, remarks=tuple(dict.fromkeys([*workspace.remarks, remarks]))), keys


def study_of(workspace: Workspace, session: Session, bookmark: Bookmark) -> Study:
    """All the user's work. `session` is that of the page, whose tiling is stored even if it is the vendor's."""
    shown = workspace.entry.with_work(session.place, session.work._replace(sliders=session.sliders))
    entries = workspace.updated([shown]).worked_on()
    names, unpinned = _names(entries), _unpinned_name(entries)
    on_chips: dict[Chip, Tilings] = {workspace.chip: {}}
    problems, taken = {}, set(names.values())
    for entry in entries:
        for kernel, on_kernel in _tilings_by_kernel(entry, unpinned).items():
            name, problem = names[entry.key], entry.problem.using(kernel)
            if kernel != entry.kernel:
                taken.add(name := free_name(f"{name}, on the kernel {problem.kernel_name}", taken))
            problems[name] = problem, entry.calls
            for chip, tilings in on_kernel.items():
                on_chips.setdefault(chip, {})[name] = tilings
    newest_first = [*filter(None, [shown.remarks]), *reversed(workspace.remarks)]
    title = next((each.title for each in newest_first if each.title), "")
    return Study(
        problems,
        workspace.chip,
        on_chips.pop(workspace.chip),
        _measurements(workspace.remarks, workspace.chip),
        title,
        _notes(newest_first, title),
        other_chips=on_chips,
        bookmark=bookmark._replace(problem=names[shown.key], networks=_networks(entries, names), unpinned=unpinned),
    )


def study_to_report(
    workspace: Workspace, entries: Sequence[Entry], sessions: Mapping[str, Session], settings: Bookmark
) -> Study:
    """Only these problems, and only on the chip of the page. Each candidate is what the page shows."""
    names, tilings = _names(entries), {}
    for key, session in sessions.items():
        stem = "tuned" if session.is_tuned else "chosen"
        stem = session.kernel.planner.baseline_name if session.tiling == session.subject.vendor_tiling else stem
        work = session.work._replace(sliders=session.sliders)
        baseline = {BASELINE: session.baseline_pin} if session.baseline_pin else {}
        tilings[names[key]] = baseline | _tilings(work, free_name(stem, work.pins, "{} {}"))
    remarks, problems = entries[0].remarks or Remarks("", "", (), ""), {entry.plain_problem for entry in entries}
    # A study's own measurements include those of problems that it does not list, such as a calibration's.
    listed = {entry.plain_problem for entry in workspace.entries.values()}
    problems |= {each.problem.using(DEFAULT_KERNEL) for each in remarks.measurements} - listed
    measurements = _measurements(workspace.remarks, workspace.chip)
    is_network = len(entries) > 1
    bookmark = settings._replace(problem=names[workspace.key], networks=_networks(entries, names))
    return Study(
        _workload(entries, names),
        workspace.chip,
        tilings,
        [each for each in measurements if each.problem.using(DEFAULT_KERNEL) in problems],
        remarks.title or (f"Tiling review: {entries[0].network}" if is_network else ""),
        remarks.notes,
        bookmark=bookmark if is_network else None,
    )


def _with_tilings(entry: Entry, chip: Chip, tilings: Mapping[str, Tiling], unpinned: str) -> Entry:
    """Each goes to the kernel that runs it, which for a variant's baseline can be the default one."""
    if (baseline := tilings.get(BASELINE)) and baseline_problem(entry.problem, chip, baseline) != entry.problem:
        entry = entry.with_work(Place(chip, DEFAULT_KERNEL), Work(pins={BASELINE: baseline}))
        tilings = {name: tiling for name, tiling in tilings.items() if name != BASELINE}
    return entry.with_work(Place(chip, entry.kernel), _work(tilings, unpinned))


def _tilings_by_kernel(entry: Entry, unpinned: str) -> dict[KernelChoice, dict[Chip, dict[str, Tiling]]]:
    """The inverse of `_with_tilings`. The entry's own kernel comes first, even if it has no tilings."""
    tilings = {place: _tilings(work, unpinned) for place, work in entry.work.items()}
    for chip, kernel in entry.work:
        usual = entry.work_at(on_default := Place(chip, DEFAULT_KERNEL))
        if kernel != DEFAULT_KERNEL and BASELINE in usual.pins and BASELINE not in tilings[Place(chip, kernel)]:
            baseline = {BASELINE: usual.pins[BASELINE]}
            tilings[Place(chip, kernel)] = baseline | tilings[Place(chip, kernel)]
            if usual == Work(pins=baseline) and entry.problem.is_variant:  # the variant now holds all of it
                tilings.pop(on_default, None)
    by_kernel: dict[KernelChoice, dict[Chip, dict[str, Tiling]]] = {entry.kernel: {}}
    for (chip, kernel), named in tilings.items():
        by_kernel.setdefault(kernel, {})[chip] = named
    return by_kernel


def _work(tilings: Mapping[str, Tiling], unpinned: str) -> Work:
    candidates = [tiling for name, tiling in tilings.items() if name != BASELINE]
    pins = {name: tiling for name, tiling in tilings.items() if not unpinned or name != unpinned}
    return Work(Sliders.at(candidates[-1]) if candidates else None, pins)


def _tilings(work: Work, unpinned: str) -> dict[str, Tiling]:
    """The tiling on the sliders goes last, which makes it the candidate. If it is pinned, it keeps that name."""
    if work.sliders is None:
        return dict(work.pins)
    same = [name for name, tiling in work.pins.items() if tiling == work.sliders.tiling and name != BASELINE]
    last = same[-1] if same else unpinned
    return {name: tiling for name, tiling in work.pins.items() if name != last} | {last: work.sliders.tiling}


def _unpinned_name(entries: Iterable[Entry]) -> str:
    pinned = {name for entry in entries for work in entry.work.values() for name in work.pins}
    return free_name("chosen", pinned, "{} {}")


def _names(entries: Sequence[Entry]) -> dict[str, str]:
    """By key. A layer's name starts with its network's only if it is not unique without."""
    counts = Counter(entry.name for entry in entries)
    return {entry.key: entry.name if counts[entry.name] == 1 else entry.key for entry in entries}


def _workload(entries: Sequence[Entry], names: Mapping[str, str]) -> Workload:
    return Workload(
        tuple(entry.problem for entry in entries), tuple(names.values()), tuple(entry.calls for entry in entries)
    )


def _networks(entries: Iterable[Entry], names: Mapping[str, str]) -> dict[str, list[str]]:
    networks: dict[str, list[str]] = {}
    for entry in entries:
        if entry.network:
            networks.setdefault(entry.network, []).append(names[entry.key])
    return networks


def _measurements(remarks: Iterable[Remarks], chip: Chip) -> list[Measurement]:
    """Each stays that of its chip. A study that was opened twice gives its measurements once."""
    joint: list[Measurement] = []
    seen = Counter[Measurement]()
    for study in remarks:
        before = seen.copy()
        for each in study.measurements:
            on_its_chip = each.replace(chip=each.chip or study.chip_name)
            if before[on_its_chip]:
                before[on_its_chip] -= 1
            else:
                seen[on_its_chip] += 1
                joint.append(each if study.chip_name == chip.name else on_its_chip)
    return joint


def _notes(remarks: Iterable[Remarks], title: str) -> str:
    """Of all the opened studies, with the titles that `title` displaces."""
    paragraphs: list[str] = []
    for study in remarks:
        for text in (study.title if study.title != title else "", study.notes):
            if text and not any(f"\n\n{text}\n\n" in f"\n\n{paragraph}\n\n" for paragraph in paragraphs):
                paragraphs.append(text)
    return "\n\n".join(paragraphs)
