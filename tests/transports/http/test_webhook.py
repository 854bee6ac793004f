"""Posting records: their order, every kind of answer, and secrets."""

import base64
import json
import logging
import random
import signal
import ssl
import subprocess
import time
from email.utils import formatdate
from itertools import pairwise
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from streamhmm import Output, monitor
from streamhmm.cli.main import main
from streamhmm.formats.records import Record
from streamhmm.transports.embedded_broker import free_port
from streamhmm.transports.sinks import SinkWish, sinks_for
from tests.brokers import wait_until
from tests.receivers import SILENCE, Hook


def send(sink, count):
    sink.write([Record("smoothed", "pump1", n, None, "idle") for n in range(count)])
    wait_until(lambda: not len(sink.outbox))


def indexes(records):
    return [each["index"] for each in records]


def name_of(url):
    return sinks_for(SinkWish(url, None))[0].name


def test_each_record_is_one_json_object_posted_to_the_url_as_typed(hook, opened, monkeypatch):
    monkeypatch.setenv("HOOK", "t0ken\n")
    send(opened(f"{hook.origin}/a%2Fb/ø?sig=x%2B%3D&token_env=HOOK&sp=%2Frun"), 3)
    assert indexes(hook.taken) == [0, 1, 2]
    assert hook.requests[0].path == "/a%2Fb/%C3%B8?sig=x%2B%3D&sp=%2Frun"
    assert hook.requests[0].headers["Authorization"] == "Bearer t0ken"
    assert hook.requests[0].headers["Content-Type"] == "application/json"


def test_order_holds_through_faults_that_pass(hook, opened):
    hook.answers.extend([200, 500, 503, SILENCE, 200, 429, 408, 502])
    send(sink := opened(f"{hook.origin}/?send_timeout=0.3"), 5)
    found = indexes(hook.taken)  # a busy machine may time out on a good answer too
    assert (found, set(found)) == (sorted(found), set(range(5)))
    assert not sink.refused
    wait_until(lambda: sink.connected)


def test_the_pauses_grow(hook, opened):
    hook.answers.extend([503] * 5)
    send(opened(hook.origin), 1)
    pauses = [b.time - a.time for a, b in pairwise(hook.requests)]
    assert all(pause >= 0.007 * 2**n for n, pause in enumerate(pauses))
    assert len(pauses) == 5


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_heeded(hook, opened, as_date):
    sink, until = opened(hook.origin), int(time.time()) + 2
    hook.answers.append((429, {"Retry-After": formatdate(until, usegmt=True) if as_date else 1}))
    send(sink, 1)
    assert hook.requests[1].time >= (until if as_date else hook.requests[0].time + 1) - 0.01


@pytest.mark.parametrize("text", ["soon", "-5", "nan", "Mon, 99 Jan 99999 00:00:00 GMT"])
def test_a_senseless_retry_after_is_passed_over(hook, opened, text):
    hook.answers.append((503, {"Retry-After": text}))
    send(opened(hook.origin), 1)
    assert indexes(hook.taken) == [0]


@pytest.mark.parametrize("status", [301, 302, 307, 400, 404, 413])
def test_a_refusal_or_a_redirect_is_a_dead_letter_and_jams_nothing(hook, opened, status):
    hook.answers.extend([200, (status, {"Location": "/elsewhere"})])
    send(sink := opened(f"{hook.origin}/s3cret"), 3)
    assert [each.path for each in hook.requests] == ["/s3cret"] * 3
    [letter] = sink.refused
    assert (json.loads(letter.payload)["index"], indexes(hook.taken)) == (1, [0, 2])
    assert f"HTTP {status}" in letter.reason
    assert "s3cret" not in repr(letter)


@pytest.mark.parametrize("status", [401, 403, 407])
def test_records_wait_while_the_login_is_refused(hook, opened, caplog, status):
    hook.rule = lambda _: status
    (sink := opened(hook.origin)).write([Record("smoothed", "pump1", n, None) for n in range(3)])
    wait_until(lambda: len(hook.requests) > 3)
    assert (len(sink.outbox), sink.connected) == (3, False)
    assert f"HTTP {status}" in caplog.text
    assert "check its token or login" in caplog.text
    hook.rule = lambda _: 200
    wait_until(lambda: not len(sink.outbox))
    assert (indexes(hook.taken), list(sink.refused)) == ([0, 1, 2], [])


