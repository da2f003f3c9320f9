"""A new kernel and a variant, both registered from outside the package, under every verb."""

import dataclasses
import html
import inspect
import json
import pickle
import subprocess
import sys
import tomllib
from dataclasses import dataclass

import numpy as np
import pytest
import rereading_conv
import row_sum
from gestures import page_of, send, words_in
from row_sum import RowSum, RowSumKernel, RowSumTiling

import ascend_lab as al
from ascend_lab._util.units import format_time
from ascend_lab.kernels import (
    CausalConv1dKernel,
    Conv3dKernel,
    FillKernel,
    Kernel,
    Tiling,
    choice,
    entries,
    register,
)
from ascend_lab.kernels.causal_conv1d.counts.counts import CausalConv1dCounts

CHIP = al.Chip.load("910B2").replace(vector_cores=8)
SUMS, CONV = RowSum((32, 512)), al.CausalConv1d([7, 2, 5], 256)
REREADING = CONV.using("rereading")
both = pytest.mark.parametrize("problem", [SUMS, REREADING], ids=["new kind", "variant"])


@pytest.fixture
def _own_registry(monkeypatch):
    monkeypatch.setattr(entries, "registered", list(entries.registered))


@pytest.mark.parametrize("module", [row_sum, rereading_conv])
def test_each_takes_under_100_lines_and_only_public_imports(module):
    lines = inspect.getsource(module).splitlines()
    assert len(lines) < 100
    assert {line.split()[1] for line in lines if line.startswith("from ascend")} == {"ascend_lab", "ascend_lab.kernels"}


def test_the_counts_are_those_of_the_new_programs():
    sums = al.analyze(SUMS, CHIP)
    assert sums["gm_read_bytes"].values.tolist() == [16 * 512 * 4] * 2 + [0] * 6
    assert sums["memory_used_bytes"].item() == 512 * 4 + 2 * 32 + 512 * 4
    one_block = al.CausalConv1dTiling(base_dim=256, token_block_size=14)
    # Token t reads min(t + 1, 4) rows. Each sequence also reads 4 rows of weights, and its last 3 rows for the state.
    rows = (1 + 2 + 3 + 4 * 4) + (1 + 2) + (1 + 2 + 3 + 4 * 2) + 3 * 4 + (3 + 2 + 3)
    assert al.analyze(REREADING, CHIP, one_block)["gm_read_bytes"].sum() == rows * 256 * 2
    assert al.analyze(CONV, CHIP, one_block)["gm_read_bytes"].sum() == (14 + 3 * 4) * 256 * 2


@pytest.mark.usefixtures("_own_registry")
def test_a_named_choice_is_swept_and_tuned():
    @dataclass(frozen=True, kw_only=True)
    class Paced(RowSumTiling):
        pace: str = choice(names=("slow", "fast"), default="slow")

    class PacedSum(RowSumKernel):
        tiling_type = Paced

        def program(self, tiling, inputs):
            plain = super().program(tiling, inputs)

            def paced(core, **tensors):
                core.spend_scalar({"slow": 90000, "fast": 0}[tiling.pace])
                plain.function(core, **tensors)

            return self.program_of(paced, plain.blocks, inputs)

    register(RowSum, PacedSum, "paced")
    times = al.sweep(SUMS.using("paced"), CHIP, pace=["slow", "fast"])["time_us"]
    assert (times.sel(pace="slow") - times.sel(pace="fast")).item() == pytest.approx(90000 / CHIP.clock_mhz)
    assert al.tune(SUMS.using("paced"), CHIP, budget=12).tiling.pace == "fast"


def test_the_values_are_those_of_the_mathematics():
    x = np.arange(32 * 512, dtype=np.float32).reshape(32, 512) % 7
    assert (al.run(SUMS, CHIP, inputs={"x": x})["sums"] == x.sum(axis=1)).all()
    ours, vendors = al.run(REREADING, CHIP), al.run(CONV, CHIP)
    assert ours["state"].equals(vendors["state"])
    np.testing.assert_allclose(ours["y"], vendors["y"], rtol=2**-7)


