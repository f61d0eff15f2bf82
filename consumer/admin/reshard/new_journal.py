"""Works out the records that give a journal with another number of shards all that the old one held."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np

from adbandit._errors import AdbanditError
from consumer.admin.backup.export import exported_campaigns
from consumer.admin.campaigns.commands import check_room
from consumer.journal.carried import Carried
from consumer.journal.commands import Command, Import, Start
from consumer.journal.hashing import ROUTE_MASK, for_shard, shard_of
from consumer.journal.inheritance import Inheritance
from consumer.journal.rows import Kind, Rows
from consumer.learner.campaigns.changes import COUNTING
from consumer.learner.join import nameless as offers
from consumer.learner.join.carrying import arriving, departing
from consumer.learner.join.ledger import Ledger
from consumer.learner.outline import Outline
from consumer.learner.shard import Shard


def new_journal(shards: list[Shard], count: int) -> Iterator[tuple[int, Command | Carried]]:
    """Each record comes with the number of its new shard."""
    if any(shard.imports.incomplete or not shard.prepared for shard in shards):
        raise AdbanditError("An `apply` or an `import` is incomplete. Run it again first. Nothing was changed.")
    campaigns, cuts = exported_campaigns(shards, with_input_read=False)
    ids, counting = departing(shards), shards[0].catalog.counting
    routes = (ids["target"][ids["kind"] <= Kind.CLICK] & ROUTE_MASK).astype(np.int64) % count
    unclaimed = {kind: _unclaimed(shards, kind) - int((ids["kind"] == kind).sum()) for kind in shards[0].join.offers}
    if (most := np.bincount(routes).max(initial=0)) > counting.max_remembered_ids:
        raise AdbanditError(f"A shard would have {most:,} ids. Raise max_remembered_ids first. Nothing was changed.")
    clicked = (ids["target"][ids["kind"] == Kind.CLICKED] & ROUTE_MASK).astype(np.int64) % count
    if (most := np.bincount(clicked).max(initial=0)) > counting.max_clicked_ids:
        raise AdbanditError(f"A shard would have {most:,} clicks. Raise max_clicked_ids first. Nothing was changed.")
    for number in range(count):
        own = {name: campaign for name, campaign in campaigns.items() if shard_of(name, count) == number}
        check_room(Outline(number, count), {name: campaign.ads for name, campaign in own.items()})
        inheritance = _inheritance(shards, set(own)).model_copy(update={"unclaimed": unclaimed})
        if number == 0:
            _add_totals(inheritance, shards, ids)
        taken_ms = shards[0].imports.taken_ms
        yield (
            number,
            Import(campaigns=own, cuts=cuts, counting=counting, more=True, taken_ms=taken_ms, inheritance=inheritance),
        )
        yield number, max((shard.features for shard in shards), key=lambda each: each.number)
        yield from ((number, carried) for carried in arriving(ids[for_shard(ids, number, count)]))
        if start := _start(shards):
            yield number, start
        yield number, Import()


def _unclaimed(shards: list[Shard], kind: Kind) -> int:
    tallies = [shard.join.offers[kind].tally for shard in shards]
    if min(each.expired for each in tallies if each.offered == max(t.offered for t in tallies)) > min(
        each.offered for each in tallies
    ):
        raise AdbanditError(
            "A shard is far behind the others. Run a worker until it has caught up. Nothing was changed."
        )
    return sum(offers.unclaimed(tallies))


def _start(shards: list[Shard]) -> Start | None:
    """Where the shard that is furthest behind had come to."""
    if not (started := [shard.watermarks for shard in shards if shard.watermarks.started]):
        return None
    sources, postponed = {source for each in started for source in each.positions}, started[0].postponed
    sources -= {source for source in postponed if any(source not in each.positions for each in started)}
    positions = {source: min(each.positions.get(source, 0) for each in started) for source in sorted(sources)}
    return Start(positions=positions, postponed=postponed)


def _inheritance(shards: list[Shard], names: set[str]) -> Inheritance:
    owners = {name: shard for shard in reversed(shards) for name in shard.catalog.campaigns if name in names}
    earlier = [cuts for shard in shards for cuts in shard.watermarks.read_before]
    retired = [each for shard in shards for each in shard.catalog.retired]
    return Inheritance(
        read=[
            *(cuts for at, cuts in enumerate(earlier) if cuts not in earlier[:at]),
            [s.watermarks.positions for s in shards],
        ],
        with_sales=any(shard.join.conversions.facts.on for shard in shards),
        retired=[each for at, each in enumerate(retired) if each not in retired[:at]],
        notes={name: shard.changes.notes.get(name, []) for name, shard in (owners | {COUNTING: shards[0]}).items()},
        outcomes={name: shard.join.accounts.of(shard.catalog.campaigns[name].number) for name, shard in owners.items()},
    )


def _add_totals(inheritance: Inheritance, shards: list[Shard], ids: Rows) -> None:
    """Waiting events enter the ledger as they arrive. Those that are left behind are given up."""
    ledger = sum((shard.join.ledger for shard in shards), Ledger())
    clicks, conversions = (int((ids["kind"] == kind).sum()) for kind in (Kind.CLICK, Kind.CONVERSION))
    waiting_conversions = sum(shard.join.conversions.facts.waiting for shard in shards)
    ledger.read -= clicks + conversions
    ledger.orphan += ledger.waiting - waiting_conversions - clicks
    ledger.unclicked += waiting_conversions - conversions
    inheritance.ledger = asdict(ledger) | {"waiting": 0}
    inheritance.delay_counts = np.sum([shard.join.delays.counts for shard in shards], axis=0).tolist()
    inheritance.delay_total_ms = sum(shard.join.delays.total_ms for shard in shards)
    inheritance.evicted = sum(shard.join.evicted for shard in shards)
    inheritance.evicted_clicked = sum(shard.join.conversions.facts.evicted for shard in shards)
    inheritance.late_conversions = sum(shard.join.conversions.facts.late for shard in shards)
