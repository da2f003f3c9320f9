"""The integer arithmetic of tiling. Dividing by 0 gives 0, so that a broken tiling can still be shown."""

import math

from ascend_lab._util.jit import jitable


@jitable
def ceil_div(a: int, b: int) -> int:
    return (a - 1) // b + 1 if b > 0 else 0


@jitable
def round_up(a: int, multiple: int) -> int:
    return a + -a % multiple if multiple > 0 else 0


@jitable
def tail(a: int, piece: int) -> int:
    """Length of the last piece when `a` is cut into pieces."""
    return (a - 1) % piece + 1 if piece > 0 else 0


@jitable
def clamp(value: int, low: int, high: int) -> int:
    return max(low, min(value, high))


@jitable
def floor_sum(count: int, first: int, step: int, divisor: int) -> int:
    """Sum of `(first + i*step) // divisor` for `i` in `range(count)`, in logarithmic time."""
    total = 0
    while count > 0:
        total += count * (count - 1) // 2 * (step // divisor) + count * (first // divisor)
        step %= divisor
        top = step * count + first % divisor
        count, first, step, divisor = top // divisor, top % divisor, divisor, step
    return total


def even_parts(total: int, count: int) -> list[int]:
    """The longer ones come first."""
    return [total // count + (index < total % count) for index in range(count)]


def divisors(n: int) -> list[int]:
    small = [d for d in range(1, math.isqrt(n) + 1) if n % d == 0]
    return sorted({*small, *(n // d for d in small)})
