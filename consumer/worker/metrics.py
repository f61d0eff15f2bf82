"""Answers a scrape. Counts come from the shards' state at scrape time, so they survive restarts."""

import threading
from collections.abc import Iterator
from dataclasses import asdict
from itertools import accumulate
from typing import NamedTuple

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from consumer.clock import Clock
from consumer.learner.join.ledger import DELAY_BOUNDS_SECONDS, as_shown
from consumer.learner.shard import Shard
from consumer.results.attention.watch import Watch
from consumer.results.overview import Overview, overviews
from consumer.results.report import CampaignReport, report_campaign
from consumer.results.result import Case
from consumer.results.revision import Revision
from consumer.results.shard_report import ShardReport, report_shard
from consumer.worker.answer_cache import AnswerCache, Known
from consumer.worker.loop import Worker
from consumer.worker.metric_table import CLICK_DELAYS, COUNTERS, GAUGES
from consumer.worker.owned_shards import Owned, Phase
from policies.answers.answer import Answers
from policies.answers.gains.gain import Gain

WATCH_SECONDS = 0.1  # In one scrape.
SPARE = 20  # Series, for those of the process.
Sample = tuple[str, tuple[object, ...], float]


class Watched(NamedTuple):
    """A campaign that this worker serves."""

    overview: Overview
    shard: Shard


