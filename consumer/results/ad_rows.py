"""Every ad that has counts in a result, with its standing. Together they make the campaign's totals."""

from typing import NamedTuple

from consumer.results.ads_table import HOLDS
from consumer.results.after_view import Sold
from consumer.results.counted import Counted
from consumer.results.result import Case, Result
from policies.answers.answer import Rate
from policies.answers.finding import Finding
from policies.answers.lift import Lift

FEW_ADS = 12


class AdRow(NamedTuple):
    name: str
    counts: Counted
    rate: Rate | None  # Of the reward. None if there is nothing to go by.
    weight: float | None
    standing: str
    state: str  # Why it is not being shown, if it is not.
    after_view: Sold | None  # As in `AdTotals`.
    lift: Lift | None  # Over the control.


def ad_rows(case: Case, result: Result) -> list[AdRow]:
    finding, now = result.answers.finding, case.campaign.ads
    counts, after_view = _counts(case, result), _after_view(result)
    priced = not result.campaign.reward.is_money or any(each.revenue for each in counts.values())
    standings = standings_of(finding)
    rows = [
        AdRow(
            ad,
            own,
            result.answers.rates.get(ad) if result.apart.leaves_any(ad, own.impressions) and priced else None,
            now[ad].weight if ad in now else None,
            standings.get(ad, ""),
            "removed" if ad not in now else HOLDS[hold] if (hold := now[ad].not_shown) else "",
            after_view.get(ad),
            result.answers.lifts.by_ad.get(ad) if result.answers.lifts else None,
        )
        for ad, own in counts.items()
    ]
    rows = ranked(rows, finding.leader)
    if result.first or result.last:
        return rows
    # Removed ads can be so many that they would bury the others.
    return sorted(rows, key=lambda row: row.name not in now and row.name != finding.leader)


def standings_of(finding: Finding) -> dict[str, str]:
    standings = dict.fromkeys(finding.beaten, "beaten") | dict.fromkeys(finding.tied, "tied")
    if finding.leader is not None and not finding.too_early:
        standings[finding.leader] = "winner" if finding.verdict == "winner" else "leads"
    return standings


def ranked(rows: list[AdRow], leader: str | None) -> list[AdRow]:
    """The leader is first. Among many ads, the interval's low end ranks the rest, so that luck does not."""

    def rank(row: AdRow) -> tuple[bool, bool, float, int]:
        worth = (row.rate.mean if len(rows) <= FEW_ADS else row.rate.low) if row.rate else 0
        return row.name != leader, not row.rate, -worth, -row.counts.impressions

    return sorted(rows, key=rank)


def _after_view(result: Result) -> dict[str, Sold | None]:
    if result.first or result.last:
        return {ad: row.after_view for ad, row in result.campaign.ads.items()}
    return dict(result.campaign.after_view or {})


def _counts(case: Case, result: Result) -> dict[str, Counted]:
    if result.first or result.last:
        ads = result.campaign.ads
        return {ad: Counted(row.impressions, row.clicks, row.conversions, row.revenue) for ad, row in ads.items()}
    lifetime = case.history.totals().T.tolist()
    rows = zip(case.ads, lifetime, strict=True)
    return {ad: Counted.of(*row) for ad, row in rows if ad in case.campaign.ads or any(row)}
