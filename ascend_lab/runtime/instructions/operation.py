"""The checks that a row of the instruction table implies."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from ascend_lab.hardware.instructions.table import INSTRUCTIONS, Dtypes, FieldRange
from ascend_lab.runtime.core import Core
from ascend_lab.runtime.tensor import Tensor

_MOST_REMEMBERED = 4096


class Operation:
    """A row of the table. A broken rule is a finding, and the kernel goes on wherever it can."""

    def __init__(self, key: str) -> None:
        self.row = INSTRUCTIONS[key]
        self.key, self.name = key, self.row.name
        self._mixes_dtypes = any(len(choice) > 1 for choices in self.row.dtypes.values() for choice in choices)
        # Loops only repeat their arguments, so those that passed a check are remembered.
        self._allowed: set[tuple[object, ...]] = set()
        self._fitting: set[tuple[object, ...]] = set()

    def check_operands(self, first: Tensor, *others: Tensor, mode: str = "") -> None:
        """Checks the dtypes of the row's `operands`."""
        core, dtype = first.core, first.dtype
        for other in others:
            if other.dtype is not dtype and other.dtype != dtype:
                if not self._mixes_dtypes:
                    self.require_one_dtype(first, other)
                return self.check_dtypes(core, dtype, *[each.dtype for each in others], mode=mode)
        if (core.instruction_set, mode, (dtype,)) not in self._allowed:
            self.check_dtypes(core, dtype, mode=mode)
        return None

    def require_one_dtype(self, first: Tensor, *others: Tensor) -> None:
        for other in others:
            if other.dtype != first.dtype:
                dtypes = f"{other.buffer.name} is {other.dtype} and {first.buffer.name} is {first.dtype}"
                first.core.fault("misuse", f"{self.name} needs one dtype, but {dtypes}. Cast first.")

    def check_dtypes(self, core: Core, *dtypes: np.dtype[Any], mode: str = "") -> None:
        """`dtypes` are those of the row's `operands`, or the one that they share. `mode` is as in the table."""
        chip = core.instruction_set
        if chip is None or (chip, mode, dtypes) in self._allowed:
            return
        names, choices = tuple(dtype.name for dtype in dtypes), self.row.dtypes[chip]
        if len(set(names)) == 1:
            names = names[:1] if names[:1] in choices else names[:1] * len(self.row.operands)
        modes = choices.get(names)
        if not choices:
            core.log.report("error", "unsupported_instruction", f"The {chip} has no {self.key}.")
        elif modes is None:
            message = f"The {chip} has no {self.key} for {self._described(names)}. {self._offer(choices, names)}"
            core.log.report("error", "unsupported_dtype", message)
        elif mode and modes and mode not in modes:
            offered = ", ".join(modes)
            message = f"The {chip} has no {self.key} with {mode} for {self._described(names)}. It has: {offered}."
            core.log.report("error", "unsupported_mode", message)
        else:
            self._allowed.add((chip, mode, dtypes))

    def _offer(self, choices: Iterable[Dtypes], names: Dtypes) -> str:
        """What the chip has instead."""
        if len(names) > 1 and self.row.operands[0] == "dst":
            targets = [each[0] for each in choices if set(each[1:] or each) == set(names[1:])]
            if targets:
                return f"From {names[1]}, dst can be: {', '.join(targets)}."
        advice = f" {self.row.dtype_advice}" if self.row.dtype_advice else ""
        return f"It has: {', '.join(map(self._described, choices))}.{advice}"

    def _described(self, names: Dtypes) -> str:
        if len(set(names)) == 1:
            return names[0]
        if self.row.operands[0] == "dst" and len(set(names[1:])) == 1:
            return f"{names[1]} to {names[0]}"
        return " and ".join(f"{name} {operand}" for name, operand in zip(names, self.row.operands, strict=True))

    def check_fields(self, core: Core, names: Iterable[str], values: Iterable[Any]) -> bool:
        """Whether all fit. A name that the row does not list is free."""
        ranges, all_fit = self.row.fields[core.instruction_set or "910B"], True
        for name, value in zip(names, values, strict=True):
            limits = ranges.get(name)
            if limits and (not limits.least <= operator.index(value) <= limits.most or value % limits.step):
                self._refuse_field(core, name, value, limits)
                all_fit = False
        return all_fit

    def check_struct(self, core: Core, params: Any) -> None:
        """A field that is None is not given. One that is a tuple holds several values."""
        call = (core.instruction_set, params)
        if call in self._fitting:
            return
        given = [
            (name, value)
            for name, held in zip(params._fields, params, strict=True)
            for value in (held if type(held) is tuple else [held])
            if value is not None
        ]
        if self.check_fields(core, *zip(*given, strict=True)):
            self.remember_fitting(call)

    def remember_fitting(self, call: tuple[object, ...]) -> None:
        if len(self._fitting) == _MOST_REMEMBERED:  # each tiling brings its own, so old ones make way
            self._fitting.clear()
        self._fitting.add(call)

    def _refuse_field(self, core: Core, name: str, value: int, limits: FieldRange) -> None:
        steps = f", in steps of {limits.step}" if limits.step > 1 else ""
        message = f"{self.key} has {name}={value}, and the field holds {limits.least} to {limits.most}{steps}."
        if value < limits.least:
            core.fault("field_limit", message)
        core.log.report("error", "field_limit", message)

    def check_alignment(self, operand: str, tensor: Tensor, needed_bytes: int = 0) -> None:
        """By default, as the row's `alignment` says. Touch the operand with `aligned=False`."""
        if tensor.address % (needed := needed_bytes or self.row.alignment[operand]):
            message = f"{self.name} has {operand} at address {tensor.address}, and needs a multiple of {needed}."
            tensor.core.log.report("error", "misaligned", message)

    def check_overlap(self, dst: Tensor, dst_bytes: int, src: Tensor, src_bytes: int, src_name: str = "") -> None:
        """For operands that are each one run of bytes. `src_name` is for one that may never overlap, as scratch."""
        shared_bytes = min(dst.address + dst_bytes, src.address + src_bytes) - max(dst.address, src.address)
        if shared_bytes <= 0 or dst.buffer.space is not src.buffer.space:
            return
        overlap = "none" if src_name else self.row.overlap
        if overlap == "none" or (overlap == "same" and (dst.address, dst_bytes) != (src.address, src_bytes)):
            fix = "Use the very same bytes, or separate ones." if overlap == "same" else "Give each its own bytes."
            self.report_overlap(dst, f"its {src_name or 'source'} shares {shared_bytes} B with that. {fix}")

    def report_overlap(self, dst: Tensor, how: str) -> None:
        start = dst.address - dst.buffer.address
        message = f"{self.name} writes to the buffer {dst.buffer.name} from byte {start} on, and {how}"
        dst.core.log.report("error", "operand_overlap", message)
