"""The fixtures are made up, in the profilers' forms."""

import csv
import io
import math

import pandas as pd
import pytest

import ascend_lab as al

HEADER = (
    "Step Id,Name,Type,Accelerator Core,Start Time(us),Duration(us),Wait Time(us),Block Dim,HF32 Eligible,Input Shapes,"
    "Input Data Types,Input Formats,Output Shapes,Output Data Types,aicore_time(us),aic_total_cycles,aic_mac_time(us),"
    "aiv_time(us),aiv_total_cycles,aiv_vec_time(us),aiv_vec_ratio,aiv_mte2_time(us),cube_utilization(%)"
)


def row(kind, time_us, blocks, inputs, dtypes, output, dtype, counters="0.0,0,0.0,1.0,1800,0.5,0.5,0.2,0", at=0):
    return (
        f"3,aclnnX_{kind}AiCore_{kind},{kind},AI_VECTOR_CORE,170000000000000{at}.00{at}\t,{time_us},0.5,{blocks},NO,"
        f'"""{inputs}""",{dtypes},FORMAT_ND;NULL,"""{output}""",{dtype},{counters}'
    )


ADD = ("512,4096;512,4096", "DT_BF16;DT_BF16", "512,4096", "DT_BF16")
CONV = ("1,6,12,30,52,16;324,12,16,16;192", "FLOAT16;FLOAT16;FLOAT16", "1,4,12,30,52,16", "FLOAT16")
CAUSAL = ("2048,6144;4,6144;;9,3,6144;4;3;3;", "DT_BF16;DT_BF16;DT_UNDEFINED;DT_BF16;INT32;INT32;BOOL;DT_UNDEFINED")
ROWS = [
    row("Add", 12.5, 40, *ADD, "0.0,0,0.0,10.0,660000,4.0,0.4,7.5,0", at=1),
    row("Fill", 1.5, 1, "2;", "INT64;INT32", "7,9", "INT32", "0.0,0,0.0,9999.9,17999820,0.03,0.0,0.1,555.0", at=2),
    "3,hcom_allReduce__1_0_1,hcom_allReduce_,HCCL,1700000000000003.003\t,500.0,0,0" + ",N/A" * 15,
    row("Conv3DV2", 300.0, 24, *CONV, "290.0,12528000,250.0,0.0,0,0.0,0.0,0.0,96.0", at=4),
    row("CausalConv1d", 150.0, 48, *CAUSAL, "2048,6144;9,3,6144", "DT_BF16;DT_BF16", at=5),
    row("Add", 13.5, 40, *ADD, at=6),
    row("Mul", 2.0, 2, "2048;", "FLOAT;FLOAT", "2048", "FLOAT", at=7),
    row("Mul", 3.0, 8, "64,64;64", "FLOAT;FLOAT", "64,64", "FLOAT", at=8),
    row("my_kernel", 17.5, 5, "5", "1769422", "5", "INT64", at=9),
]
TEXT = "\n".join([HEADER, *ROWS, ""])


@pytest.fixture
def write(tmp_path):
    def write(text, name="kernel_details.csv"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


def test_a_launch_has_its_shapes_and_counters(write):
    profile = al.read_profile(write(TEXT))
    add, fill, exchange, conv = (profile.loc[index] for index in range(4))
    assert (add["name"], add.op_type, add.time_us, add.block_dim) == ("aclnnX_AddAiCore_Add", "Add", 12.5, 40)
    assert (add.input_shapes, add.input_dtypes) == (((512, 4096),) * 2, ("bfloat16",) * 2)
    assert (add.input_formats, fill.input_shapes) == (("ND", "NULL"), ((2,), ()))
    assert (add.aiv_vec_time_us, add.clock_mhz, conv.aic_time_us, conv.clock_mhz) == (4.0, 1650, 290.0, 1800)
    assert (add.start_ns, fill.start_us) == (1700000000000001001, 1.001)
    assert exchange.input_shapes is None
    assert profile.block_dim.isna().tolist() == [index == 2 for index in range(9)]
    assert profile.loc[8, "input_dtypes"] == ("unknown",)
    assert math.isnan(add.aic_mac_time_us)


def test_impossible_counters_are_dropped_and_named(write):
    profile = al.read_profile(write(TEXT))
    assert profile.dropped[1] == "aiv_time_us, aiv_total_cycles, aiv_vec_ratio, cube_utilization"
    assert profile.loc[1, [*profile.dropped[1].split(", "), "clock_mhz"]].isna().all()
    assert profile.loc[1, ["time_us", "aiv_vec_time_us"]].tolist() == [1.5, 0.03]
    assert set(profile.dropped.drop(1)) == {""}


def resaved(delimiter, change=lambda cell: cell):
    rows = [[change(cell) for cell in cells] for cells in csv.reader(io.StringIO(TEXT))]
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        "第三次测量\n\n" + TEXT.replace("\n", "\n\n") + ",,,\n",
        TEXT.replace("\n", ",\n"),
        TEXT.replace(HEADER, HEADER.upper().replace(",", ", ")),
        TEXT.replace(",Name,Type,Accelerator Core,Start Time(us),", ",Op Name,OP Type,Task Type,Task Start Time(us),")
        .replace("Duration(us),Wait", "Task Duration(us),Task Wait")
        .replace("Block Dim", "Block Num"),
        resaved(";", lambda cell: cell.replace(".", ",")),
        resaved("\t"),
        ("备注\n" + TEXT).encode("gbk"),
        TEXT.encode("utf-16"),
    ],
)
def test_other_spellings_give_the_same_profile(write, text):
    assert al.read_profile(write(text, "其他.csv")).equals(al.read_profile(write(TEXT)))


