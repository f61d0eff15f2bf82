"""The state of all campaigns, read from the snapshots and the journal, whichever workers own them."""

import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Cluster, Commit, Partition
from consumer.admin.status.as_json import campaign_as_json
from consumer.admin.status.undeclared import Undeclared, commonest, enter_in_ledgers
from consumer.clock import Clock
from consumer.config.files import nearest, suggest
from consumer.config.settings import Settings
from consumer.intake import mappings
from consumer.journal.hashing import shard_of
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.join.ledger import DELAY_BOUNDS_SECONDS, DelayHistogram, as_shown
from consumer.learner.shard import Shard
from consumer.results.allowances import Moment
from consumer.results.attention.lookout import Lookout
from consumer.results.attention.strays import Spells, undeclared_campaigns
from consumer.results.overview import Overview, overviews
from consumer.results.recommendation import FALLING_BACK, decide_or_fall_back
from consumer.results.report import declared_in
from consumer.results.result import Case, Result
from consumer.results.shard_report import report_shard, whole_ledger
from consumer.storage import fault_notes, quick
from consumer.storage.restore import StartingPoint
from consumer.storage.snapshot import Depth
from consumer.storage.state import read_shards
from consumer.storage.topics import Layout, all_topics, existing_layout, find_topics, leaderless_in
from policies.inference.reuse import reusing

log = logging.getLogger(__name__)

# A shard with more to restore than this is shown as of its snapshot.
QUICK_IDS, QUICK_RECORDS = 1_500_000, 50_000
OTHER_SHARDS_SECONDS = 0.4  # For all of them, when one campaign is asked for.
FEW_CAMPAIGNS, FEW_ADS = 12, 80
READING_TURNS = 4  # All that Kafka holds of one turn's snapshots is in memory together.


@dataclass(frozen=True)
class ShardHealth:
    readable: bool = False  # If not, nothing else is known of it.
    from_snapshot: bool = False
    data_age_seconds: float | None = None
    snapshot_age_seconds: float | None = None
    remembered_ids: int | None = None
    evicted_ids: int | None = None
    journal_lag: int | None = None


class Opened(NamedTuple):
    """What is kept of a shard's starting point."""

    snapshot_ms: int  # When it was taken. 0 if there is none.
    journal_end: int


@dataclass(frozen=True)
class Status:
    campaigns: dict[str, Result]  # Those that were asked for.
    overviews: list[Overview]  # Of all, the busiest first.
    ledger: dict[str, int]
    data_age_seconds: float | None
    workers: int
    waiting_workers: list[str]  # Those that read no input, because their mapping is not the one in force.
    undeclared: list[Undeclared]
    campaign_ledgers: dict[str, dict[str, int]]
    input_lag: int | None
    click_delays: dict[str, int]  # By the most seconds that they took.
    shards: list[ShardHealth]
    leaderless: list[str]
    behind_transactions: dict[str, int]  # Records, by partition.
    incomplete_import: bool
    attention: list[str]  # What belongs to no declared campaign.
    case: Case | None = None  # If one campaign was asked for.

    def as_json(self) -> dict[str, Any]:
        """Its keys are a promise to users."""
        troubles = {overview.name: overview.troubles for overview in self.overviews}
        campaigns = {
            name: campaign_as_json(result, troubles[name], self.campaign_ledgers[name])
            for name, result in self.campaigns.items()
        }
        whole = asdict(replace(self, campaigns={}, overviews=[], case=None))
        del whole["overviews"], whole["case"], whole["campaign_ledgers"]
        return whole | {"campaigns": campaigns}


def read_status(
    cluster: Cluster,
    settings: Settings,
    clock: Clock,
    exact: bool = False,
    only: str | None = None,
    brief: bool = False,
) -> Status:
    """If `brief`, it has the campaigns' results only if these are few."""
    layout = existing_layout(cluster, settings)
    if only is not None:
        layout.require([shard_of(only, layout.shards)])
    shards, opened = _read(cluster, layout, exact, only, brief)
    declared = {name: (shard, campaign) for shard in shards for name, campaign in declared_in(shard).items()}
    shown = _names_to_show(shards, {name: campaign for name, (_, campaign) in declared.items()}, only, brief)
    undeclared = commonest(cluster, settings, shards, only)
    by_name = {each.name: each for shard in shards for each in overviews(shard)}
    app_troubles = _look_over(shards, by_name, only)
    enter_in_ledgers(undeclared, by_name)

    topics = find_topics(cluster, all_topics(settings))
    read = (topics[name] for name in (*settings.input_topics, layout.journal.name) if name in topics)
    committed = cluster.committed(settings.app_id, [partition for topic in read for partition in topic.partitions])
    inputs = [p for name in settings.input_topics if name in topics for p in topics[name].led if p in committed]
    highs = cluster.high_watermarks(inputs)
    health = [ShardHealth()] * layout.shards
    for shard in shards:
        commit = committed.get(Partition(layout.journal.name, shard.number), Commit(0))
        health[shard.number] = _health(shard, opened[shard.number], commit.offset, clock.now_ms())
        for name in by_name.keys() & set(fault_notes.failing_in(shard.catalog, commit.note)).difference(shown):
            by_name[name].troubles.append(FALLING_BACK)
    case = None if only is None else case_of(*declared[only], clock.now_ms())
    results = {name: case.result() if case else result_of(*declared[name], clock.now_ms()) for name in shown}
    for name, result in results.items():
        by_name[name].troubles.extend(result.faults)
        for fault in filter(None, (result.weights_fault, result.answers_fault)):
            log.error("Campaign %r cannot be worked out in full: %r", name, fault)
    reports, ages = list(map(report_shard, shards)), [each.data_age_seconds for each in health]
    delays = np.sum([DelayHistogram().counts, *(report.delays.counts for report in reports)], axis=0)
    with_sales = any(report.conversions.on for report in reports)
    workers = cluster.client_ids(settings.app_id)
    return Status(
        campaigns=results,
        overviews=sorted(by_name.values(), key=lambda each: each.busiest_first),
        ledger=as_shown(asdict(whole_ledger(reports)), with_sales),
        data_age_seconds=None if None in ages else max(age or 0 for age in ages),
        workers=len(workers),
        waiting_workers=mappings.waiting(workers, committed.values()),
        undeclared=undeclared,
        campaign_ledgers={name: as_shown(by_name[name].ledger, with_sales) for name in shown},
        input_lag=sum(max(0, end - committed[p].offset) for p, end in highs.items()) if highs else None,
        click_delays=dict(zip([*map(str, DELAY_BOUNDS_SECONDS), "more"], delays.tolist(), strict=True)),
        shards=health,
        leaderless=list(map(str, leaderless_in(topics.values()))),
        behind_transactions={str(p): highs[p] - at for p, at in cluster.end_offsets(inputs).items() if highs[p] > at},
        incomplete_import=any(shard.outline.imports.incomplete for shard in shards),
        attention=app_troubles,
        case=case,
    )


