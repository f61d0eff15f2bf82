"""Brings a campaign's history into line with its definition, after a command has changed that.

Most commands change nothing here. So each step first looks at the history as last added, without its queued events.
"""

import numpy as np

from consumer.config.limits import ALWAYS, NEVER
from consumer.journal.hashing import currency_code
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.counts.shelving import has_too_many, places_to_keep
from consumer.learner.counts.totals import ShardCounts
from policies.counts.parts.days import Days
from policies.counts.parts.switches import Plan, Switches


def follow_definition(counts: ShardCounts, campaign: Campaign, next_id: int, stamp: int) -> None:
    """Events that were read before a change of zone are first counted in the zone that they were read under."""
    spec, histories = campaign.spec, counts.histories
    counts.restricted.fit(campaign, next_id)
    if histories.as_last_added(campaign.number).days.zone != spec.zone:
        histories.of(campaign.number).with_part(Days).zone = spec.zone
    if histories.as_last_added(campaign.number).stretches != campaign.excluded:
        counts.history(campaign).exclude(campaign.excluded)
    if counts.currency(campaign) != spec.currency and not counts.has_revenue(campaign):
        counts.set_currency(campaign, currency_code(spec.currency))
    _follow_end(counts, campaign, stamp)
    if campaign.declared and not campaign.ending:
        _follow_plan(counts, campaign)
    shelve_removed_ads(counts, campaign)


def shelve_removed_ads(counts: ShardCounts, campaign: Campaign) -> None:
    declared, ever_declared = campaign.spec.ads, len(campaign.slots)
    has_shelf = counts.histories.as_last_added(campaign.number).shelf
    if has_shelf or has_too_many(removed=ever_declared - len(declared), declared=len(declared)):
        history = counts.history(campaign)
        history.keep_columns(places_to_keep(history, counts.places(campaign, declared)), ever_declared)


def _follow_end(counts: ShardCounts, campaign: Campaign, stamp: int) -> None:
    end = counts.histories.as_last_added(campaign.number).end
    if (end.end_ms, end.is_final) != (campaign.end_ms, campaign.is_final):
        history = counts.history(campaign)
        history.end = end.moved(campaign.end_ms, campaign.is_final, stamp, int(history.latest[-1]))
        counts.by_campaign["has_surplus"][campaign.number] = bool(history.apart)


def _follow_plan(counts: ShardCounts, campaign: Campaign) -> None:
    """Notes which ads may run, and when. A campaign whose ads have always run together needs no such notes."""
    spec, history = campaign.spec, counts.histories.as_last_added(campaign.number)
    all_may_run = len(spec.ads) == len(campaign.slots) and not (campaign.paused_ads or spec.limits)
    impressions, _ = counts.totals(campaign.slots_of(spec.ads))
    has_newcomers = impressions.all() != impressions.any()
    if all_may_run and not has_newcomers and not history.part(Switches):
        return
    may_run = np.zeros(len(campaign.slots), np.bool_)
    may_run[counts.places(campaign, set(spec.ads) - set(campaign.paused_ads))] = True
    dates = np.full((len(campaign.slots), 2), (ALWAYS, NEVER))
    for place, limits in zip(counts.places(campaign, spec.limits), spec.limits.values(), strict=True):
        dates[place] = limits.bounds_ms(spec.zone)
    counts.history(campaign).follow(Plan(may_run, *dates.T), NEVER)
