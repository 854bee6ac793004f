from urllib.parse import unquote

import pytest

from streamhmm.transports.addresses import Address
from streamhmm.transports.mqtt.topics import TopicPattern, as_level
from streamhmm.transports.sources import sources_named


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("mqtt://broker/plant/#", Address("mqtt", "broker", None, "plant/#")),
        ("MQTT://[::1]:1884//a b?/+", Address("mqtt", "::1", 1884, "/a b?/+")),
        ("mqtt://me:p%2F#@broker/a@b", Address("mqtt", "broker", None, "a@b", "me", "p/#")),
        ("tcp://:9000", Address("tcp", "127.0.0.1", 9000, "")),
    ],
)
def test_urls_keep_their_topics_and_default_to_loopback(url, address):
    assert Address.parse(url) == address


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("mqtt://me:secret@broker", "names no topic"),
        ("mqtt://me:secret@broker:port/a", "a port is a number"),
        ("mqtt://me:secret/@broker/a", "%2F"),
        ("mqtt://me:/secret@broker/a", "%2F"),
        ("mqtt:/me:secret@broker/a", "write mqtt://HOST"),
        ("mqtts//me:secret@broker/a", "write mqtts://HOST"),
        ("mqtt://me:secret@broker/a/#/b", "because of '#'"),
        ("mqtt://broker/pump{key}", "one whole level"),
        ("mqtt://broker/{key}/{key}", "only one level"),
        ("http://me:secret@broker/a", "mqtt://, mqtts://, tcp://"),
        ("mqtt://broker/{channel}/{channel}", "only one level"),
        ("tcp://127.0.0.1", "tcp://HOST:PORT"),
        ("udp://127.0.0.1:9/a", "udp://HOST:PORT"),
        ("unix://", "names no file"),
    ],
)
def test_a_wrong_url_is_explained_without_its_password(url, reason):
    with pytest.raises(ValueError, match=reason) as error:
        sources_named([url], open_table=None)
    assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    ("pattern", "topic_filter", "key"),
    [
        ("plant/{key}/#", "plant/+/#", "pump1"),
        ("plant/+/data", "plant/+/data", None),
        ("$share/group/plant/{key}/data", "$share/group/plant/+/data", "pump1"),
    ],
)
def test_a_level_of_the_topic_can_be_the_key(pattern, topic_filter, key):
    assert TopicPattern(pattern).filter == topic_filter
    assert TopicPattern(pattern).message(b"", "plant/pump1/data", 0).key == key


def test_a_level_can_be_the_channel_and_the_rest_then_names_the_sensor():
    topic = "boiler/sensor/heat/state"
    named = TopicPattern("{key}/+/{channel}/state").message(b"1", topic, 0)
    unnamed = TopicPattern("+/sensor/{channel}/#").message(b"1", topic, 0)
    assert (named.key, named.channel) == ("boiler", "heat")
    assert (unnamed.key, unnamed.channel) == ("boiler/sensor/state", "heat")


@pytest.mark.parametrize(
    ("one", "other", "overlap"),
    [
        ("a/#", "a", True),
        ("#", "b/{key}", True),
        ("a/+/c", "a/{key}/c", True),
        ("$share/g/a/b", "a/{key}", True),
        ("a/+", "a/{key}/c", False),
        ("a/{key}/data", "a/{key}/state", False),
        ("a/b/#", "a", False),
    ],
)
def test_whether_two_patterns_share_a_topic(one, other, overlap):
    one, other = TopicPattern(one), TopicPattern(other)
    assert one.overlaps(other) == other.overlaps(one) == overlap


@pytest.mark.parametrize("key", ["a/b", "+", "#", "$SYS", "50%2F", "a\0\n\x85\uffff", "kjøkken 1"])
def test_any_key_is_one_level_and_can_be_read_back(key):
    level = as_level(key)
    assert level.isprintable()
    assert set(level).isdisjoint("/+#$")
    assert unquote(level) == key
