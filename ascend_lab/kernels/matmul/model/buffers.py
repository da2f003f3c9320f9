"""What a matmul tiling puts in each on-chip memory."""

from ascend_lab._util.integers import round_up
from ascend_lab._util.jit import ArrayRecord, jitable
from ascend_lab.kernels.base.scores import BufferUse
from ascend_lab.kernels.matmul.model.sizes import MatmulSizes
from ascend_lab.runtime.instructions.cube.fractals import FRACTAL_ROWS

L0_BUFFERS = 2  # of A and of B. L0C has one
SUM_BYTES = 4  # L0C and the bias table hold float32


@jitable
def _bytes_each(
    sizes: MatmulSizes, m: float, n: float, k: float, l1_k_a: float, l1_k_b: float
) -> tuple[float, float, float, float, float, float, float]:
    """Of one copy of each buffer, in the order of `buffers`. They are floats, so that no tiling overflows them."""
    size = float(sizes.in_bytes)
    table_bytes = float(n) * SUM_BYTES if sizes.bias_bytes else 0.0
    l1 = size * m * l1_k_a, size * n * l1_k_b, float(n) * sizes.bias_bytes
    return l1[0], l1[1], l1[2], size * m * k, size * n * k, float(m) * n * SUM_BYTES, table_bytes


@jitable
def memory_used_bytes(sizes: MatmulSizes, t: ArrayRecord) -> tuple[float, float, float, float, float]:
    """Of L1, L0A, L0B, L0C and BT."""
    a, b, bias, l0a, l0b, l0c, table = _bytes_each(sizes, t.base_m, t.base_n, t.base_k, t.l1_k_a, t.l1_k_b)
    return t.l1_buffers_a * a + t.l1_buffers_b * b + bias, L0_BUFFERS * l0a, L0_BUFFERS * l0b, l0c, table


def buffers(sizes: MatmulSizes, t: ArrayRecord) -> list[BufferUse]:
    declared = (t.base_m, t.base_n, t.base_k, t.l1_k_a, t.l1_k_b)
    needed = (round_up(size, FRACTAL_ROWS) for size in (sizes.m, sizes.n, sizes.k, sizes.k, sizes.k))
    allocated, live = _bytes_each(sizes, *declared), _bytes_each(sizes, *map(min, declared, needed))
    places = [
        ("al1", "L1", t.l1_buffers_a),
        ("bl1", "L1", t.l1_buffers_b),
        ("biasL1", "L1", 1),
        ("l0a", "L0A", L0_BUFFERS),
        ("l0b", "L0B", L0_BUFFERS),
        ("l0c", "L0C", 1),
        ("biasBT", "BT", 1),
    ]
    return [
        BufferUse(name, memory, copies, int(each), int(live_each))
        for (name, memory, copies), each, live_each in zip(places, allocated, live, strict=True)
        if sizes.bias_bytes or not name.startswith("bias")
    ]
