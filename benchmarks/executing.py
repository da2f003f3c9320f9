"""`run` beside PyTorch. The two sides' values are compared before anything is timed."""

import itertools
import math
import os
import statistics
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from unittest import mock

import numpy as np
import torch
from timing import CHIP, Score, peak_bytes, row, side_by_side_ms, span, table
from torch.nn import functional

import ascend_lab as al

CONV3D_LAYERS = [
    "wan21_dec_mid",
    "wan21_enc_in",
    "wan21_dec_time_up",
    "wan21_dec_shortcut",
    "wan21_dec_out",
    "wan22_dec_mid",
    "hunyuan_enc_down",
    "hunyuan_dec_mid",
    "qwen2vl_patch",
    "wan21_dit_patch",
    "c3d_conv1",
    "c3d_conv3b",
    "r3d18_stem",
    "r3d18_down",
    "r3d18_last",
    "x3dm_stem_temporal",
    "x3dm_depthwise",
    "unet3d_first",
    "highresnet_dilated",
]


def tensor(array, dtype=torch.float32):
    return torch.from_numpy(array.values.astype(np.float32)).to(dtype)


def causal_formulations(problem, inputs):
    """PyTorch's ways to the same y for equal sequences without history. None of them writes the state."""
    dtype, taps = getattr(torch, problem.dtype), problem.width
    x = tensor(inputs.x, dtype).reshape(problem.batch, -1, problem.dim)
    weight, length = tensor(inputs.weight, dtype), x.shape[1]
    filters = weight.T.reshape(problem.dim, 1, taps).contiguous()
    filters_2d = filters[:, :, None].contiguous(memory_format=torch.channels_last)

    def channels_last_conv2d():
        y = functional.conv2d(x[:, None].permute(0, 3, 1, 2), filters_2d, padding=(0, taps - 1), groups=problem.dim)
        return functional.silu(y, inplace=True).permute(0, 2, 3, 1)[:, 0, :length]

    def conv1d():
        y = functional.conv1d(x.transpose(1, 2), filters, padding=taps - 1, groups=problem.dim)
        return functional.silu(y, inplace=True).transpose(1, 2)[:, :length]

    def shifted_sums():
        y = x * weight[-1]
        for shift in range(1, taps):
            y[:, shift:].addcmul_(x[:, :-shift], weight[-1 - shift])
        return functional.silu(y, inplace=True)

    return [channels_last_conv2d, conv1d, shifted_sums]


def causal_row(lengths, dim, width, dtype):
    problem = al.CausalConv1d(lengths, dim, width, dtype)
    inputs = al.example_inputs(problem)
    ours = tensor(al.run(problem, CHIP, inputs=inputs).y)
    formulations = causal_formulations(problem, inputs)
    for formulation in formulations:
        torch.testing.assert_close(formulation().float().reshape(ours.shape), ours, atol=0.05, rtol=0.05)
    ms, copy_ms, *theirs = side_by_side_ms(
        lambda: al.run(problem, CHIP, inputs=inputs), inputs.x.values.copy, *formulations
    )
    fastest = formulations[np.argmin(theirs)].__name__.replace("_", " ")
    name = f"{len(lengths)} × {lengths[0]} tokens × {dim}, width {width}, {dtype}"
    return name, ms, min(theirs), fastest, min(theirs) / ms, copy_ms


def prefill(rng, _):
    table("Causal prefill", "ours, ms", "PyTorch's fastest, ms", "which", "times as fast", "plain copy, ms")
    drawn = ([rng.randint(1100, 2000)] * 4, 256 * rng.randint(12, 24), 3)
    shapes = [([448] * 14, 4608, 4), ([8192], 4096, 4), ([512] * 8, 6144, 2), drawn]
    for dtype in ("float16", "bfloat16"):
        # glibc then keeps all freed memory, so neither side pays page faults.
        with (
            mock.patch.dict(os.environ, MALLOC_MMAP_MAX_="0", MALLOC_TRIM_THRESHOLD_=str(2**33)),
            ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
        ):
            rows = [pool.submit(causal_row, *shape, dtype).result() for shape in shapes]
        for each in rows:
            row(*each)
        gains, copies = [each[4] for each in rows], [each[1] / each[5] for each in rows]
        job = f"Causal `run`, prefill, {dtype}"
        yield Score(f"{job}, beside PyTorch's fastest", "2× as fast", f"{span(gains)}×", min(gains) >= 2)
        yield Score(f"{job}, over a plain copy's time", "2.5×", f"{span(copies)}×", max(copies) <= 2.5)


