import csv
import json
import math
import random
import shutil
import subprocess

import draws
import ml_dtypes
import numpy as np
import pytest

import ascend_lab as al

CHIP = al.Chip.load("910B2")
KB = "Ascend910B2_24_AiCore_Conv3D_runtime_kb.json"
LAYER = al.Conv3d((2, 20, 4, 12, 12), 40, 3, padding=1, dtype="bfloat16")
CAUSAL = al.CausalConv1d([5, 30], 64, bias=True, has_initial_state=True)
NASTY = '=1+1 "层" */\n#error \\'


def recordable(problem, **pins):
    return al.tune(problem, CHIP, "knowledge_base", **pins).tiling


@pytest.mark.parametrize("kind", ["bytes", "msprof", "knowledge_base", "cpp", "json", "csv"])
def test_nothing_is_written_if_one_tiling_is_illegal(kind, tmp_path):
    good = recordable(LAYER)
    with pytest.raises(al.TilingError, match=r"^b: This tiling is illegal"):
        al.export({"a": LAYER, "b": LAYER}, CHIP, [good, good.replace(m_dim=99)], to=tmp_path / "out", format=kind)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["tiling.bin", "tiling.h", "tiling.json", "tiling.csv"])
def test_a_file_is_replaced_only_on_request(name, tmp_path):
    (path := tmp_path / name).write_text("mine")
    with pytest.raises(al.ArgumentError, match="overwrite=True"):
        al.export(LAYER, CHIP, to=path)
    assert path.read_text() == "mine"
    assert al.export(LAYER, CHIP, to=path, overwrite=True).paths == [path]
    assert path.read_bytes() != b"mine"


def test_a_what_if_that_the_built_kernel_cannot_run_is_refused():
    wide = al.plan(al.CausalConv1d([2048], 4608), CHIP, row_capacity=4608, base_dim=4608)
    with pytest.raises(al.TilingError, match="built with row_capacity=4096"):
        al.to_bytes(al.CausalConv1d([2048], 4608), CHIP.replace(ub_bytes=2**19), wide)


@pytest.mark.parametrize("problem", [LAYER, CAUSAL, al.Fill(1000, "float16", 3)], ids=["conv3d", "causal", "fill"])
def test_a_profiler_case_is_whole_and_its_expected_output_verifies(problem, tmp_path):
    al.export(problem, CHIP, to=(folder := tmp_path / "案例"), format="msprof", kernel_name=NASTY)
    case = json.loads((folder / "case.json").read_text())
    *tensors, workspace, tiling = case["test_cases"][0]["param_desc"]
    assert case["kernel_name"] == NASTY
    assert workspace["user_workspace_size"] > 0
    assert (folder / tiling["tiling_data_path"]).stat().st_size == tiling["tiling_data_size"]
    for each in tensors:
        if each.get("data_path", "null") != "null":
            itemsize = np.dtype(getattr(ml_dtypes, each["type"], each["type"])).itemsize
            assert (folder / each["data_path"]).stat().st_size == math.prod(each["shape"]) * itemsize
    assert al.verify(problem, CHIP, outputs=al.read_output(problem, folder / "expected_y.bin")).passed
    (folder / "y.bin").write_bytes(bytes((folder / "expected_y.bin").stat().st_size))
    assert not al.verify(problem, CHIP, outputs=al.read_output(problem, folder / "y.bin")).passed
    with pytest.raises(al.FormatError, match="not the stored y"):
        al.read_output(problem, folder / "tiling.bin")


def test_a_case_lists_the_kernels_arguments_in_order(tmp_path):
    al.export(LAYER, CHIP, to=tmp_path, format="msprof")
    parameters = json.loads((tmp_path / "case.json").read_text())["test_cases"][0]["param_desc"]
    names = [each.get("name", each["param_type"]) for each in parameters]
    assert names == ["fftsAddr", "x", "filter", "bias", "scale", "offset", "offset_w", "y", "workspace", "tiling"]
    assert (parameters[1]["shape"], parameters[3]["type"]) == ([2, 4, 2, 12, 12, 16], "float32")


