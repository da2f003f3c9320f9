"""The unit flag, with which Mmad and Fixpipe take turns on L0C without events of the kernel's own.

A device hands over each fractal as it is done. Here the whole result is handed over at once, so the predicted time has
less overlap.
"""

from ascend_lab.runtime.architecture import EVENTS, PIPES
from ascend_lab.runtime.launch_log import Kind, define
from ascend_lab.runtime.tensor import Tensor

TAKES, TAKES_AND_HANDS_OVER = 2, 3  # the values of `unit_flag`
_SET, _WAIT = define("SetFlag", Kind.SET), define("WaitFlag", Kind.WAIT)


def take_result(result: Tensor, length: int, event: str) -> None:
    """Waits for whatever handed these bytes of L0C over."""
    core, pipe = result.core, PIPES.index(event.split("_")[1])
    for (handed_by, start, end), entry in core.modes.unit_flags.items():
        if handed_by == event and start < result.address + length and result.address < end:
            core.order(_WAIT, pipe, 0, EVENTS.index(event), entry)


def hand_result_over(result: Tensor, length: int, event: str) -> None:
    core, pipe = result.core, PIPES.index(event.split("_")[0])
    core.modes.unit_flags[event, result.address, result.address + length] = core.log.count
    core.order(_SET, pipe, 0, EVENTS.index(event), 0, core.log.site())
