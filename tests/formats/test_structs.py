"""Offsets are those of the vendor's compiled structs, and values those of the vendor vectors."""

import random
import struct

import draws
import pytest
import vectors

import ascend_lab as al

CHIP = al.Chip.load("910B2")
API_BUILD = {"bl1_bypass": True, "double_l0a": False, "double_l0b": False}
CONV3D_OFFSETS = {
    "<Q": {"orgDo": 0, "orgHo": 8, "orgWo": 16, "di": 24, "singleCoreDo": 56, "singleCoreM": 64, "wi": 456},
    "<I": {
        **{"cin": 152, "kd": 156, "singleCoreCo": 168, "singleCoreGroupOpt": 184, "strideH": 196, "strideD": 204},
        **{"dilationD": 216, "padUp": 228, "mL0": 244, "kL0": 252, "nL0": 256, "kAL1": 260, "kAL1Tail": 264},
        **{"kBL1": 268, "nBL1": 276, "mAL1": 280, "cin1InAL1": 332, "pBufferFlag": 380, "coutOpt": 392, "batch": 432},
        **{"batchDim": 504, "doDim": 508, "mDim": 512, "nDim": 520, "groupDim": 524, "padRight": 576},
    },
    "<B": {"bl1FullLoad": 420, "bl1BypassFlag": 422, "iterateMNOrder": 423, "biasFullLoadFlag": 424, "hasBias": 600},
}
CONV3D_ROWS = [
    row
    for row in vectors.rows("conv3d_tiling.csv")[::5]
    if (row["source"], row["status"], row["defect"]) == ("tiler", "ok", "")
    and row["dtype"] != "int8"
    and row["id"] != "p035"  # the vendor's own tiling overflows L1
]


@pytest.mark.parametrize("row", CONV3D_ROWS, ids=lambda row: row["id"])
def test_conv3d_fields_lie_at_the_vendors_offsets(row):
    problem, chip = vectors.conv3d_of(row)
    data = al.to_bytes(problem, chip, al.vendor_tiling(problem, chip, bank=False))
    assert len(data) == 608
    for code, offsets in CONV3D_OFFSETS.items():
        assert {name: struct.unpack_from(code, data, at)[0] for name, at in offsets.items()} == {
            name: int(row[name]) for name in offsets
        }


def test_fill_is_eight_words():
    for row in [row for row in vectors.rows("fill_v2_tiling.csv") if row["status"] == "ok" and int(row["numel"])]:
        problem, chip = al.Fill(int(row["numel"]), row["dtype"]), vectors.vector_chip(row["aiv_cores"], row["ub_bytes"])
        if not any(finding.severity == "error" for finding in al.check(problem, chip)):
            words = [int(row[name]) for name in vectors.columns(row, "smallCoreDataNum", "tailBlockNum")]
            assert al.to_bytes(problem, chip) == struct.pack("<8q", *words)


def test_a_causal_struct_by_hand():
    problem = al.CausalConv1d([1000, 1048], 6144, has_initial_state=True, cache_indices=[3, 1], num_cache_lines=9)
    data = al.to_bytes(problem, CHIP, al.CausalConv1dTiling(base_dim=3072, token_block_size=86))
    assert struct.unpack_from("<13q", data) == (6144, 2048, 0, 0, 4, 3, 9, 2, 1, -1, 0, 3072, 2)
    assert struct.unpack_from("<2q", data, 176) == (86, 24)
    assert data[192:] == bytes(2064) + struct.pack("<q", 1)


@pytest.mark.parametrize("seed", range(60))
def test_conv3d_round_trips(seed):
    rng = random.Random(seed)
    problem = draws.conv3d_problem(rng, 2)
    tiling = draws.conv3d_tiling(rng, problem, CHIP)
    data = al.to_bytes(problem, CHIP, tiling)
    assert al.from_bytes(problem, data) == tiling
    call = al.read_tiling(data, dtype=problem.dtype, layout=problem.layout)
    assert (call.problem, call.tiling, call.missing) == (problem, tiling, ())


@pytest.mark.parametrize("seed", range(60))
def test_the_conv3d_apis_struct_round_trips(seed):
    rng = random.Random(seed)
    problem = draws.conv3d_problem(rng, 2).replace(groups=1, layout="NDC1HWC0")
    tiling = al.plan(problem, CHIP, draws.conv3d_tiling(rng, problem, CHIP), **API_BUILD)
    if any(finding.rule == "stale_tile_count" for finding in al.check(problem, CHIP, tiling)):
        with pytest.raises(al.TilingError, match="Q1"):
            al.to_bytes(problem, CHIP, tiling, struct="api")
    else:
        share = al.to_bytes(problem, CHIP, tiling, struct="api")
        split = {name: getattr(tiling, name) for name in ("batch_dim", "do_dim", "m_dim", "n_dim", "group_dim")}
        assert len(share) == 312
        assert al.from_bytes(problem, share, **split) == tiling


