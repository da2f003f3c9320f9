import csv
import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

import ascend_lab as al
from ascend_lab._util.files import read_text
from ascend_lab.formats.opening import SUFFIXES, read_study

LENGTHS = "id,prompt_len,note\n1,374,你好\n2,4096,\n3,12,x\n"
LAYERS = """name,n,cin,d,h,w,cout,kernel,stride,padding,calls
下采样,1,96,5,60,104,192,3x3x3,1x2x2,1,4
head,2,3,8,32,32,16,1,N/A,0,1
"""
TIMES = "dim,seq_len,batch,baseDim,Time (ms)\n6144,2048,1,3072,0.125\n4096,512,4,N/A,0.08\n"
EXPECTED = {
    "lengths": (LENGTHS, al.read_lengths, [374, 4096, 12]),
    "layers": (
        LAYERS,
        lambda path: [
            (layer, calls) for each in [al.read_layers(path)] for layer, calls in zip(each, each.calls, strict=True)
        ],
        [(al.Conv3d((1, 96, 5, 60, 104), 192, 3, (1, 2, 2), 1), 4), (al.Conv3d((2, 3, 8, 32, 32), 16, 1), 1)],
    ),
    "times": (
        TIMES,
        lambda path: [(m.problem, m.time_us, m.tiling and m.tiling.base_dim) for m in al.read_times(path, "910B2")],
        [(al.CausalConv1d([2048], 6144), 125, 3072), (al.CausalConv1d([512] * 4, 4096), 80, None)],
    ),
}
SAVED_AS = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "semicolons": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "capitals": str.upper,
    "spaces": lambda text: text.replace(",", " , "),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n,,\n\n"),
    "title": lambda text: "线上流量, 2026\n\n" + text,
    "quoted": lambda text: "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines()),
    "no last newline": str.rstrip,
    "GBK": lambda text: ("线上流量\n" + text).encode("gbk"),
    "Unicode text": lambda text: text.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
}


def saved(tmp_path, text):
    (path := tmp_path / "表 1.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


@pytest.mark.parametrize("how", SAVED_AS)
@pytest.mark.parametrize("kind", EXPECTED)
def test_files_as_people_save_them(kind, how, tmp_path):
    text, read, expected = EXPECTED[kind]
    assert read(saved(tmp_path, SAVED_AS[how](text))) == expected


@pytest.mark.parametrize("kind", EXPECTED)
def test_empty_cut_and_wrong_files_are_refused(kind, tmp_path):
    text, read, _ = EXPECTED[kind]
    cut = text[: text.rindex("\n", 0, -1) + 4]
    for content in ("", text.partition("\n")[0], cut, '{"a": 1}', b"PK\x03\x04\xff\xfe"):
        with pytest.raises(al.FormatError, match="表 1"):
            read(saved(tmp_path, content))


@pytest.mark.filterwarnings("ignore:.*Took the numbers")
@pytest.mark.parametrize("text", ["374\n12\n", "Requests on Monday\nsize\n374\n\n12", "长度\r\n374.0\r\n12\r\n"])
def test_one_column_needs_no_known_header(text, tmp_path):
    assert al.read_lengths(saved(tmp_path, text)) == [374, 12]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("length\n1.024\n512\n", "'1.024'"),
        ('length\n"1,024"\n512\n', "'1,024'"),
        ("length\n1,024\n512\n", "line 2"),
        ("id,length\n1,\n", "line 2"),
        ("length\n5\n0\n", "line 3.*no length"),
        ("length,input_len\n1,2\n", "column="),
        ("id,length\n1,5\nTotal,5\n", "totals"),
        ("1,374\n2,12\n", "line 1: length is '1,374'"),
    ],
)
def test_ambiguous_lengths_name_the_cause(text, cause, tmp_path):
    with pytest.raises(al.FormatError, match=cause):
        al.read_lengths(saved(tmp_path, text))


def test_a_misspelt_column_does_not_leave_its_default(tmp_path):
    with pytest.raises(al.FormatError, match=r"'strid'. Did you mean 'stride'"):
        al.read_layers(saved(tmp_path, LAYERS.replace("stride", "strid")))


