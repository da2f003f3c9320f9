"""The stock layout conversion against worked examples."""

import json
import math
from types import SimpleNamespace

import pytest
from chips import UNFITTED

import ascend_lab as al
from ascend_lab.hardware.costs import launch_ns
from ascend_lab.hardware.layout_conversions import Conversion, conversion_ns
from tools.fit.conversion_rows import conversion_us

COSTS = UNFITTED.costs._replace(conversion_start_us=5, conversion_core_gbps=64, conversion_piece_ns=20)
CHIP = UNFITTED.replace(costs=COSTS)
START_NS = launch_ns(CHIP.machine(0, 0, 0), 48) + 5000


@pytest.mark.parametrize(
    ("plain_format", "plain", "packed_format", "packed", "pieces"),
    [
        ("NCDHW", (8, 12, 2, 16, 16), "NDC1HWC0", (8, 2, 1, 16, 16, 16), 8 * 12),  # the padding is moved too
        ("NCDHW", (96, 64, 3, 3, 3), "FRACTAL_Z_3D", (108, 6, 16, 16), 96 * 64),
        ("NCDHW", (96, 64, 1, 1, 1), "FRACTAL_Z_3D", (4, 6, 16, 16), 96 * 64 / 16),  # 16 planes fill a block
        ("ND", (480, 64), "FRACTAL_NZ", (4, 30, 16, 16), 480),
    ],
)
def test_the_cores_share_the_bytes_and_the_pieces_in_both_directions(
    plain_format, plain, packed_format, packed, pieces
):
    expected_ns = START_NS + (2 * (math.prod(plain) + math.prod(packed)) / 64 + pieces * 20) / 48
    assert conversion_ns(CHIP, Conversion(plain_format, packed_format, plain, packed, 2)) == pytest.approx(expected_ns)
    assert conversion_ns(CHIP, Conversion(packed_format, plain_format, packed, plain, 2)) == pytest.approx(expected_ns)


def test_only_a_tensor_too_large_for_l2_waits_for_memory():
    def time_ns(chip, depth):
        shapes = (1, 64, depth, 256, 256), (1, depth, 4, 256, 256, 16)
        return conversion_ns(chip, Conversion("NCDHW", "NDC1HWC0", *shapes, 2))

    slow = CHIP.replace(gm_bandwidth_gbps=100, l2="cold")
    assert time_ns(slow, 1) == time_ns(CHIP, 1)
    assert time_ns(slow, 1024) > 2 * 2**33 / 100  # 8 GiB in and 8 GiB out


def test_a_published_row_is_timed_unless_it_is_another_operation():
    def row(kernel, **formats):
        given = {"shape": [48, 8, 4, 4], "output_shape": [48, 1, 4, 4, 8], **formats}
        return SimpleNamespace(kernel=kernel, op=kernel, dtype="float32", problem=json.dumps(given))

    packing = row("transdata", from_format="NCHW", to_format="NC1HWC0")
    assert 1000 * conversion_us(packing, CHIP) == pytest.approx(START_NS + 2 * 512 / 64 + 8 * 20)
    for other in (row("transpose"), row("transdata", from_format="NCHW", to_format="NHWC")):
        with pytest.raises(al.ProblemError) as refusal:
            conversion_us(other, CHIP)
        assert refusal.value.code == "not_modelled"