@pytest.mark.parametrize(
    ("layer", "pins", "cause"),
    [
        ({}, {"bl1_bypass": False}, "ignore bl1_bypass=False,"),
        ({}, {"double_l0a": True}, "ignore double_l0a=True,"),
        ({}, {"double_l0b": True}, "ignore double_l0b=True,"),
        ({"groups": 2}, {}, "without groups"),
        ({"kernel_size": 1}, {"bl1_bypass": False}, "without pointwise mode"),
    ],
)
@pytest.mark.parametrize("name", ["tiling.bin", "tiling.h"])
def test_what_the_conv3d_api_would_ignore_is_refused(layer, pins, cause, name, tmp_path):
    problem = al.Conv3d((1, 32, 4, 16, 16), 32, 3).replace(**layer)
    with pytest.raises(al.TilingError, match=cause):
        al.export(problem, CHIP, al.plan(problem, CHIP, **API_BUILD | pins), to=tmp_path / name, struct="api")
    assert not list(tmp_path.iterdir())


def test_the_fix_for_the_conv3d_api_gives_its_switches():
    problem = al.workloads.get("wan21_dec_in")
    data = al.to_bytes(problem, CHIP, al.tune(problem, CHIP, **API_BUILD).tiling, struct="api")
    assert (data[299], data[280] & 3) == (1, 0)  # bl1BypassFlag, and the L0 bits of pBufferFlag


@pytest.mark.parametrize("seed", range(80))
def test_causal_round_trips(seed):
    rng = random.Random(seed)
    problem = draws.causal_problem(rng)
    tiling = draws.causal_tiling(rng, problem, CHIP)
    launch = {} if problem.prefill else {"block_dim": tiling.block_dim}
    data = al.to_bytes(problem, CHIP, tiling)
    assert al.from_bytes(problem, data, **launch) == tiling
    call = al.read_tiling(data, **launch)
    call = call.add(**{name: getattr(problem, name) for name in call.missing})
    assert call.tiling == tiling
    assert al.to_bytes(call.problem, CHIP, call.tiling) == data


@pytest.mark.parametrize("seed", range(30))
def test_fill_round_trips(seed):
    rng = random.Random(seed)
    problem = al.Fill(rng.randint(2000, 10**7), rng.choice(["float16", "float32", "int32"]))
    tiling = al.StreamTiling(block_dim=rng.randint(1, 48), tile_length=32 * rng.randint(1, 200))
    assert al.from_bytes(problem, al.to_bytes(problem, CHIP, tiling)) == tiling


def test_what_a_struct_lacks_is_named():
    problem = al.CausalConv1d([1] * 8, 4096, mode="decode")
    call = al.read_tiling(al.to_bytes(problem, CHIP))
    assert call.problem is None
    assert call.tiling is None
    assert {"dtype", "block_dim"} <= set(call.missing)
    with pytest.raises(al.FormatError, match="block_dim="):
        al.from_bytes(problem, al.to_bytes(problem, CHIP))


def test_another_release_shows_field_by_field():
    problem = al.workloads.get("wan21_dec_mid")
    assert al.read_tiling(al.to_bytes(problem, CHIP), CHIP).differences().empty
    vendors = al.vendor_tiling(problem, CHIP)
    other = al.to_bytes(problem, CHIP, vendors.replace(iterate_mn_order=1 - vendors.iterate_mn_order))
    assert al.read_tiling(other, CHIP).differences().to_dict("index") == {
        "iterateMNOrder": {"recorded": 1 - vendors.iterate_mn_order, "ours": vendors.iterate_mn_order}
    }


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"", "0 bytes"), (bytes(607), "607 bytes"), (bytes(600), "9.0.0"), (bytes(536), "950")]
    + [(filler * size, "The data") for size in (64, 312, 608, 2264) for filler in (b"\0", b"\xff", b"a")],
    ids=lambda value: str(len(value)),
)
def test_wrong_bytes_are_refused(data, cause):
    with pytest.raises(al.FormatError, match=cause):
        al.read_tiling(data)


def test_another_problems_struct_and_unmodelled_modes_are_refused():
    problem = al.Conv3d((1, 32, 4, 16, 16), 32, 3)
    data = al.to_bytes(problem, CHIP)
    with pytest.raises(al.FormatError, match="orgCo is 32, not 64"):
        al.from_bytes(problem.replace(out_channels=64), data)
    for offset, cause in ((429, "HW-mode"), (428, "int8")):
        with pytest.raises(al.FormatError, match=cause):
            al.from_bytes(problem, data[:offset] + b"\1" + data[offset + 1 :])


@pytest.mark.parametrize("seed", range(150))
def test_damaged_bytes_are_read_or_refused(seed):
    rng = random.Random(seed)
    problem = rng.choice([al.Conv3d((2, 32, 4, 16, 16), 32, 3), al.CausalConv1d([5, 9], 64), al.Fill(9999)])
    data = bytearray(al.to_bytes(problem, CHIP))
    for _ in range(rng.randint(1, 3)):
        data[rng.randrange(min(len(data), 192 if len(data) > 608 else 608))] = rng.choice([0, 1, 128, 255])
    try:
        said = repr(al.read_tiling(data, CHIP))
    except al.FormatError as refusal:
        said = str(refusal)
    assert said.startswith("The data")
