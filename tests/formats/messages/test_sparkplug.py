import gzip
import random
import re
import zlib
from itertools import chain

import pytest

from streamhmm import HMM, Categorical
from streamhmm.formats.messages.payloads import MAX_BYTES
from streamhmm.formats.messages.sparkplug import plant
from streamhmm.service.intake import stored
from streamhmm.service.state.packing import pack, unpack
from streamhmm.transports.mqtt.rebirths import Rebirths
from tests import sparkplug as sp
from tests.service.intake.feeding import BOILER, PLUG, away, back, found, intake, tick
from tests.sparkplug import field, metric, payload, session, template
from tests.topics import pattern, subscription

ALL = subscription("spBv1.0/#")


def sent(kind, time, *metrics, device="d", to=ALL, seq=None, waited=False, body=None):
    topic = f"spBv1.0/g/{kind}/n" + f"/{device}" * kind.startswith("D")
    return to(time, topic, body or payload(time, *metrics, seq=seq), waited)


def birth(time=0, a=1, b=2, **more):
    metrics = metric("a", a, 0, sp.DOUBLE), metric("B", b, 1, sp.DOUBLE), metric("c", 3, 2)
    return sent("DBIRTH", time, *metrics, **more)


def readings(*messages, model=BOILER, **fields):
    """They must be the same at one stroke as with a restart after each message."""
    together = found(intake(model, **fields), list(chain(*messages)))
    one, apart = intake(model, **fields), []
    for events in messages:
        apart += found(one, events)
        plain, one = unpack(pack(stored.saved(one))), intake(model, **fields)
        stored.restore(one, plain)
    for rejected in (True, False):  # a batch's rejections come ahead of its readings
        ours, theirs = (
            [x for x in xs if (x == "rejected") is rejected] for xs in (apart, together)
        )
        assert ours == theirs
    return apart


def reasons(*messages):
    rejections = []
    list(intake(BOILER).feed(list(chain(*messages)), rejections.append))
    return [each.reason for each in rejections]


def test_data_by_alias_changes_only_its_own_metrics():
    changes = [sent("DDATA", time, metric(time % 3, time)) for time in range(1, 13)]
    assert readings(birth(), *changes)[:5] == [
        (0, 1, 2),
        (1, 1, 1),
        (3, 3, 1),
        (4, 3, 4),
        (6, 6, 4),
    ]


def test_a_new_birth_gives_the_aliases_new_meanings():
    swapped = sent("DBIRTH", 1, metric("a", 5, 1), metric("b", 6, 0))
    assert readings(birth(), swapped, sent("DDATA", 2, metric(0, 7)))[1:] == [(1, 5, 6), (2, 5, 7)]


def test_a_null_or_bad_metric_is_missing_until_its_next_value():
    changes = [metric(0, None), metric(1, 4), metric(0, 5, Quality=192), metric(1, 9, Quality=500)]
    rows = readings(birth(), *(sent("DDATA", t, each) for t, each in enumerate(changes, 1)))
    assert rows[1:] == [(1, None, 2), (2, None, 4), (3, 5, 4), (4, 5, None)]


def test_a_historical_metric_is_not_the_present(caplog):
    mixed = sent("DDATA", 2, metric(0, 99, time=-60, historical=True), metric(1, 4))
    old = sent("DDATA", 1, metric(0, 99, time=-61, historical=True))
    assert readings(birth(), old, mixed) == [(0, 1, 2), (2, 1, 4)]
    assert "historical" in caplog.text


def test_metrics_have_their_own_times_but_a_birth_is_of_now():
    born = sent("DBIRTH", 0, metric("a", 1, 0, time=-9000), metric("b", 2, 1, time=-70))
    batch = [metric(0, 3, time=1), metric(0, 5, time=2), metric(1, 4, time=1.01)]
    assert readings(born, sent("DDATA", 3, *batch)) == [(0, 1, 2), (1.01, 3, 4), (2, 5, 4)]


@pytest.mark.parametrize(
    ("datatype", "at", "written", "meant"),
    [
        (sp.INT8, sp.INT_VALUE, 0xFB, -5),
        (sp.INT16, sp.INT_VALUE, 0xFFFFFFFB, -5),
        (sp.INT32, sp.INT_VALUE, 0xFFFFFFFB, -5),
        (sp.INT64, sp.LONG_VALUE, 2**64 - 5, -5),
        (sp.UINT32, sp.INT_VALUE, 0xFFFFFFFB, 2**32 - 5),
        (sp.UINT32, sp.LONG_VALUE, 7, 7),
        (sp.BOOLEAN, sp.BOOLEAN_VALUE, 1, 1),
        (sp.STRING, sp.STRING_VALUE, "4.5", 4.5),
    ],
)
def test_a_value_has_the_type_that_its_birth_gave(datatype, at, written, meant):
    born = sent("NBIRTH", 0, metric("watts", None, 7, datatype))
    assert readings(born, sent("NDATA", 1, metric(7, written, at=at)), model=PLUG)[1] == (1, meant)