def test_of_a_refused_batch_only_the_records_at_fault_are_lost(hook, opened):
    hook.rule = lambda body: 422 if {17, 18, 60} & set(indexes(json.loads(body))) else 200
    send(sink := opened(f"{hook.origin}/?send_batch=32"), 100)
    assert [n for batch in hook.taken for n in indexes(batch)] == [
        n for n in range(100) if n not in (17, 18, 60)
    ]
    assert [json.loads(each.payload)["index"] for each in sink.refused] == [17, 18, 60]
    assert hook.requests[0].body.count(b"index") == 32


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_token_file_is_read_as_it_was_saved_and_may_change(hook, opened, tmp_path, encoding):
    (file := tmp_path / "token").write_text("one\r\n", encoding)
    send(sink := opened(f"{hook.origin}/?token_file={file}"), 1)
    file.write_text("Splunk two")
    send(sink, 1)
    assert [r.headers["Authorization"] for r in hook.requests] == ["Bearer one", "Splunk two"]


def test_a_login_is_basic(hook, opened, monkeypatch):
    monkeypatch.setenv("WORD", "p:ß")
    send(opened(f"http://me@{hook.authority}/?password_env=WORD"), 1)
    kind, login = hook.requests[0].headers["Authorization"].split()
    assert (kind, base64.b64decode(login).decode()) == ("Basic", "me:p:ß")


def test_only_a_trusted_certificate_gets_records(opened, tmp_path, caplog):
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=hook "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key -out pem"
    )
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(
        tmp_path / "pem", tmp_path / "key"
    )
    with Hook(tls) as hook:
        opened(hook.origin).write([Record("smoothed", "wary", 7, None)])
        wait_until(lambda: "certificate is not trusted" in caplog.text)
        send(opened(f"{hook.origin}/?ca_file={tmp_path}/pem"), 1)
        send(opened(f"influxs://{hook.authority}/plant?ca_file={tmp_path}/pem"), 1)
        assert [b"pump1" in each.body for each in hook.requests if each.body] == [True, True]


def test_a_server_that_is_down_is_logged_without_the_path(opened, caplog):
    caplog.set_level(logging.DEBUG)
    sink = opened(f"http://127.0.0.1:{free_port()}/s3cret?k=s3cret")
    sink.write([Record("smoothed", "pump1", 0, None)])
    wait_until(lambda: sink.connected is False)
    assert "connection refused; trying again" in caplog.text
    assert "s3cret" not in caplog.text


def test_a_name_goes_by_the_path_and_query_and_not_by_the_login(monkeypatch):
    monkeypatch.setenv("HOOK", "t0ken")
    names = [name_of(f"https://localhost/{rest}") for rest in ("a", "b", "a?k=1", "a?k=2")]
    assert len(set(names)) == 4
    assert name_of("https://localhost/a?token_env=HOOK&send_timeout=3") == names[0]
    assert name_of("https://me:word@localhost/a") == names[0]


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("https:/localhost/s3cret", "write https://HOST"),
        ("https//localhost/s3cret", "write https://HOST"),
        ("htps://localhost/s3cret", "cannot write to htps://: give a file"),
        ("https:///s3cret", "cannot read the host"),
        ("https://localhost:port/s3cret", "a port is a number"),
        ("https://me:s3cret/x@localhost/s3cret", "%2F"),
        ("https://localhost/s3cret?token_env=s3cret", "token_env names is not set"),
        ("https://localhost/s3cret?token_file=s3cret", "token_file names: No such file"),
        ("https://localhost/s3cret?token_env=TWO_LINES", "one line"),
        ("https://localhost/s3cret?token_env=BLANK", "is empty"),
        ("https://me:s3cret@localhost/?token_env=WORD", "both a token and a login"),
        ("https://localhost/?password_env=WORD", "needs a user"),
        ("https://localhost/s3cret?send_timeout=soon", "send_timeout is a number"),
        ("https://localhost/s3cret?ca_file=s3cret", "no PEM certificate"),
        ("influx://localhost/plant?token=s3cret", "unknown parameter"),
        ("influx://me:s3cret@localhost", "name the database"),
        ("env://https://localhost/s3cret", "write env://NAME"),
        ("env://WORD", "must hold a whole URL"),
        ("env://UNSET", "env://UNSET names is not set"),
        ("secret://gone.txt", "gone.txt names: No such file"),
        ("tgram://s3cret", "Apprise cannot use this tgram:// URL"),
        ("mqtt://me@localhost/out?password_file=s3cret", "cannot read the file in password_file"),
    ],
)
def test_check_names_the_fault_and_no_secret(url, reason, tmp_path, capsys, monkeypatch):
    for name, value in {"TWO_LINES": "s3cret\nX: 1", "BLANK": " ", "WORD": "s3cret"}.items():
        monkeypatch.setenv(name, value)
    (config := tmp_path / "c.toml").write_text(
        f'[routes.a]\nsources = "-"\n[[sinks]]\nto = "{url}"'
    )
    with pytest.raises(SystemExit, match="2"):
        main(["check", str(config)])
    said = capsys.readouterr().err
    assert "sinks[1].to: " in said
    assert reason in said
    assert "s3cret" not in said


