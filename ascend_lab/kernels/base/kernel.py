"""A kernel: one problem on one chip, with its program. Other code knows only this and the kernel's parts."""

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Generic, NamedTuple, Self

import numpy as np

from ascend_lab._util.arguments import one_of
from ascend_lab._util.jit import Array
from ascend_lab._util.units import format_bytes
from ascend_lab.errors import ArgumentError, ProblemError
from ascend_lab.findings import Finding
from ascend_lab.hardware import Chip
from ascend_lab.hardware.costs import Machine
from ascend_lab.hardware.layout_conversions import Conversion
from ascend_lab.hardware.memory import memory_bytes
from ascend_lab.hardware.vector_costs import REPEAT_BYTES
from ascend_lab.kernels.base.compute import Compute
from ascend_lab.kernels.base.counts import GM_OVERFLOW, Counts
from ascend_lab.kernels.base.geometry import Geometry
from ascend_lab.kernels.base.part import TilingT
from ascend_lab.kernels.base.planner import Planner
from ascend_lab.kernels.base.problem import DEFAULT_KERNEL, ProblemT
from ascend_lab.kernels.base.scores import CORE_MEMORIES, Load, score_type
from ascend_lab.kernels.base.tolerated import FATAL_RULES
from ascend_lab.kernels.base.tuner import Tuner
from ascend_lab.kernels.base.vendor import VendorOperator
from ascend_lab.kernels.tensors.lists import grouped
from ascend_lab.kernels.tensors.spec import Source, TensorSpec, arguments_of
from ascend_lab.runtime.launch import Argument, Launch, Program
from ascend_lab.runtime.ordering.tasks import TASK_RATIOS, Tasks
from ascend_lab.runtime.tensor_list import ListTensorDesc

_CACHE_LINE_BYTES = 64  # the least that reading a tiling struct can cost
_FRACTAL_MACS = 16**3


class Parts(NamedTuple):
    """What the registry puts around a kernel's program. A subclass of a kernel inherits none of it."""

    counts: type[Counts[Any, Any]]
    compute: type[Compute[Any, Any]]
    planner: type[Planner[Any, Any]]
    tuner: type[Tuner[Any, Any]]
    operator: VendorOperator[Any, Any, Any] | None  # the vendor's built operator, if there is one
    source: str  # of the code that is modelled
    kernel_on: Callable[[Any, Chip], "Kernel[Any, Any]"]  # makes the kernel of another problem


