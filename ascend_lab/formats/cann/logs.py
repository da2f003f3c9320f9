"""`read_log`: the tiling calls in a vendor's debug log."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from ascend_lab._util.arguments import one_of
from ascend_lab._util.documents import reading
from ascend_lab._util.files import ENCODINGS, FilePath, as_path, read_text
from ascend_lab._util.warning import warn
from ascend_lab.errors import FormatError
from ascend_lab.formats.cann.calls import Call
from ascend_lab.hardware import Chip
from ascend_lab.hardware.catalogue import chip_names
from ascend_lab.kernels import registry
from ascend_lab.kernels.base.vendor import VendorOperator
from ascend_lab.kernels.readers.logs import Draft, LogReader

Operators = Mapping[type[LogReader], VendorOperator[Any, Any, Any]]  # by the reader of their messages

_THREAD = re.compile(r"\((\d+),[^)]*\):(?:.*?\[(\d+)\] OpName:)?")
_HAS_FIELD = re.compile(r"\w\w(: ?|\[)\d")  # which tells a pasted line from a file's name
_PREFIX = re.compile(r"^.*?(?:OpName:\[[^]]*\]|ASCENDCKERNEL\(.*?\]\[[^]]*\]) *")


def read_log(log: FilePath, *, strict: bool = True, **missing: Any) -> list[Call]:
    """Each causal conv, Conv3DV2 and Conv3D API call in a log, given as a path or as pasted text.

    `missing` is what the log does not hold, such as `dtype=`; each call takes those that it can use. A call that is
    cut short or is not modelled is refused; with `strict=False` it is skipped, with a warning.
    """
    operators = {reader: each.operator for each in registry.registrations() if each.operator for reader in each.logs}
    known = [name for operator in operators.values() for name in operator.keywords]
    for name in missing:
        one_of("keyword", name, dict.fromkeys(known))
    if isinstance(log, str) and ("\n" in log or (re.search(_labels(operators), log) and _HAS_FIELD.search(log))):
        source, text = "The pasted log", log
    else:  # other programs write to the same log, in any encoding; Latin-1 takes every byte
        source, text = str(as_path(log)), read_text(as_path(log), encodings=(*ENCODINGS, "latin_1"))
    calls, refusals = [], []
    for operator, draft in sorted(_drafts(text, operators), key=lambda pair: pair[1].line):
        try:
            calls.append(_call(operator, draft, f"{source}, line {draft.line}", missing))
        except FormatError as refusal:
            refusals.append(refusal)
    if refusals and (strict or not calls):
        advice = f" strict=False reads the other {len(calls)} calls." if calls else ""
        raise FormatError(f"{refusals[0]}{advice}")
    if refusals:
        warn(f"Skipped {len(refusals)} calls. The first: {refusals[0]}", stacklevel=2)
    if not calls:
        cause = ", and is not UTF-8 text" if "\0" in text else ""
        advice = " ".join(reader.advice for reader in operators if reader.advice)
        raise FormatError(f"{source} holds no tiling call{cause}. {advice}")
    return calls


def _labels(operators: Operators) -> str:
    """A pattern for the text that marks any tiler's message."""
    return "|".join(re.escape(label) for reader in operators for label in reader.labels)


def _drafts(text: str, operators: Operators) -> Iterator[tuple[VendorOperator[Any, Any, Any], Draft]]:
    """Threads may interleave, so each has its own readers."""
    threads: defaultdict[Any, list[LogReader]] = defaultdict(lambda: [reader() for reader in operators])
    worth_reading = re.compile(rf"{_labels(operators)}|[\d,]\s*$")
    for number, line in enumerate(io.StringIO(text.replace("\xa0", " "), newline=None), 1):
        if not worth_reading.search(line):
            continue
        thread, message = _THREAD.search(line), _PREFIX.sub("", line, count=1).strip()
        if not line.endswith("\n"):  # the last number of a log that was cut may have lost digits
            message = re.sub(r"\w+: *-?\d+$", "", message)
        for reader in threads[thread and thread.groups()]:
            if reader.takes(message, number):
                break
    for readers in threads.values():
        for reader in readers:
            yield from ((operators[type(reader)], draft) for draft in reader.drafts)


def _call(operator: VendorOperator[Any, Any, Any], draft: Draft, place: str, missing: Mapping[str, Any]) -> Call:
    if draft.fault:
        raise FormatError(f"{place}: {draft.fault}")
    with reading(place):
        chip = Chip.load(draft.soc).replace(**draft.platform) if draft.soc in chip_names() else None
    given = {name: value for name, value in missing.items() if name in operator.keywords} | draft.logged
    return Call(operator, place, draft.record, given, chip, draft.platform, draft.origin)
