"""Each campaign's totals. They need none of its history, so they are cheap for thousands."""

from decimal import Decimal
from typing import NamedTuple

from adbandit._money import as_decimal
from consumer.learner.shard import Shard
from consumer.results.counted import Counted
from consumer.results.report import NOTHING, campaign_ledgers, shows_sales
from policies.counts.orders import exact_micros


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
    waiting_clicks: int
    troubles: list[str]  # Empty until its reader fills in what needs attention.

    @property
    def totals(self) -> Counted:
        return Counted(self.impressions, self.clicks, self.conversions, self.revenue)

    @property
    def busiest_first(self) -> tuple[int, int, str]:
        return -self.recent_impressions, -self.impressions, self.name


def overviews(shard: Shard) -> list[Overview]:
    """Of the campaigns that are served."""
    columns = (*shard.counts.sums_by_campaign(), shard.counts.by_campaign["recent"], shard.join.waiting_clicks())
    rows, found = zip(*(column.tolist() for column in columns), strict=True), []
    for campaign, ledger, row in zip(shard.catalog.by_number, campaign_ledgers(shard), rows, strict=True):
        if campaign.declared:
            impressions, clicks, conversions, units, millionths, recent, waiting = row
            revenue = as_decimal(exact_micros(units, millionths)) if units or millionths else NOTHING
            with_sales = shows_sales(shard, campaign, conversions)
            totals = impressions, clicks, conversions, revenue
            found.append(Overview(campaign.name, *totals, recent, with_sales, ledger, waiting, []))
    return found
