"""`Study`: a piece of work in one TOML file."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

from ascend_lab._util.arguments import one_of
from ascend_lab._util.documents import read_document, reading, write_document
from ascend_lab._util.files import FilePath, as_path
from ascend_lab._util.writing import Version
from ascend_lab.analysis.calibration.measurement import Measurement, as_measurements, naming_timing
from ascend_lab.analysis.tilings import resolve
from ascend_lab.analysis.tuning.tune import tiling_of
from ascend_lab.analysis.workload import Workload
from ascend_lab.errors import ArgumentError, ProblemError
from ascend_lab.formats.study import own_code, problem_tables
from ascend_lab.formats.study.bookmark import Bookmark
from ascend_lab.formats.study.problem_tables import BASELINE as BASELINE
from ascend_lab.formats.study.problem_tables import is_tiling_of
from ascend_lab.hardware import Chip, chip_file
from ascend_lab.hardware.catalogue import chip_names
from ascend_lab.kernels import registry
from ascend_lab.kernels.base.problem import DEFAULT_KERNEL, Problem
from ascend_lab.kernels.base.tiling import Tiling

if TYPE_CHECKING:
    from ascend_lab.formats.study.schema import MeasurementSchema, OtherChipSchema, ProblemSchema, TilingTables

HOST_RULE = "host rule"  # the name of the tiling that a variant picks itself
FELL_BACK = "none, as a rule failed"  # the name of a tiling that only stands in

Tilings = dict[str, dict[str, Tiling]]  # by the problem's name, and then by their own


@dataclass(frozen=True, init=False, repr=False)
class Study:
    """Problems on a chip, with named tilings, measurements and notes.

    `problems` is one problem or anything that `compare` takes. `tilings` is a dict of named tilings for each problem's
    name; with one problem, just that dict. They need not be legal. `other_chips` maps further chips to their own
    `tilings`. `bookmark` says where the explorer was left.

    The tilings of a variant are for its own kernel. Only the one named "baseline" may be for the vendor's kernel.
    """

    problems: Workload
    chip: Chip
    tilings: Tilings
    measurements: tuple[Measurement, ...]
    title: str
    notes: str
    other_chips: dict[Chip, Tilings]
    bookmark: Bookmark | None = field(compare=False)
    origin: Version | None = field(compare=False)  # the file that it was loaded from

    def __init__(
        self,
        problems: Any,
        chip: Chip | str,
        tilings: Mapping[str, Any] | None = None,
        measurements: Iterable[Any] = (),
        title: str = "",
        notes: str = "",
        *,
        other_chips: Mapping[Any, Mapping[str, Any]] | None = None,
        bookmark: Bookmark | None = None,
        origin: Version | None = None,
    ) -> None:
        workload, chip = Workload.of(problems).named_apart(), Chip.load(chip)
        if not workload:
            raise ArgumentError("A study needs at least one problem.")
        if not isinstance(title, str) or not isinstance(notes, str):
            raise ArgumentError("A study's title and notes must be text.")
        timings = tuple(as_measurements(measurements, chip))
        for index, each in enumerate(timings):
            if each.tiling is not None and not each.chip:
                with naming_timing(index):
                    _checked_tiling(each.problem, chip, each.tiling, "Give the timing that kernel's problem")
        named = _named_tilings(workload, chip, {} if tilings is None else tilings)
        vars(self).update(problems=workload, chip=chip, tilings=named, measurements=timings, title=title, notes=notes)
        if not isinstance(bookmark, Bookmark | None):
            raise ArgumentError("Only the explorer makes a bookmark. Leave it out.")
        vars(self).update(
            other_chips=_on_other_chips(workload, chip, {} if other_chips is None else other_chips),
            bookmark=bookmark and bookmark.within(workload.names),
            origin=origin,
        )

    def replace(self, **changes: Any) -> Self:
        """A copy with these fields changed. Its measurements stay those of the chip that they were taken on.

        A `chip` that is one of `other_chips` brings its own tilings. Any other chip takes over the present ones.
        """
        for name in changes:
            one_of("Study field", name, vars(self))
        chip, kept = Chip.load(changes.get("chip", self.chip)), dict(vars(self))
        if chip.name != self.chip.name:
            kept["measurements"] = [each.replace(chip=each.chip or self.chip.name) for each in self.measurements]
        others = dict(self.other_chips)
        if chip in others:
            kept["tilings"], others[self.chip] = others.pop(chip), self.tilings
        changes["problems"] = Workload.of(changes.get("problems", self.problems))
        names = set(changes["problems"].names)
        if not names <= set(self.problems.names):
            kept["bookmark"] = None  # it says nothing about new problems
        kept["other_chips"] = {
            other: {name: named for name, named in tilings.items() if name in names}
            for other, tilings in others.items()
        }
        return type(self)(**kept | changes)

    @property
    def is_one_workload(self) -> bool:
        """Whether the problems' times add up to something. Those that were visited in the explorer do not."""
        if self.bookmark is None:
            return True
        return any(len(layers) == len(self.problems) for layers in self.bookmark.networks.values())

    @property
    def every_problem(self) -> list[Problem]:
        """Also those that only a measurement has."""
        return [*self.problems, *(each.problem for each in self.measurements)]

    def baseline(self, name: str) -> Tiling | None:
        """The problem's tiling that is named "baseline". None stands for the vendor's, on the vendor's kernel."""
        return self.tilings.get(name, {}).get(BASELINE)

    def has_failed(self, name: str) -> bool:
        """Whether the study is of a comparison in which a rule gave this problem no tiling."""
        return list(self.tilings.get(name, {}))[-1:] == [FELL_BACK]

    @property
    def usual_title(self) -> str:
        """For a report, if the study has no title."""
        problems = self.problems
        about = problems[0].describe() if problems.names[0] == "0" else problems.names[0]
        about = about if len(problems) == 1 else problems.name or f"{len(problems)} problems"
        return f"{'Kernel' if any(problem.is_variant for problem in problems) else 'Tiling'} review: {about}"

    def with_network_in_title(self) -> "Study":
        """A study's file keeps its title, but not the name of its workload."""
        return self.replace(title=self.usual_title) if self.problems.name and not self.title else self

    def candidate(self, name: str) -> Tiling | None:
        """The last of the problem's other tilings."""
        return next((each for key, each in reversed(self.tilings.get(name, {}).items()) if key != BASELINE), None)

    def save(self, path: FilePath, overwrite: bool = False) -> None:
        """Without `overwrite`, it replaces only the unchanged file that it came from or that this process saved."""
        write_document(as_path(path), "study", self.to_document(), overwrite, self.origin)

    def to_document(self, code: dict[str, Any] | None = None) -> dict[str, Any]:
        """`code` collects the user's kernels and callbacks, under the names that the document gives them."""
        workload, code = self.problems, {} if code is None else code
        if self.bookmark:  # of two versions of a user's kernel, the one on the page gets the plain name
            problem_tables.of_problem(workload[self.bookmark.problem], code)
        problems = [
            {"name": name, "calls": calls, **problem_tables.of_problem(problem, code)}
            | ({"tilings": _tiling_tables(problem, self.chip, self.tilings[name])} if name in self.tilings else {})
            for name, problem, calls in zip(workload.names, workload, workload.calls, strict=True)
        ]
        document: dict[str, Any] = {"title": self.title, "notes": self.notes, "problem": problems}
        if self.measurements:
            names = dict(zip(reversed(workload.problems), reversed(workload.names), strict=True))  # the first of twins
            document["measurement"] = [_measurement_table(each, names, code) for each in self.measurements]
        document["chip"] = chip_file.to_table(self.chip.arguments())
        for chip, tilings in self.other_chips.items():
            tables = {name: _tiling_tables(workload[name], chip, named) for name, named in tilings.items()}
            other = {"tilings": tables, "chip": chip_file.to_table(chip.arguments())}
            document.setdefault("other_chip", []).append(other)
        if self.bookmark:
            document["bookmark"] = self.bookmark._asdict()
        has_other_kernels = any(each.is_variant or not registry.is_built_in(each) for each in self.every_problem)
        # Without these it stays in version 1, which every release opens.
        return document | {"format_version": 2 if self.other_chips or self.bookmark or has_other_kernels else 1}

    @classmethod
    def load(cls, path: FilePath, kernels: Iterable[Any] = ()) -> Self:
        """From a study's file or an HTML report.

        It runs nothing from the file, which only names your own kernels and callbacks: pass those as `kernels`.
        """
        from ascend_lab.formats.study.schema import StudySchema  # pydantic is slow to import

        path, code = as_path(path), own_code.by_name(kernels)
        origin, document = Version.of(path), read_document(path, "study")
        with reading(path):
            saved = StudySchema.check(document)
            chip = Chip(**chip_file.from_table(saved.chip))
            workload, tilings = _problems(saved.problem, chip, code)
            by_name, measurements = dict(zip(workload.names, workload, strict=True)), []
            for number, table in enumerate(saved.measurement, 1):
                with reading(f"measurement {number}"):
                    measurements.append(_measurement(table, chip, by_name, tilings, code))
            tables = [each.kernel_keys for each in saved.problem] + [each.problem for each in saved.measurement]
            stored_kernels = (each.get("using") for each in tables if isinstance(each, dict))
            changed = own_code.changed_kernels(stored_kernels, code, path)
            measurements = [
                each.replace(of_older_code=True) if each.problem.chosen_kernel in changed else each
                for each in measurements
            ]
            return cls(
                workload,
                chip,
                tilings,
                measurements,
                saved.title,
                saved.notes,
                other_chips=_other_chips(saved.other_chip, workload),
                bookmark=Bookmark(**saved.bookmark.given()) if saved.bookmark else None,
                origin=origin,
            )

    def __repr__(self) -> str:
        counts = {
            "problems": len(self.problems),
            "tilings": sum(map(len, self.tilings.values())),
            "measurements": len(self.measurements),
        } | ({"other chips": len(self.other_chips)} if self.other_chips else {})
        held = ", ".join(f"{what}: {count}" for what, count in counts.items())
        return f"Study {self.title!r} on the {self.chip.name} ({held})\n{self.notes}".strip()


