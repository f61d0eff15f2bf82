"""Who may read a worker's metrics."""

import pytest

from consumer.ports.access import Gate
from tests.support.rigs import wait_for
from tests.support.serving import TOKEN, WORKER, ServeProcess

AD_SERVERS_TOKEN = "the-token-that-ad-servers-hold"


def started(app, *flags):
    worker = ServeProcess(app, AD_SERVERS_TOKEN, command=[*WORKER, *flags])
    wait_for(lambda: worker.get("/healthz")[0] == 200)
    return worker


def status(worker, path, **headers):
    return worker.request(path, headers=headers, method="GET")[0]


def test_on_loopback_the_metrics_answer_only_to_this_machine_s_names(app):
    worker = started(app)
    hosts = {"localhost:9464": 200, "127.0.0.1": 200, "ads.example": 403, "10.1.2.3:9464": 403}
    assert {host: status(worker, "/metrics", Host=host) for host in hosts} == hosts
    assert status(worker, "/healthz", Host="ads.example") == 200


def test_beyond_loopback_prometheus_may_scrape_by_address(app):
    worker = started(app, "--http-host", "0.0.0.0")
    hosts = {"10.1.2.3:9464": 200, "worker:9464": 200, "ads.example:9464": 403}
    assert {host: status(worker, "/metrics", Host=host) for host in hosts} == hosts


@pytest.mark.parametrize(
    ("host", "allowed"),
    [
        ("[fd00::1]:9464", True),
        ("adbandit.ads.svc.cluster.local:9464", True),
        ("adbandit.ads.svc.cluster.local.:9464", True),
        ("adbandit.ads.svc:9464", True),
        ("host.docker.internal", True),
        ("Worker-1.Corp.Example:9464", True),
        ("worker-2.corp.example", False),
        ("10.1.2.3.example", False),
        ("worker.internal.example", False),
        ("example.", False),
        ("", False),
    ],
)
def test_on_a_network_no_name_that_a_stranger_could_register_is_answered(host, allowed):
    gate = Gate(None, network_names=["worker-1.corp.example"])
    assert (gate.refusal("/metrics", {b"host": host.encode()}) is None) == allowed


def test_with_a_token_only_the_probes_are_open(app):
    app.configure(metrics_token=TOKEN)
    worker = started(app).wait_until_ready()
    assert status(worker, "/metrics", Authorization=f"Bearer {TOKEN}", Host="ads.example") == 200
    for wrong in ({}, {"Authorization": f"Bearer {AD_SERVERS_TOKEN}"}, {"X-API-Key": "é"}):
        code, _, headers = worker.request("/metrics", headers=wrong, method="GET")
        assert (code, headers["WWW-Authenticate"]) == (401, "Bearer")
    assert [status(worker, path, Host="10.1.2.3") for path in ("/healthz", "/readyz")] == [200, 200]
    assert worker.stop() == 0
    assert TOKEN not in worker.log
