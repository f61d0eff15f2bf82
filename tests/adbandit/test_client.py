import os
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import asdict

import pytest

from adbandit import AdbanditError, Client, _follower, _recommendations
from adbandit._errors import Unavailable
from adbandit._retry import Backoff
from producer_sim.brokers.find import Broker
from producer_sim.brokers.local import free_ports
from producer_sim.brokers.memory import MemoryReader
from tests.faults import chaos
from tests.support.rigs import KafkaApp, recommendation, wait_for


@pytest.mark.parametrize("keyed", [False, True])
@pytest.mark.parametrize(
    ("eligible", "expected"),
    [
        (None, {"A": 0.6, "B": 0.3, "7": 0.1}),
        (["B", 7, "B", "paused"], {"B": 0.75, "7": 0.25}),
        ({"Y", "Z", "paused"}, {"Y": 0.5, "Z": 0.5}),
    ],
)
def test_the_probability_returned_is_the_one_used(reading, keyed, eligible, expected):
    client = reading(recommendation({"A": 0.6, "B": 0.3, "7": 0.1, "Y": 0, "Z": 0}))
    draws = Counter(client.choose("summer", n if keyed else None, eligible) for n in range(30_000))
    assert {choice.ad: choice.probability for choice in draws} == pytest.approx(expected)
    assert {choice.ad: count / 30_000 for choice, count in draws.items()} == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("keyed", [False, True])
@pytest.mark.parametrize(
    ("eligible", "expected"),
    [(None, {"A": 0.7 * 0.9 + 0.1, "B": 0.7 * 0.1 + 0.1, "C": 0.1}), (["B", "C"], {"B": 0.85, "C": 0.15})],
)
def test_a_holdout_is_split_evenly_and_probabilities_stay_true(reading, keyed, eligible, expected):
    client = reading(recommendation({"A": 0.9, "B": 0.1, "C": 0}, holdout=0.3))
    choices = [client.choose("summer", n if keyed else None, eligible) for n in range(30_000)]
    assert {choice.ad: choice.probability for choice in choices} == pytest.approx(expected)
    assert {ad: n / 30_000 for ad, n in Counter(c.ad for c in choices).items()} == pytest.approx(expected, abs=0.02)
    held_out = Counter(choice.ad for choice in choices if choice.holdout)
    assert held_out == pytest.approx(dict.fromkeys(expected, 9000 / len(expected)), rel=0.1)


def test_a_key_stays_on_its_side_of_the_holdout(reading):
    def held_out(weights, holdout, eligible=None):
        client = reading(recommendation(weights, holdout=holdout))
        return {n for n in range(2000) if client.choose("summer", n, eligible).holdout}

    first = held_out({"A": 0.9, "B": 0.1}, 0.1)
    assert first == held_out({"A": 0, "B": 0.5, "C": 0.5}, 0.1, ["B"]) < held_out({"A": 1}, 0.2)
    assert not held_out({"A": 1}, 0)


def test_a_key_repeats_whatever_the_order_of_the_ads(reading):
    one, other = reading(recommendation({"A": 0.5, "B": 0.5})), reading(recommendation({"B": 0.5, "A": 0.5}))
    assert all(one.choose("summer", n) == other.choose("summer", str(n), ["B", "A"]) for n in range(100))


def test_nothing_to_show(reading):
    client = reading(recommendation({"A": 1}))
    assert client.choose("unknown") is client.choose("summer", eligible=[]) is None
    assert client.choose("summer", eligible=["paused"]) is None
    with pytest.raises(TypeError):
        client.choose("summer", eligible="A")
    assert reading(recommendation({}, 2)).choose("summer") is None


def test_a_lower_sequence_is_followed_once_the_higher_is_no_longer_repeated(reading):
    client = reading(recommendation({"A": 1}, sequence=9, age_seconds=70), recommendation({"B": 1}, sequence=2))
    assert client.choose("summer").ad == "B"


