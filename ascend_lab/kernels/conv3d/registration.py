"""Conv3d's parts and readers."""

from ascend_lab.kernels.conv3d.compute.compute import Conv3dCompute
from ascend_lab.kernels.conv3d.counts.counts import Conv3dCounts
from ascend_lab.kernels.conv3d.kernel import Conv3dKernel
from ascend_lab.kernels.conv3d.problem import Conv3d
from ascend_lab.kernels.conv3d.readers.log import ApiLogReader, OperatorLogReader
from ascend_lab.kernels.conv3d.readers.profile import PROFILE
from ascend_lab.kernels.conv3d.readers.sheet import SHEET
from ascend_lab.kernels.conv3d.tuning.planner import Conv3dPlanner
from ascend_lab.kernels.conv3d.tuning.tuner import Conv3dTuner
from ascend_lab.kernels.conv3d.vendor.operator import Conv3dOperator
from ascend_lab.kernels.registration import Registration

REGISTRATIONS = [
    Registration(
        Conv3d,
        Conv3dKernel,
        archs=(2201,),  # the 950 runs another kernel
        source="hicann/ops-nn e5c3fa9, cannmirror/asc-devkit 0da921b",
        counts=Conv3dCounts,
        compute=Conv3dCompute,
        planner=Conv3dPlanner,
        tuner=Conv3dTuner,
        operator=Conv3dOperator(),
        logs=(OperatorLogReader, ApiLogReader),
        profile=PROFILE,
        sheet=SHEET,
    )
]
