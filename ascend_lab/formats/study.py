"""`Study`: a piece of work in one TOML file."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from ascend_lab.analysis.measurement import Measurement
from ascend_lab.analysis.tilings import resolve
from ascend_lab.analysis.tune import tiling_of
from ascend_lab.analysis.workload import Workload
from ascend_lab.arguments import one_of
from ascend_lab.documents import read_document, reading, table_of, write_document
from ascend_lab.errors import ArgumentError, ProblemError
from ascend_lab.files import FilePath, as_path
from ascend_lab.formats import problem_tables
from ascend_lab.hardware import Chip, chip_file
from ascend_lab.kernels.protocol import Problem
from ascend_lab.kernels.tiling import Tiling

BASELINE = "baseline"
FELL_BACK = "none, as a rule failed"  # the name of a tiling that only stands in
_MEASUREMENT_KEYS = [field.name for field in dataclasses.fields(Measurement)]


@dataclass(frozen=True, init=False, repr=False)
class Study:
    """Problems on a chip, with named tilings, measurements and notes.

    `problems` is one problem or anything that `compare` takes. `tilings` is a dict of named tilings for each problem's
    name; with one problem, just that dict. They need not be legal.
    """

    problems: Workload
    chip: Chip
    tilings: dict[str, dict[str, Tiling]]
    measurements: tuple[Measurement, ...]
    title: str
    notes: str

    def __init__(
        self,
        problems: Any,
        chip: Chip | str,
        tilings: Mapping[str, Any] | None = None,
        measurements: Iterable[Measurement] = (),
        title: str = "",
        notes: str = "",
    ) -> None:
        workload, chip = Workload.of(problems).named_apart(), Chip.load(chip)
        if not workload:
            raise ArgumentError("A study needs at least one problem.")
        if not isinstance(title, str) or not isinstance(notes, str):
            raise ArgumentError("A study's title and notes must be text.")
        timings = tuple(measurements) if isinstance(measurements, Iterable) else (None,)
        if not all(isinstance(each, Measurement) for each in timings):
            raise ArgumentError("measurements must be a list of ascend_lab.Measurement.")
        for each in timings:
            if each.tiling is not None and not each.chip:
                resolve(each.problem, chip, each.tiling)
        named = _named_tilings(workload, chip, {} if tilings is None else tilings)
        vars(self).update(problems=workload, chip=chip, tilings=named, measurements=timings, title=title, notes=notes)

    def replace(self, **changes: Any) -> Self:
        """A copy with these fields changed. Its measurements stay those of the chip that they were taken on."""
        for name in changes:
            one_of("Study field", name, vars(self))
        if Chip.load(changes.get("chip", self.chip)).name != self.chip.name:
            taken_here = [each.replace(chip=each.chip or self.chip.name) for each in self.measurements]
            changes = {"measurements": taken_here} | changes
        return type(self)(**vars(self) | changes)

    def baseline(self, name: str) -> Tiling | None:
        """The problem's tiling that is named "baseline". None stands for the vendor's."""
        return self.tilings.get(name, {}).get(BASELINE)

    def has_failed(self, name: str) -> bool:
        """Whether the study is of a comparison in which a rule gave this problem no tiling."""
        return list(self.tilings.get(name, {}))[-1:] == [FELL_BACK]

    def candidate(self, name: str) -> Tiling | None:
        """The last of the problem's other tilings."""
        return next((each for key, each in reversed(self.tilings.get(name, {}).items()) if key != BASELINE), None)

    def save(self, path: FilePath, overwrite: bool = False) -> None:
        """Replaces an earlier study in one step, so that a failure leaves it whole. Other files need `overwrite`."""
        write_document(as_path(path), "study", self.to_document(), overwrite)

    def to_document(self) -> dict[str, Any]:
        workload, code = self.problems, dict[str, Any]()
        problems = [
            {"name": name, "calls": calls, **problem_tables.of_problem(problem, code)}
            | (
                {"tilings": {key: problem_tables.of_tiling(t) for key, t in self.tilings[name].items()}}
                if name in self.tilings
                else {}
            )
            for name, problem, calls in zip(workload.names, workload, workload.calls, strict=True)
        ]
        document = {"title": self.title, "notes": self.notes, "problem": problems}
        document |= (
            {"measurement": [self._measurement_table(each, code) for each in self.measurements]}
            if self.measurements
            else {}
        )
        return document | {"chip": chip_file.to_table(self.chip)}

    def _measurement_table(self, measurement: Measurement, code: dict[str, Any]) -> dict[str, Any]:
        table, problem = {key: value for key, value in measurement.as_dict().items() if value}, measurement.problem
        listed = problem in self.problems
        table["problem"] = (
            self.problems.names[self.problems.index(problem)] if listed else problem_tables.of_problem(problem, code)
        )
        return table | ({} if measurement.tiling is None else {"tiling": problem_tables.of_tiling(measurement.tiling)})

    @classmethod
    def load(cls, path: FilePath, kernels: Iterable[Any] = ()) -> Self:
        """From a study's file or an HTML report.

        It runs nothing from the file, which only names your own kernels and callbacks: pass those as `kernels`.
        """
        path, code = as_path(path), problem_tables.by_name(kernels)
        document = read_document(path, "study")
        with reading(path):
            table_of("study", document, ("title", "notes", "problem", "measurement", "chip"), ("problem", "chip"))
            chip, problems, tilings = chip_file.from_table(document["chip"]), {}, {}
            for number, table in enumerate(_tables(document, "problem")):
                name, calls, named = str(table.pop("name", number)), table.pop("calls", 1), table.pop("tilings", {})
                with reading(f"problem {name!r}"):
                    if name in problems or not isinstance(named, dict):
                        raise ArgumentError("Its name must be its own, and its tilings a table.")
                    problems[name] = (problem := problem_tables.to_problem(table, code)), calls
                    tilings[name] = {key: problem_tables.to_tiling(problem, each) for key, each in named.items()}
            workload, measurements = Workload.of(problems), []
            for number, table in enumerate(_tables(document, "measurement"), 1):
                with reading(f"measurement {number}"):
                    measurements.append(_measurement(table, workload, tilings, code))
            return cls(workload, chip, tilings, measurements, document.get("title", ""), document.get("notes", ""))

    def __repr__(self) -> str:
        counts = {
            "problems": len(self.problems),
            "tilings": sum(map(len, self.tilings.values())),
            "measurements": len(self.measurements),
        }
        held = ", ".join(f"{what}: {count}" for what, count in counts.items())
        return f"Study {self.title!r} on the {self.chip.name} ({held})\n{self.notes}".strip()


