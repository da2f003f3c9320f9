"""A user's own kernel gets every verb."""

import numpy as np
import pytest
from gestures import send, words_in

import ascend_lab as al
from ascend_lab import runtime as rt
from ascend_lab.runtime import launch_log

CHIP = al.Chip.load("910B2")


@al.kernel(
    space={"block_dim": range(1, 49), "tile_length": range(256, 32769, 256), "buffers": (1, 2)},
    outputs=lambda x: {"y": x},
    reference=lambda x: {"y": np.maximum(x, 0)},
)
def relu(core, x, y, *, block_dim=48, tile_length=4096, buffers=2):
    pipe = rt.TPipe(core)
    inbox, outbox = rt.TQue(rt.VECIN), rt.TQue(rt.VECOUT)
    for queue in (inbox, outbox):
        pipe.init_buffer(queue, buffers, tile_length * x.itemsize)
    for start in range(core.block_idx * tile_length, x.size, block_dim * tile_length):
        n = min(tile_length, x.size - start)
        a = inbox.alloc_tensor(x.dtype)
        rt.data_copy(a, x[start:], n)
        inbox.enque(a)
        a, b = inbox.deque(), outbox.alloc_tensor(y.dtype)
        rt.relu(b, a, n)
        outbox.enque(b)
        inbox.free_tensor(a)
        b = outbox.deque()
        rt.data_copy(y[start:], b, n)
        outbox.free_tensor(b)


PROBLEM = relu.problem(x=al.TensorSpec((48 * 4096 * 2,), "float16"))


def test_it_is_counted_and_timed_like_the_built_in_operator():
    ours, built_in = al.analyze(PROBLEM, CHIP), al.Elementwise("relu", 48 * 4096 * 2)
    theirs = al.analyze(built_in, CHIP, al.plan(built_in, CHIP, tile_length=4096))
    assert ours.buffer.values.tolist() == ["inbox", "outbox"]
    for name in (
        "gm_read_bytes",
        "gm_write_bytes",
        "vector_calls",
        "buffer_address",
        "buffer_live_bytes",
        "memory_used_bytes",
    ):
        np.testing.assert_array_equal(ours[name], theirs[name])
    assert ours.time_us == pytest.approx(theirs.time_us.item(), rel=0.02)
    assert ours.element_start[1].values.tolist() == [4096, 49 * 4096]


def test_it_runs_and_verifies():
    x = al.example_inputs(PROBLEM).x
    assert np.array_equal(al.run(PROBLEM, CHIP).y, x.clip(min=0))
    assert np.isfinite(al.run(PROBLEM, CHIP, cores=[3]).y).sum() == 2 * 4096
    assert al.verify(PROBLEM, CHIP).passed
    assert not al.verify(PROBLEM, CHIP, outputs={"y": x}).passed


def test_a_ragged_tail_is_found_and_refused():
    ragged = PROBLEM.replace(x=al.TensorSpec((1000,), "float16"))
    assert {finding.rule for finding in al.check(ragged, CHIP)} == {"misaligned", "unwritten_output"}
    with pytest.raises(al.TilingError, match=r"test_custom.py:\d+.*data_copy_pad"):
        al.run(ragged, CHIP)
    assert np.isnan(al.run(ragged, CHIP, strict=False).y).sum() == 8


def test_it_sweeps_plans_and_round_trips():
    held = al.sweep(PROBLEM, CHIP, others="hold", tile_length=[4096, 32768], block_dim=[0, 48])
    assert held.reason.values.tolist() == [["block_dim_range", ""], ["block_dim_range", "ub_overflow"]]
    assert held.time_us[0, 1] == al.analyze(PROBLEM, CHIP).time_us
    planned = al.plan(PROBLEM, CHIP, tile_length=32768)
    assert (planned.buffers, planned.block_dim) == (1, 48)
    assert al.from_record(PROBLEM, al.to_record(PROBLEM, CHIP, planned)) == planned
    assert set(al.sweep(PROBLEM, CHIP).legal.dims) == {"tile_length", "block_dim"}
    assert len({PROBLEM, PROBLEM.replace(), relu.problem(x=al.TensorSpec(8, "half"))}) == 2


def test_it_can_be_explored():
    explorer = al.explore(PROBLEM, CHIP)
    send(explorer, "move", 32768, field="tile_length")
    assert explorer.tiling.buffers == 1
    send(explorer, "execute")
    assert "Passed" in words_in(explorer, "view")


