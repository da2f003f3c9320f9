"""Prints AccelForge's warm seconds to its best mapping of one conv3d layer's GEMM. Run by speed.py, in Python 3.12."""

import statistics
import tempfile
import time
from pathlib import Path

import accelforge as af
from accelforge.mapper.FFM import map_workload_to_arch

GEMM = """
workload:
  iteration_space_shape: {m: 0 <= m < 24960, k: 0 <= k < 5184, n: 0 <= n < 192}
  bits_per_value: {All: 16}
  einsums:
  - name: Matmul
    tensor_accesses:
    - {name: X, projection: [m, k]}
    - {name: W, projection: [k, n]}
    - {name: Y, projection: [m, n], output: True}
    renames: {input: X, weight: W, output: Y}
"""


def seconds(workload):
    spec = af.Spec.from_yaml(af.examples.arches.tpu_v4i, workload)
    spec.mapper.metrics = af.Metrics.LATENCY
    start = time.perf_counter()
    map_workload_to_arch(spec, print_progress=False, eval_in_detail=False)
    return time.perf_counter() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "gemm.yaml")).write_text(GEMM)
        print(statistics.median([seconds(path) for _ in range(4)][1:]))
