"""FillV2 of hicann/ops-math."""

from ascend_lab.kernels.fill.problem import Fill

__all__ = ["Fill"]
