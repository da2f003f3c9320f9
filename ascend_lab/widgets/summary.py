"""What is always in view: the headline figures, and the findings with their mends."""

import html
import math
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets

from ascend_lab.analysis.side_by_side import fullest_memory, time_words
from ascend_lab.analysis.variables import BOTTLENECK_WORDS
from ascend_lab.kernels.tiling import Tiling
from ascend_lab.widgets.session import Session

_MOST_FINDINGS = 6


def notice(severity: str, text: str) -> str:
    return f"<div class='al-notice al-{severity}'>{html.escape(text)}</div>" if text else ""


def headline(session: Session) -> str:
    result, best = session.analysis, session.best
    time_us, vendor_us = result["time_us"].item(), session.vendor_analysis["time_us"].item()
    timed = not math.isnan(time_us)
    change = "theirs is illegal" if math.isnan(vendor_us) else f"{100 * (time_us / vendor_us - 1):+.1f} % time"
    gap = time_us / best.found.time_us - 1 if best.found else 0.0
    distance = "at the best" if abs(gap) < 1e-9 else f"{100 * gap:+.1f} % time"
    figures = {
        "predicted time": time_words(result),
        f"against the {session.kernel.baseline_name}": "same tiling"
        if session.tiling == session.kernel.vendor_tiling()
        else change,
        "against the tuner": distance if best.found else "none found" if best.failed else "searching…",
        "imbalance": f"{result['imbalance'].item():.2f}",
        "bottleneck": BOTTLENECK_WORDS.get(result["bottleneck"].item(), ""),
    }
    figures = (figures if timed else dict(list(figures.items())[:1])) | {"fullest memory": fullest_memory(result)}
    cells = "".join(f"<div><small>{name}</small><b>{html.escape(value)}</b></div>" for name, value in figures.items())
    moves = ", ".join(f"{name} {before} → {after}" for name, (before, after) in session.followed.items())
    lines = [f"Time: {result.attrs['accuracy']}" * timed, f"Followed: {moves}" * bool(moves)]
    # Each line is always there, so that the sliders below never jump.
    problem, *notes = (
        f"<p title='{text}'>{text or '&nbsp;'}</p>" for text in map(html.escape, [session.problem.describe(), *lines])
    )
    return (
        f"<div class='al-headline'>{problem}<div class='al-figures'>{cells}</div><small>{''.join(notes)}</small></div>"
    )


class Findings:
    def __init__(self, on_mend: Callable[[Tiling], None]) -> None:
        self.texts = [widgets.HTML() for _ in range(_MOST_FINDINGS)]
        self.buttons = [widgets.Button(description="Mend", icon="wrench") for _ in self.texts]
        self._rows = [widgets.HBox(pair) for pair in zip(self.texts, self.buttons, strict=True)]
        self._mends: dict[Any, Tiling] = {}
        for button in self.buttons:
            button.on_click(lambda clicked: on_mend(self._mends[clicked]))
        self.box = widgets.VBox().add_class("al-findings")

    def show(self, session: Session) -> None:
        for (finding, mend), text, button in zip(session.findings, self.texts, self.buttons, strict=False):
            text.value = notice(finding.severity, f"{finding.severity} {finding.rule}: {finding.message}")
            button.layout.display = None if mend else "none"
            if mend:
                moved = mend.as_dict().items() - session.tiling.as_dict().items()
                self._mends[button], button.tooltip = mend, ", ".join(f"{name}={to}" for name, to in sorted(moved))
        if (more := len(session.findings) - _MOST_FINDINGS) > 0:
            self.texts[-1].value += notice("warning", f"ascend_lab.check lists {more} more.")
        self.box.children = self._rows[: len(session.findings)]
