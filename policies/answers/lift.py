"""Each ad's lift over the control, with intervals that hold for all of them at once and at every look.

The pairs, the strata and each pair's part of alpha are those of the verdict, so that the two agree where they overlap.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from policies.answers.finding import Finding
from policies.answers.judging.trial import allowing_for_delays
from policies.answers.question import PLAIN, Question
from policies.counts.evidence import Counts, Floats, Timeline
from policies.inference.hazards.change_points import stretches
from policies.inference.observations import Observations
from policies.inference.pairs import Pairs, compare_pairs
from policies.inference.rates import ALPHA
from policies.inference.strata import for_verdict

STARVED_SHARE = 0.05  # Of the impressions.

NoLift = Literal["split", "restricted", "not_shown"]


class Lift(NamedTuple):
    """An ad's rate over the control's, less 1."""

    estimate: float | None  # None while the control has had nothing beside it.
    low: float
    high: float | None  # None for no upper end.


@dataclass(frozen=True)
class Lifts:
    control: str
    by_ad: dict[str, Lift] = field(default_factory=dict)  # The control, and the ads that ran beside it.
    why_none: NoLift | None = None
    waits: bool = False  # Most impressions are too young for the intervals to rest on.
    changed: bool = False  # The ads changed against each other, and this rests on what came since.
    starved: bool = False  # The control has had little of the traffic.


def lifts_over(control: str, ads: Sequence[str], timeline: Timeline, question: Question, finding: Finding) -> Lifts:
    """Takes the timeline that the finding was worked out from."""
    if finding.wrong_split_now or finding.too_many_restricted:
        return Lifts(control, why_none="split" if finding.wrong_split_now else "restricted")
    place, strata = ads.index(control), for_verdict(timeline, question.span, first_views=question.worn)
    shown = strata.timeline.impressions.sum(axis=0)
    if not shown[place]:
        return Lifts(control, why_none="not_shown")
    rivals = np.flatnonzero((shown > 0) & (np.arange(len(ads)) != place))
    if timeline.calendar and timeline.calendar.former:
        rivals = rivals[rivals != timeline.calendar.former.pool]
    if not len(rivals):
        return Lifts(control, {control: Lift(0.0, 0.0, 0.0)})

    is_closed = question.closed(timeline, strata) | (strata.timeline.impressions == 0)
    closed = Observations.of(strata.timeline if is_closed.all() else strata.only(is_closed).timeline)
    misleads = not is_closed.all() and question.open_counts_mislead(timeline)
    so_far = Observations.of((allowing_for_delays(timeline, strata, is_closed) if misleads else strata).timeline)
    since = stretches(closed if misleads else so_far)[-1].start if finding.changed else 0

    # What is still to come may favour any ad, so only closed strata give an interval. The rest can give an estimate.
    certain = _compare(closed, place, rivals, since)
    latest = certain if is_closed.all() else _compare(so_far, place, rivals, since)
    return _by_name(ads, place, rivals, shown, certain, latest, changed=since > 0)


def lifts_for_file(control: str, ads: Sequence[str], timeline: Timeline, finding: Finding) -> Lifts:
    """Over the whole file, as its verdict is."""
    place, shown = ads.index(control), timeline.impressions.sum(axis=0)
    rivals = np.flatnonzero((shown > 0) & (np.arange(len(ads)) != place))
    if finding.wrong_split_now or not shown[place] or not len(rivals):
        return lifts_over(control, ads, timeline, PLAIN, finding)
    pairs = _compare(Observations.of(timeline).timeless(), place, rivals, since=0)
    return _by_name(ads, place, rivals, shown, pairs, pairs, changed=False)


def _by_name(
    ads: Sequence[str], place: int, rivals: Counts, shown: Floats, certain: Pairs, latest: Pairs, changed: bool
) -> Lifts:
    """Both sets of pairs are from the control's side."""
    control, waits = ads[place], 2 * certain.shared < latest.shared
    own_rates = np.where(waits, latest.rival_rate, certain.rival_rate)
    control_rates = np.where(waits, latest.own_rate, certain.own_rate)
    with np.errstate(divide="ignore", invalid="ignore"):
        estimates = own_rates / control_rates - 1
        lows, highs = 1 / (1 + certain.high) - 1, 1 / (1 + certain.low) - 1
    lows, highs = np.fmin(lows, estimates), np.fmax(highs, estimates)

    by_ad = {control: Lift(0.0, 0.0, 0.0)}
    for at in np.flatnonzero(latest.shared > 0).tolist():
        by_ad[ads[rivals[at]]] = Lift(_finite(estimates[at]), float(lows[at]), _finite(highs[at]))
    is_starved = shown[place] < STARVED_SHARE * shown.sum() and shown[place] < shown.mean() / 2
    return Lifts(control, by_ad, waits=bool(waits.any()), changed=changed, starved=bool(is_starved))


def _compare(observed: Observations, place: int, rivals: Counts, since: int) -> Pairs:
    return compare_pairs(observed.strata(slice(since, None)), place, rivals, ALPHA / (len(rivals) + 1))


def _finite(number: float) -> float | None:
    return float(number) if np.isfinite(number) else None
