"""Reads and changes a chip's timing figures by their flat names."""

from collections.abc import Mapping

from ascend_lab.hardware.chip import Chip
from ascend_lab.hardware.flat_names import changed_costs, flattened


def value_of(chip: Chip, name: str) -> float:
    return float(flattened(chip.as_dict())[name])


def with_values(chip: Chip, values: Mapping[str, float]) -> Chip:
    assert chip.costs is not None
    own = {name: values[name] for name in chip.as_dict() if name in values}
    return chip.replace(costs=changed_costs(chip.costs, values), **own)
