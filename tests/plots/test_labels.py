"""No label leaves its figure or lies on another. Each preset is drawn as a phone's report has it."""

import functools

import pytest
import text_boxes

import ascend_lab as al
from ascend_lab.analysis.execution.simulate import simulate_opening
from ascend_lab.analysis.tilings import resolve
from ascend_lab.plots.drawing import svg
from ascend_lab.reports.pictures import NARROW_INCHES
from ascend_lab.widgets.views.base import WIDTH_INCHES

CHIP, plots, get = al.Chip.load("910B2"), al.plots, al.workloads.get
LONG_NAME = "a name of a tiling that goes on and on and on and on"


def faults(width_inches, panels):
    """`panels` are each a height, a plot and its arguments. One figure has them all, which is quicker."""
    drawn = [functools.partial(plot, *arguments) for _, plot, *arguments in panels]
    return text_boxes.faults_of(svg.draw("a", width_inches, [panel[0] for panel in panels], *drawn).svg)


def panels_of(problem):
    kernel, tiling = resolve(problem, CHIP, None)
    result, core = al.analyze(problem, CHIP), kernel.counts.slowest_core(tiling)
    trace = simulate_opening(kernel, tiling, core, 1000)
    against = {"baseline": al.analyze(problem.using("default"), CHIP), "name": LONG_NAME}
    return [
        (1.35 + 0.3 * result.sizes["memory"], plots.footprint, result),
        (2.7, functools.partial(plots.core_load, name="vendor", brief=True), result),
        (2.7, functools.partial(plots.time_breakdown, **against), result),
        (2.85, plots.work_map, result),
        (5.4, plots.tiles, trace, core),
        (4.9 if kernel.core_kind == "mix" else 3.5, plots.timeline, trace),
    ], trace


@pytest.mark.parametrize("name", al.workloads.names())
def test_a_preset(name):
    assert faults(NARROW_INCHES, panels_of(get(name))[0]) == []


@pytest.mark.parametrize(
    "problem",
    [
        *(get("short_chunks").using(kernel) for kernel in ("default", "blocked", "diagonal")),
        *(get("r3d18_down"), al.Matmul(512, 1024, 2048), get("fill_1m")),
    ],
    ids=lambda problem: f"{problem.kind} {problem.kernel_name}",
)
@pytest.mark.parametrize("width_inches", [NARROW_INCHES, WIDTH_INCHES])
def test_a_kernel_in_every_plot(problem, width_inches):
    (panels, trace), result = panels_of(problem), al.analyze(problem, CHIP)
    panels += [(2.8, plots.occupancy, trace), (3.5, plots.roofline, {LONG_NAME: result})]
    panels.append((3, functools.partial(plots.core_load, baseline=al.analyze(problem.using("default"), CHIP)), result))
    if problem.kernel_name != "diagonal":  # whose every point is simulated
        panels += [(4, plots.sweep, al.sweep(problem, CHIP)), (3.4, plots.pareto, tuned(problem))]
    assert faults(width_inches, panels) == []


@pytest.mark.parametrize("width_inches", [NARROW_INCHES, WIDTH_INCHES])
def test_tiles_with_gaps_or_groups(width_inches):
    layers = [al.Conv3d((2, 64, 7, 20, 20), 64, 3, dilation=2, padding=2, groups=groups) for groups in (1, 2, 64)]
    assert faults(width_inches, [(4.1, plots.tiles, al.simulate(each, CHIP, cores=[1])) for each in layers]) == []


@functools.cache
def tuned(problem):
    return al.tune(problem, CHIP)


def test_many_problems_with_long_names():
    table = al.compare({f"decoder.{LONG_NAME}.{dim}": al.CausalConv1d([99], 512 * dim) for dim in range(1, 14)}, CHIP)
    assert faults(NARROW_INCHES, [(4.2, plots.workload_time, table), (4, plots.speedups, table)]) == []


def test_the_check_sees_both_faults():
    def bad(ax):
        for x, words in ((0.5, "one"), (0.52, "two"), (1, "far too long for the page")):
            ax.text(x, 0.5, words)

    assert faults(3, [(2, bad)]) == ["'far too long for the page' is clipped", "'one' overlaps 'two'"]
