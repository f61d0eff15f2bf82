import json

import pandas as pd
import pytest

from adbandit._errors import AdbanditError
from tests.producer_sim.compare.logs.worlds import bandit_log, judged, read
from tests.support.rigs import run_command
from tests.support.seeds import seeds

TOTALS = pd.DataFrame({"ad": ["Current", "Weekend", "House"], "impressions": 50_000, "clicks": [1000, 1300, 2000]})


@pytest.mark.statistical
@pytest.mark.parametrize("qualities", [(1, 1, 1), (1, 1.5, 0.7)])
def test_the_intervals_hold_every_true_lift(tmp_path, qualities):
    for each in seeds(2):
        lifts = judged(tmp_path, bandit_log(each, "audience", qualities, visitors=4000), control="A").lifts
        for ad, quality in zip("BC", qualities[1:], strict=True):
            assert -1 < lifts.by_ad[ad].low < quality - 1 < lifts.by_ad[ad].high < 2


def test_the_lift_agrees_with_the_verdict(tmp_path):
    test = judged(tmp_path, TOTALS, control="Weekend")
    assert test.lifts.by_ad["House"] == pytest.approx((test.finding.lift, *test.finding.lift_interval))
    assert judged(tmp_path, TOTALS).lifts is None


def test_revenue_that_hides_its_spread_gets_no_interval(tmp_path):
    lifts = judged(tmp_path, TOTALS.assign(revenue=[1000, 3000, 500]), control="Current").lifts
    assert lifts.by_ad["Weekend"] == (pytest.approx(2), -1, None)


def test_both_flags_in_the_terminal_and_in_json(tmp_path):
    TOTALS.to_csv(file := tmp_path / "ads.csv", index=False)
    command = "compare", file, "--control", "Current", "--leave-out", "House", "--runs", "1", "--policies", "ucb"
    printed = " ".join(run_command("adbandit-sim", *command).stdout.split())
    assert "Weekend's click rate is about 30% higher than that of the control, Current (+" in printed
    assert printed.count("House") == 1
    result = json.loads(run_command("adbandit-sim", *command, "--json").stdout)
    assert (result["control"], result["winner"]) == ("Current", "Weekend")
    assert list(result["ads"]) == list(result["policies"]["ucb"]["shown"]) == ["Current", "Weekend"]
    low, high = result["ads"]["Weekend"]["lift_over_control_interval"]
    assert 0 < low < result["ads"]["Weekend"]["lift_over_control"] == pytest.approx(0.3)
    assert high > 0.3


def test_a_matrix_loses_the_column(tmp_path):
    matrix = pd.DataFrame({"Ad 1": [1, 0, 0], "Ad 2": [0, 0, 1], "Ad 3": [1, 1, 0]})
    dataset = read(tmp_path, matrix, leave_out=["Ad 2"])
    assert (dataset.matrix.ads, dataset.tests[""].clicks.tolist()) == (["Ad 1", "Ad 3"], [[1, 2]])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"control": "current"}, "no ad 'current' for --control. Did you mean 'Current'"),
        ({"leave_out": ["Huose"]}, "no ad 'Huose' for --leave-out. Did you mean 'House'"),
        ({"leave_out": ["x"]}, "Its ads are 'Current', 'Weekend', 'House'"),
        ({"leave_out": ["House", "Current"]}, "fewer than two ads"),
    ],
)
def test_wrong_names(tmp_path, flags, message):
    with pytest.raises(AdbanditError, match=message):
        judged(tmp_path, TOTALS, **flags)


def test_an_ad_is_left_out_of_totals_whose_dates_say_when_it_was_made(tmp_path):
    totals = TOTALS.assign(made=["2026-03-01", "2026-03-02", "2026-03-03"], p=1 / 3)
    test = judged(tmp_path, totals, leave_out=["House"])
    assert (test.winner, test.finding.wrong_splits) == ("Weekend", [])
