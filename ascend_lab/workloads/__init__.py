"""Problems from real models and serving traffic."""

from ascend_lab.workloads.presets import catalogue, get, models, names

__all__ = ["catalogue", "get", "models", "names"]
