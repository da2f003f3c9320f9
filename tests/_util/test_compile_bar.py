"""The bar that shows while Numba compiles."""

import io

import numba
from tqdm import tqdm

from ascend_lab._util.compiler import watch


def test_the_bar_is_full_when_it_closes_since_a_notebook_keeps_an_unfinished_one(monkeypatch):
    def new_bar(items, total, what, **look):
        bars.append(tqdm(items, what, total, file=io.StringIO(), disable=False, **look))
        return bars[-1]

    def triple(number):
        return 3 * number

    bars, triple.__module__ = [], "ascend_lab"
    monkeypatch.setattr(watch, "new_bar", new_bar)
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    assert numba.njit(triple)(14) == 42
    (bar,) = bars
    assert bar.n == bar.total > 0
