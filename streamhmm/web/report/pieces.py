"""The small pieces of markup that the report's parts share."""

from collections.abc import Sequence
from urllib.parse import urlencode

from streamhmm.presentation.markup import Markup, html, table, tag
from streamhmm.presentation.timeline import MOST_NAMES


def card(name: str, heading: str, *content: str, note: str = "") -> Markup:
    explained = tag("p", note, class_="muted") if note else ""
    return tag("section", tag("h2", heading), explained, *content, class_="card", id=name)


def colour_of(state: int) -> str:
    """A name in the theme. The place after the last colour is that of all the other states."""
    return f"state-{state}" if state < MOST_NAMES else "muted"


def coloured(state: int) -> str:
    return f"--colour: var(--{colour_of(state)})"


def spoken(state: str) -> str:
    """A bare number would be read as a figure."""
    return f"state {state}" if state.isdigit() else state


def state_name(names: Sequence[str], state: int) -> Markup:
    return tag("span", spoken(names[state]), class_="state", style=coloured(state))


def noted(text: str, *notes: str) -> Markup:
    return html(text, *(html(" ", tag("small", note)) for note in notes if note))


def link(text: str, sensor: str, **place: object) -> Markup:
    """To a sensor's part of the page, which page.js shows."""
    return tag("a", text, href="#" + urlencode({"sensor": sensor, **place}, errors="replace"))


def scrolling(rows: Sequence[Sequence[str]]) -> Markup:
    return tag("div", table(rows), class_="scrolling", tabindex="0")


def rest(count: int, listed: int, things: str, which: str) -> str:
    note = f"Of {count:,} {things}, these are the {listed:,} {which}."
    return tag("p", note, class_="muted") if count > listed else ""


def tiles(facts: Sequence[tuple[str, str]]) -> Markup:
    each = (tag("div", tag("strong", figure), name, class_="tile") for figure, name in facts)
    return tag("div", *each, class_="tiles")


def tally(count: int, noun: str) -> tuple[str, str]:
    return f"{count:,}", noun + "s" * (count != 1)


def columns(*cards: str) -> Markup:
    return tag("div", *cards, class_="columns") if any(cards) else html()
