"""A folder with which `msprof op` launches the built kernel on our tiling, and the way back for its output."""

import json
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ascend_lab._util.files import FilePath, as_path, read_bytes
from ascend_lab._util.jit import Array
from ascend_lab.analysis.execution.inputs import labelled
from ascend_lab.analysis.execution.run import Execution
from ascend_lab.analysis.tilings import require_problem
from ascend_lab.errors import ArgumentError, FormatError
from ascend_lab.formats.cann.tiling_bytes import operator_of
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.base.structs import Struct
from ascend_lab.kernels.base.tiling import Tiling

_LEAST_WORKSPACE_BYTES = 32  # the profiler refuses a size of 0


def execution_of(kernel: Kernel[Any, Any], tiling: Tiling, inputs: Mapping[str, Any] | None) -> Execution:
    """The run that gives a case its expected output. It refuses a launch for which no case can be made."""
    if not kernel.problem.outputs["y"].size:
        raise ArgumentError("The profiler cannot launch a kernel on an empty tensor.")
    execution = Execution(kernel, tiling, inputs, None)
    execution.require_runnable(strict=True)
    execution.require_memory(extra_bytes_per_output=12)  # for the copies in the chip's layouts
    return execution


def case_files(
    kernel: Kernel[Any, Any],
    tiling: Tiling,
    layout: Struct,
    fields: Mapping[str, int],
    inputs: Mapping[str, Any] | None = None,
    kernel_path: str | None = None,
    kernel_name: str | None = None,
    magic: str | None = None,
    simulator: bool = False,
) -> dict[str, bytes | memoryview]:
    """The folder's files by name."""
    problem, operator = kernel.problem, operator_of(kernel.problem, kernel.chip)
    execution = execution_of(kernel, tiling, inputs)
    given = {name: execution.sources[name][spec.everything] for name, spec in problem.inputs.items()}
    computed = execution.compute()["y"].astype(problem.outputs["y"].numpy_dtype, copy=False)
    arguments, y = operator.arguments(problem, given), operator.stored_output(problem, computed)

    def tensor(kind: str, name: str, array: Array | None) -> dict[str, Any]:
        entry = {"param_type": kind, "name": name}
        if array is None:
            return entry | {"data_path": "null"}
        path = {"data_path": f"./{name}.bin"} if kind == "input" else {}
        return {**entry, "type": array.dtype.name, "shape": list(array.shape), **path}

    parameters = [
        *([{"param_type": "fftsAddr", "data_size": 8}] if operator.is_mixed else []),
        *(tensor("input", name, array) for name, array in arguments.items()),
        tensor("output", operator.output, y),
        {"param_type": "workspace", "user_workspace_size": fields["workspaceBytes"] or _LEAST_WORKSPACE_BYTES},
        {"param_type": "tiling", "tiling_data_size": layout.size, "tiling_data_path": "./tiling.bin"},
    ]
    case = {
        "kernel_name": str(kernel_name or operator.name),
        "kernel_path": str(kernel_path or f"./{operator.name}.o"),
        "magic": str(magic or ("RT_DEV_BINARY_MAGIC_ELF" if operator.is_mixed else "RT_DEV_BINARY_MAGIC_ELF_AIVEC")),
        "mode": "ca" if simulator else "onboard",
        "blockdim": fields["blockDim"],
        "tiling_key": fields["tilingKey"],
        "test_cases": [{"case_name": "tuned", "param_desc": parameters}],
    }
    tensors = {
        f"{name}.bin": np.ascontiguousarray(array).view(np.uint8).data
        for name, array in (arguments | {"expected_y": y}).items()
        if array is not None
    }
    return {**tensors, "tiling.bin": layout.pack(fields), "case.json": json.dumps(case, indent=2).encode() + b"\n"}


def keep_others_from_writing(paths: Iterable[Path]) -> None:
    """The profiler refuses what others can write to."""
    for path in paths:
        path.chmod(path.stat().st_mode & ~(stat.S_IWGRP | stat.S_IWOTH))


def read_output(problem: Problem, path: FilePath) -> xr.Dataset:
    """The `y` that a device wrote, from its raw bytes in the chip's layout. `verify` takes it as `outputs`."""
    operator, spec, path = operator_of(require_problem(problem)), problem.outputs["y"], as_path(path)
    data = read_bytes(path, 32 * spec.nbytes + 2**20)
    try:
        y = operator.plain_output(problem, np.frombuffer(data, spec.numpy_dtype))
    except ValueError:
        raise FormatError(
            f"{path} has {len(data):,} bytes, which is not the stored y of {problem.describe()}."
        ) from None
    return labelled({"y": y.copy()}, problem.outputs)
