"""With state, a file gives each row once, however it is written again."""

import asyncio
import gzip
import itertools
import os
import shutil
import zlib

import msgpack
import pytest

from streamhmm.formats.events import Bookmark, Rejection, Rows
from streamhmm.formats.tables import Table
from streamhmm.transports.files.source import FileSource
from streamhmm.transports.files.tail import TailSource
from streamhmm.transports.source import Inbox

HEADER = "time,key,amps\n"


def rows(numbers, keys=1, time=lambda n: 1_700_000_000 + n):
    return "".join(f"{time(n)},k{n % keys},{n}.5\n" for n in numbers)


def undated(numbers, keys=1):
    return rows(numbers, keys, time=lambda n: n)


class Service:
    """Keeps the bookmarks of one path, as a state file would."""

    def __init__(self, path, running):
        self.path, self._running, self.bookmarks, self.rejected = path, running, {}, []

    def write(self, text, path=None):
        (path or self.path).write_text(HEADER + text)

    def append(self, text):
        with self.path.open("a") as file:
            file.write(text)

    async def replay(self, deliveries=None):
        """The numbers of the readings that a run takes, if it is killed after so many batches."""
        source, inbox = FileSource([str(self.path)], Table), Inbox(1 << 40)
        source.resume(self.bookmarks)
        await source.run(inbox, lambda: None)
        inbox.close()
        numbers = []
        while taken := await inbox.take():
            for delivery in taken:
                if deliveries != 0 and (own := self._take(delivery.events)):
                    numbers, deliveries = numbers + own, deliveries and deliveries - 1
        return numbers

    def follow(self):
        source = TailSource(f"tail://{self.path}", Table)
        source.resume(self.bookmarks)
        self._end = self._running(source)

    async def stop(self):
        self._end.task.cancel()
        await asyncio.wait([self._end.task])

    async def up_to(self, last):
        numbers = []
        while last not in numbers:
            numbers += self._take(await self._end.take(1))
        return numbers

    def _take(self, events):
        for event in events:
            if isinstance(event, Bookmark):
                self.bookmarks[event.source] = msgpack.unpackb(msgpack.packb(event.mark))
            self.rejected += [event.reason] if isinstance(event, Rejection) else []
        tables = [event for event in events if isinstance(event, Rows)]
        return [int(value) for event in tables for value in event.values[:, -1]]


@pytest.fixture
def service(tmp_path, running):
    return Service(tmp_path / "log.csv", running)


@pytest.mark.parametrize("keys", [1, 3])
@pytest.mark.parametrize("written", [rows, undated])
@pytest.mark.parametrize(
    "saved",
    [
        lambda last: range(last),
        lambda last: range(last)[::-1],
        lambda last: range(last - 60, last),
        lambda last: sorted(range(last), key=lambda n: n % 3),
    ],
    ids=["oldest first", "newest first", "only the last rows", "sensor by sensor"],
)
async def test_a_touched_file_gives_nothing_and_a_gained_row_one(service, keys, written, saved):
    service.write(written(saved(100), keys))
    assert sorted(await service.replay()) == sorted(saved(100))
    assert await service.replay() == []
    os.utime(service.path, (1, 1))
    assert await service.replay() == []
    for last in (100, 101):
        service.write(written(saved(last + 1), keys))
        assert await service.replay() == [last]


async def test_equal_rows_each_count(service):
    service.path.write_text("amps\n7\n7\n")
    assert await service.replay() == [7, 7]
    service.append("7\n")
    assert await service.replay() == [7]


@pytest.mark.parametrize("appended", [True, False])
async def test_a_late_row_counts_once(service, appended):
    early = [*range(10), *range(11, 50)]
    service.write(rows(early))
    await service.replay()
    service.write(rows([*early, 10] if appended else range(50)))
    assert await service.replay() == [10]
    service.append(rows([50]))
    assert await service.replay() == [50]


@pytest.mark.parametrize("wrong", [3, 4_000_000_000])
async def test_a_wrong_clock_in_the_last_row_misleads_nothing(service, wrong):
    odd = rows([40], time=lambda n: wrong)
    service.write(rows(range(40)) + odd)
    await service.replay()
    service.write(rows(range(20, 40)) + odd + rows([41]))
    assert await service.replay() == [41]


async def test_a_bad_row_is_reported_once(service):
    service.write(rows([0]) + "1700000001,k0,oops\n" + rows([2]))
    await service.replay()
    service.append(rows([3]))
    assert (await service.replay(), len(service.rejected)) == ([3], 1)


