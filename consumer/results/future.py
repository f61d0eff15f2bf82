"""What a campaign's end and its caps leave of its life, for its answers."""

import math

from consumer.results.report import CampaignReport, LimitsUsed
from policies.answers.future import Cap, Future


def future_of(campaign: CampaignReport) -> Future:
    caps = {ad: _cap(row.limits) for ad, row in campaign.ads.items() if row.limits}
    if campaign.ends is None:
        return Future(caps=caps)
    return Future(round(1000 * campaign.ends.timestamp()), campaign.end is not None, caps)


def _cap(limits: LimitsUsed) -> Cap:
    in_all = math.inf if limits.max_impressions is None else limits.max_impressions - limits.impressions
    return Cap(in_all, math.inf if limits.max_daily_impressions is None else limits.max_daily_impressions)
