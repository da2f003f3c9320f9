"""What reaches the chip when PyTorch calls a conv3d. The rules are those of CANN's aclnnConvolution."""

import pytest

import ascend_lab as al
from ascend_lab.formats.export.python_source import python_source
from ascend_lab.kernels.conv3d.readers.profile import PROFILE
from ascend_lab.kernels.readers.profiles import ProfiledLaunch

CHIP = al.Chip.load("910B2")
SHORTCUT = al.Conv3d((2, 32, 4, 16, 16), 64, 1)
BLOCKED = SHORTCUT.replace(layout="NDC1HWC0")
PATCHES = al.Conv3d((64, 3, 2, 14, 14), 32, (2, 14, 14), stride=(2, 14, 14))


@pytest.mark.parametrize(
    ("changes", "layout"),
    [
        ({"dtype": "float32"}, "NCDHW"),
        ({"padding": "same"}, "NCDHW"),
        ({"input_shape": (9, 32, 3, 85, 257)}, "NCDHW"),  # 65,535 positions
        ({"input_shape": (1, 32, 4, 128, 128)}, "NDC1HWC0"),  # 65,536
        ({"kernel_size": (3, 1, 1)}, "NDC1HWC0"),
        ({"stride": (1, 1, 2)}, "NDC1HWC0"),
        ({"dilation": 2}, "NDC1HWC0"),
        ({"padding": [(0, 1), 0, 0]}, "NDC1HWC0"),
        ({"groups": 2}, "NDC1HWC0"),
        ({"dtype": "int8"}, "NDC1HWC0"),
    ],
)
def test_the_default_layout_is_pytorchs_and_follows_replace(changes, layout):
    changed = SHORTCUT.replace(**changes)
    assert changed.layout == layout
    assert changed == changed.replace(layout=layout)
    assert changed.replace(**SHORTCUT.arguments()).layout == "NCDHW"


def test_a_given_layout_stays():
    assert BLOCKED.replace(out_channels=16).layout == "NDC1HWC0"
    assert SHORTCUT.replace(layout="NCDHW").replace(input_shape=(1, 32, 4, 128, 128)).layout == "NCDHW"


def test_fifteen_layers_of_the_shipped_networks_are_pointwise():
    layers = [layer for name in al.workloads.networks().index for layer in al.workloads.network(name)]
    pointwise = [layer for layer in layers if layer.layout == "NCDHW"]
    assert len(pointwise) == 15
    assert not [finding for layer in pointwise for finding in al.check(layer, CHIP) if finding.severity == "error"]
    assert al.workloads.get("wan21_dec_shortcut").layout == "NCDHW"  # 2 × 120 × 208 positions
    assert al.workloads.get("cogvideox_dec_norm").layout == "NDC1HWC0"  # 8 × 480 × 720


@pytest.mark.parametrize("problem", [SHORTCUT, BLOCKED], ids=lambda problem: problem.layout)
def test_a_study_and_python_source_keep_the_layout(problem, tmp_path):
    al.Study(problem, CHIP).save(path := tmp_path / "study.toml")
    assert f'layout = "{problem.layout}"' in path.read_text("utf-8")
    (loaded,) = al.Study.load(path).problems
    assert loaded == problem
    assert loaded.replace(kernel_size=3).layout == "NDC1HWC0"
    exec(python_source(problem, CHIP, al.vendor_tiling(problem, CHIP)), names := {})
    assert names["problem"] == problem


def test_a_typed_study_without_a_layout_means_ndc1hwc0(tmp_path):
    (path := tmp_path / "typed.toml").write_text(
        'format_version = 1\n[chip]\nname = "910B2"\n'
        '[[problem]]\nkind = "conv3d"\ninput_shape = [2, 32, 4, 16, 16]\nout_channels = 64\nkernel_size = 1\n'
    )
    assert al.Study.load(path).problems[0] == BLOCKED


def test_readers_give_the_layout_that_was_recorded():
    shapes = ((2, 4, 2, 16, 16, 16), (2, 4, 16, 16), (64,))
    launch = ProfiledLaunch("Conv3DV2", shapes, ("float16",) * 3, ((2, 4, 4, 16, 16, 16),), ("float16",), False)
    assert PROFILE.read(launch, {}).problem == BLOCKED
    assert al.read_tiling(al.to_bytes(BLOCKED, CHIP), dtype="float16").missing == ("layout",)
    dilated = SHORTCUT.replace(dilation=2)
    assert al.read_tiling(al.to_bytes(dilated, CHIP), dtype="float16").problem == dilated


def test_a_kernel_that_covers_its_whole_input_is_called_a_matmul():
    (finding,) = (finding for finding in al.check(PATCHES, CHIP) if finding.rule == "runs_as_matmul")
    assert finding.severity == "warning"
    assert "64×1176×32" in finding.message
    assert "matmul" in al.tune(PATCHES, CHIP).explanation


@pytest.mark.parametrize(
    "changes", [{"input_shape": (64, 3, 2, 14, 28)}, {"padding": (1, 0, 0)}, {"groups": 3, "out_channels": 33}]
)
def test_other_layers_are_not_called_a_matmul(changes):
    assert "runs_as_matmul" not in [finding.rule for finding in al.check(PATCHES.replace(**changes), CHIP)]
