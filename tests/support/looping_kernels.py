"""Users' kernels with long loops of many forms, and how to hold `analyze` against a simulation of every instruction."""

import dataclasses
import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

import ascend_lab as al
from ascend_lab import runtime as rt

SPACE = {"block_dim": range(1, 49), "tile": range(256, 16385, 256), "buffers": (1, 2, 3)}
WALKS = {}


class Stream:
    """Copies tiles in, works on them, and copies them out."""

    def __init__(self, core, tile, buffers):
        self.pipe, self.inbox, self.outbox = rt.TPipe(core), rt.TQue(rt.VECIN, 2), rt.TQue(rt.VECOUT)
        self.pipe.init_buffer(self.inbox, buffers + 1, 2 * tile)
        self.pipe.init_buffer(self.outbox, buffers, 2 * tile)

    def load(self, source, count):
        rt.data_copy(tile := self.inbox.alloc_tensor("float16"), source, count)
        self.inbox.enque(tile)

    def store(self, target, count, passes=1):
        tile, result = self.inbox.deque(), self.outbox.alloc_tensor("float16")
        for _ in range(passes):
            rt.relu(result, tile, count)
        self.inbox.free_tensor(tile)
        self.outbox.enque(result)
        rt.data_copy(target, result := self.outbox.deque(), count)
        self.outbox.free_tensor(result)

    def move(self, target, source, count, passes=1):
        self.load(source, count)
        self.store(target, count, passes)

    def move_all(self, y, x, starts, tile):
        for start in range(starts.start, starts.stop, starts.step):
            self.move(y[start], x[start], min(tile, x.size - start))


def walk(skips=True, **options):
    """Makes a kernel of `function(core, stream, x, y, tile)`. `skips` says that it is quick at any size."""

    def decorate(function):
        def kernel(core, x, y, *, block_dim=48, tile=4096, buffers=2):
            function(core, Stream(core, tile, buffers), x, y, tile)

        kernel.__name__ = function.__name__
        WALKS[function.__name__] = al.kernel(space=SPACE, outputs=lambda x: {"y": x}, **options)(kernel), skips
        return function

    return decorate


def own_starts(core, x, tile):
    return range(core.block_idx * tile, x.size, core.block_dim * tile)


