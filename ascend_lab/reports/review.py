"""`report`: a design review of one problem, a workload, a comparison or a study."""

import datetime
import html
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from ascend_lab._util.arguments import flag
from ascend_lab._util.files import FilePath, as_path
from ascend_lab._util.progress import with_progress
from ascend_lab._util.writing import make_folder, require_new, saving, write_text, writing_together
from ascend_lab.analysis.sides import Side, baseline_side
from ascend_lab.analysis.tilings import kernel_for
from ascend_lab.analysis.tuning.compare import require_made_on
from ascend_lab.analysis.tuning.tune import Tuning, tune
from ascend_lab.analysis.workload import Workload
from ascend_lab.errors import ArgumentError, ProblemError, TilingError
from ascend_lab.formats.sheets.tables import csv_text
from ascend_lab.formats.study.problem_tables import baseline_problem
from ascend_lab.formats.study.study import BASELINE, FELL_BACK, HOST_RULE, Study
from ascend_lab.hardware import Chip
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.reports import html_page, markdown, outline
from ascend_lab.reports.case import is_quick_to_search
from ascend_lab.reports.document import Points, Table
from ascend_lab.reports.reopening import Reopening
from ascend_lab.reports.verdict import WHY

SUFFIXES = (".htm", ".html", ".md")


def report(
    subject: Any,
    chip: Chip | str | None = None,
    tilings: Mapping[str, Any] | Tiling | Tuning | None = None,
    *,
    measurements: Iterable[Any] | pd.DataFrame | None = None,
    title: str | None = None,
    notes: str | None = None,
    thorough: bool = False,
) -> "Report":
    """`subject` is a problem, a workload, what `compare` gave, or a `Study`. `tilings` are named, as in a study.

    The last one is the candidate, and a problem without any is tuned. The baseline is the vendor's tiling, or the one
    named "baseline". `thorough` verifies and simulates launches that would take minutes instead of seconds.
    A variant, such as `conv.using("blocked")`, is set against the vendor's kernel, and its tilings are shown as steps.
    `measurements` takes the same timings as `calibrate`. In the verdict they outrank the predicted times.
    """
    if isinstance(tilings, Tiling | Tuning):
        tilings = {"candidate": tilings}
    if isinstance(subject, Study):
        study = subject
    elif chip is None:
        raise ArgumentError("A report needs the chip, unless it is of a study.")
    elif isinstance(subject, pd.DataFrame) and "candidate_tiling" in subject:
        study = _of_comparison(subject, Chip.load(chip))
    else:
        study = Study(subject, chip)
    given = {"chip": chip, "tilings": tilings, "measurements": measurements, "title": title, "notes": notes}
    study = study.replace(**{name: value for name, value in given.items() if value is not None})
    return Report(with_candidates(study.with_network_in_title(), thorough := flag("thorough", thorough)), thorough)


def with_candidates(study: Study, thorough: bool) -> Study:
    """Tunes the problems that have no candidate.

    One that cannot be tuned keeps its kernel's own tiling. So does a variant that is slow to tune, as it has a gain to
    show without that.
    """
    tilings, lacking = dict(study.tilings), [name for name in study.problems.names if study.candidate(name) is None]
    for name in with_progress(lacking, len(lacking), "Tuning"):
        try:
            kernel = kernel_for(study.problems[name], study.chip)
            if kernel.problem.is_variant and not is_quick_to_search(
                Side(kernel, kernel.planner.vendor_tiling()), thorough
            ):
                continue
            tilings[name] = tilings.get(name, {}) | {"tuned": tune(study.problems[name], study.chip).tiling}
        except (ProblemError, TilingError):
            continue
    return study.replace(tilings=tilings)


