"""What each kernel's times say about themselves: the contents of accuracy.toml."""

from typing import Any

import numpy as np
import pandas as pd

from ascend_lab.analysis.accuracy import LEAST_FOR_PERCENTILE, format_band
from tools.fit import checks


def stated_matmuls(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[(rows["kernel"] == "matmul") & rows["tiling"].str.contains('"base_m"')]


def _band(rows: pd.DataFrame) -> float:
    return round(float(rows["error"].quantile(0.9 if len(rows) >= LEAST_FOR_PERCENTILE else 1)), 3)


def direct(checked: pd.DataFrame) -> list[dict[str, Any]]:
    """From cross-validated rows: each kernel's band on each family, and the traits that its rows cover."""
    own = pd.concat([checked[checked["stage"] == "vector"], stated_matmuls(checked)])
    found = []
    for (kernel, arch), group in own.groupby(["timed_as", "arch"]):
        traits = pd.DataFrame(
            {name: np.ravel(value)[0] for name, value in trial.kernel.counts.traits(trial.tiling.as_array()).items()}
            for trial in group["trial"]
        ).dropna(axis=1, how="all")
        sizes, kinds = traits.select_dtypes("number"), traits.select_dtypes(exclude="number")
        found.append(
            {
                "kernel": kernel,
                "arch": int(str(arch)),
                "timings": len(group),
                "band": _band(group),
                "ranges": {name: [int(values.min()), int(values.max())] for name, values in sizes.items()},
                "seen": {name: sorted(set(map(str, values))) for name, values in kinds.items()},
            }
        )
    return found


def indirect(checked: pd.DataFrame, fitted: checks.Fitted) -> list[dict[str, Any]]:
    """For conv3d, of which no layer has a timing of its own."""
    matmuls, totals = stated_matmuls(checked[checked["arch"] == 2201]), list(checks.network_totals(fitted))
    worst = max(abs(total.predicted / total.measured - 1) for total in totals)
    words = (
        f"checked on {len(matmuls)} matmuls ({format_band(_band(matmuls))}) and {len(totals)} network totals "
        f"({format_band(worst)}), not on single layers"
    )
    return [{"kernel": "conv3d", "arch": 2201, "words": words}]
