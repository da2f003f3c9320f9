"""The runtime against results printed by the CANN 8.1 headers, run on a CPU with the instructions logged."""

import pytest

from ascend_lab import runtime as rt
from ascend_lab.runtime.architecture import ARCHITECTURES

ALL = (100, 200, 220, 300, 310)


@pytest.mark.parametrize(
    ("positions", "memories"),
    [
        ("GM", "GM GM GM GM GM"),
        ("VECIN VECOUT VECCALC LCM C2PIPE2LOCAL", "UB UB UB UB UB"),
        ("A1 B1 TSCM SPM SHM", "L1 L1 L1 L1 L1"),
        ("A2", "L0A L0A L0A L0A L0A"),
        ("B2", "L0B L0B L0B L0B L0B"),
        ("C1", "UB UB L1 L1 L1"),
        ("C2", "L0C L0C BT BT BT"),
        ("CO1", "L0C L0C L0C L0C L0C"),
        ("CO2", "UB UB GM UB UB"),
        ("C2PIPE2GM", "UB UB FIXBUF FIXBUF UB"),
    ],
)
def test_each_position_lies_in_its_memory(positions, memories):
    for position in positions.split():
        assert [ARCHITECTURES[arch].memory_of(rt.TPosition[position]) for arch in ALL] == memories.split()


@pytest.mark.parametrize(
    ("ends", "archs", "route"),
    [
        (["VECIN"], ALL, ("UB", "MTE2_V", "V_MTE2")),
        (["VECOUT"], ALL, ("UB", "V_MTE3", "MTE3_V")),
        (["SPM"], ALL, ("UB", "V_MTE3", "MTE3_V")),
        (["A1"], ALL, ("L1", "MTE2_MTE1", "MTE1_MTE2")),
        (["B1"], ALL, ("L1", "MTE2_MTE1", "MTE1_MTE2")),
        (["C1"], (220, 300, 310), ("L1", "MTE2_MTE1", "MTE1_MTE2")),
        (["A2"], ALL, ("L0A", "MTE1_M", "M_MTE1")),
        (["B2"], ALL, ("L0B", "MTE1_M", "M_MTE1")),
        (["C2"], (220, 300, 310), ("BT", "MTE1_M", "M_MTE1")),
        (["CO1"], (220, 300, 310), ("L0C", "M_FIX", "FIX_M")),
        (["CO1"], (100, 200), ("L0C", "M_V", "V_M")),
        (["C1"], (100, 200), ("UB", "MTE2_V", "V_MTE2")),
        (["C2"], (100, 200), ("L0C", "V_V", None)),
        (["CO2"], (100, 200, 300, 310), ("UB", "V_MTE3", "MTE3_V")),
        (["C2PIPE2GM"], (220, 300), ("FIXBUF", "MTE1_FIX", "FIX_MTE1")),
        (["VECIN", "VECOUT"], ALL, ("UB", "MTE2_MTE3", "MTE3_MTE2")),
        (["VECOUT", "A1"], ALL, ("L1", "MTE3_MTE1", "MTE1_MTE3")),
        (["VECIN", "TSCM"], ALL, ("L1", "MTE3_MTE1", "MTE1_MTE3")),
        (["GM", "TSCM"], ALL, ("L1", "MTE2_MTE1", "MTE1_MTE2")),
        (["GM", "A2"], ALL, ("L0A", "MTE2_M", "M_MTE2")),
        (["A1", "VECIN"], ALL, ("UB", "MTE1_V", "V_MTE1")),
        (["GM"], ALL, None),
        (["VECCALC"], ALL, None),
        (["CO2"], (220,), None),
    ],
)
def test_each_queue_has_its_memory_and_events(ends, archs, route):
    for arch in archs:
        assert (rt.TQue if len(ends) == 1 else rt.TQueBind)(*ends).route_on(rt.Core(arch)) == route


def make(allocator, holder, *sizes):
    allocator.init_buffer(holder, *sizes)
    return holder


def address(allocator, position, length):
    return make(allocator, rt.TBuf(position), length).get("uint8").address