@pytest.mark.parametrize("seed", range(25))
def test_knowledge_base_round_trips(seed, tmp_path):
    rng = random.Random(seed)
    while (problem := draws.conv3d_problem(rng, 2)).dtype == "float32" or problem.pointwise:
        pass
    while (tiling := draws.conv3d_tiling(rng, problem, CHIP)).bl1_bypass:
        pass
    done = al.export(problem, CHIP, tiling, to=tmp_path, format="knowledge_base")
    assert done.paths == [tmp_path / KB]
    assert "unified_bank" in repr(done)
    assert "knowledge_tiling" in repr(done)
    (call,) = al.read_knowledge_base(tmp_path / KB)
    assert (call.problem, call.tiling, call.chip) == (problem, tiling, CHIP)
    record = json.loads((tmp_path / KB).read_text())
    assert (len(record), len(record["info_dict"]), len(record["knowledge"])) == (5, 33, 49)


def test_knowledge_base_keeps_the_records_in_the_file(tmp_path):
    first, second = recordable(LAYER, m_dim=1), recordable(LAYER, m_dim=2)
    al.export(LAYER, CHIP, first, to=(path := tmp_path / KB))
    theirs = path.read_text().replace('"op"', '"owner": "aoe",  "op"').strip()
    path.write_text(theirs)
    other = LAYER.replace(out_channels=64)
    done = al.export({"old": LAYER, "new": other}, CHIP, [second, recordable(other)], to=path)
    assert list(done.skipped) == ["old"]
    assert path.read_text().splitlines()[0] == theirs
    assert len({json.loads(line)["id"] for line in path.read_text().splitlines()}) == 2
    al.export(LAYER, CHIP, second, to=path, overwrite=True)
    assert [call.tiling for call in al.read_knowledge_base(path)] == [second, recordable(other)]


@pytest.mark.parametrize("content", ["{}", '{"id": 1, "op": "Conv', "[1]", "name,time\n"])
def test_a_damaged_knowledge_base_is_refused_and_left_alone(content, tmp_path):
    (path := tmp_path / KB).write_text(content)
    for use in (lambda: al.read_knowledge_base(path), lambda: al.export(LAYER, CHIP, recordable(LAYER), to=path)):
        with pytest.raises(al.FormatError, match="line 1"):
            use()
    assert path.read_text() == content


def test_knowledge_base_refuses_what_a_record_cannot_deliver(tmp_path):
    hf32 = LAYER.replace(dtype="float32", hf32=True)
    pointwise = al.Conv3d((1, 20, 2, 8, 8), 32, 1, layout="NCDHW")
    for problem, pins, cause in ((LAYER, {"bl1_bypass": True}, "bypass"), (hf32, {}, "HF32"), (pointwise, {}, "mult")):
        with pytest.raises(al.TilingError, match=cause):
            al.export(problem, CHIP, al.plan(problem, CHIP, **pins), to=tmp_path / KB)
    assert not (tmp_path / KB).exists()
    twin, other = hf32.replace(hf32=False), LAYER.replace(dtype="float32", out_channels=64)
    with pytest.raises(al.TilingError, match="turn_off_hf32=True"):
        al.export(other, CHIP, recordable(other), to=tmp_path / KB)
    assert list(al.export({"other": other, "half": LAYER}, CHIP, to=tmp_path / "default" / KB).skipped) == ["other"]
    layers = {"fast": hf32, "twin": twin, "other": other, "odd": pointwise}
    with pytest.warns(UserWarning, match="turns HF32 off"):
        done = al.export(layers, CHIP, to=tmp_path / KB, turn_off_hf32=True)
    assert list(done.skipped) == ["fast", "twin", "odd"]
    assert len(al.read_knowledge_base(tmp_path / KB)) == 1


