import random
from itertools import product
from urllib.parse import unquote

import pytest
from paho.mqtt.client import topic_matches_sub

from streamhmm.transports.mqtt.topics import as_level, disjoint, overlap
from tests.topics import pattern


@pytest.mark.parametrize(
    ("text", "topic", "named"),
    [
        ("plant/{key}/#", "plant/pump1/data", ("pump1", None)),
        ("plant/+/data", "plant/pump1/data", (None, None)),
        ("plant/+/data", "plant/pump1", None),
        ("$share/group/plant/{key}/data", "plant/pump1/data", ("pump1", None)),
        ("$queue/plant/{key}/data", "plant/pump1/data", ("pump1", None)),
        ("$queue/plant/{key}/data", "$queue/plant/pump1/data", ("pump1", None)),
        ("v1.0/{key}", "v1/0/pump1", ("pump1", None)),
        ("{key}/+/{channel}/state", "boiler/sensor/heat/state", ("boiler", "heat")),
        ("+/sensor/{channel}/#", "boiler/sensor/heat/state", ("boiler/sensor/state", "heat")),
    ],
)
def test_levels_of_the_topic_can_be_the_key_and_the_channel(text, topic, named):
    assert pattern(text).read(topic) == named


def test_filters_match_overlap_and_merge_as_paho_matches_them():
    rng = random.Random(0)
    topics = ["/".join(levels) for n in (1, 2, 3, 4) for levels in product("abc", repeat=n)]

    def matched(topic_filter):
        return {topic for topic in topics if topic_matches_sub(topic_filter, topic)}

    for _ in range(60):
        levels = ([*rng.choices("ab+", k=rng.randrange(3)), rng.choice("ab+#")] for _ in range(3))
        one, other, _ = filters = ["/".join(each) for each in levels]
        assert set(filter(pattern(one).read, topics)) == matched(one)
        assert overlap(one, other) == bool(matched(one) & matched(other))
        covered = [topic for each in disjoint(filters) for topic in matched(each)]
        assert len(covered) == len(set(covered))
        assert set(covered) >= set().union(*map(matched, filters))


@pytest.mark.parametrize("key", ["a/b", "+", "#", "$SYS", "50%2F", "a\0\n\x85\uffff", "kjøkken 1"])
def test_any_key_is_one_level_and_can_be_read_back(key):
    level = as_level(key)
    assert level.isprintable()
    assert set(level).isdisjoint("/+#$")
    assert unquote(level) == key
