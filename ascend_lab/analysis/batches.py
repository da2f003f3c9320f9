"""Running one function over many items: here or on an executor, with a progress bar, and open to an interrupt."""

import warnings
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import BrokenExecutor, Executor, Future, as_completed
from pickle import PicklingError
from typing import TypeVar

from ascend_lab._util.arguments import a_type
from ascend_lab._util.progress import with_progress
from ascend_lab.errors import ArgumentError

Task = TypeVar("Task", bound=Hashable)
Outcome = TypeVar("Outcome")


def finished_results(
    work: Callable[[Task], Outcome], items: Iterable[Task], executor: Executor | None, what: str
) -> dict[Task, Outcome]:
    """The result of each distinct item. After an interrupt it warns, and has only those that had finished."""
    if executor is not None and not isinstance(executor, Executor):
        raise ArgumentError(
            f"executor must be a concurrent.futures.Executor, not {a_type(executor)}. "
            "A dask Client gives one with client.get_executor()."
        )
    distinct, results = list(dict.fromkeys(items)), {}
    futures: dict[Future[Outcome], Task] = {}
    try:
        if executor is None:
            for item in with_progress(distinct, len(distinct), what):
                results[item] = work(item)
        else:
            try:
                futures.update((executor.submit(work, item), item) for item in distinct)
            except RuntimeError as error:
                raise ArgumentError(f"The executor takes no work: {error}.") from error
            for future in with_progress(as_completed(futures), len(futures), what):
                results[futures[future]] = future.result()
    except KeyboardInterrupt:
        done = (future for future in futures if future.done() and not future.cancelled() and not future.exception())
        results.update((futures[future], future.result()) for future in done)
        warnings.warn(
            f"Interrupted: the result has the {len(results)} of {len(distinct)} that had finished.", stacklevel=3
        )
    except (PicklingError, AttributeError, BrokenExecutor) as error:  # pickle raises the second for a local function
        if executor is None:
            raise
        raise ArgumentError(f"The executor failed: {error}. Processes need a def at a module's top level.") from error
    finally:
        for future in futures:
            future.cancel()
    return results