def test_json_and_csv_hold_the_tiling_and_keep_text_as_text(tmp_path):
    tiling = recordable(LAYER)
    for name in ("t.json", "t.csv"):
        al.export({NASTY: LAYER}, CHIP, tiling, to=tmp_path / name)
    (entry,) = json.loads((tmp_path / "t.json").read_text("utf-8"))["tilings"]
    assert entry["name"] == NASTY
    assert al.Conv3dTiling(**entry["tiling"]) == tiling
    assert al.from_record(LAYER, entry["record"]) == tiling
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert row["name"] == f"'{NASTY}"
    assert al.Conv3dTiling(**{name: int(row[name]) for name in tiling.as_dict()}) == tiling


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_the_cpp_compiles_and_fills_the_struct(tmp_path):
    problem = al.Fill(1000003, "float16")
    al.export({NASTY: problem, "conv??/": LAYER, "causal": CAUSAL}, CHIP, to=tmp_path / "tiling.h")
    (tmp_path / "main.cpp").write_text(
        """#include <cstdio>
        #include "tiling.h"
        struct { int64_t smallCoreDataNum, bigCoreDataNum, finalBigTileNum, finalSmallTileNum, tileDataNum,
                         smallTailDataNum, bigTailDataNum, tailBlockNum; } data;
        int main() { ascend_lab_tiling_0::SetTiling(data); fwrite(&data, sizeof data, 1, stdout); }"""
    )
    subprocess.run(["g++", "-std=c++11", "-Wall", "-Werror", "main.cpp", "-o", "main"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "main"]) == al.to_bytes(problem, CHIP)


def test_of_two_records_for_one_layer_the_lost_one_is_named(tmp_path):
    tilings = [recordable(LAYER, m_l0=16), recordable(LAYER, m_l0=32)]
    done = al.export({"a": LAYER, "b": LAYER}, CHIP, tilings, to=tmp_path / KB, overwrite=True)
    assert list(done.skipped) == ["a"]


def test_a_comparison_gives_its_candidates_and_a_slow_one_is_pointed_out(tmp_path):
    slow = al.plan(LAYER, CHIP, batch_dim=1, do_dim=1, m_dim=1, n_dim=1)
    table = al.compare({"slow": LAYER}, CHIP, lambda problem, chip: slow)
    done = al.export(table, CHIP, to=tmp_path / "t.bin")
    assert al.from_bytes(LAYER, tmp_path / "t.bin") == slow
    assert done.slower == {"slow": pytest.approx(table["speedup"].item())}
    assert "SLOWER" in repr(done)
    with pytest.raises(al.ArgumentError, match="no candidate"):
        al.export(al.compare([LAYER], CHIP, lambda problem, chip: None), CHIP, to=tmp_path / "u.bin")


def test_a_formula_after_a_semicolon_stays_text(tmp_path):
    al.export({"x;=1+1": LAYER}, CHIP, to=tmp_path / "t.csv")
    assert "x;'=1+1" in (tmp_path / "t.csv").read_text("utf-8")


def test_a_knowledge_base_takes_the_candidates_that_it_can_hold(tmp_path):
    other = LAYER.replace(out_channels=64)
    chosen = {LAYER: recordable(LAYER, m_l0=16), other: al.plan(other, CHIP, bl1_bypass=True)}
    table = al.compare(list(chosen), CHIP, lambda problem, chip: chosen[problem])
    al.export(table, CHIP, to=tmp_path / KB, small_gains=True)
    held = {call.problem: call.tiling for call in al.read_knowledge_base(tmp_path / KB)}
    assert held == {LAYER: chosen[LAYER], other: recordable(other)}
    with pytest.raises(al.ArgumentError, match="for the 910B2"):
        al.export(table, "910B4", to=tmp_path / "t.h")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [64, 1_000_003, 2**26])
def test_a_tuned_fill_is_what_its_struct_delivers(size):
    best = al.tune(fill := al.Fill(size), CHIP)
    assert al.from_bytes(fill, al.to_bytes(fill, CHIP, best.tiling)) == best.tiling
    assert al.tune(fill, CHIP, buffers=1).tiling.buffers == 1
