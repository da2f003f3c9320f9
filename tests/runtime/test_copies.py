"""Copies: the manual's examples, and each rule on a faulty call and its clean twin."""

import copy

import numpy as np
import pytest
from core_memories import in_gm, on_chip, rules_of

import ascend_lab as al
from ascend_lab import runtime as rt


@pytest.fixture
def core():
    with rt.Core() as core:
        rt.TPipe(core)
        yield core
    assert core.findings == []


def test_blocks_with_gaps(core):
    """The manual's "DataCopy between GM and UB", example 2. A plain tuple is the same call."""
    for params in (rt.DataCopyParams(2, 3, 1, 2), (2, 3, 1, 2)):
        ub = on_chip(core, "float16", np.zeros(128))
        rt.data_copy(ub, in_gm(core, np.arange(112, dtype=np.float16)), params)
        assert ub.array(128).tolist() == [*range(48), *[0] * 32, *range(64, 112)]


def test_a_pad_value_fills_the_rest_of_a_row(core):
    """The manual's "SetPadValue(ISASI)"."""
    ub, x = on_chip(core, "float16"), in_gm(core, np.arange(20, dtype=np.float16))
    rt.set_pad_value(1, dtype="half")
    rt.data_copy_pad(ub, x, rt.DataCopyExtParams(1, 40, 0, 0, 0), rt.DataCopyPadExtParams(False, 0, 12))
    assert ub.array(32).tolist() == [*range(20), *[1] * 12]
    rt.data_copy_pad(ub, x, (1, 40, 0, 0, 0), (True, 0, 12, 5))
    rt.data_copy_pad(ub, x, (1, 40, 0, 0, 0), (False, 12, 0, 0))
    assert ub.array(32).tolist() == [*[5] * 12, *range(20)]


def test_rows_of_59_are_padded_to_64(core):
    """The manual's "DataCopyPad from GM to UB", case 2."""
    x, ub = np.arange(32 * 59, dtype=np.float32).reshape(32, 59), on_chip(core, "float32")
    rt.data_copy_pad(ub, in_gm(core, x), rt.DataCopyExtParams(32, 59 * 4), rt.DataCopyPadExtParams(True, 0, 5))
    assert np.array_equal(ub.array(32 * 64).reshape(32, 64), np.pad(x, ((0, 0), (0, 5))))


def test_blocks_of_47_bytes_go_in_and_out(core):
    """The manual's "DataCopyPad from GM to UB", example 2, and "DataCopyPad from UB to GM", figure 2."""
    x, y, ub = np.arange(1, 96, dtype=np.int8), np.zeros(95, np.int8), on_chip(core, "int8", np.zeros(160))
    rt.data_copy_pad(ub, in_gm(core, x), rt.DataCopyParams(2, 47, 1, 1), rt.DataCopyPadParams())
    assert ub.array(160).tolist() == [*range(1, 48), *[1] * 17, *[0] * 32, *range(49, 96), *[49] * 17]
    rt.data_copy_pad(in_gm(core, y), ub, rt.DataCopyParams(2, 47, 1, 1))
    assert y.tolist() == [*range(1, 48), 0, *range(49, 96)]


def test_the_950_repeats_a_block_with_a_negative_gap():
    """The manual's "DataCopyPad from GM to UB", example 3."""
    with rt.Core(instruction_set="950") as core:
        rt.TPipe(core)
        ub = on_chip(core, "int8")
        rt.data_copy_pad(ub, in_gm(core, np.arange(48, dtype=np.int8)), rt.DataCopyExtParams(2, 48, -48, 1))
        assert ub.array(48).tolist() == ub[96].array(48).tolist() == list(range(48))
    assert core.findings == []


def test_the_narrow_padding_value_is_bits(core):
    ub, x = on_chip(core, "float16"), in_gm(core, np.float16([7]))
    rt.data_copy_pad(ub, x, rt.DataCopyParams(1, 2), rt.DataCopyPadParams(True, 1, 0, 0x3C00))
    assert ub.array(3).tolist() == [1, 7, 1]


