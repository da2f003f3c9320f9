"""Named problems: serving batches for the causal conv, layers of real networks for conv3d, matmuls and flat tensors."""

import contextlib
import dataclasses
import functools
import itertools
import tomllib
from importlib import resources
from typing import Any

import pandas as pd

from ascend_lab._util.arguments import one_of, whole
from ascend_lab.analysis.workload import Workload
from ascend_lab.errors import ArgumentError, ProblemError
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.causal_conv1d import CausalConv1d
from ascend_lab.kernels.causal_conv1d.arguments.config import ChannelGroups
from ascend_lab.kernels.conv3d import Conv3d
from ascend_lab.kernels.elementwise import Elementwise
from ascend_lab.kernels.fill import Fill
from ascend_lab.kernels.matmul import Matmul

DEFAULT_MODEL, DEFAULT_TP = "qwen3.5-122b", 2
TP_SIZES = (1, 2, 4, 8)


@functools.cache
def table(name: str) -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath(f"{name}.toml").read_text(encoding="utf-8"))


def _presets() -> dict[str, Any]:
    return dict(table("causal_conv1d")["batches"], **table("conv3d_layers"), **table("matmul"), **table("streaming"))


def names() -> list[str]:
    return list(_presets())


def takes_model(name: str) -> bool:
    """Whether the preset is a serving batch, whose channels come from a model."""
    return name in table("causal_conv1d")["batches"]


def group_of(name: str) -> str:
    return str(_presets()[name]["group"])


def source_of(name: str) -> str:
    return str(_presets()[name]["source"])


def model_names() -> list[str]:
    return list(table("causal_conv1d")["models"])


def identify(problem: Problem) -> tuple[str, str | None, int | None] | None:
    """The arguments for which `get` gives this problem, if there are any."""
    for name in names():
        if (preset := get(name)) == problem:
            return name, None, None
        if (
            isinstance(problem, CausalConv1d)
            and isinstance(preset, CausalConv1d)
            and preset.seq_lens == problem.seq_lens
        ):
            for model, tp in itertools.product(model_names(), TP_SIZES):
                if conv_of(model, tp)["dim"] == problem.dim:
                    with contextlib.suppress(ProblemError):  # not every model can take every batch
                        if get(name, model, tp) == problem:
                            return name, model, tp
    return None


def get(name: str, model: str | None = None, tp: int | None = None) -> Problem:
    """A preset problem. A serving batch takes its channels from one of `models()`, sharded `tp` ways.

    Without a model it is Qwen3.5-122B at `tp=2`, which has 6144 channels; with one, `tp` defaults to 1.
    """
    preset = _presets()[one_of("preset", name, names())]
    if not takes_model(name):
        if model is not None or tp is not None:
            raise ArgumentError(f"{name} has its own shape; model and tp apply to the causal conv's batches.")
        if name in table("matmul"):
            return Matmul(**preset["problem"])
        kind = Conv3d if name in table("conv3d_layers") else Elementwise if "op" in preset["problem"] else Fill
        return kind(**preset["problem"])
    repeat = preset.get("repeat", 1)
    batch = {key: value * repeat if isinstance(value, list) else value for key, value in preset["problem"].items()}
    return CausalConv1d(**batch, **conv_of(model, tp))


def network_names() -> list[str]:
    return [*dict.fromkeys(part.rpartition("_")[0] for part in table("networks")), *table("networks")]


def network(name: str) -> Workload:
    """Every Conv3d call of one of `networks()`, with its count. "wan21_vae" is its encoder and its decoder together."""
    known = table("networks")
    one_of("network", name, network_names())
    parts = [known[part] for part in known if name in (part, part.rpartition("_")[0])]
    layers = Workload.of(
        {
            layer["name"]: (Conv3d(**layer["problem"], dtype=part["dtype"]), layer["calls"])
            for part in parts
            for layer in part["layers"]
        }
    )
    return dataclasses.replace(layers, name=name)


def networks() -> pd.DataFrame:
    """The whole networks, with what each run covers."""
    rows = {
        name: (len(layers := network(name)), sum(layers.calls), part["dtype"], part["run"], part["source"])
        for name, part in table("networks").items()
    }
    return pd.DataFrame.from_dict(rows, orient="index", columns=["layers", "calls", "dtype", "run", "source"])


def catalogue() -> pd.DataFrame:
    """Every preset, with where its shape comes from."""
    rows = {name: (get(name).describe(), source_of(name)) for name in names()}
    return pd.DataFrame.from_dict(rows, orient="index", columns=["problem", "source"])


def models() -> pd.DataFrame:
    """The models that hold a causal conv, with the channels of one rank at each tensor-parallel size."""
    rows = {}
    for name, model in table("causal_conv1d")["models"].items():
        conv = {key: value for key, value in conv_of(name, 1).items() if key != "dim"}
        rows[name] = {f"dim_tp{tp}": conv_of(name, tp)["dim"] for tp in TP_SIZES} | conv | {"source": model["source"]}
    return pd.DataFrame.from_dict(rows, orient="index")


def conv_of(name: str | None, tp: int | None) -> dict[str, Any]:
    """One rank's conv, as arguments of `CausalConv1d`."""
    tp = (DEFAULT_TP if name is None else 1) if tp is None else whole("tp", tp)
    name = DEFAULT_MODEL if name is None else name
    known = table("causal_conv1d")["models"]
    model = known[one_of("model", str(name).lower(), known)]
    return {
        "dim": ChannelGroups(*(model.get(key, 0) for key in ChannelGroups._fields)).of_rank(tp),
        "width": model.get("width", 4),
        "bias": model.get("bias", False),
        "activation": "silu" if model.get("silu", True) else None,
    }
