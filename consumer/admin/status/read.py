"""The state of all campaigns, read from the snapshots and the journal, whichever workers own them."""

import logging
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Cluster, Commit, Partition
from consumer.admin.status.undeclared import Undeclared, commonest, enter_in_ledgers
from consumer.clock import Clock
from consumer.config.files import nearest, suggest
from consumer.config.settings import Settings
from consumer.intake import mappings
from consumer.journal.hashing import shard_of
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.join.ledger import DELAY_BOUNDS_SECONDS, DelayHistogram, as_shown
from consumer.learner.shard import Shard
from consumer.results.after_view import sold_as_json
from consumer.results.allowances import Moment
from consumer.results.attention.lookout import Lookout
from consumer.results.attention.strays import Spells, undeclared_campaigns
from consumer.results.counted import Counted, total
from consumer.results.overview import Overview, overviews
from consumer.results.recommendation import FALLING_BACK, decide_or_fall_back
from consumer.results.report import (
    declared_in,
    report_shard,
    whole_ledger,
)
from consumer.results.result import NO_ANSWERS, Case, Result
from consumer.storage import fault_notes, quick
from consumer.storage.restore import StartingPoint
from consumer.storage.snapshot import Depth
from consumer.storage.state import read_shards
from consumer.storage.topics import all_topics, existing_layout, find_topics, leaderless_in
from policies.answers.control_wording import lift_in_words
from policies.answers.gain import Gain
from policies.answers.wording import verdict_in_words

log = logging.getLogger(__name__)

# A shard with more to restore than this is shown as of its snapshot.
QUICK_IDS, QUICK_RECORDS = 1_500_000, 50_000
OTHER_SHARDS_SECONDS = 0.4  # For all of them, when one campaign is asked for.
FEW_CAMPAIGNS, FEW_ADS = 12, 80


@dataclass(frozen=True)
class ShardHealth:
    readable: bool = False  # If not, nothing else is known of it.
    from_snapshot: bool = False
    data_age_seconds: float | None = None
    snapshot_age_seconds: float | None = None
    remembered_ids: int | None = None
    evicted_ids: int | None = None
    journal_lag: int | None = None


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


def campaign_as_json(result: Result, attention: list[str], ledger: dict[str, int]) -> dict[str, Any]:
    """Its entry in `status --json`, which the campaigns API also gives."""
    return _as_json(result) | {"attention": attention, "ledger": ledger}


def _as_json(result: Result) -> dict[str, Any]:
    report, answers = result.campaign, result.answers
    campaign: dict[str, Any] = vars(report) | {"policy": report.policy.name} | asdict(answers.finding)
    campaign["ads"] = {ad: asdict(row) for ad, row in report.ads.items()}
    for ad, row in campaign["ads"].items():
        row["interval"], row["revenue"] = list(answers.intervals.get(ad, (None, None))), float(row["revenue"])
        row["reward_rate"], *row["reward_interval"] = answers.rates.get(ad, (None, None, None))
        row["impressions_left_out"] = answers.unheard.get(ad, 0)
        lift = answers.lifts.by_ad.get(ad) if answers.lifts else None
        row["lift_over_control"] = lift.estimate if lift else None
        row["lift_over_control_interval"] = [lift.low, lift.high] if lift else None
        for key in ("excluded", "surplus", "after_end"):
            row[key] = _counts_as_json(getattr(result.apart, key).get(ad, Counted()))
        after_view = row.pop("after_view")
        if report.with_views:
            row["after_view"] = sold_as_json(after_view)
        if row["limits"]:
            row["limits"] |= _dates_of(row["limits"])
            del row["limits"]["is_over"], row["limits"]["impressions"]
    campaign["removed_ads"] = {ad: _counts_as_json(counts) for ad, counts in result.removed.items()}
    campaign["totals"] = _counts_as_json(total(result.counts.values()))
    campaign |= _dates_of(campaign) | {"timezone": campaign.pop("zone").name}
    campaign["excluded_hours"] = [
        {"from": report.zone.time_of(start_ms).isoformat(), "to": report.zone.time_of(end_ms).isoformat()}
        for start_ms, end_ms in result.apart.stretches
    ]
    end = campaign.pop("end")
    campaign |= {"ended": end is not None, "final": bool(end and end.final)}
    if end:
        campaign["leader"] = answers.finding.ad_to_keep
    for key in ("final_at", "deleted_at"):
        when = end and getattr(end, key)
        campaign[key] = when and when.isoformat()
    campaign["control_summary"] = lift_in_words(answers.lifts, answers.finding) if answers.lifts else None
    if answers.context:
        campaign["context"] = {name: asdict(feature) for name, feature in answers.context.items()}
    del campaign["with_sales"], campaign["quiet_until_ms"], campaign["after_view"]
    summary = (
        NO_ANSWERS
        if result.answers_fault
        else verdict_in_words(answers.finding, proving=report.policy.seeks_verdict, zone=report.zone)
    )
    return (
        campaign
        | {"summary": summary, "why_no_gain": answers.why_no_gain}
        | _gained("clicks", answers.clicks_gained, 1)
        | _gained("reward", answers.gain, 2)
    )


def _counts_as_json(counts: Counted) -> dict[str, Any]:
    return counts._asdict() | {"revenue": float(counts.revenue)}


def _dates_of(holder: dict[str, Any]) -> dict[str, str | None]:
    return {key: holder[key] and holder[key].isoformat() for key in ("starts", "ends")}


