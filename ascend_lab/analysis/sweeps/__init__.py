"""`sweep`, and the grids behind it."""
