"""What the shared tables and charts ask of a result, whether it is a campaign's or that of a test in a file."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType

from consumer.pages.charts.over_time import Mark, Plot, Times
from consumer.pages.panels import Panel
from consumer.results.sections.ad_rows import AdRow
from policies.answers.answer import Rate
from policies.answers.segment_rates import AdInSegment, Spread, rates_in
from policies.answers.segment_rows import SegmentRow
from policies.rewards import clicks
from policies.rewards.reward import Reward


class ResultView:
    """The defaults are those of a campaign."""

    reward: Reward
    ads: list[AdRow]  # The leader first.
    places: int  # Of a percentage.
    with_sales: bool
    lifetime_impressions: int
    had_revenue: bool
    segments_in_words: str
    spread: Spread
    shaded: Sequence[tuple[int, int]] = ()

    anchor = ""  # Starts the ids of its sections, on a page with several results.
    has_weights = True
    has_intervals = True
    unknown_counts: frozenset[str] = frozenset()  # The kinds that a file lacks, such as "clicks".
    adjustment: str | None = None  # Why the rows have adjusted rates, if they do.
    pooled_rates: Mapping[str, float] = MappingProxyType({})  # By ad, to go with those.

    def knows(self, kind: str) -> bool:
        return kind not in self.unknown_counts

    def rates_in(self, segment: SegmentRow) -> list[AdInSegment]:
        return rates_in(segment, self.reward, self.spread)

    def rate(self, value: float) -> str:
        return "-" if math.isnan(value) else self.reward.rate_text(value, self.places)

    def along(self, value: float, scale: tuple[float, float] | None = None) -> str:
        """Where a rate lies on a scale, by default the one that all the ads' intervals share."""
        low, high = scale or self.scale
        return f"{100 * min(max((value - low) / (high - low), 0), 1):.1f}%"

    @cached_property
    def scale(self) -> tuple[float, float]:
        return self.scale_of([row.rate for row in self.ads if row.rate])

    @staticmethod
    def scale_of(rates: Sequence[Rate | AdInSegment]) -> tuple[float, float]:
        """An ad that was hardly shown has a very wide interval, which is cut off so that the others stay readable."""
        worst = min(rate.mean for rate in rates)
        low = max(min(rate.low for rate in rates), 2.5 * worst) if worst < 0 else 0
        high = max(0, min(max(rate.high for rate in rates), 2.5 * rates[0].mean or 1))
        return (1.02 * low, 1.02 * high) if low or high else (0, 1)

    def marks(self, panel: Panel) -> list[Mark]:
        return []

    def plots(self, panel: Panel) -> Iterator[Plot]:
        trend, reward, each = panel.trend, self.reward, f"each {panel.trend.step.name}"
        times = Times(trend.step, trend.bounds_ms, self.marks(panel), self.shaded)
        in_full = len(trend.starts_ms) > 1 and not panel.is_brief
        name, scale, label = reward.rate_heading, reward.rate_scale, _plain if reward.is_money else _percent
        yield Plot("Share of traffic", times, trend.shares(), _percent)
        yield Plot(f"{name}, {each}", times, scale * trend.rates(reward), label)
        if in_full and panel.is_whole:
            yield Plot(f"{name}, so far", times, scale * trend.rates(reward, so_far=True), label)
        if in_full:
            totals = {"Impressions": trend.impressions}
            if reward.needs_conversions:
                if self.knows("clicks"):
                    yield Plot(f"Click rate, {each}", times, trend.rates(clicks.REWARD), _percent)
                totals[reward.name.capitalize()] = trend.amounts(reward)
            for title, values in totals.items():
                yield Plot(f"{title}, all ads", times, values.sum(axis=1)[:, None], _plain, of_ads=False)


def _percent(value: float) -> str:
    return f"{100 * value:.3g}%"


def _plain(value: float) -> str:
    return f"{round(value, 4 if abs(value) < 1 else 2):,.12g}"
