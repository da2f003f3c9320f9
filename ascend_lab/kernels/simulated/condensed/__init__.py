"""Reads a log in which the iterations that repeat were left out, as if they had all run."""
