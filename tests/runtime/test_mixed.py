"""Kernels that mix cube and vector cores: their flags, their numbering, and what the verbs say of them."""

import re
from pathlib import Path

import numpy as np
import pytest
from gestures import send, words_in

import ascend_lab as al
from ascend_lab import runtime as rt

CHIP = al.Chip.load("910B2")
TILE = 256  # elements: one fractal of results
TWINS = []


def twin(rule, *words, severity="error", **options):
    def register(body):
        TWINS.append(pytest.param((severity, rule), words, options, body, id=body.__name__))

    return register


def buffer(dtype, position):
    rt.get_tpipe_ptr().init_buffer(holder := rt.TBuf(position), 4 * TILE)
    return holder.get(dtype)


def produce(work, tile):
    a, b, product = buffer("half", rt.A2), buffer("half", rt.B2), buffer("float", rt.CO1)
    for operand in (a, b):
        rt.init_const_value(operand, TILE, 1)
    rt.get_tpipe_ptr().fence("MTE1_M")
    rt.mmad(product, a, b, rt.MmadParams(16, 16, 16))
    rt.get_tpipe_ptr().fence("M_FIX")
    rt.fixpipe(work[tile * TILE], product, rt.FixpipeParams(16, 16, 16, 16))


def store(work, tile):
    rt.duplicate(ub := buffer("float", rt.VECCALC), 1, TILE)
    rt.get_tpipe_ptr().fence("V_MTE3")
    rt.data_copy(work[tile * TILE], ub, TILE)


def load(core, work, tile):
    rt.data_copy(buffer("float", rt.A1 if core.kind == "cube" else rt.VECCALC), work[tile * TILE], TILE)


