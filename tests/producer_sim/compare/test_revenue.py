import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from adbandit._errors import AdbanditError
from policies.counts.tags import SLOTS
from producer_sim.compare.judging.counts import FileCounts
from producer_sim.compare.judging.revenue import FileRevenue, Takings
from producer_sim.compare.judging.runs import Plan
from producer_sim.compare.reading.dataset import read_dataset
from producer_sim.drivers.sales import print_sales, sell_in_process
from producer_sim.drivers.shoppers import Shoppers
from producer_sim.worlds.shops import Shop
from tests.producer_sim.compare.rigs import Compared
from tests.support.data import save
from tests.support.seeds import seeds

KINDS = ["log", "repeat buyers", "totals", "totals with orders"]


def compared(tmp_path, text, **given):
    text = text if isinstance(text, str) else text.to_csv(index=False)
    given = {role: [name] for role, name in ({"value": "revenue"} | given).items()}
    return Compared(read_dataset(save(tmp_path, text), given), Plan())


def world(kind, seed, lift=1.0, sigma=1.5, huge=False, days=10, size=20_000):
    """Two ads of which 5% of impressions sell, with log-normal values. The second's are `lift` times as large."""
    random = np.random.default_rng(seed)
    people = random.integers(0, size // 20 if kind == "repeat buyers" else size, size)
    keen = random.gamma(0.3, 1 / 0.3, size)[people] if kind == "repeat buyers" else 1
    ads, day = people % 2, random.integers(0, days, size)
    values = (random.random(size) < 0.05 * keen) * random.lognormal(3, sigma, size) * np.where(ads, lift, 1)
    if huge:
        values[0] = 1000 * values[values > 0].mean()
    micros, shown, orders = np.rint(values * 1e6), np.ones(size), 1.0 * (values > 0)
    if totals := kind.startswith("totals"):
        micros, shown, orders = (np.bincount(day * 2 + ads, each) for each in (micros, shown, orders))
        day, ads = np.divmod(np.arange(2 * days), 2)
    visitors = 1 + people % (SLOTS - 1) if kind == "repeat buyers" else None
    rows = Takings(ads, day, shown, micros.astype(np.int64), None if kind == "totals" else orders, visitors, totals)
    impressions = np.bincount(day * 2 + ads, shown).reshape(days, 2).astype(np.int64)
    return FileCounts(
        ["A", "B"], impressions, 0 * impressions, np.arange(days), revenue=FileRevenue.of(rows, impressions)[0]
    )


@pytest.mark.statistical
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("huge", [False, True])
def test_identical_ads_with_heavy_tails_have_no_winner(kind, huge):
    assert sum(world(kind, seed, huge=huge).finding.winner is not None for seed in seeds(40)) <= 2


@pytest.mark.statistical
@pytest.mark.parametrize("kind", KINDS)
def test_larger_orders_win_and_the_interval_covers_the_truth(kind):
    tests = [world(kind, seed, lift=3, sigma=0.7) for seed in seeds(10)]
    assert sum(test.finding.winner == "B" for test in tests) >= 8
    truth = 0.05 * np.exp(3 + 0.7**2 / 2) * np.array([1, 3])
    assert sum(((test.pooled().low < truth) & (truth < test.pooled().high)).all() for test in tests) >= 9


@pytest.mark.parametrize(
    ("cells", "total"),
    [
        (["1.234,50", "1.234", "59,9 €", "", "-"], "2528.40"),
        (["$59.90", "$1,234", "($9.90)", "-$0.10", "$ -", "N/A"], "1283.90"),
        (["CHF 1'234.50", "1\u202f000.25", "5.00-", "\u22121"], "2228.75"),
        (["0.1", "0.2", "1e3", "1,23,456.000001"], "124456.300001"),
        (["999999999999.99"] * 20, "19999999999999.80"),
    ],
)
def test_values_are_read_as_people_save_them(tmp_path, cells, total):
    result = compared(tmp_path, "ad;revenue\nB;0\n" + "".join(f"A;{cell}\n" for cell in cells))
    assert (result["ads"]["A"]["revenue_exact"], result["ads"]["A"]["impressions"]) == (total, len(cells))


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["1.234", "5"], "line 3.*decimal or thousands"),
        (["1.50", "2,50"], "one decimal mark"),
        (["$1.50", "€2.50"], "Convert them"),
        (["12%"], "line 3.*a number"),
        (["inf"], "a number"),
        (["1e30"], "a number"),
    ],
)
def test_doubtful_values_are_refused(tmp_path, cells, cause):
    with pytest.raises(AdbanditError, match=cause):
        compared(tmp_path, "ad;revenue\nB;0\n" + "".join(f"A;{cell}\n" for cell in cells))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("ad,revenue\nA,5\nB,\nA,\nB,\n", {"A": 2, "B": 2}),
        ("user,ad,revenue\nu1,A,5\nu2,A,\nu3,B,\nu4,B,\n", {"A": 2, "B": 2}),
        ("ad,impressions,revenue\nA,100,5\nB,100,7\nC,200,3\n", {"A": 100, "B": 100, "C": 200}),
    ],
)
def test_an_ad_is_not_taken_for_a_remark_or_a_total(tmp_path, text, shown):
    assert {ad: row["impressions"] for ad, row in compared(tmp_path, text)["ads"].items()} == shown


