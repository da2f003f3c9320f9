import contextvars
import gc
import json
import random
import threading

import ipywidgets
import numpy as np
import pytest
from matplotlib.artist import Artist

import ascend_lab as al
from ascend_lab import runtime as rt
from ascend_lab.formats.python_source import python_source
from ascend_lab.progress import LISTENER, with_progress
from ascend_lab.widgets import problem_text
from ascend_lab.widgets.background import Lane
from ascend_lab.widgets.session import Session

CHIP = al.Chip.load("910B2")


@pytest.mark.parametrize("name", al.workloads.names())
def test_no_sequence_of_moves_strands_the_user(name):
    rng, session = random.Random(name), Session.open(al.workloads.get(name), CHIP)
    for _ in range(40):
        field = rng.choice(session.kernel.fields)
        value = rng.choice(session.choices(field))
        session = session.moved(**{field: value})
        assert getattr(session.tiling, field) == value
        assert not [
            finding for finding in al.check(session.problem, CHIP, session.tiling) if finding.severity == "error"
        ]


def test_a_move_there_and_back_leaves_no_trace():
    start = Session.open(al.workloads.get("wan21_dec_mid"), CHIP)
    away = start.moved(m_l0=1024)
    assert away.followed.keys() >= {"k_l0", "n_l0"}
    assert away.moved(m_l0=start.tiling.m_l0).tiling == start.tiling


def press(explorer, *names):
    for name in names:
        explorer.buttons[name].click()
        explorer.wait()


def turn_to(explorer, title):
    explorer.tabs.selected_index = list(explorer.views).index(title)
    explorer.wait()
    return explorer.views[title]


def open_file(explorer, path, tp=1):
    press(explorer, "Open file")
    explorer.opener.path.value, explorer.opener.tp.value = str(path), tp
    explorer.opener.button.click()


def test_a_slider_changes_the_numbers_the_picture_and_the_other_sliders():
    explorer = al.explore()
    sliders, picture = explorer.controls.by_field, explorer.views["Footprint, load"].picture.image
    before = picture.value
    assert f"{al.analyze(explorer.problem, CHIP).imbalance.item():.2f}" in explorer.headline.value
    assert "extrapolated: no device timing has ragged lengths" in explorer.headline.value
    sliders["base_dim"].value = 2048
    assert explorer.tiling == al.plan(explorer.problem, CHIP, base_dim=2048)
    assert sliders["token_block_size"].value == 256
    assert "token_block_size 171 → 256" in explorer.headline.value
    assert picture.value != before
    press(explorer, "Reset to vendor")
    assert sliders["base_dim"].value == explorer.tiling.base_dim == 4096
    assert picture.value == before


def test_a_drag_is_one_step_to_undo_and_a_change_of_problem_another():
    explorer = al.explore()
    start = explorer.problem, explorer.tiling
    for value in (3072, 2048):
        explorer.controls.by_field["base_dim"].value = value
    explorer.problem = al.Fill(64)
    press(explorer, "Undo")
    assert explorer.tiling.base_dim == 2048
    press(explorer, "Undo")
    assert (explorer.problem, explorer.tiling) == start
    assert explorer.buttons["Undo"].disabled


def test_without_following_a_move_can_be_illegal_and_one_click_mends_it():
    explorer = al.explore("wan21_dec_mid")
    explorer.follow_switch.value, vendors = False, explorer.tiling
    explorer.controls.by_field["m_l0"].value = 1024
    assert explorer.tiling == vendors.replace(m_l0=1024)
    assert "illegal" in explorer.headline.value
    for title in explorer.views:
        turn_to(explorer, title)
    assert "would not fit" in explorer.views["Values"].note.value
    explorer.findings.buttons[0].click()
    assert al.check(explorer.problem, CHIP, explorer.tiling) == []


