"""What leaves L0C: the unit flag (the manual's "UnitFlag"), Fixpipe to L1, and the forms that are not modelled."""

import numpy as np
import pytest
from core_memories import in_gm, on_chip, rules_of

from ascend_lab import runtime as rt


def taking_turns(core, steps):
    """A step is an instruction and its flag. M is an Mmad, F writes all out, and L, R, T and B each write a half."""
    a, b, c = (on_chip(core, *each) for each in [("half", (), rt.A2), ("half", (), rt.B2), ("float", (), rt.CO1)])
    parts = {"F": (0, 32, 27), "L": (0, 16, 27), "R": (512, 16, 27), "T": (0, 32, 16), "B": (256, 32, 11)}
    for name, flag in steps.split():
        if name == "M":
            rt.mmad(c, a, b, rt.MmadParams(27, 32, 16, unit_flag=int(flag)))
        else:
            start, n, m = parts[name]
            rt.fixpipe(in_gm(core, "float32"), c[start], rt.FixpipeParamsV220(n, m, 32, n, unit_flag=int(flag)))


@pytest.mark.parametrize(
    ("faulty", "clean", "rule"),
    [
        ("M0 F3", "M0 F0", "deadlock"),
        ("M2 M2 F3", "M2 M3 F3", "deadlock"),
        ("M3 F3 M2 F3", "M3 F3 M3 F3", "deadlock"),
        ("M3 M3 F3", "M2 M3 F3", "deadlock"),
        ("M3 F3 F3", "M3 F2 F3", "deadlock"),
        ("M3 F2 M3", "M3 F3 M3", "deadlock"),
        ("M3 L3 M3", "M3 L3 R3 M3", "deadlock"),
        ("M3 T3 T3", "M3 T3 B3 M3", "deadlock"),
        ("M3 F0 M3 F3", "M3 F3 M0 F0", "misuse"),
        ("M1 F0", "M0 F0", "field_limit"),
        ("M3 F1", "M3 F3", "field_limit misuse"),
    ],
)
def test_mmad_and_fixpipe_must_take_turns(faulty, clean, rule):
    assert rules_of(lambda core: taking_turns(core, faulty), "cube") == rule.split()
    assert rules_of(lambda core: taking_turns(core, clean), "cube") == []


@pytest.mark.parametrize("config", [rt.CFG_NZ, rt.CFG_ROW_MAJOR])
def test_a_result_goes_to_l1_as_strips_and_feeds_the_next_product(config):
    strips = np.random.default_rng(0).integers(-9, 9, (2, 16, 16))
    with rt.Core(kind="cube") as core:
        rt.TPipe(core)
        result, l1 = on_chip(core, "float32", strips, rt.CO1), on_chip(core, "float16", position=rt.A1)
        rt.fixpipe(l1, result, rt.FixpipeParamsV220(32, 16, 16, 16, True, "F322F16"), config=config)
        rt.load_data(left := on_chip(core, "float16", position=rt.A2), l1, rt.LoadData2DParams(0, 2))
    assert core.findings == []
    assert np.array_equal(left.array(512), np.maximum(strips, 0).ravel())


def fixpipe_to(position, dtype="float16", mode="F322F16"):
    params = rt.FixpipeParamsV220(16, 16, 16, 16, quant_pre=mode)
    return lambda core: rt.fixpipe(on_chip(core, dtype, (), position), on_chip(core, "float32", (), rt.CO1), params)


@pytest.mark.parametrize(
    ("call", "chip", "rule"),
    [
        (fixpipe_to(rt.A1, "float32", "NoQuant"), "910B", "unsupported_dtype"),
        (fixpipe_to(rt.A1), "950", "not_modelled"),
        (fixpipe_to(rt.A2), "910B", "misuse"),
        (
            lambda core: rt.data_copy_pad(on_chip(core, "half", (), rt.A1), on_chip(core, "half"), (1, 32, 0, 0)),
            "910B",
            "not_modelled",
        ),
        (
            lambda core: rt.data_copy(on_chip(core, "half"), in_gm(core, "half"), rt.Nd2NzParams(16, 16, 16, 16)),
            "910B",
            "not_modelled",
        ),
    ],
)
def test_a_wrong_form_is_told_from_one_that_is_not_modelled(call, chip, rule):
    assert rules_of(call, "cube", chip) == [rule]