def clickbait(size=8000):
    random = np.random.default_rng(0)
    bait = random.random(size) < 0.5
    clicked = random.random(size) < np.where(bait, 0.4, 0.2)
    values = (clicked & (random.random(size) < np.where(bait, 0.1, 0.6))) * random.lognormal(3, 0.5, size)
    columns = {"ad": np.where(bait, "Bait", "Plain"), "clicked": 1 * clicked, "revenue": values.round(2)}
    return pd.DataFrame(columns | {"date": [f"2026-03-0{day}" for day in random.integers(1, 8, size)]})


def test_the_flag_changes_the_question(tmp_path, capsys):
    log = clickbait()
    plain = Compared(read_dataset(save(tmp_path, log.to_csv(index=False))), Plan())
    assert plain["winner"] == "Bait"
    assert "--value-column 'revenue'" in plain["notes"][-1]
    result = compared(tmp_path, log)
    assert (result["winner"], json.loads(json.dumps(result, allow_nan=False))["reward"]) == ("Plain", "revenue")
    total = f"{sum(Decimal(str(value)) for value in log.revenue[log.ad == 'Plain']):,}"
    result.print("ads.csv")
    text, html = capsys.readouterr().out, result.page("ads.csv")
    assert total in text
    assert f"{Decimal(total.replace(',', '')):,.2f}" in html
    assert "click rate" not in text.lower()
    assert "By clicks" not in html


def test_a_huge_order_keeps_the_verdict_open_until_it_is_refunded(tmp_path):
    log = clickbait().to_csv(index=False) + "Bait,1,22000.00,2026-03-02\n"
    assert compared(tmp_path, log)["winner"] is None
    assert compared(tmp_path, log + "Bait,0,-22000.00,2026-03-07\n")["winner"] == "Plain"


def test_totals_without_a_spread_name_no_winner(tmp_path):
    result = compared(tmp_path, "ad,impressions,conversions,revenue\nA,90000,900.5,90000\nB,90000,900,30000\n")
    assert (result["winner"], result["ads"]["A"]["interval"], result["ads"]["A"]["conversions"]) == (None, None, 900.5)
    assert "do not show how much orders vary" in result.page("ads.csv")


def test_daily_totals_and_several_tests(tmp_path):
    log = clickbait().assign(impressions=1, orders=lambda log: 1 * (log.revenue > 0))
    days = log.groupby(["ad", "date"], as_index=False).sum().round(2)
    result = compared(tmp_path, pd.concat([days.assign(test="one"), days.assign(test="two", revenue=0)]))
    assert {name: test["winner"] for name, test in result["tests"].items()} == {"one": "Plain", "two": None}
    assert "no ad has any revenue" in result["tests"]["two"]["verdict"]


def test_the_best_ad_can_depend_on_the_segment(tmp_path):
    random, size = np.random.default_rng(1), 20_000
    ad, device, land = random.integers(0, 2, (3, size))
    values = (random.random(size) < 0.2) * random.lognormal(3, 0.5, size) * np.where(ad == device, 2, 1)
    log = pd.DataFrame({"ad": ad, "device": device, "country": land, "revenue": values.round(2), "user": range(size)})
    result = compared(tmp_path, log)
    assert (result["winner"], result["depends_on"]) == (None, ["device"])
    row = result["context"]["device"]["values"]["1"]
    assert (row["leader"], row["revenue"]) == ("1", pytest.approx(log.revenue[device == 1].sum()))
    assert f"{row['revenue']:,.2f}" in result.page("ads.csv")


def test_only_purchases_and_refunds_move_money_in_a_log_of_events(tmp_path):
    rows = ["u1,A,view,1,", "u2,B,view,1,", "u1,A,add_to_cart,1,50", "u1,A,purchase,2,50", "u1,A,refund,3,20"]
    result = compared(tmp_path, "\n".join(["user,ad,event,day,revenue", *rows]))
    assert [result["ads"]["A"][key] for key in ("impressions", "conversions", "revenue")] == [1, 1, 30]
    [test] = read_dataset(tmp_path / "ads.csv", {"value": ["revenue"]}).tests.values()
    assert len(test.impressions) == 1, "the purchase and the refund are dated by the view"


def test_a_replay_learns_from_late_orders(capsys):
    shop = Shop(np.array([0.4, 0.2]), np.array([0.05, 0.5]), np.array([40.0, 40.0]), delay_batches=2, batch=500)
    result = sell_in_process(Shoppers(shop, "adaptive", "revenue", 0, 10_000))
    assert result["ads"]["Ad 2"]["impressions"] > 7000
    assert result["conversions_after_the_end"] > 0
    print_sales(result)
    assert f"{result['revenue']:,.2f} in revenue" in capsys.readouterr().out


def test_a_steady_loss_is_beaten_and_its_interval_is_below_zero(tmp_path):
    days = [
        f"{ad},2026-03-{day:02},100000,{amount + 37 * (day % 7)}\n"
        for day in range(1, 31)
        for ad, amount in (("A", -11_500), ("B", 2000))
    ]
    result = compared(tmp_path, "ad,day,impressions,revenue\n" + "".join(days))
    low, high = result["ads"]["A"]["interval"]
    assert low < result["ads"]["A"]["rate"] < high < 0
    assert result["winner"] == "B"


@pytest.mark.parametrize("value", ["revenue", "none"])
def test_a_handful_of_visitors_need_more_people(tmp_path, value):
    rows = [f"{'AB'[n % 2]},user {n % 6},{n % 2 * (n % 5 > 0)},{n % 2 * (n % 5 > 0) * 10}\n" for n in range(600)]
    result = compared(tmp_path, "ad,user_id,click,revenue\n" + "".join(rows), value=value)
    assert result["winner"] is None
    assert "more people must see the ads" in result["verdict"]
