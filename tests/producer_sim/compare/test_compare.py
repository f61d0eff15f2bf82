import json
import re
from html import unescape

import pytest

from adbandit._errors import AdbanditError
from producer_sim.compare.judging.runs import Plan
from producer_sim.compare.reading.dataset import read_dataset
from producer_sim.compare.reading.matrix import synthetic
from producer_sim.drivers.replay import Replay
from producer_sim.drivers.runners import play_in_process
from tests.producer_sim.compare.rigs import Compared
from tests.support.data import CASES, save
from tests.support.rigs import run_command


def test_simulating_from_observed_rates_names_no_winner(tmp_path):
    result = Compared(
        read_dataset(save(tmp_path, "ad,impressions,clicks\nA,900,30\nB,900,20\n")), Plan(["thompson"], 5)
    )
    assert (result["simulated"], result["winner"]) == (True, None)
    assert "no clear winner yet" in result["verdict"]
    assert list(result["policies"]) == ["thompson", "uniform", "a/b then ship"]


def test_a_matrix_of_rates_has_a_row_per_batch(tmp_path):
    result = Compared(read_dataset(save(tmp_path, "A,B\n" + "10%,0.2\n" * 20)), Plan(runs=200, batch=100))
    assert (result["rounds"], result["best_clicks"]) == (2000, pytest.approx(400))
    assert result["policies"]["uniform"]["regret"] == pytest.approx(100, abs=1)


@pytest.mark.slow
def test_the_classic_file(data):
    flags = ["--policies", "ucb", "--batch", "1", "--runs", "2", "--json"]
    result = json.loads(run_command("adbandit-sim", "compare", data / "ads_totals_row.csv", *flags).stdout)
    assert (result["policies"]["ucb"]["clicks"], result["policies"]["ucb"]["regret"]) == (2178, 517)
    assert result["winner"] == "Ad 5"


def test_real_logs_have_no_winner(data):
    for name in ("obd_random_men.csv", "obd_bts_men.csv"):
        result = Compared(read_dataset(data / name), Plan())
        assert (sum(ad["impressions"] for ad in result["ads"].values()), result["winner"]) == (10_000, None)


def test_the_report_is_self_contained_and_names_stay_text(tmp_path):
    rows = [
        f"2026-03-0{day},{ad}\n" for day in (1, 2) for ad in ("<script>x</script>,9000,900", "$\\oops$ 広告,9000,20")
    ]
    file = save(tmp_path, "day,ad,impressions,clicks\n" + "".join(rows))
    html = Compared(read_dataset(file), Plan(["adaptive"], 2)).page("<i>.csv")
    images = re.findall(r'<svg class="chart.*?</svg>', html, re.DOTALL)
    assert (len(images), html.count("src=")) == (4, 0)
    assert "&lt;script&gt;x&lt;/script&gt; is the winner" in html
    assert not any(tag in html for tag in ("<script", "<i>", "://"))
    assert "$\\oops$ 広告" in html


def test_a_replay_with_slow_clicks_accounts_for_each_one():
    matrix = synthetic(600)
    matrix.cells[:] = matrix.cells[:, [4]]
    replay = Replay(matrix, "adaptive", 5, 0, click_delay_seconds=1500)
    play_in_process([replay])
    result = replay.result()
    assert result["late_clicks"] > 0
    assert result["clicks"] + result["late_clicks"] == matrix.cells[:, 0].sum()


def test_the_charts_and_simulations_agree_with_the_verdict():
    result = Compared(read_dataset(CASES / "pooled-rates-mislead.csv"), Plan(["thompson"], 3))
    video, static = result["ads"]["Video"], result["ads"]["Static"]
    assert video["rate"] > static["rate"]
    assert static["adjusted_rate"] / video["adjusted_rate"] == pytest.approx(1.25, abs=0.02)
    for policy in ("thompson", "a/b then ship"):
        assert result["policies"][policy]["shown"]["Static"] > 150_000
    html = result.page("ads.csv")
    assert "mix of &#39;Campaign name&#39;, and the pooled rates carry that difference, which flatters Video" in html
    assert html.index("<bdi>Static") < html.index("<bdi>Video")
    assert f"<b>{video['adjusted_rate']:.2%}</b><small>{video['rate']:.2%} pooled" in html


@pytest.mark.parametrize("name", ["two-tests.csv", "unshown-ad.csv", "event-rows.csv", "low-rates.csv"])
def test_the_terminal_and_the_page_say_how_the_file_was_read_and_give_every_verdict(name, capsys):
    result = Compared(read_dataset(CASES / name), Plan(batch=100_000))
    result.print(name)
    text, html = capsys.readouterr().out, unescape(result.page(name))
    assert re.match(rf"Read {name} as .*\n  ad  +{result['columns']['ad'][0]}\n", text)
    for test in result.get("tests", {"": result}).values():
        sentences = re.split(r"(?<=\.) ", test["verdict"])
        assert all(sentence in text for sentence in sentences)
        reasons = [each for each in sentences[1:] if not each.startswith("There is no clear winner")]
        assert all(sentence in html for sentence in reasons)
    assert ("0.0244%" in text and "0.0234%" in html) == (name == "low-rates.csv")


@pytest.mark.heavy
def test_one_of_several_tests_can_be_played():
    flags = ["--test", "t1", "--policies", "thompson", "--runs", "2", "--segment-column", "none", "--json"]
    result = json.loads(run_command("adbandit-sim", "compare", CASES / "two-tests.csv", *flags).stdout)
    assert (result["winner"], result["rounds"]) == ("Kites are back", 8000)
    with pytest.raises(AdbanditError, match="no test 't3'"):
        Compared(read_dataset(CASES / "two-tests.csv"), Plan(), "t3")
