import asyncio
import subprocess

import pytest

from streamhmm.transports import mqtt
from streamhmm.transports.addresses import Address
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
