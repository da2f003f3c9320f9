"""Which bytes of global memory a write on the chip holds, through any number of copies and casts."""

from collections.abc import Iterator

import numpy as np

from ascend_lab._util.jit import Array, ArrayRecord
from ascend_lab.analysis.tracing.boxes import ByteRuns, ends_of, last_of_each_shape
from ascend_lab.hardware.vector_costs import BLOCK_BYTES
from ascend_lab.kernels.simulated.recording import Recording
from ascend_lab.runtime.launch_log import WRITE, Kind

_MOST_MOVES = 4  # our choice: data that has passed more instructions is a result, and no longer a tile of an input


class Origins:
    """`on_chip` are one core's accesses to its own memories, as in `Lives`.

    Only an instruction with one source passes its origin on. Its n-th byte comes from the n-th that it reads, scaled
    for a cast.
    """

    def __init__(self, recording: Recording, on_chip: Array) -> None:
        self._recording, self._on_chip, self._ends = recording, on_chip, ends_of(on_chip)
        self._entries, self._all_entries = (
            np.ascontiguousarray(each["entry"]) for each in (on_chip, recording.accesses)
        )
        self._is_write = on_chip["mode"] >= WRITE

    def of(self, write: int, places: Array | None = None, moves: int = 0) -> Iterator[tuple[int, ByteRuns]]:
        """Each load, as an index of the recording's accesses, with its bytes. `places` count within the write."""
        recording, access = self._recording, self._on_chip[write]
        entry = int(access["entry"])
        if recording.traffic.moves_gm[entry]:
            own = np.arange(*np.searchsorted(self._all_entries, [entry, entry + 1]))
            loads = own[recording.accesses["mode"][own] < WRITE]
            for load in loads.tolist():
                if places is None or len(own) > 2:
                    yield load, ByteRuns.of_accesses(recording.accesses[load : load + 1])
                else:
                    yield load, ByteRuns.of_bytes(self._sources(recording.accesses[load], access, places))
            return
        own = np.arange(*np.searchsorted(self._entries, [entry, entry + 1]))
        if len(reads := own[~self._is_write[own]]) == 1 and moves < _MOST_MOVES:
            source = self._on_chip[reads[0]]
            read = (
                _addresses(source, np.arange(_size(source)))
                if places is None
                else self._sources(source, access, places)
            )
            for earlier, its_places in self._writers(int(reads[0]), read):
                yield from self.of(earlier, its_places, moves + 1)

    def _sources(self, read: ArrayRecord, write: ArrayRecord, places: Array) -> Array:
        """The addresses that these places of a write come from."""
        entry = self._recording.entries[write["entry"]]
        if self._recording.kinds[write["entry"]] == Kind.GM_TO_L1_ND2NZ and (rows := entry["work"]):
            strip, within = np.divmod(places, rows * BLOCK_BYTES)
            row, column, row_bytes = (
                within // BLOCK_BYTES,
                strip * BLOCK_BYTES + within % BLOCK_BYTES,
                _size(read) // rows,
            )
            return _addresses(read, (row * row_bytes + column)[column < row_bytes])
        first, stop = places * _size(read) // _size(write), -(-(places + 1) * _size(read) // _size(write))
        return _addresses(read, np.union1d(first, stop - 1) if _size(read) > _size(write) else first)

    def _writers(self, read: int, addresses: Array) -> Iterator[tuple[int, Array]]:
        """The last writes to these addresses before a read, each with the places within it."""
        if not len(addresses):
            return
        overlaps = (self._on_chip["address"][:read] <= addresses.max()) & (self._ends[:read] > addresses.min())
        earlier = np.flatnonzero(self._is_write[:read] & overlaps)
        for write in earlier[last_of_each_shape(self._on_chip[earlier])][::-1].tolist():
            access = self._on_chip[write]
            run, within = np.divmod(
                addresses - access["address"], access["stride" if access["repeats"] > 1 else "length"]
            )
            is_own = (run >= 0) & (run < access["repeats"]) & (within < access["length"])
            if is_own.any():
                yield write, (run * access["length"] + within)[is_own]
            if not len(addresses := addresses[~is_own]):
                return


def _size(access: ArrayRecord) -> int:
    return int(access["length"] * access["repeats"])


def _addresses(access: ArrayRecord, places: Array) -> Array:
    run, within = np.divmod(places, access["length"])
    return np.asarray(access["address"] + run * access["stride"] + within)
