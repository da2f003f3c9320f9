"""From a Hugging Face config.json to one rank's causal conv."""

import json
import reprlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ascend_lab._util.arguments import dtype_name, one_of
from ascend_lab._util.files import FilePath, as_path, read_text
from ascend_lab.errors import ArgumentError, FormatError

_MOST_BYTES = 2**26


class ChannelGroups(NamedTuple):
    """`sharded` channels, and for the Mamba-2 family `per_group` more for each of its groups."""

    sharded: int
    groups: int = 0
    per_group: int = 0

    def of_rank(self, tp: int) -> int:
        """vLLM repeats the groups when there are fewer than ranks."""
        if tp < 1 or self.sharded % tp or (self.groups > tp and self.groups % tp):
            groups = f" and {self.groups} groups" if self.groups else ""
            raise ArgumentError(f"tp={tp} does not divide the model's {self.sharded} sharded channels{groups}.")
        return self.sharded // tp + self.per_group * max(self.groups // tp, 1)


class _Config:
    """Refuses a key that is missing: a class's default is often not the checkpoint's value."""

    def __init__(self, keys: Mapping[str, Any], source: str) -> None:
        self.keys, self.source = keys, source

    def value(self, *spellings: str) -> Any:
        found = {name: self.keys[name] for name in spellings if name in self.keys}
        if not found:
            raise FormatError(f"{self.source} has no {' or '.join(spellings)}, and it is not guessed.")
        if any(value != next(iter(found.values())) for value in list(found.values())[1:]):
            raise FormatError(
                f"{self.source} has {' and '.join(f'{k}={v!r}' for k, v in found.items())}, which disagree."
            )
        return next(iter(found.values()))

    def _checked(self, spellings: tuple[str, ...], is_right: Callable[[Any], bool], wanted: str) -> Any:
        if not is_right(value := self.value(*spellings)):
            raise FormatError(f"{self.source}: {spellings[0]} is {reprlib.repr(value)}, not {wanted}.")
        return value

    def size(self, *spellings: str) -> int:
        def is_size(value: Any) -> bool:
            return type(value) in (int, float) and 0 < value < 2**31 and value == int(value)

        return int(self._checked(spellings, is_size, "a whole number above 0"))

    def flag(self, *spellings: str) -> bool:
        return bool(self._checked(spellings, lambda value: value in (True, False), "true or false"))

    def activation(self, key: str) -> str:
        self._checked(
            (key,), lambda value: str(value).lower() in ("silu", "swish"), "silu, which is all the operator has"
        )
        return "silu"

    def part(self, key: str) -> "_Config":
        return _Config(
            self._checked((key,), lambda value: isinstance(value, dict), "an object"), f"{self.source}'s {key}"
        )


_Conv = tuple[ChannelGroups, int, bool, str | None]  # with the width, the bias and the activation


def _qwen(c: _Config) -> _Conv:
    keys, values = (c.size(f"linear_num_{part}_heads") * c.size(f"linear_{part}_head_dim") for part in ("key", "value"))
    return ChannelGroups(2 * keys + values), c.size("linear_conv_kernel_dim"), False, c.activation("hidden_act")


def _kda(heads: int, head_dim: int, width: int) -> _Conv:
    """Kimi Delta Attention. Its conv has SiLU, whatever `hidden_act` says."""
    return ChannelGroups(3 * heads * head_dim), width, False, "silu"


def _kimi(c: _Config) -> _Conv:
    if c.keys.get("linear_attn_config") is None and "linear_num_heads" in c.keys:  # as transformers 5 saves it
        return _kda(c.size("linear_num_heads"), c.size("linear_head_dim"), c.size("linear_conv_kernel_dim"))
    linear = c.part("linear_attn_config")
    return _kda(linear.size("num_heads"), linear.size("head_dim"), linear.size("short_conv_kernel_size"))


def _bailing(c: _Config) -> _Conv:
    return _kda(c.size("num_attention_heads"), c.size("head_dim"), c.size("short_conv_kernel_size"))


def _mamba(c: _Config) -> _Conv:
    channels = ChannelGroups(c.size("expand") * c.size("hidden_size"))
    return channels, c.size("conv_kernel"), c.flag("use_conv_bias"), c.activation("hidden_act")


def _mamba2(c: _Config) -> _Conv:
    inner, *rest = _mamba(c)
    return ChannelGroups(inner.sharded, c.size("n_groups"), 2 * c.size("state_size")), *rest  # type: ignore[return-value]


def _jamba(c: _Config, activation_key: str = "hidden_act") -> _Conv:
    channels = ChannelGroups(c.size("mamba_expand") * c.size("hidden_size"))
    return channels, c.size("mamba_d_conv"), c.flag("mamba_conv_bias"), c.activation(activation_key)


