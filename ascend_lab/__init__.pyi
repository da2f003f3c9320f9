from . import plots, runtime, workloads
from .analysis.analyze import analyze
from .analysis.calibrate import calibrate
from .analysis.compare import compare
from .analysis.inputs import example_inputs
from .analysis.measurement import Measurement
from .analysis.run import run
from .analysis.simulate import Trace, simulate
from .analysis.sweep import sweep
from .analysis.tilings import check, from_record, plan, to_record, vendor_tiling
from .analysis.tune import Tuning, tune
from .analysis.verify import Verification, verify
from .errors import ArgumentError, AscendLabError, FormatError, ProblemError, TilingError
from .findings import Finding
from .formats.calls import Call
from .formats.export import export
from .formats.knowledge_base import read_knowledge_base
from .formats.lengths import read_lengths
from .formats.logs import read_log
from .formats.profile_problems import profile_problems
from .formats.profiler_case import read_output
from .formats.profiles import read_profile
from .formats.sheets import read_layers, read_times
from .formats.study import Study
from .formats.tiling_bytes import from_bytes, read_tiling, to_bytes
from .hardware import Chip
from .kernels.causal_conv1d import CausalConv1d, CausalConv1dTiling, IndexFormat
from .kernels.causal_conv1d.even_planner import even_tiling
from .kernels.conv3d import Conv3d, Conv3dTiling, layouts
from .kernels.custom import kernel
from .kernels.elementwise import Elementwise
from .kernels.fill import Fill
from .kernels.streaming import StreamTiling
from .kernels.tensors import TensorSpec
from .reports import Report, report
from .widgets import explore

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
    "to_bytes",
    "to_record",
    "tune",
    "vendor_tiling",
    "verify",
    "workloads",
]
