"""What a command line names: the problems, the chip and the tilings."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

from ascend_lab._util.arguments import one_of
from ascend_lab._util.files import as_path
from ascend_lab._util.progress import with_progress
from ascend_lab._util.warning import warn
from ascend_lab.analysis.tilings import kernel_for, plan, vendor_tiling
from ascend_lab.analysis.tuning.tune import tune
from ascend_lab.analysis.workload import Workload
from ascend_lab.cli import own_kernels
from ascend_lab.errors import ArgumentError, ProblemError
from ascend_lab.formats.opening import is_config, read_study
from ascend_lab.formats.study.problem_tables import baseline_problem, is_tiling_of
from ascend_lab.formats.study.study import BASELINE, HOST_RULE, Study, Tilings
from ascend_lab.hardware import Chip
from ascend_lab.kernels import registry
from ascend_lab.kernels.base.problem import KernelChoice, Problem
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.workloads import presets
from ascend_lab.workloads.serving import traffic

TRAFFIC, UNSUPPORTED = "traffic", "unsupported_problem"
_TRAFFIC_SETTINGS = (
    "mode",
    "steps",
    "prompts",
    "budget",
    "max_seqs",
    "speculative",
    "seed",
    "dim",
    "width",
    "bias",
    "dtype",
)
_FLAGS = {"true": True, "false": False}


class CommandInput:
    """`unsupported` has the reason for each problem that its kernel does not support. No other is stopped by it."""

    OPTIONS = ("what", "chip", "model", "tp", "only", "named", "pins", "using", "kernels")

    def __init__(
        self,
        what: str,
        chip: str | None,
        model: str | None,
        tp: int | None,
        only: str | None,
        using: str | None,
        kernels: Sequence[str] | None,
        named: str | None = None,
        pins: Sequence[str] | None = None,
    ) -> None:
        self.definitions = own_kernels.definitions(kernels or ())
        study = _study(what, Chip.load(chip or "910B2"), model, tp, self.definitions)
        if only is not None:
            name = one_of("problem", only, study.problems.names)
            at = study.problems.names.index(name)
            study = study.replace(problems=study.problems[at : at + 1], tilings={name: study.tilings.get(name, {})})
        self.study, self._named = study.replace(chip=chip or study.chip), named
        self._tunes_afresh = named == "tuned" and self.study.chip != study.chip
        if using is not None:
            self.study = _on_kernel(self.study, own_kernels.chosen(using, study.problems, self.definitions))
        self.unsupported: dict[str, str] = {}
        self.pins = {name: scalar(text) for name, text in assignments(pins or ()).items()}
        for name in self.pins:
            one_of("tiling field", name, registry.tiling_type(self.study.problems[0], self.study.chip).fields())

    @property
    def has_tilings(self) -> bool:
        return bool(self.study.tilings or self.pins or self._named not in (None, "tuned"))

    @property
    def has_variants(self) -> bool:
        return any(problem.is_variant for problem in self.study.problems)

    def has_choice(self, name: str) -> bool:
        """Whether the options or the study give this problem a candidate."""
        return bool(self._named or self.pins or self.study.candidate(name))

    def require_no_failures(self) -> None:
        if not self._named and (failed := list(filter(self.study.has_failed, self.study.problems.names))):
            raise ArgumentError(f"A rule gave {failed[0]} no tiling. Name one with --tiling, or choose a --problem.")

    def problems(self, activity: str) -> Iterator[tuple[str, Problem]]:
        """Those that their kernels support. There is at least one."""
        workload = self.study.problems
        for name, problem in with_progress(zip(workload.names, workload, strict=True), len(workload), activity):
            try:
                kernel_for(problem, self.study.chip)
            except ProblemError as refusal:
                self.unsupported[name] = str(refusal)
                if refusal.code != UNSUPPORTED or len(self.unsupported) == len(workload):
                    raise ProblemError(f"{name}: {refusal}", refusal.code) from None
            else:
                yield name, problem

    def tilings(self, or_else: str = "vendor") -> dict[str, Tiling]:
        return {name: self.tiling(name, or_else) for name, _ in self.problems("Planning")}

    def tiling(self, name: str, or_else: str = "vendor") -> Tiling:
        """The one that was named, or the study's last, or else the host rule's or the tuner's."""
        problem, chip = self.study.problems[name], self.study.chip
        stored, start = self.study.tilings.get(name, {}), self.study.candidate(name)
        choice = self._choice(name, or_else)
        if self._named in stored and not self._tunes_afresh:
            start = stored[choice]
        elif self._named or start is None:
            start = tune(problem, chip, **self.pins).tiling if choice == "tuned" else vendor_tiling(problem, chip)
        return plan(problem, chip, start, **self.pins) if self.pins else start

    def _choice(self, name: str, or_else: str) -> str:
        stored = self.study.tilings.get(name, {})
        known = dict.fromkeys([*stored, "vendor", "host", "tuned"])
        choice = one_of(f"tiling of {name}:", self._named or ("vendor" if self.pins else or_else), known)
        if choice == BASELINE and not is_tiling_of(self.study.problems[name], self.study.chip, stored[choice]):
            raise ArgumentError(f"The baseline of {name} is for the vendor's kernel. Add --using default.")
        return choice

    def require_named_tiling(self) -> None:
        """For a command that would otherwise make a row of each failure."""
        for name, _ in self.problems("Planning"):
            self._choice(name, "vendor")

    @property
    def choice_words(self) -> str:
        """Where the candidate's tiling comes from, if the tuner is the last resort."""
        if self.pins:
            return "--set"
        if self._named is None:
            return "the study" if any(map(self.study.candidate, self.study.problems.names)) else "the tuner"
        if self._is_stored(self._named) and not self._tunes_afresh:
            return "the study"
        return "the tuner" if self._named == "tuned" else "its host rule"

    def _is_stored(self, tiling_name: str) -> bool:
        return any(tiling_name in each for each in self.study.tilings.values())

    def with_choice(self) -> Study:
        """The study, with what the options chose as each problem's candidate."""
        if not (self._named or self.pins):
            return self.study
        label = "chosen" if self.pins or self._named == BASELINE else str(self._named)
        if self.has_variants and label in ("vendor", "host") and not self._is_stored(label):
            label = HOST_RULE
        return self.with_tilings(label, self.tilings())

    def with_tilings(self, label: str, tilings: dict[str, Tiling]) -> Study:
        kept = {name: {k: v for k, v in each.items() if k != label} for name, each in self.study.tilings.items()}
        new = {name: kept.get(name, {}) | {label: tiling} for name, tiling in tilings.items()}
        return self.study.replace(tilings=self.study.tilings | new).with_network_in_title()