class Kernel(ABC, Generic[ProblemT, TilingT]):
    """A subclass needs a `tiling_type` and a `program`. It may set `core_kind` to "cube" or "mix"."""

    tiling_type: type[TilingT]
    core_kind = "vector"
    task_ratio = 2  # in a mixed kernel: how many vector cores work with each cube core
    auto_sync = True  # whether it is built with the compiler's automatic synchronisation
    tolerance: float | None = None  # a relative error that `verify` allows it, if that is more than the problem's
    fatal_rules = FATAL_RULES  # they stay errors, whatever `tolerated_rules` names
    steering: Mapping[str, Source] | None = None  # inputs whose values may change the instructions

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "program" in vars(cls) and "tolerated_rules" not in vars(cls):  # they were another program's faults
            cls.tolerated_rules = ()  # type: ignore[assignment, method-assign]

    def __init__(self, problem: ProblemT, chip: Chip, parts: Parts) -> None:
        self.problem, self.chip, self._parts = problem, chip, parts
        self.operator, self.source = parts.operator, parts.source
        self.tiling_type = self.tiling_type_for(problem)
        if self.task_ratio not in TASK_RATIOS:
            raise ArgumentError(f"task_ratio must be 1 or 2, not {self.task_ratio!r}.")
        if not self.cores and self.core_kind == "mix":
            raise ProblemError(
                f"{self.title} needs at least 1 cube core and {self.task_ratio} vector cores.", "platform"
            )
        if not self.cores:
            raise ProblemError(f"{self.core_kind}_cores=0, but {self.title} needs at least 1.", "platform")
        if self.core_kind != "cube" and not chip.ub_bytes:
            raise ProblemError(f"ub_bytes=0, but {self.title} needs a UB.", "platform")
        try:
            self.prepare()
        except ProblemError as refusal:
            if refusal.code == "invalid":  # the problem itself is valid, so a sweep goes on without this point
                refusal.code = "not_modelled"
            raise
        self._make_parts()

    def _make_parts(self) -> None:
        self.counts: Counts[Any, TilingT] = self._parts.counts(self)
        self.compute: Compute[Any, TilingT] = self._parts.compute(self)
        self.planner: Planner[Any, TilingT] = self._parts.planner(self)
        self.tuner: Tuner[Any, TilingT] = self._parts.tuner(self)

    def prepare(self) -> None:
        """Works out what the program and the parts share, and refuses a problem that the kernel cannot run."""

    @cached_property
    def usual(self) -> "Kernel[Any, Any]":
        """The default kernel for the same problem and chip. For a built-in problem, that is the vendor's."""
        return self._parts.kernel_on(self.problem.using(DEFAULT_KERNEL), self.chip) if self.problem.is_variant else self

    @cached_property
    def has_usual(self) -> bool:
        """Whether it is a variant, and the default kernel takes its problem and chip too."""
        try:
            return self.usual is not self
        except ProblemError:
            return False

    # The program

    @abstractmethod
    def program(self, tiling: TilingT, inputs: Mapping[str, Array] | None) -> Program:
        """The kernel on the core runtime, for a tiling that `is_defined`. It leaves `inputs` as they are."""

    def program_of(
        self,
        function: Callable[..., None],
        blocks: int,
        inputs: Mapping[str, Array] | None,
        workspace: Mapping[str, TensorSpec] | None = None,
    ) -> Program:
        """`function(core, ...)` on so many blocks. It takes those of `tensor_names` that it needs, by name.

        A tensor that this problem leaves out is None. An index tensor's values are known without computing any others.
        """
        problem, stored, lists = self.problem, self.stored_tensors, self.problem.tensor_lists
        taken = self.tensors_taken(function, workspace or {})
        values = None if inputs is None else self.stored_values(inputs)
        read, written = ({name: stored[name] for name in names} for names in (problem.inputs, problem.outputs))
        arguments = arguments_of(read, {**written, **(workspace or {})}, values)
        for name, data in (values or {}).items():
            arguments[name] = arguments[name]._replace(data=data.copy())  # a kernel may write to any tensor
        for name, indices in problem.index_tensors.items():
            if name in taken and indices is not None:
                arguments[name] = Argument(indices.shape, indices.dtype, True, indices.copy())

        def on_block(core: Any, /, **tensors: Any) -> None:
            given = grouped(tensors, lists, ListTensorDesc) if lists else tensors
            function(core, **{name: given.get(name) for name in taken})

        return Program(on_block, blocks, arguments, is_users=True, auto_sync=self.auto_sync)

    def tensor_names(self, workspace: Collection[str] = ()) -> list[str]:
        """All that a program's function may take."""
        problem = self.problem
        tensors = grouped(problem.inputs | problem.outputs | dict.fromkeys(workspace), problem.tensor_lists)
        return list(dict.fromkeys([*tensors, *problem.optional_inputs, *problem.index_tensors]))

    def tensors_taken(
        self, function: Callable[..., None], workspace: Collection[str], also: Collection[str] = ()
    ) -> list[str]:
        """Refuses a parameter that nothing fills. `also` has more names to offer in that message."""
        names, signature = self.tensor_names(workspace), inspect.signature(function)
        parameters, taken = list(signature.parameters.values()), []
        for each in parameters[1:]:
            if each.kind is each.VAR_KEYWORD:
                taken = names
            elif each.name in names or each.default is each.empty:
                taken.append(one_of(f"parameter of {self.title}:", each.name, [*names, *also], _with_advice))
        try:
            if parameters and parameters[0].name in names:
                raise TypeError
            signature.bind("core", **dict.fromkeys(taken))
        except TypeError:
            raise ArgumentError(
                f"The function of {self.title} must take core first, and then by name any of: {', '.join(names)}."
            ) from None
        return taken

    def program_outputs(self, launch: Launch) -> dict[str, Array]:
        """What a program with inputs has computed, shaped like the problem's outputs."""
        return {name: self.plain_output(name, launch.data(name)) for name in self.problem.outputs}

    def plain_output(self, name: str, stored: Array) -> Array:
        """An output in the problem's own layout, from the one in `stored_tensors`."""
        return stored

    def findings(self, tiling: TilingT) -> Iterator[Finding]:
        """The kernel's own rules and hazards, which its instructions may not show: a tile that is never launched."""
        return iter(())

    def problem_findings(self) -> Iterator[Finding]:
        """Those of `findings` that are about the problem's metadata, and so hold for any kernel."""
        return iter(())

    def is_defined(self, tiling: TilingT) -> bool:
        """Whether the program can be built and run for this tiling, legal or not. If not, `findings` says why."""
        return True

    @property
    def tolerated_rules(self) -> Collection[str]:
        """Runtime errors that the kernel is known to live with. They are reported as warnings."""
        return ()

    def how_to_tolerate(self, rules: tuple[str, ...]) -> str:
        """What its author would do, in words."""
        return f"set tolerated_rules = {rules} in {type(self).__name__}"

    # Its tiling

    @classmethod
    def tiling_type_for(cls, problem: ProblemT) -> type[TilingT]:
        return cls.tiling_type

    @property
    def fields(self) -> tuple[str, ...]:
        """The tiling fields that mean something for this problem."""
        return tuple(self.tiling_type.fields())

    def scores_of(self, tilings: Sequence[TilingT]) -> Array:
        scores = np.empty(len(tilings), score_type(len(self.memories)))
        self.counts.score(np.concatenate([tiling.as_array() for tiling in tilings]), scores)
        return scores

    # Its place on the chip

    @property
    def title(self) -> str:
        return self.problem.kernel_title

    @property
    def cores(self) -> int:
        """A mixed kernel counts each cube core, and after it the vector cores that work with it."""
        if self.core_kind == "mix":
            return min(self.chip.cube_cores, self.chip.vector_cores // self.task_ratio) * (1 + self.task_ratio)
        return self.chip.cube_cores if self.core_kind == "cube" else self.chip.vector_cores

    def tasks(self, blocks: int = 0) -> Tasks:
        """How so many blocks lie on the cores, and what each core is."""
        return Tasks(self.core_kind, blocks, self.cores, self.task_ratio)

    @property
    def memories(self) -> tuple[str, ...]:
        return CORE_MEMORIES[self.core_kind]

    def capacity_bytes(self, memory: str) -> int:
        """How much of a memory its buffers may take."""
        return self.chip.capacity_bytes(memory)

    @property
    def repeats_per_cycle(self) -> int:
        """Of one vector unit, at best. The 950 issues two in a register loop."""
        return 2 if self.chip.arch == 3510 else 1

    @property
    def peak_work_per_cycle(self) -> float:
        """Of one core, at best: a fractal product, or repeats of the narrowest dtype."""
        if self.core_kind != "vector":
            return _FRACTAL_MACS
        itemsize = min(spec.itemsize for spec in (self.problem.inputs | self.problem.outputs).values())
        return REPEAT_BYTES / itemsize * self.repeats_per_cycle

    @cached_property
    def machine(self) -> Machine:
        """The chip's timing figures for this problem's working set."""
        return self.machine_for(*self.distinct_bytes)

    def machine_for(self, read_bytes: int, written_bytes: int, in_place_bytes: int = 0) -> Machine:
        """For a launch that touches so many distinct bytes."""
        machine = self.chip.machine(read_bytes, written_bytes, self.tiling_struct_bytes, in_place_bytes)
        if self.core_kind == "mix":  # each of its blocks starts a cube core too
            per_block_us = machine.costs.launch_per_block_us + machine.costs.launch_per_cube_block_us
            machine = machine._replace(costs=machine.costs._replace(launch_per_block_us=per_block_us))
        return machine._replace(is_cube=self.core_kind == "cube", has_operator_start=self.has_operator_start)

    @property
    def tiling_struct_bytes(self) -> int:
        """Each core reads the struct before it starts. A variant pays the same unless it states its own size."""
        return self.usual.tiling_struct_bytes if self.has_usual else _CACHE_LINE_BYTES

    @property
    def has_operator_start(self) -> bool:
        """Whether it is a large operator of the vendor's, which takes time to start, or takes the place of one."""
        return self.has_usual and self.usual.has_operator_start

    def retimed(self, chip: Chip) -> Self:
        """This kernel on a chip that differs only in its speeds, keeping all that it has worked out."""
        kernel = self._copy(chip=chip)
        vars(kernel).pop("machine", None)
        return kernel

    def steered_by(self, inputs: Mapping[str, Source]) -> Self:
        """This kernel, for a launch on these inputs."""
        return self._copy(steering=inputs)

    def _copy(self, **changes: Any) -> Self:
        kernel = copy.copy(self)
        vars(kernel).pop("usual", None)
        vars(kernel).update(changes)
        kernel._make_parts()
        return kernel

    # Global memory

    @cached_property
    def distinct_bytes(self) -> tuple[int, int]:
        """The least that the problem must read and write: by default, each tensor once."""
        inputs, outputs = self.problem.inputs, self.problem.outputs
        return sum(spec.nbytes for spec in inputs.values()), sum(spec.nbytes for spec in outputs.values())

    @property
    def compulsory_bytes(self) -> int:
        return sum(self.distinct_bytes)

    @property
    def stored_tensors(self) -> dict[str, TensorSpec]:
        """Each tensor once, as it lies in global memory."""
        return self.problem.inputs | self.problem.outputs

    def stored_values(self, inputs: Mapping[str, Array]) -> Mapping[str, Array]:
        """The inputs in the layouts of `stored_tensors`."""
        return inputs

    def written_ranges(self, name: str, size: int) -> Array:
        """What a launch writes of an output of `size` elements, as rows of a start and a stop. A variant must too."""
        return np.array([] if name in self.problem.inputs else [0, size], np.int64).reshape(-1, 2)

    @cached_property
    def geometry(self) -> Geometry:
        """A variant has the default kernel's, if it stores its tensors in the same way."""
        is_alike = self.has_usual and self.stored_tensors == self.usual.stored_tensors
        return self.usual.geometry if is_alike else Geometry(self.problem)

    @property
    def unchecked_bytes(self) -> dict[str, range]:
        """By tensor: a stretch whose contents do not matter, so that a race for it is no finding."""
        return self.usual.unchecked_bytes if self.has_usual else {}

    @property
    def conversions(self) -> dict[str, Conversion]:
        """By tensor: the launches that bring it from the caller's layout to the stored one, or back."""
        return {}

    def memory_traffic_bytes(self, load: Load) -> float:
        """The part of a whole launch's traffic that is predicted to reach memory. L2 serves the rest."""
        total_bytes = float(load.score["gm_read_bytes"] + load.score["gm_write_bytes"])
        return float(memory_bytes(load.machine or self.machine, total_bytes, load.reloaded_bytes))

    @cached_property
    def fits_global_memory(self) -> bool:
        """True also if the size of the chip's memory is not known."""
        capacity = self.chip.gm_bytes
        return capacity is None or sum(spec.nbytes for spec in self.stored_tensors.values()) <= capacity

    def gm_findings(self) -> Iterator[Finding]:
        if self.fits_global_memory:
            return
        sizes = {name: spec.nbytes for name, spec in self.stored_tensors.items()}
        needed, capacity, largest = sum(sizes.values()), self.chip.gm_bytes or 0, max(sizes, key=sizes.__getitem__)
        yield Finding(
            "error",
            GM_OVERFLOW,
            f"The tensors need {format_bytes(needed)} of global memory, but the {self.chip.name} has "
            f"{format_bytes(capacity)}. The largest is {largest}, with {format_bytes(sizes[largest])} as the chip "
            f"stores it. No tiling changes this. Make the tensors at least {format_bytes(needed - capacity)} smaller, "
            "or cut the work into several launches.",
        )


def _with_advice(message: str) -> ArgumentError:
    return ArgumentError(f"{message} A tiling parameter needs a default, or values in space=.")
