"""JSON that is spread over many lines, or is one long array, with each reading on a line."""

import json
import re
from collections.abc import Iterator
from itertools import chain

_DECIDING_BYTES = 1 << 16
_LONGEST_READING = 8 << 20  # past this its line is refused anyway
_TO_BRACKET = re.compile(rb'(?:"(?:[^"\\\n]|\\.)*+"|[^"\[\]{}])*+([\[\]{}])')
_SPREAD = re.compile(
    rb'\s*(?:\[\s*(?:[{\[]|\n[ \t]*[-\d])|\{[ \t]*\n|\{[^\n]*[,{\[][ \t]*\n[ \t]+["{])'
)
_REMARKS = re.compile(rb"(?:\s*+(?:#|//|```)[^\n]*\n)++")
_UNDECIDED = re.compile(rb"\s*(?:[\[{][^\n]*|\[\s*)?")
# An answer such as {"channel": {...}, "feeds": [{...}, ...]}, up to its list of readings.
_WRAPPER = re.compile(
    rb'\s*\{(?:"(?:[^"\\\n]|\\.)*+"|[^"\[\]])*+\[(?=\s*\{[^{}]*"(?i:time|date|created|ts")[^{}]*\})'
)


def one_a_line(blocks: Iterator[bytes], live: bool) -> Iterator[bytes]:
    """Any other text passes as it is. A reading stays on the line where it starts, if it can."""
    start = b""
    for block in blocks:
        start += block
        if len(start) >= _DECIDING_BYTES or not _UNDECIDED.fullmatch(start):
            break
    if (remarks := _REMARKS.match(start)) and _SPREAD.match(start, remarks.end()):
        start = b"\n" * remarks[0].count(b"\n") + start[remarks.end() :]
    first = start.lstrip().partition(b"\n")[0]
    wrapper = None if live or b"\n{" in start.lstrip() else _WRAPPER.match(start)
    if wrapper and not _has_metrics(start[wrapper.end() :]):
        yield b"\n" * wrapper[0].count(b"\n")
        yield from _items(chain([start[wrapper.end() - 1 :]], blocks), only_one_list=True)
    elif _SPREAD.match(start) and not _is_whole(first):
        yield from _items(chain([start], blocks), only_one_list=False)
    else:
        yield from chain([start], blocks)


def _is_whole(line: bytes) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True


def _has_metrics(items: bytes) -> bool:
    return b'"name"' in items.partition(b"}")[0] and b'"value"' in items.partition(b"}")[0]


def _items(blocks: Iterator[bytes], only_one_list: bool) -> Iterator[bytes]:
    """Each item of an outermost list, and each outermost object."""
    text, at, depth, listed = b"", 0, 0, False  # `text` starts with the unfinished item, if any
    owed = 0  # line ends that were taken out, less those that were put in

    def line(item: bytes) -> bytes:
        nonlocal owed
        owed += item.count(b"\n") - 1
        return re.sub(rb"\n[ \t]*", b"", item) + b"\n"

    def between(gap: bytes) -> bytes:
        nonlocal owed
        bare = b"".join(line(cell) for cell in gap.replace(b"\n", b"").split(b",") if cell.strip())
        owed += gap.count(b"\n")
        ends, owed = max(owed, 0), min(owed, 0)
        return bare + b"\n" * ends

    for block in blocks:
        text, start, out = text + block, 0, []
        while found := _TO_BRACKET.match(text, at):
            at, opens = found.end(), found[1] in b"[{"
            if depth == listed:  # between items
                out.append(between(text[start : at - 1]))
                start = at - 1
                if not opens or (found[1] == b"[" and not listed):
                    if only_one_list and not opens:
                        if any(b"\n{" in rest for rest in chain([text[at:]], blocks)):
                            raise ValueError("this JSON has several documents: split the file")
                        yield b"".join(out)
                        return
                    start, depth, listed = at, int(opens), opens
                    continue
            depth += 1 if opens else -1
            if depth == listed:
                out.append(line(text[start:at]))
                start = at
        text, at = text[start:], at - start
        if len(text) > _LONGEST_READING:
            raise ValueError("this JSON has a reading of over 8 MB, or a stray quote or bracket")
        yield b"".join(out)
    if text.count(b"\n") > 200 and b"}" in text:
        raise ValueError(f"this JSON has a stray quote or bracket in or after {line(text)[:60]!r}")
    yield line(text) if depth > listed else between(text)
