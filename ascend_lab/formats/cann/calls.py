"""One call of a vendor's operator, as a log, a tiling.bin or a knowledge base recorded it."""

import dataclasses
import html
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from ascend_lab._util.arguments import one_of, whole
from ascend_lab.analysis.tilings import kernel_for
from ascend_lab.errors import ArgumentError, FormatError, ProblemError
from ascend_lab.hardware import Chip
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.base.vendor import LackError, Reading, VendorOperator


@dataclass(frozen=True, eq=False, repr=False)
class Call(Mapping[str, int]):
    """A mapping of the recorded fields under the vendor's names, with what follows from them.

    `missing` names what the record does not hold; `add` takes those. Until then `problem` is None, and so is `tiling`
    if it needs one of them. `chip` is None unless the record names one. `origin` is where conv3d took its tiling from.
    """

    operator: VendorOperator[Any, Any, Any]
    place: str
    record: Mapping[str, int]
    given: Mapping[str, Any] = field(default_factory=dict)
    chip: Chip | None = None
    platform: Mapping[str, int] = field(default_factory=dict)  # fields of the chip, where it is not named
    origin: str = ""
    problem: Problem | None = field(init=False)
    tiling: Tiling | None = field(init=False)
    missing: tuple[str, ...] = field(init=False)
    _reading: Reading = field(init=False)

    def __post_init__(self) -> None:
        operator, tiling = self.operator, None
        pins = {name: whole(name, self.given[name]) for name in operator.tiling_keywords if name in self.given}
        try:
            reading = operator.read_problem(self.record, {**self.given, **pins})
            lacking = list(reading.missing)
            try:
                tiling = None if reading.hides_tiling else operator.read_tiling(reading.problem, self.record, pins)
            except LackError as lack:
                lacking.append(lack.name)
        except KeyError as absent:
            raise FormatError(f"{self.place}: the record has no {absent}. Was it cut short?") from None
        except (FormatError, ProblemError) as error:
            raise FormatError(f"{self.place}: {error}") from None
        problem = None if reading.missing else reading.problem
        vars(self).update(problem=problem, tiling=tiling, missing=tuple(lacking), _reading=reading)

    def add(self, **missing: Any) -> "Call":
        """This call, with what the record does not hold, such as `seq_lens=` or `dtype=`."""
        for name in missing:
            one_of("keyword", name, self.operator.keywords)
        return dataclasses.replace(self, given={**self.given, **missing})

    def comparison(self, chip: Chip | str | None = None) -> pd.DataFrame:
        """Each recorded field beside that of our model of the vendor's tiler. `ours` is empty for an unknown one.

        Where the record leaves a choice, such as float16 or bfloat16, the one that agrees best is shown.
        """
        if chip is None and self.chip is None and not self.platform:
            raise ArgumentError(f"{self.place} names no chip. Pass the one that it was made for.")
        if self._reading.hides_vendors:
            raise ArgumentError(
                f"The vendor's tiling depends on what is missing. Give `add` {', '.join(self.missing)}."
            )
        on = Chip.load(chip) if chip is not None else self.chip or Chip.load("910B2").replace(**self.platform)
        tables = [self._beside(kernel_for(each, on)) for each in (self._reading.problem, *self._reading.alternatives)]
        return min(tables, key=lambda table: table["differs"].sum())

    def _beside(self, kernel: Kernel[Any, Any]) -> pd.DataFrame:
        ours = self.operator.fields(kernel, kernel.planner.vendor_tiling(bank=self.origin != "fast_tiling"))
        names = [name for name in self.record if name not in self.operator.uncompared(self.record)]
        table = pd.DataFrame(
            {"recorded": dict(self.record), "ours": {name: ours.get(name) for name in names}}, names, dtype=object
        )
        return table.assign(differs=table["ours"].notna() & (table["ours"] != table["recorded"]))

    def differences(self, chip: Chip | str | None = None) -> pd.DataFrame:
        """The rows of `comparison` that differ. There are none if the CANN release tiles as the one that we model."""
        return self.comparison(chip).query("differs").drop(columns="differs")

    def __getitem__(self, name: str) -> int:
        return self.record[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.record)

    def __len__(self) -> int:
        return len(self.record)

    def __repr__(self) -> str:
        what = self.problem.describe() if self.problem else self._reading.problem.describe().partition(":")[0]
        lines = [f"{self.place}: {what}", f"  {self.tiling!r}" if self.tiling else ""]
        if self.missing:
            lines.append(f"  Not recorded, so give it to .add(): {', '.join(self.missing)}.")
        try:
            different = [
                f"{name} {row['recorded']} (ours {row['ours']})" for name, row in self.differences().iterrows()
            ]
        except (ArgumentError, ProblemError):
            return "\n".join(filter(None, lines))
        cause = "A tuned record" if self.origin == "knowledge_tiling" else "Another release, or changed code"
        lines.append(
            f"  {cause}: {', '.join(different)}." if different else "  It equals our model of the vendor's tiler."
        )
        return "\n".join(filter(None, lines))

    def _repr_html_(self) -> str:
        return f"<pre style='white-space:pre-wrap'>{html.escape(repr(self))}</pre>"
