"""Each rule of the instructions that work across lanes, on a faulty call and on its clean twin."""

import contextlib
import itertools
import types

import pytest
from nonsense import NONSENSE

import ascend_lab as al
from ascend_lab import runtime as rt

DTYPES = {"a": "float", "b": "float", "c": "float", "h": "half", "bf": "bfloat16", "i": "int32", "u": "uint32"}
TO_NHWC = "TRANSPOSE_NCHW2NHWC"


def problem_of(call):
    """Tensors of 16 KiB that hold zeros, one that holds nothing, and `small`, of 32 B."""

    @al.kernel(outputs=lambda x: {"x": x})
    def under_test(core, x):
        pipe, tensors = rt.TPipe(core), {}
        for name, dtype in {**DTYPES, "unwritten": "float", "small": "float"}.items():
            pipe.init_buffer(holder := rt.TBuf(name=name), 32 if name == "small" else 16384)
            tensors[name] = holder.get(dtype)
            if name in DTYPES:
                rt.duplicate(holder.get("int32"), 0, 4096)
        call(types.SimpleNamespace(**tensors))

    return under_test.problem(x=al.TensorSpec(8, "float32"))


def findings_of(call, chip="910B2"):
    return al.check(problem_of(call), chip)


def offsets(t, step, count=128, first=0):
    rt.arange(t.i, first, step, count)
    return t.i.reinterpret_cast("uint32")


def written(t, count):
    rt.duplicate(t.unwritten, 1, count)
    return t.unwritten


def every(tensor, step=8):
    return [tensor[row * step] for row in range(16)]


def with_the_mask_left(t):
    rt.adds(t.unwritten, t.a, 1, rt.MASK_PLACEHOLDER, 1, rt.UnaryRepeatParams(), is_set_mask=False)
    rt.abs(t.a, t.unwritten, 64)


