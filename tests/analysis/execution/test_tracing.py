"""What a trace says about tiles, waits and memory in use."""

import itertools

import numpy as np
import pytest
from matplotlib.figure import Figure

import ascend_lab as al
from ascend_lab import runtime as rt
from ascend_lab.analysis.execution.simulate import simulate_core, simulate_opening
from ascend_lab.analysis.tilings import resolve
from ascend_lab.plots.drawing.tile_sheet import TileSheet

CHIP, get = al.Chip.load("910B2"), al.workloads.get
WIDTH, ROW_BYTES = 1024, 2048


@al.kernel(space={"rows": (2,)}, outputs=lambda x: {"y": al.TensorSpec((x.shape[0] - 1, WIDTH), "float16")})
def pair_sums(core, x, y, *, rows=2):
    """y[i] = x[i] + x[i + 1], so each tile has one row of halo."""
    pipe, inbox, outbox = rt.TPipe(core), rt.TQue(rt.VECIN), rt.TQue(rt.VECOUT)
    pipe.init_buffer(inbox, 1, (rows + 1) * ROW_BYTES)
    pipe.init_buffer(outbox, 1, rows * ROW_BYTES)
    for start in range(0, y.size, rows * WIDTH):
        rt.data_copy(a := inbox.alloc_tensor(x.dtype), x[start:], (rows + 1) * WIDTH)
        inbox.enque(a)
        a, b = inbox.deque(), outbox.alloc_tensor(y.dtype)
        rt.add(b, a, a[WIDTH:], rows * WIDTH)
        outbox.enque(b)
        inbox.free_tensor(a)
        rt.data_copy(y[start:], b := outbox.deque(), rows * WIDTH)
        outbox.free_tensor(b)


@pytest.fixture(scope="module")
def trace():
    return al.simulate(pair_sums.problem(x=al.TensorSpec((7, WIDTH), "float16")), CHIP)


def mask(step, tensor, mark):
    """Which elements a mark covers, without what lies outside the tensor."""
    (tiles,) = (each for each in step.tensors if each.name == tensor)
    covered = np.zeros(tuple(tiles.axes.extents.values()), bool)
    for _, start, stop in tiles.marks.get(mark, ()):
        covered[tuple(slice(max(a, 0), max(b, 0)) for a, b in zip(start, stop, strict=True))] = True
    return covered


def rows_of(*arguments):
    return np.flatnonzero(mask(*arguments).any(axis=1)).tolist()


def test_events_have_addresses_and_ranges(trace):
    columns = ["tensor", "dim_0_start", "dim_0_stop", "dim_1_start", "dim_1_stop", "source_address", "address"]
    copies = trace.events[trace.events.tensor != ""].sort_values(["tensor", "start_us"])
    assert copies[columns].to_numpy().tolist() == [
        *(["x", row, row + 3, 0, WIDTH, row * ROW_BYTES, 0] for row in (0, 2, 4)),
        *(["y", row, row + 2, 0, WIDTH, 3 * ROW_BYTES, row * ROW_BYTES] for row in (0, 2, 4)),
    ]


def test_a_users_kernel_has_its_tiles_and_what_it_loads_again(trace):
    steps = trace.steps()
    assert [rows_of(step, "x", "UB") for step in steps] == [[0, 1, 2], [2, 3, 4], [4, 5, 6]]
    assert [rows_of(step, "x", "loaded again") for step in steps] == [[], [2], [4]]
    assert [rows_of(step, "y", "UB") for step in steps] == [[0, 1], [2, 3], [4, 5]]
    assert "6 KiB in UB, 2 KiB loaded again" in [text.get_text() for text in al.plots.tiles(trace, step=1).texts]
    with pytest.raises(al.ArgumentError, match="steps 0 to 2"):
        al.plots.tiles(trace, step=3)


def sizes_of(step):
    return {tensor.name: tensor.sizes_bytes for tensor in step.tensors}


def test_l0c_and_the_bias_table_hold_float32():
    sizes = sizes_of(al.simulate(al.Conv3d((1, 16, 1, 4, 8), 16, (1, 3, 3), padding=(0, 1, 1)), CHIP).steps()[-1])
    pixels = 16  # two cores share the 32
    assert sizes["y"] == {"L0C": pixels * 16 * 4}
    assert sizes["bias"] == {"L1": 16 * 2, "BT": 16 * 4}
    assert sizes["x"]["L0A"] == pixels * 9 * 16 * 2  # once for each tap


