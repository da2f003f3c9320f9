"""Features with no peer, at their usual size and at ten times it: from Python, the explorer and the command line."""

import io
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))

import matplotlib.pyplot as plt
from commands import once
from gestures import send
from timing import CHIP, Score, row, span, table

import ascend_lab as al
from ascend_lab.analysis.execution.spot_check import spot_check
from ascend_lab.analysis.tilings import resolve


def seconds(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def draw_a_trace(problem):
    trace = al.simulate(problem, CHIP)
    for plot in (al.plots.tiles, al.plots.occupancy, al.plots.timeline):
        plot(trace)
        plt.savefig(io.BytesIO())
        plt.close()


def in_python(problem):
    calls = {"`analyze`": al.analyze, "`tune`": al.tune, "`report`": al.report}
    if bool in map(type, al.vendor_tiling(problem, CHIP).as_dict().values()):
        calls["`switch_worth`"] = al.switch_worth
    yield from ((name, seconds(call, problem, CHIP)) for name, call in calls.items())
    yield "`simulate` and three plots", seconds(draw_a_trace, problem)


def in_the_explorer(problem):
    start = time.perf_counter()
    explorer = al.explore(problem, CHIP)
    yield "Explorer: opening", time.perf_counter() - start
    explorer.wait()
    yield "Explorer: Tiles tab", seconds(send, explorer, "tab", "Tiles")
    yield "Explorer: Execute", seconds(send, explorer, "execute")


def on_the_command_line(problem):
    with tempfile.TemporaryDirectory() as folder:
        al.Study(problem, CHIP).save(Path(folder, "study.toml"))
        for line in ("compare study.toml", "verify study.toml", "report study.toml -o review.html"):
            arguments = ["-m", "ascend_lab", *line.split()]
            yield f"`ascend-lab {arguments[2]}`", once(arguments, folder, None, sys.executable)[0]


def features(rng, _):
    def steps(times):
        return al.CausalConv1d([rng.randint(1, 900) for _ in range(2 * times)], 256 * rng.randint(16, 24))

    makers = {
        "blocked causal conv": lambda times: steps(times).using("blocked"),
        "diagonal causal conv": lambda times: steps(times).using("diagonal"),
        "matmul": lambda times: al.Matmul(times * rng.randint(1500, 2500), rng.randint(2000, 4000), 4096),
        "conv3d": lambda times: al.Conv3d((1, 192, 4 * times, 60, rng.randint(80, 120)), 192, 3, padding=1),
    }
    for name, make in makers.items():
        times = {}
        for size in (1, 1, 10):  # the first turn loads or compiles the code
            problem = make(size)
            for interface in (in_python, in_the_explorer, on_the_command_line):
                for job, spent in interface(problem):
                    times.setdefault(job, {})[size] = spent
        table(name, "usual size, s", "ten times it, s")
        for job, by_size in times.items():
            row(job, *by_size.values())
        (usual, slowest), (large, slowest_large) = (max((times[job][size], job) for job in times) for size in (1, 10))
        measured = f"{usual:.1f} s ({slowest}); {large:.1f} s ({slowest_large})"
        yield Score(f"The slowest job of the {name}, at the usual size and ten times it", "", measured)


def sample(rng, _):
    table("A report of a 1080p layer", "s", "of which verifying, s")
    times = []
    for channels in (96, 128, 16 * rng.randint(8, 16)):
        layer = al.Conv3d((1, channels, rng.randint(4, 10), 1082, 1922), channels, 3, dtype="bfloat16")
        times.append(seconds(spot_check, *resolve(layer, CHIP, None), 0))
        row(layer.describe(), seconds(al.report, layer, CHIP), times[-1])
    yield Score("Verifying a sample of a 1080p VAE layer", "seconds", f"{span(times)} s", max(times) < 5)
