"""The parts of a campaign's page agree with each other, with `status`, and with a known truth."""

import re
from dataclasses import replace

import numpy as np
import pytest

from consumer.admin.status.read import read_status
from consumer.cli.status_text import print_status
from consumer.results.sections.holdout import holdout_groups
from consumer.results.sections.lead_and_share import why_share_differs
from policies.answers.segment_rates import Spread, rates_in
from policies.answers.segment_rows import SegmentRow
from policies.rewards import REWARDS
from tests.consumer.pages.test_current_verdicts import serve
from tests.consumer.pages.test_results import SHOP, stats
from tests.support.pages import Pages, serve_a_day
from tests.support.rigs import T0, impression


def segments_of(html):
    return html.split('id="segments"')[1].split('id="records"')[0].split("</h2>", 1)[1]


def test_the_segments_are_the_same_for_every_range(memory):
    memory.apply({"summer": {"ads": ["A", "B"], "context": ["device"], "min_weight": 0.4}})
    memory.step()
    for rates in ({"A": (0.1, 0.1), "B": (0.3, 0.3)}, *[{"A": (0.5, 0.5), "B": (0.1, 0.1)}] * 2):
        serve_a_day(memory, "summer", rates, 500)
        memory.clock.sleep(86_400)
    pages = Pages(memory).follow()
    whole, first_day = pages.get("/campaigns/summer"), pages.get("/campaigns/summer", to="2026-05-28")
    assert ["B is the winner" in html for html in (whole, first_day)] == [False, True]
    assert segments_of(whole) == segments_of(first_day)
    assert "B leads, but A has the largest default share. The lead is that of the chosen days" in first_day
    assert "leads, but" not in whole


def test_a_segment_gives_each_ads_rate_in_the_reward(shop):
    result = shop.site.follower.subject("shop").case.result()
    html, earned = segments_of(shop.get(SHOP)), 0
    for segment in result.answers.context["device"].values.values():
        for ad in rates_in(segment, result.campaign.reward, result.answers.spread):
            truth = (0.5 if ad.name == "Sale" else 0.1) * 0.3 * 40
            assert ad.low < truth < ad.high < truth + 5
            assert f"{1000 * ad.low:,.2f} to {1000 * ad.high:,.2f}" in html
            earned += ad.mean * ad.impressions
    assert earned == pytest.approx(float(stats(shop.get(SHOP))["Revenue EUR"]))


@pytest.mark.parametrize("order", [40, 400])
def test_a_segments_interval_holds_the_truth_even_if_its_orders_are_larger(order):
    random, spread = np.random.default_rng(0), Spread(unit=40 * np.exp(0.25), mean_order=40)
    ads = {}
    for ad, orders in enumerate(random.binomial(2000, 0.01, 400).tolist()):
        revenue = order * random.lognormal(-0.125, 0.5, orders).sum()
        ads[str(ad)] = {"impressions": 2000, "conversions": orders, "revenue": revenue}
    rates = rates_in(SegmentRow(0, 0, None, ads), REWARDS["revenue"], spread)
    assert np.mean([ad.low <= 0.01 * order <= ad.high for ad in rates]) >= 0.95


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"limits": {"A": {"max_weight": 0.2}}}, "A is held to its max_weight of 20%."),
        ({"control": "B", "holdout": 0.5, "min_weight": 0.1}, "Its share includes the holdout."),
    ],
)
def test_a_leader_without_the_most_traffic_is_explained(memory, capsys, options, reason):
    memory.apply({"summer": {"ads": ["A", "B"]} | options})
    serve(memory, "first")
    print_status(read_status(memory.cluster, memory.settings, memory.clock))
    for text in (Pages(memory).follow().get("/campaigns/summer"), capsys.readouterr().out):
        assert f"A leads, but B has the most traffic now. {reason}" in text


def test_a_default_share_that_goes_to_another_ad_is_explained(memory):
    memory.apply({"summer": {"ads": ["A", "B"], "context": ["device"], "min_weight": 0.3}})
    memory.step()
    serve_a_day(memory, "summer", {"A": (0.5, 0.1), "B": (0.1, 0.4)}, 1500)
    result = memory.case().result()
    assert (result.answers.finding.leader, result.answers.finding.depends_on) == ("A", ["device"])
    ads = {ad: replace(row, weight={"A": 0.4, "B": 0.6}[ad]) for ad, row in result.campaign.ads.items()}
    text = why_share_differs(replace(result.campaign, ads=ads), result)
    assert text.startswith("A leads, but B has the largest default share. The lead is over the whole audience")


def test_status_has_the_pages_totals_with_a_removed_ad(shop, capsys):
    status, shown = shop.app.status()["campaigns"]["shop"], stats(shop.get(SHOP))
    assert list(status["totals"].values()) == [float(value) for value in shown.values()]
    assert list(status["removed_ads"]) == ["Old"]
    print_status(read_status(shop.app.cluster, shop.app.settings, shop.app.clock))
    text = capsys.readouterr().out
    counts = re.findall(r"^(?:Sale|=Plain|Old) +([\d,]+) ", text, re.MULTILINE)
    assert sum(int(count.replace(",", "")) for count in counts) == shown["Impressions"]
    assert re.search("^Old .* removed", text, re.MULTILINE)


@pytest.mark.parametrize("before", [0, 1000])
def test_the_holdouts_table_has_short_periods_but_not_the_time_without_one(memory, before):
    memory.apply({"summer": {"ads": ["A", "B"], "holdout": 0.1}})
    earlier = [impression(f"e{n}", timestamp=T0 - 86_400_000) for n in range(before)]
    thin = [impression(n, "AB"[n % 3 % 2], timestamp=T0 - 20_000 * n, holdout=n % 10 == 9) for n in range(100)]
    memory.feed(earlier + thin)
    assert [group.impressions for group in holdout_groups(memory.case()).values()] == [90, 10]
