"""Element-wise operators on the frame. Counts and values both come from running the one compute callback."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ascend_lab import runtime as rt
from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab._util.jit import Array
from ascend_lab.errors import ProblemError
from ascend_lab.findings import Finding
from ascend_lab.hardware.instructions.table import instruction_set_of
from ascend_lab.hardware.vector_costs import REPEAT_BYTES
from ascend_lab.kernels.elementwise.library_calls import LibraryCall
from ascend_lab.kernels.elementwise.problem import Elementwise
from ascend_lab.kernels.streaming.kernel import StreamKernel, TileCall
from ascend_lab.kernels.streaming.split import BLOCK_BYTES, Stream, block_range
from ascend_lab.kernels.streaming.tiling import StreamTiling
from ascend_lab.kernels.tensors.spec import arguments_of
from ascend_lab.runtime.architecture import ARCHITECTURES, V
from ascend_lab.runtime.hazards import report_hazards
from ascend_lab.runtime.instructions.library.working_space import REQUESTS, Request
from ascend_lab.runtime.launch import Program
from ascend_lab.runtime.launch_log import OPS, SCRATCH, Buffer, Kind, Space, ValuesNeeded, kinds_of

_SCRATCH_BYTES = 4  # a scratch row is float32
_PROBED_ELEMENTS = REPEAT_BYTES
SCRATCH_TOO_SMALL = "scratch_too_small"


class ElementwiseKernel(StreamKernel[Elementwise]):
    def prepare(self) -> None:
        self.instruction_set = instruction_set_of(self.chip.arch)
        self._callback = self.problem.callback(self.instruction_set)
        super().prepare()
        requests: list[Request] = []
        self._count_unit = 1
        self._tile_calls = self._probe(requests)
        compares = [call for call in self._tile_calls if call.name.startswith("Compare")]  # which need whole repeats
        self._count_unit = max((REPEAT_BYTES // call.itemsize for call in compares), default=1)
        # A built-in operator has all the working space that it can use among its scratch rows.
        is_counted = callable(self.problem.op) and self.instruction_set == "910B"
        calls = [LibraryCall.of(request, _PROBED_ELEMENTS) for request in requests if is_counted]
        self.library_calls = [call for call in calls if call.least_bytes]

    @property
    def tile_calls(self) -> Sequence[TileCall]:
        return self._tile_calls

    def computed_elements(self, elements: Any) -> Any:
        return -(-elements // self._count_unit) * self._count_unit

    @cached_property
    def stream(self) -> Stream:
        problem, out_bytes = self.problem, self.y.itemsize
        in_bytes, scratch_rows = next(iter(problem.inputs.values())).itemsize, self._callback[1]
        return Stream(
            elements=self.y.size,
            unit=max(BLOCK_BYTES // min(in_bytes, out_bytes), self._count_unit),
            inputs=problem.num_inputs,
            in_bytes=in_bytes,
            out_bytes=out_bytes,
            queued_bytes=problem.num_inputs * in_bytes + out_bytes,
            scratch_bytes=_SCRATCH_BYTES * scratch_rows,
            queues=2,  # all inputs share one
            cores=self.cores,
            ub_bytes=self._whole_ub_bytes,
        )

    def free_bytes(self, tile_length: Any, buffers: Any) -> Any:
        """Of UB above the buffers, as far as a library call can take it."""
        used_bytes = tile_length * (buffers * self.stream.queued_bytes + self.stream.scratch_bytes)
        return self._whole_ub_bytes - ARCHITECTURES[220].message_bytes - used_bytes

    def longest_tile(self, buffers: Any) -> Any:
        longest = super().longest_tile(buffers)
        least_bytes = max(
            (call.least_bytes for call in self.library_calls if call.shared_bytes_each is None), default=0
        )
        if not least_bytes:
            return longest
        room_bytes, unit = self.free_bytes(0, buffers), self.stream.unit
        return (room_bytes - least_bytes) // (room_bytes - self.free_bytes(1, buffers)) // unit * unit

    def shortest_tile(self) -> int:
        """At which the scratch that the callback gives to its library calls is enough."""
        lengths = [call.least_bytes / call.shared_bytes_each for call in self.library_calls if call.shared_bytes_each]
        return round_up(math.ceil(max(lengths, default=1)), self.stream.unit)

    def findings(self, tiling: StreamTiling) -> Iterator[Finding]:
        found = list(super().findings(tiling))
        yield from (*found, *self._callback_warnings)
        if any(finding.severity == "error" for finding in found) or not self.y.size:
            return
        for call in self.library_calls:
            available = call.available_bytes(tiling.tile_length, self.free_bytes(tiling.tile_length, tiling.buffers))
            if available < call.least_bytes:
                if call.shared_bytes_each is None:
                    fix = f"of UB are free. tile_length={self.longest_tile(tiling.buffers)} leaves enough."
                else:
                    fix = f"of scratch are given. With tile_length={self.shortest_tile()}, that is enough."
                message = f"{call.key} needs {call.least_bytes} B of working space, and {max(available, 0)} B {fix}"
                yield Finding("error", SCRATCH_TOO_SMALL, message)
                return

    def apply(self, core: rt.Core, inputs: Sequence[Array], y: Array) -> None:
        """Runs the callback on arrays of the host's, as if they were tiles in UB."""

        def tile(name: str, array: Array, written: bool) -> rt.LocalTensor:
            space = Space("UB", written, array.view(np.uint8))
            return rt.LocalTensor(core, Buffer(core.log, name, space, 0, array.nbytes), array.dtype, 0, array.nbytes)

        if missing := self.computed_elements(len(y)) - len(y):
            self.apply(core, [np.pad(x, (0, missing), "edge") for x in inputs], padded := np.pad(y, (0, missing)))
            y[:] = padded[: len(y)]
            return
        compute, rows = self._callback
        scratch = [tile(f"scratch[{row}]", np.empty(len(y), np.float32), False) for row in range(rows)]
        tiles = [tile(f"inputs[{i}]", x.copy(), True) for i, x in enumerate(inputs)]
        try:
            with core, np.errstate(all="ignore"):
                compute(tile("y", y, False), tiles, scratch, len(y))
        except AssertionError as error:
            site = core.log.site_of(error)
            message = f"{core.log.places()[site]}: An assert in {self.problem.name} fails for count={len(y)}. {error}"
            raise ProblemError(message.strip(), "bad_callback") from error

    def _probe(self, requests: list[Request]) -> list[TileCall]:
        """Runs the callback on one tile, to see what it issues. Its library calls are added to `requests`."""
        core, count = rt.Core(instruction_set=self.instruction_set, values=False), _PROBED_ELEMENTS
        inputs = [np.empty(count, spec.numpy_dtype) for spec in self.problem.inputs.values()]
        token = REQUESTS.set(requests)
        try:
            self.apply(core, inputs, np.empty(count, self.y.numpy_dtype))
        except rt.KernelFault as fault:
            core.log.report("error", fault.rule, str(fault), core.log.site_of(fault))
        except ValuesNeeded:
            pass  # the scalar read is in the log, and is refused below
        finally:
            REQUESTS.reset(token)
        entries, accesses = core.log.tables()
        kinds = kinds_of(entries)
        report_hazards(core.log, entries, kinds, accesses)
        calls = kinds == Kind.VECTOR
        is_users = callable(self.problem.op)
        # Whether the working space is enough depends on the tiling.
        errors = [each for each in core.findings if each.severity == "error" and each.rule != SCRATCH_TOO_SMALL]
        errors += [each for each in core.findings if each.rule == "unsupported_dtype"]  # it would cover half of a tile
        if errors and not is_users:
            cause = errors[0].message.partition(": ")[2].partition(" Line ")[0]  # the place is in our own code
            raise ProblemError(f"{self.problem.name} is not for {self.problem.dtype} on this chip. {cause}", "dtype")
        self._callback_warnings = [each for each in core.findings if each.rule == "operand_overlap"]
        amounts = entries["amount"][calls]
        if errors or (kinds[~calls] != Kind.BARRIER).any() or (is_users and (amounts != count).any()):
            cause = (
                errors[0].message if errors else "It may issue only vector instructions, each over `count` elements."
            )
            raise ProblemError(f"{self.problem.name} cannot be an element-wise callback. {cause}", "bad_callback")
        itemsizes = np.ones(len(entries), np.int64)  # of each call's widest operand
        operands = accesses[accesses["mode"] != SCRATCH]
        np.maximum.at(itemsizes, operands["entry"], operands["length"] // count)
        itemsizes[~calls] = 0  # which marks a barrier
        keys = {request.entry: request.key for request in requests}  # a library call's name may have several rows
        return [
            TileCall(keys.get(at, OPS[entries["op"][at]].name), int(itemsizes[at]), int(entries["amount"][at]) // count)
            for at in np.flatnonzero(calls | (entries["pipe"] == V)).tolist()
        ]

    def program(self, tiling: StreamTiling, inputs: Mapping[str, Array] | None) -> Program:
        stream, length, (compute, rows) = self.stream, tiling.tile_length, self._callback

        def elementwise(core: rt.Core, y: rt.GlobalTensor, **xs: rt.GlobalTensor) -> None:
            first, stop = block_range(stream, core.block_dim, core.block_idx)

            sources, views = list(xs.values()), dict[Buffer, list[rt.LocalTensor]]()

            def count(tile: int) -> int:
                return min(length, stop - first - tile * length)

            def parts_of(packed: rt.LocalTensor) -> list[rt.LocalTensor]:
                if packed.buffer not in views:
                    views[packed.buffer] = [packed[index * length : (index + 1) * length] for index in range(len(xs))]
                return views[packed.buffer]

            def as_y(out: rt.LocalTensor) -> rt.LocalTensor:
                return out if out.dtype is y.dtype else out.reinterpret_cast(y.dtype)

            def copy_in(tile: int, packed: rt.LocalTensor) -> None:
                start, params = first + tile * length, rt.DataCopyExtParams(1, count(tile) * packed.itemsize)
                for part, x in zip(parts_of(packed), sources, strict=True):
                    rt.data_copy_pad(part, x[start], params)

            def on_tile(tile: int, packed: rt.LocalTensor, out: rt.LocalTensor) -> None:
                compute(as_y(out), [*parts_of(packed)], scratch, self.computed_elements(count(tile)))

            def copy_out(tile: int, out: rt.LocalTensor) -> None:
                rt.data_copy_pad(y[first + tile * length], as_y(out), rt.DataCopyExtParams(1, count(tile) * y.itemsize))

            frame = rt.ElemwiseFrame(core, next(iter(xs.values())).dtype, copy_in, on_tile, copy_out)
            frame.init(
                loop=ceil_div(stop - first, length),
                in_len=stream.inputs * stream.in_bytes * length,
                tmp_len=stream.scratch_bytes * length,
                out_len=stream.out_bytes * length,
                buffers=tiling.buffers,
            )
            row_bytes = _SCRATCH_BYTES * length
            scratch = [frame.tmp_buf.get_with_offset("float32", length, row * row_bytes) for row in range(rows)]
            frame.process()

        arguments = arguments_of(self.problem.inputs, self.problem.outputs, inputs)
        return Program(elementwise, tiling.block_dim, arguments, is_users=callable(self.problem.op))
