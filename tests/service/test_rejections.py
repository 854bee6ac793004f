import json

from streamhmm.formats.events import Rejection
from streamhmm.service import rejections
from streamhmm.service.rejections import Rejections


def test_a_dead_letter_holds_the_origin_the_reason_and_the_payload(tmp_path):
    kept = Rejections(tmp_path / "dead")
    kept.add(Rejection("a\ud800", "b'{' is not valid JSON", b"{\x1b\xff"))
    kept.add(Rejection("b", "'soon' is not a time", {"time": "soon"}))
    first, second = map(json.loads, (tmp_path / "dead").read_text().splitlines())
    assert (first["origin"], first["payload"]) == ("a\ud800", "{\x1b\\xff")
    assert json.loads(second["payload"]) == {"time": "soon"}
    assert kept.by_reason == {"syntax": 1, "time": 1}


def test_the_log_stays_bounded_and_keeps_the_latest(tmp_path, monkeypatch):
    monkeypatch.setattr(rejections, "FILE_BYTES", 10_000)
    kept = Rejections(tmp_path / "dead")
    for number in range(202):
        kept.add(Rejection(str(number), "bad", b"x" * 100_000))
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 25_000
    assert '"origin": "201"' in (tmp_path / "dead").read_text()


def test_a_log_that_cannot_be_written_stops_nothing(tmp_path, caplog):
    kept = Rejections(tmp_path / "absent" / "dead")
    kept.add(Rejection("a", "bad"))
    assert kept.count == 1
    assert "cannot keep dead letters" in caplog.text
