import asyncio
import random
import secrets
import signal
import zlib

import aiomqtt
import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from streamhmm.transports.addresses import Address
from streamhmm.transports.embedded_broker import free_port
from streamhmm.transports.mqtt import packets, source
from streamhmm.transports.mqtt.sink import MqttSink
from streamhmm.transports.mqtt.source import mqtt_sources

TOPIC = "plant/{key}/data"


async def publish(broker, numbers, topic="plant/pump1/data", **options):
    messages = [(topic, str(number)) for number in numbers]
    if messages:
        await asyncio.to_thread(broker.publish, messages, **options)


@pytest.fixture
def topic():
    """One that no other test has used on a shared broker."""
    return f"plant/{secrets.token_hex(4)}"


@pytest.mark.parametrize(("pattern", "key"), [(TOPIC, "pump1"), ("plant/#", None)])
async def test_messages_come_in_order_with_their_topic_and_key(service, broker, pattern, key):
    await service.start(broker.url(pattern), state=False)
    await publish(broker, range(50))
    await service.has(50)
    assert service.numbers() == list(range(50))
    assert {(each.topic, each.key) for each in service.taken} == {("plant/pump1/data", key)}


async def test_a_stalled_service_loses_no_burst_to_mosquittos_default_queue(service, mosquitto):
    await service.start(mosquitto.start().url(TOPIC))
    service.acknowledges = False
    await publish(mosquitto, range(1500))
    await service.has(1500)
    assert service.numbers() == list(range(1500))


async def test_the_broker_waits_for_what_has_not_been_processed(service, mosquitto, monkeypatch):
    monkeypatch.setattr(source, "WINDOW", 5)
    await service.start(mosquitto.start().url(TOPIC))
    service.acknowledges = False
    await publish(mosquitto, range(50))
    await service.has(5)
    await service.inbox.settle()
    assert service.numbers() == list(range(5))


async def test_a_full_inbox_loses_nothing_at_qos_0(service, mosquitto):
    await service.start(mosquitto.start().url(TOPIC), capacity=1)
    await publish(mosquitto, range(300), qos=0)
    await service.has(300)
    assert service.numbers() == list(range(300))


async def test_a_broker_may_start_late_and_restart(service, mosquitto, caplog, tmp_path):
    settings = ["persistence true", f"persistence_location {tmp_path}/"]
    await service.begin(mosquitto.url(TOPIC)).until(lambda: "trying again" in caplog.text)
    mosquitto.start(*settings)
    await publish(mosquitto, [1], retain=True)
    await service.has(1)
    mosquitto.stop()
    mosquitto.start(*settings)
    await service.until(lambda: "subscribed again" in caplog.text)
    await publish(mosquitto, [2])
    await service.has(2)
    assert service.numbers() == [1, 2], "the retained message must count once"
    assert [on for _, on, _ in service.listening] == [False, True, False, True]


@pytest.mark.parametrize("ending", ["stop", "before the commit", "before the acknowledgement"])
async def test_equal_values_count_once_each_however_a_run_ends(service, any_broker, topic, ending):
    url, sent = any_broker.url(topic), 0
    for _ in range(2):
        await service.start(url)
        await service.has(sent)
        await publish(any_broker, [7] * 3, topic)
        await service.has(sent + 3)
        await service.until(lambda: not service.has_receipts)
        service.commits = ending != "before the commit"
        service.acknowledges = ending == "stop"
        await publish(any_broker, [7] * 3, topic)
        await service.until(lambda done=sent + 6: len(service.taken) + service.ignored >= done)
        await (service.stop() if ending == "stop" else service.kill())
        await publish(any_broker, [7] * 2, topic)
        sent += 8
    await service.start(url)
    await service.has(sent)
    await asyncio.sleep(1.2 if any_broker.name == "nats-server" else 0)  # its ack_wait
    await publish(any_broker, [0], topic)
    await service.until(lambda: 0 in service.numbers())
    assert service.numbers() == [7] * sent + [0]


