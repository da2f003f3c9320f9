"""The causal conv's values."""

import random

import draws
import numpy as np
import pytest
from vectors import as_stored

import ascend_lab as al

CHIP = al.Chip.load("910B2").replace(vector_cores=8)


def bits(tensor):
    return as_stored(tensor).view(np.uint16)


@pytest.mark.parametrize("seed", range(150))
def test_every_tiling_gives_the_references_values_bit_for_bit_alike(seed):
    rng = random.Random(seed)
    problem = draws.causal_problem(rng)
    vendor = al.run(problem, CHIP)
    for tiling in (draws.causal_tiling(rng, problem, CHIP) for _ in range(2)):
        verdict = al.verify(problem, CHIP, tiling)
        assert verdict.passed, verdict
        assert verdict.errors["y"].checked == np.isfinite(vendor.y.values).sum()
        result = al.run(problem, CHIP, tiling)
        assert np.array_equal(bits(result.y), bits(vendor.y))
        assert np.array_equal(bits(result.state), bits(vendor.state))


@pytest.mark.parametrize("seed", range(60))
def test_each_live_element_has_exactly_one_owner(seed):
    rng = random.Random(seed)
    problem = draws.causal_problem(rng)
    tiling = draws.causal_tiling(rng, problem, CHIP)
    live = np.zeros((problem.num_tokens, problem.dim), int)
    for index, length in enumerate(problem.seq_lens):
        start = problem.query_start_loc[index]
        live[start : start + length] = not problem.cache_indices or problem.cache_indices[index] >= 0

    result, whole, owners = (
        al.analyze(problem, CHIP, tiling),
        al.run(problem, CHIP, tiling).y.values,
        np.zeros_like(live),
    )
    for core in range(CHIP.vector_cores):
        y = al.run(problem, CHIP, tiling, cores=[core]).y.values
        written, listed = np.isfinite(y), np.zeros_like(live)
        assert np.array_equal(y[written], whole[written])
        ranges = (result[name].values[core] for name in ("token_start", "token_stop", "channel_start", "channel_stop"))
        for start, stop, low, high in zip(*ranges, strict=True):
            listed[start:stop, low:high] += 1
        assert np.array_equal(listed, written.reshape(live.shape))
        assert result.gm_write_y_bytes[core] == 2 * listed.sum()
        if written.any():
            assert al.verify(problem, CHIP, tiling, cores=[core]).passed
        else:
            with pytest.raises(al.ArgumentError, match="nothing to verify"):
                al.verify(problem, CHIP, tiling, cores=[core])
        owners += listed
    assert np.array_equal(owners, live)


def column(*values):
    return np.repeat(np.array(values, np.float16)[..., None], 16, axis=-1)


def test_a_worked_prefill_with_a_chunk_shorter_than_the_state():
    problem = al.CausalConv1d([1, 2], 16, width=3, dtype="fp16", bias=True, activation=None, has_initial_state=[1, 0])
    inputs = {
        "x": column(3, 4, 5),
        "weight": column(100, 10, 1),
        "bias": column(0.5)[0],
        "state": column([1, 2], [8, 9]),
    }
    result = al.run(problem, CHIP, inputs=inputs)
    assert result.y[:, 0].values.tolist() == [123.5, 4.5, 45.5]
    assert result.state[..., 0].values.tolist() == [[2, 3], [4, 5]]


def test_a_worked_speculative_step():
    problem = al.CausalConv1d(
        [2], 16, dtype="fp16", activation=None, mode="decode", num_accepted_tokens=[2], state_len=5
    )
    inputs = {"x": column(6, 7), "weight": column(64, 16, 4, 1), "state": column([1, 2, 3, 4, 5])}
    result = al.run(problem, CHIP, inputs=inputs)
    assert result.y[:, 0].values.tolist() == [2 * 64 + 3 * 16 + 4 * 4 + 6, 3 * 64 + 4 * 16 + 6 * 4 + 7]
    assert result.state[0, :, 0].values.tolist() == [3, 4, 6, 7, 5]


def test_a_sequence_reads_nothing_from_the_one_before():
    problem = al.CausalConv1d([3, 5], 16)
    inputs = al.example_inputs(problem)
    inputs.x[:3], inputs.state[:] = np.nan, np.nan
    assert np.isfinite(al.run(problem, CHIP, inputs=inputs).y.values[3:]).all()


def test_without_the_snapshot_the_first_rows_are_corrupted():
    problem = al.CausalConv1d([8], 32, has_initial_state=True)
    racy = al.plan(problem, CHIP, snapshot=False)
    with pytest.raises(al.TilingError, match="state_race"):
        al.run(problem, CHIP, racy)
    wrong = bits(al.run(problem, CHIP, racy, strict=False).y) != bits(al.run(problem, CHIP).y)
    assert np.flatnonzero(wrong.any(axis=1)).tolist() == [0, 1, 2]
    assert al.verify(problem, CHIP, racy.replace(token_block_size=8)).passed


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_silu_is_within_one_ulp_for_every_input(dtype):
    problem = al.CausalConv1d([1], 2**16, width=2, dtype=dtype)
    inputs = {name: as_stored(tensor) for name, tensor in al.example_inputs(problem).items()}
    inputs["x"].view(np.uint16)[0] = np.arange(2**16)
    inputs["weight"][0], inputs["weight"][1] = 0, 1
    y = as_stored(al.run(problem, "910B2", inputs=inputs).y)[0]
    with np.errstate(all="ignore"):
        a = inputs["x"][0].astype(np.float32) + np.float32(0)
        expected = (a / (1 + np.exp(-a))).astype(y.dtype)
        defined = ~np.isnan(expected)
        assert np.array_equal(~np.isnan(y), defined)
    ulps = np.abs(y[defined].view(np.int16).astype(int) - expected[defined].view(np.int16))
    assert ulps[y[defined] != expected[defined]].max(initial=0) <= 1
    assert (y[defined] != expected[defined]).mean() < 0.001
    assert al.verify(problem, "910B2", inputs=inputs).passed
