import json
import os
import re
import shlex
import subprocess
import sys
import warnings

import own_variants
import pandas as pd
import pytest

import ascend_lab as al
from ascend_lab import cli
from ascend_lab._util.warning import warnings_to
from ascend_lab.cli import tables
from ascend_lab.cli.lab import copy_examples

CONV = al.workloads.get("short_chunks")


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["ascend-lab", *shlex.split(line)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        out, err = capsys.readouterr()
        assert stop.value.code == status, err
        return err if status == 2 else json.loads(out, parse_constant=pytest.fail) if "--json" in line else out

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("warnings.showwarning", warnings.showwarning)  # restores it afterwards
    return run


def test_help_loads_no_numerical_library():
    trace = subprocess.run(
        [sys.executable, "-Ximporttime", "-m", "ascend_lab", "--help"], capture_output=True, text=True
    )
    assert "ascend-lab report hunyuan_enc_down" in trace.stdout
    assert "numpy" not in trace.stderr


def test_compile_reaches_all_the_code_that_a_report_needs(tmp_path):
    def cache_files_used(line):
        arguments, environment = [sys.executable, "-m", "ascend_lab", *line.split()], {"NUMBA_DEBUG_CACHE": "1"}
        log = subprocess.check_output(arguments, cwd=tmp_path, env=os.environ | environment, text=True)
        return set(re.findall(r"data (?:loaded from|saved to) (.*)", log))

    compiled, needed = cache_files_used("compile"), cache_files_used("report r3d18_last -o review.html")
    assert needed
    assert needed <= compiled


def test_lists(command):
    assert {chip["name"]: chip["ub_bytes"] for chip in command("chips --json")}["910B2"] == 196352
    assert "wan21_vae_decoder" in command("workloads")


def test_columns_line_up_beside_chinese_names(capsys):
    table = pd.DataFrame({"name": ["解码器", "conv_in"], "reason": ["", "ub_overflow"], "time_us": [1234.567, None]})
    tables.show(table, as_json=False)
    assert capsys.readouterr().out.splitlines() == [
        "name     reason        time_us",
        "解码器                1,234.57",
        "conv_in  ub_overflow         -",
    ]


def test_analyze_sweep_and_tune_give_the_numbers_of_the_verbs(command):
    mine = al.analyze(CONV, "910B3", al.plan(CONV, "910B3", base_dim=3072))
    (row,) = command("analyze short_chunks --chip 910B3 --set base_dim=3072 --json")
    assert (row["time_us"], row["core_time_us"]) == (mine.time_us.item(), mine.core_time_us.values.tolist())
    assert f"{mine.time_us.item():.1f} µs" in command("analyze short_chunks --chip 910B3 --set base_dim=3072")
    rows = command("sweep short_chunks base_dim=3072:5120:2048 --chip 910B3 --json")
    assert [(row["time_us"], row["reason"]) for row in rows] == [(mine.time_us.item(), ""), (None, "row_overrun")]
    assert command("tune short_chunks --json")[0]["tiling"] == al.tune(CONV, "910B2").tiling.as_dict()


def test_a_tuned_study_checks_verifies_exports_and_reports(command, tmp_path):
    command("tune short_chunks -o best.toml")
    assert command("check best.toml --json")[0]["change_percent"] < -5
    assert command("verify best.toml --json")[0]["passed"]
    command("export best.toml -o tiling.bin")
    assert al.from_bytes(CONV, tmp_path / "tiling.bin") == al.tune(CONV, "910B2").tiling
    command("report best.toml -o review.html")
    command("report review.html -o again.html")
    assert (tmp_path / "review.html").read_bytes() == (tmp_path / "again.html").read_bytes()
    assert "--overwrite" in command("report best.toml -o review.html", 2)


def test_check_fails_on_an_illegal_tiling_or_a_regression(command):
    assert "row_overrun" in command("check short_chunks --set base_dim=6144", 1)
    assert "REGRESSION" in command("check chat_4k_a --set base_dim=256", 1)
    assert "ok" in command("check chat_4k_a --set base_dim=256 --max-regression 500")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("analyze wan21_dec_mdi", "Did you mean 'wan21_dec_mid'"),
        ("analyze absent.toml", "Cannot read"),
        ("analyze short_chunks --chip 910Z", "910Z"),
        ("analyze short_chunks --set base_dim", "FIELD=VALUE"),
        ("analyze short_chunks --set problem=3", "problem"),
        ("tune short_chunks --set target=3", "target"),
        ("analyze r3d18_down --tp 2", "tp apply"),
        ("sweep short_chunks chip=910B2,910B4", "no axis"),
        ("analyze ~nobody_at_all/x.toml", "nobody_at_all"),
        ("sweep short_chunks base_dim=1:9:0", "FIRST:LAST"),
        ("sweep wan21_vae", "--problem"),
        ("export short_chunks --set base_dim=6144 -o t.bin", "illegal"),
        ("analyze short_chunks --using blokced", "Did you mean 'blocked'"),
        ("analyze r3d18_down --using blocked", "--kernels FILE.py"),
        ("analyze short_chunks --kernels absent.py", "Cannot read"),
        ("compare short_chunks --tiling hots", "Did you mean 'host'"),
        ("compare traffic:step=2", "Did you mean 'steps'"),
        ("report short_chunks -o review.pdf", ".html or .md"),
    ],
)
def test_an_error_is_one_message(line, cause, command):
    message = command(line, 2)
    assert message.startswith("Error: ")
    assert cause in message