def _of_comparison(table: pd.DataFrame, chip: Chip) -> Study:
    require_made_on(table, chip)
    table, tilings, failures = table.sort_index(), {}, []
    workload = Workload.of(table).named_apart()
    for name, problem, row in zip(workload.names, workload, table.to_dict("records"), strict=True):
        baseline, candidate = (
            row[side] if isinstance(row[side], Tiling) else None for side in ("baseline_tiling", "candidate_tiling")
        )
        theirs = row.get("baseline_problem")
        if baseline and theirs and theirs != baseline_problem(problem, chip, baseline):
            raise ArgumentError(
                f"A report sets a kernel against the vendor's, but the baseline of {name} is {theirs.kernel_name}. "
                "Compare without baseline=."
            )
        try:
            kernel = kernel_for(problem, chip)
            usual = baseline_side(kernel).tiling
        except ProblemError:  # the report leaves it out, and gives the reason
            continue
        own = kernel.planner.vendor_tiling()
        label = HOST_RULE if problem.is_variant and candidate == own else "candidate"
        tilings[name] = {BASELINE: baseline} if baseline not in (None, usual) else {}
        tilings[name] |= {label: candidate} if candidate and baseline else {FELL_BACK: own}
        if candidate is None or baseline is None:
            failures.append(f"{name}: {row['message']}")
    return Study(workload, chip, tilings, notes="\n".join(failures))


class Report:
    """`study` is what it was made from, `verdict` its verdict in three lines, and `tables` its tables by title."""

    def __init__(self, study: Study, thorough: bool) -> None:
        self.study, self._reopening = study, Reopening(study, thorough)
        self._parts = list(outline.parts_of(study, thorough))
        self.title = study.title or study.usual_title
        about = f"{study.problems[0].describe()}. " if len(study.problems) == 1 else ""
        self._byline = "" if about[:-2] in self.title else about
        self._byline += f"Ascend {study.chip.name}. Made with ascend_lab on {datetime.date.today()}."

    @property
    def verdict(self) -> list[str]:
        assert isinstance(self._parts[0], Points)
        points = dict(self._parts[0].points)
        points["Result"] = f"{points['Result']} {points.pop(WHY, '')}".strip()
        return [f"{label}: {text}" for label, text in points.items()]

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        tables = [part for part in self._parts if isinstance(part, Table)]
        return {f"{number}. {table.title}": table.frame for number, table in enumerate(tables, 1)}

    def to_html(self) -> str:
        return self._page(None)

    def _page(self, path: Path | None) -> str:
        parts = [*self._parts, *self._reopening.parts(path)]
        return html_page.page(self.title, self._byline, parts, self._reopening.study_text)

    def save(self, path: FilePath, overwrite: bool = False) -> Path:
        """As .html, one file that `Study.load` and the explorer can open again; or as .md, with a folder of images.

        Without `overwrite`, it replaces only the unchanged file that its study came from or that this process saved.
        """
        if (path := as_path(path)).suffix.lower() not in SUFFIXES:
            raise ArgumentError(f"A report's name must end in .html or .md, unlike {path.name!r}.")
        with saving(path, "report", overwrite, self.study.origin):
            if path.suffix.lower() == ".md":
                markdown.save(path, self.title, self._byline, self._parts, self._reopening)
            else:
                write_text(path, self._page(path))
        return path

    def save_tables(self, folder: FilePath, overwrite: bool = False) -> list[Path]:
        """One CSV file for each table."""
        make_folder(folder := as_path(folder))
        paths = {
            folder / f"{re.sub(r'[^0-9a-z]+', '_', title.lower())}.csv": table for title, table in self.tables.items()
        }
        require_new(paths, overwrite)
        with writing_together() as write:
            for path, table in paths.items():
                write(path, csv_text(table).encode())
        return list(paths)

    def __repr__(self) -> str:
        return "\n".join([self.title, *self.verdict])

    def _repr_html_(self) -> str:
        look = "width:100%;height:640px;border:1px solid #8888;background:white"
        return f'<iframe style="{look}" sandbox="allow-downloads" srcdoc="{html.escape(self.to_html())}"></iframe>'