@al.kernel(space={"size": (64,)}, outputs=lambda a, b: {"y": al.TensorSpec((192,), "float32")})
def cast_together(core, a, b, y, *, size=64):
    pipe, buffers = rt.TPipe(core), [rt.TBuf(rt.VECCALC) for _ in range(3)]
    for buffer in buffers:
        pipe.init_buffer(buffer, 1024)
    narrow, wide, result = (each.get(dtype) for each, dtype in zip(buffers, (a.dtype, y.dtype, y.dtype), strict=True))
    rt.data_copy(narrow, a, size)
    rt.data_copy(narrow[size:], b, 2 * size)
    pipe.fence("MTE2_V")
    rt.cast(wide, narrow, rt.RoundMode.CAST_NONE, 3 * size)
    rt.pipe_barrier("V")
    rt.relu(result, wide, 3 * size)
    pipe.fence("V_MTE3")
    rt.data_copy(y, result, 3 * size)


def test_an_input_takes_its_own_bytes_and_those_of_its_cast():
    problem = cast_together.problem(a=al.TensorSpec((64,), "float16"), b=al.TensorSpec((128,), "float16"))
    (step,) = al.simulate(problem, CHIP).steps()
    assert sizes_of(step) == {"a": {"UB": 64 * (2 + 4)}, "b": {"UB": 128 * (2 + 4)}, "y": {"UB": 192 * 4}}


def test_a_wait_names_the_pipe_and_the_instruction_that_it_is_for(trace):
    events, waits = trace.events.set_index("pipe"), trace.waits
    for pipe, cause, name in (("V", "MTE2", "DataCopy"), ("MTE3", "V", "Add"), ("MTE2", "V", "Add")):
        own = waits[(waits["pipe"] == pipe) & (waits.waits_for == cause)]
        assert set(own["name"]) == {name}
        assert own.end_us.iloc[-1] == pytest.approx(events.start_us[pipe].iloc[-1])
    labels = [text.get_text() for text in al.plots.timeline(trace).get_legend().get_texts()]
    assert {"waits for MTE2", "waits for V"} <= set(labels)


def test_bytes_are_in_use_from_their_write_to_their_last_read(trace):
    table, events = trace.occupancy().droplevel(["core", "memory"], axis=1), trace.events
    load, add, store = (events[events["pipe"] == pipe].iloc[-1] for pipe in ("MTE2", "V", "MTE3"))
    during = [
        table.asof((each.start_us + each.end_us) / 2)[[load.buffer, add.buffer]].tolist() for each in (add, store)
    ]
    assert during == [[3 * ROW_BYTES, 2 * ROW_BYTES], [0, 2 * ROW_BYTES]]
    assert table.iloc[-1].tolist() == [0, 0]
    peak = f"peak {100 * 5 * ROW_BYTES / CHIP.capacity_bytes('UB'):.0f} %"
    assert al.plots.occupancy(trace).texts[-1].get_text() == peak


@pytest.mark.parametrize("problem", [get("short_chunks"), get("r3d18_down")], ids=["causal", "conv3d"])
def test_each_pipe_is_busy_or_waiting_until_its_last_instruction(problem):
    trace = al.simulate(problem, CHIP, cores=[1])
    for pipe, events in trace.events[trace.events["pipe"] != "S"].groupby("pipe", observed=True):
        waits = trace.waits[trace.waits["pipe"] == pipe]
        covered_us = sum((each.end_us - each.start_us).sum() for each in (events, waits))
        assert covered_us == pytest.approx(events.end_us.max(), rel=0.01), pipe


def inputs_behind(outputs, layer, taps=None):
    """By the definition of a convolution, without the channels."""
    needed = np.zeros(layer.input_shape[2:], bool)
    places = np.argwhere(outputs.any(axis=(0, 1)))
    for tap in taps or itertools.product(*map(range, layer.kernel_size)):
        at = places * layer.stride + np.multiply(tap, layer.dilation) - [pad for pad, _ in layer.padding]
        needed[tuple(at[((at >= 0) & (at < needed.shape)).all(axis=1)].T)] = True
    return needed


@pytest.mark.parametrize("settings", [{"padding": 1}, {"stride": (1, 2, 2), "padding": (0, 1, 1)}])
def test_a_conv3ds_window_is_what_its_output_tile_needs(settings):
    layer = al.Conv3d((1, 40, 5, 13, 11), 48, 3, **settings)
    tiling = al.plan(layer, CHIP, m_l0=32, m_dim=2, do_dim=1, n_dim=1)
    steps = al.simulate(layer, CHIP, tiling, cores=[1]).steps(1)
    stored = sum(mask(steps[int(number)], "y", "L0C").astype(int) for number in steps.with_store)
    share = al.run(layer, CHIP, tiling, cores=[1]).y.notnull().values
    assert (stored == mask(steps[0], "y", "core's part")).all()
    assert stored.sum() == share.sum()
    for step in map(steps.__getitem__, range(0, len(steps), 7)):
        window, in_l0 = mask(step, "x", "window"), mask(step, "x", "L0A")
        assert (window.any(axis=(0, 1)) == inputs_behind(mask(step, "y", "L0C"), layer)).all()
        assert (in_l0 <= (window & mask(step, "x", "L1"))).all()
        assert mask(step, "weight", "L0B").any()


