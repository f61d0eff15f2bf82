"""A campaign's result. `status`, the metrics, the pages and `report` all take it from here."""

import math
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property

import numpy as np

from consumer.journal.inheritance import Note
from consumer.learner.shard import Shard
from consumer.results.after_end import up_to_its_end
from consumer.results.counted import Counted, by_ad
from consumer.results.future import future_of
from consumer.results.one_leader import has_one_leader
from consumer.results.report import AdTotals, CampaignReport, report_campaign
from consumer.results.sections.after_view import AfterViewOverTime
from consumer.results.sections.apart import Apart
from consumer.results.weights.recommendation import FALLING_BACK, Decision
from policies.answers.answer import Answers, Rate, answer
from policies.answers.finding import Finding
from policies.answers.former_ads import with_former_ads
from policies.counts.calendar import Windows
from policies.counts.evidence import Counts
from policies.counts.history import History
from policies.counts.left_out.sifted import SiftedHistory
from policies.counts.parts.segments import Names
from policies.counts.zone import Zone, number_of
from policies.inference.hazards.split import find_mismatches
from policies.inference.rates import estimated_rates
from policies.inference.strata import Span
from policies.serving.registry import POLICIES

LAST_DAY = number_of(date(9000, 1, 1))  # The calendar has no room for the start of every later one.
NO_ANSWERS = "Its verdict and its gain could not be worked out. Its counts are right, and the worker's log says more."


@dataclass(frozen=True)
class Result:
    name: str
    campaign: CampaignReport  # For a range, its ads are those that ran in it, with their counts there.
    answers: Answers
    changes: list[Note]
    first: date | None = None  # The range, with both ends in it. None for no limit.
    last: date | None = None
    weights_fault: Exception | None = None
    answers_fault: Exception | None = None  # If so, the answers are empty.
    apart: Apart = field(default_factory=Apart)
    # For all time, the counts of the ads that are no longer declared. They are a part of the campaign's totals.
    removed: dict[str, Counted] = field(default_factory=dict)
    too_many_ads: bool = False  # In its range, for the case's `most_former_ads`. If so, only its segments are judged.
    why_no_verdict: str = ""  # If there is a reason, its finding has only the leader that a worker has named.

    @property
    def is_range(self) -> bool:
        return bool(self.first or self.last)

    @property
    def known_rates(self) -> dict[str, Rate]:
        """Of the reward, for the ads that give anything to go by. Revenue has no rate before the first order."""
        counts = self.counts
        if self.campaign.reward.is_money and not any(each.revenue for each in counts.values()):
            return {}
        rates = self.answers.rates
        return {ad: rates[ad] for ad in rates.keys() & counts if self.apart.leaves_any(ad, counts[ad].impressions)}

    @property
    def counts(self) -> dict[str, Counted]:
        """By ad. Together they make the campaign's totals."""
        rows = self.campaign.ads.items()
        listed = {ad: Counted(row.impressions, row.clicks, row.conversions, row.revenue) for ad, row in rows}
        return listed | self.removed

    @property
    def end_in_words(self) -> str:
        """Empty unless it has had an end."""
        end = self.campaign.end
        return " ".join([*(end.sentences(self.campaign.zone) if end else ()), self.apart.after_end_in_words()]).strip()

    @property
    def faults(self) -> list[str]:
        """As sentences for "Needs attention"."""
        faults = {FALLING_BACK: self.weights_fault, NO_ANSWERS: self.answers_fault}
        return [sentence for sentence, fault in faults.items() if fault]


