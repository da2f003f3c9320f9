"""Choosing a conv3d tiling: how fields follow a pinned one, and the search for the best."""
