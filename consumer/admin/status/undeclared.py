"""Puts names to the commonest undeclared targets, for `status`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from adbandit._kafka.api import Cluster
from consumer.config.files import nearest
from consumer.config.settings import Settings
from consumer.intake.stray_names import read_names
from consumer.journal.hashing import ROUTE_MASK, campaign_target
from consumer.learner.campaigns.catalog import Campaign, Catalog
from consumer.learner.join.strays import Names, Stray, Strays
from consumer.learner.shard import Shard
from consumer.results.overview import Overview

MOST_NAMED, MOST_SHOWN = 30, 10
MOST_READS, MOST_POLLS = 8, 50


@dataclass(frozen=True)
class Undeclared:
    campaign: str | None  # None if no record of it can be read any more.
    ad: str | None  # None if it is the campaign that is undeclared.
    records: int  # At least.
    nearest: str | None
    was_declared: bool  # If so, its records are in its campaign's ledger already.


class ShardNames(Protocol):
    """A shard's campaigns, and what events have named in vain."""

    @property
    def catalog(self) -> Catalog: ...

    @property
    def strays(self) -> Strays: ...


def name_commonest(cluster: Cluster, settings: Settings, shards: Sequence[Shard], only: str | None) -> None:
    """Tells the shards the names that they lack, from the input."""
    unnamed = {target: stray for target, stray in _chosen(shards, only).items() if not stray.names}
    names = names_of(cluster, settings, unnamed)
    for shard in shards:
        shard.strays.name(names)


def names_of(cluster: Cluster, settings: Settings, strays: Mapping[int, Stray]) -> dict[int, Names]:
    return read_names(cluster, settings, strays, MOST_READS, MOST_POLLS)


def unnamed_of(shard: Shard, campaign: Campaign) -> dict[int, Stray]:
    """Those that may be ads of this campaign."""
    route = campaign_target(campaign.name) & ROUTE_MASK
    strays = shard.strays.by_target
    unnamed = {target for target, stray in strays.items() if target & ROUTE_MASK == route and not stray.names}
    return {target: strays[target] for target in unnamed.difference(campaign.targets)}


def commonest(shards: Sequence[ShardNames], only: str | None) -> list[Undeclared]:
    """With `only`, the undeclared ads of that campaign, and campaigns whose names are nearest to its own."""
    declared = {campaign.name: campaign for shard in shards for campaign in shard.catalog.declared}
    totals = Counter[tuple[str | None, str | None]]()
    for stray in _chosen(shards, only).values():
        campaign, ad = stray.names or (None, None)
        totals[campaign, ad if campaign in declared else None] += stray.records
    found = [_with_nearest(*key, records, declared) for key, records in totals.most_common()]
    wanted = [each for each in found if only in (None, each.campaign) or (not each.ad and each.nearest == only)]
    return wanted[:MOST_SHOWN]


def enter_in_ledgers(undeclared: list[Undeclared], overviews: Mapping[str, Overview]) -> None:
    """A shard cannot tell whose ad it was, if that was never declared."""
    for each in undeclared:
        if each.campaign and each.campaign in overviews and not each.was_declared:
            overviews[each.campaign].ledger["undeclared"] += each.records


def _chosen(shards: Sequence[ShardNames], only: str | None) -> dict[int, Stray]:
    """The commonest, and first those that may belong to `only`."""
    strays = {target: stray for shard in shards for target, stray in shard.strays.by_target.items()}
    routes = {target & ROUTE_MASK for target in strays}
    for campaign in (campaign for shard in shards for campaign in shard.catalog.declared) if strays else ():
        if campaign_target(campaign.name) & ROUTE_MASK in routes:
            for target in campaign.targets:
                strays.pop(target, None)
    own = None if only is None else campaign_target(only) & ROUTE_MASK
    ranked = sorted(strays, key=lambda target: (target & ROUTE_MASK != own, -strays[target].records))
    return {target: strays[target] for target in ranked[:MOST_NAMED]}


def _with_nearest(campaign: str | None, ad: str | None, records: int, declared: Mapping[str, Campaign]) -> Undeclared:
    name, known = (campaign, list(declared)) if campaign is None or ad is None else (ad, declared[campaign].spec.ads)
    had = campaign is not None and ad is not None and ad in declared[campaign].slots
    return Undeclared(campaign, ad, records, nearest(name or "", known), had)
