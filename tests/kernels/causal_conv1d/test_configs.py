"""Channels per rank are those of the published models."""

import json

import pytest

import ascend_lab as al

SILU = {"hidden_act": "silu"}
QWEN = SILU | {
    **{"linear_num_key_heads": 16, "linear_key_head_dim": 128, "linear_value_head_dim": 128},
    **{"linear_num_value_heads": 48, "linear_conv_kernel_dim": 4},
}
KIMI = {"linear_attn_config": {"num_heads": 32, "head_dim": 128, "short_conv_kernel_size": 4}}
KIMI_RESAVED = {"linear_num_heads": 32, "linear_head_dim": 128, "linear_conv_kernel_dim": 4}
MAMBA = SILU | {"expand": 2, "hidden_size": 2560, "conv_kernel": 4, "use_conv_bias": True}
JAMBA = SILU | {"mamba_expand": 2, "hidden_size": 4096, "mamba_d_conv": 4, "mamba_conv_bias": True}
NEMOTRON = {"mamba_num_heads": 64, "mamba_head_dim": 64, "ssm_state_size": 128, "mamba_hidden_act": "silu"}
FALCON = SILU | {"mamba_n_groups": 1, "mamba_d_state": 256, "mamba_d_conv": 4, "mamba_conv_bias": True}
ZAMBA = {"mamba_expand": 2, "hidden_size": 2560, "mamba_d_conv": 4}
BAMBA = JAMBA | {"mamba_n_groups": 1, "mamba_d_state": 128}
LFM = {"hidden_size": 2048, "conv_L_cache": 3, "conv_bias": False}
MODELS = [
    *((kind, QWEN, [10240, 5120, 2560, 1280], False) for kind in ("qwen3_next", "qwen3_5", "qwen3_5_moe")),
    ("kimi_linear", KIMI, [12288, 6144, 3072, 1536], False),
    *((kind, QWEN, [10240, 5120, 2560, 1280], False) for kind in ("qwen4", "qwen4_moe", "olmo_hybrid", "lara_mini")),
    ("glm5_next", KIMI, [12288, 6144, 3072, 1536], False),
    (
        "bailing_hybrid",
        {"num_attention_heads": 16, "head_dim": 128, "short_conv_kernel_size": 4},
        [6144, 3072, 1536, 768],
        False,
    ),
    *((kind, BAMBA, [8448, 4352, 2304, 1280], True) for kind in ("bamba", "granitemoehybrid")),  # 8192 / tp + 2 × 128
    ("zamba", ZAMBA | {"mamba_conv_bias": True, "hidden_mamba_act": "silu"}, [5120, 2560, 1280, 640], True),
    ("zamba2", ZAMBA | {"mamba_ngroups": 2, "mamba_d_state": 64}, [5376, 2688, 1408, 768], True),
    ("falcon_mamba", MAMBA, [5120, 2560, 1280, 640], True),
    ("mamba", MAMBA, [5120, 2560, 1280, 640], True),
    ("mamba2", MAMBA | {"n_groups": 1, "state_size": 128}, [5376, 2816, 1536, 896], True),
    ("jamba", JAMBA, [8192, 4096, 2048, 1024], True),
    ("nemotron_h", NEMOTRON | {"n_groups": 8, "conv_kernel": 4, "use_conv_bias": True}, [6144, 3072, 1536, 768], True),
    (
        "nemotron_h",
        NEMOTRON | {"mamba_n_groups": 8, "mamba_d_conv": 4, "mamba_conv_bias": True},
        [6144, 3072, 1536, 768],
        True,
    ),
    ("falcon_h1", FALCON | {"mamba_d_ssm": 3072}, [3584, 2048, 1280, 896], True),
    (
        "falcon_h1",
        FALCON | {"mamba_d_ssm": None, "mamba_expand": 2, "hidden_size": 1536},
        [3584, 2048, 1280, 896],
        True,
    ),
    *((kind, LFM, [2048, 1024, 512, 256], False) for kind in ("lfm2", "lfm2_moe", "lfm3")),
]


@pytest.mark.parametrize(("kind", "keys", "dims", "bias"), MODELS)
def test_each_model_type_and_each_missing_key(kind, keys, dims, bias):
    config = {"model_type": kind, **keys}
    convs = [al.CausalConv1d.from_config(config, tp) for tp in (1, 2, 4, 8)]
    assert [conv.dim for conv in convs] == dims
    assert convs[0].bias == bias
    assert (convs[0].width, convs[0].activation) == ((3, None) if keys is LFM else (4, "silu"))
    for key in config:
        with pytest.raises(al.FormatError, match=key):
            al.CausalConv1d.from_config({name: value for name, value in config.items() if name != key})


