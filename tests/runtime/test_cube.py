"""The cube's instructions: whole products against NumPy, the manual's examples, and each rule with its clean twin."""

import numpy as np
import pytest
from core_memories import in_gm, on_chip, rules_of

import ascend_lab as al
from ascend_lab import runtime as rt


def up(value, step=16):
    return -(-value // step) * step


def matmul_trace(m, n, k, dtype="float16", chip="910B2", **changes):
    """`a @ b.T + bias` as usually written. `changes` replace single sizes, to make a variant or a fault."""
    c0, rng = 32 // np.dtype(dtype).itemsize, np.random.default_rng(0)
    wide = "int32" if dtype == "int8" else "float32"
    inputs = {"a": rng.integers(-4, 5, (m, k)).astype(dtype), "b": rng.integers(-4, 5, (n, k)).astype(dtype)}
    inputs["bias"] = rng.integers(-4, 5, n).astype(wide)
    flag = changes.get("unit_flag", 0)

    def operand(core, source, rows, positions, copied_rows):
        l1, l0 = (on_chip(core, dtype, position=position) for position in positions)
        is_vector = positions[1] == rt.A2 and changes.get("as_vector")
        if copied_rows:
            rt.data_copy(l1, source, rt.Nd2NzParams(1, copied_rows, k, 0, k, 1 if is_vector else up(rows), 1, 0))
        core.pipe.fence("MTE2_MTE1")
        row_fractals, k_fractals = up(rows) // 16, up(k, c0) // c0
        if is_vector:
            rt.load_data(l0, l1, rt.LoadData2DParams(0, up(k_fractals) // 16, 1, 0, 0, False, 0))
        elif positions[1] == rt.B2 or core.instruction_set == "950":
            rt.load_data(l0, l1, rt.LoadData2DParams(0, row_fractals * k_fractals))
        else:
            for row in range(row_fractals):
                rt.load_data(l0[row * 16 * c0 * k_fractals], l1, rt.LoadData2DParams(row, k_fractals, row_fractals))
        return l0

    @al.kernel(outputs=lambda a, b, bias: {"c": al.TensorSpec((m, n), wide)}, core_kind="cube")
    def matmul(core, a, b, bias, c):
        pipe = rt.TPipe(core)
        left = operand(core, a, m, (rt.A1, rt.A2), changes.get("a_rows", m))
        right = operand(core, b, n, (rt.B1, rt.B2), changes.get("b_rows", n))
        in_l1, table = on_chip(core, wide, position=rt.C1), on_chip(core, wide, position=rt.C2, length=1024)
        rt.data_copy(in_l1, bias, rt.Nd2NzParams(1, changes.get("bias_count", n), n, 1))
        pipe.fence("MTE2_MTE1")
        rt.data_copy(table, in_l1, rt.DataCopyParams(1, up(n) // (8 if core.instruction_set == "950" else 16)))
        pipe.fence("MTE1_M")
        result = on_chip(core, wide, position=rt.CO1)
        params = rt.MmadParams(changes.get("mmad_m", m), changes.get("mmad_n", n), k, flag, True, False)
        rt.mmad(result, left, right, params._replace(disable_gemv=changes.get("disable_gemv", False)))
        if not flag:
            pipe.fence("M_FIX")
        rt.fixpipe(c, result, rt.FixpipeParamsV220(n, m, up(m), n, unit_flag=changes.get("fixpipe_flag", flag)))

    problem = matmul.problem(**{name: al.TensorSpec(each.shape, each.dtype) for name, each in inputs.items()})
    trace = al.simulate(problem, chip, inputs=inputs)
    assert trace.findings == al.simulate(problem, chip).findings
    return trace, inputs["a"].astype(float) @ inputs["b"].astype(float).T + inputs["bias"]


@pytest.mark.parametrize(
    ("sizes", "changes"),
    [
        ((30, 40, 70), {}),  # the sizes of the manual's "Mmad"
        ((30, 40, 70), {"chip": "950PR_9599"}),
        ((30, 40, 70), {"mmad_m": 32, "mmad_n": 48, "unit_flag": 3}),
        ((17, 3, 33, "int8"), {}),
        ((5, 21, 12, "float32"), {}),
        ((1, 32, 256), {"as_vector": True}),  # those of its "GEMV"
        ((1, 20, 40), {"as_vector": True}),
        ((1, 20, 40), {"mmad_m": 2}),
        ((1, 20, 40), {"mmad_m": 16}),
        ((1, 20, 40), {"disable_gemv": True, "chip": "950PR_9599"}),
        ((1, 16, 16), {}),
    ],
)
def test_a_matmul_of_any_size_is_clean_and_right(sizes, changes):
    trace, expected = matmul_trace(*sizes, **changes)
    assert trace.findings == []
    assert np.array_equal(trace.outputs.c, expected)


@pytest.mark.parametrize(
    ("sizes", "changes", "rule", "words"),
    [
        ((1, 20, 40), {}, "unwritten_read", "With m = 1"),
        ((30, 40, 70), {"a_rows": 29}, "unwritten_read", "row 29, column 0"),
        ((30, 40, 70), {"b_rows": 39}, "unwritten_read", "row 0, column 39"),
        ((30, 40, 70), {"bias_count": 32}, "unwritten_read", "bytes 128 to 160 of c1_buffer"),
        ((16, 16, 16), {"a_rows": 0}, "unwritten_read", "a1_buffer"),
        ((16, 16, 16), {"unit_flag": 3, "fixpipe_flag": 0}, "misuse", "Give Fixpipe unit_flag=3"),
    ],
)
def test_a_faulty_matmul_is_found(sizes, changes, rule, words):
    (finding,) = matmul_trace(*sizes, **changes)[0].findings
    assert finding.rule == rule
    assert words in finding.message


@pytest.fixture
def core():
    with rt.Core(kind="cube") as core:
        rt.TPipe(core)
        yield core
    assert core.findings == []


@pytest.mark.parametrize(
    ("k", "is_cleared", "rules"), [(20, False, []), (32, False, ["unwritten_read"]), (32, True, [])]
)
def test_padding_along_k_counts_only_if_mmad_takes_it(k, is_cleared, rules):
    def product(core):
        l1, b, a, result = (on_chip(core, "half", position=each) for each in (rt.B1, rt.B2, rt.A2, rt.CO1))
        if is_cleared:
            rt.fill(l1, 32 * 16)
        rt.data_copy(l1, in_gm(core, "half"), rt.Nd2NzParams(20, 16, 16, 32))
        rt.load_data(b, l1, rt.LoadData2DParams(0, 2, if_transpose=True))
        rt.mmad(result := result.reinterpret_cast("float"), a, b, (16, 16, k))
        rt.fixpipe(in_gm(core, "half"), result, rt.FixpipeParams(16, 16, 16, 16))

    assert rules_of(product, "cube") == rules


def numbered_fractals(count):
    return np.arange(count, dtype=np.float32).repeat(128)


def test_fractals_are_picked_and_spread(core):
    """The manual's "LoadData_2D": its examples of a start index, and of stepping backwards."""
    l1 = on_chip(core, "float", numbered_fractals(8), rt.A1)
    l0 = on_chip(core, "float", np.full(1280, -1), rt.A2)
    rt.load_data(l0, l1, rt.LoadData2DParams(1, 4, 2, 0, 2, False, 0))
    assert l0.array(1280)[::128].tolist() == [1, -1, -1, 3, -1, -1, 5, -1, -1, 7]
    rt.load_data(l1, in_gm(core, numbered_fractals(8)), rt.LoadData2DParams(6, 4, 2, 0, 0, False, 1))
    assert l1.array(512)[::128].tolist() == [6, 4, 2, 0]


def test_a_box_on_the_950():
    """The manual's "LoadData_2D_V2", figure 1."""
    with rt.Core(kind="cube", instruction_set="950") as core:
        rt.TPipe(core)
        l0 = on_chip(core, "float", np.full(1024, -1), rt.A2)
        rt.load_data(
            l0, on_chip(core, "float", numbered_fractals(25), rt.A1), rt.LoadData2DParamsV2(2, 2, 2, 3, 5, 3, False, 0)
        )
        assert l0.array(1024)[::128].tolist() == [12, 13, -1, 17, 18, -1, 22, 23]
    assert core.findings == []


def test_a_fill_leaves_its_gaps(core):
    """The manual's "Fill", figure 1."""
    l1 = on_chip(core, "half", np.ones(40 * 16), rt.A1)
    rt.fill(l1, rt.InitConstValueParams(5, 3, 5, 0))
    assert l1.array(40 * 16)[::16].tolist() == [0, 0, 0, 1, 1, 1, 1, 1] * 5


@pytest.mark.parametrize(("dtype", "side"), [("int8", 32), ("float16", 16), ("float32", 16)])
@pytest.mark.parametrize(("gap", "fractal_gap"), [(1, 0), (0, 2)])
def test_squares_are_transposed(core, dtype, side, gap, fractal_gap):
    """The manual's "LoadDataWithTranspose": its two layouts of three squares."""
    squares, c0 = np.random.default_rng(0).integers(-99, 99, (3, side, side)), 32 // np.dtype(dtype).itemsize

    def fractals(square):
        return [square[row : row + 16, k : k + c0] for row in range(0, side, 16) for k in range(0, side, c0)]

    l0 = on_chip(core, dtype, position=rt.B2)
    l1 = on_chip(core, dtype, [fractals(square) for square in squares], rt.B1)
    rt.load_data_with_transpose(l0, l1, rt.LoadData2dTransposeParams(0, 3, 1, gap, fractal_gap))
    for index, square in enumerate(squares):
        for part, expected in enumerate(fractals(square.T)):
            place = index * (1 + gap) + part * (1 + fractal_gap)
            assert np.array_equal(l0[place * 16 * c0].array(16 * c0), expected.ravel())


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_image_loads_transpose_both_operands_of_a_product(core, dtype):
    """The manual's "LoadData_3D": with a 1 × 1 filter it moves an NZ matrix, and to L0B it always transposes."""
    rng, operands = np.random.default_rng(0), []
    a, b = rng.integers(-4, 5, (24, 32)).astype(dtype), rng.integers(-4, 5, (24, 48)).astype(dtype)
    for matrix, positions in ((a, (rt.A1, rt.A2)), (b, (rt.B1, rt.B2))):
        (k, width), (l1, l0) = matrix.shape, (on_chip(core, dtype, position=each) for each in positions)
        rt.data_copy(l1, in_gm(core, matrix), rt.Nd2NzParams(k, width, width, 32))
        fields = ([0] * 4, 1, 32, width, width, k, 0, 0, 1, 1, 1, 1, 1, 1, matrix is a, False, 0)
        rt.load_data(l0, l1, rt.LoadData3DParamsV2(*fields))
        operands.append(l0)
    result, c = on_chip(core, "float32", position=rt.CO1), np.zeros((32, 48), np.float32)
    rt.mmad(result, *operands, rt.MmadParams(32, 48, 24, k_direction_align=True))
    rt.fixpipe(in_gm(core, c), result, rt.FixpipeParamsV220(48, 32, 32, 48, relu_en=True))
    assert np.array_equal(c, np.maximum(a.T @ b, 0))


def test_an_image_is_padded_with_its_pad_value(core):
    l0 = on_chip(core, "half", position=rt.A2)
    params = rt.LoadData3DParamsV2((1, 0, 0, 0), 4, 3, 16, 16, pad_value=-1)
    rt.load_data(l0, on_chip(core, "half", np.arange(12).repeat(16), rt.A1), params)
    assert l0.array(256)[::16].tolist() == [-1, 0, 1, 2, -1, 3, 4, 5, -1, 6, 7, 8, -1, 9, 10, 11]


def test_two_results_go_out_as_rows(core):
    """The manual's "NZ2ND". Its 256 rows between the matrices are 16 KiB."""
    l0c, out = np.arange(6144, dtype=np.float32), np.zeros(8192, np.float32)
    params = rt.FixpipeParamsV220(32, 48, 64, 64, nd_num=2, src_nd_stride=16, dst_nd_stride=4096)
    rt.fixpipe(in_gm(core, out), on_chip(core, "float", l0c, rt.CO1, 24576), params)
    expected = np.zeros_like(out)
    for matrix, row, column in np.ndindex(2, 48, 32):
        expected[4096 * matrix + 64 * row + column] = l0c[4096 * matrix + 16 * (row + column // 16 * 64) + column % 16]
    assert np.array_equal(out, expected)


@pytest.mark.parametrize(
    ("dtype", "widths", "fields"),
    [
        ("float16", (16, 16, 16), {"quant_pre": "F322F16"}),
        ("float32", (16, 16, 16), {}),
        ("float32", (8,) * 6, {"is_channel_split": True}),
        ("uint8", (32, 16), {"quant_pre": rt.QuantMode_t.QF322B8_PRE, "deq_scalar": 0x3F800000}),
    ],
)
def test_a_result_goes_out_as_strips(core, dtype, widths, fields):
    """The manual's "NZ2NZ", "F32-Channel-Split" and "Int8-Channel-Merge"."""
    matrix, out = np.random.default_rng(0).integers(0, 200, (64, 48)), np.zeros((6, 48 * 32), np.uint8).view(dtype)
    result = on_chip(core, "float", matrix.reshape(64, 3, 16).swapaxes(0, 1), rt.CO1)
    rt.fixpipe(in_gm(core, out), result, rt.FixpipeParamsV220(48, 24, 64, 48, **fields), config=rt.CFG_NZ)
    for strip, columns in zip(out, np.split(matrix[:24], np.cumsum(widths)[:-1], axis=1), strict=False):
        assert strip.tolist() == [*columns.ravel(), *[0] * (len(strip) - columns.size)]


def bits(scale):
    return int(np.float32(scale).view(np.uint32))


@pytest.mark.parametrize(
    ("mode", "dtype", "deq_scalar", "expected"),
    [
        ("DEQF16", "float16", bits(0.5 + 2**-12), [-500, -1.5, 2.5, 500]),  # the scale's last 13 bits are dropped
        ("DEQF16", "float16", bits(1) | 1 << 36 | 1 << 32, [-250, -1, 1, 250]),
        ("REQ8", "int8", bits(0.5) | 1 << 46 | 511 << 37, [-128, -3, 1, 127]),
        ("REQ8", "uint8", bits(0.5) | 10 << 37, [0, 8, 12, 255]),
        ("VDEQF16", "float16", 0, [-1000, -6, 15, 4000]),
    ],
)
def test_a_result_is_scaled(core, mode, dtype, deq_scalar, expected):
    """The fields of `deq_scalar` are those of the manual's page on quantisation in Fixpipe."""
    out, result = np.zeros(4, dtype), on_chip(core, "int32", [-1000, -3, 5, 1000], rt.CO1)
    scales = on_chip(core, "uint64", [bits(scale) for scale in (1, 2, 3, 4)], rt.C1)
    params = rt.FixpipeParamsV220(4, 1, 16, 4, False, mode, deq_scalar)
    rt.fixpipe(in_gm(core, out), result, params, cbuf_workspace=scales)
    assert out.tolist() == expected


@pytest.mark.parametrize(("chip", "expected"), [("910B", 1 + 2**-11), ("950", 1)])
def test_hf32_keeps_fewer_bits_on_the_950(chip, expected):
    with rt.Core(kind="cube", instruction_set=chip) as core:
        rt.TPipe(core)
        a, b = on_chip(core, "float", [1 + 2**-11], rt.A2), on_chip(core, "float", [1], rt.B2)
        rt.set_hf32_mode(rt.HF32Mode.ENABLE)
        rt.mmad(result := on_chip(core, "float", position=rt.CO1), a, b, (1, 1, 1))
        assert result.array(1)[0] == expected
    assert [finding.rule for finding in core.findings] == ["mode_left_on"]


def load(params, dtype="half", source=rt.A1, target=rt.A2, call=rt.load_data):
    def loading(core):
        src = in_gm(core, dtype) if source == rt.GM else on_chip(core, dtype, position=source, length=2**18)
        call(on_chip(core, dtype, position=target, length=2**18 if target == rt.A1 else 2**16), src, params)

    return loading


def image(dtype="half", target=rt.A2, **fields):
    return load(rt.LoadData3DParamsV2((0, 0, 0, 0), 8, 8, 32, 16)._replace(**fields), dtype, target=target)


def squares(*fields, dtype="float", target=rt.B2):
    return load(fields, dtype, target=target, call=rt.load_data_with_transpose)


def product(*sizes, dtypes=("float", "half"), offset=0, **fields):
    def multiplying(core):
        a, b = (on_chip(core, dtypes[1], position=each, length=2**16) for each in (rt.A2, rt.B2))
        rt.mmad(on_chip(core, dtypes[0], position=rt.CO1)[offset], a, b, rt.MmadParams(*sizes, **fields))

    return multiplying


def write(dtypes=("float", "float"), config=rt.CFG_ROW_MAJOR, offset=0, **fields):
    params = rt.FixpipeParamsV220(32, 20, 32, 64)._replace(**fields)
    return lambda core: rt.fixpipe(
        in_gm(core, dtypes[0])[offset], on_chip(core, dtypes[1], position=rt.CO1), params, config=config
    )


def constant(size, dtype="half", position=rt.A2):
    return lambda core: rt.init_const_value(on_chip(core, dtype, position=position), size)


Fractals, NZ = rt.LoadData2DParams, rt.CFG_NZ
TWINS = {
    "repeats": ("field_limit", *(load(Fractals(0, n), source=rt.GM, target=rt.A1) for n in (256, 255))),
    "stride": ("field_limit", *(load(Fractals(0, 2, n), source=rt.GM) for n in (65536, 65535))),
    "start": ("field_limit", *(load(Fractals(n), source=rt.GM) for n in (65536, 65535))),
    "transposed dtype": ("unsupported_dtype", *(load(Fractals(if_transpose=True), d) for d in ("float", "bf16"))),
    "transpose from GM": ("unsupported_mode", *(load(Fractals(if_transpose=True), source=s) for s in (rt.GM, rt.A1))),
    "pad": ("field_limit", image(pad_list=(0, 0, 0, 256)), image(pad_list=(0, 0, 0, 255))),
    "image stride": ("field_limit", image(stride_w=64), image(stride_w=63)),
    "first pixel": ("field_limit", image(m_start_pt=32768), image(m_start_pt=32767)),
    "filter": ("field_limit", image(filter_w=256), image(filter_w=0, filter_size_w=True)),
    "k": ("field_limit", image(k_extension=24, channel_size=48), image(k_extension=24, channel_size=32)),
    "channels": ("field_limit", image(channel_size=16), image(channel_size=32)),
    "pixels": ("field_limit", image(m_extension=20), image(m_extension=60)),
    "image dtype": ("unsupported_dtype", image("int8", rt.B2), image("int8")),
    "squares collide": ("operand_overlap", squares(0, 2, 1, 0, 0), squares(0, 2, 1, 0, 1)),
    "product dtype": ("unsupported_dtype", *(product(16, 16, 16, dtypes=("int32", d)) for d in ("uint8", "int8"))),
    "result dtype": ("unsupported_dtype", *(product(16, 16, 16, dtypes=(d, "half")) for d in ("half", "float"))),
    "product k": ("field_limit", *(product(16, 16, k, dtypes=("int32", "int8")) for k in (4096, 4095))),
    "result address": ("misaligned", product(16, 16, 16, offset=128), product(16, 16, 16, offset=256)),
    "one row": ("unsupported_mode", product(1, 16, 16, disable_gemv=True), product(0, 16, 16)),
    "no conversion": ("unsupported_mode", write(("half", "float")), write(("half", "float"), quant_pre="F322F16")),
    "output dtype": ("unsupported_dtype", write(("float", "int32")), write(("int32", "int32"))),
    "unpadded rows": ("field_limit", write(src_stride=20), write(src_stride=20, n_size=16)),
    "row pitch": ("field_limit", write(dst_stride=2**32), write(dst_stride=2**32 - 1)),
    "matrices": ("field_limit", write(nd_num=2**40), write(nd_num=2, dst_nd_stride=32)),
    "rows collide": ("operand_overlap", write(dst_stride=31), write(dst_stride=32)),
    "strips collide": ("operand_overlap", write(config=NZ, dst_stride=39), write(config=NZ, dst_stride=40)),
    "part of a strip": ("field_limit", write(config=NZ, n_size=24), write(config=NZ, n_size=24, is_channel_split=True)),
    "strip address": ("misaligned", write(config=NZ, offset=4), write(offset=4)),
    "split rows": ("unsupported_mode", write(is_channel_split=True), write(config=NZ, is_channel_split=True)),
    "part of a fractal": ("misaligned", constant(16), constant(16, position=rt.A1)),
    "constant dtype": ("unsupported_dtype", constant(512, "int8"), constant(512, "int16")),
    "constant gap": ("field_limit", constant((1, 1, 32768, 0)), constant((1, 1, 32767, 0))),
}


@pytest.mark.parametrize("name", TWINS)
def test_a_faulty_call_is_found_and_its_twin_is_clean(name):
    rule, faulty, twin = TWINS[name]
    assert (rules_of(faulty, "cube"), rules_of(twin, "cube")) == ([rule], [])


@pytest.mark.parametrize(
    ("call", "refused_by"),
    [
        (load(rt.LoadData2DParamsV2(0, 0, 1, 1, 1, dst_stride=1)), "910B"),
        (load(Fractals(), source=rt.GM), "950"),
        (squares(0, 1, target=rt.A2), "950"),
        (constant(256), "950"),
    ],
)
def test_the_chips_differ(call, refused_by):
    for chip in ("910B", "950"):
        assert rules_of(call, "cube", chip) == ["unsupported_instruction"] * (chip == refused_by)
