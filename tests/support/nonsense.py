"""Values that no argument wants, and the settings under which they are thrown."""

import math

import numpy as np
from hypothesis import HealthCheck, settings

QUICK = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
NONSENSE = [
    *(0, -1, 2**31, 2**63, -(2**63), 10**30, 1.5, math.nan, math.inf, None, True, "", "x", b"\0", 1j, object(), len),
    *([], [0], [-1, 5], [2**62] * 3, [1.5], [None], [[1, 2], [3]], ["x"], {}, {"x": 1}, {1}),
    *(np.zeros((2, 2)), np.array([])),
]
