"""What stands beside the verdict: the fields that differ, the two loads, and where the time goes."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ascend_lab import plots
from ascend_lab.analysis.side_by_side import kernel_label
from ascend_lab.kernels.base.tiling import value_text
from ascend_lab.plots.drawing import text
from ascend_lab.reports.case import Case
from ascend_lab.reports.document import ReportPart, Table
from ascend_lab.reports.pictures import Pictures

_HEIGHT_INCHES, _MOST_FIELDS = 2.7, 6


def beside_verdict(case: Case, pictures: Pictures) -> Iterator[ReportPart]:
    names = case.short_names
    if rows := list(_changed_fields(case)):
        table = pd.DataFrame(rows, columns=["field", *_headings(names), "meaning"])
        yield Table("What changes (exact)", table if any(row[-1] for row in rows) else table.iloc[:, :-1])
    results = dict(zip(names, case.rated, strict=True))
    top_us = max(np.nan_to_num(each["core_time_us"].values).max() for each in results.values())
    for name, result in results.items():
        plot = functools.partial(plots.core_load, result, name=name, top_us=top_us or None, brief=True)
        yield pictures.of(f"Load under “{text.short(name)}” (estimated)", plot, _HEIGHT_INCHES)
    against: dict[str, Any] = {} if case.is_unchanged else {"baseline": case.rated[0], "baseline_name": names[0]}
    plot = functools.partial(plots.time_breakdown, case.rated[1], name=names[1], **against)
    yield pictures.of("Where the time goes (estimated)", plot, _HEIGHT_INCHES)


def _headings(names: Sequence[str]) -> Sequence[str]:
    """A long name would push the other columns out of view."""
    short = [text.short(name, 16) for name in names]
    return short if len({*short, "field", "meaning"}) == 4 else ["baseline", "candidate"]


def changes_in_many(cases: Sequence[Case]) -> Iterator[Table]:
    counts = Counter((row[0], row[-1]) for case in cases if not case.failed for row in _changed_fields(case))
    if rows := [
        (field, f"{count} of {len(cases)}", meaning) for (field, meaning), count in counts.most_common(_MOST_FIELDS)
    ]:
        title = "What changes most often (exact)" if len(counts) > _MOST_FIELDS else "What changes (exact)"
        yield Table(title, pd.DataFrame(rows, columns=["field", "in problems", "meaning"]))


def _changed_fields(case: Case) -> Iterator[tuple[str, str, str, str]]:
    """Each with its two values and its meaning. A flag that only the new kernel has counts if it is on."""
    old, new = case.old, case.new
    if case.has_two_kernels:
        yield "kernel", kernel_label(old.kernel), kernel_label(new.kernel), ""
    if old.kernel.core_kind != new.kernel.core_kind:
        yield "kind of core", old.kernel.core_kind, new.kernel.core_kind, ""
    for name in new.kernel.fields:
        value, theirs = getattr(new.tiling, name), getattr(old.tiling, name) if name in old.kernel.fields else None
        if value != theirs and not (theirs is None and value is False):
            meaning = new.tiling.fields()[name].metadata["meaning"]
            yield new.tiling.vendor_name(name), _words(theirs), _words(value), meaning


def _words(value: Any) -> str:
    return "none" if value is None else ("off", "on")[value] if isinstance(value, bool) else value_text(value)
