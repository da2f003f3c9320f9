"""The torch operator's arguments, under the names and in the order of the aclnn operator."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])

_OPTIONAL = ("bias", "query_start_loc", "cache_indices", "initial_state_mode", "num_accepted_tokens")
_ACLNN_NAMES = {"conv_state": "conv_states"} | {f"{name}_opt": name for name in _OPTIONAL}


def also_in_torch_order(method: Method) -> Method:
    """Shapes tell the two orders apart: the weight has two dimensions, the states three and the bias one."""

    @functools.wraps(method)
    def reordered(cls: type, /, *given: Any, **named: Any) -> Any:
        tensors = list(given)
        named.pop("output", None)
        for theirs, ours in _ACLNN_NAMES.items():
            if theirs in named and ours not in named:
                named[ours] = named.pop(theirs)
        first, second, third = map(_shape, [*tensors, named.get("weight"), None, None][:3])
        if first == second and len(third) == 2:  # output, x, weight
            del tensors[0]
        third, fourth = map(_shape, [*tensors, None, None, None, None][2:4])
        if len(third) == 3 and len(fourth) < 2 and "conv_states" not in named:
            bias = tensors.pop(3) if len(tensors) > 3 else named.pop("bias", None)
            tensors.insert(2, bias)
        return method(cls, *tensors, **named)

    return cast(Method, reordered)


def _shape(tensor: Any) -> tuple[int, ...]:
    return tuple(getattr(tensor, "shape", ()))
