"""The explorer. `state` holds the user's work, `page` is the browser's side, and the rest connects the two."""

from ascend_lab.widgets.explorer import Explorer, explore

__all__ = ["Explorer", "explore"]
