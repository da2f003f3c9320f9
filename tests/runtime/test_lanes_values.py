"""What the instructions that work across lanes compute. A docstring names the manual's page of a worked example."""

import numpy as np
import pytest
from lone_core import in_ub, vector_core

import ascend_lab as al
from ascend_lab import runtime as rt

ALL_BITS = [2**64 - 1] * 2


@pytest.fixture
def core(request):
    with vector_core(getattr(request, "param", "910B")) as core:
        yield core
    assert core.findings == []


on_the_950 = pytest.mark.parametrize("core", ["950"], indirect=True)


def random(count, dtype="float32"):
    return np.random.default_rng(0).standard_normal(count).astype(dtype)


def bits_of(values):
    return np.array(values, "float16").view("uint16").tolist()


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ("ORDER_VALUE_INDEX", [11, 3.09944e-06, 12, 5.96046e-06, 13, 1.13249e-06]),
        ("ORDER_INDEX_VALUE", [3.09944e-06, 11, 5.96046e-06, 12, 1.13249e-06, 13]),
        ("ORDER_ONLY_VALUE", [11, 12, 13, 0, 0, 0]),
        ("ORDER_ONLY_INDEX", [3.09944e-06, 0, 5.96046e-06, 0, 1.13249e-06, 0]),
    ],
)
def test_the_maximum_of_each_repeat_in_each_order(core, order, expected):
    """ReduceRepeat"""
    rows = np.repeat([[1], [2], [3]], 128, 1)
    rows[[0, 1, 2], [52, 100, 19]] = 11, 12, 13
    src, old, new = (in_ub(core, values, "half") for values in (rows, [0] * 6, [0] * 6))
    rt.whole_reduce_max(old, src, 128, 3, 1, 1, 8, order)
    rt.reduce_repeat(new, src, ALL_BITS, 3, 1, 1, 8, order, reduce_type=rt.ReduceType.MAX)
    assert bits_of(old.array(6)) == bits_of(new.array(6)) == bits_of(expected)
    assert rt.get_reduce_max_min_count("half") == (13, 256 + 19)


def test_the_lane_of_a_minimum_is_the_first_in_the_mask(core):
    dst = in_ub(core)
    rt.whole_reduce_min(dst, in_ub(core, [np.inf] * 64 + [0, 0, 5, 5]), [0b1100, 0], 2, 1, 1, 8)
    assert dst.array(4)[::2].tolist() == [np.inf, 5]
    assert dst.array(4).view("uint32")[1::2].tolist() == [2, 2]


def test_sums_of_repeats_follow_the_mask_and_the_strides(core):
    values = np.arange(1024.0)
    src, whole, repeat = in_ub(core, values), in_ub(core, [-1] * 8), in_ub(core, [-1] * 8)
    rt.whole_reduce_sum(whole[1], src, 12, 3, 2, 2, 5)
    rt.repeat_reduce_sum(repeat[1], src, 3, 12, 0, 2, 2, 5)
    a, b, c = (values[start : start + 8].sum() + values[start + 16 : start + 20].sum() for start in (0, 40, 80))
    assert whole.array(7).tolist() == repeat.array(7).tolist() == [-1, a, -1, b, -1, c, -1]


def test_in_counter_mode_a_reduction_has_as_many_repeats_as_the_count_needs(core):
    dst = in_ub(core, [-1] * 4)
    rt.set_mask_count()
    rt.set_vector_mask(150)
    rt.whole_reduce_sum(dst, in_ub(core, [1] * 200), rt.MASK_PLACEHOLDER, 1, 1, 1, 8, is_set_mask=False)
    rt.set_mask_norm()
    assert dst.array(4).tolist() == [64, 64, 22, -1]