def test_times_need_a_unit_and_find_problems_by_name(tmp_path):
    with pytest.raises(al.FormatError, match="unit"):
        al.read_times(saved(tmp_path, TIMES.replace("Time (ms)", "time")), "910B2")
    path, mine = saved(tmp_path, "name,time_us\nwan21_dec_mid,170\nmine,9\n"), al.Fill(4096)
    times = al.read_times(path, "910B2", {"mine": mine})
    assert [each.problem for each in times] == [al.workloads.get("wan21_dec_mid"), mine]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,dtype,time_us\nr3d18_down,float32,9", "dtype would be ignored"),
        ("batch,input_shape,cout,kernel,time_us\n8,1x16x8x32x32,16,3,9", "input_shape and its n disagree"),
        ("input_shape,cout,k,s,s_d,s_h,s_w,time_us\n1x16x8x32x32,16,3,2,1,1,1,9", "stride and its columns"),
        ("cin,c_in,d,h,w,cout,kernel,time_us\n16,64,8,8,8,16,3,9", "disagree"),
        ("input_shape,cout,kernel,stride,time_us\n1x16x8x32x32,16,3,#N/A,9", "#N/A"),
        ("dim,batch,seq_lens,time_us\n64,3,5 6,9", "batch is 3"),
        *(
            (f'dim,seq_lens,time_us\n64,"{cell}",9', "one length or several")
            for cell in ("4,096", "1,234,567", "4x1024")
        ),
    ],
)
def test_a_cell_is_never_ignored_or_guessed_at(text, cause, tmp_path):
    with pytest.raises(al.FormatError, match=cause):
        al.read_times(saved(tmp_path, text), "910B2")


def test_one_length_is_that_of_the_whole_batch(tmp_path):
    timings = al.read_times(saved(tmp_path, 'dim,batch,seq_lens,time_us\n64,2,512,9\n64,,"374,396,879",9'), "910B2")
    assert [each.problem.seq_lens for each in timings] == [(512, 512), (374, 396, 879)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("8k\n512\n300", "8k"),
        ("about 374\n512\n300", "about"),
        ("512\n4.10E+03", "4.10E"),
        ("id,length\n1,5\n2,7\nGrand Total,12", "totals"),
        ("id,length\n1,5\n2,7\n,12", "total"),
    ],
)
def test_a_length_is_never_dropped_and_a_total_never_counted(text, cause, tmp_path):
    with pytest.raises(al.FormatError, match=cause):
        al.read_lengths(saved(tmp_path, text))


def test_lengths_as_numpy_saves_them(tmp_path):
    np.savetxt(tmp_path / "lengths.csv", [374, 4096, 1])
    assert al.read_lengths(tmp_path / "lengths.csv") == [374, 4096, 1]


@pytest.mark.filterwarnings("ignore:.*Took the numbers")
@pytest.mark.parametrize("text", ["length,note\n512,\n512,\n1024,", "Run 1\n512\n512\n1024", "2024_x\n512\n512\n1024"])
def test_lengths_that_only_resemble_a_mistake_are_read(text, tmp_path):
    assert al.read_lengths(saved(tmp_path, text)) == [512, 512, 1024]


def test_a_presets_own_dtype_and_another_kernels_column_are_notes(tmp_path):
    (timing,) = al.read_times(saved(tmp_path, "name,dtype,activation,time_us\nr3d18_down,fp16,relu,9"), "910B2")
    assert timing.problem == al.workloads.get("r3d18_down")


def workbook(tmp_path, *texts, merged=()):
    book = openpyxl.Workbook()
    book.active.append(["About this file"])
    for text in texts:
        sheet = book.create_sheet()
        for row in csv.reader(io.StringIO(text)):
            sheet.append([int(cell) if cell.isdecimal() else cell or None for cell in row])
        for area in merged:
            sheet.merge_cells(area)
    book.save(path := tmp_path / "表.xlsx")
    return path


def json_lines(tmp_path, text):
    (path := tmp_path / "trace.jsonl").write_text(pd.read_csv(io.StringIO(text)).to_json(orient="records", lines=True))
    return path


def frame(_, text):
    return pd.read_csv(io.StringIO(text), keep_default_na=False)


@pytest.mark.parametrize("form", [workbook, json_lines, frame])
@pytest.mark.parametrize("kind", EXPECTED)
def test_workbooks_json_lines_and_dataframes(kind, form, tmp_path):
    text, read, expected = EXPECTED[kind]
    assert read(form(tmp_path, text)) == expected


@pytest.mark.parametrize("form", [workbook, json_lines])
def test_open_takes_them_too(form, tmp_path):
    chip, path = al.Chip.load("910B2"), form(tmp_path, LAYERS)
    assert path.suffix in SUFFIXES
    assert list(read_study(path, chip).problems) == [layer for layer, _ in EXPECTED["layers"][2]]
    study = read_study(form(tmp_path, LENGTHS), chip, like=al.CausalConv1d([1], 64))
    assert list(study.problems) == [al.CausalConv1d([374, 4096, 12], 64)]


