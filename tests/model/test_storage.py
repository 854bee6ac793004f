"""Damage to a model file or a snapshot is named, and a failed save loses nothing."""

import errno
import os

import msgpack
import pytest

from streamhmm import HMM, Fleet, OnlineEM, Stream, load
from streamhmm.model.storage import Format, seal
from tests.model.cases import ONE_WAY, M


def fleet():
    made = Fleet(M, lag=2, learn=OnlineEM(every=2))
    made.update_many(["a", "b", "a"], [0, 3, 1])
    return made


@pytest.fixture(params=["model", "stream", "fleet", "sensor"])
def stored(request):
    """Some bytes, and what opens them."""
    if request.param == "sensor":
        target = fleet()
        return target.snapshot_of("a"), lambda data: target.restore_sensor("c", data)
    return {
        "model": (M.to_bytes(), HMM.from_bytes),
        "stream": (Stream(M, lag=2).snapshot(), Stream.restore),
        "fleet": (fleet().snapshot(), Fleet.restore),
    }[request.param]


def test_every_truncation_and_flipped_bit_is_found(stored):
    data, read = stored
    read(data)
    bits = [*range(8 * 100), *range(8 * 100, 8 * len(data), 13)]  # each one of the envelope's
    flipped = [
        data[: bit // 8] + bytes([data[bit // 8] ^ 1 << bit % 8]) + data[bit // 8 + 1 :]
        for bit in bits
    ]
    for damaged in [*flipped, *(data[:end] for end in range(len(data))), data + b"\n"]:
        with pytest.raises(ValueError, match=r"damaged|version"):
            read(damaged)


def test_a_newer_version_asks_for_an_upgrade(stored):
    data, read = stored
    with pytest.raises(ValueError, match=r"version 99.*upgrade"):
        read(msgpack.packb(msgpack.unpackb(data) | {"version": 99}))


@pytest.mark.parametrize("content", [b"", b"amps\n1.5\n", b"\x91" * 5000, b"\xdd\xff\xff\xff\xff"])
def test_another_kind_of_file_is_named(content, tmp_path):
    (tmp_path / "pump.model").write_bytes(content)
    with pytest.raises(ValueError, match=r"pump\.model is damaged, or is not a streamhmm model"):
        load(tmp_path / "pump.model")


def test_a_snapshot_is_no_model():
    with pytest.raises(ValueError, match="fleet snapshot"):
        HMM.from_bytes(fleet().snapshot())


def test_a_full_disk_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    M.save(tmp_path / "pump.model")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*pump\.model"):
        ONE_WAY.save(tmp_path / "pump.model")
    assert load(tmp_path / "pump.model") == M
    assert os.listdir(tmp_path) == ["pump.model"]


def test_saving_again_keeps_a_link_and_the_permissions(tmp_path):
    target, link = tmp_path / "pump.model", tmp_path / "current"
    M.save(target)
    target.chmod(0o600)
    link.symlink_to(target)
    ONE_WAY.save(link)
    assert load(target) == ONE_WAY
    assert target.stat().st_mode & 0o777 == 0o600


def test_the_folder_is_synced_once_the_file_has_its_name(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(
        os, "fsync", lambda at: synced.append((os.fstat(at).st_ino, os.listdir(tmp_path)))
    )
    M.save(tmp_path / "pump.model")
    assert synced[-1] == (tmp_path.stat().st_ino, ["pump.model"])


def test_each_upgrade_runs_once_in_order_and_the_schema_is_held():
    def step(name):
        return lambda body: body.update(steps=[*body.get("steps", []), name])

    third = Format("thing", ["size", "steps"], {2: [step("a"), step("b")], 3: [step("c")]})
    for version, body, steps in [(1, {}, "abc"), (2, {"steps": []}, "c"), (3, {"steps": []}, "")]:
        with third.opened(seal("thing", version, {"size": 5} | body), "it") as content:
            assert (content, content.version) == ({"size": 5, "steps": list(steps)}, version)
    odd = seal("thing", 3, {"size": 5, "colour": 1})
    with (
        pytest.raises(ValueError, match=r"it is damaged.*'colour', 'steps'"),
        third.opened(odd, "it"),
    ):
        pass


def test_a_version_that_was_altered_is_damage(stored):
    data, read = stored
    with pytest.raises(ValueError, match="checksum"):
        read(msgpack.packb(msgpack.unpackb(data) | {"version": 1}))
