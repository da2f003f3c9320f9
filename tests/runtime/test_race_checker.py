"""The race checker against a plain one that keeps each byte and each order, and its memory on copies of many rows."""

import random
import tracemalloc
from collections import defaultdict

import numpy as np
import pytest

import ascend_lab as al
from ascend_lab import runtime as rt
from ascend_lab.kernels.simulated.writes import Writes
from ascend_lab.runtime.architecture import MTE2, MTE3, PIPES, S, V
from ascend_lab.runtime.hazards import report_hazards
from ascend_lab.runtime.launch import Argument, Launch, Program
from ascend_lab.runtime.launch_log import (
    ACCESS,
    ATOMIC,
    ATOMIC_MIN,
    PEEK,
    READ,
    SCRATCH,
    WRITE,
    Kind,
    Log,
    define,
    kinds_of,
)
from ascend_lab.runtime.ordering.tasks import Tasks

CHIP = al.Chip.load("910B2")
SIZE = 4096
COPY = define("DataCopy", Kind.GM_TO_UB)


def drawn_shape(rng, pitch):
    """An address, length, repeats and stride: a run, a column, or rows of any stride."""
    stride = rng.choice([0, pitch, pitch, pitch, 2 * pitch, rng.randint(2, 90)])
    address = rng.choice([rng.randrange(pitch), rng.randrange(SIZE // 2)])
    if not stride:
        return address, rng.choice([4, 40, rng.randint(1, SIZE // 2)]), 1, 0
    return address, rng.randint(1, max(stride // 4, 1)), rng.randint(2, SIZE // 2 // stride), stride


def bytes_of(address, length, repeats, stride):
    return sorted({address + run * stride + byte for run in range(repeats) for byte in range(length)})


def drawn_log(seed):
    rng, log = random.Random(seed), Log()
    pitch, blocks, auto_sync = rng.choice([32, 48, 50, 64]), rng.randint(1, 3), rng.random() < 0.5
    meetings = [rng.choice(["all", "flag"]) for _ in range(rng.randint(1, 3))]

    def function(core, memory):
        for meeting in meetings:
            for _ in range(rng.randint(0, 6)):
                pipe, other = rng.sample([S, V, MTE2, MTE3], 2)
                if (step := rng.random()) < 0.45:
                    address, length, repeats, stride = drawn_shape(rng, pitch)
                    mode = rng.choice([READ, READ, PEEK, WRITE, WRITE, SCRATCH, ATOMIC, ATOMIC, ATOMIC_MIN])
                    core.touch(memory, length, mode, repeats, stride, offset=address)
                    core.issue(COPY, pipe, length)
                    log.entries[-4] = log.sites.setdefault(("drawn", log.count), len(log.sites))  # a line of its own
                elif step < 0.85:
                    core.set_flag(f"{PIPES[pipe]}_{PIPES[other]}", 0)
                    core.wait_flag(f"{PIPES[pipe]}_{PIPES[other]}", 0)
                else:
                    rt.pipe_barrier("ALL" if pipe == S else PIPES[pipe])
            if meeting == "all":
                rt.sync_all()
            else:
                rt.cross_core_set_flag(0, mode_id=0, pipe=rng.choice(["V", "MTE2", "MTE3"]))
                rt.cross_core_wait_flag(0)

    initialised = rng.random() < 0.5
    program = Program(function, blocks, {"memory": Argument((SIZE,), np.dtype("u1"), initialised)}, False, auto_sync)
    Launch(program, CHIP, Tasks("vector", blocks, 48), range(blocks), False, log).run()
    return log, initialised, auto_sync


def plain_check(entries, kinds, accesses, initialised, auto_sync):
    """The rule and entry of each hazard. `known` has all entries that are done when a task's pipe starts its next."""
    issued, known, carried = defaultdict(set), defaultdict(set), defaultdict(set)
    access_of = {row[0]: row[2:] for row in accesses.tolist()}
    history, found = defaultdict(list), set()  # by byte: its last write, and all since

    def has_value(byte):
        changes = [mode for _, mode in history[byte] if mode >= WRITE]
        return changes[-1] != SCRATCH if changes else initialised

    for index, (_, pipe, task, _, _, _, work) in enumerate(entries.tolist()):
        kind, done = kinds[index], known[task, pipe]
        done |= known[task, S]
        if kind in (Kind.BARRIER_ALL, Kind.SYNC_ALL):
            done.update(*(issued[task, each] for each in range(len(PIPES))))
        if kind == Kind.BARRIER:
            done |= issued[task, pipe]
        elif kind == Kind.SET:
            carried[index] = done | issued[task, pipe]
        elif kind in (Kind.CROSS_SET, Kind.SYNC_ALL):
            carried["meeting", work] |= done | issued[task, pipe] | issued[task, S]
        elif kind in (Kind.WAIT, Kind.CROSS_WAIT):
            done |= carried[work if kind == Kind.WAIT else ("meeting", work)]
        issued[task, pipe].add(index)
        if index not in access_of:
            continue

        *shape, mode = access_of[index]
        touched, conflicts = bytes_of(*shape), set()
        for byte in touched:
            is_excused = (has_value(each) for each in range(byte, byte - byte % 32 - 1, -1))
            if mode in (READ, ATOMIC, ATOMIC_MIN) and not any(is_excused):
                found.add(("unwritten_read", index))
            conflicts.update(history[byte])
            history[byte] = [(index, mode)] if mode in (WRITE, SCRATCH) else [*history[byte], (index, mode)]
        drained = set()
        for earlier, its_mode in conflicts:
            its_pipe, its_task = entries[["pipe", "block"]][earlier].tolist()
            if earlier in done or max(mode, its_mode) < WRITE or mode == its_mode >= ATOMIC:
                continue
            if its_task != task:
                found.add(("core_race", index))
            elif its_pipe == S and (pipe == S or its_mode < WRITE or auto_sync):
                pass
            elif auto_sync and pipe == S:
                drained |= known[task, its_pipe] | issued[task, its_pipe]
            elif not (auto_sync and pipe == its_pipe == V):
                found.add(("pipe_race", index))
        done |= drained
    return found


@pytest.mark.parametrize("seeds", [range(start, start + 40) for start in (0, 40)], ids=str)
def test_it_finds_just_what_a_check_of_each_byte_finds(seeds):
    rules = set()
    for seed in seeds:
        log, initialised, auto_sync = drawn_log(seed)
        entries, accesses = log.tables()
        report_hazards(log, entries, kinds_of(entries), accesses)
        found = {(each.rule, int(each.message.split(":")[1]) - 1) for each in log.findings}
        assert found == plain_check(entries, kinds_of(entries), accesses, initialised, auto_sync), seed
        rules |= {rule for rule, _ in found}
    assert rules == {"unwritten_read", "pipe_race", "core_race"}


def test_gaps_and_owners_are_those_of_each_byte():
    for seed in range(100):
        rng = random.Random(seed)
        pitch, size = rng.choice([8, 32, 50]), rng.randint(SIZE // 4, SIZE)
        shapes = [drawn_shape(rng, pitch) for _ in range(rng.randint(0, 8))]
        owners = np.full(SIZE + size, -1)
        for core, shape in enumerate(shapes):
            owners[bytes_of(*shape)] = core
        accesses = np.array([(0, 0, *shape, WRITE) for shape in shapes], ACCESS)
        writes, gaps = Writes(accesses, np.arange(len(shapes)), size, 1), np.flatnonzero(owners[:size] < 0)
        assert writes.gaps() == (len(gaps), gaps[0] if len(gaps) else 0), seed
        assert np.array_equal(writes.owners(range(8)), owners[:size]), seed


def copy_by_columns(side, width, overlaps=False, skips=False):
    rows = 2048

    @al.kernel(space={"block_dim": [48]}, outputs=lambda x: {"y": x})
    def columns(core, x, y, *, block_dim):
        pipe, queue = rt.TPipe(core), rt.TQueBind(rt.VECIN, rt.VECOUT)
        pipe.init_buffer(queue, 2, 32 * rows)
        gap = (side - width) * x.itemsize
        for column in range(core.block_idx * width, side - skips * width, block_dim * width):
            for start in range(column - (overlaps and column == 5 * width), side * side, rows * side):
                tile = queue.alloc_tensor(x.dtype)
                rt.data_copy_pad(tile, x[start], rt.DataCopyExtParams(rows, width * x.itemsize, gap, 0))
                queue.enque(tile)
                rt.data_copy_pad(y[start], queue.deque(), rt.DataCopyExtParams(rows, width * x.itemsize, 0, gap))
                queue.free_tensor(tile)

    return columns.problem(x=al.TensorSpec((side, side), "float32"))


def test_a_copy_by_columns_needs_memory_for_its_copies_and_not_for_its_rows():
    al.analyze(copy_by_columns(2048, 8), CHIP)  # compiles
    tracemalloc.start()
    result = al.analyze(copy_by_columns(8192, 8), CHIP)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result.reason == ""
    assert peak_bytes < 4 * 8192 * 1024  # less than 4 B for each row that is written
    assert (result.row_stop.max(), result.column_stop.max()) == (8192, 8192)


def test_faults_in_a_copy_by_columns_keep_their_bytes():
    race, gap = al.check(copy_by_columns(4096, 4, overlaps=True, skips=True), CHIP)
    assert "writes bytes 76 to 80 of y" in race.message
    assert gap.message == f"{5 * 4096} elements of y are never written. The first is element 23."
