"""The compile cache never gives old code, and a damaged one costs only time."""

import ctypes
import os
import subprocess
import sys

import pytest

from ascend_lab._util.compiler import cache
from ascend_lab._util.jit import compiled, jitable

SCRIPT = """
from ascend_lab._util.jit import compiled

@compiled
def triple(number):
    return 3 * number

print(triple(14), len(triple.stats.cache_hits))
"""
CLOSURES = """
from numpy import uint16
from ascend_lab._util.jit import compiled
from ascend_lab.kernels.tensors.floats import FORMATS

def reader(widen):
    return compiled(lambda bits: widen(bits))

for name in ("float16", "bfloat16"):
    read = reader(FORMATS[name].widen)
    print(read(uint16(0x3C00)), len(read.stats.cache_hits))
"""


def test_an_emptied_or_cut_cache_is_made_again(tmp_path):
    def run():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output([sys.executable, script], env=environment, text=True).split()

    (script := tmp_path / "script.py").write_text(SCRIPT)
    assert run() == ["42", "0"]
    for pattern, kept_bytes in (("*.nbi", 0), ("*.nbc", 100)):
        (file,) = tmp_path.rglob(pattern)
        file.write_bytes(file.read_bytes()[:kept_bytes])
        assert run() == ["42", "0"]
    assert run() == ["42", "1"]


def test_of_two_processes_that_need_a_function_at_once_only_one_compiles_it(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT.replace("print(", "print(flush=True)\ninput()\nprint("))
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    processes = [subprocess.Popen([sys.executable, script], env=environment, **options) for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    assert sorted(process.communicate()[0].split() for process in processes) == [["42", "0"], ["42", "1"]]


def test_closures_are_found_again_and_kept_apart(tmp_path):
    """The conversion of float16 is an intrinsic, which Numba pickles with a new id in each process."""

    def run():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output([sys.executable, script], env=environment, text=True).splitlines()

    (script := tmp_path / "script.py").write_text(CLOSURES)
    assert run() == ["1.0 0", "0.0078125 0"]
    assert run() == ["1.0 1", "0.0078125 1"]


def test_what_a_callee_captures_is_part_of_its_callers_name():
    def scaler(factor):
        scale = jitable(lambda number: number * factor)
        return compiled(lambda number: scale(number))

    assert [scaler(factor)(7) for factor in (2, 3)] == [14, 21]


@pytest.mark.parametrize(
    "imports",
    [
        "from shapes.model.rules import step",
        "from ..model.rules import step",
        "from shapes.model import rules; step = rules.step",
        "from shapes.model import step",
    ],
)
def test_an_edit_in_another_folder_is_never_met_with_old_code(imports, tmp_path):
    def run():
        script = "from shapes.counts.entry import entry; print(entry(1), len(entry.stats.cache_hits))"
        return subprocess.check_output([sys.executable, "-B", "-c", script], cwd=tmp_path, text=True).split()

    def write(name, *lines):
        (path := tmp_path / "shapes" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(lines))

    jit = "from ascend_lab._util.jit import compiled, jitable"
    write("counts/entry.py", jit, imports, "@compiled", "def entry(number): return step(number)")
    write("model/__init__.py", "from shapes.model.rules import step")
    write("model/rules.py", jit, "from shapes.model.deep.sizes import STEP", "@jitable", "def step(n): return n + STEP")
    write("model/deep/sizes.py", "STEP = 1")
    assert run() == ["2", "0"]
    write("unrelated.py", "STEP = 7")
    assert run() == ["2", "1"]
    write("model/deep/sizes.py", "STEP = 100")
    assert run() == ["101", "0"]


def test_an_edit_under_a_running_process_does_not_put_old_code_into_the_cache(tmp_path):
    def run(script):
        script += "; from sizes.entry import entry; print(entry(1))"
        return subprocess.check_output([sys.executable, "-B", "-c", script], cwd=tmp_path, text=True).strip()

    (tmp_path / "sizes").mkdir()
    (tmp_path / "sizes/steps.py").write_text("STEP = 1")
    entry = ["from ascend_lab._util.jit import compiled", "from sizes.steps import STEP", "@compiled"]
    (tmp_path / "sizes/entry.py").write_text("\n".join([*entry, "def entry(n): return n + STEP"]))
    assert run("import ascend_lab._util.jit, sizes.steps as s; open(s.__file__, 'w').write('STEP = 100')") == "2"
    assert run("pass") == "101"


def test_an_interrupt_inside_a_callback_of_the_compiler_is_not_lost():
    def interrupted():
        raise KeyboardInterrupt

    def compile_and_save(_):
        ctypes.CFUNCTYPE(None)(interrupted)()
        raise RuntimeError("no compiled object yet")

    with pytest.raises(KeyboardInterrupt):
        cache._Cache(interrupted).in_turn(compile_and_save, ())


def test_with_no_folder_to_write_to_it_still_runs_and_says_what_to_set(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (blocked := tmp_path / "__pycache__").touch()  # a file, so no folder can be made here or below
    folders = dict.fromkeys(("NUMBA_CACHE_DIR", "HOME", "XDG_CACHE_HOME"), str(blocked))
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, env=os.environ | folders, capture_output=True)
    assert done.stdout.split() == [b"42", b"0"]
    assert done.stderr.count(b"each run compiles again. Set NUMBA_CACHE_DIR") == 1