@both
def test_every_verb_works(problem, tmp_path):
    start = al.vendor_tiling(problem, CHIP)
    time_us = al.analyze(problem, CHIP)["time_us"].item()
    assert al.check(problem, CHIP) == []
    assert al.from_record(problem, al.to_record(problem, CHIP)) == start
    assert al.verify(problem, CHIP).passed
    assert al.verify(problem, CHIP, cores=[1]).passed
    trace = al.simulate(problem, CHIP, inputs=al.example_inputs(problem))
    assert trace.summary["time_us"] == pytest.approx(time_us)
    assert trace.outputs.equals(al.run(problem, CHIP))

    grid, best = al.sweep(problem, CHIP), al.tune(problem, CHIP)
    assert grid["time_us"].sel({axis: getattr(start, axis) for axis in grid["time_us"].dims}) == pytest.approx(time_us)
    assert (
        best.time_us
        == al.analyze(problem, CHIP, best.tiling)["time_us"]
        <= grid["time_us"].min()
        < grid["time_us"].max()
    )
    assert al.verify(problem, CHIP, best.tiling).passed
    assert best.shortlist["tiling"][0] == best.pareto["tiling"][0] == best.tiling
    assert al.compare([problem], CHIP, lambda *on: best.tiling)["speedup"].item() == pytest.approx(best.speedup)

    al.export(problem, CHIP, best, to=tmp_path / "tiling.json")
    (entry,) = json.loads((tmp_path / "tiling.json").read_text("utf-8"))["tilings"]
    assert al.from_record(problem, entry["record"]) == best.tiling
    timings = best.shortlist.assign(time_us=best.shortlist["time_us"] + 2)[["time_us", "tiling"]].to_numpy()
    slower = al.calibrate(CHIP, [al.Measurement(problem, each, tiling) for each, tiling in timings])
    assert al.analyze(problem, slower)["time_us"] > time_us + 1


def test_a_tiling_that_cannot_work_is_illegal_and_plan_fixes_an_overflow():
    large = RowSumTiling(rows=256)
    assert al.analyze(SUMS, CHIP, large)["reason"] == "ub_overflow"
    assert al.plan(SUMS, CHIP, large, block_dim=4) == RowSumTiling(block_dim=4, rows=16)
    empty = al.CausalConv1dTiling(base_dim=0, token_block_size=4)
    for findings in (al.check(REREADING, CHIP, empty), al.simulate(REREADING, CHIP, empty).findings):
        assert findings[0] == al.check(CONV, CHIP, empty)[0]
    lost_tiles = al.CausalConv1dTiling(base_dim=32, token_block_size=2)  # 56 tiles for 8 cores
    assert "never computed" in al.check(REREADING, CHIP, lost_tiles)[0].message
    assert not al.analyze(REREADING, CHIP, lost_tiles)["legal"]
    refused = al.sweep(REREADING, CHIP, bias=[False, True])
    assert refused["reason"].values.tolist() == ["", "not_modelled"]


@pytest.mark.usefixtures("_own_registry")
def test_a_variant_inherits_no_error_band_no_struct_and_no_vendors_revision():
    register(al.CausalConv1d, type("Same", (CausalConv1dKernel,), {}), "same", counts=CausalConv1dCounts)
    timed = al.CausalConv1d([4096], 6144)
    vendors, result = (al.analyze(each, "910B2") for each in (timed, timed.using("same")))
    assert (result["time_us"], vendors["time_error"] > 0, np.isnan(result["time_error"])) == (
        vendors["time_us"],
        True,
        True,
    )
    assert (result.attrs["accuracy"], result.attrs["vendor_revision"]) == ("not validated on a device", "your own code")
    assert result.attrs["problem"].endswith(", using same")
    with pytest.raises(al.ArgumentError, match="No vendor struct"):
        al.to_bytes(REREADING, CHIP)


def test_a_variant_is_another_problem_and_stays_one():
    assert REREADING != CONV == REREADING.using("default")
    assert REREADING.replace(dim=64) == CONV.replace(dim=64).using("rereading")
    assert REREADING.edited(seq_lens=[3]).kernel_name == "rereading"
    assert dataclasses.replace(REREADING, dim=64).kernel_name == "rereading"
    register(RowSum, RowSumKernel, "other")
    assert "other" in repr(dataclasses.replace(SUMS.using("other"), shape=(8, 8)))
    assert pickle.loads(pickle.dumps(REREADING)) == REREADING
    assert repr(REREADING) == f"{CONV!r}.using('rereading')"


@both
def test_the_explorer_works(problem):
    explorer = al.explore(problem, CHIP)
    send(explorer, "tune")
    assert explorer.tiling == al.tune(problem, CHIP).tiling
    assert format_time(al.analyze(problem, CHIP, explorer.tiling)["time_us"].item()) in words_in(explorer, "headline")
    assert f"against the {'vendor' if problem.is_variant else 'default'}" in words_in(explorer, "headline")
    for title in ("Footprint, load", "Work map", "Roofline", "Sweep", "Pareto", "Timeline"):
        send(explorer, "tab", title)
        assert "</svg>" in page_of(explorer).view, title
    send(explorer, "execute")
    assert "Passed" in words_in(explorer, "view")
    send(explorer, "copy")
    exec(
        html.unescape(page_of(explorer).panel.partition("<pre>")[2].partition("</pre>")[0]), made := {"RowSum": RowSum}
    )
    assert (made["problem"], made["tiling"]) == (problem, explorer.tiling)


