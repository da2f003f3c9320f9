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
from ascend_lab.kernels.base.kernel import Kernel, Problem
from ascend_lab.kernels.base.structs import Struct
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.base.vendor import VendorOperator
from ascend_lab.kernels.causal_conv1d.vendor.operator import CausalConv1dOperator
from ascend_lab.kernels.conv3d.vendor.operator import Conv3dOperator
from ascend_lab.kernels.fill.operator import FillOperator

Data = bytes | bytearray | memoryview | FilePath

_OTHER_RELEASES = {600: "Conv3DV2's on CANN's 9.0.0 branch", 536: "Conv3DV2's for the Ascend 950"}
_MOST_BYTES = 2**16


def stock_of(problem: Problem) -> VendorOperator[Any, Any]:
    if (stock := require_problem(problem).kernel.stock) is None:
        raise ArgumentError(f"No vendor struct exists for {problem.describe()}. Export it as C++ or JSON.")
    return stock


def require_legal(kernel: Kernel[Any, Any], tiling: Tiling) -> None:
    """The vendor's code checks nothing, and a bad tiling faults a device."""
    if reason := kernel.load(tiling).score["reason"]:
        errors = [
            finding
            for finding in kernel.findings(tiling)
            if finding.rule in kernel.rules and finding.severity == "error"
        ]
        raise TilingError(
            f"This tiling is illegal ({kernel.rules[reason]}), so it is not exported. {errors[0].message}", errors
        )


def built_fields(kernel: Kernel[Any, Any], tiling: Tiling, struct: str) -> tuple[Struct, dict[str, int]]:
    """The struct and its fields, for a tiling that the kernel as it is built can run."""
    stock = stock_of(kernel.problem)
    layout, built = stock.structs[one_of("struct", struct, stock.structs)], stock.as_built(tiling)
    require_legal(kernel, tiling)
    fields = stock.packed_fields(kernel, tiling, struct)
    if built != tiling:
        constants = ", ".join(
            f"{name}={value}" for name, value in built.as_dict().items() if value != getattr(tiling, name)
        )
        if kernel.load(built).score["reason"] or layout.values(stock.fields(kernel, built)) != layout.values(fields):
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


def from_bytes(problem: Problem, data: Data, **missing: int) -> Tiling:
    """The tiling in a struct, given as bytes or a path. `missing` is what it lacks, such as decode's `block_dim`."""
    stock = stock_of(problem)
    pins = {one_of("keyword", name, stock.tiling_keywords): whole(name, value) for name, value in missing.items()}
    place, _, record = _unpack(data, [stock])
    try:
        tiling: Tiling = stock.read_tiling(problem, record, pins)
    except FormatError as error:
        raise FormatError(f"{place}: {error}") from None
    return tiling


def read_tiling(data: Data, chip: Chip | str | None = None, **missing: Any) -> Call:
    """A struct of any operator, known by its length, with the problem as far as it holds it."""
    place, stock, record = _unpack(data, [CausalConv1dOperator(), Conv3dOperator(), FillOperator()])
    return Call(stock, place, record, chip=None if chip is None else Chip.load(chip)).add(**missing)


def _unpack(data: Data, stocks: list[VendorOperator[Any, Any]]) -> tuple[str, VendorOperator[Any, Any], dict[str, int]]:
    if isinstance(data, bytes | bytearray | memoryview | np.ndarray):
        place, raw = "The data", data.tobytes() if isinstance(data, np.ndarray) else bytes(data)
    else:
        place, raw = str(as_path(data)), read_bytes(as_path(data), _MOST_BYTES)
    sized = {layout.size: (stock, layout) for stock in stocks for layout in stock.structs.values()}
    if len(raw) not in sized:
        wanted = " or ".join(f"{size} for {layout.name}" for size, (_, layout) in sized.items())
        other = (
            f" That is the length of {_OTHER_RELEASES[len(raw)]}, which is not modelled."
            if len(raw) in _OTHER_RELEASES
            else ""
        )
        raise FormatError(f"{place} has {len(raw)} bytes, not {wanted}.{other}")
    stock, layout = sized[len(raw)]
    with reading(place):
        return place, stock, layout.unpack(raw)
