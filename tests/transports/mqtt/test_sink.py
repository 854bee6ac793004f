import json
import secrets
import socketserver
import threading
from urllib.parse import unquote

import pytest

from streamhmm.formats.records import Record
from streamhmm.transports.addresses import Address
from streamhmm.transports.feedback import check_topics
from streamhmm.transports.mqtt import packets
from streamhmm.transports.mqtt.sink import MqttSink
from tests.brokers import Broker, wait_until
from tests.subscribers import subscribed


def record(index=0, key="pump1", **fields):
    usual = {"type": "smoothed", "time": None, "state": "idle", "probabilities": {"idle": 1.0}}
    return Record(**{**usual, "surprise": 1.5, "alarm": False, **fields}, key=key, index=index)


def sink_to(broker, topic="out"):
    return MqttSink(Address.parse(broker.url(topic)), frozenset(["smoothed"]))


def sent(sink, records):
    sink.write(records)
    wait_until(lambda: not len(sink.outbox))
    return sink


def indexes(messages):
    return [json.loads(text)["index"] for _, text in messages]


def test_records_wait_in_the_outbox_for_a_broker_and_refusals_are_told(opened, mosquitto, tmp_path):
    (rules := tmp_path / "rules").write_text("topic readwrite out/allowed\n")
    sink = opened(sink_to(mosquitto))
    for _ in ("down at the start", "restarted"):
        sink.write([record(0, "forbidden"), record(1, "allowed")])
        assert len(sink.outbox) == 2
        mosquitto.start(f"acl_file {rules}")
        wait_until(lambda: not len(sink.outbox))
        mosquitto.stop()
    assert [json.loads(each.payload)["key"] for each in sink.dead] == ["forbidden"] * 2
    assert "Not authorized" in sink.dead[0].reason


@pytest.mark.parametrize(
    "limit",
    ["max_qos 0", "max_packet_size 400", "message_size_limit 400", "max_inflight_messages 1"],
)
def test_the_brokers_limits_are_kept_to(opened, mosquitto, limit):
    with subscribed(mosquitto.start(limit)) as messages:
        sink = sent(
            opened(sink_to(mosquitto)), [record(n, "k" * (n == 3) * 400) for n in range(30)]
        )
        expected = [n for n in range(30) if n != 3 or "400" not in limit]
        wait_until(lambda: len(messages) >= len(expected))
    assert indexes(messages) == expected
    assert len(sink.dead) == 30 - len(expected)


@pytest.mark.parametrize(
    ("topic", "expected"),
    [
        ("", ["streamhmm/a", "streamhmm/pumps/a"]),
        ("out/{key}", ["out/a", "out/a"]),
        ("{route}/{key}/state", ["default/a/state", "pumps/a/state"]),
    ],
)
def test_a_topic_can_tell_routes_apart(opened, mosquitto, topic, expected):
    with subscribed(mosquitto.start()) as messages:
        sink = opened(sink_to(mosquitto, topic))
        for route in (None, "pumps"):
            sink.write([record(0, "a", route=route)])
        wait_until(lambda: len(messages) == 2)
    assert [name for name, _ in messages] == expected


def test_a_sink_may_not_take_a_sources_client_id():
    with pytest.raises(ValueError, match="a client_id each"):
        check_topics(Address.parse("mqtt://a/out?client_id=x"), [], ["mqtt://a/in?client_id=x"])


def test_any_key_is_one_level_on_any_broker(opened, any_broker):
    keys, topic = ["a", "10.0.0.7", "b", "hot tub", "a. b", "*", ">", "1.2"], secrets.token_hex(4)
    with subscribed(any_broker, f"{topic}/+") as messages:
        sink = sent(opened(sink_to(any_broker, topic)), [record(*each) for each in enumerate(keys)])
        assert not sink.dead
        wait_until(lambda: len(messages) >= len(keys))
    levels = [name.split("/")[1] for name, _ in messages]
    assert (indexes(messages), list(map(unquote, levels))) == (list(range(len(keys))), keys)
    kept = {"mosquitto": 7, "aedes": 7, "rabbitmq-server": 3, "nats-server": 3}[any_broker.name]
    assert len(set(levels) & set(keys) - {">"}) == kept
    # It is escaped in 3.1.1 alone, and whether RabbitMQ has MQTT 5 depends on its version.
    assert (">" in levels) == (any_broker.name == "mosquitto") or "rabbitmq" in any_broker.name


@pytest.fixture
def scripted():
    """For what no broker that runs here does. It has a window of 10.

    `answer` gives the reason codes for the indexes that came together, or None to hang up.
    """

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            reader = packets.PacketReader(packets.MQTT_5)
            while chunk := self.request.recv(1 << 16):
                for run in reader.feed(chunk):
                    if isinstance(run, packets.Control):
                        replies = {1: b"\x20\x06\x00\x00\x03\x21\x00\x0a", 12: b"\xd0\x00"}
                        self.request.sendall(replies.get(run.kind, b""))
                    elif codes := server.answer(
                        [json.loads(each)["index"] for each in run.payloads]
                    ):
                        for packet_id, code in zip(run.ids, codes, strict=True):
                            self.request.sendall(b"\x40\x03" + packet_id + bytes([code]))
                    else:
                        return

    def start(answer):
        server.answer = answer
        return Broker(server.server_address[1])

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield start
        server.shutdown()


def test_a_record_at_which_the_broker_hangs_up_is_given_up(scripted, opened):
    taken = []

    def answer(numbers):
        if {1, 3}.isdisjoint(numbers):
            taken.extend(numbers)
            return [0] * len(numbers)

    records = [record(n, "forbidden" if n % 2 else "allowed") for n in range(5)]
    sink = sent(opened(sink_to(scripted(answer))), records)
    assert taken == [0, 2, 4]
    assert [json.loads(each.payload)["index"] for each in sink.dead] == [1, 3]


def test_a_window_is_not_overrun_and_a_quota_passes(scripted, opened):
    sizes, taken = [], []

    def answer(numbers):
        sizes.append(len(numbers))
        codes = [0x97 if len(sizes) in (1, 2, 4) and number % 2 else 0 for number in numbers]
        taken.extend(number for number, code in zip(numbers, codes, strict=True) if not code)
        return codes

    sink = sent(opened(sink_to(scripted(answer))), [record(n) for n in range(35)])
    assert (max(sizes), sorted(taken), sink.dead) == (10, list(range(35)), [])
