import random
import zlib

import pytest

from streamhmm.transports.addresses import Address
from streamhmm.transports.mqtt import crossings
from streamhmm.transports.mqtt.gaps import Gaps
from streamhmm.transports.mqtt.packets import DUP, QOS_1, RETAIN, Publishes
from streamhmm.transports.mqtt.repeats import Repeats
from streamhmm.transports.mqtt.session import Session
from streamhmm.transports.mqtt.topics import TopicPattern


class Restarts:
    """One session through many processes, which share nothing but the bookmarks."""

    def __init__(self, **bookmarks):
        self.bookmarks = bookmarks
        self.restart(resumed=bool(bookmarks))

    def restart(self, *, resumed=True, resends_first=False):
        pattern = TopicPattern(Address.parse("mqtt://broker/#"))
        self.session = Session("id", [(None, pattern)], self.bookmarks)
        self.repeats = Repeats(self.session.receipts, resumed=resumed, resends_first=resends_first)
        self._commit()
        return self

    def take(self, text, first_id, flags=0, topic=b"a"):
        """A message for each character. Returns those that count."""
        ids = [((first_id + n - 1) % 65535 + 1).to_bytes(2) for n in range(len(text))]
        flags |= 0x30 | (QOS_1 if first_id else 0)
        run = [flags] * len(ids), ids if first_id else [b""], [topic] * len(ids)
        self.repeats.greet(run := Publishes(*run, [*map(str.encode, text)]))
        batches, self.owed = self.session.sift(run, self.repeats, waited=False)
        self._commit()
        return "".join(payload.decode() for batch in batches for payload in batch.payloads)

    def acknowledge(self):
        self.repeats.crossings.acknowledged = self.session.receipts.page
        return self

    def ping(self):
        self.repeats.crossings.keep_time(lambda: 1)
        self.repeats.crossings.answered(1, holding=False)
        return self

    def settle(self):
        self.acknowledge().repeats.settle(self.session.receipts.page)
        self._commit()
        return self

    def _commit(self):
        self.bookmarks.update((each.source, each.mark) for each in self.session.take_changes())


def after(text, first_id):
    (made := Restarts()).take(text, first_id)
    return made


@pytest.mark.parametrize(
    ("again", "counted"),
    [
        (("77", 5, DUP), ""),
        (("777", 6, DUP), "77"),
        (("777", 5), "7"),  # aedes sets no flag
        (("77", 7), "77"),
        (("8", 5, DUP), "8"),
        (("7", 5, DUP, b"b"), "7"),
        (("0", 9, RETAIN), ""),
        (("0", 9, RETAIN, b"b"), "0"),
    ],
)
def test_a_repeat_is_known_by_its_id_and_content_together(again, counted):
    assert after("77", 5).restart().take(*again) == counted


@pytest.mark.parametrize(
    ("resent", "counted"), [("abab", ""), ("ababa", "a"), ("abc", "c"), ("b", ""), ("cab", "cab")]
)
@pytest.mark.parametrize("is_5", [False, True])
def test_renumbered_repeats_are_the_end_of_what_was_taken(resent, counted, is_5):
    restarts = after("abab", 500).restart(resends_first=is_5)
    assert restarts.take(resent, 1, DUP) == counted
    assert restarts.restart(resends_first=is_5).take(resent + "z", 1, DUP) == "z"


@pytest.mark.parametrize("flags", [0, DUP])
def test_once_the_broker_has_the_acknowledgement_nothing_is_a_repeat(flags):
    assert after("77", 1).settle().restart().take("77", 1, flags) == "77"
    assert after("77", 1).restart(resumed=False).take("77", 1, flags) == "77"


def test_a_broker_that_reuses_ids_must_flag_its_repeats():
    restarts = after("7", 1).settle()
    assert restarts.take("7", 1) == "7"
    assert restarts.restart().take("7", 1) == "7"
    assert restarts.restart().take("7", 1, DUP) == ""


def test_a_repeat_on_the_same_connection_is_acknowledged_once():
    restarts = after("77", 3)
    assert (restarts.take("77", 3, DUP), restarts.owed) == ("", [])


@pytest.fixture
def wait(monkeypatch):
    """Moves the clock on by some seconds."""
    steps = []
    monkeypatch.setattr(crossings, "monotonic", lambda: sum(steps))
    return steps.append


def on_nats():
    """A session that has seen the ids start anew, on its second connection."""
    restarts = after("a", 1).settle()
    restarts.take("b", 1)
    return restarts.settle().restart()


@pytest.mark.parametrize("new_id", [1, 2, 9])
@pytest.mark.parametrize("step", [Restarts.acknowledge, Restarts.settle])
@pytest.mark.parametrize("start", [Restarts, on_nats])
@pytest.mark.parametrize("stalled_unread", [False, True])
def test_a_repeat_that_crosses_its_acknowledgement_has_any_id(
    wait, stalled_unread, start, step, new_id
):
    restarts = start()
    wait(stalled_unread)
    restarts.take("xy", 1)
    wait(not stalled_unread)
    assert step(restarts).take("y", new_id, DUP) == ""


@pytest.mark.parametrize("new_id", [1, 9])
@pytest.mark.parametrize("step", [Restarts.acknowledge, Restarts.settle])
def test_a_flagged_first_copy_may_equal_one_that_was_acknowledged_promptly(wait, step, new_id):
    restarts = on_nats()
    wait(20)
    restarts.ping().take("7", 1)
    wait(0.1)
    assert step(restarts).take("7", new_id, DUP) == "7"


def test_a_slow_acknowledgement_is_suspect_only_for_a_moment(wait):
    (restarts := on_nats()).take("7", 1)
    wait(5)
    restarts.settle()
    wait(1)
    assert restarts.ping().take("7", 1, DUP) == ""
    restarts.settle()
    wait(5)
    assert restarts.ping().take("7", 1, DUP) == "7"