def problem_of(body, faulty, blocks=2, **options):
    @al.kernel(core_kind="mix", space={"block_dim": [blocks]}, outputs=lambda work: {"work": work}, **options)
    def under_test(core, work):
        rt.TPipe(core)
        body(core, work, core.block_idx // core.task_ratio, faulty)

    return under_test.problem(work=al.TensorSpec((64 * TILE,), "float32"))


@twin("core_race", "of vector block 0", "Fixpipe on FIX of cube block 0", "set on FIX", blocks=30)
def a_flag_on_the_wrong_pipe(core, work, block, faulty):
    if core.kind == "cube":
        produce(work, block)
        rt.cross_core_set_flag(3, mode_id=2, pipe="M" if faulty else "FIX")
    else:
        rt.cross_core_wait_flag(3)
        load(core, work, block)


@twin("core_race", "of vector block 1", "of cube block 0", task_ratio=1, blocks=25)
def mode_2_orders_only_its_own_block(core, work, block, faulty):
    if core.kind == "cube":
        produce(work, block)
        rt.cross_core_set_flag(0, mode_id=2, pipe="FIX")
    else:
        rt.cross_core_wait_flag(0)
        load(core, work, 0 if faulty else block)


@twin("core_race", "of cube block 0", blocks=25)
def blocks_that_take_turns_on_a_core_are_not_ordered(core, work, block, faulty):
    if core.kind == "cube":
        produce(work, block)
        rt.cross_core_set_flag(0, mode_id=2, pipe="FIX")
    else:
        rt.cross_core_wait_flag(0)
        load(core, work, block % 24 if faulty else block)


@twin("core_race")
def order_passes_through_a_chain_of_flags(core, work, block, faulty):
    if core.kind == "cube":
        produce(work, block)
        if not faulty:
            rt.cross_core_set_flag(1, mode_id=0, pipe="FIX")
            rt.cross_core_wait_flag(1)
        rt.cross_core_set_flag(0, mode_id=2, pipe="FIX")
    else:
        rt.cross_core_wait_flag(0)
        load(core, work, 1 - block)


@twin("core_race")
def mode_1_joins_the_vector_cores_of_a_block(core, work, block, faulty):
    if core.kind == "vector":
        store(work, core.block_idx)
        rt.cross_core_set_flag(0, mode_id=1, pipe="MTE3")
        rt.cross_core_wait_flag(0)
        load(core, work, 0 if faulty else 2 * block)


@twin("core_race", "of cube block")
def sync_all_joins_both_kinds_only_if_asked(core, work, block, faulty):
    if core.kind == "vector":
        store(work, core.block_idx)
    rt.sync_all(is_aiv_only=faulty)
    if core.kind == "cube":
        load(core, work, 3)


@twin("deadlock", "Cube block 0", "wait number 3", "vector block 1 sets the flag 2 times, and then it ends")
def a_vector_core_without_work_skips_its_set(core, work, block, faulty):
    for turn in range(3):
        if core.kind == "cube":
            rt.cross_core_wait_flag(5)
        elif not (faulty and turn == 2 and core.sub_block_idx):
            rt.cross_core_set_flag(5, mode_id=2, pipe="MTE3")


@twin("deadlock", "never sets the flag, and then it waits on flag 0")
def each_waits_for_the_other(core, work, block, faulty):
    own = int(core.kind == "vector")
    steps = [lambda: rt.cross_core_set_flag(own, mode_id=2, pipe="MTE2"), lambda: rt.cross_core_wait_flag(1 - own)]
    for step in steps[:: -1 if faulty or own else 1]:
        step()


@twin("deadlock", "cube block 0 never reaches")
def only_the_vector_cores_call_the_sync_all_of_both(core, work, block, faulty):
    if core.kind == "vector":
        rt.sync_all(is_aiv_only=not faulty)


@twin("deadlock", "all 25 blocks", "24 cube cores", blocks=25)
def mode_0_with_more_blocks_than_cores(core, work, block, faulty):
    if core.kind == "vector":
        rt.cross_core_set_flag(0, mode_id=0 if faulty else 1, pipe="V")
        rt.cross_core_wait_flag(0)


@twin("wrong_core", "A cube core has no UB", 'under `if core.kind == "vector":`')
def a_load_to_ub_without_its_guard(core, work, block, faulty):
    if faulty or core.kind == "vector":
        rt.data_copy(buffer("float", rt.VECCALC), work, TILE)


@twin("misuse", "in mode 1 while its set in mode 0")
def one_flag_in_two_modes(core, work, block, faulty):
    if core.kind == "vector":
        for mode in (0, 1):
            rt.cross_core_set_flag(1, mode_id=mode, pipe="MTE3")
            for _ in range(2 * mode if faulty else 1):
                rt.cross_core_wait_flag(1)


@twin("core_race", "back from the reader. The reader sets it on MTE2")
def a_slot_is_filled_again_before_it_is_read(core, work, block, faulty):
    for turn in range(2):
        if core.kind == "cube":
            if turn:
                rt.pipe_barrier("FIX") if faulty else rt.cross_core_wait_flag(1)
            produce(work, block)
            rt.cross_core_set_flag(0, mode_id=2, pipe="FIX")
        else:
            rt.cross_core_wait_flag(0)
            load(core, work, block)
            if not (turn or faulty):
                rt.cross_core_set_flag(1, mode_id=2, pipe="MTE2")


@twin("flag_overflow", "16 times", "holds 15")
def sets_run_too_far_ahead(core, work, block, faulty):
    for _ in range(15 + faulty):
        rt.cross_core_set_flag(0, mode_id=2, pipe="FIX") if core.kind == "cube" else rt.cross_core_wait_flag(0)


@twin("unpaired_flag", "1 time more than vector block 1", severity="warning")
def a_set_that_one_core_never_uses(core, work, block, faulty):
    if core.kind == "cube":
        rt.cross_core_set_flag(0, mode_id=2, pipe="FIX")
    elif not (faulty and core.sub_block_idx):
        rt.cross_core_wait_flag(0)


@twin("field_limit", "flag_id=16", "0 to 15")
def flag_id(core, work, block, faulty):
    rt.cross_core_set_flag(16 * faulty, mode_id=2, pipe="FIX") if core.kind == "cube" else rt.cross_core_wait_flag(0)


@twin("wrong_core", "cube core has no V pipe")
def shared_code_may_have_events_and_barriers_of_the_other_kind(core, work, block, faulty):
    for event in ("MTE2_V", "M_FIX"):
        rt.get_tpipe_ptr().fence(event)
    rt.pipe_barrier("V")
    rt.cross_core_set_flag(0, mode_id=0, pipe="V" if faulty else "MTE2")
    rt.cross_core_wait_flag(0)


@pytest.mark.parametrize(("expected", "words", "options", "body"), TWINS)
def test_the_fault_is_found_and_the_twin_is_clean(expected, words, options, body):
    found = al.check(problem_of(body, True, **options), CHIP)
    assert {(each.severity, each.rule) for each in found} == {expected}
    assert [word for word in words if word not in found[0].message] == [], found[0]
    assert al.check(problem_of(body, False, **options), CHIP) == []


@pytest.mark.parametrize(
    ("ratio", "vectors"), [(2, [(0, 0, 2), (1, 1, 2), (2, 0, 2), (3, 1, 2)]), (1, [(0, 0, 1), (1, 0, 1)])]
)
def test_blocks_are_numbered_as_in_the_manual(ratio, vectors):
    """GetBlockIdx.md, GetBlockNum.md and GetTaskRatio.md."""
    seen = {"cube": [], "vector": []}

    def body(core, work, block, faulty):
        assert rt.get_block_num() == 2
        seen[core.kind].append((rt.get_block_idx(), rt.get_sub_block_idx(), rt.get_task_ratio()))

    result = al.analyze(problem_of(body, False, task_ratio=ratio), CHIP)
    assert seen == {"cube": [(0, 0, 1), (1, 0, 1)], "vector": vectors}
    assert (result.sizes["core"], (result.kind_of_core == "cube").sum()) == (24 * (1 + ratio), 24)


def test_a_wait_ends_after_the_last_of_its_sets_and_a_set_holds_nothing_back():
    def body(core, work, block, faulty):
        if core.kind == "cube":
            rt.cross_core_wait_flag(0)
            return load(core, work, 0)
        for tile in range(1 + 5 * core.sub_block_idx):
            store(work, 8 * core.sub_block_idx + tile)
        rt.cross_core_set_flag(0, mode_id=2, pipe="MTE3")
        return load(core, work, 60)

    events = al.simulate(problem_of(body, False, 1), CHIP).events
    last_store_us = events.query("pipe == 'MTE3'").end_us.max()
    loads_us = events.query("pipe == 'MTE2'").set_index("core").start_us
    assert loads_us[2] < last_store_us < loads_us[0] < last_store_us + 1


@pytest.fixture(scope="module")
def matmul():
    """The example in the docs, on 3 tiles for each of 8 blocks."""
    page = (Path(__file__).parents[2] / "docs/synchronisation.md").read_text("utf-8")
    source = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[-1].partition("\nproblem = ")[0]
    exec(source, names := {"al": al, "np": np, "rt": rt})
    return names["matmul_relu"].problem(a=al.TensorSpec((1536, 256), "half"), b=al.TensorSpec((128, 256), "half"))


def test_the_counts_of_a_mixed_kernel_are_by_kind_of_core(matmul):
    result = al.analyze(matmul, CHIP, tiling := al.plan(matmul, CHIP, block_dim=8))
    assert result.mmad_calls.values.tolist() == [3, 0, 0] * 8 + [0] * 48
    assert result.vector_elems.values.tolist() == [0, 3 * 32 * 128, 3 * 32 * 128] * 8 + [0] * 48
    assert (result.active_cores, result.imbalance.round(6), result.rated_work) == (24, 3, 1536 * 256 * 128)
    assert result.peak_work_per_us == 24 * 4096 * CHIP.clock_mhz
    assert result.memory_used_bytes.sel(memory=["L0C", "UB"]).values.tolist() == [65536, 65536]
    trace = al.simulate(matmul, CHIP, tiling, cores=[4])
    assert (set(trace.events.core), set(trace.events.block)) == ({3, 4, 5}, {1})
    two_blocks = al.simulate(matmul, CHIP, tiling, cores=[1, 4])  # one alone cannot show that all read the same b
    assert two_blocks.summary.time_us == pytest.approx(result.time_us.item())
    assert al.verify(matmul, CHIP, tiling, cores=[3]).passed


def test_a_limit_on_cores_counts_both_kinds(matmul):
    assert al.tune(matmul, CHIP, max_cores=30, rows=64, slots=2).tiling.block_dim == 8


def test_the_explorer_shows_the_cores_of_a_block_together(matmul):
    explorer = al.explore(matmul, CHIP)
    send(explorer, "tab", "Timeline")
    assert "The group of cores 0 to 2 issues" in words_in(explorer, "view")
