import pytest

from streamhmm.transports.mqtt.packets import Publish
from streamhmm.transports.mqtt.session import WINDOW, Session

URL = "mqtt://broker/#"


def packet(packet_id, payload=b"1", topic="a", **flags):
    return Publish(topic, payload, packet_id, **flags)


def restarted(packets, *, resumed=True):
    """A session made from the bookmarks of one that took these packets."""
    before = Session(URL, {})
    saved = dict([*before.identity(), *before.sift(packets)[1]])
    saved.update(Session(URL, saved).connected(resumed=resumed))
    after = Session(URL, saved)
    after.connected(resumed=True)
    assert after.client_id == before.client_id
    assert len(saved) < WINDOW / 10
    return after


@pytest.mark.parametrize(
    ("again", "counts"),
    [
        (packet(1, dup=True), False),
        (packet(1), True),
        (packet(2, dup=True), True),
        (packet(1, b"2", dup=True), True),
        (packet(1, topic="b", dup=True), True),
        (packet(2, b"0", retain=True), False),
        (packet(2, topic="b", retain=True), True),
    ],
)
def test_a_repeat_is_known_by_its_flag_id_and_content_together(again, counts):
    assert restarted([packet(1)]).sift([again])[0] == [again] * counts


def test_a_new_session_has_no_repeats():
    assert restarted([packet(1)], resumed=False).sift([packet(1, dup=True)])[0]


def packets(numbers, **flags):
    return [packet(number % 65535 + 1, **flags) for number in numbers]


@pytest.mark.parametrize(("repeats", "news"), [(0, 70_000), (WINDOW, WINDOW), (59_000, 70_000)])
def test_equal_messages_are_told_apart_when_the_ids_come_round_again(repeats, news):
    taken = 100_000
    session = restarted(packets(range(taken)))
    resent = packets(range(taken - repeats, taken + news), dup=True)
    assert session.sift(resent)[0] == resent[repeats:]


def test_ids_that_the_broker_spent_on_dropped_messages_hide_no_new_one():
    session = restarted(packets([*range(40_000), *range(70_000, 80_000)]))
    resent = packets(range(79_000, 82_000), dup=True)
    assert session.sift(resent)[0] == resent[1000:]


@pytest.mark.parametrize(("payload", "counts"), [(b"1", False), (b"3", False), (b"4", True)])
def test_at_qos_0_a_retained_message_counts_if_it_changed_in_the_meantime(payload, counts):
    session = restarted([packet(0, b"1", retain=True), packet(0, b"2"), packet(0, b"3")])
    copy = packet(0, payload, retain=True)
    assert session.sift([copy, copy])[0] == [copy] * counts