def test_a_trace_with_lists_in_it(tmp_path):
    lines = [json.dumps({"timestamp": 0, "input_length": n, "output_length": 5, "hash_ids": [0, 1]}) for n in (70, 13)]
    assert al.read_lengths(saved(tmp_path, "\n\n".join(lines))) == [70, 13]
    with pytest.raises(al.FormatError, match=r"line 2.*JSON"):
        al.read_lengths(saved(tmp_path, "\n".join(lines)[:-4]))
    with pytest.raises(al.FormatError, match=r"line 1.*read_json"):
        al.read_lengths(saved(tmp_path, f"[{lines[0]}]"))
    with pytest.raises(al.FormatError, match="line 3: input_length is ''"):
        al.read_lengths(saved(tmp_path, "\n".join([*lines, '{"timestamp": 1}'])))


def test_lengths_in_pandas():
    assert al.read_lengths(pd.DataFrame([374, 12])) == al.read_lengths(pd.Series([374.0, 12.0])) == [374, 12]
    assert al.read_lengths(pd.Series([8, 8, 5], name="length").value_counts()) == [8, 8, 5]
    with pytest.raises(al.FormatError, match="DataFrame, row 1: length is ''"):
        al.read_lengths(pd.DataFrame({"prompt": ["a\nb" * 10**5, "c"], "length": pd.array([5, None], "Int64")}))


def test_a_workbook_that_is_unclear_or_damaged(tmp_path):
    with pytest.raises(al.FormatError, match=r"Sheet1.*Sheet2.*sheet_name"):
        al.read_lengths(workbook(tmp_path, LENGTHS, LENGTHS))
    with pytest.raises(al.FormatError, match=r"row 2: stride is '=1\+1'"):
        al.read_layers(workbook(tmp_path, "input_shape,cout,kernel,stride\n1x16x8x8x8,16,3,=1+1"))
    path = workbook(tmp_path, LENGTHS)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(al.FormatError, match="not a whole"):
        al.read_lengths(path)


@pytest.mark.parametrize(
    "label",
    [
        "Average",
        "Max",
        "MIN:",
        "P99",
        "汇总",
        "合计\uff1a",
        "平均长度",
        "Total (2 rows)",
        "All",
        "Mean prompt length",
        "全部合计",
        "總計",
        "Gesamtergebnis",
    ],
)
@pytest.mark.parametrize(
    "text", ["id,length\na,5\nb,8\n{},7", "length,note\n5,\n8,\n7,{}", "day,id,length\n1,a,5\n1,b,8\n,{},7"]
)
def test_a_summary_row_is_no_request(text, label, tmp_path):
    with pytest.raises(al.FormatError, match=r"line 4.*Remove"):
        al.read_lengths(saved(tmp_path, text.format(label)))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,length\n1,5\n2,8\nTotaal,13", "line 4: id is 'Totaal'"),
        ("length,\n5,\n8,\n7,Mean", "line 4: 'Mean'"),
        ("374个\n512\n300", "line 1: length is '374个'"),
        ("size\n374 tok\n512\n300", "line 2: length is '374 tok'"),
        ("≈374\n512\n300", "line 1"),
        ("output_len\n5\n8", "line 1.*column='output_len'"),
        ("GeneratedTokens\n5\n8", "column="),
        ("输出长度\n5\n8", "column="),
        ("length,占比\n5,0.75\n8,0.25", "line 2: 占比 is '0.75'.*count"),
        ("length,count\n5,1\n8,-1", "line 3: count is '-1'"),
        ('note,length\n"two\nlines",5\nx,0', "line 4"),
    ],
)
def test_what_may_not_be_a_prompt_is_refused(text, cause, tmp_path):
    with pytest.raises(al.FormatError, match=cause):
        al.read_lengths(saved(tmp_path, text))


def test_a_lone_column_is_never_taken_in_silence(tmp_path):
    assert al.read_lengths(saved(tmp_path, "output_len\n5\n8"), column="output_len") == [5, 8]
    with pytest.warns(UserWarning, match="line 1.*'size'"):
        assert al.read_lengths(saved(tmp_path, "size\n5\n8")) == [5, 8]