def test_the_users_notebooks_are_never_replaced(tmp_path):
    copy_examples(tmp_path).write_text("mine")
    (tmp_path / "05_your_own_kernel.ipynb").unlink()
    assert copy_examples(tmp_path).read_text() == "mine"
    assert len(list(tmp_path.glob("*.ipynb"))) == 8


def test_every_command_takes_the_studys_baseline(command):
    best = al.tune(CONV, "910B2").tiling
    al.Study(CONV, "910B2", {"baseline": best, "slow": al.plan(CONV, "910B2", base_dim=256)}).save("a.toml")
    assert command("tune a.toml --json")[0]["speedup"] == 1
    assert "baseline" in command("analyze a.toml")
    assert "The candidate is the baseline" in command("report a.toml --tiling baseline")
    al.Study(CONV, "910B2", {"baseline": best.replace(base_dim=6144), "new": best}).save("b.toml")
    assert "ILLEGAL BASELINE" in command("check b.toml", 1)


def test_a_failed_rules_stand_in_is_not_exported(command):
    al.report(al.compare([CONV], "910B2", lambda problem, chip: None), "910B2").study.save("failed.toml")
    assert "no tiling" in command("export failed.toml -o t.bin", 2)


@pytest.mark.parametrize("error", [EOFError, ZeroDivisionError])
def test_an_unexpected_error_is_not_a_failed_check(command, monkeypatch, error):
    def fail(*_):
        raise error("the cause")

    monkeypatch.setattr("ascend_lab.workloads.presets.get", fail)
    assert "the cause" in command("check short_chunks", status=2)


def test_float32_records_are_written_only_on_request(command, tmp_path):
    al.Study(al.Conv3d((1, 32, 4, 20, 20), 64, 3, dtype="float32"), "910B2").save(tmp_path / "s.toml")
    assert "--turn-off-hf32" in command("export s.toml --format knowledge_base -o bank", status=2)
    assert "Wrote bank" in command("export s.toml --format knowledge_base -o bank --turn-off-hf32")


def test_check_fails_a_candidate_that_was_measured_slower(command, tmp_path):
    even = al.plan(CONV, "910B2", base_dim=3072)
    al.Study(CONV, "910B2", {"even": even}, [(CONV, 20), (CONV, even, 25)]).save(tmp_path / "s.toml")
    (row,) = command("check s.toml --json", status=1)
    assert (row["status"], row["change_percent"], row["change_is_measured"]) == ("REGRESSION", 25, True)
    assert "thousands mark" in command("sweep short_chunks base_dim=1,024", status=2)


