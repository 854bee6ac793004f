"""What a kernel may use: pointers, and vectors of four floats.

Each is written here in numpy with its bounds checked, which is what the interpreter runs.
`lowering.py` teaches the same to numba. Explicit vectors make one compiled kernel fast for every
K and D, and without fastmath a reading gets the same bits wherever a batch is cut.
"""

from __future__ import annotations

import functools
import math
import typing
from collections.abc import Callable
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamhmm.kernels.runtime import interpreter

LANES = 4  # LLVM splits or joins these to suit the processor
SPAN = 4 * LANES
BYTES_AT_ONCE = 32
INFINITY = math.inf
NAN = math.nan
ROUNDER = 1.5 * 2.0**52  # adding it rounds a float, and leaves the whole number in the low bits
MANTISSA_BITS, EXPONENT_BIAS = 52, 1023

Element = TypeVar("Element")


@functools.cache
def annotations_of(owner: Any) -> dict[str, type]:
    """The fields of a struct, its base's first, or the arguments of a function."""
    return {name: kind for name, kind in typing.get_type_hints(owner).items() if name != "return"}


class Pointer(Generic[Element]):
    """An address in an array, unchecked once compiled. It is false where Python passed None."""

    dtype: ClassVar[np.dtype[Any]]
    element: ClassVar[type]  # with numpy's numbers, overflow and division by zero do not raise

    def __init__(self, cells: NDArray[Any] | None, offset: int = 0) -> None:
        self.cells, self.offset = cells, offset

    def reach(self, start: int, count: int) -> NDArray[Any]:
        if self.cells is None:
            raise IndexError("a kernel follows a null pointer")
        start += self.offset
        if start < 0 or start + count > len(self.cells):
            raise IndexError(f"a kernel reaches {start}:{start + count} of {len(self.cells)} cells")
        return self.cells[start : start + count]

    def __getitem__(self, index: int) -> Element:
        return typing.cast(Element, self.element(self.reach(index, 1)[0]))

    def __setitem__(self, index: int, value: Element) -> None:
        self.reach(index, 1)[:] = np.array(value)  # which wraps a number to a byte

    def __add__(self, offset: int) -> Self:
        return type(self)(self.cells, self.offset + int(offset))

    def __bool__(self) -> bool:
        return self.cells is not None


class Floats(Pointer[float]):
    dtype, element = np.dtype(np.float64), np.float64


class Ints(Pointer[int]):
    dtype, element = np.dtype(np.int64), np.int64


class Flags(Pointer[bool]):
    dtype, element = np.dtype(np.bool_), bool


class Bytes(Pointer[int]):
    dtype, element = np.dtype(np.uint8), np.int64


class Mask:
    """The result of comparing lanes."""

    def __init__(self, values: Any) -> None:
        self.values = values


def _of(operand: Lanes | float) -> Any:
    return operand.values if isinstance(operand, Lanes) else operand


def _operator(ufunc: np.ufunc) -> Callable[[Lanes, Lanes | float], Lanes]:
    return lambda left, right: Lanes(ufunc(left.values, _of(right)))


def _reflected(ufunc: np.ufunc) -> Callable[[Lanes, float], Lanes]:
    return lambda right, left: Lanes(ufunc(left, right.values))


def _relation(ufunc: np.ufunc) -> Callable[[Lanes, Lanes | float], Mask]:
    return lambda left, right: Mask(ufunc(left.values, _of(right)))


class Lanes:
    """LANES floats, computed on side by side. A plain number stands for itself in every lane."""

    __array_ufunc__ = None  # so numpy's numbers leave the operation to these methods

    def __init__(self, values: Any) -> None:
        self.values = values if np.ndim(values) else np.full(LANES, values, np.float64)

    __add__, __radd__ = _operator(np.add), _reflected(np.add)
    __sub__, __rsub__ = _operator(np.subtract), _reflected(np.subtract)
    __mul__, __rmul__ = _operator(np.multiply), _reflected(np.multiply)
    __truediv__, __rtruediv__ = _operator(np.divide), _reflected(np.divide)
    __lt__, __le__ = _relation(np.less), _relation(np.less_equal)
    __gt__, __ge__ = _relation(np.greater), _relation(np.greater_equal)

    def __neg__(self) -> Lanes:
        return Lanes(-self.values)

    def __repr__(self) -> str:
        return f"Lanes({self.values.tolist()})"


class Span(Lanes):
    """Four Lanes in step, for all that works lane by lane. Each hides the others' latency."""


class SpanMask(Mask):
    """The result of comparing spans."""


def call(routine: Any, *arguments: object) -> None:
    routine.function(*arguments)


def floats_at(address: int) -> Floats:
    """The row of a `buffer` that starts at the address."""
    return Floats(interpreter.row_at(int(address)))