def test_a_tensor_that_steers_the_kernel_belongs_to_the_problem():
    @al.kernel(
        outputs=lambda table, rows: {"picked": al.TensorSpec((rows.size, 8), table.dtype)},
        reference=lambda table, rows: {"picked": table[rows]},
    )
    def gather(core, table, rows, picked):
        pipe, row = rt.TPipe(core), rt.TQueBind(rt.VECIN, rt.VECOUT)
        pipe.init_buffer(row, 2, 32)
        for index in range(rows.size):
            rt.data_copy(tensor := row.alloc_tensor(table.dtype), table[8 * rows.get_value(index)], 8)
            row.enque(tensor)
            rt.data_copy(picked[8 * index], row.deque(), 8)
            row.free_tensor(tensor)

    problem = gather.problem(table=al.TensorSpec((5, 8), "float32"), rows=np.int32([4, 0, 2]))
    assert al.check(problem, CHIP) == []
    assert al.verify(problem, CHIP).passed
    assert [finding.rule for finding in al.check(problem.replace(rows=np.int32([5])), CHIP)] == ["out_of_bounds_read"]
    unsteered = problem.replace(rows=al.TensorSpec(3, "int32"))
    assert {finding.rule for finding in al.check(unsteered, CHIP)} >= {"out_of_bounds_read", "example_values"}
    table = np.arange(40, dtype="float32").reshape(5, 8)
    assert al.verify(unsteered, CHIP, inputs={"table": table, "rows": np.int32([1, 1, 3])}).passed
    with pytest.raises(al.TilingError, match="out_of_bounds_read"):
        al.run(unsteered, CHIP, inputs={"table": table, "rows": np.int32([1, 7, 3])})


def test_a_kernel_that_divides_by_a_value_it_read_needs_no_space():
    @al.kernel(outputs=lambda x: {"y": x}, reference=lambda x: {"y": np.exp(x) / np.exp(x).sum()})
    def softmax(core, x, y):
        pipe, row, total = rt.TPipe(core), rt.TBuf(rt.VECCALC), rt.TBuf(rt.VECCALC)
        for buffer in (row, total):
            pipe.init_buffer(buffer, 4 * x.size)
        a, b = row.get("float32"), total.get("float32")
        rt.data_copy(a, x, x.size)
        pipe.fence("MTE2_V")
        rt.exp(a, a, x.size)
        rt.reduce_sum(b, a, b, x.size)
        pipe.fence("V_S")
        scale = 1 / float(b.get_value(0))
        pipe.fence("S_V")
        rt.muls(a, a, scale, x.size)
        pipe.fence("V_MTE3")
        rt.data_copy(y, a, x.size)

    problem = softmax.problem(x=al.TensorSpec(512, "float32"))
    assert al.check(problem, CHIP) == []
    assert al.verify(problem, CHIP).passed
    assert al.sweep(problem, CHIP, ub_bytes=[2048, 8192]).legal.values.tolist() == [False, True]


def test_too_much_work_and_an_endless_loop_are_refused(monkeypatch):
    @al.kernel(outputs=lambda x: {"y": x})
    def endless(core, x, y):
        while True:
            rt.pipe_barrier("V")

    monkeypatch.setattr(launch_log, "MAX_INSTRUCTIONS", 100)
    with pytest.raises(al.ProblemError, match=r"cores=range\(16\)"):
        al.simulate(PROBLEM, CHIP)
    with pytest.raises(al.ProblemError, match="endless loop"):
        al.analyze(endless.problem(x=al.TensorSpec(8, "half")), CHIP)


@pytest.mark.parametrize(
    ("make", "hint"),
    [
        (lambda: relu.problem(z=al.TensorSpec(8, "half")), "tensor of relu"),
        (lambda: relu.problem(), "takes"),
        (lambda: relu.problem(x=al.TensorSpec(8, "complex64")), "dtype"),
        (lambda: al.kernel(space={"tile": [1]}, outputs=dict)(lambda core, x: None), "parameter"),
        (lambda: al.kernel(space={"tile": 8}, outputs=dict)(lambda core, x, tile: None), "tile"),
        (lambda: al.kernel(outputs={"y": 1})(lambda core, x, y: None), "functions"),
    ],
)
def test_a_wrong_declaration_is_explained(make, hint):
    with pytest.raises(al.AscendLabError, match=hint):
        make()
