"""The logs are written here, in the vendor's wording, from rows of the vendor vectors."""

import itertools
import struct

import pytest
import vectors

import ascend_lab as al
from ascend_lab.formats.opening import read_study

ROWS = [
    row
    for row in vectors.rows("conv3d_tiling.csv")[::11]
    if (row["source"], row["status"]) == ("tiler", "ok") and row["dtype"] != "int8"
]
CAUSAL = [
    "FnHostPlan(case=token_dim_co_split): inputMode[0], dim[6144], cuSeqlen[2048], baseDim[4096], baseDimCnt[2], "
    "mappedBlockDim[48].",
    "Tiling result: mode[token_dim_co_split], batch[1], dim[6144], baseDim[4096], baseDimCnt[2], gridSize[2], "
    "effectiveGrid[48], blockDim[48], coreNum[48], tokenTiling[86,24], hasActivation[1], hasBias[0], fnPlan[2].",
]


def pairs(row, names):
    return ", ".join(f"{name.partition('=')[0]}: {row[name.rpartition('=')[2]]}" for name in names.split())


def conv3d_messages(row):
    dtype = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32"}[row["dtype"]]
    layout = "NCDHW" if row["pointwise"] == "1" else "NDC1HWC0"
    attributes = "strideH strideW strideD dilationH dilationW dilationD padHead padTail padTop=padUp padBottom=padDown"
    hf32 = int(row["hf32"] == "1" and dtype == "float32")
    return [
        f"Set data types - fmap: {dtype}, weight: {dtype}, output: {dtype}",
        f"Set formats - fmap: {layout}, weight: FRACTAL_Z_3D, output: {layout}",
        f"Get platform soc info: Ascend910B{2 if row['cores'] == '24' else 3}, Get platform core num: {row['cores']}",
        "Conv3D AscendC: get tiling from fast_tiling.",
        "GetConv3Dv2Tiling success, Tiling is: "
        + pairs(row, "batch cin din=di hi wi cout kd kh kw dout=orgDo hout=orgHo wout=orgWo batchDim doDim mDim nDim")
        + f",{pairs(row, f'groupDim {attributes} padLeft padRight hasBias k0=cin0')}",
        *[
            f"Conv3D AscendC: api tilingdata shapeInfo: {pairs(row, 'groups orgCi=cin groupOpt cinOpt coutOpt')}",
            "Conv3D AscendC: api tilingdata shapeInfo: "
            + pairs(row, "singleCoreCo singleCoreDo singleCoreM mL0 kL0 nL0 kAL1 kBL1 nBL1 mAL1 pBufferFlag")
            + f", {pairs(row, 'bl1BypassFlag iterateMNOrder biasFullLoadFlag')},hf32Enable: {hf32}",
            f"Conv3D AscendC: api tilingdata scalarInfo: {pairs(row, 'mAL1DivmL0 cin1InAL1 kAL1Tail kBL1Tail')}",
        ]
        * 2,
    ]


def logged(messages, thread=7):
    prefix = f"[DEBUG] OP(5,python3):2026-08-24-09:30:00.123.456 [a.cpp:1][OPS_NN][operator()][{thread}] OpName:[卷积]"
    return [f"{prefix} {message}\n" for message in messages]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["id"])
def test_a_conv3d_call_gives_its_problem_and_agrees_with_our_tiler(row):
    problem, chip = vectors.conv3d_of(row)
    (call,) = al.read_log("".join(logged(conv3d_messages(row))))
    assert (call.problem, call.chip, call.missing) == (problem, chip, ())
    assert call.tiling == al.vendor_tiling(problem, chip, bank=False)
    assert call.differences().empty
    assert len(call.comparison()) > 45


def test_threads_interleave_among_other_lines(tmp_path):
    first, second = logged(conv3d_messages(ROWS[3]), 1), logged(conv3d_messages(ROWS[9]), 2)
    noise = itertools.repeat("[INFO] RUNTIME(5,python3):2026-08-24 stream 12,\n")
    text = "".join(itertools.chain(*zip(first, noise, second, strict=False), logged(CAUSAL)))
    path = tmp_path / "日志.log"
    path.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode() + "别的程序\n".encode("gbk"))
    calls = al.read_log(path)
    assert [call.problem for call in calls] == [vectors.conv3d_of(ROWS[3])[0], vectors.conv3d_of(ROWS[9])[0], None]


