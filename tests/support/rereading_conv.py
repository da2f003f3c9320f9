"""A variant of the causal conv, from outside the package. It keeps no ring of rows: each tap reads x again."""

import ascend_lab as al
from ascend_lab import runtime as rt
from ascend_lab.kernels import CausalConv1dKernel, register


class RereadingKernel(CausalConv1dKernel):
    """It has the vendor's tiling, and cuts the work into the same chunks."""

    def prepare(self):
        problem = self.problem
        if not problem.prefill or problem.has_initial_state or problem.bias:
            raise al.ProblemError("The rereading kernel does only prefill, with no bias or state.", "not_modelled")
        super().prepare()

    def program(self, tiling, inputs):
        problem, chunks, history = self.problem, self.chunks(tiling), self.problem.width - 1

        def rereading_conv(core, x, weight, state, y):
            pipe, inbox, outbox, rows = rt.TPipe(core), rt.TQue(rt.VECIN), rt.TQue(rt.VECOUT), rt.TBuf(rt.VECCALC)
            room = -(-tiling.base_dim // 16) * 16
            pipe.init_buffer(inbox, 2, 2 * room)
            pipe.init_buffer(outbox, 2, 2 * room)
            pipe.init_buffer(rows, 4 * room * (problem.width + 2))
            total, widened, *taps = (rows.get("float32")[row * room :] for row in range(problem.width + 2))

            def load(into, tensor, row, channels):
                rt.data_copy(
                    tile := inbox.alloc_tensor(x.dtype), tensor[row * problem.dim + channels[0]], len(channels)
                )
                inbox.enque(tile)
                rt.cast(into, tile := inbox.deque(), rt.RoundMode.CAST_NONE, len(channels))
                inbox.free_tensor(tile)

            def store(tensor, row, channels, values):
                rt.cast(tile := outbox.alloc_tensor(x.dtype), values, rt.RoundMode.CAST_RINT, len(channels))
                outbox.enque(tile)
                rt.data_copy(tensor[row * problem.dim + channels[0]], tile := outbox.deque(), len(channels))
                outbox.free_tensor(tile)

            for _, index, position, tokens, low, high, *_ in chunks[chunks["core"] == core.block_idx].tolist():
                start, length, slot = self.sequences[["start", "length", "slot"]][index].tolist()
                channels = range(low, high)
                for tap, into in enumerate(taps):
                    load(into, weight, tap, channels)
                for token in range(position, position + tokens):
                    rt.duplicate(total, 0, len(channels))
                    for back in range(min(token, history), -1, -1):
                        load(widened, x, start + token - back, channels)
                        rt.mul_add_dst(total, widened, taps[history - back], len(channels))
                    if problem.activation:
                        rt.silu(widened, total, len(channels))
                    store(y, start + token, channels, widened if problem.activation else total)
                if position + tokens == length:
                    for row, token in enumerate(range(length - history, length)):
                        if token < 0:
                            rt.duplicate(widened, 0, len(channels))
                        else:
                            load(widened, x, start + token, channels)
                        store(state, slot * problem.state_len + row, channels, widened)

        return self.program_of(rereading_conv, int(chunks["core"].max(initial=0)) + 1, inputs)


register(al.CausalConv1d, RereadingKernel, "rereading")
