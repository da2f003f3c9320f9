"""Whole numbers that also stand for their values in later iterations.

While a loop is on trial, its index is `value + rate × shift`, for any shift of so many iterations. Sums and multiples
keep that form. A comparison gives its answer for now, and limits the shift to where that answer holds. Any other use
pins the shift to 0. So whatever the kernel does with the index, it does the same at every shift within the limit.
"""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

Rate = int | Fraction  # by iteration. Over a trial's period it comes to a whole number
Terms = tuple[tuple["LoopTrial", Rate], ...]  # the outermost loop first

# About how many periods a proof runs, and how many iterations if the period is 1. They only choose between two proofs.
_PERIODS_RUN, _ITERATIONS_RUN = 3, 10


class LoopTrial:
    """One attempt to prove that a loop repeats. The blocks of a launch are a loop too.

    Args:
        number: Higher than that of any trial around it.
        limit: The furthest shift that is of use.
        may_have_period: Whether several iterations may make up what repeats.
    """

    def __init__(self, number: int, limit: int, may_have_period: bool = True) -> None:
        self.number, self.limit, self._may_have_period = number, limit, may_have_period
        self.period = 1  # a shift must be a multiple of it
        self.shift: int | None = None  # once it is over: how many iterations were left out
        self.moving_accesses: list[tuple[int, Rate]] = []  # each one's number in the log, and its address's rate
        self.shared_bounds: list[tuple[int, Terms]] = []  # sums with outer loops that must not fall below 0

    def index(self, value: int, rate: int = 1) -> Any:
        return Index(value, ((self, rate),))

    def end(self, shift: int) -> None:
        """Every number that depends on this loop now has its value at that shift."""
        if self.shift is None:
            self.shift = shift
            for value, terms in self.shared_bounds if shift else ():
                _keep_from_negative(value + int(terms[-1][1] * shift), terms[:-1])

    def takes_period(self, period: int, steady_iterations: float) -> bool:
        """For a remainder with this period. The other way is a proof for each stretch in which it does not wrap."""
        period = math.lcm(period, self.period)
        other_cost = self.limit * min(_ITERATIONS_RUN / steady_iterations, 1)
        if period == self.period or (self._may_have_period and _PERIODS_RUN * period < other_cost):
            self.period = period
            return True
        return False


