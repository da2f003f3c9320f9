"""A profiled launch of one of CANN's fill operators."""

from collections.abc import Mapping
from typing import Any

from ascend_lab.kernels.fill.problem import Fill
from ascend_lab.kernels.readers.profiles import Guess, ProfiledLaunch, ProfileReader

_VALUES = {"Fill": 0, "FillV2": 0, "ZerosLike": 0, "OnesLike": 1}  # no time depends on the value


def _read(launch: ProfiledLaunch, given: Mapping[str, Any]) -> Guess:
    return Guess(Fill(*launch.flat_output, _VALUES[launch.op_type]), {})


PROFILE = ProfileReader(tuple(_VALUES), _read)
