"""The answers, with the ads by name. `status`, the metrics and `compare` all take them from here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from policies.answers.estimate import Estimate
from policies.answers.finding import Finding
from policies.answers.future import OPEN_ENDED, Future
from policies.answers.gains.gain import Gain, NoGain, gain
from policies.answers.gains.holdout_sample import Control, with_holdout_of
from policies.answers.judging.caveats import with_absences, with_few_visitors, with_segments, with_silences
from policies.answers.judging.over_time import find_for_campaign
from policies.answers.judging.wrong_split import void_of, with_wrong_splits
from policies.answers.lift import Lifts, lifts_over
from policies.answers.question import Question
from policies.answers.segment_rates import Spread
from policies.answers.segment_rows import FeatureFinding
from policies.context.audience import Audience
from policies.context.eligible import among_eligible
from policies.counts.calendar import with_void
from policies.counts.evidence import Flags, Floats, Timeline
from policies.counts.parts.segments import Names
from policies.inference.as_clicks import as_clicks
from policies.inference.hazards.silences import Silences
from policies.inference.hazards.split import Mismatch
from policies.inference.hazards.wear import wear_misleads
from policies.inference.observations import Observations
from policies.inference.rates import rates_with_intervals
from policies.inference.reuse import reusing
from policies.inference.strata import Span, shown_within
from policies.inference.visitors import visitors_are_known
from policies.inference.within_span import totals_within
from policies.rewards import DEFAULT_REWARD, clicks
from policies.rewards.reward import Reward


class Rate(NamedTuple):
    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Answers:
    """What takes a campaign's whole history to work out."""

    finding: Finding
    gain: Gain | None  # In the reward.
    rates: dict[str, Rate]  # The reward per impression.
    clicks_gained: Gain | None
    intervals: dict[str, tuple[float, float]]  # Of the click rates.
    context: dict[str, FeatureFinding]
    why_no_gain: NoGain | None = None
    # By ad, the impressions that its rate leaves out, since no conversions were being reported at the time.
    unheard: dict[str, int] = field(default_factory=dict)
    lifts: Lifts | None = None  # Over the control, if there is one. The gain is then against always showing it.
    spread: Spread = field(default_factory=Spread)  # For the rates in segments.

    @classmethod
    def none(cls, reward: Reward) -> "Answers":
        """For a campaign whose answers could not be worked out."""
        return cls(Finding(reward=reward.name), None, {}, None, {}, {})

    def require_finite(self) -> None:
        finding, gains = self.finding, [each.estimate for each in (self.gain, self.clicks_gained) if each]
        figures = finding.lift, finding.chance_best, finding.expected_loss
        rows = [figures, finding.lift_interval or (), *gains, *self.rates.values(), *self.intervals.values()]
        if not all(math.isfinite(number) for row in rows for number in row if number is not None):
            raise ArithmeticError("an answer is not a finite number")