@pytest.mark.parametrize(
    "layer",
    [
        al.Conv3d((1, 16, 7, 20, 20), 16, 3, dilation=2, padding=2),
        al.Conv3d((1, 16, 4, 16, 16), 16, 1, stride=2),
        al.Conv3d((1, 16, 4, 12, 12), 16, 2, stride=2),
        al.Conv3d((1, 32, 5, 17, 19), 32, 3, stride=2, padding=1),
        al.Conv3d((2, 16, 3, 23, 31), 16, (1, 2, 3), stride=(1, 3, 2), dilation=(1, 2, 4), padding=(0, 1, 2)),
    ],
    ids=["dilated", "pointwise with gaps", "no overlap", "strided", "both"],
)
def test_a_window_has_its_gaps_and_the_halo_is_what_other_pixels_need_too(layer):
    for step in al.simulate(layer, CHIP, cores=[1]).steps(1):
        tile = mask(step, "y", "window")
        needed, others = inputs_behind(tile, layer), tile.any(axis=(3, 4), keepdims=True) & ~tile
        assert (mask(step, "x", "window").any(axis=(0, 1)) == needed).all()
        assert (mask(step, "x", "halo").any(axis=(0, 1)) == needed & inputs_behind(others, layer)).all()
        assert (mask(step, "x", "L0A").any(axis=(0, 1)) <= needed).all()
        assert not mask(step, "x", "padding").any()


def test_l0a_has_only_the_inputs_under_the_taps_of_its_mmad():
    layer = al.Conv3d((1, 16, 1, 9, 9), 16, (1, 3, 3), stride=(1, 2, 2))
    steps = al.simulate(layer, CHIP, al.plan(layer, CHIP, k_l0=48), cores=[0]).steps(0)
    assert len(steps) == 3
    for row, step in enumerate(steps):  # 48 is one row of taps, with 16 channels each
        under = inputs_behind(mask(step, "y", "L0C"), layer, [(0, row, column) for column in range(3)])
        assert (mask(step, "x", "L0A").any(axis=(0, 1)) == under).all()


def test_a_grouped_weight_has_its_group_as_an_axis():
    steps = al.simulate(al.Conv3d((1, 64, 4, 14, 14), 128, 3, padding=1, groups=2), CHIP, cores=[23]).steps(23)
    step = steps[steps.typical]
    assert np.flatnonzero(mask(step, "bias", "BT")).tolist() == list(range(112, 128))
    expected = np.zeros((2, 64, 32 * 27), bool)
    expected[1, 48:] = True
    assert np.array_equal(mask(step, "weight", "window"), expected)
    assert np.array_equal(mask(step, "weight", "core's part"), expected)


@pytest.mark.parametrize(
    "problem",
    [
        get("mtp3_32").using("blocked"),
        al.CausalConv1d([4, 2, 4], 6144, mode="decode", num_accepted_tokens=[4, 3, 1], cache_indices=[7, 0, 3]),
    ],
    ids=["blocked", "default"],
)
def test_the_default_step_makes_output(problem):
    steps = al.simulate(problem, CHIP, cores=[0]).steps(0)
    assert all(mask(steps[steps.typical], tensor, "UB").any() for tensor in ("x", "weight", "y"))


def test_a_step_lists_its_own_instructions():
    trace = al.simulate(get("r3d18_down"), CHIP, cores=[1])
    mmads = trace.events[trace.events["pipe"] == "M"]
    own = [times for pipe, *times in trace.steps(1)[5].instructions if pipe == "M"]
    assert own == [pytest.approx([mmads.start_us.iloc[5], mmads.end_us.iloc[5]])]


