import os
import random
from pathlib import Path

import draws
import numpy as np
import pytest

import ascend_lab as al
from ascend_lab import runtime as rt
from ascend_lab.formats.study.bookmark import Bookmark

CHIP = al.Chip.load("910B2")
VERSION_1 = Path(__file__).with_name("study_version_1.toml")  # as users hold it: never edit or regenerate
NASTY = 'a "层"\r\n"""\\ \x00\t[[problem]]\n[\n  1,\n]'


@al.kernel(space={"length": (16, 32)}, outputs=lambda x, order: {"y": x})
def copy(core, x, order, y, *, length=16):
    rt.TPipe(core)


def halve(x):
    return x / 2


def scale(y, inputs, scratch, count):
    rt.muls(y, inputs[0], 0.5, count)


def round_trip(study, tmp_path, **options):
    study.save(tmp_path / "研究.toml")
    return al.Study.load(tmp_path / "研究.toml", **options)


def test_version_1_opens_whole():
    study = al.Study.load(VERSION_1)
    assert (study.title, study.notes) == ("Qwen 与 Wan", "Two lines\nof notes.")
    assert list(study.problems) == [
        al.CausalConv1d([1000, 1048], 6144, activation=None, has_initial_state=[True, False], cache_indices=[4, 2]),
        al.Conv3d((1, 96, 5, 60, 104), 192, 3, (1, 2, 2), [(2, 0), (1, 1), (1, 1)], dtype="bfloat16"),
        al.Fill((3, 1000), "float32", 1.5),
        al.Elementwise("muls", 4096, "float16", scalar=3),
    ]
    assert (study.problems.names, study.problems.calls) == (("prefill", "down", "fill", "scale"), (48, 4, 1, 1))
    assert study.tilings["prefill"] == {"even": al.CausalConv1dTiling(base_dim=3072, token_block_size=86)}
    assert (study.tilings["down"]["narrow"].m_l0, study.tilings["fill"]["two cores"].block_dim) == (64, 2)
    first, second = study.measurements
    assert first == al.Measurement(study.problems[0], 101.5, study.tilings["prefill"]["even"], l2="warm", name="run 1")
    assert second == al.Measurement(al.Fill(64), 12, host_timed=True)
    assert (study.chip.name, study.chip.vector_cores, study.chip.clock_mhz) == ("910B3", 40, 1586)
    assert "clock_mhz" in study.chip.calibration.fitted


@pytest.mark.parametrize("seed", range(40))
def test_round_trips(seed, tmp_path):
    rng = random.Random(seed)
    conv, causal = draws.conv3d_problem(rng), draws.causal_problem(rng)
    stream, stream_tiling = draws.stream_launch(rng, CHIP, 1, 10**6)
    problems = {NASTY: (conv, 3), "causal": causal, "stream": stream}
    tilings = {
        NASTY: {NASTY: draws.conv3d_tiling(rng, conv, CHIP), "vendor": al.vendor_tiling(conv, CHIP)},
        "causal": {"mine": draws.causal_tiling(rng, causal, CHIP).replace(base_dim=rng.randint(1, 99))},
        "stream": {"": stream_tiling},
    }
    times = [al.Measurement(causal, rng.random() * 99, name=NASTY), al.Measurement(al.Fill(9), 2, stream_tiling)]
    study = al.Study(problems, CHIP.replace(clock_mhz=1000 + seed, l2="warm"), tilings, times, NASTY, NASTY)
    loaded = round_trip(study, tmp_path)
    assert loaded == study
    assert (loaded.problems.names, loaded.problems.calls) == (tuple(problems), (3, 1, 1))
    assert al.to_record(conv, CHIP, loaded.tilings[NASTY]["vendor"]) == al.to_record(conv, CHIP)


def test_a_calibration_and_odd_values_survive(tmp_path):
    batches = [al.CausalConv1d([tokens], 4096) for tokens in (4096, 8192, 16384)]
    chip = al.calibrate(CHIP, list(zip(batches, (131, 246, 478), strict=True)))
    loaded = round_trip(al.Study([al.Fill(8, value=np.nan), al.Fill(8, value=-np.inf)], chip), tmp_path)
    assert loaded.chip == chip
    assert loaded.chip.calibration == chip.calibration
    assert np.isnan(loaded.problems[0].value)
    assert loaded.problems[1].value == -np.inf


