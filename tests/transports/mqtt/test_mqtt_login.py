import asyncio
import subprocess

import pytest

from streamhmm.transports.addresses import Address
from streamhmm.transports.mqtt.source import MqttSource
from tests.transports.mqtt.test_mqtt import numbers, publish, source


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """A folder of self-signed certificates, each with its key."""
    folder = tmp_path_factory.mktemp("keys")
    for name in ("broker", "client", "stranger"):
        command = (
            f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "
            f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1 "
            f"-keyout {name}.key -out {name}.pem"
        )
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def secure(mosquitto, keys, monkeypatch):
    """Gives a source for a broker that wants a client certificate."""
    mosquitto.start(
        f"certfile {keys}/broker.pem",
        f"keyfile {keys}/broker.key",
        f"cafile {keys}/client.pem",
        "require_certificate true",
    )

    def source(host="127.0.0.1", trusted="broker", client="client"):
        files = {"CA": f"{trusted}.pem", "CERT": f"{client}.pem", "KEY": f"{client}.key"}
        for setting, name in files.items():
            if not name.startswith("None"):
                monkeypatch.setenv(f"STREAMHMM_MQTT_{setting}_FILE", str(keys / name))
        return MqttSource(Address.parse(f"mqtts://{host}:{mosquitto.port}/plant/#"))

    return source


async def test_tls_with_a_client_certificate_carries_a_burst(running, secure, mosquitto, keys):
    subscriber = await running(secure()).ready()
    files = {"ca_certs": "broker.pem", "certfile": "client.pem", "keyfile": "client.key"}
    await publish(mosquitto, range(500), tls={use: str(keys / name) for use, name in files.items()})
    assert numbers(await subscriber.take(500)) == list(range(500))


@pytest.mark.parametrize(
    ("mistake", "reason"),
    [
        ({"trusted": "stranger"}, "not trusted"),
        ({"trusted": None}, "not trusted"),
        ({"host": "localhost"}, "not trusted .*mismatch"),
        ({"client": "stranger"}, "wants a client certificate"),
        ({"client": None}, "wants a client certificate"),
        ({"trusted": "absent"}, "CA_FILE names no"),
        ({"client": "absent"}, "KEY_FILE name no"),
    ],
)
async def test_a_wrong_certificate_is_an_error_not_a_wait(running, secure, mistake, reason):
    with pytest.raises((PermissionError, ValueError), match=reason):
        await asyncio.wait_for(running(secure(**mistake)).task, 20)


async def test_the_login_may_come_from_the_environment_and_a_file(
    running, mosquitto, tmp_path, monkeypatch
):
    passwords, secret = tmp_path / "passwords", tmp_path / "secret"
    subprocess.run(["mosquitto_passwd", "-b", "-c", passwords, "me", "right"], check=True)
    mosquitto.start("allow_anonymous false", f"password_file {passwords}")
    monkeypatch.setenv("STREAMHMM_MQTT_USERNAME", "me")
    monkeypatch.setenv("STREAMHMM_MQTT_PASSWORD_FILE", str(secret))
    with pytest.raises(ValueError, match="PASSWORD_FILE: No such file"):
        await running(source(mosquitto)).task
    secret.write_text("right\n")
    subscriber = await running(source(mosquitto)).ready()
    await publish(mosquitto, [1], auth={"username": "me", "password": "right"})
    assert numbers(await subscriber.take(1)) == [1]
