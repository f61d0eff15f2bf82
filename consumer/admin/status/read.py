"""The state of all campaigns, read from the snapshots and the journal, whichever workers own them."""

import logging
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Cluster, Commit, Partition
from consumer.admin.open_transactions import records_behind
from consumer.admin.status.as_json import campaign_as_json
from consumer.admin.status.undeclared import Undeclared, commonest, enter_in_ledgers, name_commonest
from consumer.clock import Clock
from consumer.config.files import nearest, suggest
from consumer.config.settings import Settings
from consumer.intake import mappings
from consumer.journal.hashing import shard_of
from consumer.learner.campaigns.catalog import Campaign, Catalog
from consumer.learner.join.ledger import DELAY_BOUNDS_SECONDS, DelayHistogram, as_shown
from consumer.learner.join.strays import Strays
from consumer.learner.shard import Shard
from consumer.results.attention.lookout import Lookout
from consumer.results.attention.strays import Spells, undeclared_campaigns
from consumer.results.overview import Overview, overviews
from consumer.results.result import Case, Result
from consumer.results.result_totals import ResultTotals
from consumer.results.shard_report import ShardReport, report_shard, whole_ledger
from consumer.results.weights.allowances import Moment
from consumer.results.weights.recommendation import FALLING_BACK, decide_or_fall_back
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
READING_TURNS = 4  # Only one turn's shards are in memory together.


@dataclass(frozen=True)
class ShardHealth:
    readable: bool = False  # If not, nothing else is known of it.
    from_snapshot: bool = False
    data_age_seconds: float | None = None
    snapshot_age_seconds: float | None = None
    remembered_ids: int | None = None
    evicted_ids: int | None = None
    journal_lag: int | None = None


class ShardDigest(NamedTuple):
    """What is kept of a shard once its histories and its ids have been let go."""

    report: ShardReport
    catalog: Catalog
    strays: Strays
    from_snapshot: bool
    incomplete_import: bool
    snapshot_ms: int  # When that was taken. 0 if there is none.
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
    survey = Survey(cluster, settings, clock, exact, only, brief)
    survey.read(layout)
    shards, by_name, results = survey.shards, survey.overviews, survey.results
    if only is not None and only not in by_name:
        raise _not_served(only, shards, list(by_name))
    undeclared = commonest(shards, only)
    enter_in_ledgers(undeclared, by_name)

    topics = find_topics(cluster, all_topics(settings))
    read = (topics[name] for name in (*settings.input_topics, layout.journal.name) if name in topics)
    committed = cluster.committed(settings.app_id, [partition for topic in read for partition in topic.partitions])
    inputs = [p for name in settings.input_topics if name in topics for p in topics[name].led if p in committed]
    highs = cluster.high_watermarks(inputs)
    health = [ShardHealth()] * layout.shards
    for shard in shards:
        commit = committed.get(Partition(layout.journal.name, shard.report.number), Commit(0))
        health[shard.report.number] = _health(shard, commit.offset, clock.now_ms())
        for name in by_name.keys() & set(fault_notes.failing_in(shard.catalog, commit.note)).difference(results):
            by_name[name].troubles.append(FALLING_BACK)
    for name, result in results.items():
        by_name[name].troubles.extend(result.faults)
        for fault in filter(None, (result.weights_fault, result.answers_fault)):
            log.error("Campaign %r cannot be worked out in full: %r", name, fault)
    reports, ages = [shard.report for shard in shards], [each.data_age_seconds for each in health]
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
        campaign_ledgers={name: as_shown(by_name[name].ledger, with_sales) for name in results},
        input_lag=sum(max(0, end - committed[p].offset) for p, end in highs.items()) if highs else None,
        click_delays=dict(zip([*map(str, DELAY_BOUNDS_SECONDS), "more"], delays.tolist(), strict=True)),
        shards=health,
        leaderless=list(map(str, leaderless_in(topics.values()))),
        behind_transactions={str(partition): records for partition, records in records_behind(cluster, highs).items()},
        incomplete_import=any(shard.incomplete_import for shard in shards),
        attention=survey.undeclared_campaigns(),
        case=survey.case,
    )


