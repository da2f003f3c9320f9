"""`tune` and `compare`."""
