"""Element-wise operators on the frame. Counts and values both come from running the one compute callback."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ascend_lab import runtime as rt
from ascend_lab._util.integers import ceil_div, clamp, round_up
from ascend_lab._util.jit import Array
from ascend_lab._util.threads import in_parallel
from ascend_lab.errors import ProblemError
from ascend_lab.hardware import Chip
from ascend_lab.hardware.vector_costs import REPEAT_BYTES
from ascend_lab.kernels.base.scores import BufferUse
from ascend_lab.kernels.elementwise.problem import Elementwise
from ascend_lab.kernels.streaming.kernel import StreamKernel, StreamTiling, TileCall
from ascend_lab.kernels.streaming.scoring import Stream, block_range
from ascend_lab.kernels.tensors.spec import Region, arguments_of, region_shape, unwritten
from ascend_lab.runtime import log as logs
from ascend_lab.runtime.architecture import V
from ascend_lab.runtime.hazards import report_hazards
from ascend_lab.runtime.launch import Program

_DEFAULT_TILE = 8192
_BYTES_PER_CORE = 4096  # of the widest tensor: profiles show CANN's stock operators launching a core for each
_HOST_TILE = 2**16  # elements that `run` gives the callback at a time


class ElementwiseKernel(StreamKernel[Elementwise]):
    title = "elementwise"
    vendor_revision = "ElemwiseFrame of CANN 8.1.RC1"
    baseline_name = "default"

    def __init__(self, problem: Elementwise, chip: Chip) -> None:
        super().__init__(problem, chip)
        self._tile_calls = self._probe()

    @property
    def tile_calls(self) -> Sequence[TileCall]:
        return self._tile_calls

    @cached_property
    def stream(self) -> Stream:
        problem, out_bytes = self.problem, self.y.itemsize
        in_bytes, scratch_rows = next(iter(problem.inputs.values())).itemsize, problem.callback()[1]
        sizes = (problem.num_inputs, in_bytes, out_bytes, problem.num_inputs * in_bytes + out_bytes, 4 * scratch_rows)
        return Stream(self.y.size, 32 // min(in_bytes, out_bytes), *sizes, self.cores, self._whole_ub_bytes)

    def traits(self, tilings: Array) -> dict[str, Any]:
        op = self.problem.op
        return {"op": op if isinstance(op, str) else "your callback"} | super().traits(tilings)

    def _apply(self, core: rt.Core, inputs: Sequence[Array], y: Array) -> None:
        """Runs the callback on arrays of the host's, as if they were tiles in UB."""

        def tile(name: str, array: Array, written: bool) -> rt.LocalTensor:
            space = logs.Space("UB", written, array.view(np.uint8))
            return rt.LocalTensor(
                core, logs.Buffer(core.log, name, space, 0, array.nbytes), array.dtype, 0, array.nbytes
            )

        compute, rows = self.problem.callback()
        scratch = [tile(f"scratch[{row}]", np.empty(len(y), np.float32), False) for row in range(rows)]
        tiles = [tile(f"inputs[{i}]", x.copy(), True) for i, x in enumerate(inputs)]
        try:
            with core, np.errstate(all="ignore"):
                compute(tile("y", y, False), tiles, scratch, len(y))
        except AssertionError as error:
            site = core.log.site_of(error)
            message = f"{core.log.places()[site]}: An assert in {self.problem.name} fails for count={len(y)}. {error}"
            raise ProblemError(message.strip(), "bad_callback") from error

    def _probe(self) -> list[TileCall]:
        """Runs the callback on one tile, to see what it issues."""
        core, count = rt.Core(values=False), REPEAT_BYTES
        inputs = [np.empty(count, spec.numpy_dtype) for spec in self.problem.inputs.values()]
        try:
            self._apply(core, inputs, np.empty(count, self.y.numpy_dtype))
        except rt.KernelFault as fault:
            core.log.report("error", fault.rule, str(fault), core.log.site_of(fault))
        except logs.ValuesNeeded:
            pass  # the scalar read is in the log, and is refused below
        entries, accesses = core.log.tables()
        kinds = logs.kinds_of(entries)
        report_hazards(core.log, entries, kinds, accesses)
        calls = kinds == logs.Kind.VECTOR
        if core.findings or (kinds[~calls] != logs.Kind.BARRIER).any() or (entries["amount"][calls] != count).any():
            cause = (
                core.findings[0].message
                if core.findings
                else "It may issue only vector instructions, each over `count` elements."
            )
            raise ProblemError(f"{self.problem.name} cannot be an element-wise callback. {cause}", "bad_callback")
        widths = np.ones(len(entries), np.int64)
        np.maximum.at(widths, accesses["entry"], accesses["length"] // count)
        issued = calls | (entries["pipe"] == V)
        return [
            TileCall(logs.OPS[op].name, width)
            for op, width in zip(entries["op"][issued].tolist(), (widths * calls)[issued].tolist(), strict=True)
        ]

    def vendor_tiling(self, bank: bool = True) -> StreamTiling:
        """There is no vendor tiler, so this is a plain default."""
        widest_bytes = self.y.size * max(self.stream.in_bytes, self.stream.out_bytes)
        block_dim = clamp(ceil_div(widest_bytes, _BYTES_PER_CORE), 1, self.cores)
        share = round_up(ceil_div(self.y.size, block_dim), self.stream.unit)
        return StreamTiling(
            block_dim=block_dim, tile_length=max(min(_DEFAULT_TILE, share, self.longest_tile(2)), self.stream.unit)
        )

    def to_record(self, tiling: StreamTiling) -> dict[str, int]:
        return {field.metadata["vendor_name"]: getattr(tiling, name) for name, field in tiling.fields().items()}

    def buffers(self, tiling: StreamTiling) -> list[BufferUse]:
        stream, copies, live = self.stream, max(tiling.buffers, 0), self.live_elements(tiling)
        sizes = (
            ("inQueue", copies, stream.inputs * stream.in_bytes),
            ("outQueue", copies, stream.out_bytes),
            ("tmpBuf", 1, stream.scratch_bytes),
        )
        return [
            BufferUse(name, "UB", count, size * tiling.tile_length, size * live) for name, count, size in sizes if size
        ]

    def compute(
        self, tiling: StreamTiling, inputs: Mapping[str, Array], cores: Collection[int], region: Region
    ) -> dict[str, Array]:
        y = unwritten(region_shape(region), self.y.numpy_dtype)

        def share(elements: slice) -> None:
            for start in range(elements.start, elements.stop, _HOST_TILE):
                tile = slice(start, min(start + _HOST_TILE, elements.stop))
                self._apply(
                    rt.Core(), [inputs[name].reshape(-1)[tile] for name in self.problem.inputs], y.reshape(-1)[tile]
                )

        in_parallel(share, [elements for _, elements in self.flat_shares(tiling, cores, region)])
        return {"y": y}

    def program(self, tiling: StreamTiling, inputs: Mapping[str, Array] | None) -> Program:
        stream, length, (compute, rows) = self.stream, tiling.tile_length, self.problem.callback()

        def elementwise(core: rt.Core, y: rt.GlobalTensor, **xs: rt.GlobalTensor) -> None:
            first, stop = block_range(stream, core.block_dim, core.block_idx)

            def count(tile: int) -> int:
                return min(length, stop - first - tile * length)

            def copy_in(tile: int, packed: rt.LocalTensor) -> None:
                for index, x in enumerate(xs.values()):
                    rt.data_copy_pad(
                        packed[index * length],
                        x[first + tile * length],
                        rt.DataCopyExtParams(1, count(tile) * x.itemsize),
                    )

            def on_tile(tile: int, packed: rt.LocalTensor, out: rt.LocalTensor) -> None:
                parts = [packed[index * length : (index + 1) * length] for index in range(len(xs))]
                compute(out.reinterpret_cast(y.dtype), parts, scratch, count(tile))

            def copy_out(tile: int, out: rt.LocalTensor) -> None:
                rt.data_copy_pad(
                    y[first + tile * length],
                    out.reinterpret_cast(y.dtype),
                    rt.DataCopyExtParams(1, count(tile) * y.itemsize),
                )

            frame = rt.ElemwiseFrame(core, next(iter(xs.values())).dtype, copy_in, on_tile, copy_out)
            sizes = (stream.inputs * stream.in_bytes, stream.scratch_bytes, stream.out_bytes)
            frame.init(
                ceil_div(stop - first, length), sizes[0] * length, sizes[1] * length, sizes[2] * length, tiling.buffers
            )
            scratch = [frame.tmp_buf.get_with_offset("float32", length, 4 * length * row) for row in range(rows)]
            frame.process()

        arguments = arguments_of(self.problem.inputs, self.problem.outputs, inputs)
        return Program(elementwise, tiling.block_dim, arguments, is_users=callable(self.problem.op))
