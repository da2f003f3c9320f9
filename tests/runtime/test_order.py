"""Order within a core and between cores, and the data cache: each rule on a faulty kernel and on its clean twin."""

import linecache
import re

import numpy as np
import pytest

import ascend_lab as al
from ascend_lab import runtime as rt

N = 64
CHIP = al.Chip.load("910B2")
TWINS = []
clean = rt.data_cache_clean_and_invalid


def twin(rule, *words, **options):
    def register(body):
        TWINS.append(pytest.param(rule, words, options, body, id=body.__name__))

    return register


def buffer(dtype="int32", position=rt.VECCALC, length=4 * N):
    holder = rt.TBuf(position, name="tile")
    rt.get_tpipe_ptr().init_buffer(holder, length)
    return holder.get(dtype)


def fence(event):
    rt.get_tpipe_ptr().fence(event)


def filled(value=1):
    rt.duplicate(tile := buffer(), value, N)
    fence("V_MTE3")
    return tile


def problem_of(body, faulty, blocks=1, x=None, **options):
    """`x` is changed in place, and `work` starts as garbage."""

    @al.kernel(space={"block_dim": [blocks]}, outputs=lambda x: {"x": x}, workspace=lambda x: {"work": x}, **options)
    def under_test(core, x, work, *, block_dim):
        rt.TPipe(core)
        body(core, x, work, faulty)

    return under_test.problem(x=al.TensorSpec((4 * N,), "int32") if x is None else x)


def rules(body, chip=CHIP, **options):
    return [(each.severity, each.rule) for each in al.check(problem_of(body, True, **options), chip)]


@twin("pipe_race", "bytes 32 to 256 of tile", 'pipe_barrier("MTE2")')
def two_loads(core, x, work, faulty):
    rt.data_copy(tile := buffer(), x, N)
    rt.pipe_barrier("MTE3" if faulty else "MTE2")
    rt.data_copy(tile[8], x, N - 8)


@twin("pipe_race", 'pipe_barrier("MTE3")')
def two_stores_and_a_chain_of_events(core, x, work, faulty):
    rt.data_copy(x, tile := filled(), N)
    fence("MTE3_V")  # a set alone does not hold back its own pipe
    if not faulty:
        fence("V_MTE3")
    rt.data_copy(x, tile, N)


@twin("pipe_race", "adds to", 'pipe_barrier("MTE3")')
def atomic_adds_need_a_barrier_only_after_a_plain_store(core, x, work, faulty):
    rt.data_copy(work, tile := filled(), N)
    if not faulty:
        rt.pipe_barrier("MTE3")
    rt.set_atomic_add()
    for _ in range(2):
        rt.data_copy(work, tile, N)
    rt.set_atomic_none()


@twin("pipe_race", 'pipe_barrier("MTE3")')
def a_queue_orders_only_the_uses_of_one_buffer(core, x, work, faulty):
    rt.get_tpipe_ptr().init_buffer(outbox := rt.TQue(rt.VECOUT), 2 if faulty else 1, 4 * N)
    for _ in range(3):
        rt.duplicate(tile := outbox.alloc_tensor("int32"), 1, N)
        outbox.enque(tile)
        rt.data_copy(x, outbox.deque(), N)
        outbox.free_tensor(tile)


def multiply_twice(n, barrier):
    a, b = (buffer("float16", position, 32 * 160) for position in (rt.A2, rt.B2))
    for operand in (a, b):
        rt.init_const_value(operand, 16 * 160, 1)
    fence("MTE1_M")
    product = buffer("float32", rt.CO1, 64 * 160)
    rt.mmad(product, a, b, rt.MmadParams(16, n, 16))
    if barrier:
        rt.pipe_barrier("M")
    rt.mmad(product, a, b, rt.MmadParams(16, n, 16, False))


@twin("pipe_race", 'pipe_barrier("M")', "10 fractals", core_kind="cube")
def small_products(core, x, work, faulty):
    multiply_twice(16, barrier=not faulty)


@twin("pipe_race", core_kind="cube")
def the_size_from_which_products_order_themselves(core, x, work, faulty):
    multiply_twice(144 if faulty else 160, barrier=False)  # Mmad.md


@twin("pipe_race", 'pipe_barrier("MTE1")', core_kind="cube")
def two_fills_of_l0(core, x, work, faulty):
    rt.init_const_value(a := buffer("float16", rt.A2, 512), 256, 0)
    rt.pipe_barrier("M" if faulty else "MTE1")
    rt.init_const_value(a, 256, 1)


