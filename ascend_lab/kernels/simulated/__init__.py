"""The parts that a kernel gets unless it brings its own. They work by running its program."""
