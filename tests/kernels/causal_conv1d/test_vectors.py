"""The causal conv against runs of the vendor's own tiler and kernel."""

import hashlib

import numpy as np
import pytest
import vectors

import ascend_lab as al

TILINGS = vectors.rows("causal_conv1d_tiling.csv")
RUNS = vectors.kernel_runs()
COUNTS = {
    "gm_read_bytes": "gm_read_bytes",
    "gm_write_bytes": "gm_write_bytes",
    "vector_instrs": "vector_calls",
    "vector_elems": "vector_elems",
    "v_barriers": "vector_barriers",
    "mte2_copies": "mte2_copies",
    "mte3_copies": "mte3_copies",
    "flag_pairs": "flag_pairs",
    "scalar_reads": "scalar_reads",
    "sync_all": "sync_all_calls",
}
BREAKDOWNS = {
    "read_bytes_by_tensor": "gm_read_{}_bytes",
    "write_bytes_by_tensor": "gm_write_{}_bytes",
    "vector_instrs_by_op": "vector_{}_calls",
}


def record_of(row):
    def tensor(name):
        text = row[f"{name}_shape"]
        if not text:
            return None
        return vectors.shaped(() if text == "scalar" else tuple(map(int, text.split("x"))), row[f"{name}_dtype"])

    problem = al.CausalConv1d.from_tensors(
        *map(tensor, ("x", "weight", "bias", "state", "qsl", "cache", "init", "accepted")),
        activation_mode=int(row["activation_mode"]),
        pad_slot_id=int(row["pad_slot_id"]),
        run_mode=int(row["run_mode"]),
    )
    chip = vectors.vector_chip(row["core_num"], row["ub_size"])
    return problem, chip, al.to_record(problem, chip)


@pytest.mark.parametrize("row", [row for row in TILINGS if row["status"] == "ok"], ids=lambda row: row["case"])
def test_the_record_is_the_vendors(row):
    problem, chip, record = record_of(row)
    assert record == {name: int(row[name]) for name in vectors.columns(row, "dim", "scheduleMode")}
    assert al.from_record(problem, row) == al.vendor_tiling(problem, chip)


@pytest.mark.parametrize("row", [row for row in TILINGS if row["status"] != "ok"], ids=lambda row: row["case"])
def test_the_refusal_is_the_vendors(row):
    with pytest.raises(al.ProblemError) as refusal:
        record_of(row)
    assert refusal.value.code == row["status"]


def launch_of(case, make=lambda shape, salt, dtype: vectors.shaped(shape, dtype)):
    given = case["problem"]
    dim = given["x_shape"][-1]
    shapes = {
        "x": given["x_shape"],
        "weight": (given["width"], dim),
        "bias": (dim,) if given["has_bias"] else None,
        "state": (given["num_cache_lines"], given["state_len"], dim),
    }
    inputs = {name: shape and make(shape, salt, given["dtype"]) for salt, (name, shape) in enumerate(shapes.items())}
    indices = [
        given[name] and np.array(given[name], given[f"{name}_dtype"]) for name in ("qsl", "cache", "init", "accepted")
    ]
    attributes = {name: given[name] for name in ("activation_mode", "pad_slot_id", "run_mode")}
    problem = al.CausalConv1d.from_tensors(*inputs.values(), *indices, **attributes)
    return problem, vectors.vector_chip(given["core_num"], given["ub_size"]), inputs


@pytest.mark.parametrize("case", RUNS, ids=lambda case: case["case"])
def test_each_block_counts_what_the_vendors_kernel_did(case):
    problem, chip, _ = launch_of(case)
    result, blocks = al.analyze(problem, chip), case["blocks"]
    assert al.to_record(problem, chip).items() >= case["tiling"].items()
    assert result.memory_used_bytes.sel(memory="UB") == case["ub_bytes"]
    expected = {ours: blocks[theirs] for theirs, ours in COUNTS.items()}
    for group, pattern in BREAKDOWNS.items():
        expected |= {pattern.format(name.lower()): counts for name, counts in blocks[group].items()}
    idle = [0] * (chip.vector_cores - case["tiling"]["blockDim"])
    assert {name: result[name].values.tolist() for name in expected} == {name: v + idle for name, v in expected.items()}


@pytest.mark.parametrize("case", RUNS, ids=lambda case: case["case"])
def test_the_values_are_the_vendors(case):
    problem, chip, inputs = launch_of(case, vectors.hashed)
    expected = case["result"]

    linear = al.run(problem.replace(activation=None), chip, inputs=inputs, strict=False)
    written = ~np.isnan(linear.y.values)
    assert written.sum() == expected["y_elems_written"]
    assert hashlib.sha256(vectors.as_stored(linear.y).view("<u2") * written).hexdigest() == expected["y_linear_sha256"]
    assert hashlib.sha256(vectors.as_stored(linear.state).view("<u2")).hexdigest() == expected["state_sha256"]

    y = vectors.as_stored(al.run(problem, chip, inputs=inputs, strict=False).y).ravel()
    indices, values = zip(*expected["y_samples"], strict=True)
    ulps = y[list(indices)].view(np.int16).astype(int) - np.array(values, y.dtype).view(np.int16)
    assert np.abs(ulps).max() <= (1 if problem.activation else 0)
