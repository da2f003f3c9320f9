"""Functions from results to matplotlib axes. They compute nothing, and each takes an optional `ax`."""

from ascend_lab.plots.breakdown import time_breakdown
from ascend_lab.plots.comparison import speedups, workload_time
from ascend_lab.plots.core_load import core_load
from ascend_lab.plots.footprint import footprint
from ascend_lab.plots.occupancy import occupancy
from ascend_lab.plots.pareto import pareto
from ascend_lab.plots.roofline import roofline
from ascend_lab.plots.sweep import sweep
from ascend_lab.plots.tiles import tiles
from ascend_lab.plots.timeline import timeline
from ascend_lab.plots.values import errors, values
from ascend_lab.plots.work_map import work_map

__all__ = [
    "core_load",
    "errors",
    "footprint",
    "occupancy",
    "pareto",
    "roofline",
    "speedups",
    "sweep",
    "tiles",
    "time_breakdown",
    "timeline",
    "values",
    "work_map",
    "workload_time",
]
