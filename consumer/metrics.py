"""Every Prometheus metric. Counts come from the shards' state at scrape time, so they survive restarts."""

from collections.abc import Iterator
from dataclasses import asdict

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from consumer.worker import Worker

AD, SHARD = ("campaign", "ad"), ("shard",)
COUNTERS = {
    "impressions": ("Impressions counted.", AD),
    "clicks": ("Clicks counted.", AD),
    "records_read": ("Input records read: the sum of all outcomes and the waiting clicks.", SHARD),
    "records": ("Input records by their outcome in the ledger.", ("shard", "outcome")),
    "evicted_ids": ("Ids forgotten early because of the cap.", SHARD),
}
GAUGES = {
    "weight": ("The share of traffic that the latest recommendation gives an ad.", AD),
    "waiting_clicks": ("Clicks whose impression has not arrived.", SHARD),
    "remembered_ids": ("Impressions and waiting clicks held in memory.", SHARD),
}
Sample = tuple[str, tuple[object, ...], float]


class WorkerCollector(Collector):
    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def collect(self) -> Iterator[Metric]:
        families = {
            name: kind(f"adbandit_{name}", text, labels=labels)
            for kind, table in ((CounterMetricFamily, COUNTERS), (GaugeMetricFamily, GAUGES))
            for name, (text, labels) in table.items()
        }
        with self._worker.learners.lock:
            samples = list(self._samples())
        for name, labels, value in samples:
            families[name].add_metric([str(label) for label in labels], value)
        yield from families.values()

    def _samples(self) -> Iterator[Sample]:
        # Only shards that have caught up, so that a counter never steps back.
        for shard in self._worker.learners.live:
            at, ledger = (shard.number,), asdict(shard.ledger)
            yield "records_read", at, ledger.pop("read")
            yield "waiting_clicks", at, ledger.pop("waiting")
            yield from (("records", (shard.number, outcome), count) for outcome, count in ledger.items())
            yield "evicted_ids", at, shard.join.evicted
            yield "remembered_ids", at, len(shard.join.impressions) + shard.ledger.waiting
            for name, campaign in shard.book.campaigns.items():
                decision = self._worker.publisher.latest.get(name)
                ads = campaign.spec.ads
                for ad, shown, clicked in zip(ads, *shard.book.counts(campaign, ads), strict=True):
                    yield "impressions", (name, ad), shown
                    yield "clicks", (name, ad), clicked
                    if decision:
                        yield "weight", (name, ad), decision.weights.get(ad, 0)
