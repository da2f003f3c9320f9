"""A report's first lines. Errors and wrong values come first, then measurements, then predictions."""

import math
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ascend_lab._util.units import counted, format_time
from ascend_lab.analysis.accuracy import accuracy_of
from ascend_lab.analysis.analyze import analysis_of
from ascend_lab.analysis.calibration.measured import MeasuredRow
from ascend_lab.analysis.gains import (
    SLOWER_BELOW,
    Totals,
    rated_time,
    struct_saved_us,
    struct_words,
    total_struct_words,
    totals,
)
from ascend_lab.analysis.side_by_side import named_kernel, time_words
from ascend_lab.analysis.sides import baseline_side
from ascend_lab.analysis.whole_call import total_conversion_us, whole_change_words, whole_words
from ascend_lab.errors import ProblemError
from ascend_lab.kernels.base.tolerated import tolerated_in
from ascend_lab.reports import why
from ascend_lab.reports.case import NOTABLE_RISE, Case
from ascend_lab.reports.document import Points

WHY = "Why"


def of_one(case: Case, rows: Sequence[MeasuredRow] = ()) -> Points:
    """`rows` are the measurements that the report lists."""
    alarms = [f"This launch has an ERROR ({error.rule}): {error.message}" for error in case.errors[:1]]
    if case.has_wrong_values:
        alarms.append("The computed values are WRONG.")
    result = [*alarms, *_times_of_one(case, case.baseline_words)]
    worse = "; ".join(case.drawbacks())
    trust = [*_trust_in_one(case), _outliers(rows), _checked([case], 1), _tolerated([case])]
    return _points(
        result,
        why.of_one(case),
        [f"{worse[0].upper()}{worse[1:]}."] if worse else [],
        trust,
        bool(alarms) or case.is_slower,
    )


def _times_of_one(case: Case, theirs: str) -> Iterator[str]:
    name = case.candidate_words
    if case.is_unchanged:
        yield f"The candidate is {theirs}."
        yield from (f"Measured time: {words}." for words in case.measured_words(case.new)[:1])
        yield f"Predicted time: {time_words(case.after)}."
        yield from (_on_the_whole(case), _usual_time(case))
        return
    predicted = f"{time_words(case.after, case.after_us)}, against {time_words(case.before, case.before_us)}"
    if change := case.change:
        yield (
            f"Measured time of {name}{case.setting_words(change.setting)}: {format_time(change.after.time_us)}, "
            f"against {format_time(change.before.time_us)} for {theirs}."
        )
        yield _ratio(change.speedup)
        yield from (f"The predicted times were {predicted}.", _struct(case), _usual_time(case))
        return
    for whose, side in ((name, case.new), (theirs, case.old)):
        yield from (f"Measured time of {whose}: {words}." for words in case.measured_words(side)[:1])
    is_simulated = case.is_simulated or (case.has_two_kernels and case.baseline_is_simulated)
    yield f"Predicted time of {name}: {predicted} for {theirs}{', by simulation' if is_simulated else ''}."
    yield _predicted_ratio(case.speedup)
    yield from (_struct(case), _on_the_whole(case), _usual_time(case))
    if case.has_faulty_time:
        yield "The time of a faulty kernel is not rated, so there is no speed-up."


def _struct(case: Case) -> str:
    return struct_words(case.old.kernel, case.kernel, case.before_us, case.after_us)


def _structs(timed: Sequence[Case], with_total: bool) -> str:
    saved_us = [struct_saved_us(case.old.kernel, case.kernel) for case in timed]
    if not any(saved_us):
        return ""
    if not with_total:
        return "The tiling structs differ in size, and “All problems” says what that alone saves."
    calls = [case.calls for case in timed]
    total = totals(calls, (case.before_us for case in timed), (case.after_us for case in timed))
    return total_struct_words(total, math.fsum(map(operator.mul, calls, saved_us)))


def _usual_time(case: Case) -> str:
    """The vendor's kernel is named even where the user's baseline is on the variant."""
    if not case.is_variant or case.has_two_kernels:
        return ""
    if not case.kernel.has_usual:
        return "The default kernel does not run this problem on this chip."
    usual = baseline_side(case.kernel)
    time = time_words(analysis_of(*usual), rated_time(*usual).time_us)
    measured = [f"Measured time of {named_kernel(usual.kernel)}: {each}." for each in case.measured_words(usual)[:1]]
    return " ".join([*measured, f"Predicted time of {named_kernel(usual.kernel)}: {time}."])


def _on_the_whole(case: Case) -> str:
    if any(finding.rule == "runs_as_matmul" for finding in case.findings):
        return "From PyTorch this layer runs as a matmul, so these times apply only if you launch the kernel yourself."
    return whole_change_words(case.old.kernel, case.kernel, case.before_us, case.after_us)