@pytest.mark.parametrize(("arch", "ids"), [(100, 4), (220, 8)])
def test_event_pools_and_the_freed_buffers_that_drain_them(arch, ids):
    pipe = rt.TPipe(rt.Core(arch))
    assert [pipe.fetch_event_id("V_S"), pipe.fetch_event_id("V_S")] == [0, 0]
    assert [pipe.alloc_event_id(rt.HardEvent.V_S) for _ in range(ids)] == list(range(ids))
    with pytest.raises(rt.KernelFault, match="ids of V_S"):
        pipe.alloc_event_id("V_S")
    pipe.release_event_id("V_S", 2)
    assert pipe.alloc_event_id("V_S") == 2

    *queues, last = (make(pipe, rt.TQue(rt.VECIN), 1, 32) for _ in range(ids + 1))
    for queue in queues:
        queue.free_tensor(queue.alloc_tensor("half"))
    with pytest.raises(rt.KernelFault, match="ids of V_MTE2"):
        last.free_tensor(last.alloc_tensor("half"))


@pytest.mark.parametrize(("arch", "kind", "first"), [(220, "cube", 3), (300, "vector", 3), (200, "vector", 0)])
def test_the_matmul_library_keeps_three_ids(arch, kind, first):
    assert rt.TPipe(rt.Core(arch, kind)).alloc_event_id("M_MTE1") == first


def test_buffers_rotate():
    queue = make(rt.TPipe(rt.Core()), rt.TQue(rt.VECIN), 3, 33)
    first, second = queue.alloc_tensor("uint8"), queue.alloc_tensor("uint8")
    queue.free_tensor(second)
    assert [first.address, second.address] + [queue.alloc_tensor("uint8").address for _ in range(2)] == [0, 64, 128, 64]
    assert (queue.has_idle_buffer(), queue.vacant_in_que(), queue.has_tensor_in_que()) == (False, True, False)
    with pytest.raises(rt.KernelFault, match="no free buffer"):
        queue.alloc_tensor("uint8")


def test_pools_nest_and_share():
    pipe, p0, p1, p2 = rt.TPipe(rt.Core()), rt.TBufPool(), rt.TBufPool(), rt.TBufPool()
    address(pipe, rt.VECCALC, 100)
    pipe.init_buf_pool(p0, 4096)
    assert address(p0, rt.VECCALC, 1000) == 128
    p0.init_buf_pool(p1, 2048)
    p0.init_buf_pool(p2, 64, p1)
    assert address(p1, rt.VECCALC, 2048) == address(p2, rt.VECCALC, 2048) == 1152


def test_a_reset_pool_keeps_its_queues_and_has_no_space():
    core = rt.Core()
    pipe, pool = rt.TPipe(core), rt.TBufPool()
    address(pipe, rt.VECCALC, 64)
    pipe.init_buf_pool(pool, 256)
    queue = make(pool, rt.TQue(rt.VECIN), 1, 32)
    queue.free_tensor(queue.alloc_tensor("half"))
    pool.reset()
    assert core.listing() == ["+V_MTE2 0", "-V_MTE2 0"]
    tensor = queue.alloc_tensor("half")
    assert tensor.address == 64
    queue.free_tensor(tensor)
    pool.reset()
    assert core.listing()[2:] == ["+V_MTE2 1"]  # a second reset waits on nothing
    with pytest.raises(rt.KernelFault, match="0 B of UB left"):
        address(pool, rt.VECCALC, 32)


def test_a_pools_reset_leaks_event_ids_unless_they_are_freed_first():
    def rounds(count, free_first):
        pipe, pool = rt.TPipe(rt.Core()), rt.TBufPool()
        for _ in range(count):
            pipe.init_buf_pool(pool, 64)
            queue = make(pool, rt.TQue(rt.VECIN), 1, 32)
            queue.free_tensor(queue.alloc_tensor("half"))
            if free_first:
                queue.free_all_event()
            pool.reset()

    rounds(8, free_first=False)
    rounds(20, free_first=True)
    with pytest.raises(rt.KernelFault, match="ids of V_MTE2"):
        rounds(9, free_first=False)


