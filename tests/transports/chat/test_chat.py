"""Sentences through Apprise, to real HTTP and SMTP servers."""

import email
import email.policy
import logging
import re
import sys
from datetime import UTC, datetime, timedelta

import pytest
from aiosmtpd.controller import Controller
from markdown_it import MarkdownIt

from streamhmm import HMM, Gaussian
from streamhmm.cli.main import main
from streamhmm.formats.records import Record
from streamhmm.formats.sentences import inert, message, sentence
from streamhmm.transports.chat import sink as chat
from streamhmm.transports.embedded_broker import free_port
from tests.brokers import PATIENCE, wait_until

MARKUP = [
    *["@everyone", "<!channel>", "<@U123>", "<b>x</b>", "[x](http://a.example)", "www.a.example"],
    *["**x**", "_x_", "`x`", "~~x~~", "||x||", "# x", "> x", "- x", "1. x", "/kick", "a:cd:b"],
    *["&lt;", "x\n# y", "    x"],
]


def alarm(key, on=True, **fields):
    return Record("alarm", key, 5, None, "on", alarm=on, message="amps is 9, usually 4", **fields)


def finished(**integrals):
    return Record("cycle", "washer", 9, None, running=False, seconds=6180.0, integrals=integrals)


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    from apprise.plugins.base import NotifyBase

    monkeypatch.setattr(chat, "QUIET_SECONDS", 0.0)
    monkeypatch.setattr(NotifyBase, "throttle", lambda *_, **__: None)


class Mailbox:
    def __init__(self):
        self.mails, self.recipients, self.refusals = [], [], []

    async def handle_DATA(self, _server, _session, envelope):
        if self.refusals:
            return self.refusals.pop()
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        self.recipients += envelope.rcpt_tos
        return "250 OK"


@pytest.fixture
def mailbox():
    box, port = Mailbox(), free_port()
    box.url = f"mailto://127.0.0.1:{port}?from=plant@example.org&to=me@example.org"
    server = Controller(box, "127.0.0.1", port, server_hostname="test", ready_timeout=PATIENCE)
    server.start()
    yield box
    server.stop()


def send(sink, *records):
    sink.write(records)
    wait_until(lambda: not len(sink.outbox))


@pytest.mark.parametrize(
    ("record", "units", "text"),
    [
        (finished(power=610.0), {"power": "W"}, "washer finished after 1 h 43 min, 0.61 kWh"),
        (finished(v=9.0, p=12.34), {"p": "kW"}, "washer finished after 1 h 43 min, 12.3 kWh"),
        (finished(power=610.0), {}, "washer finished after 1 h 43 min, 0.61 kWh"),
        (finished(power=0.61), {"power": "kW"}, "washer finished after 1 h 43 min, 0.61 kWh"),
        (
            finished(power=3.0),
            {"power": "%"},
            "washer finished after 1 h 43 min, mean power 1.75 %",
        ),
        (finished(flow=610.0), {}, "washer finished after 1 h 43 min, mean flow 355"),
        (finished(amps=3.0), {"amps": "A"}, "washer finished after 1 h 43 min, mean amps 1.75 A"),
        (finished(power=float("nan")), {"power": "W"}, "washer finished after 1 h 43 min"),
        (
            Record("cycle", "washer", 1, None, running=True, remaining=1800.0),
            {},
            "washer started, about 30 min left",
        ),
        (alarm("p1", route="pumps"), {}, "p1 (pumps) is in alarm: amps is 9, usually 4"),
        (alarm("p1", on=False), {}, "p1 is no longer in alarm"),
        (Record("stale", "p1", 1, None, None), {}, "p1 has gone silent"),
        (Record("change", "p1", 1, None, "2", previous="1"), {}, "p1 is now in state 2"),
        (Record("episode", "p1", 1, None, "idle", seconds=600.0), {}, "p1 was idle for 10 min"),
    ],
)
def test_a_record_is_a_plain_sentence(record, units, text):
    assert message([sentence(record, units)], 0, for_chat=True)[1] == text


