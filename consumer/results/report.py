"""A campaign as it stands: its definition, and each ad's totals and weight. It holds no verdict."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

import numpy as np

from adbandit._money import as_decimal
from consumer.config.limits import ALWAYS, NEVER, AdLimits
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.shard import Shard
from consumer.results.quiet import quiet_until_ms
from consumer.results.sections.after_view import Sold, after_view_by_ad
from consumer.results.sections.ending import End
from consumer.results.weights.allowances import Allowances, Hold
from consumer.results.weights.recommendation import Decision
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
    spec, allowances = campaign.spec, decision.allowances if decision else None
    conversions, _ = shard.counts.sales(campaign.every_slot)
    with_sales = shows_sales(shard, campaign, sum(conversions))
    after_view = after_view_by_ad(shard, campaign) if with_sales else None
    starts, ends = _times(spec.bounds_ms(spec.zone), spec.zone)
    has_ended = allowances.has_ended if allowances else campaign.ending is not None
    now_ms = allowances.now_ms if allowances else shard.watermarks.complete_until()
    return CampaignReport(
        policy=campaign.policy,
        paused=campaign.paused,
        holdout=spec.holdout,
        reward=campaign.reward,
        currency=shard.counts.currency(campaign),
        with_sales=with_sales,
        ads=_ad_totals(shard, campaign, decision, after_view),
        zone=spec.zone,
        starts=starts,
        ends=ends,
        quiet_until_ms=quiet_until_ms(shard, campaign, shard.watermarks.complete_until()),
        after_view=after_view,
        end=End.of(shard, campaign, now_ms) if has_ended else None,
        control=spec.control,
    )


def _ad_totals(
    shard: Shard, campaign: Campaign, decision: Decision | None, after_view: dict[str, Sold] | None
) -> dict[str, AdTotals]:
    spec, paused_ads = campaign.spec, set(campaign.paused_ads)
    slots, allowances = campaign.slots_of(spec.ads), decision.allowances if decision else None
    impressions, clicks = (column.tolist() for column in shard.counts.totals(slots))
    rates = estimated_rates(*shard.counts.used_totals(campaign, spec.ads)).tolist()
    conversions, micros = shard.counts.sales(slots)
    rows = {}
    for place, ad in enumerate(spec.ads):
        not_shown = allowances.hold(ad) if allowances else None
        if campaign.paused or ad in paused_ads:
            not_shown = Hold.PAUSED
        limits = None
        if ad in spec.limits:
            limits = _limits_used(ad, spec.limits[ad], spec.zone, impressions[place], allowances)
        rows[ad] = AdTotals(
            impressions=impressions[place],
            clicks=clicks[place],
            estimated_rate=rates[place],
            weight=decision.split.filled * decision.split.weights.get(ad, 0.0) if decision else None,
            paused=ad in paused_ads,
            conversions=conversions[place],
            revenue=as_decimal(micros[place]) if micros[place] else NOTHING,
            not_shown=not_shown,
            limits=limits,
            after_view=after_view[ad] if after_view else None,
        )
    return rows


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
