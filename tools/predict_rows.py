"""Prints the predicted time of each row of a file of timings: `python tools/predict_rows.py ROWS.csv`.

The file has the columns of those in data/measurements. Its times are not read. A row that is not modelled gets none.
"""

import argparse
import csv
import math
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from ascend_lab.errors import AscendLabError
from tools.fit.published import predicted_us, read_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path)
    rows = read_table(parser.parse_args().rows).drop(columns="time_us", errors="ignore")
    output = csv.writer(sys.stdout, lineterminator="\n")
    output.writerow(("row_id", "predicted_us"))
    for row in rows.itertuples():
        try:
            time_us = predicted_us(row)
        except (AscendLabError, KeyError, TypeError, ValueError) as refusal:
            cause = f"It does not give {refusal}." if isinstance(refusal, KeyError) else refusal
            print(f"{row.Index}: {cause}", file=sys.stderr)
            time_us = math.nan
        output.writerow((row.Index, "" if math.isnan(time_us) else f"{time_us:.6g}"))


if __name__ == "__main__":
    main()
