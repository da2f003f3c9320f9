"""Iterations and blocks that repeat are left out of `analyze`, and no result shows it."""

import functools
import random

import numpy as np
import pytest
from looping_kernels import WALKS, Stream, drawn_arithmetic, drawn_matmul, drawn_walk, own_starts, time_error
from row_sum import RowSum

import ascend_lab as al
from ascend_lab import runtime as rt
from ascend_lab.runtime import launch_log

CHIP = al.Chip.load("910B2")
HUGE = al.TensorSpec(4_000_000_016, "float16")
STRIDED, UNSKIPPED = WALKS["strided"][0], WALKS["from_a_list"][0]


@pytest.mark.parametrize("name", WALKS)
def test_a_loop_of_any_form_has_the_counts_and_the_reason_of_a_full_run(name):
    problem, chip, tiling = drawn_walk(name, random.Random(name), 420, most_blocks=7)
    assert time_error(problem, chip, tiling.replace(block_dim=7)) < 0.01


@pytest.mark.parametrize("name", ["sharing_a_tile", "two_passes", "in_two_phases"])
def test_a_loop_too_long_to_schedule_whole_has_the_time_of_a_full_run(name):
    assert time_error(*drawn_walk(name, random.Random(name), 1500, most_blocks=2)) < 0.01


@pytest.mark.parametrize("seed", range(12))
def test_any_arithmetic_on_the_indices_gives_the_counts_of_a_full_run(seed):
    assert time_error(*drawn_arithmetic(random.Random(seed), 500)) < 0.01


@pytest.mark.parametrize("seed", range(2))
def test_a_cube_kernel_has_the_counts_and_the_time_of_a_full_run(seed):
    assert time_error(*drawn_matmul(random.Random(seed), 400)) < 0.01


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("running_over", "out_of_bounds_read"),
        ("racing_in_the_middle", "core_race"),
        ("racing_with_itself", "pipe_race"),
        ("reading_a_gap", "unwritten_read"),
        ("failing_late", "kernel_exception"),
    ],
)
def test_a_fault_in_one_iteration_is_found(name, rule):
    kernel = WALKS[name][0]
    problem = kernel.problem(x=al.TensorSpec(2 * 256 * 62 + 16, "float16"))
    assert al.analyze(problem, CHIP, kernel.tiling_type(block_dim=2, tile=256)).reason == rule


@pytest.mark.parametrize("name", [name for name, (_, skips) in WALKS.items() if skips])
def test_a_loop_that_repeats_takes_any_size(name):
    kernel, gap = WALKS[name][0], 5 * 4096 * (name == "leaving_early")
    result = al.analyze(kernel.problem(x=HUGE), CHIP, kernel.tiling_type(block_dim=5, buffers=1))
    assert result.legal
    assert result.gm_write_bytes.sum() == (HUGE.size - gap) * (4 if name == "in_two_phases" else 2)
    assert result.compulsory_bytes == 4 * (HUGE.size - gap)


def test_a_registered_kernel_takes_any_size():
    result = al.analyze(RowSum((10**6, 1024)), CHIP)
    assert (result.mte3_copies.sum(), result.gm_read_bytes.sum()) == (10**6, 4096 * 10**6)


def test_each_core_has_its_own_tiles():
    result = al.analyze(STRIDED.problem(x=al.TensorSpec(48 * 4096 * 100, "float16")), CHIP)
    assert np.array_equal(result.element_start.T, 4096 * np.arange(4800).reshape(100, 48))
    assert (result.element_stop - result.element_start == 4096).all()


def test_a_block_that_leaves_something_for_the_next_is_not_copied():
    started = []

    @al.kernel(space={"block_dim": [20]}, outputs=lambda x: {"y": x})
    def counting(core, x, y):
        started.append(None)
        stream = Stream(core, 256, 1)
        stream.move(y[256 * core.block_idx], x, 256, passes=1 + (len(started) == 13))

    result = al.analyze(counting.problem(x=al.TensorSpec(20 * 256, "float16")), CHIP)
    assert result.vector_calls.values.tolist() == [1] * 12 + [2] + [1] * 7 + [0] * 28


def test_a_kernel_cannot_tell_its_indices_and_ranges_from_plain_ones():
    def helper(starts):
        return isinstance(starts, range)

    helpers = {"only": helper}

    @al.kernel(space={"block_dim": [6]}, outputs=lambda x: {"y": x})
    def curious(core, x, y):
        stream, starts = Stream(core, 256, 1), own_starts(core, x, 256)
        for start in starts:
            is_plain = isinstance(start, int) and helper(starts) and helpers["only"] is helper and starts.step == 1536
            stream.move(y[start], x[start], 256, passes=1 if is_plain else 2)

    assert al.analyze(curious.problem(x=al.TensorSpec(600 * 256, "float16")), CHIP).vector_calls.sum() == 600