@pytest.mark.parametrize("encoding", ["utf-16", "gbk"])
def test_a_log_as_windows_saves_it(encoding, tmp_path):
    (path := tmp_path / "run.log").write_text("".join(["开始运行\n", *logged(CAUSAL)]), encoding, newline="\r\n")
    (call,) = al.read_log(path)
    assert call.tiling == al.CausalConv1dTiling(base_dim=4096, token_block_size=86)


def test_a_causal_call_names_what_the_log_lacks():
    (call,) = al.read_log("\n".join(CAUSAL))
    assert call.tiling == al.CausalConv1dTiling(base_dim=4096, token_block_size=86)
    assert call.missing == ("dtype", "width")
    assert "dtype, width" in repr(call)
    assert call.differences().empty
    assert call.add(dtype="bf16", width=4).problem == al.CausalConv1d([2048], 6144)
    with pytest.raises(al.FormatError, match="cuSeqlen is 2048, not 4000"):
        call.add(seq_lens=[4000])


def test_another_release_shows_at_once():
    (call,) = al.read_log("\n".join(CAUSAL).replace("baseDim[4096]", "baseDim[3072]"))
    assert "Another release, or changed code: baseDim 3072 (ours 4096)." in repr(call)


def test_a_dump_over_two_lines_is_enough():
    problem = al.Conv3d((2, 32, 4, 16, 16), 48, 3, dtype="float32")
    words = [f"{word}," for word in struct.unpack("<152I", al.to_bytes(problem, "910B2"))]
    start = "Start to dump tiling info. tilingkey:3, tiling data size:608, content:"
    (call,) = al.read_log("".join(logged([start + "".join(words[:100]), "".join(words[100:]), "0"])))
    assert (call.problem, call.tiling) == (problem, al.vendor_tiling(problem, "910B2"))


def test_a_log_cut_anywhere_is_refused_or_read_right():
    whole, outcomes = "".join(logged(conv3d_messages(ROWS[5]))), set()
    (expected,) = al.read_log(whole)
    for length in range(whole.index("\n") + 1, len(whole), 3):
        try:
            (call,) = al.read_log(whole[:length])
        except al.FormatError:
            outcomes.add("refused")
        else:
            assert (call.problem, call.tiling) == (expected.problem, expected.tiling)
            assert call.differences().empty
            outcomes.add("read")
    assert outcomes == {"refused", "read"}


def test_a_broken_call_is_skipped_only_on_request():
    text = "".join(logged([*CAUSAL, CAUSAL[0]]))
    with pytest.raises(al.FormatError, match=r"line 3.*cut short.*strict=False"):
        al.read_log(text)
    with pytest.warns(UserWarning, match="Skipped 1"):
        assert len(al.read_log(text, strict=False)) == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n", "OP_LOGD"),
        ("epoch: 1\nloss: 2\n", "no tiling call"),
        ("Conv3DV2 AscendC: ops tilingdata: batch: 1\n", "Ascend 950"),
        ("".join(logged([*conv3d_messages(ROWS[0]), "Conv3D AscendC: tiling key: 19. pbufferFlag = 3."])), "HW-mode"),
    ],
    ids=lambda text: text[:12],
)
def test_other_logs_are_refused(text, cause):
    with pytest.raises(al.FormatError, match=cause):
        al.read_log(text)


def test_an_opened_log_keeps_its_calls_its_tilings_and_its_core_count(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    row = next(row for row in ROWS if row["cores"] == "20")
    rows = [row, row | {"pBufferFlag": str(int(row["pBufferFlag"]) ^ 4)}, row, row]
    text = "".join(line for each in rows for line in logged(conv3d_messages(each))).replace("910B3", "910X")
    (tmp_path / "conv_tilingdata.log").write_text(text, "utf-8")
    study = read_study(tmp_path / "conv_tilingdata.log", al.Chip.load("910B2"))
    assert (study.problems.calls, study.chip.cube_cores) == ((3, 1), 20)
    assert len({study.candidate(name) for name in study.problems.names}) == 2
    assert len(al.read_log("conv_tilingdata.log")) == 4
