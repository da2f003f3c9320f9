"""Choosing a causal conv tiling: how fields follow a pinned one, and the search for the best."""