def test_blocks_and_pairs(core):
    """ReduceDataBlock, ReducePairElem"""
    dst = in_ub(core, dtype="half")
    rt.reduce_data_block(dst, in_ub(core, np.repeat([1, 2, 3] * 3, 16), "half"), 128, 1, 1, 1, 8, reduce_type="SUM")
    assert dst.array(3).tolist() == [16, 32, 48]
    tens = np.full(128, 10)
    tens[[11, 29, 121]] = 2, -3, 4
    rt.block_reduce_min(dst, in_ub(core, tens, "half"), 1, ALL_BITS, 1, 1, 8)
    assert dst.array(8).tolist() == [2, -3, 10, 10, 10, 10, 10, 4]
    pairs = in_ub(core, [1, 1, 1, -1, 2, 2, -1, 2, 3, 3, 3, -1, 4, 4, -2, 4] * 8, "half")
    rt.pair_reduce_sum(dst, pairs, 1, 128, 1, 1, 8)
    assert dst.array(64).tolist() == [2, 0, 4, 1, 6, 2, 8, 2] * 8


@pytest.mark.parametrize(("core", "rest", "pair"), [("910B", 7, 7), ("950", -np.inf, 0)], indirect=["core"])
def test_only_the_950_writes_for_lanes_outside_the_mask(core, rest, pair):
    src, blocks, pairs = in_ub(core, range(128)), in_ub(core, [7] * 24), in_ub(core, [7] * 32)
    rt.block_reduce_max(blocks, src, 2, 12, 2, 1, 8)
    rt.pair_reduce_sum(pairs, src, 1, 3, 1, 1, 8)
    assert blocks.array(24).tolist() == [7, 11, *[rest] * 6, *[7] * 8, 71, 75, *[rest] * 6]
    assert pairs.array(3).tolist() == [1, 2, pair]


def test_a_sum_rounds_at_every_level_of_its_tree(core):
    dst = in_ub(core, dtype="half")
    for values, expected in (([2048, 1, 1, 0], 2048), ([2048, 0, 1, 1], 2050), ([60000, 60000, -30000, 100], np.inf)):
        rt.block_reduce_sum(dst, in_ub(core, values, "half"), 1, 4, 1, 1, 8)
        assert dst.get_value(0) == expected


@pytest.mark.parametrize(("core", "by_count"), [("910B", 2048), ("950", 2050)], indirect=["core"])
def test_only_the_910bs_sum_with_a_count_adds_its_repeats_in_turn(core, by_count):
    rows = np.zeros((4, 128))
    rows[:, 0] = 2048, 0, 1, 1
    src, dst, work = (in_ub(core, values, "half") for values in (rows, (), ()))
    rt.reduce_sum(dst, src, work, 512)
    rt.reduce_sum(dst[1], src, work, 128, 4, 8)
    assert dst.array(2).tolist() == [by_count, 2050]


def test_the_sum_of_ones(core):
    """ReduceSum, GetReduceRepeatSumSpr"""
    src, dst, work = in_ub(core, [1] * 8320, "half", 16640), in_ub(core, dtype="half"), in_ub(core, dtype="half")
    rt.reduce_sum(dst, src, work, 128, 65, 8)
    rt.reduce_sum(dst[1], src, work, 288)
    assert dst.array(2).tolist() == [8320, 288]
    assert rt.get_acc_val() == rt.get_reduce_repeat_sum_spr("half") == 288


@pytest.mark.parametrize("count", [1, 64, 100, 1000])
@pytest.mark.parametrize(("reduction", "choose"), [(rt.reduce_max, np.argmax), (rt.reduce_min, np.argmin)])
def test_an_extreme_and_its_first_index_in_place(core, reduction, choose, count):
    values = random(count).round()
    tensor = in_ub(core, values)
    reduction(tensor, tensor, tensor, count, True)
    assert tensor.get_value(0) == values[choose(values)]
    assert tensor.reinterpret_cast("uint32").get_value(1) == choose(values)


def test_an_index_counts_the_gaps_between_repeats(core):
    """ReduceMax, with a stride"""
    values = np.zeros(512)
    values[[50, 114]] = 5, 0.9985
    dst = in_ub(core, dtype="half")
    rt.reduce_max(dst, in_ub(core, values, "half"), in_ub(core, dtype="half"), 20, 4, 7, True)
    assert bits_of(dst.array(2)) == bits_of([0.9985, 6.8e-06])


