"""Explore, sweep and execute tilings of Ascend NPU kernels, with no CANN and no device."""

import importlib
from typing import TYPE_CHECKING, Any

from ascend_lab import runtime, workloads
from ascend_lab.analysis.analyze import analyze
from ascend_lab.analysis.calibrate import calibrate
from ascend_lab.analysis.compare import compare
from ascend_lab.analysis.inputs import example_inputs
from ascend_lab.analysis.measurement import Measurement
from ascend_lab.analysis.run import run
from ascend_lab.analysis.simulate import Trace, simulate
from ascend_lab.analysis.sweep import sweep
from ascend_lab.analysis.tilings import check, from_record, plan, to_record, vendor_tiling
from ascend_lab.analysis.tune import Tuning, tune
from ascend_lab.analysis.verify import Verification, verify
from ascend_lab.errors import ArgumentError, AscendLabError, FormatError, ProblemError, TilingError
from ascend_lab.findings import Finding
from ascend_lab.formats.calls import Call
from ascend_lab.formats.export import export
from ascend_lab.formats.knowledge_base import read_knowledge_base
from ascend_lab.formats.logs import read_log
from ascend_lab.formats.profile_problems import profile_problems
from ascend_lab.formats.profiler_case import read_output
from ascend_lab.formats.profiles import read_profile
from ascend_lab.formats.sheets import read_layers, read_lengths, read_times
from ascend_lab.formats.study import Study
from ascend_lab.formats.tiling_bytes import from_bytes, read_tiling, to_bytes
from ascend_lab.hardware import Chip
from ascend_lab.kernels.causal_conv1d import CausalConv1d, CausalConv1dTiling, IndexFormat
from ascend_lab.kernels.causal_conv1d.even_planner import even_tiling
from ascend_lab.kernels.conv3d import Conv3d, Conv3dTiling, layouts
from ascend_lab.kernels.custom import kernel
from ascend_lab.kernels.elementwise import Elementwise
from ascend_lab.kernels.fill import Fill
from ascend_lab.kernels.streaming import StreamTiling
from ascend_lab.kernels.tensors import TensorSpec

if TYPE_CHECKING:
    from ascend_lab import plots
    from ascend_lab.widgets import explore

__all__ = [
    "ArgumentError",
    "AscendLabError",
    "Call",
    "CausalConv1d",
    "CausalConv1dTiling",
    "Chip",
    "Conv3d",
    "Conv3dTiling",
    "Elementwise",
    "Fill",
    "Finding",
    "FormatError",
    "IndexFormat",
    "Measurement",
    "ProblemError",
    "StreamTiling",
    "Study",
    "TensorSpec",
    "TilingError",
    "Trace",
    "Tuning",
    "Verification",
    "analyze",
    "calibrate",
    "check",
    "compare",
    "even_tiling",
    "example_inputs",
    "explore",
    "export",
    "from_bytes",
    "from_record",
    "kernel",
    "layouts",
    "plan",
    "plots",
    "profile_problems",
    "read_knowledge_base",
    "read_layers",
    "read_lengths",
    "read_log",
    "read_output",
    "read_profile",
    "read_tiling",
    "read_times",
    "run",
    "runtime",
    "simulate",
    "sweep",
    "to_bytes",
    "to_record",
    "tune",
    "vendor_tiling",
    "verify",
    "workloads",
]


def __getattr__(name: str) -> Any:
    """Matplotlib and Jupyter load only when they are first used."""
    if name == "plots":
        return importlib.import_module("ascend_lab.plots")
    if name == "explore":
        return importlib.import_module("ascend_lab.widgets").explore
    raise AttributeError(f"module 'ascend_lab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
