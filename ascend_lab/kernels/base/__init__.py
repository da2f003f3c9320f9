"""What every kernel is made of: a problem, a tiling, a program, and the small protocols of its parts."""
