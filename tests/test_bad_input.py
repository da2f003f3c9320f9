"""Any argument may be nonsense, and any file damaged: the answer is a result or an `AscendLabError`."""

import contextlib
import functools
import json
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from nonsense import NONSENSE, QUICK

import ascend_lab as al
from ascend_lab.reports.review import Report
from ascend_lab.widgets.explorer import Explorer

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
CONV, LAYER = al.CausalConv1d([5, 9], 64), al.Conv3d((1, 16, 3, 8, 8), 16, 3)
ADD = al.Elementwise("add", 256)
X, WEIGHT, STATE = (np.zeros(shape, np.float16) for shape in ((2, 16), (4, 16), (2, 3, 16)))
TIMES = [(al.CausalConv1d([tokens], 4096), tokens / 30) for tokens in (4096, 8192, 16384)]
CONFIG = {"model_type": "lfm2", "hidden_size": 64, "conv_L_cache": 3, "conv_bias": False}


def calls():
    """Each function with good arguments. One that is given just by name is None in the good call.

    One given as a `partial` is worked out in the test. Here, every worker would compile for it at the same time.
    """

    def call(function, names="", /, **arguments):
        label = f"{getattr(function, '__name__', '')}-{type(arguments.get('problem')).__name__}"
        return pytest.param(function, arguments, [*arguments, *names.split()], id=label)

    chip = al.Chip.load("910B2")
    yield call(al.Chip.load, name="910B2")
    yield call(chip.replace, " ".join(chip.as_dict()))
    yield call(CONV.replace, " ".join(CONV.as_dict()))
    yield call(CONV.replace(mode="decode").replace, "seq_lens cache_indices num_accepted_tokens state_len num_tokens")
    yield call(LAYER.replace, " ".join(LAYER.as_dict()))
    yield call(al.Fill, "dtype value", shape=64)
    yield call(al.Elementwise, "dtype out_dtype scalar num_inputs scratch_rows expected tolerance", op="add", shape=64)
    yield call(al.TensorSpec, "dims scale", shape=(4,), dtype="float16")
    yield call(al.kernel, "space reference workspace core_kind tolerance", outputs=lambda x: {"y": x})
    optional = "bias query_start_loc cache_indices initial_state_mode num_accepted_tokens activation_mode pad_slot_id"
    yield call(al.CausalConv1d.from_tensors, optional, x=X, weight=WEIGHT, conv_states=STATE, run_mode=1)
    yield call(al.CausalConv1d.from_config, "tp seq_lens mode", path=CONFIG)
    for problem in (CONV, LAYER, ADD):
        on, tiling = {"problem": problem, "chip": chip}, al.vendor_tiling(problem, chip)
        fields = " ".join(list(tiling.as_dict())[:10])
        yield call(tiling.replace, fields)
        yield call(al.plan, f"start {fields}", **on)
        yield call(al.sweep, f"tiling others vector_cores {fields}", **on)
        yield call(al.tune, f"target max_cores max_memory_bytes budget {fields}", **on)
        yield call(al.from_record, problem=problem, mapping=al.to_record(**on))
        yield call(al.run, "tiling inputs cores strict", **on)
    on = {"problem": CONV, "chip": chip}
    for verb, names in {
        al.vendor_tiling: "bank",
        al.analyze: "tiling",
        al.to_record: "tiling",
        al.check: "tiling live_slots",
        al.verify: "tiling inputs outputs cores",
        al.simulate: "tiling inputs cores",
        al.to_bytes: "tiling struct",
        al.even_tiling: "",
        al.switch_worth: "tiling",
    }.items():
        yield call(verb, names, **on)
    yield call(al.example_inputs, "seed", problem=CONV)
    yield call(al.from_bytes, "block_dim", problem=CONV, data=functools.partial(al.to_bytes, **on))
    for problem in (CONV, LAYER, al.Fill(999)):
        operator = al.kernels.registry.registrations_for(problem)[0].operator
        yield call(
            al.read_tiling,
            " ".join(["chip", *operator.keywords]),
            data=functools.partial(al.to_bytes, problem, chip),
        )
    yield call(al.compare, "candidate baseline executor", problems=[CONV], chip=chip)
    yield call(al.calibrate, chip=chip, measurements=TIMES)
    yield call(al.Measurement, "tiling l2 host_timed name chip", problem=CONV, time_us=5)
    yield call(al.Study, "tilings measurements title notes", problems=CONV, chip=chip)
    yield call(al.export, "tiling format struct", problems=CONV, chip=chip, to="t.h", overwrite=True)
    yield call(al.workloads.get, "model tp", name="chat_4k_a")
    yield call(al.workloads.network, name="wan21_vae")
    yield call(al.workloads.traffic, "model tp mode prompts budget max_seqs speculative seed dim", steps=2)
    yield call(al.read_output, problem=CONV, path="y.bin")
    yield call(al.read_times, "problems", path="t.csv", chip=chip)
    yield call(al.read_log, "strict", log="a.log")
    yield call(al.profile_problems, "chip", profile="p.csv")
    yield call(al.Study.load, "kernels", path="s.toml")
    for reader in (al.read_lengths, al.read_layers, al.read_knowledge_base, al.read_profile):
        yield call(reader, path="absent.csv")
    tensor, layouts = np.zeros((2, 3, 1, 2, 2), np.float16), al.layouts
    yield call(layouts.pack_ndc1hwc0, x=tensor)
    yield call(layouts.unpack_ndc1hwc0, packed=layouts.pack_ndc1hwc0(tensor), channels=3)
    yield call(layouts.pack_fractal_z_3d, "groups", weight=tensor)
    yield call(
        layouts.unpack_fractal_z_3d, "groups", packed=layouts.pack_fractal_z_3d(tensor), weight_shape=tensor.shape
    )
    yield call(al.workloads.from_module, "dtype call", module=None, input_shape=tensor.shape)
    yield call(al.kernel(outputs=lambda x: {"y": x}), function=lambda core, x, y: None)
    yield call(al.kernel(outputs=lambda x: {"y": x})(lambda core, x, y: None).problem, x=X)
    yield call(chip.save, path="chip.toml")
    yield call(al.Study(CONV, chip).save, path="study.toml")
    yield call(al.Study(CONV, chip).replace, "problems chip tilings measurements title notes")


