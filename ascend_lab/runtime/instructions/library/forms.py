"""Makes a row into a function, for the library calls that work element by element."""

from collections.abc import Callable

from ascend_lab.runtime.instructions.library.routine import Routine
from ascend_lab.runtime.instructions.library.working_space import SHARED_BUFFER, buffer_first
from ascend_lab.runtime.instructions.vector.lane_wise import Formula, LaneWise
from ascend_lab.runtime.instructions.vector.signatures import named
from ascend_lab.runtime.tensor import Tensor

# What the docstrings say. `is_reuse_source` is that of the calls which take the flag and do nothing with it.
ARGUMENTS = {
    "shared_tmp_buffer": f"{SHARED_BUFFER} Leave it out, and the later arguments move up.",
    "count": "How many elements to work on. By default, all of the source.",
    "is_reuse_source": "AscendC keeps this for later use. It changes nothing.",
}
_REUSE = "Whether a float32 source serves as working space, and is left as garbage."


def without_buffer(key: str, formula: Formula, in_place: Formula | None = None, name: str = "") -> Callable[..., None]:
    """For a routine that needs no working space. `in_place` is as in `Routine.run_on_lanes`."""
    routine, lane_wise = Routine(key), LaneWise(key)

    def instruction(dst: Tensor, src: Tensor, count: int | None = None, *, is_reuse_source: bool = False) -> None:
        if count is not None and abs(dst.address - src.address) >= count * dst.itemsize:
            lane_wise.run(formula, dst, (src,), count)  # the quicker way, when there is no overlap to judge
        else:
            routine.run_on_lanes(formula, dst, (src,), count, in_place=in_place)

    return named(key, instruction, name, **ARGUMENTS)


def of_one_source(key: str, formula: Formula, name: str = "", can_reuse: bool = False) -> Callable[..., None]:
    run = Routine(key).run_on_lanes

    def instruction(
        dst: Tensor,
        src: Tensor,
        shared_tmp_buffer: Tensor | int | None = None,
        count: int | None = None,
        *,
        is_reuse_source: bool = False,
    ) -> None:
        shared, count = buffer_first(dst.core, key, shared_tmp_buffer, count)
        run(formula, dst, (src,), count, shared, reuses_source=can_reuse and is_reuse_source and src.itemsize == 4)

    return named(key, instruction, name, **ARGUMENTS | ({"is_reuse_source": _REUSE} if can_reuse else {}))


def of_two_sources(key: str, formula: Formula, name: str = "") -> Callable[..., None]:
    run = Routine(key).run_on_lanes

    def instruction(
        dst: Tensor,
        src0: Tensor,
        src1: Tensor,
        shared_tmp_buffer: Tensor | int | None = None,
        count: int | None = None,
        *,
        is_reuse_source: bool = False,
    ) -> None:
        shared, count = buffer_first(dst.core, key, shared_tmp_buffer, count)
        run(formula, dst, (src0, src1), count, shared)

    return named(key, instruction, name, **ARGUMENTS)
