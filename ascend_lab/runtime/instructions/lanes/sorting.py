"""Sorting and merging. A sorted list holds records of 8 B, each with a score and an index."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array
from ascend_lab.runtime.instructions.lanes.cross_lane import CrossLane, require_values
from ascend_lab.runtime.instructions.vector.footprints import in_a_row, read_with_padding
from ascend_lab.runtime.instructions.vector.signatures import documented
from ascend_lab.runtime.launch_log import PEEK, READ, WRITE
from ascend_lab.runtime.tensor import Tensor, as_dtype

_SORT32, _SORT, _MERGE, _CONCAT, _EXTRACT = map(CrossLane, ("Sort32", "Sort", "MrgSort", "Concat", "Extract"))
_GROUP = 32  # scores in a repeat
_RECORD_BYTES = 8
_MOST_LISTS = 4
_LISTS_OF_VALID_BIT = {0b11: 2, 0b111: 3, 0b1111: 4}
_GROUPS = "How many groups of 32 scores there are."
_INDICES = "A uint32 tensor in UB, with an index for each score."


class MrgSortSrcList(NamedTuple):
    """The sorted lists. Those that `valid_bit` leaves out may be None."""

    src1: Tensor
    src2: Tensor
    src3: Tensor | None = None
    src4: Tensor | None = None


class MrgSort4Info(NamedTuple):
    """The lengths count records. With `if_exhausted_suspension`, the merge stops when a list comes to its end."""

    element_lengths: Sequence[int] = (0, 0, 0, 0)
    if_exhausted_suspension: bool = False
    valid_bit: int = 0
    repeat_times: int = 1


def _records(tensor: Tensor, count: int) -> Array:
    return tensor.reinterpret_cast("uint64").array(count)


def _field(records: Array, dtype: Any, position: int) -> Array:
    """The scores are at position 0, and the indices at -1."""
    return np.asarray(records.view(dtype).reshape(len(records), -1)[:, position])


def _largest_first(scores: Array) -> Array:
    return np.argsort(-scores.astype(float), kind="stable")


def _sort(operation: CrossLane, dst: Tensor, scores: Tensor, indices: Tensor, repeats: int, tmp: Tensor | None) -> None:
    """With `tmp`, the sorted groups are then merged into one list, four lists at a time."""
    core, count = dst.core, _GROUP * repeats
    operation.check_call(dst, scores, repeat_times=repeats)
    indices, length_bytes = operation.unsigned("its indices", indices), count * _RECORD_BYTES
    if not repeats:
        return
    core.touch(scores, count * scores.itemsize, READ)
    read_with_padding(
        indices, count * indices.itemsize, _GROUP * indices.itemsize, PEEK
    )  # those of padding end up last
    for source in (scores, indices):
        read = in_a_row(repeats, _GROUP, source.itemsize)
        operation.check_order(dst, in_a_row(repeats, _GROUP, _RECORD_BYTES), source, read)
    records = np.zeros(count, np.uint64)
    if core.values:
        _field(records, dst.dtype, 0)[:], _field(records, np.uint32, -1)[:] = scores.array(count), indices.array(count)
        lists = (repeats, _GROUP) if tmp is None else (1, count)
        records = np.take_along_axis(records.reshape(lists), _largest_first(scores.array(count).reshape(lists)), -1)
    rounds = 0
    if tmp is not None:
        rounds = next(each for each in itertools.count() if _MOST_LISTS**each >= repeats)
        operation.use_scratch("tmp", tmp, length_bytes)
        if rounds:
            operation.check_overlap(dst, length_bytes, tmp, min(length_bytes, tmp.end - tmp.address), "tmp")
    core.touch(dst, length_bytes, WRITE)
    operation.issue(core, count, (1 + rounds) * repeats, dst.itemsize, 1 + 2 * rounds)  # a copy in each round
    if core.values:
        _records(dst, count)[:] = records.ravel()


@documented("Sort32", src0="The scores: a tensor in UB.", src1=_INDICES, repeat_times=_GROUPS)
def sort32(dst: Tensor, src0: Tensor, src1: Tensor, repeat_times: int) -> None:
    _sort(_SORT32, dst, src0, src1, repeat_times, None)


@documented(
    "Sort",
    concat="The scores: a tensor in UB.",
    index=_INDICES,
    tmp="Working space in UB.",
    repeat_times=_GROUPS,
    is_full_sort="Whether to make one sorted list. If not, each group is sorted alone.",
)
def sort(dst: Tensor, concat: Tensor, index: Tensor, tmp: Tensor, repeat_times: int, *, is_full_sort: bool) -> None:
    _sort(_SORT, dst, concat, index, repeat_times, tmp if is_full_sort else None)


@documented("Concat", src="The scores: a tensor in UB.", tmp="Not used.", repeat_times="Not used.")
def concat(src: Tensor, tmp: Tensor, repeat_times: int) -> Tensor:
    """AscendC's first argument is the result here."""
    _CONCAT.check_call(src)
    return src


