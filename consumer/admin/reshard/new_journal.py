"""Works out the records that give a journal with another number of shards all that the old one held."""

from collections.abc import Iterator

import numpy as np

from adbandit._errors import AdbanditError
from consumer.admin.backup.export import exported_campaigns
from consumer.admin.campaigns.apply import check_room
from consumer.journal.carried import Carried
from consumer.journal.hashing import ROUTE_MASK, for_shard, shard_of
from consumer.journal.inheritance import Inheritance
from consumer.journal.rows import Kind, is_of
from consumer.learner.commands.command import Command
from consumer.learner.commands.features import Features
from consumer.learner.commands.import_ import Import
from consumer.learner.commands.inputs import Start
from consumer.learner.join.carrying import arriving, departing
from consumer.learner.outline import Outline
from consumer.learner.shard import Shard
from consumer.learner.tables.state_part import Heir


def new_journal(shards: list[Shard], count: int) -> Iterator[tuple[int, Command | Carried]]:
    """Each record comes with the number of its new shard."""
    if any(shard.outline.imports.incomplete or not shard.outline.prepared for shard in shards):
        raise AdbanditError("An `apply` or an `import` is incomplete. Run it again first. Nothing was changed.")
    campaigns, cuts = exported_campaigns(shards, with_input_read=False)
    ids, counting = departing([shard.join for shard in shards]), shards[0].catalog.counting
    for kinds, what, cap in (
        ((Kind.IMPRESSION, Kind.CLICK), "ids", "max_remembered_ids"),
        ((Kind.CLICKED,), "clicks", "max_clicked_ids"),
        ((Kind.CUSTOMER_CLICK,), "clicks", "max_clicked_ids"),
        ((Kind.ORDER,), "orders", "max_clicked_ids"),
        ((Kind.CUSTOMER_VIEW,), "views", "max_customer_views"),
    ):
        routes = (ids["target"][is_of(ids, *kinds)] & ROUTE_MASK).astype(np.int64) % count
        if (most := np.bincount(routes).max(initial=0)) > getattr(counting, cap):
            raise AdbanditError(f"A shard would have {most:,} {what}. Raise {cap} first. Nothing was changed.")
    positions = [shard.watermarks.positions for shard in shards]
    for number in range(count):
        own = {name: campaign for name, campaign in campaigns.items() if shard_of(name, count) == number}
        check_room(Outline(number, count), {name: campaign.ads for name, campaign in own.items()})
        heir = Heir(set(own), takes_totals=number == 0, departing_ids=ids, positions=positions)
        inheritance = _inheritance(shards, heir)
        taken_ms = shards[0].outline.imports.taken_ms
        yield (
            number,
            Import(campaigns=own, cuts=cuts, counting=counting, more=True, taken_ms=taken_ms, inheritance=inheritance),
        )
        features = max((shard.outline.features for shard in shards), key=lambda each: each.number)
        yield number, Features(names=features.names, number=features.number)
        yield from ((number, carried) for carried in arriving(ids[for_shard(ids, number, count)]))
        if start := _start(shards):
            yield number, start
        yield number, Import()


def _start(shards: list[Shard]) -> Start | None:
    """Where the shard that is furthest behind had come to."""
    if not (started := [shard.watermarks for shard in shards if shard.watermarks.started]):
        return None
    sources, postponed = {source for each in started for source in each.positions}, started[0].postponed
    sources -= {source for source in postponed if any(source not in each.positions for each in started)}
    positions = {source: min(each.positions.get(source, 0) for each in started) for source in sorted(sources)}
    return Start(positions=positions, postponed=postponed)


def _inheritance(shards: list[Shard], heir: Heir) -> Inheritance:
    inheritance, parts = Inheritance(), [shard.parts for shard in shards]
    for name, part in parts[0].items():
        part.hand_over([each[name] for each in parts], heir, inheritance)
    return inheritance
