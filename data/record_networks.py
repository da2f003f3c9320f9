"""Rewrites ascend_lab/workloads/networks.toml from diffusers' classes. It needs PyTorch and diffusers."""

import json
from importlib import resources
from pathlib import Path

import diffusers
import torch

import ascend_lab as al

# The class, the dtype that it is served in, and the frames, height and width of a video.
RUNS = {
    "wan21_vae": (diffusers.AutoencoderKLWan, "bfloat16", (81, 480, 832), "81 frames of 480×832"),
    "hunyuan_vae": (diffusers.AutoencoderKLHunyuanVideo, "float16", (17, 256, 256), "17 frames of one 256×256 tile"),
    "cogvideox_vae": (diffusers.AutoencoderKLCogVideoX, "float16", (49, 480, 720), "49 frames of 480×720"),
}
DEFAULTS = al.Conv3d((1, 1, 1, 1, 1), 1, 1).as_dict()


def line(name, problem, calls):
    given = {key: value for key, value in problem.as_dict().items() if key != "dtype"}
    kept = {key: value for key, value in given.items() if key in list(DEFAULTS)[:3] or value != DEFAULTS[key]}
    fields = ", ".join(f"{key} = {json.dumps(value)}" for key, value in kept.items())
    return f'  {{ name = "{name}", calls = {calls}, problem = {{ {fields} }} }},\n'


text = "# Written by data/record_networks.py: every Conv3d call of each network, as the operator receives it.\n"
for network, (kind, dtype, (frames, height, width), run) in RUNS.items():
    with torch.device("meta"):
        vae = kind()
    for part, shape, call in (
        ("encoder", (1, 3, frames, height, width), kind.encode),
        ("decoder", (1, 16, (frames + 3) // 4, height // 8, width // 8), kind.decode),
    ):
        layers = al.workloads.from_module(vae, shape, dtype, call=call)
        source = f"huggingface/diffusers {diffusers.__version__}, {kind.__name__} with its defaults"
        text += f'\n[{network}_{part}]\nsource = "{source}"\nrun = "{run}"\ndtype = "{dtype}"\nlayers = [\n'
        text += "".join(map(line, layers.names, layers, layers.calls)) + "]\n"
Path(str(resources.files(al.workloads) / "networks.toml")).write_text(text, encoding="utf-8")