def _trust_in_one(case: Case) -> Iterator[str]:
    if change := case.change:
        counts = counted(len(change.after.rows), "measurement"), len(change.before.rows)
        yield f"The result is from {counts[0]} of the candidate and {counts[1]} of the baseline."
        if change.ranges_overlap:
            yield "Their ranges overlap, so the change may not be real."
        if case.prediction_is_contradicted:
            yield "The prediction points the other way. Trust the measurements."
        if change.rests_on_an_outlier:
            yield "The result rests on an outlier, so repeat that measurement."
        return
    is_measured = any(map(case.measured_words, (case.new, case.old)))
    if not case.is_unchanged and is_measured and not case.has_faulty_time:
        yield f"The speed-up is only predicted. To measure it, time both {_things([case])} in the same way."
    yield "A fix of the error may change the time." if case.after["faulty"] else ""
    if not case.has_two_kernels:
        yield case.trust.words
        return
    yield f"The time of {named_kernel(case.kernel)} is {accuracy_of(*case.new).words}."
    band, words, _ = accuracy_of(*case.old)
    yield f"{'The time of' if math.isnan(band) else 'The error for'} {named_kernel(case.old.kernel)} is {words}."
    if case.trust.within_error:
        yield "A change this small may not be real, so time both on a device."


def _things(cases: Sequence[Case]) -> str:
    """What is compared."""
    return "kernels" if all(case.has_two_kernels for case in cases) else "tilings"


def of_many(
    cases: Sequence[Case],
    shown: Sequence[Case],
    refused: Mapping[str, ProblemError],
    with_total: bool,
    rows: Sequence[MeasuredRow] = (),
) -> Points:
    timed = [case for case in cases if not math.isnan(case.speedup)]
    measured = [case for case in cases if case.change]
    only_predicted = [case for case in timed if not case.change]
    wrong = {
        "With an error": [case for case in cases if case.errors],
        "With wrong values": [case for case in shown if case.has_wrong_values],
    }
    alarms = [
        f"{what} in {counted(len(found), 'problem')} ({_first([case.name for case in found])})."
        for what, found in zip(("There is an ERROR", "The computed values are WRONG"), wrong.values(), strict=True)
        if found
    ]
    times = _totals(measured, only_predicted, timed) if with_total else _ranges(len(cases), measured, only_predicted)
    result = list(times) if timed or measured else [f"No problem has a predicted time under both {_things(cases)}."]
    result = [*_kernels(cases), *result, _structs(timed, with_total)]

    worst_first = sorted(cases, key=lambda case: case.best_known_speedup if case.has_speedup else math.inf)
    troubles = wrong | {
        "Measured slower": [case for case in worst_first if case.measured_slowdowns],
        "Measured over the baseline's predicted time": [case for case in cases if case.is_over_predicted_baseline],
        "Predicted slower": [case for case in worst_first if not case.change and case.speedup < SLOWER_BELOW],
        "A rule failed on": [case for case in cases if case.failed],
        "Left out of the total" if with_total else "Without a speed-up": [
            case for case in cases if not case.has_speedup
        ],
        "On another kind of core": [case for case in cases if case.kernel.core_kind != case.old.kernel.core_kind],
        "More on-chip memory": [case for case in timed if case.has_two_kernels and case.takes_more_memory],
        "More traffic": [
            case for case in timed if case.after["gm_traffic_bytes"] > NOTABLE_RISE * case.before["gm_traffic_bytes"]
        ],
    }
    names: Mapping[str, Sequence[str]] = {what: [case.name for case in found] for what, found in troubles.items()}
    left_out = {
        "Not supported, and left out": [name for name, why in refused.items() if why.code == "unsupported_problem"],
        "Not modelled, and left out": [name for name, why in refused.items() if why.code != "unsupported_problem"],
    }
    worse = [
        f"{what}: {counted(len(found), 'problem')} ({_first(found)})."
        for what, found in {**names, **left_out}.items()
        if found
    ]
    trust = [
        *_trust_in_many(measured, only_predicted, with_total),
        _outliers(rows),
        _checked(shown, len(cases)),
        _tolerated(cases),
    ]
    return _points(
        [*alarms, *result],
        why.of_many(timed) if with_total else [],
        worse,
        trust,
        bool(alarms) or any(case.is_slower for case in cases),
    )


def _kernels(cases: Sequence[Case]) -> Iterator[str]:
    """A sentence for each pair of kernels. It names their tilings if all its problems share those names."""
    by_kernels = defaultdict(list)
    for case in cases:
        if case.is_variant:
            by_kernels[named_kernel(case.kernel), named_kernel(case.old.kernel)].append(case)
    for (ours, theirs), alike in by_kernels.items():
        rated = [case for case in alike if not case.failed]
        if len(words := {case.candidate_words for case in rated}) == 1:
            (ours,) = words
        if words := {case.baseline_words for case in rated}:
            theirs = words.pop() if len(words) == 1 else f"{theirs} with the given baseline tilings"
        scope = f" in {len(alike)} of the {len(cases)} problems" if len(alike) < len(cases) else ""
        yield f"This sets {ours} against {theirs}{scope}."


