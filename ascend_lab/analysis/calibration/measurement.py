"""One timing from a device, and the forms in which a user may give it."""

import contextlib
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import pandas as pd

from ascend_lab._util.arguments import flag, one_of, positive
from ascend_lab._util.values import Value
from ascend_lab.analysis.tilings import kernel_for, plan, require_problem
from ascend_lab.errors import ArgumentError, AscendLabError
from ascend_lab.hardware import Chip
from ascend_lab.hardware.catalogue import catalogue_name
from ascend_lab.kernels import registry
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.base.tiling import Tiling

_ROW_KEYS = ("problem", "time_us", "tiling", "l2", "host_timed", "name", "chip", "block_dim", "lacks")


@dataclass(frozen=True)
class Measurement(Value):
    """A problem's measured time under a tiling, by default the vendor's.

    `time_us` is the profiler's task duration, unless `host_timed` says that it is the wall time of a call in a loop.
    `l2` is the state of the cache, if it differs from the chip's setting. `chip` names the device; without it, it is
    taken to be the chip at hand. One that is `of_older_code` is listed, but decides nothing. `Study.load` sets that if
    your kernel has changed.
    """

    problem: Problem
    time_us: float
    tiling: Tiling | None = None
    _: KW_ONLY
    l2: Literal["warm", "cold"] | None = None
    host_timed: bool = False
    name: str = ""
    chip: str = ""
    of_older_code: bool = False

    def __post_init__(self) -> None:
        require_problem(self.problem)
        if self.l2 is not None:
            one_of("l2 setting", self.l2, ("warm", "cold"))
        self._assign(
            time_us=float(positive("time_us", self.time_us)),
            host_timed=flag("host_timed", self.host_timed),
            of_older_code=flag("of_older_code", self.of_older_code),
            name=str(self.name),
            chip=str(getattr(self.chip, "name", self.chip)),
        )
        with contextlib.suppress(ArgumentError):  # the user's own chip may have any name
            self._assign(chip=self.chip and catalogue_name(self.chip))

    @property
    def label(self) -> str:
        return self.name or self.problem.describe()


def as_measurements(timings: Iterable[Any] | pd.DataFrame, chip: Chip) -> list[Measurement]:
    """Every form of timing that `calibrate`, `report` and `Study` take.

    Each is a `Measurement`, a `(problem, time_us)` or `(problem, tiling, time_us)` tuple, or a row with those names.
    A row's tiling fields are pinned on `chip`, as in `plan`. A table's rows without a problem are left out.
    """
    if isinstance(timings, pd.DataFrame):
        if not {"problem", "time_us"} <= set(timings):
            raise ArgumentError("A table of timings needs problem and time_us columns. profile_problems makes one.")
        timings = [
            {name: row[name] for name in _keys_of(row, chip) if name in row and not pd.isna(row[name])}
            for row in timings.dropna(subset="problem").to_dict("records")
        ]
    if isinstance(timings, str | Mapping) or not isinstance(timings, Iterable):
        raise ArgumentError(
            f"measurements must be a list of (problem, time_us), not {reprlib.repr(timings)}. "
            "read_times reads them from a file."
        )
    measurements = []
    for index, each in enumerate(timings):
        with naming_timing(index):
            measurements.append(_measurement(each, chip))
    return measurements


@contextlib.contextmanager
def naming_timing(index: int) -> Iterator[None]:
    """Says in an error which timing caused it."""
    try:
        yield
    except AscendLabError as error:
        error.args = (f"Timing {index}: {error}",)
        raise


def _keys_of(row: Mapping[Any, Any], chip: Chip) -> dict[str, str]:
    """What a row may hold, by each of its spellings: also the fields of its tiling, which are pinned."""
    tiling_type = registry.tiling_type(require_problem(row["problem"]), chip)
    fields = tiling_type.fields()
    spellings = {tiling_type.vendor_name(name): name for name in fields}
    spellings |= {name: name for name in (*_ROW_KEYS, *fields)}
    return {key: name for key, name in spellings.items() if key.isidentifier()}


def _measurement(given: Any, chip: Chip) -> Measurement:
    if isinstance(given, Measurement):
        return given
    if isinstance(given, Mapping) and {"problem", "time_us"} <= given.keys():
        keys = _keys_of(given, chip)
        fields = {keys[one_of("key", key, keys)]: value for key, value in given.items()}
        pins = {name: fields.pop(name) for name in list(fields) if name not in _ROW_KEYS}
        blocks, lacks, measurement = fields.pop("block_dim", None), fields.pop("lacks", ""), Measurement(**fields)
        if lacks:
            raise ArgumentError(f"Its profile lacks {lacks}. Give those to profile_problems, or leave the row out.")
        pins |= kernel_for(measurement.problem, chip).planner.pins_for_blocks(blocks)
        if pins:
            return measurement.replace(tiling=plan(measurement.problem, chip, measurement.tiling, **pins))
        return measurement
    if isinstance(given, tuple | list) and len(given) in (2, 3):
        return Measurement(given[0], given[-1], *given[1:-1])
    raise ArgumentError(f"It must be (problem, time_us) or (problem, tiling, time_us), not {reprlib.repr(given)}.")
