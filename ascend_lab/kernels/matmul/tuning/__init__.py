"""Choosing a matmul tiling: the default, the fields that follow a pin, and the search."""
