"""`sweep` with the grids behind it, and `switch_worth`."""