def test_presets_switch_kernels_and_a_refused_choice_keeps_the_last_good_state():
    own = al.CausalConv1d([5, 9], 64)
    explorer = al.explore(own, CHIP.replace(vector_cores=4))
    sweep = turn_to(explorer, "Sweep")
    explorer.preset_menu.preset.value = "r3d18_down"
    assert explorer.problem == al.workloads.get("r3d18_down")
    assert isinstance(explorer.controls.by_field["double_l0c"], ipywidgets.Checkbox)
    assert sweep.across.value == "m_l0"

    explorer.chip_menu.value = al.Chip.load("950PR_9589")
    assert "modelled for the 910B" in explorer.status.value
    assert explorer.chip_menu.value == explorer.chip == CHIP.replace(vector_cores=4)

    explorer.preset_menu.preset.value = "decode_32"
    explorer.preset_menu.model.value = ("qwen3.5-27b", 4)
    assert explorer.problem == al.workloads.get("decode_32", "qwen3.5-27b", 4)
    explorer.preset_menu.preset.value = "your problem"
    assert explorer.problem == own


@al.kernel(space={"length": (16, 32)}, outputs=lambda x: {"y": x})
def clear(core, x, y, *, length=16):
    pipe, queue = rt.TPipe(core), rt.TQue(rt.VECOUT)
    pipe.init_buffer(queue, 1, 2 * length)
    for start in range(0, y.size, length):
        rt.duplicate(tile := queue.alloc_tensor(y.dtype), 0, length)
        queue.enque(tile)
        rt.data_copy(y[start:], tile := queue.deque(), length)
        queue.free_tensor(tile)


PROBLEMS = [
    al.CausalConv1d([5, 9], 64, has_initial_state=[True, False], index_format=al.IndexFormat("int64")),
    al.Conv3d((1, 20, 3, 9, 9), 24, 3, padding=[(2, 0), (1, 1), (1, 1)]),
    al.Fill(999, value=np.inf),
    al.Elementwise("muls", (3, 64), scalar=2.5),
    clear.problem(x=al.TensorSpec((64,), "float16")),
]


@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: type(problem).__name__)
def test_every_view_draws_and_the_copied_python_makes_the_same_launch(problem):
    chip = CHIP.replace(clock_mhz=1000, costs=CHIP.costs._replace(launch_us=3))
    explorer = al.explore(problem, chip)
    press(explorer, "Tune", "Pin", "Edit problem")
    assert explorer.tiling == al.tune(problem, chip).tiling
    explorer.editor.button.click()
    for title in list(explorer.views)[: -1 - (problem is PROBLEMS[-1])]:
        assert "</svg>" in turn_to(explorer, title).picture.image.value, title
    assert "<th>tuned</th>" in turn_to(explorer, "Pinned").table.value
    exec(python_source(problem, chip, explorer.tiling), names := {"clear": clear})
    assert (names["problem"], names["chip"], names["tiling"]) == (explorer.problem, chip, explorer.tiling)


@pytest.mark.parametrize(
    ("index", "typed", "changes"),
    [
        (
            0,
            {"seq_lens": "374\n396\t879;", "has_initial_state": "yes"},
            {"seq_lens": [374, 396, 879], "has_initial_state": True},
        ),
        (0, {"seq_lens": "[512]", "has_initial_state": ""}, {"seq_lens": [512], "has_initial_state": None}),
        (0, {"activation": "None", "cache_indices": "3\uff0c1"}, {"activation": None, "cache_indices": [3, 1]}),
        (1, {"input_shape": "2×20 x 4x9*9", "kernel_size": "1"}, {"input_shape": (2, 20, 4, 9, 9), "kernel_size": 1}),
        (
            1,
            {"padding": "(0, 1), (1, 1), (2, 2)", "dtype": "BF16"},
            {"padding": [(0, 1), (1, 1), (2, 2)], "dtype": "bf16"},
        ),
        (0, {"num_cache_lines": "100"}, {"num_cache_lines": 100}),
        (4, {"x": "2, 64"}, {"x": al.TensorSpec((2, 64), "float16")}),
    ],
)
def test_arguments_as_people_type_them(index, typed, changes):
    problem = PROBLEMS[index]
    assert problem_text.edited(problem, problem_text.as_texts(problem) | typed) == problem.replace(**changes)


