"""Puts names to the commonest undeclared targets, for `status`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from adbandit._kafka.api import Cluster
from consumer.config.files import nearest
from consumer.config.settings import Settings
from consumer.intake.stray_names import read_names
from consumer.journal.hashing import ROUTE_MASK, campaign_target
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.shard import Shard

MOST_NAMED, MOST_SHOWN = 30, 10
MOST_READS, MOST_POLLS = 8, 50


@dataclass(frozen=True)
class Undeclared:
    campaign: str | None  # None if no record of it can be read any more.
    ad: str | None  # None if it is the campaign that is undeclared.
    records: int  # At least.
    nearest: str | None
    was_declared: bool  # If so, its records are in its campaign's ledger already.


def commonest(cluster: Cluster, settings: Settings, shards: Sequence[Shard], only: str | None) -> list[Undeclared]:
    """With `only`, the undeclared ads of that campaign, and campaigns whose names are nearest to its own.

    The shards are told the names that they lacked.
    """
    declared = {campaign.name: campaign for shard in shards for campaign in shard.catalog.declared}
    counting = (
        {target for campaign in declared.values() for target in campaign.targets}
        if any(s.strays.by_target for s in shards)
        else ()
    )
    strays = {t: stray for shard in shards for t, stray in shard.strays.by_target.items() if t not in counting}
    own = None if only is None else campaign_target(only) & ROUTE_MASK
    chosen = sorted(strays, key=lambda target: (target & ROUTE_MASK != own, -strays[target].records))[:MOST_NAMED]
    unnamed = {target: strays[target] for target in chosen if not strays[target].names}
    names = read_names(cluster, settings, unnamed, MOST_READS, MOST_POLLS)
    for shard in shards:
        shard.strays.name(names)
    totals = Counter[tuple[str | None, str | None]]()
    for target in chosen:
        campaign, ad = strays[target].names or names.get(target) or (None, None)
        totals[campaign, ad if campaign in declared else None] += strays[target].records
    found = [_with_nearest(*key, records, declared) for key, records in totals.most_common()]
    return [each for each in found if only in (None, each.campaign) or (not each.ad and each.nearest == only)][
        :MOST_SHOWN
    ]


def _with_nearest(campaign: str | None, ad: str | None, records: int, declared: Mapping[str, Campaign]) -> Undeclared:
    name, known = (campaign, list(declared)) if campaign is None or ad is None else (ad, declared[campaign].spec.ads)
    had = campaign is not None and ad is not None and ad in declared[campaign].slots
    return Undeclared(campaign, ad, records, nearest(name or "", known), had)
