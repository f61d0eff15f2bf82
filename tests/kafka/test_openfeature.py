"""The examples in docs/examples/, with OpenFeature's own providers, against `adbandit serve` and a worker."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter

import pytest

from adbandit._kafka.scan import scan
from tests.support.data import ROOT
from tests.support.needs import unavailable, without_credentials
from tests.support.rigs import wait_for
from tests.support.serving import TOKEN, ServeProcess

EXAMPLES = ROOT / "docs/examples"
AWKWARD = "été/../50% off?#+%2F 夏"
ADS = ["A", "B", "Ç, or D"]


def run(*command, env=None, cwd=None):
    done = subprocess.run(command, env=os.environ | (env or {}), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture
def examples(tmp_path):
    """The command for each."""
    for program in ("node", "npm", "go"):
        if not shutil.which(program):
            unavailable(f"{program} is not installed")
    node = shutil.copytree(EXAMPLES / "node", tmp_path / "node", ignore=shutil.ignore_patterns("node_modules"))
    run("npm", "install", "--no-audit", "--no-fund", "--ignore-scripts", cwd=node)
    quickly = ["-buildvcs=false", "-gcflags=all=-N -l -dwarf=false", "-ldflags=-s -w"]
    run("go", "build", *quickly, "-o", tmp_path / "show-ad", env={"CGO_ENABLED": "0"}, cwd=EXAMPLES / "go")
    return {
        "python": [sys.executable, EXAMPLES / "python/show_ad.py"],
        "node": ["node", node / "show-ad.mjs"],
        "go": [tmp_path / "show-ad"],
    }


def impressions(app):
    partitions = app.partitions(app.settings.impressions_topic)
    polls = scan(app.cluster, app.cluster.start_offsets(partitions), app.cluster.end_offsets(partitions))
    return [json.loads(value) for batches in polls for batch in batches for value in batch.values]


def test_each_provider_gets_ads_or_its_default_and_a_worker_counts_its_events(examples, app):
    without_credentials(app, "kafka-python")
    server = ServeProcess(app, TOKEN)
    env = {
        "OFREP_URL": server.url,
        "OFREP_TOKEN": TOKEN,
        "KAFKA": app.settings.bootstrap_servers,
        "IMPRESSIONS_TOPIC": app.settings.impressions_topic,
        "CLICKS_TOPIC": app.settings.clicks_topic,
    }

    def show(language, *arguments, **changes):
        done = run(*examples[language], *arguments, env=env | changes)
        return done.stdout.strip(), done.stderr

    wait_for(lambda: server.get("/healthz")[0] == 200)
    assert server.get("/readyz")[0] == 503
    for language in examples:
        ad, error = show(language, AWKWARD, "v")
        assert ad == "house ad"
        assert "has not read the recommendations" in error, language

    app.apply({AWKWARD: {"ads": ADS, "policy": "uniform"}, "paused": {"ads": ["A"]}})
    app.command("pause", "paused", None, True)
    app.start().wait_until_ready()
    wait_for(lambda: server.evaluate(AWKWARD)[0] == 200 and server.evaluate("paused")[1].get("reason") == "DISABLED")

    expected = []
    for language in examples:
        for context in ({}, {"eligible": [ADS[2], "gone"]}):
            answer = server.evaluate(AWKWARD, targetingKey=language, **context)[1]
            assert show(language, AWKWARD, language, *context.get("eligible", ()))[0] == answer["value"], language
            expected.append(
                {"campaign": AWKWARD, "ad": answer["value"], "eligible": [], **context, **answer["metadata"]}
            )
        assert expected[-1]["ad"] == ADS[2]
        for arguments in (["paused", "v"], [AWKWARD, "v", "gone"]):
            ad, error = show(language, *arguments)
            assert ad == "house ad", language
            assert language == "node" or not error  # Its provider predates answers without a value.
        ad, error = show(language, "unknown", "v")
        assert (ad, "FLAG_NOT_FOUND" in error) == ("house ad", True), language
        assert show(language, AWKWARD, "v", OFREP_TOKEN="wrong")[0] == "house ad", language

    app.wait_until_read(2 * len(expected))
    assert app.ledger() == {"counted": 2 * len(expected)}
    shown = Counter(event["ad"] for event in expected)
    assert app.counts(AWKWARD) == {ad: (shown[ad], shown[ad]) for ad in ADS}
    fields = ("campaign", "ad", "probability", "holdout", "visitor", "eligible")
    sent, wanted = ([[event[name] for name in fields] for event in events] for events in (impressions(app), expected))
    assert sorted(sent) == sorted(wanted)
