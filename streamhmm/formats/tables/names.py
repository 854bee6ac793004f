"""What a column's name hints at. The cells have their say in `roles.py`."""

import re
from collections.abc import Iterable
from enum import IntEnum, auto
from functools import lru_cache

from streamhmm.model.units import is_unit

_TIME_UNITS = {
    1e-9: "ns nsec nanos nanoseconds",
    1e-6: "us \N{MICRO SIGN}s \N{GREEK SMALL LETTER MU}s usec micros microseconds",
    1e-3: "ms msec millis milliseconds",
    1.0: "s sec secs seconds",
    60.0: "min mins minutes",
    3600.0: "h hr hrs hours",
    86_400.0: "days",
}
_SECONDS_IN = {unit: seconds for seconds, units in _TIME_UNITS.items() for unit in units.split()}

# The patterns are of whole names, as `spaced` spells them.
_TIME = (
    "time|time ?stamp|date|date ?time|t stamp|epoch|zeit|zeitstempel|zeitpunkt|uhrzeit|datum|fecha"
    "|hora|tiempo|heure|horodatage|temps écoulé|ora|tijd|tid|czas|время|дата|时间|日時|時刻"
    "|yyyymmdd|(matlab )?date ?num"
)
_UNIT = f"( ?({'|'.join(_SECONDS_IN)}|utc))?"
TIME = re.compile(rf"((unix|elapsed) ?)?({_TIME}|created at|last changed){_UNIT}")
SHORT_TIME = re.compile(
    r"(t|ts|(tv )?secs?|seconds?|elapsed|millis|micros|ms|x value|time (since )?(boot|start))"
    r"( [mun]?s(ec)?)?( \d+)?"
)
TIME_WORD = re.compile(
    rf"(.* )?({_TIME}|ts|stamp|utc|unix|clock|uptime|elapsed|millis)( .*)?|.* at"
)
STEP = re.compile(r"delta [xt]|dt|x? ?increment|sampl(e|ing) (interval|period)")
COUNTER = re.compile(
    r"|no|nr|index|row|record|seq|unnamed 0|index level 0|year|month|day|hour|minute"
)
IDENTIFIER = re.compile(
    r"(.* )?(id|oid|uid|uuid|serial|sn|mac|addr|address|eui|deveui|imei)( no| number)?"
)
# Often blank throughout. A number stands in for no name.
REMARK = re.compile(r"(.* )?(note|comment|remark|event|error|message|label|mark)s?|\d+")
RECEPTION = re.compile(r"(.* )?(rssi|snr|lqi|link ?quality)|noise|freq ?\d?|sequence num")
# Of a table with one value on each row.
_TYPE = "real|float|double|numeric|number|int|integer|bigint|long|bool|boolean"
VALUE = re.compile(
    rf"(var|v|tag|measure|{_TYPE})? ?(value|val)( ?({_TYPE}))?|reading|(mess)?wert|valor"
)
TAG = re.compile(
    r"(tag|var|variable|(data ?)?point|item|signal|metric|measure|parameter|param|register"
    r"|property|attribute) ?(name|path|id|index)?"
    r"|value ?(name|id)|field|entity id|measurement|quantity|node id"
    r"|((sensor|measurement|reading) ?)?type"
)
UNIT = re.compile(r"(eng|engineering|y)? ?units?( label| of measurement)?|uom|einheit")
QUALITY = re.compile(
    r"(?:(.*) )??(?:opc ?|data ?)?"
    r"(quality|validity|valid|status|integrity|qualität|questionable|good|q)"
    r"(?: ?(?:code|detail|flag))?"
)
_SYMBOLS = {"t": "temperature", "h": "humidity", "p": "pressure", "v": "voltage"}
_QUANTITIES = re.compile(
    r"\b(?:(temp(?:eratur[ea]?)?)|(hum(?:id|idity)?|rh)|(press?(?:ure)?|baro)|(volt(?:s|age)?)"
    r"|(current|amps)|(power|watts)|(energy|kwh)|(co2)|(lux|illuminance)|(flow)|(speed|rpm)"
    r"|(vibration)|(torque)|(level)|(frequency)|(moisture))\d*\b"
)

_DEVICE = "sensor|device|machine|station|entity|asset|node|host"
_THING = (
    f"{_DEVICE}|dev|name|unit|meter|module|mote|slave|channel|ch|probe|logger|source|topic|site|location"
    "|room|zone|line|plant|pump|motor|tank|turbine|inverter|equipment|plug|gerät|engine"
)
MACHINE = re.compile(rf"unit|machine|engine|serial|({_THING}|serial) ?(id|no|nr|num|number)")
_IN_NAME = re.compile(r" ?[\[(] ?([^\[\]()]+?) ?[\])]$|, (\S+)(?: \(.*)?$|_([kKmM]?[Ww]h?)$")


class Naming(IntEnum):
    """How surely a name is that of a key."""

    STATE = auto()  # what a sensor is in, and not which it is
    NONE = auto()
    THING = auto()
    IDENTIFIER = auto()
    DEVICE = auto()
    DEVICE_ID = auto()
    KEY = auto()


_NAMINGS = {
    Naming.KEY: re.compile("key"),
    Naming.DEVICE_ID: re.compile(rf"({_DEVICE}) ?(id|name)"),
    Naming.DEVICE: re.compile(rf"{_DEVICE}|id|tag ?(name|path)?|var ?name|field"),
    Naming.IDENTIFIER: re.compile(rf"{IDENTIFIER.pattern}|({_THING}) ?(id|no|nr|num|number)"),
    Naming.THING: re.compile(rf"(.* )?({_THING})|model"),
    Naming.STATE: re.compile(r"(.* )?(state|status|mode|label|class|event|quality|validity)"),
}


@lru_cache(maxsize=4096)
def spaced(name: str) -> str:
    """The words in lower case, without a remark: `device id` of DeviceID and of `device_id (#)`."""
    return " ".join(_words(re.sub(r"(?<=\w)( ?[\[(].*[\])]|,.*)$", "", name[:200])))


def seconds_in(name: str) -> float:
    """Of the unit in which a time's name ends, as in `Time (ms)` and `TimeUS`; else 1."""
    return _SECONDS_IN.get(["", *_words(name.replace("mS", "ms").replace("uS", "us"))][-1], 1.0)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_like(name: str, pattern: re.Pattern[str]) -> bool:
    return bool(pattern.fullmatch(spaced(name)))


def naming(name: str) -> Naming:
    return next((kind for kind, words in _NAMINGS.items() if is_like(name, words)), Naming.NONE)


def quantities(texts: Iterable[str]) -> set[int | None]:
    """A number for each quantity that is named. In `flow temperature` the last word counts.

    A letter such as t is a symbol if that makes quantities of most names, and else a label.
    """
    own = list(map(spaced, texts))
    spelt = [_SYMBOLS.get(name.rstrip("0123456789 "), name) for name in own]
    most = 2 * sum(1 for name in spelt if _QUANTITIES.search(name)) > len(own)
    found = (list(_QUANTITIES.finditer(name)) for name in (spelt if most else own))
    return {words[-1].lastindex for words in found if words}


def without_unit(name: str) -> tuple[str, str]:
    """`Power (kW)` as Power and kW. The unit is "" if the name ends in none that is known."""
    found = _IN_NAME.search(name[:200])
    if found and is_unit(unit := found[found.lastindex or 0]):
        return name[: found.start()], unit
    return name, ""