@pytest.mark.slow
async def test_equal_values_count_once_in_a_backlog_of_more_than_all_ids(
    service, opened, mosquitto
):
    await (await service.start(url := mosquitto.start("max_queued_messages 0").url("a"))).stop()
    sink = opened(MqttSink(Address.parse(url), frozenset()))
    values = random.Random(0).choices([b"7", b"8"], k=100_000)
    sink.outbox.put(("a", value) for value in values)
    sink.outbox.drain()
    for count in (25_000, 80_000):
        await service.begin(url).has(count)
        await service.kill()
    await publish(mosquitto, [0], "a")
    await service.begin(url).until(lambda: service.taken[-1].payload == b"0")
    assert [each.payload for each in service.taken[:-1]] == values


@pytest.mark.parametrize("committed", [0, 2])
async def test_what_was_in_flight_comes_before_newer_messages(service, nats, committed):
    await service.start(url := nats.start('ack_wait: "1s"').url(TOPIC))
    await publish(nats, [0])
    await service.until(lambda: service.taken and not service.has_receipts)
    service.acknowledges = False
    await publish(nats, range(1, 1 + committed))
    await service.has(1 + committed)
    service.commits = False
    await publish(nats, range(1 + committed, 6))
    await service.until(lambda: len(service.taken) + service.ignored >= 6)
    await service.kill()
    await publish(nats, range(6, 9))
    await (await service.start(url)).has(9)
    assert service.numbers() == list(range(9))
    assert all(each.waited for each in service.taken[6:])


async def test_what_nats_sends_again_in_a_stall_counts_once(service, nats):
    await service.start(nats.start('ack_wait: "200ms"').url(TOPIC))
    service.acknowledges = False
    await publish(nats, [7] * 100)
    await asyncio.sleep(0.9)
    await publish(nats, [0])
    await service.until(lambda: 0 in service.numbers())
    assert service.numbers() == [7] * 100 + [0]


@pytest.mark.slow
@pytest.mark.parametrize("resumed", [False, True])
async def test_what_nats_sends_again_just_as_it_is_acknowledged_counts_once(service, nats, resumed):
    await service.start(url := nats.start('ack_wait: "1s"').url(TOPIC))
    if resumed:
        await service.stop()
        await service.start(url)
    for step in range(30):  # each batch is acknowledged a little later than the last
        service.delay = 0.99 + step / 1000
        await publish(nats, range(100 * step, 100 * step + 100))
        await asyncio.sleep(0.1)
    await service.until(lambda: len(service.taken) >= 3000 and not service.has_receipts)
    assert sorted(service.numbers()) == list(range(3000))


@pytest.mark.slow
@pytest.mark.parametrize("delay", [0, 0.8])
async def test_equal_values_that_nats_puts_off_for_a_full_window_all_count(service, nats, delay):
    nats.start('ack_wait: "2s"', "max_ack_pending: 100")
    routes = {name: nats.url(name) for name in "ab"}
    await (await service.start(**routes)).stop()
    for name in routes:
        await publish(nats, [7] * 150, name)
    service.delay = delay
    await service.begin(**routes).until(lambda: len(service.taken) >= 300)
    await service.until(lambda: not service.has_receipts)
    assert service.numbers("a") == service.numbers("b") == [7] * 150


@pytest.mark.parametrize("killed", [False, True])
async def test_what_nats_sends_again_after_its_own_restart_counts_once(service, nats, killed):
    await service.start(url := nats.start('ack_wait: "1s"').url(TOPIC))
    service.acknowledges = False
    await publish(nats, range(5))
    await service.has(5)
    if killed:
        await service.kill()
    nats.stop()
    nats.start('ack_wait: "1s"')
    await publish(nats, range(5, 8))
    service.acknowledges = True
    await (service.begin(url) if killed else service).has(8)
    await asyncio.sleep(1.3)  # its ack_wait
    await publish(nats, [8])
    await service.until(lambda: 8 in service.numbers())
    assert service.numbers() == list(range(9))


