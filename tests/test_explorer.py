import random

import ipywidgets
import numpy as np
import pytest

import ascend_lab as al
from ascend_lab.widgets.session import Session

CHIP = al.Chip.load("910B2")


@pytest.mark.parametrize("name", al.workloads.names())
def test_no_sequence_of_moves_strands_the_user(name):
    rng, session = random.Random(name), Session.open(al.workloads.get(name), CHIP)
    for _ in range(40):
        field = rng.choice(session.kernel.fields)
        value = rng.choice(session.choices(field))
        session = session.moved(field, value)
        assert getattr(session.tiling, field) == value
        assert not [
            finding for finding in al.check(session.problem, CHIP, session.tiling) if finding.severity == "error"
        ]


def test_a_move_there_and_back_leaves_no_trace():
    start = Session.open(al.workloads.get("wan21_dec_mid"), CHIP)
    away = start.moved("m_l0", 1024)
    assert away.followed.keys() >= {"k_l0", "n_l0"}
    assert away.moved("m_l0", start.tiling.m_l0).tiling == start.tiling


def test_a_slider_changes_the_numbers_the_picture_and_the_other_sliders():
    explorer = al.explore()
    sliders, picture = explorer.controls.by_field, explorer.views[0].picture.image
    before = bytes(picture.value)
    assert f"{al.analyze(explorer.problem, CHIP).imbalance.item():.2f}" in explorer.headline.value
    assert "extrapolated: no device timing has ragged lengths" in explorer.headline.value
    sliders["base_dim"].value = 2048
    assert explorer.tiling == al.plan(explorer.problem, CHIP, base_dim=2048)
    assert sliders["token_block_size"].value == 256
    assert "token_block_size 171 → 256" in explorer.headline.value
    assert bytes(picture.value) != before
    explorer.reset_button.click()
    assert sliders["base_dim"].value == explorer.tiling.base_dim == 4096


def test_presets_switch_kernels_and_a_refused_choice_keeps_the_last_good_state():
    own = al.CausalConv1d([5, 9], 64)
    explorer = al.explore(own, CHIP.replace(vector_cores=4))
    explorer.tabs.selected_index = 2
    explorer.preset_menu.preset.value = "r3d18_down"
    assert explorer.problem == al.workloads.get("r3d18_down")
    assert isinstance(explorer.controls.by_field["double_l0c"], ipywidgets.Checkbox)
    assert explorer.views[2].across.value == "m_l0"

    explorer.chip_menu.value = al.Chip.load("950PR_9589")
    assert "modelled for the 910B" in explorer.status.value
    assert explorer.chip_menu.value == explorer.chip == CHIP.replace(vector_cores=4)

    explorer.preset_menu.preset.value = "decode_32"
    explorer.preset_menu.model.value = ("qwen3.5-27b", 4)
    assert explorer.problem == al.workloads.get("decode_32", "qwen3.5-27b", 4)
    explorer.preset_menu.preset.value = "your problem"
    assert explorer.problem == own


def test_execute_runs_the_current_tiling_or_says_why_not():
    explorer = al.explore(al.workloads.get("short_chunks"))
    explorer.execute_button.click()
    assert "Passed" in explorer.status.value
    assert np.array_equal(explorer.outputs.y, al.run(explorer.problem, CHIP).y)
    explorer.tiling = explorer.tiling.replace(base_dim=4112)
    explorer.execute_button.click()
    assert "row_overrun" in explorer.findings.value
    assert "would compute wrong values" in explorer.status.value
    assert not explorer.execute_button.disabled


def test_execute_of_a_large_layer_runs_one_core_and_says_so():
    explorer = al.explore(al.workloads.get("cogvideox_dec_mid"))
    explorer.execute_button.click()
    assert "only the share of core" in explorer.status.value
    assert "Passed" in explorer.status.value
    assert np.isfinite(explorer.outputs.y.values).mean() == pytest.approx(1 / 24, rel=0.05)


def test_int8_can_be_explored_without_a_time():
    explorer = al.explore(al.Conv3d((1, 64, 4, 16, 16), 64, 3, dtype="int8"))
    for tab in (1, 2):
        explorer.tabs.selected_index = tab
    assert "not modelled" in explorer.headline.value
