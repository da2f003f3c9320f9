"""Chips and what their instructions cost."""

from ascend_lab.hardware.chip import Chip

__all__ = ["Chip"]