@on_the_950
def test_the_950_widens_a_sum_of_integers(core):
    dst = in_ub(core, dtype="int32")
    rt.whole_reduce_sum(dst, in_ub(core, [30000] * 128, "int16"), 128, 1, 1, 1, 8)
    assert dst.get_value(0) == 128 * 30000


def test_brcb(core):
    """Brcb"""
    src, dst = in_ub(core, range(1, 17), "half"), in_ub(core, [0] * 512, "half")
    rt.brcb(dst, src, 2, (1, 8))
    assert dst.array(256).tolist() == np.repeat(range(1, 17), 16).tolist()
    rt.brcb(dst, src, 2, rt.BrcbRepeatParams(2, 1))
    assert dst.array(64)[::16].tolist() == [1, 9, 2, 10]


def test_rows_of_numbers(core):
    """CreateVecIndex, Arange"""
    dst = in_ub(core, [-1] * 300, "int16")
    rt.create_vec_index(dst, 0, 130)
    assert dst.array(131).tolist() == [*range(130), -1]
    rt.create_vec_index(dst, 5, 16, 2, 1, 1)
    assert dst.array(32).tolist() == [*range(5, 21), *range(133, 149)]
    floats = in_ub(core, [-1] * 300)
    rt.arange(floats, 3, 0.5, 201)
    assert floats.array(209).tolist() == [*(3 + 0.5 * np.arange(208)), -1]


@pytest.mark.parametrize(("core", "instruction"), [("910B", rt.gather), ("950", rt.scatter)], indirect=["core"])
@pytest.mark.parametrize("form", [(128,), (128, 1, 8), (ALL_BITS, 1, 8)])
def test_offsets_reverse_a_tensor(core, instruction, form):
    """Gather, Scatter"""
    dst = in_ub(core, dtype="half")
    instruction(dst, in_ub(core, range(128), "half"), in_ub(core, range(254, -1, -2), "uint32"), 0, *form)
    assert dst.array(128).tolist() == list(range(127, -1, -1))


def test_gather_with_a_base_a_mask_and_a_stride(core):
    index, dst = np.random.default_rng(0).integers(0, 900, 128), in_ub(core, [-1] * 16)
    rt.gather(dst, in_ub(core, range(1000)), in_ub(core, 4 * index, "uint32"), 12, 3, 2, 1)
    assert dst.array(12).tolist() == [*index[:3] + 3, *[-1] * 5, *index[64:67] + 3, -1]


def test_gatherb(core):
    """Gatherb"""
    dst = in_ub(core, dtype="uint16")
    rt.gatherb(dst, in_ub(core, range(128), "uint16"), in_ub(core, range(224, -1, -32), "uint32"), 1, (1, 8))
    assert dst.array(128).tolist() == np.arange(128).reshape(8, 16)[::-1].ravel().tolist()


@pytest.mark.parametrize(("pattern", "first", "step"), [(1, 1, 2), (2, 2, 2), (3, 1, 4), (6, 4, 4), (7, 1, 1)])
def test_gather_mask_with_a_fixed_pattern_in_place(core, pattern, first, step):
    """GatherMask"""
    tensor = in_ub(core, range(1, 257))
    kept = rt.gather_mask(tensor, tensor, pattern, False, 0, (1, 4, 8, 0))
    assert tensor.array(kept).tolist() == list(range(first, 257, step))


def test_gather_mask_with_bits_and_long_repeats(core):
    """GatherMask"""
    dst, src = in_ub(core), in_ub(core, range(256))
    kept = rt.gather_mask(dst, src, in_ub(core, [0x99999999] * 3, "uint32"), True, 70, (1, 2, 4, 0))
    assert dst.array(kept).tolist() == [start + i for start in (0, 32) for i in range(70) if i % 4 in (0, 3)]
    bits = in_ub(core, [2, *[0] * 7, 0, 1], "uint32")
    assert rt.gather_mask(dst, src, bits, False, 0, rt.GatherMaskParams(1, 2, 8, 1)) == 2
    assert dst.array(2).tolist() == [1, 96]
    assert rt.gather_mask(dst, src, in_ub(core, [0, 0], "uint32"), False, 0, (1, 1, 8, 0)) == 0


