"""The integer and floating-point helpers, against Python's and NumPy's own arithmetic."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ascend_lab._util.integers import floor_sum
from ascend_lab.kernels.tensors.floats import FORMATS
from ascend_lab.kernels.tensors.spec import TensorSpec


@settings(derandomize=True, database=None)
@given(st.integers(0, 200), st.integers(0, 10**6), st.integers(0, 10**4), st.integers(1, 10**3))
def test_floor_sum_is_the_sum_of_floors(count, first, step, divisor):
    assert floor_sum(count, first, step, divisor) == sum((first + i * step) // divisor for i in range(count))


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_conversions_equal_numpys_at_and_around_every_value_and_tie(name):
    _, widen, narrow = FORMATS[name]
    dtype, patterns = TensorSpec((), name, ()).numpy_dtype, np.arange(2**16, dtype=np.uint16)
    with np.errstate(all="ignore"):
        exact = patterns.view(dtype).astype(np.float32)
        np.testing.assert_array_equal(numba.vectorize(lambda bits: widen(bits))(patterns), exact)
        ties = ((exact[:-1].astype(float) + exact[1:]) / 2).astype(np.float32)
        values = np.concatenate([exact, ties, np.float32([65519.99, 65520, 1e30, 3.4e38])])
        values = np.concatenate([values, np.nextafter(values, np.float32(0)), np.nextafter(values, 2 * values)])
        narrowed = numba.vectorize(lambda value: narrow(value))(values).view(dtype)
        np.testing.assert_array_equal(narrowed.astype(np.float32), values.astype(dtype).astype(np.float32))


def test_the_conversions_also_hold_on_a_processor_without_the_instructions():
    test = f"{__file__}::{test_conversions_equal_numpys_at_and_around_every_value_and_tie.__name__}[float16]"
    done = subprocess.run([sys.executable, "-m", "pytest", "-n0", test], env=os.environ | {"NUMBA_CPU_NAME": "generic"})
    assert done.returncode == 0
