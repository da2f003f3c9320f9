"""The causal conv's parts and readers."""

from ascend_lab.kernels.causal_conv1d.blocked.compute import BlockedCompute
from ascend_lab.kernels.causal_conv1d.blocked.counts.counts import BlockedCounts
from ascend_lab.kernels.causal_conv1d.blocked.kernel import BlockedKernel
from ascend_lab.kernels.causal_conv1d.blocked.planner import BlockedPlanner
from ascend_lab.kernels.causal_conv1d.blocked.tuner import BlockedTuner
from ascend_lab.kernels.causal_conv1d.compute.compute import CausalConv1dCompute
from ascend_lab.kernels.causal_conv1d.counts.counts import CausalConv1dCounts
from ascend_lab.kernels.causal_conv1d.diagonal.kernel import DiagonalKernel
from ascend_lab.kernels.causal_conv1d.diagonal.planner import DiagonalPlanner
from ascend_lab.kernels.causal_conv1d.diagonal.tuner import DiagonalTuner
from ascend_lab.kernels.causal_conv1d.kernel import CausalConv1dKernel
from ascend_lab.kernels.causal_conv1d.problem import CausalConv1d
from ascend_lab.kernels.causal_conv1d.readers.log import CausalLogReader
from ascend_lab.kernels.causal_conv1d.readers.model import MODEL
from ascend_lab.kernels.causal_conv1d.readers.profile import PROFILE
from ascend_lab.kernels.causal_conv1d.readers.sheet import SHEET
from ascend_lab.kernels.causal_conv1d.tuning.planner import CausalConv1dPlanner
from ascend_lab.kernels.causal_conv1d.tuning.tuner import CausalConv1dTuner
from ascend_lab.kernels.causal_conv1d.vendor.operator import CausalConv1dOperator
from ascend_lab.kernels.registration import Registration

REGISTRATIONS = [
    Registration(
        CausalConv1d,
        CausalConv1dKernel,
        source="vllm-project/vllm-ascend 182b75e",
        counts=CausalConv1dCounts,
        compute=CausalConv1dCompute,
        planner=CausalConv1dPlanner,
        tuner=CausalConv1dTuner,
        operator=CausalConv1dOperator(),
        logs=(CausalLogReader,),
        profile=PROFILE,
        sheet=SHEET,
        model=MODEL,
    ),
    Registration(
        CausalConv1d,
        BlockedKernel,
        "blocked",
        source="ascend_lab",
        counts=BlockedCounts,
        compute=BlockedCompute,
        planner=BlockedPlanner,
        tuner=BlockedTuner,
    ),
    Registration(
        CausalConv1d,
        DiagonalKernel,
        "diagonal",
        (2201,),
        source="ascend_lab",
        planner=DiagonalPlanner,
        tuner=DiagonalTuner,
    ),
]
