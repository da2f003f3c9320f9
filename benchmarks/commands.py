"""New processes: starting up, the command line, and reports."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from timing import Score, row, table

import ascend_lab as al

FIRST_ANALYSIS = "import ascend_lab as al; al.analyze(al.workloads.get({!r}), '910B2')"


def once(arguments, folder, environment, python):
    """Seconds, and the peak resident MiB."""
    start, peak = time.perf_counter(), 0
    child = psutil.Popen(
        [python, *arguments], cwd=folder, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while child.poll() is None:
        peak = max(peak, child.memory_info().rss)
        time.sleep(0.004)
    assert child.returncode == 0, arguments
    return time.perf_counter() - start, peak // 2**20


def timed(name, arguments, folder=None, repeats=3, python=sys.executable, **environment):
    runs = [once(arguments, folder, os.environ | environment, python) for _ in range(repeats)]
    row(name, seconds := statistics.median(each for each, _ in runs), runs[-1][1])
    return seconds


def startup(_, given):
    table("A new process", "s", "peak MiB")
    scripts = {name: ["-c", FIRST_ANALYSIS.format(name)] for name in ("chat_4k_a", "wan21_dec_mid")}
    with tempfile.TemporaryDirectory() as empty:
        for where, python in {"a plain install": given.plain, "a developer's install": sys.executable}.items():
            if python:
                floor = timed(f"`import xarray`, in {where}", ["-c", "import xarray"], empty, 9, python)
                warm = max(timed(f"first `analyze` of `{name}`", scripts[name], empty, 9, python) for name in scripts)
                job, measured = f"New process to first analysis, {where}", f"{warm / floor:.2f}× ({warm:.2f} s)"
                yield Score(job, "2.5× importing xarray", measured, warm <= 2.5 * floor)
        cold = max(
            timed(f"`{name}`, compiling", scripts[name], repeats=1, NUMBA_CACHE_DIR=empty + os.sep + name)
            for name in scripts
        )
    yield Score("The same, with no compile cache", "15 s", f"{cold:.1f} s", cold <= 15)
    seconds = timed("`ascend-lab --help`", ["-m", "ascend_lab", "--help"], repeats=5)
    yield Score("`ascend-lab --help`", "0.3 s", f"{seconds:.2f} s", seconds <= 0.3)


def compiling(*_):
    table("With no compile cache", "s", "peak MiB")
    for line, target in {"report hunyuan_enc_down --chip 910B2 -o review.html": 50 / 3, "compile": None}.items():
        times = []
        for _ in range(3):
            with tempfile.TemporaryDirectory() as empty:
                times.append(timed(f"`{line}`", ["-m", "ascend_lab", *line.split()], empty, 1, NUMBA_CACHE_DIR=empty))
        job, seconds = f"`ascend-lab {line.split()[0]}`, with no compile cache", statistics.median(times)
        yield Score(job, f"{target:.0f} s" if target else "", f"{seconds:.0f} s", target and seconds <= target)


def commands(rng, _):
    def command(line, repeats=1):
        return timed(f"`{line}`", ["-m", "ascend_lab", *line.split()], folder, repeats)

    def reported(what):
        seconds = command(f"report {what} -o review.html --overwrite")
        return seconds, Path(folder, "review.html").stat().st_size / 1e6

    table("`ascend-lab`", "s", "peak MiB")
    with tempfile.TemporaryDirectory() as folder:
        layers = {name: each for name in al.workloads.names() if isinstance(each := al.workloads.get(name), al.Conv3d)}
        drawn = al.Conv3d((1, rng.randint(64, 256), 5, rng.randint(60, 200), rng.randint(60, 200)), 128, 3, padding=1)
        for name, problems in {"layers": layers, "drawn": drawn}.items():
            al.Study(problems, "910B2").save(Path(folder, f"{name}.toml"))
        for what in ("chat_4k_a", "r3d18_stem"):  # so that nothing below compiles
            al.report(al.workloads.get(what), "910B2")
        lines = ["chips", *(f"{verb} drawn.toml" for verb in ("analyze", "check", "sweep", "tune", "verify"))]
        lines += ["export drawn.toml -o tiling.bin --overwrite", "tune layers.toml"]
        slowest = max(command(line, 3) for line in lines)
        yield Score("The other commands, 30 layers included", "", f"{slowest:.1f} s at worst")
        ones = ("chat_4k_a", "hunyuan_enc_down", "wan21_dec_full_res", "cogvideox_dec_full_res", "drawn.toml")
        seconds, megabytes = map(max, zip(*map(reported, ones), strict=True))
        measured = f"{seconds:.1f} s, {megabytes:.2f} MB at worst"
        yield Score("`ascend-lab report`, one problem", "5 s, 2 MB", measured, seconds <= 5 and megabytes <= 2)
        seconds, megabytes = reported("layers.toml")
        yield Score("`ascend-lab report`, 30 layers", "60 s", f"{seconds:.1f} s, {megabytes:.2f} MB", seconds <= 60)
