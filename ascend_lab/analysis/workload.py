"""Many problems, each with a name and a count of calls."""

import itertools
import reprlib
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, overload

import pandas as pd

from ascend_lab._util.arguments import positive
from ascend_lab.analysis.tilings import require_problem
from ascend_lab.errors import ArgumentError
from ascend_lab.kernels.base.problem import KernelChoice, Problem


def free_name(name: str, taken: Container[str], numbered: str = "{} ({})") -> str:
    """The name itself, or else with the first count from 2 that is not taken."""
    labels = itertools.chain([name], (numbered.format(name, count) for count in itertools.count(2)))
    return next(label for label in labels if label not in taken)


@dataclass(frozen=True, repr=False)
class Workload(Sequence[Problem]):
    """A sequence of problems, which `compare` weights by their `calls`. Index it by position, slice or name.

    `name` is that of the network, if it has one. A report takes it into its title.
    """

    problems: tuple[Problem, ...]
    names: tuple[str, ...]
    calls: tuple[float, ...]
    name: str = field(default="", compare=False)

    @classmethod
    def of(cls, given: Any) -> "Workload":
        """From problems or `(problem, calls)` pairs, a dict of either by name, or a table with a `problem` column."""
        if isinstance(given, Workload):
            return given
        entries: list[tuple[Any, Any]]
        if isinstance(given, pd.DataFrame) and "problem" in given:
            rows = given.dropna(subset="problem")
            weights = rows.get("calls", rows.get("launches", [1] * len(rows)))
            entries = list(zip(rows.get("name", rows.index), zip(rows["problem"], weights, strict=True), strict=True))
        elif isinstance(given, Mapping):
            entries = list(given.items())
        elif isinstance(given, Iterable) and not isinstance(given, str | pd.DataFrame):
            entries = list(enumerate(given))
        elif isinstance(given, Problem):
            entries = [(0, given)]
        else:
            raise ArgumentError(
                f"A workload is a list of problems, or a dict of them by name, not {reprlib.repr(given)}."
            )
        pairs = [each if isinstance(each, tuple | list) and len(each) == 2 else (each, 1) for _, each in entries]
        if any(isinstance(each, Workload) for each, _ in pairs):
            raise ArgumentError("A workload holds problems, not workloads. Join those with +.")
        problems, calls = (require_problem(each) for each, _ in pairs), (positive("calls", count) for _, count in pairs)
        whole = given.attrs.get("workload", ("", 0)) if isinstance(given, pd.DataFrame) else ("", 0)
        name = whole[0] if whole[1] == len(entries) else ""  # some of a comparison's rows are not the network
        return cls(tuple(problems), tuple(str(name) for name, _ in entries), tuple(calls), name)

    def __len__(self) -> int:
        return len(self.problems)

    @overload
    def __getitem__(self, key: int | str) -> Problem: ...
    @overload
    def __getitem__(self, key: slice) -> "Workload": ...
    def __getitem__(self, key: int | str | slice) -> "Problem | Workload":
        if isinstance(key, slice):
            return Workload(self.problems[key], self.names[key], self.calls[key])
        if isinstance(key, str) and key not in self.names:
            raise ArgumentError(f"No problem is named {key!r}. The names are {reprlib.repr(self.names)}.")
        return self.problems[self.names.index(key) if isinstance(key, str) else key]

    def __add__(self, other: Any) -> "Workload":
        more = Workload.of(other)
        return Workload(self.problems + more.problems, self.names + more.names, self.calls + more.calls)

    def using(self, kernel: KernelChoice) -> "Workload":
        """With its problems on this kernel. Those of a class that the kernel is not for stay as they are."""
        moved, refusals = [], []
        for problem in self.problems:
            try:
                moved.append(problem.using(kernel))
            except ArgumentError as refusal:
                moved.append(problem)
                refusals.append(refusal)
        if refusals and len(refusals) == len(moved):
            raise refusals[0]
        return replace(self, problems=tuple(moved))

    def named_apart(self) -> "Workload":
        """With a count after each name that was used before."""
        names: dict[str, None] = {}
        for name in self.names:
            names[free_name(name, names)] = None
        return replace(self, names=tuple(names))

    def to_frame(self) -> pd.DataFrame:
        described = [problem.describe() for problem in self.problems]
        return pd.DataFrame(
            {"name": self.names, "calls": self.calls, "description": described, "problem": self.problems}
        )

    def __repr__(self) -> str:
        table = self.to_frame().drop(columns="problem").to_string(max_rows=20)
        return f"Workload of {len(self)} problems and {sum(self.calls):,} calls\n{table}"