OWN = f"--kernels {shlex.quote(own_variants.__file__)}"


def predicted_us(problem, tiling=None):
    return al.analyze(problem, "910B2", tiling)["time_us"].item()


def test_shipped_kernels_and_the_users_are_listed(command):
    listed = {(row["problem"], row["kernel"]) for row in command(f"kernels {OWN} --json")}
    assert listed >= {("causal_conv1d", "blocked"), ("causal_conv1d", "strips"), ("elementwise", "in_place_relu")}


def test_every_command_sets_a_variant_against_the_vendors_kernel(command):
    vendors, blocked = predicted_us(CONV), predicted_us(CONV.using("blocked"))
    for line, baseline, candidate in (
        ("analyze", "baseline_time_us", "time_us"),
        ("check", "predicted_baseline_us", "predicted_us"),
        ("compare --tiling host", "baseline_time_us", "candidate_time_us"),
    ):
        (row,) = command(f"{line} short_chunks --using blocked --json")
        assert [row["baseline_kernel"], row[baseline], row["kernel"], row[candidate]] == [
            "default",
            vendors,
            "blocked",
            blocked,
        ]
        text = command(f"{line} short_chunks --using blocked")
        assert "“blocked”" in text
        assert "vendor's" in text
    rows = command("sweep short_chunks kernel=default,blocked --json")
    assert [(row["kernel"], row["time_us"]) for row in rows] == [("default", vendors), ("blocked", blocked)]
    assert command("tune short_chunks --using blocked -o best.toml --json")[0]["baseline_time_us"] == vendors
    (row,) = command("compare best.toml --tune-baseline --json")
    assert (row["kernel"], row["baseline_time_us"]) == ("blocked", al.tune(CONV, "910B2").time_us)


def test_traffic_is_generated_as_in_python(command):
    rows = command("analyze traffic:mode=decode,steps=2,seed=3 --model qwen3.5-27b --tp 2 --using blocked --json")
    steps = al.workloads.traffic("qwen3.5-27b", 2, mode="decode", steps=2, seed=3)
    assert [row["time_us"] for row in rows] == [predicted_us(step.using("blocked")) for step in steps]


@pytest.mark.parametrize(
    "verb", ["analyze", "check --max-regression 99", "tune --set channels=64", "compare", "verify"]
)
def test_an_unsupported_problem_is_a_row_and_stops_no_other(verb, command):
    al.Study({"decode": al.CausalConv1d([1], 64, mode="decode"), "prefill": al.CausalConv1d([4], 64)}, "910B2").save(
        "s.toml"
    )
    assert "it does only prefill" in command(f"{verb} s.toml --using strips {OWN}")
    rows = {row["name"]: str(row) for row in command(f"{verb} s.toml --using strips {OWN} --json")}
    assert {name: "does not support" in row for name, row in rows.items()} == {"decode": True, "prefill": False}


def test_a_study_keeps_its_baseline_on_another_kernel(command):
    even = al.plan(CONV, "910B2", base_dim=3072)
    al.Study(CONV, "910B2", {"baseline": even, "narrow": al.plan(CONV, "910B2", base_dim=256)}).save("s.toml")
    with warnings_to((said := []).append):
        (row,) = command("check s.toml --using blocked --json")
    assert said == ["These tilings are for another kernel, and are left out: 'narrow'."]
    assert (row["predicted_baseline_us"], row["predicted_us"]) == (
        predicted_us(CONV, even),
        predicted_us(CONV.using("blocked")),
    )


def test_a_kernels_file_may_print_and_be_in_a_package(command, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (package := tmp_path / "my_ops").mkdir()
    (package / "__init__.py").write_text("from own_variants import strips")
    (package / "convs.py").write_text("from . import strips as mine\nprint('loading')")
    assert "mine" in [row["kernel"] for row in command("kernels --kernels my_ops/convs.py --json")]
    (package / "broken.py").write_text("\n1 / 0")
    assert "broken.py, line 2 failed: ZeroDivisionError" in command("kernels --kernels my_ops/broken.py", 2)
