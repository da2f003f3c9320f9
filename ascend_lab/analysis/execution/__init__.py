"""The verbs that execute a kernel: `run`, `verify` and `simulate`."""
