"""Each rule of the lane-wise instructions, on a faulty call and on its clean twin."""

import types

import numpy as np
import pytest

import ascend_lab as al
from ascend_lab import runtime as rt

DTYPES = {"a": "float", "b": "float", "h": "half", "bf": "bfloat16", "i": "int32", "s": "int16", "bits": "uint8"}
BINARY, UNARY = rt.BinaryRepeatParams(), rt.UnaryRepeatParams()


def findings_of(call, chip="910B2"):
    @al.kernel(outputs=lambda x: {"x": x})
    def under_test(core, x):
        pipe, tensors = rt.TPipe(core), {}
        for name, dtype in {**DTYPES, "unwritten": "float"}.items():
            pipe.init_buffer(holder := rt.TBuf(name=name), 16384)
            tensors[name] = holder.get(dtype)
            if name != "unwritten":
                rt.duplicate(holder.get("int32"), 0, 4096)
        call(types.SimpleNamespace(**tensors))

    return al.check(under_test.problem(x=al.TensorSpec(8, "float32")), chip)


def halves(tensor):
    return tensor.reinterpret_cast("half")


def counting(call):
    def in_counter_mode(t):
        rt.set_mask_count()
        rt.set_vector_mask(100)
        call(t)
        rt.set_mask_norm()

    return in_counter_mode


def after_eight(call):
    """Only the first block of `unwritten` has values."""
    return lambda t: (rt.duplicate(t.unwritten, 1, 8), call(t))


