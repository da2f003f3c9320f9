"""Leaves out the iterations and blocks of a kernel that are proved to repeat earlier ones."""
