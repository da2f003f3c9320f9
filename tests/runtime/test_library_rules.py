"""The rules of the high-level API: each faulty call has a clean twin. Then what a call costs."""

import numpy as np
import pytest
from lone_core import in_ub, vector_core

import ascend_lab as al
from ascend_lab import runtime as rt

UB_BYTES = 192 * 1024


class Tiles:
    """Written float32 tensors `a`, `b` and `c`, their float16 views, and 8 KiB of working space."""

    def __init__(self, core):
        self.core = core
        self.a, self.b, self.c = (in_ub(core) for _ in range(3))
        for tensor in (self.a, self.b, self.c):
            rt.duplicate(tensor, 0.5, 1024)
        self.half_a, self.half_b = self.as_dtype("float16")
        self.space = in_ub(core, dtype="uint8", length=8192)

    def as_dtype(self, dtype):
        return self.a.reinterpret_cast(dtype), self.b.reinterpret_cast(dtype)

    def leave_free(self, free_bytes):
        in_ub(self.core, length=UB_BYTES - self.core.pipe.cursors["UB"] - free_bytes)


def simulated(body, chip="910B2"):
    @al.kernel(outputs=lambda x: {"y": x})
    def calling(core, x, y):
        rt.TPipe(core)
        body(Tiles(core))

    return al.simulate(calling.problem(x=al.TensorSpec(8, "float32")), chip)


def found(body, chip="910B2"):
    return [(finding.severity, finding.rule) for finding in simulated(body, chip).findings]


# Each takes the tiles, and whether to be faulty.
FAULTS = {
    "operand_overlap": [
        lambda t, bad: rt.silu(t.a if bad else t.b, t.a, 64),
        lambda t, bad: rt.silu(t.a[56 if bad else 64], t.a, 64),
        lambda t, bad: rt.swish(t.a if bad else t.b, t.a, 64, 1.0),
        lambda t, bad: rt.sign(t.a if bad else t.b, t.a, 64),
        lambda t, bad: rt.fmod(t.b if bad else t.c, t.a, t.b, 64),
        lambda t, bad: rt.power(t.a if bad else t.b, 2.0, t.a, 64),
        lambda t, bad: rt.gelu(t.a[8 if bad else 0], t.a, 64),
        lambda t, bad: rt.sigmoid(t.b, t.a, t.a if bad else t.a[64], 64),
        lambda t, bad: rt.tanh(t.b, t.a, t.b if bad else t.space, 64),
        lambda t, bad: rt.sigmoid(t.core.pipe.pop_stack_buffer("float32")[0 if bad else 64], t.a, 64),
        lambda t, bad: rt.broadcast(t.a if bad else t.b, t.a, (8, 8), (8, 1)),
        lambda t, bad: rt.sum(t.a if bad else t.b, t.a, (2, 8, 8)),
        lambda t, bad: rt.rms_norm(t.b if bad else t.a, t.a, t.b, 1e-5, (1, 1, 64)),
        lambda t, bad: rt.soft_max(t.a, t.b, t.b if bad else t.c, t.a, None, (2, 8, 2, 8)),
    ],
    "scratch_too_small": [
        lambda t, bad: rt.sigmoid(t.b, t.a, t.space[: 224 if bad else 256], 1024),
        lambda t, bad: rt.erf(t.half_b, t.half_a, t.space[: 1024 if bad else 2048], 1024),
        lambda t, bad: rt.sin(t.b, t.a, t.space[:512], 1024, is_reuse_source=not bad),
        lambda t, bad: (t.leave_free(768 if bad else 1024), rt.gelu(t.b, t.a, 1024)),
        lambda t, bad: (t.leave_free(256), (rt.tanh if bad else rt.floor)(t.b, t.a, 1024)),
        lambda t, bad: rt.soft_max(t.b, t.a, t.space[: 1024 if bad else 2048], None, (4, 256, 4, 256)),
        lambda t, bad: rt.broadcast(t.b, t.a, (8, 5 if bad else 8), (8, 1), t.space[:256]),
        lambda t, bad: rt.reduce_sum_pattern(t.b, t.a, t.space[:32], (8, 64), pattern="RA", is_reuse_source=not bad),
    ],
    "unwritten_read": [
        lambda t, bad: (rt.cos(t.b, t.a, t.c if bad else t.space, 64), rt.relu(t.b, t.c, 64)),
        lambda t, bad: (rt.cos(t.b, t.a, 64, is_reuse_source=bad), rt.relu(t.b, t.a, 64)),
        lambda t, bad: (
            rt.reduce_max_pattern(t.b, t.a, (8, 8), pattern="AR", is_reuse_source=bad),
            rt.exp(t.c, t.a, 8),
        ),
        lambda t, bad: rt.soft_max(t.b, t.space.reinterpret_cast("float32") if bad else t.a, None, (2, 8, 2, 8)),
    ],
    "unsupported_dtype": [
        lambda t, bad: rt.sigmoid(*t.as_dtype("bfloat16" if bad else "float16"), 64),
        lambda t, bad: rt.broadcast(*t.as_dtype("bfloat16" if bad else "float16"), (4, 16), (4, 1)),
        lambda t, bad: rt.xor(*(pair := t.as_dtype("int32" if bad else "int16")), pair[1], 64),
        lambda t, bad: rt.reduce_sum_pattern(*t.as_dtype("float16" if bad else "float32"), (2, 16), pattern="AR"),
    ],
    "field_limit": [lambda t, bad: rt.broadcast(t.b, t.a, (2, 4, 8)[not bad :], (2, 4, 1)[not bad :])],
    "misuse": [
        lambda t, bad: rt.broadcast(t.b, t.a, (8, 8), (8, 1), axis=0 if bad else 1),
        lambda t, bad: rt.tanh(t.b, t.half_a if bad else t.a, 64),
        lambda t, bad: rt.soft_max(t.b, t.a, *[(2, 8, 2, 8)] * (not bad)),
    ],
    "misaligned": [
        lambda t, bad: rt.broadcast(t.b, t.a, (4, 6 if bad else 8), (1, 6 if bad else 8)),
        lambda t, bad: rt.soft_max(t.b, t.a, None, (2, 6 if bad else 8, 2, 6)),
        lambda t, bad: rt.mean(t.b, t.a, (2, 6 if bad else 8, 6)),
        lambda t, bad: rt.reduce_sum_pattern(t.b, t.a, (2, 6), not bad, pattern="AR"),
        lambda t, bad: rt.sigmoid(t.b, t.a, t.space[4 if bad else 32], 64),
    ],
}


