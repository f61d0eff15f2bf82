import json
import logging
import subprocess
import sys
import time
import traceback
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from types import SimpleNamespace

import pytest
from confluent_kafka.admin import AclBinding, AdminClient

from adbandit import AdbanditError, Client
from adbandit._errors import Unavailable
from adbandit._kafka import Connection, confluent_client, connect, oauth, python_client
from adbandit._kafka.api import TopicPlan
from consumer.config.settings import Settings
from producer_sim.brokers.find import Broker
from tests.support.data import ROOT
from tests.support.needs import unavailable
from tests.support.rigs import KafkaApp, impression, wait_for
from tests.support.secure_kafka import PASSWORD, secure_kafka, token, token_server
from tests.support.serving import ServeProcess

OTHER_WAYS = ("tls", "mutual tls", "plain", "oauth", "client credentials")


@pytest.fixture(scope="module")
def secure(local_kafka, tmp_path_factory):
    folder = tmp_path_factory.mktemp("secure")
    kafka, addresses = secure_kafka(folder)
    with token_server(folder) as tokens:
        yield folder, kafka, addresses, tokens


@pytest.fixture
def tokens(secure):
    (server := secure[-1]).forms.clear()
    yield server
    server.status, server.seconds = None, 3600
    server.login, server.decodes = ("adbandit", PASSWORD), True


@pytest.fixture(scope="module")
def ways(secure):
    """Settings for each way of logging in."""
    folder, kafka, addresses, tokens = secure
    (secret := folder / "secret").write_text(f"{PASSWORD}\n")
    tls = {"security_protocol": "SSL", "ssl_ca_file": folder / "ca.pem"}
    sasl = tls | {"security_protocol": "SASL_SSL", "bootstrap_servers": addresses["SASL"]}
    try:
        kafka.start()
        yield {
            "open": {"bootstrap_servers": addresses["OPEN"]},
            "tls": tls | {"bootstrap_servers": addresses["TLS"], "client_options": {"client.id": "ours"}},
            "mutual tls": tls
            | {
                "bootstrap_servers": addresses["MTLS"],
                "ssl_cert_file": folder / "admin.pem",
                "ssl_key_file": folder / "admin.key",
                "ssl_key_password_file": secret,
            },
            "plain": sasl | {"sasl_username": "admin", "sasl_password": PASSWORD},
            "scram": sasl | {"sasl_mechanism": "SCRAM-SHA-512", "sasl_username": "admin", "sasl_password_file": secret},
            "oauth": sasl
            | {
                "sasl_mechanism": "OAUTHBEARER",
                "oauth_token_provider": "tests.support.secure_kafka:token",
            },
            "client credentials": sasl
            | {
                "sasl_mechanism": "OAUTHBEARER",
                "sasl_extensions": {"logicalCluster": "lkc-1", "identityPoolId": "pool-2"},
                "oauth_token_url": tokens.url,
                "oauth_client_id": "adbandit",
                "oauth_client_secret_file": secret,
                "oauth_scope": "kafka ads",
                "oauth_ca_file": folder / "ca.pem",
            },
        }
    finally:
        kafka.stop(0)


@pytest.mark.parametrize("way", ["scram", *(pytest.param(way, marks=pytest.mark.slow) for way in OTHER_WAYS)])
def test_the_commands_work(ways, way, client, tmp_path):
    with KafkaApp(Broker(ways[way]["bootstrap_servers"], ""), tmp_path, **ways[way], client=client) as app:
        (tmp_path / "c.toml").write_text('[campaigns.summer]\nads = ["A"]\n')
        (tmp_path / "ads.csv").write_text("A,B\n1,1\n0,0\n")
        app.run("apply", tmp_path / "c.toml")
        worker = app.start()
        assert json.loads(app.sim("replay", tmp_path / "ads.csv", "--json").stdout)["clicks"] == 1
        app.send([impression(1)])
        app.wait_until_read(4)
        assert json.loads(app.run("status", "--json").stdout)["ledger"]["counted"] == 4
        assert worker.stop() == 0
        assert PASSWORD not in worker.log


