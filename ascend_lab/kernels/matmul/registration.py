"""The matmul's parts."""

from ascend_lab.kernels.matmul.compute import MatmulCompute
from ascend_lab.kernels.matmul.counts.counts import MatmulCounts
from ascend_lab.kernels.matmul.kernel import MatmulKernel
from ascend_lab.kernels.matmul.problem import Matmul
from ascend_lab.kernels.matmul.tuning.planner import MatmulPlanner
from ascend_lab.kernels.matmul.tuning.tuner import MatmulTuner
from ascend_lab.kernels.registration import Registration

REGISTRATIONS = [
    Registration(
        Matmul,
        MatmulKernel,
        source="ascend_lab's own loop, after the samples of cannmirror/asc-devkit 0da921b",
        counts=MatmulCounts,
        compute=MatmulCompute,
        planner=MatmulPlanner,
        tuner=MatmulTuner,
    )
]
