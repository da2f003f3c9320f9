"""The explorer's text, as HTML in JupyterLab's own theme colours."""

import html
import math

from ascend_lab.analysis.variables import BOTTLENECK_WORDS
from ascend_lab.findings import errors_first
from ascend_lab.units import format_time
from ascend_lab.widgets.session import Session

_FAINT = "color:var(--jp-ui-font-color2,#666)"


def notice(severity: str, text: str) -> str:
    colour = {"error": "var(--jp-error-color1,#c00)", "warning": "var(--jp-warn-color1,#e80)"}.get(severity, "#009E73")
    box = f"border-left:3px solid {colour};padding:1px 8px;margin:3px 0;line-height:1.4;white-space:pre-wrap"
    return f"<div style='{box}'>{html.escape(text)}</div>"


def headline(session: Session) -> str:
    result = session.analysis
    time_us, vendor_us = result["time_us"].item(), session.vendor_analysis["time_us"].item()
    if math.isnan(time_us):
        figures = {"predicted time": "not modelled" if result["legal"] else "illegal tiling"}
    else:
        change = f"{100 * (time_us / vendor_us - 1):+.1f} % time" if not math.isnan(vendor_us) else "theirs is illegal"
        figures = {
            "predicted time": format_time(time_us),
            "against the default" if session.kernel.has_no_vendor_tiler else "against the vendor's": "same tiling"
            if session.tiling == session.kernel.vendor_tiling()
            else change,
            "imbalance": f"{result['imbalance'].item():.2f}",
            "busy cores": f"{result['active_cores'].item()} of {result.sizes['core']}",
            "bottleneck": BOTTLENECK_WORDS[result["bottleneck"].item()],
        }
    cells = "".join(
        f"<div><div style='{_FAINT}'>{name}</div><div style='font-size:1.3em;font-weight:600'>{value}</div></div>"
        for name, value in figures.items()
    )
    moves = ", ".join(f"{name} {before} → {after}" for name, (before, after) in session.followed.items())
    one_line = "white-space:nowrap;overflow:hidden;text-overflow:ellipsis"  # the sliders below must not jump
    accuracy = "" if math.isnan(time_us) else html.escape(f"Time: {result.attrs['accuracy']}")
    return (
        f"<div style='line-height:1.4'><div>{html.escape(session.problem.describe())}</div>"
        f"<div style='display:flex;gap:28px;margin:4px 0;{one_line}'>{cells}</div>"
        f"<div style='{_FAINT};{one_line}' title='{accuracy}'>{accuracy or '&nbsp;'}</div>"
        f"<div style='{_FAINT};{one_line}' title='{moves}'>{f'Followed: {moves}' if moves else '&nbsp;'}</div></div>"
    )


def findings(session: Session) -> str:
    found = errors_first(session.kernel.findings(session.tiling))
    return "".join(notice(finding.severity, f"{finding.rule}: {finding.message}") for finding in found)