@twin("pipe_race", 'pipe_barrier("V")', "auto_sync", auto_sync=False)
def vector_after_vector(core, x, work, faulty):
    rt.duplicate(tile := buffer(), 1, N)
    if not faulty:
        rt.pipe_barrier("V")
    rt.adds(tile, tile, 1, N)


@twin("pipe_race", "GetValue on S", "V_S event", auto_sync=False)
def scalar_read(core, x, work, faulty):
    rt.duplicate(tile := buffer(), 1, N)
    fence("V_MTE3" if faulty else "V_S")
    rt.duplicate(tile, tile.get_value(3), 8)


@twin("pipe_race", "S_MTE3 event", auto_sync=False)
def scalar_write(core, x, work, faulty):
    (tile := buffer()).set_value(0, 1)
    sync = rt.TQueSync("S", "V" if faulty else "MTE3")
    sync.set_flag(0)
    sync.wait_flag(0)
    rt.data_copy(x, tile, 8)


@twin("pipe_race", "MTE2_S event", core_kind="cube")
def a_cube_core_has_no_automatic_events(core, x, work, faulty):
    rt.data_copy(tile := buffer(position=rt.A1), x, N)
    if not faulty:
        fence("MTE2_S")
    tile.get_value(0)


@twin("pipe_race", "MTE2_V event")
def an_automatic_event_orders_only_the_pipe_that_it_waits_for(core, x, work, faulty):
    rt.data_copy(loaded := buffer(), x, N)
    (filled() if faulty else loaded).get_value(0)
    rt.adds(loaded, loaded, 1, N)


@twin("unwritten_read", "bytes 4 to 8 of tile")
def an_element_of_a_block_that_nothing_wrote(core, x, work, faulty):
    (tile := buffer()).set_value(8 if faulty else 1, 5)
    tile.get_value(1)


@twin("wrong_core", "no FIX pipe")
def barrier_on_a_missing_pipe(core, x, work, faulty):
    rt.pipe_barrier("FIX" if faulty else "MTE3")


@twin("wrong_core", "S pipe")
def barrier_on_the_scalar_pipe(core, x, work, faulty):
    rt.pipe_barrier("S" if faulty else "ALL")


@twin("cache_line_race", "bytes 0 to 64 of x", "block 0", "block 1", blocks=2)
def two_cores_set_values_in_a_line(core, x, work, faulty):
    x.set_value(index := core.block_idx * (15 if faulty else 16), 1)
    clean(x[index])


@twin("cache_line_race", blocks=2)
def cores_take_turns_at_a_line(core, x, work, faulty):
    for turn in range(2):
        if turn == core.block_idx:
            x.set_value(turn, 1)
            clean(x[16 if faulty else 15])
        rt.sync_all()


@twin("cache_line_race", "DataCopy on MTE3 of block 1", blocks=2)
def a_copy_into_another_cores_line(core, x, work, faulty):
    rt.data_copy(x[8 if faulty else 16], filled(), 8) if core.block_idx else x.set_value(0, 1)


@twin("cache_line_race", "SetValue on S of block 1", blocks=2)
def a_value_in_the_line_of_a_strided_copy(core, x, work, faulty):
    if core.block_idx:
        x.set_value(72 if faulty else 80, 1)
    else:
        rt.data_copy(x, filled(), rt.DataCopyParams(4, 1, 0, 3))


@twin("stale_cache", "DataCopy on MTE2", "after SetValue")
def a_copy_of_a_value_that_is_still_cached(core, x, work, faulty):
    x.set_value(3, 1)
    clean(x, dcci_dst=rt.DcciDst.CACHELINE_UB if faulty else rt.DcciDst.CACHELINE_OUT)
    rt.data_copy(buffer(), x, N)


@twin("stale_cache", "GetValue on S of block 1", blocks=2)
def cleaned_only_after_the_sync_all(core, x, work, faulty):
    if core.block_idx == 0:
        work.set_value(0, 1)
    for step in [rt.sync_all, lambda: clean(x, entire_type=rt.CacheLine.ENTIRE_DATA_CACHE)][:: 1 if faulty else -1]:
        step()
    work.get_value(0)


