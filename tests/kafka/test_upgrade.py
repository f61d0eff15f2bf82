"""Upgrading a running installation of each release, on real Kafka."""

import random
from collections import Counter

import pytest

from tests.faults import chaos
from tests.support import oracle
from tests.support.ad_server import AdServer
from tests.support.days import daily
from tests.support.release import RELEASES, unpack_release
from tests.support.rigs import click, conversion, impression, wait_for
from tests.support.serving import ServeProcess


@pytest.mark.parametrize("version", [pytest.param("0.1.0", marks=pytest.mark.slow), "0.2.0"])
def test_old_workers_stop_when_a_new_one_joins_and_nothing_is_miscounted(app, tmp_path, version):
    release = unpack_release(tmp_path, RELEASES[version])
    records = chaos.traffic(random.Random(0), 9_000)
    by_kind = [[value for is_click, value in records if is_click == kind] for kind in (False, True)]

    def send(third):
        app.send(*(values[third * len(values) // 3 : (third + 1) * len(values) // 3] for values in by_kind))

    lines = (f"[campaigns.{name}]\nads = {ads}\n" for name, ads in chaos.CAMPAIGNS.items())
    (tmp_path / "c.toml").write_text("".join(lines))
    app.run("apply", tmp_path / "c.toml", cwd=release)
    app.run("pause", "c0", "ad 1", cwd=release)
    old = [app.start("--snapshot-interval", "0.5", cwd=release) for _ in range(2)]
    send(0)
    wait_for(lambda: sum(worker.metric("adbandit_records_read_total") for worker in old) >= 2_990)
    sequence = wait_for(lambda: app.recommendation("c0"))["sequence"]

    new = app.start()
    send(1)
    wait_for(lambda: all(worker.process.poll() for worker in old), 90)
    assert all("format version 3" in worker.log for worker in old)
    assert "format version 3" in app.run("reset", "c0", cwd=release, code=1).stderr
    send(2)
    wait_for(lambda: new.metric("adbandit_records_read_total") == len(records), 90)

    counts, ledger = oracle.expected(*by_kind, chaos.CAMPAIGNS, chaos.WINDOW_MS)
    ledger["waiting"] = ledger.pop("orphan")  # The run is shorter than the window.
    status = app.status()
    assert (oracle.counts_in(status), Counter(status["ledger"])) == (counts, ledger)
    assert app.recommendation("c0")["sequence"] > sequence
    assert "ad 1" not in app.recommendation("c0")["weights"]

    assert new.stop() == 0
    app.with_conversions()
    app.apply({"c0": {"ads": chaos.CAMPAIGNS["c0"], "context": ["device"], "reward": "revenue"}})
    app.start()
    shown = impression("new", "ad 0", "c0", context={"device": "tv"})
    app.send([shown], [click("new", "c0")], conversions=[conversion("new", "order", "59.90", "c0")])
    wait_for(lambda: app.sales("c0")["ad 0"] == (1, 59.9))
    by_day = Counter()
    for _, ad, counted in daily(app.case("c0")):
        by_day[ad] += counted.impressions
    assert by_day == {ad: impressions for ad, (impressions, _) in app.counts("c0").items()}


@pytest.fixture
def releases(tmp_path):
    for version in RELEASES:
        (tmp_path / version).mkdir()
    return {version: unpack_release(tmp_path / version, commit) for version, commit in RELEASES.items()}


@pytest.mark.slow
@pytest.mark.parametrize("version", RELEASES)
def test_old_ad_servers_serve_through_an_upgrade_and_follow_the_new_workers(app, tmp_path, releases, version, request):
    (tmp_path / "c.toml").write_text('[campaigns.summer]\nads = ["A", "B"]\n')
    app.run("apply", tmp_path / "c.toml", cwd=releases[version])
    old_worker = app.start("--snapshot-interval", "1", cwd=releases[version])
    wait_for(app.recommendation)
    servers = [AdServer(app, release) for release in releases.values()]
    for server in servers:
        request.addfinalizer(server.process.kill)
    old_serve = ServeProcess(app, cwd=releases["0.2.0"]).wait_until_ready()
    wait_for(lambda: all(server.shown for server in servers) and old_worker.metric("adbandit_records_read_total") > 500)

    app.start()
    wait_for(old_worker.process.poll, 90)
    rules = {"control": "A", "holdout": 0.1, "context": ["device"], "limits": {"B": {"max_weight": 0.5}}}
    app.apply({"summer": {"ads": ["A", "B", "best"]} | rules})
    wait_for(lambda: all(server.latest_ads().count("best") > 140 for server in servers), 120)
    app.run("pause", "summer", "best")
    wait_for(lambda: all("best" not in server.latest_ads() for server in servers))
    assert {old_serve.evaluate("summer", targetingKey=str(key))[1]["value"] for key in range(100)} == {"A", "B"}

    for server in servers:
        server.stop()
    assert [server.errors for server in servers] == ["", ""]
    shown = Counter(ad for server in servers for ad, _ in server.shown)
    clicked = Counter(ad for server in servers for ad, is_clicked in server.shown if is_clicked)
    assert None not in shown
    app.wait_until_read(shown.total() + clicked.total())
    assert app.counts() == {ad: (shown[ad], clicked[ad]) for ad in shown}
