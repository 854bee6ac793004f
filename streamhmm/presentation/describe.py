"""A model as tables, in text or for a notebook."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from streamhmm.emissions.base import Emission
from streamhmm.emissions.categorical import Categorical
from streamhmm.emissions.gaussian import Gaussian
from streamhmm.emissions.mixture import GaussianMixture
from streamhmm.emissions.product import Product
from streamhmm.features import Portraits
from streamhmm.kernels.runtime.layout import Array
from streamhmm.presentation.markup import table, tag

MOST_STATES, MOST_ROWS = 12, 60  # shown; the attributes have the rest
_DIGITS = range(4, 11)


class Shown(Protocol):
    """What is shown of a model."""

    initial: Array
    interval: float | None
    portraits: Portraits | None

    @property
    def emission(self) -> Emission: ...
    @property
    def raw_emission(self) -> Emission: ...
    @property
    def channel_count(self) -> int: ...
    @property
    def window(self) -> int | None: ...
    @property
    def hop(self) -> int: ...
    @property
    def states(self) -> Sequence[str]: ...
    @property
    def channels(self) -> Sequence[str] | None: ...
    @property
    def transitions(self) -> Array: ...
    @property
    def report(self) -> object: ...
    @property
    def stays(self) -> Any: ...
    @property
    def lengths(self) -> Any: ...
    def expected_stay(self) -> Array: ...


def describe(model: Shown) -> str:
    title, tables, notes = _contents(model)
    return "\n\n".join([title, *map(_table, tables), *notes])


def describe_in_html(model: Shown) -> str:
    title, tables, notes = _contents(model)
    parts = [tag("p", tag("strong", title)), *map(table, tables), *(tag("p", n) for n in notes)]
    return tag("div", *parts)


def channel_names(model: Shown) -> Sequence[str]:
    return model.channels or [f"channel {number}" for number in range(model.channel_count)]


def _contents(model: Shown) -> tuple[str, list[list[list[str]]], list[str]]:
    """A title, tables whose first row and column are headings, and notes."""
    shown = min(len(model.states), MOST_STATES)
    states = [_printable(name) for name in model.states[:shown]]
    title = repr(model)[1:-1]
    if model.interval:
        title += f"; a step is {model.interval:g} s"
    if model.window:
        title += f"; a window is {model.window:,} steps, and the chain moves every {model.hop}"
    if shown < len(model.states):
        title += f"; the first {shown} states are shown"
    rows = [("initial", model.initial), ("mean stay, in steps", model.expected_stay())]
    if model.stays:
        means = model.expected_stay() / model.hop
        deviations = np.fmin(model.stays.with_means(means).deviations, np.sqrt(means * (means - 1)))
        rows.append(("its deviation", deviations * model.hop))
    if seen := model.lengths:
        rows += [
            ("stays seen", seen.counts),
            ("shortest", seen.shortest * model.hop),
            ("longest", seen.longest * model.hop),
        ]
    if not model.portraits:
        rows += _parameters(model.emission, channel_names(model))
    cells = [[_printable(name), *_numbers(values[:shown])] for name, values in rows[:MOST_ROWS]]
    cells += [[_printable(name), *texts[:shown]] for name, texts in portrayed(model)]
    if len(rows) > MOST_ROWS:
        cells.append([f"and {len(rows) - MOST_ROWS} more rows", *[""] * shown])
    moves = [[name, *_numbers(model.transitions[i, :shown])] for i, name in enumerate(states)]
    tables = [[["state", *states], *cells], [["transitions to", *states], *moves]]
    return title, tables, [str(model.report)] if model.report else []


def portrayed(model: Shown) -> Iterator[tuple[str, list[str]]]:
    """Behind a window: each channel's level, spread and strongest frequencies, in every state."""
    if model.portraits and not np.isnan(model.portraits.levels).all():
        yield from portraits_in_words(model.portraits, channel_names(model), model.interval)


def portraits_in_words(
    portraits: Portraits, channels: Sequence[str], interval: float | None
) -> Iterator[tuple[str, list[str]]]:
    def listed(frequencies: Array) -> str:
        found = frequencies[frequencies > 0] / (interval or 1.0)
        return ", ".join(f"{float(f'{each:.3g}'):g}" for each in found) or "none"

    unit = "Hz" if interval else "cycles a step"
    for number, channel in enumerate(channels):
        yield f"{channel}: level", _numbers(portraits.levels[:, number])
        yield f"{channel}: spread", _numbers(portraits.spreads[:, number])
        yield f"{channel}: strongest, in {unit}", [*map(listed, portraits.frequencies[:, number])]


def _parameters(emission: Emission, channels: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
    """Each parameter's name, and its value in every state."""
    if isinstance(emission, Product):
        for part in emission.parts:
            yield from _parameters(part, channels[: part.channel_count])
            channels = channels[part.channel_count :]
        return
    if isinstance(emission, Categorical):
        for symbol, column in zip(emission.symbols, emission.probabilities.T, strict=True):
            yield f"{channels[0]}: P({symbol})", column
        return
    arrays = {name: at for name, at in emission.arguments().items() if isinstance(at, np.ndarray)}
    covariances = arrays.pop("covariances", None)
    if isinstance(emission, Gaussian | GaussianMixture):
        arrays["variances"] = emission.variances
    if "variances" in arrays:
        arrays["std"] = np.sqrt(arrays.pop("variances"))
    for number, column in enumerate(arrays.pop("weights", np.empty((0, 0))).T):
        yield f"weight of component {number}", column
    for number, channel in enumerate(channels):
        for name, array in arrays.items():
            label = f"{channel}: {name.removesuffix('s').replace('probabilitie', 'P(1)')}"
            if array.ndim == 2:
                yield label, array[:, number]
            else:
                yield from ((f"{label} {m}", at) for m, at in enumerate(array[:, :, number].T))
    if covariances is not None and covariances.ndim == 3:
        for a, b in itertools.combinations(range(len(channels)), 2):
            correlation = covariances[:, a, b] / (arrays["std"][:, a] * arrays["std"][:, b])
            yield f"{channels[a]}, {channels[b]}: correlation", correlation


def _numbers(row: np.ndarray) -> list[str]:
    """In as many digits as it takes to tell them from each other, and a probability from 1."""

    def written(digits: int) -> list[str]:
        return [f"{value:.{max(digits, 6 * (abs(value) >= 1000))}g}" for value in row.tolist()]

    # Of equally good ones, `max` takes the first.
    return max(map(written, _DIGITS), key=lambda texts: len({*texts, "1"}))


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)


def _table(rows: list[list[str]]) -> str:
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ([row[0].ljust(first), *map(str.rjust, row[1:], others)] for row in rows)
    return "\n".join("  ".join(line).rstrip() for line in lines)
