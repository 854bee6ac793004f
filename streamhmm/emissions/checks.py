"""Checks on the arrays that make up a model. Each returns a read-only copy."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamhmm.kernels.runtime.layout import Array

SUM_TOLERANCE = 1e-6  # what single precision, or six typed decimals, leaves


def read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


def numbers(name: str, given: ArrayLike | None) -> Array:
    if given is None:
        raise ValueError(f"{name} must be given")
    try:
        if np.iscomplexobj(given):
            raise TypeError("it is complex")
        array = np.array(given, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be an array of numbers of one shape: {error}") from None
    require(name, array, np.isfinite(array), "a finite number")
    return read_only(array)


def shaped(name: str, given: ArrayLike | None, axes: str) -> Array:
    """An array with the named axes, such as "states, channels". One channel needs no axis."""
    array, wanted = numbers(name, given), axes.split(", ")
    if array.ndim == len(wanted) - wanted.count("channels"):
        array = array.reshape(array.shape + (1,) * wanted.count("channels"))
    if array.ndim != len(wanted) or array.size == 0:
        raise ValueError(f"{name} has shape {array.shape}, but must be ({axes})")
    return array


def like(name: str, given: ArrayLike | None, means: Array) -> Array:
    """An array shaped as the means are; one number stands for all."""
    array = numbers(name, given)
    if array.ndim == 0:
        return read_only(np.full(means.shape, array))
    if means.shape not in (array.shape, (*array.shape, 1)):
        raise ValueError(f"{name} has shape {array.shape}, but means has shape {means.shape}")
    return array.reshape(means.shape)


def require(name: str, array: Array, holds: NDArray[np.bool_], wanted: str) -> None:
    if np.count_nonzero(holds) < holds.size:  # on a small array, a third of the time of `all`
        at = tuple(int(index) for index in np.argwhere(~holds)[0])
        place = f"[{', '.join(map(str, at))}]" if at else ""
        raise ValueError(f"{name}{place} is {array[at]:g}, but must be {wanted}")


def positive(name: str, array: Array) -> Array:
    require(name, array, array >= 0, "positive, not negative")
    require(name, array, array > 0, "positive")
    return array


def distributions(name: str, array: Array) -> Array:
    """One distribution, or one in each row."""
    require(name, array, array >= 0, "a probability, not negative")
    return read_only(array / divisors(name, array.sum(axis=-1))[..., None])


def divisors(name: str, sums: Any) -> Array:
    """What to divide by so that sums near 1 reach it; a saved model's rows stay as they are."""
    errors = abs(sums - 1)
    (wrong,) = (errors > SUM_TOLERANCE * (1 + 1e-6)).ravel().nonzero()
    if len(wrong):
        subject = f"row {wrong[0]} of {name}" if np.ndim(sums) else name
        raise ValueError(f"{subject} sums to {np.ravel(sums)[wrong[0]]:.9g}, not 1")
    return np.where(errors < 1e-13, 1.0, sums)
