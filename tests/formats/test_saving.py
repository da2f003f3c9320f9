"""Saving replaces only what holds nothing new, and a failure leaves the old files whole."""

import errno
import os
import subprocess
import sys

import pytest

import ascend_lab as al

CHIP, FILL = al.Chip.load("910B2"), al.Fill(64)
SAVERS = {
    "study.toml": lambda: al.Study(FILL, CHIP).save,
    "chip.toml": lambda: CHIP.save,
    "review.html": lambda: al.report(FILL, CHIP).save,
    "review.md": lambda: al.report(FILL, CHIP).save,
    "trace.json": lambda: al.simulate(FILL, CHIP).to_chrome_trace,
}


@pytest.mark.parametrize("name", SAVERS)
def test_only_an_unchanged_save_of_this_process_is_replaced(name, tmp_path):
    save, path = SAVERS[name](), tmp_path / name
    path.write_text('[project]\nname = "mine"\n')
    with pytest.raises(al.ArgumentError, match="overwrite=True"):
        save(path)
    assert "mine" in path.read_text()
    save(path, overwrite=True)
    saved = path.read_bytes()
    SAVERS[name]()(path)  # the cell runs again
    for theirs, cause in ((path, "has changed since"), (path.with_stem("theirs"), "exists, and is not")):
        theirs.write_bytes(saved + b"\nA note.")
        with pytest.raises(al.ArgumentError, match=cause):
            save(theirs)
        assert theirs.read_bytes() == saved + b"\nA note."


@pytest.mark.parametrize("names", [("study.toml", "chip.toml"), ("chip.toml", "study.toml")])
def test_a_chip_and_a_study_do_not_replace_each_other(names, tmp_path):
    SAVERS[names[0]]()(tmp_path / "work.toml")
    with pytest.raises(al.ArgumentError, match="exists, and is not"):
        SAVERS[names[1]]()(tmp_path / "work.toml")


def test_a_read_only_file_stays(tmp_path, monkeypatch):
    CHIP.save(path := tmp_path / "chip.toml")
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write to anything
    with pytest.raises(al.ArgumentError, match="read-only"):
        CHIP.replace(clock_mhz=1).save(path, overwrite=True)
    assert al.Chip.load(path) == CHIP


@pytest.mark.parametrize(
    ("text", "load", "change"),
    [
        ('chip="910B2"\n[[problem]]\nkind="fill"\nshape=8', al.Study.load, {"notes": "again"}),
        ('chip="910B2"', al.Chip.load, {"clock_mhz": 1000}),
    ],
)
def test_a_loaded_object_goes_back_to_its_own_file_until_someone_else_edits_it(text, load, change, tmp_path):
    for name in ("mine.toml", "twin.toml", "edited.toml"):
        (tmp_path / name).write_text(f"format_version=1\n{text}")
    mine, late = load(tmp_path / "mine.toml").replace(**change), load(tmp_path / "edited.toml")
    mine.save(tmp_path / "mine.toml")
    assert load(tmp_path / "mine.toml") == mine
    (tmp_path / "edited.toml").write_text(f"format_version=1\n{text}\n# by a colleague")
    for each, name in ((mine, "twin.toml"), (late, "edited.toml")):
        with pytest.raises(al.ArgumentError, match="overwrite=True"):
            each.save(tmp_path / name)


def test_saving_markdown_again_removes_its_old_images_and_no_others(tmp_path):
    al.report(FILL, CHIP).save(page := tmp_path / "review.md")
    (tmp_path / "review_files/0123456789.svg").write_text("mine")
    al.report(al.Fill(99999), CHIP).save(page)
    names = {path.name for path in (tmp_path / "review_files").iterdir()}
    assert {name for name in names if name not in page.read_text("utf-8")} == {"0123456789.svg"}


@pytest.mark.parametrize("format", ["msprof", "bytes"])
def test_a_full_disk_leaves_the_earlier_export_whole(format, tmp_path, monkeypatch):
    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def fill_up(_):
        if len(written) == len(before) - 1:
            raise OSError(errno.ENOSPC, "No space left on device")
        written.append(None)

    al.export([al.CausalConv1d([5], 64)] * 2, CHIP, to=tmp_path, format=format)
    before, written = files(), []
    monkeypatch.setattr(os, "fsync", fill_up)
    with pytest.raises(al.ArgumentError, match="No space left"):
        al.export([al.CausalConv1d([9], 128)] * 2, CHIP, to=tmp_path, format=format, overwrite=True)
    assert files() == before


def test_two_processes_that_export_into_one_knowledge_base_keep_all_their_records(tmp_path):
    script = """if True:
        import sys, ascend_lab as al
        layers = [al.Conv3d((1, 16, 3, int(sys.argv[1]), 8 + width), 16, 3) for width in range(20)]
        tilings = [al.plan(layer, "910B2", bl1_bypass=False) for layer in layers]
        print(flush=True), input()
        for layer, tiling in zip(layers, tilings):
            al.export(layer, "910B2", tiling, to=sys.argv[2], format="knowledge_base")
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    both = [subprocess.Popen([sys.executable, "-c", script, height, tmp_path], **pipes) for height in ("8", "9")]
    for process in both:
        process.stdout.readline()
    for process in both:  # now they start together
        process.stdin.write(b"\n")
        process.stdin.flush()
    for process in both:
        process.communicate()
    (file,) = tmp_path.iterdir()
    assert len({call.problem for call in al.read_knowledge_base(file)}) == 40


def test_saving_markdown_keeps_a_renamed_reports_files_and_an_edited_study(tmp_path):
    (review := al.report(FILL, CHIP)).save(page := tmp_path / "review.md")
    (study,) = tmp_path.glob("review_files/*.toml")
    al.Study.load(study).replace(notes="mine").save(study)
    review.save(page)
    assert al.Study.load(study).notes == "mine"
    kept = set(tmp_path.glob("review_files/*"))
    page.rename(tmp_path / "first.md")
    al.report(al.Fill(99999), CHIP).save(page)
    assert kept < set(tmp_path.glob("review_files/*"))


def test_saving_measurements_compares_each_problem_only_a_few_times(tmp_path, monkeypatch):
    problems, comparisons, equal = [al.Fill(size) for size in range(1, 301)], [], al.Fill.__eq__
    study = al.Study(problems, CHIP, measurements=[(problem.replace(), 3.0) for problem in problems])
    monkeypatch.setattr(al.Fill, "__eq__", lambda *pair: comparisons.append(None) or equal(*pair))
    study.save(tmp_path / "study.toml")
    assert 300 <= len(comparisons) <= 3 * 300  # a search of the list would take 45,000
