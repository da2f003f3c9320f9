"""Tensors that do not fit in the chip's global memory."""

import numpy as np
import pytest

import ascend_lab as al

CHIP, GIB = al.Chip.load("910B2"), 2**30
TOO_LARGE = pytest.mark.parametrize(
    "problem",
    [
        al.Conv3d((57, 128, 16, 512, 512), 128, 3, padding=1),  # x and y take 57 GiB each
        al.CausalConv1d([57 * 2**17], 4096),
        al.Elementwise("relu", 57 * 2**29),
    ],
    ids=lambda problem: type(problem).__name__,
)


@TOO_LARGE
def test_no_verb_takes_114_gib_on_a_64_gib_chip(problem, tmp_path):
    result, finding = al.analyze(problem, CHIP), al.check(problem, CHIP)[0]
    assert (result.legal, result.reason) == (False, "gm_overflow")
    assert np.isnan(result.time_us)
    assert result.gm_write_bytes.sum() >= 57 * GIB
    assert (finding.severity, finding.rule) == ("error", "gm_overflow")
    assert (al.sweep(problem, CHIP).reason == "gm_overflow").all()
    for refuse in (al.tune, lambda *both: al.export(*both, to=tmp_path / "tiling.json")):
        with pytest.raises(al.TilingError, match=r"need 114 GiB.*has 64 GiB"):
            refuse(problem, CHIP)


@TOO_LARGE
@pytest.mark.parametrize("others", ["follow", "tune"])
def test_a_larger_or_unknown_memory_takes_it(problem, others):
    result = al.sweep(problem, CHIP, others=others, gm_bytes=[113 * GIB, 115 * GIB])
    assert result.reason.values.tolist() == ["gm_overflow", ""]
    assert al.analyze(problem, CHIP.replace(gm_bytes=None)).legal


@pytest.mark.parametrize(
    ("problem", "elements"),
    [
        (al.Conv3d((1, 3, 2, 8, 8), 3, 1, bias=False, layout="NDC1HWC0"), 2 * 16 * 128 + 16 * 16),  # padded channels
        (al.Conv3d((1, 3, 2, 8, 8), 3, 1, bias=False, layout="NCDHW"), 2 * 3 * 128 + 3 * 3),
        (al.CausalConv1d([10], 32, cache_indices=[6]), (2 * 10 + 4 + 7 * 3) * 32),  # the whole cache, once
        (al.Fill(4096), 4096),
        (al.Elementwise("add", 4096), 3 * 4096),
    ],
)
def test_tensors_count_as_they_are_stored(problem, elements):
    assert al.analyze(problem, CHIP.replace(gm_bytes=2 * elements)).legal
    assert not al.analyze(problem, CHIP.replace(gm_bytes=2 * elements - 1)).legal
