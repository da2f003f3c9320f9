"""A call as a framework makes it: the kernel, and the layout conversions that are launched beside it."""

import math
from collections.abc import Iterable
from typing import Any

from ascend_lab._util.units import format_time
from ascend_lab.hardware.layout_conversions import conversion_ns
from ascend_lab.kernels.base.kernel import Kernel

CONVERSION_ACCURACY = "fitted to device timings of small 2-D float32 tensors; large float32 ones can take far longer"


def conversion_times_us(kernel: Kernel[Any, Any]) -> dict[str, float]:
    """Predicted, by the name of the tensor. No tiling changes them."""
    return {name: conversion_ns(kernel.chip, each) / 1000 for name, each in kernel.conversions.items()}


def conversion_time_us(kernel: Kernel[Any, Any]) -> float:
    return math.fsum(conversion_times_us(kernel).values())


def total_conversion_us(calls: Iterable[float], times_us: Iterable[float]) -> float:
    return math.fsum(count * time_us for count, time_us in zip(calls, times_us, strict=True))


def whole_speedup(before_us: float, after_us: float, conversion_us: float) -> float:
    """The kernel's two times, each with the conversions added."""
    return (before_us + conversion_us) / (after_us + conversion_us) if after_us else math.nan


def whole_gain_words(before_us: float, after_us: float, conversion_us: float) -> str:
    """A sentence to follow the kernel's own gain, or none if there are no conversions."""
    if not conversion_us > 0 or math.isnan(after_us):
        return ""
    added = f"Layout conversions add a predicted {format_time(conversion_us)}"
    if before_us == after_us or math.isnan(before_us):
        return f"{added}."
    return f"{added} to both sides, so the whole is {whole_speedup(before_us, after_us, conversion_us):.2f}× as fast."


def whole_change_words(old: Kernel[Any, Any], new: Kernel[Any, Any], before_us: float, after_us: float) -> str:
    """As `whole_gain_words`, for two kernels. They may store their tensors differently."""
    return whole_words(before_us, after_us, conversion_time_us(old), conversion_time_us(new))


def whole_words(before_us: float, after_us: float, was_us: float, now_us: float) -> str:
    """`was_us` and `now_us` are the times of the two sides' conversions."""
    if was_us == now_us:
        return whole_gain_words(before_us, after_us, now_us)
    return (
        f"Layout conversions add a predicted {format_time(now_us)} instead of {format_time(was_us)}, "
        f"so the whole is {(before_us + was_us) / (after_us + now_us):.2f}× as fast."
    )
