import numpy as np
import pandas as pd
import pytest

from adbandit._errors import AdbanditError
from producer_sim.compare.judging.runs import Plan
from producer_sim.compare.logs.earned import THE_LOG
from producer_sim.compare.reading.dataset import read_dataset
from producer_sim.compare.result import compare, with_simulation
from tests.producer_sim.compare.logs.worlds import bandit_log, judged, read, with_revenue
from tests.support.seeds import seed, seeds

MISLEADING = [("drift", ["time"]), ("audience", []), ("rare audience", [])]


@pytest.mark.statistical
@pytest.mark.parametrize(("shape", "dropped"), [*MISLEADING, ("drift", []), ("thompson", []), ("thompson", ["time"])])
def test_identical_ads_have_no_winner_and_no_wrong_split(tmp_path, shape, dropped):
    for each in seeds(2):
        finding = judged(tmp_path, bandit_log(each, shape).drop(columns=dropped)).finding
        assert (finding.winner, finding.wrong_splits) == (None, [])


@pytest.mark.statistical
@pytest.mark.parametrize(("shape", "dropped"), MISLEADING[:2])
def test_the_probabilities_find_the_best_ad_where_the_plain_counts_do_not(tmp_path, shape, dropped):
    log = bandit_log(seed(), shape, (1, 1.4, 1), size=80_000, visitors=30_000).drop(columns=dropped)
    assert judged(tmp_path, log.drop(columns="p")).winner != "B"
    test = judged(tmp_path, log)
    assert (test.winner, test.finding.visitors_known) == ("B", True)
    assert test.ads["A"].fair.low < 0.0557 < test.ads["A"].fair.high < test.ads["A"].pooled.mean


@pytest.mark.statistical
def test_revenue_is_weighed_too(tmp_path):
    log = with_revenue(bandit_log(seed(), "audience", size=60_000), seed())
    assert (judged(tmp_path, log.drop(columns="p")).winner, judged(tmp_path, log).winner) == ("A", None)
    assert judged(tmp_path, with_revenue(log, seed(), (1, 1, 2.5))).winner == "C"


@pytest.mark.statistical
def test_an_audience_does_not_pass_for_a_difference_between_segments(tmp_path):
    log = bandit_log(seed(), "audience", size=40_000)
    mirrored = bandit_log(seed() + 1, "audience", size=40_000).replace({"ad": {"A": "B", "B": "A"}})
    log = pd.concat([log.assign(device="mobile"), mirrored.assign(device="desktop")])
    assert judged(tmp_path, log.drop(columns="p")).finding.depends_on == ["device"]
    assert not judged(tmp_path, log).context["device"].matters


def test_visitors_for_whom_an_ad_was_certain_are_not_compared(tmp_path):
    shared = pd.DataFrame({"ad": ["A", "B"], "impressions": 10_000, "click": 300, "p": 0.5})
    alone = pd.DataFrame({"ad": ["A"], "impressions": 10_000, "click": 900, "p": 1.0})
    finding = judged(tmp_path, pd.concat([shared, alone])).finding
    assert finding.lift == pytest.approx(0)


def losing(log, ad, chosen=True):
    """Half of that ad's rows are lost."""
    return log[~((log["ad"] == ad) & chosen & (np.arange(len(log)) % 2 == 0))]


@pytest.mark.parametrize("dropped", [[], ["time"]])
def test_a_wrong_split_names_no_winner_and_says_which_ad_is_short(tmp_path, dropped):
    test = judged(tmp_path, losing(bandit_log(0, "audience", (1, 2, 1)), "C").drop(columns=dropped), control="A")
    assert (test.winner, test.finding.leader, test.lifts.why_none) == (None, None, "split")
    assert [split.ad for split in test.finding.wrong_splits] == ["C"]
    assert "C has had 16% of the impressions, where the logged probabilities give it 2" in test.verdict
    assert ("Since 2 Mar 2026" in test.verdict) == (not dropped)


def test_the_hours_of_a_fault_that_ended_are_left_out(tmp_path):
    log = bandit_log(0, "drift", (1, 1.6, 1), size=40_000)
    is_faulty = log["time"].between("2026-03-05", "2026-03-08")
    log.loc[is_faulty & (log["ad"] == "C"), "click"] = 1
    test = judged(tmp_path, losing(log, "B", is_faulty))
    assert test.winner == "B"
    assert "when B was short" in test.verdict


def test_leaving_an_ad_out_is_no_wrong_split(tmp_path):
    log = bandit_log(0, "drift", (1, 2, 1))
    for rows in (log, losing(log, "C")):
        test = judged(tmp_path, rows, leave_out=["C"])
        assert (test.winner, test.finding.wrong_splits, list(test.ads)) == ("B", [], ["A", "B"])
    assert judged(tmp_path, losing(log, "A"), leave_out=["C"]).finding.wrong_split_now.ad == "A"


@pytest.mark.parametrize("cell", ["0", "1.2", "-0.1", "45", "", "n/a", "yes", "nan", "inf", "120%"])
def test_a_bad_probability_is_refused_by_its_line(tmp_path, cell):
    log = pd.DataFrame({"ad": ["A", "B", "A", "B"], "click": [0, 1, 0, 0], "p": ["50%", "0,5", cell, "5e-1"]})
    with pytest.raises(AdbanditError, match=r"line 4: 'p' .*, where a probability above 0 and up to 1 belongs"):
        read(tmp_path, log)


def test_probabilities_that_cannot_be_used_are_refused(tmp_path):
    with pytest.raises(AdbanditError, match="every probability is 1"):
        read(tmp_path, pd.DataFrame({"ad": ["A", "B"], "click": [0, 1], "p": 1}))
    events = pd.DataFrame({"ad": ["A", "B", "B"], "event": ["view", "view", "click"], "p": [0.5, 0.5, None]})
    with pytest.raises(AdbanditError, match="line 4: this row has a click or a value, but no probability"):
        read(tmp_path, events)


def test_a_likely_column_is_pointed_out(tmp_path):
    log = pd.DataFrame({"ad": ["A", "B"], "click": [0, 1], "Propensity": 0.5})
    [note] = read(tmp_path, log).notes
    assert note.endswith("add --probability-column 'Propensity'.")
    assert read(tmp_path, log, probability="Propensity").notes == []


def test_the_policies_have_a_row_for_the_log(tmp_path):
    log = pd.DataFrame({"ad": ["A", "B"], "impressions": [8000, 2000], "click": [400, 200], "p": [0.8, 0.2]})
    dataset = read(tmp_path, log)
    earned = with_simulation(compare(dataset), dataset, Plan()).simulation.policies[THE_LOG]
    assert (earned.clicks, earned.shown) == (600, {"A": 8000, "B": 2000})
    assert earned.regret == earned.regret_curve[-1] == pytest.approx(400)


@pytest.mark.parametrize("name", ["obd_random_men.csv", "obd_bts_men.csv"])
def test_public_logs_have_a_right_split_and_too_few_clicks_for_a_winner(data, name):
    [counts] = read_dataset(data / name, {"probability": ["propensity_score"]}).tests.values()
    assert (counts.impressions.sum(), counts.finding.winner, counts.finding.wrong_splits) == (10_000, None, [])
