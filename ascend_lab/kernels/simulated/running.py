"""Running a kernel's program on some of its cores."""

from collections.abc import Mapping, Sequence
from typing import Any

from ascend_lab._util.arguments import a_type
from ascend_lab._util.jit import Array
from ascend_lab.errors import ArgumentError, ProblemError
from ascend_lab.findings import Finding
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.simulated.condensed.recording import CondensedRecording, OverlappingRepeatsError
from ascend_lab.kernels.simulated.recording import Recording, host_values, inputs_with_values
from ascend_lab.kernels.tensors.examples import Example
from ascend_lab.runtime.launch import Program
from ascend_lab.runtime.launch_log import ValuesNeeded

# For a launch that is too long.
ADVICE_TO_CHECK = "check, run and verify see every instruction. Give them a smaller problem, or larger tiles."
ADVICE_TO_ANALYZE = (
    "Its loops could not be shown to repeat. Use larger tiles or a smaller problem, or write the long loop as "
    "`for i in range(...)` and work out its offsets from i."
)

_BLOCK_DIMS = range(1, 65536)
_NOTHING = Program(lambda core: None, 0, {})


def _program_for(kernel: Kernel[Any, Any], tiling: Tiling, inputs: Mapping[str, Array] | None) -> Program:
    if not isinstance(program := kernel.program(tiling, inputs), Program):
        name = type(kernel).__name__
        raise ArgumentError(f"{name}.program must return self.program_of(...), but it returns {a_type(program)}.")
    return program


def _with_given_values(kernel: Kernel[Any, Any], program: Program) -> Program:
    arguments = dict(program.arguments)
    for name in arguments.keys() & inputs_with_values(kernel):
        if arguments[name].data is None and arguments[name].shape == kernel.problem.inputs[name].shape:
            arguments[name] = arguments[name]._replace(data=host_values(kernel, name))
    return program._replace(arguments=arguments)


def _block_count_errors(blocks: int) -> list[Finding]:
    if blocks in _BLOCK_DIMS:
        return []
    return [Finding("error", "block_dim_range", f"block_dim={blocks} is outside 1 to {_BLOCK_DIMS[-1]}.")]


def record_nothing(kernel: Kernel[Any, Any], cores: Sequence[int]) -> Recording:
    """For a program that cannot start."""
    return Recording(kernel, _NOTHING, cores, values=False)


def _condensed(*arguments: Any) -> Recording:
    """Takes those of `Recording`. Whatever leaving out repeats puts in doubt is run again."""
    try:
        recording = CondensedRecording(*arguments)
        if recording.may_see_false_race:
            recording = CondensedRecording(*arguments, is_wary=True)
    except OverlappingRepeatsError:
        return Recording(*arguments)
    if recording.may_have_failed_on_an_index:
        try:
            return Recording(*arguments)
        except ProblemError:  # it is too large
            # If nothing was left out, the full run got further. In either case the failure was not the kernel's own.
            if recording.is_whole or recording.has_failed_on_an_index:
                raise
    return recording


def record(
    kernel: Kernel[Any, Any],
    tiling: Tiling,
    cores: Sequence[int],
    inputs: Mapping[str, Array] | None,
    advice: str = "",
    skips_repeats: bool = False,
) -> Recording:
    """Runs with as few values as it can: none, then those of the tensors that the user gave, then all.

    It also runs again if the kernel may read padding. Only a run without values `skips_repeats`. `advice` is as for
    `Recording`.
    """
    specs, known = kernel.problem.inputs, kernel.problem.constants

    def run_on(arrays: Mapping[str, Array] | None, follows_padding: bool) -> Recording:
        program, whole = _program_for(kernel, tiling, arrays), kernel.counts.whole_launch(tiling)
        if arrays is None and reads_given:
            program = _with_given_values(kernel, program)
        errors = _block_count_errors(program.blocks) if whole is None else []  # closed-form counts have this rule
        program = program._replace(blocks=0) if errors else program
        run = _condensed if skips_repeats and arrays is None else Recording
        recording = run(kernel, program, cores, arrays is not None, whole, follows_padding, advice)
        recording.launch_errors = errors
        return recording

    def best_values() -> Mapping[str, Array]:
        given = kernel.steering or {name: known.get(name, Example(name, spec)) for name, spec in specs.items()}
        return {name: given[name][spec.everything] for name, spec in specs.items()}

    values, reads_given, rests_on_examples, follows_padding = inputs, False, False, False
    while True:
        try:
            recording = run_on(values, follows_padding)
        except ValuesNeeded:
            if reads_given or not inputs_with_values(kernel):
                values, rests_on_examples = best_values(), True
            reads_given = True
            continue
        if follows_padding or not recording.may_read_padding:
            break
        follows_padding = True
    made_up = [name for name, spec in specs.items() if name not in known and spec.numpy_dtype.kind in "iu"]
    if rests_on_examples and made_up and recording.findings and not kernel.steering:
        message = (
            f"The kernel reads values, so it ran on examples of {', '.join(made_up)}. "
            "If one of those holds offsets or indices, give `problem` the tensor."
        )
        recording.log.report("warning", "example_values", message, 0)
    return recording
