"""For work that is repeated at once or not at all, such as one launch on many inputs."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


def keeps_last_result(method: Method) -> Method:
    """The result goes when its object goes. The arguments need no hash, so they may hold slices."""
    key = f"_last_of_{method.__name__}"

    @functools.wraps(method)
    def recalling(self: object, *arguments: object) -> Any:
        last = vars(self).get(key)
        if last is None or last[0] != arguments:
            last = vars(self)[key] = arguments, method(self, *arguments)
        return last[1]

    return cast(Method, recalling)
