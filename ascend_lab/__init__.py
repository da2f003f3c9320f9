"""Explore, sweep and execute tilings of Ascend NPU kernels, with no CANN and no device."""

import lazy_loader

# The public names are in __init__.pyi. Each loads on first use, so matplotlib and Jupyter load only if needed.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
