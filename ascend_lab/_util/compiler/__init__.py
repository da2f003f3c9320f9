"""What `jit` adds to Numba: less to compile, a safe cache, and a bar while the user waits."""
