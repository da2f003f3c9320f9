"""Studies of a variant, which has the vendor's kernel as its other side."""

import runpy
import tomllib

import pytest
from own_variants import in_place_relu, strips

import ascend_lab as al

CHIP = al.Chip.load("910B2")
CONV = al.CausalConv1d([9, 7], 256)
MINE = CONV.using(strips)
VENDORS = al.CausalConv1dTiling(base_dim=128, token_block_size=4)
NARROW, WIDE = strips.tiling_type(block_dim=4, channels=64), strips.tiling_type(block_dim=1, channels=256)
TYPED = """
format_version = 2
chip = "910B2"

[[problem]]
name = "prefill"
kind = "causal_conv1d"
using = "strips"
seq_lens = [9, 7]
dim = 256
tilings.baseline = { base_dim = 128, token_block_size = 4 }
tilings.narrow = { block_dim = 4, channels = 64 }

[[measurement]]
problem = "prefill"
tiling = "baseline"
time_us = 11

[[measurement]]
problem = "prefill"
using = "default"
time_us = 12

[[measurement]]
problem = "prefill"
tiling = "narrow"
time_us = 13

[[measurement]]
problem = "prefill"
time_us = 14
"""
TIMES = [(CONV, VENDORS, 11), (CONV, 12), (MINE, NARROW, 13), (MINE, 14)]
KERNEL = """
import ascend_lab as al

@al.kernel(implements=al.Fill, space={"rows": (1, 2)})
def mine(core, y, *, rows=1):
    pass
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.toml"


@pytest.mark.parametrize(("baseline", "using"), [(VENDORS, "default"), (WIDE, "variant")])
def test_it_comes_back_with_its_baseline_on_either_kernel(baseline, using, path):
    tilings = {"baseline": baseline, "narrow": NARROW}
    study = al.Study({"a": MINE}, CHIP, tilings, TIMES, other_chips={"910B3": tilings})
    study.save(path)
    assert al.Study.load(path, [strips]) == study
    (stored,) = tomllib.loads(text := path.read_text("utf-8"))["problem"]
    assert (stored["using"]["function"], stored["tilings"]["baseline"]["using"]) == ("strips", using)
    assert "data_copy" not in text


def test_a_baseline_keeps_its_kernel_when_both_have_its_fields(path):
    relu = al.Elementwise("relu", 4096).using(in_place_relu)
    path.write_text(
        'format_version = 2\nchip = "910B2"\n[[problem]]\nkind = "elementwise"\nop = "relu"\nshape = 4096\n'
        'using = "in_place_relu"\ntilings.baseline = { using = "variant", block_dim = 4 }'
    )
    assert al.Study.load(path, [in_place_relu]).baseline("0") == al.plan(relu, CHIP, block_dim=4)


def test_each_typed_measurement_goes_to_its_own_kernel(path):
    path.write_text(TYPED)
    expected = al.Study({"prefill": MINE}, CHIP, {"baseline": VENDORS, "narrow": NARROW}, TIMES)
    assert al.Study.load(path, [strips]) == expected


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"strips"', '"stripes"', r"named 'stripes'.*kernels=\["),
        ('"strips"', '{ function = "gone" }', r"your own 'gone'.*kernels=\["),
        ('"strips"', '"in_place_relu"', "implements Elementwise, not CausalConv1d"),
        ('"strips"', '"len"', r"not one\. Put @ascend_lab.kernel\(implements=ascend_lab.CausalConv1d"),
        ('"strips"', "3", "using must be a kernel's name"),
        ("channels = 64", "width = 64", "tiling 'narrow': Unknown tiling key 'width'.*kernel has changed"),
        ('tiling = "narrow"', 'tiling = "narrow"\nusing = "default"', "measurement 3.*not for the kernel 'default'"),
        ('using = "default"', 'using = "vendor"', "measurement 2: Unknown kernel 'vendor'"),
    ],
)
def test_a_missing_or_wrong_kernel_is_named(old, new, cause, path):
    path.write_text(TYPED.replace(old, new))
    with pytest.raises(al.FormatError, match=cause):
        al.Study.load(path, [strips, in_place_relu, len])


def test_a_tiling_of_the_vendors_kernel_is_only_a_baseline():
    with pytest.raises(al.ArgumentError, match="Name it \"baseline\" instead of 'tuned'"):
        al.Study(MINE, CHIP, {"tuned": VENDORS})
    with pytest.raises(al.ArgumentError, match=r"Timing 0: .* for the default kernel"):
        al.Study(MINE, CHIP, measurements=[(MINE, VENDORS, 11)])


def test_a_changed_kernel_is_pointed_out_and_a_new_comment_is_not(path):
    def defined(name, source):
        (file := path.with_name(name)).write_text(source)
        return runpy.run_path(str(file))["mine"]

    def older(study):
        return [each.of_older_code for each in study.measurements]

    first = al.Fill(64).using(defined("first.py", KERNEL))
    al.Study(first, CHIP, measurements=[(al.Fill(64), 3), (first, 2)]).save(path)
    second = defined("second.py", KERNEL.replace("pass", "pass  # for now"))
    assert older(al.Study.load(path, [second])) == [False, False]
    third = defined("third.py", KERNEL.replace("pass", "y.size"))
    with pytest.warns(UserWarning, match="'mine' has changed since study.toml was saved"):
        al.Study.load(path, [third]).save(path)
    study = al.Study.load(path, [third])
    assert older(study) == [False, True]
    result, _, trust = al.report(study).verdict
    assert ("2.0 µs" in result, "1 timed an older version of the kernel" in trust) == (False, True)


def test_it_opens_though_its_kernel_no_longer_supports_the_problem(path):
    path.write_text(TYPED.replace("seq_lens = [9, 7]", 'seq_lens = [1, 1]\nmode = "decode"'))
    assert al.Study.load(path, [strips]).candidate("prefill") == NARROW
