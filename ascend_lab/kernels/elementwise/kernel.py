"""Element-wise operators on the frame. Counts and values both come from running the one compute callback."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from ascend_lab import runtime as rt
from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array
from ascend_lab.errors import ProblemError
from ascend_lab.hardware.instructions.table import instruction_set_of
from ascend_lab.hardware.vector_costs import REPEAT_BYTES
from ascend_lab.kernels.elementwise.problem import Elementwise
from ascend_lab.kernels.streaming.kernel import StreamKernel, TileCall
from ascend_lab.kernels.streaming.split import BLOCK_BYTES, Stream, block_range
from ascend_lab.kernels.streaming.tiling import StreamTiling
from ascend_lab.kernels.tensors.spec import arguments_of
from ascend_lab.runtime import log as logs
from ascend_lab.runtime.architecture import V
from ascend_lab.runtime.hazards import report_hazards
from ascend_lab.runtime.launch import Program

_SCRATCH_BYTES = 4  # a scratch row is float32


class ElementwiseKernel(StreamKernel[Elementwise]):
    def prepare(self) -> None:
        self.instruction_set = instruction_set_of(self.chip.arch)
        self._callback = self.problem.callback(self.instruction_set)
        super().prepare()
        self._tile_calls = self._probe()

    @property
    def tile_calls(self) -> Sequence[TileCall]:
        return self._tile_calls

    @cached_property
    def stream(self) -> Stream:
        problem, out_bytes = self.problem, self.y.itemsize
        in_bytes, scratch_rows = next(iter(problem.inputs.values())).itemsize, self._callback[1]
        return Stream(
            elements=self.y.size,
            unit=BLOCK_BYTES // min(in_bytes, out_bytes),
            inputs=problem.num_inputs,
            in_bytes=in_bytes,
            out_bytes=out_bytes,
            queued_bytes=problem.num_inputs * in_bytes + out_bytes,
            scratch_bytes=_SCRATCH_BYTES * scratch_rows,
            queues=2,  # all inputs share one
            cores=self.cores,
            ub_bytes=self._whole_ub_bytes,
        )

    def apply(self, core: rt.Core, inputs: Sequence[Array], y: Array) -> None:
        """Runs the callback on arrays of the host's, as if they were tiles in UB."""

        def tile(name: str, array: Array, written: bool) -> rt.LocalTensor:
            space = logs.Space("UB", written, array.view(np.uint8))
            return rt.LocalTensor(
                core, logs.Buffer(core.log, name, space, 0, array.nbytes), array.dtype, 0, array.nbytes
            )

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

    def _probe(self) -> list[TileCall]:
        """Runs the callback on one tile, to see what it issues."""
        core, count = rt.Core(instruction_set=self.instruction_set, values=False), REPEAT_BYTES
        inputs = [np.empty(count, spec.numpy_dtype) for spec in self.problem.inputs.values()]
        try:
            self.apply(core, inputs, np.empty(count, self.y.numpy_dtype))
        except rt.KernelFault as fault:
            core.log.report("error", fault.rule, str(fault), core.log.site_of(fault))
        except logs.ValuesNeeded:
            pass  # the scalar read is in the log, and is refused below
        entries, accesses = core.log.tables()
        kinds = logs.kinds_of(entries)
        report_hazards(core.log, entries, kinds, accesses)
        calls = kinds == logs.Kind.VECTOR
        errors, is_users = [each for each in core.findings if each.severity == "error"], callable(self.problem.op)
        if errors and not is_users:
            cause = errors[0].message.partition(": ")[2]  # without the place, which is in our own code
            raise ProblemError(f"{self.problem.name} is not for {self.problem.dtype} on this chip. {cause}", "dtype")
        amounts = entries["amount"][calls]
        if errors or (kinds[~calls] != logs.Kind.BARRIER).any() or (is_users and (amounts != count).any()):
            cause = (
                errors[0].message if errors else "It may issue only vector instructions, each over `count` elements."
            )
            raise ProblemError(f"{self.problem.name} cannot be an element-wise callback. {cause}", "bad_callback")
        itemsizes = np.ones(len(entries), np.int64)  # of each call's widest operand
        np.maximum.at(itemsizes, accesses["entry"], accesses["length"] // count)
        itemsizes[~calls] = 0  # which marks a barrier
        issued = calls | (entries["pipe"] == V)
        return [
            TileCall(logs.OPS[op].name, itemsize, amount // count)
            for (op, amount), itemsize in zip(
                entries[["op", "amount"]][issued].tolist(), itemsizes[issued].tolist(), strict=True
            )
        ]

    def program(self, tiling: StreamTiling, inputs: Mapping[str, Array] | None) -> Program:
        stream, length, (compute, rows) = self.stream, tiling.tile_length, self._callback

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