@pytest.mark.parametrize(
    ("way", "mistake", "cause"),
    [
        ("plain", {"sasl_password": "hunter2"}, "SASL login. Check sasl_username"),
        ("scram", {"sasl_username": "nobody"}, "SASL login. Check sasl_username"),
        ("scram", {"sasl_mechanism": "SCRAM-SHA-256"}, "offer.* SCRAM-SHA-256"),
        ("plain", {"sasl_username": "limited"}, "Not allowed to describe"),
        ("client credentials", {"oauth_client_secret_file": None, "oauth_client_secret": "hunter2"}, "invalid_client"),
        ("client credentials", {"oauth_ca_file": None}, "oauth_token_url is not trusted"),
        ("tls", {"ssl_ca_file": None}, "certificate .* is not trusted"),
        ("tls", {"ssl_ca_file": None, "security_protocol": "PLAINTEXT"}, "listener speaks PLAINTEXT"),
        ("tls", {"client_options": {"fetch.max.byte": 1}}, "client_options.*fetch.max.byte"),
        ("mutual tls", {"ssl_cert_file": None}, "client certificate"),
        ("mutual tls", {"ssl_key_password_file": None, "ssl_key_password": "hunter2"}, "ssl_key_password"),
    ],
)
def test_a_failed_connection_names_its_cause(ways, client, monkeypatch, way, mistake, cause):
    for module in (python_client, confluent_client):
        monkeypatch.setattr(module, "CONNECT_SECONDS", 2)
    settings = Settings(**ways[way] | mistake, client=client)
    with (
        pytest.raises(AdbanditError, match=cause) as error,
        closing(connect(settings.connection())) as cluster,
    ):
        cluster.describe(["topic"])
    assert "hunter2" not in str(error.value) + repr(settings) + repr(settings.connection())


def test_sasl_extensions_are_part_of_the_login(ways, client, monkeypatch):
    """The stock handler takes any extension, so the proof is a malformed one, which must fail the login."""
    monkeypatch.setattr(Connection, "_check_oauth", lambda self: None)
    for module in (python_client, confluent_client):
        monkeypatch.setattr(module, "CONNECT_SECONDS", 2)
    settings = Settings(**ways["client credentials"] | {"sasl_extensions": {"pool1": "x"}}, client=client)
    with pytest.raises(AdbanditError), closing(connect(settings.connection())) as cluster:
        cluster.describe(["topic"])


def test_a_token_is_shared_renewed_and_kept_while_its_server_is_down(ways, tokens, monkeypatch):
    source = Settings(**ways["client credentials"]).connection().token_source()
    first, start = source(), time.time()
    assert tokens.forms == [{"grant_type": "client_credentials", "scope": "kafka ads"}]
    tokens.status = 503
    monkeypatch.setattr(oauth, "time", SimpleNamespace(time=lambda: start + 3000))
    assert (source(), source(), len(tokens.forms)) == (first, first, 2)
    monkeypatch.setattr(oauth, "time", SimpleNamespace(time=lambda: start + 3601))
    with pytest.raises(Unavailable, match="HTTP 503"):
        source()
    tokens.status = None
    assert source().expires > first.expires


@pytest.mark.parametrize(
    ("decodes", "client_id", "requests"), [(True, "urn:ads:bandit", 1), (False, "ads@example.org", 2)]
)
def test_the_id_and_secret_reach_a_server_whether_or_not_it_decodes_them(ways, tokens, decodes, client_id, requests):
    secret = "a+b/c= %41:é"
    tokens.login, tokens.decodes = (client_id, secret), decodes
    login = {"oauth_client_id": client_id, "oauth_client_secret": secret, "oauth_client_secret_file": None}
    with closing(connect(Settings(**ways["client credentials"] | login).connection())) as cluster:
        assert cluster.brokers() == [1]
    assert len(tokens.forms) == requests


def with_provider(ways, client, provider):
    return replace(Settings(**ways["oauth"], client=client).connection(), oauth_token_provider=provider)


