"""A package, so that its files can share fixtures that end before other tests begin."""