@pytest.mark.parametrize("keys", [KIMI, KIMI_RESAVED, KIMI_RESAVED | {"linear_attn_config": None}])
def test_kimis_conv_has_silu_whatever_the_rest_of_the_model_has(keys):
    config = {"model_type": "kimi_k3", "text_config": {"model_type": "kimi_linear", "hidden_act": "situ", **keys}}
    assert al.CausalConv1d.from_config(config, seq_lens=[8]) == al.CausalConv1d([8], 3 * 32 * 128, activation="silu")


def test_a_multimodal_checkpoints_folder(tmp_path):
    text = QWEN | {"model_type": "qwen3_5_text", "dtype": "float16"}
    config = json.dumps({"model_type": "qwen3_5", "hidden_act": "gelu", "text_config": text}, indent=1)
    (tmp_path / "config.json").write_text(config, "utf-8-sig", newline="\r\n")
    conv = al.CausalConv1d.from_config(tmp_path, 2, [1, 1], mode="decode")
    assert conv == al.CausalConv1d([1, 1], 5120, dtype="float16", mode="decode")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not JSON"),
        ('{"model_type": "mam', "not JSON"),
        ("[]", "not a model's config"),
        ('{"model_type": "llama"}', "llama"),
        ('{"_class_name": "AutoencoderKLWan", "z_dim": 16}', "diffusers.*AutoencoderKLWan.*from_module.*wan21_vae"),
        (json.dumps(MAMBA | {"model_type": "mamba", "hidden_act": "gelu"}), "hidden_act is 'gelu'"),
        (json.dumps(MAMBA | {"model_type": "mamba", "expand": "2"}), "expand is '2'"),
    ],
)
def test_other_files_are_refused(text, cause, tmp_path):
    (path := tmp_path / "config.json").write_text(text)
    with pytest.raises(al.FormatError, match=cause):
        al.CausalConv1d.from_config(path)


def test_ranks_must_divide_the_channels():
    with pytest.raises(al.ArgumentError, match="tp=3"):
        al.CausalConv1d.from_config({"model_type": "qwen3_5", **QWEN}, 3)


INI = """# [Platform Info configuration begin]
[version]
SoC_version=Ascend910B3
Short_SoC_version=Ascend910B
CCEC_AIC_version=dav-c220-cube
[SoCInfo]
ai_core_cnt=20
cube_core_cnt=20
vector_core_cnt=40
memory_type=
memory_size=68719476736
l2_size=201326592
core_type_list=CubeCore,VectorCore
[AICoreSpec]
cube_freq=1800
l0_a_size=65536
l0_b_size=65536
l0_c_size=131072
l1_size=524288
fb0_size=2048
bt_size=1024
ub_size=196608
[AICoreMemoryRates]
ddr_rate=32
l2_rate=110
"""


def test_a_platform_file_gives_what_the_tiler_is_told(tmp_path):
    (path := tmp_path / "平台.INI").write_text(INI.replace("=", " = "), "utf-8-sig", newline="\r\n")
    chip = al.Chip.load(path)
    assert chip == al.Chip.load("910B3")
    assert (chip.ub_bytes, chip.l1_bytes) == (196352, 524032)


def test_a_chip_outside_the_catalogue_works_and_can_be_saved(tmp_path):
    (path := tmp_path / "new.ini").write_text(INI.replace("910B3", "910B9").replace("cnt=40", "cnt=36"))
    chip = al.Chip.load(path)
    assert al.analyze(al.Fill(10**6), chip).sizes["core"] == 36
    chip.save(tmp_path / "new.toml")
    assert al.Chip.load(tmp_path / "new.toml") == chip
    assert chip.name == "910B9"


@pytest.mark.parametrize("line", ["cube_freq=1800", "ddr_rate=32", "l2_rate=110"])
def test_a_chip_without_speeds_is_not_modelled(line, tmp_path):
    key = line.partition("=")[0]
    (path := tmp_path / "chip.ini").write_text(INI.replace("910B3", "Small").replace(line, f"{key}="))
    with pytest.raises(al.FormatError, match=f"no {key}.*not modelled"):
        al.Chip.load(path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "SoC_version"),
        (INI[:300], "has no"),
        (INI[:-2], "no l2_rate"),
        (INI.replace("=1800", "=1.8G"), "cube_freq"),
    ],
    ids=["empty", "cut", "cut in a number", "unit"],
)
def test_a_broken_platform_file_is_refused(text, cause, tmp_path):
    (path := tmp_path / "chip.ini").write_text(text)
    with pytest.raises(al.FormatError, match=cause):
        al.Chip.load(path)
