"""Runs an instruction in which each lane's result depends on that lane alone, in either of its forms."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.hardware.instructions.table import INSTRUCTIONS
from ascend_lab.hardware.vector_costs import BLOCK_BYTES
from ascend_lab.runtime.core import Core
from ascend_lab.runtime.instructions.vector.call import VectorOperation, widened
from ascend_lab.runtime.instructions.vector.masks import Mask, Walk, first_elements, masked_walk
from ascend_lab.runtime.instructions.vector.strides import (
    BinaryRepeatParams,
    LaneLayout,
    UnaryRepeatParams,
    active_lanes,
    dense_layout,
    sharing_of,
    touch_all,
    walk_plan,
)
from ascend_lab.runtime.launch_log import READ, WRITE
from ascend_lab.runtime.ordering.padding import as_elements, marks_of, merged_marks
from ascend_lab.runtime.tensor import Tensor

Formula = Callable[..., Any]  # from the values of the sources to those of `dst`
Strides = Sequence[int]  # a struct of repeat parameters, or its fields as a tuple
_ACCUMULATING = [row.key for row in INSTRUCTIONS.values() if row.accumulates]


class LaneWise(VectorOperation):
    """An instruction with a form that takes a count, and a form that takes a mask, repeats and strides.

    Args:
        key: Its row of the table.
        reads_dst: Whether its formula takes the old values of `dst` first.
        on_bits: Whether its formula takes the elements as they are stored. If not, 16-bit floats are widened.
        struct: The class of its repeat parameters. By default, the usual one for its number of operands.
    """

    def __init__(self, key: str, reads_dst: bool = False, on_bits: bool = False, struct: Any = None) -> None:
        super().__init__(key)
        self.reads_dst, self._loaded = reads_dst, np.asarray if on_bits else widened
        self.struct = struct or (BinaryRepeatParams if len(self.row.operands) == 3 else UnaryRepeatParams)

    def run(
        self,
        formula: Formula,
        dst: Tensor,
        sources: tuple[Tensor, ...],
        count: Any,
        repeat_times: int | None = None,
        params: Strides | None = None,
        mask: Mask | None = None,
        is_set_mask: bool = True,
        mode: str = "",
    ) -> None:
        """Takes the arguments as the instruction got them. `mode` is as in the table."""
        if repeat_times is not None or params is not None or mask is not None or not is_set_mask or count is None:
            self.check_operands(dst, *sources, mode=mode)
            like = sources[0] if sources else dst
            walk, strides = self.walk(
                like, max(like.itemsize, dst.itemsize), count, repeat_times, params, mask, is_set_mask
            )
            return self.run_on_walk(formula, dst, sources, walk, strides)

        # Most instructions of most kernels come here, so the usual case calls as little as it can.
        dtype, itemsize, start = dst.dtype, dst.itemsize, dst.address
        written_bytes = count * itemsize
        reads = [(dst, written_bytes)] if self.reads_dst else []
        is_checked, meets = (dst.core.instruction_set, mode, (dtype,)) in self._allowed, False
        for source in sources:
            length = count * source.itemsize
            reads.append((source, length))
            if source.dtype is not dtype:
                is_checked, itemsize = False, max(itemsize, source.itemsize)
            if -length < source.address - start < written_bytes and source.buffer.space is dst.buffer.space:
                meets |= source.address != start or length != written_bytes or self.row.overlap == "none"
        if not is_checked:
            if self.row.as_halves and dst.core.instruction_set == "910B" and dtype.name in self.row.as_halves:
                return self._run_on_halves(formula, dst, sources, count)
            self.check_operands(dst, *sources, mode=mode)
        wants_values = self.record(dst, written_bytes, reads, count, itemsize)
        if (meets or dst.core.padding) and count:
            walk = first_elements(operator.index(count), itemsize)
            layouts = [dense_layout(walk, each.itemsize) for each in (dst, *sources)]
            self._finish(formula, dst, sources, layouts, sources if meets else (), merged_marks)
        elif wants_values:
            dst.array(count)[:] = formula(*[self._loaded(tensor.array(count)) for tensor, _ in reads])
        return None

    def _run_on_halves(self, formula: Formula, dst: Tensor, sources: tuple[Tensor, ...], count: int) -> None:
        self.require_one_dtype(dst, *sources)
        message = f"On the 910B, {self.name} takes {dst.dtype} as 16-bit elements, so its count covers half as many."
        dst.core.log.report("warning", "unsupported_dtype", f"{message} {self.row.dtype_advice}")
        dst, *halves = (each.reinterpret_cast("int16") for each in (dst, *sources))
        self.run(formula, dst, tuple(halves), count)

    def walk(
        self,
        like: Tensor,
        itemsize: int,
        count: Any,
        repeat_times: int | None,
        params: Strides | None,
        mask: Mask | None,
        is_set_mask: bool,
    ) -> tuple[Walk, Strides]:
        """Checks the arguments of any form but the plain count, and gives what they mean."""
        core = like.core
        if not is_set_mask and repeat_times is None and params is None:  # the count is in the mask register
            repeat_times, params = 1, self.struct()
        if repeat_times is None or params is None or (is_set_mask and (count is None) == (mask is None)):
            self.refuse_form(core)
        strides = self.checked_strides(core, repeat_times, params)
        self.check_strided_dtype(like)
        return masked_walk(core, count if mask is None else mask, repeat_times, itemsize, is_set_mask), strides

    def refuse_form(self, core: Core) -> NoReturn:
        core.fault("misuse", f"{self.name} ends with a count, or with a mask, repeat_times and {self.struct.__name__}.")

    def checked_strides(self, core: Core, repeat_times: int, params: Strides) -> Strides:
        strides, fields = tuple(map(operator.index, params)), self.struct._fields
        if (call := (core.instruction_set, operator.index(repeat_times), strides)) not in self._fitting:
            if len(strides) != len(fields):
                core.fault("misuse", f"{self.name} takes {self.struct.__name__}({', '.join(fields)}), not {params}.")
            if self.check_fields(core, ("repeat_times", *fields), (repeat_times, *strides)):
                self.remember_fitting(call)
        return strides

    def run_on_walk(
        self,
        formula: Formula,
        dst: Tensor,
        sources: tuple[Tensor, ...],
        walk: Walk,
        strides: Strides,
        timed_repeats: int = 0,
        on_marks: Formula = merged_marks,
    ) -> None:
        """`timed_repeats` is for a walk whose repeats are longer than the unit's. `on_marks` is for `Padding`."""
        core, tensors = dst.core, (dst, *sources)
        self.require_ub(tensors)
        if not walk.repeats:
            return
        plan = walk_plan(walk, tuple(strides), *[each.itemsize for each in tensors])
        if not strides[0] and walk.bits.bit_length() * dst.itemsize > BLOCK_BYTES:
            message = f"{self.name} has a block stride of 0 for dst, so the blocks of a repeat overwrite one another."
            core.log.report("error", "field_limit", message)
        near, (dst_bytes, writes) = [], plan.accesses[0]
        for place, source in enumerate(sources, 1):
            source_bytes, reads = plan.accesses[place]
            touch_all(source, reads, READ)
            shift = source.address - dst.address
            if -source_bytes < shift < dst_bytes and (
                shift or not plan.is_dst_alike[place] or self.row.overlap == "none"
            ):
                near.append(source)
        if self.reads_dst:
            touch_all(dst, writes, READ)
            near += [] if plan.is_dst_alike[0] else [dst]
        touch_all(dst, writes, WRITE)
        self.issue(core, plan.elements, timed_repeats or walk.repeats, plan.widest_itemsize)
        if near or core.values or core.padding:
            self._finish(formula, dst, sources, plan.layouts, near, on_marks)

    def _finish(
        self,
        formula: Formula,
        dst: Tensor,
        sources: tuple[Tensor, ...],
        layouts: Sequence[LaneLayout],
        near: Sequence[Tensor],
        on_marks: Formula,
    ) -> None:
        """Checks the operands that lie `near` to `dst` for overlap, and computes the values."""
        operands = list(zip(sources, layouts[1:], strict=True))
        in_turn = False
        for position, (source, layout) in enumerate(operands):
            if source in near:
                in_turn |= self._check_sharing(dst, layouts[0], source, layout, position)
        if self.reads_dst:
            operands.insert(0, (dst, layouts[0]))
            if dst in near:
                in_turn |= self._check_sharing(dst, layouts[0], dst, layouts[0], -1)

        def compute(formula: Formula, loaded: Callable[[Array], Array]) -> None:
            for part in _repeats(layouts[0].walk) if in_turn else (slice(None),):
                values = formula(*[loaded(layout.read(tensor, part)) for tensor, layout in operands])
                layouts[0].write(dst, values, part)

        if dst.core.values:
            compute(formula, self._loaded)
        if padding := dst.core.padding:
            may_read_register = on_marks is not merged_marks and bool(dst.core.mask.compared_marks.any())
            padding.follow(
                lambda: compute(lambda *marks: as_elements(on_marks(*marks), dst.dtype), marks_of), may_read_register
            )

    def _check_sharing(self, dst: Tensor, written: LaneLayout, src: Tensor, read: LaneLayout, position: int) -> bool:
        """Returns whether a repeat reads what an earlier one wrote, so that they must be computed in turn."""
        sharing, overlap = sharing_of(written, read, src.address - dst.address), self.row.overlap
        accumulating = self.row.accumulates if position == 1 else ()
        accumulates = dst.dtype.name in accumulating and 0 in (written.rep_stride, read.rep_stride)
        fix = "Use the very same bytes, or separate ones."
        if overlap == "any" or not sharing.at_all:
            pass
        elif overlap == "none" or (self.reads_dst and src.dtype != dst.dtype):
            self.report_overlap(dst, "a source lies there too. It cannot work in place: give each its own bytes.")
        elif sharing.shifted_in_repeat and src.itemsize == dst.itemsize:
            self.report_overlap(dst, f"a source overlaps that in part, within one repeat. {fix}")
        elif sharing.overwrites_unread and not accumulates:
            if src.itemsize < dst.itemsize:
                fix = "To widen in place, keep the source in the upper half of the buffer."
            elif accumulating and not written.rep_stride:
                fix = f"It may accumulate over repeats only in {', '.join(accumulating)}."
            elif not written.rep_stride:
                fix = f"Only {', '.join(_ACCUMULATING)} may accumulate over repeats, and only through src1."
            self.report_overlap(dst, f"it overwrites elements of a source that it has yet to read. {fix}")
        return sharing.overwrites_unread


def _repeats(walk: Walk) -> list[slice]:
    """Each repeat's part of the elements."""
    edges = np.searchsorted(active_lanes(walk)[0], np.arange(walk.repeats + 1)).tolist()
    return list(itertools.starmap(slice, itertools.pairwise(edges)))
