"""What follows when a user types other lengths: the lists with one entry a sequence, and the sizes that hold them."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from ascend_lab.kernels.causal_conv1d.shape import CausalConv1dShape


def lists_for(old: CausalConv1dShape, batch: int) -> dict[str, list[int]]:
    """Each list cut or continued. A new sequence gets an unused slot, and otherwise what all the others have."""

    def continued(values: Sequence[int], more: Iterable[int]) -> list[int]:
        return list(itertools.islice(itertools.chain(values, more), batch))

    lists = {}
    for name, plain in (("has_initial_state", False), ("num_accepted_tokens", 1)):
        if values := getattr(old, name):
            lists[name] = continued(values, itertools.repeat(values[0] if len(set(values)) == 1 else plain))
    if old.cache_indices:
        taken = {*old.cache_indices, old.pad_slot_id}
        lists["cache_indices"] = continued(old.cache_indices, (slot for slot in itertools.count() if slot not in taken))
    return lists


def sizes_for(old: CausalConv1dShape, least: CausalConv1dShape) -> dict[str, Any]:
    """The sizes that `old` was given, grown as far as the new batch needs. x keeps its rows of padding."""
    needed = old.replace(num_cache_lines=None, state_len=None)
    sizes = {
        name: max(getattr(old, name), getattr(least, name))
        if getattr(least, name) > getattr(needed, name)
        else getattr(old, name)  # a size that was too small on purpose stays so
        for name in ("num_cache_lines", "state_len")
    }
    sizes["num_tokens"] = least.num_tokens + max(old.num_tokens - old.query_start_loc[-1], 0)
    return {name: size for name, size in sizes.items() if old.arguments()[name] is not None}