def test_the_explorer_edits_a_new_kind_of_problem():
    explorer = al.explore(SUMS, CHIP)
    send(explorer, "edit")
    send(explorer, "submit", shape="8 × 64")
    assert explorer.problem == RowSum((8, 64))


def test_a_study_and_its_report_open_on_the_same_kernels(tmp_path):
    problems = {"sums": SUMS, "ours": REREADING, "vendor's": CONV}
    tilings = {name: {"tuned": al.tune(problem, CHIP, budget=20).tiling} for name, problem in problems.items()}
    study = al.Study(problems, CHIP, tilings, [al.Measurement(REREADING, 9.0)])
    study.save(tmp_path / "study.toml")
    report = al.report(study)
    report.save(tmp_path / "review.html")
    assert al.Study.load(tmp_path / "study.toml") == al.Study.load(tmp_path / "review.html") == study
    assert "The computed outputs agree with a reference" in " ".join(report.verdict)
    stored = tomllib.loads((tmp_path / "study.toml").read_text("utf-8"))
    assert stored["format_version"] == 2
    keys = [(table["kind"], table.get("using")) for table in stored["problem"]]
    assert keys == [("row_sum", None), ("causal_conv1d", "rereading"), ("causal_conv1d", None)]


def test_the_command_line_opens_a_variants_study_only_with_its_kernel(tmp_path):
    al.Study(REREADING, CHIP).save(path := tmp_path / "study.toml")
    command = [sys.executable, "-m", "ascend_lab", "analyze", path]
    refused = subprocess.run(command, capture_output=True, text=True)
    assert refused.returncode
    assert "No causal conv1d kernel is named 'rereading'" in refused.stderr
    shown = subprocess.check_output([*command, "--kernels", rereading_conv.__file__], text=True)
    assert "using rereading" in shown


@pytest.mark.usefixtures("_own_registry")
def test_each_architecture_can_have_its_own_kernel_and_tiling(tmp_path):
    @dataclass(frozen=True, kw_only=True)
    class Longer(RowSumTiling):
        extra: "bool" = choice(default=True)  # noqa: RUF009 (as text, the type looks mutable)

    class OneBlock(RowSumKernel):
        tiling_type = Longer

        def program(self, tiling, inputs):
            return super().program(tiling.replace(block_dim=1), inputs)

    register(RowSum, OneBlock, archs=(3510,))
    assert [al.analyze(SUMS, chip)["active_cores"] for chip in ("910B2", "950PR_9599")] == [2, 1]
    study = al.Study(SUMS, "950PR_9599", {"new": Longer(rows=4)}, other_chips={"910B2": {"old": RowSumTiling(rows=4)}})
    study.save(tmp_path / "study.toml")
    assert al.Study.load(tmp_path / "study.toml") == study
    record = al.to_record(SUMS, "950PR_9599")
    assert al.from_record(SUMS, record, "950PR_9599") == Longer()
    with pytest.raises(al.ArgumentError, match="Give chip="):
        al.from_record(SUMS, record)
    register(RowSum, OneBlock, "new_only", archs=(3510,))
    with pytest.raises(al.ProblemError, match="modelled for the 950, not the 910B2"):
        al.analyze(SUMS.using("new_only"), "910B2")


@pytest.mark.usefixtures("_own_registry")
def test_a_kernels_own_findings_are_shown_and_its_errors_are_kept_by_the_tuner():
    class Fussy(RowSumKernel):
        def findings(self, tiling):
            yield al.Finding("warning", "take_care", "Take care.")
            if tiling.block_dim > 2:
                yield al.Finding("error", "too_wide", "Use two blocks.")

    register(RowSum, Fussy, "fussy")
    problem, wide = SUMS.using("fussy"), RowSumTiling(block_dim=4)
    assert [finding.rule for finding in al.check(problem, CHIP, wide)] == ["too_wide", "take_care"]
    result = al.analyze(problem, CHIP, wide)
    assert result["reason"] == "kernel_rule"
    assert result["memory_used_bytes"] == al.analyze(SUMS, CHIP, wide)["memory_used_bytes"]
    assert al.tune(SUMS, CHIP).tiling.block_dim > 2 >= al.tune(problem, CHIP).tiling.block_dim
    with pytest.raises(ValueError, match="starts with its severity"):
        al.Finding("too_wide", "error", "Use two blocks.")