@dataclass(frozen=True)
class Case:
    """A copy of all that a campaign's result rests on, so that it can be worked out while the shard goes on."""

    name: str
    campaign: CampaignReport
    ads: list[str]  # Every one that it ever had.
    weights: dict[str, float] | None
    used: SiftedHistory  # What the answers rest on.
    windows: Windows
    features: Names
    crowded: frozenset[str]  # The features with too many values.
    changes: list[Note]
    weights_fault: Exception | None
    has_one_leader: bool  # As `find_mismatches` takes it.
    with_after_end: bool = False  # Whether its counts have what came after the end, which no result has.
    with_gains: bool = True  # As `answer` takes it.
    most_former_ads: float = math.inf  # That a range may compare. Each takes as much memory as a live ad.
    from_snapshot: bool = False
    follows_worker: bool = False  # Whether, after its end, its leader must be the one that is served.

    @classmethod
    def of(cls, shard: Shard, name: str, decision: Decision | None, with_after_end: bool = False) -> "Case":
        campaign, counts = shard.catalog.campaigns[name], shard.counts
        weights = (decision.split.weights or None) if decision and POLICIES[decision.policy].weights_last else None
        used = counts.history(campaign).copy_without_logs()  # First, so that the report sees what was queued.
        report = report_campaign(shard, campaign, decision)
        if not with_after_end:
            report = up_to_its_end(report, used, list(campaign.slots))
        features = counts.vocabulary.features.get(campaign.number, [])
        return cls(
            name=name,
            campaign=report,
            ads=list(campaign.slots),
            weights=None if report.end else weights,
            used=used,
            windows=campaign.windows,
            features=counts.features(campaign),
            crowded=frozenset(feature.name for feature in features if feature.too_many_values),
            changes=list(shard.changes.notes.get(name, [])),
            weights_fault=decision.fault if decision else None,
            has_one_leader=has_one_leader(campaign),
            with_after_end=with_after_end,
            from_snapshot=shard.skims,
        )

    @cached_property
    def history(self) -> History:
        """All that was counted."""
        return self.used.counted(self.with_after_end)

    @cached_property
    def running(self) -> list[str]:
        """The ads that take part.

        At the end they all stop, so one that its limits stopped sooner takes part too. A later pause changes nothing.
        """
        end, ads = self.campaign.end, self.campaign.ads
        if end and end.ranking is not None:
            return [ad for ad in end.ranking if ad in ads]
        return [ad for ad, row in ads.items() if (not row.paused if end else row.is_running)]

    @cached_property
    def after_view(self) -> AfterViewOverTime | None:
        """None unless its results show the orders after a view apart."""
        lifetime = self.campaign.after_view
        return None if lifetime is None else AfterViewOverTime(self.history, self.ads, self.campaign.zone, lifetime)

    def result(self, first: date | None = None, last: date | None = None) -> Result:
        """Whatever the statistics raise, the counts can still be shown, and so can every other campaign."""
        campaign, span, too_many_ads = self.campaign, None, False
        if first or last:
            campaign = replace(campaign, ads=self._ads_within(*day_numbers(first, last)))
            span = span_of(campaign.zone, first, last)
            too_many_ads = len(self._former_ads_within(span)) > self.most_former_ads
        apart, fault = Apart.of(self.used, self.ads, span), None
        try:
            answers = Answers.none(campaign.reward) if too_many_ads else self._answers(span)
            if span and self.features:  # Segments are not counted by day, so their leaders are of all time too.
                whole = self._answers(None)
                answers = replace(answers, context=whole.context, spread=whole.spread)
        except Exception as error:
            answers, fault = Answers.none(campaign.reward), error
        result = Result(self.name, campaign, answers, self.changes, first, last, self.weights_fault, fault, apart)
        if span:
            return replace(result, too_many_ads=too_many_ads)
        return self._with_named_leader(self._with_removed(result))

    def _with_named_leader(self, result: Result) -> Result:
        """The weights follow the leader that a worker has named, so a verdict for another would contradict them."""
        end, finding = self.campaign.end, result.answers.finding
        if not (self.follows_worker and end and end.disagrees_with(finding.ad_to_keep)) or result.answers_fault:
            return result
        named = Finding(leader=end.leader, more_to_come=False, reward=finding.reward)
        answers = replace(result.answers, finding=named, lifts=None, context={})
        return replace(result, answers=answers, why_no_verdict=end.why_no_verdict(self.from_snapshot))

    def _with_removed(self, result: Result) -> Result:
        """A removed ad without counts, such as one of an import that was undone, is not mentioned."""
        removed, finding = self._removed(), result.answers.finding
        left_out = [ad for ad in finding.left_out if ad in self.campaign.ads or ad in removed]
        answers = replace(result.answers, finding=replace(finding, left_out=left_out))
        return replace(result, answers=answers, removed=removed)

    def _removed(self) -> dict[str, Counted]:
        if len(self.ads) == len(self.campaign.ads):
            return {}
        counted = by_ad(self.ads, self.history.totals())
        return {ad: counts for ad, counts in counted.items() if ad not in self.campaign.ads}

    def _answers(self, span: Span | None) -> Answers:
        history = self.used.with_columns(self._former_ads_within(span)) if span and self.used.shelf else self.used
        ads = history.column_names(self.ads)
        running = np.fromiter(map(set(self.running).__contains__, ads), np.bool_, len(ads))
        weights = np.array([self.weights.get(ad, 0) for ad in ads], np.float64) if self.weights else None
        timeline, campaign = history.timeline(slice(None), self.features, self.windows), self.campaign
        answers = answer(
            ads,
            timeline,
            running,
            weights,
            self.features,
            campaign.reward,
            span,
            campaign.quiet_until_ms,
            find_mismatches(history, self.has_one_leader),
            future_of(self.campaign),
            campaign.control,
            campaign.holdout,
            self.with_gains,
        )
        context = {name: replace(each, too_many_values=name in self.crowded) for name, each in answers.context.items()}
        answers.require_finite()
        return with_former_ads(replace(answers, context=context), self.ads, history, campaign.reward, span is not None)

    def _former_ads_within(self, span: Span) -> Counts:
        """The places of those that ran in these days, and have no column."""
        if not self.used.shelf:
            return np.zeros(0, np.int64)
        tables = self.used.days.hourly(), self.used.days.whole_days()
        ran = [table.between(span.start_ms, span.end_ms - 1).ads for table in tables]
        return np.setdiff1d(np.concatenate(ran), self.used.kept)

    def undated(self) -> dict[str, Counted]:
        """By ad, what is in the totals and on no day."""
        _, ads, counts = self.history.days.daily()
        rest = self.history.totals()
        np.subtract.at(rest.T, ads, counts)
        return by_ad(self.ads, rest)

    def _ads_within(self, first_day: int, last_day: int) -> dict[str, AdTotals]:
        _, ads, counts = self.history.days.daily().between(first_day, last_day)
        totals, rows = np.zeros((counts.shape[1], len(self.ads)), np.int64), {}
        np.add.at(totals.T, ads, counts)
        for ad, row, rate in zip(self.ads, totals.T.tolist(), estimated_rates(*totals[:2]).tolist(), strict=True):
            if (now := self.campaign.ads.get(ad)) or any(row):
                impressions, clicks, conversions, revenue = Counted.of(*row)
                counted = AdTotals(impressions, clicks, rate, None, False, conversions, revenue)
                state = {key: getattr(now, key) for key in ("weight", "paused", "not_shown", "limits")} if now else {}
                after_view = self.after_view.between(ad, first_day, last_day) if self.after_view else None
                rows[ad] = replace(counted, after_view=after_view, **state)
        return rows


def day_numbers(first: date | None, last: date | None) -> tuple[int, int]:
    return number_of(first or date.min), number_of(last or date.max)


def span_of(zone: Zone, first: date | None, last: date | None) -> Span:
    first_day, last_day = day_numbers(first, last)
    return Span(*(zone.start_ms(min(max(day, 0), LAST_DAY)) for day in (first_day, last_day + 1)))
