"""A function that only compiled code calls gets no machine code of its own, and works as before."""

import numba
import pytest
from numba.core import event

from ascend_lab._util.jit import jitable, outlined


@pytest.mark.parametrize("mark", [jitable, outlined])
def test_a_callee_runs_and_raises_with_no_code_of_its_own(mark):
    @mark
    def halved(number):
        if number % 2:
            raise ValueError("odd", number)
        return number // 2

    caller = numba.njit(lambda number: halved(number) + 1)
    with event.install_recorder("numba:compile") as compilations:
        assert caller(8) == 5
    with pytest.raises(ValueError, match="'odd', 7"):
        caller(7)
    dispatchers = {each.data["dispatcher"] for _, each in compilations.buffer}
    (callee,) = (result for each in dispatchers if each.py_func is halved for result in each.overloads.values())
    assert callee.library.get_pointer_to_function(callee.fndesc.mangled_name) == 0
