"""A workbook's sheet as delimited text, which has titles, units and footers like any other."""

import csv
import io
import zipfile
from datetime import datetime
from pathlib import Path
from typing import Any

from streamhmm.formats.tables.grid import fold, listed

WORKBOOK_STARTS = (b"PK\3\4", b"\xd0\xcf\x11\xe0")
_MOST_BYTES = 1 << 30  # once unpacked
_MINOR = 10  # a sheet with so many times fewer rows of numbers than another is a note beside it


def sheet_as_text(path: Path, sheet: str | None) -> tuple[bytes, list[str]]:
    """Tab-separated, a line for each row; and what the user should know was decided."""
    try:
        from python_calamine import CalamineError, CalamineWorkbook
    except ImportError:
        raise ValueError("a workbook needs an extra: pip install 'streamhmm[excel]'") from None
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(part.file_size for part in archive.infolist()) > _MOST_BYTES:
                    raise ValueError("the workbook is over 1 GB unpacked: save the sheet as CSV")
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        names = book.sheet_names
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            for place, name in enumerate(names, 1)
            if sheet is None
            or fold(sheet) == fold(name)
            or (sheet not in names and sheet == str(place))
        }
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"this is an archive, or a locked or damaged workbook ({error})") from None
    if not sheets:
        raise ValueError(f"no sheet {sheet!r}: the sheets are {listed(names)}; choose with --sheet")
    sizes = {name: sum(map(_has_digits, rows)) for name, rows in sheets.items()}
    name, *others = [
        name for name in sheets if _MINOR * sizes[name] > max(sizes.values())
    ] or sheets
    if others and sizes[name]:
        raise ValueError(f"the sheets {listed([name, *others])} hold numbers: choose with --sheet")
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerows(map(_cell, row) for row in sheets[name])
    return text.getvalue().encode(), [f"the sheet is {listed([name])}"] * (len(names) > 1)


def _has_digits(row: list[Any]) -> bool:
    return any(type(cell) is not str or cell[:1].isdigit() for cell in row)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e18 else repr(value)
    return value.isoformat() if isinstance(value, datetime) else " ".join(str(value).split())
