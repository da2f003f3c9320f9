"""Commas and points in the explorer's form."""

import pytest

import ascend_lab as al
from ascend_lab.widgets.panels import problem_text


@pytest.mark.parametrize("shape", ["16,384", "(128,256)", "8 x 4,096", "2, 1,536", "1,234,567", "4.000"])
def test_a_shape_that_may_have_thousands_marks_is_refused(shape):
    with pytest.raises(al.ArgumentError, match=r"shape has .*Remove"):
        problem_text.edited(al.Fill(64), {"shape": shape})


@pytest.mark.parametrize(
    ("text", "shape"),
    [("16, 384", (16, 384)), ("16x384", (16, 384)), ("16,3840", (16, 3840)), ("2,16,384", (2, 16, 384))],
)
def test_a_clear_shape_is_read(text, shape):
    assert problem_text.edited(al.Fill(64), {"shape": text}) == al.Fill(shape)


@pytest.mark.parametrize(("text", "number"), [("0.500", 0.5), ("1.500", 1.5), ("2.000", 2), ("-0.100", -0.1)])
def test_a_fraction_may_end_in_zeros(text, number):
    assert problem_text.edited(al.Fill(64), {"value": text}) == al.Fill(64, value=number)
    scaled = al.Elementwise("muls", 64, scalar=3)
    assert problem_text.edited(scaled, {"scalar": text}) == al.Elementwise("muls", 64, scalar=number)
