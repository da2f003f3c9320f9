"""Views of int4b_t, and the manual's "Cast" for them."""

import numpy as np
import pytest
from core_memories import in_gm, on_chip, rules_of

from ascend_lab import runtime as rt


@pytest.mark.parametrize(
    ("there", "back"), [((256,), (256,)), ((128, 2, (1, 1, 2, 8)), ([2**64 - 1] * 2, 2, (1, 1, 8, 2)))]
)
def test_a_cast_packs_two_elements_in_a_byte_and_back(there, back):
    values = np.random.default_rng(0).uniform(-10, 10, 256).astype("float16")
    expected = np.ceil(values).clip(-8, 7).astype(int)
    with rt.Core() as core:
        rt.TPipe(core)
        wide, packed = on_chip(core, "float16", values), on_chip(core, "uint8", length=128)
        rt.cast(packed.reinterpret_cast("int4b_t"), wide, "CAST_CEIL", *there)
        rt.cast(wide, packed.reinterpret_cast("int4"), "CAST_NONE", *back)
    assert core.findings == []
    assert np.array_equal(packed.array(128), expected[0::2] % 16 + expected[1::2] % 16 * 16)
    assert np.array_equal(wide.array(256), expected)


def test_a_view_counts_half_bytes():
    with rt.Core() as core:
        rt.TPipe(core)
        wide = on_chip(core, "float16", length=128)
        view = wide.reinterpret_cast("int4b_t")
    assert (wide.get_length(), view.get_length(), view.get_size(), view[64:128].get_size()) == (128, 128, 256, 64)
    assert view[64].reinterpret_cast("float16").get_phy_addr() == wide.get_phy_addr(16)


@pytest.mark.parametrize(
    ("call", "faulty", "clean", "rule"),
    [
        (lambda q, h, v: rt.cast(q, h, "CAST_RINT", v), 63, 62, "field_limit"),
        (lambda q, h, v: rt.cast(q, h, "CAST_RINT", v, 1, (1, 1, 2, 8)), 63, 62, "field_limit"),
        (lambda q, h, v: rt.cast(q, h, "CAST_RINT", [v, 0], 1, (1, 1, 2, 8)), 0b0110, 0b1100, "field_limit"),
        (lambda q, h, v: rt.cast(q, h, "CAST_RINT", v), 258, 256, "out_of_bounds_write"),
        (lambda q, h, v: rt.cast(q[v], h, "CAST_RINT", 64), 32, 64, "misaligned"),
        (lambda q, h, v: rt.cast(q[v], h, "CAST_RINT", 64), 1, 0, "misaligned"),
        (lambda q, h, v: rt.cast(h, q, v, 64), "CAST_RINT", "CAST_NONE", "unsupported_mode"),
        (lambda q, h, v: rt.cast(q, h.reinterpret_cast(v), "CAST_RINT", 64), "float", "half", "unsupported_dtype"),
        (lambda q, h, v: rt.abs(h, q.reinterpret_cast(v), 64), "int4", "half", "unsupported_dtype"),
        (lambda q, h, v: rt.sigmoid(q.reinterpret_cast(v), h, 64), "int4", "half", "unsupported_dtype"),
        (
            lambda q, h, v: rt.data_copy(in_gm(q.core, "int8"), q.reinterpret_cast(v), 64),
            "int4",
            "int8",
            "unsupported_dtype",
        ),
    ],
)
def test_a_fault_is_found_and_its_twin_is_clean(call, faulty, clean, rule):
    def rules_with(value):
        def kernel(core):
            call(on_chip(core, "int8", length=128).reinterpret_cast("int4b_t"), on_chip(core, "float16"), value)

        return rules_of(kernel, "vector")

    assert (rules_with(faulty), rules_with(clean)) == ([rule], [])