def test_a_provider_may_return_a_token_with_its_expiry_in_milliseconds(ways, client):
    connection = with_provider(ways, client, lambda: (token(), int(time.time() + 900) * 1000))
    with closing(connect(connection)) as cluster:
        assert cluster.brokers() == [1]


def raising_provider():
    raise ValueError("the key hunter2 is wrong")


@pytest.mark.parametrize(
    ("provider", "cause"),
    [
        (raising_provider, r"oauth_token_provider raised ValueError at .*test_security.py, line \d+"),
        (lambda: {"token": "hunter2"}, "oauth_token_provider returned dict"),
    ],
    ids=["raises", "returns no token"],
)
def test_a_failing_provider_is_named_and_its_words_are_not_repeated(ways, client, provider, cause, caplog):
    with pytest.raises(AdbanditError, match=cause) as error:
        Client(**asdict(with_provider(ways, client, provider)))
    assert "hunter2" not in caplog.text + "".join(traceback.format_exception(error.value, limit=0))


@pytest.mark.parametrize("way", ["plain", "oauth"])
def test_a_program_that_logs_everything_logs_no_secret(ways, client, way, caplog):
    secret = PASSWORD if way == "plain" else token()
    connection = Settings(**ways[way], client=client).connection()
    if way == "oauth":
        connection = replace(connection, oauth_token_provider=lambda: secret)
    with caplog.at_level(logging.DEBUG), closing(connect(connection)) as cluster:
        assert cluster.brokers() == [1]
    assert secret[:30] not in caplog.text


@pytest.mark.slow
def test_a_worker_outlives_its_tokens(ways, tokens, client, tmp_path):
    tokens.seconds, way = 4, ways["client credentials"]
    with KafkaApp(Broker(ways["open"]["bootstrap_servers"], ""), tmp_path) as app:
        app.apply()
        as_worker = KafkaApp(Broker(way["bootstrap_servers"], ""), tmp_path)
        as_worker.configure(**app.settings.model_dump(exclude_unset=True) | way | {"client": client})
        app.workers.append(worker := as_worker.start())
        wait_for(lambda: len(tokens.forms) > 3)
        app.send([impression(1)])
        wait_for(lambda: worker.metric("adbandit_impressions_total") == 1)
        assert PASSWORD not in worker.log


CONNECT = """
import json, sys
from adbandit._errors import AdbanditError
from adbandit._kafka import Connection, confluent_client, connect, python_client
python_client.CONNECT_SECONDS = confluent_client.CONNECT_SECONDS = 2
for settings in json.load(sys.stdin):
    try:
        print(connect(Connection(**settings)).brokers())
    except AdbanditError as error:
        print(error)
"""


@pytest.mark.slow
@pytest.mark.parametrize("version", ["3.11", "3.13"])
def test_a_private_ca_works_on_every_python_and_the_chain_and_host_are_still_verified(ways, secure, version, tmp_path):
    uv, root = [sys.executable, "-m", "uv", "--quiet"], ROOT
    if subprocess.run([*uv, "venv", "--no-python-downloads", "--python", version, tmp_path]).returncode:
        unavailable(f"Python {version} is not installed")
    python, packages = tmp_path / "bin/python", ["kafka-python", "confluent-kafka", "xxhash"]
    subprocess.run([*uv, "pip", "install", "-p", python, "-c", root / "constraints.txt", *packages], check=True)
    right = asdict(Settings(**ways["client credentials"]).connection())
    other_ca = right | {"ssl_ca_file": secure[0] / "admin.pem"}
    other_host = right | {"bootstrap_servers": right["bootstrap_servers"].replace("127.0.0.1", "localhost")}
    cases = [case | {"client": c} for c in ("kafka-python", "confluent") for case in (right, other_ca, other_host)]
    output = subprocess.check_output([python, "-c", CONNECT], input=json.dumps(cases, default=str), cwd=root, text=True)
    assert ["not trusted" in line or line for line in output.splitlines()] == ["[1]", True, True] * 2