@functools.cache
def showing_calls():
    """Each as (function, good arguments, further names)."""
    on = {"problem": CONV, "chip": "910B2"}
    analysis, trace, plots, review = al.analyze(**on), al.simulate(**on), al.plots, al.report(CONV, "910B2")
    return [
        (plots.core_load, {"result": analysis}, "measured baseline name top_us brief ax"),
        (plots.time_breakdown, {"result": analysis}, "baseline name baseline_name brief ax"),
        (plots.tiles, {"trace": trace}, "core step ax"),
        *((plot, {"result": analysis}, "ax") for plot in (plots.footprint, plots.work_map)),
        (plots.roofline, {"results": analysis}, "ax"),
        (plots.sweep, {"result": al.sweep(**on)}, "variable current ax"),
        *((plot, {"trace": trace}, "core start_us end_us brief ax") for plot in (plots.timeline, plots.occupancy)),
        *((plot, {"verification": al.verify(**on)}, "output ax") for plot in (plots.values, plots.errors)),
        (plots.pareto, {"tuning": al.tune(**on)}, "current ax"),
        *((plot, {"comparison": al.compare([CONV], "910B2")}, "ax") for plot in (plots.speedups, plots.workload_time)),
        (trace.to_chrome_trace, {"path": "trace.json"}, ""),
        (review.save, {"path": "review.html"}, ""),
        (review.save_tables, {"folder": "tables", "overwrite": True}, ""),
        (al.report, {"subject": CONV, "chip": "910B2"}, "tilings measurements title notes thorough"),
        (finished_explorer, on, "tiling"),
    ]


def finished_explorer(**arguments):
    explorer = al.explore(**arguments)
    explorer.wait()
    return explorer


def assert_shown(shown, folder):
    """A call that was not refused must have made something to look at."""
    if isinstance(shown, plt.Axes):
        assert shown.get_title("left")
        assert shown.has_data() or shown.texts
    elif isinstance(shown, Report):
        assert len(shown.verdict) == 3
    elif isinstance(shown, Explorer):
        assert al.analyze(shown.problem, shown.chip, shown.tiling).legal
    else:
        sizes = [path.stat().st_size for path in folder.rglob("*") if path.is_file()]
        assert sizes
        assert min(sizes) > 0


def parts_of(value):
    """What a user may cut from a result before passing it on."""
    if isinstance(value, xr.Dataset):
        cuts = [value.isel({dim: part}) for dim in value.dims for part in (0, slice(1, None), slice(0))]
        return [*cuts, value["time_us"], value[["time_us"]], value.drop_vars("legal"), xr.concat([value] * 2, "run")]
    return [value[:0], value[["speedup"]], value.drop(columns="name")] if isinstance(value, pd.DataFrame) else []


def use(made):
    """What was accepted must also work."""
    launch = {
        al.Chip: (CONV, made),
        al.CausalConv1dTiling: (CONV, "910B2", made),
        al.StreamTiling: (ADD, "910B2", made),
    }
    launch |= {al.Conv3dTiling: (LAYER, "910B2", made)}
    if isinstance(made, al.CausalConv1d | al.Conv3d | al.Fill | al.Elementwise) or type(made) in launch:
        arguments = launch.get(type(made), (made, "910B2"))
        result, errors = al.analyze(*arguments), [each for each in al.check(*arguments) if each.severity == "error"]
        assert result.legal or errors
        assert not result.time_us <= 0
    repr(made)


