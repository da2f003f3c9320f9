"""What is always in view: the heading, the figures and the findings."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from ascend_lab._util.units import format_time
from ascend_lab.analysis.side_by_side import fullest_memory, time_words
from ascend_lab.analysis.variables import BOTTLENECK_WORDS
from ascend_lab.kernels.base.tiling import Tiling, value_text
from ascend_lab.widgets.notices import in_page_words
from ascend_lab.widgets.page import render
from ascend_lab.widgets.state.controller import Controller
from ascend_lab.widgets.state.session import Session
from ascend_lab.widgets.state.workspace import Entry


class ShownFinding(NamedTuple):
    severity: str
    text: str
    rule: str = ""
    fix: str = ""  # what the Fix button changes, if there is one


def headline(entry: Entry, session: Session) -> str:
    result = session.analysis
    figures, accuracy = {"predicted time": time_words(result)}, ""
    if not math.isnan(time_us := result["time_us"].item()):
        accuracy, is_rated = f"Time: {result.attrs['accuracy']}", not result["faulty"]
        figures[f"against the {session.baseline_name}"] = (
            _against_baseline(session, time_us) if is_rated else "not rated"
        )
        if (
            session.has_baseline_on_another_kernel
            and is_rated
            and not math.isnan(before_us := session.baseline.time_us)
        ):
            figures["predicted speed-up"] = f"{before_us / time_us:.2f}× from {format_time(before_us)}"
        figures |= {
            "against the tuner": _against_tuner(session, time_us) if is_rated else "not rated",
            "imbalance": f"{result['imbalance'].item():.2f}",
            "bottleneck": BOTTLENECK_WORDS.get(result["bottleneck"].item(), ""),
        }
    figures["fullest memory"] = fullest_memory(result)
    heading = entry.problem.describe(in_full=True)
    moves = ", ".join(
        f"{session.tiling.vendor_name(name)} {' → '.join(map(value_text, values))}"
        for name, values in session.sliders.followed.items()
    )
    return render(
        "regions.headline",
        heading=f"{entry.label}: {heading}" if entry.network else heading,
        figures=figures,
        accuracy=accuracy,
        followed=moves and f"Followed: {moves}",
    )


def findings(controller: Controller) -> Iterator[ShownFinding]:
    session = controller.session
    if refusal := controller.kernel_refusal:
        chosen, shown = controller.workspace.entry.problem.kernel_name, session.kernel.planner.baseline_words
        yield ShownFinding(
            "warning", f"The kernel {chosen} cannot run this, so the page shows the {shown} kernel. {refusal}"
        )
    for finding, fixed in session.findings:
        text = f"{finding.severity} {finding.rule}: {_with_labels(in_page_words(finding.message), session.tiling)}"
        yield ShownFinding(finding.severity, text, finding.rule, _changes(session.tiling, fixed) if fixed else "")
    if isinstance(cause := session.search_result, str):
        yield ShownFinding("warning", f"The tuner found no tiling. {cause}")
    elif not session.fits_target:
        yield ShownFinding("warning", "The chosen delivery route cannot carry this tiling. Tune finds one that it can.")


def _with_labels(message: str, tiling: Tiling) -> str:
    """With each field called as on its slider. Quoted source stays as it is."""
    return re.sub(
        r"`.*`|\w+", lambda word: tiling.vendor_name(word[0]) if word[0] in tiling.fields() else word[0], message
    )


def _against_baseline(session: Session, time_us: float) -> str:
    if session.is_at_baseline:
        return "same tiling"
    if math.isnan(baseline_us := session.baseline.time_us):
        return "theirs is illegal"
    if session.is_tuned and (tuned := session.subject.rated_time(session.tiling)).is_simulated:
        return f"{_change(tuned.time_us, session.baseline.rated_time_us)}, simulated"
    return _change(time_us, baseline_us)


def _against_tuner(session: Session, time_us: float) -> str:
    if session.best is None:
        return "searching…" if session.search_result is None else "none found"
    best = session.best
    if best.is_simulated and not best.problem.is_variant and session.tiling == best.baseline != best.tiling:
        return f"{_change(best.baseline_time_us, best.time_us)}, simulated"
    return "at the best" if math.isclose(time_us, best.analyzed_time_us) else _change(time_us, best.analyzed_time_us)


def _change(time_us: float, other_us: float) -> str:
    return f"{100 * (time_us / other_us - 1):+.1f} % time"


def _changes(old: Tiling, new: Tiling) -> str:
    moved = [name for name, value in new.as_dict().items() if value != getattr(old, name)]
    return "Sets " + ", ".join(f"{new.vendor_name(name)} to {value_text(getattr(new, name))}" for name in moved)