@documented(
    "Extract",
    dst_value="The tensor in UB that gets the scores.",
    dst_index="The uint32 tensor in UB that gets the indices.",
    sorted_records="The records: a tensor in UB.",
    repeat_times=_GROUPS,
)
def extract(dst_value: Tensor, dst_index: Tensor, sorted_records: Tensor, repeat_times: int) -> None:
    core, count = dst_value.core, _GROUP * repeat_times
    _EXTRACT.check_call(dst_value, sorted_records, repeat_times=repeat_times)
    dst_index = _EXTRACT.unsigned("dst_index", dst_index)
    if core.instruction_set != "950":
        core.mask.value, core.mask.counts = 0, False
    if not repeat_times:
        return
    read_with_padding(sorted_records, count * _RECORD_BYTES, _GROUP * _RECORD_BYTES)
    for dst in (dst_value, dst_index):
        core.touch(dst, count * dst.itemsize, WRITE)
    _EXTRACT.check_overlap(dst_value, count * dst_value.itemsize, sorted_records, count * _RECORD_BYTES)
    written, read = in_a_row(repeat_times, _GROUP, dst_index.itemsize), in_a_row(repeat_times, _GROUP, _RECORD_BYTES)
    _EXTRACT.check_order(dst_index, written, sorted_records, read)
    _EXTRACT.issue(core, count, repeat_times, dst_value.itemsize)

    def move() -> None:
        records = _records(sorted_records, count).copy()
        dst_value.array(count)[:] = _field(records, dst_value.dtype, 0)
        dst_index.array(count)[:] = _field(records, np.uint32, -1)

    core.move(move)


def _merged(lists: Sequence[Array], dtype: np.dtype[Any], stops: bool) -> tuple[Array, list[int]]:
    """The records in order, and how many come from each list."""
    # A record cannot pass those before it in its list. So a list that is not sorted gives a wrong order here too.
    keys = [np.minimum.accumulate(_field(each, dtype, 0)) for each in lists if len(each)]
    order, lengths = _largest_first(np.concatenate(keys)), [len(each) for each in lists]
    if stops:
        order = order[: np.isin(order, np.cumsum(lengths) - 1).argmax() + 1]
    list_of_record = np.repeat(np.arange(len(lists)), lengths)
    return np.concatenate(lists)[order], np.bincount(list_of_record[order], minlength=_MOST_LISTS).tolist()


def _merge_repeats(lists: Sequence[Tensor], lengths: Sequence[int], info: MrgSort4Info) -> int:
    gaps = {later.address - earlier.address for earlier, later in itertools.pairwise(lists)}
    is_regular = len(lists) == _MOST_LISTS and {length * _RECORD_BYTES for length in lengths} == gaps and len(gaps) == 1
    if info.repeat_times <= 1 or (is_regular and not info.if_exhausted_suspension):
        return info.repeat_times
    message = (
        f"MrgSort has repeat_times={info.repeat_times}, and runs once. It repeats only over four lists of one length "
        "that follow one another, and without if_exhausted_suspension. Use a loop."
    )
    lists[0].core.log.report("warning", "field_limit", message)
    return 1


@documented(
    "MrgSort",
    src="`MrgSortSrcList`, or a tuple of the lists.",
    params="`MrgSort4Info`. In the high-level form, the four lengths.",
    valid_bit="In the high-level form: as in `MrgSort4Info`.",
    repeat_times="Likewise.",
    is_exhausted_suspension="Likewise.",
)
def mrg_sort(
    dst: Tensor,
    src: Sequence[Any],
    params: Sequence[Any],
    valid_bit: int | None = None,
    repeat_times: int = 1,
    *,
    is_exhausted_suspension: bool = False,
) -> tuple[int, ...]:
    """The high-level form's `sortedNum` is the result here, and not an argument."""
    core = dst.core
    info = MrgSort4Info(*(params if valid_bit is None else (params, is_exhausted_suspension, valid_bit, repeat_times)))
    if (used := _LISTS_OF_VALID_BIT.get(info.valid_bit)) is None:
        core.fault("field_limit", f"MrgSort has valid_bit={info.valid_bit}. Use 3, 7 or 15, for 2, 3 or 4 lists.")
    lists, lengths = src[:used], info.element_lengths[:used]
    if len(lists) < used or len(lengths) < used or None in lists:
        core.fault("misuse", f"MrgSort has valid_bit={info.valid_bit}, so it needs {used} lists and their lengths.")
    _MERGE.check_call(dst, *lists, repeat_times=info.repeat_times)
    _MERGE.check_fields(core, ["element_lengths"] * used, lengths)
    repeats, total, stops = _merge_repeats(lists, lengths, info), sum(lengths), info.if_exhausted_suspension
    taken = [*lengths, *[0] * (_MOST_LISTS - used)]
    if not repeats or not total:
        return (0,) * _MOST_LISTS
    if stops:
        require_values(core)
    for tensor, length in zip(lists, lengths, strict=True):
        if length:
            _MERGE.check_alignment("src", tensor)
            core.touch(tensor, length * _RECORD_BYTES, READ, repeats, total * _RECORD_BYTES, aligned=False)
    results = []
    for first in range(0, repeats * total if core.values else 0, total):
        parts = [_records(tensor, first + length)[first:] for tensor, length in zip(lists, lengths, strict=True)]
        records, taken = _merged(parts, dst.dtype, stops)
        results.append(records)
    count = repeats * sum(taken)
    core.touch(dst, count * _RECORD_BYTES, WRITE)
    for tensor, length in zip(lists, lengths, strict=True):
        _MERGE.check_overlap(dst, count * _RECORD_BYTES, tensor, ((repeats - 1) * total + length) * _RECORD_BYTES)
    _MERGE.issue(core, count, ceil_div(count, _GROUP), dst.itemsize)
    if core.values:
        _records(dst, count)[:] = np.concatenate(results)
    core.mask.merged = tuple(taken)
    return core.mask.merged


def get_sort_len(count: int, dtype: Any) -> int:
    """AscendC's `GetSortLen` and `GetSortOffset`: how many elements of a tensor so many sorted records take up.

    Args:
        count: How many records there are.
        dtype: The dtype of the scores.
    """
    return count * _RECORD_BYTES // as_dtype(dtype).itemsize


get_sort_offset = get_sort_len