@pytest.mark.parametrize(("rule", "call"), [(rule, call) for rule, calls in FAULTS.items() for call in calls])
def test_a_faulty_call_is_found_and_its_twin_is_clean(rule, call):
    assert found(lambda tiles: call(tiles, True)) == [("error", rule)]
    assert found(lambda tiles: call(tiles, False)) == []


@pytest.mark.parametrize("function", [rt.sigmoid, rt.tanh, rt.floor, rt.log])
def test_in_place_is_a_warning_where_only_the_manual_forbids_it(function):
    assert found(lambda t: function(t.a, t.a, 64)) == [("warning", "operand_overlap")]


def test_the_950_keeps_its_steps_in_registers_and_broadcasts_more():
    def body(t):
        rt.erf(t.b, t.a, t.space[:32], 1024)
        rt.broadcast(*t.as_dtype("bfloat16"), (2, 3, 5), (1, 3, 1))
        rt.silu(t.a, t.a, 64)

    assert found(body, "950PR_9589") == [("warning", "operand_overlap")]


def test_padding_need_not_be_written():
    def body(t):
        rows = t.space.reinterpret_cast("float32")
        for row in range(2):
            rt.duplicate(rows[32 * row], 1.0, 8)
        rt.soft_max(t.b, rows, None, rt.SoftMaxShapeInfo(4, 32, 2, 8))
        rt.sum(t.c, rows, rt.SumParams(2, 32, 8))

    assert found(body) == []


def test_in_place_gives_the_values_of_a_device():
    with vector_core() as core:
        rt.silu(a := in_ub(core, [-3, 0.5]), a, 2)
        rt.power(b := in_ub(core, [-2, 2]), b, 3.0, 2)
        rt.sigmoid(c := in_ub(core, [0]), c, 1)
        rt.sin(in_ub(core), d := in_ub(core, [1]), 1, is_reuse_source=True)
    np.testing.assert_equal([*a.array(2), *b.array(2), *c.array(1), *d.array(1)], [1, 1, 8, 8, 0.5, np.nan])


@pytest.mark.parametrize(
    ("dtype", "severity", "words", "cube"),
    [
        ("float32", "warning", "loses the sign", 8),
        ("float16", "warning", "may work", -8),
        ("int32", "error", "cannot", -1),
    ],
)
def test_power_in_place_says_what_happens_to_its_values(dtype, severity, words, cube):
    with rt.Core() as core:
        rt.TPipe(core)
        rt.power(base := in_ub(core, [-2], dtype=dtype), base, 3, 1)
    (finding,) = core.findings
    assert (finding.severity, base.array(1)[0]) == (severity, cube)
    assert words in finding.message


def test_a_call_costs_its_steps_once_for_each_pass():
    def vector_us(body):
        return simulated(body).summary.pipe_time_us.sel(pipe="V").max().item()

    def spelled_out(t, pieces):
        for _ in range(pieces):
            count = 1024 // pieces
            rt.muls(t.b, t.a, -1, count)
            rt.exp(t.b, t.b, count)
            rt.adds(t.b, t.b, 1, count)
            rt.duplicate(t.c, 1, count)
            rt.div(t.b, t.c, t.b, count)

    for pieces in (1, 4):
        by_call = vector_us(lambda t, pieces=pieces: rt.sigmoid(t.b, t.a, t.space[: 4096 // pieces], 1024))
        assert by_call == pytest.approx(vector_us(lambda t, pieces=pieces: spelled_out(t, pieces)))


def test_a_loop_is_checked_again_when_its_operands_move():
    with rt.Core(values=False) as core:
        rt.TPipe(core)
        t = Tiles(core)
        for dst, space_bytes in [(t.b, 256), (t.b, 256), (t.a[8], 256), (t.b, 224)]:
            rt.sigmoid(dst, t.a, t.space[:space_bytes], 64)
        rt.sigmoid(t.b, t.a, t.space[:224], 64)
    assert [each.rule for each in core.findings] == ["operand_overlap", "scratch_too_small", "scratch_too_small"]
