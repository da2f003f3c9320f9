"""What the parts of a kernel have in common."""

from typing import Any, Generic, TypeVar

from ascend_lab.kernels.base.tiling import Tiling

KernelT = TypeVar("KernelT", bound=Any)  # a Kernel, which imports its parts and so cannot be imported here
TilingT = TypeVar("TilingT", bound=Tiling)


class Part(Generic[KernelT, TilingT]):
    """One side of a kernel. It is made anew for each chip, so what is slow to work out is kept on the kernel."""

    def __init__(self, kernel: KernelT) -> None:
        self.kernel = kernel
