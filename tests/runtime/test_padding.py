"""Lanes that nothing wrote are a fault only if they reach a result."""

import pytest

import ascend_lab as al
from ascend_lab import runtime as rt

DATA, LANES = 40, 64


def problem_of(compute, written_out=DATA, **options):
    """Loads 40 elements into a buffer of 64."""

    @al.kernel(outputs=lambda x: {"y": al.TensorSpec(written_out, "float32")}, **options)
    def padded(core, x, y):
        pipe, holders = rt.TPipe(core), [rt.TBuf(name=name) for name in ("row", "result", "spare")]
        for holder in holders:
            pipe.init_buffer(holder, 4 * LANES)
        row, result, spare = (holder.get("float32") for holder in holders)
        rt.data_copy(row, x, DATA)
        pipe.fence("MTE2_V")
        compute(result, row, spare)
        pipe.fence("V_MTE3")
        rt.data_copy(y, result, written_out)

    return padded.problem(x=al.TensorSpec(DATA, "float32"))


def whole_repeat(result, row, spare):
    rt.muls(result, row, 2, LANES)


def largest_of_all_lanes(result, row, spare):
    rt.reduce_max(spare, row, spare[32], LANES)
    rt.duplicate(result, spare.get_value(0), DATA)


def steered_by_padding(result, row, spare):
    rt.duplicate(result, row.get_value(LANES - 1) == row.get_value(LANES - 1), DATA)


def largest_from_the_register(result, row, spare):
    rt.whole_reduce_max(spare, row, LANES, 1, 1, 1, 8)
    rt.duplicate(result, rt.get_reduce_max_min_count("float32")[0], DATA)


def buffer_without_data(result, row, spare):
    rt.abs(spare, spare, LANES)
    rt.muls(result, row, 2, DATA)


def test_padding_that_stays_on_the_chip_is_no_finding():
    problem = problem_of(whole_repeat, reference=lambda x: {"y": 2 * x})
    assert al.check(problem, "910B2") == al.simulate(problem, "910B2").findings == []
    assert al.verify(problem, "910B2").passed


@pytest.mark.parametrize(
    ("compute", "written_out"),
    [
        (whole_repeat, DATA + 8),
        (largest_of_all_lanes, DATA),
        (steered_by_padding, DATA),
        (largest_from_the_register, DATA),
        (buffer_without_data, DATA),
    ],
)
def test_any_other_unwritten_read_is_an_error(compute, written_out):
    findings = al.check(problem_of(compute, written_out), "910B2")
    assert [(finding.severity, finding.rule) for finding in findings] == [("error", "unwritten_read")]


def nan_whatever_the_padding_holds(result, row, spare):
    rt.muls(result, row, float("nan"), LANES)


def zero_for_most_garbage(result, row, spare):
    rt.compare_scalar(spare.reinterpret_cast("uint8"), row, 12345.0, "EQ", LANES)
    rt.duplicate(result, 1, LANES)
    rt.select(result, spare.reinterpret_cast("uint8"), result, 0.0, "VSEL_TENSOR_SCALAR_MODE", LANES)


def blanked(kept):
    def compute(result, row, spare):
        bits = spare.reinterpret_cast("uint64")
        bits.set_value(0, (1 << kept) - 1)
        rt.select(result, bits, row, 0.0, "VSEL_TENSOR_SCALAR_MODE", LANES)

    return compute


def through_float16(result, row, spare):
    rt.cast(spare.reinterpret_cast("float16"), row, "CAST_NONE", LANES)
    rt.cast(result, spare.reinterpret_cast("float16"), "CAST_NONE", LANES)


def strided(result, row, spare):
    rt.adds(result, row, 1, 8, 8, rt.UnaryRepeatParams(1, 1, 1, 1))


def copied(result, row, spare):
    rt.data_copy(result, row, LANES)


def library_call(result, row, spare):
    rt.tanh(result, row, LANES)


def soft_max_of_rows(result, row, spare):
    rt.soft_max(result, row, rt.SoftMaxTiling(), rt.SoftMaxShapeInfo(8, 8, 8, 8))


def sums_of_blocks_spread_again(result, row, spare):
    rt.block_reduce_sum(spare, row, 1, LANES, 1, 1, 8)
    rt.brcb(result, spare, 1)


def broadcast_sums(result, row, spare):
    rt.sum(spare, row, rt.SumParams(8, 8, 8))
    rt.broadcast(result, spare, (8, 8), (8, 1))


def packed(result, row, spare):
    rt.gather_mask(result, row, 7, False, 0, rt.GatherMaskParams(1, 1, 8, 0))


def gathered(result, row, spare):
    offsets = spare.reinterpret_cast("int32")
    rt.arith_progression(offsets, 0, 4, LANES)
    rt.gather(result, row, offsets.reinterpret_cast("uint32"), 0, LANES)


