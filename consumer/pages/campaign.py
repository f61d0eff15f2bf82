"""One campaign's page, which is also its report."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from functools import cached_property

from consumer.admin.status.subject import Subject
from consumer.learner.join.ledger import as_shown
from consumer.pages import formats, verdicts
from consumer.pages.charts.by_day import LETTERS, Plot
from consumer.pages.freshness import Freshness
from consumer.pages.links import Page
from consumer.pages.rendering import render
from consumer.pages.span import Span, presets
from consumer.pages.trend import LEAST_IMPRESSIONS, Trend
from consumer.results.ad_rows import ad_rows, total
from consumer.results.ads_table import dates_text, limits_table
from consumer.results.holdout import holdout_groups
from policies.answers import wording
from policies.rewards import clicks

OUTCOMES = {
    "counted": "In an ad's counts.",
    "duplicate": "A repeat of an event that was already counted.",
    "late": "Outside its window, or from before a reset or an import.",
    "waiting": "Its impression or click has not arrived yet.",
    "orphan": "Its impression never came.",
    "undeclared": "Names an ad that is no longer declared.",
    "unclicked": "A conversion without a counted click.",
    "other_currency": "A conversion in another currency.",
}


class CampaignView:
    def __init__(self, subject: Subject, span: Span) -> None:
        self.subject, self.span, self.name = subject, span, subject.case.name
        self.result = result = subject.case.result(*span)
        self.campaign, self.finding, self.gain = result.campaign, result.answers.finding, result.answers.gain
        self.ads = ad_rows(subject.case, result)
        self.total = total(row.counts for row in self.ads)
        self.trend = Trend.of(subject.case, span, self.finding.leader)
        self.days = self.trend.by_day()
        self.undated = total(subject.case.undated().values()).impressions
        self.lines = {ad: number for number, ad in enumerate(self.trend.ads)}
        self.changes = list(enumerate(result.changes, 1))
        self.places = wording.decimals(row.rate.mean for row in self.ads if row.rate)
        self.with_sales = self.campaign.with_sales
        self.ledger = as_shown(subject.overview.ledger, self.with_sales)
        self.troubles = [*subject.overview.troubles, *result.faults]
        self.dates = dates_text(self.campaign)
        self.limit_headers, self.limit_rows = limits_table(subject.case.campaign)
        self.holdout = holdout_groups(subject.case)

    def html(self, now_ms: int, live: Freshness | None = None, page: int | None = None) -> str:
        """Without `live` it is a file that stands alone, with every ad and no script."""
        return render(
            "campaign.html",
            view=self,
            live=live,
            now_ms=now_ms,
            page=Page.of(self.ads, page),
            presets=presets(formats.day_of(now_ms, self.campaign.zone)),
            wording=wording,
            verdicts=verdicts,
            outcomes=OUTCOMES,
            least_impressions=LEAST_IMPRESSIONS,
            letters=LETTERS,
        )

    def rate(self, value: float) -> str:
        return self.campaign.reward.rate_text(value, self.places)

    def along(self, value: float) -> str:
        """Where a rate lies on the scale that all the intervals share."""
        low, high = self.scale
        return f"{100 * min(max((value - low) / (high - low), 0), 1):.1f}%"

    @cached_property
    def scale(self) -> tuple[float, float]:
        """An ad that was hardly shown has a very wide interval, which is cut off so that the others stay readable."""
        rates = [row.rate for row in self.ads if row.rate]
        worst = min(rate.mean for rate in rates)
        low = max(min(rate.low for rate in rates), 2.5 * worst) if worst < 0 else 0
        high = max(0, min(max(rate.high for rate in rates), 2.5 * rates[0].mean or 1))
        return (1.02 * low, 1.02 * high) if low or high else (0, 1)

    @cached_property
    def marks(self) -> dict[date, str]:
        """Without a range, a change from long before the first counts or after the last would squeeze the lines."""
        days, numbers = self.trend.days, defaultdict(list)
        for number, note in self.changes if days else ():
            day = formats.day_of(note.time_ms, self.campaign.zone)
            reach = max(7, (days[-1] - days[0]).days)
            if self.span.holds(day) and max((days[0] - day).days, (day - days[-1]).days) <= reach:
                numbers[day].append(number)
        return {day: f"{own[0]}-{own[-1]}" if own[1:] else str(own[0]) for day, own in numbers.items()}

    def plots(self) -> Iterator[Plot]:
        trend, reward, days = self.trend, self.campaign.reward, self.trend.days
        yield Plot("Share of traffic", days, trend.shares(), _percent, self.marks)
        name, scale, label = reward.rate_heading, reward.rate_scale, _plain if reward.is_money else _percent
        if len(days) > 1:
            yield Plot(f"{name}, so far", days, scale * trend.rates(reward, so_far=True), label, self.marks)
        yield Plot(f"{name}, each day", days, scale * trend.rates(reward), label, self.marks)
        if len(days) > 1:
            totals = {"Impressions": trend.impressions}
            if reward.needs_conversions:
                yield Plot("Click rate, each day", days, trend.rates(clicks.REWARD), _percent, self.marks)
                totals[reward.name.capitalize()] = trend.amounts(reward)
            for title, values in totals.items():
                yield Plot(f"{title}, all ads", days, values.sum(axis=1)[:, None], _plain, self.marks, of_ads=False)


def _percent(value: float) -> str:
    return f"{100 * value:.3g}%"


def _plain(value: float) -> str:
    return f"{round(value, 4 if abs(value) < 1 else 2):,.12g}"
