"""The vector instructions that reduce, move or sort elements across lanes."""
