"""Reads the vendor vectors in data/vectors into problems, chips and expected values."""

import csv
import json
from pathlib import Path

import ml_dtypes
import numpy as np

import ascend_lab as al

FOLDER = Path(__file__).parents[2] / "data" / "vectors"
DTYPES = {"fp16": np.float16, "bf16": ml_dtypes.bfloat16, "fp32": np.float32}


def rows(name):
    with (FOLDER / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def kernel_runs():
    return [json.loads(line) for line in (FOLDER / "causal_conv1d_cores.jsonl").read_text("utf-8").splitlines()]


def columns(row, first, last):
    names = list(row)
    return names[names.index(first) : names.index(last) + 1]


def shaped(shape, dtype):
    """A tensor that takes no memory."""
    return np.broadcast_to(np.zeros((), DTYPES.get(dtype, dtype)), shape)


def as_stored(tensor):
    """A labelled tensor's values in the dtype that the chip holds."""
    return tensor.values.astype(tensor.device_dtype)


def vector_chip(cores, ub_bytes):
    return al.Chip.load("910B2").replace(vector_cores=int(cores), ub_bytes=int(ub_bytes))


def hashed(shape, salt, dtype):
    """The input data of the kernel runs."""
    h = (np.arange(np.prod(shape), dtype=np.uint32) + np.uint32(1 + (salt << 28))) * np.uint32(2654435761)
    h ^= h >> 15
    h *= np.uint32(2246822519)
    h ^= h >> 13
    return ((h >> 8).astype(np.float32) / 2**22 - 2).astype(DTYPES[dtype]).reshape(shape)


def conv3d_of(row):
    def numbers(*names):
        return tuple(int(row[name]) for name in names)

    problem = al.Conv3d(
        numbers("batch", "cin", "di", "hi", "wi"),
        int(row["cout"]),
        numbers("kd", "kh", "kw"),
        stride=numbers("strideD", "strideH", "strideW"),
        padding=[numbers("padHead", "padTail"), numbers("padUp", "padDown"), numbers("padLeft", "padRight")],
        dilation=numbers("dilationD", "dilationH", "dilationW"),
        groups=int(row["groups"]),
        bias=row["hasBias"] == "1",
        dtype=row["dtype"],
        hf32=row["hf32"] == "1",
        layout="NCDHW" if row["pointwise"] == "1" else "NDC1HWC0",
    )
    return problem, al.Chip.load({"24": "910B2", "20": "910B3"}[row["cores"]])
