"""Problems from real models and serving traffic."""

from ascend_lab.analysis.workload import Workload
from ascend_lab.workloads.modules import from_module
from ascend_lab.workloads.presets import catalogue, get, models, names, network, networks
from ascend_lab.workloads.serving import traffic
from ascend_lab.workloads.wan22 import wan22_encoder

__all__ = [
    "Workload",
    "catalogue",
    "from_module",
    "get",
    "models",
    "names",
    "network",
    "networks",
    "traffic",
    "wan22_encoder",
]
