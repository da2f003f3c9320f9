"""The sample that stands for a launch which is too long to verify whole."""

import dataclasses
import tracemalloc

import numpy as np
import pytest

import ascend_lab as al
from ascend_lab.analysis.execution import sample
from ascend_lab.analysis.execution.spot_check import spot_check
from ascend_lab.analysis.tilings import resolve
from ascend_lab.kernels.conv3d.compute import compute as conv3d_compute

CHIP = al.Chip.load("910B2")
LAYER = al.Conv3d((1, 16, 7, 37, 61), 90, 3, padding=1)
SPLIT = {"do_dim": 2, "n_dim": 2, "m_dim": 3, "m_l0": 64, "m_al1": 64, "n_l0": 16, "n_bl1": 16, "k_l0": 16}


def sampled(problem, tiling=None):
    return spot_check(*resolve(problem, CHIP, tiling), whole_within_seconds=0)


@pytest.fixture(scope="module")
def tiling():
    return al.vendor_tiling(LAYER, CHIP).replace(**SPLIT)


SMALL = [
    LAYER,
    al.Conv3d((2, 48, 3, 9, 40), 96, 3, padding=2, stride=2, groups=3),
    al.Matmul(700, 530, 70, bias=True),
    al.Fill((5, 70001), value=3),
    al.Elementwise("add", (3, 5, 7001)),
    al.CausalConv1d([300] * 2, 64, batched=True),
    al.CausalConv1d([300] * 3, 64, batched=True, has_initial_state=True),
    al.CausalConv1d([300, 2, 170], 64, has_initial_state=True).using("blocked"),
    al.CausalConv1d([4, 2, 3] * 20, 64, mode="decode", num_accepted_tokens=[2] * 60),
]


@pytest.mark.parametrize("problem", SMALL, ids=lambda problem: problem.kind)
def test_a_sample_has_the_values_of_run_and_counts_each_element_once(problem):
    assert_sample_is_part_of_run(problem, None)


def assert_sample_is_part_of_run(problem, tiling):
    kernel, tiling = resolve(problem, CHIP, tiling)
    whole, covered = al.run(problem, CHIP, tiling), np.zeros(problem.outputs["y"].shape, bool)
    pieces = sample.SamplePieces(kernel, tiling, kernel.compute.tile_layout(tiling))
    for region, values, _, left_out in sample._executed(sample.Execution(kernel, tiling, None, None), pieces):
        # BLAS may sum a product of another size in another order.
        slack = {"rtol": 2**-7, "atol": 1e-4} if isinstance(problem, al.Matmul) else {"rtol": 0}
        np.testing.assert_allclose(values["y"].astype(float), whole.y.values[region].astype(float), **slack)
        if "state" in values:
            written = ~left_out["state"]
            assert np.array_equal(values["state"][written].astype(float), whole.state.values[written])
        covered[region] = True
    verification = sampled(problem, tiling).verification
    assert verification.passed, verification
    assert verification.errors["y"].checked == (covered & ~np.isnan(whole.y.values.astype(float))).sum()


def test_the_words_say_what_was_checked(tiling):
    check = sampled(LAYER, tiling)
    assert "16 tiles from 8 kinds of core share" in check.words
    assert f"{check.verification.errors['y'].checked:,} of the {90 * 7 * 37 * 61:,} elements" in check.words
    assert "Passed against the float64 reference, for this sample only" in check.words
    assert check.words == sampled(LAYER, tiling).words


@pytest.mark.parametrize(
    "place",
    [(0, 85, 3, 36, 40), (0, 0, 0, 0, 0), (0, 89, 3, 0, 31), (0, 3, 6, 18, 59), (0, 1, 0, 24, 40)],
    ids=["tail of a short share", "corner", "edge", "next to a border", "seam"],
)
def test_one_wrong_element_is_found(monkeypatch, tiling, place):
    right = conv3d_compute.compute

    def broken(problem, parts, inputs, x_region, y_region):
        y = right(problem, parts, inputs, x_region, y_region)
        if all(part.start <= at < part.stop for part, at in zip(y_region, place, strict=True)):
            y[tuple(at - part.start for part, at in zip(y_region, place, strict=True))] += 1
        return y

    monkeypatch.setattr(conv3d_compute, "compute", broken)
    check = sampled(LAYER, tiling)
    found = check.verification.errors["y"]
    assert (found.failed, tuple(found.position.values())) == (1, place)
    assert check.outputs.y.sel({dim: found.position[dim] for dim in check.outputs.coords}).size


@pytest.mark.parametrize(("shift", "words"), [(-1, "which no core writes"), (1, "written twice")])
def test_a_gap_or_an_overlap_at_any_seam_is_found(monkeypatch, tiling, shift, words):
    counts = resolve(LAYER, CHIP, tiling)[0].counts
    shares = counts.shares(tiling)
    stop = shares.stop.copy()
    stop[7, 1] += shift
    monkeypatch.setattr(type(counts), "shares", lambda *_: dataclasses.replace(shares, stop=stop))
    check = sampled(LAYER, tiling)
    assert not check.verification.values_agree
    assert words in check.words


def test_a_1080p_layer_takes_little_memory_and_its_verdict_names_the_part():
    layer = al.Conv3d((1, 128, 19, 1082, 1922), 128, 3)
    assert "Only a sample of the elements was compared" in al.report(layer, CHIP).verdict[2]
    tracemalloc.start()
    try:
        assert sampled(layer).verification.passed
        assert tracemalloc.get_traced_memory()[1] < 2**27
    finally:
        tracemalloc.stop()


def test_a_batch_that_is_all_padding_does_not_fail():
    assert sampled(al.CausalConv1d([1, 1], 64, mode="decode", cache_indices=[-1, -1])).verification is None


def test_a_kernel_without_a_reference_is_executed_and_one_without_a_sample_runs_a_share():
    own = al.Elementwise(lambda y, inputs, scratch, count: al.runtime.relu(y, inputs[0], count), 2**16)
    check = sampled(own)
    assert check.verification is None
    assert "Not verified" in check.words
    assert "only the share of core" in sampled(al.CausalConv1d([64], 128).using("diagonal")).words