@reusing()
def answer(
    ads: Sequence[str],
    timeline: Timeline,
    running: Flags,
    weights: Floats | None,
    names: Names,
    reward: Reward = DEFAULT_REWARD,
    span: Span | None = None,
    quiet_until_ms: int = 0,
    mismatches: Sequence[Mismatch] = (),
    future: Future = OPEN_ENDED,
    control: str | None = None,
    holdout: float = 0,
    with_gains: bool = True,
) -> Answers:
    """For a span of days, every ad that ran in it is judged, and the segments stay those of the whole life.

    `control` must be one of the ads. `holdout` is the share of the traffic that is meant to be held out for it.
    Without gains it costs about half, and the figures about clicks are then those of the reward.
    """
    against = None if control is None else Control(ads.index(control), holdout)
    if against:
        timeline = with_holdout_of(timeline, against.place)
    has_refunds = bool(timeline.funnel and timeline.funnel.has_refunds)
    question = Question(reward, span, quiet_until_ms, wear_misleads(timeline, span), has_refunds, future)
    sample = totals_within(timeline, span)
    silences = Silences.of(timeline)
    timeline = with_void(timeline, [*silences.void, *void_of(mismatches)])
    study = _Study.of(timeline, sample, question)

    finding = study.finding(ads, running, weights)
    if finding.lacks and timeline.funnel and timeline.funnel.conversions.any() and not study.plain.clicks.any():
        finding = replace(finding, lacks="earnings")
    if finding.leader is not None and visitors_are_known(sample.impressions, sample.draws.by_visitor):
        finding = replace(finding, visitors_known=True)
    finding = with_few_visitors(finding, ads, sample.impressions.sum(axis=0), sample.draws.by_visitor)
    finding = with_absences(finding, ads, timeline, span)
    finding = with_silences(finding, ads, timeline, silences.found, span)
    by_segment, context = with_segments(finding, ads, timeline, study.audience, names)
    if not (span and timeline.calendar) or span.holds_all(timeline.calendar):
        finding = by_segment
    if mismatches and timeline.calendar:
        finding = with_wrong_splits(finding, ads, mismatches, timeline.calendar.days.zone, span)
    if future.is_over(question.now_ms(timeline)):
        finding = finding.after_the_end()

    rates = study.rates(ads)
    gained = study.gain(running, against) if with_gains else None
    click_rates, clicks_gained, unheard = rates, gained, {}
    if reward.needs_conversions and with_gains:
        of_clicks = _Study.of(timeline, sample, question._replace(reward=clicks.REWARD))
        click_rates, clicks_gained = of_clicks.rates(ads), of_clicks.gain(running, against)
        unheard_by_ad = np.rint(of_clicks.shown - study.shown).astype(np.int64).tolist()
        unheard = {ad: count for ad, count in zip(ads, unheard_by_ad, strict=True) if count}
    if finding.wrong_split_now:
        gained = clicks_gained = "split"

    has_pool = bool(timeline.calendar and timeline.calendar.former)
    return Answers(
        with_left_out_ahead(finding, rates),
        gain=gained if isinstance(gained, Gain) else None,
        rates=rates,
        clicks_gained=clicks_gained if isinstance(clicks_gained, Gain) else None,
        intervals={ad: (rate.low, rate.high) for ad, rate in click_rates.items()},
        context=context,
        why_no_gain=None if isinstance(gained, Gain) else gained,
        unheard=unheard,
        lifts=None if control is None else lifts_over(control, ads, study.fair, question, finding),
        spread=Spread.of(ads, timeline, study.unit, study.dispersion) if context or has_pool else Spread(),
    )


class _Study(NamedTuple):
    """Of one reward."""

    question: Question
    plain: Timeline
    fair: Timeline  # Adjusted for the audience that each ad had.
    unit: float
    audience: Audience | None
    shown: Floats  # By ad, within the question's span: the impressions for which the reward was being read,
    net: Floats  # and what they brought, in units. Refunds can make it negative.

    @classmethod
    def of(cls, timeline: Timeline, sample: Timeline, question: Question) -> "_Study":
        plain, unit = as_clicks(timeline, question.reward, sample)
        audience = Audience.of(plain)
        shown, net = plain.impressions.sum(axis=0), plain.clicks.sum(axis=0)
        if question.span and plain.calendar:
            calendar, shown = plain.calendar, shown_within(plain, question.span)
            tables = calendar.days.hourly(), calendar.days.whole_days()
            rows = [calendar.rows(table).between(*question.span) for table in tables]
            net = np.sum([np.bincount(each.columns, each.wins, len(shown)) for each in rows], axis=0)
        elif question.reward.is_money and timeline.funnel:
            net = timeline.funnel.revenue.sum(axis=0) / unit
        fair = audience.timeline if audience else among_eligible(plain)
        return cls(question, plain, fair, unit, audience, shown, net)

    def finding(self, ads: Sequence[str], running: Flags, weights: Floats | None) -> Finding:
        found = find_for_campaign(ads, self.fair, running, weights, self.question)
        return replace(found.in_units(self.unit), reward=self.question.reward.name)

    def gain(self, running: Flags, control: Control | None) -> Gain | NoGain:
        earned = self.audience.earned() if self.audience else None
        found = gain(self.plain, running, self.fair, earned, self.question, control)
        if not isinstance(found, Gain):
            return found
        return found._replace(estimate=Estimate(*(self.unit * each for each in found.estimate)))

    @property
    def dispersion(self) -> Floats:
        return Observations.of(self.plain).dispersion

    def rates(self, ads: Sequence[str]) -> dict[str, Rate]:
        rows = self.unit * rates_with_intervals(self.shown, self.net, self.dispersion).T
        return {ad: Rate(*row) for ad, row in zip(ads, rows.tolist(), strict=True)}


def with_left_out_ahead(finding: Finding, rates: dict[str, Rate]) -> Finding:
    if finding.leader is None:
        return finding
    ahead = [ad for ad in finding.not_judged if rates[ad].low > rates[finding.leader].high]
    return replace(finding, left_out_ahead=ahead)