def test_code_is_named_and_never_stored(tmp_path):
    custom = copy.problem(x=al.TensorSpec((4, 16), "float16"), order=np.arange(4, dtype=np.int32))
    problems = {"own": custom, "op": al.Elementwise(scale, 64, expected=halve)}
    study = al.Study(problems, CHIP, {"own": {"long": al.plan(custom, CHIP, length=32)}})
    with pytest.raises(al.FormatError, match=r"your own 'copy'.*kernels="):
        round_trip(study, tmp_path)
    assert round_trip(study, tmp_path, kernels=[copy, halve, scale]) == study


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("format_version = 1", "format_version = 3", "is 3.*Upgrade"),
        ("format_version = 1", "", "no format_version"),
        ("notes =", "note =", "'note'. Did you mean 'notes'"),
        ("dim = 6144", "dmi = 6144", "prefill.*'dmi'"),
        ("base_dim", "base_dmi", "'base_dmi'. Did you mean 'base_dim'"),
        ("time_us = 101.5", "time_ms = 101.5", "measurement 1.*'time_ms'"),
        ("vector_cores", "vector_core", "'vector_core'"),
        ("dim = 6144", 'dim = "wide"', "prefill.*dim"),
        ('op = "muls"', 'op = { function = "os.system" }', "your own 'os.system'"),
        ("[[problem]]", "[[problem]", "not valid TOML"),
        ("calls = 4\n", 'calls = "4"\n', r"study.toml: problem 2 \('down'\): calls must be a number, not '4'"),
        ("time_us = 12.0", "", "measurement 2 lacks time_us"),
        ("[128.0, 151.0, 126.0]", "[128.0, 151.0]", "chip.costs.gm_to_ub must be three numbers"),
        ('name = "910B3"\narch = 2201\ncube_cores = 20', 'name = "mine"\narch = 2201', "chip lacks cube_cores"),
        ("[chip]", "[other_chip]\n[chip]", r"starts with \[\[other_chip\]\]"),
    ],
)
def test_a_wrong_edit_is_named(old, new, cause, tmp_path):
    text = VERSION_1.read_text("utf-8")
    assert old in text
    (path := tmp_path / "study.toml").write_text(text.replace(old, new, 1), "utf-8")
    with pytest.raises(al.FormatError, match=cause):
        al.Study.load(path)


def test_numbers_are_saved_in_rows_and_names_as_they_are(tmp_path):
    conv = al.Conv3d((1, 16, 5, 8, 8), 16, 3, padding=[(2, 0), (1, 1), (1, 1)])
    study = al.Study({"a,b,]": conv}, CHIP, bookmark=Bookmark("a,b,]", {"net": ["a,b,]"]}))
    assert round_trip(study, tmp_path).bookmark == study.bookmark
    assert "\npadding = [[2, 0], [1, 1], [1, 1]]\n" in (tmp_path / "研究.toml").read_text("utf-8")


def test_a_study_cut_anywhere_is_refused(tmp_path):
    text, path = VERSION_1.read_text("utf-8"), tmp_path / "study.toml"
    for length in [index for index, letter in enumerate(text.rstrip()) if letter == "\n"]:
        path.write_text(text[: length + 1], "utf-8")
        with pytest.raises(al.FormatError):
            al.Study.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "study.toml").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(al.ArgumentError, match="No space"):
        al.Study(al.Fill(8), CHIP).save(path, overwrite=True)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_callbacks_of_one_name_are_told_apart(tmp_path):
    first, second = (lambda y, inputs, scratch, count: None for _ in range(2))
    study = al.Study([al.Elementwise(first, 64), al.Elementwise(second, 64)], CHIP)
    study.save(path := tmp_path / "study.toml")
    for kernels, cause in (([first, second], "Pass a dict"), ([second], r"<lambda> \(2\)")):
        with pytest.raises(al.AscendLabError, match=cause):
            al.Study.load(path, kernels)
    assert al.Study.load(path, {"<lambda>": first, "<lambda> (2)": second}) == study


def test_a_chip_of_unknown_memory_size_stays_so(tmp_path):
    (chip := al.Chip.load("910B2").replace(gm_bytes=None)).save(tmp_path / "chip.toml")
    assert al.Chip.load(tmp_path / "chip.toml") == chip


def test_tilings_on_other_chips_stay_with_them(tmp_path):
    fills = {"a": al.Fill(4096), "b": al.Fill(8192)}
    one, two = (al.plan(fills["a"], CHIP, block_dim=count) for count in (1, 2))
    mine = CHIP.replace(vector_cores=4)
    study = al.Study(fills, CHIP, {"a": {"x": one}}, other_chips={"910B3": {"b": {"y": two}}, mine: {"a": {"z": two}}})
    assert round_trip(study, tmp_path) == study
    assert "format_version = 2" in (tmp_path / "研究.toml").read_text("utf-8")
    assert study.replace(chip="910B3").tilings == {"b": {"y": two}}
    assert study.replace(chip="910B3").replace(chip=CHIP) == study
    assert list(study.replace(problems={"a": fills["a"]}).other_chips) == [mine]
    with pytest.raises(al.ArgumentError, match="each chip only once"):
        study.replace(other_chips={CHIP: {}})
    round_trip(study.replace(other_chips={}), tmp_path)
    assert "format_version = 1" in (tmp_path / "研究.toml").read_text("utf-8")  # which the first release opens


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("follow = true", 'follow = "yes"', "bookmark.follow must be true or false, not 'yes'"),
        ("tab =", "tap =", "'tap'. Did you mean 'tab'"),
        (
            "[bookmark.networks]",
            "[bookmark.networks]\nvae = 3",
            "bookmark.networks.vae must be a list of problems' names",
        ),
        ("[other_chip.tilings.fill_1m", "[other_chip.tilings.fill_2m", "other_chip 1.*'fill_2m'"),
    ],
)
def test_a_wrong_edit_of_the_explorers_part_is_named(old, new, cause, tmp_path):
    explorer = al.explore("fill_1m")
    explorer.tiling, explorer.chip = explorer.tiling.replace(buffers=1), "910B3"
    explorer.study.save(path := tmp_path / "study.toml")
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), "utf-8")
    with pytest.raises(al.FormatError, match=cause):
        al.Study.load(path)
