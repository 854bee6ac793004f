"""Numbers as people write them."""

import math
import re
import unicodedata
from decimal import Decimal
from typing import Any

from streamhmm.kernels.cells.digits import COMMAED_OR_GROUPED, POINTED_OR_GROUPED
from streamhmm.model.units import is_unit, power_between

MISSING = frozenset({"", "nan", "na", "n/a", "#n/a", "null", "unavailable", "unknown"})
_NO_NUMBER = MISSING | {"none", "-", "--", "---", "?", "#div/0!", "#value!", "#num!", "#ref!"}
# What PI and other historians write in place of a value.
_NO_NUMBER |= {"bad", "bad input", "no data", "i/o timeout", "comm fail", "shutdown", "intf shut"}
_NO_NUMBER |= {"pt created", "scan off", "calc failed", "(null)"}
SWITCHES = {"on": 1.0, "off": 0.0, "true": 1.0, "false": 0.0}

_UNIT = re.compile(r"(?<=\d) ?(?![eE][-+]?\d)(?:[°%*]|[^\W\d_])\S{0,7}$")
_FORMS = {
    mark: re.compile(
        rf"(?:[+-] {{0,6}})?(?:[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+(?:[{mark}]\d*)?"
        rf"|\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?|[+-]?inf(?:inity)?",
        re.IGNORECASE,
    )
    for mark, group in (".,", ",.")
}


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _NO_NUMBER


def split_unit(cell: str) -> tuple[str, str]:
    """A cell such as `21.5 °C`, as its digits and its unit."""
    text = unicodedata.normalize("NFKC", cell).strip().replace("\N{MINUS SIGN}", "-")
    unit = _UNIT.search(text)
    if unit and (unit[0][0] in " °%" or is_unit(unit[0])):  # 25.1C is a number, and 2nd is not
        return text[: unit.start()], unit[0].strip()
    return text, ""


def by_mark(digits: str) -> dict[str, float]:
    """The number under each decimal mark that fits: none for text, two for 1,234."""
    return {
        mark: float(re.sub(rf"[{group} ']", "", digits).replace(mark, "."))
        for mark, group in (".,", ",.")
        if _FORMS[mark].fullmatch(digits)
    }


def roughly(cell: str) -> float:
    """The number, whatever its unit and with any comma for a point; else NaN."""
    try:
        return float((cell if cell[-1:].isdigit() else split_unit(cell)[0]).replace(",", "."))
    except ValueError:  # it may have thousands separators
        numbers = by_mark(split_unit(cell)[0]) if cell[-1:].isdigit() else {}
        return next(iter(numbers.values()), math.nan)


def may_be_grouped(forms: Any, decimal: str | None) -> Any:
    """Marks the plain decimals, such as 1,234, whose mark is not known to be the decimal one."""
    return forms == (POINTED_OR_GROUPED if decimal == "," else COMMAED_OR_GROUPED)


def read_number(cell: str, decimal: str | None, unit: str = "") -> float:
    """A cell's number, NaN if it is missing. It may carry `unit` or a multiple, but no other."""
    word = cell.strip().lower()
    if word in _NO_NUMBER or word in SWITCHES:
        return SWITCHES.get(word, math.nan)
    digits, own_unit = split_unit(cell)
    numbers = by_mark(digits)
    power = power_between(own_unit, unit) if own_unit else 0
    if not numbers or power is None:
        raise ValueError(f"{cell!r:.60} is not a number" + (f" in {unit!r}" if unit else ""))
    if power:  # by its digits, so that 2.06 kW is the very number that 2060 W is
        numbers = {mark: float(Decimal(repr(n)).scaleb(power)) for mark, n in numbers.items()}
    if decimal in numbers:
        return numbers[decimal]
    if len(numbers) == 2 and "," in digits:
        raise ValueError(
            f"{cell!r:.60} could be {numbers[',']:g} or {numbers['.']:g}: "
            "give the decimal mark with --decimal , or --decimal ."
        )
    return next(iter(numbers.values()))
