"""What the instructions compute, against worked examples."""

import numpy as np
import pytest

import ascend_lab as al
from ascend_lab import runtime as rt
from ascend_lab.runtime.launch_log import Buffer, Space


@pytest.fixture
def core():
    with rt.Core(300) as core:
        rt.TPipe(core)
        yield core


def local(core, values, dtype="float32", position=rt.VECCALC, length=1024):
    core.pipe.init_buffer(holder := rt.TBuf(position), length)
    tensor = holder.get(dtype)
    tensor.array(np.size(values))[:] = np.ravel(values)
    return tensor


def in_gm(core, array):
    buffer = Buffer(core.log, "gm", Space("GM", True, array.reshape(-1).view(np.uint8)), 0, array.nbytes)
    return rt.GlobalTensor(core, buffer, array.dtype, 0, array.nbytes)


@pytest.mark.parametrize(
    ("instruction", "operands", "expected"),
    [
        (rt.max, ([1, 5], [2, 3]), [2, 5]),
        (rt.min, ([1, 5], [2, 3]), [1, 3]),
        (rt.maxs, ([1, 5], 2), [2, 5]),
        (rt.mins, ([1, 5], 2), [1, 2]),
        (rt.axpy, ([1, 5], 2), [12, 30]),
        (rt.mul_add_dst, ([1, 5], [2, 3]), [12, 35]),
        (rt.fused_mul_add, ([1, 5], [2, 3]), [12, 103]),
        (rt.abs, ([-1, 5],), [1, 5]),
        (rt.ln, ([1, np.e**2],), [0, 2]),
        (rt.sqrt, ([4, 9],), [2, 3]),
    ],
)
def test_arithmetic(core, instruction, operands, expected):
    dst = local(core, [10, 20])
    instruction(dst, *(local(core, each) if isinstance(each, list) else each for each in operands), 2)
    assert dst.array(2).tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("mode", "integers", "halves"),
    [
        ("CAST_RINT", [2, -2, 2], [2048, -2048, 2052]),
        ("CAST_FLOOR", [2, -3, 1], [2048, -2050, 2050]),
        ("CAST_CEIL", [3, -2, 2], [2050, -2048, 2052]),
        ("CAST_ROUND", [3, -3, 2], [2050, -2050, 2052]),
        ("CAST_TRUNC", [2, -2, 1], [2048, -2048, 2050]),
    ],
)
def test_rounding_modes(core, mode, integers, halves):
    for dtype, values, expected in (("int32", [2.5, -2.5, 1.7], integers), ("half", [2049, -2049, 2051.5], halves)):
        rt.cast(dst := local(core, [], dtype), local(core, values), rt.RoundMode[mode], 3)
        assert dst.array(3).tolist() == expected


def test_compare_select_reduce_and_broadcast(core):
    x, mask, y, work = (
        local(core, [3, -1, 4, -1, 5, -9, 2, 6, 5]),
        local(core, [], "uint8"),
        local(core, []),
        local(core, []),
    )
    rt.compare_scalar(mask, x, 0, rt.CMPMODE.GT, 64)
    assert mask.array(2).tolist() == [0b11010101, 1]
    rt.select(y, mask, x, 7, rt.SELMODE.VSEL_TENSOR_SCALAR_MODE, 9)
    assert y.array(9).tolist() == [3, 7, 4, 7, 5, 7, 2, 6, 5]
    for reduction, expected in ((rt.reduce_sum, 14), (rt.reduce_max, 6), (rt.reduce_min, -9)):
        reduction(y, x, work, 9)
        assert y.get_value(0) == expected
    rt.brcb(y, x, 1)
    assert y.array(17).tolist() == [3] * 8 + [-1] * 8 + [4]
    rt.broadcast(y, x, (2, 3), (2, 1))
    assert y.array(6).tolist() == [3, 3, 3, -1, -1, -1]


def test_block_copies_skip_their_gaps(core):
    ub = local(core, np.zeros(32))
    rt.data_copy(ub, in_gm(core, np.arange(32, dtype=np.float32)), rt.DataCopyParams(2, 1, src_stride=2, dst_stride=1))
    assert ub.array(24).tolist() == [*range(8), *[0] * 8, *range(24, 32)]


def test_padded_copies_fill_their_blocks_and_write_exact_bytes(core):
    gm, ub = np.arange(1, 17, dtype=np.float32), local(core, [])
    rt.data_copy_pad(ub, in_gm(core, gm), rt.DataCopyExtParams(2, 12, src_stride=4))
    assert ub.array(16).tolist() == [1, 2, 3, 1, 1, 1, 1, 1, 5, 6, 7, 5, 5, 5, 5, 5]
    rt.data_copy_pad(in_gm(core, gm), ub, rt.DataCopyExtParams(2, 8))
    assert gm[:5].tolist() == [1, 2, 5, 6, 5]
    rt.data_copy_pad(ub, in_gm(core, gm), rt.DataCopyExtParams(1, 8), rt.DataCopyPadExtParams(True, 1, 2, 9))
    assert ub.array(8).tolist() == [9, 1, 2, 9, 9, 9, 9, 9]
    rt.data_copy_pad(ub, in_gm(core, gm), rt.DataCopyExtParams(1, 8), rt.DataCopyPadExtParams(False, 1))
    assert np.isnan(ub.array(8)).tolist() == [True, False, False, *[True] * 5]


