"""Events go through `adbandit serve` to a real worker, with each client, and through an outage."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from adbandit._kafka.api import TopicPlan
from producer_sim.brokers.find import Broker
from producer_sim.brokers.local import LocalKafka
from tests.support.rigs import KafkaApp, wait_for
from tests.support.serving import ServeProcess, publish

RECORDED = "adbandit_serve_recorded_impressions_total"


def test_a_batch_that_is_sent_again_counts_once(app, client):
    app.configure(client=client)
    app.with_conversions()
    app.apply({"summer": {"ads": ["A"]}})
    app.start()
    server = ServeProcess(app).wait_until_ready()
    [choice] = wait_for(lambda: server.decide(customer="c-1", record=True)[1]["choices"])
    recorded, by_hand = ({"campaign": "summer", "impression_id": id} for id in (choice["impression_id"], 7))
    batch = {
        "impressions": [by_hand | {"ad": "A"}],
        "clicks": [recorded, by_hand],
        "conversions": [
            by_hand | {"value": 10},
            {"customer": "c-1", "conversion_id": "order-9", "value": "59.90"},
            {"conversion_id": "order-9", "value": -20},
        ],
    }
    wait_for(lambda: server.send(**batch)[0] == 200)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: server.send(**batch), range(4))) == [(200, {"accepted": 6})] * 4
    assert server.metric("adbandit_serve_events_total", kind="clicks") == 10

    server.decide(record=True)
    assert server.stop() == 0  # It sends that impression first.
    app.wait_until_read(2 + 5 * 6)
    assert app.counts() == {"A": (3, 2)}
    conversions, revenue = app.sales()["A"]
    assert (conversions, float(revenue)) == (2, 49.90)


@pytest.mark.slow
def test_while_kafka_is_down_decisions_go_on_and_events_are_refused(local_kafka, tmp_path):
    kafka, clicks = LocalKafka(tmp_path / "kafka"), [{"campaign": "summer", "impression_id": 1}]
    with ExitStack() as stack:
        stack.callback(kafka.stop, 0)
        kafka.start()
        app = KafkaApp(Broker(kafka.address, ""), tmp_path)
        stack.callback(lambda: [server.kill() for server in app.workers])
        for topic in (app.settings.topic("recommendations"), *app.settings.input_topics):
            app.cluster.create(TopicPlan(topic, 2, 1, {}))
        publish(app, "summer", {"A": 1})
        app.cluster.close()
        servers, stopped = [], []
        for client in ("kafka-python", "confluent"):
            app.configure(client=client)
            servers.append(ServeProcess(app))
            stopped.append(ServeProcess(app))  # These first write during the outage.
        for server in servers + stopped:
            server.wait_until_ready()
        ids = set()
        for server in servers:
            ids.add(server.decide(record=True)[1]["choices"][0]["impression_id"])
            wait_for(lambda server=server: server.send(clicks=clicks)[0] == 200 and server.metric(RECORDED))

        kafka.stop()
        for server in servers + stopped:
            for _ in range(3):
                status, answer = server.send(clicks=clicks)
                assert (status, answer["error"]) == (503, "unavailable")
                [choice] = server.decide(record=True)[1]["choices"]
                if server in servers:
                    ids.add(choice["impression_id"])
            assert server.metric("adbandit_serve_waiting_impressions") == 3
        for server in stopped:
            server.process.terminate()
        for server in stopped:
            assert server.process.wait(60) == 0
            assert "Dropped 3 events" in server.log

        kafka.start()
        for server in servers:
            wait_for(lambda server=server: server.send(clicks=clicks)[0] == 200)
            wait_for(lambda server=server: server.metric(RECORDED, outcome="sent") == 4)
            assert server.metric(RECORDED, outcome="lost") == 0
            assert "Traceback" not in server.log
        assert {event["impression_id"] for event in app.records("impressions")} == ids
        app.cluster.close()
