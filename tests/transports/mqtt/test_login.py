import re
import subprocess

import pytest

from streamhmm.transports.addresses import Address
from streamhmm.transports.embedded_broker import free_port
from streamhmm.transports.mqtt.sink import MqttSink
from tests.transports.mqtt.test_source import TOPIC, publish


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
    """Gives the URL of a broker that wants a client certificate."""
    mosquitto.start(
        f"certfile {keys}/broker.pem",
        f"keyfile {keys}/broker.key",
        f"cafile {keys}/client.pem",
        "require_certificate true",
    )

    def url(host="127.0.0.1", trusted="broker", client="client"):
        files = {"CA": f"{trusted}.pem", "CERT": f"{client}.pem", "KEY": f"{client}.key"}
        for setting, name in files.items():
            if not name.startswith("None"):
                monkeypatch.setenv(f"STREAMHMM_MQTT_{setting}_FILE", str(keys / name))
        return f"mqtts://{host}:{mosquitto.port}/{TOPIC}"

    return url


@pytest.fixture
def guarded(mosquitto, tmp_path):
    """Starts a broker that knows only the user "me", whose password is "right"."""
    passwords = tmp_path / "passwords"
    subprocess.run(["mosquitto_passwd", "-b", "-c", passwords, "me", "right"], check=True)
    basics = "allow_anonymous false", f"password_file {passwords}"
    return lambda *settings: mosquitto.start(*basics, *settings)


ME = {"username": "me", "password": "right"}


async def test_tls_with_a_client_certificate_carries_a_burst(service, secure, mosquitto, keys):
    await service.start(secure())
    files = {"ca_certs": "broker.pem", "certfile": "client.pem", "keyfile": "client.key"}
    await publish(mosquitto, range(500), tls={use: str(keys / name) for use, name in files.items()})
    await service.has(500)
    assert service.numbers() == list(range(500))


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
async def test_a_wrong_certificate_is_an_error_not_a_wait(service, secure, mistake, reason):
    with pytest.raises((PermissionError, ValueError), match=reason):
        await service.start(secure(**mistake))


async def test_a_secure_websocket_is_verified(service, nats, keys, monkeypatch):
    tls = f'tls {{ cert_file: "{keys}/broker.pem", key_file: "{keys}/broker.key" }}'
    nats.start("}", f'websocket {{ listen: "127.0.0.1:{(port := free_port())}", {tls}')
    with pytest.raises(PermissionError, match="not trusted"):
        await service.start(url := f"wss://127.0.0.1:{port}/{TOPIC}")
    await service.kill()
    monkeypatch.setenv("STREAMHMM_MQTT_CA_FILE", f"{keys}/broker.pem")
    await service.start(url)
    await publish(nats, [1])
    await service.has(1)


async def test_a_wrong_password_is_an_error_at_once(service, opened, guarded):
    url = guarded().url(TOPIC, "me:mistaken@")
    with pytest.raises(PermissionError, match="refused the user name or password") as error:
        await service.start(url)
    assert "mistaken" not in str(error.value)
    sink = MqttSink(Address.parse(url), frozenset())
    with pytest.raises(PermissionError, match="refused the user name or password"):  # noqa: PT012
        opened(sink).outbox.put([("a", b"")])
        sink.outbox.drain()


@pytest.mark.parametrize(
    ("query", "variable", "error"),
    [
        ("", "STREAMHMM_MQTT_PASSWORD_FILE", "PASSWORD_FILE: No such file"),
        ("?password_file={}", None, "password_file: No such file"),
        ("?password_env=PLANT_PASSWORD", None, "password_env names is not set"),
    ],
)
async def test_the_password_may_come_from_the_environment_or_a_file(
    service, guarded, tmp_path, monkeypatch, query, variable, error
):
    url = (broker := guarded()).url(TOPIC) + query.format(secret := tmp_path / "secret")
    monkeypatch.setenv("STREAMHMM_MQTT_USERNAME", "me")
    monkeypatch.setenv("STREAMHMM_MQTT_PASSWORD", "another broker's")
    if variable:
        monkeypatch.setenv(variable, str(secret))
    with pytest.raises(ValueError, match=error):
        await service.start(url)
    await service.kill()
    secret.write_text("right\n")
    monkeypatch.setenv("PLANT_PASSWORD", "right")
    await service.start(url)
    await publish(broker, [1], auth=ME)
    await service.has(1)


async def test_a_session_that_is_named_by_its_user_is_kept(service, guarded, tmp_path):
    broker = guarded("use_username_as_clientid true")
    subprocess.run(["mosquitto_passwd", "-b", tmp_path / "passwords", "you", "too"], check=True)
    broker.stop()
    url = guarded("use_username_as_clientid true").url(TOPIC, "you:too@")
    await (await service.start(url)).stop()
    await publish(broker, [1, 2], auth=ME)
    await service.start(url)
    assert service.numbers() == [1, 2]


async def test_the_client_id_can_be_set(service, opened, mosquitto, tmp_path):
    mosquitto.start()
    await service.start(mosquitto.url(f"{TOPIC}?client_id=plant%2F1"))
    for query in ("", "?client_id=out"):
        sink = opened(MqttSink(Address.parse(mosquitto.url(query)), frozenset()))
        await service.until(lambda sink=sink: sink.connected)
    log = (tmp_path / "mosquitto.log").read_text()
    assert re.findall(r" as (plant/1|streamhmm|out)", log) == ["plant/1", "streamhmm", "out"]


async def test_a_password_that_is_taken_for_a_port_is_not_told(service, caplog):
    service.begin(f"mqtt://me:p@localhost:{(port := free_port())}/x@b/t")
    await service.until(lambda: "trying again" in caplog.text)
    assert "%2F" in caplog.text
    assert not re.search(f"localhost|{port}", caplog.text + repr(service.bookmarks))
