"""Each check, on a faulty kernel and on its clean twin."""

import re
import threading

import numpy as np
import pytest

import ascend_lab as al
from ascend_lab import runtime as rt

N = 64
CHIP = al.Chip.load("910B2")
TWINS = []


def twin(rule, *words, blocks=1):
    def register(body):
        TWINS.append(pytest.param(rule, words, blocks, body, id=body.__name__))

    return register


def scratch(pipe, length=4 * N, position=rt.VECCALC):
    ub = rt.TBuf(position)
    pipe.init_buffer(ub, length)
    return ub.get("float32")


def one_queue(pipe, buffers=1, depth=1):
    inbox = rt.TQue(rt.VECIN, depth)
    pipe.init_buffer(inbox, buffers, 4 * N)
    return inbox


def problem_of(body, faulty, blocks=1):
    @al.kernel(space={"block_dim": [blocks]}, outputs=lambda x: {"y": x})
    def under_test(core, x, y, *, block_dim):
        body(core, rt.TPipe(core), x, y, faulty)

    return under_test.problem(x=al.TensorSpec((4 * N,), "float32"))


@twin("ub_overflow", "needs 196640 B but holds 196608 B", "ub")
def ub_overflow(core, pipe, x, y, faulty):
    scratch(pipe, 196640 if faulty else 196352)


@twin("reserved_memory", "last 256 B")
def reserved_bytes(core, pipe, x, y, faulty):
    scratch(pipe, 196608 if faulty else 196352)


@twin("l1_overflow", "L1 needs")
def tscm_meets_the_cursor(core, pipe, x, y, faulty):
    scratch(pipe, 2**18, rt.A1)
    pipe.init_buffer(rt.TSCM(rt.GM), 1, 2**18 - 128 * (not faulty))


@twin("too_many_buffers", "0 of 64")
def buffer_records(core, pipe, x, y, faulty):
    for _ in range(64 + faulty):
        scratch(pipe, 32)


@twin("too_many_buffers", "0 of 4")
def pool_records(core, pipe, x, y, faulty):
    pipe.init_buf_pool(pool := rt.TBufPool(), 1024)
    for _ in range(4 + faulty):
        scratch(pool, 32)


@twin("out_of_bounds_write", "bytes 0 to 288 of ub", "32 B past")
def past_a_buffer(core, pipe, x, y, faulty):
    rt.duplicate(scratch(pipe), 1, N + 8 * faulty)


@twin("out_of_bounds_read", "bytes 800 to 1056 of x")
def past_a_tensor(core, pipe, x, y, faulty):
    rt.data_copy(scratch(pipe), x[3 * N + 8 * faulty :], N)


@twin("misaligned", "bytes 4 to 36 of ub", "multiple of 32")
def address(core, pipe, x, y, faulty):
    rt.duplicate(scratch(pipe)[1 if faulty else 8], 1, 8)


@twin("misaligned", "moves only 32 B")
def copy_length(core, pipe, x, y, faulty):
    rt.data_copy(scratch(pipe), x, 8 + faulty)