@pytest.mark.parametrize(("sub_block", "addresses"), [(0, [520064, 521088]), (1, [522112, 523136])])
def test_tscm_grows_down_from_the_top(sub_block, addresses):
    pipe = rt.TPipe(rt.Core(220, task_ratio=2, sub_block_idx=sub_block))
    own, grouped = make(pipe, rt.TSCM(rt.VECIN), 2, 1000), make(pipe, rt.TSCM(rt.GM, tscm_group=True), 1, 4096)
    assert [own.alloc_tensor("half").address for _ in range(2)] == addresses
    tensor = grouped.alloc_tensor("half")
    grouped.enque(tensor)
    grouped.free_tensor(grouped.deque())
    assert (tensor.address, pipe.core.listing()) == (515968, [])


def test_share_regions_overlay():
    pipe, found = rt.TPipe(rt.Core(220, "cube")), []
    address(pipe, rt.A1, 1024)
    for sub_block in (0, 1):
        pipe.init_share_buf_start(1, (8192, 0, 0), sub_block)
        found.append(address(pipe, rt.A1, 4096))
        pipe.init_share_buf_end()
        found.append(address(pipe, rt.A1, 512))
    assert found == [1024, 9216, 5120, 9728]


def test_reset_on_a_cube_core_frees_ids_that_are_still_set():
    core = rt.Core(220, "cube")
    pipe = rt.TPipe(core)
    pipe.reset()
    queue = make(pipe, rt.TQue(rt.A2), 1, 512)
    queue.free_tensor(queue.alloc_tensor("half"))
    assert core.listing() == ["+M_MTE1 0", "+M_MTE1 1", "+M_MTE1 2", "+M_MTE1 0"]
    assert [finding.rule for finding in core.findings] == ["flag_set_twice"]


def frame_trace(setup):
    trace, logged = [], 0
    with rt.Core() as core:

        def note(text):
            nonlocal logged
            listing = core.listing()
            trace.extend([*listing[logged:], *text])
            logged = len(listing)

        frame = rt.ElemwiseFrame(
            core,
            "half",
            lambda tile, x: note([f"I{tile}@{x.address}"]),
            lambda tile, x, y: note([f"C{tile}@{x.address}>{y.address}"]),
            lambda tile, y: note([f"O{tile}@{y.address}"]),
        )
        setup(frame)
        frame.process()
    note([])
    return frame, trace


def test_the_frames_trace():
    frame, trace = frame_trace(lambda frame: frame.init(3, 1000, 100, 500))
    assert (frame.tmp_buf.get("uint8").address, frame.pipe.cursors["UB"]) == (3072, 3200)
    assert ", ".join(trace) == (
        "I0@0, +MTE2_V 0, -MTE2_V 0, C0@0>2048, +V_MTE3 0, +V_MTE2 0, -V_MTE3 0, O0@2048, +MTE3_V 0, "
        "I1@1024, +MTE2_V 0, -MTE2_V 0, C1@1024>2560, +V_MTE3 0, +V_MTE2 1, -V_MTE3 0, O1@2560, +MTE3_V 1, "
        "-V_MTE2 0, I2@0, +MTE2_V 0, -MTE2_V 0, -MTE3_V 0, C2@0>2048, +V_MTE3 0, +V_MTE2 0, -V_MTE3 0, O2@2048, "
        "+MTE3_V 0, -V_MTE2 0, -V_MTE2 1, -MTE3_V 0, -MTE3_V 1, |ALL"
    )


def test_the_frames_stages_can_have_their_own_targets():
    def with_targets(*targets):
        def setup(frame):
            frame.init(0, 32, 32, 32)
            frame.targets = list(targets)

        return " ".join(step.split("@")[0] for step in frame_trace(setup)[1] if "@" in step)

    assert with_targets(5, 3, 1) == "I0 C0 O0 I1 C1 I2 C2 I3 I4"
    with pytest.raises(rt.KernelFault, match="No stage"):
        with_targets(6, 3, 1)
