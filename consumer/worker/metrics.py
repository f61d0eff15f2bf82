"""Every Prometheus metric. Counts come from the shards' state at scrape time, so they survive restarts."""

import threading
from collections.abc import Iterator
from dataclasses import asdict
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from consumer.clock import Clock
from consumer.learner.join.ledger import DELAY_BOUNDS_SECONDS, as_shown
from consumer.learner.shard import Shard
from consumer.results.attention.watch import Watch
from consumer.results.overview import Overview, overviews
from consumer.results.report import (
    CampaignReport,
    ShardReport,
    report_campaign,
    report_shard,
)
from consumer.results.result import Case
from consumer.results.revision import Revision
from consumer.worker.answer_cache import AnswerCache, Known
from consumer.worker.loop import Worker
from consumer.worker.owned_shards import Owned, Phase
from policies.answers.answer import Answers
from policies.answers.gain import Gain

AD, CAMPAIGN, SHARD = ("campaign", "ad"), ("campaign",), ("shard",)
COUNTERS = {
    "impressions": ("Impressions counted.", AD),
    "clicks": ("Clicks counted.", AD),
    "conversions": ("Conversions counted.", AD),
    "campaign_impressions": ("Impressions counted, of all the ads that it has had.", CAMPAIGN),
    "campaign_clicks": ("The same for clicks.", CAMPAIGN),
    "campaign_conversions": ("The same for conversions.", CAMPAIGN),
    "late_conversions": ("The conversions among the late records.", SHARD),
    "records_read": ("Input records read: the sum of all outcomes and the waiting clicks.", SHARD),
    "records": ("Input records by their outcome in the ledger.", ("shard", "outcome")),
    "nameless_offered": ("Events without a campaign. Every shard is offered all of them.", ("shard", "event")),
    "nameless_claimed": ("Those of them whose impression this shard has.", ("shard", "event")),
    "evicted_ids": ("Ids forgotten early because of the cap.", SHARD),
    "kafka_failures": ("Times this process had to connect to Kafka again.", ()),
    "policy_faults": ("Times a policy failed in this process, and simpler weights were published.", ()),
}
GAUGES = {
    "click_rate": ("An ad's estimated clicks per impression, over its whole life.", AD),
    "weight": ("The share of traffic that the latest recommendation gives an ad.", AD),
    "clicks_gained": ("Estimated clicks gained over the control, or else over an even split.", ("campaign",)),
    "clicks_gained_low": ("The lower end of its interval.", ("campaign",)),
    "clicks_gained_high": ("The upper end of its interval.", ("campaign",)),
    "revenue": ("The value of an ad's conversions, less refunds.", AD),
    "conversions_after_view": ("The part of an ad's conversions that followed a view, and no click.", AD),
    "revenue_after_view": ("The same for its revenue.", AD),
    "campaign_view_window_seconds": ("A campaign's view window, if it has one.", CAMPAIGN),
    "campaign_revenue": ("The revenue of all the ads that a campaign has had.", CAMPAIGN),
    "reward_gained": ("The same as the clicks gained, in the campaign's reward.", ("campaign", "reward")),
    "reward_gained_low": ("The lower end of its interval.", ("campaign", "reward")),
    "reward_gained_high": ("The upper end of its interval.", ("campaign", "reward")),
    "waiting_conversions": ("Conversions whose click has not arrived.", SHARD),
    "clicked_ids": ("Clicked impressions held for their conversions.", SHARD),
    "clicked_ids_limit": ("The cap on clicked ids.", SHARD),
    "verdict": ("1, with the verdict and the leading ad as labels.", ("campaign", "verdict", "leader")),
    "chance_best": ("The chance that the leading ad is the best.", CAMPAIGN),
    "expected_loss": ("From keeping the leading ad, as a share of its rate.", CAMPAIGN),
    "waiting_clicks": ("Clicks whose impression has not arrived.", SHARD),
    "remembered_ids": ("Impressions and early clicks held in memory.", SHARD),
    "remembered_ids_limit": ("The cap on remembered ids.", SHARD),
    "input_lag_records": ("Input records not yet journaled, as of up to 5 s ago.", ("topic", "partition")),
    "partition_blocked": ("1 for a partition that cannot be used for now.", ("topic", "partition", "cause")),
    "journal_lag_records": ("Journal records not yet learned from, as of up to 5 s ago.", SHARD),
    "data_age_seconds": ("Every event that reached Kafka longer ago than this has been counted.", SHARD),
    "snapshot_age_seconds": ("Time since the newest snapshot was taken.", SHARD),
    "shard_ready": ("1 for a shard that this worker serves, 0 for one that it is restoring.", SHARD),
    "campaign_fault": ("1 for a campaign whose weights or answers cannot be worked out.", ("campaign", "part")),
    "attention": ("Since when something needs attention, in Unix seconds, or 0.", ("campaign", "cause", "ad")),
    "campaigns_without_details": ("Campaigns that have no series by ad, because of max_metric_series.", ()),
    "shards": ("The number of shards in the app.", ()),
}
WATCH_SECONDS = 0.1  # In one scrape.
SPARE = 20  # Series, for those of the process.
Sample = tuple[str, tuple[object, ...], float]


