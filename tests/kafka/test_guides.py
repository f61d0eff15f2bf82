"""The scripts in docs/guides/, as a reader would run them."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from textwrap import dedent

import pandas as pd
import pytest

from consumer.config.campaigns_file import CampaignsFile
from tests.support.campaigns_api import ADMIN_TOKEN, UiProcess
from tests.support.data import ROOT
from tests.support.needs import unavailable, without_credentials
from tests.support.rigs import clean_environment, click, impression, run_command, wait_for
from tests.support.serving import TOKEN, ServeProcess

GUIDES = ROOT / "docs/guides"


def run(app, *command, **more):
    """Returns what it printed, as one line."""
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(command, env=clean_environment() | app.env | path | more, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return " ".join(done.stdout.split())


def settled(app):
    """The one campaign, once every event has been read."""
    partitions = [partition for topic in app.settings.input_topics for partition in app.partitions(topic)]
    app.wait_until_read(sum(app.cluster.end_offsets(partitions).values()))
    [campaign] = app.status()["campaigns"].values()
    return campaign


def test_headlines(app):
    if not shutil.which("node"):
        unavailable("node is not installed")
    worker, serve, ui = app.start(), ServeProcess(app, TOKEN), UiProcess(app).process
    worker.wait_until_ready()
    wait_for(lambda: serve.get("/readyz")[0] == ui.get("/healthz")[0] == 200)
    tokens = {"ADBANDIT_HTTP_TOKEN": TOKEN, "ADBANDIT_ADMIN_TOKEN": ADMIN_TOKEN}
    printed = run(app, "node", GUIDES / "headlines.mjs", SERVE_URL=serve.url, UI_URL=ui.url, **tokens)
    best = "What the new budget means for your street"
    assert printed.endswith(f"every reader sees: {best}")
    campaign = settled(app)
    assert (campaign["ended"], campaign["leader"]) == (True, best)
    assert app.ledger().keys() == {"counted"}


def test_banner(app):
    without_credentials(app, "kafka-python")
    app.with_conversions()
    app.start().wait_until_ready()
    assert "Current" in run(app, sys.executable, GUIDES / "banner.py")
    campaign = settled(app)
    ads = campaign["ads"]
    assert ads["Partner"]["impressions"] < 0.23 * sum(row["impressions"] for row in ads.values())
    assert (campaign["leader"], campaign["winner"]) == ("Weekend", None)
    assert ads["Weekend"]["lift_over_control"] > 0
    assert ads["Weekend"]["conversions"] > sum(row["after_view"]["conversions"] for row in ads.values()) > 0


def test_newsletter(app):
    without_credentials(app, "kafka-python")
    app.start().wait_until_ready()
    best = "Your coat is 30% off until Sunday"
    assert run(app, sys.executable, GUIDES / "newsletter.py").endswith(f"The rest got {{'{best}': 18000}}.")
    ads = settled(app)["ads"]
    assert sum(row["impressions"] for row in ads.values()) == 2000
    assert ads[best]["after_end"]["impressions"] == 18_000


def test_old_logs(app, tmp_path):
    app.start().wait_until_ready()
    page = (GUIDES / "old-logs.md").read_text(encoding="utf-8")
    printed = []
    for step in re.findall(r"```sh\n(.*?)```", page, re.DOTALL):
        program, *arguments = shlex.split(step.replace("\\\n", ""))
        arguments = [ROOT / each if each.startswith("docs/") else each for each in arguments]
        quick = ["--runs", "1", "--policies", "thompson"] if "compare" in arguments else []
        done = run_command(program, *arguments, *quick, env=app.env | {"PYTHONPATH": str(ROOT)}, cwd=tmp_path)
        printed.append(" ".join(done.stdout.split()))
    compared, _, status = printed
    for text in (compared, status):
        assert "Weekend is the winner" in text
        assert "Weekend's click rate is about" in text
    assert "the log itself" in compared

    totals = pd.read_csv(GUIDES / "old-logs.csv").groupby("ad")[["impressions", "clicks"]].sum().drop("House ad")
    assert (totals["clicks"] / totals["impressions"]).idxmax() == "Sale"
    logged = {ad: (shown, clicks) for ad, shown, clicks in totals.itertuples()}
    assert app.counts("hero") == logged

    def weight(ad):
        return app.status()["campaigns"]["hero"]["ads"][ad]["weight"] or 0

    wait_for(lambda: weight("Weekend") > 0.9)
    ads = ["Current", "Sale", "Weekend"]
    impressions = [impression(f"{ad}-{number}", ad, "hero") for number in range(2000) for ad in ads]
    clicks = [click(f"Current-{number}", "hero") for number in range(0, 2000, 4)]
    clicks += [click(f"{ad}-{number}", "hero") for number in range(0, 2000, 40) for ad in ads[1:]]
    app.send(impressions, clicks)
    assert settled(app)["ads"]["Current"]["clicks"] == logged["Current"][1] + 500
    wait_for(lambda: weight("Current") > 0.5)


@pytest.mark.parametrize("page", ["guides/banner.md", "guides/newsletter.md", "ending.md"])
def test_the_campaigns_on_the_pages_are_valid(page):
    [example] = re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)
    [campaign] = CampaignsFile(**tomllib.loads(dedent(example))).campaigns.values()
    assert campaign.after_end == "leader"
