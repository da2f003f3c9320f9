"""Times ascend_lab's Python interface beside PyTorch on this computer, and prints Markdown tables.

    python benchmarks/speed.py [causal] [conv3d] [counts] [simulation]

PyTorch is needed here only. Each time is the median of several calls after a warm-up, and the two sides'
values are compared before anything is timed.
"""

import os

# Some hosts pin OpenBLAS to an old processor; PyTorch is not held back that way.
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)

import argparse
import itertools
import statistics
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import torch
from torch.nn import functional

import ascend_lab as al

CHIP = "910B2"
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


def median_ms(call, repeats=7):
    # A virtual machine's first touch of fresh memory is slow, and the other library's threads may still spin.
    warm_at = time.perf_counter() + 0.7
    call()
    while time.perf_counter() < warm_at:
        call()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def table(*headings):
    print(f"\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}")


def row(*cells):
    print(f"| {' | '.join(f'{cell:,.2f}' if isinstance(cell, float) else str(cell) for cell in cells)} |", flush=True)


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
    theirs = {}
    for formulation in causal_formulations(problem, inputs):
        torch.testing.assert_close(formulation().float().reshape(ours.shape), ours, atol=0.05, rtol=0.05)
        theirs[formulation.__name__.replace("_", " ")] = median_ms(formulation)
    fastest = min(theirs, key=theirs.get)
    ms = median_ms(lambda: al.run(problem, CHIP, inputs=inputs), 15)
    name = f"{len(lengths)} × {lengths[0]} tokens × {dim}, width {width}, {dtype}"
    return name, ms, theirs[fastest], fastest, theirs[fastest] / ms, median_ms(inputs.x.values.copy)


def causal():
    table("Causal `run` with SiLU", "ours, ms", "PyTorch's fastest, ms", "which", "times as fast", "plain copy, ms")
    shapes = [([8192], 4096, 4), ([2048] * 4, 4096, 2), ([512] * 8, 6144, 4)]
    # A process for each, since both sides' times depend on what the allocator holds from earlier work.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for shape, dtype in itertools.product(shapes, ("bfloat16", "float16")):
            row(*pool.submit(causal_row, *shape, dtype).result())


def conv3d_ms(problem):
    inputs = al.example_inputs(problem)
    operands = [tensor(inputs[name]) if name in inputs else None for name in ("x", "weight", "bias")]
    options = (problem.stride, [before for before, _ in problem.padding], problem.dilation, problem.groups)
    ours = tensor(al.run(problem, CHIP, inputs=inputs).y)
    torch.testing.assert_close(functional.conv3d(*operands, *options), ours, atol=0.02, rtol=0.02)
    theirs = median_ms(lambda: functional.conv3d(*operands, *options), 5)
    return median_ms(lambda: al.run(problem, CHIP, inputs=inputs), 5), theirs


def conv3d():
    table("Conv3d `run`", "dtype", "ours, ms", "PyTorch float32, ms", "ours over PyTorch's")
    dense = al.Conv3d((1, 192, 4, 60, 104), 192, 3, padding=1)
    problems = [("192 to 192, 3×3×3, 4×60×104", dense.replace(dtype=dtype)) for dtype in ("fp16", "bf16", "fp32")]
    problems.append(("pointwise 512 to 512", al.Conv3d((4, 512, 10, 16, 16), 512, 1, layout="NCDHW")))
    ratios = []
    for name, problem in problems + [(f"`{name}`", al.workloads.get(name)) for name in CONV3D_LAYERS]:
        ours, theirs = conv3d_ms(problem)
        ratios.append(ours / theirs)
        row(name, problem.dtype, ours, theirs, ours / theirs)
    row("geometric mean", "", "", "", statistics.geometric_mean(ratios))


def counts():
    table("`sweep`", "others", "points", "legal, %", "ms", "million points a second")
    tiles = {"m_l0": range(16, 257, 16), "n_l0": range(16, 129, 16)}
    flags = dict.fromkeys(("double_l0a", "double_l0b", "double_l0c", "double_al1", "double_bl1"), (False, True))
    splits = {"m_dim": range(1, 13), "do_dim": [1, 2], "n_dim": [1, 2]}
    steps = {"k_l0": [16, 32, 48], "iterate_mn_order": [0, 1]}
    ragged = al.CausalConv1d(np.random.default_rng(0).integers(1, 200, 256), 6144)
    for name, problem, axes in (
        (
            "`wan21_dec_mid`, splits, tiles and buffering",
            al.workloads.get("wan21_dec_mid"),
            splits | tiles | flags | steps,
        ),
        (
            "`cogvideox_dec_full_res`, the same",
            al.workloads.get("cogvideox_dec_full_res"),
            splits | tiles | flags | steps,
        ),
        (
            "`r3d18_down`, tiles and buffering",
            al.workloads.get("r3d18_down"),
            tiles | flags | steps | {"batch_dim": range(1, 9)},
        ),
        (
            "causal conv, 256 sequences",
            ragged,
            {"base_dim": range(1024, 4097, 16), "token_block_size": range(1000, 6000, 10)},
        ),
    ):
        for others in ("follow", "hold"):
            result = al.sweep(problem, CHIP, others=others, **axes)
            ms = median_ms(lambda: al.sweep(problem, CHIP, others=others, **axes), 3)  # noqa: B023
            row(
                name,
                others,
                f"{result.legal.size:,}",
                round(100 * result.legal.values.mean()),
                ms,
                result.legal.size / ms / 1000,
            )

    table("`analyze`, vendor's tiling included", "ms", "peak memory, KiB")
    presets = ("cogvideox_dec_full_res", "wan21_dec_mid", "qwen2vl_patch", "chat_4k_a", "decode_128")
    for name, problem in [(f"`{name}`", al.workloads.get(name)) for name in presets] + [("256 sequences", ragged)]:
        ms = median_ms(lambda: al.analyze(problem, CHIP), 51)  # noqa: B023
        tracemalloc.start()
        al.analyze(problem, CHIP)
        row(name, ms, tracemalloc.get_traced_memory()[1] // 1024)
        tracemalloc.stop()


def simulation():
    table("`simulate`", "instructions", "ms", "thousand a second", "peak memory, B each")
    get, add = al.workloads.get, al.workloads.get("add_8192x8192")
    for name, problem, cores in (
        ("`chat_4k_a`", get("chat_4k_a"), None),
        ("`mtp1_128`", get("mtp1_128"), None),
        ("`wan21_dec_mid`, 2 cores", get("wan21_dec_mid"), range(2)),
        ("`wan21_dec_mid`", get("wan21_dec_mid"), None),
        ("`cogvideox_dec_full_res`, 3 cores", get("cogvideox_dec_full_res"), range(3)),
        ("`add_8192x8192`", add, None),
        ("the same, ten times as long", add.replace(shape=(81920, 8192)), None),
        ("fill of 2³⁰ elements", al.Fill(2**30), None),
    ):

        def call():
            trace = al.simulate(problem, CHIP, cores=cores)  # noqa: B023
            return len(trace.events), trace.summary

        count, ms = call()[0], median_ms(call, 1)
        tracemalloc.start()
        call()
        row(name, f"{count:,}", ms, round(count / ms), tracemalloc.get_traced_memory()[1] // count)
        tracemalloc.stop()


if __name__ == "__main__":
    parts = {part.__name__: part for part in (causal, conv3d, counts, simulation)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    print(f"{os.cpu_count()} processors, PyTorch {torch.__version__}, NumPy {np.__version__}")
    for part in parser.parse_args().parts or parts:
        parts[part]()