@twin("unwritten_read", "bytes 128 to 256 of ub")
def unwritten(core, pipe, x, y, faulty):
    ub = scratch(pipe)
    rt.duplicate(ub, 1, N // 2 if faulty else N)
    rt.exp(ub, ub, N)


@twin("queue_misuse", "inbox has no free buffer")
def no_free_buffer(core, pipe, x, y, faulty):
    inbox = one_queue(pipe, 1 if faulty else 2)
    for tensor in [inbox.alloc_tensor("float32"), inbox.alloc_tensor("float32")]:
        inbox.free_tensor(tensor)


@twin("queue_misuse", "depth of 1")
def too_deep(core, pipe, x, y, faulty):
    inbox = one_queue(pipe, 2, 1 if faulty else 2)
    for _ in range(2):
        inbox.enque(inbox.alloc_tensor("float32"))
    for _ in range(2):
        inbox.free_tensor(inbox.deque())


@twin("queue_misuse", "nothing to deque")
def empty(core, pipe, x, y, faulty):
    inbox = one_queue(pipe)
    if not faulty:
        inbox.enque(inbox.alloc_tensor("float32"))
    inbox.free_tensor(inbox.deque())


@twin("queue_misuse", "twice")
def double_free(core, pipe, x, y, faulty):
    inbox = one_queue(pipe)
    tensor = inbox.alloc_tensor("float32")
    for _ in range(1 + faulty):
        inbox.free_tensor(tensor)


@twin("queue_misuse", "of inbox comes while the buffer is free")
def use_after_free(core, pipe, x, y, faulty):
    inbox = one_queue(pipe)
    tensor = inbox.alloc_tensor("float32")
    for step in [inbox.free_tensor, lambda tensor: rt.duplicate(tensor, 0, N)][:: 1 if faulty else -1]:
        step(tensor)


@twin("buffer_leak", "inbox")
def leak(core, pipe, x, y, faulty):
    inbox = one_queue(pipe)
    tensor = inbox.alloc_tensor("float32")
    if not faulty:
        inbox.free_tensor(tensor)


@twin("event_ids_exhausted", "All 8 ids of V_MTE2")
def event_ids(core, pipe, x, y, faulty):
    inbox = one_queue(pipe, 8 + faulty)
    for _ in range(9):
        inbox.free_tensor(inbox.alloc_tensor("float32"))


@twin("unpaired_flag", "V_MTE3 1")
def unpaired(core, pipe, x, y, faulty):
    rt.set_flag(rt.HardEvent.V_MTE3, 1)
    if not faulty:
        rt.wait_flag(rt.HardEvent.V_MTE3, 1)


@twin("flag_set_twice", "V_MTE3 0")
def set_twice(core, pipe, x, y, faulty):
    for step in (rt.set_flag, rt.wait_flag):
        step("V_MTE3", 0)
        step("V_MTE3", 0 if faulty else 1)


@twin("deadlock", "waits for ever on MTE2_V 1")
def wait_without_set(core, pipe, x, y, faulty):
    rt.set_flag("MTE2_V", 0)
    rt.wait_flag("MTE2_V", int(faulty))


@twin("deadlock", "keeps asking")
def polling(core, pipe, x, y, faulty):
    inbox = one_queue(pipe)
    while not (inbox.has_tensor_in_que() if faulty else inbox.vacant_in_que()):
        pass


@twin(
    "pipe_race", "Exp on V (test_checks.py", "bytes 0 to 256 of ub", "DataCopy on MTE2 (test_checks.py", "MTE2_V event"
)
def read_after_write(core, pipe, x, y, faulty):
    rt.data_copy(ub := scratch(pipe), x, N)
    pipe.fence("V_MTE2" if faulty else "MTE2_V")
    rt.exp(ub, ub, N)


@twin("pipe_race", "DataCopy on MTE2", "DataCopy on MTE3", "MTE3_MTE2 event")
def write_after_read(core, pipe, x, y, faulty):
    rt.data_copy(ub := scratch(pipe), x, N)
    pipe.fence("MTE2_MTE3")
    rt.data_copy(y, ub, N)
    rt.pipe_barrier("MTE3" if faulty else "ALL")
    rt.data_copy(ub, x, N)


def store(pipe, y, start):
    rt.duplicate(ub := scratch(pipe), 1, N)
    pipe.fence("V_MTE3")
    rt.data_copy(y[start], ub, N)
    return ub


@twin("core_race", "of block 1", "bytes 224 to 256 of y", "of block 0", blocks=2)
def overlapping_shares(core, pipe, x, y, faulty):
    store(pipe, y, core.block_idx * (N - 8 * faulty))


@twin("core_race", "bytes 0 to 256 of x", blocks=3)
def atomic_adds(core, pipe, x, y, faulty):
    if not faulty:
        rt.set_atomic_add()
    store(pipe, x, 0)
    rt.set_atomic_none()


@twin("unwritten_read", "adds to bytes 0 to 256 of y")
def adding_to_garbage(core, pipe, x, y, faulty):
    rt.set_atomic_add()
    store(pipe, y if faulty else x, 0)
    rt.set_atomic_none()


@twin("misuse", "wrong kind")
def float_count(core, pipe, x, y, faulty):
    rt.duplicate(scratch(pipe), 0, N / 2 if faulty else N // 2)


@twin("core_race", "SyncAll", blocks=4)
def reading_a_neighbour(core, pipe, x, y, faulty):
    ub = store(pipe, y, core.block_idx * N)
    rt.pipe_barrier("ALL") if faulty else rt.sync_all()
    rt.data_copy(ub, y[max(core.block_idx - 1, 0) * N], N)


@twin("deadlock", "block 2 never reaches", blocks=4)
def a_later_block_misses_the_barrier(core, pipe, x, y, faulty):
    if not (faulty and core.block_idx == 2):
        rt.sync_all()


@twin("deadlock", "block 0 never reaches", blocks=4)
def the_first_block_misses_the_second_barrier(core, pipe, x, y, faulty):
    for _ in range(1 if faulty and core.block_idx == 0 else 2):
        rt.sync_all()


@twin("deadlock", "all 49 blocks", blocks=49)
def more_blocks_than_cores(core, pipe, x, y, faulty):
    if faulty:
        rt.sync_all()


@twin("wrong_core", "no M_MTE1 events")
def cube_event(core, pipe, x, y, faulty):
    pipe.fence("M_MTE1" if faulty else "V_S")


@twin("field_limit", "4095")
def block_count(core, pipe, x, y, faulty):
    blocks = scratch(pipe, 4096 * 32)
    rt.duplicate(blocks, 0, blocks.size)
    rt.data_copy(blocks, blocks, rt.DataCopyParams(4096 if faulty else 4095, 1))


@pytest.mark.parametrize(("rule", "words", "blocks", "body"), TWINS)
def test_the_fault_is_found_on_its_line_and_the_twin_is_clean(rule, words, blocks, body):
    def findings(faulty):
        problem = problem_of(body, faulty, blocks)
        return al.simulate(problem, CHIP, inputs=al.example_inputs(problem)).findings

    (finding,) = findings(True)
    assert finding.rule == rule
    assert re.match(r"test_checks\.py:\d+: ", finding.message)
    assert [word for word in words if word not in finding.message] == [], finding
    assert findings(False) == []
    assert (al.analyze(problem_of(body, True, blocks), CHIP).reason == rule) == (finding.severity == "error")


def test_a_kernels_own_exception_is_a_finding_with_its_line_and_leaves_no_thread():
    def body(core, pipe, x, y, faulty):
        rt.sync_all()
        return 1 / (core.block_idx - 2)

    before = set(threading.enumerate())
    (finding,) = al.simulate(problem_of(body, True, 8), CHIP).findings
    assert finding.rule == "kernel_exception"
    assert finding.message.startswith(f"test_checks.py:{body.__code__.co_firstlineno + 2}: The kernel raised ZeroDiv")
    for thread in set(threading.enumerate()) - before:
        thread.join(10)
        assert not thread.is_alive()


def test_values_cross_a_barrier_even_from_cores_that_were_not_chosen():
    def body(core, pipe, x, y, faulty):
        rt.duplicate(ub := scratch(pipe), core.block_idx + 1, N)
        pipe.fence("V_MTE3")
        rt.data_copy(y[core.block_idx * N], ub, N)
        rt.sync_all()
        if core.block_idx == 0:
            rt.data_copy(ub, y[2 * N], N)
            pipe.fence("MTE2_MTE3")
            rt.data_copy(y[3 * N], ub, N)

    problem = problem_of(body, False, 3)
    trace = al.simulate(problem, CHIP, inputs=al.example_inputs(problem), cores=[0])
    assert np.array_equal(trace.outputs.y[3 * N :], np.full(N, 3))
    assert (trace.findings, trace.events.core.unique().tolist()) == ([], [0])
