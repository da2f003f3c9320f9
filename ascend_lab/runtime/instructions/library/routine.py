"""Runs a library call: the checks on its operands, its working space, and its cost."""

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array
from ascend_lab.hardware.vector_costs import BLOCK_BYTES, REPEAT_BYTES
from ascend_lab.runtime.core import Core
from ascend_lab.runtime.instructions.library.working_space import REQUESTS, Need, Request, take_working_space
from ascend_lab.runtime.instructions.vector.call import VectorOperation, spoil, widened
from ascend_lab.runtime.instructions.vector.lane_wise import Formula
from ascend_lab.runtime.launch_log import PADDED, READ, SCRATCH, WRITE
from ascend_lab.runtime.ordering.padding import as_elements, marks_of, merged_marks
from ascend_lab.runtime.tensor import Tensor, name_of

_Struct = TypeVar("_Struct")
_KEPT_PLANS = 1024


class Rows(NamedTuple):
    """An operand: rows of `length` elements, back to back, perhaps with padding."""

    name: str
    tensor: Tensor
    length: int
    rows: int = 1
    used: int = 0  # the elements of a row that are data; 0 is all
    used_rows: int = 0

    @property
    def size_bytes(self) -> int:
        return self.rows * self.length * self.tensor.itemsize

    def access(self, mode: int) -> tuple[int, int, int, int]:
        """The arguments of `Core.touch` after the tensor."""
        itemsize = self.tensor.itemsize
        length, rows = self.length, self.rows
        if mode == READ:  # nothing need have written the padding
            length, rows = self.used or length, self.used_rows or rows
        return length * itemsize, mode, rows, self.length * itemsize

    def array(self) -> Array:
        return self.tensor.array(self.rows * self.length).reshape(self.rows, self.length)

    def shared_bytes(self, other: "Rows") -> int:
        if self.tensor.buffer.space is not other.tensor.buffer.space:
            return 0
        start, other_start = self.tensor.address, other.tensor.address
        return max(min(start + self.size_bytes, other_start + other.size_bytes) - max(start, other_start), 0)


class _Plan(NamedTuple):
    """What follows from where a call's operands lie."""

    scratch: tuple[Rows, ...]  # its working space, if it has any
    accesses: list[tuple[int, int, int, int, int]]  # each after its place among the outputs, inputs and scratch
    elements: int
    passes: int


