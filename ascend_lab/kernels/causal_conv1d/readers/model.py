"""The causal conv of a model's config, or on a file's lengths."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ascend_lab.kernels.causal_conv1d.problem import CausalConv1d
from ascend_lab.kernels.readers.models import ModelReader


def _model_of(conv: CausalConv1d) -> dict[str, Any]:
    return {name: getattr(conv, name) for name in ("dim", "width", "dtype", "bias", "activation")}


def _of_config(path: Path, tp: int, like: CausalConv1d | None) -> CausalConv1d:
    conv = CausalConv1d.from_config(path, tp)
    return like.replace(**_model_of(conv)) if like else conv


def _of_lengths(lengths: Sequence[int], like: CausalConv1d) -> CausalConv1d:
    return CausalConv1d(lengths, **_model_of(like)).using(like.chosen_kernel)


MODEL = ModelReader(_of_config, _of_lengths)
