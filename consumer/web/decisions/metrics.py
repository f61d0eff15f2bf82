"""The metrics of `adbandit serve`. They name no campaign or ad, so reading them needs no token."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from adbandit import Client
from consumer.web.decisions.ofrep import Question, draw

OUTCOMES = ("ad", "default", "bulk", "unknown_campaign", "not_ready", "invalid", "too_large", "denied")


class ServeCollector(Collector):
    def __init__(self, client: Client) -> None:
        self._client = client
        self.requests = dict.fromkeys(OUTCOMES, 0)

    def collect(self) -> Iterator[Metric]:
        client = self._client
        requests = CounterMetricFamily("adbandit_serve_requests", "Requests by their outcome.", labels=["outcome"])
        for outcome, count in self.requests.items():
            requests.add_metric([outcome], count)
        yield requests
        yield GaugeMetricFamily("adbandit_serve_ready", "1 once the recommendations have been read.", client.ready)
        # Workers stop repeating a campaign that is gone, so only those with an ad count.
        ages = [
            client.age_seconds(name) or 0 for name in client.campaigns if draw(client, name, Question(None, None, {}))
        ]
        yield GaugeMetricFamily("adbandit_serve_campaigns", "Campaigns that have an ad to show.", len(ages))
        yield GaugeMetricFamily(
            "adbandit_serve_recommendation_age_seconds", "Age of the oldest one being served.", max(ages, default=0)
        )
