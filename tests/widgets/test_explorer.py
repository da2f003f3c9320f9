"""The explorer's logic over many inputs. The tests in browser/ read the real page."""

import contextlib
import contextvars
import functools
import gc
import json
import random
import re
import threading
import warnings

import ipywidgets
import numpy as np
import pytest
from gestures import page_of, send, words_in
from matplotlib.artist import Artist
from own_kernels import X, clear

import ascend_lab as al
from ascend_lab import runtime as rt
from ascend_lab._util.progress import LISTENER, with_progress
from ascend_lab._util.warning import warn, warnings_to
from ascend_lab.widgets.background import Lane
from ascend_lab.widgets.panels import problem_text
from ascend_lab.widgets.state.session import Session, Subject
from ascend_lab.widgets.state.workspace import Work

CHIP = al.Chip.load("910B2")
PROBLEMS = [
    al.CausalConv1d([5, 9], 64, has_initial_state=[True, False], index_format=al.IndexFormat("int64")),
    al.Conv3d((1, 20, 3, 9, 9), 24, 3, padding=[(2, 0), (1, 1), (1, 1)]),
    al.Fill(999, value=np.inf),
    al.Elementwise("muls", (3, 64), scalar=2.5),
    clear.problem(x=X),
]
PICTURES = ("Footprint, load", "Work map", "Roofline", "Sweep", "Pareto", "Timeline")


def open_file(explorer, path, tp=1):
    send(explorer, "open")
    send(explorer, "submit", path=str(path), tp=str(tp))


def edit(explorer, **texts):
    send(explorer, "edit")
    send(explorer, "submit", **problem_text.as_texts(explorer.problem) | texts)


def save(explorer, action, path):
    send(explorer, action)
    send(explorer, "submit", path=str(path))


@pytest.mark.parametrize("name", al.workloads.names())
def test_no_sequence_of_moves_strands_the_user(name):
    rng, problem = random.Random(name), al.workloads.get(name)
    session = Session(Subject(problem, CHIP), Work())
    for _ in range(40):
        field = rng.choice(session.kernel.fields)
        value = rng.choice(session.steps[field])
        session = Session(session.subject, Work(session.sliders.moved(session.kernel, field, value, follow=True)))
        assert getattr(session.tiling, field) == value
        assert not [finding for finding in al.check(problem, CHIP, session.tiling) if finding.severity == "error"]


@pytest.mark.parametrize("start", [al.vendor_tiling, lambda *on: al.tune(*on).tiling])
def test_a_move_there_and_back_leaves_no_trace(start):
    explorer = al.explore(problem := al.workloads.get("wan21_dec_mid"), CHIP, tiling := start(problem, CHIP))
    send(explorer, "move", 1024, field="m_l0")
    assert (explorer.tiling.k_l0, explorer.tiling.n_l0) != (tiling.k_l0, tiling.n_l0)
    send(explorer, "move", tiling.m_l0, field="m_l0")
    assert explorer.tiling == tiling


def test_every_tab_copes_with_an_illegal_tiling_and_one_click_fixes_it():
    explorer = al.explore("wan21_dec_mid")
    vendors = explorer.tiling
    send(explorer, "follow", 0)
    send(explorer, "move", 1024, field="m_l0")
    assert explorer.tiling == vendors.replace(m_l0=1024)
    for title in (*PICTURES, "Pinned"):
        send(explorer, "tab", title)
        assert "al-error" not in page_of(explorer).view, title
    send(explorer, "execute")
    assert "would not fit" in words_in(explorer, "view")
    send(explorer, "fix", al.check(explorer.problem, CHIP, explorer.tiling)[0].rule)
    assert al.check(explorer.problem, CHIP, explorer.tiling) == []


@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: type(problem).__name__)
def test_every_view_draws_and_the_copied_python_makes_the_same_launch(problem):
    chip = CHIP.replace(clock_mhz=1000, costs=CHIP.costs._replace(launch_us=3))
    explorer = al.explore(problem, chip)
    send(explorer, "tune")
    send(explorer, "pin")
    edit(explorer)
    assert explorer.tiling == al.tune(problem, chip).tiling
    assert "<th>tuned</th>" in page_of(explorer).view
    for action, title in (*(("tab", title) for title in PICTURES), ("execute", "")):
        send(explorer, action, title)
        assert "</svg>" in page_of(explorer).view, title
    send(explorer, "copy")
    source = page_of(explorer).panel.partition("<pre>")[2].partition("</pre>")[0].replace("&#39;", "'")
    exec(source, names := {"clear": clear})
    assert (names["problem"], names["chip"], names["tiling"]) == (explorer.problem, chip, explorer.tiling)