def test_text_is_a_models_symbol():
    model = HMM([1], [[1]], Categorical([[0.5, 0.5]], symbols=["shut", "ajar"]), channels=["door"])
    born = sent("NBIRTH", 0, metric("door", "ajar", 1, sp.STRING, at=sp.STRING_VALUE))
    assert readings(born, model=model) == [(0, 1)]


def test_a_templates_members_are_named_as_in_a_folder():
    definition = template("Motor", metric("amps", 0), is_definition=True)
    motor = template("m1", metric("amps", 4), metric("rpm", 900), alias=5)
    node = sent("NBIRTH", 0, session(0), metric("Node Control/Rebirth", 0), definition, motor)
    assert readings(node, sent("NDATA", 1, template(5, metric("amps", 6))), model=None) == [
        (0, ("m1/amps", 4), ("m1/rpm", 900)),
        (1, ("m1/amps", 6), ("m1/rpm", 900)),
    ]
    assert readings(node, model=None, channels="Node Control/Rebirth") == [(0, 0)]


@pytest.mark.parametrize(("unit", "row"), [("kW", (1, 500)), ("W", (1, 0.5)), ("A", "rejected")])
def test_a_metrics_unit_is_held_to_the_models(unit, row):
    born = sent("NBIRTH", 0, metric("watts", 0, 1, engUnit=unit))
    model = PLUG.replace(units=["W"])
    assert readings(born, sent("NDATA", 1, metric(1, 0.5)), model=model)[1] == row


@pytest.mark.parametrize("compress", [zlib.compress, gzip.compress])
def test_a_compressed_payload_is_opened_up_to_the_limit(compress):
    def squeezed(inner):
        return sent("DDATA", 1, body=field(4, "SPBV1.0_COMPRESSED") + field(5, compress(inner)))

    assert readings(birth(), squeezed(payload(1, metric(0, 7))))[1] == (1, 7, 2)
    assert "over the limit" in reasons(birth(), squeezed(bytes(2 * MAX_BYTES)))[0]


def test_a_silence_is_no_outage_but_a_death_is_at_once():
    changes = [sent("DDATA", time, metric(0, time)) for time in (1, 2)]
    rows = readings(birth(), *changes, [tick(5000)], sent("DDEATH", 5001), birth(5002))
    assert rows[2:] == [(2, 2, 2), "stale g/n/d", (5002, 1, 2)]
    assert "stale g/n/d" not in readings(birth(), *changes, [tick(5000)])


def test_values_are_held_until_the_death_and_no_longer():
    rows = readings(birth(), [tick(2000)], sent("NDEATH", 2005), [tick(3000)], every=10)
    assert rows == [*((time, 1, 2) for time in range(0, 2001, 10)), "stale g/n/d"]


def test_a_death_may_have_gone_unheard_in_an_absence():
    start = birth(), sent("DDATA", 1, metric(0, 5)), [tick(900), away(900), back(950), tick(951)]
    assert "stale g/n/d" not in readings(*start)
    assert "stale g/n/d" in readings(*start, [tick(2000)])


@pytest.mark.parametrize(("number", "time", "dies"), [(5, -9, 1), (4, 2, 0), (6, 2, 1), (6, -9, 0)])
def test_a_nodes_death_ends_its_devices_unless_it_is_of_another_session(number, time, dies):
    born = sent("NBIRTH", 0, session(5), metric("a", 1)), birth(), birth(device="e")
    rows = readings(*born, sent("NDEATH", 2, body=payload(time, session(number))))
    assert rows[3:] == ["stale g/n", "stale g/n/d", "stale g/n/e"] * dies


def test_a_device_that_its_node_no_longer_bears_is_judged_by_its_silence():
    start = birth(), birth(device="e"), birth(1), birth(1, device="e"), sent("NBIRTH", 2), birth(2)
    assert readings(*start, [tick(500)])[5:] == ["stale g/n/e"]


@pytest.mark.parametrize(
    "before",
    [[], birth() + sent("DDEATH", 0), birth() + sent("NBIRTH", 0), birth(device="e")],
    ids=["none", "dead", "node born anew", "another's"],
)
def test_an_alias_with_no_known_birth_is_rejected(before):
    [reason] = reasons(before, sent("DDATA", 1, metric(0, 5)))
    assert "no known birth names the alias 0" in reason
    assert "?rebirth=true" in reason


def test_a_birth_that_cannot_be_read_ends_the_old_aliases():
    damaged, alias = reasons(
        birth(), sent("DBIRTH", 1, body=b"\x12\xff"), sent("DDATA", 2, metric(0, 5))
    )
    assert "not valid Sparkplug B" in damaged
    assert "no known birth" in alias


def test_names_with_no_known_birth_are_read_and_reported(caplog):
    unsigned = sent("DDATA", 2, metric("b", 5, at=sp.INT_VALUE))
    assert readings(sent("DDATA", 1, metric("a", 5)), unsigned) == [(1, 5, None), "rejected"]
    assert "no known birth" in caplog.text


