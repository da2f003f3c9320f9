"""Reports that set a variant against the vendor's kernel, and how they are made again."""

import html
import re
import runpy
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from own_variants import strips
from typer.testing import CliRunner

import ascend_lab as al
from ascend_lab.cli.commands import app
from ascend_lab.kernels import entries

CHIP = al.Chip.load("910B2")
CONV = al.CausalConv1d([9, 7], 128)
MINE, DECODE = CONV.using(strips), al.CausalConv1d([1, 1], 128, mode="decode").using(strips)
ONE, TWO = strips.tiling_type(block_dim=1, channels=64), strips.tiling_type(block_dim=2, channels=64)
FILL = al.Fill(256, value=3)
KERNEL = """
import ascend_lab as al
from ascend_lab import runtime as rt

@al.kernel(implements=al.Fill, core_kind="mix", task_ratio=1, tiling_struct_bytes=64 + 4000)
def mixed(core, y, problem):
    pipe, buffer = rt.TPipe(core), rt.TBuf(rt.A1 if core.kind == "cube" else rt.VECCALC)
    pipe.init_buffer(buffer, 512)
    if core.kind == "vector":
        rt.duplicate(buffer.get(y.dtype), problem.value, y.size)
        pipe.fence("V_MTE3")
        rt.data_copy(y, buffer.get(y.dtype), y.size)
"""
REGISTERED = """
import ascend_lab as al
from ascend_lab.kernels import FillKernel, register
from ascend_lab.kernels.fill.registration import REGISTRATIONS

register(al.Fill, FillKernel, "same", counts=REGISTRATIONS[0].counts, tuner=REGISTRATIONS[0].tuner)
"""


def time_us(problem, tiling=None):
    return al.analyze(problem, CHIP, tiling)["time_us"].item()


def table(review, title):
    return next(frame for name, frame in review.tables.items() if title in name)


def in_a_cell(source):
    exec(source, namespace := {})
    return namespace["mixed"]


def to_type(page):
    """The blocks of code in a saved report."""
    text = page.read_text("utf-8")
    if page.suffix == ".md":
        return [re.sub("(?m)^    ", "", block) for block in re.findall(r"(?m)(?:^    .*\n)+", text)]
    return [html.unescape(block) for block in re.findall("(?s)<pre>(.*?)</pre>", text)]


def run_in_its_folder(page, command, monkeypatch):
    monkeypatch.chdir(page.parent)
    program, *arguments = shlex.split(command)
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert (program, result.exit_code) == ("ascend-lab", 0), result.output
    return result.stdout


@pytest.fixture
def _undrawn(monkeypatch):
    """Drawing takes most of a report's time."""
    monkeypatch.setattr("ascend_lab.plots.drawing.svg.draw", lambda *_: SimpleNamespace(svg="<svg></svg>"))
    monkeypatch.setattr(sys, "path", list(sys.path))  # --kernels adds to it
    monkeypatch.setattr(entries, "registered", list(entries.registered))


undrawn = pytest.mark.usefixtures("_undrawn")


@undrawn
def test_each_step_is_timed_against_the_vendors_kernel_and_the_step_before():
    too_wide = ONE.replace(channels=16384)
    review = al.report(MINE, CHIP, {"one block": ONE, "too wide": too_wide, "two blocks": TWO})
    vendors, one, two = time_us(CONV), time_us(MINE, ONE), time_us(MINE, TWO)
    assert (
        f"the kernel “strips” with the tiling “two blocks”: {two:.1f} µs, against {vendors:.1f} µs for the vendor's"
    ) in review.verdict[0]
    assert "The time of the kernel “strips” is not validated on a device." in review.verdict[2]
    steps = table(review, "Step by step")
    assert steps["illegal"].tolist() == ["", "", "ub_overflow", ""]
    assert steps["what changes"][3] == "block_dim=2"
    assert steps["saves µs (estimated)"].dropna().tolist() == pytest.approx([vendors - one, one - two])
    fields = table(review, "Fields").set_index("what")
    assert fields.loc["channels"].tolist() == ["exact", "", "64", "16384", "64"]
    assert fields.loc["baseDim"].tolist() == ["exact", "128", "", "", ""]
    assert not re.search("knowledge.base|tiling.bin|struct has", review.to_html())


def test_the_sides_may_differ_in_their_cores_memories_and_structs():
    review = al.report(mine := FILL.using(in_a_cell(KERNEL)), CHIP)
    cost_us = 4000 * CHIP.costs.tiling_read_ns_per_byte / 1000
    assert f"That alone costs a predicted {cost_us:.1f} µs" in review.verdict[0]
    assert f"the speed-up is {time_us(FILL) / (time_us(mine) - cost_us):.2f}×" in review.verdict[0]
    assert "L1 use rises from 0 B to 512 B; it also takes the cube cores" in review.verdict[1]
    assert "The computed outputs agree" in review.verdict[2]
    assert review.to_html().count("<figcaption>The slowest") == 2


