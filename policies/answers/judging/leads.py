"""The days that a verdict rests on, and whether they are enough to tell a lead from that of an hour or a weekday."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from policies.answers.finding import Finding
from policies.counts.calendar import Calendar
from policies.counts.evidence import Flags, Floats
from policies.counts.zone import DAY_MS, HOUR_MS, Zone
from policies.inference.hazards.turns import Turn, find_turn
from policies.inference.observations import Observations
from policies.inference.strata import Strata
from policies.inference.verdict import Verdict

WEEK_MS = 7 * DAY_MS - HOUR_MS  # The week in which the clocks go forward.
SHORT_LIFE_MS = 6 * HOUR_MS  # In less, a change of leader cannot be put down to the time of day.
DETHRONED, ENTHRONED = 0.05, 0.8  # Of the weights that the latest clicks give.
LATELY, SELDOM = 1 / 3, 1 / 4  # Of the new favourite's impressions, and of what it was shown in that time.


class Lead(NamedTuple):
    verdict: Verdict  # The one to report.
    turn: Turn | None = None  # If the lead goes round with the clock or the week.
    new_since_ms: int | None = None  # If instead the verdict changed less than a week ago.


def lead_of(verdict: Verdict, strata: Strata, zone: Zone) -> Lead:
    """A verdict that rests on less than a week since a change gives way to that of all time, unless they differ."""
    overall = verdict.overall or verdict
    start_ms, end_ms = _bounds_ms(strata, verdict)
    first_ms, _ = _bounds_ms(strata, overall)
    if end_ms - first_ms < SHORT_LIFE_MS:
        return Lead(verdict)

    if verdict.since > 0 and end_ms - start_ms < WEEK_MS:
        if (overall.leader, overall.outcome) != (verdict.leader, verdict.outcome):
            # A new lead is one of several turns only if there has been one before.
            turn = find_turn(strata, zone, overall.leader, overall.rivals, slice(verdict.since))
            return Lead(overall, turn) if turn else Lead(verdict, new_since_ms=start_ms)
        verdict = overall
    return Lead(verdict, find_turn(strata, zone, verdict.leader, verdict.rivals, slice(verdict.since, None)))


def is_dethroned(verdict: Verdict, observed: Observations, earning: Floats) -> bool:
    """The leader has had most of the traffic, and its latest clicks have lost it that.

    Its lead may then rest on the first day alone, when its rivals were last shown beside it.
    """
    leader, favoured, shown = verdict.leader, int(earning.argmax()), observed.impressions
    if earning[leader] > DETHRONED or earning[favoured] < ENTHRONED or 2 * shown[:, leader].sum() < shown.sum():
        return False
    so_far = shown[:, favoured].cumsum()
    lately = shown[so_far.searchsorted((1 - LATELY) * so_far[-1]) :].sum(axis=0)
    return bool(favoured in verdict.rivals[verdict.unsettled] and lately[leader] < SELDOM * lately[favoured])


def with_days(finding: Finding, calendar: Calendar | None, strata: Strata, verdict: Verdict) -> Finding:
    used = _used(strata, verdict)
    if not calendar or not used.any():
        return finding
    zone, starts_ms, ends_ms = calendar.days.zone, strata.starts_ms[used], strata.ends_ms[used]
    if not calendar.days.by_day and calendar.days.by_hour:  # A period may begin before its first impression.
        starts_ms = starts_ms.clip(min(calendar.days.hourly().times[0], ends_ms[0] - 1))
    firsts, lasts = zone.days_of(starts_ms), zone.days_of(ends_ms - 1)
    has_every_weekday = len(np.unique(np.minimum(firsts + np.arange(7)[:, None], lasts) % 7)) == 7
    return replace(
        finding,
        first_day=zone.iso_day(int(starts_ms[0])),
        last_day=zone.iso_day(int(ends_ms[-1]) - 1),
        whole_week=bool(has_every_weekday and ends_ms[-1] - starts_ms[0] >= WEEK_MS),
    )


def _used(strata: Strata, verdict: Verdict) -> Flags:
    """The dated strata that it rests on: those in which its leader ran beside another ad."""
    shown = strata.timeline.impressions
    used = (shown[:, verdict.leader] > 0) & (np.count_nonzero(shown, axis=1) > 1) & (strata.starts_ms > 0)
    used[: verdict.since] = False
    return used


def _bounds_ms(strata: Strata, verdict: Verdict) -> tuple[int, int]:
    """Of those strata. Both are 0 if there are none."""
    used = _used(strata, verdict)
    return (int(strata.starts_ms[used][0]), int(strata.ends_ms[used][-1])) if used.any() else (0, 0)
