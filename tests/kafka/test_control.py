"""A control on real Kafka, served by today's client beside the last release's."""

import json
import random
import subprocess
import sys

import pytest

from adbandit import Client
from tests.support.release import LAST_RELEASE, unpack_release
from tests.support.rigs import wait_for

RATES, VISITORS = {"Current": 0.1, "New": 0.3}, 4000
OLD_AD_SERVER = f"""
import json, random, sys
from adbandit import Choice, Client

assert issubclass(Choice, tuple)
luck, choices = random.Random(1), []
with Client(sys.argv[1], **json.loads(sys.argv[2])) as client:
    for visitor in range({VISITORS}):
        choices.append(choice := client.choose("summer", f"old-{{visitor}}"))
        impression_id = client.impression(choice)
        if luck.random() < 3 * {RATES}[choice.ad]:
            client.click("summer", impression_id)
print(json.dumps([(choice.ad, choice.holdout) for choice in choices]))
"""


def test_an_old_client_with_a_better_audience_does_not_spoil_the_gain(app, tmp_path):
    campaign = 'ads = ["Current", "New"]\npolicy = "uniform"\ncontrol = "Current"\nholdout = 0.3'
    (tmp_path / "c.toml").write_text(f"[campaigns.summer]\n{campaign}\n")
    app.run("apply", tmp_path / "c.toml")
    app.start()
    settings, luck = app.settings, random.Random(0)
    options = {f"{kind}_topic": settings.topic(kind) for kind in ("impressions", "clicks")} | {
        "app_id": settings.app_id
    }
    with Client(settings.bootstrap_servers, **options) as client:
        wait_for(lambda: client.choose("summer"))
        new = [client.choose("summer", f"new-{visitor}") for visitor in range(VISITORS)]
        for choice in new:
            impression_id = client.impression(choice)
            if luck.random() < RATES[choice.ad]:
                client.click("summer", impression_id)
    command = [sys.executable, "-c", OLD_AD_SERVER, settings.bootstrap_servers, json.dumps(options)]
    old = json.loads(subprocess.check_output(command, cwd=unpack_release(tmp_path, LAST_RELEASE)))
    assert ({choice.ad for choice in new if choice.holdout}, any(marked for _, marked in old)) == ({"Current"}, False)

    def is_counted():
        found = json.loads(app.run("status", "--json").stdout)
        return found["input_lag"] == 0 and found["campaigns"]["summer"]

    found = wait_for(is_counted)
    truth = 0.2 * (sum(choice.ad == "New" for choice in new) + 3 * sum(ad == "New" for ad, _ in old))
    assert (found["clicks_gained"], found["clicks_gained_method"]) == (pytest.approx(truth, rel=0.12), "holdout")
    assert found["ads"]["New"]["lift_over_control"] == pytest.approx(2, rel=0.15)
    assert found["attention"] == []