def _named_tilings(workload: Workload, chip: Chip, given: object) -> Tilings:
    if (
        isinstance(given, Mapping)
        and len(workload) == 1
        and not all(isinstance(each, Mapping) for each in given.values())
    ):
        given = {workload.names[0]: given}
    if not isinstance(given, Mapping) or not all(isinstance(each, Mapping) for each in given.values()):
        raise ArgumentError("tilings must be {problem's name: {tiling's name: tiling}}.")

    def resolved(name: str, key: str, given: Any) -> Tiling:
        problem, tiling = workload[name], tiling_of(given)
        try:
            if key == BASELINE and problem.is_variant:
                problem = problem_tables.baseline_problem(problem, chip, tiling)
            return _checked_tiling(problem, chip, tiling, f'Name it "{BASELINE}" instead of {key!r}, or use')
        except ProblemError as refusal:
            raise ProblemError(f"The study's {name!r} has tilings for another chip. {refusal}", refusal.code) from None

    return {
        name: {str(key): resolved(name, str(key), each) for key, each in tilings.items()}
        for name, tilings in given.items()
        if one_of("problem", name, workload.names) is not None and tilings
    }


def _checked_tiling(problem: Problem, chip: Chip, tiling: Any, advice: str) -> Tiling:
    """A problem that its kernel does not support keeps its tilings, so that the study still opens."""
    usual = problem.using(DEFAULT_KERNEL)
    if problem.is_variant and not is_tiling_of(problem, chip, tiling) and is_tiling_of(usual, chip, tiling):
        raise ArgumentError(
            f"This {type(tiling).__name__} is for the default kernel, not for {problem.kernel_name!r}. "
            f'{advice} problem.using("{DEFAULT_KERNEL}").'
        )
    try:
        return resolve(problem, chip, tiling)[1]
    except ProblemError as refusal:
        if refusal.code != "unsupported_problem" or not is_tiling_of(problem, chip, tiling):
            raise
        kept: Tiling = tiling
        return kept


