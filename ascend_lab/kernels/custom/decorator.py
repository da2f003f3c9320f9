"""The `kernel` decorator."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ascend_lab._util.arguments import flag, one_of, positive, whole
from ascend_lab.errors import ArgumentError
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.base.scores import CORE_MEMORIES
from ascend_lab.kernels.base.tolerated import named_rules
from ascend_lab.kernels.custom.function import BuildOptions, TilingSpace
from ascend_lab.kernels.custom.implementation import HostCode, Implementation
from ascend_lab.kernels.custom.problem import KernelFunction, Specs
from ascend_lab.runtime.ordering.tasks import TASK_RATIOS


def kernel(
    *,
    outputs: Specs | None = None,
    implements: type[Problem] | None = None,
    space: TilingSpace | None = None,
    reference: Callable[..., Mapping[str, Any]] | None = None,
    workspace: Specs | None = None,
    host: Callable[..., Mapping[str, int]] | None = None,
    supports: Callable[[Any], bool | str] | None = None,
    tiling_struct_bytes: int | Callable[[Any], int] | None = None,
    core_kind: str | None = None,
    tolerance: float | None = None,
    tolerate: str | Iterable[str] = (),
    auto_sync: bool = True,
    task_ratio: int = 2,
) -> Callable[[Callable[..., None]], Any]:
    """Decorates `function(core, *tensors, **tiling)`, which runs once for each block.

    `space` gives the values worth trying for each tiling parameter; the function's defaults are the default tiling,
    and `block_dim` is the number of blocks.

    With `outputs`, the kernel has problems of its own, which `mine.problem(...)` makes. `outputs` and `workspace` map
    the inputs' specs to specs by name. `reference` maps the inputs, in float64 or int64, to what `verify` expects,
    within the relative `tolerance`. For a tensor list, all three take and return Python lists.

    With `implements`, such as `al.CausalConv1d`, it is another kernel for that class, which `problem.using(mine)`
    chooses. The function takes what it needs by name: the problem's tensors and `index_tensors`, `problem` and `chip`.
    A tensor that this problem leaves out is None. `host(problem, chip)` gives fields of the default tiling, as a dict.
    `supports(problem)` gives True, False, or the reason why not. `workspace(problem)` gives specs by name.
    `tiling_struct_bytes` is a number or a function of the problem. It and `core_kind` default to the vendor's.

    `tolerate` names rules whose errors become warnings, such as "pipe_race". An overflow of a memory stays an error,
    and so does a fault that stops the run. `auto_sync=False` is for a build without the compiler's automatic
    synchronisation.

    `core_kind` is "vector", "cube" or "mix". Each block of a mixed kernel runs once on a cube core, and once on each
    of `task_ratio` vector cores. `core.kind` tells which.
    """
    options = BuildOptions(
        None if core_kind is None else one_of("core_kind", core_kind, CORE_MEMORIES),
        None if tolerance is None else positive("tolerance", tolerance),
        named_rules(tolerate),
        flag("auto_sync", auto_sync),
        whole("task_ratio", task_ratio),
    )
    if options.task_ratio not in TASK_RATIOS:
        raise ArgumentError(f"task_ratio must be 1 or 2, not {task_ratio}.")
    if implements is not None:
        _refuse("comes from the problem that the kernel implements. Leave it out", outputs=outputs, reference=reference)
        host_code = HostCode(host, supports, workspace, tiling_struct_bytes)
        return lambda function: Implementation(function, space or {}, options, implements, host_code)
    _refuse("needs implements=", host=host, supports=supports, tiling_struct_bytes=tiling_struct_bytes)
    if outputs is None:
        raise ArgumentError(
            'A kernel needs outputs=, such as lambda x: {"y": x}, or implements=, such as ascend_lab.CausalConv1d.'
        )
    return lambda function: KernelFunction(function, space or {}, options, outputs, reference, workspace)


def _refuse(why: str, **options: object) -> None:
    for name, given in options.items():
        if given is not None:
            raise ArgumentError(f"{name}= {why}.")
