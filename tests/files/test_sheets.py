import numpy as np
import pytest

import ascend_lab as al

LENGTHS = "id,prompt_len,note\n1,374,你好\n2,4096,\n3,12,x\n"
LAYERS = """name,n,cin,d,h,w,cout,kernel,stride,padding,calls
下采样,1,96,5,60,104,192,3x3x3,1x2x2,1,4
head,2,3,8,32,32,16,1,,,
"""
TIMES = "dim,seq_len,batch,baseDim,Time (ms)\n6144,2048,1,3072,0.125\n4096,512,4,,0.08\n"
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
    for content in ("", text.partition("\n")[0], cut, '{"a": 1}', b"PK\x03\x04\xff\xfe", text.encode("utf-16")):
        with pytest.raises(al.FormatError, match="表 1"):
            read(saved(tmp_path, content))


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


@pytest.mark.parametrize("text", ["length,note\n512,\n512,\n1024,", "Run 1\n512\n512\n1024", "2024_x\n512\n512\n1024"])
def test_lengths_that_only_resemble_a_mistake_are_read(text, tmp_path):
    assert al.read_lengths(saved(tmp_path, text)) == [512, 512, 1024]


def test_a_presets_own_dtype_and_another_kernels_column_are_notes(tmp_path):
    (timing,) = al.read_times(saved(tmp_path, "name,dtype,activation,time_us\nr3d18_down,fp16,relu,9"), "910B2")
    assert timing.problem == al.workloads.get("r3d18_down")
