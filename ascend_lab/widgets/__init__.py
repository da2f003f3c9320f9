"""Controls wired to the verbs and the plots."""

from ascend_lab.widgets.explorer import Explorer, explore

__all__ = ["Explorer", "explore"]