def test_a_gap_in_the_sequence_is_reported(caplog):
    readings(sent("NBIRTH", 0, seq=254), birth(seq=255), sent("DDATA", 1, metric(0, 5), seq=0))
    assert "lost" not in caplog.text
    readings(sent("NBIRTH", 0, seq=0), birth(seq=1), sent("DDATA", 1, metric(0, 5), seq=3))
    assert "lost" in caplog.text


@pytest.mark.parametrize(
    ("topic", "subscribed", "keys"),
    [
        ("spBv1.0/#", "spBv1.0/#", ["g/n", "g/n/d", "g/n/e"]),
        ("spBv1.0/g/DDATA/#", "spBv1.0/g/+/#", ["g/n/d", "g/n/e"]),
        ("spBv1.0/g/NDATA/n", "spBv1.0/g/+/n/#", ["g/n"]),
        ("spBv1.0/+/+/+/{key}", "spBv1.0/+/+/+/#", ["d", "e"]),
        ("spBv1.0/g/DDATA/n/e", "spBv1.0/g/+/n/#", ["g/n/e"]),
        ("spBv1.0/other/#", "spBv1.0/other/#", []),
    ],
)
def test_a_narrow_topic_still_hears_its_births_and_deaths(topic, subscribed, keys):
    to = subscription(topic)
    born = sent("NBIRTH", 0, metric("a", 1), to=to), birth(to=to), birth(device="e", to=to)
    others = [to(0, "spBv1.0/STATE/scada", "ONLINE"), sent("DCMD", 0, metric("a", 9), to=to)]
    rows = readings(*born, *others, sent("NDEATH", 1, to=to))
    assert (pattern(topic).filter, rows[len(keys) :]) == (subscribed, [f"stale {k}" for k in keys])


def test_json_under_the_same_topics_is_read_as_json():
    body = b'{"timestamp": 1772622000000, "seq": 1, "metrics": [{"name": "a", "value": 4}]}'
    assert readings(sent("DDATA", 5, body=body)) == [(0, 4, None)]


def test_a_rebirth_is_asked_for_once_in_a_while_and_only_if_one_is_needed():
    rebirths = Rebirths([""])

    def asked(*messages):
        return [topic for topic, _ in rebirths.requests(list(chain(*messages)))]

    unknown = [sent("DDATA", time, metric(0, 5)) for time in range(40)]
    assert asked(*unknown) == [b"spBv1.0/g/NCMD/n"] * 2
    assert not asked(
        sent("NBIRTH", 80, seq=0), birth(80, seq=1), sent("DDATA", 81, metric(0, 5), seq=2)
    )
    assert asked(sent("DDATA", 82, metric(0, 5), seq=4))
    assert not list(Rebirths([]).requests(unknown[0]))


def test_what_is_remembered_is_limited_and_a_death_frees_it(monkeypatch):
    monkeypatch.setattr(plant, "MOST_METRICS", 6)
    assert not reasons(birth(), birth(), sent("DDEATH", 0), birth(device="e"))
    assert "limit of 6 Sparkplug metrics" in reasons(birth(), birth(device="e"))[0]
    monkeypatch.setattr(plant, "MOST_MEMBERS", 1)
    assert "limit of 1 Sparkplug nodes" in reasons(birth(), birth(device="e"))[0]
    deep = metric("a", 1)
    for _ in range(200):
        deep = template("t", deep)
    assert "not valid Sparkplug B" in reasons(sent("NBIRTH", 0, deep))[0]


@pytest.mark.parametrize("fields", [{}, {"every": 5}, {"model": None}], ids=str)
def test_any_payloads_give_the_same_readings_however_they_are_cut(fields):
    rng, messages = random.Random(0), []

    def some_metric():
        name = rng.choice(["a", "b", "bdSeq", "time", "x" * 300, b"\xff", 0, 1, 2])
        at, value = rng.choice([(13, 1.5), (13, None), (10, 2**32 - 1), (11, 2**64 - 1), (15, "x")])
        more = {"time": rng.choice([None, None, time, 2**50]), "historical": rng.random() < 0.1}
        made = metric(name, value, rng.randrange(3), rng.randrange(14), at=at, **more)
        return template(name, made) if rng.random() < 0.1 else made

    def known(row):  # with no model, a batch's first rows already have its later rows' columns
        return re.sub(r", \('[^']*', None\)", "", repr(row)).replace(",)", ")")

    for time in range(150):
        body = payload(time, *(some_metric() for _ in range(rng.randrange(4))), seq=time)
        while rng.random() < 0.2:
            start = rng.randrange(len(body))
            body = body[:start] + rng.randbytes(1) + body[start + rng.randrange(3) :]
        kind = rng.choice("ND") + rng.choice(["BIRTH", "DATA", "DATA", "DATA", "DEATH"])
        messages.append(sent(kind, time, body=body, device=rng.choice("de")))
    together = found(intake(**{"model": BOILER} | fields), list(chain(*messages)), "g/n/d")
    one = intake(**{"model": BOILER} | fields)
    apart = [row for events in messages for row in found(one, events, "g/n/d")]
    assert sorted(map(known, apart)) == sorted(map(known, together))
    assert 10 < apart.count("rejected") < len(apart) - 3
    assert pack(stored.saved(one))
