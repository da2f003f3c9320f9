import pytest

import ascend_lab as al


@pytest.mark.parametrize(
    ("model", "channels"),
    [
        ("qwen3.5-27b", [10240, 5120, 2560, 1280]),
        ("mamba2-2560", [5376, 2816, 1536, 896]),
        ("nemotron-3-nano-30b", [6144, 3072, 1536, 768]),
        ("nemotron-h-56b", [20480, 10240, 5120, 2560]),
        ("falcon-h1-7b", [3584, 2048, 1280, 896]),
    ],
)
def test_channels_follow_vllms_sharding(model, channels):
    assert [al.workloads.get("decode_32", model, tp).dim for tp in (1, 2, 4, 8)] == channels


@pytest.mark.parametrize(
    ("name", "output", "gmac"),
    [
        ("wan21_dec_mid", (1, 60, 104), 24.84),
        ("hunyuan_enc_down", (9, 64, 64), 65.23),
        ("x3dm_depthwise", (16, 56, 56), 0.07316),
    ],
)
def test_layers_have_their_networks_shapes(name, output, gmac):
    layer = al.workloads.get(name)
    assert layer.output_shape[2:] == output
    assert layer.macs == pytest.approx(gmac * 1e9, rel=1e-3)


def test_batches_fill_their_budgets_and_hold_no_mistake():
    budgets = {
        "chat_4k_a": 4096,
        "chat_4k_b": 4096,
        "chat_16k": 16384,
        "code_8k": 8192,
        "mixed_4k": 4096,
        "mtp3_32": 128,
    }
    assert {name: al.workloads.get(name).num_tokens for name in budgets} == budgets
    batches = al.workloads.catalogue().query("problem.str.startswith('causal')").index
    assert len(batches) == 15
    assert not [finding for name in batches for finding in al.check(al.workloads.get(name), "910B2")]


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["wan21_mid"], "wan21_dec_mid"),
        (["decode_1", "qwen3.5-27b", 3], "tp=3"),
        (["c3d_conv1", "jamba-v0.1"], "its own shape"),
    ],
)
def test_a_wrong_preset_is_explained(arguments, hint):
    with pytest.raises(al.ArgumentError, match=hint):
        al.workloads.get(*arguments)