TWINS = {  # rule, words of its message, the faulty call, and the clean one
    "bfloat16 arithmetic": (
        "unsupported_dtype",
        "no Muls for bfloat16",
        lambda t: rt.muls(t.bf, t.bf, 2, 64),
        lambda t: rt.muls(t.h, t.h, 2, 64),
    ),
    "integer division": (
        "unsupported_dtype",
        "no Div for int32",
        lambda t: rt.div(t.i, t.i, t.i, 64),
        lambda t: rt.mul(t.i, t.i, t.i, 64),
    ),
    "8-bit duplicate": (
        "unsupported_dtype",
        "uint8",
        lambda t: rt.duplicate(t.bits, 0, 64),
        lambda t: rt.duplicate(t.bf, 0, 64),
    ),
    "32-bit and": (
        "unsupported_dtype",
        "no And for int32",
        lambda t: rt.and_(t.i, t.i, t.i, 64, 1, BINARY),
        lambda t: rt.and_(t.s, t.s, t.s, 128, 1, BINARY),
    ),
    "bits in floats": (
        "unsupported_dtype",
        "dst as integers",
        lambda t: rt.compare(t.h, t.a, t.b, "LT", 64),
        lambda t: rt.compare(t.s, t.a, t.b, "LT", 64),
    ),
    "bits on a strided source": (
        "operand_overlap",
        "later repeat",
        lambda t: rt.compare(t.a[128].reinterpret_cast("uint8"), t.a, t.b, "LT", 64, 2, (1, 1, 1, 8, 16, 16)),
        lambda t: rt.compare(t.a[64].reinterpret_cast("uint8"), t.a, t.b, "LT", 64, 2, (1, 1, 1, 8, 16, 16)),
    ),
    "results on the bits": (
        "operand_overlap",
        "later repeat",
        lambda t: rt.select(t.a, t.a.reinterpret_cast("uint8"), t.b, 0.0, "VSEL_TENSOR_SCALAR_MODE", 128),
        lambda t: rt.select(t.a, t.a.reinterpret_cast("uint8"), t.b, 0.0, "VSEL_TENSOR_SCALAR_MODE", 64),
    ),
    "work of another dtype": (
        "misuse",
        "one dtype",
        lambda t: rt.reduce_sum(t.a, t.b, t.h, 64),
        lambda t: rt.reduce_sum(t.a, t.b, t.a[64], 64),
    ),
    "a stride that is a float": (
        "misuse",
        "wrong kind",
        lambda t: (rt.abs(t.a, t.b, 64, 2, (1, 1, 8, 8)), rt.abs(t.a, t.b, 64, 2, (1, 1, 8.0, 8))),
        lambda t: rt.abs(t.a, t.b, 64, 40, (1, 1, np.uint8(8), 8)),
    ),
    "a name that is not modelled": ("not_modelled", "no top_k.", lambda t: rt.top_k(t.a), lambda t: None),
    "950 only": (
        "unsupported_instruction",
        "910B has no Subs",
        lambda t: rt.subs(t.a, t.a, 1, 64),
        lambda t: rt.adds(t.a, t.a, -1, 64),
    ),
    "pair without a cast": (
        "unsupported_dtype",
        "no Cast for float32 to uint8. From float32, dst can be: int16, float16,",
        lambda t: rt.cast(t.bits, t.a, "CAST_RINT", 64),
        lambda t: rt.cast(t.bits, t.h, "CAST_RINT", 64),
    ),
    "cast to itself": (
        "unsupported_dtype",
        "no Cast for float16",
        lambda t: rt.cast(t.h, t.h, "CAST_RINT", 64),
        lambda t: rt.cast(t.a, t.a, "CAST_RINT", 64),
    ),
    "widening that rounds": (
        "unsupported_mode",
        "It has: CAST_NONE",
        lambda t: rt.cast(t.a, t.h, "CAST_RINT", 64),
        lambda t: rt.cast(t.a, t.h, "CAST_NONE", 64),
    ),
    "odd": (
        "unsupported_mode",
        "CAST_ODD for float32 to bfloat16",
        lambda t: rt.cast(t.bf, t.a, "CAST_ODD", 64),
        lambda t: rt.cast(t.h, t.a, "CAST_ODD", 64),
    ),
    "no scale": (
        "unwritten_read",
        "set_deq_scale",
        lambda t: rt.cast(t.h, t.i, "CAST_NONE", 64),
        lambda t: (rt.set_deq_scale(1), rt.cast(t.h, t.i, "CAST_NONE", 64)),
    ),
    "narrow sum": (
        "unsupported_dtype",
        "float32 to float16",
        lambda t: rt.axpy(t.h, t.a, 2, 64),
        lambda t: rt.axpy(t.a, t.h, 2, 64),
    ),
    "ordering integers": (
        "unsupported_mode",
        "LT for int32. It has: EQ",
        lambda t: rt.compare(t.bits, t.i, t.i, "LT", 64),
        lambda t: rt.compare(t.bits, t.i, t.i, "EQ", 64),
    ),
    "part of a repeat": (
        "field_limit",
        "leaves out the last 8 of these 136. Round the count up to 256",
        lambda t: rt.compare_scalar(t.bits, t.h, 0, "LT", 136),
        lambda t: rt.compare_scalar(t.bits, t.h, 0, "LT", 256),
    ),
    "repeats": (
        "field_limit",
        "repeat_times=256, and the field holds 0 to 255",
        lambda t: rt.exp(t.a, t.b, 8, 256, (1, 1, 1, 1)),
        lambda t: rt.exp(t.a, t.b, 8, 255, (1, 1, 1, 1)),
    ),
    "repeat stride": (
        "field_limit",
        "src1_rep_stride=256",
        lambda t: rt.add(t.a, t.a, t.b, 64, 2, (1, 1, 1, 8, 8, 256)),
        lambda t: rt.add(t.a, t.a, t.b, 64, 2, (1, 1, 1, 8, 8, 255)),
    ),
    "block stride": (
        "field_limit",
        "src1_blk_stride=256",
        lambda t: rt.add(t.a, t.a, t.b, 16, 1, (1, 1, 256, 8, 8, 8)),
        lambda t: rt.abs(t.a, t.b, 16, 1, (1, 256, 8, 8)),
    ),
    "blocks on one another": (
        "field_limit",
        "block stride of 0",
        lambda t: rt.duplicate(t.a, 0, 9, 1, 0, 8),
        lambda t: rt.duplicate(t.a, 0, 8, 1, 0, 8),
    ),
    "mask": (
        "field_limit",
        "mask is 128, and a repeat of this dtype has 0 to 64",
        lambda t: rt.cast(t.a, t.h, "CAST_NONE", 128, 1, UNARY),
        lambda t: rt.abs(t.h, t.h, 128, 1, UNARY),
    ),
    "shift": (
        "field_limit",
        "0 to 16 bits",
        lambda t: rt.shift_left(t.s, t.s, 17, 8),
        lambda t: rt.shift_left(t.i, t.i, 17, 8),
    ),
    "stride past the end": (
        "out_of_bounds_read",
        "of b",
        lambda t: rt.abs(t.a, t.b, 9, 8, (1, 1, 8, 73)),
        lambda t: rt.abs(t.a, t.b, 8, 8, (1, 1, 8, 73)),
    ),
    "odd lanes of a misaligned tensor": (
        "misaligned",
        "multiple of 32",
        lambda t: rt.abs(t.a[2], t.b, [2, 0], 1, UNARY),
        lambda t: rt.abs(t.a[8], t.b, [2, 0], 1, UNARY),
    ),
    "masked lanes": (
        "unwritten_read",
        "unwritten",
        after_eight(lambda t: rt.abs(t.a, t.unwritten, 16, 1, UNARY)),
        after_eight(lambda t: rt.abs(t.a, t.unwritten, 64, 4, (1, 0, 8, 0))),
    ),
    "rounded-up count": (
        "unwritten_read",
        "unwritten",
        after_eight(lambda t: rt.compare_scalar(t.bits, t.unwritten, 0, "LT", 128)),
        after_eight(lambda t: rt.compare_scalar(t.bits, t.unwritten, 0, "LT", 64)),
    ),
    "shifted by a block": (
        "operand_overlap",
        "in part",
        lambda t: rt.add(t.a, t.a[8], t.b, 64),
        lambda t: rt.add(t.a, t.a[64], t.b, 64),
    ),
    "shifted by a repeat": (
        "operand_overlap",
        "yet to read",
        lambda t: rt.exp(t.a[64], t.a, 256),
        lambda t: rt.exp(t.a, t.a[64], 256),
    ),
    "widening in place": (
        "operand_overlap",
        "upper half",
        lambda t: rt.cast(t.a, halves(t.a), "CAST_NONE", 64),
        lambda t: rt.cast(t.a, halves(t.a)[512], "CAST_NONE", 512),
    ),
    "narrowing in place": (
        "operand_overlap",
        "yet to read",
        lambda t: rt.cast(halves(t.a)[512], t.a, "CAST_NONE", 512),
        lambda t: rt.cast(halves(t.a), t.a, "CAST_NONE", 512),
    ),
    "mixed sum in place": (
        "operand_overlap",
        "cannot work in place",
        lambda t: rt.axpy(t.a, halves(t.a)[512], 2, 512),
        lambda t: rt.axpy(t.a, halves(t.a)[1024], 2, 512),
    ),
    "accumulating through src0": (
        "operand_overlap",
        "only through src1",
        lambda t: rt.max(t.a, t.a, t.b, 64, 4, (1, 1, 1, 0, 0, 8)),
        lambda t: rt.max(t.a, t.b, t.a, 64, 4, (1, 1, 1, 0, 8, 0)),
    ),
    "accumulating through dst": (
        "operand_overlap",
        "accumulate",
        lambda t: rt.axpy(t.a, t.b, 2, 64, 4, (1, 1, 0, 8)),
        lambda t: rt.axpy(t.a, t.b, 2, 8, 4, (1, 1, 1, 8)),
    ),
    "a row of the matrix itself": (
        "operand_overlap",
        "yet to read",
        lambda t: rt.div(t.a, t.a, t.a, 64, 4, (1, 1, 1, 8, 8, 0)),
        lambda t: rt.div(t.a, t.a, t.a[256], 64, 4, (1, 1, 1, 8, 8, 0)),
    ),
    "interleaved blocks": (
        "operand_overlap",
        "in part",
        lambda t: rt.abs(t.a, t.a[16], 64, 2, (2, 2, 16, 16)),
        lambda t: rt.abs(t.a, t.a[8], 64, 2, (2, 2, 16, 16)),
    ),
    "bits over their source": (
        "operand_overlap",
        "Compare",
        lambda t: rt.compare(t.a[64].reinterpret_cast("uint8"), t.a, t.b, "LT", 256),
        lambda t: rt.compare(t.a.reinterpret_cast("uint8"), t.a, t.b, "LT", 256),
    ),
    "counter mode left on": (
        "mode_left_on",
        "set_mask_norm",
        lambda t: rt.set_mask_count(),
        lambda t: (rt.set_mask_count(), rt.abs(t.a, t.a, 8)),
    ),
    "lanes in counter mode": (
        "misuse",
        "[10, 0]",
        counting(lambda t: rt.add(t.a, t.a, t.b, 10, 1, BINARY)),
        counting(lambda t: rt.add(t.a, t.a, t.b, 0, 1, BINARY, is_set_mask=False)),
    ),
    "wrong struct": (
        "misuse",
        "BinaryRepeatParams(dst_blk_stride,",
        lambda t: rt.add(t.a, t.a, t.b, 64, 1, UNARY),
        lambda t: rt.add(t.a, t.a, t.b, 64, 1, BINARY),
    ),
    "tensor for a number": (
        "misuse",
        "takes a number",
        lambda t: rt.adds(t.a, t.a, t.b, 64),
        lambda t: rt.adds(t.a, t.a, 1, 64),
    ),
    "empty register": (
        "unwritten_read",
        "CmpMask",
        lambda t: rt.get_cmp_mask(t.bits),
        lambda t: (rt.set_cmp_mask(t.a), rt.get_cmp_mask(t.bits)),
    ),
}


