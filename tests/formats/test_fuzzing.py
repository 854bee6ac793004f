"""Seeded fuzzing: whatever the bytes, the decoders give readings or reasons and never raise."""

import json
import math
import random

import msgpack
import pytest

from streamhmm import HMM, Gaussian
from streamhmm.formats.events import End, Message, Readings, Rejection, Tick
from streamhmm.formats.messages.decoder import MessageDecoder
from streamhmm.formats.messages.framing import framing_of
from streamhmm.service.intake import Intake
from streamhmm.service.rejections import Rejections

MODEL = HMM([1], [[1]], Gaussian([[0, 0]], [[1, 1]]), channels=["a", "b.c"])
NAMES = ["a", "A", "b", "c", "b.c", "key", "time", "Time", "", ".", "ß", "1"]
LEAVES = [None, True, 0, -1, 2**63, 1e308, math.inf, math.nan, 1.5, 1772622000, "", "x", "ON", "4"]
LEAVES += ["unavailable", "2026-03-04", "0001-01-01T00:00+23:59", "²", "9" * 5000, "\0"]
PACKED_ONLY = [b"x", msgpack.ExtType(1, b"x"), msgpack.Timestamp(2**62), msgpack.Timestamp(5)]
SPLICES = [b"[" * 40, b"\x91" * 40, b"\\ud800", b"1e999", b"9" * 5000, b"\xdd\xff\xff\xff\xff"]


def value(rng, leaves, depth=3):
    if not depth or rng.random() < 0.4:
        return rng.choice(leaves)
    items = [value(rng, leaves, depth - 1) for _ in range(rng.randrange(4))]
    return items if rng.random() < 0.3 else {rng.choice(NAMES): item for item in items}


def payload(rng):
    if rng.random() < 0.5:
        data = json.dumps(value(rng, LEAVES)).encode()
    else:
        data = msgpack.packb(value(rng, LEAVES + PACKED_ONLY))
    while rng.random() < 0.3:
        start = rng.randrange(len(data) + 1)
        splice = rng.choice([b"", rng.randbytes(1), rng.choice(SPLICES)])
        data = data[:start] + splice + data[start + rng.randrange(3) :]
    return data


@pytest.mark.parametrize("every", [None, 60])
@pytest.mark.parametrize("model", [MODEL, None], ids=["model", "no model"])
@pytest.mark.parametrize("seed", range(3))
def test_any_payload_gives_readings_that_the_model_takes_or_reasons(model, every, seed):
    rng, rejections, readings = random.Random(seed), Rejections(), 0
    intake = Intake(MessageDecoder(model), model, every=every)
    events = []
    for now in range(1772622000, 1772624000):
        channel = rng.choice([None, None, "a", "b"])
        events += [Message(payload(rng), rng.choice("pqr"), now, None, channel), Tick(now)]
    for event in intake.feed(events):
        if isinstance(event, Rejection):
            rejections.add(event)
        elif isinstance(event, Readings):
            readings += len(event)
            assert all(map(math.isfinite, event.times))
            if model:
                model.filter(event.values)
    assert readings > 50
    assert rejections.count > 50
    assert msgpack.packb([intake.snapshot_of(key) for key in intake.keys()])  # noqa: SIM118
    assert isinstance([*intake.feed([End()])][-1], End)


def frames(stream, size):
    framing, found = framing_of(stream), []
    try:
        for start in range(0, len(stream) + size, size):
            found.extend(framing.feed(stream[start : start + size]))
    except ValueError:
        found.append("damaged")
    return found


def test_any_stream_gives_the_same_payloads_however_it_is_cut():
    rng = random.Random(0)
    for _ in range(300):
        stream = rng.choice([b"", b"\n"]).join(payload(rng) for _ in range(5))
        assert frames(stream, rng.randint(1, 50)) == frames(stream, len(stream) + 1)