def _study(what: str, chip: Chip, model: str | None, tp: int | None, definitions: dict[str, Any]) -> Study:
    if what in presets.names():
        return Study({what: presets.get(what, model, tp)}, chip)
    if what == TRAFFIC or (what.startswith(f"{TRAFFIC}:") and "=" in what):
        return Study(_traffic(what.partition(":")[2], model, tp), chip)
    path = as_path(what)
    if model is not None or (tp is not None and not is_config(path)):
        raise ArgumentError(
            f"--model and --tp apply to a serving batch's preset and to traffic, and --tp to a config; not to {what}."
        )
    if what in presets.network_names() or not (path.suffix or path.exists()):
        known = [*presets.names(), *presets.network_names(), TRAFFIC]
        return Study(presets.network(one_of("preset", what, known)), chip)
    return read_study(path, chip, tp=1 if tp is None else tp, kernels=definitions)


def _traffic(settings: str, model: str | None, tp: int | None) -> Workload:
    given = assignments(settings.split(",") if settings else ())
    keywords = {one_of("setting of traffic:", name, _TRAFFIC_SETTINGS): scalar(text) for name, text in given.items()}
    return traffic(model, tp, **keywords)


def _on_kernel(study: Study, kernel: KernelChoice) -> Study:
    """A tiling stays if the new kernel takes it, or if it is a baseline for the vendor's kernel."""
    problems, left_out = study.problems.using(kernel), dict[str, None]()

    def kept(chip: Chip, tilings: Tilings) -> Tilings:
        new: Tilings = {name: {} for name in tilings}
        for name, named in tilings.items():
            for key, tiling in named.items():
                problem = baseline_problem(problems[name], chip, tiling) if key == BASELINE else problems[name]
                if is_tiling_of(problem, chip, tiling):
                    new[name][key] = tiling
                else:
                    left_out[repr(key)] = None
        return new

    others = {chip: kept(chip, tilings) for chip, tilings in study.other_chips.items()}
    study = study.replace(problems=problems, tilings=kept(study.chip, study.tilings), other_chips=others)
    if left_out:
        warn(f"These tilings are for another kernel, and are left out: {', '.join(left_out)}.", stacklevel=1)
    return study


def assignments(texts: Sequence[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for text in texts:
        name, _, value = map(str.strip, text.partition("="))
        if not (name and value) or name in values:
            raise ArgumentError(f"{text!r} must be FIELD=VALUE, as in base_dim=3072, and name each field once.")
        values[name] = value
    return values


def scalar(text: str) -> Any:
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return _FLAGS.get(text.lower(), text)


def axis(text: str) -> Sequence[Any]:
    if re.search(r"\d,0\d", text):
        raise ArgumentError(f"{text!r} has a thousands mark. A comma separates values, so write 1024, not 1,024.")
    if ":" not in text:
        return [scalar(each) for each in re.split(r",(?![^([]*[)\]])", text)]  # not inside brackets
    try:
        first, last, step = [*map(int, text.split(":")), 1][:3]
        return range(first, last + (1 if step > 0 else -1), step)
    except ValueError:
        raise ArgumentError(f"{text!r} must be FIRST:LAST or FIRST:LAST:STEP, in whole numbers.") from None
