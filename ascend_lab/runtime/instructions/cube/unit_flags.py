"""The unit flag, with which Mmad and Fixpipe take turns on L0C without events of the kernel's own.

A device hands over each fractal as it is done. Here the whole result is handed over at once, and the schedule lets the
next user start one Mmad early.
"""

import functools

from ascend_lab.runtime.architecture import EVENTS, PIPES
from ascend_lab.runtime.core import Core
from ascend_lab.runtime.instructions.copies.leftovers import Runs
from ascend_lab.runtime.launch_log import UNIT_FLAG_ID, Kind, define
from ascend_lab.runtime.tensor import Tensor

TAKES, TAKES_AND_HANDS_OVER = 2, 3  # the values of `unit_flag`
_SET, _WAIT = define("SetFlag", Kind.SET), define("WaitFlag", Kind.WAIT)
_RESULT_FRACTAL_BYTES = 1024


def start_product(result: Tensor, length: int, unit_flag: int) -> None:
    """For an Mmad with a unit flag, before its accesses."""
    core = result.core
    if not _is_on(core, "Mmad", unit_flag):
        return
    fractals = _fractals(result.address, ((length, 1, 0, 0),))
    if core.modes.handed_over & fractals:
        core.fault(
            "deadlock",
            f"Mmad with unit_flag={unit_flag} waits for ever. An earlier Mmad has handed {result.buffer.name} over, "
            "and no Fixpipe has handed all of it back. Give unit_flag=3 only to the last Mmad of a sum, and 2 to the "
            "others. Then write the whole result out with unit_flag=3.",
        )
    if unit_flag == TAKES_AND_HANDS_OVER:
        core.modes.handed_over |= fractals
    _take_result(result, length, "FIX_M")


def start_write_out(result: Tensor, length: int, reads: tuple[Runs, ...], unit_flag: int) -> None:
    """For a Fixpipe, before its accesses. The `reads` lie within `length` bytes."""
    core, name, fractals = result.core, result.buffer.name, _fractals(result.address, reads)
    if _is_on(core, "Fixpipe", unit_flag):
        if fractals & ~core.modes.handed_over:
            core.fault(
                "deadlock",
                f"Fixpipe with unit_flag={unit_flag} waits for ever, because no Mmad has handed over all that it reads "
                f"of {name}. Give the last Mmad unit_flag=3. If an earlier Fixpipe reads the same part, give that one "
                "unit_flag=2.",
            )
    elif fractals & core.modes.handed_over:
        message = (
            f"Mmad has handed {name} over with unit_flag=3, and Fixpipe has unit_flag={unit_flag}. So it is never "
            "handed back, and the next Mmad with a unit flag waits for ever. Give Fixpipe unit_flag=3 too."
        )
        core.log.report("error", "misuse", message)
    else:
        return
    # After a finding too, so that the one mistake is not also reported as a race or a deadlock.
    if unit_flag != TAKES:
        core.modes.handed_over &= ~fractals
    _take_result(result, length, "M_FIX")


def _is_on(core: Core, name: str, unit_flag: int) -> bool:
    if 0 < unit_flag < TAKES:
        message = f"{name} has unit_flag={unit_flag}. Give 0 for no flag, 2 to keep L0C, or 3 to hand it over."
        core.log.report("error", "field_limit", message)
    return unit_flag >= TAKES


@functools.lru_cache(256)
def _fractals(address: int, accesses: tuple[Runs, ...]) -> int:
    """A bit for each fractal of L0C that these bytes lie in."""
    bits = 0
    for length, repeats, stride, offset in accesses:
        for repeat in range(repeats):
            start = int(address + offset + repeat * stride)
            first, last = start // _RESULT_FRACTAL_BYTES, (start + int(length) - 1) // _RESULT_FRACTAL_BYTES
            bits |= (2 << last) - (1 << first)
    return bits


def _take_result(result: Tensor, length: int, event: str) -> None:
    """Waits for whatever handed these bytes of L0C over."""
    core, pipe = result.core, PIPES.index(event.split("_")[1])
    for (handed_by, start, end), entry in core.modes.unit_flags.items():
        if handed_by == event and start < result.address + length and result.address < end:
            core.order(_WAIT, pipe, UNIT_FLAG_ID, EVENTS.index(event), entry)


def hand_result_over(result: Tensor, length: int, event: str) -> None:
    core, pipe = result.core, PIPES.index(event.split("_")[0])
    core.modes.unit_flags[event, result.address, result.address + length] = core.log.count
    core.order(_SET, pipe, UNIT_FLAG_ID, EVENTS.index(event), 0, core.log.site())