# By rule: a call that depends on one value, a value that breaks the rule, and one that does not.
TWINS = {
    "unsupported_dtype": [
        (lambda t, v: rt.whole_reduce_sum(vars(t)[v], vars(t)[v], 64, 1, 1, 1, 8), "i", "a"),
        (lambda t, v: rt.block_reduce_max(vars(t)[v], vars(t)[v], 1, 64, 1, 1, 8), "bf", "h"),
        (lambda t, v: rt.reduce_max(vars(t)[v], vars(t)[v], vars(t)[v], 64), "i", "a"),
        (lambda t, v: rt.reduce_sum(vars(t)[v], vars(t)[v], vars(t)[v], 64), "bf", "h"),
        (lambda t, v: rt.create_vec_index(vars(t)[v], 0, 64), "u", "i"),
        (lambda t, v: rt.gather(t.a, t.b, vars(t)[v], 0, 64), "i", "u"),
        (lambda t, v: rt.gatherb(vars(t)[v][512], vars(t)[v], t.u, 1), "a", "u"),
        (lambda t, v: rt.gather_mask(t.h, t.h, t.u.reinterpret_cast(v), False, 0, (1, 1, 8, 0)), "uint32", "uint16"),
        (lambda t, v: rt.transpose(vars(t)[v], vars(t)[v]), "a", "h"),
        (lambda t, v: rt.trans_data_to_5hd(every(vars(t)[v], 16), every(vars(t)[v], 16), ()), "bf", "h"),
    ],
    "unsupported_mode": [(lambda t, v: rt.scalar_cast(1.5, "half", v), "CAST_RINT", "CAST_ODD")],
    "field_limit": [
        (lambda t, v: rt.whole_reduce_sum(t.a, t.b, 8, v, 1, 1, 1), 256, 255),
        (lambda t, v: rt.whole_reduce_sum(t.a, t.b, v, 1, 1, 1, 8), 65, 64),
        (lambda t, v: rt.pair_reduce_sum(t.a, t.b, 1, 64, 1, 1, v), 65536, 65535),
        (lambda t, v: rt.reduce_sum(t.a, t.b, t.c, 8, 1 if v > 1 else 300, v), 65536, 1),
        (lambda t, v: rt.brcb(t.a, t.b, v, (1, 0)), 256, 255),
        (lambda t, v: rt.brcb(t.a, t.b, 1, (v, 8)), 0, 1),
        (lambda t, v: rt.create_vec_index(t.a, 0, 64, 1, 1, v), 256, 255),
        (lambda t, v: rt.gather_mask(t.a, t.b, v, False, 0, (1, 1, 8, 0)), 8, 7),
        (lambda t, v: rt.gather_mask(t.a, t.b, 1, True, v, (1, 1, 8, 0)), 0, 300),
        (lambda t, v: rt.transpose(t.a, t.b, t.c, (1, 2, 2, v, TO_NHWC)), 3, 4),
        (lambda t, v: rt.transpose(t.h, t.h, t.c, rt.TransposeParamsExt(h_size=v, w_size=16)), 32, 16),
        (lambda t, v: rt.trans_data_to_5hd(every(t.a), every(t.b), (False, False, v, 1, 1)), 256, 255),
        (lambda t, v: rt.mrg_sort(t.a, (t.b, t.c), [8, 8], v), 2, 3),
        (lambda t, v: rt.mrg_sort(t.a, (t.b, t.b[16], t.b[32], t.b[v]), [8] * 4, 15, 2), 64, 48),
    ],
    "misaligned": [
        (lambda t, v: rt.whole_reduce_sum(t.a[1], t.b[v], 64, 1, 1, 1, 8), 1, 8),
        (lambda t, v: rt.whole_reduce_max(t.a[1], t.b, 64, 1, 1, 1, 8, v), "ORDER_VALUE_INDEX", "ORDER_ONLY_VALUE"),
        (lambda t, v: rt.block_reduce_sum(t.h[v], t.h[128], 1, 128, 1, 1, 8), 4, 8),
        (lambda t, v: rt.block_reduce_sum(t.a[v], t.b, 1, 64, 1, 1, 8), 4, 8),
        (lambda t, v: rt.reduce_min(t.a[1], t.b, t.c, 64, v), True, False),
        (lambda t, v: rt.reduce_min(t.a, t.b, t.c[v], 64), 1, 8),
        (lambda t, v: rt.brcb(t.a[v], t.b, 1), 1, 8),
        (lambda t, v: rt.brcb(t.a, t.b[v], 1), 1, 8),
        (lambda t, v: rt.gather(t.a, t.b, offsets(t, v), 0, 64), 1, 4),
        (lambda t, v: rt.gather(t.a, t.b, t.u, v, 64), 2, 4),
        (lambda t, v: rt.gatherb(t.u, t.u[512], offsets(t, v), 1), 16, 32),
        (lambda t, v: rt.gather_mask(t.a, t.b[v], 1, False, 0, (1, 1, 8, 0)), 1, 8),
        (lambda t, v: rt.trans_data_to_5hd(every(t.a), every(t.b, v), ()), 12, 16),
        (lambda t, v: rt.mrg_sort(t.a, (t.b[v], t.c), [8, 8], 3), 1, 2),
    ],
    "operand_overlap": [
        (lambda t, v: rt.trans_data_to_5hd(every(t.h[v], 16), every(t.h, 16), ()), 16, 0),
        (lambda t, v: rt.trans_data_to_5hd(every(t.h, 16), every(t.h[v], 16), ()), 240, 256),
        (lambda t, v: rt.gather_mask(t.a[v], t.a[8], 1, False, 0, (1, 4, 8, 0)), 16, 8),
        (lambda t, v: rt.gather_mask(t.a[v], t.a[8], 1, False, 0, (1, 1, 8, 0)), 64, 0),
        (lambda t, v: rt.whole_reduce_sum(t.a[v], t.a, 64, 4, 1, 1, 8), 64, 0),
        (lambda t, v: rt.block_reduce_sum(t.a, t.a, 4, 64, v, 1, 8), 16, 8),
        (lambda t, v: rt.reduce_max(t.b, t.a, t.a[v], 256), 64, 0),
        (lambda t, v: rt.brcb(t.a, t.a, v), 2, 1),
        (lambda t, v: rt.gather(t.a, t.a, offsets(t, v), 0, 128), 0, 4),
        (lambda t, v: rt.gatherb(t.u[v], t.u, offsets(t, 32), 1), 0, 64),
        (lambda t, v: rt.gather_mask(t.a[v], t.a, 7, True, 200, (1, 1, 8, 0)), 8, 0),
        (lambda t, v: rt.transpose(t.h[v], t.h), 16, 0),
        (lambda t, v: rt.transpose(t.a[v], t.a, t.c, (1, 2, 2, 4, TO_NHWC)), 0, 16),
        (lambda t, v: rt.trans_data_to_5hd(every(t.a), every(t.a), (False, False, 2, 16, v)), 1, 16),
        (lambda t, v: rt.sort32(t.a, t.a, t.u, v), 2, 1),
        (lambda t, v: rt.sort(t.a, t.b, t.u, vars(t)[v], 4, is_full_sort=True), "a", "b"),
        (lambda t, v: rt.mrg_sort(t.a[v], (t.a, t.b), [8, 8], 3), 0, 16),
        (lambda t, v: rt.extract(vars(t)[v], t.u, t.a, 2), "a", "b"),
    ],
    "scratch_too_small": [
        (lambda t, v: rt.reduce_max(t.a, t.b, t.small, v), 320, 256),
        (lambda t, v: rt.reduce_max(t.a, t.b, t.small, 128, v), True, False),
        (lambda t, v: rt.reduce_sum(t.a, t.b, t.small, *v), (64, 9, 8), (4096,)),
        (lambda t, v: rt.reduce_max(t.h, t.h, t.h[4096 : 4096 + v], 16, 65, 1, True), 160, 176),  # the page ReduceMax
        (lambda t, v: rt.transpose(t.a, t.b, t.c[:v], (1, 2, 2, 4, TO_NHWC)), 504, 512),
        (lambda t, v: rt.sort(t.a, t.b, t.u, t.small, 2, is_full_sort=v), True, False),
    ],
    "out_of_bounds_read": [
        (lambda t, v: rt.gather(t.a, t.b, offsets(t, 4, first=v), 0, 128), 15876, 15872),
        (lambda t, v: rt.brcb(t.a, t.b[:8], v), 2, 1),
    ],
    "out_of_bounds_write": [
        (lambda t, v: rt.whole_reduce_max(t.small, t.b, 64, v, 1, 1, 8), 5, 4),
        (lambda t, v: rt.gather_mask(t.small, t.b, 1, True, v, (1, 1, 8, 0)), 17, 16),
        (lambda t, v: rt.sort32(t.a[:v], t.b, t.u, 1), 32, 64),
    ],
    "unwritten_read": [
        (lambda t, v: rt.whole_reduce_sum(t.a, written(t, 16), v, 1, 1, 1, 8), 64, 16),
        (lambda t, v: (rt.block_reduce_sum(t.unwritten, t.a, 2, 64, v, 1, 8), rt.abs(t.a, t.unwritten, 16)), 2, 1),
        (lambda t, v: (rt.reduce_max(t.b, t.a, vars(t)[v], 1024), rt.abs(t.a, t.a, 1024)), "a", "c"),
        (lambda t, v: rt.gather(t.a, written(t, 64), offsets(t, 4), 0, v), 72, 64),
        (lambda t, v: rt.gather_mask(t.a, written(t, v), 2, False, 0, (1, 2, 8, 0)), 32, 72),
        (lambda t, v: rt.trans_data_to_5hd(every(t.a), every(written(t, 24)[v]), ()), 24, 0),
        (lambda t, v: rt.sort32(t.a, written(t, v), offsets(t, 1, 16), 1), 16, 32),
        (lambda t, v: (v(t.a, t.b, t.c, 64), rt.get_acc_val()), rt.reduce_max, rt.reduce_sum),
        (lambda t, v: (v(t.a, t.b, t.c, 8), with_the_mask_left(t)), rt.reduce_max, rt.reduce_sum),
        (
            lambda t, v: (rt.gather_mask(t.a, t.b, 1, False, 0, (1, 1, 8, 0)), v(), with_the_mask_left(t)),
            int,
            rt.reset_mask,
        ),
    ],
    "misuse": [
        (lambda t, v: rt.reduce_sum(vars(t)[v], t.b, t.c, 64), "h", "a"),
        (lambda t, v: rt.reduce_max(t.a, t.b, t.c, 64, *v), (4,), (4, 8)),
        (lambda t, v: (rt.reduce_sum(t.a, t.b, t.c, 64), rt.get_acc_val(v)), "half", "float"),
        (lambda t, v: (v(), rt.reduce_max(t.a, t.b, t.c, 64), rt.set_mask_norm()), rt.set_mask_count, rt.set_mask_norm),
        (lambda t, v: rt.trans_data_to_5hd(every(t.a)[:v], every(t.b), ()), 8, 16),
        (lambda t, v: rt.trans_data_to_5hd(range(0, 512, 32), range(0, 512, 32), (), dtype=v), None, "half"),
        (lambda t, v: rt.trans_data_to_5hd(every(t.b), [v] * 16, (), dtype="float"), 190_000, 0),
        (lambda t, v: rt.mrg_sort(t.a, rt.MrgSortSrcList(t.b, t.c), [8] * 4, v), 7, 3),
    ],
}
CASES = [
    pytest.param(rule, *twins, id=f"{rule} {number}") for rule in TWINS for number, twins in enumerate(TWINS[rule])
]


