"""The metrics of `adbandit serve`. They name no campaign or ad, so reading them needs no token."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from consumer.web.decisions.api import Api
from consumer.web.decisions.bulk import Chooser

OUTCOMES = ("ad", "default", "bulk", "unknown_campaign", "not_ready", "invalid", "too_large", "denied")


class ServeCollector(Collector):
    def __init__(self, client: Chooser, api: Api) -> None:
        self._client, self._api = client, api
        self.requests = dict.fromkeys(OUTCOMES, 0)

    def collect(self) -> Iterator[Metric]:
        client = self._client
        yield _counter("adbandit_serve_requests", "OFREP requests by their outcome.", "outcome", self.requests)
        yield from self._of_the_api()
        yield GaugeMetricFamily("adbandit_serve_ready", "1 once the recommendations have been read.", client.ready)
        # Workers stop repeating a campaign that is gone, so only those with an ad count.
        ages = client.ages_seconds()
        yield GaugeMetricFamily("adbandit_serve_campaigns", "Campaigns that have an ad to show.", len(ages))
        yield GaugeMetricFamily(
            "adbandit_serve_recommendation_age_seconds", "Age of the oldest one being served.", max(ages, default=0)
        )

    def _of_the_api(self) -> Iterator[Metric]:
        requests = CounterMetricFamily("adbandit_serve_api_requests", "Requests to /v1.", labels=["route", "outcome"])
        for route, counts in self._api.requests.items():
            for outcome, count in counts.items():
                requests.add_metric([route, outcome], count)
        yield requests
        yield _counter("adbandit_serve_events", "Events that Kafka has confirmed.", "kind", self._api.events.accepted)
        sender = self._api.choosing.impressions
        fates = {"sent": sender.confirmed, "lost": sender.dropped}
        yield _counter("adbandit_serve_recorded_impressions", "Those of decisions with `record`.", "outcome", fates)
        yield GaugeMetricFamily(
            "adbandit_serve_waiting_impressions", "Recorded ones that Kafka has yet to confirm.", sender.waiting
        )


def _counter(name: str, meaning: str, label: str, counts: dict[str, int]) -> Metric:
    family = CounterMetricFamily(name, meaning, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family
