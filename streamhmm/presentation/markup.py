"""HTML in which text stays text."""

from collections.abc import Sequence
from html import escape


class Markup(str):
    """HTML that is safe as it stands. Any other string is text."""


def html(*parts: str) -> Markup:
    return Markup("".join(part if isinstance(part, Markup) else escape(part) for part in parts))


def tag(name: str, *children: str, **attributes: str) -> Markup:
    """An element. Write `class_` for class."""
    given = "".join(f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items())
    return Markup(f"<{name}{given}>{html(*children)}</{name}>")


def table(rows: Sequence[Sequence[str]]) -> Markup:
    """The first row and the first column are headings."""
    head = tag("tr", *(tag("th", cell, scope="col") for cell in rows[0]))
    body = (
        tag("tr", tag("th", first, scope="row"), *(tag("td", cell) for cell in cells))
        for first, *cells in rows[1:]
    )
    # Without these classes, Jupyter and Colab would typeset a name between dollar signs.
    return tag(
        "table", tag("thead", head), tag("tbody", *body), class_="tex2jax_ignore mathjax_ignore"
    )