def test_transpose_in_place(core):
    """Transpose"""
    tensor = in_ub(core, range(256), "half")
    rt.transpose(tensor, tensor)
    assert tensor.array(18).tolist() == [*range(0, 256, 16), 1, 17]


def test_channels_move_to_the_last_axis_and_back(core):
    values = random(2 * 3 * 4 * 6).reshape(2, 3, 4, 6)
    last, back, work = in_ub(core), in_ub(core), in_ub(core, dtype="uint8")
    rt.transpose(last, in_ub(core, values), work, (2, 3, 4, 6, "TRANSPOSE_NCHW2NHWC"))
    rt.transpose(back, last, work, rt.TransposeParamsExt(2, 3, 4, 6, rt.TransposeType.TRANSPOSE_NHWC2NCHW))
    assert last.array(values.size).tolist() == values.transpose(0, 2, 3, 1).ravel().tolist()
    assert back.array(values.size).tolist() == values.ravel().tolist()


def every(tensor, step):
    return [tensor[row * step] for row in range(16)]


@pytest.mark.parametrize(
    ("dtype", "values", "start"),
    [
        ("int8", np.arange(512) % 128, [*[0] * 16, *[16, 48, 80, 112] * 4, *[0] * 16, 17, 49]),
        ("half", np.arange(256), [*range(0, 256, 16), 1, 17]),
        ("int32", np.arange(128), [*range(0, 128, 8), 1, 9]),
    ],
)
def test_sixteen_blocks(core, dtype, values, start):
    """TransDataTo5HD"""
    dst, src, width = in_ub(core, 0 * values, dtype), in_ub(core, values, dtype), len(values) // 16
    rt.trans_data_to_5hd(every(dst, width), every(src, width), rt.TransDataTo5HDParams(True, True, 1, 0, 0))
    assert dst.array(len(start)).tolist() == start


def test_repeats_transpose_a_long_matrix_and_a_single_one_starts_a_stride_late(core):
    matrix = np.arange(16 * 64).reshape(16, 64)
    dst, src = in_ub(core, dtype="int16"), in_ub(core, matrix, "int16")
    rt.trans_data_to_5hd(every(dst, 16), every(src, 64), (False, False, 4, 16, 1))
    assert dst.array(matrix.size).tolist() == matrix.T.ravel().tolist()
    rt.trans_data_to_5hd(every(dst, 16), every(src, 64), (False, False, 1, 0, 1))
    assert dst.array(16).tolist() == matrix[:, 16].tolist()


def test_lists_of_addresses_and_tensors_of_addresses(core):
    src, by_list, by_tensor = (in_ub(core, values, "half") for values in (range(256), (), ()))
    sources, first, second = ([row.get_phy_addr() for row in every(each, 16)] for each in (src, by_list, by_tensor))
    rt.trans_data_to_5hd(first, sources, rt.TransDataTo5HDParams(), dtype="half")
    rt.trans_data_to_5hd(in_ub(core, second, "uint64"), in_ub(core, sources, "uint64"), (), dtype="half")
    assert by_list.array(18).tolist() == by_tensor.array(18).tolist() == [*range(0, 256, 16), 1, 17]


def unpacked(core, records, repeats):
    scores, indices = in_ub(core, dtype=records.dtype), in_ub(core, dtype="uint32")
    rt.extract(scores, indices, records, repeats)
    return scores.array(32 * repeats).tolist(), indices.array(32 * repeats).tolist()


