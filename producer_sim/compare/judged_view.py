"""One test of a file, in the form in which the shared templates take a campaign."""

from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from consumer.pages import verdicts
from consumer.pages.charts.over_time import Plot
from consumer.pages.panels import FEW_DAYS, Panel
from consumer.pages.result_view import ResultView
from consumer.pages.span import Span
from consumer.pages.steps import Step
from consumer.pages.trend import Lines, Trend
from consumer.results.counted import Counted, total
from consumer.results.sections.ad_rows import AdRow, ranked, standings_of
from policies.answers.answer import Answers
from policies.answers.finding import Finding
from policies.answers.wording import Role, decimals, verdict_sentences
from policies.counts.zone import DAY_MS, HOUR_MS, UTC
from policies.rewards import clicks, revenue
from policies.rewards.reward import Reward
from producer_sim.compare.comparison import Hourly, Judged
from producer_sim.compare.segments import segments_in_words

NO_WINNER = "No winner can be named."


class FileCampaign(NamedTuple):
    reward: Reward
    control: str | None
    end: None = None
    holdout: float = 0


class FileResult(NamedTuple):
    answers: Answers


class FilePanels:
    """A file has at most one panel, which covers all of it."""

    without_hour = 0

    def __init__(self, hourly: Hourly | None, leader: str | None) -> None:
        self.shown: list[Panel] = []
        self.lines = Lines([], 0, np.zeros(0, np.int64))
        if hourly is None or len(np.unique(hourly.rows.times)) < 2:
            return
        rows, times_ms = hourly.rows, hourly.rows.times
        is_by_day = times_ms[-1] - times_ms[0] >= FEW_DAYS * DAY_MS or not (np.diff(times_ms) % DAY_MS).any()
        step = Step(DAY_MS if is_by_day else HOUR_MS, UTC)
        rows = rows._replace(times=times_ms - times_ms % step.length_ms)
        self.lines = Lines.of(hourly.ads, rows, leader)
        self.shown = [Panel(step.heading, Trend.of(rows, step, self.lines))]


class JudgedView(ResultView):
    span = Span()
    has_weights = False
    changes, apart, undated = (), "", 0  # A file has no commands, and nothing is set aside or imported.
    why_share_differs = ""

    def __init__(self, test: Judged, anchor: str, has_clicks: bool, with_charts: bool, is_second: bool) -> None:
        """`is_second`: the page has the same test's answer by clicks above."""
        self.test, self._is_second = test, is_second
        self.reward = revenue.REWARD if test.is_revenue else clicks.REWARD
        self.anchor = f"{anchor}-{self.reward.name}-"
        self.finding = test.finding or Finding()
        self.lifts = test.lifts
        self.campaign = FileCampaign(self.reward, self.lifts.control if self.lifts else None)
        rates = test.ranked()
        self.result = FileResult(Answers(self.finding, None, rates, None, {}, test.context, lifts=self.lifts))

        self.ads = ranked(self._rows(), test.leader)
        self.total = total(row.counts for row in self.ads)
        self.places = decimals(rate.mean for rate in rates.values())
        self.adjustment = test.adjustment
        self.pooled_rates = {name: test.ads[name].pooled.mean for name in rates if test.adjustment}
        self.has_intervals = test.has_intervals and test.finding is not None
        self.with_sales = test.is_revenue
        is_known = {
            "impressions": test.finding is not None,
            "clicks": test.finding is not None and (has_clicks or not test.is_revenue),
            "conversions": any(ad.conversions is not None for ad in test.ads.values()),
        }
        self.unknown_counts = frozenset(kind for kind in is_known if not is_known[kind])

        self.panels = FilePanels(test.hourly if with_charts else None, test.leader)
        self.days = self.panels.shown[0].trend.starts_ms if self.panels.shown else []
        self.lines = {ad: number for number, ad in enumerate(self.panels.lines.ads)}
        self.lifetime_impressions = self.total.impressions
        self.had_revenue, self.spread = test.has_events, test.spread
        self.segments_in_words = segments_in_words(test)
        self.badge, self.heading, self.detail = self._verdict()

    def plots(self, panel: Panel) -> Iterator[Plot]:
        for plot in super().plots(panel):
            if not self._is_second or self.reward.name in plot.title.lower():
                yield plot

    def after_view_in(self, step: Step, start_ms: int) -> None:
        """A file does not tell the orders after a view apart."""

    def _rows(self) -> list[AdRow]:
        standings = standings_of(self.finding) if self.test.leader else {}
        rates, not_judged = self.result.answers.rates, set(self.finding.not_judged)
        return [
            AdRow(
                name=name,
                counts=Counted(ad.impressions, ad.clicks, round(ad.conversions or 0), ad.revenue or Decimal(0)),
                rate=rates.get(name),
                weight=None,
                standing=standings.get(name, ""),
                state="left out" if name in not_judged else "",
                after_view=None,
                lift=self.lifts.by_ad.get(name) if self.lifts else None,
            )
            for name, ad in self.test.ads.items()
        ]

    def _verdict(self) -> tuple[verdicts.Badge, str, str]:
        """A file can lack what a campaign always has, such as counts. Its verdict then says only that."""
        test, detail = self.test, self.test.verdict_alone
        if test.finding is None or not test.has_intervals or (test.is_revenue and not test.has_events):
            if detail.startswith(NO_WINNER.removesuffix(".") + ":"):
                return verdicts.FAILED, detail, ""
            return verdicts.FAILED, NO_WINNER, detail.removeprefix(NO_WINNER).strip()
        for sentence in verdict_sentences(test.finding):
            if sentence.role is Role.HEADLINE:
                detail = detail.replace(sentence.text, "", 1)
        return verdicts.badge(test.finding), verdicts.sentence(test.finding), detail.strip()