@pytest.mark.parametrize(
    "header", ["length,count", "Prompt Len,num_requests", "输入长度(tokens),请求数", "len,Frequency"]
)
def test_a_histogram_keeps_its_counts(header, tmp_path):
    assert al.read_lengths(saved(tmp_path, f"{header}\n128,3\n256,0\n512,1")) == [128, 128, 128, 512]


@pytest.mark.parametrize(
    "text",
    [
        "at,length,effort\n0,5,max\n1,8,max\n1.5,3,low",
        "Prompt length\nid,length,finish\n1,5,length\n2,8,stop\n3,3,stop",
    ],
)
def test_ordinary_words_are_no_summary_and_no_header(text, tmp_path):
    assert al.read_lengths(saved(tmp_path, text)) == [5, 8, 3]


MERGED = "input_shape,cout,kernel,stride,dtype\n1x16x8x8x8,16,3,2,float32\n1x16x8x8x8,32,3,,\n"


def test_merged_cells(tmp_path):
    _, second = al.read_layers(workbook(tmp_path, MERGED, merged=["D2:D3", "E2:E3"]))
    assert second == al.Conv3d((1, 16, 8, 8, 8), 32, 3, stride=2, dtype="float32")
    for lost in (saved(tmp_path, MERGED), pd.read_csv(io.StringIO(MERGED))):
        with pytest.raises(al.FormatError, match=r"(line 3|row 1): Its stride is empty, below '2.*N/A"):
            al.read_layers(lost)
    by_axis = "input_shape,cout,kernel,s_d,s_h,s_w\n1x16x8x8x8,16,3,1,2,2\n1x16x8x8x8,32,3,,,\n"
    with pytest.raises(al.FormatError, match="line 3: Its s_d is empty"):
        al.read_layers(saved(tmp_path, by_axis))


def test_an_empty_cell_that_is_not_in_doubt_is_the_default(tmp_path):
    for path in (workbook(tmp_path, MERGED), saved(tmp_path, MERGED.replace("2,float32", "1,fp16"))):
        assert list(al.read_layers(path))[1] == al.Conv3d((1, 16, 8, 8, 8), 32, 3)
    mixed = "name,input_shape,cout,k,dim,seq_len,time_us\na,1x16x8x8x8,16,3,,,9\nb,,,,64,5,9\nr3d18_down,,,,,,9"
    problems = [each.problem for each in al.read_times(saved(tmp_path, mixed), "910B2")]
    assert problems[1:] == [al.CausalConv1d([5], 64), al.workloads.get("r3d18_down")]


def test_an_empty_tiling_cell_is_pointed_out(tmp_path):
    with pytest.warns(UserWarning, match="line 3: Its basedim is empty, below '3072'"):
        al.read_times(saved(tmp_path, TIMES.replace("N/A", "")), "910B2")


@pytest.mark.filterwarnings("error")
def test_chinese_headers(tmp_path):
    header = "序号,层名,批大小,输入通道,深度,高度,宽度,输出通道数,卷积核大小,步长(D×H×W),填充,膨胀,分组,数据类型,偏置"
    text = f"{header},耗时\uff08毫秒\uff09\n1,下采样,2,32,8,16,24,64,3,1×2×2,1,1,2,bf16,否,0.25"
    (timing,) = al.read_times(saved(tmp_path, text.encode("gbk")), "910B2")
    assert timing.problem == al.Conv3d((2, 32, 8, 16, 24), 64, 3, (1, 2, 2), 1, groups=2, bias=False, dtype="bf16")
    assert (timing.name, timing.time_us) == ("下采样", 250)


@pytest.mark.parametrize("column", ["时间步长", "conv_stride_size", "边缘填充"])
def test_an_unknown_column_that_would_change_the_layer_is_refused(column, tmp_path):
    with pytest.raises(al.FormatError, match=f"line 2: {column} is '2'"):
        al.read_layers(saved(tmp_path, f"input_shape,cout,kernel,{column}\n1x16x8x8x8,16,3,2"))


@pytest.mark.parametrize(
    ("cell", "flags"), [("False", (False, False)), ("yes", (True, True)), ("0 1", (False, True)), ("", None)]
)
def test_initial_state_keeps_its_three_meanings(cell, flags, tmp_path):
    text = f"Op Name,dim,seq_lens,has_initial_state,Task Duration(us)\nconv,64,5 6,{cell},9.5"
    (timing,) = al.read_times(saved(tmp_path, text), "910B2")
    assert (timing.problem.has_initial_state, timing.time_us) == (flags, 9.5)