def test_a_full_sort_and_a_merge_of_four_lists(core):
    """high-level/Sort, high-level/MrgSort"""
    values = np.arange(128).reshape(4, 32)[:, ::-1]
    scores, indices = in_ub(core, values, "half"), in_ub(core, values, "uint32")
    full, groups, tmp = (in_ub(core, dtype="half") for _ in range(3))
    rt.sort(full, rt.concat(scores, tmp, 8), indices, tmp, 4, is_full_sort=True)
    rt.sort(groups, scores, indices, tmp, 4, is_full_sort=False)
    rt.mrg_sort(tmp, [groups[rt.get_sort_offset(32 * each, "half")] for each in range(4)], [32] * 4, 0b1111, 1)
    assert unpacked(core, full, 4) == unpacked(core, tmp, 4) == (list(range(127, -1, -1)),) * 2


def test_equal_scores_keep_their_order_through_repeated_merges(core):
    values, groups, merged = random(256).round(), in_ub(core), in_ub(core)
    rt.sort32(groups, in_ub(core, values), in_ub(core, range(256), "uint32"), 8)
    assert unpacked(core, groups, 1)[1] == sorted(range(32), key=lambda i: -values[i])
    lists = rt.MrgSortSrcList(groups, groups[64], groups[128], groups[192])
    rt.mrg_sort(merged, lists, rt.MrgSort4Info([32] * 4, False, 15, 2))
    assert unpacked(core, merged, 8)[1] == sorted(range(256), key=lambda i: (i // 128, -values[i]))


def test_a_merge_stops_at_the_end_of_a_list(core):
    first, second, dst = in_ub(core, [9, 0, 5, 0]), in_ub(core, [7, 0, 6, 0, 1, 0]), in_ub(core, [-1] * 10)
    taken = rt.mrg_sort(dst, (first, second), [2, 3], 0b11, is_exhausted_suspension=True)
    assert taken == rt.get_mrg_sort_result() == (2, 2, 0, 0)
    assert dst.array(10)[::2].tolist() == [9, 7, 6, 5, -1]


def test_a_merge_does_not_sort_its_lists(core):
    dst = in_ub(core)
    rt.mrg_sort(dst, (in_ub(core, [1, 0, 9, 0]), in_ub(core, [5, 0])), [2, 1], 0b11)
    assert dst.array(6)[::2].tolist() == [5, 1, 9]


def test_scalar_cast(core):
    """Cast (float to half or int32_t)"""
    assert rt.scalar_cast(3.14159, "half", "CAST_ODD") == pytest.approx(3.142578)
    modes = ("CAST_ROUND", "CAST_CEIL", "CAST_FLOOR", "CAST_RINT")
    assert [rt.scalar_cast(value, "int32", mode) for value in (1.5, 2.5) for mode in modes] == [2, 2, 1, 2, 3, 3, 2, 2]


def test_a_kernel_that_gathers_and_reads_a_sum_verifies():
    @al.kernel(outputs=lambda x: {"y": x}, reference=lambda x: {"y": x[::-1] / np.square(x).sum()})
    def reverse(core, x, y):
        pipe, buffers = rt.TPipe(core), [rt.TBuf(name=name) for name in ("row", "result", "offsets")]
        for buffer in buffers:
            pipe.init_buffer(buffer, 4 * x.size)
        row, result, offsets = buffers[0].get("float"), buffers[1].get("float"), buffers[2].get("int32")
        rt.data_copy(row, x, x.size)
        pipe.fence("MTE2_V")
        rt.create_vec_index(offsets, 1 - x.size, x.size)
        rt.muls(offsets, offsets, -4, x.size)
        rt.gather(result, row, offsets.reinterpret_cast("uint32"), 0, x.size)
        rt.mul(row, row, row, x.size)
        rt.reduce_sum(row, row, row, x.size)
        rt.muls(result, result, 1 / rt.get_acc_val(), x.size)
        pipe.fence("V_MTE3")
        rt.data_copy(y, result, x.size)

    problem = reverse.problem(x=al.TensorSpec(200, "float32"))
    assert al.check(problem, "910B2") == []
    assert al.verify(problem, "910B2").passed
