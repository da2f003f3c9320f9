"""What `help` says about the runtime is true: its signatures, its lists of arguments and its examples."""

import doctest
import inspect

import pytest

from ascend_lab import runtime as rt

INSTRUCTIONS = dict(inspect.getmembers(rt, inspect.isfunction))


def test_every_instruction_has_its_own_name_and_describes_each_argument():
    for name, instruction in INSTRUCTIONS.items():
        assert getattr(rt, instruction.__name__) is instruction  # a second name leads to the first
        assert instruction.__doc__, name
        for parameter in inspect.signature(instruction).parameters.values():
            assert parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY), name
            assert f"    {parameter.name}: " in instruction.__doc__, name


@pytest.mark.parametrize(
    ("instruction", "parameters"),
    [
        (rt.add, "dst src0 src1 count repeat_times params"),
        (rt.axpy, "dst src scalar count"),
        (rt.exp, "dst src count"),
        (rt.duplicate, "dst scalar count"),
        (rt.reduce_sum, "dst src work count"),
    ],
)
def test_the_parameters_are_in_ascendcs_order(instruction, parameters):
    assert list(inspect.signature(instruction).parameters)[: len(parameters.split())] == parameters.split()


def test_arguments_may_be_named_and_a_missing_one_is_a_misuse():
    with rt.Core() as core:
        rt.TPipe(core).init_buffer(buffer := rt.TBuf(), 96)
        a, b, difference = (buffer.get("float32")[start:] for start in (0, 8, 16))
        rt.duplicate(a, count=8, scalar=5)
        rt.duplicate(dst=b, scalar=2, count=8)
        rt.sub(count=8, src1=b, src0=a, dst=difference)
        assert difference.get_value(7) == 3
        with pytest.raises(rt.KernelFault, match="Sub ends with a count, or with a mask, repeat_times and"):
            rt.sub(difference, a, b)
    assert [finding.rule for finding in core.findings] == ["misuse"]


@pytest.mark.parametrize("name", ["TPipe", "TQue", "data_copy", "add", "mmad"])
def test_the_example_runs(name):
    example = doctest.DocTestParser().get_doctest(getattr(rt, name).__doc__, {}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted
    assert not failed


@pytest.mark.parametrize(("name", "advice"), [("WholeReduceSum", "rt.whole_reduce_sum"), ("top_k", "not modelled")])
def test_a_missing_name_says_what_to_do(name, advice):
    with pytest.raises(AttributeError, match=advice):
        getattr(rt, name)
    assert "masks" not in dir(rt)