def test_shallow_levels_keep_what_they_have(write):
    names = ["trans_TransData_4", "Conv3DV23", "Conv2D1", "aclnnInplaceRelu_Relu_Relu", "mul_kernel"]
    text = "Op Name,OP Type,Task Duration(us),Block Num,aiv_time(us),aiv_total_cycles,aiv_vec_time(us),aiv_vec_ratio\n"
    profile = al.read_profile(write(text + "".join(f"{name},N/A,4.5,0,0.0,9000,0.0,0.25\n" for name in names)))
    assert profile.op_type.tolist() == ["TransData", "Conv3DV2", "Conv2D", "Relu", ""]
    assert profile[["block_dim", "aiv_time_us", "aiv_vec_time_us", "start_us"]].isna().all(axis=None)
    assert profile.loc[0, ["aiv_total_cycles", "aiv_vec_ratio"]].tolist() == [9000, 0.25]
    problems = al.profile_problems(profile, "910B2")
    assert problems.problem.tolist() == [None, None]
    assert problems.lacks.str.contains("Level1").all()
    with pytest.raises(al.ArgumentError, match="no times for vector cores"):
        al.plots.core_load(al.analyze(al.Fill(64), "910B2"), measured=profile.loc[4])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        (HEADER, "no rows"),
        ("a,b\n1,2\n", "no header has name or op_name"),
        (TEXT[: TEXT.rindex(",0.5,0.2")], "line 10: 20 cells, where the header has 23"),
        (TEXT[: TEXT.index("512,4096") + 3], "line 2"),
        (TEXT.replace(",12.5,", ",12.5us,"), "line 2: duration_us is '12.5us'"),
        (TEXT.replace(",12.5,", ',"1,250",'), "is not a plain number"),
        (TEXT.replace(",12.5,", ",1e999,"), "line 2: duration_us is '1e999'"),
        (TEXT.replace(",12.5,", ",12\0.5,"), "line 2: duration_us .* not a plain number"),
        ("Name,Duration(us)\nAdd,True\n", "line 2: duration_us is 'True'"),
        (TEXT.replace(",12.5,", ',"12"5,'), "',' expected after"),
        (TEXT.replace(ROWS[1], ROWS[1] + "," * 17), "Expected 39 fields in line 3, saw 40"),
        (TEXT.replace(",12.5,", ",N/A,"), "is no duration"),
        (TEXT + "Total,,,,,1000" + "," * 17, "line 11: it is a row of totals"),
        (TEXT.replace("7,9", "7x9"), "line 3: output_shapes .* not a list of shapes"),
        (TEXT.replace("Step Id", "Name"), "more than one column name"),
    ],
)
def test_a_damaged_profile_names_the_place_and_the_cause(write, text, message):
    with pytest.raises(al.FormatError, match=f"kernel_details.csv.*{message}"):
        al.read_profile(write(text))


def test_a_long_profile_keeps_its_rows_and_their_lines(write):
    text = "\n".join([HEADER, *ROWS * 200, ""])
    repeated = pd.concat([al.read_profile(write(TEXT))] * 200, ignore_index=True)
    pd.testing.assert_frame_equal(al.read_profile(write(text)), repeated, check_exact=True)
    two_lines = ROWS[0].replace("3,", '"3\n",', 1)
    with pytest.raises(al.FormatError, match="line 1805: output_shapes"):
        al.read_profile(write(text + "\n".join([two_lines, "", *[ROWS[1].replace("7,9", "7x9")] * 2])))


