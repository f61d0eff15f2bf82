"""Which impressions measure the gain, and which traffic they are a random sample of.

The holdout is counted by ad, so its counts say what it was shown at any time. Those of the control are a sample of
always showing that ad, whether the holdout was shown nothing else, or was split evenly before there was a control.
"""

from typing import NamedTuple

import numpy as np

from policies.counts.evidence import TINY, Flags, Floats, Timeline
from policies.counts.kinds import IMPRESSIONS
from policies.counts.parts.segments import PAGE_SLOT
from policies.counts.zone import DAY_MS, HOUR_MS
from policies.inference.strata import Strata

SHORTFALL_Z = 3
SURELY_DUE = 5  # Where so many held-out impressions were due and none came, the control could not be shown.
UNEVEN_LOG_ODDS = 20  # Against an even split giving one ad so long a run of the holdout.


class Control(NamedTuple):
    place: int
    holdout: float = 0  # The share of the traffic that the campaign holds out now.


class Sample(NamedTuple):
    """Each is by stratum."""

    shown: Floats
    clicked: Floats
    traffic: Floats  # What it stands for, itself included,
    clicks: Floats  # and the clicks of that.
    is_fair: Flags  # Where it can be used.


def with_holdout_of(timeline: Timeline, place: int) -> Timeline:
    """The same timeline, in which only that ad's impressions count as the holdout."""
    by_ad, funnel, calendar = timeline.draws.held_out_by_ad, timeline.funnel, timeline.calendar
    if funnel:
        sold = 0 * funnel.held_out if funnel.held_out_by_ad is None else funnel.held_out_by_ad[..., place]
        funnel = funnel._replace(held_out=sold)
    return timeline._replace(
        draws=timeline.draws._replace(held_out=None if by_ad is None else by_ad[..., place]),
        funnel=funnel,
        calendar=calendar and calendar._replace(held_out_ad=place),
    )


def where_eligible(own: Timeline, place: int) -> Floats:
    """The shares of the impressions and of the clicks for which that ad was eligible, each by stratum and ad."""
    if not (overlap := own.overlap):
        return np.ones((2, *own.impressions.shape))
    rows, kept = overlap.kept, np.ones((2, *overlap.missing.shape))
    at = np.flatnonzero(rows.seconds == overlap.ads[place])
    kept[:, rows.periods[at], rows.firsts[at]] = rows.counts[at].T
    return kept[:, overlap.periods][..., overlap.ads]


def of_even_split(timeline: Timeline, strata: Strata, even: Floats, in_pool: Floats | None) -> Sample | None:
    """By stratum, `even` has each column's share of an even split, and `in_pool` how many ads the last stands for."""
    own = strata.timeline
    if own.draws.held_out is None:
        return None
    shown, clicked = own.draws.held_out.T
    if in_pool is not None:
        even = np.column_stack([even[:, :-1], even[:, -1] / np.maximum(in_pool, 1)])
    is_fair = ~_had_a_control(timeline, strata, even)
    return Sample(shown, clicked, own.impressions.sum(axis=1), own.clicks.sum(axis=1), is_fair)


def of_control(timeline: Timeline, strata: Strata, control: Control, worn: bool) -> Sample | None:
    """The timeline must be from `with_holdout_of`.

    Older clients show the control as often as the others, but mark nothing, and may have an audience of their own. So
    where marks are missing, all the control's impressions are taken. Those are a random sample too, unless the policy
    tells visitors apart or they tire of the ads.
    """
    own = strata.timeline
    if own.draws.held_out is None:
        return None
    shown, clicked = own.draws.held_out.T
    kept_impressions, kept_clicks = where_eligible(own, control.place)
    traffic, clicks = (own.impressions * kept_impressions).sum(axis=1), (own.clicks * kept_clicks).sum(axis=1)
    has_context = timeline.segments and timeline.segments.tables.keys() - {(PAGE_SLOT,)}
    if not (worn or has_context or own.overlap):
        lacks_marks = _falls_short(strata, shown, control.holdout * traffic)
        shown = np.where(lacks_marks, own.impressions[:, control.place], shown)
        clicked = np.where(lacks_marks, own.clicks[:, control.place], clicked)
    was_off = (shown == 0) & (control.holdout * traffic >= SURELY_DUE)
    return Sample(shown, clicked, traffic, clicks, ~was_off & ~_has_later_slots(timeline, strata))


def _falls_short(strata: Strata, marked: Floats, due: Floats) -> Flags:
    """The strata with clearly too few marks, on their own day or on all the other days together."""
    has_begun, goes_on = np.logical_or.accumulate(marked > 0), np.logical_or.accumulate(marked[::-1] > 0)[::-1]
    _, day_of = np.unique(strata.starts_ms // DAY_MS, return_inverse=True)
    marks_by_day, due_by_day = np.bincount(day_of, marked), np.bincount(day_of, due * (has_begun & goes_on))
    missing, has_marks = due_by_day - marks_by_day, marks_by_day > 0
    is_short = has_marks & (missing > SHORTFALL_Z * np.sqrt(due_by_day))
    others = has_marks & ~is_short
    if missing[others].sum() > SHORTFALL_Z * np.sqrt(due_by_day[others].sum()):
        is_short = has_marks
    return is_short[day_of] & has_begun & goes_on


def _has_later_slots(timeline: Timeline, strata: Strata) -> Flags:
    """The holdout has only the first slot of a page, which is no sample of the others."""
    if not timeline.segments or timeline.segments.slots is None:
        return np.zeros(len(strata.periods), np.bool_)
    return timeline.segments.slots[:, IMPRESSIONS, 1:].sum(axis=(1, 2))[strata.periods] > 0


def _had_a_control(timeline: Timeline, strata: Strata, even: Floats) -> Flags:
    """The strata in or beside a run of hours in which one ad had all the holdout, and that was no chance.

    Former ads are told apart, since one of them may have been the control. `even` has the share of one in their column.
    """
    flags = np.zeros(len(strata.periods), np.bool_)
    if not timeline.calendar:
        return flags
    former = timeline.calendar.former
    times_ms, ads, counts = former.held_out_hours() if former else timeline.calendar.held_out_hours()
    if not len(ads):
        return flags
    at = strata.ends_ms.searchsorted(times_ms, "right").clip(max=len(flags) - 1)
    chances = even[at, former.shelf.columns_of(ads) if former else ads]
    is_within = (strata.starts_ms[0] < times_ms + HOUR_MS) & (times_ms < strata.ends_ms[-1]) & (chances > 0)
    surprise = -np.log(chances + TINY) * counts[:, IMPRESSIONS] * is_within
    _, hour_of, ads_in_hour = np.unique(times_ms, return_inverse=True, return_counts=True)
    is_alone = ads_in_hour[hour_of] == 1
    firsts = np.flatnonzero((np.diff(ads, prepend=-1) != 0) | ~is_alone | ~np.roll(is_alone, 1))
    lasts = np.append(firsts[1:], len(ads)) - 1
    is_uneven = np.add.reduceat(surprise * is_alone, firsts) > UNEVEN_LOG_ODDS
    for start_ms, last_ms in zip(times_ms[firsts[is_uneven]], times_ms[lasts[is_uneven]], strict=True):
        flags |= (start_ms - HOUR_MS < strata.ends_ms) & (strata.starts_ms < last_ms + 2 * HOUR_MS)
    return flags