@pytest.mark.parametrize(
    ("arch", "write", "read"),
    [
        (220, "V_MTE3 MTE2_MTE3 DataCopy MTE3_MTE2 MTE3_V", "V_MTE2 DataCopy MTE2_V MTE2_MTE3"),
        (200, "V_MTE3 MTE2_MTE3 DataCopy MTE3_MTE1 MTE3_V", "V_MTE1 DataCopy MTE1_V MTE1_MTE3"),
    ],
)
def test_a_spill_fences_itself_and_comes_back(arch, write, read):
    core = rt.Core(arch)
    pipe = rt.TPipe(core)
    pipe.init_spm_buffer(*[in_gm(core, np.zeros(64, np.float32))] * (arch == 220), 256)
    pipe.write_spm_buffer(local(core, range(32)), 32, offset=32)
    pipe.read_spm_buffer(back := local(core, []), 32, offset=32)
    assert back.array(32).tolist() == list(range(32))
    assert [step.strip("+ 0") for step in core.listing() if step[0] != "-"] == f"{write} {read}".split()


def test_the_stack_is_all_above_the_cursor():
    pipe = rt.TPipe(rt.Core(220))
    local(pipe.core, [])
    stack = pipe.pop_stack_buffer("uint8")
    assert (stack.address, stack.end, pipe.cursors["UB"]) == (1024, 192 * 1024 - 128, 1024)


def test_a_matmul_on_a_cube_core():
    @al.kernel(
        outputs=lambda a, b: {"c": al.TensorSpec((16, 16), "float32")},
        reference=lambda a, b: {"c": a @ b},
        core_kind="cube",
    )
    def matmul(core, a, b, c):
        pipe, operands = rt.TPipe(core), []
        for source, positions, transpose in ((a, (rt.A1, rt.A2), False), (b, (rt.B1, rt.B2), True)):
            in_l1, in_l0 = (local(core, [], "half", position, 512) for position in positions)
            rt.data_copy(in_l1, source, rt.Nd2NzParams(16, 16, 16, 16))
            pipe.fence("MTE2_MTE1")
            rt.load_data(in_l0, in_l1, rt.LoadData2DParams(if_transpose=transpose))
            operands.append(in_l0)
        pipe.fence("MTE1_M")
        rt.mmad(result := local(core, [], "float32", rt.CO1), *operands, rt.MmadParams(16, 16, 16))
        pipe.fence("M_FIX")
        rt.fixpipe(c, result, rt.FixpipeParams(16, 16, 16, 16))

    problem = matmul.problem(a=al.TensorSpec((16, 16), "half"), b=al.TensorSpec((16, 16), "half"))
    assert al.verify(problem, "910B2").passed
    result = al.analyze(problem, "910B2")
    assert (result.mmad_fractals.sum(), result.memory_used_bytes.sel(memory="L1")) == (1, 1024)


def test_block_numbers_scalar_writes_and_atomics_that_are_switched_off():
    @al.kernel(space={"block_dim": [3]}, outputs=lambda x: {"y": x})
    def number(core, x, y):
        rt.TPipe(core).init_buffer(queue := rt.TQue(rt.VECOUT), 1, 32)
        tile = queue.alloc_tensor("float32")
        for index in range(8):
            tile.set_value(index, 10 * rt.get_block_num() + rt.get_block_idx())
        rt.set_atomic_add()
        rt.set_atomic_none()
        rt.pipe_barrier("ALL")
        rt.data_copy(y[8 * core.block_idx :], tile, 8)
        queue.free_tensor(tile)

    y = al.run(number.problem(x=al.TensorSpec((24,), "float32")), "910B2").y
    assert y.values.tolist() == [30] * 8 + [31] * 8 + [32] * 8


def test_a_padded_copy_takes_the_pad_value_unless_it_brings_its_own(core):
    x, row = in_gm(core, np.float32([1, 2])), local(core, [])
    rt.set_pad_value(7)
    for pad, expected in ((rt.DataCopyPadExtParams(False, 1, 1), 7), (rt.DataCopyPadExtParams(True, 1, 1, 9), 9)):
        rt.data_copy_pad(row, x, rt.DataCopyExtParams(1, 8), pad)
        assert row.array(4).tolist() == [expected, 1, 2, expected]
