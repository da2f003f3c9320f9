"""The calls that vllm-ascend really makes, and near misses of them."""

import numpy as np
import pytest
import xarray as xr

import ascend_lab as al

CHIP = al.Chip.load("910B2")
DIM = 1024
X, WEIGHT, BIAS, STATES = (np.zeros(shape, np.float16) for shape in ((8, DIM), (4, DIM), (DIM,), (16, 3, DIM)))
OFFSETS, SLOTS = np.int32([0, 1, 2, 3, 4, 5, 5, 5, 5]), np.int32([5, 6, 7, 8, 9, 0, 0, 0])


def decode(offsets=OFFSETS, slots=SLOTS, states=STATES, bias=None):
    return al.CausalConv1d.from_tensors(X, WEIGHT, bias, states, offsets, slots, None, None, 1, -1, 1)


def rules(problem, tiling=None, **options):
    return [finding.rule for finding in al.check(problem, CHIP, tiling, **options)]


def test_a_graph_padded_batch_is_clean_and_costs_the_dummies_work():
    assert rules(decode(), live_slots=[1, 2]) == []
    padded, full = al.analyze(decode(), CHIP), al.analyze(decode(range(9), range(1, 9)), CHIP)
    for name in ("vector_elems", "gm_read_bytes", "gm_write_bytes", "time_us"):
        assert padded[name].equals(full[name])
    assert padded.gm_write_y_bytes.sum() == 8 * DIM * 2
    assert 8 * padded.useful_work == 5 * full.useful_work


def test_dummies_change_no_requests_values():
    inputs = al.example_inputs(decode())
    outputs = al.run(decode(), CHIP, inputs=inputs)
    alone = al.run(decode(slots=np.where(SLOTS, SLOTS, -1)), CHIP, inputs=inputs)
    assert np.array_equal(outputs.y[:5], alone.y[:5])
    assert np.array_equal(outputs.state[1:], alone.state[1:])
    assert al.verify(decode(), CHIP)


def test_verify_ignores_only_what_the_dummies_write():
    y, state = (each.values.copy() for each in al.run(decode(), CHIP).values())
    y[5:], state[0] = 99, 99
    verification = al.verify(decode(), CHIP, outputs={"y": y, "state": state})
    assert verification
    assert (verification.errors["y"].checked, verification.errors["state"].checked) == (5 * DIM, 15 * 3 * DIM)
    state[9] = 99
    assert not al.verify(decode(), CHIP, outputs={"y": y, "state": state})


def test_simulate_takes_only_the_dummies_race_as_harmless():
    assert al.simulate(decode(), CHIP).summary.legal
    assert not [finding for finding in al.simulate(decode(), CHIP).findings if finding.severity == "error"]
    shared = al.simulate(decode(slots=[5, 5, 7, 8, 9, 0, 0, 0]), CHIP)
    assert ("error", "core_race") in [(finding.severity, finding.rule) for finding in shared.findings]


def test_a_graph_padded_speculative_batch_is_clean():
    options = {"num_accepted_tokens": [2, 4, 1, 1], "cache_indices": [3, 7, 0, 0], "num_tokens": 16}
    step = al.CausalConv1d([4, 4, 0, 0], DIM, mode="decode", **options)
    assert rules(step) == []
    assert al.verify(step, CHIP)


@pytest.mark.parametrize(
    ("offsets", "slots", "expected"),
    [
        (OFFSETS, [5, 6, 7, 8, 8, 0, 0, 0], ["shared_slot"]),
        (OFFSETS, [5, 6, 0, 8, 9, 0, 0, 0], ["shared_slot"]),
        (range(9), SLOTS, ["shared_slot"]),
        (OFFSETS, [5, 6, 7, 8, 9, 1, 1, 1], ["offsets_ignored", "shared_slot"]),
        ([0, 1, 1, 2, 3, 4, 5, 6, 7], [5, 0, 6, 7, 8, 9, 10, 11], ["offsets_ignored"]),
    ],
    ids=["two requests", "a request in slot 0", "requests, not dummies", "not the null block", "a dummy in the middle"],
)
def test_a_request_that_could_be_harmed_is_still_an_error(offsets, slots, expected):
    assert rules(decode(offsets, slots)) == expected