@al.kernel(space={"size": (64,)}, outputs=lambda x: {"y": x})
def two_pieces(core, x, y, *, size=64):
    pipe, buffer = rt.TPipe(core), rt.TBuf(rt.VECCALC)
    pipe.init_buffer(buffer, 2 * size)
    for start in (128, x.size // 2):
        rt.data_copy(held := buffer.get(x.dtype), x[start:], size)
        pipe.fence("MTE2_MTE3")
        rt.data_copy(y[start:], held, size)
        pipe.fence("MTE3_MTE2")


def test_two_axes_with_one_name_have_their_own_ranges():
    trace = al.simulate(two_pieces.problem(x=al.TensorSpec((64, 64), "float16", ("n", "n"))), CHIP)
    loads = trace.events[trace.events.tensor == "x"].filter(like="dim_")
    assert loads.to_numpy().tolist() == [[2, 3, 0, 64], [32, 33, 0, 64]]
    assert [rows_of(step, "x", "UB") for step in trace.steps()] == [[2], [32]]


def test_a_close_up_has_only_the_slice_that_is_on_the_chip(monkeypatch):
    panes = []
    monkeypatch.setattr(TileSheet, "add", lambda _, pane, *rest, **options: panes.append(pane))
    al.plots.tiles(al.simulate(two_pieces.problem(x=al.TensorSpec((2, 2, 128), "float16")), CHIP), step=1)
    _, whole, close_up = panes[:3]  # of x, whose part is in row 1 of slice 0 and in row 0 of slice 1
    part = whole.tensor.marks["core's part"]
    shown = [sorted(part.start[pane.points(part.start, part.stop)[2]].tolist()) for pane in (whole, close_up)]
    assert shown == [[[0, 1, 0], [1, 0, 0]], [[1, 0, 0]]]


@al.kernel(space={"size": (64,)}, outputs=lambda a, b, c, d, e: {"y": al.TensorSpec((16,), "float16")})
def five_inputs(core, a, b, c, d, e, y, *, size=64):
    pipe, buffer = rt.TPipe(core), rt.TBuf(rt.VECCALC)
    pipe.init_buffer(buffer, 10 * size)
    for at, each in enumerate((a, b, c, d, e)):
        rt.data_copy(buffer.get(a.dtype)[at * size :], each, size)
    pipe.fence("MTE2_MTE3")
    rt.data_copy(y, buffer.get(a.dtype), 16)


@pytest.mark.parametrize("height_inches", [5, 1.8])
def test_each_tensor_is_drawn_or_named(height_inches):
    trace = al.simulate(five_inputs.problem(**dict.fromkeys("abcde", al.TensorSpec((64,), "float16"))), CHIP)
    assert [tensor.name for tensor in trace.steps()[0].tensors] == list("abcdey")
    ax = al.plots.tiles(trace, ax=Figure((8, height_inches), layout="constrained").subplots())
    words = [text.get_text() for text in ax.texts]
    left_out = [name for name in "abcdey" if name not in words]
    assert (bool(left_out), "y" in words) == (height_inches < 2, True)
    assert [each for each in words if "No room" in each] == [f"No room for {', '.join(left_out)}."] * bool(left_out)


def test_the_causal_conv_has_its_history_and_its_sequence_boundaries():
    problem = al.CausalConv1d([5, 9], 64)
    steps = al.simulate(problem, CHIP, al.plan(problem, CHIP, token_block_size=14), cores=[0]).steps(0)
    by_token = {
        rows_of(step, "y", "UB")[0]: step
        for step in map(steps.__getitem__, steps.with_store)
        if rows_of(step, "y", "UB")
    }
    assert [rows_of(by_token[token], "x", "window") for token in (4, 6)] == [[1, 2, 3, 4], [5, 6]]
    assert [rows_of(by_token[token], "x", "halo") for token in (4, 6)] == [[1, 2, 3], [5, 6]]  # 4 ends its sequence
    assert by_token[6].tensors[0].boundaries["token"].tolist() == [0, 5, 14]


def test_a_cast_beside_the_weights_does_not_keep_an_old_token_on_the_chip():
    problem = get("chat_4k_a")
    step = al.simulate(problem, CHIP, al.plan(problem, CHIP, base_dim=3072), cores=[22]).steps(22)[86]
    (token,) = rows_of(step, "y", "UB")
    assert rows_of(step, "x", "UB") == [token, token + 1]


def test_the_opening_of_a_long_core_has_the_steps_of_the_whole():
    kernel, tiling = resolve(get("wan21_dec_mid"), CHIP, None)
    opening, whole = simulate_opening(kernel, tiling, 0, 800).steps(0), simulate_core(kernel, tiling, 0).steps(0)
    assert 0 < len(opening) < len(whole)
    for number, (tensor, mark) in itertools.product(
        (0, len(opening) - 1), [("x", "L1"), ("x", "core's part"), ("weight", "L1"), ("y", "L0C"), ("y", "core's part")]
    ):
        assert (mask(opening[number], tensor, mark) == mask(whole[number], tensor, mark)).all(), (number, tensor, mark)


def test_a_picture_of_one_core_has_the_bandwidth_of_the_whole_launch():
    problem = al.CausalConv1d([1024], 3072).using("diagonal")
    kernel, tiling = resolve(problem, CHIP, None)
    trace = simulate_core(kernel, tiling, kernel.counts.slowest_core(tiling))
    assert trace.summary.time_us.item() == pytest.approx(al.simulate(problem, CHIP).summary.time_us.item(), rel=0.01)
