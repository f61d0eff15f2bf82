"""`compare` on files whose truth is known, and the demo of context."""

import json

import numpy as np
import pandas as pd
import pytest

from producer_sim.compare.judging.runs import Plan
from producer_sim.compare.reading.dataset import read_dataset
from producer_sim.drivers.devices import RATES, Visitors
from producer_sim.drivers.runners import play_in_process
from producer_sim.drivers.servers import InMemory
from tests.producer_sim.compare.rigs import Compared
from tests.support.data import save

HEADER = "ad,device,impressions,clicks\n"
SPLIT = "A,mobile,40000,2400\nB,mobile,40000,1200\nA,<i>tv</i>,10000,300\nB,<i>tv</i>,10000,600\n"


def compared(file, **given):
    return Compared(read_dataset(file, given), Plan(runs=1))


def leaders(result, column):
    return {value: row["leader"] for value, row in result["context"][column]["values"].items()}


def log(rows=20_000):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"ad": random.choice(["A", "B"], rows), "device": random.choice(["mobile", "tv"], rows)})
    return random, table


def test_segments_that_disagree_leave_no_winner(tmp_path, capsys):
    file = save(tmp_path, HEADER + SPLIT + "A,,500,10\n")
    result = compared(file)
    assert json.loads(json.dumps(result, allow_nan=False))["depends_on"] == ["device"]
    assert result["winner"] is None
    assert compared(file, segment=["none"])["winner"] == "A"
    assert leaders(result, "device") == {"mobile": "A", "<i>tv</i>": "B"}
    assert result["context"]["device"]["other_impressions"] == 500
    assert result["context"]["device"]["values"]["mobile"]["ads"]["B"] == {"impressions": 40_000, "clicks": 1200}
    result.print("ads.csv")
    text, html = capsys.readouterr().out, result.page("ads.csv")
    for sentence in ("the best ad depends on device", "compare differently by device", "played without context"):
        assert sentence in text
        assert sentence in html
    assert ("<i>tv</i>" in text, "<i>" in html, "&lt;i&gt;tv" in html) == (True, False, True)


def test_a_column_can_matter_and_leave_the_winner(tmp_path):
    result = compared(save(tmp_path, HEADER + "A,m,40000,3600\nB,m,40000,900\nA,tv,40000,1500\nB,tv,40000,1200\n"))
    assert (result["winner"], result["context"]["device"]["matters"]) == ("A", True)


def test_each_test_has_its_own_segments(tmp_path):
    agreeing = "A,mobile,9000,900\nB,mobile,9000,450\nA,pc,9000,200\nB,pc,9000,100\n"
    parts = {
        "t1": SPLIT,
        "t2": agreeing,
        "t3": "A,pc,10,0\nB,pc,10,0\nA,tv,5,0\nC,tv,0,0\n",
        "t4": "A,pc,9,1\nA,tv,9,1",
    }
    lines = [f"{name},{line}\n" for name, rows in parts.items() for line in rows.splitlines()]
    result = compared(save(tmp_path, "test," + HEADER + "".join(lines)))
    assert [test["depends_on"] for test in result["tests"].values()] == [["device"], [], [], []]
    assert leaders(result["tests"]["t2"], "device") == {"mobile": "A", "pc": "A"}
    assert "In 1, the best ad depends on the segment." in result.page("ads.csv")


def test_an_evenly_split_log_with_times_is_searched_too(tmp_path):
    random, table = log()
    table["time"] = pd.Timestamp("2026-03-01") + pd.to_timedelta(random.integers(0, 10**6, len(table)), "s")
    table["clicked"] = random.binomial(1, np.where((table["ad"] == "A") == (table["device"] == "tv"), 0.1, 0.05))
    result = compared(save(tmp_path, table.to_csv(index=False)))
    assert (result["columns"]["context"], leaders(result, "device")) == (["device"], {"tv": "A", "mobile": "B"})


def test_one_heavy_clicker_does_not_make_a_segment_differ(tmp_path):
    random, table = log()
    table["device"] = np.where(table.index < 1000, "tv", "mobile")
    table["user_id"], table["clicked"] = table.index, random.binomial(1, 0.2, len(table))
    table.loc[:249] = ["B", "tv", 0, 1]
    file = save(tmp_path, table.to_csv(index=False))
    assert not compared(file, segment=["device"])["context"]["device"]["matters"]
    assert compared(file, segment=["device"], visitor=["none"])["context"]["device"]["matters"]


def test_more_columns_and_values_than_a_campaign_has(tmp_path):
    random, cities = np.random.default_rng(0), np.arange(1000)
    table = pd.DataFrame({"city": cities} | {f"c{n}": cities >> n & 1 for n in range(7)})
    table = pd.DataFrame({"device": ["mobile", "tv"]}).merge(table, "cross")
    table = table.merge(pd.DataFrame({"ad": ["A", "B"]}), "cross").assign(impressions=200)
    table["clicks"] = random.binomial(200, np.where((table["ad"] == "A") == (table["device"] == "tv"), 0.06, 0.03))
    result = compared(save(tmp_path, table.to_csv(index=False)), segment=list(table.columns[:9]))
    city = result["context"]["city"]
    assert (result["depends_on"], len(result["context"])) == (["device"], 8)
    assert (len(city["values"]), city["other_impressions"], city["too_many_values"]) == (255, 745 * 800, True)
    assert "c6" in result["notes"][-1]


def test_the_demo_learns_each_devices_best_ad():
    plain, aware = runs = [Visitors(InMemory(), with_context, 0) for with_context in (False, True)]
    play_in_process(runs)
    assert aware.shown.argmax(axis=1).tolist() == RATES.argmax(axis=1).tolist()
    assert aware.clicks.sum() > 1.2 * plain.clicks.sum()


@pytest.mark.parametrize("rates", [(0.9, 0.6), (0.004, 0.002)])
def test_opposite_leaders_at_high_and_low_rates(tmp_path, rates):
    high, low = (round(rate * 200_000) for rate in rates)
    rows = f"A,m,200000,{high}\nB,m,200000,{low}\nA,tv,200000,{low}\nB,tv,200000,{high}\n"
    assert leaders(compared(save(tmp_path, HEADER + rows)), "device") == {"m": "A", "tv": "B"}
