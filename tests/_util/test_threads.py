import multiprocessing
import os
import threading

import pytest

from ascend_lab._util.threads import in_parallel


def test_each_item_is_taken_once_even_when_calls_nest():
    taken = []
    in_parallel(lambda outer: in_parallel(lambda inner: taken.append((outer, inner)), range(20)), range(20))
    assert sorted(taken) == [(outer, inner) for outer in range(20) for inner in range(20)]


def test_an_error_reaches_the_caller_and_ends_the_work():
    def work(item):
        taken.append(item)
        return 1 / item, threading.Event().wait(0.001)

    taken = []
    with pytest.raises(ZeroDivisionError):
        in_parallel(work, range(5000))
    assert len(taken) < 5000


def total_of(count):
    taken = []
    in_parallel(taken.append, range(count))
    return sum(taken)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="There is no fork here.")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_can_work():
    total_of(10)
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(total_of(10)))
    child.start()
    child.join(30)
    assert child.exitcode == 45
