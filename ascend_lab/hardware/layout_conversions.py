"""The time of CANN's stock TransData, which converts a tensor between a plain format and a packed one.

Its source is not public, so this is a model of what any such kernel must do. All vector cores share the bytes, and
each unbroken run of the plain tensor costs a core some time of its own.
"""

import functools
import math
from typing import NamedTuple

from ascend_lab._util.integers import ceil_div
from ascend_lab.errors import ProblemError
from ascend_lab.hardware.chip import Chip
from ascend_lab.hardware.costs import launch_ns
from ascend_lab.hardware.memory import shared_ns_per_byte
from ascend_lab.hardware.vector_costs import BLOCK_BYTES

CHANNELS_FIRST = ("NCHW", "NCDHW")
PLAIN_FORMATS = (*CHANNELS_FIRST, "ND", "NHWC", "NDHWC")
PACKED_FORMATS = ("NC1HWC0", "NDC1HWC0", "FRACTAL_Z", "FRACTAL_Z_3D", "FRACTAL_NZ")


class Conversion(NamedTuple):
    """One launch. Each shape is that of the tensor as stored, so the packed one includes its padding."""

    from_format: str
    to_format: str
    from_shape: tuple[int, ...]
    to_shape: tuple[int, ...]
    itemsize: int


def conversion_ns(chip: Chip, conversion: Conversion) -> float:
    """The predicted time of the launch. It is NaN on a chip without vector cores."""
    if not (cores := chip.vector_cores):
        return math.nan
    read, written = (math.prod(shape) * conversion.itemsize for shape in (conversion.from_shape, conversion.to_shape))
    machine = _inside_a_model(chip).machine(read, written, 0)
    costs, core_bytes = machine.costs, (read + written) / cores
    core_ns = core_bytes / costs.conversion_core_gbps + ceil_div(_pieces(conversion), cores) * costs.conversion_piece_ns
    memory_ns = core_bytes * shared_ns_per_byte(machine, read + written, core_bytes, 0.0)
    return launch_ns(machine, cores) + 1000 * costs.conversion_start_us + max(core_ns, memory_ns)


@functools.lru_cache(maxsize=16)
def _inside_a_model(chip: Chip) -> Chip:
    """A conversion reads what the launch before it has just written, so tensors that fit in L2 are there."""
    return chip.replace(l2="warm")


def _pieces(conversion: Conversion) -> int:
    """The runs that the plain tensor is cut into: its channels' planes, or else its rows. Tiny ones share a block."""
    source, target, from_shape, to_shape, itemsize = conversion
    if source in PLAIN_FORMATS and target in PACKED_FORMATS:
        plain_format, shape = source, from_shape
    elif source in PACKED_FORMATS and target in PLAIN_FORMATS:
        plain_format, shape = target, to_shape
    else:
        raise ProblemError(f"A conversion from {source} to {target} is not modelled.", "not_modelled")
    runs = math.prod(shape[:2] if plain_format in CHANNELS_FIRST else shape[:-1])
    return min(runs, ceil_div(math.prod(shape) * itemsize, BLOCK_BYTES))
