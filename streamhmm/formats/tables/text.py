"""A file's or a stream's bytes as numbered lines."""

import codecs
import io
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from typing import Any, NamedTuple

from streamhmm.formats.tables.batch import BadRow
from streamhmm.formats.tables.cells import count_lines

_FIRST_BYTES, _LATER_BYTES = 1 << 16, 15 << 16  # read at once
LONGEST_LINE = 1 << 20
_LONGEST_HEAD = 500  # lines in which the table must start
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_NOT_ASCII = bytes(range(128, 256))


Opener = Callable[[], AbstractContextManager[Any]]


class Lines(NamedTuple):
    first: int  # the number of the first line
    content: bytes  # UTF-8, with a newline after each line
    bad: list[BadRow]

    @property
    def texts(self) -> list[str]:
        return self.content.decode().split("\n")[:-1]

    def from_line(self, first: int) -> "Lines":
        if first <= self.first:
            return self
        return Lines(first, self.content.split(b"\n", first - self.first)[-1], self.bad)


class Text:
    """Lines that can be gone through again and again while the table is made out.

    A file gives all its lines each time. A live stream gives only its `head`, the lines that
    have arrived, so that looking never waits; after `follow` it goes on with the rest.
    """

    def __init__(self, opener: Opener, *, live: bool) -> None:
        self.live = live
        self.head: list[str] = []
        self._opener = opener
        self._arrived: list[Lines] = []
        self._rest = _lines(opener, live)
        self._following = False

    def extend_head(self) -> bool:
        """Wait for more lines, unless the input has ended or too many hold no table."""
        lines = next(self._rest, None) if len(self.head) < _LONGEST_HEAD else None
        if lines is not None:
            self._arrived.append(lines)
            self.head += lines.texts
        return lines is not None

    def follow(self) -> None:
        self._following = True

    def __iter__(self) -> Iterator[Lines]:
        if not self.live:
            yield from _lines(self._opener, live=False)
            return
        yield from self._arrived
        if self._following:
            yield from self._rest


def _lines(opener: Opener, live: bool) -> Iterator[Lines]:
    number, rest = 1, ""
    with opener() as stream:
        for text in _decoded(stream.read1 if live else stream.read):
            text = rest + text
            end = text.rfind("\n") + 1
            may_wait = not live and '"' in text and len(text) < 2 * _LATER_BYTES
            if may_wait and text.count('"', 0, end) % 2:
                rest = text  # a quoted cell may run on over the line end
                continue
            rest = text[end : end + LONGEST_LINE + 1]
            if end:
                yield (lines := _limited(number, text[:end]))
                number += count_lines(lines.content)
    if rest:
        yield _limited(number, rest.removesuffix("\n") + "\n")


def _limited(first: int, text: str) -> Lines:
    if len(text) <= LONGEST_LINE:
        return Lines(first, text.encode(), [])
    texts = text.split("\n")
    long = [row for row, line in enumerate(texts) if len(line) > LONGEST_LINE]
    for row in long:
        texts[row] = ""
    reason = f"the line is longer than {LONGEST_LINE:,} characters"
    return Lines(first, "\n".join(texts).encode(), [BadRow(first + row, reason) for row in long])


def _decoded(read: Callable[[int], bytes]) -> Iterator[str]:
    """Text as it arrives. The first block that is not plain ASCII tells the encoding."""
    decoder, size = None, _FIRST_BYTES
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    while block := read(size):
        size = _LATER_BYTES
        if decoder is None and (not block.isascii() or b"\0" in block[:4]):
            decoder = codecs.getincrementaldecoder(_encoding(block))(errors="replace")
        text = decoder.decode(block) if decoder else block.decode()
        yield newlines.decode(text.replace("\ufeff", ""))


def _encoding(block: bytes) -> str:
    wide = b"\0" in block[:4] or block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # The block may end inside a character.
    sample = block[: len(block) // 2 * 2] if wide else block.rstrip(_NOT_ASCII) + b"\n"
    with suppress(UnicodeDecodeError):  # UTF-8 can look like Windows-1252, but not the reverse
        if not wide and sample.decode():
            return "utf_8"
    from charset_normalizer import from_bytes

    candidates = [name for name in _ENCODINGS if ("16" in name) == wide]
    matches = from_bytes(sample, cp_isolation=candidates, threshold=1.0)
    fitting = [name for match in matches for name in match.could_be_from_charset]
    return fitting[0] if fitting else "utf_8"