def own_stretch(core, x, tile):
    each = -(-x.size // (core.block_dim * tile)) * tile
    return core.block_idx * each, min((core.block_idx + 1) * each, x.size)


# Loops that repeat


@walk()
def strided(core, stream, x, y, tile):
    for start in own_starts(core, x, tile):
        stream.move(y[start:], x[start : start + tile], min(tile, x.size - start))


@walk()
def in_a_method(core, stream, x, y, tile):
    stream.move_all(y, x, own_starts(core, x, tile), tile)


@walk()
def contiguous(core, stream, x, y, tile):
    first, end = own_stretch(core, x, tile)
    for number in range(math.ceil(max(end - first, 0) / tile)):
        start = first + number * tile
        stream.move(y[start], x[start], min(tile, end - start))


@walk()
def backwards(core, stream, x, y, tile):
    for start in reversed(range(*own_stretch(core, x, tile), tile)):
        stream.move(y[start], x[start], min(tile, x.size - start))


@walk()
def nested(core, stream, x, y, tile):
    width = tile * math.isqrt(x.size // tile // core.block_dim + 1) + 48
    for row in range(core.block_idx * width, x.size, core.block_dim * width):
        for column in range(0, min(width, x.size - row), tile):
            stream.move(y[row + column], x[row + column], min(tile, width - column, x.size - row - column))


@walk()
def by_row_and_column(core, stream, x, y, tile):
    width = 5 * tile - 32
    for number in range(core.block_idx, 5 * -(-x.size // width), core.block_dim):
        row, column = divmod(number, 5)
        start = row * width + column * tile
        if (count := min(tile, width - column * tile, x.size - start)) > 0:
            stream.move(y[start], x[start], count)


@walk()
def loading_ahead(core, stream, x, y, tile):
    previous = None
    for start in own_starts(core, x, tile):
        stream.load(x[start], count := min(tile, x.size - start))
        if previous is not None:
            stream.store(*previous)
        previous = y[start], count
    if previous:
        stream.store(*previous)


@walk()
def with_odd_ones_out(core, stream, x, y, tile):
    for number, start in enumerate(own_starts(core, x, tile)):
        passes = 1 + (number & 1) + 5 * (number == 37) + 2 * (number % 7 == 3) + (number >= 100)
        stream.move(y[start], x[start], min(tile, x.size - start), passes + 3 * (core.block_idx == 5))


@walk()
def leaving_early(core, stream, x, y, tile):
    for number in range(10**12):
        if (start := (number * core.block_dim + core.block_idx) * tile) >= x.size:
            break
        if number != 41:  # which leaves a gap
            stream.move(y[start], x[start], min(tile, x.size - start))


@walk()
def sharing_a_tile(core, stream, x, y, tile):
    for start in own_starts(core, x, tile):
        stream.load(x, min(tile, x.size))
        stream.inbox.free_tensor(stream.inbox.deque())
        stream.move(y[start], x[start], min(tile, x.size - start))


@walk()
def two_passes(core, stream, x, y, tile):
    """The scalar unit gets far ahead in the first, and is the slowest in the second."""
    for start in own_starts(core, x, tile):
        stream.load(x[start], min(tile, x.size - start))
        stream.inbox.free_tensor(stream.inbox.deque())
    for start in own_starts(core, x, tile):
        core.spend_scalar(tile // 8)
        stream.move(y[start], x[start], min(tile, x.size - start))


@walk()
def in_two_phases(core, stream, x, y, tile):
    stream.move_all(y, x, own_starts(core, x, tile), tile)
    rt.sync_all()
    for start in range((core.block_dim - 1 - core.block_idx) * tile, x.size, core.block_dim * tile):
        stream.move(y[start], y[start], min(tile, x.size - start))


@walk()
def with_running_offsets(core, stream, x, y, tile):
    start, end = own_stretch(core, x, tile)
    stream.left, flip = end - start, 0
    for _ in range(start, end, tile):
        stream.move(y[start], x[start], count := min(tile, stream.left), 1 + flip + (end - stream.left == 50 * tile))
        start, stream.left, flip = start + count, stream.left - count, 1 - flip


@dataclasses.dataclass
class Walker:
    tile: int

    def __post_init__(self):
        super().__init__()

    def run(self, core, stream, x, y, passes):
        for start in range(core.block_idx * self.tile, x.size, core.block_dim * self.tile):
            stream.move(y[start], x[start], min(self.tile, x.size - start), passes)


class DerivedWalker(Walker):
    pass


@walk()
def in_an_inherited_method(core, stream, x, y, tile):
    walker, kind = DerivedWalker(tile), [DerivedWalker][0]
    walker.run(core, stream, x, y, 1 if walker == kind(tile) else 3)


class Piece(NamedTuple):
    start: int
    size: int


@functools.lru_cache(4)
def passes_for(tile):
    return 1 + (tile > 1024)


@walk()
def with_lists_and_records(core, stream, x, y, tile):
    for start in own_starts(core, x, tile):
        piece = Piece(start, min(tile, x.size - start))
        views = [tensor[piece.start] for tensor in (y, x)]
        stream.move(*views, piece.size, passes_for(tile))


# Loops that only seem to


@walk(skips=False)
def with_a_growing_step(core, stream, x, y, tile):
    total = 0
    for number, start in enumerate(own_starts(core, x, tile)):
        stream.move(y[start], x[start], min(tile, x.size - start), 1 + (total > 500))
        total += max(number - 20, 1)


@walk(skips=False)
def with_a_hidden_counter(core, stream, x, y, tile):
    stream.calls = [0]

    def passes():
        stream.calls[0] += 1
        return 9 if stream.calls[0] == 45 else 1

    for start in own_starts(core, x, tile):
        stream.move(y[start], x[start], min(tile, x.size - start), passes())


@walk(skips=False)
def with_an_iterator(core, stream, x, y, tile):
    counter = itertools.count()
    for start in own_starts(core, x, tile):
        stream.move(y[start], x[start], min(tile, x.size - start), 1 + (next(counter) > 50))


@walk(skips=False)
def zipped(core, stream, x, y, tile):
    def tiles():
        for start in own_starts(core, x, tile):
            yield start, min(tile, x.size - start)

    for number, (start, count) in zip(itertools.count(), tiles()):
        stream.move(y[start], x[start], count, 1 + (number == 60))


@walk(skips=False)
def from_a_list(core, stream, x, y, tile):
    for start in [each + 0 for each in own_starts(core, x, tile)]:
        stream.move(y[start], x[start], min(tile, x.size - start))


@walk(skips=False)
def from_a_nested_comprehension(core, stream, x, y, tile):
    for start in [each + more for _ in (0,) for each in own_starts(core, x, tile) for more in (0,)]:
        stream.move(y[start], x[start], min(tile, x.size - start))


@walk(skips=False)
def not_linear(core, stream, x, y, tile):
    for number, start in enumerate(own_starts(core, x, tile)):
        passes = 1 + (number * number % 97 == 2) + int(np.sqrt(number) > 7) + (number in {55, 70}) + (number / 3 > 20)
        stream.move(y[start], x[start], min(tile, x.size - start), passes)


# Faults that only some iterations or blocks have


@walk(skips=False)
def running_over(core, stream, x, y, tile):
    for start in own_starts(core, x, tile):
        stream.move(y[start], x[start + 40 * tile * (start == 30 * core.block_dim * tile)], tile)


@walk(skips=False)
def racing_in_the_middle(core, stream, x, y, tile):
    stream.move_all(y, x, own_starts(core, x, tile), tile)
    if core.block_idx == core.block_dim // 2:
        stream.move(y[x.size // 32 * 16], x, 16)


@walk(skips=False)
def racing_with_itself(core, stream, x, y, tile):
    """Each iteration reads what the twentieth after it writes. Nothing orders the two."""
    buffer = rt.TBuf()
    stream.pipe.init_buffer(buffer, 64)
    rt.duplicate(zeros := buffer.get("float16"), 0, 32)
    stream.pipe.fence("V_MTE3")
    first, end = own_stretch(core, x, tile)
    for start in range(first, end - 20 * tile, tile):
        stream.load(x[start + 20 * tile], 16)
        stream.inbox.free_tensor(stream.inbox.deque())
        rt.data_copy(x[start], zeros, 16)


@walk(skips=False)
def reading_a_gap(core, stream, x, y, tile):
    for number, start in enumerate(own_starts(core, x, tile)):
        if number != 33:
            stream.move(y[start], x[start], min(tile, x.size - start))
    rt.pipe_barrier("ALL")
    for start in own_starts(core, x, tile):
        stream.move(y[start], y[start], min(tile, x.size - start))


@walk(skips=False)
def failing_late(core, stream, x, y, tile):
    for number, start in enumerate(own_starts(core, x, tile)):
        assert number != 47 or core.block_idx < core.block_dim - 1
        stream.move(y[start], x[start], min(tile, x.size - start))


@al.kernel(
    space={"block_dim": range(1, 25), "side": (16, 32, 64, 128), "unit_flag": (0, 3)},
    outputs=lambda a, b: {"c": al.TensorSpec((a.shape[0], b.shape[0]), "float16")},
    core_kind="cube",
)
def matmul(core, a, b, c, *, block_dim=24, side=128, unit_flag=0):
    """c = a @ b.T, in square tiles that divide the matrices."""
    (m, k), n, pipe = a.shape, b.shape[0], rt.TPipe(core)
    a1, b1, a2, b2, results = (rt.TQue(position) for position in (rt.A1, rt.B1, rt.A2, rt.B2, rt.CO1))
    for queue in (a1, b1, a2, b2, results):
        pipe.init_buffer(queue, 2, side * side * (4 if queue is results else 2))

    def operand(source, in_l1, in_l0):
        rt.data_copy(staged := in_l1.alloc_tensor("half"), source, rt.Nd2NzParams(side, side, k, side))
        in_l1.enque(staged)
        rt.load_data(loaded := in_l0.alloc_tensor("half"), in_l1.deque(), rt.LoadData2DParams(0, (side // 16) ** 2))
        in_l1.free_tensor(staged)
        in_l0.enque(loaded)
        return in_l0.deque()

    for row in range(core.block_idx * side, m, block_dim * side):
        for column in range(0, n, side):
            product = results.alloc_tensor("float")
            for depth in range(0, k, side):
                left, right = operand(a[row * k + depth], a1, a2), operand(b[column * k + depth], b1, b2)
                flag = unit_flag and (3 if depth + side == k else 2)
                rt.mmad(product, left, right, rt.MmadParams(side, side, side, flag, False, depth == 0))
                rt.pipe_barrier("M")
                a2.free_tensor(left)
                b2.free_tensor(right)
            results.enque(product)
            params = rt.FixpipeParamsV220(side, side, side, n, quant_pre="F322F16", unit_flag=unit_flag)
            rt.fixpipe(c[row * n + column], results.deque(), params)
            results.free_tensor(product)


def drawn_walk(name, rng, iterations, most_blocks=60):
    """A problem, a chip and a tiling with about so many iterations in all. A small L2 makes re-reads miss."""
    kernel, _ = WALKS[name]
    blocks = min(rng.choice([1, 2, 3, 7, 8, 13, 48, 60]), most_blocks)
    cores = rng.choice([48, 48, 5]) if name != "in_two_phases" else max(blocks, 48)
    tile = rng.choice([256, 1024, 4096, 12032])
    size = 16 * round(iterations * tile * rng.uniform(0.8, 1.2) / 16)
    chip = al.Chip.load("910B2").replace(vector_cores=cores, l2_bytes=rng.choice([192 << 20, size, 3 * size]))
    tiling = kernel.tiling_type(block_dim=blocks, tile=tile, buffers=rng.choice([1, 2, 3]))
    return kernel.problem(x=al.TensorSpec(size, "float16")), chip, tiling


def drawn_matmul(rng, tiles):
    side, sizes = rng.choice([16, 64, 128]), [1, 1, 1]
    while math.prod(sizes) < tiles:
        sizes[rng.randrange(3)] *= rng.uniform(1, 3)
    m, n, k = (side * min(round(size), 65535 // side) for size in sizes)
    chip = al.Chip.load("910B2").replace(l2_bytes=rng.choice([192 << 20, (m + n) * k]))
    tiling = matmul.tiling_type(block_dim=rng.choice([1, 5, 24]), side=side, unit_flag=rng.choice([0, 3]))
    return matmul.problem(a=al.TensorSpec((m, k), "half"), b=al.TensorSpec((n, k), "half")), chip, tiling


_DRAWN_SOURCE = """
def drawn(core, x, y, *, block_dim={blocks}):
    pipe, buffer, b, carried = rt.TPipe(core), rt.TBuf(), core.block_idx, 0
    pipe.init_buffer(buffer, 1024)
    rt.duplicate(tile := buffer.get("float16"), 0, 512)
    rt.pipe_barrier("ALL")
    for i in range({outer}):
        for j in range({inner}):
            if {}:
                rt.data_copy(tile, x[16 * abs({})], rt.DataCopyParams({rows}, 2, {gap}, 0))
                rt.pipe_barrier("ALL")
            if {}:
                rt.data_copy(y[{place}], tile, rt.DataCopyParams({rows}, 1, 0, {gap}))
                rt.pipe_barrier("ALL")
            rt.duplicate(tile, 0, 16 + 16 * ({}))
            rt.pipe_barrier("ALL")
            carried = {}{running}
"""


def drawn_arithmetic(rng, iterations):
    """A kernel that decides and addresses by random arithmetic on its block's and its two loops' numbers."""

    def number(depth, names=("b", "i", "j", "j", "carried")):
        if not depth:
            return rng.choice(names)
        first, second, small = number(depth - 1, names), number(rng.randrange(depth), names), rng.randint(1, 5)
        large = rng.randint(-20, 90)
        forms = [
            f"{first} + {second}",
            f"{first} - {second}",
            f"{small} * {first} + {second}",
            f"{large} - {first}",
        ] * 3
        forms += [f"{first} // {small}", f"{first} % {small}", f"{first} // {large or 1}", f"{first} % {large or 1}"]
        forms += [f"min({first}, {large})", f"max({first}, {second})", f"{first} & 3", f"{first} & -4"]
        return f"({rng.choice([*forms, f'{first} >> 1', f'{first} * {second}', f'{first} ^ 1'])})"

    def condition():
        return f"{number(rng.randint(0, 2))} {rng.choice(['<', '<=', '>', '>=', '==', '!='])} {rng.randint(-5, 70)}"

    blocks = rng.choice([1, 2, 9])
    outer = rng.choice([1, 12, math.isqrt(iterations // blocks)])
    inner, rows, gap = iterations // blocks // outer, rng.choice([1, 3]), rng.choice([0, 1, 40])
    places = [f"(b * {outer} + i) * {inner} + j", f"(j * {outer} + i) * {blocks} + b", f"abs({number(1)})"]
    source = _DRAWN_SOURCE.format(
        *(condition(), number(2), condition(), condition(), number(1, "bij")),
        **{"blocks": blocks, "outer": outer, "inner": inner, "rows": rows, "gap": gap},
        running=rng.choice(["", "", " * 0 + carried + 2", " // 50 + carried"]),
        place=f"{rng.choice([16, 16 * rows * (1 + gap)])} * ({rng.choice(places)})",
    )
    exec(source, names := {"rt": rt, "__name__": "drawn"})
    kernel = al.kernel(space={"block_dim": [blocks]}, outputs=lambda x: {"y": x})(names["drawn"])
    return kernel.problem(x=al.TensorSpec(1 << 22, "float16")), al.Chip.load("910B2").replace(l2_bytes=1 << 15), None


def time_error(problem, chip, tiling):
    """Of `analyze`, beside a simulation of every instruction. It asserts that all else is equal."""
    quick, full = al.analyze(problem, chip, tiling), al.simulate(problem, chip, tiling).summary
    for name, values in full.items():
        if values.attrs["basis"] == "exact" and name in quick and values.dims[-1:] != ("piece",):
            np.testing.assert_array_equal(quick[name], values, name)
    for name in ("core_time_us", "pipe_time_us"):
        assert (np.isnan(quick[name]) == np.isnan(full[name])).all()
    times = [np.append(each.time_us, [each.core_time_us, *each.pipe_time_us.T]) for each in (quick, full)]
    return np.nan_to_num(abs(times[0] - times[1]) / np.maximum(times[1], 1e-9)).max()