@pytest.mark.parametrize("scheme", ["http", "influx"])
def test_no_part_of_any_password_is_shown(scheme):
    rng, parts = random.Random(0), ["1883", "zq", "zq=", *"//@:?#&[]%{+ "]
    for _ in range(150):
        password = "".join(rng.choices(parts, k=rng.randint(1, 5)))
        try:
            shown = name_of(f"{scheme}://me:{password}@localhost/a").partition("...")[0]
        except ValueError as error:
            shown = str(error)
        assert "1883" not in shown, password
        assert "zq" not in shown, password


def test_check_reads_secrets_beside_the_config_and_connects_to_nothing(hook, tmp_path, capsys):
    (tmp_path / "token").write_text("s3cret")
    (tmp_path / "chat").write_text(f"json://{hook.authority}/s3cret")
    urls = [f"{hook.origin}/s3cret?token_file=token", "secret://chat"]
    urls.append(f"influx://{hook.authority}/plant?token_file=token")
    sinks = "".join(f'[[sinks]]\nto = "{url}"\n' for url in urls)
    (config := tmp_path / "c.toml").write_text(f'[routes.a]\nsources = "-"\n{sinks}')
    assert main(["check", str(config)]) == 0
    said = capsys.readouterr().out
    assert (said.count("sink "), "s3cret" in said, hook.requests) == (3, False, [])


def test_an_error_hides_a_misplaced_url_but_not_a_sinks_name(capsys):
    url = "https://localhost/s3cret"
    for flags, shown in (["--too", url], "localhost/..."), (["--to", url] * 2, name_of(url)):
        with pytest.raises(SystemExit, match="2"):
            main(["run", "-", *flags])
        said = capsys.readouterr().err
        assert (shown in said, "s3cret" in said) == (True, False)


def test_the_manuals_config_is_in_order(tmp_path, monkeypatch):
    page = (Path(__file__).parents[3] / "docs/messages.md").read_text("utf-8")
    (tmp_path / "c.toml").write_text(page.split("```toml")[1].partition("```")[0])
    (tmp_path / "phone.txt").write_text("ntfy://localhost/laundry\n")
    monkeypatch.setenv("HOOK_TOKEN", "t0ken")
    assert main(["check", str(tmp_path / "c.toml")]) == 0


async def test_monitor_writes_to_sinks(hook, pump):
    async def readings():
        for amps in [1, 1, 1, 5, 5, 5]:
            yield {"key": "pump1", "amps": amps}

    to = [f"{hook.origin}/changes", Output(f"{hook.origin}/all", emit=["filtered"])]
    async with monitor(readings(), pump, emit="change", to=to) as live:
        changes = [json.loads(record.to_json()) async for record in live]
    assert [json.loads(r.body) for r in hook.requests if r.path == "/changes"] == changes
    assert (len(changes), len(hook.requests)) == (2, 8)


@pytest.mark.slow
def test_two_hooks_keep_their_records_through_a_kill_and_show_no_secret(
    hook, start, pump_file, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOOK", "s3cret-token")
    (log := tmp_path / "log.jsonl").write_text('{"key": "pump1", "amps": 1}\n' * 4)
    hooks = [f"{hook.origin}/s3cret-a?token_env=HOOK", f"{hook.origin}/s3cret-b?key=s3cret"]
    port = free_port()
    flags = [f"tail://{log}", "--model", pump_file, "--emit", "filtered", "--state", tmp_path / "s"]
    hook.rule = lambda body: 400 if json.loads(body)["index"] == 0 else 503
    first = start("run", *flags, "--http", port, "--to", hooks[0], "--to", hooks[1]).ready()
    first.wait_for(lambda: first.errors.count("HTTP 503") == 2)
    fetch = build_opener(ProxyHandler({})).open
    pages = [fetch(f"http://127.0.0.1:{port}/{path}").read() for path in ("metrics", "api/sensors")]
    assert pages[0].count(f'outbox_records{{sink="{hook.origin}/...'.encode()) == 2
    seen = len(hook.requests)
    first.wait_for(lambda: len(hook.requests) >= seen + 2).stop(signal.SIGKILL, -signal.SIGKILL)
    files = [file.read_bytes() for file in tmp_path.glob("s*") if file.is_file()]
    assert any(b"HTTP 400" in content for content in files)

    hook.rule = lambda body: 400 if json.loads(body)["index"] == 0 else 200
    second = start("run", *flags, "--to", hooks[1], "--to", hooks[0]).ready()
    second.wait_for(lambda: len(hook.taken) >= 6).stop()
    for path in ("/s3cret-a", "/s3cret-b?key=s3cret"):
        taken = [json.loads(r.body) for r in hook.requests if (r.path, r.status) == (path, 200)]
        assert list(dict.fromkeys(indexes(taken))) == [1, 2, 3]
    assert b"s3cret" not in b"".join([*pages, *files, (first.errors + second.errors).encode()])
