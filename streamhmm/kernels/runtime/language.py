"""What a kernel may use: pointers, structs, and vectors of four floats.

These are declarations. `lowering.py` teaches them to numba, which is imported only when a kernel
is missing from the cache. Explicit vectors make one compiled kernel fast for every K and D, and
without fastmath a reading gets the same bits wherever a batch is cut.
"""

from __future__ import annotations

import ctypes
import functools
import math
import typing
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeVar, cast

import numpy as np

from streamhmm.kernels.runtime import cache

LANES = 4  # LLVM splits or joins these to suit the processor
SPAN = 4 * LANES
WIDEST_CONSTANT = 16  # past this, looping over a row costs little beside the work on it
INFINITY = math.inf
NAN = math.nan
ROUNDER = 1.5 * 2.0**52  # adding it rounds a float, and leaves the whole number in the low bits

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Element = TypeVar("Element")


class Pointer(Generic[Element]):
    """An address in an array, unchecked. It is false where Python passed None."""

    if TYPE_CHECKING:

        def __getitem__(self, index: int) -> Element: ...
        def __setitem__(self, index: int, value: Element) -> None: ...
        def __add__(self, offset: int) -> Self: ...


class Floats(Pointer[float]):
    dtype = np.dtype(np.float64)


class Ints(Pointer[int]):
    dtype = np.dtype(np.int64)


class Flags(Pointer[bool]):
    dtype = np.dtype(np.bool_)


class Mask:
    """The result of comparing lanes."""


class Lanes:
    """LANES floats, computed on side by side. A plain number stands for itself in every lane."""

    if TYPE_CHECKING:

        def __add__(self, other: Lanes | float) -> Lanes: ...
        def __sub__(self, other: Lanes | float) -> Lanes: ...
        def __mul__(self, other: Lanes | float) -> Lanes: ...
        def __truediv__(self, other: Lanes | float) -> Lanes: ...
        def __radd__(self, other: float) -> Lanes: ...
        def __rsub__(self, other: float) -> Lanes: ...
        def __rmul__(self, other: float) -> Lanes: ...
        def __rtruediv__(self, other: float) -> Lanes: ...
        def __neg__(self) -> Lanes: ...
        def __lt__(self, other: Lanes | float) -> Mask: ...
        def __le__(self, other: Lanes | float) -> Mask: ...
        def __gt__(self, other: Lanes | float) -> Mask: ...
        def __ge__(self, other: Lanes | float) -> Mask: ...


class Span(Lanes):
    """Four Lanes in step, for all that works lane by lane. Each hides the others' latency."""


class SpanMask(Mask):
    """The result of comparing spans."""


class Routine:
    """A kernel that Python, or another kernel through `call`, can run. It releases the GIL."""

    def __init__(self, function: Callable[..., None], width: int = 0) -> None:
        self.function, self.width = function, width
        self.fingerprint = cache.fingerprint(function.__module__)

    @functools.cached_property
    def address(self) -> int:
        return cache.address_of(self.function, self.width, self.fingerprint)

    @functools.cached_property
    def native(self) -> Callable[..., None]:
        """The machine code, which takes each address or integer as a `ctypes.c_void_p`."""
        return ctypes.CFUNCTYPE(None)(self.address)

    def __call__(self, *arguments: object) -> None:
        kinds = annotations_of(self.function).values()
        words = (_word(kind, value) for kind, value in zip(kinds, arguments, strict=True))
        self.native(*map(ctypes.c_void_p, words))


class RoutineByWidth:
    """A routine with a version for each short row, in which every field `width` is a constant."""

    def __init__(self, function: Callable[..., None]) -> None:
        widths = range(0, WIDEST_CONSTANT + 1, LANES)
        self.versions = {width: Routine(function, width) for width in widths}

    def at_width(self, width: int) -> Routine:
        return self.versions.get(width, self.versions[0])


class Struct:
    """Named fields that a kernel reads by address; a subclass lists them as annotations.

    Python fills them with numbers, arrays, routines and other structs, which it keeps alive.
    A field left out is zero.
    """

    def __init__(self, **fields: object) -> None:
        self._values: dict[str, object] = {}
        self._memory = _memory_type(cast(Any, type(self)))()
        self.address = ctypes.addressof(self._memory)
        self.set(**fields)

    def set(self, **fields: object) -> None:
        kinds = annotations_of(cast(Any, type(self)))
        for name, value in fields.items():
            setattr(self._memory, name, _word(kinds[name], value))
        self._values.update(fields)

    def get(self, name: str) -> Any:
        """What Python put in a field."""
        return self._values[name]