def test_an_older_sequence_and_garbage_are_skipped(reading):
    garbage = [b"", b"[]", b"\xff", recommendation({"B": float("nan")}, 9)]
    assert reading(recommendation({"A": 1}, 5), recommendation({"B": 1}, 4), *garbage).choose("summer").ad == "A"
    assert reading(recommendation({"C": 1}, 5)).choose("summer").ad == "C"


def test_it_starts_without_parsing_what_later_records_have_replaced(reading, monkeypatch):
    parsed, serving = [], _recommendations.Serving
    monkeypatch.setattr(_recommendations, "Serving", lambda message: parsed.append(message) or serving(message))
    client = reading(*(recommendation({f"ad-{sequence}": 1}, sequence) for sequence in range(50)))
    assert (client.choose("summer").ad, len(parsed)) == ("ad-49", 2)


def test_stale_weights_are_served_unless_a_limit_is_set(reading):
    client = reading(recommendation({"A": 1}, age_seconds=3600))
    assert (client.choose("summer").ad, client.age_seconds("summer")) == ("A", pytest.approx(3600, abs=60))
    assert reading(max_age_seconds=600).choose("summer") is None


def test_a_cold_start_without_kafka_does_not_fail_but_bad_settings_do():
    with Client(f"127.0.0.1:{free_ports(1)[0]}", wait_seconds=0.1) as client:
        assert (client.ready, client.choose("summer")) == (False, None)
    with pytest.raises(AdbanditError, match="ssl_ca_file"):
        Client(f"127.0.0.1:{free_ports(1)[0]}", security_protocol="SSL", ssl_ca_file="absent.pem")


def test_importing_it_loads_nothing_heavy():
    code = "import sys; from adbandit import Client; import adbandit._kafka.python_client; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"consumer", "policies", "producer_sim", "numpy", "scipy", "pydantic", "matplotlib", "rich"}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
def test_it_follows_a_worker_through_a_pause_a_fork_and_an_outage(local_kafka, tmp_path, client):
    with ExitStack() as stack:
        [node] = chaos.start_brokers(stack, tmp_path, 1)
        app = stack.enter_context(KafkaApp(Broker(node.address, ""), tmp_path, client=client))
        client = stack.enter_context(closing(Client(app_id=app.settings.app_id, **asdict(app.settings.connection()))))
        assert client.choose("summer") is None
        app.apply()
        app.start()
        assert wait_for(lambda: client.choose("summer")).probability == 0.5
        if not (child := os.fork()):
            try:
                wait_for(lambda: only_b_is_left(client), 30)
                os._exit(0)
            finally:
                os._exit(1)
        assert "A worker has acted on it" in app.run("pause", "summer", "A").stdout
        assert os.waitpid(child, 0)[1] == 0
        wait_for(lambda: only_b_is_left(client))

        node.stop(0)
        assert only_b_is_left(client)
        node.start()
        app.run("pause", "summer")
        wait_for(lambda: client.choose("summer") is None)
        app.cluster.close()


def test_the_wait_between_attempts_doubles_and_starts_again_after_a_success(memory, monkeypatch):
    memory.apply()
    outcomes, waits, failed = iter([False, False, False, True, False]), [], Backoff.failed

    def connect(connection):
        if not next(outcomes, False):
            raise Unavailable("Kafka is down.")
        return memory.cluster

    def lose_kafka(reader, timeout_seconds):
        raise Unavailable("Kafka is down.")

    monkeypatch.setattr(_follower, "connect", connect)
    monkeypatch.setattr(MemoryReader, "poll", lose_kafka)
    monkeypatch.setattr(Backoff, "failed", lambda self: waits.append(failed(self)) or 0.001)
    with Client():
        wait_for(lambda: len(waits) >= 5)
    assert waits[:5] == [0.1, 0.2, 0.4, 0.1, 0.2]


def only_b_is_left(client):
    choice = client.choose("summer")
    return choice is not None and (choice.ad, choice.probability) == ("B", 1)