@pytest.mark.parametrize("count", [0, 2, 1500])
async def test_a_backlog_has_waited_and_what_follows_is_live(service, any_broker, topic, count):
    await (await service.start(url := any_broker.url(topic))).stop()
    await publish(any_broker, range(count), topic)
    await service.begin(url).until(lambda: len(service.listening) == 4)
    await publish(any_broker, [count], topic)
    await service.has(count + 1)
    assert service.numbers() == list(range(count + 1))
    assert [each.waited for each in service.taken] == [True] * count + [False]
    assert service.listening[-1] == (None, True, count)


async def test_a_backlog_ends_although_publishing_never_pauses(service, any_broker, topic):
    await (await service.start(url := any_broker.url(topic))).stop()
    await publish(any_broker, range(100), topic)
    async with aiomqtt.Client("127.0.0.1", any_broker.port) as client:
        service.begin(url)
        for number in range(100, 3000):
            await client.publish(topic, number, qos=1)
            await asyncio.sleep(0.01)
            if service.taken and not service.taken[-1].waited:
                break
    assert not service.taken[-1].waited
    assert sum(each.waited for each in service.taken) >= 100


async def test_overlapping_filters_give_each_route_each_message_once(service, any_broker, topic):
    routes = {"a": f"{topic}/{{key}}/x", "b": f"{topic}/p/{{key}}", "c": f"{topic}/p/x"}
    await service.start(**{route: any_broker.url(each) for route, each in routes.items()})
    for number, end in enumerate(["p/x", "q/x", "p/y", "q/y", "p/x"]):
        await publish(any_broker, [number], f"{topic}/{end}")
    await service.has(8)
    assert [service.numbers(route) for route in "abc"] == [[0, 1, 4], [0, 2, 4], [0, 4]]
    assert [each.key for each in service.taken if each.route == "b"] == ["x", "y", "x"]


async def test_changing_the_routes_keeps_the_queue(service, any_broker, topic):
    a, b, wide = (any_broker.url(f"{topic}/{end}") for end in ("a/x", "b", "a/#"))
    await (await service.start(a=a, b=b)).stop()
    await publish(any_broker, [1], f"{topic}/a/x")
    await publish(any_broker, [2], f"{topic}/b")
    await service.start(a=a, wide=wide)
    await publish(any_broker, [3], f"{topic}/a/x")
    await service.has(4)
    await service.stop()
    await publish(any_broker, [4], f"{topic}/b")  # nobody is subscribed to it now
    await publish(any_broker, [5], f"{topic}/a/x")
    await service.start(b=b, a=a)
    await service.has(5)
    assert [service.numbers(route) for route in ("a", "b", "wide")] == [[1, 3, 5], [], [1, 3]]


async def test_two_routes_with_retained_messages_count_once_across_kills(
    service, any_broker, topic
):
    routes = {name: any_broker.url(f"{topic}/{name}") for name in "ab"}
    await publish(any_broker, [0], f"{topic}/b", retain=True)
    for number in (1, 2, 3):
        await service.start(**routes)
        service.acknowledges = number == 1
        await publish(any_broker, [number], f"{topic}/a")
        await service.until(lambda number=number: number in service.numbers("a"))
        await service.kill()
    assert (service.numbers("a"), service.numbers("b")) == ([1, 2, 3], [0])


def test_a_broker_has_one_source_for_each_login():
    urls = ["mqtt://a/x", "mqtt://a:1883/y", "mqtt://me@a/x", "mqtt://b/x", "mqtt://a/$queue/z"]
    names = [each.name for each in mqtt_sources([("route", url) for url in urls])]
    assert names == ["mqtt://a/x, mqtt://a:1883/y", "mqtt://a/x", *urls[3:]]


async def test_the_sessions_and_receipts_of_version_1_go_on(service, mosquitto):
    mosquitto.start()
    for name in "ab":
        reader, writer = await asyncio.open_connection("127.0.0.1", mosquitto.port)
        writer.write(packets.connect(5, f"old{name}", expiry=999) + packets.subscribe(5, [name]))
        await reader.readuntil(b"\x90\x04")
        await publish(mosquitto, [1, 1], name)
        await reader.readuntil(b"\x00\x02\x001")
        writer.close()
        receipt = 1 << 32 | zlib.crc32(f"{name}1".encode())
        service.bookmarks |= {
            mosquitto.url(name): f"old{name}",
            f"old{name} receipts 0": [0, [receipt]],
        }
    await service.start(a=mosquitto.url("a"), b=mosquitto.url("b"))
    assert (service.numbers("a"), service.numbers("b")) == ([1], [1])