def _on_other_chips(workload: Workload, chip: Chip, given: object) -> dict[Chip, Tilings]:
    if not isinstance(given, Mapping):
        raise ArgumentError("other_chips must be {chip: {problem's name: {tiling's name: tiling}}}.")
    others = {Chip.load(other): _named_tilings(workload, Chip.load(other), each) for other, each in given.items()}
    if chip in others or len(others) < len(given):
        raise ArgumentError("A study may have each chip only once.")
    return {other: tilings for other, tilings in others.items() if tilings}


def _tiling_tables(problem: Problem, chip: Chip, named: Mapping[str, Tiling]) -> dict[str, Any]:
    return {name: problem_tables.of_named_tiling(problem, chip, name, tiling) for name, tiling in named.items()}


def _to_tilings(problem: Problem, chip: Chip, tables: "TilingTables") -> dict[str, Tiling]:
    return {name: problem_tables.to_named_tiling(problem, chip, name, table) for name, table in tables.items()}


def _problems(tables: "list[ProblemSchema]", chip: Chip, code: Mapping[str, Any]) -> tuple[Workload, Tilings]:
    problems: dict[str, tuple[Problem, float]] = {}
    tilings: Tilings = {}
    for index, table in enumerate(tables):
        name = str(index) if table.name is None else table.name
        with reading(f"problem {index + 1}" if table.name is None else f"problem {name!r}"):
            if name in problems:
                raise ArgumentError("Its name must be its own.")
            problem = problem_tables.to_problem(table.kernel_keys, code)
            problems[name], tilings[name] = (problem, table.calls), _to_tilings(problem, chip, table.tilings)
    return Workload.of(problems), tilings


