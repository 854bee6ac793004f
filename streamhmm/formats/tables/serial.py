"""What a serial monitor or a program prints, as a grid: `11:00:02.5 -> Temp: 25.1 C, RH=40`."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from streamhmm.formats.tables.batch import BadRow
from streamhmm.formats.tables.grid import Grid, Piece, distinct, fold
from streamhmm.formats.tables.survey import TIMES, Kind, kind_of
from streamhmm.formats.tables.text import Text
from streamhmm.model.units import is_unit

_STAMP = re.compile(
    r"\[ *(\d+\.\d+|[^\]]{0,32}\d:\d\d[^\]]{0,24})\]"
    r"|([^=;|\t]{0,32}?\d:\d\d(?::\d\d(?:\.\d+|:\d{3}|,\d{3}(?= ))?)?(?!:?\d)"
    r"(?: ?[AP]M|Z|[+-]\d\d:\d\d| [+-][01]\d(?::?[034][05])(?=[,;\t])| \+\d\d(?=[,;\t]))?)"
)
_GAP = re.compile(r"(?:[\s,;|:>]|-(?![\d.]))*")
# The colon of a time ends no label.
_LABEL = re.compile(r"([^\W\d][^:=,;|\t]{0,40}?)(?!(?<=[ T]\d\d):\d\d|(?<=\d):\d\d:) *[:=]\s*")
_SYSLOG_DAY = re.compile(r"^[A-Z][a-z]{2} [ \d]\d (?=\d\d:\d\d:\d\d (?!\d{4}\b))")  # it has no year
_NUMBERS = {
    mark: re.compile(
        rf"([-+]?(?:\d+(?:[{mark}]\d+)?(?:e[-+]?\d+)?|nan|inf|ovf))"
        r"( ?[^\s\d,;|:=.][^\s,;|:=]*+(?! *[:=]))?(?=[\s,;|]|$)",
        re.IGNORECASE,
    )
    for mark in ".,"
}
_LEVEL = re.compile(r"\W*(?:DEBUG|INFO|[DI] \(\d+\))(?= |\W)\]?")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_WORD = re.compile(r"[^\s,;|]+")
_DECIMAL_COMMAS = re.compile(r"[:=] ?-?\d+,\d|\d,\d+[^\d,]*[ ;\t]-?\d+,\d")
_LONGEST_LINE = 4096


class Printed(NamedTuple):
    stamp: str
    labels: list[str]  # "" for a bare value
    cells: list[str]
    telling: bool  # it is set out as no delimited row would be


def is_printed(head: Sequence[str]) -> bool:
    lines = [line for line in head if re.search(r"\d", _after_stamp(line)[1])]
    last = [_parsed(line) for line in lines[len(lines) // 2 :][-50:]]
    return bool(last) and 2 * sum(each is not None and each.telling for each in last) >= len(last)


def printed_grid(text: Text, wanted: Sequence[str]) -> Grid | None:
    """None until some labels have come twice, or are those that are wanted."""
    parsed = list(map(_parsed, text.head))
    found = [each for each in parsed if each and each.telling]
    if not found:
        return None
    asked = set(map(fold, wanted)) if text.live else set()
    found = [each for each in found if asked.intersection(map(fold, each.labels))] or found
    counts = Counter(label for each in found for label in each.labels)
    usual = max(2, max(counts.values()) / 5)
    labels = [label for label, count in counts.items() if count >= usual and label]
    if asked.intersection(map(fold, counts)):
        labels = [*counts, *(name for name in wanted if fold(name) not in map(fold, counts))]
    elif text.live and labels:  # and those that have had one turn so far
        labels = list(counts)[list(counts).index(labels[0]) :]
    bare = Counter(len(each.cells) for each in found if not any(each.labels))
    width = max(bare, key=bare.__getitem__) if bare.total() > len(found) / 2 else 0
    if not (labels or width):
        return None
    stamped = 2 * sum(bool(each.stamp) for each in found) > len(found)
    header = _header(text.head[: parsed.index(found[0])], width) if width else labels
    names = distinct(["time"] * stamped + header) if header else distinct([""] * (stamped + width))
    places = {fold(label): place for place, label in enumerate(labels)}

    def pieces() -> Iterator[Piece]:
        first, stamp, cells = 0, "", dict[int, str]()  # of a reading that runs over several lines
        numbers: list[int] = []
        rows: list[list[str]] = []

        def close() -> None:
            if cells:
                numbers.append(first)
                rows.append(
                    [stamp] * stamped + [cells.get(n, "") for n in range(width or len(labels))]
                )
                cells.clear()

        for lines in text:
            bad = list(lines.bad)
            for number, line in enumerate(lines.texts, lines.first):
                each = _parsed(line)
                if each and width and not any(each.labels) and len(each.cells) == width:
                    own = dict(enumerate(each.cells))
                else:
                    pairs = zip(map(fold, each.labels), each.cells, strict=True) if each else ()
                    own = {places[label]: cell for label, cell in pairs if label in places}
                if not each or not own:
                    if _is_spoilt(line, labels):
                        bad.append(BadRow(number, f"{line!r:.80} is not like the other lines"))
                    continue
                if own.keys() & cells.keys():
                    close()
                if not cells:
                    first, stamp = number, each.stamp
                cells.update(own)
                if len(cells) == (width or len(labels)):
                    close()
            yield Piece.of_rows(numbers, rows, len(names), bad)
            del numbers[:], rows[:]
        close()
        yield Piece.of_rows(numbers, rows, len(names), [])

    notes = ["lines of other text are left out"]
    return Grid(names, pieces, named=bool(header), notes=notes)


def _parsed(line: str) -> Printed | None:
    """None unless it is values alone, labelled or bare, with a number among them."""
    if len(line) > _LONGEST_LINE:
        return None
    stamp, rest, bracketed = _after_stamp(line)
    if level := _LEVEL.match(rest):
        rest = rest[level.end() :]
    gap = _GAP.match(rest)[0]  # type: ignore[index]
    number = _NUMBERS["," if "." not in rest and _DECIMAL_COMMAS.search(rest) else "."]
    labels: list[str] = []
    cells, at, numeric = [], len(gap), False
    while at < len(rest):
        label = _LABEL.match(rest, at)
        at = label.end() if label else at
        if value := number.match(rest, at):
            has_unit = value[2] and (is_unit(value[2]) or value[2][0] != " ")
            end, numeric = value.end() if has_unit else value.end(1), True
            if not has_unit and value[2] and label and not _LABEL.match(rest, end + 1):
                end = value.end()  # an unknown unit
        elif (
            label
            and not labels
            and (inner := _LABEL.match(rest, at))
            and "=" in inner[0]
            and " " not in inner[1]
        ):
            continue  # the name of what printed the line
        elif label and (word := _WORD.match(rest, at)):
            end = word.end()
        else:
            return None
        again = labels and labels[-1] and rest[at - 1] == " " and rest[at - 2] not in ",;|"
        labels.append(label[1] if label else f"{labels[-1]}+" if again else "")  # 25°C 77°F
        cells.append("nan" if (cell := rest[at:end]).lower() == "ovf" else cell)
        at = _GAP.match(rest, end).end()  # type: ignore[union-attr]
    if not numeric:
        return None
    marks = set(re.findall(r"[,;|\t]", rest[len(gap) :]))
    delimited = not bracketed and (set(gap) & set(",;|\t") or (gap.isspace() and not marks))
    delimited = delimited and not (", " in rest[len(gap) :] and marks.isdisjoint(gap))
    return Printed(stamp, labels, cells, all(labels) or bool(stamp and not delimited))


def _after_stamp(line: str) -> tuple[str, str, bool]:
    line = _SYSLOG_DAY.sub("", _COLOUR.sub("", line).strip())
    if found := _STAMP.match(line):
        stamp = found[1] or found[2]
        if kind_of(stamp) in TIMES or (found[1] and kind_of(stamp) == Kind.NUMBER):
            return stamp, line[found.end() :], bool(found[1])
    return "", line, False


def _header(above: list[str], width: int) -> list[str]:
    """The last line above the values that has a name for each, and perhaps one for the time."""
    for line in reversed(above):
        rest = _after_stamp(line)[1].strip(" ->")
        names = re.split(r" *[,;|\t] *", rest)
        if len(names) - width in (0, 1) and len(names) > 1:
            return names[-width:]
    return []


def _is_spoilt(line: str, labels: list[str]) -> bool:
    """Whether a line that gave no values was meant to, and is no message."""
    rest = _after_stamp(line)[1].strip(" ->")
    return bool(re.match(r"-?\d", rest)) or any(
        re.match(rf"{re.escape(label)} *[:=]", rest) for label in labels
    )
