"""A file's or a stream's bytes as numbered lines."""

import codecs
import io
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from typing import Any, NamedTuple

from streamhmm.formats.tables.batch import BadRow
from streamhmm.formats.tables.cells import count_lines
from streamhmm.formats.tables.spread_json import one_a_line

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
    number, rest = 1, b""
    with opener() as stream:
        for block in one_a_line(_as_utf_8(stream.read1 if live else stream.read), live):
            end = block.rfind(b"\n") + 1
            whole = b"".join([rest, memoryview(block)[:end]]) if end else b""
            may_wait = not live and b'"' in whole and len(whole) < 2 * _LATER_BYTES
            if may_wait and whole.count(b'"') % 2:
                rest += block  # a quoted cell may run on over the line end
            elif end:
                yield _limited(number, whole)
                number, rest = number + count_lines(whole), block[end:]
            elif len(rest) < 8 * LONGEST_LINE:  # else the line is too long in any alphabet
                rest += block
    if rest:
        yield _limited(number, rest.removesuffix(b"\n") + b"\n")


def _limited(first: int, content: bytes) -> Lines:
    if len(content) <= LONGEST_LINE:
        return Lines(first, content, [])
    texts = content.decode().split("\n")
    long = [row for row, line in enumerate(texts) if len(line) > LONGEST_LINE]
    for row in long:
        texts[row] = ""
    reason = f"the line is longer than {LONGEST_LINE:,} characters"
    return Lines(first, "\n".join(texts).encode(), [BadRow(first + row, reason) for row in long])


def _as_utf_8(read: Callable[[int], bytes]) -> Iterator[bytes]:
    """Text as it arrives, with plain newlines. The first block that is not ASCII tells its code."""
    decoder, size, returns = None, _FIRST_BYTES, False
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    while block := read(size):
        size, returns = _LATER_BYTES, returns or b"\r" in block
        if decoder is None and (not block.isascii() or b"\0" in block[:4]):
            decoder = codecs.getincrementaldecoder(_encoding(block))(errors="replace")
        if decoder or returns:
            text = decoder.decode(block) if decoder else block.decode()
            block = newlines.decode(text.replace("\ufeff", "")).encode()
        yield block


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
