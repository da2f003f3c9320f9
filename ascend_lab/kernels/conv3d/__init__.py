"""Conv3d forward on the cube cores of the 910B and 910_93: CANN's `Conv3DV2` in M-mode."""

from ascend_lab.kernels.conv3d import layouts
from ascend_lab.kernels.conv3d.problem import Conv3d
from ascend_lab.kernels.conv3d.tiling import Conv3dTiling

__all__ = ["Conv3d", "Conv3dTiling", "layouts"]
