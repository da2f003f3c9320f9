"""The kernel's loop nest walked tile by tile, as an independent check of the closed-form counts."""

import itertools
import math
from collections import Counter

from draws import ceil_div, up


def cut(start, stop, size):
    return [(at, min(size, stop - at)) for at in range(start, stop, size)]


def share(extent, size, index):
    return min(index * size, extent), min((index + 1) * size, extent)


def walk(problem, record, tiling):
    """The counts of each block, in block order."""
    t, pixels = tiling, record["orgHo"] * record["orgWo"]
    batch, cin = problem.input_shape[:2]
    for b, g, d, n, m in itertools.product(*map(range, (t.batch_dim, t.group_dim, t.do_dim, t.n_dim, t.m_dim))):
        counts = Counter()
        for _ in range(*share(batch, ceil_div(batch, t.batch_dim), b)):
            for group in range(*share(record["groupOpt"], record["singleCoreGroupOpt"], g)):
                cin_here = min(record["cinOpt"], cin - group * record["cinOpt"])
                cout_here = min(record["coutOpt"], problem.out_channels - group * record["coutOpt"])
                channels = share(cout_here, record["singleCoreCo"], n)
                depths = range(*share(record["orgDo"], record["singleCoreDo"], d))
                _Pass(problem, record, t, cin_here, counts).run(
                    depths, share(pixels, record["singleCoreM"], m), channels
                )
        yield counts


class _Pass:
    def __init__(self, problem, record, tiling, cin, counts):
        self.problem, self.record, self.t, self.counts = problem, record, tiling, counts
        self.c0 = record["cin0"]
        self.size, self.slab = 32 // self.c0, self.c0 * math.prod(problem.kernel_size[1:])
        self.tap = ceil_div(cin, self.c0) * self.slab
        self.k = problem.kernel_size[0] * self.tap
        self.true_k = cin if problem.pointwise else self.k
        self.k_al1, self.k_bl1, self.k_l0 = tiling.k_al1, tiling.k_bl1, tiling.k_l0
        if cin < record["cinOpt"]:
            self.k_al1, self.k_bl1 = self.shortened(self.k_al1), self.k_bl1 and self.shortened(self.k_bl1)
            if self.k_bl1 and (self.k_al1 % self.k_l0 or self.k_bl1 % self.k_l0):
                self.k_l0 = self.c0

    def shortened(self, chunk):
        taps = ceil_div(chunk, self.record["cin1"] * self.slab)
        if taps > 1:
            return taps * self.tap
        return self.tap if self.tap <= chunk else chunk if self.tap % chunk == 0 else self.slab

    def run(self, depths, pixels, channels):
        t, bias_bytes = self.t, 2 if self.problem.bias_dtype == "float16" else 4
        m_blocks, n_blocks = cut(*pixels, t.m_al1), cut(*channels, t.n_bl1 or 2**30)
        if t.iterate_mn_order == 0:
            nest = [(d, m, n) for n in n_blocks for d in depths for m in m_blocks]
        else:
            nest = list(itertools.product(depths, m_blocks, n_blocks))
        if nest and t.bias_full_load:
            self.counts["gm_bias_bytes"] += (channels[1] - channels[0]) * bias_bytes
        for depth, m_block, n_block in nest:
            first_m, first_n = (depth, m_block) == (depths[0], m_blocks[0]), n_block == n_blocks[0]
            if self.k_al1 == self.k and (t.iterate_mn_order == 0 or first_n):
                self.load_input(depth, m_block, m_block == m_blocks[-1])
            if self.k_bl1 == self.k and (t.iterate_mn_order == 1 or first_m):
                self.load_weights(n_block[1])
            for (_, m), (_, n) in itertools.product(cut(0, m_block[1], t.m_l0), cut(0, n_block[1], t.n_l0)):
                if self.k_al1 != self.k:
                    self.load_input(depth, m_block, m_block == m_blocks[-1])
                if self.k_bl1 not in (0, self.k):
                    self.load_weights(n_block[1])
                if self.problem.bias and not t.bias_full_load:
                    self.counts["gm_bias_bytes"] += (up(n, 16) if self.problem.pointwise else n) * bias_bytes
                self.multiply(depth, m_block, m, n)

    def rows(self, block):
        p, wo = self.problem, self.record["orgWo"]
        first = block[0] // wo * p.stride[1] - p.padding[1][0]
        end = (ceil_div(sum(block), wo) - 1) * p.stride[1] + p.spans[1] - p.padding[1][0]
        return len([row for row in range(first, end) if 0 <= row < p.input_shape[3]])

    def slices(self, depth, start, length):
        """The input slices behind a chunk, or nothing if it is void."""
        p, taps = self.problem, range(start // self.tap, ceil_div(start + length, self.tap))
        slices = [depth * p.stride[0] + tap * p.dilation[0] - p.padding[0][0] for tap in taps]
        return [] if max(slices) < 0 or min(slices) >= p.input_shape[2] else slices

    def load_input(self, depth, block, is_last):
        chunks = cut(0, self.true_k, self.k_al1)
        for start, k in chunks:
            if self.problem.pointwise:
                self.counts["gm_input_bytes"] += block[1] * k * self.size
                if is_last or (start, k) == chunks[-1]:
                    self.counts["l1_input_zero_bytes"] += up(block[1], 16) * up(k, 16) * self.size
                continue
            tap_bytes = 32 * (min(k, self.tap) // self.slab) * self.rows(block) * self.problem.input_shape[4]
            for index in self.slices(depth, start, k):
                self.counts[
                    "gm_input_bytes" if 0 <= index < self.problem.input_shape[2] else "l1_input_zero_bytes"
                ] += tap_bytes

    def load_weights(self, width):
        cout, whole = self.record["coutOpt"], self.tap == self.record["cin1"] * self.slab
        nominal = self.t.n_bl1 >= cout and (self.problem.groups == 1 or (up(width, 16) >= cout and whole))
        loaded = width if self.problem.pointwise else self.t.n_bl1 if nominal else up(width, 16)
        self.counts["gm_weight_bytes"] += self.true_k * loaded * self.size

    def multiply(self, depth, block, m, n):
        counts, pointwise, fractals = self.counts, self.problem.pointwise, ceil_div(m, 16) * ceil_div(n, 16)
        for start, true_k in cut(0, self.true_k, self.k_l0):
            k, chunk_start = up(true_k, 16) if pointwise else true_k, start // self.k_al1 * self.k_al1
            chunk = min(self.k_al1, self.k - chunk_start)
            void = not pointwise and not (self.rows(block) and self.slices(depth, chunk_start, chunk))
            counts["l0_input_zero_bytes" if void else "l0_input_bytes"] += up(m, 16) * k * self.size
            counts["gm_weight_bytes" if self.t.bl1_bypass else "l0_weight_bytes"] += up(n, 16) * k * self.size
            counts.update(mmad_calls=1, mmad_fractals=fractals * k // self.c0)
        if pointwise and self.problem.bias:
            counts.update(mmad_calls=1, mmad_fractals=fractals)
        counts.update(fixpipe_calls=1, gm_write_bytes=m * (n if pointwise else up(n, self.c0)) * self.size)
