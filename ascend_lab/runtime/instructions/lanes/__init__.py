"""The vector instructions that reduce, move or sort elements across lanes."""

from ascend_lab.runtime.instructions.lanes.reductions import brcb, reduce_max, reduce_min, reduce_sum
