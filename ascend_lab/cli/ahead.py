"""Compiling before the user waits for it. Each job does a small piece of real work, which fills the cache.

`python -m ascend_lab.cli.ahead JOB ...` is the process that does so in the background.
"""

import contextlib
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import ascend_lab as al
from ascend_lab._util.progress import new_bar
from ascend_lab._util.threads import THREADS

_CHIP = "910B2"
_SMALL_PROBLEMS: dict[str, Callable[[], Any]] = {
    "causal_conv1d": lambda: al.CausalConv1d([40, 9], 256),
    "conv3d": lambda: al.Conv3d((1, 32, 3, 8, 8), 32, 3),
    "blocked": lambda: al.CausalConv1d([40, 9], 256).using("blocked"),
    "matmul": lambda: al.Matmul(64, 64, 64),
    "fill": lambda: al.Fill(4096),
}
_VERBS: dict[str, Callable[[Any], object]] = {
    "explore": lambda problem: al.explore(problem, _CHIP).wait(),
    "simulate": lambda problem: al.simulate(problem, _CHIP).occupancy(),
    "sweep": lambda problem: al.sweep(problem, _CHIP),
    "verify": lambda problem: al.verify(problem, _CHIP),
    "tune": lambda problem: al.tune(problem, _CHIP),
}
_SIMULATOR = "simulate:fill"  # all kernels share its code, and a fill brings the least code of its own
# The tour's first picture comes first.
JOBS = [
    "explore:causal_conv1d",
    "verify:causal_conv1d",
    _SIMULATOR,
    *(f"{verb}:{name}" for name in _SMALL_PROBLEMS for verb in ("sweep", "tune", "verify")),
]


def do(jobs: Sequence[str]) -> None:
    # The jobs differ too much in length for an estimate of the time that is left.
    for job in new_bar(jobs, len(jobs), "All kernels", bar_format="{desc}: |{bar}| step {n} of {total}"):
        verb, name = job.split(":")
        _VERBS[verb](_SMALL_PROBLEMS[name]())


@contextlib.contextmanager
def in_background(jobs: Sequence[str]) -> Iterator[None]:
    """It stops at the end of the block. What it has finished stays in the cache."""
    quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    # -P keeps a file in the user's folder from standing in for a library.
    with subprocess.Popen([sys.executable, "-P", "-m", __spec__.name, *jobs], **quiet) as process:
        try:
            yield
        finally:
            process.kill()


def compile_all() -> None:
    """With a second processor, another process works through the jobs from the other end."""
    with in_background(JOBS[::-1]) if THREADS > 1 else contextlib.nullcontext():
        do(JOBS)


@contextlib.contextmanager
def with_second_compiler() -> Iterator[None]:
    """Once this process must compile a kernel's scoring and its search, another compiles what a report needs next."""
    from ascend_lab._util.compiler.watch import ON_FIRST_COMPILATION

    def start(module: str) -> None:
        names = [name for name in _SMALL_PROBLEMS if name in module.split(".")][-1:]
        stack.enter_context(
            in_background([_SIMULATOR, *(f"{verb}:{name}" for name in names for verb in ("sweep", "verify"))])
        )

    with contextlib.ExitStack() as stack:
        ON_FIRST_COMPILATION[:] = [start] * (THREADS > 1)
        stack.callback(ON_FIRST_COMPILATION.clear)
        yield


if __name__ == "__main__":
    do(sys.argv[1:])
