"""Helpers that know nothing of chips or kernels: argument checks, files, Numba, threads and progress."""
