"""A user's own kernels at real size: how long a sweep and `tune` take, and how near they are to a full simulation."""

import re
import sys
import time
from functools import partial
from pathlib import Path

from timing import CHIP, Score, peak_bytes, row, table

import ascend_lab as al

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests/support"))

import looping_kernels
from row_sum import RowSum


def from_the_manual(page, name):
    """The page's examples run as far as the one that defines it."""
    names = {"al": al}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL):
        if name not in names:
            exec(block, names)
    return names[name]


def cpu_seconds(call):
    start = time.process_time()
    call()
    return time.process_time() - start


def own_kernel(rng, _):
    relu = from_the_manual("runtime.md", "relu")
    rms_norm, softmax = (from_the_manual("masks_and_strides.md", name) for name in ("rms_norm", "softmax"))
    halves, rows = partial(al.TensorSpec, dtype="float16"), al.TensorSpec((1 << 20, 1000), "float32")
    sizes = (1 << 26, 1 << 28, 1 << 32, 16 * rng.randrange(10**7, 10**8))
    problems = {f"relu, {size:,} elements": relu.problem(x=halves(size)) for size in sizes} | {
        "RmsNorm, 2²⁰ rows": rms_norm.problem(x=rows, gamma=al.TensorSpec(1000, "float32")),
        "softmax, 2²⁰ rows": softmax.problem(x=rows),
        "row sums, 2²⁰ rows": RowSum((1 << 20, 1024)),
        "two nested loops, 2³² elements": looping_kernels.WALKS["nested"][0].problem(x=halves(1 << 32)),
        "matmul in three loops, 4096³": looping_kernels.matmul.problem(a=halves((4096,) * 2), b=halves((4096,) * 2)),
    }
    table("Your own kernel", "`sweep`, s", "`tune`, s", "`analyze`, peak MB")
    figures = []
    for name, problem in problems.items():
        al.analyze(problem, CHIP)  # which may compile
        seconds = [cpu_seconds(partial(verb, problem, CHIP)) for verb in (al.sweep, al.tune)]
        figures.append(seconds)
        row(name, *seconds, peak_bytes(partial(al.analyze, problem, CHIP)) / 1e6)
    sweep, tune = map(max, zip(*figures[: len(sizes)], strict=True))
    measured, is_met = f"{sweep:.1f} s, {tune:.1f} s at worst", sweep <= 10 and tune <= 5
    yield Score("The manual's relu at any size: `sweep`, `tune`", "10 s, 5 s", measured, is_met)

    names = [name for name, (_, skips) in looping_kernels.WALKS.items() if skips]
    launches = [looping_kernels.drawn_walk(name, rng, 20_000) for name in names * 3]
    launches += [looping_kernels.drawn_matmul(rng, 10_000) for _ in range(4)]
    error = max(looping_kernels.time_error(*launch) for launch in launches)  # it asserts that the counts are equal
    job = f"Your own kernel's times beside `simulate`, {len(launches)} launches"
    yield Score(job, "equal counts, 1 %", f"equal counts, {100 * error:.2f} % at worst", error <= 0.01)
