"""The kernels, each in its own folder, and what it takes to add one. docs/extending.md shows how."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
