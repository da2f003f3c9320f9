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


def test_prefill_steps_follow_the_recipe():
    prompts = [374, 396, 879, 91, 91, 381, 1313, 388, 242, 209, 394, 394, 1315, 2221]
    first, second = al.workloads.traffic(prompts=prompts, steps=2)
    assert (first, second) == (al.workloads.get("chat_4k_a"), al.workloads.get("chat_4k_b"))


def test_decodes_ride_along_in_mixed_steps():
    steps = al.workloads.traffic(prompts=[6], steps=3, mode="mixed", budget=10, max_seqs=4, dim=64)
    assert [step.seq_lens for step in steps] == [(6, 4), (1, 2, 6, 1), (1, 1, 1, 5)]
    assert steps[1].has_initial_state == (True, True, False, False)


def test_a_mixed_step_with_speculation_is_an_update_and_a_prefill():
    launches = al.workloads.traffic(prompts=[6], steps=3, mode="mixed", speculative=2, budget=10, max_seqs=4, dim=64)
    assert [(name, each.mode, each.seq_lens) for name, each in zip(launches.names, launches, strict=True)] == [
        ("step 0 prefill", "prefill", (6, 4)),
        ("step 1 update", "decode", (3,)),
        ("step 1 prefill", "prefill", (2, 5)),
        ("step 2 update", "decode", (3, 3)),
        ("step 2 prefill", "prefill", (1, 3)),
    ]
    assert launches["step 1 prefill"].has_initial_state == (True, False)
    assert set(launches["step 2 update"].num_accepted_tokens) <= {1, 2, 3}
    assert {each.state_len for each in launches} == {5}
    assert not [finding for each in launches for finding in al.check(each, "910B2")]


@pytest.mark.parametrize(("prompts", "median", "longest"), [("chat", 1020, 14050), ("summary", 2730, 4054)])
def test_prompts_follow_their_trace_and_the_seed(prompts, median, longest):
    steps = al.workloads.traffic(prompts=prompts, steps=8, budget=2**22, max_seqs=500, dim=64, seed=3)
    lengths = sorted(length for step in steps for length in step.seq_lens)
    assert lengths[len(lengths) // 2] == pytest.approx(median, rel=0.08)
    assert lengths[-1] <= longest
    assert al.workloads.traffic(steps=5) == al.workloads.traffic(steps=5) != al.workloads.traffic(steps=5, seed=1)


def test_speculative_steps_keep_to_the_budget_and_hold_no_mistake():
    steps = al.workloads.traffic("qwen3.5-27b", 2, mode="decode", speculative=3, budget=128, steps=40)
    assert {(step.dim, step.state_len, *set(step.seq_lens)) for step in steps} == {(5120, 6, 4)}
    assert 100 < max(step.num_tokens for step in steps) <= 128
    assert not [finding for step in steps for finding in al.check(step, "910B2")]


@pytest.mark.parametrize(
    "given",
    [{"prompts": []}, {"prompts": [0]}, {"prompts": "chats"}, {"steps": 10**9}, {"speculative": 1}, {"dims": 8}],
)
def test_bad_traffic_is_refused(given):
    with pytest.raises(al.ArgumentError, match=next(iter(given))):
        al.workloads.traffic(**given)


@pytest.mark.parametrize(
    ("network", "preset", "calls"),
    [
        ("wan21_vae_decoder", "wan21_dec_mid", 10 * 21),
        ("wan21_vae_decoder", "wan21_dec_full_res", 6 * 20),  # the first of the 21 steps has one frame
        ("hunyuan_vae_decoder", "hunyuan_dec_full_res", 5),
        ("hunyuan_vae", "hunyuan_enc_down", 1),
        ("cogvideox_vae_decoder", "cogvideox_dec_norm", 16 * 5),
    ],
)
def test_networks_hold_the_presets_with_their_calls(network, preset, calls):
    layers = al.workloads.network(network)
    assert layers.calls[layers.index(al.workloads.get(preset))] == calls


def test_a_network_has_its_first_step():
    layers = al.workloads.network("wan21_vae")
    assert layers["encoder.conv_in"] == al.workloads.get("wan21_enc_in").replace(input_shape=(1, 3, 3, 482, 834))
    assert len(layers) == al.workloads.networks().filter(like="wan21", axis=0)["layers"].sum()


def test_the_wan22_encoder_makes_the_calls_that_a_published_profile_counts():
    encoder = al.workloads.wan22_encoder()
    assert sum(encoder.calls) == 233
    assert encoder["conv_in (2)"] == al.Conv3d((1, 12, 6, 274, 370), 160, 3, dtype="bfloat16")
    assert encoder["level2.time_conv"].output_shape == (1, 640, 1, 34, 46)
    assert encoder["quant_conv"].output_shape == (1, 96, 9, 34, 46)


@pytest.mark.parametrize("window", [8, 12, 20, 32, 64])
def test_the_wan22_encoder_does_the_same_work_with_any_window_and_padding(window):
    def macs(layers):
        return sum(calls * layer.macs for layer, calls in zip(layers, layers.calls, strict=True))

    other = al.workloads.wan22_encoder(window=window, batch=2, padding="layer")
    assert macs(other) == 2 * macs(al.workloads.wan22_encoder())
    assert other["conv_in"] == al.Conv3d((2, 12, 3, 272, 368), 160, 3, padding=(0, 1, 1), dtype="bfloat16")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"frames": 32}, "33 works"),
        ({"window": 0}, "4 works"),
        ({"size": (540, 736)}, "multiples of 16"),
        ({"batch": 0}, "at least 1"),
        ({"padding": "same"}, "before, layer"),
    ],
)
def test_the_wan22_encoder_refuses_a_video_that_it_cannot_encode(arguments, message):
    with pytest.raises(al.AscendLabError, match=message):
        al.workloads.wan22_encoder(**arguments)
