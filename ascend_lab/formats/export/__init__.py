"""Tilings on their way out: as C++, JSON, CSV, Python or a case for `msprof op`."""
