"""The parts that a kernel gets if it brings none of its own. Each finds its answers by running the program."""
