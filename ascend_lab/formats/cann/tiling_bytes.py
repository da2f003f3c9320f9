"""`tiling.bin`: the operator's struct, byte for byte."""

from typing import Any

import numpy as np

from ascend_lab._util.arguments import one_of, whole
from ascend_lab._util.documents import reading
from ascend_lab._util.files import FilePath, as_path, read_bytes
from ascend_lab._util.warning import warn
from ascend_lab.analysis.tilings import require_problem, resolve
from ascend_lab.errors import ArgumentError, FormatError, TilingError
from ascend_lab.formats.cann.calls import Call
from ascend_lab.hardware import Chip
from ascend_lab.kernels import registry
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.base.structs import Struct
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.base.vendor import VendorOperator

Data = bytes | bytearray | memoryview | FilePath
AnyOperator = VendorOperator[Any, Any, Any]

_MOST_BYTES = 2**16


def operator_of(problem: Problem, chip: Chip | None = None) -> AnyOperator:
    if (operator := registry.registration_of_tilings(require_problem(problem), chip).operator) is None:
        raise ArgumentError(f"No vendor struct exists for {problem.describe()}. Export it as C++ or JSON.")
    return operator


def require_legal(kernel: Kernel[Any, Any], tiling: Tiling) -> None:
    """The vendor's code checks nothing, and a bad tiling faults a device."""
    if reason := kernel.counts.load(tiling).score["reason"]:
        errors = [finding for finding in kernel.counts.findings(tiling) if finding.severity == "error"]
        errors = [error for error in errors if error.rule in kernel.counts.rules] or errors
        raise TilingError(
            f"This tiling is illegal ({kernel.counts.rules[reason]}), so it is not exported. {errors[0].message}",
            errors,
        )


def built_fields(kernel: Kernel[Any, Any], tiling: Tiling, struct: str) -> tuple[Struct, dict[str, int]]:
    """The struct and its fields, for a tiling that the kernel as it is built can run."""
    operator = operator_of(kernel.problem, kernel.chip)
    layout, built = operator.structs[one_of("struct", struct, operator.structs)], operator.as_built(tiling)
    require_legal(kernel, tiling)
    fields = operator.packed_fields(kernel, tiling, struct)
    if built != tiling:
        constants = ", ".join(
            f"{name}={value}" for name, value in built.as_dict().items() if value != getattr(tiling, name)
        )
        if kernel.counts.load(built).score["reason"] or layout.values(operator.fields(kernel, built)) != layout.values(
            fields
        ):
            raise TilingError(
                f"The vendor's kernel is built with {constants}, and cannot run this tiling. Use that, or export C++."
            )
        warn(
            f"The struct cannot change {constants}, which is built into the kernel. The device will use that.",
            stacklevel=3,
        )
    return layout, fields


def to_bytes(problem: Problem, chip: Chip | str, tiling: Tiling | None = None, *, struct: str = "operator") -> bytes:
    """The operator's tiling struct. For conv3d, `struct="api"` gives the Conv3D API's instead.

    An illegal tiling is refused, even the vendor's own.
    """
    layout, fields = built_fields(*resolve(problem, chip, tiling), struct)
    return layout.pack(fields)


def from_bytes(problem: Problem, data: Data, *, chip: Chip | str | None = None, **missing: int) -> Tiling:
    """The tiling in a struct, given as bytes or a path. `missing` is what it lacks, such as decode's `block_dim`.

    `chip` is needed only if the architectures have different structs.
    """
    operator = operator_of(problem, None if chip is None else Chip.load(chip))
    pins = {one_of("keyword", name, operator.tiling_keywords): whole(name, value) for name, value in missing.items()}
    place, _, record = _unpack(data, [operator])
    try:
        tiling: Tiling = operator.read_tiling(problem, record, pins)
    except FormatError as error:
        raise FormatError(f"{place}: {error}") from None
    return tiling


def read_tiling(data: Data, chip: Chip | str | None = None, **missing: Any) -> Call:
    """A struct of any operator, known by its length, with the problem as far as it holds it."""
    place, operator, record = _unpack(data, _operators())
    return Call(operator, place, record, chip=None if chip is None else Chip.load(chip)).add(**missing)


def _operators() -> list[AnyOperator]:
    return [each.operator for each in registry.registrations() if each.operator]


def _unpack(data: Data, operators: list[AnyOperator]) -> tuple[str, AnyOperator, dict[str, int]]:
    if isinstance(data, bytes | bytearray | memoryview | np.ndarray):
        place, raw = "The data", data.tobytes() if isinstance(data, np.ndarray) else bytes(data)
    else:
        place, raw = str(as_path(data)), read_bytes(as_path(data), _MOST_BYTES)
    sized = {layout.size: (operator, layout) for operator in operators for layout in operator.structs.values()}
    if len(raw) not in sized:
        wanted = " or ".join(f"{size} for {layout.name}" for size, (_, layout) in sized.items())
        releases = [each.other_releases[len(raw)] for each in _operators() if len(raw) in each.other_releases]
        other = f" That is the length of {releases[0]}, which is not modelled." if releases else ""
        raise FormatError(f"{place} has {len(raw)} bytes, not {wanted}.{other}")
    operator, layout = sized[len(raw)]
    with reading(place):
        return place, operator, layout.unpack(raw)