def load(source: Floats) -> Lanes:
    return Lanes(source.reach(0, LANES).copy())


def load_span(source: Floats) -> Span:
    return Span(source.reach(0, SPAN).copy())


def store(target: Floats, lanes: Lanes) -> None:
    values = Lanes(_of(lanes)).values
    target.reach(0, len(values))[:] = values


def store_bytes(target: Bytes, whole: Lanes, shift: int) -> None:
    """One byte of each of LANES whole numbers below 2^31, from the bit `shift` up."""
    target.reach(0, LANES)[:] = whole.values.astype(np.int64) >> shift & 255


def prefetch(source: Floats | Ints) -> None:
    """A hint: any address will do."""


def gather(floats: Floats, places: Ints) -> Lanes:
    return Lanes(np.array([floats[place] for place in places.reach(0, LANES)]))


def copy_bytes(target: Bytes, source: Bytes) -> None:
    """BYTES_AT_ONCE of them."""
    target.reach(0, BYTES_AT_ONCE)[:] = source.reach(0, BYTES_AT_ONCE)


def find_byte(source: Bytes, value: int) -> int:
    """Its first position among the next BYTES_AT_ONCE, or that number."""
    return [*source.reach(0, BYTES_AT_ONCE).tolist(), value].index(value)


def splat(value: float) -> Lanes:
    return Lanes(value)


def ramp(start: int) -> Lanes:
    """n, n + 1, n + 2, ..."""
    return Lanes(np.arange(LANES, dtype=np.float64) + _of(start))


def fma(a: Lanes | float, b: Lanes | float, c: Lanes | float) -> Lanes:
    """a b + c, rounded once where the processor can."""
    return Lanes((np.multiply(_of(a), _of(b), dtype=np.longdouble) + _of(c)).astype(np.float64))


def where(mask: Mask, chosen: Lanes | float, otherwise: Lanes | float) -> Lanes:
    return Lanes(np.where(mask.values, _of(chosen), _of(otherwise)).astype(np.float64, copy=False))


def maximum(a: Lanes, b: Lanes | float) -> Lanes:
    """The second, if one is NaN."""
    return Lanes(np.where(_of(a) > _of(b), _of(a), _of(b)))


def minimum(a: Lanes, b: Lanes | float) -> Lanes:
    """The second, if one is NaN."""
    return Lanes(np.where(_of(a) < _of(b), _of(a), _of(b)))


def absolute(x: Lanes) -> Lanes:
    return Lanes(np.abs(_of(x)))


def sqrt(x: Lanes) -> Lanes:
    return Lanes(np.sqrt(_of(x)))


def rint(x: Lanes) -> Lanes:
    """To the nearest whole number, ties to even."""
    return Lanes(np.rint(_of(x)))


def any_lane(mask: Mask) -> bool:
    return any(mask.values.tolist())


def lane(lanes: Lanes, number: int) -> float:
    return Floats(lanes.values)[number]


def _reduced(lanes: Lanes, combine: Callable[[float, float], float]) -> float:
    a, b, c, d = lanes.values
    return combine(combine(a, c), combine(b, d))


def lane_sum(lanes: Lanes) -> float:
    return _reduced(lanes, lambda a, b: a + b)


def lane_max(lanes: Lanes) -> float:
    return _reduced(lanes, lambda a, b: a if a > b else b)


def sum_of_each(a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Lanes:
    """Lane i is the `lane_sum` of argument i."""
    return Lanes(np.array([lane_sum(each) for each in (a, b, c, d)]))


def max_of_each(a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Lanes:
    return Lanes(np.array([lane_max(each) for each in (a, b, c, d)]))


def is_finite(x: float) -> bool:
    return math.isfinite(x)


def power_of_two(whole: Lanes) -> Lanes:
    """2^n for a whole n up to 1023; zero below -1022, and for NaN."""
    return times_power_of_two(splat(1.0), maximum(whole, -EXPONENT_BIAS) + ROUNDER)


def times_power_of_two(x: Lanes, rounded: Lanes) -> Lanes:
    """x 2^n, where `rounded` is n + ROUNDER and the result is a normal number."""
    return Lanes((_bits(x) + (_bits(rounded) << MANTISSA_BITS)).view(np.float64))


def mantissa(x: Lanes) -> Lanes:
    """A positive normal x is mantissa(x) 2^exponent(x), with the mantissa in [1, 2)."""
    fraction = _bits(x) & (1 << MANTISSA_BITS) - 1
    return Lanes((fraction | EXPONENT_BIAS << MANTISSA_BITS).view(np.float64))


def exponent(x: Lanes) -> Lanes:
    return Lanes((_bits(x) >> MANTISSA_BITS).astype(np.float64) - EXPONENT_BIAS)


def _bits(x: Lanes) -> Any:
    return Lanes(_of(x)).values.view(np.uint64)