def test_a_busy_broker_may_repeat_long_after_it_read_the_acknowledgement():
    restarts = after("x", 1).settle()
    for _ in range(500):
        assert restarts.take("7", 1) == "7"
        restarts.settle()
    assert restarts.take("x", 2, DUP) == ""


def test_an_unflagged_repeat_may_follow_a_pause_in_the_backlog(wait):
    restarts = after("ab", 500).restart()
    assert restarts.take("c", 9000) == "c"
    restarts.settle().repeats.caught_up()
    wait(3)
    assert restarts.take("ab", 500) + restarts.take("cc", 9000) == "c"


def test_a_session_with_no_message_yet_is_not_taken_for_one_without_flags():
    restarts = Restarts().restart()
    assert [restarts.settle().take("7", 1) for _ in range(3)] == ["7"] * 3


def test_a_queue_that_is_flagged_whole_counts_whole(wait):
    restarts = after("7", 1).settle().restart()
    for first_id in (1, 3, 5):
        assert restarts.take("77", first_id, DUP) == "77"
        wait(40)
        restarts.settle()


def test_receipts_end_when_the_ids_start_anew():
    restarts = on_nats()
    restarts.take("777", 1)
    restarts.restart().repeats.caught_up()
    assert restarts.take("8", 4) + restarts.settle().take("8", 1) == "88"
    assert restarts.settle().restart().take("77", 2, DUP) == "77"


def test_a_broker_that_has_forgotten_its_ids_repeats_each_message_once():
    (restarts := on_nats()).take("x77", 4)
    assert restarts.restart().take("7", 1) == "7"
    assert restarts.take("x777", 2, DUP) == "7"


def test_what_a_broker_may_repeat_under_new_ids_is_kept_over_several_connections(wait):
    (restarts := on_nats()).take("xy", 4)
    restarts.restart().repeats.caught_up()
    assert restarts.restart().take("z", 1) == "z"
    assert restarts.settle().restart().take("x", 2, DUP) == ""
    assert restarts.settle().restart().take("y", 3, DUP) == ""


def test_that_memory_ends_with_a_connection_that_outlasts_any_wait(wait):
    (restarts := on_nats()).take("7", 4)
    restarts.restart().take("z", 1)
    wait(66)
    restarts.repeats.review()
    assert restarts.settle().restart().take("7", 1, DUP) == "7"


def sorted_by(gaps, now, *rows):
    """Rows are like "4D": an id, which is also the payload, and the flag."""
    numbers = [int(row.rstrip("D")) for row in rows]
    flags = [0x30 | QOS_1 | DUP * row.endswith("D") for row in rows]
    ids = [number.to_bytes(2) for number in numbers]
    run = gaps.sort(Publishes(flags, ids, [b"a"] * len(ids), ids), now)
    return [int.from_bytes(each) for each in run.payloads] if run else []


def test_what_follows_a_gap_closely_under_a_new_id_comes_before_newer_messages():
    gaps = Gaps({}, 0, reuses_ids=True)
    assert sorted_by(gaps, 0, "3", "4") + sorted_by(gaps, 29, "1D", "2D") == []
    assert sorted_by(gaps, 29.1, "5D", "6") == []
    assert sorted_by(gaps, 29.3) == [1, 2, 5, 3, 4, 6]
    assert gaps.closed


def test_a_second_copy_ends_the_wait_and_opens_no_gap():
    gaps = Gaps({}, 0, reuses_ids=True)
    assert sorted_by(gaps, 0, "1D", "2D") == [1, 2]
    assert sorted_by(gaps, 1, "5") + sorted_by(gaps, 30, "2D") == [5, 2]
    assert gaps.closed


def test_a_repeat_may_come_long_after_the_backlog():
    restarts = after("77", 3).restart()
    restarts.repeats.caught_up()
    assert restarts.take("7" * 9, 5) == "7" * 9
    assert restarts.settle().restart().take("77", 3, DUP) == ""


@pytest.mark.parametrize(("repeats", "news"), [(0, 10_000), (59_000, 6_000)])
def test_version_1s_receipts_tell_equal_messages_apart_when_the_ids_come_round(repeats, news):
    receipts = [(n % 65535 + 1) << 32 | zlib.crc32(b"a7") for n in range(40_000, 100_000)]
    restarts = Restarts(**{"id receipts 0": [0, receipts]}).restart(resends_first=True)
    starts = range(100_000 - repeats, 100_000 + news, 1000)
    assert sum(len(restarts.take("7" * 1000, start + 1, DUP)) for start in starts) == news


@pytest.mark.parametrize(("payload", "counted"), [("1", ""), ("3", ""), ("4", "4")])
def test_at_qos_0_a_retained_message_counts_if_it_changed_in_the_meantime(payload, counted):
    restarts = Restarts()
    assert restarts.take("1", 0, RETAIN) + restarts.take("2", 0) + restarts.take("3", 0) == "123"
    assert restarts.restart().take(payload, 0, RETAIN) == counted
    assert restarts.take(payload, 0, RETAIN) == ""


@pytest.mark.parametrize("start", [3000, 70_000])
def test_the_repeats_are_found_among_receipts_of_several_laps_of_ids(start):
    text = "".join(random.Random(0).choices("78", k=74_000))
    restarts, counted = after(text[:70_000], 1), text[:70_000]
    for end in (start + 2000, len(text)):  # the first time, it is killed while it takes them
        restarts.restart(resends_first=True)
        for at in range(start, end, 1000):
            counted += restarts.take(text[at : at + 1000], at + 1, DUP)
    assert counted == text
    assert not restarts.settle().restart().session.receipts.earlier
