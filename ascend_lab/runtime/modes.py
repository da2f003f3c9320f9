"""What the copies, matrix products and library calls of a core keep from one instruction to the next."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.runtime.launch_log import Buffer

_MOST_L1_BLOCKS = 2**15  # the largest L1 has 1 MiB


class Leftovers:
    """Where unwritten bytes of L1 have been carried. `instructions/copies/leftovers.py` keeps it up to date."""

    def __init__(self) -> None:
        self.written_l1_blocks = bytearray(_MOST_L1_BLOCKS)
        self.codes: dict[str, Array] = {}  # for each byte of a memory that holds any: 0, or where it came from
        self.loads: list[tuple[str, int, Buffer]] = []  # that carried some: the instruction, its site, its source
        self.met_one_row = False  # an Mmad with m = 1 has read some


class Modes:
    def __init__(self) -> None:
        self.atomic = ""  # "add", "max" or "min" while it is on
        self.atomic_dtype: np.dtype[Any] | None = None
        self.hf32 = False
        self.atomic_site = self.hf32_site = 0
        self.pad_value: float | Array | None = None  # an array of bytes, if it was given as bits or with a dtype
        self.last_fill = b""  # eight bytes of what the last fill of global memory left in UB
        self.unit_flags: dict[tuple[str, int, int], int] = {}  # by event and range of L0C: the entry that set it
        self.handed_over = 0  # a bit for each fractal of L0C whose unit flag is set
        self.leftovers = Leftovers()
        self.library_plans: dict[tuple[object, ...], Any] = {}  # `library/routine.py` keeps them for loops

    def left_on(self) -> Iterator[tuple[str, int]]:
        """What the next kernel on this core would meet: a message, and the site that turned the mode on."""
        still_on = "is still on when the kernel ends, which the next kernel on this core may meet."
        if self.atomic:
            yield f"Atomic {self.atomic} {still_on} Call set_atomic_none after the last copy.", self.atomic_site
        if self.hf32:
            yield f"HF32 {still_on} Call set_hf32_mode(False) after the last Mmad.", self.hf32_site

    def reset(self) -> None:
        """What `TPipe.reset` does to them. On the 910B it leaves HF32 and the pad value as they are."""
        self.atomic = ""
