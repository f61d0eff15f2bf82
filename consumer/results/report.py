"""What a shard tells people. `status` and the metrics read this, and never the shard itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal

import numpy as np

from adbandit._money import as_decimal
from consumer.config.limits import ALWAYS, NEVER, AdLimits
from consumer.journal.rows import Kind
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.join.ledger import DelayHistogram, Ledger
from consumer.learner.join.nameless import OfferTally, unclaimed
from consumer.learner.join.sales_ledger import ConversionFacts
from consumer.learner.shard import Shard
from consumer.results.after_view import Sold, after_view_by_ad
from consumer.results.allowances import Allowances, Hold
from consumer.results.ending import End
from consumer.results.quiet import quiet_until_ms
from consumer.results.recommendation import Decision
from policies.bandits.policy import Policy
from policies.counts.zone import Zone
from policies.inference.rates import estimated_rates
from policies.rewards.reward import Reward

NOTHING = as_decimal(0)


@dataclass(frozen=True)
class LimitsUsed:
    """An ad's own limits, and how far it has come against them."""

    starts: datetime | None
    ends: datetime | None
    max_weight: float | None
    max_impressions: int | None
    max_daily_impressions: int | None
    impressions: int
    impressions_today: int | None
    is_over: bool  # They have ended its part in the campaign.


@dataclass(frozen=True)
class AdTotals:
    impressions: int
    clicks: int
    estimated_rate: float
    weight: float | None  # None until the campaign has been decided.
    paused: bool
    conversions: int
    revenue: Decimal
    not_shown: Hold | None = None
    limits: LimitsUsed | None = None
    after_view: Sold | None = None  # Part of its sales. None if the campaign has no such part, or it is not known.

    @property
    def is_running(self) -> bool:
        """Whether it still takes part, if only on another day or once the campaign goes on."""
        return not self.paused and not (self.limits and self.limits.is_over)


@dataclass(frozen=True)
class CampaignReport:
    policy: Policy
    paused: bool
    holdout: float
    reward: Reward
    currency: str | None
    with_sales: bool
    ads: dict[str, AdTotals]
    zone: Zone
    starts: datetime | None
    ends: datetime | None
    quiet_until_ms: int  # As from the function of that name.
    after_view: dict[str, Sold] | None = None  # As from `after_view_by_ad`, and for all time.
    end: End | None = None  # None until it has ended.
    control: str | None = None

    @property
    def with_views(self) -> bool:
        """Whether its results show the orders after a view apart."""
        return self.after_view is not None


@dataclass(frozen=True)
class ShardReport:
    number: int
    born_ms: int
    read_from: int
    complete_until_ms: int  # It holds every event that reached Kafka before this. 0 if that is not known yet.
    ledger: Ledger
    delays: DelayHistogram
    remembered_ids: int
    remembered_ids_limit: int
    evicted_ids: int
    offers: dict[Kind, OfferTally]
    conversions: ConversionFacts
    clicked_ids: int
    clicked_ids_limit: int


def report_shard(shard: Shard) -> ShardReport:
    return ShardReport(
        number=shard.number,
        born_ms=shard.outline.born_ms,
        read_from=shard.read_from,
        complete_until_ms=shard.watermarks.complete_until(),
        ledger=replace(shard.join.ledger),
        delays=shard.join.delays.model_copy(),
        remembered_ids=shard.join.remembered,
        remembered_ids_limit=shard.catalog.counting.max_remembered_ids,
        evicted_ids=shard.join.evicted + shard.join.conversions.facts.evicted,
        conversions=shard.join.conversions.facts.model_copy(),
        clicked_ids=len(shard.join.conversions.clicked),
        clicked_ids_limit=shard.catalog.counting.max_clicked_ids,
        offers={kind: replace(offers.tally) for kind, offers in shard.join.offers.items()},
    )


