"""What a report says only of a variant: what each change saves, how to apply it, and what its time rests on."""

import math
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from ascend_lab._util.units import counted
from ascend_lab.analysis.gains import rated_time
from ascend_lab.analysis.side_by_side import differences, named_kernel
from ascend_lab.analysis.sides import Side
from ascend_lab.analysis.sweeps.switches import switch_worth, switches_of
from ascend_lab.errors import ProblemError
from ascend_lab.kernels.base.tiling import value_text
from ascend_lab.reports.case import Case
from ascend_lab.reports.document import Heading, Points, ReportPart, Table, Text


def changes(case: Case, level: int) -> Iterator[ReportPart]:
    if not case.is_variant:
        return
    parts = list(_steps(case)) if len(case.sides) > 2 else []
    if switches_of(case.kernel) and not math.isnan(case.after_us):
        parts += _switches(case)
    if parts:
        yield from (Heading("What each change saves", level), *parts)


def _steps(case: Case) -> Iterator[ReportPart]:
    sides = list(case.sides.values())
    times_us = pd.Series([rated_time(*side).time_us for side in sides])
    changed, last_timed = [], sides[0]
    for side, time_us in zip(sides[1:], times_us[1:], strict=True):
        changed.append(differences(side, last_timed) or "nothing")
        last_timed = last_timed if math.isnan(time_us) else side
    table = pd.DataFrame(
        {
            "step": list(case.sides),
            "what changes": [named_kernel(case.old.kernel), *changed],
            "µs (estimated)": times_us,
            "saves µs (estimated)": times_us.ffill().shift() - times_us,
            "speed-up so far (estimated)": times_us[0] / times_us,
        }
    )
    if any(measured := ["; ".join(case.measured_words(side)) for side in sides]):
        table["time (measured)"] = measured
    if any(reasons := [_why_untimed(side) for side in sides]):
        table["illegal"] = reasons
    yield Table("Step by step", table)
    skips = " An illegal step is passed over." if any(reasons) else ""
    yield Text(f"Each step is set against the one before it, so in another order the savings can differ.{skips}")


def _why_untimed(side: Side) -> str:
    return side.kernel.counts.rules[int(side.kernel.counts.load(side.tiling).score["reason"])]


def _switches(case: Case) -> Iterator[ReportPart]:
    worth = switch_worth(case.kernel.problem, case.kernel.chip, case.candidate)
    notes = [
        f"illegal when {'off' if row['is_on'] else 'on'} ({row['reason']})"
        if row["reason"]
        else ", ".join(f"{name}={value_text(value)}" for name, value in row["followed"].items())
        for row in worth.to_dict("records")
    ]
    columns = {
        "switch": worth.index,
        "meaning": worth["meaning"],
        "is": worth["is_on"].map({True: "on", False: "off"}),
        "saves µs when on (estimated)": worth["saved_us"],
    } | ({"with the switch flipped": notes} if any(notes) else {})
    yield Table(f"Each switch of “{case.candidate_name}”, flipped alone", pd.DataFrame(columns).reset_index(drop=True))
    yield Text("Switches can overlap or need each other, so these savings do not add up to a total.")


def how_to_apply(cases: Sequence[Case], refused: Mapping[str, ProblemError]) -> Iterator[ReportPart]:
    if not (ours := [case for case in cases if case.is_variant and not case.failed]):
        return
    kernels, usual = _names(ours), ours[0].usual_words
    by_hand = [case for case in ours if case.candidate != case.kernel.planner.vendor_tiling()]
    if not by_hand:
        host = "Port the kernel's host rule too. It gives every candidate tiling in this report."
    elif len(cases) == 1:
        (case,), own = by_hand, Side(by_hand[0].kernel, by_hand[0].kernel.planner.vendor_tiling())
        host = f"The kernel's host rule does not give this tiling. Make it give {differences(case.new, own)}."
    else:
        host = f"For {counted(len(by_hand), 'problem')} the kernel's host rule gives another tiling than the candidate."
        host += " Their gains need a better rule, or a table of tilings."
    unsupported = sum(refusal.code == "unsupported_problem" for refusal in refused.values())
    among = f", such as the {unsupported} under “Left out”" if unsupported else ""
    yield Heading("How to apply it")
    yield Points(
        [
            ("Kernel", f"No tiling alone makes this change. Write {kernels} in AscendC, and build it."),
            ("Host code", host),
            ("Other problems", f"Keep {usual} for any problem that the new one does not support{among}."),
            ("Check", "Compare the device's outputs with the reference, by ascend_lab.verify with outputs=. "
             "Then time both kernels in the same way, and give those times to the report as measurements=."),
        ]
    )  # fmt: skip


def limits(cases: Sequence[Case]) -> Iterator[ReportPart]:
    if ours := [case for case in cases if case.is_variant]:
        yield Text(
            f"The predicted time of {_names(ours)} is not validated on a device. It adds up the costs of instructions, "
            "which were fitted to other kernels. The code was not compiled, so the time leaves out what a compiler "
            f"adds or saves. It pays the operator's start as {ours[0].usual_words} does."
        )


def _names(cases: Sequence[Case]) -> str:
    return " and ".join(dict.fromkeys(named_kernel(case.kernel) for case in cases))