async def test_another_file_counts_whole_and_that_is_said(service, caplog):
    service.write(rows(range(50, 60)))
    await service.replay()
    service.write(rows(range(20)))
    assert await service.replay() == list(range(20))
    assert "all count as new" in caplog.text


@pytest.mark.parametrize("way", [1, -1])
async def test_a_killed_replay_goes_on_in_a_file_that_has_grown(service, way):
    service.write(rows(range(20_000)[::way], 2))
    before = await service.replay(deliveries=1)
    service.write(rows(range(20_001)[::way], 2))
    assert 0 < len(before) < 20_000
    assert before + await service.replay() == list(range(20_001))


# What release 0.1.0 had taken of these files after so many batches.
@pytest.mark.parametrize(
    ("way", "batches", "taken"), [(1, 1, 3142), (1, 3, 6000), (-1, 1, 4096), (-1, 2, 6000)]
)
@pytest.mark.parametrize("gained", [0, 1])
async def test_the_first_releases_bookmark_is_understood(service, way, batches, taken, gained):
    service.write(rows(range(6000)[::way]))
    service.bookmarks[f"file {service.path}"] = {f"{service.path.stat().st_size} 1": batches}
    service.write(rows(range(6000 + gained)[::way]))
    assert await service.replay() == list(range(taken, 6000 + gained))
    service.write(rows(range(6001 + gained)[::way]))
    assert await service.replay() == [6000 + gained]


@pytest.mark.parametrize(
    ("written", "stopped", "in_place"),
    list(itertools.product([rows, undated], *[[True, False]] * 2)),
)
async def test_a_growing_file_may_lose_its_oldest_rows(service, written, stopped, in_place, caplog):
    service.write(written(range(100), 2))
    service.follow()
    assert await service.up_to(99) == list(range(100))
    if stopped:
        await service.stop()
    service.write(written(range(10, 110), 2), new := service.path.with_name("new"))
    (shutil.copyfile if in_place else os.replace)(new, service.path)
    if stopped:
        service.follow()
    assert await service.up_to(109) == list(range(100, 110))
    assert "lost" not in caplog.text


def compress(path, to):
    to.with_name(to.name + ".gz").write_bytes(gzip.compress(path.read_bytes()))


@pytest.mark.parametrize("written", [rows, undated])
@pytest.mark.parametrize("rotate", [os.rename, shutil.copyfile, compress])
@pytest.mark.parametrize("names", [("log.csv.2", "log.csv.1"), ("log-0301.csv", "log-0302.csv")])
async def test_rows_rotated_away_during_a_stop_are_found(service, written, rotate, names):
    service.write(written(range(10)))
    service.follow()
    await service.up_to(9)
    await service.stop()
    service.append(written(range(10, 50)))
    for name, numbers in zip(names, [range(50, 60), range(60, 70)], strict=True):
        rotate(service.path, service.path.with_name(name))
        await asyncio.sleep(0.02)  # the files' times tell their order
        service.write(written(numbers))
    service.write(written([99]), service.path.with_name("log2.csv"))  # another logger's
    service.follow()
    assert await service.up_to(69) == list(range(10, 70))


async def test_rows_that_cannot_be_found_are_said_to_be_lost(service, caplog):
    service.write(rows(range(10)))
    service.follow()
    await service.up_to(9)
    await service.stop()
    service.write(rows(range(50, 60)))
    service.follow()
    assert await service.up_to(59) == list(range(50, 60))
    assert "are lost" in caplog.text


async def test_a_rotation_within_a_second_loses_no_equal_row(service):
    service.write(rows([1] * 5))
    service.follow()
    await service.up_to(1)
    service.path.rename(service.path.with_name("old"))
    service.write(rows([1, 1, 2]))
    assert await service.up_to(2) == [1, 1, 2]


@pytest.mark.parametrize("rotated", [False, True])
async def test_the_first_releases_place_in_a_growing_file_is_understood(service, rotated):
    service.write(rows(range(5)))
    head = service.path.read_bytes()
    service.bookmarks[f"tail {service.path}"] = [6, len(head), zlib.crc32(head)]
    service.append(rows([5]))
    if rotated:
        service.path.rename(f"{service.path}.1")
        service.write("")
    service.append(rows([6]))
    service.follow()
    assert await service.up_to(6) == [5, 6]