async def test_a_filter_of_version_1_is_dropped_for_its_wider_form(service, mosquitto):
    url = mosquitto.start().url("zigbee2mqtt/{key}")
    reader, writer = await asyncio.open_connection("127.0.0.1", mosquitto.port)
    writer.write(packets.connect(5, "old", expiry=999) + packets.subscribe(5, ["zigbee2mqtt/+"]))
    await reader.readuntil(b"\x90\x04")
    writer.close()
    service.bookmarks[url] = "old"
    await service.start(url)
    await publish(mosquitto, [1, 2], "zigbee2mqtt/plug")
    await service.until(lambda: 2 in service.numbers())
    assert service.numbers() == [1, 2]


async def test_a_large_message_with_properties_arrives_whole(service, mosquitto):
    await service.start(mosquitto.start().url(TOPIC))
    properties = Properties(PacketTypes.PUBLISH)
    properties.UserProperty = ("note", "x" * 300)
    client = aiomqtt.Client("127.0.0.1", mosquitto.port, protocol=aiomqtt.ProtocolVersion.V5)
    async with client:
        await client.publish("plant/é/data", b"7" * 300_000, qos=1, properties=properties)
    await service.has(1)
    assert [(each.key, each.payload) for each in service.taken] == [("é", b"7" * 300_000)]


async def test_a_websocket_carries_a_session(service, nats):
    port = free_port()
    nats.start("}", f'websocket {{ listen: "127.0.0.1:{port}", no_tls: true')
    await (await service.start(url := f"ws://127.0.0.1:{port}/{TOPIC}")).stop()
    await publish(nats, range(300))
    await service.start(url)
    await service.has(300)
    assert service.numbers() == list(range(300))


@pytest.fixture
async def scripted():
    """A broker that answers CONNECT and SUBSCRIBE with these bytes, where no real one would."""
    servers = []

    async def start(connack, suback):
        async def serve(reader, writer):
            for answer in (connack, suback):
                await reader.read(1000)
                writer.write(answer)
            await reader.read()
            writer.close()

        servers.append(await asyncio.start_server(serve, "127.0.0.1", port := free_port()))
        return f"mqtt://127.0.0.1:{port}/a"

    yield start
    for server in servers:
        server.close()


GRANTED = b"\x90\x04\x00\x01\x00\x01"


async def test_a_refused_subscription_is_an_error_at_once(service, scripted):
    url = await scripted(b"\x20\x03\x00\x00\x00", b"\x90\x04\x00\x01\x00\x87")
    with pytest.raises(PermissionError, match=r"refused the subscription \(Not authorized"):
        await service.start(url)


async def test_a_short_session_and_the_reason_for_a_goodbye_are_told(service, scripted, caplog):
    connack, goodbye = b"\x20\x08\x00\x00\x05\x11\x00\x00\x0e\x10", b"\xe0\x01\x8e"
    service.begin(await scripted(connack, GRANTED + goodbye))
    await service.until(lambda: "(Session taken over); trying again" in caplog.text)
    assert "keeps the session for only 3600 s" in caplog.text


@pytest.mark.slow
async def test_pings_keep_a_quiet_connection_and_find_a_dead_one(service, mosquitto, caplog):
    await service.start(mosquitto.start("max_keepalive 10", "max_qos 0").url(TOPIC))
    assert "only QoS 0" in caplog.text
    await asyncio.sleep(16)
    assert "trying again" not in caplog.text
    mosquitto._process.send_signal(signal.SIGSTOP)
    try:
        await service.until(lambda: "has not answered for 10 s" in caplog.text)
    finally:
        mosquitto._process.send_signal(signal.SIGCONT)
    await service.until(lambda: "subscribed again" in caplog.text)
