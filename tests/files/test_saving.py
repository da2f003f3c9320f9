"""Saving again replaces the earlier save, and no other file."""

import os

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
def test_another_file_needs_leave(name, tmp_path):
    save, path = SAVERS[name](), tmp_path / name
    path.write_text('[project]\nname = "mine"\n')
    with pytest.raises(al.ArgumentError, match="overwrite=True"):
        save(path)
    assert "mine" in path.read_text()
    save(path, overwrite=True)
    saved = path.read_bytes()
    path.write_bytes(saved + b"\n")
    save(path)
    assert path.read_bytes() == saved


@pytest.mark.parametrize("names", [("study.toml", "chip.toml"), ("chip.toml", "study.toml")])
def test_a_chip_and_a_study_do_not_replace_each_other(names, tmp_path):
    SAVERS[names[0]]()(tmp_path / "work.toml")
    with pytest.raises(al.ArgumentError, match="is no saved"):
        SAVERS[names[1]]()(tmp_path / "work.toml")


def test_a_read_only_file_stays(tmp_path, monkeypatch):
    CHIP.save(path := tmp_path / "chip.toml")
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write to anything
    with pytest.raises(al.ArgumentError, match="read-only"):
        CHIP.replace(clock_mhz=1).save(path, overwrite=True)
    assert al.Chip.load(path) == CHIP


def test_a_file_is_known_by_its_keys_however_it_was_typed(tmp_path):
    (path := tmp_path / "a.toml").write_text('format_version=1\nchip="910B2"\n  [[ problem ]]\nkind="fill"\nshape=8')
    with pytest.raises(al.ArgumentError, match="is no saved chip"):
        CHIP.save(path)
    al.Study.load(path).replace(notes="again").save(path)
    assert al.Study.load(path).notes == "again"