class Survey:
    """Goes through the shards in turns, and keeps what `status` says of them."""

    def __init__(
        self, cluster: Cluster, settings: Settings, clock: Clock, exact: bool, only: str | None, brief: bool
    ) -> None:
        self._cluster, self._settings, self._clock = cluster, settings, clock
        self._exact, self._only, self._brief = exact, only, brief
        self._spells = Spells()
        self._declared: list[Campaign] = []
        self.shards: list[ShardDigest] = []
        self.overviews: dict[str, Overview] = {}
        self.results: dict[str, Result] = {}
        self.case: Case | None = None  # If one campaign was asked for.

    def read(self, layout: Layout) -> None:
        numbers = list(layout.readable_shards)
        if self._only is None:
            for turn in range(min(READING_TURNS, len(numbers))):
                self._read_turn(layout, numbers[turn::READING_TURNS], depth=None)
        else:
            layout.require([shard_of(self._only, layout.shards)])
            self._read_turn(layout, numbers, Depth.COUNTS)
        self.shards.sort(key=lambda shard: shard.report.number)
        self.results = dict(sorted(self.results.items())) if self._wants_results() else {}

    def undeclared_campaigns(self) -> list[str]:
        """A sentence for each that events keep naming."""
        troubles, names = undeclared_campaigns(self._spells, self.overviews), list(self.overviews)
        return [
            each.text for name, each in troubles.items() if self._only is None or nearest(name, names) == self._only
        ]

    def _wants_results(self) -> bool:
        """Going by the shards that have been read so far."""
        if self._only is not None or not self._brief:
            return True
        return len(self._declared) <= FEW_CAMPAIGNS and sum(len(each.spec.ads) for each in self._declared) <= FEW_ADS

    def _read_turn(self, layout: Layout, numbers: list[int], depth: Depth | None) -> None:
        origins: dict[int, StartingPoint] = {}

        def opener(origin: StartingPoint) -> Shard:
            origins[origin.number] = origin
            if self._exact:
                return origin.shard()
            return quick.exact_unless(origin, partial(_is_too_much, origin, only=self._only, brief=self._brief))

        shards = read_shards(self._cluster, layout, opener, numbers, depth)
        name_commonest(self._cluster, self._settings, shards, self._only)
        self._declared += (campaign for shard in shards for campaign in shard.catalog.declared)
        for shard in shards:
            self._look_over(shard)
            self.shards.append(_digest(shard, origins[shard.number]))

    def _look_over(self, shard: Shard) -> None:
        lookout, totals, wants_results = Lookout(shard), ResultTotals(), self._wants_results()
        self._spells |= lookout.strays
        for overview in overviews(shard):
            self.overviews[overview.name] = overview
            if self._only not in (None, overview.name):
                continue
            campaign = shard.catalog.campaigns[overview.name]
            with shard.counts.histories.left_as_found(campaign.number):
                overview.troubles.extend(each.text for each in lookout.troubles(overview))
                self.overviews[overview.name] = totals.put_into(overview, shard, self._clock.now_ms())
                if wants_results:
                    self._work_out(shard, campaign)

    def _work_out(self, shard: Shard, campaign: Campaign) -> None:
        with reusing():
            case = case_of(shard, campaign, self._clock.now_ms())
            self.results[campaign.name] = case.result()
        if self._only is not None:
            self.case = case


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


def _digest(shard: Shard, origin: StartingPoint) -> ShardDigest:
    snapshot = origin.keeper.newest
    return ShardDigest(
        report=report_shard(shard),
        catalog=shard.catalog,
        strays=shard.strays,
        from_snapshot=shard.skims,
        incomplete_import=bool(shard.outline.imports.incomplete),
        snapshot_ms=snapshot.taken_ms if snapshot else 0,
        journal_end=origin.end,
    )


def _not_served(name: str, shards: list[ShardDigest], served: list[str]) -> AdbanditError:
    if any(shard.catalog.existing(name) for shard in shards):
        return AdbanditError(
            f"{name} was pruned or retired, so its events do not count. `adbandit undo` or `apply` brings it back."
        )
    return AdbanditError(f"There is no campaign {name!r}. {suggest(name, served)}")


def _health(shard: ShardDigest, read_to: int, now_ms: int) -> ShardHealth:
    def age(time_ms: int) -> float | None:
        return max(0, now_ms - time_ms) / 1000 if time_ms else None

    return ShardHealth(
        readable=True,
        from_snapshot=shard.from_snapshot,
        data_age_seconds=age(shard.report.complete_until_ms),
        snapshot_age_seconds=age(shard.snapshot_ms),
        remembered_ids=shard.report.remembered_ids,
        evicted_ids=shard.report.evicted_ids,
        journal_lag=max(0, shard.journal_end - read_to),
    )


def case_of(shard: Shard, campaign: Campaign, now_ms: int) -> Case:
    """With the weights that a worker would publish, and the leader that it has named."""
    moment = Moment(now_ms, now_ms if shard.skims else shard.watermarks.complete_until())  # A snapshot cannot tell.
    case = Case.of(shard, campaign.name, decide_or_fall_back(shard.counts, campaign, moment))
    return replace(case, follows_worker=True)
