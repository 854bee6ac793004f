import pytest

from streamhmm.transports.addresses import Address
from streamhmm.transports.sources import sources_named
from streamhmm.transports.topics import TopicPattern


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
        ("mqtt://me:secret@broker/a/#/b", "because of '#'"),
        ("mqtt://broker/pump{key}", "one whole level"),
        ("mqtt://broker/{key}/{key}", "only one level"),
        ("http://me:secret@broker/a", "mqtt:// or tcp://"),
        ("tcp://127.0.0.1", "tcp://HOST:PORT"),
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
    assert TopicPattern(pattern).key_of("plant/pump1/data") == key