def _keep_from_negative(value: int, terms: Terms) -> None:
    """An inner loop takes as much of the room as it can, and leaves the rest to those around it."""
    for depth, (trial, rate) in enumerate(terms):
        if rate < 0:
            trial.limit = min(trial.limit, value // -rate)
            if depth:
                trial.shared_bounds.append((value, terms[: depth + 1]))


def _scaled(terms: Terms, factor: int) -> Terms:
    return tuple([(trial, rate * factor) for trial, rate in terms]) if factor else ()


def _summed(first: Terms, second: Terms) -> Terms:
    if not (first and second):
        return first or second
    rates = dict(first)
    for trial, rate in second:
        rates[trial] = rates.get(trial, 0) + rate
    return tuple(sorted([term for term in rates.items() if term[1]], key=lambda term: term[0].number))


def _number(value: int, terms: Terms) -> Any:
    return Index(value, terms) if terms else value


def _parts(number: object) -> tuple[int, Terms] | None:
    """None for anything but a Python integer. NumPy's wrap around, so they are not taken as such."""
    if type(number) is int or type(number) is bool:
        return number, ()
    return number.parts() if type(number) is Index else None


def pinned(thing: Any) -> Any:
    return thing.__index__() if type(thing) is Index else thing


def _on_pinned(operation: Any, is_reflected: bool = False) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        return operation(*map(pinned, operands[::-1] if is_reflected else operands))

    return method


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[["Index", Any], Any]:
    below, at, above = (compare(sign, 0) for sign in (-1, 0, 1))

    def method(self: "Index", other: Any) -> Any:
        if (theirs := _parts(other)) is None:
            is_constant = other is None or isinstance(other, str) or (type(other) is float and math.isinf(other))
            return compare(self.parts()[0] if is_constant else pinned(self), other)
        value, terms = self.parts()
        value, terms = value - theirs[0], _summed(terms, _scaled(theirs[1], -1)) if theirs[1] else terms
        answer = compare(value, 0)
        if value >= 0 and (at != answer or below != answer):
            _keep_from_negative(value - (at != answer), terms)
        if value <= 0 and (at != answer or above != answer):
            _keep_from_negative(-value - (at != answer), _scaled(terms, -1))
        return answer

    return method


class Index:
    """It is no subclass of `int`, so that nothing can get at its value unseen."""

    __slots__ = ("_terms", "_value")

    def __init__(self, value: int, terms: Terms) -> None:
        self._value, self._terms = value, terms

    def parts(self) -> tuple[int, Terms]:
        """Its value now, and how it moves with the loops that are still on trial."""
        while self._terms and (shift := self._terms[-1][0].shift) is not None:
            self._value, self._terms = self._value + int(self._terms[-1][1] * shift), self._terms[:-1]
        return self._value, self._terms

    def as_address(self, access: int) -> int:
        """Notes that this access of the log moves with the loops."""
        value, terms = self.parts()
        for trial, rate in terms:
            trial.moving_accesses.append((access, rate))
        return value

    def __index__(self) -> int:
        value, terms = self.parts()
        for trial, _ in terms:
            trial.limit = 0
        return value

    def __add__(self, other: Any) -> Any:
        if (theirs := _parts(other)) is None:
            return pinned(self) + other
        value, terms = self.parts()
        return _number(value + theirs[0], _summed(terms, theirs[1]))

    def __radd__(self, other: Any) -> Any:
        return other + pinned(self) if _parts(other) is None else self + other

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return self if self >= 0 else -self

    def __sub__(self, other: Any) -> Any:
        return pinned(self) - other if _parts(other) is None else self + -other

    def __rsub__(self, other: Any) -> Any:
        return other - pinned(self) if _parts(other) is None else -self + other

    def __mul__(self, other: Any) -> Any:
        (value, terms), theirs = self.parts(), _parts(other)
        if theirs is None or (terms and theirs[1]):
            return pinned(self) * pinned(other)
        return _number(value * theirs[0], _scaled(terms, theirs[0]) or _scaled(theirs[1], value))

    def __rmul__(self, other: Any) -> Any:
        return other * pinned(self) if _parts(other) is None else self * other

    def __divmod__(self, other: Any) -> Any:
        if type(divisor := pinned(other)) is not int or not divisor:
            return divmod(pinned(self), divisor)
        if divisor < 0:
            quotient, remainder = divmod(-self, -divisor)
            return quotient, -remainder
        value, terms = self.parts()
        of_quotient: list[tuple[LoopTrial, Rate]] = []
        of_remainder = []
        for trial, rate in terms:
            whole: Rate = (2 * rate + divisor) // (2 * divisor)  # the nearest, so that the remainder moves least
            if rest := rate - whole * divisor:
                exact = Fraction(rate, divisor)
                if trial.takes_period(exact.denominator, divisor / abs(float(rest))):
                    whole = exact
                else:
                    of_remainder.append((trial, rest))
            if whole:
                of_quotient.append((trial, whole))
        quotient, remainder = divmod(value, divisor)
        if rests := tuple(of_remainder):
            _keep_from_negative(remainder, rests)
            _keep_from_negative(divisor - 1 - remainder, _scaled(rests, -1))
        return _number(quotient, tuple(of_quotient)), _number(remainder, rests)

    def __floordiv__(self, other: Any) -> Any:
        return pinned(self) // other if _parts(other) is None else divmod(self, other)[0]

    def __mod__(self, other: Any) -> Any:
        value, terms = self.parts()
        if type(other) is int and not any(rate.numerator % other for _, rate in terms):  # as in a check of alignment
            return value % other
        return pinned(self) % other if _parts(other) is None else divmod(self, other)[1]

    def __lshift__(self, other: Any) -> Any:
        return self * (1 << other) if type(other) is int else pinned(self) << pinned(other)

    def __rshift__(self, other: Any) -> Any:
        return self // (1 << other) if type(other) is int else pinned(self) >> pinned(other)

    def __and__(self, other: Any) -> Any:
        if type(other) is int and other >= 0 and not other & other + 1:  # the low bits
            return self % (other + 1)
        if type(other) is int and other < 0 and not ~other & -other:  # all but those
            return self - self % -other
        return pinned(self) & pinned(other)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __getattr__(self, name: str) -> Any:
        return getattr(pinned(self), name)

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (pinned(self),)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(pinned(self), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(*map(pinned, operands), **options)

    __class__ = int  # type: ignore[assignment]  # for isinstance
    __lt__, __le__, __gt__, __ge__ = map(_comparison, (operator.lt, operator.le, operator.gt, operator.ge))
    __eq__, __ne__ = map(_comparison, (operator.eq, operator.ne))
    __hash__, __repr__, __format__, __round__ = map(_on_pinned, (hash, repr, format, round))
    __int__, __float__, __trunc__, __floor__, __ceil__ = map(_on_pinned, (int, float, int, int, int))
    __truediv__, __pow__, __invert__ = map(_on_pinned, (operator.truediv, pow, operator.invert))
    __or__, __xor__ = map(_on_pinned, (operator.or_, operator.xor))
    __rtruediv__, __rfloordiv__, __rmod__, __rdivmod__, __rpow__ = (
        _on_pinned(each, True) for each in (operator.truediv, operator.floordiv, operator.mod, divmod, pow)
    )
    __rlshift__, __rrshift__, __rand__, __ror__, __rxor__ = (
        _on_pinned(each, True) for each in (operator.lshift, operator.rshift, operator.and_, operator.or_, operator.xor)
    )