def test_dummies_overwrite_slot_0_if_another_request_holds_it():
    assert rules(decode(), live_slots=[0]) == ["overwrites_live_slot"]


@pytest.mark.parametrize("bias", [None, BIAS], ids=["no bias", "bias"])
def test_the_torch_operators_arguments_give_the_same_problem(bias):
    read, rest = al.CausalConv1d.from_tensors, (OFFSETS, SLOTS, None, None, 1, -1, 1)
    named = {"bias_opt": bias, "query_start_loc_opt": OFFSETS, "cache_indices_opt": SLOTS, "activation_mode": 1}
    named |= {"initial_state_mode_opt": None, "num_accepted_tokens_opt": None, "run_mode": 1}
    problems = {
        read(X, WEIGHT, STATES, bias, *rest),
        read(X, X, WEIGHT, STATES, bias, *rest),
        read(X, X, WEIGHT, STATES, **named),
        read(X, X, WEIGHT, conv_state=STATES, **named),
        read(output=X, x=X, weight=WEIGHT, conv_state=STATES, **named),
    }
    assert problems == {decode(bias=bias)}


def test_an_x_with_the_weights_shape_is_not_taken_for_the_output():
    assert al.CausalConv1d.from_tensors(X[:4], WEIGHT, STATES, BIAS, [0, 4]).seq_lens == (4,)


VIEWS = [np.zeros((16, DIM, 3), np.float16).transpose(0, 2, 1), np.zeros((16, 5, DIM), np.float16)[:, :3]]


@pytest.mark.parametrize("view", [*VIEWS, xr.DataArray(VIEWS[1], dims=["slot", "history", "channel"])])
def test_strided_states_get_a_warning_with_the_size_of_the_copy(view):
    with pytest.warns(UserWarning, match="not contiguous.*96 KiB") as warned:
        assert decode(states=view) == decode()
    assert warned[0].filename == __file__


@pytest.mark.filterwarnings("error")
def test_contiguous_states_get_no_warning():
    decode(states=np.ascontiguousarray(VIEWS[0]))
    decode(states=xr.DataArray(STATES, dims=["slot", "history", "channel"]).T)


@pytest.mark.filterwarnings("error")
def test_pytorchs_strides_are_read_too():
    torch = pytest.importorskip("torch")
    view = torch.empty((16, DIM, 3), dtype=torch.float16, device="meta").transpose(1, 2)
    decode(states=view.contiguous())
    with pytest.warns(UserWarning, match="not contiguous"):
        decode(states=view)


@pytest.mark.parametrize(
    ("mode", "field", "size"),
    [("decode", "base_dim", DIM), ("prefill", "base_dim", DIM), ("prefill", "token_block_size", 2)],
)
def test_a_tile_larger_than_x_gets_a_warning(mode, field, size):
    problem = al.CausalConv1d([1, 1], DIM, mode=mode)
    vendors = al.vendor_tiling(problem, CHIP)
    (finding,) = al.check(problem, CHIP, vendors.replace(**{field: 2048}))
    assert (finding.severity, finding.rule) == ("warning", "oversized_tile")
    assert f"only {size} " in finding.message
    assert rules(problem, vendors.replace(**{field: size})) == []


@pytest.mark.parametrize("dim", [16, 48, 208, 1024])
@pytest.mark.parametrize("mode", ["prefill", "decode"])
def test_the_vendors_and_the_tuners_tiles_get_no_warning(mode, dim):
    problem = al.CausalConv1d([1, 1, 1], dim, mode=mode)
    assert rules(problem) == rules(problem, al.tune(problem, CHIP).tiling) == []
