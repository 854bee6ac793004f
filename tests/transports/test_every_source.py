"""The suite that every live source passes. A new one needs a sender here."""

import asyncio
import json
import socket
import tempfile
from functools import partial
from pathlib import Path

import pytest

from streamhmm import Route
from streamhmm.engine.readings import Readings
from streamhmm.formats.events import Bookmark, Rejection, Rows
from streamhmm.formats.tables import Table
from streamhmm.service.intake.intake import Intake
from streamhmm.service.live_route import keep
from streamhmm.transports.addresses import Address, path_named, scheme_of
from streamhmm.transports.sources import SCHEMES, sources_named


def send(url, payloads, broker=None):
    scheme, lines = scheme_of(url), b"".join(payload + b"\n" for payload in payloads)
    if scheme == "mqtt":
        broker.publish([("plant", payload) for payload in payloads])
    elif scheme == "tail":
        with path_named(url).open("ab") as file:
            file.write(lines)
    else:
        family = socket.AF_UNIX if scheme == "unix" else socket.AF_INET
        place = str(path_named(url)) if scheme == "unix" else ("127.0.0.1", Address.parse(url).port)
        kind = socket.SOCK_DGRAM if scheme == "udp" else socket.SOCK_STREAM
        with socket.socket(family, kind) as sender:
            sender.connect(place)
            for piece in payloads if scheme == "udp" else [lines]:
                sender.sendall(piece)


class Line:
    """A running source, and the way to it."""

    def __init__(self, running, pump, url, broker):
        self._running, self._pump, self.url, self._broker = running, pump, url, broker
        self._intake, self._bookmarks = Intake(Route((), pump)), {}

    def start(self, **inbox):
        [source] = sources_named([self.url], partial(Table, model=self._pump))
        if self._bookmarks:
            source.resume(self._bookmarks)
        self.end = self._running(source, **inbox)
        return self.end

    async def exchange(self, payloads, waiting=0):
        """The value or the rejection that each payload gives, after those that were waiting."""
        await self.end.ready()
        self.url = self.end.source.name
        await asyncio.to_thread(send, self.url, payloads, self._broker)
        items = []
        while len(items) < waiting + len(payloads):
            for event in self._intake.feed(await self.end.take(1, whole=True), items.append):
                if isinstance(event, Bookmark):
                    keep(self._bookmarks, event)
                else:
                    items += event.values[:, 0].tolist() if type(event) is Readings else [event]
        return items


@pytest.fixture(params=sorted(SCHEMES.keys() - {"mqtts", "ws", "wss"}))
def line(request, running, pump):
    with tempfile.TemporaryDirectory() as folder:  # tmp_path may be too long for a socket
        scheme, path = request.param, Path(folder, "plant")
        broker = request.getfixturevalue("mosquitto").start() if scheme == "mqtt" else None
        if scheme == "tail":
            path.touch()
        place = path if scheme in ("tail", "unix") else ":0"
        yield Line(running, pump, broker.url("plant") if broker else f"{scheme}://{place}", broker)


def readings(numbers):
    return [json.dumps({"amps": number}).encode() for number in numbers]


@pytest.mark.parametrize("inbox", [{}, {"capacity": 1}], ids=["room", "full"])
async def test_readings_come_once_and_in_order(line, inbox):
    line.start(**inbox)
    for numbers in (range(100), range(100, 200)):
        assert await line.exchange(readings(numbers)) == list(numbers)


async def test_a_bad_message_costs_only_itself(line):
    line.start()
    items = await line.exchange([*readings([1]), b"{broken", *readings([2])])
    assert [item for item in items if not isinstance(item, Rejection)] == [1, 2]
    assert len(items) == 3


async def test_it_can_be_stopped_and_started_again_at_once(line):
    for numbers in ([1, 2], [3]):
        end = line.start()
        assert await line.exchange(readings(numbers)) == numbers
        end.task.cancel()
        await asyncio.wait([end.task])
        end.source.close()