def soft_max_of_a_padded_row(result, row, spare):
    rt.soft_max(result, row, rt.SoftMaxTiling(), rt.SoftMaxShapeInfo(1, LANES, 1, DATA))


def guard_on_row_sums(result, row, spare):
    rt.block_reduce_sum(spare, row, 1, LANES, 1, 1, 8)
    rt.compare_scalar(bits := row.reinterpret_cast("uint8"), spare, 0.0, "GT", LANES)
    rt.select(spare, bits, spare, 1.0, "VSEL_TENSOR_SCALAR_MODE", 8)
    rt.brcb(result, spare, 1)


def through_the_register(result, row, spare):
    rt.duplicate(spare, 0, LANES)
    rt.compare_into_cmp_mask(row, spare, "GT", LANES, rt.BinaryRepeatParams())
    rt.select(result, None, spare, spare, "VSEL_CMPMASK_SPR", LANES)


def running_sums(result, row, spare):
    rt.cum_sum(result, spare, row, rt.CumSumInfo(1, LANES))


@pytest.mark.parametrize(
    "compute",
    [
        soft_max_of_a_padded_row,
        guard_on_row_sums,
        through_the_register,
        running_sums,
        nan_whatever_the_padding_holds,
        zero_for_most_garbage,
        blanked(LANES),
        through_float16,
        strided,
        copied,
        library_call,
        soft_max_of_rows,
        sums_of_blocks_spread_again,
        broadcast_sums,
        packed,
        gathered,
    ],
)
def test_padding_is_followed_lane_by_lane(compute):
    assert al.check(problem_of(compute), "910B2") == []
    assert [finding.rule for finding in al.check(problem_of(compute, DATA + 8), "910B2")] == ["unwritten_read"]


def test_select_blanks_padding_out():
    assert al.check(problem_of(blanked(DATA), LANES), "910B2") == []
    assert [finding.rule for finding in al.check(problem_of(blanked(DATA + 1), LANES), "910B2")] == ["unwritten_read"]


def test_only_the_line_whose_padding_gets_out_is_named():
    def compute(result, row, spare):
        rt.abs(spare, row, LANES)
        rt.muls(result, row, 2, LANES)

    (finding,) = al.check(problem_of(compute, LANES), "910B2")
    assert "rt.muls(" in finding.message


def test_padding_stays_no_finding_on_some_of_the_cores_and_beside_another_error():
    @al.kernel(outputs=lambda x: {"y": x}, space={"block_dim": (4,)})
    def rows(core, x, y, *, block_dim=4):
        pipe = rt.TPipe(core)
        pipe.init_buffer(holder := rt.TBuf(), 4 * LANES)
        row = holder.get("float32")
        rt.data_copy(row, x[core.block_idx * DATA], DATA)
        pipe.fence("MTE2_V")
        rt.abs(row, row, LANES)
        if len(x.shape) == 2:
            pipe.fence("V_MTE3")
        rt.data_copy(y[core.block_idx * DATA], row, DATA)

    assert al.simulate(rows.problem(x=al.TensorSpec((4, DATA), "float32")), "910B2", cores=[1]).findings == []
    racing = al.simulate(rows.problem(x=al.TensorSpec((4 * DATA,), "float32")), "910B2", cores=[1])
    assert [finding.rule for finding in racing.findings] == ["pipe_race"]


def test_padding_may_not_reach_an_input_or_a_transposed_result():
    def problem(columns):
        @al.kernel(outputs=lambda x: {"x": x})
        def transposed(core, x):
            pipe = rt.TPipe(core)
            pipe.init_buffer(holder := rt.TBuf(), 1024)
            rows = holder.get("float16")
            rt.data_copy(rows, x, 16 * 5)
            pipe.fence("MTE2_V")
            rt.transpose(rows[256], rows)
            pipe.fence("V_MTE3")
            rt.data_copy_pad(x, rows[256], rt.DataCopyExtParams(16, 2 * columns))

        return transposed.problem(x=al.TensorSpec(256, "float16"))

    assert al.check(problem(5), "910B2") == []
    assert [finding.rule for finding in al.check(problem(6), "910B2")] == ["unwritten_read"]


def test_padding_does_not_hide_an_unwritten_workspace_on_its_line():
    @al.kernel(outputs=lambda x: {"x": x}, workspace=lambda x: {"stale": x})
    def both(core, x, stale):
        rt.TPipe(core).init_buffer(holder := rt.TBuf(), 8 * LANES)
        row = holder.get("float32")
        for dst, src, count in ((row, x, DATA), (row[LANES], row, LANES), (row, stale, DATA), (x, row, DATA)):
            rt.data_copy(dst, src, count)
            rt.pipe_barrier("ALL")

    (finding,) = al.check(both.problem(x=al.TensorSpec(DATA, "float32")), "910B2")
    assert "of stale, which nothing has written" in finding.message
