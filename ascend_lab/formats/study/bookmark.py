"""The part of a study that lets the explorer open it again as it was left."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self


class Bookmark(NamedTuple):
    problem: str  # the name of the one on the page
    networks: Mapping[str, Sequence[str]] = {}  # the names of each one's layers
    unpinned: str = ""  # a tiling with this name was on the sliders, and is no pin
    target: str = ""  # for `tune`; empty allows any tiling
    follow: bool = True
    tab: str = ""

    def within(self, names: Sequence[str]) -> Self:
        """Without the problems that are no longer in the study."""
        known = set(names)
        networks = {network: [name for name in layers if name in known] for network, layers in self.networks.items()}
        return self._replace(
            problem=self.problem if self.problem in known else names[0],
            networks={network: layers for network, layers in networks.items() if layers},
        )
