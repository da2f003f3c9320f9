"""Prints how many mappings of one conv3d layer ZigZag scores in a second. Run by speed.py, in ZigZag's environment."""

import logging
import tempfile
import time
from pathlib import Path

import zigzag
from zigzag.api import get_hardware_performance_zigzag
from zigzag.stages.evaluation.cost_model_evaluation import CostModelStage

SECONDS = 8
# Its registers hold only 8-bit operands.
LAYER = """
- id: 0
  operator_type: Conv
  equation: O[b][k][oz][oy][ox]+=W[k][c][fz][fy][fx]*I[b][c][iz][iy][ix]
  dimension_relations: [ix=1*ox+1*fx, iy=1*oy+1*fy, iz=1*oz+1*fz]
  loop_dims: [B, K, C, OZ, OY, OX, FZ, FY, FX]
  loop_sizes: [1, 192, 192, 4, 60, 104, 3, 3, 3]
  operand_precision: {W: 8, I: 8, O: 16, O_final: 8}
  operand_source: {W: 0, I: 0}
"""
scored_at, score = [], CostModelStage.run


def counting(stage):
    scored_at.append(time.perf_counter())
    if scored_at[-1] - scored_at[0] > SECONDS:
        raise SystemExit(print((len(scored_at) - 1) / (scored_at[-1] - scored_at[0])))
    return score(stage)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    CostModelStage.run, inputs = counting, Path(zigzag.__path__[0], "inputs")
    with tempfile.TemporaryDirectory() as folder:
        (layer := Path(folder, "layer.yaml")).write_text(LAYER)
        hardware, mapping = (str(inputs / kind / "ascend_like.yaml") for kind in ("hardware", "mapping"))
        get_hardware_performance_zigzag(str(layer), hardware, mapping, dump_folder=folder, loma_show_progress_bar=False)
