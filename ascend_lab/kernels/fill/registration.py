"""The parts and readers of fill."""

from ascend_lab.kernels.fill.kernel import FillKernel
from ascend_lab.kernels.fill.operator import FillOperator
from ascend_lab.kernels.fill.parts import FillCompute, FillCounts, FillPlanner
from ascend_lab.kernels.fill.problem import Fill
from ascend_lab.kernels.fill.profile import PROFILE
from ascend_lab.kernels.registration import Registration
from ascend_lab.kernels.streaming.tuner import StreamTuner

REGISTRATIONS = [
    Registration(
        Fill,
        FillKernel,
        source="hicann/ops-math c419332",
        counts=FillCounts,
        compute=FillCompute,
        planner=FillPlanner,
        tuner=StreamTuner,
        operator=FillOperator(),
        profile=PROFILE,
    )
]
