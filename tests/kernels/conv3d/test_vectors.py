"""Conv3d against runs of the vendor's own tiler, initialisation and kernel loop."""

import pytest
import vectors

import ascend_lab as al
from ascend_lab.kernels.conv3d.model.layer import layer_of
from ascend_lab.kernels.conv3d.vendor.core_split import block_cost, vendor_split

ROWS = vectors.rows("conv3d_tiling.csv")
TOTALS = {
    "gmInputBytes": "gm_input_bytes",
    "gmWeightBytes": "gm_weight_bytes",
    "gmBiasBytes": "gm_bias_bytes",
    "l1InputZeroBytes": "l1_input_zero_bytes",
    "l0InputBytes": "l0_input_bytes",
    "l0InputZeroBytes": "l0_input_zero_bytes",
    "l0WeightBytes": "l0_weight_bytes",
    "mmadCalls": "mmad_calls",
    "mmadFractals": "mmad_fractals",
    "fixpipeCalls": "fixpipe_calls",
    "outBytes": "gm_write_bytes",
    "activeCores": "active_cores",
}
DEFECTS = {"short_group_bypass": "Q2", "short_group_split": "Q3"}


def cases(keep):
    return pytest.mark.parametrize("row", [row for row in ROWS if keep(row)], ids=lambda row: row["id"])


@cases(lambda row: row["status"] != "ok")
def test_the_refusal_is_the_vendors(row):
    with pytest.raises(al.ProblemError) as refusal:
        al.vendor_tiling(*vectors.conv3d_of(row))
    assert refusal.value.code == row["status"]


@cases(lambda row: row["status"] == "ok")
def test_record_buffers_and_traffic_are_the_vendors(row):
    problem, chip = vectors.conv3d_of(row)
    tiling = al.from_record(problem, row)
    if row["source"] != "manual":
        tiling, recorded = al.vendor_tiling(problem, chip, bank=row["source"] == "bank"), tiling
        assert tiling == recorded
    names = [name for name in vectors.columns(row, "orgDo", "maxNL0Iter") if name != "blockCost"]
    assert al.to_record(problem, chip, tiling) == {name: int(row[name]) for name in names}

    result = al.analyze(problem, chip, tiling)
    found = {}
    for name, count, size in zip(
        result.buffer.values, result.buffer_count.values, result.buffer_bytes.values, strict=True
    ):
        found |= {f"{name}_count": count, f"{name}_bytes": size}
    assert list(found) == vectors.columns(row, "al1_count", "l0b_bytes")
    if row["activeCores"]:
        found |= {theirs: result[ours].values.sum() for theirs, ours in TOTALS.items()}
        found |= {"maxCoreFractals": result.mmad_fractals.max(), "maxCoreGmReadBytes": result.gm_read_bytes.max()}
    assert {name: int(value) for name, value in found.items()} == {name: int(row[name]) for name in found}

    errors = [finding.rule for finding in al.check(problem, chip, tiling) if finding.severity == "error"]
    assert "".join(DEFECTS.get(rule, "") for rule in errors) == row["defect"]
    assert bool(errors) == row["name"].startswith("quirk") == (not result.legal)


@cases(lambda row: row["blockCost"])
def test_the_block_cost_is_the_vendors(row):
    layer = layer_of(*vectors.conv3d_of(row))
    assert block_cost(layer, vendor_split(layer, 110), 110) == int(row["blockCost"])