def _read(
    cluster: Cluster, layout: Layout, exact: bool, only: str | None, brief: bool
) -> tuple[list[Shard], dict[int, Opened]]:
    opened = {}

    def opener(origin: StartingPoint) -> Shard:
        snapshot = origin.keeper.newest
        opened[origin.number] = Opened(snapshot.taken_ms if snapshot else 0, origin.end)
        if exact:
            return origin.shard()
        return quick.exact_unless(origin, partial(_is_too_much, origin, only=only, brief=brief))

    numbers = list(layout.readable_shards)
    if only is not None:
        return read_shards(cluster, layout, opener, numbers, Depth.COUNTS), opened
    shards = []
    for turn in range(min(READING_TURNS, len(numbers))):
        shards += read_shards(cluster, layout, opener, numbers[turn::READING_TURNS])
    return sorted(shards, key=lambda shard: shard.number), opened


def _is_too_much(origin: StartingPoint, shard: Shard, only: str | None, brief: bool) -> bool:
    """Whether to show the shard as its snapshot has it, and not to replay the journal."""
    has_many = len(shard.catalog.by_number) > FEW_CAMPAIGNS
    if only is not None and origin.number != shard_of(only, origin.shards):
        if has_many and quick.seconds_to_replay(origin, shard) * origin.shards > OTHER_SHARDS_SECONDS:
            return True
    elif only is not None and quick.is_mostly_others(origin, shard):
        return True
    # For a summary, all the shards together get the time that one would.
    share = origin.shards if brief and has_many else 1
    records = origin.end - origin.snapshot.header.needs_from if origin.snapshot else 0
    return shard.join.remembered * share > QUICK_IDS or records * share > QUICK_RECORDS


def _names_to_show(shards: list[Shard], declared: Mapping[str, Campaign], only: str | None, brief: bool) -> list[str]:
    """Those that get a result."""
    if only is None:
        ads = sum(len(campaign.spec.ads) for campaign in declared.values())
        are_few = len(declared) <= FEW_CAMPAIGNS and ads <= FEW_ADS
        return sorted(declared) if are_few or not brief else []
    if only in declared:
        return [only]
    if any(shard.catalog.existing(only) for shard in shards):
        raise AdbanditError(
            f"{only} was pruned or retired, so its events do not count. `adbandit undo` or `apply` brings it back."
        )
    raise AdbanditError(f"There is no campaign {only!r}. {suggest(only, list(declared))}")


def _look_over(shards: list[Shard], overviews: dict[str, Overview], only: str | None) -> list[str]:
    """Fills in what each campaign needs attention for. Returns the sentences about undeclared campaigns."""
    spells = Spells()
    for shard in shards:
        lookout = Lookout(shard)
        spells |= lookout.strays
        for name, campaign in declared_in(shard).items():
            if only in (None, name):
                with shard.counts.histories.left_as_found(campaign.number):
                    overviews[name].troubles.extend(each.text for each in lookout.troubles(overviews[name]))
    troubles = undeclared_campaigns(spells, overviews)
    return [each.text for name, each in troubles.items() if only is None or nearest(name, list(overviews)) == only]


def _health(shard: Shard, opened: Opened, read_to: int, now_ms: int) -> ShardHealth:
    def age(time_ms: int) -> float | None:
        return max(0, now_ms - time_ms) / 1000 if time_ms else None

    report = report_shard(shard)
    return ShardHealth(
        readable=True,
        from_snapshot=shard.skims,
        data_age_seconds=age(report.complete_until_ms),
        snapshot_age_seconds=age(opened.snapshot_ms),
        remembered_ids=report.remembered_ids,
        evicted_ids=report.evicted_ids,
        journal_lag=max(0, opened.journal_end - read_to),
    )


def case_of(shard: Shard, campaign: Campaign, now_ms: int) -> Case:
    """With the weights that a worker would publish."""
    moment = Moment(now_ms, now_ms if shard.skims else shard.watermarks.complete_until())  # A snapshot cannot tell.
    return Case.of(shard, campaign.name, decide_or_fall_back(shard.counts, campaign, moment))


def result_of(shard: Shard, campaign: Campaign, now_ms: int) -> Result:
    with reusing():
        return case_of(shard, campaign, now_ms).result()
