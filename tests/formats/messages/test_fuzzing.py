"""Seeded fuzzing: whatever the bytes, the decoders give readings or reasons and never raise."""

import json
import math
import random
from zoneinfo import ZoneInfo

import msgpack
import pytest

from streamhmm import HMM, Gaussian, Route
from streamhmm.engine.readings import Readings
from streamhmm.formats.events import End, Tick
from streamhmm.formats.messages.decoder import MessageDecoder
from streamhmm.formats.messages.framing import framing_of
from streamhmm.service.intake import stored
from streamhmm.service.intake.intake import Ended, Intake
from streamhmm.service.rejections import Rejections
from streamhmm.service.state.packing import pack
from tests.events import message
from tests.formats.messages.test_messages import read

MODEL = HMM([1], [[1]], Gaussian([[0, 0]], [[1, 1]]), channels=["a", "b.c"])
NAMES = ["a", "A", "b", "c", "b.c", "key", "time", "Time", "", ".", "ß", "1"]
NAMES += ["name", "value", "timestamp", "unit"]
LEAVES = [None, True, 0, -1, 2**63, 1e308, math.inf, math.nan, 1.5, 1772622000, "", "x", "ON", "4"]
LEAVES += ["unavailable", "2026-03-04", "0001-01-01T00:00+23:59", "²", "9" * 5000, "\0"]
PACKED_ONLY = [b"x", msgpack.ExtType(1, b"x"), msgpack.Timestamp(2**62), msgpack.Timestamp(5)]
SPLICES = [b"[" * 40, b"\x91" * 40, b"\\ud800", b"1e999", b"9" * 5000, b"\xdd\xff\xff\xff\xff"]
SPLICES += [b"nan", b"-inf", b"\0", b'[{"name":"a","value":1}]']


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
    intake, events = Intake(Route((), model, every=every)), []
    for now in range(1772622000, 1772624000):
        channel = rng.choice([None, None, "a", "b"])
        events += [message(payload(rng), rng.choice("pqr"), now, channel), Tick(now)]
    for item in intake.feed(events, rejections.add):
        if isinstance(item, Readings):
            readings += len(item)
            assert all(map(math.isfinite, item.times))
            if model:
                model.filter(item.values)
    assert readings > 50
    assert rejections.count > 50
    assert pack(stored.saved(intake))
    assert isinstance([*intake.feed([End()], rejections.add)][-1], Ended)


def sound(rng, time):
    fields = {
        "key": rng.choice(["p", 7]),
        "a": rng.random(),
        "b": {"c": 1},
        "time": rng.choice(time),
    }
    if rng.random() < 0.1:
        fields[rng.choice(["a", "b", "key", "time", rng.choice(NAMES)])] = value(rng, LEAVES, 1)
    return fields


@pytest.mark.parametrize("encode", [lambda x: json.dumps(x).encode(), msgpack.packb, lambda x: x])
@pytest.mark.parametrize(
    "time",
    [[1772622000, 1.5], [1772622000123], ["2026-03-04T11:00:00.123456789", "2026-03-04 11:00Z"]],
)
def test_messages_give_together_what_they_give_alone(encode, time):
    rng, decoder = random.Random(0), MessageDecoder(MODEL, timezone=ZoneInfo("Asia/Tokyo"))
    for _ in range(60):
        payloads = [
            encode(sound(rng, time)) if rng.random() < 0.97 else payload(rng) for _ in range(20)
        ]
        alone = [read(decoder, [each]) for each in payloads]
        expected = tuple([item for each in alone for item in each[part]] for part in (0, 1))
        assert repr(read(decoder, payloads)) == repr(expected)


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
