from itertools import product

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from adbandit._errors import AdbanditError
from consumer.admin.backup.export import Export
from producer_sim.cli import app
from producer_sim.compare.logs.export import check_target, export_of
from tests.producer_sim.compare.logs.worlds import START, bandit_log, read, with_revenue
from tests.support.rigs import click, impression, run_command
from tests.support.seeds import seed

DAY = pd.Timedelta(days=1)


@pytest.fixture
def imported(memory, tmp_path):
    """Takes a log to a running campaign, and returns its status and the export's notes. The log ended `age` ago."""

    def run(log, age=DAY):
        if "time" in log and log["time"].dtype.kind == "M":
            now = pd.Timestamp(memory.clock.now_ms(), unit="ms").floor("D")
            log = log.assign(time=log["time"] + (now - age - START - 14 * DAY))
        dataset = read(tmp_path, log)
        file, notes = export_of(dataset, dataset, "summer", None, "A", memory.clock.now_ms())
        memory.import_(Export.model_validate_json(file.model_dump_json()), overwrite=True)
        memory.step()
        return memory.status()["campaigns"]["summer"], notes

    return run


def totals(log):
    return {ad: (len(own), own["click"].sum()) for ad, own in log.groupby("ad")}


def daily(log):
    log = log.assign(time=log["time"].dt.floor("D"), impressions=1, conversions=1 * (log["revenue"] > 0))
    return log.drop(columns="p").groupby(["time", "ad"], as_index=False).sum().round({"revenue": 2})


@pytest.mark.statistical
@pytest.mark.parametrize("age", [DAY, 900 * DAY])
@pytest.mark.parametrize("shape", ["drift", "thompson"])
def test_identical_ads_in_a_moving_split_give_exact_counts_and_no_winner(memory, imported, shape, age):
    log = bandit_log(seed(), shape)
    campaign, notes = imported(log.drop(columns="p"), age)
    assert (campaign["winner"], notes, memory.counts()) == (None, [], totals(log))
    memory.feed([impression(f"{ad}{n}", ad) for ad in "ABC" for n in range(20)], [click("B1")])
    assert memory.status()["campaigns"]["summer"]["winner"] is None
    assert memory.counts()["B"] == tuple(np.add(totals(log)["B"], (20, 1)))


@pytest.mark.statistical
@pytest.mark.parametrize(("shape", "dropped"), [("audience", []), ("drift", ["time"])])
def test_what_hours_cannot_explain_is_exported_as_adjusted_counts(memory, imported, shape, dropped):
    campaign, [note] = imported(bandit_log(seed(), shape).drop(columns=dropped))
    assert campaign["winner"] is None
    assert "adjusted rates" in note
    campaign, _ = imported(bandit_log(seed(), shape, (1, 2.2, 1)).drop(columns=dropped))
    memory.feed([impression(f"{ad}{n}", ad) for ad in "ABC" for n in range(20)], [click("B1")])
    assert campaign["winner"] == memory.status()["campaigns"]["summer"]["winner"] == "B"


def test_a_mix_of_devices_does_not_crown_the_worse_ad(imported):
    rows = [
        ("A", "mobile", 90_000, 9000),
        ("A", "tv", 10_000, 100),
        ("B", "mobile", 10_000, 1300),
        ("B", "tv", 90_000, 1170),
    ]
    campaign, _ = imported(pd.DataFrame(rows, columns=["ad", "device", "impressions", "clicks"]))
    assert campaign["winner"] == "B"


@pytest.mark.parametrize("form", [lambda log: log, daily, lambda log: log.drop(columns="click")])
def test_orders_and_revenue_are_exact_and_the_best_earner_is_served(memory, imported, form):
    log = with_revenue(bandit_log(0), 0, (1, 1, 3))
    campaign, _ = imported(form(log).assign(currency="EUR"))
    sales = {ad: ((own > 0).sum(), pytest.approx(own.sum())) for ad, own in log.groupby("ad")["revenue"]}
    assert memory.sales() == sales
    assert (campaign["reward"], campaign["currency"], campaign["control"]) == ("revenue", "EUR", "A")
    assert campaign["ads"]["C"]["weight"] > 0.9


def test_totals_do_not_pass_for_equal_orders(imported):
    """With equal orders, this gap would be over five standard errors."""
    log = pd.DataFrame({"ad": ["A", "B"], "impressions": 10**5, "clicks": 5000, "conversions": 400})
    assert imported(log.assign(revenue=[20_000, 30_000]))[0]["winner"] is None
    assert imported(log.assign(revenue=[20_000, 150_000]))[0]["winner"] == "B"


