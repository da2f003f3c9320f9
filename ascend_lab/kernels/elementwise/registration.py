"""The parts and readers of elementwise."""

from ascend_lab.kernels.elementwise.kernel import ElementwiseKernel
from ascend_lab.kernels.elementwise.parts import ElementwiseCompute, ElementwiseCounts, ElementwisePlanner
from ascend_lab.kernels.elementwise.problem import Elementwise
from ascend_lab.kernels.elementwise.profile import PROFILE
from ascend_lab.kernels.registration import Registration
from ascend_lab.kernels.streaming.tuner import StreamTuner

REGISTRATIONS = [
    Registration(
        Elementwise,
        ElementwiseKernel,
        source="ElemwiseFrame of CANN 8.1.RC1",
        counts=ElementwiseCounts,
        compute=ElementwiseCompute,
        planner=ElementwisePlanner,
        tuner=StreamTuner,
        profile=PROFILE,
    )
]
