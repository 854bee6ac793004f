"""The kernel language: routines and structs, and with them all of `primitives.py`."""

from __future__ import annotations

import ctypes
import functools
import operator
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

from numpy.typing import NDArray

from streamhmm.kernels.runtime import interpreter, loader
from streamhmm.kernels.runtime.interpreter import INTERPRETED
from streamhmm.kernels.runtime.primitives import *  # noqa: F403
from streamhmm.kernels.runtime.primitives import LANES as LANES
from streamhmm.kernels.runtime.primitives import annotations_of

WIDEST_CONSTANT = 16  # past this, looping over a row costs little beside the work on it

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Routine:
    """A kernel that Python, or another kernel through `call`, can run. It releases the GIL."""

    def __init__(self, function: Callable[..., None], width: int = 0) -> None:
        self.function, self.width = function, width
        self._find = loader.locate(function, width)
        # Not cached properties, whose lock in Python 3.11 a forked child could inherit held.
        self._address = 0
        self._native: tuple[Callable[..., None], list[Callable[[Any], Any]]] | None = None

    @property
    def address(self) -> int:
        if not (self._address or INTERPRETED):
            self._address = self._find()
        return self._address

    def __call__(self, *arguments: object) -> None:
        if self._native is None:
            words = list(_words_of(self.function).values())
            signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(words))
            self._native = signature(self.address), words
        native, words = self._native
        if len(arguments) != len(words):
            raise TypeError(f"{self.function.__name__} takes {len(words)} arguments")
        given = [*map(operator.call, words, arguments)]
        if INTERPRETED:
            interpreter.run(self.function, annotations_of(self.function), *arguments)
        else:
            native(*given)

    def bound(self, *arguments: object, brief: bool = False) -> Callable[[], None]:
        """The quickest way to make the same call many times. It keeps the arguments alive.

        A `brief` one is over sooner than the GIL could be handed back, and so keeps it.
        """
        if INTERPRETED:
            return functools.partial(self, *arguments)
        native = (ctypes.PYFUNCTYPE if brief else ctypes.CFUNCTYPE)(None)(self.address)
        words = map(operator.call, _words_of(self.function).values(), arguments)
        ready = functools.partial(native, *map(ctypes.c_void_p.from_param, words))
        vars(ready)["arguments"] = arguments
        return ready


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
        kind = cast(Any, type(self))
        self._values: dict[str, object] = {}
        self._words, self._memory = _words_of(kind), _memory_type(kind)()
        self.address = ctypes.addressof(self._memory)
        if INTERPRETED:
            self.interpreted = interpreter.StructFields(annotations_of(kind))
        self.set(**fields)

    def set(self, **fields: object) -> None:
        memory, words = self._memory, self._words
        for name, value in fields.items():
            setattr(memory, name, words[name](value))
        self._values.update(fields)
        if INTERPRETED:
            for name, value in fields.items():
                setattr(self.interpreted, name, value)

    def get(self, name: str) -> Any:
        """What Python put in a field."""
        return self._values[name]


@functools.cache
def _memory_type(struct: Any) -> type[ctypes.Structure]:
    fields = [
        (name, ctypes.c_double if kind is float else ctypes.c_int64)
        for name, kind in annotations_of(struct).items()
    ]
    return type(struct.__name__, (ctypes.Structure,), {"_fields_": fields})


@functools.cache
def _words_of(owner: Any) -> dict[str, Callable[[Any], Any]]:
    return {name: _word_of(kind) for name, kind in annotations_of(owner).items()}


def _word_of(kind: Any) -> Any:
    """The function that makes eight bytes of a value of this kind."""
    if kind is int or kind is float:
        return kind
    if not hasattr(kind, "dtype"):
        return lambda value: 0 if value is None else value.address
    dtype = kind.dtype

    def word(array: Any) -> int:
        if array is None:
            return 0
        if array.dtype != dtype:
            raise TypeError(f"a kernel needs a {dtype} array, not this {array.dtype}")
        return address_of(array)

    return word


_addressof = ctypes.addressof
_first_byte: Callable[[Any], ctypes.c_char] = ctypes.c_char.from_buffer


def address_of(array: NDArray[Any]) -> int:
    """Of a contiguous array, in a fifth of the time that `array.ctypes.data` takes."""
    try:
        return _addressof(_first_byte(array))
    except (TypeError, ValueError):  # read-only, empty or strided
        if not array.flags.c_contiguous:
            raise TypeError("a kernel needs a contiguous array") from None
        return array.ctypes.data


def routine(function: Callable[..., None]) -> Routine:
    """Mark a kernel that is compiled on its own. It takes structs, pointers and ints."""
    return Routine(function)


def routine_by_width(function: Callable[..., None]) -> RoutineByWidth:
    """The same, for one whose time goes into loops over a row."""
    return RoutineByWidth(function)


def kernel(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Mark a function that is compiled into the routines that call it."""
    function.is_kernel = True  # type: ignore[attr-defined]
    return function
