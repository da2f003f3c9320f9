"""Whatever a kernel passes to the runtime, the simulation ends with findings or with sane times."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nonsense import NONSENSE, QUICK

import ascend_lab as al
from ascend_lab import runtime as rt


def local(pipe, position, dtype="float16"):
    pipe.init_buffer(holder := rt.TBuf(position), 1024)
    return holder.get(dtype)


def vector_calls(pipe, x, y):
    a, b, mask = local(pipe, rt.VECCALC), local(pipe, rt.VECCALC), local(pipe, rt.VECCALC, "uint8")
    pipe.init_buffer(queue := rt.TQue(rt.VECIN), 2, 64)
    pipe.init_buffer(plain := rt.TBuf(), 64)
    pipe.init_spm_buffer(y, 64)
    return [
        (rt.data_copy, a, x, 32),
        (rt.data_copy, y, a, rt.DataCopyParams(2, 1)),
        (rt.data_copy_pad, a, x, rt.DataCopyExtParams(2, 6), rt.DataCopyPadExtParams(True, 1, 1)),
        (rt.data_copy_pad, y, a, rt.DataCopyExtParams(2, 6)),
        (lambda at, stop: rt.data_copy(y[at:stop], a[at], 16), 16, 64),
        (rt.add, a, b, b, 16),
        (rt.muls, a, b, 2, 16),
        (rt.add, a, b, b, 16, 2, rt.BinaryRepeatParams()),
        (rt.copy, a, b, [5, 5], 2, rt.CopyRepeatParams()),
        (rt.duplicate, a, 1, 16, 2, 1, 8),
        (rt.compare, mask, a, 1, "LT", 128, 2, rt.UnaryRepeatParams()),
        (rt.set_vector_mask, 0, 1),
        (rt.cast, mask, a, "CAST_RINT", 16),
        (rt.compare, mask, a, b, "LT", 128),
        (rt.select, a, mask, b, 1, "VSEL_CMPMASK_SPR", 128),
        (rt.reduce_sum, a, b, mask, 16),
        (rt.brcb, a, b, 1),
        (rt.broadcast, a, b, (2, 16), (2, 1)),
        (x.get_value, 1),
        (a.set_value, 1, 2),
        (a.reinterpret_cast, "int8"),
        (rt.set_flag, "V_MTE3", 0),
        (rt.wait_flag, "V_MTE3", 0),
        (rt.pipe_barrier, "V"),
        (rt.sync_all, y, a, 1),
        (pipe.init_buffer, rt.TQue(rt.VECOUT), 2, 64),
        (pipe.init_buf_pool, rt.TBufPool(), 64, None),
        (lambda *given: pipe.init_buffer(rt.TQue(*given), 1, 64), rt.VECIN, 1),
        (lambda name: pipe.init_buffer(rt.TBuf(name=name), 64), "named"),
        (pipe.init_share_buf_start, 0, (32, 32, 32), 0),
        (pipe.write_spm_buffer, a, 32, 0),
        (pipe.alloc_event_id, "V_MTE3"),
        (pipe.release_event_id, "V_MTE3", 0),
        (pipe.pop_stack_buffer, "float16"),
        (plain.get_with_offset, "float16", 16, 32),
        (queue.alloc_tensor, "float16"),
        (queue.enque, queue.alloc_tensor("float16"), None, None),
        (rt.TPipe, pipe.core),
    ]


def cube_calls(pipe, x, y):
    l1, a, b = (local(pipe, position) for position in (rt.A1, rt.A2, rt.B2))
    result, table = local(pipe, rt.CO1, "float32"), local(pipe, rt.C2, "float32")
    return [
        (rt.data_copy, l1, x, rt.Nd2NzParams(16, 16, 16, 16)),
        (rt.data_copy, table, l1, 16),
        (rt.init_const_value, l1, 16, 1),
        (rt.load_data, a, l1, rt.LoadData2DParams()),
        (rt.load_data, b, x, rt.LoadData2DParamsV2(0, 0, 1, 2, 1)),
        (rt.load_data, a, l1, rt.LoadData3DParamsV2((0, 0, 0, 0), 4, 4, 16, 16, 0, 0)),
        (rt.mmad, result, a, b, rt.MmadParams(16, 16, 16), table),
        (rt.fixpipe, y, result, rt.FixpipeParams(16, 16, 16, 16)),
    ]


def spoiled(call, value):
    """The call with the value in each place in turn, the fields of its parameters included."""
    for place, given_there in enumerate(call[1:], 1):
        fields = [given_there._replace(**{name: value}) for name in getattr(given_there, "_fields", ())]
        yield from ((*call[:place], wrong, *call[place + 1 :]) for wrong in [value, *fields])


def simulate_spoiled(calls, choose, value, with_values):
    @al.kernel(outputs=lambda x: {"y": x}, core_kind="cube" if calls is cube_calls else "vector")
    def careless(core, x, y):
        function, *arguments = choose([each for call in calls(rt.TPipe(core), x, y) for each in spoiled(call, value)])
        function(*arguments)

    problem = careless.problem(x=al.TensorSpec(1024, "float16"))
    trace = al.simulate(problem, "910B2", inputs=al.example_inputs(problem) if with_values else None)
    assert (trace.events["amount"] >= 0).all()
    assert (trace.events["start_us"] <= trace.events["end_us"]).all()
    assert trace.findings or trace.summary["time_us"] > 0


@pytest.mark.parametrize("calls", [vector_calls, cube_calls])
@settings(QUICK, max_examples=200)
@given(rng=st.randoms(use_true_random=True))
def test_nonsense_is_a_finding_or_harmless(calls, rng):
    simulate_spoiled(calls, rng.choice, rng.choice(NONSENSE), rng.random() < 0.5)
