"""Which bytes of global memory a write on the chip holds, through any number of copies and casts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ascend_lab._util.jit import Array, ArrayRecord
from ascend_lab.analysis.tracing.boxes import ByteRuns, ends_of, last_of_each_shape
from ascend_lab.hardware.vector_costs import BLOCK_BYTES
from ascend_lab.kernels.simulated.recording import Recording
from ascend_lab.runtime.launch_log import OPS, WRITE, Kind

_MOST_MOVES = 4  # our choice: data that has passed more instructions is a result, and no longer a tile of an input
_VECTOR_COPIES = ("Cast", "Copy", "DataCopy", "Transpose", "TransDataTo5HD", "Brcb")  # how their names start


class Origin(NamedTuple):
    load: int  # an index of the recording's accesses
    in_gm: ByteRuns
    on_chip: ByteRuns  # the bytes of the write that hold them


class Origins:
    """`on_chip` are one core's accesses to its own memories, as in `Lives`.

    Only a copy or a cast passes its origin on. Its n-th byte comes from the n-th that it reads, scaled
    for a cast.
    """

    def __init__(self, recording: Recording, on_chip: Array) -> None:
        self._recording, self._on_chip, self._ends = recording, on_chip, ends_of(on_chip)
        self._entries, self._all_entries = (
            np.ascontiguousarray(each["entry"]) for each in (on_chip, recording.accesses)
        )
        self._is_write = on_chip["mode"] >= WRITE

    def of(self, write: int) -> Iterator[Origin]:
        access = self._on_chip[write]
        if self._recording.kinds[access["entry"]] != Kind.VECTOR:  # it moves one tensor, with any padding or repeats
            whole = ByteRuns.of_accesses(self._on_chip[write : write + 1])
            yield from (Origin(load, runs, whole) for load, runs, _ in self._loads(write, None, 0))
        elif self._passes_on(int(access["entry"])):
            places = np.arange(_size(access))
            for load, runs, which in self._loads(write, places, 0):
                yield Origin(load, runs, ByteRuns.of_bytes(_addresses(access, which)))

    def _passes_on(self, entry: int) -> bool:
        op = OPS[int(self._recording.entries["op"][entry])]
        return op.kind != Kind.VECTOR or op.name.startswith(_VECTOR_COPIES)

    def _loads(self, write: int, places: Array | None, moves: int) -> Iterator[tuple[int, ByteRuns, Array]]:
        """Each load, its bytes, and which of the `places` have them. These count within the write. None is all."""
        recording, access = self._recording, self._on_chip[write]
        entry = int(access["entry"])
        if recording.traffic.moves_gm[entry]:
            own = np.arange(*np.searchsorted(self._all_entries, [entry, entry + 1]))
            for load in own[recording.accesses["mode"][own] < WRITE].tolist():
                if places is None or len(own) > 2:
                    every = np.arange(0 if places is None else len(places))
                    yield load, ByteRuns.of_accesses(recording.accesses[load : load + 1]), every
                else:
                    addresses, which = self._sources(recording.accesses[load], access, places)
                    yield load, ByteRuns.of_bytes(addresses), which
            return
        own = np.arange(*np.searchsorted(self._entries, [entry, entry + 1]))
        if len(reads := own[~self._is_write[own]]) == 1 and moves < _MOST_MOVES and self._passes_on(entry):
            source = self._on_chip[reads[0]]
            if places is None:
                read = _addresses(source, which := np.arange(_size(source)))
            else:
                read, which = self._sources(source, access, places)
            for earlier, its_places, written in self._writers(int(reads[0]), read):
                for load, runs, found in self._loads(earlier, its_places, moves + 1):
                    yield load, runs, which[written[found]]

    def _sources(self, read: ArrayRecord, write: ArrayRecord, places: Array) -> tuple[Array, Array]:
        """The addresses that these places of a write come from, and which place each is for."""
        entry = self._recording.entries[write["entry"]]
        if self._recording.kinds[write["entry"]] == Kind.GM_TO_L1_ND2NZ and (rows := entry["work"]):
            strip, within = np.divmod(places, rows * BLOCK_BYTES)
            row, column, row_bytes = (
                within // BLOCK_BYTES,
                strip * BLOCK_BYTES + within % BLOCK_BYTES,
                _size(read) // rows,
            )
            return _addresses(read, (row * row_bytes + column)[column < row_bytes]), np.flatnonzero(column < row_bytes)
        each = -(-_size(read) // _size(write))  # a narrowing cast makes one byte from several
        sources = ((places * _size(read) // _size(write))[:, None] + np.arange(each)).clip(max=_size(read) - 1)
        return _addresses(read, sources.ravel()), np.arange(len(places)).repeat(each)

    def _writers(self, read: int, addresses: Array) -> Iterator[tuple[int, Array, Array]]:
        """The last writes to these addresses before a read, each with the places within it and which those are."""
        if not len(addresses):
            return
        overlaps = (self._on_chip["address"][:read] <= addresses.max()) & (self._ends[:read] > addresses.min())
        earlier = np.flatnonzero(self._is_write[:read] & overlaps)
        which = np.arange(len(addresses))
        for write in earlier[last_of_each_shape(self._on_chip[earlier])][::-1].tolist():
            access = self._on_chip[write]
            run, within = np.divmod(
                addresses - access["address"], access["stride" if access["repeats"] > 1 else "length"]
            )
            is_own = (run >= 0) & (run < access["repeats"]) & (within < access["length"])
            if is_own.any():
                yield write, (run * access["length"] + within)[is_own], which[is_own]
            addresses, which = addresses[~is_own], which[~is_own]
            if not len(addresses):
                return


def _size(access: ArrayRecord) -> int:
    return int(access["length"] * access["repeats"])


def _addresses(access: ArrayRecord, places: Array) -> Array:
    run, within = np.divmod(places, access["length"])
    return np.asarray(access["address"] + run * access["stride"] + within)
