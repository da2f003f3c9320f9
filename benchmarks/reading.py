"""`read_profile` beside `pandas.read_csv`, which only splits the same file into columns."""

import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
from timing import Score, peak_bytes, row, side_by_side_ms, span, table

import ascend_lab as al

PIPES = {"aic": ("mac", "scalar", "mte1", "mte2", "fixpipe"), "aiv": ("vec", "scalar", "mte2", "mte3")}
OPERATORS = {"MatMulV2": "aic", "Conv3DV2": "aic", "Add": "aiv", "Mul": "aiv", "Cast": "aiv", "RmsNorm": "aiv"}
HEADER = (
    "Step Id,Model ID,Task ID,Stream ID,Name,Type,OP State,Accelerator Core,Start Time(us),Duration(us),Wait Time(us),"
    "Block Dim,Mix Block Dim,HF32 Eligible,Input Shapes,Input Data Types,Input Formats,Output Shapes,Output Data Types,"
    "Output Formats,Context ID,"
    + "".join(
        f"{core.replace('aic', 'aicore')}_time(us),{core}_total_cycles,"
        + "".join(f"{core}_{pipe}_time(us),{core}_{pipe}_ratio," for pipe in pipes)
        + f"{core}_icache_miss_rate,"
        for core, pipes in PIPES.items()
    )
    + "cube_utilization(%)"
)


def counters(rng, core, time_us, blocks):
    busy_us, ratios = time_us * rng.uniform(0.7, 0.99), [rng.random() for _ in PIPES[core]]
    pipes = [round(each, 3) for ratio in ratios for each in (busy_us * ratio, ratio)]
    return [round(busy_us, 3), round(busy_us * 1800 * blocks), *pipes, round(rng.random() / 10, 3)]


def profile_lines(rng, launches):
    """A kernel_details.csv in which kernels and shapes recur, but times and counters differ in every row."""
    kernels = [
        (rng.choice(list(OPERATORS)), rng.randint(1, 24), f"{rng.randint(1, 8192)},{128 * rng.randint(1, 64)}")
        for _ in range(500)
    ]
    start_ns = 1_700_000_000_000_000_000 + rng.randrange(10**15)
    yield HEADER
    for task in range(launches):
        (kind, blocks, shape), time_us, wait_us = rng.choice(kernels), rng.lognormvariate(4, 1.2), rng.expovariate(0.2)
        times = [f"{start_ns // 1000}.{start_ns % 1000:03}\t", round(time_us, 3), round(wait_us, 3)]
        start_ns += round(1000 * (time_us + wait_us))
        if rng.random() < 0.03:
            cells = [f"hcom_allReduce__{task}_0_1", "hcom_allReduce_", "N/A", "HCCL", *times, 0, *["N/A"] * 34]
        else:
            used = OPERATORS[kind]
            cells = [
                f"aclnn{kind}_{kind}AiCore_{kind}",
                kind,
                "dynamic",
                "AI_CORE" if used == "aic" else "AI_VECTOR_CORE",
            ]
            cells += [*times, blocks, 0, "NO", f'"""{shape};{shape}"""', "DT_BF16;DT_BF16", "FORMAT_ND;FORMAT_ND"]
            cells += [f'"""{shape}"""', "DT_BF16", "FORMAT_ND", "N/A"]
            for core, pipes in PIPES.items():
                cells += (
                    counters(rng, core, time_us, blocks) if core == used else [0.0, 0, *[0.0] * (2 * len(pipes) + 1)]
                )
            cells.append(round(rng.uniform(50, 100), 3) if used == "aic" else 0.0)
        yield ",".join(map(str, [task // 5000, 2**32 - 1, task % 2**16, 2, *cells]))


def profiles(rng, _):
    table("Profile", "ours, ms", "pandas, ms", "ours over pandas'", "ours, MiB", "pandas, MiB", "ours over pandas'")
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel_details.csv")
        for launches in (10_000, 100_000):
            path.write_text("\n".join([*profile_lines(rng, launches), ""]), "utf-8")
            ours, theirs = partial(al.read_profile, path), partial(pd.read_csv, path)
            pd.testing.assert_series_equal(ours()["time_us"], theirs()["Duration(us)"], check_names=False)
            ms, peer_ms = side_by_side_ms(ours, theirs, repeats=3)
            mib, peer_mib = peak_bytes(ours) / 2**20, peak_bytes(theirs) / 2**20
            name = f"{launches:,} launches, {path.stat().st_size / 2**20:.0f} MiB"
            rows.append((name, ms, peer_ms, ms / peer_ms, mib, peer_mib, mib / peer_mib))
            row(*rows[-1])
    times, memory, job = (
        [each[3] for each in rows],
        [each[6] for each in rows],
        "`read_profile`, over `pandas.read_csv`'s",
    )
    yield Score(f"{job} time", "within 3×", f"{span(times)}×", max(times) <= 3)
    yield Score(f"{job} peak memory", "", f"{span(memory)}×")
