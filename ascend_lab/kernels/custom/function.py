"""What every decorated function has: its tiling fields, and the options of its build."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ascend_lab._util.arguments import a_type, one_of, plain, wholes
from ascend_lab.errors import ArgumentError
from ascend_lab.kernels.base.problem import Decorated
from ascend_lab.kernels.base.tiling import Tiling, choice

TilingSpace = Mapping[str, Iterable[int]]


class BuildOptions(NamedTuple):
    """As the decorator describes them."""

    core_kind: str | None
    tolerance: float | None
    tolerated_rules: tuple[str, ...]
    auto_sync: bool
    task_ratio: int


class DecoratedFunction(Decorated):
    def __init__(self, function: Callable[..., None], space: TilingSpace, options: BuildOptions) -> None:
        if not inspect.isfunction(function):
            raise ArgumentError(f"ascend_lab.kernel decorates a function, not {a_type(function)}.")
        if not isinstance(space, Mapping):
            raise ArgumentError(f'space must be a dict, such as {{"rows": (1, 2, 4)}}, not {a_type(space)}.')
        self.__doc__, self.__name__ = function.__doc__, function.__name__
        self.function, self.name, self.options = function, function.__name__, options
        self._parameters = dict(list(inspect.signature(function).parameters.items())[1:])
        self._defaults = {name: p.default for name, p in self._parameters.items() if p.default is not p.empty}
        self.space = {"block_dim": [self._defaults.get("block_dim", 1)]}
        for name, given in space.items():
            one_of(f"parameter of {self.name}:", name, {*self._parameters, "block_dim"})
            given = list(given) if isinstance(given, Iterator) else given
            if not wholes(f"space[{name!r}]", given):
                raise ArgumentError(f"space[{name!r}] is empty.")
            self.space[name] = list(plain(given))

    def _tiling_type(self, **members: Any) -> Any:
        fields = []
        for name, values in self.space.items():
            default = self._defaults.get(name, values[0])
            kind = bool if all(isinstance(value, bool) for value in values) else int
            fields.append(
                (name, kind, choice(name, "parameters", f"a parameter of {self.name}", values=values, default=default))
            )
        return dataclasses.make_dataclass(
            f"{self.name}_tiling", fields, bases=(Tiling,), namespace=members, frozen=True, kw_only=True
        )

    def bound(self, tiling: Tiling, **more: Any) -> Callable[..., None]:
        """The function with its tiling parameters filled in, and those of `more`. It need not take all of them."""
        taken = {name: value for name, value in (tiling.as_dict() | more).items() if name in self._parameters}
        return functools.partial(self.function, **taken)

    def __repr__(self) -> str:
        return f"<kernel {self.name}>"
