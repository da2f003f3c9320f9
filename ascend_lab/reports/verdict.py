"""The three lines with which a report starts."""

import math
from collections.abc import Sequence

from ascend_lab.analysis.gains import SLOWER_BELOW, totals
from ascend_lab.analysis.side_by_side import time_words
from ascend_lab.reports.case import NOTABLE_RISE, Case
from ascend_lab.reports.document import Points
from ascend_lab.units import counted, format_time


def of_one(case: Case) -> Points:
    theirs = {"vendor": "the vendor's tiling", "default": "the default tiling"}.get(case.baseline_name, "the baseline")
    if case.candidate == case.baseline:
        result = f"The candidate is {theirs}. Predicted time: {time_words(case.after)}."
    else:
        result = f"Predicted time of “{case.candidate_name}”: {time_words(case.after)}, against "
        result += f"{time_words(case.before)} for {theirs}. {_ratio(case.speedup)}"
    if case.findings and (worst := case.findings[0]).severity == "error":
        result = f"This launch has an ERROR ({worst.rule}): {worst.message} {result}"
    worse = "; ".join(case.drawbacks())
    return _points(
        result, f"{worse[0].upper()}{worse[1:]}." if worse else "", f"{case.trust.words} {_checked([case], 1)}"
    )


def of_many(cases: Sequence[Case], shown: Sequence[Case], refused: Sequence[str], with_total: bool) -> Points:
    timed = [case for case in cases if not math.isnan(case.speedup)]
    before, after, speedup = totals(
        *([getattr(case, name) for case in cases] for name in ("calls", "before_us", "after_us"))
    )
    result = "No problem has a predicted time under both tilings."
    if timed and not with_total:
        gains = [case.speedup for case in timed]
        result = f"These are {len(cases)} separate problems, so they have no total. "
        result += f"The predicted speed-ups are from {min(gains):.2f}× to {max(gains):.2f}×."
    elif timed:
        result = f"Predicted total over {counted(len(timed), 'problem')}, weighted by calls: {format_time(after)}, "
        result += f"against {format_time(before)} for the baseline. {_ratio(speedup)}"
    troubles = {
        "Predicted slower": [
            case for case in sorted(timed, key=lambda case: case.speedup) if case.speedup < SLOWER_BELOW
        ],
        "With an error": [case for case in cases if any(finding.severity == "error" for finding in case.findings)],
        "A rule failed on": [case for case in cases if case.failed],
        "Left out of the total" if with_total else "Without a speed-up": [
            case for case in cases if math.isnan(case.speedup)
        ],
        "More traffic": [
            case for case in timed if case.after["gm_traffic_bytes"] > NOTABLE_RISE * case.before["gm_traffic_bytes"]
        ],
    }
    names = {"Not modelled, and left out": refused} | {
        what: [case.name for case in found] for what, found in troubles.items()
    }
    worse = " ".join(
        f"{what}: {counted(len(found), 'problem')} ({_first(found)})." for what, found in names.items() if found
    )
    kinds = sorted({case.after.attrs["accuracy"].partition(":")[0] for case in timed})
    doubtful = sum(case.trust.within_error and case.candidate != case.baseline for case in timed)
    trust = f"Times: {'; '.join(kinds)}. For {counted(doubtful, 'problem')} the change is within the error. "
    return _points(result, worse, trust * bool(timed) + _checked(shown, len(cases)))


def _first(names: Sequence[str]) -> str:
    return ", ".join(names[:2]) + ", …" * (len(names) > 2)


def _points(result: str, worse: str, trust: str) -> Points:
    worse = worse or "Nothing that is counted."
    return Points([("Result", result.strip()), ("What gets worse", worse), ("How far to trust it", trust)], True)


def _ratio(speedup: float) -> str:
    return "" if math.isnan(speedup) else f"That is {speedup:.2f}× as fast."


def _checked(cases: Sequence[Case], total: int) -> str:
    done = [verification for case in cases if (verification := case.verification[0]) is not None]
    if not all(verification.passed for verification in done):
        return "The computed values are WRONG."
    if not done:
        return "The values were not verified."
    partly = any(verification.cores is not None for verification in done)
    scope = f" for {len(done)} of the {total} problems" * (total > 1) + ", on one core's share" * partly
    return f"The values agree with the reference{scope}."