def test_a_summary_does_not_call_a_sensor_normal_that_is_in_alarm_again():
    records = [alarm("a", on=n % 2 == 0) for n in range(21)] + [alarm("b", on=False)]
    title, body = message([sentence(each, {}) for each in records], 0, for_chat=True)
    assert title == "11 alarms, 11 alarms ended"
    assert [line for line in body.splitlines() if "no longer" in line] == [
        "b is no longer in alarm"
    ]


def test_a_summary_counts_each_alarm_once_and_opens_with_them():
    records = [finished(), alarm("a"), alarm("a", previous="level"), alarm("b")]
    title, body = message([sentence(each, {}) for each in records], 0, for_chat=True)
    assert title == "2 alarms, 1 alarm changed, 1 job finished"
    assert [line.split()[0] for line in body.splitlines()] == ["a", "b", "a", "washer"]


def test_old_news_has_its_time():
    noon = datetime(2026, 3, 4, 12, tzinfo=UTC)
    said = [sentence(Record("stale", "p1", 1, noon, "idle"), {})]
    bodies = [message(said, noon.timestamp() + age, for_chat=True)[1] for age in (9, 900)]
    assert bodies == [
        f"p1 has gone silent; it was idle{x}" for x in ("", " (at 2026-03-04 12:00 UTC)")
    ]


def test_a_run_tells_of_a_job_in_the_models_unit(hook, tmp_path, monkeypatch):
    emission = Gaussian([0.0, 1200.0], [25.0, 2500.0])
    names = {"states": ["off", "on"], "channels": ["load"], "units": ["W"]}
    HMM([0.5, 0.5], [[0.99, 0.01], [0.01, 0.99]], emission, **names).save(tmp_path / "m")
    start, watts = datetime(2026, 3, 4, tzinfo=UTC), [0] * 30 + [1200] * 30 + [0] * 30
    rows = [f"{start + timedelta(minutes=n)},washer,{x + n % 3 - 1}\n" for n, x in enumerate(watts)]
    (tmp_path / "log.csv").write_text("time,key,load\n" + "".join(rows))
    monkeypatch.setenv("CHAT", f"json://{hook.authority}/")
    monkeypatch.chdir(tmp_path)
    assert main(["run", "log.csv", "--model", "m", "--wait", "5min", "--to", "env://CHAT"]) == 0
    assert hook.taken[-1]["message"].startswith("washer finished after 30 min, 0.6 kWh (at 2026")


def test_a_storm_is_one_summary_in_which_other_news_is_not_lost(hook, opened, monkeypatch):
    monkeypatch.setattr(chat, "QUIET_SECONDS", PATIENCE)
    sink = opened(f"json://{hook.authority}/")
    for n in range(200):
        sink.write([alarm(f"pump{n}")])
    sink.write([finished()])
    sink.outbox.drain()
    [summary] = hook.taken
    assert (summary["title"], summary["type"]) == ("200 alarms, 1 job finished", "failure")
    assert summary["message"].splitlines()[4:] == [
        "pump4 is in alarm: amps is 9, usually 4",
        "washer finished after 1 h 43 min",
        "and 195 more",
    ]


def test_a_long_storm_is_held_to_a_few_messages_a_period(hook, opened, monkeypatch):
    monkeypatch.setattr(chat, "PERIOD_SECONDS", 10 * PATIENCE)
    sink = opened(f"json://{hook.authority}/")
    for n in range(chat.MESSAGES):
        send(sink, alarm(f"pump{n}"))
    for n in range(3):
        sink.write([alarm(f"fan{n}")])
        assert not sink.outbox.peek(sink.outbox.first + n + 1, 1, 0.1)[1]  # lets the sink look
    sink.outbox.drain()
    titles = [f"pump{n} is in alarm" for n in range(chat.MESSAGES)]
    assert [each["title"] for each in hook.taken] == [*titles, "3 alarms"]