@pytest.mark.usefixtures("_own_registry")
def test_a_new_program_is_not_excused_for_the_faults_of_the_vendors():
    class Wrapped(FillKernel):
        def program(self, tiling, inputs):
            return super().program(tiling, inputs)

    register(al.Fill, Wrapped, "wrapped")
    assert {finding.severity for finding in al.check(al.Fill(999), CHIP)} == {"warning"}
    assert {(f.severity, f.rule) for f in al.check(al.Fill(999).using("wrapped"), CHIP)} == {
        ("error", "pipe_race"),
        ("error", "out_of_bounds_write"),
    }


@pytest.mark.usefixtures("_own_registry")
def test_after_its_cell_is_run_again_the_explorer_keeps_its_work_and_uses_the_new_kernel(tmp_path):
    def run_cell(source):
        exec(source, names := {"__name__": "row_sum"})
        return names["RowSum"]

    source = inspect.getsource(row_sum)
    explorer = al.explore(run_cell(source)((32, 512)), CHIP)
    send(explorer, "move", 4, field="rows")
    assert "imbalance 4.00" in words_in(explorer, "headline")  # two of the eight cores work
    new_type = run_cell(source.replace("row_sum, tiling.block_dim", "row_sum, 1"))
    send(explorer, "pin")
    assert "imbalance 8.00" in words_in(explorer, "headline")
    explorer.study.save(tmp_path / "study.toml")
    study = al.Study.load(tmp_path / "study.toml")
    assert (study.problems[0], study.candidate(study.problems.names[0]).rows) == (new_type((32, 512)), 4)


@pytest.mark.usefixtures("_own_registry")
def test_none_and_numpy_numbers_are_stored_as_they_are(tmp_path):
    @dataclass(frozen=True)
    class Optional(RowSum):
        kind = "optional"
        limit: float | None = 1.0
        pads: tuple = (1, None)

    register(Optional, RowSumKernel)
    problem = Optional((np.int64(8), 64), limit=None)
    al.Study(problem, CHIP).save(tmp_path / "study.toml")
    assert al.Study.load(tmp_path / "study.toml").problems[0] == problem


@pytest.mark.usefixtures("_own_registry")
def test_simulation_gives_a_conv3d_variant_the_counts_and_owners_of_the_closed_form():
    register(al.Conv3d, type("Same", (Conv3dKernel,), {}), "same")
    layer = al.Conv3d((1, 16, 2, 6, 6), 20, 3, padding=1)
    ours, vendors = (al.analyze(each, CHIP) for each in (layer.using("same"), layer))
    assert ours["mmad_fractals"].equals(vendors["mmad_fractals"])
    assert (
        al.run(layer.using("same"), CHIP, cores=[1])["y"].isnull().equals(al.run(layer, CHIP, cores=[1])["y"].isnull())
    )
    assert (
        al.verify(layer.using("same"), CHIP, cores=[1]).errors["y"].checked
        == al.verify(layer, CHIP, cores=[1]).errors["y"].checked
    )


class Unregistered(al.CausalConv1d):
    pass


@dataclass(frozen=True)
class Named(RowSum):
    kind = "named"
    name: str = ""


@dataclass(frozen=True, kw_only=True)
class PlainField(Tiling):
    rows: int = 1


@pytest.mark.usefixtures("_own_registry")
@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: al.analyze(Unregistered([4], 64), CHIP), "No kernel is registered for Unregistered"),
        (lambda: al.Study(Unregistered([4], 64), CHIP).to_document(), "No kernel is registered for Unregistered"),
        (lambda: al.analyze(CONV.using("reread"), CHIP), "'default', 'blocked', 'diagonal', 'rereading'"),
        (lambda: register(Unregistered, RowSumKernel, "mine"), "belongs to CausalConv1d"),
        (lambda: register(al.CausalConv1d, RowSumKernel), "Give yours another name"),
        (lambda: register(RowSum, Kernel), "Kernel lacks program"),
        (lambda: register(RowSumKernel, RowSum), "problem must be a subclass of Problem"),
        (lambda: register(RowSum, RowSumKernel, count=None), "Did you mean 'counts'"),
        (lambda: register(RowSum, RowSumKernel, archs=(910,)), "archs must be"),
        (lambda: register(RowSum, RowSumKernel, archs=2201), "archs must be a tuple"),
        (lambda: register(RowSum, RowSumKernel, operator=al.kernels.VendorOperator), "must be an instance"),
        (lambda: register(Named, RowSumKernel), "cannot have a field `name`"),
        (lambda: register(RowSum, type("K", (RowSumKernel,), {"tiling_type": PlainField}), "k"), "rows: int = choice"),
    ],
)
def test_a_mistake_is_named(mistake, words):
    with pytest.raises(al.ArgumentError, match=words):
        mistake()
