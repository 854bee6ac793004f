"""An intake as plain data, with each field by name. It shares nothing that will change."""

from math import inf, nan
from typing import Any

import numpy as np
from msgspec.structs import asdict

from streamhmm.kernels.intake import desk
from streamhmm.service.intake.intake import Intake
from streamhmm.service.intake.joining import Joint


def saved(intake: Intake) -> dict[str, Any]:
    ledger, numbers = intake.ledger, list(intake.ledger.numbers.values())
    fields, joints = ledger.fields, intake.joiner.joints.items()
    return {
        "keys": list(ledger.numbers),
        "columns": dict(zip(desk.STARTS, ledger.rows[numbers].T, strict=True)),
        "held": ledger.held[numbers],
        "fields": fields and [list(fields[number]) for number in numbers],
        "parked": {ledger.keys[number]: list(reports) for number, reports in ledger.parked.items()},
        "joints": {key: asdict(each) | {"parts": list(each.parts)} for key, each in joints},
        "strangers": dict(intake.strangers),
        "sparkplug": intake.decoder.plant.saved(),
        "deaf": sorted(intake.deaf),
        "back": ledger.back,
        "lagged": intake.joiner.lagged,
        "latest": intake.latest,
    }


def restore(intake: Intake, plain: dict[str, Any], *, same_values: bool = True) -> None:
    """Into a new intake. Unless the values mean the same in it, none is held until the next."""
    ledger, count = intake.ledger, len(plain["keys"])
    for key in plain["keys"]:
        ledger.add(key)
    for position, name in enumerate(desk.STARTS):
        if name in plain["columns"] and (same_values or name not in ("start", "steps", "unused")):
            ledger.rows[:count, position] = plain["columns"][name]
    intake.strangers, intake.deaf = dict(plain["strangers"]), set(plain["deaf"])
    intake.latest, ledger.clock[:] = plain["latest"], (nan, plain["back"], -inf)
    intake.joiner.lagged = plain.get("lagged", -inf)
    intake.decoder.plant.restore(plain.get("sparkplug", ()))
    if not same_values:
        return
    if ledger.fields is not None and count:
        ledger.fields[:] = map(list, plain["fields"])
        ledger.resize(len(ledger.rows), max(1, np.shape(plain["held"])[1]))
    if count:
        ledger.held[:count, : np.shape(plain["held"])[1]] = plain["held"]
    for key, reports in plain["parked"].items():
        ledger.parked[ledger.numbers[key]] = list(reports)
    for key, fields in plain["joints"].items():
        intake.joiner.restore(key, Joint(**fields))
