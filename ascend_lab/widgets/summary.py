"""What is always in view: the heading, the figures and the findings."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from ascend_lab._util.units import format_time
from ascend_lab.analysis.gains import struct_words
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
        figures |= _against_baseline(session) if is_rated else {f"against the {session.baseline_name}": "not rated"}
        figures |= {
            "against the tuner": _against_tuner(session, time_us) if is_rated else "not rated",
            "imbalance": f"{result['imbalance'].item():.2f}",
            "bottleneck": BOTTLENECK_WORDS.get(result["bottleneck"].item(), ""),
        }
    figures["fullest memory"] = fullest_memory(result)
    heading = entry.plain_problem.describe(in_full=True)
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
        yield ShownFinding("warning", f"The page shows the {shown} kernel in place of {chosen}. {refusal}")
    for finding, fixed in session.findings:
        text = f"{finding.severity} {finding.rule}: {_with_labels(in_page_words(finding.message), session.tiling)}"
        yield ShownFinding(finding.severity, text, finding.rule, _changes(session.tiling, fixed) if fixed else "")
    if session.has_baseline_on_another_kernel:
        before_us, after_us, _ = _compared_times(session)
        if words := struct_words(session.baseline.kernel, session.kernel, before_us, after_us):
            yield ShownFinding("ok", words)
    if isinstance(cause := session.search_result, str):
        yield ShownFinding("warning", f"The tuner found no tiling. {cause}")
    elif not session.fits_target:
        yield ShownFinding("warning", "The chosen delivery route cannot carry this tiling. Tune finds one that it can.")


def _with_labels(message: str, tiling: Tiling) -> str:
    """With each field called as on its slider. Quoted source stays as it is."""
    return re.sub(
        r"`.*`|\w+", lambda word: tiling.vendor_name(word[0]) if word[0] in tiling.fields() else word[0], message
    )


def _against_baseline(session: Session) -> dict[str, str]:
    name, (before_us, after_us, how) = f"against the {session.baseline_name}", _compared_times(session)
    if session.is_at_baseline:
        return {name: "same tiling"}
    if math.isnan(before_us):
        return {name: "theirs is illegal"}
    figures = {name: _change(after_us, before_us) + how}
    if session.has_baseline_on_another_kernel:
        figures["predicted speed-up"] = f"{before_us / after_us:.2f}× from {format_time(before_us)}"
    return figures


def _compared_times(session: Session) -> tuple[float, float, str]:
    """Of the baseline and of the page's tiling, and words to follow them. A tuned tiling has the times of `tune`."""
    if session.is_tuned:
        before, after = (each.subject.rated_time(each.tiling) for each in (session.baseline, session))
        if before.is_simulated or after.is_simulated:
            return before.time_us, after.time_us, ", simulated"
    return session.baseline.time_us, session.time_us, ""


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