def test_padded_and_huge_numbers_are_read_beside_missing_ones(write):
    text = f"Name,Duration(us),Wait Time(us)\nAdd,\xa02\t,{2**63}\nAdd,3, N/A \n"
    profile = al.read_profile(write(text))
    assert profile.time_us.tolist() == [2, 3]
    assert profile.wait_us.tolist() == pytest.approx([2**63, math.nan], nan_ok=True)


def test_a_folder_gives_its_one_profile(write, tmp_path):
    with pytest.raises(al.FormatError, match="holds no"):
        al.read_profile(tmp_path)
    write(TEXT, "rank0/ASCEND_PROFILER_OUTPUT/kernel_details.csv")
    assert len(al.read_profile(tmp_path)) == 9
    write(TEXT, "rank1/ASCEND_PROFILER_OUTPUT/kernel_details.csv")
    with pytest.raises(al.FormatError, match=r"holds 2 profiles.*rank1"):
        al.read_profile(tmp_path)


BASIC = "Op Name,Op Type,Task Duration(us),Block Dim,Mix Block Dim,Current Freq,\nmine,vector,30.5,3,NA,1650,\n"
CORES = "block_id,sub_block_id,aic_time(us),aic_cube_time(us),aiv_time(us),aiv_total_cycles,aiv_vec_time(us),\n"


def test_msprof_op_is_drawn_core_by_core(write):
    write(CORES + "".join(f"{i},vector0,NA,NA,{20 + i},33000,{10 + i},\n" for i in range(3)), "op/PipeUtilization.csv")
    folder = write(BASIC, "op/OpBasicInfo.csv").parent
    for path in (folder, folder.parent, folder / "PipeUtilization.csv"):
        profile = al.read_profile(path)
        columns = ["name", "core_kind", "time_us", "clock_mhz", "aiv_time_us", "aiv_total_cycles"]
        assert profile[columns].to_numpy().tolist() == [["mine", "vector", 30.5, 1650, 21, 99000]]
    ax = al.plots.core_load(al.analyze(al.Elementwise("exp", 2**20), "910B2"), measured=profile)
    drawn = {line.get_label(): line.get_xydata().tolist() for line in ax.lines if "measured" in line.get_label()}
    assert drawn == {"measured core": [[0, 20], [1, 21], [2, 22]], "measured V": [[0, 10], [1, 11], [2, 12]]}
    assert ax.get_ylim()[1] > 22
    with pytest.raises(al.ArgumentError, match="has a core 2, and this chip has 2"):
        al.plots.core_load(al.analyze(al.Fill(64), al.Chip.load("910B2").replace(vector_cores=2)), measured=profile)


def test_a_mixed_kernels_blocks_have_two_vector_cores(write):
    rows = (f"{i},cube0,9,8,NA,NA,NA,\n{i},vector0,NA,NA,5,9,1,\n{i},vector1,NA,NA,6,9,1,\n" for i in range(2))
    write(CORES + "".join(rows), "PipeUtilization_2027.csv")
    (cores,) = al.read_profile(write(BASIC, "OpBasicInfo_2027.csv")).per_core
    assert [core["core"] for core in cores] == [0, 0, 1, 1, 2, 3]
    assert cores[0]["aic_mac_time_us"] == 8


def test_mean_counters_are_drawn_as_lines(write):
    profile = al.read_profile(write(TEXT))
    result = al.analyze(al.profile_problems(profile).problem[0], "910B3")
    lines = [
        line for line in al.plots.core_load(result, measured=profile.loc[0]).lines if "measured" in line.get_label()
    ]
    assert [(line.get_label()[9:], line.get_ydata()[0]) for line in lines] == [("core", 10), ("MTE2", 7.5), ("V", 4)]
    with pytest.raises(al.ArgumentError, match="several kernels"):
        al.plots.core_load(result, measured=profile)