class Routine(VectorOperation):
    """A row of the table that the vendor's library builds from several instructions."""

    def __init__(self, key: str) -> None:
        super().__init__(key)
        self.need = functools.lru_cache(_KEPT_PLANS)(self._need)

    def _need(self, dtype: str, least_bytes: int, all_bytes: int, source_is_reused: bool = False) -> Need:
        """From the row, for a source of `all_bytes` of which a pass takes `least_bytes` or more."""
        rows = max(self.row.scratch_rows.get(dtype, 0) - source_is_reused, 0)
        extra_bytes = self.row.scratch_extra_bytes.get(dtype, 0)
        return Need(rows * least_bytes + extra_bytes, rows * max(all_bytes, least_bytes) + extra_bytes)

    def struct(self, core: Core, kind: type[_Struct], given: Any) -> _Struct:
        """`given` is the struct, or a tuple of its fields."""
        if not isinstance(given, tuple) and not isinstance(given, Sequence):  # the second test is slow
            core.fault("misuse", f"{self.name} needs a {kind.__name__}, not {given!r}.")
        return kind(*map(operator.index, given))

    def check_shape(self, like: Tensor, rows: int, length: int, used: int, field: str = "") -> None:
        """`field` is the name of `length`, if rows must be whole blocks."""
        if rows < 1 or not 1 <= used <= length:
            message = f"{self.name} has {rows} rows of {length} elements, of which {used} are data."
            like.core.fault("field_limit", f"{message} Each must be 1 or more, and the data must fit in a row.")
        if field and length * like.itemsize % BLOCK_BYTES:
            message = f"{self.name} has {field}={length}, which is {length * like.itemsize} B of {like.dtype}."
            like.core.log.report("error", "misaligned", f"{message} Pad each row to a multiple of {BLOCK_BYTES} B.")

    def run_on_lanes(
        self,
        formula: Formula,
        dst: Tensor,
        sources: tuple[Tensor, ...],
        count: int | None,
        shared: Tensor | None = None,
        *,
        names: Sequence[str] = (),
        reuses_source: bool = False,
        in_place: Formula | None = None,
    ) -> None:
        """For a call in which each element's result depends on that element alone.

        `names` are those of the sources, if not the row's. `in_place` gives the values of a 910B whose routine
        overwrites its first source too early.
        """
        core, itemsize, first = dst.core, dst.itemsize, sources[0]
        self.check_operands(dst, *sources)
        count = first.size if count is None else operator.index(count)
        size_bytes, requests = count * itemsize, REQUESTS.get()
        if requests is not None:
            shared_bytes = None if shared is None else shared.size * shared.itemsize
            requests.append(Request(core.log.count, self.key, name_of(dst.dtype), reuses_source, shared_bytes))
        if count < 1:  # which does nothing, or is a misuse
            self.record(dst, 0, (), count, itemsize)
            return
        result, names = Rows("dst", dst, count), names or self.row.operands[1:]
        inputs = [Rows(names[place], source, count) for place, source in enumerate(sources)]
        need = self.need(name_of(dst.dtype), REPEAT_BYTES, size_bytes, reuses_source)
        spent = inputs if reuses_source else ()
        values = self.call([result], inputs, need, shared, ceil_div(size_bytes, REPEAT_BYTES), spent)
        follow_padding([result], inputs, merged_marks)
        if values is None:
            return
        same = [each.name for each in inputs if result.shared_bytes(each) == size_bytes]
        if in_place and inputs[0].name in same and self._writes_early(dst):
            result.array()[:] = in_place(*values)
        elif not all(self._works_in_place(dst, name) for name in same):
            spoil(result.array())
        else:
            result.array()[:] = formula(*values)

    def call(
        self,
        outputs: Sequence[Rows],
        inputs: Sequence[Rows],
        need: Need,
        shared: Tensor | None,
        repeats: int,
        spent: Sequence[Rows] = (),
    ) -> list[Array] | None:
        """Checks and records the call. Returns copies of the inputs' values, if values are wanted.

        `dst` is the first output. The `spent` inputs are left as garbage.
        """
        main, operands = inputs[0].tensor, (*outputs, *inputs)
        core = main.core
        # A line keeps only its first findings, so a call that a loop repeats need not be checked again.
        place = core.pipe and core.pipe.cursors["UB"] if shared is None else (shared.buffer, shared.address, shared.end)
        call: list[object] = [self, core.log.site(), need, place, len(spent)]
        for name, tensor, length, rows, used, used_rows in operands:
            call += (name, tensor.buffer, tensor.address, tensor.dtype, length, rows, used, used_rows)
        plans = core.modes.library_plans
        if (plan := plans.get(key := tuple(call))) is None:
            if len(plans) == _KEPT_PLANS:
                plans.clear()
            plan = plans[key] = self._checked_plan(outputs, inputs, need, shared, spent)
        scratch, accesses, elements, passes = plan
        operands += scratch
        for index, length, mode, rows, stride in accesses:
            core.touch(operands[index].tensor, length, mode, rows, stride)
        self.issue(core, elements, repeats, main.itemsize, passes)
        core.mask.reset()
        if not core.values:
            return None
        values = [widened(each.array().copy()) for each in inputs]
        for operand in (*spent, *scratch):
            spoil(operand.array())
        return values

    def _checked_plan(
        self, outputs: Sequence[Rows], inputs: Sequence[Rows], need: Need, shared: Tensor | None, spent: Sequence[Rows]
    ) -> _Plan:
        operands, core = (*outputs, *inputs), inputs[0].tensor.core
        self.require_ub(each.tensor for each in operands)
        self.require_ub(() if shared is None else (shared,))
        self._check_overlaps(outputs, inputs)
        space, passes = None, 1
        if core.instruction_set == "910B":  # the 950's routines keep their steps in registers
            space, passes = take_working_space(core, self.name, need, shared)
        scratch: tuple[Rows, ...] = ()
        if space is not None and self._is_apart(rows := Rows("working space", space, space.size), operands):
            scratch = (rows,)
        operands += scratch
        padded = [each for each in inputs if each.access(READ)[::2] != each.access(PADDED)[::2]]
        accesses = [
            (operands.index(operand), *operand.access(mode))
            for mode, touched in ((READ, inputs), (PADDED, padded), (SCRATCH, (*spent, *scratch)), (WRITE, outputs))
            for operand in touched
        ]
        return _Plan(scratch, accesses, max(each.rows * each.length for each in (outputs[0], inputs[0])), passes)

    def _writes_early(self, dst: Tensor) -> bool:
        """Whether the routine keeps its steps in `dst`, and not in registers or in float32 copies."""
        return dst.core.instruction_set == "910B" and not (self.row.widens and dst.itemsize == 2)

    def _works_in_place(self, dst: Tensor, source: str) -> bool:
        return self.row.overlap == "same" or source in self.row.works_in_place or not self._writes_early(dst)

    def _effect_in_place(self, dst: Tensor) -> str:
        return "It may work on a device, but nothing promises that."

    def _check_overlaps(self, outputs: Sequence[Rows], inputs: Sequence[Rows]) -> None:
        """Only `dst` may be an input, and only a source of its own shape."""
        for place, output in enumerate(outputs):
            for other in (*outputs[place + 1 :], *inputs):
                if not (shared_bytes := output.shared_bytes(other)):
                    continue
                dst = output.tensor
                may_be_same = not place and other.name.startswith(("src", "grad"))
                if not may_be_same or (dst.address, output.size_bytes) != (other.tensor.address, other.size_bytes):
                    how = f"{other.name} shares {shared_bytes} B with that. Give each its own bytes."
                    self.report_overlap(dst, how)
                elif not self._works_in_place(dst, other.name):
                    how = f"dst has the same bytes as {other.name}, which it overwrites before it has read them all."
                    self.report_overlap(dst, f"{how} It cannot work in place: give dst its own bytes.")
                elif self.row.overlap != "same":
                    message = f"{self.name} has the same bytes as dst and {other.name}, which the manual forbids."
                    fix = f"{self._effect_in_place(dst)} Give dst its own bytes."
                    dst.core.log.report("warning", "operand_overlap", f"{message} {fix}")

    def _is_apart(self, scratch: Rows, operands: Sequence[Rows]) -> bool:
        for operand in operands:
            if shared_bytes := scratch.shared_bytes(operand):
                how = f"its working space there shares {shared_bytes} B with {operand.name}. Give each its own bytes."
                self.report_overlap(scratch.tensor, how)
                return False
        return True