def decode_row(dim, dtype, slots):
    """PyTorch gathers the states, and returns them updated beside y without touching its inputs, as `run` does."""
    problem = al.CausalConv1d([1] * 128, dim, dtype=dtype, mode="decode", cache_indices=slots)
    inputs, index = al.example_inputs(problem), torch.tensor(slots)
    x, weight, state = (tensor(inputs[name], getattr(torch, dtype)) for name in ("x", "weight", "state"))

    def theirs():
        window = torch.cat([state[index], x[:, None]], 1)
        y = window[:, 0] * weight[0]
        for tap in range(1, 4):
            y.addcmul_(window[:, tap], weight[tap])
        return functional.silu(y, inplace=True), state.index_copy(0, index, window[:, 1:])

    ours = al.run(problem, CHIP, inputs=inputs)
    for got, wanted in zip((ours.y, ours.state), theirs(), strict=True):
        torch.testing.assert_close(tensor(got), wanted.float(), atol=0.05, rtol=0.05)
    ms, peer_ms = side_by_side_ms(lambda: al.run(problem, CHIP, inputs=inputs), theirs, repeats=31)
    return f"{dim} channels, {dtype}", ms, peer_ms, peer_ms / ms


def decode(rng, _):
    table("Causal decode of 128", "ours, ms", "PyTorch, ms", "times as fast")
    dims = (1280, 2816, 6144, 12288, 256 * rng.randint(8, 48))
    for dtype in ("float16", "bfloat16"):
        rows = [decode_row(dim, dtype, rng.sample(range(128), 128)) for dim in dims]
        for each in rows:
            row(*each)
        gains = [each[3] for each in rows]
        job = f"Causal `run`, decode of 128, {dtype}, beside PyTorch"
        yield Score(job, "2× as fast", f"{span(gains)}×", min(gains) >= 2)
    problem = al.CausalConv1d([1] * 128, 256, mode="decode")
    inputs, anew = al.example_inputs(problem), itertools.cycle([problem, problem.replace()])
    times = side_by_side_ms(
        lambda: al.run(problem, CHIP, inputs=inputs), lambda: al.run(next(anew), CHIP, inputs=inputs), repeats=31
    )
    yield Score("A tiny `run`: the same launch again, and a new one", "", "{:.2f} ms, {:.2f} ms".format(*times))


def conv3d_row(problem, dtype=torch.float32):
    inputs = al.example_inputs(problem)
    operands = [tensor(inputs[name], dtype) if name in inputs else None for name in ("x", "weight", "bias")]
    options = (problem.stride, [before for before, _ in problem.padding], problem.dilation, problem.groups)
    ours = al.run(problem, CHIP, inputs=inputs).y
    torch.testing.assert_close(functional.conv3d(*operands, *options).float(), tensor(ours), atol=0.02, rtol=0.02)
    ms, theirs = side_by_side_ms(
        lambda: al.run(problem, CHIP, inputs=inputs), lambda: functional.conv3d(*operands, *options), repeats=3
    )
    return (
        ms,
        theirs,
        ms / theirs,
        peak_bytes(lambda: al.run(problem, CHIP, inputs=inputs)) / (inputs.nbytes + ours.nbytes),
    )


THIN_LAYERS = {
    "depthwise": (al.Conv3d((2, 216, 16, 14, 14), 216, 3, padding=1, groups=216), 1.0),
    "3 channels, stride 2": (al.Conv3d((2, 3, 12, 96, 96), 48, 3, stride=2, padding=1), 1.5),
    "1×1×1": (al.Conv3d((1, 320, 4, 60, 60), 192, 1), 1.1),
}