def _other_chips(tables: "list[OtherChipSchema]", workload: Workload) -> dict[Chip, Tilings]:
    others: dict[Chip, Tilings] = {}
    for number, table in enumerate(tables, 1):
        with reading(f"other_chip {number}"):
            if (chip := Chip(**chip_file.from_table(table.chip))) in others:
                raise ArgumentError("A study may have each chip only once.")
            others[chip] = {
                name: _to_tilings(workload[one_of("problem", name, workload.names)], chip, named)
                for name, named in table.tilings.items()
            }
    return others


def _measurement_table(measurement: Measurement, names: Mapping[Problem, str], code: dict[str, Any]) -> dict[str, Any]:
    table, problem = {key: value for key, value in measurement.as_dict().items() if value}, measurement.problem
    if problem in names:
        table["problem"] = names[problem]
    elif variants := [each for each in names if each.is_variant and each.using(DEFAULT_KERNEL) == problem]:
        table |= {"problem": names[variants[-1]], "using": DEFAULT_KERNEL}
    else:
        table["problem"] = problem_tables.of_problem(problem, code)
    return table | ({} if measurement.tiling is None else {"tiling": problem_tables.of_tiling(measurement.tiling)})


def _measurement(
    table: "MeasurementSchema", chip: Chip, problems: Mapping[str, Problem], tilings: Tilings, code: Mapping[str, Any]
) -> Measurement:
    """Its problem and its tiling are each a name or a table. A baseline was timed on the kernel that runs it."""
    fields = table.given()
    if isinstance(table.problem, str):
        problem, named = problems[one_of("problem", table.problem, problems)], tilings[table.problem]
    else:
        problem, named = problem_tables.to_problem(table.problem, code), {}
    timed = problem_tables.on_side(problem, fields.pop("using", problem.kernel_name))
    if isinstance(table.tiling, str):
        known: dict[str, Tiling | None] = {BASELINE: None, **named}
        fields["tiling"] = tiling = known[one_of("tiling", table.tiling, known)]
        if table.tiling == BASELINE and table.using is None:
            timed = problem_tables.baseline_problem(problem, chip, tiling)
        elif tiling is not None and not is_tiling_of(timed, chip, tiling):
            raise ArgumentError(f"The tiling {table.tiling!r} is not for the kernel {table.using!r}. Remove `using`.")
    elif table.tiling is not None:
        timed_on = Chip.load(fields["chip"]) if fields.get("chip") in chip_names() else chip
        fields["tiling"] = problem_tables.to_tiling(timed, timed_on, table.tiling)
    fields["problem"] = timed
    return Measurement(**fields)