def whole_ledger(shards: Sequence[ShardReport]) -> Ledger:
    """With the nameless events that no shard has claimed."""
    (clicks, orphan), (conversions, unclicked) = (
        unclaimed([shard.offers[kind] for shard in shards]) for kind in (Kind.NAMELESS_CLICK, Kind.NAMELESS_CONVERSION)
    )
    waiting = clicks + conversions
    nameless = Ledger(read=waiting + orphan + unclicked, waiting=waiting, orphan=orphan, unclicked=unclicked)
    return sum((shard.ledger for shard in shards), nameless)


def campaign_ledgers(shard: Shard) -> list[dict[str, int]]:
    """By campaign number. They lack the ads that were never declared, which the shard knows only as hashes."""
    counts = shard.join.waiting_clicks()
    counts = (counts + np.bincount(shard.join.conversions.waiting_campaigns(), minlength=len(counts))).tolist()
    columns = {name: column.tolist() for name, column in shard.join.accounts.by_outcome().items()} | {"waiting": counts}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def declared_in(shard: Shard) -> dict[str, Campaign]:
    return {campaign.name: campaign for campaign in shard.catalog.declared}


def shows_sales(shard: Shard, campaign: Campaign, conversions: int) -> bool:
    """Whether its results have conversions and revenue. `conversions` are those of every ad that it has had."""
    expects_them = campaign.reward.needs_conversions or campaign.spec.view_window_seconds
    return bool(shard.join.conversions.facts.on or conversions or expects_them)


def report_campaign(shard: Shard, campaign: Campaign, decision: Decision | None) -> CampaignReport:
    ads, paused = campaign.spec.ads, set(campaign.paused_ads)
    totals = shard.counts.totals(campaign.slots_of(ads))
    columns = (column.tolist() for column in (*totals, estimated_rates(*shard.counts.used_totals(campaign, ads))))
    sales, weights = shard.counts.sales(campaign.slots_of(ads)), decision.split.weights if decision else None
    filled, allowances = (decision.split.filled, decision.allowances) if decision else (1, None)
    spec, zone = campaign.spec, campaign.spec.zone
    of_every_ad = sales if len(ads) == len(campaign.slots) else shard.counts.sales(campaign.every_slot)
    with_sales = shows_sales(shard, campaign, conversions=sum(of_every_ad[0]))
    after_view = after_view_by_ad(shard, campaign) if with_sales else None
    rows = {
        ad: AdTotals(
            shown,
            clicked,
            rate,
            None if weights is None else filled * weights.get(ad, 0.0),
            ad in paused,
            orders,
            as_decimal(micros) if micros else NOTHING,
            Hold.PAUSED if campaign.paused or ad in paused else allowances.hold(ad) if allowances else None,
            _limits_used(ad, spec.limits[ad], zone, shown, allowances) if ad in spec.limits else None,
            after_view[ad] if after_view else None,
        )
        for ad, shown, clicked, rate, orders, micros in zip(ads, *columns, *sales, strict=True)
    }
    currency, dates = shard.counts.currency(campaign), _times(spec.bounds_ms(zone), zone)
    return CampaignReport(
        campaign.policy,
        campaign.paused,
        spec.holdout,
        campaign.reward,
        currency,
        with_sales,
        rows,
        zone,
        *dates,
        quiet_until_ms(shard, campaign, shard.watermarks.complete_until()),
        after_view,
        End.of(shard, campaign) if (allowances.has_ended if allowances else campaign.ending) else None,
        control=spec.control,
    )


def _limits_used(ad: str, limits: AdLimits, zone: Zone, impressions: int, allowances: Allowances | None) -> LimitsUsed:
    """The allowances may be those of an earlier definition."""
    today = allowances.by_ad[ad].impressions_today if allowances and ad in allowances.by_ad else None
    caps = limits.max_weight, limits.max_impressions, limits.max_daily_impressions
    is_over = bool(allowances and allowances.is_over(ad))
    starts, ends = _times(limits.bounds_ms(zone), zone)
    return LimitsUsed(starts, ends, *caps, impressions, today, is_over)


def _times(bounds_ms: tuple[int, int], zone: Zone) -> tuple[datetime | None, datetime | None]:
    start, end = (zone.time_of(each) if ALWAYS < each < NEVER else None for each in bounds_ms)
    return start, end