def attributes(tmp_path, strides, pads):
    text = f'input_shape,cout,kernel_shape,strides,pads\n1x16x8x8x8,16,3,"{strides}","{pads}"'
    return al.read_layers(saved(tmp_path, text))


@pytest.mark.parametrize(
    ("pads", "pairs"),
    [
        ("1,1,1,1,1,1", ((1, 1), (1, 1), (1, 1))),
        ("[0, 1, 1, 0, 1, 1]", ((0, 0), (1, 1), (1, 1))),
        ("0,0,1,1,1,1", ((0, 0), (1, 1), (1, 1))),
        ("2,1,1,0,1,1", ((2, 0), (1, 1), (1, 1))),
        ("2,0,1,1,1,1", ((2, 0), (1, 1), (1, 1))),
        ("[[0, 1], [0, 1], [0, 1]]", ((0, 1), (0, 1), (0, 1))),
    ],
)
def test_five_strides_and_six_pads(pads, pairs, tmp_path):
    (layer,) = attributes(tmp_path, "[1, 1, 1, 2, 2]", pads)
    assert (layer.stride, layer.padding) == ((1, 2, 2), pairs)


@pytest.mark.parametrize(
    ("strides", "pads", "cause"),
    [("1,2,2,2,1", "0", "'1,2,2,2,1'.*three"), ("1", "0,0,0,1,1,1", "'0,0,0,1,1,1'.*ONNX")],
)
def test_an_order_in_doubt_is_refused(strides, pads, cause, tmp_path):
    with pytest.raises(al.FormatError, match=f"line 2.*{cause}"):
        attributes(tmp_path, strides, pads)


@pytest.mark.parametrize(("cells", "layout"), [(",", "NCDHW"), ("ndc1hwc0,", "NDC1HWC0"), (",no", "NDC1HWC0")])
def test_the_layout_is_pytorchs_unless_the_row_gives_one(cells, layout, tmp_path):
    (layer,) = al.read_layers(saved(tmp_path, f"input_shape,cout,kernel,layout,pointwise\n1x16x8x8x8,16,1,{cells}"))
    assert layer.layout == layout


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "utf-16"])
def test_the_first_character_does_not_change_how_a_file_is_decoded(encoding, tmp_path):
    for first in (*map(chr, range(32, 127)), "\x1b", "输"):
        (path := tmp_path / "lengths.csv").write_bytes(f"{first} 五月\n输入长度\n5\n8\n".encode(encoding))
        assert read_text(path) == f"{first} 五月\n输入长度\n5\n8\n"


@pytest.mark.parametrize("name", ["n", "size", "0", "", "Anzahl"])
def test_a_histogram_whose_counts_have_an_unknown_name_is_refused(name, tmp_path):
    with pytest.raises(al.FormatError, match="may be a count"):
        al.read_lengths(saved(tmp_path, f"length,{name}\n100,2\n200,1\n300,7"))


@pytest.mark.parametrize(
    "text",
    [
        "length,output_len\n5,9\n8,1\n3,4",
        "n,length\n1,5\n2,8\n3,3",
        "task,length\nchat,5\ncode,8\nsummary,3",
        "note,length\n最大的一层,5\nb,8\nc,3",
        '{"prompt": "max", "length": 5}\n{"prompt": "b", "length": 8}\n{"prompt": "Total", "length": 3}',
    ],
)
def test_other_columns_of_requests_are_no_counts_and_no_summary(text, tmp_path):
    assert al.read_lengths(saved(tmp_path, text)) == [5, 8, 3]


def test_a_workbooks_sum_of_its_column_is_no_request(tmp_path):
    with pytest.raises(al.FormatError, match="SUM"):
        al.read_lengths(workbook(tmp_path, "length\n100\n200\n=SUM(A2:A3)"))


def test_a_header_that_was_merged_over_three_columns_is_refused(tmp_path):
    path = saved(tmp_path, "name,cin,d,h,w,kernel,,,cout\na,16,8,32,32,1,3,3,32")
    for table in (path, pd.read_csv(path)):
        with pytest.raises(al.FormatError, match=r"no header.*kernel_d"):
            al.read_layers(table)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name;time_us\nfill_1m;160\nfill_1m;2.464", "line 3.*thousands"),
        ("name,Task Duration(us),time_s\nfill_1m,12,1700", "exactly one column of times"),
    ],
)
def test_a_doubtful_time_is_refused(text, cause, tmp_path):
    with pytest.raises(al.FormatError, match=cause):
        al.read_times(saved(tmp_path, text), "910B2")