@undrawn
def test_a_kernel_that_is_slow_to_simulate_is_reported_with_its_host_rule_and_no_search(monkeypatch):
    monkeypatch.setattr("ascend_lab.reports.case._MOST_INSTRUCTIONS_A_TILING", 100)
    review = al.report(MINE, CHIP)
    assert f"with its host rule: {time_us(MINE):.1f} µs" in review.verdict[0]
    assert "No search for a better tiling was run" in review.to_html()
    assert "tuner's no. 1" not in table(review, "Alternatives")["alternative"].tolist()


@undrawn
def test_it_is_the_variants_values_that_are_verified():
    wrong = in_a_cell(KERNEL.replace("problem.value", "4"))
    assert "values are WRONG" in al.report(FILL.using(wrong), CHIP).verdict[0]


@undrawn
def test_a_measurement_counts_only_for_its_own_kernel_even_with_the_same_tiling():
    exec(REGISTERED, {})
    same, tiling = FILL.using("same"), al.vendor_tiling(FILL, CHIP)
    review = al.report(same, CHIP, {"port": tiling}, measurements=[(FILL, 8.0), (same, tiling, 4.0)])
    assert "“port”: 4.0 µs, against 8.0 µs for the vendor's kernel. That is 2.00× as fast." in review.verdict[0]
    assert table(review, "Measured")[["kernel", "tiling"]].values.tolist() == [["vendor's", "vendor"], ["same", "port"]]


@undrawn
def test_a_given_baseline_runs_on_the_kernel_that_it_is_for():
    slow = al.plan(CONV, CHIP, base_dim=16)
    result = al.report(MINE, CHIP, {"baseline": slow, "two": TWO}).verdict[0]
    assert f"{time_us(CONV, slow):.1f} µs for the vendor's kernel with the baseline tiling" in result
    result = al.report(MINE, CHIP, {"baseline": ONE, "two": TWO}).verdict[0]
    assert f"{time_us(MINE, ONE):.1f} µs for the kernel “strips” with the baseline tiling" in result
    assert f"Predicted time of the vendor's kernel: {time_us(CONV):.1f} µs" in result


@undrawn
def test_a_comparison_lists_what_the_kernel_does_not_support():
    review = al.report(al.compare({"prefill": (MINE, 3), "decode": DECODE}, CHIP, al.vendor_tiling), CHIP)
    assert "the kernel “strips” with its host rule against the vendor's kernel" in review.verdict[0]
    assert f"{3 * time_us(MINE):.1f} µs, against {3 * time_us(CONV):.1f} µs" in review.verdict[0]
    assert "Not supported, and left out: 1 problem (decode)." in review.verdict[1]
    assert "Left out decode: strips does not support this problem: it does only prefill" in review.to_html()


@undrawn
@pytest.mark.parametrize("suffix", [".html", ".md"])
def test_the_printed_command_makes_the_report_again(suffix, tmp_path, monkeypatch):
    (decorated := tmp_path / "it's $HOME; 核.py").write_text(KERNEL)
    (registered := tmp_path / "-same.py").write_text(REGISTERED)
    mixed, _ = runpy.run_path(str(decorated))["mixed"], runpy.run_path(str(registered))
    review = al.report([FILL.using(mixed), FILL.using("same")], CHIP, {"1": {"own": al.vendor_tiling(FILL, CHIP)}})
    page = review.save(tmp_path / f"-my <review>{suffix}")
    entries.registered.pop()
    assert repr(review) in run_in_its_folder(page, to_type(page)[0], monkeypatch)


@undrawn
def test_the_script_that_saved_a_report_serves_as_its_kernels_file(tmp_path, monkeypatch):
    page, script = tmp_path / "out" / "again.html", tmp_path / "work.py"
    script.write_text(f"{KERNEL}\nal.report(al.Fill(256).using(mixed), '910B2').save({str(page)!r})")
    page.parent.mkdir()
    runpy.run_path(str(script))
    monkeypatch.setattr("ascend_lab._util.writing._SAVED", {})  # as in a new process
    assert to_type(page)[0] == "ascend-lab report again.html -o again_2.html --kernels ../work.py"
    with pytest.warns(UserWarning, match="work.py, line 14 would replace a file"):
        assert "the kernel “mixed”" in run_in_its_folder(page, to_type(page)[0], monkeypatch)


@undrawn
def test_for_a_kernel_in_a_cell_it_prints_the_python_call(tmp_path, monkeypatch):
    review = al.report(FILL.using(mixed := in_a_cell(KERNEL)), CHIP)
    call, command = to_type(page := review.save(tmp_path / "review.html"))
    assert "No Python file has “mixed”" in page.read_text("utf-8")
    assert command.endswith("--kernels FILE.py")
    monkeypatch.chdir(tmp_path)
    exec(call, {"mixed": mixed})
    assert al.Study.load(Path("again.html"), [mixed]) == review.study
