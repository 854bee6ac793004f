"""MQTT topic filters, in which one level may name the sensor."""

_KEY = "{key}"


class TopicPattern:
    """A filter such as plant/{key}/data, plant/+/data or plant/#."""

    def __init__(self, text: str) -> None:
        if not text:
            raise ValueError("the URL names no topic: write mqtt://HOST/plant/{key}/data")
        levels = text.split("/")
        for position, level in enumerate(levels, 1):
            wildcard = level in ("+", _KEY) or (level == "#" and position == len(levels))
            if not wildcard and not set(level).isdisjoint("+#{}"):
                raise ValueError(
                    f"cannot subscribe to {text!r} because of {level!r}: "
                    "+ and {key} each stand for one whole level, and # for the last ones"
                )
        if levels.count(_KEY) > 1:
            raise ValueError(f"cannot subscribe to {text!r}: only one level can be {_KEY}")
        self.filter = text.replace(_KEY, "+")
        if levels[0] == "$share":  # $share/GROUP/ is no part of the messages' topics
            levels = levels[2:]
        self._key_level = levels.index(_KEY) if _KEY in levels else None

    def key_of(self, topic: str) -> str | None:
        return None if self._key_level is None else topic.split("/")[self._key_level]