@twin("stale_cache", "put in the data cache before DataCopy on MTE3 of block 0", blocks=2)
def a_line_that_was_loaded_for_its_neighbour(core, x, work, faulty):
    if core.block_idx:
        x.get_value(15)
    else:
        rt.data_copy(x, filled(), 8)
    rt.sync_all()
    if not faulty:
        clean(x)
    x.get_value(0)


@twin("stale_cache", "before GetValue")
def a_line_that_the_cores_own_copy_changed(core, x, work, faulty):
    rt.data_copy(x, filled(x.get_value(0 if faulty else 16)), 8)
    x.get_value(0)


@twin("deadlock", "4 arrivals", "only 3 blocks", blocks=3, x=np.zeros(4 * N, "int32"))
def more_participants_than_blocks(core, x, work, faulty):
    assert core.block_idx < 3
    rt.sync_all(x, buffer(), 4 if faulty else 3)


@twin("core_race", "used_cores=2 leaves block 2 out", blocks=3)
def a_block_past_used_cores_is_not_ordered(core, x, work, faulty):
    if core.block_idx == 0:
        rt.data_copy(work, filled(), N)
    rt.sync_all(x, buffer(), 2)
    if core.block_idx == (2 if faulty else 1):
        rt.data_copy(buffer(), work, N)


@twin("sync_flags", "bytes 0 to 96 of work", "nothing has written", blocks=3)
def flags_in_a_workspace(core, x, work, faulty):
    for _ in range(2):
        rt.sync_all(work if faulty else x, buffer())


@twin("sync_flags", "On block 1", "maybe too late", blocks=3)
def every_core_must_zero_the_flags(core, x, work, faulty):
    if core.block_idx == 0 or not faulty:
        rt.data_copy(work, filled(0), 24)
    rt.sync_all(work, buffer())


@twin("sync_flags", "block 0 is 7", blocks=2, x=np.full(4 * N, 7, "int32"))
def flags_that_the_host_left_set(core, x, work, faulty):
    if not faulty:
        rt.data_copy(x, filled(0), 16)
    rt.sync_all(x, buffer())


@twin("deadlock", "flags at byte 0 of x", "flags at byte 256 of x", blocks=2)
def cores_pass_different_flags(core, x, work, faulty):
    rt.sync_all(x[N * core.block_idx * faulty], buffer())


@twin("sync_flags", "block 0 is at 2, and block 2 at 1", blocks=3)
def more_cores_join_flags_that_have_counted(core, x, work, faulty):
    if core.block_idx < 2 or not faulty:  # a block that takes no part still counts the call
        rt.sync_all(x, buffer(), 2)
    rt.sync_all(x, buffer(), 3)


@twin("sync_flags", "block 1 may still use them", blocks=2)
def the_flags_are_reset_at_the_end(core, x, work, faulty):
    rt.sync_all(x, buffer())
    rt.sync_all(x if faulty else x[N], buffer())
    if core.block_idx == 0:
        rt.data_copy(x, filled(0), 16)


@twin("sync_flags", "need no reset", blocks=3)
def every_core_resets_the_flags_between_calls(core, x, work, faulty):
    rt.sync_all(x, buffer())
    if not faulty:
        rt.sync_all()
    rt.data_copy(x, filled(0), 24)
    rt.sync_all(x, buffer())


@twin("sync_flags", "block 0 is at 2, and block 1 at 1", blocks=2)
def one_core_resets_the_flags_too_late(core, x, work, faulty):
    rt.sync_all(x, buffer())
    rt.sync_all()
    if core.block_idx == 1:
        rt.data_copy(x, filled(0), 16)
    if not faulty:
        rt.sync_all()
    rt.sync_all(x, buffer())


@twin("sync_flags", "Atomic add is on", blocks=2)
def a_software_sync_all_under_an_atomic_mode(core, x, work, faulty):
    rt.set_atomic_add()
    rt.sync_all(x, buffer()) if faulty else rt.sync_all()
    rt.set_atomic_none()


@twin("misuse", "ub_workspace, in tile, has 64 B. It needs 96 B", blocks=3)
def a_small_workspace(core, x, work, faulty):
    rt.sync_all(x, buffer(length=64 if faulty else 96))


@twin("unwritten_read", "SyncAll on S", "left as garbage")
def a_software_sync_all_overwrites_its_ub_workspace(core, x, work, faulty):
    tile = filled()
    rt.sync_all(x, tile if faulty else buffer())
    rt.data_copy(x[N], tile, N)