def test_two_matrices_land_in_each_others_gaps():
    """The manual's "DataCopy from GM to L1 with ND2NZ", figure 3."""
    x, expected = np.arange(2 * 384, dtype=np.float16), np.full(80 * 16, -1.0)
    for matrix, row, column in np.ndindex(2, 8, 32):
        place = 320 * matrix + 16 * (2 * row + 37 * (column // 16)) + column % 16
        expected[place] = x[384 * matrix + 32 * row + column] * (column < 23)
    with rt.Core(kind="cube") as core:
        rt.TPipe(core)
        l1 = on_chip(core, "float16", np.full(80 * 16, -1), rt.A1)
        rt.data_copy(l1, in_gm(core, x), rt.Nd2NzParams(2, 8, 23, 384, 32, 37, 2, 320))
        assert np.array_equal(l1.array(80 * 16), expected)
    assert core.findings == []


def test_a_struct_takes_ascendcs_order_only_with_all_its_values():
    params = rt.Nd2NzParams(1, 16, 23, 0, 32, 48, 1, 0)
    assert params == rt.Nd2NzParams(16, 23, 32, 48) == copy.deepcopy(params)
    assert rt.MmadParams(1, 2, 3, 0, False, False) == rt.MmadParams(1, 2, 3, False)
    assert rt.LoadData2DParams(1, 2, 3, 0, 4, True, 0) == rt.LoadData2DParams(1, 2, 3, 4, True)
    with pytest.raises(rt.KernelFault, match="up to 4 values, or 8 in AscendC's order, not 6"):
        rt.Nd2NzParams(1, 16, 23, 0, 32, 48)


def load(params, *pad, dtype="float16", position=rt.VECCALC, call=rt.data_copy):
    return lambda core: call(on_chip(core, dtype, position=position, length=2**17), in_gm(core, dtype), params, *pad)


def load_padded(params, *pad, **given):
    return load(params, *pad, call=rt.data_copy_pad, **given)


def store_padded(params):
    return lambda core: rt.data_copy_pad(in_gm(core, "float16"), on_chip(core, "float16"), params)


def within_ub(dst_offset, params):
    return lambda core: rt.data_copy((ub := on_chip(core, "int8"))[dst_offset], ub, params)


def to_l1(dtype="float16", **fields):
    return load(rt.Nd2NzParams(2, 32, 32, 16)._replace(**fields), dtype=dtype, position=rt.A1)


def between(source, target, size=32, dtypes=("float32", "float32")):
    def call(core):
        dst, src = (
            in_gm(core, dtype) if position == rt.GM else on_chip(core, dtype, position=position, length=1024)
            for position, dtype in zip((target, source), dtypes, strict=True)
        )
        rt.data_copy(dst, src, size)

    return call


def atomic(turn_on, dtype, copied, turn_off=rt.disable_dma_atomic):
    def call(core):
        turn_on(dtype)
        rt.data_copy(in_gm(core, copied), on_chip(core, copied), 32)
        turn_off()

    return call


def at_odd_byte(call, size):
    return lambda core: call(on_chip(core, "float16"), in_gm(core, "int8")[1].reinterpret_cast("float16"), size)


Ext, Pad, Blocks = rt.DataCopyExtParams, rt.DataCopyPadExtParams, rt.DataCopyParams
VECTOR_TWINS = {
    "source gap": ("field_limit", load(Blocks(2, 1, 65536)), load(Blocks(2, 1, 65535))),
    "unused gap": ("field_limit", load(Blocks(2, 1, -1)), load(Blocks(1, 1, -1))),
    "no blocks": ("field_limit", load(Blocks(4096, 0)), load(Blocks(0, 1))),
    "count": ("misaligned", load(24), load(0)),
    "address in GM": ("misaligned", at_odd_byte(rt.data_copy, 16), at_odd_byte(rt.data_copy_pad, Ext(1, 32))),
    "padded blocks": ("field_limit", load_padded(Ext(4096, 2)), load_padded(Ext(4095, 2))),
    "half an element": ("field_limit", load_padded(Ext(1, 3)), load_padded(Ext(1, 4))),
    "narrow length": ("field_limit", load_padded(Blocks(1, 65536)), load_padded(Ext(1, 65536))),
    "narrow gap": ("field_limit", store_padded(Blocks(2, 2, 0, 65536)), store_padded(Ext(2, 2, 0, 65536))),
    "wide gap": ("field_limit", store_padded(Ext(2, 2, 0, 2**32)), store_padded(Ext(2, 2, 0, 2**32 - 1))),
    "negative gap": ("field_limit", load_padded(Ext(2, 2, -2)), load_padded(Ext(2, 2, 0))),
    "padding": ("field_limit", load_padded(Ext(1, 2), Pad(True, 0, 17)), load_padded(Ext(1, 2), Pad(True, 16, 16))),
    "structs": ("misuse", load_padded(Blocks(1, 2), Pad()), load_padded(Blocks(1, 2), rt.DataCopyPadParams())),
    "8-byte padding": ("field_limit", *(load_padded(Ext(1, 8), Pad(True, 0, 1, v), dtype="int64") for v in (1, 0))),
    "shift": ("operand_overlap", within_ub(32, 64), within_ub(0, 64)),
    "interleave": ("operand_overlap", within_ub(64, Blocks(4, 1, 1, 1)), within_ub(32, Blocks(4, 1, 1, 1))),
    "spread": ("operand_overlap", within_ub(0, Blocks(3, 1, 0, 1)), within_ub(0, Blocks(3, 1, 1, 1))),
    "atomic dtype": ("unsupported_dtype", *(atomic(rt.set_atomic_add, "float", d) for d in ("half", "float"))),
    "unsigned atomic": ("unsupported_dtype", *(atomic(rt.set_atomic_max, d, d) for d in ("uint32", "int32"))),
    "implied atomic": ("unsupported_dtype", *(atomic(rt.set_atomic_add, None, d) for d in ("int64", "int8"))),
    "atomic left on": (
        "mode_left_on",
        atomic(rt.set_atomic_min, "half", "half", lambda: None),
        lambda core: atomic(rt.set_atomic_min, "half", "half", core.pipe.reset)(core),
    ),
    "fill": ("unsupported_dtype", *(lambda core, d=d: rt.fill(in_gm(core, d), 8, 0) for d in ("int8", "int16"))),
}
CUBE_TWINS = {
    "pitch": ("field_limit", to_l1(src_d_value=65536), to_l1(src_d_value=65535)),
    "rows": ("field_limit", *(to_l1(n_value=2, d_value=1, dst_nz_c0_stride=n) for n in (16385, 16384))),
    "matrix pitch": (
        "field_limit",
        *(to_l1(nd_num=n, src_nd_matrix_stride=2**16, dst_nz_matrix_stride=512) for n in (2, 1)),
    ),
    "matrices": ("field_limit", to_l1(nd_num=2**40), to_l1(nd_num=0)),
    "strips collide": ("operand_overlap", to_l1(dst_nz_c0_stride=1), to_l1(dst_nz_c0_stride=1, dst_nz_n_stride=2)),
    "matrices collide": ("operand_overlap", *(to_l1(nd_num=2, dst_nz_matrix_stride=n) for n in (16, 32))),
    "8-byte matrix": ("unsupported_dtype", to_l1("int64"), to_l1("int32")),
    "bias count": ("misaligned", between(rt.C1, rt.C2, 24), between(rt.C1, rt.C2, 32)),
    "bias dtype": ("unsupported_dtype", *(between(rt.C1, rt.C2, Blocks(1, 1), ("float", d)) for d in ("bf16", "half"))),
}


@pytest.mark.parametrize("name", VECTOR_TWINS | CUBE_TWINS)
def test_a_faulty_copy_is_found_and_its_twin_is_clean(name):
    (rule, faulty, twin), kind = (VECTOR_TWINS | CUBE_TWINS)[name], "cube" if name in CUBE_TWINS else "vector"
    assert (rules_of(faulty, kind), rules_of(twin, kind)) == ([rule], [])


@pytest.mark.parametrize(
    ("rule", "call", "refused_by"),
    [
        ("unsupported_instruction", load_padded(Ext(1, 2), position=rt.A1), "910B"),
        ("unsupported_instruction", between(rt.A1, rt.VECCALC), "910B"),
        ("unsupported_instruction", between(rt.A1, rt.GM), "950"),
        ("field_limit", to_l1(src_d_value=65536), "910B"),
    ],
)
def test_the_chips_differ(rule, call, refused_by):
    for chip in ("910B", "950"):
        assert rules_of(call, "cube", chip) == [rule] * (chip == refused_by)


@pytest.mark.parametrize(
    ("turn_on", "expected"), [(rt.set_atomic_max, 2), (rt.set_atomic_min, 0), (rt.set_atomic_add, 3)]
)
def test_blocks_combine_their_values_without_a_race(turn_on, expected):
    """The manual's "SetAtomicMax(ISASI)", and the same for the other two."""

    @al.kernel(space={"block_dim": [2]}, outputs=lambda x, y: {"y": y})
    def combine(core, x, y):
        pipe = rt.TPipe(core)
        rt.data_copy(row := on_chip(core, "float32"), x[256 * core.block_idx], 256)
        pipe.fence("MTE2_MTE3")
        turn_on("half")
        rt.set_atomic_type("float")
        rt.data_copy(y, row, 256)
        rt.disable_dma_atomic()

    inputs = {"x": np.float32([1, 2]).repeat(256), "y": np.zeros(256, np.float32)}
    trace = al.simulate(combine.problem(**inputs), "910B2", inputs=inputs)
    assert (trace.findings, set(trace.outputs.y.values)) == ([], {expected})


def simulated(body, size=20_000, blocks=1):
    @al.kernel(space={"block_dim": [blocks]}, outputs=lambda x: {"y": al.TensorSpec(size, "float32")})
    def filling(core, x, y):
        body(core, rt.TPipe(core), x, y)

    inputs = {"x": np.ones(8, np.float32)}
    return al.simulate(filling.problem(**inputs), "910B2", inputs=inputs)


@pytest.mark.parametrize(("fill", "stores"), [(rt.fill, 5), (rt.init_global_memory, 5), (rt.init_output, 33)])
def test_each_block_fills_its_part_with_its_number(fill, stores):
    """The manual's "high-level/Fill". The counts of stores follow from the headers' 65,280 and 8,160 bytes."""
    trace = simulated(lambda core, pipe, x, y: fill(y[65536 * core.block_idx], 65536, core.block_idx), 8 * 65536, 8)
    assert trace.findings == []
    assert np.array_equal(trace.outputs.y, np.arange(8).repeat(65536))
    assert trace.summary.mte3_copies.sum() == 8 * stores


@pytest.mark.parametrize(("value", "event", "rules"), [(1, None, ["pipe_race"]), (1, "MTE3_V", []), (0, None, [])])
def test_a_second_fill_with_another_value_needs_an_event(value, event, rules):
    def body(core, pipe, x, y):
        rt.init_output(y, 10_001)
        if event:
            pipe.fence(event)
        rt.init_output(y[10_001], 9_999, value)

    assert [finding.rule for finding in simulated(body).findings] == rules


@pytest.mark.parametrize("is_fenced", [False, True])
def test_a_later_buffer_lies_over_the_fills_bytes(is_fenced):
    def body(core, pipe, x, y):
        rt.init_global_memory(y, y.size, 0)
        if is_fenced:
            pipe.fence("MTE3_MTE2")
        rt.data_copy(on_chip(core, "float32"), x, 8)

    assert [finding.rule for finding in simulated(body).findings] == ["pipe_race"] * (not is_fenced)


def test_data_copy_points_to_data_copy_pad_for_its_struct():
    with rt.Core(values=False) as core:
        rt.TPipe(core)
        with pytest.raises(rt.KernelFault, match="Call data_copy_pad"):
            rt.data_copy(on_chip(core, "float32"), in_gm(core, "float32"), rt.DataCopyExtParams(1, 8))