def test_modelled_launches_become_problems_ranked_by_their_share(write):
    table = al.profile_problems(write(TEXT), "910B2")
    assert table.index.tolist() == [3, 4, 0, 7, 6, 1]
    assert table.loc[0, ["launches", "time_us", "share"]].tolist() == [2, 13.0, 26 / 1000]
    assert table.problem.tolist() == [
        al.Conv3d((1, 192, 6, 30, 52), 192, 3, padding=(0, 1, 1)),
        al.CausalConv1d([683, 683, 682], 6144, has_initial_state=True, cache_indices=range(3), num_cache_lines=9),
        al.Elementwise("add", (512, 4096), "bfloat16"),
        None,
        al.Elementwise("muls", 2048, "float32", scalar=1),
        al.Fill((7, 9), "int32"),
    ]
    assert "stride (taken as (1, 1, 1))" in table.lacks[3]
    assert "seq_lens (taken as equal)" in table.lacks[4]
    assert table.lacks[[0, 7]].tolist() == ["", "Broadcasting is not modelled."]
    on_40_cores = al.plan(table.problem[0], "910B2", block_dim=40)
    assert table.predicted_us[0] == al.analyze(table.problem[0], "910B2", on_40_cores).time_us
    assert table.accuracy[3].endswith("not on single layers")


def test_the_user_supplies_what_the_profile_lacks(write):
    conv = {"kernel_size": 3, "stride": 1, "padding": (0, 1, 1), "dilation": 1, "groups": 1}
    causal = {"seq_lens": [2000, 40, 8], "activation": None, "has_initial_state": [1, 0, 0]}
    table = al.profile_problems(write(TEXT), **conv, **causal)
    assert table.lacks[[3, 4]].tolist() == ["", ""]
    assert (table.problem[4].seq_lens, table.problem[4].activation) == ((2000, 40, 8), None)
    assert len(al.calibrate("910B2", table).calibration.timings) == 5
    wrong = al.profile_problems(write(TEXT), stride=2, seq_lens=[2048])
    assert "do not follow from" in wrong.lacks[3]
    assert "do not fit its 3 sequences" in wrong.lacks[4]
    with pytest.raises(al.ArgumentError, match="Timing 0: Its profile lacks kernel_size"):
        al.calibrate("910B2", al.profile_problems(write(TEXT)))


def test_a_grouped_pointwise_launch_is_not_taken_for_a_dense_one(write):
    def problem(weight):
        launch = row("Conv3DV2", 9.0, 24, f"1,256,4,32,32;{weight}", "FLOAT16;FLOAT16", "1,256,4,32,32", "FLOAT16")
        return al.profile_problems(write(f"{HEADER}\n{launch}\n"))["problem"].item()

    assert problem("256,256,1,1,1").pointwise
    assert problem("256,64,1,1,1") is None


@pytest.mark.parametrize(
    ("kind", "blocks", "rounds", "mhz", "expected"),
    [
        ("aiv", 48, 1, 1800, 1800),  # on 48 cores
        ("aiv", 48, 2, 1800, 1800),  # on 40
        ("aiv", 96, 2, 1850, 1850),
        ("aiv", 1000, 21, 1800, 1800),
        ("aiv", 1000, 25, 1500, 1500),
        ("aic", 24, 2, 1500, 1500),  # on 20
        ("aiv", 40, 1, 800, 800),  # a slowed clock is certain while every chip has enough cores
        ("aiv", 48, 1, 1200, 1200),  # or while two rounds would need an impossible clock
        ("aiv", 48, 1, 800, math.nan),  # this could also be two rounds at 1600 MHz
    ],
)
def test_the_clock_allows_for_more_blocks_than_cores(write, kind, blocks, rounds, mhz, expected):
    header = f"Op Name,Task Duration(us),Block Num,{kind}_time(us),{kind}_total_cycles\n"
    launch = f"mine,{10 * rounds + 2},{blocks},{10 * rounds},{10 * mhz * blocks}\n"  # each block takes 10 µs
    assert al.read_profile(write(header + launch)).clock_mhz[0] == pytest.approx(expected, nan_ok=True)


def test_a_profile_may_be_a_dataframe():
    table = pd.DataFrame({"Name": ["Add1", "Relu2"], "Duration(us)": [3.5, 12.0], "Block Dim": [48, 8]})
    assert al.read_profile(table)[["name", "time_us", "block_dim"]].values.tolist() == [
        ["Add1", 3.5, 48],
        ["Relu2", 12, 8],
    ]


def test_start_times_that_a_spreadsheet_rounded_are_missing(tmp_path):
    (path := tmp_path / "p.csv").write_text("Name,Start Time(us),Duration(us)\nAdd,1.70001E+15,2\nMul,1.70001E+15,3\n")
    profile = al.read_profile(path)
    assert profile.time_us.tolist() == [2, 3]
    assert profile.start_us.isna().all()
