"""The demo's terminal and its report tell one story."""

import html
import re
import shlex
from contextlib import nullcontext

import pytest

from consumer.config.settings import Settings
from policies.serving.registry import POLICIES
from producer_sim.demo import run
from producer_sim.demo.live import how_to_ask
from tests.support.data import write_csv
from tests.support.rigs import impression, run_command

pytestmark = pytest.mark.heavy


@pytest.mark.parametrize("rounds", [None, 40], ids=["the sample", "a short file"])
def test_it_shows_the_learning_and_ends_on_the_reports_answer(tmp_path, monkeypatch, capsys, rounds):
    monkeypatch.setattr(run, "scratch_app", lambda _: nullcontext())
    run.run_demo(rounds and write_csv(tmp_path / "ads.csv", rounds), Settings(), tmp_path / "demo.png", 0)
    output, report = capsys.readouterr().out, html.unescape((tmp_path / "demo.html").read_text())
    heading = re.search("<h2>(.*?)</h2>", report)[1]
    assert "This is a demo" in report
    assert re.search("<title>Demo: which of 10 ads is best", report)
    assert "replay-" not in report + output
    for policy in POLICIES:
        assert re.search(rf"^  {policy} +\w+", output, re.MULTILINE)
    if rounds:
        assert output.endswith(f"{heading}\n40 visitors were not enough to name a winner.\n")
    else:
        assert output.endswith(f"{heading}\n")
        assert heading.startswith("Ad 5 is the winner")
        shares = [int(share) for share in re.findall(r"^to [\d,]+ +(\d+)%", output, re.MULTILINE)]
        assert shares[0] < 30 < 90 < shares[-1]


def test_the_status_command_that_the_live_demo_prints_reaches_its_app(app):
    app.with_conversions()
    app.apply()
    app.send([impression(0)])
    app.start()
    app.wait_until_read(1)
    words = shlex.split(how_to_ask(app.settings, "", "summer").splitlines()[-1])
    at = words.index("adbandit")
    output = run_command(*words[at:], env=dict(word.split("=") for word in words[:at])).stdout
    assert output.startswith("summer (adaptive)")
    assert "input records to read" in output
