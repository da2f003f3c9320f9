"""`switch_worth` against one `analyze` for each side of each switch."""

import math

import pytest
from own_kernels import X, clear, switched

import ascend_lab as al


def time_us(problem, **pinned):
    return al.analyze(problem, "910B2", al.plan(problem, "910B2", **pinned)).time_us.item()


@pytest.mark.parametrize("is_on", [True, False])
def test_a_switch_saves_the_same_from_either_side(is_on):
    conv = al.workloads.get("mixed_4k")
    worth = al.switch_worth(conv, "910B2", al.plan(conv, "910B2", snapshot=is_on)).loc["snapshot"]
    on_us, off_us = time_us(conv, snapshot=True), time_us(conv, snapshot=False)
    assert (worth["is_on"], worth["reason"], worth["followed"]) == (is_on, "", {})
    assert worth[["time_on_us", "time_off_us", "saved_us"]].tolist() == pytest.approx([on_us, off_us, off_us - on_us])
    assert worth["saved_us"] < 0


def test_a_decorated_kernels_flags_are_switches_and_an_illegal_flip_has_a_reason():
    table = al.switch_worth(problem := switched.problem(x=X), "910B2")
    assert list(table.index) == ["fill_once", "padded", "checked"]
    assert table.loc["fill_once", "saved_us"] == pytest.approx(time_us(problem, fill_once=False) - time_us(problem))
    assert table.loc["fill_once", "saved_us"] > 0
    assert table.loc["padded", "followed"] == {"length": 512}  # 128 x 1024 values do not fit the UB
    assert table.loc["padded", "time_on_us"] == pytest.approx(time_us(problem, padded=True, length=512))
    assert (math.isnan(table.loc["checked", "saved_us"]), table.loc["checked", "reason"]) == (True, "kernel_exception")


def test_a_kernel_without_switches_is_refused():
    with pytest.raises(al.ArgumentError, match="no field that is True or False"):
        al.switch_worth(clear.problem(x=X), "910B2")
