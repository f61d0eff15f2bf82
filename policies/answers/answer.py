"""The answers, with the ads by name. `status`, the metrics and `compare` all take them from here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from policies.answers.gain import Estimate, Gain, gain
from policies.answers.ranges import Range
from policies.answers.segment_rows import FeatureFinding, by_feature, name_of
from policies.bandits import adaptive, prove
from policies.context.audience import Audience, Earned, Leaders
from policies.context.eligible import among_eligible
from policies.counts.evidence import Absences, Counts, Flags, Floats, PolicyFault, Timeline
from policies.counts.kinds import IMPRESSIONS
from policies.counts.parts.segments import Names
from policies.inference.as_clicks import as_clicks
from policies.inference.observations import Observations
from policies.inference.rates import intervals, less_losses
from policies.inference.verdict import Outcome, Verdict, judge
from policies.inference.visitors import seen_by_few, visitors_are_known
from policies.rewards import DEFAULT_REWARD, clicks
from policies.rewards.reward import Reward

MOST_IMPRESSIONS = 1e13  # A need for more is reported as no number.
MOST_UNLISTED = 0.01  # Of the impressions.


@dataclass(frozen=True)
class Finding:
    verdict: Outcome = "open"
    leader: str | None = None  # None until two ads have been shown.
    winner: str | None = None
    runner_up: str | None = None
    lift: float | None = None  # The leader's rate over the runner-up's, less 1.
    lift_interval: tuple[float, float | None] | None = None  # None for no upper end.
    beaten: list[str] = field(default_factory=list)  # By the leader.
    tied: list[str] = field(default_factory=list)  # With the leader.
    left_out: list[str] = field(default_factory=list)  # Never shown, or no longer running.
    favoured_now: str | None = None  # An ad that the leader had beaten, and that the latest clicks speak for.
    changed: bool = False  # The ads changed against each other, and this rests on what came since.
    impressions_needed: int | None = None  # To settle an open verdict, at the present split.
    impressions_needed_with_prove: int | None = None
    visitors_known: bool = False
    seen_by_few: list[str] = field(default_factory=list)  # Ads shown again and again to a handful of visitors.
    depends_on: list[str] = field(default_factory=list)  # The features whose segments have different best ads.
    among_eligible: bool = False  # Some ads were not eligible for some visitors, and that is allowed for.
    never_beside: list[str] = field(default_factory=list)  # Never eligible for the same visitor as the leader.
    too_many_restricted: bool = False  # It is not known well enough which ads were eligible, so nothing is settled.
    reward: str = DEFAULT_REWARD.name  # What all this is about.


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

    @classmethod
    def none(cls, reward: Reward) -> "Answers":
        """For a campaign whose answers could not be worked out."""
        return cls(Finding(reward=reward.name), None, {}, None, {}, {})

    def require_finite(self) -> None:
        finding, gains = self.finding, [each.estimate for each in (self.gain, self.clicks_gained) if each]
        rows = [(finding.lift,), finding.lift_interval or (), *gains, *self.rates.values(), *self.intervals.values()]
        if not all(math.isfinite(number) for row in rows for number in row if number is not None):
            raise ArithmeticError("an answer is not a finite number")


def answer(
    ads: Sequence[str],
    timeline: Timeline,
    running: Flags,
    weights: Floats | None,
    names: Names,
    reward: Reward = DEFAULT_REWARD,
    within: Range | None = None,
) -> Answers:
    """For a range of days, every ad that ran in it is judged, and the segments stay those of the whole life."""
    study = _Study.of(timeline, reward, within)
    judged = running if within is None else study.fair.impressions.sum(axis=0) > 0
    finding = find_for_campaign(ads, study.fair, judged, weights)
    known = finding.leader is not None and visitors_are_known(timeline.impressions, timeline.draws.by_visitor)
    finding = replace(finding, reward=reward.name, visitors_known=known)
    finding = with_few_visitors(finding, ads, timeline.impressions.sum(axis=0), timeline.draws.by_visitor)
    finding = with_absences(finding, timeline.absences)
    if within:
        finding = replace(finding, impressions_needed=None, impressions_needed_with_prove=None)
    finding, context = with_segments(finding, ads, timeline, study.audience, names)
    gained, rates = study.gain(running), dict(zip(ads, study.rates(), strict=True))
    if reward.needs_conversions:
        of_clicks = _Study.of(timeline, clicks.REWARD, within)
        clicks_gained, click_rates = of_clicks.gain(running), of_clicks.rates()
    else:
        clicks_gained, click_rates = gained, list(rates.values())
    intervals = {ad: (rate.low, rate.high) for ad, rate in zip(ads, click_rates, strict=True)}
    return Answers(finding, gained, rates, clicks_gained, intervals, context)


class _Study(NamedTuple):
    """Of one reward."""

    plain: Timeline
    fair: Timeline  # Adjusted for the audience that each ad had.
    unit: float
    audience: Audience | None
    earned: Earned | None
    losses: Floats  # By ad, in units: refunds beyond the orders, which `plain` cannot hold.

    @classmethod
    def of(cls, timeline: Timeline, reward: Reward, within: Range | None) -> "_Study":
        plain, unit = as_clicks(timeline, reward)
        audience = Audience.of(plain)
        fair, earned = (audience.timeline, audience.earned()) if audience else (among_eligible(plain), None)
        net = timeline.funnel.revenue if reward.is_money and timeline.funnel else 0 * plain.clicks
        if within:
            shown = within.impressions_heard(timeline, plain) if reward.needs_conversions else within.impressions
            net = reward.amounts(within.counts, axis=1)
            wins = np.maximum(net, 0) / unit
            strata = within.strata(timeline.undated)
            plain, fair = strata.narrow(plain, shown, wins), strata.narrow(fair, shown, wins)
            earned = earned and earned.of_periods(strata.periods)
        return cls(plain, fair, unit, audience, earned, np.maximum(-net, 0).sum(axis=0) / unit)

    def gain(self, running: Flags) -> Gain | None:
        found = gain(self.plain, running, self.fair if self.audience or self.fair.overlap else None, self.earned)
        return found and found._replace(estimate=Estimate(*(self.unit * each for each in found.estimate)))

    def rates(self) -> list[Rate]:
        shown, dispersion = self.plain.impressions.sum(axis=0), Observations.of(self.plain).dispersion
        wins = self.plain.clicks.sum(axis=0)
        rates = np.array([wins / np.maximum(shown, 1), *intervals(shown / dispersion, wins / dispersion)])
        rates = less_losses(rates, shown / dispersion, self.losses / dispersion)
        return [Rate(*row) for row in (self.unit * rates.T).tolist()]


def with_few_visitors(finding: Finding, ads: Sequence[str], impressions: Floats, by_visitor: Counts | None) -> Finding:
    """Withholds the forecast where it takes more people, and not more impressions.

    A starved loser has few visitors too, which matters only if it stands in the way.
    """
    few = [ads[place] for place in np.flatnonzero(seen_by_few(impressions, by_visitor)).tolist()]
    in_the_way = [ad for ad in few if ad in (finding.leader, finding.runner_up)]
    if not in_the_way:
        return finding
    return replace(finding, seen_by_few=in_the_way, impressions_needed=None, impressions_needed_with_prove=None)


def with_absences(finding: Finding, absences: Absences | None) -> Finding:
    """Withholds the verdict if too many impressions were restricted in a way that was not counted."""
    if not absences:
        return finding
    if absences.unlisted <= MOST_UNLISTED * absences.totals[:, IMPRESSIONS].sum():
        return replace(finding, among_eligible=True)
    finding = replace(finding, too_many_restricted=True, verdict="open", winner=None, beaten=[], tied=[])
    return replace(finding, impressions_needed=None, impressions_needed_with_prove=None)


def with_segments(
    finding: Finding, ads: Sequence[str], timeline: Timeline, audience: Audience | None, names: Names
) -> tuple[Finding, dict[str, FeatureFinding]]:
    """Withholds a verdict for the whole audience if its segments disagree."""
    left_out = set(finding.left_out)
    contenders = np.flatnonzero([ad not in left_out for ad in ads])
    leaders = audience.leaders(contenders) if audience else Leaders({}, [])
    if depends_on := [name_of(term, names) for term in leaders.disagreeing]:
        finding = replace(finding, verdict="open", winner=None, depends_on=depends_on)
        finding = replace(finding, impressions_needed=None, impressions_needed_with_prove=None)
    return finding, by_feature(ads, timeline, names, leaders, contenders, finding.leader)


def find_for_campaign(ads: Sequence[str], timeline: Timeline, running: Flags, weights: Floats | None) -> Finding:
    """Which ad is best now. `weights` is the present split, if it lasts longer than a moment."""
    shown = timeline.impressions.sum(axis=0) > 0
    # Once all but one are paused or removed, the question is still whether that one beat the rest.
    contest = np.flatnonzero(shown & running if (shown & running).sum() > 1 else shown)
    finding = Finding(left_out=[ads[place] for place in np.delete(np.arange(len(ads)), contest).tolist()])
    if len(contest) < 2:
        return finding
    own = timeline.of_ads(contest)
    try:
        earning = adaptive.weights(own.evidence())
    except PolicyFault:  # Without a view of the latest clicks, no winner can be vouched for.
        return finding
    verdict = judge(Observations.of(own), int(earning.argmax()))
    if not verdict:
        return finding
    shares = _shares(own.impressions[-8:]) if weights is None else weights[contest]
    finding = _named(finding, [ads[place] for place in contest.tolist()], verdict, shares)
    if verdict.doubted:
        return replace(finding, favoured_now=ads[int(contest[earning.argmax()])])
    return replace(finding, impressions_needed_with_prove=_needed(verdict, prove.split(verdict, earning)))


def find_for_file(ads: Sequence[str], timeline: Timeline, periods: Counts | None = None) -> Finding:
    """Which ad was best over the whole file. If the lead changed hands on the way, none was."""
    observed = replace(Observations.of(timeline), periods=np.zeros(len(timeline.clicks), np.int64))
    finding = Finding(
        left_out=[ad for ad, shown in zip(ads, observed.impressions.sum(axis=0), strict=True) if not shown]
    )
    if not (verdict := judge(observed)):
        return finding
    latest = None if periods is None else judge(replace(observed, periods=periods))
    if latest and latest.leader != verdict.leader and latest.leader in verdict.rivals[verdict.beaten]:
        finding, verdict = replace(finding, favoured_now=ads[latest.leader]), replace(verdict, doubted=True)
    finding = replace(finding, visitors_known=visitors_are_known(timeline.impressions, timeline.draws.by_visitor))
    return _named(finding, ads, verdict, _shares(observed.impressions))


def _named(finding: Finding, ads: Sequence[str], verdict: Verdict, shares: Floats) -> Finding:
    def names(columns: Counts) -> list[str]:
        return [ads[column] for column in columns.tolist()]

    # The best rival that stands in the way, or else the best of all. One that can be compared comes first.
    at = int(np.argmax(4 * ~verdict.pairs.apart + 2 * verdict.unsettled + ~verdict.beaten))
    lift, low, high = (float(column[at]) for column in verdict.pairs[:3])
    return replace(
        finding,
        verdict=verdict.outcome,
        leader=ads[verdict.leader],
        winner=ads[verdict.leader] if verdict.outcome == "winner" else None,
        runner_up=ads[verdict.rivals[at]],
        lift=lift if np.isfinite(lift) else None,
        lift_interval=(low, high if np.isfinite(high) else None),
        beaten=names(verdict.rivals[verdict.beaten]),
        tied=names(verdict.rivals[verdict.tied]),
        never_beside=names(verdict.rivals[verdict.pairs.apart]),
        changed=verdict.since > 0,
        impressions_needed=_needed(verdict, shares),
    )


def _shares(impressions: Floats) -> Floats:
    return impressions.sum(axis=0) / max(impressions.sum(), 1)


def _needed(verdict: Verdict, shares: Floats) -> int | None:
    """To two digits, which is more than it deserves."""
    needed = verdict.impressions_needed(shares)
    return math.ceil(float(f"{needed:.2g}")) if 0 < needed < MOST_IMPRESSIONS else None