@functools.cache
def annotations_of(owner: Any) -> dict[str, type]:
    """The fields of a struct, its base's first, or the arguments of a function."""
    return {name: kind for name, kind in typing.get_type_hints(owner).items() if name != "return"}


@functools.cache
def _memory_type(struct: Any) -> type[ctypes.Structure]:
    fields = [
        (name, ctypes.c_double if kind is float else ctypes.c_int64)
        for name, kind in annotations_of(struct).items()
    ]
    return type(struct.__name__, (ctypes.Structure,), {"_fields_": fields})


def _word(kind: Any, value: Any) -> Any:
    if kind is int or kind is float:
        return kind(value)
    if value is None:
        return 0
    if not isinstance(value, np.ndarray):
        return value.address
    if value.dtype != kind.dtype or not value.flags.c_contiguous:
        raise TypeError(f"a kernel needs a contiguous {kind.dtype} array, not this {value.dtype}")
    return value.ctypes.data


def routine(function: Callable[..., None]) -> Routine:
    """Mark a kernel that is compiled and cached on its own. It takes structs, pointers and ints."""
    return Routine(function)


def routine_by_width(function: Callable[..., None]) -> RoutineByWidth:
    """The same, for one whose time goes into loops over a row."""
    return RoutineByWidth(function)


def kernel(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Mark a function that is compiled into the routines that call it."""
    function.is_kernel = True  # type: ignore[attr-defined]
    return function


def _declared(name: str) -> Any:
    def outside_a_kernel(*arguments: object) -> None:
        raise TypeError(f"{name} exists only inside a kernel")

    outside_a_kernel.__name__ = outside_a_kernel.__qualname__ = name
    return outside_a_kernel


call: Callable[..., None] = _declared("call")  # call(routine, *its arguments)
floats_at: Callable[[int], Floats] = _declared("floats_at")  # from an address
load: Callable[[Floats], Lanes] = _declared("load")
load_span: Callable[[Floats], Span] = _declared("load_span")
store: Callable[[Floats, Lanes], None] = _declared("store")
prefetch: Callable[[Floats], None] = _declared("prefetch")  # a hint: any address will do
gather: Callable[[Floats, Ints], Lanes] = _declared("gather")  # lane i is floats[ints[i]]
splat: Callable[[float], Lanes] = _declared("splat")
ramp: Callable[[int], Lanes] = _declared("ramp")  # n, n + 1, n + 2, ...
fma: Callable[[Lanes | float, Lanes | float, Lanes | float], Lanes] = _declared("fma")  # a b + c
where: Callable[[Mask, Lanes | float, Lanes | float], Lanes] = _declared("where")
maximum: Callable[[Lanes, Lanes | float], Lanes] = _declared("maximum")  # the second, if one is NaN
minimum: Callable[[Lanes, Lanes | float], Lanes] = _declared("minimum")  # likewise
sqrt: Callable[[Lanes], Lanes] = _declared("sqrt")
rint: Callable[[Lanes], Lanes] = _declared("rint")  # to the nearest whole number, ties to even
any_lane: Callable[[Mask], bool] = _declared("any_lane")
lane: Callable[[Lanes, int], float] = _declared("lane")
lane_sum: Callable[[Lanes], float] = _declared("lane_sum")
lane_max: Callable[[Lanes], float] = _declared("lane_max")
# Lane i of the result is the lane_sum, or the lane_max, of argument i.
sum_of_each: Callable[[Lanes, Lanes, Lanes, Lanes], Lanes] = _declared("sum_of_each")
max_of_each: Callable[[Lanes, Lanes, Lanes, Lanes], Lanes] = _declared("max_of_each")
is_finite: Callable[[float], bool] = _declared("is_finite")
# 2^n for a whole n up to 1023; zero below -1022, and for NaN.
power_of_two: Callable[[Lanes], Lanes] = _declared("power_of_two")
# x 2^n, where `rounded` is n + ROUNDER and the result is a normal number.
times_power_of_two: Callable[[Lanes, Lanes], Lanes] = _declared("times_power_of_two")
# A positive normal x is mantissa(x) 2^exponent(x), with the mantissa in [1, 2).
mantissa: Callable[[Lanes], Lanes] = _declared("mantissa")
exponent: Callable[[Lanes], Lanes] = _declared("exponent")