def _named_tilings(workload: Workload, chip: Chip, given: object) -> dict[str, dict[str, Tiling]]:
    if (
        isinstance(given, Mapping)
        and len(workload) == 1
        and not all(isinstance(each, Mapping) for each in given.values())
    ):
        given = {workload.names[0]: given}
    if not isinstance(given, Mapping) or not all(isinstance(each, Mapping) for each in given.values()):
        raise ArgumentError("tilings must be {problem's name: {tiling's name: tiling}}.")

    def resolved(name: str, tiling: Any) -> Tiling:
        try:
            return resolve(workload[name], chip, tiling_of(tiling))[1]
        except ProblemError as refusal:
            raise ProblemError(f"The study's {name!r} has tilings for another chip. {refusal}", refusal.code) from None

    return {
        name: {str(key): resolved(name, each) for key, each in tilings.items()}
        for name, tilings in given.items()
        if one_of("problem", name, workload.names) is not None and tilings
    }


def _tables(document: Mapping[str, Any], key: str) -> list[dict[str, Any]]:
    tables = document.get(key, [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise ArgumentError(f"Each {key} must be a table that starts with [[{key}]].")
    return tables


def _measurement(
    given: object, workload: Workload, tilings: Mapping[str, Mapping[str, Tiling]], code: Mapping[str, Any]
) -> Measurement:
    """Its problem and its tiling are each a name or a table."""
    table = table_of("measurement", given, _MEASUREMENT_KEYS, ("problem", "time_us"))
    name, tiling = table["problem"], table.get("tiling")
    problem: Problem = (
        problem_tables.to_problem(name, code)
        if isinstance(name, dict)
        else workload[one_of("problem", name, workload.names)]
    )
    if isinstance(tiling, str):
        named = {} if isinstance(name, dict) else tilings[name]
        tiling = named[one_of("tiling", tiling, named)]
    elif tiling is not None:
        tiling = problem_tables.to_tiling(problem, tiling)
    table.update(problem=problem, tiling=tiling)
    return Measurement(**table)
