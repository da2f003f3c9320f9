"""`analyze`, `check` and `to_record`, as every kernel must give them."""

import pickle
import random
import tracemalloc

import numpy as np
import pytest
import xarray as xr

import ascend_lab as al

CHIP = al.Chip.load("910B2")
PRESETS = ["chat_4k_b", "mtp3_32", "wan21_dec_mid", "x3dm_depthwise", "silu_4096x6144", "fill_1m"]


@pytest.mark.parametrize("name", PRESETS)
def test_results_describe_themselves_and_survive_a_file(name, tmp_path):
    problem = al.workloads.get(name)
    for result in (al.analyze(problem, CHIP), al.sweep(problem, CHIP), al.sweep(problem, CHIP, l2=["warm", "cold"])):
        for variable in result.data_vars.values():
            assert variable.attrs.keys() >= {"long_name", "units", "basis"}
            assert (variable.attrs["units"] == "µs") == ("predicted" in variable.attrs["long_name"])
        assert (result.time_us.basis, result.memory_used_bytes.basis) == ("estimated", "exact")
        result.to_netcdf(tmp_path / "result.nc")
        xr.testing.assert_identical(xr.load_dataset(tmp_path / "result.nc"), result)
        assert set(result.to_dataframe().columns) == set(result.data_vars)


@pytest.mark.parametrize("name", al.workloads.names())
def test_every_preset_is_legal_and_its_buffers_lie_end_to_end(name):
    result = al.analyze(al.workloads.get(name), CHIP)
    assert result.legal
    assert result.time_us > 0
    assert result.gm_traffic_bytes == (result.gm_read_bytes + result.gm_write_bytes).sum()
    for memory, buffers in result.groupby("buffer_memory"):
        ends = (buffers.buffer_count * buffers.buffer_bytes).cumsum().values.tolist()
        assert buffers.buffer_address.values.tolist() == [0, *ends[:-1]]
        assert ends[-1] == result.memory_used_bytes.sel(memory=memory)
    assert (result.buffer_live_bytes <= result.buffer_bytes).all()


def test_a_layer_of_terabytes_of_work_allocates_no_tensor():
    problem = al.workloads.get("cogvideox_dec_full_res")
    al.analyze(problem, CHIP)
    tracemalloc.start()
    result = al.analyze(problem, CHIP)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 2**20
    assert result.useful_work == pytest.approx(2446e9, rel=1e-3)


@pytest.mark.parametrize("name", PRESETS)
def test_no_tiling_makes_the_exploring_verbs_raise(name):
    problem, rng = al.workloads.get(name), random.Random(name)
    vendor = al.vendor_tiling(problem, CHIP)
    for _ in range(150):
        fields = rng.sample(list(vendor.fields()), rng.randint(1, 3))
        sizes = [-(2**63) + 1, -16, 0, 1, 7, 16, 48, 100, 4096, 2**24, 2**31, 2**63 - 1]
        changes = {f: rng.random() < 0.5 if isinstance(getattr(vendor, f), bool) else rng.choice(sizes) for f in fields}
        tiling = vendor.replace(**changes)
        result = al.analyze(problem, CHIP, tiling)
        errors = [finding.rule for finding in al.check(problem, CHIP, tiling) if finding.severity == "error"]
        assert [result.reason.item()] == (errors[:1] or [""]), changes
        assert result.legal == (not errors) == np.isfinite(result.time_us)
        assert all(type(value) is int for value in al.to_record(problem, CHIP, tiling).values())


def test_an_overflow_keeps_its_counts_and_names_a_mend_that_works():
    problem = al.workloads.get("wan21_dec_mid")
    vendor = al.vendor_tiling(problem, CHIP)
    tiling = vendor.replace(double_l0c=True)
    result, (finding,) = al.analyze(problem, CHIP, tiling), al.check(problem, CHIP, tiling)
    assert result.reason == finding.rule == "l0c_overflow"
    assert result.memory_used_bytes.sel(memory="L0C") == 2 * 4 * 256 * 96
    assert (result.mmad_fractals == al.analyze(problem, CHIP).mmad_fractals).all()
    assert "196608 B but holds 131072 B" in finding.message
    assert finding.message.endswith("legal with double_l0c=False.")


@pytest.mark.parametrize("name", PRESETS)
def test_values_are_frozen_hashable_and_shown_as_text(name):
    problem = al.workloads.get(name)
    for value in (problem, al.vendor_tiling(problem, CHIP), CHIP.replace(name="<b>mine</b>")):
        assert {value, value.replace(), pickle.loads(pickle.dumps(value))} == {value}
        assert "<b>mine" not in value._repr_html_()
        with pytest.raises(AttributeError):
            value.dim = 1


@pytest.mark.parametrize(
    ("call", "error", "hint"),
    [
        (lambda p: al.plan(p, CHIP, baseDim=512), al.ArgumentError, "Did you mean 'base_dim'"),
        (lambda p: al.plan(p, CHIP, block_dim=4), al.ArgumentError, "token_block_size"),
        (lambda p: al.plan(p, CHIP, base_dim=2.5), al.ArgumentError, "whole number"),
        (lambda p: al.analyze("chat_4k_a", CHIP), al.ArgumentError, "workloads.get"),
        (lambda p: al.analyze(p, CHIP, {"base_dim": 512}), al.ArgumentError, "CausalConv1dTiling"),
        (lambda p: al.from_record(p, {"baseDim": 512}), al.FormatError, "tokenBlockSize"),
        (lambda p: al.from_record(p, {"baseDim": "wide"}), al.FormatError, "wide"),
    ],
)
def test_a_mistake_is_named(call, error, hint):
    with pytest.raises(error, match=hint):
        call(al.workloads.get("chat_4k_a"))


def test_the_950s_vector_counts_do_not_claim_to_be_exact():
    def bases(chip):
        result = al.analyze(al.CausalConv1d([5, 9], 64), chip)
        return [result[name].attrs["basis"] for name in ("vector_calls", "vector_elems", "gm_read_bytes")]

    assert (bases("910B2"), bases("950PR_9589")) == (["exact"] * 3, ["estimated", "estimated", "exact"])