def _totals(measured: Sequence[Case], only_predicted: Sequence[Case], timed: Sequence[Case]) -> Iterator[str]:
    def total(cases: Sequence[Case]) -> Totals:
        return totals([case.calls for case in cases], *zip(*(case.best_known_us for case in cases), strict=True))

    def sentence(basis: str, cases: Sequence[Case]) -> str:
        before, after, _ = total(cases)
        return (
            f"{basis} total over {counted(len(cases), 'problem')}, weighted by calls: {format_time(after)}, "
            f"against {format_time(before)} for the baseline."
        )

    if not measured:
        before_us, after_us, speedup = total(timed)
        calls = [case.calls for case in timed]
        old_conversion_us = total_conversion_us(calls, (case.old_conversion_us for case in timed))
        conversion_us = total_conversion_us(calls, (case.conversion_us for case in timed))
        yield from (sentence("Predicted", timed), _predicted_ratio(speedup))
        yield whole_words(before_us, after_us, old_conversion_us, conversion_us)
        return
    yield from (sentence("Measured", measured), _ratio(total(measured).speedup))
    if only_predicted:
        yield (
            f"With the predicted times of {counted(len(only_predicted), 'more problem')}, "
            f"the total is {total([*measured, *only_predicted]).speedup:.2f}× as fast."
        )


def _ranges(count: int, measured: Sequence[Case], only_predicted: Sequence[Case]) -> Iterator[str]:
    yield f"These are {count} separate problems, so they have no total."
    for whose, cases in (
        ("The measured", measured),
        ("The others' predicted" if measured else "The predicted", only_predicted),
    ):
        if gains := [case.best_known_speedup for case in cases]:
            yield f"{whose} speed-ups are from {min(gains):.2f}× to {max(gains):.2f}×."


def _trust_in_many(measured: Sequence[Case], only_predicted: Sequence[Case], with_total: bool) -> Iterator[str]:
    if measured:
        yield f"Both {_things(measured)} were measured for {counted(len(measured), 'problem')}."
    if contradicted := sum(case.prediction_is_contradicted for case in measured):
        yield f"For {contradicted} of them the prediction points the other way. Trust the measurements."
    if only_predicted:
        kinds = sorted({words for case in only_predicted for words in _accuracies(case)})
        doubtful = [case for case in only_predicted if case.trust.within_error and not case.is_unchanged]
        yield f"Predicted times: {'; '.join(kinds)}."
        if doubtful:
            share, whole = (sum(case.calls * case.before_us for case in each) for each in (doubtful, only_predicted))
            yield f"For {counted(len(doubtful), 'problem')} the change is within the error."
            yield f"These take about {100 * share / whole:.0f} % of the baseline's predicted time." * with_total


def _accuracies(case: Case) -> list[str]:
    if not case.is_variant:
        return [accuracy_of(*case.new).brief_words]
    return [f"for {named_kernel(side.kernel)}, {accuracy_of(*side).brief_words}" for side in (case.new, case.old)]


def _first(names: Sequence[str]) -> str:
    return ", ".join([*names[:2], "…"] if len(names) > 2 else names)


def _points(
    result: Iterable[str], causes: Iterable[str], worse: Iterable[str], trust: Iterable[str], is_alarming: bool
) -> Points:
    result_text, worse_text, trust_text = (" ".join(filter(None, sentences)) for sentences in (result, worse, trust))
    points = [
        ("Result", result_text),
        *([(WHY, why_text)] if (why_text := " ".join(causes)) else []),
        ("What gets worse", worse_text or "Nothing."),
        ("How far to trust it", trust_text),
    ]
    return Points(points, is_verdict=True, is_alarming=is_alarming)


def _ratio(speedup: float, how: str = "") -> str:
    if speedup < SLOWER_BELOW:
        return f"That is {how}{100 * (1 / speedup - 1):.1f} % SLOWER ({speedup:.2f}× as fast)."
    return f"That is {how}{speedup:.2f}× as fast."


def _predicted_ratio(speedup: float) -> str:
    return "" if math.isnan(speedup) else _ratio(speedup, "a predicted ")


def _tolerated(cases: Sequence[Case]) -> str:
    rules = tolerated_in(finding for case in cases for finding in case.findings)
    return f"The kernel tolerates {' and '.join(rules)}, so a device may give other values." if rules else ""


def _outliers(rows: Sequence[MeasuredRow]) -> str:
    older, total = sum(row.measurement.of_older_code for row in rows), counted(len(rows), "measurement")
    sentences = [f"Of {total}, {older} timed an older version of the kernel, and did not count."] if older else []
    if count := sum(bool(row.outlier) for row in rows) - older:
        sentences.append(f"“Measured times” marks {counted(count, 'outlier')} among {total}.")
    return " ".join(sentences)


def _checked(cases: Sequence[Case], total: int) -> str:
    done = [verification for case in cases if (verification := case.verification[0]) is not None]
    if not all(verification.values_agree for verification in done):
        return "The computed values are WRONG."
    if not done:
        return "The values were not verified."
    scope = f" for {len(done)} of the {total} problems" if total > 1 else ""
    sentences = [f"The computed outputs agree with a reference{scope}."]
    if any(verification.is_partial for verification in done):
        sentences.append("Only a sample of the elements was compared.")
    if len(done) < total:
        sentences.append("The other problems were not checked.")
    return " ".join(sentences)