@pytest.mark.parametrize(("rule", "call", "faulty", "clean"), CASES)
def test_a_fault_is_found_and_its_twin_is_clean(rule, call, faulty, clean):
    assert {finding.rule for finding in findings_of(lambda t: call(t, faulty))} == {rule}
    assert findings_of(lambda t: call(t, clean)) == []


@pytest.mark.parametrize(
    ("call", "on_910b", "on_950"),
    [
        (lambda t: rt.scatter(t.a, t.b, offsets(t, 4), 0, 128), ["unsupported_instruction"], []),
        (
            lambda t: rt.scatter(t.a, t.b, t.u, 0, 2),
            ["unsupported_instruction", "operand_overlap"],
            ["operand_overlap"],
        ),
        (lambda t: rt.reduce_max(t.a, t.b, t.small, 4096), ["scratch_too_small"], []),
        (lambda t: rt.reduce_sum(t.a, t.b, t.small, 4096), [], ["scratch_too_small"]),
        (lambda t: rt.reduce_min(t.i, t.i, t.i, 64), ["unsupported_dtype"], []),
    ],
)
def test_the_chips_differ(call, on_910b, on_950):
    for chip, rules in (("910B2", on_910b), ("950PR_9599", on_950)):
        assert sorted(finding.rule for finding in findings_of(call, chip)) == sorted(rules)