def _gained(what: str, gain: Gain | None, places: int) -> dict[str, Any]:
    amount, *interval = (round(each, places) + 0.0 for each in gain.estimate) if gain else (0.0,)
    key = f"{what}_gained"
    return {key: amount, f"{key}_interval": interval or None, f"{key}_method": gain.method if gain else None}


def read_status(
    cluster: Cluster,
    settings: Settings,
    clock: Clock,
    exact: bool = False,
    only: str | None = None,
    brief: bool = False,
) -> Status:
    """If `brief`, it has the campaigns' results only if these are few."""
    layout, origins = existing_layout(cluster, settings), dict[int, StartingPoint]()
    if only is not None:
        layout.require([shard_of(only, layout.shards)])

    def is_too_much(origin: StartingPoint, shard: Shard) -> bool:
        has_many = len(shard.catalog.by_number) > FEW_CAMPAIGNS
        if only is not None and origin.number != shard_of(only, layout.shards):
            if has_many and quick.seconds_to_replay(origin, shard) * layout.shards > OTHER_SHARDS_SECONDS:
                return True
        elif only is not None and quick.is_mostly_others(origin, shard):
            return True
        # For a summary, all the shards together get the time that one would.
        share = layout.shards if brief and has_many else 1
        records = origin.end - origin.snapshot.header.needs_from if origin.snapshot else 0
        return shard.join.remembered * share > QUICK_IDS or records * share > QUICK_RECORDS

    def opener(origin: StartingPoint) -> Shard:
        origins[origin.number] = origin
        return origin.shard() if exact else quick.exact_unless(origin, partial(is_too_much, origin))

    depth = None if only is None else Depth.COUNTS
    shards = read_shards(cluster, layout, opener, layout.readable_shards, depth)
    declared = {name: (shard, campaign) for shard in shards for name, campaign in declared_in(shard).items()}
    if only is not None and only not in declared:
        if any(shard.catalog.existing(only) for shard in shards):
            raise AdbanditError(
                f"{only} was pruned or retired, so its events do not count. `adbandit undo` or `apply` brings it back."
            )
        raise AdbanditError(f"There is no campaign {only!r}. {suggest(only, list(declared))}")
    few = len(declared) <= FEW_CAMPAIGNS and sum(len(each.spec.ads) for _, each in declared.values()) <= FEW_ADS
    shown = [name for name in sorted(declared) if only in (None, name) and (only or few or not brief)]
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
        health[shard.number] = _health(shard, origins[shard.number], commit.offset, clock.now_ms())
        for name in by_name.keys() & set(fault_notes.failing_in(shard.catalog, commit.note)).difference(shown):
            by_name[name].troubles.append(FALLING_BACK)
    case = None if only is None else case_of(*declared[only], clock.now_ms())
    results = {name: (case or case_of(*declared[name], clock.now_ms())).result() for name in shown}
    for name, result in results.items():
        by_name[name].troubles.extend(result.faults)
        for fault in filter(None, (result.weights_fault, result.answers_fault)):
            log.error("Campaign %r cannot be worked out in full: %r", name, fault)
    reports, ages = list(map(report_shard, shards)), [each.data_age_seconds for each in health]
    delays = np.sum([DelayHistogram().counts, *(report.delays.counts for report in reports)], axis=0)
    with_sales = any(report.conversions.on for report in reports)
    return Status(
        campaigns=results,
        overviews=sorted(by_name.values(), key=lambda each: each.busiest_first),
        ledger=as_shown(asdict(whole_ledger(reports)), with_sales),
        data_age_seconds=None if None in ages else max(age or 0 for age in ages),
        workers=len(workers := cluster.client_ids(settings.app_id)),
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


def _look_over(shards: list[Shard], overviews: dict[str, Overview], only: str | None) -> list[str]:
    """Fills in what each campaign needs attention for. Returns the sentences about undeclared campaigns."""
    spells = Spells()
    for shard in shards:
        spells |= (lookout := Lookout(shard)).strays
        for own in (overviews[name] for name in declared_in(shard) if only in (None, name)):
            with shard.counts.histories.left_as_found(shard.catalog.campaigns[own.name].number):
                own.troubles.extend(each.text for each in lookout.troubles(own))
    troubles = undeclared_campaigns(spells, overviews)
    return [each.text for name, each in troubles.items() if only is None or nearest(name, list(overviews)) == only]


def _health(shard: Shard, origin: StartingPoint, read_to: int, now_ms: int) -> ShardHealth:
    def age(time_ms: int) -> float | None:
        return max(0, now_ms - time_ms) / 1000 if time_ms else None

    report, snapshot = report_shard(shard), origin.keeper.newest
    return ShardHealth(
        readable=True,
        from_snapshot=shard.skims,
        data_age_seconds=age(report.complete_until_ms),
        snapshot_age_seconds=age(snapshot.taken_ms if snapshot else 0),
        remembered_ids=report.remembered_ids,
        evicted_ids=report.evicted_ids,
        journal_lag=max(0, origin.end - read_to),
    )


def case_of(shard: Shard, campaign: Campaign, now_ms: int) -> Case:
    """With the weights that a worker would publish."""
    moment = Moment(now_ms, now_ms if shard.skims else shard.watermarks.complete_until())  # A snapshot cannot tell.
    return Case.of(shard, campaign.name, decide_or_fall_back(shard.counts, campaign, moment))
