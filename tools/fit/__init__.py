"""The fit of the shipped timing figures to published measurements. Run `python -m tools.fit`."""
