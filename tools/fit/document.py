"""The tables and the plot of docs/accuracy.md."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ascend_lab._util.units import format_time
from ascend_lab.hardware.flat_names import MEANINGS
from ascend_lab.plots.drawing import style, text
from tools.fit import checks, validation
from tools.fit.evidence import stated_matmuls

_FAMILIES = {2201: "910B", 3510: "950"}


def _markdown(header: str, rows: Iterable[Sequence[object]]) -> str:
    cells = [header.split("|"), ["---"] * (header.count("|") + 1), *rows]
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in cells)


def _percent(share: float) -> str:
    return f"{100 * share:.1f} %"


def _in_a_model(rows: pd.DataFrame) -> "pd.Series[bool]":
    return rows["l2_state"].str.contains("inside a model run")


def tables(rows: pd.DataFrame, checked: pd.DataFrame, fitted: checks.Fitted) -> dict[str, str]:
    """By the name of their place on the page."""
    order, fitting = [], checked[checked["stage"] != ""]
    for name, group in (("elementwise", checked[checked["stage"] == "vector"]), ("matmul", stated_matmuls(checked))):
        for arch, family in group.groupby("arch"):
            pairs = [pair.predicted > 1 for pair in checks.tiling_pairs(family)]
            order.append((f"{name}, {_FAMILIES[int(str(arch))]}", len(pairs), sum(pairs)))
    totals = [
        (what, f"{measured:.3f} s", f"{predicted:.3f} s", f"{100 * (predicted / measured - 1):+.0f} %")
        for what, measured, predicted in checks.network_totals(fitted)
    ]
    gains = [
        (gain.what, f"{gain.measured:.3f}", f"{gain.predicted:.3f}") for gain in checks.even_split_gains(rows, fitted)
    ]
    bank = [
        (problem, chip, format_time(rules_us), format_time(bank_us), f"{rules_us / bank_us:.2f}", f"{work:.2f}")
        for problem, chip, rules_us, bank_us, work in checks.bank_ratings(fitted)
    ]
    left_out = [
        (reason, len(group), " ".join(group.index))
        for reason, group in rows[rows["left_out"] != ""].groupby("left_out")
    ]
    return {
        "errors": _errors(fitting, validation.cross_validated(fitting, fitted, validation.by_source)),
        "unfitted": _unfitted(checked),
        "totals": _markdown("Input|Measured|Predicted|Error", totals),
        "order": _markdown("Rows|Pairs|Ordered as on the device", order),
        "gains": _markdown("Problem|Measured gain|Predicted gain", gains),
        "bank": _markdown(
            "Problem|Chip|Rules, predicted|Bank, predicted|Predicted gain|Busiest core's work, rules over bank", bank
        ),
        "figures": _figures(fitted),
        "left out": _markdown("Reason|Rows|`row_id`", left_out),
    }


def _errors(checked: pd.DataFrame, by_source: pd.DataFrame) -> str:
    streams = checked["kernel"].isin(["elementwise", "fill"])
    groups = {
        f"{kernel or 'stock TransData'}, {_FAMILIES[int(str(arch))]}": group.index
        for (kernel, arch), group in checked.groupby(["timed_as", "arch"])
    } | {
        "**elementwise and fill, all**": checked.index[streams],
        "of those, timed in a benchmark": checked.index[streams & ~_in_a_model(checked)],
        "of those, timed inside a model run": checked.index[streams & _in_a_model(checked)],
    }
    rows = [
        (
            name,
            len(index),
            *map(_percent, checked.loc[index, "error"].quantile([0.5, 0.9, 1])),
            ", ".join(map(_percent, by_source.loc[index, "error"].quantile([0.5, 0.9]).dropna())) or "one source",
        )
        for name, index in groups.items()
    ]
    return _markdown("Rows|Count|Median error|90th percentile|Worst|Whole source held out: median, 90th", rows)


def _unfitted(checked: pd.DataFrame) -> str:
    rows = checked[checked["stage"] == ""]
    names: pd.Series[str] = rows["kernel"].str.replace("_", " ") + np.where(rows["match"] == "builtin", ", stock", "")
    groups = (rows["predicted_us"] / rows["time_us"] - 1).groupby(names + ", " + rows["arch"].map(_FAMILIES))
    cells = [
        (name, len(errors), *(f"{100 * error:+.0f} %" for error in errors.quantile([0, 0.5, 1])))
        for name, errors in groups
    ]
    return _markdown("Rows|Count|Least error|Median|Most", cells)


def _figures(fitted: checks.Fitted) -> str:
    starts = {arch: validation.starting_values(int(arch)) for arch in fitted}
    rows = [
        (
            f"`{name}`",
            meaning,
            *(
                f"{start[name]:g} → **{fitted[arch][name]:g}**" if name in start else ""
                for arch, start in starts.items()
            ),
        )
        for name, meaning in MEANINGS.items()
        if any(name in start for start in starts.values())
    ]
    return _markdown("Figure|Meaning|910B: start → fitted|950", rows)


def scatter(checked: pd.DataFrame) -> Figure:
    figure = Figure((10, 4.9), 110, layout="constrained")
    left, right = (style.prepare(ax) for ax in figure.subplots(1, 2))
    matmuls, conversions = stated_matmuls(checked), checked[checked["stage"] == "conversion"]
    checked = checked[checked["stage"] == "vector"]
    causal = checked["kernel"].str.startswith("causal")
    in_model = _in_a_model(checked) & ~causal
    groups = {
        "elementwise and fill inside a model run, 910B": (checked[in_model], style.ORANGE, "x"),
        "the same in a benchmark, 910B": (checked[~causal & ~in_model & (checked["arch"] == 2201)], style.BLUE, "o"),
        "the same in a benchmark, 950": (checked[~causal & (checked["arch"] == 3510)], style.SKY, "s"),
        "causal conv, 910B": (checked[causal & (checked["arch"] == 2201)], style.GREEN, "D"),
        "causal conv prefill, 950DT": (checked[causal & (checked["arch"] == 3510)], style.PURPLE, "^"),
        "matmul with a stated tiling": (matmuls, "black", "+"),
        "stock TransData": (conversions, style.GREY, "v"),
    }
    for name, (rows, colour, marker) in groups.items():
        for ax, heights in ((left, rows["predicted_us"]), (right, rows["predicted_us"] / rows["time_us"])):
            ax.loglog(rows["time_us"], heights, marker, color=colour, markersize=4, alpha=0.8, label=name)
    left.axline((1, 1), (10, 10), color=style.GREY, linewidth=0.8, zorder=0)
    right.axhline(1, color=style.GREY, linewidth=0.8, zorder=0)
    right.axhspan(0.9, 1.1, color=style.PALE, zorder=-1, label="within 10 %")
    right.set_yticks([0.25, 0.5, 1, 2, 4], ["0.25", "0.5", "1", "2", "4"])
    right.minorticks_off()
    style.label(left, "Predicted against measured, cross-validated", "measured time [µs]", "predicted time [µs]")
    style.label(right, "Their ratio", "measured time [µs]", "predicted over measured")
    figure.legend(
        *right.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False, fontsize=text.NORMAL
    )
    return figure
