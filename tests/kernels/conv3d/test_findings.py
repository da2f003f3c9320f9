"""What conv3d refuses and warns of."""

import pytest

import ascend_lab as al

CHIP = al.Chip.load("910B2")
LAYER = al.Conv3d((2, 64, 4, 24, 24), 512, 3, padding=1)
LEGAL = al.Conv3dTiling(m_l0=32, n_l0=32, k_l0=48, m_al1=32, n_bl1=32, k_al1=144, k_bl1=144)
POINTWISE = al.Conv3d((1, 64, 1, 32, 32), 64, 1, layout="NCDHW")
SHORT_GROUP = al.Conv3d((1, 120, 1, 8, 8), 160, 1, groups=10)  # fused by 4, so the last has 2


def rules(problem, tiling):
    return [finding.rule for finding in al.check(problem, CHIP, tiling)]


@pytest.mark.parametrize(
    ("rule", "problem", "changes"),
    [
        ("field_range", LAYER, {"iterate_mn_order": 2}),
        ("too_many_blocks", LAYER, {"m_dim": 7, "do_dim": 4}),
        ("n_dim_divides", LAYER, {"n_dim": 3}),
        ("group_dim_divides", LAYER, {"group_dim": 2}),
        ("m_l0_align", LAYER, {"m_l0": 8}),
        ("n_l0_align", LAYER, {"n_l0": 8}),
        ("k_l0_align", LAYER, {"k_l0": 24}),
        ("m_l0_past_share", LAYER, {"m_dim": 24, "m_l0": 48, "m_al1": 48}),
        ("n_l0_past_share", LAYER, {"n_dim": 16, "n_l0": 48, "n_bl1": 48}),
        ("k_al1_size", LAYER, {"k_al1": 432}),
        ("k_bl1_size", LAYER, {"bl1_bypass": True, "n_bl1": 0}),
        ("k_l0_divides", LAYER, {"k_l0": 32}),
        ("m_al1_size", LAYER, {"m_al1": 48}),
        ("n_bl1_size", LAYER, {"n_bl1": 544}),
        ("bias_full_load_without_bias", LAYER.replace(bias=False), {"bias_full_load": True}),
        ("l0a_overflow", LAYER, {"m_l0": 576, "m_al1": 576, "double_l0a": True}),
        ("l0b_overflow", LAYER, {"n_l0": 256, "n_bl1": 256, "k_l0": 144}),
        ("l0c_overflow", LAYER, {"m_l0": 144, "m_al1": 144, "n_l0": 256, "n_bl1": 256}),
        ("l1_overflow", LAYER, {"n_bl1": 512, "k_bl1": 576}),
        ("bt_overflow", LAYER, {"n_l0": 512, "n_bl1": 512}),
        ("pointwise_bypass", POINTWISE, {"k_l0": 16, "k_al1": 64, "bl1_bypass": True, "k_bl1": 0, "n_bl1": 0}),
        ("l0b_overflow", POINTWISE, {"k_l0": 64, "k_al1": 64, "k_bl1": 64, "m_l0": 1024, "m_al1": 1024}),
        (
            "short_group_bypass",
            SHORT_GROUP.replace(kernel_size=(2, 1, 1), padding=(1, 0, 0)),
            {"k_al1": 48, "bl1_bypass": True, "k_bl1": 0, "n_bl1": 0},
        ),
    ],
)
def test_each_rule_is_found_alone_and_plan_mends_it(rule, problem, changes):
    tiling = LEGAL.replace(**changes)
    (finding,) = al.check(problem, CHIP, tiling)
    assert (finding.severity, finding.rule) == ("error", rule)
    assert "The tiling is legal with" in finding.message
    assert al.analyze(problem, CHIP, al.plan(problem, CHIP, tiling)).legal


def test_the_librarys_stale_tile_count_is_a_warning():
    problem = al.Conv3d((1, 16, 1, 8, 9), 32, (1, 3, 3), padding=(0, 1, 1))
    assert rules(problem, LEGAL.replace(m_al1=64)) == ["stale_tile_count"]
    assert rules(problem, LEGAL.replace(m_al1=96)) == []


def test_pointwise_float32_with_an_odd_block_count_is_a_warning():
    assert rules(al.Conv3d((1, 24, 1, 8, 8), 16, 1, dtype="fp32", layout="NCDHW"), None) == ["k_never_resident"]
    assert rules(al.Conv3d((1, 32, 1, 8, 8), 16, 1, dtype="fp32", layout="NCDHW"), None) == []


def test_hw_mode_is_refused_with_the_width_that_would_fit():
    with pytest.raises(al.ProblemError, match=r"HW-mode.*a width of 4093 would fit"):
        al.analyze(al.Conv3d((1, 16, 3, 22, 4094), 16, 3, padding=1), CHIP)
    assert al.analyze(al.Conv3d((1, 16, 3, 22, 4093), 16, 3, padding=1), CHIP).legal


def test_padding_can_be_named_as_in_pytorch():
    same = al.Conv3d((1, 4, 5, 6, 7), 4, (2, 3, 4), padding="same")
    assert same.padding == ((0, 1), (1, 1), (1, 2))
    assert same.replace(kernel_size=5).output_shape == same.input_shape


def test_an_edited_tiling_drops_the_tilers_history():
    problem = al.workloads.get("r3d18_last")
    vendor = al.vendor_tiling(problem, CHIP)
    assert al.to_record(problem, CHIP, al.plan(problem, CHIP))["al1FullLoad"] == 1
    assert al.to_record(problem, CHIP, vendor.replace(k_al1=1152))["al1FullLoad"] == 0


@pytest.mark.parametrize("name", [name for name, value in LEGAL.as_dict().items() if not isinstance(value, bool)])
@pytest.mark.parametrize("value", [-1, 2**40])
def test_every_number_of_a_tiling_has_a_range(name, value):
    (finding,) = al.check(LAYER, CHIP, LEGAL.replace(**{name: value}))
    assert finding.rule == "field_range"
    assert finding.message.startswith(f"{name}={value} is outside")
