"""The profilers' output, and the problems in it."""