@pytest.mark.parametrize(
    "lengths", ["1,024", "1,200;2,500", "2,500 300", "512x8", "4.000", "", "5, nine", "({[1],[2]})"]
)
def test_doubtful_lengths_are_refused_in_place(lengths):
    explorer = al.explore(problem := al.CausalConv1d([5, 9], 64))
    press(explorer, "Edit problem")
    explorer.editor.fields["seq_lens"].value = lengths
    explorer.editor.button.click()
    assert "seq_lens" in explorer.editor.message.value
    assert (explorer.problem, explorer.editor.fields["seq_lens"].value) == (problem, lengths)


def test_a_config_and_lengths_each_keep_the_rest(tmp_path):
    config = {"model_type": "lfm2", "hidden_size": 2048, "conv_L_cache": 3, "conv_bias": False}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "lengths.csv").write_text("prompt_len\n70\n30\n")
    explorer = al.explore(al.CausalConv1d([5, 9], 64))
    open_file(explorer, tmp_path / "config.json", tp=2)
    assert explorer.problem == al.CausalConv1d([5, 9], 1024, 3, activation=None)
    open_file(explorer, tmp_path / "lengths.csv")
    open_file(explorer, tmp_path / "absent.toml")
    assert "Cannot read" in explorer.opener.message.value
    assert explorer.problem == al.CausalConv1d([70, 30], 1024, 3, activation=None)


def test_saving_an_opened_study_asks_first_and_loses_nothing(tmp_path):
    conv, fill = PROBLEMS[0], al.Fill(64)
    tilings = {"conv": {"mine": al.plan(conv, CHIP, base_dim=32)}, "fill": {"one": al.plan(fill, CHIP, block_dim=1)}}
    study = al.Study({"conv": (conv, 3), "fill": fill}, "910B3", tilings, [al.Measurement(fill, 3)], "T", "N")
    study.save(path := tmp_path / "study.toml")
    explorer = al.explore(path)
    assert (explorer.chip.name, explorer.tiling) == ("910B3", tilings["conv"]["mine"])
    explorer.controls.by_field["base_dim"].value = 16
    press(explorer, "Save study")
    explorer.saver.path.value = str(path)
    explorer.saver.button.click()
    explorer.wait()
    assert al.Study.load(path) == study
    explorer.saver.button.click()
    explorer.wait()
    tilings["conv"]["chosen"] = explorer.tiling
    assert al.Study.load(path) == study.replace(tilings=tilings)


def test_neither_another_file_nor_another_chip_costs_the_study_anything(tmp_path):
    conv = al.CausalConv1d([5, 9], 64)
    explorer = al.explore(al.Study({"conv": conv}, CHIP, measurements=[al.Measurement(conv, 13)], notes="mine"))
    (tmp_path / "lengths.csv").write_text("70\n30\n")
    al.Study(al.Fill(8), CHIP).save(tmp_path / "other.toml")
    for name in ("lengths.csv", "other.toml"):
        open_file(explorer, tmp_path / name)
    press(explorer, "Undo")
    explorer.problem = al.Fill(64)
    press(explorer, "Pin")
    explorer.problem, explorer.chip = conv, "910B4"
    assert list(explorer.study.problems) == [conv, conv.replace(seq_lens=[70, 30]), al.Fill(64)]
    assert (explorer.study.notes, explorer.study.measurements) == ("mine", (al.Measurement(conv, 13, chip="910B2"),))
    assert list(al.report(explorer.study).tables.values())[-1].iloc[0, 3] == al.analyze(conv, CHIP).time_us


