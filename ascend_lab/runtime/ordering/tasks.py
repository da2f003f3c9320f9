"""A task is one block's work on one core. A block of a mixed kernel has several, and any other block has one."""

from typing import NamedTuple

TASK_RATIOS = (1, 2)


class Tasks(NamedTuple):
    """The tasks of a launch. Those of a mixed block are numbered in a row, with the cube's first.

    Task t runs on core `t % cores`, so the cores of a mixed kernel are numbered likewise.
    """

    kind: str  # "vector", "cube" or "mix"
    blocks: int
    cores: int
    ratio: int = 2  # vector cores for each cube core, if the kind is "mix"

    @property
    def per_block(self) -> int:
        return 1 + self.ratio if self.kind == "mix" else 1

    @property
    def total(self) -> int:
        return self.blocks * self.per_block

    def kind_of(self, task: int) -> str:
        return self.kind if self.kind != "mix" else "vector" if task % self.per_block else "cube"

    def task_ratio(self, task: int) -> int:
        """How many cores of this task's kind a block has."""
        return self.ratio if task % self.per_block else 1

    def sub_block_idx(self, task: int) -> int:
        return max(task % self.per_block - 1, 0)

    def block_idx(self, task: int) -> int:
        """As `GetBlockIdx`, which counts each kind of core apart."""
        return task // self.per_block * self.task_ratio(task) + self.sub_block_idx(task)

    def name(self, task: int) -> str:
        return f"{self.kind_of(task)} block {self.block_idx(task)}" if self.kind == "mix" else f"block {task}"

    def of_kind(self, kind: str) -> tuple[int, ...]:
        return tuple(task for task in range(self.total) if self.kind_of(task) == kind)

    def block_of(self, task: int) -> range:
        """All tasks of its block. For a core, that gives the cores that work together with it."""
        first = task - task % self.per_block
        return range(first, first + self.per_block)

    def core_name(self, core: int) -> str:
        """Each kind of core is counted apart, as in a profile."""
        return f"{self.kind_of(core)} core {self.block_idx(core)}"

    def in_block_of(self, task: int, kind: str) -> tuple[int, ...]:
        return tuple(each for each in self.block_of(task) if self.kind_of(each) == kind)
