"""The encoder of the Wan2.2-TI2V-5B VAE, built from its structure for any video and window."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ascend_lab._util.arguments import flag, one_of, whole, wholes
from ascend_lab.analysis.workload import Workload
from ascend_lab.errors import ArgumentError
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.conv3d import Conv3d

_PATCH_SIDE, _PATCH_CHANNELS, _LATENT_CHANNELS = 2, 12, 96
_LEVEL_CHANNELS = (160, 320, 640, 640)
_FRAMES_PER_LATENT, _PIXELS_PER_LATENT = 4, 16
_CUBE, _POINT, _ALONG_TIME = (3, 3, 3), (1, 1, 1), (3, 1, 1)


class _Call(NamedTuple):
    name: str
    in_channels: int
    out_channels: int
    kernel_size: tuple[int, int, int]
    frames: int  # new ones, without those kept from the window before
    halvings: int  # of the height and the width


def wan22_encoder(
    frames: int = 33,
    window: int = 4,
    size: Iterable[int] = (544, 736),
    *,
    batch: int = 1,
    dtype: Any = "bfloat16",
    padding: str = "before",
    hf32: bool = True,
) -> Workload:
    """Every Conv3d call of the Wan2.2-TI2V-5B VAE encoder, for `batch` videos of `size` (height, width).

    The first frame goes alone. The others follow in windows of `window` frames, and the last window may be shorter.
    With `padding="before"`, height and width are padded before each layer. With "layer", the layer pads them itself.
    Float32 layers use HF32, as in torch_npu; pass `hf32=False` if you turn that off.
    """
    frames, window, size, batch = (
        whole("frames", frames),
        whole("window", window),
        wholes("size", size),
        whole("batch", batch),
    )
    _require_whole_latents(frames, window, size)
    if batch < 1:
        raise ArgumentError(f"batch={batch}, but it must be at least 1.")
    is_padded_before, hf32 = one_of("padding", padding, ("before", "layer")) == "before", flag("hf32", hf32)

    def problem_of(call: _Call) -> Conv3d:
        height, width = (side // _PATCH_SIDE >> call.halvings for side in size)
        stride = (2, 1, 1) if call.kernel_size == _ALONG_TIME else (1, 1, 1)
        kept_frames, pad = call.kernel_size[0] - stride[0], call.kernel_size[1] // 2
        margin, pad = (2 * pad, 0) if is_padded_before else (0, pad)
        shape = (batch, call.in_channels, call.frames + kept_frames, height + margin, width + margin)
        return Conv3d(shape, call.out_channels, call.kernel_size, stride, (0, pad, pad), dtype=dtype, hf32=hf32)

    counts: Counter[Problem] = Counter()
    names: dict[Problem, str] = {}
    for call, count in _calls(frames, window):
        counts[problem := problem_of(call)] += count
        names.setdefault(problem, call.name)
    return Workload(tuple(counts), tuple(names.values()), tuple(counts.values())).named_apart()


def _require_whole_latents(frames: int, window: int, size: tuple[int, ...]) -> None:
    step, side = _FRAMES_PER_LATENT, _PIXELS_PER_LATENT
    if frames < 1 or (frames - 1) % step:
        nearest = 1 + max(round((frames - 1) / step), 0) * step
        raise ArgumentError(
            f"frames={frames}, but the encoder takes 1 frame and then {step} at a time. {nearest} works."
        )
    if window < 1 or window % step:
        nearest = max(round(window / step), 1) * step
        raise ArgumentError(f"window={window}, but it must be a positive multiple of {step}. {nearest} works.")
    if len(size) != 2 or min(size) < 1 or any(each % side for each in size):
        raise ArgumentError(f"size={size}, but it must be (height, width), both positive multiples of {side}.")


def _calls(frames: int, window: int) -> Iterator[tuple[_Call, int]]:
    """Each with how often it is made."""
    full_windows, rest = divmod(frames - 1, window)
    for length, count in ((1, 1), (window, full_windows), (rest, 1)):
        if length and count:
            yield from ((call, count) for call in _calls_of_window(length))
    latents = 1 + (frames - 1) // _FRAMES_PER_LATENT
    yield _Call("quant_conv", _LATENT_CHANNELS, _LATENT_CHANNELS, _POINT, latents, len(_LEVEL_CHANNELS) - 1), 1


def _calls_of_window(frames: int) -> Iterator[_Call]:
    is_first, channels = frames == 1, _LEVEL_CHANNELS[0]
    yield _Call("conv_in", _PATCH_CHANNELS, channels, _CUBE, frames, 0)
    for level, wider in enumerate(_LEVEL_CHANNELS):
        if wider > channels:
            yield _Call(f"level{level}.shortcut", channels, wider, _POINT, frames, level)
            yield _Call(f"level{level}.widen", channels, wider, _CUBE, frames, level)
        yield from [_Call(f"level{level}.conv", wider, wider, _CUBE, frames, level)] * (3 if wider > channels else 4)
        if wider > channels and not is_first:
            yield _Call(f"level{level}.time_conv", wider, wider, _ALONG_TIME, frames, level + 1)
            frames //= 2
        channels = wider
    yield from [_Call("middle.conv", channels, channels, _CUBE, frames, level)] * 4
    yield _Call("conv_out", channels, _LATENT_CHANNELS, _CUBE, frames, level)
