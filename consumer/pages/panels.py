"""Which stretches of time a campaign's page charts, and in what steps."""

from dataclasses import dataclass

from consumer.pages.span import Span
from consumer.pages.steps import Step
from consumer.pages.trend import Lines, Trend
from consumer.results.result import Case
from consumer.results.sections.breakdown import By, days_within, hours_within, whole_days_within
from consumer.results.sections.minutes import by_minutes
from policies.counts.kinds import IMPRESSIONS
from policies.counts.parts.days import Dated
from policies.counts.zone import DAY_MS, HOUR_MS

FEW_DAYS, FEW_HOURS = 4, 4  # Counts that span no more than this are charted in the next finer step.
RECENT_HOURS, MOST_DAYS_BY_HOUR = 48, 14


@dataclass(frozen=True)
class Panel:
    """Charts that share their axis of time."""

    heading: str
    trend: Trend
    is_whole: bool = True  # Whether it goes back to the start of the range.
    is_brief: bool = False  # Whether it has only the share and the rate.


class Panels:
    def __init__(self, case: Case, span: Span, by: By | None, leader: str | None) -> None:
        """Without `by`, the step follows from how long the range's traffic lasted."""
        self._case, self._zone = case, case.campaign.zone
        days, self._hours = days_within(case, *span), hours_within(case, *span)
        self.lines = Lines.of(case.ads, days, leader)
        self.days = Trend.of(days, Step(DAY_MS, self._zone), self.lines)
        self.without_hour = _impressions(whole_days_within(case, *span))  # Those that have a day.
        is_short = _extent_ms(self._hours) < FEW_DAYS * DAY_MS and not self.without_hour
        self.by = by or (By.HOUR if is_short else By.DAY)

        self.shown: list[Panel] = []
        if len(self._hours.times) and self.by is By.HOUR:
            self.shown.append(self._by_minutes() or self._by_hour())
        if len(self._hours.times) and self.by is By.DAY and not is_short:
            recent = self._last_hours(RECENT_HOURS)
            self.shown.append(Panel(f"The latest {RECENT_HOURS} hours", recent, is_whole=False, is_brief=True))
        if self.days.starts_ms and (self.by is By.DAY or not self.shown):
            self.shown.append(Panel(self.days.step.heading, self.days))

    def _by_hour(self) -> Panel:
        trend = self._last_hours(24 * MOST_DAYS_BY_HOUR)
        if trend.starts_ms[0] > self._hours.times[0]:
            return Panel(f"The latest {MOST_DAYS_BY_HOUR} days, by hour", trend, is_whole=False)
        return Panel(trend.step.heading, trend, is_whole=not self.without_hour)

    def _by_minutes(self) -> Panel | None:
        """The periods cannot be cut to a range, so they serve only if it takes in all of them."""
        if _extent_ms(self._hours) >= FEW_HOURS * HOUR_MS or self._case.history.shelf:
            return None
        rows, length_ms = by_minutes(self._case.history)
        if length_ms >= HOUR_MS or _impressions(rows) != _impressions(self._hours):
            return None
        step = Step(length_ms, self._zone)
        return Panel(step.heading, Trend.of(rows, step, self.lines))

    def _last_hours(self, count: int) -> Trend:
        last_ms = int(self._hours.times[-1])
        rows = self._hours.between(last_ms - (count - 1) * HOUR_MS, last_ms)
        return Trend.of(rows, Step(HOUR_MS, self._zone), self.lines)


def _extent_ms(rows: Dated) -> int:
    """From the start of the first to the start of the last."""
    return int(rows.times[-1] - rows.times[0]) if len(rows.times) else 0


def _impressions(rows: Dated) -> int:
    return int(rows.counts[:, IMPRESSIONS].sum())
