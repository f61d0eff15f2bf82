"""Each campaign's totals and troubles. They need none of its history, so they are cheap for thousands."""

from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from adbandit._money import as_decimal
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.shard import Shard
from consumer.results.report import NOTHING, campaign_ledgers, shows_sales
from policies.counts.orders import exact_micros

# As in the alerts.
MISSING_CLICKS, MISSING_CONVERSIONS, LEAST_RECORDS = 50, 20, 100
NEVER_CLICKED = 10_000  # Impressions.


class Overview(NamedTuple):
    """The totals are of all the ads that it has had."""

    name: str
    impressions: int
    clicks: int
    conversions: int
    revenue: Decimal
    recent_impressions: int  # Those of the last several hours.
    with_sales: bool
    ledger: dict[str, int]
    troubles: list[str]

    @property
    def busiest_first(self) -> tuple[int, int, str]:
        return -self.recent_impressions, -self.impressions, self.name


def overviews(shard: Shard) -> list[Overview]:
    """Of the campaigns that are served."""
    names = ("recent", "impressions_since_click", "clicks_since_conversion")
    columns = (*shard.counts.sums_by_campaign(), *(shard.counts.by_campaign[name] for name in names))
    rows, found = zip(*(column.tolist() for column in columns), strict=True), []
    for campaign, ledger, row in zip(shard.catalog.by_number, campaign_ledgers(shard), rows, strict=True):
        if campaign.declared:
            impressions, clicks, conversions, units, millionths, recent, unclicked, unconverted = row
            revenue = as_decimal(exact_micros(units, millionths)) if units or millionths else NOTHING
            with_sales = shows_sales(shard, campaign, conversions)
            overview = Overview(
                campaign.name, impressions, clicks, conversions, revenue, recent, with_sales, ledger, []
            )
            overview.troubles.extend(_troubles(shard, campaign, overview, unclicked, unconverted))
            found.append(overview)
    return found


def _troubles(shard: Shard, campaign: Campaign, own: Overview, unclicked: int, unconverted: int) -> Iterator[str]:
    """Takes the impressions since its last click, and the clicks since its last conversion."""
    ledger, spec = own.ledger, campaign.spec
    if not campaign.paused and (not spec.ads or (campaign.paused_ads and not campaign.eligible)):
        yield "It has no ad to show."
    if unclicked * own.clicks > MISSING_CLICKS * max(own.impressions - unclicked, 1) or (
        not own.clicks and own.impressions >= NEVER_CLICKED
    ):
        yield f"Its last {unclicked:,} impressions have had no click."
    if campaign.reward.needs_conversions and own.impressions and not shard.join.conversions.facts.on:
        yield f"Its reward is {spec.reward}, but the workers read no conversions."
    elif unconverted * own.conversions > MISSING_CONVERSIONS * max(own.clicks - unconverted, 1):
        yield f"Its last {unconverted:,} clicks have had no conversion."
    lost = ledger["late"] + ledger["orphan"] + (0 if own.with_sales else ledger["waiting"])
    if lost >= max(LEAST_RECORDS, (own.clicks + own.conversions) / 4):
        yield f"{lost:,} of its events came late or have not met their impression."
    if ledger["undeclared"] >= max(LEAST_RECORDS, own.impressions / 20):
        yield f"{ledger['undeclared']:,} of its events name an ad that is no longer declared."
    if ledger["other_currency"]:
        yield f"{ledger['other_currency']:,} of its conversions are in another currency, and do not count."
    for feature in shard.counts.vocabulary.features.get(campaign.number, ()):
        if feature.name in spec.context and feature.too_many_values:
            yield f"Its feature {feature.name} has too many values to learn from."
        elif feature.name in spec.context and not feature.values and own.recent_impressions >= NEVER_CLICKED:
            yield f"No impression has had its feature {feature.name}."