def test_a_gather_does_not_read_the_gaps_between_its_offsets():
    def from_every_other_block(t):
        rt.duplicate(t.unwritten, 1, 8, 64, 1, 2)
        rt.gather(t.a, t.unwritten, offsets(t, 64), 4, 64)

    assert findings_of(from_every_other_block) == []


def test_a_finding_names_the_offset():
    (finding,) = findings_of(lambda t: rt.gather(t.a, t.b, offsets(t, 1), 0, 64))
    assert "the offset 1 at position 1, and needs a multiple of 4. Offsets count bytes." in finding.message


def test_nonsense_in_any_place_is_a_finding_or_harmless():
    calls = [
        lambda t: (rt.whole_reduce_max, t.a, t.b, 64, 2, 1, 1, 0, "ORDER_ONLY_INDEX"),
        lambda t: (rt.reduce_min, t.a, t.b, t.c, 64, 2, 0, True),
        lambda t: (rt.arange, t.a, 0, 1, 64),
        lambda t: (rt.gather, t.a, t.b, t.u, 0, 64, 2, 0),
        lambda t: (lambda *given: rt.gather_mask(*given[:5], given[5:]), t.a, t.b, 1, True, 64, 1, 2, 0, 0),
        lambda t: (lambda *given: rt.trans_data_to_5hd(every(t.a), every(t.b), given), False, False, 2, 0, 0),
        lambda t: (rt.mrg_sort, t.a, (t.b, t.c), [8, 8], 3, 1),
        lambda t: (rt.extract, t.a, t.u, t.b, 1),
    ]

    def spoil(t):
        for call in calls:
            function, *arguments = call(t)
            for place, value in itertools.product(range(len(arguments)), NONSENSE):
                with contextlib.suppress(rt.KernelFault, TypeError, ValueError, AttributeError, OverflowError):
                    function(*arguments[:place], value, *arguments[place + 1 :])

    events = al.simulate(problem_of(spoil), "910B2").events
    assert (events["amount"] >= 0).all()
    assert (events["start_us"] <= events["end_us"]).all()
