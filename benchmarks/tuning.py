"""Prints the tables of docs/tuning.md. With --write, it also puts them in that page.

python benchmarks/tuning.py [--write] [gains] [planner] [confirmation] [random]
"""

import argparse
from pathlib import Path

import confirmation
import numpy as np
from pages import table, write

import ascend_lab as al
from ascend_lab._util.integers import divisors
from ascend_lab.analysis.tilings import kernel_for
from ascend_lab.kernels.base.scores import score_type
from ascend_lab.kernels.conv3d.model.layer import chunk_sizes, layer_of

CHIP = al.Chip.load("910B2")
PRESETS = {name: al.workloads.get(name) for name in al.workloads.names()}
LAYERS = {name: problem for name, problem in PRESETS.items() if isinstance(problem, al.Conv3d)}
RANDOM_TILINGS = 100_000
PAGE = Path(__file__).parents[1] / "docs/tuning.md"


def gain_row(name, problem):
    best = al.tune(problem, CHIP)
    old, new = (al.analyze(problem, CHIP, tiling) for tiling in (None, best.tiling))
    work, calls = ("mmad_fractals", "mmad_calls") if name in LAYERS else ("vector_elems", "vector_calls")
    ratios = [old[count].max().item() / new[count].max().item() for count in (work, calls, "gm_traffic_bytes")]
    row = [f"`{name}`", f"{best.baseline_time_us:,.1f}", f"{best.time_us:,.1f}", f"**{best.speedup:.2f}**"]
    row += [f"{ratio:.2f}" for ratio in ratios] + [f"{old.active_cores.item()} → {new.active_cores.item()}"]
    if name not in LAYERS:
        return row
    by_analyze = old.time_us.item() / new.time_us.item()
    return [*row, f"{by_analyze:.2f}", f"{100 * (1 - best.lower_bound_us / best.time_us):.1f} %"]


def gains():
    header = "Preset|Vendor's, µs|Tuned, µs|Predicted speed-up|Work|Calls|Traffic|Busy cores"
    yield table(f"{header}|By `analyze`|Gap to the bound", (gain_row(*preset) for preset in LAYERS.items()))
    yield table(header, (gain_row(name, each) for name, each in PRESETS.items() if isinstance(each, al.CausalConv1d)))
    results = {name: al.compare(al.workloads.network(name), CHIP) for name in al.workloads.networks().index}
    rows = [
        (f"`{name}`", len(each), each["calls"].sum(), f"{each.attrs['speedup']:.2f}", each.attrs["failures"])
        for name, each in results.items()
    ]
    yield table("Network|Distinct layers|Calls|Predicted speed-up|Layers without both times", rows)


def planner():
    def row(model, mode):
        steps = [step for tp in (1, 2, 4, 8) for step in al.workloads.traffic(model, tp, steps=500, mode=mode)]
        rule, tuner = al.compare(steps, CHIP, al.even_tiling), al.compare(steps, CHIP)
        speedups = (f"{each.attrs['speedup']:.4f}" for each in (tuner, rule))
        share = rule["saved_us"].sum() / tuner["saved_us"].sum()
        return f"`{model}`", mode, *speedups, f"{100 * share:.1f} %", f"{100 / rule['speedup'].min() - 100:+.1f} %"

    models = ("qwen3.5-27b", "qwen3.5-122b", "qwen3.5-35b")
    rows = (row(model, mode) for model in models for mode in ("prefill", "decode", "mixed"))
    yield table("Model|Steps|Tuner's speed-up|Rule's|Rule's share of the gain|Rule's worst step", rows)


def confirmed():
    yield table(confirmation.HEADER, confirmation.figures())


def drawn_fields(problem, rng, count):
    """Fields of a legal form, spread over their ranges; many such tilings do not fit."""

    def spread(low, high):
        return np.exp(rng.uniform(np.log(low), np.log(np.maximum(high, low) + 1), count)).astype(int)

    if isinstance(problem, al.CausalConv1d):
        fields = {"base_dim": 16 * rng.integers(8, 257, count), "row_capacity": 4096, "snapshot": 1}
        least = -(-problem.num_tokens // (CHIP.vector_cores // -(-problem.dim // fields["base_dim"])))
        return fields | (
            {"token_block_size": spread(least, 3 * least)} if problem.prefill else {"block_dim": spread(1, 96)}
        )
    if not isinstance(problem, al.Conv3d):
        return {"block_dim": spread(1, 48), "tile_length": 16 * spread(1, 6000), "buffers": spread(1, 8)}
    layer = layer_of(problem, CHIP)
    fields = {name: spread(1, min(extent, 24)) for name, extent in (("batch_dim", layer.batch), ("do_dim", layer.do))}
    fields |= {
        "n_dim": rng.choice(divisors(-(-layer.cout_opt // 16)), count),
        "m_dim": spread(1, min(layer.pixels, 24)),
    }
    fields |= {"group_dim": rng.choice(divisors(layer.group_opt), count), "bl1_bypass": rng.random(count) < 0.3}
    for tile, block, extent in (
        ("m_l0", "m_al1", layer.pixels / fields["m_dim"]),
        ("n_l0", "n_bl1", layer.cout_opt / fields["n_dim"]),
    ):
        fields[tile] = 16 * spread(1, np.minimum(np.ceil(extent / 16), 128))
        fields[block] = fields[tile] * spread(1, np.minimum(np.ceil(extent / fields[tile]), 8))
    fields |= {name: rng.choice(chunk_sizes(layer), count) for name in ("k_al1", "k_bl1")}
    fields |= {name: fields[name] * ~fields["bl1_bypass"] for name in ("k_bl1", "n_bl1")}
    common = np.gcd(fields["k_al1"], fields["k_bl1"]) // layer.k_unit
    fields["k_l0"] = layer.k_unit * np.gcd(common, spread(1, 64))
    flags = ("iterate_mn_order", "bias_full_load", *(f"double_{each}" for each in ("l0a", "l0b", "l0c", "al1", "bl1")))
    return fields | {name: rng.random(count) < 0.6 for name in flags}


def random_rivals():
    closest = {}
    for name, problem in PRESETS.items():
        if isinstance(problem, al.Matmul):  # its search is a heuristic, and its bound is far below
            continue
        kernel, rng, times = kernel_for(problem, CHIP), np.random.default_rng(0), []
        while sum(map(len, times)) < RANDOM_TILINGS:
            tilings = np.zeros(RANDOM_TILINGS, kernel.tiling_type.record_type())
            for field, values in drawn_fields(problem, rng, RANDOM_TILINGS).items():
                tilings[field] = values
            kernel.counts.score(tilings, scores := np.empty(RANDOM_TILINGS, score_type(len(kernel.memories))))
            times.append(scores["time_us"][scores["reason"] == 0])
        closest[name] = np.concatenate(times).min() / al.tune(problem, CHIP).lower_bound_us
    name = min(closest, key=closest.get)
    yield f"Best of {RANDOM_TILINGS:,} random legal tilings over the bound: {closest[name]:.4f} at least ({name}).\n"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--write", action="store_true")
    given = parser.parse_args()
    parts = {"gains": gains, "planner": planner, "confirmation": confirmed, "random": random_rivals}
    for part in given.parts or parts:
        for text in parts[part]():
            print(text, flush=True)
            if given.write and text.startswith("|"):
                write(PAGE, text)
