"""Functions from results to matplotlib axes. They compute nothing, and each takes an optional `ax`."""

from ascend_lab.plots.comparison import pareto, speedups
from ascend_lab.plots.core_load import core_load
from ascend_lab.plots.footprint import footprint
from ascend_lab.plots.roofline import roofline
from ascend_lab.plots.sweep import sweep
from ascend_lab.plots.timeline import timeline
from ascend_lab.plots.values import errors, values
from ascend_lab.plots.work_map import work_map

__all__ = [
    "core_load",
    "errors",
    "footprint",
    "pareto",
    "roofline",
    "speedups",
    "sweep",
    "timeline",
    "values",
    "work_map",
]
