"""What a user may say about a table, where it cannot be told from the table itself."""

from dataclasses import dataclass
from datetime import tzinfo


@dataclass(frozen=True)
class TableOptions:
    """A column is given by its name, in any letter case, or by its position from 1.

    Whatever is left empty is found from the table.
    """

    channels: tuple[str, ...] = ()
    time: str | None = None  # one column, its parts with commas between, or "none"
    key: str | None = None  # one column or several, or "none"
    labels: str | None = None
    timezone: tzinfo | None = None  # of the times that name no zone
    date_order: str | None = None  # "dmy", "mdy" or "ymd"
    decimal: str | None = None  # "." or ","
    separator: str | None = None
    sheet: str | None = None  # of a workbook
    units: tuple[str, ...] = ()  # in which the channels are wanted, if there is no model
    epoch: str | None = None  # "1900" or "1904", if times are seconds from then
