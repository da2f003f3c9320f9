"""The cause of a predicted change, in a few sentences for the verdict."""

import itertools
import math
from collections.abc import Iterator, Sequence

from ascend_lab._util.units import format_time
from ascend_lab.analysis.time_parts import causes_in_time
from ascend_lab.analysis.tuning.causes import causes_of_change
from ascend_lab.reports.case import Case

_MOST_OF_THE_TIME = 2 / 3


def of_one(case: Case) -> Iterator[str]:
    """A prediction that the measurements contradict explains nothing."""
    if not (case.is_unchanged or math.isnan(case.speedup) or case.prediction_is_contradicted):
        if case.speedup > 1 and not case.has_two_kernels:  # for two kernels, the table of what changes says it better
            yield from itertools.islice(causes_of_change(case.old, case.new), 1)
        yield from causes_in_time(*case.rated)


def of_many(timed: Sequence[Case]) -> Iterator[str]:
    if len(timed) < 2:
        return
    times_us = sorted((case.calls * case.before_us for case in timed), reverse=True)
    shares = [each / sum(times_us) for each in itertools.accumulate(times_us)]
    count = next(at for at, share in enumerate(shares, 1) if share >= _MOST_OF_THE_TIME)
    share = f"{'takes' if count == 1 else 'take'} about {100 * shares[count - 1]:.0f} %"
    yield f"{count} of the {len(timed)} problems {share} of the baseline's predicted time."
    case = max(timed, key=lambda case: case.calls * abs(case.before_us - case.after_us))
    if case.before_us != case.after_us and not case.prediction_is_contradicted:
        saved_us = case.calls * (case.before_us - case.after_us)
        change = f"{'saves' if saved_us > 0 else 'loses'} {format_time(abs(saved_us))}"
        yield f"The largest change is in {case.name}, which {change}."
        for cause in causes_in_time(*case.rated)[:1]:
            yield f"In each of its calls, {cause[0].lower()}{cause[1:]}"
