"""Weaves lines from templates and from columns that a library has already written as text."""

from __future__ import annotations

from streamhmm.kernels.runtime.language import (
    BYTES_AT_ONCE,
    Bytes,
    Ints,
    copy_bytes,
    find_byte,
    routine,
)

# A piece of a template: fixed text, and then the next cell of a column, or -1 to end the line.
START, LENGTH, COLUMN, PIECE_SIZE = range(4)


@routine
def weave(
    size: int,
    templates: Ints,  # (size,) each line's first piece
    pieces: Ints,
    text: Bytes,  # the fixed texts and the columns
    cursors: Ints,  # by column: where its next cell starts in `text`
    separators: Ints,  # by column: the byte that follows each cell
    out: Bytes,
    ends: Ints,  # (size,) of the lines in `out`
) -> None:
    """It copies whole blocks, so `text` and `out` need BYTES_AT_ONCE to spare at their ends."""
    written = 0
    for line in range(size):
        piece = pieces + templates[line] * PIECE_SIZE
        while True:
            for done in range(0, piece[LENGTH], BYTES_AT_ONCE):
                copy_bytes(out + (written + done), text + (piece[START] + done))
            written += piece[LENGTH]
            column = piece[COLUMN]
            if column < 0:
                break
            cursor, length = cursors[column], BYTES_AT_ONCE
            while length == BYTES_AT_ONCE:
                length = find_byte(text + cursor, separators[column])
                copy_bytes(out + written, text + cursor)
                cursor += length
                written += length
            cursors[column] = cursor + 1
            piece += PIECE_SIZE
        ends[line] = written