def test_a_read_long_after_an_earlier_loops_last_write_is_no_race():
    """Only the queues order the two, which takes a few iterations."""

    @al.kernel(space={"block_dim": [1]}, outputs=lambda x: {"y": x})
    def half_then_all(core, x, y):
        stream = Stream(core, 256, 2)
        for target, end in ((x, x.size // 2), (y, x.size)):
            for start in range(0, end, 256):
                stream.move(target[start], x[start], 256)

    for tiles in range(200, 212, 2):  # one for each place in the queues' period
        assert al.analyze(half_then_all.problem(x=al.TensorSpec(256 * tiles, "float16")), CHIP).legal


def counter_in_a_cache(size):
    held = functools.lru_cache(size)(lambda: [0])

    def count(step):
        held()[0] += step
        return held()[0]

    return count


def counter_from_exec():
    source = "held = [0]\nclass Counter:\n def count(self, step):\n  held[0] += step\n  return held[0]"
    exec(source, names := {"__name__": "typed"})
    counter = names["Counter"]()
    return lambda step: counter.count(step)


@pytest.mark.parametrize("count", [counter_in_a_cache(None), counter_in_a_cache(4), counter_from_exec()])
def test_a_count_that_is_kept_out_of_sight_still_steers_the_loop(count):
    @al.kernel(space={"block_dim": [1]}, outputs=lambda x: {"y": x})
    def counting(core, x, y):
        stream = Stream(core, 256, 1)
        count(-count(0))
        for start in range(0, x.size, 256):
            stream.move(y[start], x[start], 256, passes=1 + (count(1) > 50))

    assert al.analyze(counting.problem(x=al.TensorSpec(100 * 256, "float16")), CHIP).vector_calls.sum() == 150


def test_a_function_that_another_replaces_is_the_one_that_is_called():
    def passes():
        return 1

    def choose(count):
        nonlocal passes
        passes = functools.partial(int, count)

    @al.kernel(space={"block_dim": [1]}, outputs=lambda x: {"y": x})
    def switching(core, x, y):
        choose(3)
        Stream(core, 256, 1).move(y, x, 256, passes())

    assert al.analyze(switching.problem(x=al.TensorSpec(256, "float16")), CHIP).vector_calls.sum() == 3


def test_code_that_takes_only_a_plain_int_is_no_fault_of_the_kernel(monkeypatch):
    @al.kernel(space={"block_dim": [1]}, outputs=lambda x: {"y": x})
    def picky(core, x, y):
        Stream(core, 256, 1).move_all(y, x, range(0, x.size, 256), 256)
        for number in range(300):
            rt.pipe_barrier("V")
            int.bit_length(number)

    monkeypatch.setattr(launch_log, "MAX_INSTRUCTIONS", 1000)
    assert al.analyze(picky.problem(x=al.TensorSpec(100 * 256, "float16")), CHIP).legal
    with pytest.raises(al.ProblemError, match="could not be shown to repeat"):
        al.analyze(picky.problem(x=HUGE), CHIP)


def test_check_sees_every_iteration_and_block():
    seen = set()

    @al.kernel(space={"block_dim": [6]}, outputs=lambda x: {"y": x})
    def watched(core, x, y):
        for number in range(50):
            rt.pipe_barrier("V")
            seen.add((core.block_idx, number))

    al.check(watched.problem(x=HUGE), CHIP)
    assert len(seen) == 300


def test_a_launch_that_is_too_long_is_a_reason_in_a_sweep_and_each_verb_gives_its_own_advice(monkeypatch):
    monkeypatch.setattr(launch_log, "MAX_INSTRUCTIONS", 1000)
    x, few = al.TensorSpec(1 << 18, "float16"), {"block_dim": 4, "tile": 256}
    problem, tiling = UNSKIPPED.problem(x=x), UNSKIPPED.tiling_type(**few)
    result = al.sweep(problem, CHIP, tiling, tile=[256, 8192])
    assert result.reason.values.tolist() == ["too_large", ""]
    assert np.isnan([result.time_us[0], result.gm_read_bytes[0]]).all()
    assert al.tune(problem, CHIP, block_dim=4, buffers=2, budget=4).tiling.tile > 256
    with pytest.raises(al.ProblemError, match=r"could not be shown to repeat\. Use larger tiles"):
        al.analyze(problem, CHIP, tiling)
    with pytest.raises(al.ProblemError, match=r"simulate\(..., cores=\[0\]\) would fit"):
        al.simulate(problem, CHIP, tiling)

    assert al.analyze(STRIDED.problem(x=x), CHIP, STRIDED.tiling_type(**few)).legal
    simulated_us = al.tune(STRIDED.problem(x=x), CHIP, **few, budget=1).simulated.simulated_us
    assert simulated_us.isna().to_dict() == {"baseline": False, "shortlist 0": True}  # the default has large tiles
    for verb in (al.check, al.run):
        for kernel in (STRIDED, UNSKIPPED):
            with pytest.raises(al.ProblemError, match=r"about 3,072 instructions.* Give them a smaller problem"):
                verb(kernel.problem(x=x), CHIP, kernel.tiling_type(**few))
