"""What a command line names: the problems, the chip and the tilings."""

import contextlib
import re
import runpy
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ascend_lab._util.arguments import one_of
from ascend_lab._util.files import as_path
from ascend_lab._util.progress import with_progress
from ascend_lab.analysis.tilings import kernel_for, plan, vendor_tiling
from ascend_lab.analysis.tuning.tune import tune
from ascend_lab.errors import ArgumentError, ProblemError
from ascend_lab.formats.opening import is_config, read_study
from ascend_lab.formats.study.study import BASELINE, Study
from ascend_lab.hardware import Chip
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.workloads import presets

_FLAGS = {"true": True, "false": False}


class CommandInput:
    OPTIONS = ("what", "chip", "model", "tp", "only", "named", "pins", "kernels")

    def __init__(
        self,
        what: str,
        chip: str | None,
        model: str | None,
        tp: int | None,
        only: str | None,
        kernels: str | None,
        named: str | None = None,
        pins: Sequence[str] | None = None,
    ) -> None:
        study = _study(what, Chip.load(chip or "910B2"), model, tp, kernels)
        if only is not None:
            name = one_of("problem", only, study.problems.names)
            at = study.problems.names.index(name)
            study = study.replace(problems=study.problems[at : at + 1], tilings={name: study.tilings.get(name, {})})
        self.study, self._named = study.replace(chip=chip or study.chip), named
        self._tunes_afresh = named == "tuned" and self.study.chip != study.chip
        self.pins = {name: scalar(text) for name, text in assignments(pins or ()).items()}
        for name in self.pins:
            one_of("tiling field", name, kernel_for(study.problems[0], self.study.chip).tiling_type.fields())

    @property
    def has_tilings(self) -> bool:
        return bool(self.study.tilings or self.pins or self._named not in (None, "tuned"))

    def require_no_failures(self) -> None:
        if not self._named and (failed := list(filter(self.study.has_failed, self.study.problems.names))):
            raise ArgumentError(f"A rule gave {failed[0]} no tiling. Name one with --tiling, or choose a --problem.")

    def problems(self, activity: str) -> Iterator[tuple[str, Problem]]:
        workload = self.study.problems
        for name, problem in with_progress(zip(workload.names, workload, strict=True), len(workload), activity):
            try:
                kernel_for(problem, self.study.chip)
            except ProblemError as refusal:
                raise ProblemError(f"{name}: {refusal}", refusal.code) from None
            yield name, problem

    def tilings(self, or_else: str = "vendor") -> dict[str, Tiling]:
        """Each problem's: the one that was named, or the study's last, or else the vendor's or the tuner's."""
        tilings, chip = {}, self.study.chip
        for name, problem in self.problems("Planning"):
            stored, start = self.study.tilings.get(name, {}), self.study.candidate(name)
            choice = one_of(
                f"tiling of {name}:", self._named or ("vendor" if self.pins else or_else), [*stored, "vendor", "tuned"]
            )
            if self._named in stored and not self._tunes_afresh:
                start = stored[choice]
            elif self._named or start is None:
                start = tune(problem, chip, **self.pins).tiling if choice == "tuned" else vendor_tiling(problem, chip)
            tilings[name] = plan(problem, chip, start, **self.pins) if self.pins else start
        return tilings

    def with_choice(self) -> Study:
        """The study, with what the options chose as each problem's candidate."""
        if not (self._named or self.pins):
            return self.study
        return self.with_tilings("chosen" if self.pins or self._named == BASELINE else str(self._named), self.tilings())

    def with_tilings(self, label: str, tilings: dict[str, Tiling]) -> Study:
        kept = {name: {k: v for k, v in each.items() if k != label} for name, each in self.study.tilings.items()}
        return self.study.replace(tilings={name: kept.get(name, {}) | {label: new} for name, new in tilings.items()})


def _study(what: str, chip: Chip, model: str | None, tp: int | None, kernels: str | None) -> Study:
    if what in presets.names():
        return Study({what: presets.get(what, model, tp)}, chip)
    path = as_path(what)
    if model is not None or (tp is not None and not is_config(path)):
        raise ArgumentError(f"--model and --tp apply to a serving batch's preset, and --tp to a config; not to {what}.")
    if what in presets.network_names() or not (path.suffix or path.exists()):
        return Study(presets.network(one_of("preset", what, [*presets.names(), *presets.network_names()])), chip)
    return read_study(path, chip, tp=1 if tp is None else tp, kernels=_definitions(Path(kernels)) if kernels else ())


def _definitions(path: Path) -> dict[str, Any]:
    sys.path.insert(0, str(path.resolve().parent))  # as `python FILE.py` does
    try:
        return runpy.run_path(str(path))
    except Exception as error:  # the user's own script
        raise ArgumentError(f"{path} failed: {type(error).__name__}: {error}") from None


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
