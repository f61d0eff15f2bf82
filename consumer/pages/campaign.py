"""One campaign's page, which is also its report."""

from consumer.admin.status.subject import Subject
from consumer.learner.join.ledger import as_shown
from consumer.pages import formats, verdicts
from consumer.pages.charts.over_time import Mark
from consumer.pages.demo import Demo
from consumer.pages.freshness import Freshness
from consumer.pages.links import Page, list_url
from consumer.pages.panels import Panel, Panels
from consumer.pages.rendering import render
from consumer.pages.result_view import ResultView
from consumer.pages.span import Span, presets
from consumer.pages.steps import Step
from consumer.results.basis import last_reset
from consumer.results.counted import Counted, total
from consumer.results.sections.ad_rows import ad_rows
from consumer.results.sections.ads_table import dates_text, limits_table
from consumer.results.sections.after_view import Sold, total_sold
from consumer.results.sections.breakdown import By, undated_impressions
from consumer.results.sections.holdout import holdout_groups
from consumer.results.sections.lead_and_share import why_share_differs
from policies.answers import wording
from policies.counts.zone import DAY_MS, HOUR_MS

OUTCOMES = {
    "counted": "In an ad's counts.",
    "duplicate": "A repeat of an event that was already counted.",
    "late": "Outside its window, or from before a reset or an import.",
    "waiting": "Its impression or click has not arrived yet.",
    "orphan": "Its impression never came.",
    "undeclared": "Names an ad that is no longer declared.",
    "unclicked": "A conversion without a counted click.",
    "other_currency": "A conversion in another currency, for which there is no rate.",
    "unattributed": "An order whose customer had no click or view in the window.",
    "no_order": "A refund of an order that did not count.",
}


class CampaignView(ResultView):
    def __init__(self, subject: Subject, span: Span, by: By | None = None, came_from: str = "") -> None:
        """Without `by`, the charts take the step that suits the range. `came_from` is a query of the list."""
        self.subject, self.span, self.name = subject, span, subject.case.name
        self.result = result = subject.case.result(*span)
        self.campaign, self.finding, self.gain = result.campaign, result.answers.finding, result.answers.gain
        self.lifts = result.answers.lifts
        self.ads = ad_rows(subject.case, result)
        self.total = total(row.counts for row in self.ads)
        self.panels = Panels(subject.case, span, by, self.finding.leader)
        self.back = list_url(came_from)
        self.kept = {"by": by.value if by else "", "list": came_from}  # The query that outlasts a change of range.
        self.query = span.query | self.kept
        self.shaded = result.apart.stretches
        self.apart = " ".join(result.apart.sentences(self.campaign.zone))
        self.days = self.panels.days.starts_ms
        self.undated = undated_impressions(subject.case)
        self.lines = {ad: number for number, ad in enumerate(self.panels.lines.ads)}
        self.changes = list(enumerate(result.changes, 1))
        self.places = wording.decimals(row.rate.mean for row in self.ads if row.rate)
        self.with_sales = self.campaign.with_sales
        self.reward = self.campaign.reward
        lifetime = Counted.of(*subject.case.history.totals().sum(axis=1).tolist())
        self.lifetime_impressions = lifetime.impressions
        self.had_revenue, self.spread = bool(lifetime.revenue), result.answers.spread
        self.segments_in_words = wording.context_in_words(result.answers.context)
        self.after_view = total_sold([row.after_view for row in self.ads]) if self.campaign.with_views else None
        self.ledger = as_shown(subject.overview.ledger, self.with_sales)
        self.troubles = [*subject.overview.troubles, *result.faults]
        self.dates = dates_text(self.campaign)
        self.limit_headers, self.limit_rows = limits_table(subject.case.campaign)
        self.holdout = holdout_groups(subject.case)
        self.reset = last_reset(result.changes)
        self.why_share_differs = why_share_differs(subject.case.campaign, result)

    def html(
        self, now_ms: int, live: Freshness | None = None, page: int | None = None, demo: Demo | None = None
    ) -> str:
        """Without `live` it is a file that stands alone, with every ad and no script."""
        return render(
            "campaign.html",
            view=self,
            live=live,
            demo=demo,
            now_ms=now_ms,
            page=Page.of(self.ads, page),
            presets=presets(formats.day_of(now_ms, self.campaign.zone)),
            verdicts=verdicts,
            outcomes=OUTCOMES,
        )

    @staticmethod
    def after_click(counts: Counted, after_view: Sold) -> Sold:
        return Sold(counts.conversions, counts.revenue).minus(after_view)

    def after_view_in(self, step: Step, start_ms: int) -> Sold | None:
        """Of all the ads. None if it is not known, as for a step of under an hour."""
        case = self.subject.case
        if case.after_view is None or step.length_ms < HOUR_MS:
            return None
        if step.is_day:
            day = formats.day_of(start_ms, step.zone)
            return total_sold([case.after_view.on_day(ad, day) for ad in case.ads])
        return total_sold([case.after_view.in_hour(ad, start_ms) for ad in case.ads])

    def marks(self, panel: Panel) -> list[Mark]:
        """A change from long before the first counts or after the last would squeeze the lines, and is left out."""
        step, starts_ms = panel.trend.step, panel.trend.starts_ms
        start_ms, end_ms = starts_ms[0], step.end_ms(starts_ms[-1])
        reach_ms = max(7 * DAY_MS, end_ms - start_ms) if step.is_day else (end_ms - start_ms) // 2
        earliest_ms = start_ms - reach_ms if panel.is_whole else start_ms
        return [
            Mark(note.time_ms, number)
            for number, note in self.changes
            if earliest_ms <= note.time_ms <= end_ms + reach_ms
            and self.span.holds(formats.day_of(note.time_ms, step.zone))
        ]