@twin("deadlock", "Give is_aiv_only=False", core_kind="cube")
def the_form_of_sync_all_for_cube_cores(core, x, work, faulty):
    rt.sync_all(is_aiv_only=faulty)


@twin("core_race", "takes the atomic max with", "adds to", blocks=2)
def atomics_of_two_modes(core, x, work, faulty):
    (rt.set_atomic_max if core.block_idx or not faulty else rt.set_atomic_add)()
    rt.data_copy(x, filled(), N)
    rt.set_atomic_none()


@twin("cache_line_race", "may still be writing", "MTE3_S event", "auto_sync is off", auto_sync=False)
def a_scalar_tail_after_a_copy(core, x, work, faulty):
    rt.data_copy(x, filled(), 8)
    fence("MTE3_V" if faulty else "MTE3_S")
    x.set_value(8, 1)


@twin("stale_cache", "may still be writing", "MTE3_S event", auto_sync=False)
def a_line_that_is_loaded_during_a_copy(core, x, work, faulty):
    rt.data_copy(x, filled(), 8)
    x.get_value(8 if faulty else 16)
    fence("MTE3_S")
    x.get_value(0)


@twin("cache_line_race", "GetValue on S", "loaded the line earlier")
def an_old_line_is_written_back(core, x, work, faulty):
    x.get_value(8 if faulty else 16)
    rt.data_copy(x, filled(), 8)
    fence("MTE3_S")
    x.set_value(8, 1)


@twin("wrong_core", "A cube core has no UB", 'core_kind="vector"', core_kind="cube")
def a_cube_core_copies_to_ub(core, x, work, faulty):
    rt.data_copy(buffer(position=rt.VECCALC if faulty else rt.A1), x, N)


@twin("wrong_core", "A vector core has no L1")
def a_vector_core_reaches_l1_only_from_ub_or_as_tscm(core, x, work, faulty):
    rt.data_copy(buffer(position=rt.A1), filled(), N)
    rt.data_copy(buffer(position=rt.A1 if faulty else rt.TPosition.TSCM), x, N)


@twin("not_modelled", "same bytes of x", "Polling between cores", blocks=2, x=np.zeros(4 * N, "int32"))
def polling(core, x, work, faulty):
    for _ in range(10**6 if faulty else 100):
        x.get_value(0)


@twin("deadlock", "its 3rd SyncAll, and block 1 calls only 2", "2 of 3 have", blocks=3)
def a_missed_sync_all_has_its_counts(core, x, work, faulty):
    for _ in range(2 if faulty and core.block_idx == 1 else 3):
        rt.sync_all()


@twin("deadlock", "wait number 8", "set 7 times")
def a_wait_too_many_has_its_counts(core, x, work, faulty):
    for step in range(8):
        if step < 7 or not faulty:
            rt.set_flag("V_MTE3", 0)
        rt.wait_flag("V_MTE3", 0)


@twin("core_race", blocks=3)
def a_flag_of_mode_0_waits_only_for_its_pipe(core, x, work, faulty):
    rt.data_copy(work[N * core.block_idx], filled(), N)
    rt.cross_core_set_flag(0, mode_id=0, pipe="V" if faulty else "MTE3")
    rt.cross_core_wait_flag(0)
    rt.data_copy(buffer(), work[N * (core.block_idx == 0)], N)


@twin("queue_misuse", "depth 0")
def a_queue_of_depth_0_is_given_its_tensor(core, x, work, faulty):
    rt.get_tpipe_ptr().init_buffer(inbox := rt.TQue(rt.VECIN, 0), 2, 4 * N)
    tiles = [inbox.alloc_tensor("int32") for _ in range(2)]
    for tile in tiles:
        rt.data_copy(tile, x, N)
        inbox.enque(tile)
    for tile in reversed(tiles):
        inbox.deque() if faulty else inbox.deque(tile)
        rt.adds(tile, tile, 1, N)
        inbox.free_tensor(tile)


@twin("ub_overflow", "bytes 196608 to 196864")
def a_tensor_placed_by_hand(core, x, work, faulty):
    rt.duplicate(rt.local_tensor(rt.VECCALC, 196608 if faulty else 512, N, "int32"), 0, N)


