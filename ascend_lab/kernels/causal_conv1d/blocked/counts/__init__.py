"""The counts view of the blocked kernel: each core's instructions and predicted time, without running the program."""