@pytest.mark.parametrize("name", TWINS)
def test_the_fault_is_found_and_its_twin_is_clean(name):
    rule, words, faulty, clean = TWINS[name]
    (finding,) = findings_of(faulty)
    assert (finding.rule, finding.severity) == (rule, "warning" if rule == "mode_left_on" else "error")
    assert words in finding.message
    assert findings_of(clean) == []


@pytest.mark.parametrize(
    "name", ["bfloat16 arithmetic", "integer division", "8-bit duplicate", "950 only", "ordering integers"]
)
def test_the_950_has_what_the_910b_lacks(name):
    assert findings_of(TWINS[name][2], "950PR_9579") == []


def test_the_950_takes_bytes_only_with_a_count():
    (finding,) = findings_of(lambda t: rt.add(t.bits, t.bits, t.bits, 128, 1, BINARY), "950PR_9579")
    assert "only in the form with a count" in finding.message
    assert findings_of(lambda t: rt.add(t.bits, t.bits, t.bits, 1000), "950PR_9579") == []


def test_a_copy_with_a_count_is_only_spelled_otherwise_on_the_910b():
    assert [finding.severity for finding in findings_of(lambda t: rt.copy(t.a, t.b, 64))] == ["warning"]
    assert findings_of(lambda t: rt.copy(t.a, t.b, 64), "950PR_9579") == []


def test_the_910b_counts_a_32_bit_and_in_halves():
    """And.md says to give twice the count."""
    with rt.Core() as core:
        rt.TPipe(core).init_buffer(holder := rt.TBuf(), 128)
        ones, zeros = holder.get("int32"), holder.get("int32")[16]
        rt.duplicate(ones, -1, 16)
        rt.duplicate(zeros, 0, 16)
        rt.and_(ones, ones, zeros, 16)
        assert (ones.get_value(7), ones.get_value(8)) == (0, -1)
    assert [(each.severity, each.rule) for each in core.findings] == [("warning", "unsupported_dtype")]


def test_changing_a_struct_says_how():
    def changes(_):
        rt.DataCopyParams().block_count = 2

    assert "_replace" in findings_of(changes)[0].message