def test_the_users_own_problems_and_chips_stay_on_the_menus():
    own, chips = al.CausalConv1d([5, 9], 64), [CHIP.replace(vector_cores=count) for count in (4, 8)]
    explorer = al.explore(own, chips[0])
    explorer.chip, explorer.problem = chips[1], al.workloads.get("decode_32", "qwen3.5-27b", 4)
    assert '<option value="qwen3.5-27b" selected>' in page_of(explorer).top
    send(explorer, "entry", "your problem")
    send(explorer, "chip", "your 910B2")
    assert (explorer.problem, explorer.chip) == (own, chips[0])
    with pytest.raises(al.ArgumentError, match="must be a problem"):
        explorer.problem = "fill_1m"


@pytest.mark.parametrize(
    ("index", "typed", "changes"),
    [
        (
            0,
            {"seq_lens": "374\n396\u3001879;", "has_initial_state": "yes"},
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
    ("old", "lengths", "new"),
    [
        ({"has_initial_state": [1, 1]}, [1, 2, 3], {"has_initial_state": True}),
        ({"has_initial_state": [0, 1], "cache_indices": [4, -1]}, [7], {"has_initial_state": 0, "cache_indices": [4]}),
        ({"num_tokens": 8, "num_cache_lines": 9}, [20, 30], {"num_tokens": 54, "num_cache_lines": 9}),
        (
            {"mode": "decode", "num_accepted_tokens": [2, 1], "state_len": 4},
            [3, 3, 3],
            {"mode": "decode", "num_accepted_tokens": [2, 1, 1], "state_len": 5},
        ),
    ],
)
def test_what_follows_new_lengths(old, lengths, new):
    assert al.CausalConv1d([2, 2], 64, **old).edited(seq_lens=lengths) == al.CausalConv1d(lengths, 64, **new)


@pytest.mark.parametrize(
    "lengths", ["1,024", "1,200;2,500", "2,500 300", "512x8", "4.000", "", "5, nine", "({[1],[2]})"]
)
def test_doubtful_lengths_are_refused_in_place(lengths):
    explorer = al.explore(problem := al.CausalConv1d([5, 9], 64))
    edit(explorer, seq_lens=lengths)
    assert "seq_lens" in page_of(explorer).panel.partition("al-error")[2]
    assert explorer.problem == problem


def test_a_config_and_lengths_each_keep_the_rest(tmp_path):
    config = {"model_type": "lfm2", "hidden_size": 2048, "conv_L_cache": 3, "conv_bias": False}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "lengths.csv").write_text("prompt_len\n70\n30\n")
    explorer = al.explore(al.CausalConv1d([5, 9], 64))
    open_file(explorer, tmp_path / "config.json", tp=2)
    assert explorer.problem == al.CausalConv1d([5, 9], 1024, 3, activation=None)
    open_file(explorer, tmp_path / "lengths.csv")
    open_file(explorer, tmp_path / "absent.toml")
    assert "Cannot read" in words_in(explorer, "panel")
    assert explorer.problem == al.CausalConv1d([70, 30], 1024, 3, activation=None)


def test_saving_an_opened_study_asks_first_and_loses_nothing(tmp_path):
    conv, fill = PROBLEMS[0], al.Fill(64)
    tilings = {"conv": {"mine": al.plan(conv, CHIP, base_dim=32)}, "fill": {"one": al.plan(fill, CHIP, block_dim=1)}}
    study = al.Study({"conv": (conv, 3), "fill": fill}, "910B3", tilings, [al.Measurement(fill, 3)] * 2, "T", "N")
    study.save(path := tmp_path / "study.toml")
    explorer = al.explore(path)
    assert (explorer.chip.name, explorer.tiling) == ("910B3", tilings["conv"]["mine"])
    send(explorer, "move", 16, field="base_dim")
    save(explorer, "save_study", path)
    assert al.Study.load(path) == study
    send(explorer, "confirm", "Replace", path=str(path))
    tilings["conv"]["chosen"] = explorer.tiling
    assert al.Study.load(path) == study.replace(tilings=tilings)
    open_file(explorer, path)
    assert explorer.study == al.explore(path).study == study.replace(tilings=tilings)


def test_neither_another_file_nor_another_chip_costs_the_study_anything(tmp_path):
    conv = al.CausalConv1d([5, 9], 64)
    explorer = al.explore(al.Study({"conv": conv}, CHIP, measurements=[al.Measurement(conv, 13)], notes="mine"))
    (tmp_path / "lengths.csv").write_text("70\n30\n")
    al.Study(al.Fill(8), CHIP).save(tmp_path / "other.toml")
    for name in ("lengths.csv", "other.toml"):
        open_file(explorer, tmp_path / name)
    send(explorer, "undo")
    explorer.problem = al.Fill(64)
    send(explorer, "pin")
    explorer.problem, explorer.chip = conv, "910B4"
    assert list(explorer.study.problems) == [conv, conv.replace(seq_lens=[70, 30]), al.Fill(64)]
    assert (explorer.study.notes, explorer.study.measurements) == ("mine", (al.Measurement(conv, 13, chip="910B2"),))
    review = al.report(explorer.study)
    assert list(review.tables.values())[-1].iloc[0, 3] == al.analyze(conv, CHIP).time_us
    assert "3 separate problems, so they have no total" in review.verdict[0]
    assert "weighted by calls" not in review.to_html()


def test_an_opened_study_keeps_its_names_and_the_work_that_was_there(tmp_path):
    fills = [al.Fill(size) for size in (4096, 8192)]
    one, two = (al.plan(fills[0], CHIP, block_dim=count) for count in (1, 2))
    al.Study({"your problem": fills[1]}, CHIP, title="Other", notes="theirs").save(tmp_path / "clash.toml")
    al.Study({"your problem": fills[0]}, CHIP, {"pin": two}, title="Same").save(tmp_path / "same.toml")
    explorer = al.explore(fills[0], CHIP, one)
    for name in ("same.toml", "clash.toml"):
        open_file(explorer, tmp_path / name)
    study = explorer.study
    assert dict(zip(study.problems.names, study.problems, strict=True)) == {
        "your problem": fills[1],
        "your problem (2)": fills[0],
    }
    assert study.tilings["your problem (2)"] == {"earlier tiling": one, "pin": two}
    assert (study.title, study.notes) == ("Other", "theirs\n\nSame")


def test_networks_that_share_layers_names_come_back_under_them(tmp_path):
    explorer = al.explore("wan21_vae_decoder")
    send(explorer, "move", 32, field="m_l0")
    send(explorer, "preset", "wan21_vae")
    send(explorer, "pin")
    send(explorer, "tab", "Layers")
    explorer.study.save(tmp_path / "two.toml")
    again = al.explore(tmp_path / "two.toml")
    again.wait()
    assert (words_in(again, "view"), again.study) == (words_in(explorer, "view"), explorer.study)
    for each in (explorer, again):
        send(each, "preset", "wan21_vae_decoder")
    assert (words_in(again, "view"), again.tiling.m_l0) == (words_in(explorer, "view"), 32)


def test_execute_runs_the_current_tiling_and_of_a_large_layer_a_sample():
    explorer = al.explore("short_chunks")
    send(explorer, "execute")
    assert "whole launch on example inputs. Passed" in words_in(explorer, "view")
    assert np.array_equal(explorer.outputs.y, al.run(explorer.problem, CHIP).y)
    explorer.problem = al.workloads.get("cogvideox_dec_mid")
    send(explorer, "execute")
    assert "Passed against the float64 reference, for this sample only" in words_in(explorer, "view")
    assert np.isfinite(explorer.outputs.y.values).all()
    assert explorer.outputs.coords


def test_int8_can_be_explored_without_a_time():
    explorer = al.explore(al.Conv3d((1, 64, 4, 16, 16), 64, 3, dtype="int8"))
    for title in PICTURES:
        send(explorer, "tab", title)
        assert "failed at line" not in words_in(explorer, "view")
    send(explorer, "tune")
    assert "not modelled" in words_in(explorer, "headline")
    assert "cannot be tuned" in words_in(explorer, "notices")


@pytest.mark.parametrize("writes_files", [False, True])
def test_jobs_run_in_order_and_a_cancelled_one_stops_or_is_dropped(writes_files):
    shown, steps, started, go_on = [], [], threading.Semaphore(0), threading.Semaphore(0)

    def slow(count):
        for step in with_progress(range(count), count, ""):
            steps.append(step)
            started.release()
            go_on.acquire()
        return "finished"

    lane = Lane(contextlib.nullcontext, writes_files)
    for count in (9, 1):
        lane.start("", lambda count=count: slow(count), shown.append, shown.append)
        lane.start("", lambda: steps.append("never"), shown.append, shown.append)
        started.acquire()
        lane.cancel()
        go_on.release()
    for number in range(2):
        lane.start("", lambda number=number: number, shown.append, shown.append)
    lane.wait()
    assert (shown, steps) == (["finished", 0, 1] if writes_files else [0, 1], [0, 0])


def test_only_this_threads_warnings_are_collected():
    collected = []
    with warnings.catch_warnings(record=True) as usual, warnings_to(collected.append):
        warnings.simplefilter("always")
        (other := threading.Thread(target=warn, args=("a cell's", 1))).start()
        other.join()
        warn("the page's", 1)
    assert (collected, [str(each.message) for each in usual]) == (["the page's"], ["a cell's"])


def test_moves_leave_no_artists_or_widgets_behind():
    def count_after(moves):
        for index in range(moves):
            send(explorer, "move", (2048, 3072)[index % 2], field="base_dim")
        assert explorer.tiling.base_dim == 3072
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


def test_entries_that_share_a_problem_keep_their_own_tilings():
    fill = al.Fill(4096)
    one, two = (al.plan(fill, CHIP, block_dim=count) for count in (1, 2))
    study = al.Study({"a": fill, "b": fill}, CHIP, {"a": {"logged": one}, "b": {"logged": two}})
    assert al.explore(study).study == study


def test_the_page_compares_with_a_studys_baseline_and_the_sliders_are_the_candidate_even_there():
    fill = al.Fill(4096)
    old, new = (al.plan(fill, CHIP, block_dim=count) for count in (1, 2))
    explorer = al.explore(al.Study(fill, CHIP, {"baseline": old, "new": new}), tiling=old)
    assert explorer.study.candidate("0") == old
    assert "against the baseline same tiling" in words_in(explorer, "headline")


def test_a_study_with_two_lambdas_opens_again(tmp_path):
    problem = al.Elementwise(lambda y, xs, _, count: rt.relu(y, xs[0], count), 256, expected=lambda x: x.clip(0))
    al.Study(problem, CHIP, notes="mine").save(tmp_path / "s.toml")
    open_file(explorer := al.explore(problem), tmp_path / "s.toml")
    assert explorer.study.notes == "mine"


def test_a_picture_has_nothing_left_of_the_earlier_ones():
    def picture(explorer):
        return re.sub(r'al[0-9a-f]{8}|data-subject=".*?"', "", page_of(explorer).view)

    explorer = al.explore()
    for name, field, values in (
        ("chat_4k_a", "base_dim", (2048, 0, 512)),
        ("fill_1m", "tile_length", (10**6, 256)),
        ("wan21_dec_mid", "m_l0", (64, 4096, 0, 128)),
    ):
        send(explorer, "preset", name)
        for value in values:
            send(explorer, "move", value, field=field)
            assert picture(explorer) == picture(al.explore(explorer.problem, CHIP, explorer.tiling)), (name, value)


def test_work_on_the_users_own_chip_can_be_reached_after_reopening():
    explorer = al.explore("fill_1m", CHIP.replace(clock_mhz=1000))
    send(explorer, "move", 3, field="buffers")
    send(explorer, "chip", "910B3")
    again = al.explore(explorer.study)
    send(again, "chip", "your 910B2")
    assert (again.chip.clock_mhz, again.tiling.buffers) == (1000, 3)


def test_a_second_study_of_a_problem_leaves_its_baseline_and_its_tiling(tmp_path):
    fill = al.Fill(4096)
    one, two, four = (al.plan(fill, CHIP, block_dim=count) for count in (1, 2, 4))
    al.Study(fill, CHIP, {"new": two}).save(tmp_path / "candidate.toml")
    al.Study(fill, CHIP, {"baseline": four}).save(tmp_path / "baseline.toml")
    explorer = al.explore(al.Study(fill, CHIP, {"baseline": one}))
    open_file(explorer, tmp_path / "candidate.toml")
    assert explorer.study.tilings["0"] == {"baseline": one, "new": two}
    open_file(explorer, tmp_path / "baseline.toml")
    assert explorer.study.tilings["0"] == {"baseline": four, "earlier baseline": one, "new": two}
    assert explorer.tiling == two


def test_a_problem_from_code_is_saved_only_with_work_on_it():
    explorer = al.explore(PROBLEMS[1])
    explorer.problem, explorer.chip = al.Fill(64), "950PR_9589"
    assert list(explorer.study.problems) == [al.Fill(64)]
    assert explorer.study.replace(problems=iter(PROBLEMS[2:4]), tilings={}).is_one_workload


def test_work_on_two_versions_of_a_kernel_opens_with_the_present_one(tmp_path):
    def run_the_cell_again():
        return al.kernel(space=clear.space, outputs=clear.outputs)(clear.function).problem(x=X)

    explorer = al.explore(run_the_cell_again())
    send(explorer, "move", 2, field="block_dim")
    explorer.problem = run_the_cell_again()
    send(explorer, "move", 4, field="block_dim")
    save(explorer, "save_study", tmp_path / "s.toml")
    open_file(again := al.explore(run_the_cell_again()), tmp_path / "s.toml")
    assert [named["chosen"].block_dim for named in again.study.tilings.values()] == [2, 4]


def test_a_callback_that_has_no_name_is_never_guessed_and_blocks_no_other_work(tmp_path):
    relu = al.Elementwise(lambda y, xs, _, count: rt.relu(y, xs[0], count), 256)
    exp = al.Elementwise(lambda y, xs, _, count: rt.exp(y, xs[0], count), 256)
    explorer = al.explore(relu.replace(op=functools.partial(relu.op)))
    for problem in (relu, exp, al.Fill(64)):
        send(explorer, "pin")
        explorer.problem = problem
    save(explorer, "save_study", tmp_path / "s.toml")
    assert "with 3 problems on 1 chip. Left out your problem:" in words_in(explorer, "notices")
    again = al.explore(exp)
    again.problem = relu
    open_file(again, tmp_path / "s.toml")
    assert "It uses your own '<lambda> (2)'" in words_in(again, "panel")


def test_undoing_an_open_takes_back_the_name_that_save_offers(tmp_path):
    al.Study(al.Fill(8), CHIP).save(tmp_path / "theirs.toml")
    explorer = al.explore("fill_1m")
    save(explorer, "save_study", tmp_path / "mine.toml")
    open_file(explorer, tmp_path / "theirs.toml")
    send(explorer, "undo")
    send(explorer, "save_study")
    assert re.search(r"(\w+)\.toml", page_of(explorer).panel)[1] == "mine"


def test_layers_keep_their_work_and_their_numbers(tmp_path):
    rows = "name,calls,cin,d,h,w,cout,kernel\nhuge,{},512,60,2000,200,512,3\nsmall,1,32,4,20,20,64,3\n"
    (table := tmp_path / "layers.csv").write_text(rows.format(1))
    explorer = al.explore(table)
    send(explorer, "entry", "layers.csv: small")
    send(explorer, "move", 32, field="m_l0")
    table.write_text(rows.format(2))
    open_file(explorer, table)
    send(explorer, "export_all")
    send(explorer, "submit", path=str(tmp_path / "cases"), format="msprof")
    assert re.search(r"Left out huge: This run would take [^=]* is free. In the", words_in(explorer, "notices"))
    small = al.Conv3d((1, 32, 4, 20, 20), 64, 3)
    assert al.from_bytes(small, tmp_path / "cases/1_small/tiling.bin").m_l0 == 32


def test_an_edit_or_a_file_that_does_nothing_here_says_so(tmp_path):
    explorer = al.explore("wan21_dec_mid")
    edit(explorer, hf32="True")
    assert "What you typed changes nothing here: hf32." in words_in(explorer, "notices")
    (tmp_path / "lengths.csv").write_text("70\n30\n")
    open_file(explorer, tmp_path / "lengths.csv")
    assert "choose a causal conv1d" in words_in(explorer, "panel")
    send(explorer, "preset", "decode_32")
    open_file(explorer, tmp_path / "lengths.csv")
    assert explorer.problem == al.CausalConv1d([70, 30], 6144)
