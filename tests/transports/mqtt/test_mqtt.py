import asyncio
import signal
import subprocess

import aiomqtt
import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from streamhmm.formats.events import Bookmark, Message
from streamhmm.transports.addresses import Address
from streamhmm.transports.mqtt import source as mqtt
from streamhmm.transports.mqtt.session import Session
from tests.brokers import wait_until


def source(broker, topic="plant/{key}/data", login=""):
    return mqtt.MqttSource(Address.parse(broker.url(topic, login)))


async def publish(broker, numbers, **options):
    messages = [("plant/pump1/data", str(number)) for number in numbers]
    await asyncio.to_thread(broker.publish, messages, **options)


def numbers(messages):
    return [int(message.payload) for message in messages]


async def logged(caplog, text):
    await asyncio.to_thread(wait_until, lambda: text in caplog.text)


@pytest.mark.parametrize(("topic", "key"), [("plant/{key}/data", "pump1"), ("plant/#", None)])
async def test_messages_come_in_order_with_their_topic_and_key(running, broker, topic, key):
    subscriber = await running(source(broker, topic)).ready()
    await publish(broker, range(50))
    messages = await subscriber.take(50)
    assert numbers(messages) == list(range(50))
    assert {(message.origin, message.key) for message in messages} == {("plant/pump1/data", key)}


async def test_a_stalled_pipeline_loses_no_burst_to_mosquittos_default_queue(running, mosquitto):
    subscriber = await running(source(mosquitto.start())).ready()
    await publish(mosquitto, range(3000))
    assert numbers(await subscriber.take(3000)) == list(range(3000))


async def test_the_broker_waits_for_what_has_not_been_processed(running, mosquitto, monkeypatch):
    monkeypatch.setattr(mqtt, "WINDOW", 5)
    subscriber = await running(source(mosquitto.start())).ready()
    await publish(mosquitto, range(50))
    await subscriber.inbox.settle()
    held = await subscriber.inbox.take()
    assert sum(len(delivery.events) for delivery in held) == 5
    for delivery in held:
        delivery.acknowledge()
    assert numbers(await subscriber.take(45)) == list(range(5, 50))


async def test_a_full_inbox_loses_nothing_at_qos_0(running, mosquitto):
    subscriber = await running(source(mosquitto.start()), capacity=1).ready()
    await publish(mosquitto, range(300), qos=0)
    assert numbers(await subscriber.take(300)) == list(range(300))


async def test_a_broker_may_start_late_and_restart(running, mosquitto, caplog, tmp_path):
    settings = ["persistence true", f"persistence_location {tmp_path}/"]
    subscriber = running(source(mosquitto))
    await logged(caplog, "trying again")
    mosquitto.start(*settings)
    await publish(mosquitto, [1], retain=True)
    assert numbers(await subscriber.take(1)) == [1]
    mosquitto.stop()
    mosquitto.start(*settings)
    await logged(caplog, "subscribed again")
    await publish(mosquitto, [2])
    assert numbers(await subscriber.take(1)) == [2], "the retained message must count once"


async def test_a_wrong_password_is_an_error_at_once(running, mosquitto, tmp_path, monkeypatch):
    passwords = tmp_path / "passwords"
    subprocess.run(["mosquitto_passwd", "-b", "-c", passwords, "me", "right"], check=True)
    mosquitto.start("allow_anonymous false", f"password_file {passwords}")
    with pytest.raises(PermissionError, match="refused the user name or password") as error:
        await running(source(mosquitto, login="me:mistaken@")).task
    assert "mistaken" not in str(error.value)

    monkeypatch.setenv("STREAMHMM_MQTT_PASSWORD", "right")
    subscriber = await running(source(mosquitto, login="me@")).ready()
    await publish(mosquitto, [1], auth={"username": "me", "password": "right"})
    assert numbers(await subscriber.take(1)) == [1]


@pytest.mark.parametrize("speaks_5", [True, False])
async def test_a_session_resends_and_queues_and_each_message_counts_once(
    running, mosquitto, monkeypatch, speaks_5
):
    async def answer(_):
        return speaks_5

    monkeypatch.setattr(mqtt.MqttSource, "_speaks_mqtt_5", answer)
    bookmarks = dict(Session(mosquitto.start().url("plant/{key}/data"), {}).identity())
    taken = []
    for turn in range(3):
        (each := source(mosquitto)).resume(bookmarks)
        subscriber = running(each)
        await subscriber.take(1)  # its identity
        await subscriber.ready()
        await publish(mosquitto, [2 * turn] * 2)
        while taken.count(2 * turn) < 2:
            events = await subscriber.take(1, acknowledge=False)
            bookmarks.update(event for event in events if isinstance(event, Bookmark))
            taken += numbers(event for event in events if isinstance(event, Message))
        subscriber.task.cancel()
        await asyncio.wait([subscriber.task])
        each.close()
        await publish(mosquitto, [2 * turn + 1] * 2)
    assert taken == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]


async def test_a_large_message_with_properties_arrives_whole(running, mosquitto):
    subscriber = await running(source(mosquitto.start())).ready()
    properties = Properties(PacketTypes.PUBLISH)
    properties.UserProperty = ("note", "x" * 300)
    client = aiomqtt.Client("127.0.0.1", mosquitto.port, protocol=aiomqtt.ProtocolVersion.V5)
    async with client:
        await client.publish("plant/é/data", b"7" * 300_000, qos=1, properties=properties)
    [message] = await subscriber.take(1)
    assert (message.key, message.payload) == ("é", b"7" * 300_000)


async def test_pings_keep_a_quiet_connection_and_find_a_dead_one(running, mosquitto, caplog):
    subscriber = await running(source(mosquitto.start())).ready()
    subscriber.source._connection._patience = 2
    await publish(mosquitto, [1])
    await asyncio.sleep(3)
    assert "trying again" not in caplog.text
    mosquitto._process.send_signal(signal.SIGSTOP)
    try:
        await logged(caplog, "has not answered")
    finally:
        mosquitto._process.send_signal(signal.SIGCONT)
    await logged(caplog, "subscribed again")


async def test_a_refused_subscription_is_an_error_at_once(running, mosquitto):
    # Mosquitto's access lists only withhold messages, so this broker is scripted.
    async def refuse(reader, writer):
        await reader.read(1000)
        writer.write(b"\x20\x03\x00\x00\x00")
        await reader.read(1000)
        writer.write(b"\x90\x04\x00\x01\x00\x87")
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1", mosquitto.port):
        with pytest.raises(PermissionError, match="refused the subscription"):
            await running(source(mosquitto)).task


async def test_the_brokers_own_terms_are_kept_to_or_told(running, mosquitto, caplog):
    subscriber = await running(source(mosquitto.start("max_keepalive 10", "max_qos 0"))).ready()
    assert subscriber.source._connection._patience == 10
    assert "only QoS 0" in caplog.text


async def test_a_backlog_is_not_read_far_past_the_window(running, mosquitto, monkeypatch):
    monkeypatch.setattr(mqtt, "WINDOW", 5)
    first = await running(subscription := source(mosquitto.start())).ready()
    first.task.cancel()
    await asyncio.wait([first.task])
    subscription.close()
    await publish(mosquitto, [str(number).zfill(1000) for number in range(500)])
    subscriber = running(subscription)
    await asyncio.to_thread(wait_until, lambda: subscriber.inbox.size)
    await subscriber.inbox.settle()
    assert subscriber.inbox.size < 100_000  # one read's worth
    assert numbers(await subscriber.take(500)) == list(range(500))
