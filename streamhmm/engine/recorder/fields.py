"""Which types of record have which fields, for outputs whose columns are fixed beforehand."""

from collections.abc import Collection

_FURTHER = {
    "alarm": ("kind", "message"),
    "notice": ("kind", "message"),
    "episode": ("start", "end", "seconds", "readings", "means"),
    "cycle": ("running", "start", "remaining", "end", "seconds", "integrals"),
    "progress": ("running", "start", "remaining"),
}


def further_fields(types: Collection[str]) -> list[str]:
    """Those that these types have beyond an estimate's, `previous` and `channels`."""
    fields = (name for kind, names in _FURTHER.items() if kind in types for name in names)
    return list(dict.fromkeys(fields))