@pytest.mark.parametrize(("function", "arguments", "names"), list(calls()))
@settings(QUICK, max_examples=25)
@given(data=st.data())
def test_nonsense_is_refused_or_harmless(function, arguments, names, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = {name: each() if isinstance(each, functools.partial) else each for name, each in arguments.items()}
    wrong = {data.draw(st.sampled_from(names)): data.draw(st.sampled_from(NONSENSE))}
    with contextlib.suppress(al.AscendLabError):
        use(function(**arguments | wrong))


def test_each_showing_call_works_with_its_good_arguments(tmp_path, monkeypatch):
    """Otherwise the next test could pass because everything is refused."""
    for number, (function, arguments, _) in enumerate(showing_calls()):
        (folder := tmp_path / str(number)).mkdir()
        monkeypatch.chdir(folder)
        assert_shown(function(**arguments), folder)
        plt.close("all")


@settings(QUICK, max_examples=150)
@given(rng=st.randoms(use_true_random=True))
def test_nonsense_is_refused_or_shown(rng, tmp_path, monkeypatch):
    function, arguments, names = rng.choice(showing_calls())
    name = rng.choice([*arguments, *names.split()])
    wrong = rng.choice(NONSENSE + parts_of(arguments.get(name)))
    folder = Path(tempfile.mkdtemp(dir=tmp_path))  # all examples share tmp_path
    monkeypatch.chdir(folder)
    try:
        shown, refusal = function(**arguments | {name: wrong}), None
    except al.AscendLabError as error:
        shown, refusal = None, str(error)
    finally:
        plt.close("all")
    if refusal is None:
        assert_shown(shown, folder)
    else:
        assert refusal.endswith((".", "?"))  # a sentence of ours, not a library's fragment
        assert not [path for path in folder.rglob("*") if path.is_file()]


def good_files(folder):
    chip = al.calibrate("910B2", TIMES)
    chip.save(folder / "chip.toml")
    texts = {
        "config.json": (al.CausalConv1d.from_config, json.dumps(CONFIG)),
        "lengths.csv": (al.read_lengths, "id,prompt_len\n1,374\n2,12\n"),
        "layers.csv": (al.read_layers, "name,cin,d,h,w,cout,kernel,stride\na,16,4,8,8,32,3x3x3,1\n"),
        "times.csv": (lambda path: al.read_times(path, chip), "dim,seq_len,base_dim,time_us\n64,9,32,12.5\n"),
        "kernel_details.csv": (
            lambda path: al.profile_problems(path, chip),
            "Name,Type,Start Time(us),Duration(us),Block Dim,Input Shapes,Input Data Types,Output Shapes,"
            'Output Data Types,aiv_time(us)\na,Add,17.5,3.2,8,"8,64;8,64",FLOAT;FLOAT,"8,64",FLOAT,2.1\n',
        ),
        "a.log": (
            al.read_log,
            "FnHostPlan(case=a): inputMode[0], cuSeqlen[96].\nTiling result: mode[a], batch[1], dim[64], baseDim[64], "
            "blockDim[48], coreNum[48], tokenTiling[2,48], hasActivation[1], hasBias[0], fnPlan[1].\n",
        ),
    }
    for name, (_, text) in texts.items():
        (folder / name).write_text(text)
    (bank,) = al.export(LAYER, chip, al.plan(LAYER, chip, bl1_bypass=False), to=folder, format="knowledge_base").paths
    (folder / "study.toml").write_bytes((Path(__file__).parent / "formats/study_version_1.toml").read_bytes())
    readers = {bank.name: al.read_knowledge_base, "study.toml": al.Study.load, "chip.toml": al.Chip.load}
    readers |= {name: reader for name, (reader, _) in texts.items()}
    return [(folder / name, (folder / name).read_bytes(), reader) for name, reader in readers.items()]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return good_files(tmp_path_factory.mktemp("good"))


DAMAGE = [b"", b"\0", b"\xff", b"\n", b'"', b",", b"-", b"0", b".5", b"e99", b"9" * 30, b"9" * 5000, b"[", b"nan", b"x"]


@settings(QUICK, max_examples=400)
@given(st.randoms(use_true_random=True))
def test_damaged_files_are_refused_or_read(files, rng):
    path, content, read = rng.choice(files)
    at = rng.randrange(len(content))
    path.write_bytes(content[:at] + rng.choice(DAMAGE) + content[at + rng.choice([0, 0, 1, 1, 3, 10**6]) :])
    with contextlib.suppress(al.AscendLabError):
        use(read(path))
