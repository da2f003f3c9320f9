"""`read_log`: the tiling calls in a vendor's debug log."""

import contextlib
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ascend_lab._util.arguments import one_of
from ascend_lab._util.files import ENCODINGS, FilePath, as_path, read_text
from ascend_lab._util.warning import warn
from ascend_lab.errors import FormatError
from ascend_lab.formats.cann import log_messages
from ascend_lab.formats.cann.calls import Call
from ascend_lab.formats.cann.log_messages import Draft
from ascend_lab.kernels.causal_conv1d.vendor.operator import CausalConv1dOperator
from ascend_lab.kernels.conv3d.vendor.operator import Conv3dOperator

_THREAD = re.compile(r"\((\d+),[^)]*\):(?:.*?\[(\d+)\] OpName:)?")
_HAS_FIELD = re.compile(r"\w\w(: ?|\[)\d")  # which tells a pasted line from a file's name
_PREFIX = re.compile(r"^.*?(?:OpName:\[[^]]*\]|ASCENDCKERNEL\(.*?\]\[[^]]*\]) *")


def read_log(log: FilePath, *, strict: bool = True, **missing: Any) -> list[Call]:
    """Each causal conv, Conv3DV2 and Conv3D API call in a log, given as a path or as pasted text.

    `missing` is what the log does not hold, such as `dtype=`; each call takes those that it can use. A call that is
    cut short or is not modelled is refused; with `strict=False` it is skipped, with a warning.
    """
    known = [
        name
        for stock in (CausalConv1dOperator, Conv3dOperator)
        for name in (*stock.problem_keywords, *stock.tiling_keywords)
    ]
    for name in missing:
        one_of("keyword", name, dict.fromkeys(known))
    if isinstance(log, str) and ("\n" in log or (log_messages.LABELS.search(log) and _HAS_FIELD.search(log))):
        source, text = "The pasted log", log
    else:  # other programs write to the same log, in any encoding; Latin-1 takes every byte
        source, text = str(as_path(log)), read_text(as_path(log), encodings=(*ENCODINGS, "latin_1"))
    calls, refusals = [], []
    for draft in sorted(_drafts(text), key=lambda draft: draft.line):
        try:
            calls.append(draft.call(f"{source}, line {draft.line}", missing))
        except FormatError as refusal:
            refusals.append(refusal)
    if refusals and (strict or not calls):
        raise FormatError(f"{refusals[0]}" + f" strict=False reads the other {len(calls)} calls." * bool(calls))
    if refusals:
        warn(f"Skipped {len(refusals)} calls. The first: {refusals[0]}", stacklevel=2)
    if not calls:
        raise FormatError(
            f"{source} holds no tiling call{', and is not UTF-8 text' * (chr(0) in text)}. Conv3d logs with "
            "ASCEND_GLOBAL_LOG_LEVEL=0. A stock vllm-ascend build logs nothing for the causal conv: give OP_LOGD a "
            "body in csrc/common/include/tiling_base/error_log.h, and rebuild."
        )
    return calls


def _drafts(text: str) -> Iterator[Draft]:
    """Threads may interleave, so each has its own readers."""
    threads: defaultdict[Any, list[log_messages.Reader]] = defaultdict(
        lambda: [kind() for kind in log_messages.READERS]
    )
    for number, line in enumerate(io.StringIO(text.replace("\xa0", " "), newline=None), 1):
        if not log_messages.WORTH_READING.search(line):
            continue
        thread, message = _THREAD.search(line), _PREFIX.sub("", line, count=1).strip()
        if not line.endswith("\n"):  # the last number of a log that was cut may have lost digits
            message = re.sub(r"\w+: *-?\d+$", "", message)
        with contextlib.suppress(StopIteration):
            next(reader for reader in threads[thread and thread.groups()] if reader.takes(message, number))
    for readers in threads.values():
        for reader in readers:
            yield from reader.drafts
