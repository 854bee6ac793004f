import random
import re

import pytest

from streamhmm.transports.addresses import Address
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
        ("mqtt://me:1883/secret@broker/a/#/b", "one of its levels"),
        ("mqtt://me:secret", "a port is a number"),
        ("me:secret@broker/a", "no scheme"),
        ("mqtt://me@broker/a?password=secret", "unknown parameter"),
        ("mqtt://me@broker/a?password=secret@home", "%40"),
        ("mqtt://broker/pump{key}", "one whole level"),
        ("mqtt://broker/{key}/{key}", "only one level"),
        ("http://me:secret@broker/a", "mqtt://, mqtts://, "),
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


@pytest.mark.parametrize("scheme", ["mqtt", "wss", "tcp", "https"])
def test_no_part_of_any_password_is_shown(scheme):
    rng, parts = random.Random(0), ["1883", "34325", "zq", "zq=", *"//@:?#&[]%{+ "]
    for _ in range(3000):
        password = "".join(rng.choices(parts, k=rng.randint(1, 6)))
        try:
            shown = sources_named([f"{scheme}://me:{password}@broker/a"], open_table=None)[0].name
        except ValueError as error:
            shown = str(error)
        assert not re.search("1883|34325|zq", shown), password


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("mqtt://broker/me@home/{key}", "mqtt://broker/me@home/{key}"),
        ("mqtt://localhost:1883/me@home/{key}", "mqtt://localhost:1883/me@home/{key}"),
        ("mqtt://broker:1883/me@home/{key}", "mqtt://...@home/{key}"),
    ],
)
def test_a_topic_may_hold_an_at_sign(url, shown):
    address = Address.parse(url)
    assert (address.path, str(address)) == ("me@home/{key}", shown)