@pytest.mark.slow
def test_the_printed_topics_and_acls_are_enough_and_check_finds_what_is_missing(ways, client, tmp_path):
    limited = ways["plain"] | {"sasl_username": "limited", "client": client}
    app = KafkaApp(
        Broker(limited["bootstrap_servers"], ""), tmp_path, **limited, snapshot_interval_seconds=0.2, replicas=1
    )
    team, admin = (
        connect(Settings(**ways["open"]).connection()),
        AdminClient({"bootstrap.servers": ways["open"]["bootstrap_servers"]}),
    )
    wanted = json.loads(app.run("topics", "--brokers", "1", "--json").stdout)

    def allow(acls, principal):
        bindings = [
            AclBinding(acl["resource"], acl["name"], "literal", principal, "*", operation, "allow")
            for acl in acls
            for operation in (name.replace("Configs", "_Configs") for name in acl["operations"])
        ]
        for future in admin.create_acls(bindings).values():
            future.result(30)

    with ExitStack() as stack:
        stack.callback(lambda: [worker.kill() for worker in app.workers])
        writer = stack.enter_context(closing(stack.enter_context(closing(team)).writer()))
        for topic in app.settings.input_topics:
            team.create(TopicPlan(topic, 2, 1, {}))
        for topic in wanted["topics"]:
            team.create(TopicPlan(**topic))
        allow([acl | {"operations": ["Read"]} for acl in wanted["worker_acls"]], "User:limited")
        assert "journal lacks the ACLs Write, Delete, DescribeConfigs" in app.run("check", code=1).stdout
        allow(wanted["worker_acls"], "User:limited")
        allow(wanted["ad_server_acls"], "User:server")

        (tmp_path / "c.toml").write_text('[campaigns.summer]\nads = ["A"]\n[counting]\nmax_remembered_ids = 1\n')
        app.run("apply", tmp_path / "c.toml")
        worker = app.start().wait_until_ready()
        for value in (b"junk", *map(impression, range(30))):
            writer.send(app.settings.impressions_topic, value, partition=0)
        app.wait_until_read(31)
        assert "30 of the newest 31 records parse" in app.run("check").stdout
        assert "Invalid JSON" in app.run("dead-letters").stdout
        assert "summer" in app.run("export").stdout
        wait_for(lambda: all(team.start_offsets(app.partitions(app.settings.topic("journal"))).values()))
        with Client(app_id=app.settings.app_id, **limited | {"sasl_username": "server"}) as server:
            assert server.choose("summer").ad == "A"
        allow(wanted["event_sender_acls"], "User:server")
        topics = app.settings.model_dump(include={"app_id", "impressions_topic", "clicks_topic"})
        with Client(**topics, **limited | {"sasl_username": "server"}) as server:
            server.click("summer", server.impression(server.choose("summer")))
        app.wait_until_read(33)

        def start(command, name):
            login = SimpleNamespace(
                folder=tmp_path, workers=app.workers, env=app.env | {"ADBANDIT_SASL_USERNAME": name}
            )
            return ServeProcess(login, command=[sys.executable, "-m", "consumer", command]).wait_until_ready()

        allow([acl for acl in wanted["serve_acls"] if acl["operations"] == ["Read"]], "User:serve")
        serve, clicks = start("serve", "serve"), [{"impression_id": 1, "campaign": "summer"}]
        assert serve.evaluate("summer")[1]["value"] == serve.decide()[1]["choices"][0]["ad"] == "A"
        assert "allowed" not in serve.log
        wait_for(lambda: "`adbandit topics`" in serve.send(clicks=clicks)[1]["message"])
        wait_for(lambda: serve.decide(record=True)[0] == 409)
        allow(wanted["serve_acls"], "User:serve")
        wait_for(lambda: serve.send(clicks=clicks)[0] == 200)
        wait_for(lambda: serve.decide(record=True)[0] == 200)
        assert serve.stop() == 0
        assert "Dropped" not in serve.log

        allow(wanted["ui_acls"], "User:ui")
        ui = start("ui", "ui")
        wait_for(lambda: "summer" in ui.get("/")[1])
        assert "allowed" not in ui.log
        assert worker.stop() == 0
        assert "allowed" not in worker.log