def test_a_fault_is_tried_again_a_refusal_is_not_and_no_log_has_the_url(hook, opened, caplog):
    caplog.set_level(logging.DEBUG)
    hook.answers.extend([503, 429, 401, 403, 200, 400, (307, {"Location": "/elsewhere"})])
    sink = opened(f"json://me:s3cret@{hook.authority}/s3cret?key=s3cret")
    for key in "abcd":
        send(sink, alarm(key))
    assert [each["title"][0] for each in hook.taken] == ["a", "d"]
    assert [(x.payload[:1], x.reason[9:17]) for x in sink.refused] == [
        (b"b", "HTTP 400"),
        (b"c", "HTTP 307"),
    ]
    assert "HTTP 503" in caplog.text
    assert "s3cret" not in caplog.text + repr(sink.refused) + sink.name


@pytest.mark.parametrize(
    "url", ["json://127.0.0.1:{}/", "mailto://127.0.0.1:{}?from=a@example.org"]
)
def test_messages_wait_through_an_outage_of_any_length(opened, monkeypatch, url):
    monkeypatch.setattr(chat, "TRIES", 1)
    (sink := opened(url.format(free_port()))).write([alarm("a")])
    wait_until(lambda: not sink.connected or sink.refused)
    assert (len(sink.outbox), sink.refused) == (1, [])


def test_mail_is_tried_again_but_not_for_ever(mailbox, opened, monkeypatch):
    monkeypatch.setattr(chat, "TRIES", 3)
    mailbox.refusals += ["451 later"] * 5
    send(sink := opened(mailbox.url), alarm("a"), alarm("b"))
    assert [each.payload[:1] for each in sink.refused] == [b"a"]
    assert [each["Subject"] for each in mailbox.mails] == ["b is in alarm"]


@pytest.mark.parametrize("form", ["", "&format=html"])
def test_a_key_stays_text_in_a_mail(mailbox, opened, form):
    key = "<b>kjøkken</b>_*\r\nBcc: other@example.org"
    send(sink := opened(mailbox.url + form), alarm(key), alarm("=?utf-8?q?a=0Ab?="))
    assert not sink.refused
    mail, shown = mailbox.mails[0], key.replace("\r\n", "\\r\\n")
    assert (mail["Subject"], mail["Bcc"]) == (f"{shown} is in alarm", None)
    assert mailbox.recipients == ["me@example.org"] * 2
    assert mailbox.mails[1]["Subject"] == "=\u200b?utf-8?q?a=0Ab?= is in alarm"
    body = mail.get_body(["html", "plain"])
    assert ("<b>" in body.get_content()) == (body.get_content_subtype() == "plain")


@pytest.mark.parametrize("key", MARKUP)
def test_a_key_stays_text_in_a_chat(key):
    text = message([sentence(Record("stale", key, 1, None, None), {})], 0, for_chat=True)[1]
    tokens = MarkdownIt("commonmark").enable("strikethrough").parse(text)
    assert [token.type for token in tokens] == ["paragraph_open", "inline", "paragraph_close"]
    assert [(child.type, child.content) for child in tokens[1].children] == [("text", text)]
    assert not re.search(r"@\w|<[!@]|://|www\.|\|\||:\w+:|^/", text)


def test_usual_names_are_left_as_they_are():
    text = "plug_1/L2 (b-3) is in alarm: °C is -4.5, usually 58 to 63; kjøkken is off too"
    assert inert(text) == text


def test_a_chat_server_gets_no_mention(hook, opened):
    send(opened(f"apprise+mmost://{hook.authority}/t0ken"), alarm("@channel"))
    assert hook.taken[0]["text"] == "\u200b@\u200bchannel is in alarm: amps is 9, usually 4"


def test_a_record_for_each_reading_is_no_message(hook, opened):
    assert opened(f"json://{hook.authority}", ["smoothed", "alarm"]).types == {"alarm"}
    with pytest.raises(ValueError, match="takes only alarm, change"):
        opened(f"json://{hook.authority}", ["smoothed"])


def test_without_apprise_the_extra_is_named(opened, monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    for name in ("sink", "messenger"):
        monkeypatch.delitem(sys.modules, f"streamhmm.transports.chat.{name}")
    with pytest.raises(ValueError, match=r"streamhmm\[apprise\]"):
        opened("json://127.0.0.1/")
