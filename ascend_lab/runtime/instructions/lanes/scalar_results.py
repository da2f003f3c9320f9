"""The calls that give the scalar unit a number: what a reduction or a merge has left in a register, and ScalarCast."""

from typing import Any

import numpy as np

from ascend_lab._util.arguments import one_of
from ascend_lab.runtime.architecture import S
from ascend_lab.runtime.core import Core, current_core
from ascend_lab.runtime.instructions.lanes.cross_lane import require_values
from ascend_lab.runtime.instructions.operation import Operation
from ascend_lab.runtime.instructions.vector.conversions import RoundMode, converted
from ascend_lab.runtime.instructions.vector.signatures import documented, python_name
from ascend_lab.runtime.launch_log import KernelFault, Kind, define
from ascend_lab.runtime.tensor import as_dtype

_DTYPE = "The dtype of the reduction, if you want it checked."
_SCALAR_CAST = Operation("ScalarCast")


class _RegisterRead(Operation):
    """`writer` says which call fills the register."""

    def __init__(self, key: str, writer: str) -> None:
        super().__init__(key)
        self.op, self.writer = define(key, Kind.SCALAR), writer

    def wait_for(self, core: Core, held: Any) -> Any:
        """Gives what the register holds, once the vector unit has got that far."""
        if held is None:
            message = f"{self.name} reads a register that nothing has written. Call {self.writer} first."
            core.fault("unwritten_read", message)
        if core.pipe is not None:
            core.pipe.fence("V_S")
        core.issue(self.op, S, np.dtype(np.uint64).itemsize)
        return held

    def as_number(self, core: Core, value: np.generic, dtype: Any) -> Any:
        self.check_dtypes(core, value.dtype)
        if dtype is not None and as_dtype(dtype) != value.dtype:
            message = f"{python_name(self.name)} reads {as_dtype(dtype)}, and the reduction was of {value.dtype}."
            core.log.report("error", "misuse", f"{message} Use the same dtype.")
        return value.item()


_TOTAL = _RegisterRead("GetAccVal", "reduce_sum with a count")
_EXTREME = _RegisterRead("GetReduceMaxMinCount", "whole_reduce_max or whole_reduce_min")
_MERGED = _RegisterRead("GetMrgSortResult", "mrg_sort")


@documented("GetAccVal", dtype=_DTYPE)
def get_acc_val(dtype: Any = None) -> Any:
    core = current_core()
    require_values(core)
    return _TOTAL.as_number(core, _TOTAL.wait_for(core, core.mask.total), dtype)


@documented("GetReduceMaxMinCount", dtype=_DTYPE)
def get_reduce_max_min_count(dtype: Any = None) -> tuple[Any, int]:
    core = current_core()
    require_values(core)
    value, index = _EXTREME.wait_for(core, core.mask.extreme)
    if core.padding:
        core.padding.let_out(np.array(core.mask.extreme_mark))
    return _EXTREME.as_number(core, value, dtype), index


get_reduce_repeat_sum_spr, get_reduce_repeat_max_min_spr = get_acc_val, get_reduce_max_min_count


@documented("GetMrgSortResult")
def get_mrg_sort_result() -> tuple[int, ...]:
    core = current_core()
    return tuple(_MERGED.wait_for(core, core.mask.merged))


@documented(
    "ScalarCast", value="The number.", dtype="The dtype to convert it to.", round_mode="A `RoundMode`, or its name."
)
def scalar_cast(value: float, dtype: Any, round_mode: str) -> Any:
    source, mode = (
        np.array([value], np.float32),
        one_of("rounding mode", round_mode, RoundMode.__members__, KernelFault),
    )
    _SCALAR_CAST.check_dtypes(current_core(), as_dtype(dtype), source.dtype, mode=mode)
    return converted(source, as_dtype(dtype), mode).item()
