from . import kernels, plots, runtime, workloads
from .analysis.analyze import analyze
from .analysis.calibration.calibrate import calibrate
from .analysis.calibration.measurement import Measurement
from .analysis.execution.inputs import example_inputs
from .analysis.execution.run import run
from .analysis.execution.simulate import Trace, simulate
from .analysis.execution.verify import Verification, verify
from .analysis.sweeps.sweep import sweep
from .analysis.sweeps.switches import switch_worth
from .analysis.tilings import check, from_record, plan, to_record, vendor_tiling
from .analysis.tuning.compare import compare
from .analysis.tuning.tune import Tuning, tune
from .errors import ArgumentError, AscendLabError, FormatError, ProblemError, TilingError
from .findings import Finding
from .formats.cann.calls import Call
from .formats.cann.knowledge_base import read_knowledge_base
from .formats.cann.logs import read_log
from .formats.cann.tiling_bytes import from_bytes, read_tiling, to_bytes
from .formats.export.export import export
from .formats.export.profiler_case import read_output
from .formats.profiles.profile_problems import profile_problems
from .formats.profiles.reading import read_profile
from .formats.sheets.lengths import read_lengths
from .formats.sheets.reading import read_layers, read_times
from .formats.study.study import Study
from .hardware import Chip
from .kernels.causal_conv1d import CausalConv1d, CausalConv1dTiling, IndexFormat
from .kernels.causal_conv1d.blocked import BlockedTiling
from .kernels.causal_conv1d.diagonal import DiagonalTiling
from .kernels.causal_conv1d.even_planner import even_tiling
from .kernels.conv3d import Conv3d, Conv3dTiling, layouts
from .kernels.custom import kernel
from .kernels.elementwise import Elementwise
from .kernels.fill import Fill
from .kernels.matmul import Matmul, MatmulTiling
from .kernels.streaming.tiling import StreamTiling
from .kernels.tensors.spec import TensorSpec
from .reports import Report, report
from .widgets import explore

__all__ = [
    "ArgumentError",
    "AscendLabError",
    "BlockedTiling",
    "Call",
    "CausalConv1d",
    "CausalConv1dTiling",
    "Chip",
    "Conv3d",
    "Conv3dTiling",
    "DiagonalTiling",
    "Elementwise",
    "Fill",
    "Finding",
    "FormatError",
    "IndexFormat",
    "Matmul",
    "MatmulTiling",
    "Measurement",
    "ProblemError",
    "Report",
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
    "kernels",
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
    "report",
    "run",
    "runtime",
    "simulate",
    "sweep",
    "switch_worth",
    "to_bytes",
    "to_record",
    "tune",
    "vendor_tiling",
    "verify",
    "workloads",
]
