"""Times each feature through each interface, beside its peers, and prints Markdown tables. The last is the summary.

    python benchmarks/speed.py [PART ...] [--seed N] [--zigzag PYTHON] [--accelforge PYTHON] [--plain PYTHON]

It needs PyTorch and Chromium. Each PYTHON is an interpreter with that peer: `zigzag-dse` and `six`, or `accelforge`,
which needs Python 3.12; or, for --plain, with this package and none of its extras.
"""

import os

# Some hosts pin OpenBLAS to an old processor; PyTorch is not held back that way.
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)
os.environ["TQDM_DISABLE"] = "1"

import argparse
import importlib
import random

from timing import row, table

PARTS = {
    **dict.fromkeys(("prefill", "decode", "conv3d", "thin_conv3d"), "executing"),
    "profiles": "reading",
    **dict.fromkeys(("sweep", "tune", "simulate", "analyze", "growth"), "counting"),
    "own_kernel": "own_kernels_at_size",
    **dict.fromkeys(("sliders", "leaks", "tour"), "explorer"),
    **dict.fromkeys(("features", "sample"), "features"),
    **dict.fromkeys(("startup", "compiling", "commands"), "commands"),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    for option in ("--zigzag", "--accelforge", "--plain"):
        parser.add_argument(option, metavar="PYTHON")
    given, scores = parser.parse_args(), []
    print(f"{os.cpu_count()} processors, seed {given.seed}")
    for part in given.parts or PARTS:
        scores += getattr(importlib.import_module(PARTS[part]), part)(random.Random(given.seed), given)
    table("Job", "Target", "Measured", "")
    for *cells, met in scores:
        row(*cells, "" if met is None else "met" if met else "**missed**")