@pytest.mark.parametrize(("rule", "words", "options", "body"), TWINS)
def test_the_fault_is_found_and_the_twin_is_clean(rule, words, options, body):
    found = al.check(problem_of(body, True, **options), CHIP)
    (finding,) = [each for each in found if each.rule != "example_values"]
    assert (finding.severity, finding.rule) == ("error", rule)
    assert [word for word in words if word not in finding.message] == [], finding
    problem = problem_of(body, False, **options)
    assert al.check(problem, CHIP) == []
    assert al.simulate(problem, CHIP, inputs=al.example_inputs(problem)).findings == []


def test_a_barrier_that_the_headers_drop_is_a_warning_and_the_950_needs_none_for_v():
    assert rules(lambda *_: rt.pipe_barrier("V"), core_kind="cube") == [("warning", "wrong_core")]
    (body,) = [each.values[3] for each in TWINS if each.id == "vector_after_vector"]
    assert rules(body, "950PR_9599", auto_sync=False) == []


def test_flags_that_the_kernel_sets_to_one_are_found_with_values():
    def body(core, x, work, faulty):
        rt.data_copy(work, filled(1), 16)
        rt.sync_all(work, buffer())

    problem = problem_of(body, True, 2)
    assert [each.rule for each in al.simulate(problem, CHIP, inputs=al.example_inputs(problem)).findings] == [
        "sync_flags"
    ]
    for verb in (al.run, al.verify):
        with pytest.raises(al.TilingError, match="sync_flags"):
            verb(problem, CHIP)
    assert "x" in al.run(problem, CHIP, strict=False)
    assert "x" in al.run(problem_of(body, True, 2, tolerate="sync_flags"), CHIP)


def test_the_compilers_event_costs_as_much_as_the_users():
    def times(with_event, reads_result=True):
        def body(core, x, work, faulty):
            (other := buffer()).set_value(0, 1)
            rt.duplicate(tile := buffer(length=2**16), 1, 2**14)
            if with_event:
                fence("V_S")
            (tile if reads_result else other).get_value(0)

        events = al.simulate(problem_of(body, False), CHIP).events.set_index("name")
        return events.end_us["Duplicate"], events.start_us["GetValue"]

    vector_end_us, read_us = times(with_event=False)
    assert read_us == vector_end_us == times(with_event=True)[1]
    assert times(with_event=False, reads_result=False)[1] < vector_end_us


def test_a_race_quotes_both_lines_and_names_a_cell_without_a_colon(monkeypatch):
    source = "def body(core, x, work, faulty):\n    rt.data_copy(t := buffer(), x, 8)\n    rt.adds(t, t, 1, 8)\n"
    monkeypatch.setitem(linecache.cache, "/kernel/123.py", (len(source), None, source.splitlines(True), "123.py"))
    exec(compile(source, "/kernel/123.py", "exec"), names := dict(globals()))
    (finding,) = al.check(problem_of(names["body"], True), CHIP)
    assert finding.message.startswith("line 3 of a cell: Adds on V")
    assert finding.message.endswith("Line 3 is `rt.adds(t, t, 1, 8)`. Line 2 is `rt.data_copy(t := buffer(), x, 8)`.")
    assert not re.search(r"cell:\d", finding.message.partition(" ")[2])


@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [
        ("int32", -2.9, -2),
        ("uint8", -1, 255),
        ("int8", 200, -56),
        ("int32", 0xFFFFFFFF, -1),
        ("uint64", -1, 2**64 - 1),
        ("int16", float("inf"), 32767),
        ("float16", 2049, 2048),
        ("bfloat16", 257, 256),
        ("bool", 0.5, True),
        ("bool", 0, False),
    ],
)
def test_set_value_converts_as_cpp_does(dtype, value, expected):
    with rt.Core():
        tensor = rt.LocalMemAllocator().alloc(dtype, 3)
        tensor.set_value(2, value)
        assert tensor.get_value(2) == expected


def test_sizes_and_addresses():
    with rt.Core() as core:
        allocator = rt.LocalMemAllocator()
        first, second = allocator.alloc("float16", 20), allocator.alloc("float32", 16)
        assert (first.get_size(), second.get_phy_addr(2), allocator.get_cur_addr()) == (20, 72, 128)
        second.set_size(8)
        rt.duplicate(second, 0, 16)
        assert (second.get_size(), rt.get_sub_block_idx(), rt.get_task_ratio()) == (8, 0, 1)
    assert core.findings == []
