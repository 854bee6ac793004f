"""InfluxDB's line protocol, as a grid with one value on each row, like its CSV."""

from collections.abc import Iterator, Sequence

from streamhmm.formats.messages.line_protocol import is_point, parse_point
from streamhmm.formats.tables.batch import BadRow
from streamhmm.formats.tables.grid import Grid, Piece, fold
from streamhmm.formats.tables.text import Text

POINT_COLUMNS = ["_time", "_field", "_value", "key"]


def are_points(head: Sequence[str], wanted: Sequence[str]) -> bool:
    lines = [line for line in head[:100] if line.strip() and not line.startswith("#")]
    # With no tag, time or wanted field, `Reading a=1` could be any program's print.
    points = [
        is_point(line)
        and ("," in line or line.count(" ") > 1 or any(f" {name}=" in line for name in wanted))
        for line in lines
    ]
    return 2 * sum(points) > len(points)


def points_grid(text: Text, key: str | None, wanted: Sequence[str]) -> Grid:
    """The key is the measurement with its tags, unless one tag is named."""
    tags = [key] if key and key not in ("key", "none") else []
    names, asked = [*POINT_COLUMNS, *tags], set(map(fold, wanted))

    def pieces() -> Iterator[Piece]:
        for lines in text:
            numbers, rows, bad = [], [], list(lines.bad)
            for number, line in enumerate(lines.texts, lines.first):
                try:
                    if not (point := parse_point(line)):
                        continue
                except ValueError as error:
                    bad.append(BadRow(number, str(error)))
                    continue
                if tags and tags[0] not in point.tags:
                    if not asked or asked.intersection(map(fold, point.fields)):
                        bad.append(BadRow(number, f"the line has no tag {key!r}"))
                    continue
                time = "" if point.time is None else str(point.time)
                keys = [point.series, *(point.tags[tag] for tag in tags)]
                rows += [[time, name, str(value), *keys] for name, value in point.fields.items()]
                numbers += [number] * len(point.fields)
            yield Piece.of_rows(numbers, rows, len(names), bad)

    return Grid(names, pieces, decimal=".")