def row_repeats(operand: Rows) -> int:
    """For a routine that takes each row by itself."""
    return operand.rows * ceil_div(operand.length * operand.tensor.itemsize, REPEAT_BYTES)


def follow_padding(outputs: Sequence[Rows], inputs: Sequence[Rows], on_marks: Formula, axis: int = 1) -> None:
    """For the call just issued. `on_marks` gives the marks of the first output from those of the inputs.

    Any other output has one result for each line of it along `axis`.
    """

    def move_marks() -> None:
        marks = on_marks(*[marks_of(each.array()) for each in inputs])
        for output in outputs:
            of_output = marks if output is outputs[0] else marks.max(axis, keepdims=True)
            fitted = of_output if output.rows == len(of_output) else of_output.reshape(1, -1)
            output.array()[:] = as_elements(fitted, output.tensor.dtype)

    if padding := outputs[0].tensor.core.padding:
        padding.follow(move_marks)


def follow_padding_by_rows(outputs: Sequence[Rows], inputs: Sequence[Rows]) -> None:
    """For a call in which each row's results depend on that row alone. An input of one row serves them all."""

    def on_marks(*marks: Array) -> Array:
        used = [each[:, : rows.used or None] for each, rows in zip(marks, inputs, strict=True)]
        by_lane = [each for each in marks if each.shape[1] == outputs[0].length and outputs[0].rows == len(marks[0])]
        return merged_marks(*[each.max(1, keepdims=True) for each in used], *by_lane)

    follow_padding(outputs, inputs, on_marks)
