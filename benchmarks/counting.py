"""`sweep`, `tune`, `analyze` and `simulate`, and how each grows with its input."""

import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from timing import CHIP, Score, median_ms, peak_bytes, row, span, table

import ascend_lab as al

get = al.workloads.get
TILES = {"m_l0": range(16, 257, 16), "n_l0": range(16, 129, 16), "k_l0": [16, 32, 48], "iterate_mn_order": [0, 1]}
FLAGS = dict.fromkeys(("double_l0a", "double_l0b", "double_l0c", "double_al1", "double_bl1"), (False, True))
SPLITS = {"m_dim": range(1, 13), "do_dim": [1, 2], "n_dim": [1, 2]}


def peer_figure(python, script):
    return float(subprocess.check_output([python, Path(__file__).with_name(script)], stderr=sys.stderr).split()[-1])


def drawn_layer(rng):
    shape = (rng.choice([1, 1, 2, 8]), rng.randint(3, 512), rng.randint(3, 24), *(rng.randint(8, 300) for _ in "hw"))
    return al.Conv3d(
        shape, rng.randint(3, 512), rng.choice([1, 3, (1, 3, 3)]), rng.choice([1, 1, 2]), rng.randint(0, 1)
    )


def ragged(rng, sequences=256):
    return al.CausalConv1d([rng.randint(1, 200) for _ in range(sequences)], 6144)


def sweep(rng, peers):
    table("`sweep`", "points", "legal, %", "ms", "million a second", "peak memory, B each")
    drawn = al.Conv3d((1, 16 * rng.randint(8, 32), 6, rng.randint(60, 200), rng.randint(60, 200)), 256, 3)
    grid, rates = SPLITS | TILES | FLAGS, []
    for name, problem, axes in (
        *((f"`{name}`", get(name), grid) for name in ("wan21_dec_mid", "cogvideox_dec_full_res")),
        ("drawn layer", drawn, grid),
        ("256 sequences", ragged(rng), {"base_dim": range(1024, 4097, 16), "token_block_size": range(1000, 6000, 10)}),
    ):
        legal = (call := partial(al.sweep, problem, CHIP, **axes))().legal.values
        rates.append(1000 * legal.size / (ms := median_ms(call, 3)))
        row(name, f"{legal.size:,}", round(100 * legal.mean()), ms, rates[-1] / 1e6, peak_bytes(call) // legal.size)
    zigzag = peers.zigzag and peer_figure(peers.zigzag, "zigzag_peer.py")
    for job, mine, factor in (("conv3d", rates[:-1], 10_000), ("256 causal sequences", rates[-1:], 1000)):
        measured = f"{min(mine) / 1e6:.2f} million a second at worst"
        measured += f"; {min(mine) / zigzag:,.0f}× ZigZag's {zigzag:.0f}" if zigzag else ""
        yield Score(f"`sweep`, {job}", f"{factor:,}× ZigZag", measured, zigzag and min(mine) >= factor * zigzag)


def tune(rng, peers):
    def once_ms(problem):
        start = time.perf_counter()
        al.tune(problem, CHIP)
        return 1000 * (time.perf_counter() - start)

    table("`tune`", "problems", "median, ms", "worst, ms")
    presets, times = list(map(get, al.workloads.names())), {}
    for name, problems in {
        "conv3d presets": [each for each in presets if isinstance(each, al.Conv3d)],
        "drawn layers": [drawn_layer(rng) for _ in range(100)],
        "prefill": al.workloads.traffic("qwen3.5-122b", tp=2, steps=50, seed=rng.randrange(2**32)),
        "decode": al.workloads.traffic("qwen3.5-122b", tp=2, steps=50, mode="decode", seed=rng.randrange(2**32)),
        "fill and elementwise": [each for each in presets if isinstance(each, al.Fill | al.Elementwise)],
    }.items():
        once_ms(problems[0])
        times[name] = list(map(once_ms, problems))
        row(name, len(problems), statistics.median(times[name]), max(times[name]))
    layers = times["conv3d presets"] + times["drawn layers"]
    median, peer = (
        statistics.median(layers),
        peers.accelforge and 1000 * peer_figure(peers.accelforge, "accelforge_peer.py"),
    )
    measured = f"median {median:.0f} ms, worst {max(layers):.0f} ms" + (f"; AccelForge {peer:,.0f} ms" if peer else "")
    yield Score("`tune`, a conv3d layer", "a twentieth of AccelForge", measured, peer and 20 * median <= peer)
    worst = max(times["prefill"] + times["decode"])
    yield Score("`tune`, a causal batch", "50 ms", f"worst {worst:.0f} ms", worst <= 50)


def analyze(rng, _):
    problems = [*map(get, al.workloads.names()), *(drawn_layer(rng) for _ in range(20)), ragged(rng)]
    times = [median_ms(partial(al.analyze, problem, CHIP), 9, 0) for problem in problems]
    yield Score(f"`analyze`, {len(problems)} problems", "3 ms", f"{span(times)} ms", max(times) <= 3)


def simulated(problem, cores=None):
    trace = al.simulate(problem, CHIP, cores=cores)
    return len(trace.events), trace.summary


def simulate(rng, _):
    table("`simulate`", "instructions", "ms", "thousand a second")
    rates = []
    for name, problem, cores in (
        *((f"`{name}`", get(name), None) for name in ("chat_4k_a", "mtp1_128", "wan21_dec_mid", "add_8192x8192")),
        ("`cogvideox_dec_full_res`, a core", get("cogvideox_dec_full_res"), [0]),
        ("drawn layer", al.Conv3d((1, rng.randint(100, 300), 5, 60, rng.randint(60, 120)), 192, 3), None),
        ("fill of 2³⁰ elements", al.Fill(2**30), None),
    ):
        count, ms = simulated(problem, cores)[0], median_ms(partial(simulated, problem, cores), 3, 0)
        rates.append(count / ms)
        row(name, f"{count:,}", ms, round(rates[-1]))
    yield Score(
        "`simulate`, checks on", "100,000 instructions a second", f"{span(rates, 0)} thousand", min(rates) >= 100
    )


def growth(rng, _):
    def run(tokens):
        return partial(al.run, problem := al.CausalConv1d([tokens], 4096), CHIP, inputs=al.example_inputs(problem))

    table("At ten times the size", "time, ×", "peak memory, ×")
    factors = []
    for name, (size, make) in {
        "tokens in `run`": (8192, run),
        "sequences in `analyze`": (256, lambda count: partial(al.analyze, ragged(rng, count), CHIP)),
        "points in `sweep`": (
            2,
            lambda count: partial(al.sweep, get("wan21_dec_mid"), CHIP, m_dim=range(1, count + 1), **TILES, **FLAGS),
        ),
        "instructions in `simulate`": (4096, lambda rows: partial(simulated, al.Elementwise("add", (rows, 8192)))),
        "problems in `compare`": (50, lambda count: partial(al.compare, [ragged(rng, 8) for _ in range(count)], CHIP)),
    }.items():
        small, large = make(size), make(10 * size)
        factors.append((median_ms(large, 3, 0) / median_ms(small, 5), peak_bytes(large) / peak_bytes(small)))
        row(name, *factors[-1])
    slower, larger = map(max, zip(*factors, strict=True))
    measured = f"time {slower:.1f}×, memory {larger:.1f}× at worst"
    yield Score("Ten times the input, five jobs", "about 10×", measured, max(slower, larger) <= 12)