class WorkerCollector(Collector):
    def __init__(self, worker: Worker, clock: Clock) -> None:
        self._worker, self._clock = worker, clock
        self.answers = AnswerCache(clock, worker.faults)
        self._watch, self._watching = Watch(clock.monotonic, worker.shards.lock, WATCH_SECONDS), threading.Lock()

    def collect(self) -> Iterator[Metric]:
        families = {
            name: kind(f"adbandit_{name}", text, labels=labels)
            for kind, table in ((CounterMetricFamily, COUNTERS), (GaugeMetricFamily, GAUGES))
            for name, (text, labels) in table.items()
        }
        delays = HistogramMetricFamily("adbandit_click_delay_seconds", "From impression to click.", labels=SHARD)
        bounds = [*map(str, map(float, DELAY_BOUNDS_SECONDS)), "+Inf"]
        samples = list(self._process_samples())
        served: list[tuple[Overview, Owned]] = []
        watched: list[tuple[Shard, list[Overview]]] = []
        for each in list(self._worker.shards.owned.values()):
            live, shard, campaigns = self._reports(each)
            samples.append(("shard_ready", (each.partition.number,), live))
            if shard:
                samples += self._progress_samples(each, shard)
            if shard and live and each.shard:  # A shard that is catching up would show counters stepping back.
                samples += _shard_samples(shard)
                served += [(campaign, each) for campaign in campaigns]
                watched.append((each.shard, campaigns))
                buckets = list(zip(bounds, accumulate(shard.delays.counts), strict=True))
                delays.add_metric([str(shard.number)], buckets, shard.delays.total_ms / 1000)
        samples += (sample for campaign, _ in served for sample in _total_samples(campaign))
        samples += _view_window_samples(served)
        samples += self._attention_samples(watched)
        served.sort(key=lambda pair: pair[0].busiest_first)
        room = max(0, self._worker.max_metric_series - len(samples) - len(delays.samples) - SPARE)
        revisions = self._revisions(served[:room])
        reports = self._busiest(served, room - len(revisions))
        owners = {campaign.name: each for campaign, each in served}
        known = self.answers.renewed(revisions, reports, lambda name: self._look(owners[name], name))
        samples += (_verdict_sample(name, each.answers) for name, each in known.items() if each.answers)
        samples.append(("campaigns_without_details", (), len(served) - len(reports)))
        faults = self._worker.faults
        samples += (("campaign_fault", (name, "weights"), 1) for name in faults.failing("weights") & owners.keys())
        samples += (("campaign_fault", (name, "answers"), 1) for name in faults.failing("answers") & owners.keys())
        for name, report in reports.items():
            samples += _campaign_samples(name, report, known.get(name))
        for name, labels, value in samples:
            families[name].add_metric([str(label) for label in labels], value)
        yield from (*families.values(), delays)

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
            troubles = [(name, each) for name, own in self._watch.by_campaign.items() for each in own]
            troubles += self._watch.undeclared.items()
        since = {(name, each.cause, each.ad or ""): each.since_ms // 1000 for name, each in troubles}
        return [("attention", labels, seconds) for labels, seconds in since.items()]

    def _reports(self, each: Owned) -> tuple[bool, ShardReport | None, list[Overview]]:
        with self._worker.shards.lock:
            live = each.phase is Phase.LIVE
            if not (shard := each.shard):
                return live, None, []
            return live, report_shard(shard), overviews(shard) if live else []

    def _busiest(self, served: list[tuple[Overview, Owned]], room: int) -> dict[str, CampaignReport]:
        """As many of the first campaigns as there is room for all the series of."""
        reports = {}
        for overview, each in served:
            assert each.shard
            if not (campaign := each.shard.catalog.existing(overview.name)):  # It has just been deleted.
                continue
            per_ad, answers = (6, 8) if overview.with_sales else (4, 5)
            series = per_ad * len(campaign.spec.ads) + answers
            if series > room:
                continue
            with self._worker.shards.lock:
                if campaign.deleted_at is not None:
                    continue
                report = report_campaign(each.shard, campaign, self._worker.publisher.latest.get(overview.name))
            if report.with_views:
                series += 2 * len(report.ads)
            if series <= room:
                room -= series
                reports[overview.name] = report
        return reports

    def _revisions(self, served: list[tuple[Overview, Owned]]) -> dict[str, Revision]:
        revisions, now_ms = {}, self._clock.now_ms()
        for overview, each in served:
            assert each.shard
            with self._worker.shards.lock:
                if campaign := each.shard.catalog.existing(overview.name):
                    decision = self._worker.publisher.latest.get(overview.name)
                    revisions[overview.name] = Revision.of(each.shard, campaign, decision, now_ms)
        return revisions

    def _look(self, each: Owned, name: str) -> tuple[Case, Revision] | None:
        assert each.shard
        with self._worker.shards.lock:
            if not (campaign := each.shard.catalog.existing(name)):
                return None
            decision = self._worker.publisher.latest.get(name)
            case = Case.of(each.shard, name, decision)
            return case, Revision.of(each.shard, campaign, decision, self._clock.now_ms())

    def _progress_samples(self, each: Owned, shard: ShardReport) -> Iterator[Sample]:
        at, now_ms, snapshot = (shard.number,), self._clock.now_ms(), each.keeper.newest
        yield "journal_lag_records", at, max(0, each.end - shard.read_from)
        if since_ms := shard.complete_until_ms or shard.born_ms:
            yield "data_age_seconds", at, max(0, now_ms - since_ms) / 1000
        if since_ms := snapshot.taken_ms if snapshot else shard.born_ms:
            yield "snapshot_age_seconds", at, max(0, now_ms - since_ms) / 1000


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


def _total_samples(campaign: Overview) -> Iterator[Sample]:
    yield "campaign_impressions", (campaign.name,), campaign.impressions
    yield "campaign_clicks", (campaign.name,), campaign.clicks
    if campaign.with_sales:
        yield "campaign_conversions", (campaign.name,), campaign.conversions
        yield "campaign_revenue", (campaign.name,), float(campaign.revenue)


def _view_window_samples(served: list[tuple[Overview, Owned]]) -> Iterator[Sample]:
    for overview, each in served:
        assert each.shard
        campaign = each.shard.catalog.existing(overview.name)
        if campaign and (seconds := campaign.spec.view_window_seconds):
            yield "campaign_view_window_seconds", (overview.name,), seconds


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
