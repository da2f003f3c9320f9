"""Timings from a device, and `calibrate`, which fits a chip to them."""