class WorkerCollector(Collector):
    def __init__(self, worker: Worker, clock: Clock) -> None:
        self._worker, self._clock = worker, clock
        self.answers = AnswerCache(clock, worker.faults)
        self._watch, self._watching = Watch(clock.monotonic, worker.shards.lock, WATCH_SECONDS), threading.Lock()

    def collect(self) -> Iterator[Metric]:
        samples = list(self._process_samples())
        live: list[tuple[Shard, list[Overview]]] = []
        live_reports: list[ShardReport] = []
        for owned in list(self._worker.shards.owned.values()):
            is_live, report, campaigns = self._reports(owned)
            samples.append(("shard_ready", (owned.partition.number,), is_live))
            if report:
                samples += self._progress_samples(owned, report)
            if report and is_live and owned.shard:  # A shard that is catching up would show counters stepping back.
                samples += _shard_samples(report)
                live.append((owned.shard, campaigns))
                live_reports.append(report)
        served = [Watched(overview, shard) for shard, campaigns in live for overview in campaigns]
        for campaign in served:
            samples += _total_samples(campaign)
        samples += self._attention_samples(live)
        delays = _click_delays(live_reports)
        room = max(0, self._worker.max_metric_series - len(samples) - len(delays.samples) - SPARE)
        samples += self._detail_samples(sorted(served, key=lambda each: each.overview.busiest_first), room)
        yield from (*_families(samples), delays)

    def _detail_samples(self, served: list[Watched], room: int) -> Iterator[Sample]:
        """The verdicts get their room first, and then the series by ad. The campaigns take it in the order given."""
        revisions = self._revisions(served[:room])
        reports = self._busiest(served, room - len(revisions))
        shards = {overview.name: shard for overview, shard in served}
        known = self.answers.renewed(revisions, reports, lambda name: self._look(shards[name], name))
        yield from (_verdict_sample(name, each.answers) for name, each in known.items() if each.answers)
        yield "campaigns_without_details", (), len(served) - len(reports)
        for part in ("weights", "answers"):
            for name in self._worker.faults.failing(part) & shards.keys():
                yield "campaign_fault", (name, part), 1
        for name, report in reports.items():
            yield from _campaign_samples(name, report, known.get(name))

    def _process_samples(self) -> Iterator[Sample]:
        yield "shards", (), self._worker.shard_count
        yield "policy_faults", (), self._worker.faults.policy_failures
        yield "kafka_failures", (), self._worker.failures
        yield from (("partition_blocked", (*partition, "no_leader"), 1) for partition in self._worker.leaderless)
        yield from (("partition_blocked", (*partition, "mapping"), 1) for partition in self._worker.outvoted)
        if intake := self._worker.intake:
            yield from (("partition_blocked", (*partition, cause), 1) for partition, cause in intake.blocked())
            for partition, source in list(intake.sources.items()):
                yield "input_lag_records", partition, max(0, source.high_watermark - source.journaled_to)

    def _attention_samples(self, shards: list[tuple[Shard, list[Overview]]]) -> list[Sample]:
        with self._watching:
            self._watch.renew(shards)
            troubles = [(name, each) for name, found in self._watch.by_campaign.items() for each in found]
            troubles += self._watch.undeclared.items()
        since = {(name, each.cause, each.ad or ""): each.since_ms // 1000 for name, each in troubles}
        return [("attention", labels, seconds) for labels, seconds in since.items()]

    def _reports(self, owned: Owned) -> tuple[bool, ShardReport | None, list[Overview]]:
        with self._worker.shards.lock:
            live = owned.phase is Phase.LIVE
            if not (shard := owned.shard):
                return live, None, []
            return live, report_shard(shard), overviews(shard) if live else []

    def _busiest(self, served: list[Watched], room: int) -> dict[str, CampaignReport]:
        """As many of the first campaigns as there is room for all the series of."""
        reports = {}
        for overview, shard in served:
            if not (campaign := shard.catalog.existing(overview.name)):  # It has just been deleted.
                continue
            per_ad, answers = (6, 8) if overview.with_sales else (4, 5)
            series = per_ad * len(campaign.spec.ads) + answers
            if series > room:
                continue
            with self._worker.shards.lock:
                if campaign.deleted_at is not None:
                    continue
                report = report_campaign(shard, campaign, self._worker.publisher.latest.get(overview.name))
            if report.with_views:
                series += 2 * len(report.ads)
            if series <= room:
                room -= series
                reports[overview.name] = report
        return reports

    def _revisions(self, served: list[Watched]) -> dict[str, Revision]:
        revisions, now_ms = {}, self._clock.now_ms()
        for overview, shard in served:
            with self._worker.shards.lock:
                if campaign := shard.catalog.existing(overview.name):
                    decision = self._worker.publisher.latest.get(overview.name)
                    revisions[overview.name] = Revision.of(shard, campaign, decision, now_ms)
        return revisions

    def _look(self, shard: Shard, name: str) -> tuple[Case, Revision] | None:
        with self._worker.shards.lock:
            if not (campaign := shard.catalog.existing(name)):
                return None
            decision = self._worker.publisher.latest.get(name)
            case = Case.of(shard, name, decision)
            return case, Revision.of(shard, campaign, decision, self._clock.now_ms())

    def _progress_samples(self, owned: Owned, shard: ShardReport) -> Iterator[Sample]:
        at, now_ms, snapshot = (shard.number,), self._clock.now_ms(), owned.keeper.newest
        yield "journal_lag_records", at, max(0, owned.end - shard.read_from)
        if since_ms := shard.complete_until_ms or shard.born_ms:
            yield "data_age_seconds", at, max(0, now_ms - since_ms) / 1000
        if since_ms := snapshot.taken_ms if snapshot else shard.born_ms:
            yield "snapshot_age_seconds", at, max(0, now_ms - since_ms) / 1000


def _families(samples: list[Sample]) -> list[Metric]:
    families = {
        name: kind(f"adbandit_{name}", text, labels=labels)
        for kind, table in ((CounterMetricFamily, COUNTERS), (GaugeMetricFamily, GAUGES))
        for name, (text, labels) in table.items()
    }
    for name, labels, value in samples:
        families[name].add_metric([str(label) for label in labels], value)
    return list(families.values())


def _click_delays(shards: list[ShardReport]) -> Metric:
    name, text, labels = CLICK_DELAYS
    family = HistogramMetricFamily(f"adbandit_{name}", text, labels=labels)
    bounds = [*map(str, map(float, DELAY_BOUNDS_SECONDS)), "+Inf"]
    for shard in shards:
        buckets = list(zip(bounds, accumulate(shard.delays.counts), strict=True))
        family.add_metric([str(shard.number)], buckets, shard.delays.total_ms / 1000)
    return family


def _shard_samples(shard: ShardReport) -> Iterator[Sample]:
    at, ledger = (shard.number,), asdict(shard.ledger)
    ledger = ledger if shard.conversions.on else as_shown(ledger, with_sales=False)
    yield "records_read", at, ledger.pop("read")
    yield "waiting_clicks", at, ledger.pop("waiting") - shard.conversions.waiting
    if shard.conversions.on:
        yield "waiting_conversions", at, shard.conversions.waiting
        yield "late_conversions", at, shard.conversions.late
        yield from (("clicked_ids", at, shard.clicked_ids), ("clicked_ids_limit", at, shard.clicked_ids_limit))
    yield from (("records", (shard.number, outcome), count) for outcome, count in ledger.items())
    for kind, tally in shard.offers.items():
        if offered := tally.offered - tally.inherited:
            event = shard.number, kind.name.removeprefix("NAMELESS_").lower()
            yield from (("nameless_offered", event, offered), ("nameless_claimed", event, tally.claimed))
    yield "evicted_ids", at, shard.evicted_ids
    yield "remembered_ids", at, shard.remembered_ids
    yield "remembered_ids_limit", at, shard.remembered_ids_limit


def _total_samples(watched: Watched) -> Iterator[Sample]:
    overview, labels = watched.overview, (watched.overview.name,)
    yield "campaign_impressions", labels, overview.impressions
    yield "campaign_clicks", labels, overview.clicks
    if overview.with_sales:
        yield "campaign_conversions", labels, overview.conversions
        yield "campaign_revenue", labels, float(overview.revenue)
    campaign = watched.shard.catalog.existing(overview.name)
    if campaign and campaign.spec.view_window_seconds:
        yield "campaign_view_window_seconds", labels, campaign.spec.view_window_seconds


def _verdict_sample(name: str, answers: Answers) -> Sample:
    return "verdict", (name, answers.finding.verdict, answers.finding.leader or ""), 1


def _campaign_samples(name: str, campaign: CampaignReport, known: Known | None) -> Iterator[Sample]:
    if known and known.has_gains and (answers := known.answers):
        if answers.finding.chance_best is not None and answers.finding.expected_loss is not None:
            yield "chance_best", (name,), answers.finding.chance_best
            yield "expected_loss", (name,), answers.finding.expected_loss
        yield from _gain_samples("clicks_gained", (name,), answers.clicks_gained)
        if campaign.reward.needs_conversions:
            yield from _gain_samples("reward_gained", (name, campaign.reward.name), answers.gain)
    for ad, row in campaign.ads.items():
        yield "impressions", (name, ad), row.impressions
        yield "clicks", (name, ad), row.clicks
        yield "click_rate", (name, ad), row.estimated_rate
        if campaign.with_sales:
            yield from (("conversions", (name, ad), row.conversions), ("revenue", (name, ad), float(row.revenue)))
        if row.after_view is not None:
            yield "conversions_after_view", (name, ad), row.after_view.conversions
            yield "revenue_after_view", (name, ad), float(row.after_view.revenue)
        if row.weight is not None:
            yield "weight", (name, ad), row.weight


def _gain_samples(metric: str, labels: tuple[str, ...], gain: Gain | None) -> Iterator[Sample]:
    yield metric, labels, gain.estimate.amount if gain else 0
    if gain:
        yield from ((f"{metric}_low", labels, gain.estimate.low), (f"{metric}_high", labels, gain.estimate.high))
