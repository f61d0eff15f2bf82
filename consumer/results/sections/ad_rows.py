"""Every ad that has counts in a result, with its standing. Together they make the campaign's totals."""

from typing import NamedTuple

from consumer.results.counted import Counted
from consumer.results.result import Case, Result
from consumer.results.sections.ads_table import state_text
from consumer.results.sections.after_view import Sold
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
    finding, lifts, declared = result.answers.finding, result.answers.lifts, case.campaign.ads
    counts, rates, after_view = result.counts, result.known_rates, _after_view(result)
    standings = standings_of(finding)
    rows = [
        AdRow(
            name=ad,
            counts=counts[ad],
            rate=rates.get(ad),
            weight=declared[ad].weight if ad in declared else None,
            standing=standings.get(ad, ""),
            state=state_text(declared.get(ad)),
            after_view=after_view.get(ad),
            lift=lifts.by_ad.get(ad) if lifts else None,
        )
        for ad in case.ads
        if ad in counts
    ]
    rows = ranked(rows, finding.leader)
    if result.is_range:
        return rows
    # Removed ads can be so many that they would bury the others.
    return sorted(rows, key=lambda row: row.name not in declared and row.name != finding.leader)


def standings_of(finding: Finding) -> dict[str, str]:
    standings = dict.fromkeys(finding.beaten, "beaten") | dict.fromkeys(finding.tied, "tied")
    if finding.ahead_now is not None:
        standings[finding.ahead_now] = "winner" if finding.verdict == "winner" else "leads"
    return standings


def ranked(rows: list[AdRow], leader: str | None) -> list[AdRow]:
    """The leader is first. Among many ads, the interval's low end ranks the rest, so that luck does not."""

    def rank(row: AdRow) -> tuple[bool, bool, float, int]:
        worth = (row.rate.mean if len(rows) <= FEW_ADS else row.rate.low) if row.rate else 0
        return row.name != leader, not row.rate, -worth, -row.counts.impressions

    return sorted(rows, key=rank)


def _after_view(result: Result) -> dict[str, Sold | None]:
    if result.is_range:
        return {ad: row.after_view for ad, row in result.campaign.ads.items()}
    return dict(result.campaign.after_view or {})