def drawn_layer(rng):
    """Of 0.1 to 20 billion products, and of the kinds that video and volume networks have."""
    while True:
        channels = rng.choice([1, 3, 4, 8 * rng.randint(2, 12), 16 * rng.randint(4, 40)])
        groups = rng.choice([1, 1, 1, 1, channels, math.gcd(channels, 4)])
        filters_each = 1 if groups == channels > 4 else rng.choice([3, 4 * rng.randint(2, 96 // groups)])
        kernel = rng.choice([(1, 1, 1), (3, 3, 3), (3, 3, 3), (1, 3, 3), (3, 1, 1), (3, 7, 7), (5, 5, 5), (2, 4, 4)])
        stride = rng.choice([(1, 1, 1), (1, 1, 1), (1, 2, 2), (2, 2, 2)])
        dilation, side = rng.choice([1, 1, 1, 1, 2, 4]), round(2 ** rng.uniform(2.5, 7.5))
        shape = (rng.choice([1, 1, 2, 8]), channels, rng.randint(1, 32), side, rng.randint(side, 2 * side))
        padding = [dilation * (each // 2) for each in kernel]
        dtype = rng.choice(["fp16", "bf16", "fp32"])
        problem = al.Conv3d(shape, groups * filters_each, kernel, stride, padding, dilation, groups, dtype=dtype)
        products = math.prod(problem.output_shape) * math.prod(problem.weight_shape[1:])
        elements = math.prod(shape) + math.prod(problem.output_shape)
        if 1e8 / min(groups, 10) < products < 2e10 and elements < 6e7:
            return problem


def thin_conv3d(rng, _):
    table("Conv3d `run`", "ours, ms", "PyTorch float32, ms", "ours over PyTorch's", "memory over the tensors'")
    for name, (problem, most) in THIN_LAYERS.items():
        ratios = []
        for dtype in ("fp16", "bf16", "fp32"):
            figures = conv3d_row(problem.replace(dtype=dtype))
            row(f"{name}, {dtype}", *figures)
            ratios.append(figures[2])
        job = f"Conv3d `run`, {name}, over PyTorch float32's time"
        yield Score(job, f"{most}×", f"{span(ratios, 2)}×", max(ratios) <= most)
    ratios = []
    while len(ratios) < 40:
        problem = drawn_layer(rng)
        figures = conv3d_row(problem)
        row(problem.describe(), *figures)
        ratios += [figures[2]] * (figures[0] > 2)
    measured = f"mean {statistics.geometric_mean(ratios):.2f}×, worst {max(ratios):.2f}×"
    yield Score("The same, 40 drawn layers over 2 ms", "worst 1.5×", measured, max(ratios) <= 1.5)


def conv3d(rng, _):
    table("Conv3d `run`", "dtype", "ours, ms", "PyTorch float32, ms", "ours over PyTorch's", "memory over the tensors'")
    dense = al.Conv3d((1, 192, 4, 60, 104), 192, 3, padding=1)
    problems = [("192 to 192, 3×3×3, 4×60×104", dense.replace(dtype=dtype)) for dtype in ("fp16", "bf16", "fp32")]
    problems.append(("pointwise 512 to 512", al.Conv3d((4, 512, 10, 16, 16), 512, 1, layout="NCDHW")))
    for dtype in ("fp16", "bf16", "fp32"):
        shape = (1, rng.randint(24, 200), rng.randint(3, 8), rng.randint(30, 70), rng.randint(30, 70))
        problem = al.Conv3d(shape, rng.randint(24, 200), 3, rng.randint(1, 2), 1, dtype=dtype)
        problems.append((f"drawn: {problem.describe()}", problem))
    rows = []
    for name, problem in problems + [(f"`{name}`", al.workloads.get(name)) for name in CONV3D_LAYERS]:
        rows.append(conv3d_row(problem))
        row(name, problem.dtype, *rows[-1])
    _, _, ratios, memory = zip(*rows, strict=True)
    mean, job = statistics.geometric_mean(ratios), f"Conv3d `run`, {len(rows)} layers"
    met = mean <= 1.3 and max(ratios) <= 2.5
    yield Score(f"{job}, over PyTorch float32's time", "mean 1.3×, worst 2.5×", f"{mean:.2f}×, {max(ratios):.2f}×", met)
    yield Score(f"{job}, memory over the tensors'", "3×", f"{span(memory)}×", max(memory) <= 3)
    gain = 1 / conv3d_row(al.Conv3d((1, 96, 4, 30, 52), 96, 3, padding=1), torch.float16)[2]
    yield Score("Conv3d `run`, beside PyTorch float16", "20× as fast", f"{gain:,.1f}×", gain >= 20)