def test_execute_runs_the_current_tiling_and_of_a_large_layer_one_core():
    explorer = al.explore("short_chunks")
    press(explorer, "Execute")
    assert "whole launch on example inputs. Passed" in explorer.views["Values"].note.value
    assert np.array_equal(explorer.outputs.y, al.run(explorer.problem, CHIP).y)
    explorer.problem = al.workloads.get("cogvideox_dec_mid")
    explorer.wait()
    assert "only the share of core" in explorer.views["Values"].note.value
    assert np.isfinite(explorer.outputs.y.values).mean() == pytest.approx(1 / 24, rel=0.05)


def test_int8_can_be_explored_without_a_time():
    explorer = al.explore(al.Conv3d((1, 64, 4, 16, 16), 64, 3, dtype="int8"))
    for title in explorer.views:
        turn_to(explorer, title)
    press(explorer, "Tune")
    assert "not modelled" in explorer.headline.value
    assert "cannot be tuned" in explorer.status.value


def test_only_the_newest_job_is_shown_and_a_cancelled_one_stops():
    shown, steps, started, go_on = [], [], threading.Event(), threading.Event()

    def slow():
        for step in with_progress(range(9), 9, ""):
            steps.append(step)
            started.set()
            go_on.wait()

    lane = Lane(threading.RLock(), shown.append)
    lane.start("", slow, shown.append)
    started.wait()
    lane.cancel_button.click()
    for number in range(5):
        lane.start("", lambda number=number: steps.append(f"job {number}") or number, shown.append)
    go_on.set()
    lane.wait()
    assert (shown, steps) == (["Cancelled.", 4], [0, "job 4"])


def test_moves_leave_no_artists_or_widgets_behind():
    def count_after(moves):
        for index in range(moves):
            explorer.controls.by_field["base_dim"].value = (2048, 3072)[index % 2]
        gc.collect()
        return sum(issubclass(type(each), Artist | ipywidgets.Widget) for each in gc.get_objects())

    explorer = al.explore()
    explorer.wait()
    assert count_after(4) >= count_after(20)


def test_a_listener_can_stop_one_cores_simulation():
    def give_up(*_):
        heard.append(None)
        if len(heard) > 1:
            raise KeyboardInterrupt

    heard, context = [], contextvars.copy_context()
    context.run(LISTENER.set, give_up)
    with pytest.raises(KeyboardInterrupt):
        context.run(al.simulate, al.workloads.get("cogvideox_dec_full_res"), "910B2", cores=[0])


def test_a_second_save_waits_for_the_first(tmp_path):
    explorer, go_on = al.explore(al.Fill(64)), threading.Event()
    explorer.writing.start("", go_on.wait, lambda _: None)
    explorer.buttons["Save study"].click()
    explorer.saver.path.value = str(tmp_path / "s.toml")
    explorer.saver.button.click()
    assert "still being written" in explorer.saver.message.value
    go_on.set()
    explorer.wait()
    explorer.saver.button.click()
    explorer.wait()
    assert (tmp_path / "s.toml").exists()


def test_entries_that_share_a_problem_keep_their_own_tilings():
    fill = al.Fill(4096)
    one, two = (al.plan(fill, CHIP, block_dim=count) for count in (1, 2))
    study = al.explore(al.Study({"a": fill, "b": fill}, CHIP, {"a": {"logged": one}, "b": {"logged": two}})).study
    assert study.tilings == {"a": {"b: logged": two, "logged": one}, "b": {"logged": two}}
    assert study.candidate("a") == one


def test_the_sliders_are_the_candidate_even_at_the_baseline():
    fill = al.Fill(4096)
    old, new = (al.plan(fill, CHIP, block_dim=count) for count in (1, 2))
    explorer = al.explore(al.Study(fill, CHIP, {"baseline": old, "new": new}), tiling=old)
    assert explorer.study.candidate("0") == old


def test_a_study_with_two_lambdas_opens_again(tmp_path):
    problem = al.Elementwise(lambda y, xs, _, count: rt.relu(y, xs[0], count), 256, expected=lambda x: x.clip(0))
    al.Study(problem, CHIP, notes="mine").save(tmp_path / "s.toml")
    open_file(explorer := al.explore(problem), tmp_path / "s.toml")
    assert explorer.study.notes == "mine"