def _zamba(c: _Config) -> _Conv:
    return _jamba(c, "hidden_mamba_act")


def _zamba2(c: _Config) -> _Conv:
    inner = c.size("mamba_expand") * c.size("hidden_size")
    return (
        ChannelGroups(inner, c.size("mamba_ngroups"), 2 * c.size("mamba_d_state")),
        c.size("mamba_d_conv"),
        True,
        "silu",
    )


def _bamba(c: _Config, inner: int | None = None) -> _Conv:
    inner = inner or c.size("mamba_expand") * c.size("hidden_size")
    channels = ChannelGroups(inner, c.size("mamba_n_groups"), 2 * c.size("mamba_d_state"))
    return channels, c.size("mamba_d_conv"), c.flag("mamba_conv_bias"), c.activation("hidden_act")


def _nemotron_h(c: _Config) -> _Conv:
    inner = c.size("mamba_num_heads") * c.size("mamba_head_dim")  # not expand × hidden_size
    channels = ChannelGroups(inner, c.size("n_groups", "mamba_n_groups"), 2 * c.size("ssm_state_size"))
    width, bias = c.size("conv_kernel", "mamba_d_conv"), c.flag("use_conv_bias", "mamba_conv_bias")
    return channels, width, bias, c.activation("mamba_hidden_act")


def _falcon_h1(c: _Config) -> _Conv:
    return _bamba(c, None if c.value("mamba_d_ssm") is None else c.size("mamba_d_ssm"))


def _lfm2(c: _Config) -> _Conv:
    return ChannelGroups(c.size("hidden_size")), c.size("conv_L_cache"), c.flag("conv_bias"), None


_FAMILIES: dict[Callable[[_Config], _Conv], tuple[str, ...]] = {
    _qwen: ("qwen3_next", "qwen3_5", "qwen3_5_moe", "qwen4", "qwen4_moe", "qwen4_exp", "olmo_hybrid", "lara_mini"),
    _kimi: ("kimi_linear", "glm5_next"),
    _bailing: ("bailing_hybrid",),
    _mamba: ("mamba", "falcon_mamba"),
    _mamba2: ("mamba2",),
    _jamba: ("jamba",),
    _zamba: ("zamba",),
    _zamba2: ("zamba2",),
    _bamba: ("bamba", "granitemoehybrid"),
    _nemotron_h: ("nemotron_h",),
    _falcon_h1: ("falcon_h1",),
    _lfm2: ("lfm2", "lfm2_moe", "lfm3"),
}
_MODEL_TYPES = {name: reader for reader, names in _FAMILIES.items() for name in names}


def conv_arguments(config: FilePath | Mapping[str, Any], tp: int) -> dict[str, Any]:
    """Arguments of `CausalConv1d`, from the file, its folder or its parsed keys."""
    outer = _Config(config, "The config") if isinstance(config, Mapping) else _read(config)
    if "_class_name" in outer.keys and "model_type" not in outer.keys:
        raise FormatError(
            f"{outer.source} is a diffusers config, for {outer.keys['_class_name']!r:.60}. It does not list the "
            "model's layers. Build the model in PyTorch, and pass it to ascend_lab.workloads.from_module. Or use a "
            "network that comes with ascend_lab, such as wan21_vae."
        )
    text = outer.part("text_config") if outer.keys.get("text_config") is not None else outer
    types = [
        str(each.keys["model_type"]).lower().removesuffix("_text")
        for each in (text, outer)
        if "model_type" in each.keys
    ]
    known = [name for name in types if name in _MODEL_TYPES] or types or [outer.value("model_type")]
    reader = _MODEL_TYPES[one_of(f"model_type in {outer.source}:", known[0], _MODEL_TYPES, FormatError)]
    channels, width, bias, activation = reader(text)
    stored = [
        dtype_name(each.keys[key]) for each in (text, outer) for key in ("dtype", "torch_dtype") if each.keys.get(key)
    ]
    # The operator has two dtypes, which tile and cost alike. Servers narrow a float32 checkpoint.
    dtype = "float16" if stored[:1] == ["float16"] else "bfloat16"
    return {"dim": channels.of_rank(tp), "width": width, "bias": bias, "activation": activation, "dtype": dtype}


def _read(given: FilePath) -> _Config:
    path = as_path(given) / "config.json" if as_path(given).is_dir() else as_path(given)
    text = read_text(path, _MOST_BYTES)
    try:
        keys = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path} is not JSON: {error}.") from None
    if not isinstance(keys, dict):
        raise FormatError(f"{path} is not a model's config, which is a JSON object.")
    return _Config(keys, str(path))
