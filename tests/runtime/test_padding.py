"""Lanes that nothing wrote are a fault only if they reach a result."""

import numpy as np
import pytest

import ascend_lab as al
from ascend_lab import runtime as rt

DATA, LANES = 40, 64


def problem_of(compute, written_out=DATA, **options):
    """Loads 40 elements into a buffer of 64."""

    @al.kernel(outputs=lambda x: {"y": al.TensorSpec(written_out, "float32")}, **options)
    def padded(core, x, y):
        pipe, holders = rt.TPipe(core), [rt.TBuf(name=name) for name in ("row", "result", "spare")]
        for holder in holders:
            pipe.init_buffer(holder, 4 * LANES)
        row, result, spare = (holder.get("float32") for holder in holders)
        rt.data_copy(row, x, DATA)
        pipe.fence("MTE2_V")
        compute(result, row, spare)
        pipe.fence("V_MTE3")
        rt.data_copy(y, result, written_out)

    return padded.problem(x=al.TensorSpec(DATA, "float32"))


def whole_repeat(result, row, spare):
    rt.muls(result, row, 2, LANES)


def largest_of_all_lanes(result, row, spare):
    rt.reduce_max(spare, row, spare[32], LANES)
    rt.duplicate(result, spare.get_value(0), DATA)


def steered_by_padding(result, row, spare):
    rt.duplicate(result, row.get_value(LANES - 1) == row.get_value(LANES - 1), DATA)


def buffer_without_data(result, row, spare):
    rt.abs(spare, spare, LANES)
    rt.muls(result, row, 2, DATA)


def test_padding_that_stays_on_the_chip_is_no_finding():
    problem = problem_of(whole_repeat, reference=lambda x: {"y": 2 * x})
    assert al.check(problem, "910B2") == al.simulate(problem, "910B2").findings == []
    assert al.verify(problem, "910B2").passed


@pytest.mark.parametrize(
    ("compute", "written_out"),
    [(whole_repeat, DATA + 8), (largest_of_all_lanes, DATA), (steered_by_padding, DATA), (buffer_without_data, DATA)],
)
def test_any_other_unwritten_read_is_an_error(compute, written_out):
    findings = al.check(problem_of(compute, written_out), "910B2")
    assert [(finding.severity, finding.rule) for finding in findings] == [("error", "unwritten_read")]


def test_a_reference_gets_integers_that_do_not_wrap():
    seen = []

    @al.kernel(outputs=lambda x: {"x": x}, reference=lambda x: seen.append(x.dtype) or {"x": x})
    def idle(core, x):
        pass

    al.verify(idle.problem(x=al.TensorSpec(32, "int8")), "910B2")
    assert seen == [np.int64]


@pytest.mark.parametrize(("name", "advice"), [("WholeReduceSum", "rt.whole_reduce_sum"), ("top_k", "not modelled")])
def test_a_missing_name_says_what_to_do(name, advice):
    with pytest.raises(AttributeError, match=advice):
        getattr(rt, name)
    assert "masks" not in dir(rt)


def test_changing_a_struct_says_how():
    def changes(*_):
        rt.DataCopyParams().block_count = 2

    assert "_replace" in al.check(problem_of(changes), "910B2")[0].message
