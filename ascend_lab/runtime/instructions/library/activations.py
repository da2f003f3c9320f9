"""The activation functions."""

from typing import Any

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.runtime.instructions.vector.signatures import unary

# GELU's tanh form, written as a logistic function: (1 + tanh(u)) / 2 is 1 / (1 + exp(-2 * u)).
_GELU_SCALE = 1.5957691216  # 2 * sqrt(2 / pi)
_GELU_CUBIC = 0.044715


def _logistic(a: Array, numerator: Array | int) -> Any:
    return numerator / (1 + np.exp(-a))


tanh = unary("Tanh", np.tanh)
precise_tanh = unary("PreciseTanh", np.tanh)
mish = unary("Mish", lambda a: a * np.tanh(np.logaddexp(0, a)))
sigmoid = unary("Sigmoid", lambda a: _logistic(a, 1))
silu = unary("Silu", lambda a: _logistic(a, a))
gelu = unary("Gelu", lambda a: _logistic(_GELU_SCALE * (a + _GELU_CUBIC * a * a * a), a))
