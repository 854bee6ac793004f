"""One column's cells in a piece of a table: a few as strings, or many as spans of their bytes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamhmm.kernels.cells.cutting import NEWLINE, cut_lines
from streamhmm.kernels.cells.digits import OTHER, list_decimals, read_minutes
from streamhmm.kernels.cells.spellings import Spellings, number_spellings
from streamhmm.kernels.runtime.language import BYTES_AT_ONCE
from streamhmm.kernels.runtime.layout import Array, IntArray

MANY_CELLS = 256  # fewer are read sooner than a kernel is called, let alone compiled
ROOM = bytes(2 * BYTES_AT_ONCE)  # follows a text, since kernels read many bytes at once
_parse_floats = msgspec.json.Decoder(list[float]).decode


class Coded(NamedTuple):
    """Cell t is `texts[codes[t]]`."""

    texts: Sequence[str]
    codes: IntArray


class CellColumn:
    """Cells as strings. None of them is plain, so that each is read with care."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts

    @staticmethod
    def of(texts: Sequence[str]) -> CellColumn:
        if len(texts) < MANY_CELLS or not (joined := "".join(texts)).isascii():
            return CellColumn(texts)
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        return Spans(joined.encode() + ROOM, lengths.cumsum() - lengths, lengths.cumsum())

    def __len__(self) -> int:
        return len(self._texts)

    def take(self, rows: IntArray) -> CellColumn:
        return CellColumn([self._texts[row] for row in rows.tolist()])

    def texts(self) -> Sequence[str]:
        return self._texts

    @cached_property
    def filled(self) -> NDArray[np.bool_]:
        return np.array(list(map(bool, self._texts)), bool)

    @cached_property
    def coded(self) -> Coded:
        known: dict[str, int] = {}
        codes = [known.setdefault(text, len(known)) for text in self._texts]
        return Coded(list(known), np.array(codes, np.int64))

    @cached_property
    def decimals(self) -> tuple[Array, NDArray[np.uint8]]:
        """The plain decimals, NaN for other cells, and the form in which each is written."""
        return np.full(len(self), np.nan), np.zeros(len(self), np.uint8)

    @cached_property
    def hours(self) -> tuple[Coded, IntArray]:
        """The cells with their times put back to :00:00, and the microseconds since then.

        Those are -1 where a cell is left as it was.
        """
        return self.coded, np.full(len(self), -1)


class Spans(CellColumn):
    """Cell t is the UTF-8 from `starts[t]` to `ends[t]` of a text that ends in ROOM."""

    def __init__(self, content: bytes, starts: IntArray, ends: IntArray) -> None:
        self._content, self._starts, self._ends = content, starts, ends
        self._bytes = np.frombuffer(content, np.uint8)

    def __len__(self) -> int:
        return len(self._starts)

    def take(self, rows: IntArray) -> Spans:
        return Spans(self._content, self._starts[rows], self._ends[rows])

    def texts(self) -> list[str]:
        spans, content = zip(self._starts.tolist(), self._ends.tolist(), strict=True), self._content
        return [content[start:end].decode(errors="replace") for start, end in spans]

    def start_with(self, prefix: bytes) -> NDArray[np.bool_]:
        found = self._ends - self._starts >= len(prefix)
        for place, byte in enumerate(prefix):
            if found.any():
                found &= self._bytes.take(self._starts + place, mode="clip") == byte
        return found

    def start_with_digits(self) -> NDArray[np.bool_]:
        first = self._bytes[self._starts]
        return self.filled & (first >= ord("0")) & (first <= ord("9"))

    @cached_property
    def filled(self) -> NDArray[np.bool_]:
        return self._ends > self._starts

    @cached_property
    def coded(self) -> Coded:
        firsts, codes = self._numbered(self._ends, self._ends)
        return Coded(self.take(firsts).texts(), codes)

    @cached_property
    def decimals(self) -> tuple[Array, NDArray[np.uint8]]:
        try:
            plain, forms = self._parsed(strict=False)
        except ValueError:
            plain, forms = self._parsed(strict=True)
        if len(plain) == len(self):
            return plain, forms
        values = np.full(len(self), np.nan)
        values[forms != OTHER] = plain
        return values, forms

    @cached_property
    def hours(self) -> tuple[Coded, IntArray]:
        cuts, resumes, micros = np.empty((3, len(self)), np.int64)
        read_minutes(self._bytes, self._starts, self._ends, len(self), cuts, resumes, micros)
        firsts, codes = self._numbered(cuts, resumes)
        # A cell that was left whole may be spelt like what is left of another.
        if (whole := micros < 0).any() and (whole[firsts][codes] != whole).any():
            return self.coded, np.full(len(self), -1)
        befores = Spans(self._content, self._starts[firsts], cuts[firsts]).texts()
        afters = Spans(self._content, resumes[firsts], self._ends[firsts]).texts()
        parts = zip(befores, (micros[firsts] >= 0).tolist(), afters, strict=True)
        texts = [before + ":00:00" * cut + after for before, cut, after in parts]
        return Coded(texts, codes), micros

    def _parsed(self, strict: bool) -> tuple[Array, NDArray[np.uint8]]:
        listed = np.empty(BYTES_AT_ONCE * (len(self) + 2) + len(self), np.uint8)
        forms, size = np.empty(len(self), np.uint8), np.zeros(1, np.int64)
        spans = self._starts, self._ends, len(self)
        list_decimals(self._bytes, *spans, strict, listed[1:], forms, size)
        end = max(1, size[0])
        listed[0], listed[end] = b"[]"
        floats = _parse_floats(listed[: end + 1].data)
        if len(floats) != np.count_nonzero(forms):
            raise ValueError("a cell held several numbers")
        # Through msgpack, where each is a tag and eight bytes, in a third of numpy's own time.
        packed = msgspec.msgpack.encode(floats)
        tagged = np.frombuffer(packed, "u1,>f8", offset=len(packed) - 9 * len(floats))
        return tagged["f1"].astype(float), forms

    def _numbered(self, cuts: IntArray, resumes: IntArray) -> tuple[IntArray, IntArray]:
        firsts, codes = np.empty((2, len(self)), np.int64)
        bits = (2 * len(self) + 1).bit_length()
        spans = {"starts": self._starts, "ends": self._ends}
        cells = Spellings(text=self._bytes, cuts=cuts, resumes=resumes, **spans)
        number_spellings(cells, len(self), np.zeros(1 << bits, np.int64), bits, firsts, codes)
        return firsts[: codes.max(initial=-1) + 1], codes


def count_lines(content: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(content, np.uint8) == NEWLINE))


def cut_plain(
    content: bytes, separator: str, width: int, least: int
) -> tuple[IntArray, list[Spans]] | None:
    """The positions of the lines that are not blank, and their columns, if all are plain."""
    count = count_lines(content)
    too_blank = count * least > 4 * len(content)  # to be worth a place for every cell
    if count * width < 4 * MANY_CELLS or too_blank or not separator.isascii():
        return None
    content += ROOM
    starts, ends = np.empty((2, width, count), np.int64)
    lines, rows = np.empty(count, np.int64), np.zeros(1, np.int64)
    text = np.frombuffer(content, np.uint8)
    cut_lines(text, count, ord(separator), width, least, starts, ends, lines, rows)
    spans = zip(starts[:, : rows[0]], ends[:, : rows[0]], strict=True)
    return (lines[: rows[0]], [Spans(content, *each) for each in spans]) if rows[0] else None
