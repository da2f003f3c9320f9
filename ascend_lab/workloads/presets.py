"""Named problems: serving batches for the causal conv, layers of real networks for conv3d, and a few flat tensors."""

import functools
import tomllib
from importlib import resources
from typing import Any

import pandas as pd

from ascend_lab.arguments import one_of, whole
from ascend_lab.errors import ArgumentError
from ascend_lab.kernels.causal_conv1d import CausalConv1d
from ascend_lab.kernels.conv3d import Conv3d
from ascend_lab.kernels.elementwise import Elementwise
from ascend_lab.kernels.fill import Fill
from ascend_lab.kernels.protocol import Problem

DEFAULT_MODEL, DEFAULT_TP = "qwen3.5-122b", 2
TP_SIZES = (1, 2, 4, 8)


@functools.cache
def _table(name: str) -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath(f"{name}.toml").read_text(encoding="utf-8"))


def _presets() -> dict[str, Any]:
    return dict(_table("causal_conv1d")["batches"], **_table("conv3d_layers"), **_table("streaming"))


def names() -> list[str]:
    return list(_presets())


def takes_model(name: str) -> bool:
    """Whether the preset is a serving batch, whose channels come from a model."""
    return name in _table("causal_conv1d")["batches"]


def get(name: str, model: str | None = None, tp: int | None = None) -> Problem:
    """A preset problem. A serving batch takes its channels from one of `models()`, sharded `tp` ways.

    Without a model it is Qwen3.5-122B at `tp=2`, which has 6144 channels; with one, `tp` defaults to 1.
    """
    preset = _presets()[one_of("preset", name, names())]
    if not takes_model(name):
        if model is not None or tp is not None:
            raise ArgumentError(f"{name} has its own shape; model and tp apply to the causal conv's batches.")
        kind = Conv3d if name in _table("conv3d_layers") else Elementwise if "op" in preset["problem"] else Fill
        return kind(**preset["problem"])
    repeat = preset.get("repeat", 1)
    batch = {key: value * repeat if isinstance(value, list) else value for key, value in preset["problem"].items()}
    ranks = (DEFAULT_TP if model is None else 1) if tp is None else whole("tp", tp)
    return CausalConv1d(**batch, **_conv_of(DEFAULT_MODEL if model is None else model, ranks))


def catalogue() -> pd.DataFrame:
    """Every preset, with where its shape comes from."""
    rows = {name: (get(name).describe(), preset["source"]) for name, preset in _presets().items()}
    return pd.DataFrame.from_dict(rows, orient="index", columns=["problem", "source"])


def models() -> pd.DataFrame:
    """The models that hold a causal conv, with the channels of one rank at each tensor-parallel size."""
    rows = {}
    for name, model in _table("causal_conv1d")["models"].items():
        conv = {key: value for key, value in _conv_of(name, 1).items() if key != "dim"}
        rows[name] = {f"dim_tp{tp}": _conv_of(name, tp)["dim"] for tp in TP_SIZES} | conv | {"source": model["source"]}
    return pd.DataFrame.from_dict(rows, orient="index")


def _conv_of(name: str, tp: int) -> dict[str, Any]:
    known = _table("causal_conv1d")["models"]
    model = known[one_of("model", str(name).lower(), known)]
    if tp < 1 or model["sharded"] % tp:
        raise ArgumentError(f"tp={tp} does not divide the {model['sharded']} sharded channels of {name}.")
    return {
        "dim": model["sharded"] // tp + model.get("per_group", 0) * max(model.get("groups", 0) // tp, 1),
        "width": model.get("width", 4),
        "bias": model.get("bias", False),
        "activation": "silu" if model.get("silu", True) else None,
    }