def test_refunds_shared_orders_and_late_clicks_keep_their_totals(memory, imported):
    days = {"impressions": [100, 100, 2, 0], "clicks": [5, 5, 4, 3], "conversions": [1.5, 0.5, 0, 2]}
    days = pd.DataFrame(days | {"revenue": [10.01, 7.5, 3.25, -4.5], "time": pd.date_range(START, periods=4)})
    imported(pd.concat([days.assign(ad="A"), days.assign(ad="B")]))
    assert (memory.counts()["A"], memory.sales()["A"]) == ((202, 17), (4, 16.26))
    history = memory.case().history
    assert (history.counts[:, 1] <= history.counts[:, 0]).all()
    assert not history.delays.any()


def test_times_in_the_future_are_moved_back(memory, imported):
    _, [note] = imported(bandit_log(0, size=2000), age=-3 * DAY)
    assert "moved back by 3 days" in note
    assert memory.case().history.latest[-1] <= memory.clock.now_ms()


def test_the_hours_of_a_wrong_split_are_excluded_or_refused(memory, imported):
    log = bandit_log(0, size=40_000)
    is_lost = (log["ad"] == "B") & (np.arange(len(log)) % 2 == 0)
    mended = log[~(is_lost & log["time"].between("2026-03-05", "2026-03-08"))]
    imported(mended)
    assert memory.counts() == totals(mended)
    assert memory.case().used.counts[:, 0].sum() < 0.85 * len(mended)
    with pytest.raises(AdbanditError, match="its split is wrong"):
        imported(log[~is_lost])


def test_a_change_of_lead_needs_dates(imported):
    rows = [(day, ad, 50_000, 1000 + 500 * ((ad == "A") == (day < 9))) for day in range(1, 13) for ad in "AB"]
    with pytest.raises(AdbanditError, match="its lead changed hands"):
        imported(pd.DataFrame(rows, columns=["day", "ad", "impressions", "clicks"]))


def test_a_name_that_is_too_long_is_refused(imported):
    with pytest.raises(AdbanditError, match=r"\(300 characters\) cannot be exported"):
        imported(pd.DataFrame({"ad": ["A", "B" * 300], "impressions": 100, "clicks": 5}))


def test_each_test_is_a_campaign_with_the_revenue_that_no_flag_named(tmp_path):
    log = pd.DataFrame(
        {"experiment": [*"xxyy"], "ad": [*"ABBC"], "impressions": 100, "clicks": 5, "Revenue (GBP)": 9.5}
    )
    log.to_csv(file := tmp_path / "ads.csv", index=False)
    run_command("adbandit-sim", "compare", file, "--control", "A", "--export", out := tmp_path / "out.json")
    campaigns = Export.model_validate_json(out.read_text()).campaigns
    definitions = {name: each.definition for name, each in campaigns.items()}
    assert {name: (each.ads, each.control, each.reward, each.currency) for name, each in definitions.items()} == {
        "x": (["A", "B"], "A", "clicks", "GBP"),
        "y": (["B", "C"], None, "clicks", "GBP"),
    }
    assert campaigns["y"].ads["C"].exact == (100, 5, 0, 9_500_000)


@pytest.mark.parametrize(
    ("by_clicks", "by_revenue", "names"), [("AA", "AB", ["out"]), ("AB", "AA", ["north", "south"])], ids=["one", "two"]
)
def test_revenue_is_exported_although_it_would_divide_the_file_otherwise(tmp_path, by_clicks, by_revenue, names):
    """The letters are the two campaigns' winners."""
    rows = []
    for campaign, most_clicked, best_earner in zip(["north", "south"], by_clicks, by_revenue, strict=True):
        for day, ad in product(range(1, 8), "AB"):
            orders = 80 if ad == best_earner else 10
            rows.append((campaign, day, ad, 10_000, 500 if ad == most_clicked else 200, orders, orders * (30 + day)))
    log = pd.DataFrame(rows, columns=["campaign", "day", "ad", "impressions", "clicks", "conversions", "revenue"])
    log.to_csv(file := tmp_path / "ads.csv", index=False)
    flags = ["--policies", "ucb", "--runs", "1", "--export", str(out := tmp_path / "out.json")]
    CliRunner().invoke(app, ["compare", str(file), *flags], catch_exceptions=False)
    campaigns = Export.model_validate_json(out.read_text()).campaigns
    assert list(campaigns) == names
    exported_micros = sum(ad.exact[3] for campaign in campaigns.values() for ad in campaign.ads.values())
    assert exported_micros == log["revenue"].sum() * 10**6


def test_the_input_is_never_overwritten(tmp_path):
    (file := tmp_path / "ads.csv").write_text("ad,impressions,clicks\nA,10,1\nB,10,2\n")
    (tmp_path / "soft").symlink_to(file)
    (tmp_path / "hard").hardlink_to(file)
    for name in ("ads.csv", "soft", "hard"):
        with pytest.raises(AdbanditError, match="would overwrite"):
            check_target(tmp_path / name, [file], None)
    assert "would overwrite" in run_command("adbandit-sim", "compare", file, "--export", file, code=1).stderr
