"""Users' text on a terminal."""


def printable(text: str) -> str:
    """The text with its control characters spelled out, so that none can act on a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
