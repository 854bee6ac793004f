"""The records of alarms and notices."""

from collections.abc import Iterator
from itertools import compress

from streamhmm.engine.findings import KINDS, Finding
from streamhmm.engine.recorder.rule import Caused, Memories, Rule, Turn, Update, as_filtered
from streamhmm.kernels.runtime.layout import Array, Fields, Layout
from streamhmm.model.hmm import HMM
from streamhmm.presentation.describe import channel_names

_CODES = {kind: code for code, kind in KINDS.items()}
ACCEPTED = "the readings now count as normal"


class AlarmRule(Rule):
    """A record for each finding, and for an alarm's end that a new model brought."""

    after_smoothed = False

    def __init__(self, model: HMM, memory: Layout) -> None:
        self._found_as = channel_names(model)
        self._names = model.channels or tuple(map(str, range(model.channel_count)))
        start = memory.reserve("alarm/channels", model.channel_count)
        self._flags = slice(start, start + model.channel_count)
        self._kind = memory.reserve("alarm/kind", 1, start=_CODES["level"])

    def update(self, turn: Turn, batch: Update) -> Iterator[Caused]:
        findings = batch.estimates.findings
        if not (findings or len(batch.flips)):
            return
        said = {finding.row for finding in findings if finding.type == "alarm"}
        flips = set(batch.flips.tolist())
        unsaid = [(row, None) for row in flips - said]
        for row, found in sorted([*unsaid, *((f.row, f) for f in findings)], key=lambda e: e[0]):
            memory = turn.rows[turn.sensors[row]]
            finding = found or self._recalled(row, memory, bool(batch.estimates.alarm[row]))
            flags = [name in finding.channels for name in self._found_as]
            words = {"kind": finding.kind, "message": finding.message}
            if finding.type == "alarm":
                if finding.on and row not in flips:
                    words["previous"] = KINDS[int(memory[self._kind])]
                memory[self._flags], memory[self._kind] = flags, _CODES[finding.kind]
            if finding.type in turn.types:
                channels = tuple(compress(self._names, flags))
                yield row, as_filtered(finding.type, row, turn, batch, channels=channels, **words)

    def inherit(self, fields: Fields, earlier: Memories) -> None:
        fields["alarm/kind"] = earlier.fields["alarm/kind"]
        for name, flags in zip(earlier.channels, earlier.fields["alarm/channels"].T, strict=True):
            if name in self._names:
                fields["alarm/channels"][:, self._names.index(name)] = flags

    def standing(self, memory: Array) -> tuple[str, tuple[str, ...]]:
        """The kind and the channels of a sensor's last alarm."""
        return KINDS[int(memory[self._kind])], tuple(compress(self._names, memory[self._flags]))

    def _recalled(self, row: int, memory: Array, on: bool) -> Finding:
        channels = tuple(compress(self._found_as, memory[self._flags]))
        message = "the alarm goes on" if on else ACCEPTED
        return Finding(row, "alarm", on, KINDS[int(memory[self._kind])], channels, message)
