"""What stands beside the verdict on one problem: the fields that differ, the two loads, and where the time goes."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ascend_lab import plots
from ascend_lab.analysis import side_by_side
from ascend_lab.kernels.base.tiling import value_text
from ascend_lab.reports.case import Case
from ascend_lab.reports.document import ReportPart, Table
from ascend_lab.reports.pictures import Pictures

_HEIGHT_INCHES = 2.9


def beside_verdict(case: Case, pictures: Pictures) -> Iterator[ReportPart]:
    if not case.is_unchanged:
        yield _changes(case)
    names = case.short_names
    results = dict(zip(names, case.rated, strict=True))
    top_us = max(np.nan_to_num(each["core_time_us"].values).max() for each in results.values())
    for (name, result), side in zip(results.items(), case.both, strict=True):
        plot = functools.partial(plots.core_load, result, name=name, top_us=top_us, brief=True)
        yield pictures.of(f"Load under {case.label(side)} (estimated)", plot, _HEIGHT_INCHES)
    against: dict[str, Any] = {} if case.is_unchanged else {"baseline": case.rated[0], "baseline_name": names[0]}
    plot = functools.partial(plots.time_breakdown, case.rated[1], name=names[1], **against)
    yield pictures.of("Where the time goes (estimated)", plot, _HEIGHT_INCHES)


def _changes(case: Case) -> Table:
    """Two kernels have few fields in common, so then it has what the candidate's switches do."""
    (old, new), (was, now) = (case.old, case.new), case.short_names
    fields = new.tiling.fields()
    if case.has_two_kernels:
        rows = [("kernel", *(side_by_side.kernel_label(side.kernel) for side in (old, new)), "")]
        if old.kernel.core_kind != new.kernel.core_kind:
            rows.append(("kind of core", old.kernel.core_kind, new.kernel.core_kind, ""))
    else:
        rows = []
    for name in new.kernel.fields:
        value, theirs = getattr(new.tiling, name), getattr(old.tiling, name) if name in old.kernel.fields else None
        if value != theirs and not (theirs is None and value is False):
            before = "" if theirs is None else value_text(theirs)
            rows.append((new.tiling.vendor_name(name), before, value_text(value), fields[name].metadata["meaning"]))
    table = pd.DataFrame(rows, columns=["field", was, now, "meaning"])
    return Table("What changes (exact)", table if any(row[-1] for row in rows) else table.iloc[:, :-1])