@pytest.mark.parametrize("line", ["tcp", "udp", "unix"], indirect=True)
async def test_an_address_in_use_is_named_and_left_to_its_listener(line):
    first = line.start()
    await line.exchange(readings([1]))
    with pytest.raises(OSError, match=f"cannot listen on {line.url}"):
        await line.start().task
    line.end = first
    assert await line.exchange(readings([2])) == [2]


@pytest.mark.parametrize("line", ["tcp", "udp"], indirect=True)
async def test_a_port_is_on_loopback_unless_told_otherwise(line):
    assert "://127.0.0.1:" in (await line.start().ready()).source.name


@pytest.mark.parametrize("line", ["unix"], indirect=True)
async def test_a_killed_runs_socket_is_replaced_but_no_other_file(line):
    path = path_named(line.url)
    path.write_text("precious")
    with pytest.raises(OSError, match="cannot listen"):
        await line.start().task
    assert path.read_text() == "precious"
    path.unlink()
    with socket.socket(socket.AF_UNIX) as killed:
        killed.bind(str(path))
    line.start()
    assert await line.exchange(readings([1])) == [1]


@pytest.mark.parametrize("line", ["tail"], indirect=True)
@pytest.mark.parametrize(
    "rotate", [lambda path: path.rename(f"{path}.1"), Path.unlink, lambda path: path.write_text("")]
)
@pytest.mark.parametrize("stopped", [False, True])
async def test_a_growing_file_is_followed_through_rotation(line, rotate, stopped):
    end, path = line.start(), path_named(line.url)
    assert await line.exchange(readings([1, 2])) == [1, 2]
    if stopped:
        end.task.cancel()
    rotate(path)
    if stopped:
        path.touch()
        line.start()
    assert await line.exchange(readings([3, 4, 5])) == [3, 4, 5]


@pytest.mark.parametrize("line", ["tail"], indirect=True)
async def test_a_half_written_row_waits_for_its_end(line):
    path_named(line.url).write_text("volts,amps\n230,1\n230,2")
    end = line.start()
    assert [e.values.tolist() for e in await end.take(2) if type(e) is Rows] == [[[1]]]
    assert await line.exchange([b"5"]) == [25]


def dated(numbers):
    return [json.dumps({"amps": number, "time": 1.7e9 + number}).encode() for number in numbers]


@pytest.mark.parametrize("line", ["tail"], indirect=True)
@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("rows", [[1, 2, 3], [3]], ids=["longer copy", "new file"])
async def test_a_file_that_is_written_anew_gives_only_its_new_rows(line, in_place, rows):
    line.start()
    assert await line.exchange(dated([1, 2])) == [1, 2]
    path = path_named(line.url)
    new = path if in_place else path.with_name("copy")
    with new.open("wb", buffering=0) as file:
        for row in dated(rows[:-1]):
            await asyncio.sleep(0.25)
            file.write(row + b"\n")
    new.replace(path)
    assert await line.exchange(dated([3])) == [3]


@pytest.mark.parametrize("line", ["tail"], indirect=True)
async def test_a_long_header_does_not_make_a_new_file_pass_for_the_old_one(line):
    header = "amps," + "x" * 5000 + "\n"
    path_named(line.url).write_text(header)
    end = line.start()
    assert await line.exchange([b"1,0"]) == [1]
    end.task.cancel()
    path_named(line.url).write_text(header + "2,0\n")
    line.start()
    assert await line.exchange([b"3,0"], waiting=1) == [2, 3]


@pytest.mark.parametrize("line", ["tail"], indirect=True)
@pytest.mark.parametrize("stopped", [False, True])
async def test_an_emptied_file_keeps_its_header(line, stopped):
    (path := path_named(line.url)).write_text("amps,volts\n")
    end = line.start()
    assert await line.exchange([b"1,230"]) == [1]
    if stopped:
        end.task.cancel()
    path.write_text("")
    if stopped:
        line.start()
    assert await line.exchange([b"2,230"]) == [2]
